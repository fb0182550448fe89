//! The files that Snakemake's `benchmark:` directive writes, as a table or as JSON lines, and tables
//! merged from them.

use std::collections::BTreeMap;

use ecost_predictor::advice::Job;
use ecost_units::{Bytes, Error, Point, Result, Seconds, text};
use serde_json::Value;

use super::cells::key;
use super::jobs::steps::of_benchmark;
use super::jobs::{JobReader, cores, positive};
use super::names::is_identifier;
use super::roles::{Roles, added_columns};
use super::table::{Table, has_all, has_any};
use super::workers::Count;
use super::{Sample, Selection, Sink};

/// The parameter for the size on disk of a job's input files together, in mebibytes.
pub(super) const INPUT_SIZE: &str = "input_size_mb";
const MEBIBYTE: f64 = 1_048_576.0;
/// How merged tables head the rule, and the benchmark's file.
const RULE: [&str; 2] = ["rulename", "rule"];
const FILE: [&str; 5] = ["benchmark", "benchmarkfile", "file", "filename", "path"];
const FIELDS: &str = "s hms maxrss maxvms maxuss maxpss ioin ioout meanload cputime jobid wildcards \
    params threads resources inputsizemb";

pub(super) fn knows(headings: &[String]) -> bool {
    let any = |keys: &[&str]| has_any(headings, keys);
    has_all(headings, &["s"])
        && (any(&["hms", "maxvms", "maxuss", "maxpss", "ioin", "meanload", "inputsizemb"])
            || any(&RULE))
}

/// When a job's memory was last sampled: twice a second until 15 s, and then every 30 s.
fn last_sample(seconds: f64) -> f64 {
    seconds - if seconds < 15.0 { seconds % 0.5 } else { (seconds - 15.0) % 30.0 }
}

/// A sample with the measurements that both layouts have. `max_rss` is in mebibytes.
fn measured(seconds: Option<f64>, max_rss: Option<f64>, path: &str, start: Sample) -> Sample {
    let seconds = seconds.filter(|seconds| *seconds > 0.0);
    Sample {
        name: Some(path.to_owned()),
        wall: seconds.map(Seconds),
        peak: max_rss.filter(|size| *size > 0.0).map(|size| Bytes((size * MEBIBYTE) as u64)),
        last_sample: seconds.map(last_sample),
        ..start
    }
}

/// The entries that are numbers, in `{'n': '200', 'sample': 'a'}` or the same in JSON.
fn numbers(dictionary: &str) -> impl Iterator<Item = (&str, f64)> {
    const AROUND: [char; 5] = ['{', '}', '\'', '"', ' '];
    dictionary.split(',').filter_map(|entry| {
        let (name, value) = entry.rsplit_once(':')?;
        Some((name.trim_matches(AROUND), Point::parse_value(value.trim_matches(AROUND)).ok()?))
    })
}

/// The wildcards that are parameters: those that were named, or else all that may be sizes.
fn wildcards(dictionary: &str, selection: &Selection) -> Vec<(String, f64)> {
    let is_parameter = |name: &str| match &selection.parameters[..] {
        [] => selection.pattern.is_none() && !is_identifier(name),
        named => named.iter().any(|wanted| wanted == name),
    };
    let found = numbers(dictionary).filter(|(name, _)| is_parameter(name));
    found.map(|(name, value)| (name.to_owned(), value)).collect()
}

/// The sum in a dictionary of each input file's size, or a sum that someone has already taken.
fn input_size(cell: &str) -> Result<f64> {
    let Some(entries) = cell.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) else {
        return Point::parse_value(cell);
    };
    // A file's name may hold commas and colons, but its closing quote is followed by its size.
    let sizes = entries.split("':").flat_map(|part| part.split("\":")).skip(1);
    sizes.map(|rest| Point::parse_value(rest.split(',').next().unwrap_or(rest))).sum()
}

/// Refuses a sample that lacks one of the parameters that were named.
fn complete(sample: Sample, selection: &Selection) -> Result<Sample> {
    let known = || {
        let input = sample.input_mebibytes.map(|_| INPUT_SIZE);
        sample.at.iter().map(|(name, _)| name.as_str()).chain(input)
    };
    let missing = selection.parameters.iter().find(|wanted| !known().any(|name| name == *wanted));
    let Some(name) = missing else { return Ok(sample) };
    let remedy = match text::closest(name, [INPUT_SIZE, "threads"]) {
        Some(near) if near != name => format!("did you mean `{near}`?"),
        _ => "check its spelling and its value".into(),
    };
    Err(sample.place(Error::new(format!("no column or wildcard `{name}` holds a number"), remedy)))
}

pub(super) fn read(
    table: &Table,
    path: &str,
    selection: &Selection,
    remarks: &mut Vec<String>,
    sink: Sink,
) -> Result<()> {
    let [seconds, max_rss, given, input, load] =
        ["s", "maxrss", "wildcards", "inputsizemb", "meanload"].map(|key| table.column(&[key]));
    let (rule, file) = (table.column(&RULE), table.column(&FILE));
    // The other parameters that were named are in dictionaries.
    let is_column = |name: &String| {
        name != INPUT_SIZE && (given.is_none() || table.column(&[&key(name)]).is_some())
    };
    let fields = [&[FIELDS][..], &RULE, &FILE].concat().join(" ");
    let open = added_columns(table, &fields, selection);
    let roles = Roles::new(table, &open, true, selection, is_column, remarks)?;
    for row in table.rows() {
        let mut start = roles.sample(&row)?;
        let mut found = wildcards(row.text(given).unwrap_or_default(), selection);
        found.retain(|(name, _)| start.at.iter().all(|(known, _)| known != name));
        start.at.extend(found);
        start.labels.splice(0..0, row.text(rule).map(str::to_owned));
        start.input_mebibytes = table.read(&row, input, input_size)?;
        start.load = table.number(&row, load).ok().flatten();
        let (seconds, max_rss) = (table.number(&row, seconds)?, table.number(&row, max_rss)?);
        let path = row.text(file).unwrap_or(path);
        sink(complete(measured(seconds, max_rss, path, start), selection)?)?;
    }
    Ok(())
}

/// Whether `text` is Snakemake's JSON, and not some other.
pub(super) fn is_json(text: &str) -> bool {
    text.trim_start().lines().next().is_some_and(|line| line.contains("\"h:m:s\""))
}

pub(super) fn json_lines(text: &str, path: &str, selection: &Selection, sink: Sink) -> Result<()> {
    for line in super::json_lines::<BTreeMap<String, Value>>(text) {
        let (record, number) = line?;
        let field = |name: &str| record.get(name).unwrap_or(&Value::Null);
        let mut start = Sample { line: Some(number), ..Sample::default() };
        start.at = wildcards(&field("wildcards").to_string(), selection);
        for name in &selection.parameters {
            let value = field(name).as_f64().filter(|_| name != INPUT_SIZE);
            if start.at.iter().all(|(known, _)| known != name) {
                start.at.extend(value.map(|value| (name.clone(), value)));
            }
        }
        start.labels.extend(field("rule_name").as_str().or(field("rule").as_str()).map(Into::into));
        start.counts.add(Count::Threads, field("threads").as_f64().unwrap_or_default());
        start.load = field("mean_load").as_f64();
        let input = record.get(INPUT_SIZE).map(|sizes| input_size(&sizes.to_string()));
        start.input_mebibytes = input.transpose().map_err(|error| start.place(error))?;
        let sample = measured(field("s").as_f64(), field("max_rss").as_f64(), path, start);
        sink(complete(sample, selection)?)?;
    }
    Ok(())
}

/// The columns of a benchmark that hold the numbers that [`job`] takes.
const JOB_FIELDS: [&str; 5] = ["s", "max_rss", "mean_load", "cpu_time", "threads"];

/// A job from its [`JOB_FIELDS`], its dictionary of resources and the mebibytes of its input.
fn job(fields: [Option<f64>; 5], resources: &str, input: Option<f64>) -> Job {
    let [seconds, max_rss, load, cpu_seconds, threads] = fields.map(positive);
    let resource = |wanted: &str, unit: f64| {
        positive(numbers(resources).find(|(name, _)| *name == wanted).map(|(_, n)| n * unit))
    };
    // Each misses some processes that ended between samples.
    let busy = [load.map(|load| load / 100.0), cpu_seconds.zip(seconds).map(|(cpu, s)| cpu / s)];
    Job {
        input_size: input.map(|size| (size * MEBIBYTE).round().clamp(0.0, u64::MAX as f64)),
        seconds,
        peak_bytes: positive(max_rss.map(|size| size * MEBIBYTE)),
        is_barely_sampled: seconds.is_some_and(|seconds| seconds < 1.0),
        busy_cores: positive(busy.into_iter().flatten().reduce(f64::max)),
        asked_seconds: resource("runtime", 60.0),
        asked_bytes: resource("mem_mib", MEBIBYTE).or(resource("mem_mb", 1e6)),
        asked_cores: cores(threads),
        ..Job::default()
    }
}

/// Adds a job of the rule that its benchmark has `named`, or else of the `guessed` one.
fn add_job(reader: &mut JobReader, named: Option<&str>, guessed: &str, job: Job) -> Result<()> {
    if named.is_none() {
        reader.remark(
            "rules are guessed from the benchmarks' paths; `snakemake --benchmark-extended` records \
             them, with their requests and their inputs' sizes",
        );
    }
    reader.add(named.unwrap_or(guessed), job)
}

pub(super) fn jobs(table: &Table, guessed_rule: &str, reader: &mut JobReader) -> Result<()> {
    let columns = JOB_FIELDS.map(|name| table.column(&[&key(name)]));
    let [resources, input] = ["resources", "inputsizemb"].map(|key| table.column(&[key]));
    let (rule, file) = (table.column(&RULE), table.column(&FILE));
    for row in table.rows() {
        let mut fields = [None; 5];
        for (field, column) in fields.iter_mut().zip(columns) {
            *field = table.number(&row, column)?;
        }
        let input = table.read(&row, input, input_size)?;
        let job = job(fields, row.text(resources).unwrap_or_default(), input);
        let listed = row.text(file).map(|path| of_benchmark(path.as_ref(), "".as_ref()));
        add_job(reader, row.text(rule), listed.as_deref().unwrap_or(guessed_rule), job)?;
    }
    Ok(())
}

pub(super) fn json_jobs(text: &str, guessed_rule: &str, reader: &mut JobReader) -> Result<()> {
    for line in super::json_lines::<BTreeMap<String, Value>>(text) {
        let (record, number) = line?;
        let field = |name: &str| record.get(name).unwrap_or(&Value::Null);
        let input = record.get(INPUT_SIZE).map(|sizes| input_size(&sizes.to_string()));
        let input = input.transpose().map_err(|error| error.at_line(number))?;
        let fields = JOB_FIELDS.map(|name| field(name).as_f64());
        let job = job(fields, &field("resources").to_string(), input);
        add_job(reader, field("rule_name").as_str().or(field("rule").as_str()), guessed_rule, job)?;
    }
    Ok(())
}
