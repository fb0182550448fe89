//! Extra-P's input files: text, both kinds of JSON, and JSON lines.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ecost_units::{Error, Point, Result, text};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::quantity::Quantity;
use super::{MOST_PARAMETERS, Sample, Selection, Sink};

const KEYWORDS: [&str; 5] = ["PARAMETER", "POINTS", "REGION", "METRIC", "DATA"];
/// A metric with no name is taken for the time.
const UNNAMED: &str = "time";

/// The repeats of one metric of one call path at one point.
#[derive(Clone)]
struct Measurement {
    line: Option<usize>,
    callpath: String,
    metric: String,
    at: Vec<(String, f64)>,
    values: Vec<f64>,
}

/// Goes through `all` twice: for the names of the metrics, and then for their values.
fn samples<I: Iterator<Item = Result<Measurement>>>(
    all: impl Fn() -> I,
    selection: &Selection,
    sink: Sink,
) -> Result<()> {
    let mut names = BTreeSet::new();
    for found in all() {
        names.insert(found?.metric);
    }
    let metrics: Vec<&str> = names.iter().map(String::as_str).collect();
    let chosen = selection.metric.as_deref();
    if let Some(name) = chosen.filter(|name| !metrics.iter().any(|m| m.eq_ignore_ascii_case(name)))
    {
        return Err(text::unknown("metric", name, metrics));
    }
    let known = metrics.iter().filter_map(|name| Some((*name, Quantity::of(name, chosen)?)));
    let known: HashMap<&str, Quantity> = Quantity::best(known.collect()).into_iter().collect();
    if let Some(first) = metrics.first().filter(|_| !known.values().any(Quantity::is_main)) {
        let remedy = format!("name the one that holds seconds, as in --metric '{first}'");
        return Err(Error::new("no metric is named like a time or a peak memory", remedy));
    }
    for found in all() {
        let Measurement { line, callpath, metric, at, values } = found?;
        let Some(quantity) = known.get(metric.as_str()) else { continue };
        for value in values {
            let labels = vec![callpath.clone()];
            let mut sample = Sample { line, labels, at: at.clone(), ..Sample::default() };
            quantity.store(&value.to_string(), &mut sample).map_err(|error| sample.place(error))?;
            sink(sample)?;
        }
    }
    Ok(())
}

fn located(parameters: &[String], point: &[f64]) -> Result<Vec<(String, f64)>> {
    if point.len() != parameters.len() || point.len() > MOST_PARAMETERS {
        return Err(Error::new(
            format!("a point has {} values for {} parameters", point.len(), parameters.len()),
            format!("give each point a value for each parameter, of at most {MOST_PARAMETERS}"),
        ));
    }
    Ok(parameters.iter().cloned().zip(point.iter().copied()).collect())
}

/// A line's first word in upper case, and the rest.
fn statement(line: &str) -> (String, &str) {
    let line = line.trim().trim_end_matches([',', ';']);
    let (word, rest) = line.split_once([' ', '\t', ',', ';']).unwrap_or((line, ""));
    (word.to_uppercase(), rest.trim())
}

pub(super) fn is_text(text: &str) -> bool {
    let worded = || text.lines().filter(|line| !line.starts_with(|c: char| c.is_ascii_digit()));
    let has = |keyword| worded().any(|line| statement(line).0 == keyword);
    has("DATA") && (has("POINTS") || has("PARAMETER"))
}

/// The words after a line's keyword. A comma separates them only if one follows the keyword
/// too: in `DATA 1,5` it may mark decimals.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let comma = line.trim_start().trim_start_matches(char::is_alphabetic).starts_with(',');
    let separates = move |c: char| c.is_whitespace() || "();".contains(c) || comma && c == ',';
    let all = line.split(separates).map(|word| word.trim_end_matches(','));
    all.filter(|word| !word.is_empty()).skip(1)
}

/// The state of reading the text format.
#[derive(Default)]
struct Reader {
    parameters: Vec<String>,
    points: Vec<Vec<(String, f64)>>,
    callpath: String,
    metric: Option<String>,
    /// The DATA lines since the last REGION or METRIC.
    filled: usize,
    found: Vec<Measurement>,
}

impl Reader {
    fn take(&mut self, text: &str, line: usize) -> Result<()> {
        let (keyword, rest) = statement(text);
        let numbers = || words(text).map(Point::parse_value).collect::<Result<Vec<f64>>>();
        match keyword.as_str() {
            _ if keyword.is_empty() || keyword.starts_with('#') => {}
            "PARAMETER" => self.parameters.extend(words(text).map(str::to_owned)),
            "POINTS" => {
                for point in numbers()?.chunks(self.parameters.len().max(1)) {
                    self.points.push(located(&self.parameters, point)?);
                }
            }
            "REGION" | "METRIC" => {
                self.end_section()?;
                match keyword.as_str() {
                    "REGION" => self.callpath = rest.to_owned(),
                    _ => self.metric = Some(rest.to_owned()),
                }
            }
            "DATA" => {
                self.filled += 1;
                let at = self.points.get(self.filled - 1).ok_or_else(|| self.miscounted())?.clone();
                let metric = self.metric.as_deref().unwrap_or(UNNAMED).to_owned();
                let (callpath, values) = (self.callpath.clone(), numbers()?);
                self.found.push(Measurement { line: Some(line), callpath, metric, at, values });
            }
            _ if self.parameters.is_empty() && !is_slip(&keyword) => {}
            _ => return Err(text::unknown("keyword", &keyword, KEYWORDS)),
        }
        Ok(())
    }

    fn end_section(&mut self) -> Result<()> {
        if self.filled != 0 && self.filled != self.points.len() {
            return Err(self.miscounted());
        }
        self.filled = 0;
        Ok(())
    }

    fn miscounted(&self) -> Error {
        Error::new(
            format!("there are {} DATA lines for {} points", self.filled, self.points.len()),
            "give each region and metric one DATA line for each point",
        )
    }
}

/// Whether a word before the first keyword is a misspelt one, and not the start of a title.
fn is_slip(word: &str) -> bool {
    word.len() < 20 && strsim::damerau_levenshtein(word, KEYWORDS[0]) <= 2
}

pub(super) fn text(text: &str, selection: &Selection, sink: Sink) -> Result<()> {
    let mut reader = Reader::default();
    for (line, number) in text.lines().zip(1..) {
        reader.take(line, number).map_err(|error| error.at_line(number))?;
    }
    reader.end_section().map_err(|error| error.at_line(text.lines().count()))?;
    samples(|| reader.found.iter().cloned().map(Ok), selection, sink)
}

#[derive(Deserialize)]
struct Nested {
    parameters: Vec<String>,
    measurements: BTreeMap<String, BTreeMap<String, Vec<Repeats>>>,
}

#[derive(Deserialize)]
struct Repeats {
    point: Vec<f64>,
    values: Vec<f64>,
}

fn nested(json: &str) -> Result<Vec<Measurement>> {
    let Nested { parameters, measurements } = text::from_json(json)?;
    let mut found = Vec::new();
    for (callpath, metrics) in measurements {
        for (metric, points) in metrics {
            for Repeats { point, values } in points {
                let (callpath, metric) = (callpath.clone(), metric.clone());
                let at = located(&parameters, &point)?;
                found.push(Measurement { line: None, callpath, metric, at, values });
            }
        }
    }
    Ok(found)
}

/// The older JSON, whose parts refer to each other by number.
#[derive(Deserialize)]
struct Numbered {
    parameters: Vec<Named>,
    callpaths: Vec<Named>,
    metrics: Vec<Named>,
    coordinates: Vec<Coordinate>,
    measurements: Vec<Entry>,
}

#[derive(Deserialize)]
struct Named {
    id: u64,
    name: String,
}

#[derive(Deserialize)]
struct Coordinate {
    id: u64,
    parameter_value_pairs: Vec<Pair>,
}

#[derive(Deserialize)]
struct Pair {
    parameter_id: u64,
    parameter_value: f64,
}

#[derive(Deserialize)]
struct Entry {
    callpath_id: u64,
    coordinate_id: u64,
    metric_id: u64,
    value: f64,
}

fn listed<T: Clone>(what: &str, list: &HashMap<u64, T>, id: u64) -> Result<T> {
    let missing = || Error::new(format!("no {what} has the id {id}"), "add it to its list");
    list.get(&id).cloned().ok_or_else(missing)
}

fn numbered(json: &str) -> Result<Vec<Measurement>> {
    let file: Numbered = text::from_json(json)?;
    let [parameters, callpaths, metrics] = [file.parameters, file.callpaths, file.metrics]
        .map(|list| list.into_iter().map(|named| (named.id, named.name)).collect());
    let mut points = HashMap::new();
    for Coordinate { id, parameter_value_pairs: pairs } in file.coordinates {
        let names = pairs.iter().map(|pair| listed("parameter", &parameters, pair.parameter_id));
        let values: Vec<f64> = pairs.iter().map(|pair| pair.parameter_value).collect();
        points.insert(id, located(&names.collect::<Result<Vec<_>>>()?, &values)?);
    }
    let measurement = |entry: Entry| {
        Ok(Measurement {
            line: None,
            callpath: listed("call path", &callpaths, entry.callpath_id)?,
            metric: listed("metric", &metrics, entry.metric_id)?,
            at: listed("coordinate", &points, entry.coordinate_id)?,
            values: vec![entry.value],
        })
    };
    file.measurements.into_iter().map(measurement).collect()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    params: BTreeMap<String, f64>,
    value: Values,
    #[serde(default)]
    callpath: String,
    metric: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`value` is not a number; write a number, or a list of numbers")]
enum Values {
    One(f64),
    Many(Vec<f64>),
}

fn lines(json: &str) -> impl Iterator<Item = Result<Measurement>> {
    let measurement = |line: Result<(Line, usize)>| {
        let (Line { params, value, callpath, metric }, number) = line?;
        let (names, point): (Vec<_>, Vec<_>) = params.into_iter().unzip();
        let values = match value {
            Values::One(value) => vec![value],
            Values::Many(values) => values,
        };
        let metric = metric.unwrap_or_else(|| UNNAMED.to_owned());
        let at = located(&names, &point).map_err(|error| error.at_line(number))?;
        Ok(Measurement { line: Some(number), callpath, metric, at, values })
    };
    super::json_lines(json).map(measurement)
}

pub(super) fn json(json: &str, selection: &Selection, sink: Sink) -> Result<()> {
    type Keys = BTreeMap<String, IgnoredAny>;
    let keys = match serde_json::Deserializer::from_str(json).into_iter::<Keys>().next() {
        Some(Ok(keys)) => keys,
        _ => text::from_json(json)?,
    };
    let found = match ["params", "coordinates", "measurements"].map(|key| keys.contains_key(key)) {
        [true, ..] => return samples(|| lines(json), selection, sink),
        [_, true, _] => numbered(json)?,
        [_, _, true] => nested(json)?,
        _ => {
            let near = ["measurements", "params"].into_iter().find_map(|meant| {
                let key = text::closest(meant, keys.keys().map(String::as_str))?;
                (key != "parameters").then(|| text::unknown("key", key, [meant]))
            });
            let cause = "this JSON is not a profile, nor measurements for Extra-P";
            let remedy = "make a profile with `ecost profile`, or check the file";
            return Err(near.unwrap_or(Error::new(cause, remedy)));
        }
    };
    samples(|| found.iter().cloned().map(Ok), selection, sink)
}
