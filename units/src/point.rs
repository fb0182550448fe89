//! The values of a program's parameters.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::{Error, Result, template};

/// A value for each parameter, such as `n=2000,threads=8`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Point(BTreeMap<String, f64>);

impl Point {
    /// The parameter that stands for the size of an input file, in bytes.
    pub const INPUT: &str = "input";

    /// The value of one parameter.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.0.get(name).copied()
    }

    /// This point with one parameter set or changed.
    #[must_use]
    pub fn with(mut self, name: &str, value: f64) -> Self {
        self.0.insert(name.to_owned(), value);
        self
    }

    /// The parameters and their values, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(name, value)| (name.as_str(), *value))
    }

    /// Whether there are no parameters.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether no parameter of `other` is larger than it is here.
    pub fn covers(&self, other: &Self) -> bool {
        other.iter().all(|(name, value)| self.get(name).is_some_and(|own| own >= value))
    }

    /// How far `other` is in the parameters that both have: the sum of the logarithms of their
    /// ratios. Values that have no ratio are one apart, unless they are equal.
    pub fn distance(&self, other: &Self) -> f64 {
        let apart = |(name, own): (&str, f64)| {
            let value = other.get(name).filter(|value| *value != own)?;
            Some(Some((own / value).ln().abs()).filter(|gap| gap.is_finite()).unwrap_or(1.0))
        };
        self.iter().filter_map(apart).sum()
    }

    /// The first of the `items` whose point is at the least [`Self::distance`] from this one.
    pub fn nearest<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        at: impl Fn(&T) -> &Self,
    ) -> Option<T> {
        items.into_iter().min_by(|a, b| at(a).distance(self).total_cmp(&at(b).distance(self)))
    }

    /// `text` with each `{name}` replaced by its value. Other braces stay.
    pub fn fill(&self, text: &str) -> String {
        template::fill(text, |name| Some(self.get(name)?.to_string()))
    }

    /// Reads a file of `NAME=VALUE` pairs, with line ends, spaces, commas or semicolons between.
    pub fn parse_lines(text: &str) -> Result<Self> {
        let joined = text.split('=').map(str::trim).collect::<Vec<_>>().join("=");
        let pairs = joined.split(|c: char| c.is_whitespace() || c == ';');
        let pairs = pairs.map(|pair| pair.trim_matches(',')).filter(|pair| !pair.is_empty());
        pairs.collect::<Vec<_>>().join(",").parse()
    }

    /// Reads one value: a finite number such as `2000`, `2_000`, `0.5` or `1e6`.
    pub fn parse_value(text: &str) -> Result<f64> {
        let value = text.trim().replace('_', "").parse().ok().filter(|v: &f64| v.is_finite());
        value.ok_or_else(|| not_a_number(text))
    }
}

fn not_a_number(text: &str) -> Error {
    let cause = format!("`{text}` is not a number");
    let readings = ["kK", "mM", "gG"].iter().zip(1..).find_map(|(letters, power)| {
        let count: f64 = text.trim().strip_suffix(|c| letters.contains(c))?.trim().parse().ok()?;
        count.is_finite().then(|| [1000f64, 1024.0].map(|base| (count * base.powi(power)).round()))
    });
    match readings {
        Some([decimal, binary]) => Error::new(
            format!("{cause}: its letter may stand for a power of 1000 or of 1024"),
            format!("write {decimal} or {binary}"),
        ),
        None => Error::new(cause, "write it as 2000, 0.5 or 1e6"),
    }
}

impl<N: Into<String>> FromIterator<(N, f64)> for Point {
    fn from_iter<I: IntoIterator<Item = (N, f64)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

impl FromStr for Point {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut values = BTreeMap::new();
        for pair in text.split(',') {
            let named = pair.split_once('=').filter(|(name, _)| !name.trim().is_empty());
            let (name, value) = named.ok_or_else(|| {
                Error::new(
                    format!("`{pair}` is not NAME=VALUE"),
                    "write n=2000, or n=2000,m=50 for several parameters",
                )
            })?;
            let value = match (name.trim(), Self::parse_value(value)) {
                // The size of an input file may have a unit.
                (Self::INPUT, Err(_)) => value.parse::<crate::Bytes>()?.0 as f64,
                (_, number) => number?,
            };
            if values.insert(name.trim().to_owned(), value).is_some() {
                return Err(Error::new(format!("`{name}` is given twice"), "give it one value"));
            }
        }
        Ok(Self(values))
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.iter().map(|(name, value)| format!("{name}={value}")).collect();
        f.pad(&pairs.join(","))
    }
}

impl Serialize for Point {
    /// Whole values are written without a fraction, as they were typed.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(name, value)| {
            let whole = value.fract() == 0.0 && value.abs() < 9e15;
            let number: serde_json::Value =
                if whole { (value as i64).into() } else { value.into() };
            (name, number)
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_fill_a_command_in_plain_digits() {
        let point: Point = "n=1e6, eps=0.5".parse().unwrap();
        assert_eq!(point.fill("{n} {eps} {print}"), "1000000 0.5 {print}");
        assert_eq!(serde_json::to_string(&point).unwrap(), r#"{"eps":0.5,"n":1000000}"#);
    }

    #[test]
    fn an_input_size_may_have_a_unit() {
        assert_eq!("input=2K".parse::<Point>().unwrap().get("input"), Some(2048.0));
    }

    #[test]
    fn a_file_of_values_may_be_laid_out_freely() {
        for text in ["n=1\nm=2\n", "\nn = 1\n\nm = 2", "n=1 m=2", "n=1, m=2;"] {
            assert_eq!(Point::parse_lines(text), "n=1,m=2".parse(), "{text}");
        }
    }

    #[test]
    fn malformed_points_are_refused() {
        for text in ["n", "=1", "n=x", "n=inf", "n=1,n=2", "n=1,500"] {
            assert!(text.parse::<Point>().is_err(), "{text}");
        }
    }
}
