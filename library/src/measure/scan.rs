//! The sizes and names to measure.

use std::collections::HashSet;

use ecost_units::{Bytes, Error, Point, Result};

/// The most sizes in one scan.
const MOST_POINTS: usize = 1000;

/// The values of each parameter.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scan {
    /// Each parameter that is a number, with its values ascending.
    numbers: Vec<(String, Vec<f64>)>,
    /// Each parameter that is a name, with a point for each of its values.
    names: Vec<(String, Vec<Point>)>,
}

impl Scan {
    /// Adds a parameter with a list of values, such as `100,200,400` or `cg,lu`. One number
    /// among them makes all the others numbers, so that a slip of the hand is no name.
    pub fn add_list(&mut self, name: &str, values: &str) -> Result<()> {
        let in_list = |error: Error| error.context(format!("-L {name}"));
        let mut items = items_of(values).map_err(in_list)?;
        if !items.iter().all(|item| Point::is_meant_as_name(name, item)) {
            let numbers = items.into_iter().map(|item| value_of(name, item));
            return self.add(name, numbers.collect::<Result<_>>().map_err(in_list)?);
        }
        self.check_new(name)?;
        let mut seen = HashSet::new();
        items.retain(|item| seen.insert(*item));
        let points = items.into_iter().map(|item| Point::default().with_text(name, item));
        self.names.push((name.to_owned(), points.collect::<Result<_>>().map_err(in_list)?));
        self.check_size()
    }

    /// Adds a parameter with its least value, its greatest and a step.
    pub fn add_range(&mut self, name: &str, range: [&str; 3]) -> Result<()> {
        self.add(name, range_of(name, range).map_err(|error| error.context(format!("-P {name}")))?)
    }

    pub(crate) fn add(&mut self, name: &str, mut values: Vec<f64>) -> Result<()> {
        self.check_new(name)?;
        values.sort_by(f64::total_cmp);
        values.dedup();
        self.numbers.push((name.to_owned(), values));
        self.check_size()
    }

    /// Adds the names of the target `at`. A parameter that is listed must have a value of the
    /// list's kind there, and a name must be among those listed.
    pub(crate) fn add_names_of(&mut self, at: &Point) -> Result<()> {
        for (parameter, value) in at.texts() {
            let own = at.only(|other| other == parameter);
            match self.names.iter().find(|(known, _)| known == parameter) {
                Some((_, listed)) if !listed.contains(&own) => {
                    let known: Vec<_> = listed.iter().filter_map(|at| at.name(parameter)).collect();
                    let remedy = format!("add it to -L, or use one of: {}", known.join(", "));
                    return Err(Error::new(format!("unknown {parameter} `{value}`"), remedy));
                }
                None if at.name(parameter).is_some() && self.has(parameter) => {
                    Point::parse_value(&value)?;
                }
                None if at.name(parameter).is_some() => self.add_list(parameter, &value)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn check_size(&self) -> Result<()> {
        let numbers = self.numbers.iter().map(|(_, values)| values.len() as f64);
        check_count(numbers.chain(self.names.iter().map(|(_, all)| all.len() as f64)).product())
    }

    fn check_new(&self, name: &str) -> Result<()> {
        let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
        if !is_name {
            let cause = format!("`{name}` cannot name a parameter");
            return Err(Error::new(cause, "write the name, then the values: `-L n 100,200`"));
        } else if self.has(name) {
            return Err(Error::new(format!("`{name}` is given twice"), "put its values in one -L"));
        }
        Ok(())
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.numbers.iter().any(|(known, _)| known == name)
            || self.names.iter().any(|(known, _)| known == name)
    }

    /// The parameters that are numbers.
    pub(crate) fn parameters(&self) -> Vec<String> {
        self.numbers.iter().map(|(name, _)| name.clone()).collect()
    }

    /// Every combination of names. With no such parameter, that is one empty point.
    pub fn names(&self) -> Vec<Point> {
        self.names.iter().fold(vec![Point::default()], |points, (_, values)| {
            let extended = |point: Point| values.iter().map(move |value| point.clone().and(value));
            points.into_iter().flat_map(extended).collect()
        })
    }

    /// Every combination of numbers, smallest first. With none, that is one empty point.
    pub fn points(&self) -> Vec<Point> {
        self.numbers.iter().fold(vec![Point::default()], |points, (name, values)| {
            let extended = |point: Point| values.iter().map(move |v| point.clone().with(name, *v));
            points.into_iter().flat_map(extended).collect()
        })
    }
}

fn value_of(name: &str, text: &str) -> Result<f64> {
    Point::parse_value(text).or_else(|error| match name {
        Point::INPUT => text.parse().map(|Bytes(bytes)| bytes as f64).map_err(|_| {
            let remedy = "give sample sizes such as 1M,2M,4M, and files with --input";
            Error::new(error.cause(), remedy)
        }),
        _ => Err(error),
    })
}

fn items_of(text: &str) -> Result<Vec<&str>> {
    let items: Vec<_> = text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
    if items.is_empty() {
        return Err(Error::new("the list is empty", "give values such as 100,200,400"));
    } else if items.iter().skip(1).any(|item| item.len() == 3 && item.starts_with("00")) {
        let cause = format!("the commas in `{text}` may separate values or thousands");
        return Err(Error::new(cause, "write 1000 or 1_000, with commas only between values"));
    }
    Ok(items)
}

fn range_of(name: &str, texts: [&str; 3]) -> Result<Vec<f64>> {
    let [min, max, step] = texts.map(|text| value_of(name, text));
    let (min, max, step) = (min?, max?, step?);
    if step <= 0.0 {
        return Err(Error::new(format!("the step is {step}"), "give -D a value above zero"));
    } else if max < min {
        return Err(Error::new(format!("the range {min} to {max} is empty"), "put MIN first"));
    }
    let count = ((max - min) / step + 1e-9).floor() + 1.0;
    check_count(count)?;
    // To 15 digits, so that steps of 0.1 give 0.3 and not 0.30000000000000004.
    let rounded = |value: f64| format!("{value:.14e}").parse().unwrap_or(value);
    Ok((0..count as u32).map(|index| rounded(min + f64::from(index) * step)).collect())
}

fn check_count(count: f64) -> Result<()> {
    if count <= MOST_POINTS as f64 {
        return Ok(());
    }
    let cause = format!("{count} sizes are more than the limit of {MOST_POINTS}");
    Err(Error::new(cause, "use fewer values or a larger step (-D); six for a parameter is plenty"))
}
