//! The values of a program's parameters.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Error, Result, template};

/// What a name may hold beside letters and digits. No shell, batch system or page gives these a
/// meaning within a word, so a name is text wherever it is filled in.
const PUNCTUATION: &str = "_-+./:@%";

/// A value for each parameter: a number or a name, as in `n=2000,solver=cg`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Point(BTreeMap<String, Value>);

#[derive(Clone, Debug, PartialEq, JsonSchema)]
#[schemars(untagged, inline)]
enum Value {
    Number(f64),
    Name(String),
}

impl Point {
    /// The parameter that stands for the size of an input file, in bytes.
    pub const INPUT: &str = "input";
    /// The parameters that are never names.
    const NUMBERS: [&str; 4] = ["n", "threads", "ranks", Self::INPUT];

    /// The value of one parameter, if it is a number.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.0.get(name)?.number()
    }

    /// The value of one parameter, if it is a name.
    pub fn name(&self, parameter: &str) -> Option<&str> {
        self.0.get(parameter)?.name()
    }

    /// The text that fills one parameter's placeholder.
    pub fn text(&self, parameter: &str) -> Option<String> {
        self.0.get(parameter).map(Value::to_string)
    }

    /// Whether the parameter has a value of either kind.
    pub fn has(&self, parameter: &str) -> bool {
        self.0.contains_key(parameter)
    }

    /// This point with one parameter set or changed.
    #[must_use]
    pub fn with(mut self, name: &str, value: f64) -> Self {
        self.0.insert(name.to_owned(), Value::Number(value));
        self
    }

    /// This point with one parameter set to the number or name in `text`.
    pub fn with_text(mut self, parameter: &str, text: &str) -> Result<Self> {
        let value = match Self::parse_value(text) {
            Ok(number) => Value::Number(number),
            // The size of an input file may have a unit.
            Err(_) if parameter == Self::INPUT => {
                Value::Number(text.parse::<crate::Bytes>()?.0 as f64)
            }
            Err(_) if Self::is_meant_as_name(parameter, text) => Value::named(text.trim())?,
            Err(error) => return Err(error),
        };
        self.0.insert(parameter.to_owned(), value);
        Ok(self)
    }

    /// Whether `text` is no attempt at a number, as `2oo` and `4k` are.
    pub fn is_meant_as_name(parameter: &str, text: &str) -> bool {
        !Self::NUMBERS.contains(&parameter) && !resembles_number(text.trim())
    }

    /// This point with every value of `other` set.
    #[must_use]
    pub fn and(mut self, other: &Self) -> Self {
        self.0.extend(other.0.clone());
        self
    }

    /// The part of this point whose parameters are `wanted`.
    #[must_use]
    pub fn only(&self, wanted: impl Fn(&str) -> bool) -> Self {
        let mut part = self.clone();
        part.0.retain(|parameter, _| wanted(parameter));
        part
    }

    /// The part of this point that is numbers.
    #[must_use]
    pub fn numbers(&self) -> Self {
        self.iter().collect()
    }

    /// The part of this point that is names.
    #[must_use]
    pub fn names(&self) -> Self {
        self.only(|parameter| self.name(parameter).is_some())
    }

    /// The parameters that are numbers, and their values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().filter_map(|(name, value)| Some((name.as_str(), value.number()?)))
    }

    /// The parameters that are names, and their values.
    pub fn iter_names(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(parameter, value)| Some((parameter.as_str(), value.name()?)))
    }

    /// Every parameter, and the text that fills its placeholder.
    pub fn texts(&self) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().map(|(parameter, value)| (parameter.as_str(), value.to_string()))
    }

    /// Every parameter.
    pub fn parameters(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    /// Whether there are no parameters.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether no parameter has one name here and another in `other`.
    pub fn agrees_with(&self, other: &Self) -> bool {
        other.iter_names().all(|(parameter, name)| self.name(parameter).is_none_or(|n| n == name))
    }

    /// Whether the names agree, and no parameter of `other` is larger than it is here.
    pub fn covers(&self, other: &Self) -> bool {
        self.agrees_with(other)
            && other.iter().all(|(name, value)| self.get(name).is_some_and(|own| own >= value))
    }

    /// How far `other` is in the parameters that both have: the sum of the logarithms of their
    /// ratios. Values that have no ratio are one apart, unless they are equal. Different names are
    /// infinitely far apart.
    pub fn distance(&self, other: &Self) -> f64 {
        let apart = |(name, own): (&str, f64)| {
            let value = other.get(name).filter(|value| *value != own)?;
            Some(Some((own / value).ln().abs()).filter(|gap| gap.is_finite()).unwrap_or(1.0))
        };
        if self.agrees_with(other) { self.iter().filter_map(apart).sum() } else { f64::INFINITY }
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
        template::fill(text, |name| self.text(name))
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

fn resembles_number(text: &str) -> bool {
    let unsigned = text.trim_start_matches(['+', '-', '.', '_']);
    unsigned.chars().next().is_none_or(char::is_numeric) || text.parse::<f64>().is_ok()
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
        Self(pairs.into_iter().map(|(name, value)| (name.into(), Value::Number(value))).collect())
    }
}

impl FromStr for Point {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut point = Self::default();
        for pair in text.split(',') {
            let named = pair.split_once('=').filter(|(name, _)| !name.trim().is_empty());
            let (name, value) = named.ok_or_else(|| {
                Error::new(
                    format!("`{pair}` is not NAME=VALUE"),
                    "write n=2000, or n=2000,m=50 for several parameters",
                )
            })?;
            if point.has(name.trim()) {
                return Err(Error::new(format!("`{name}` is given twice"), "give it one value"));
            }
            point = point.with_text(name.trim(), value)?;
        }
        Ok(point)
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.texts().map(|(name, value)| format!("{name}={value}")).collect();
        f.pad(&pairs.join(","))
    }
}

impl Value {
    fn named(text: &str) -> Result<Self> {
        match text.chars().find(|c| !c.is_alphanumeric() && !PUNCTUATION.contains(*c)) {
            None => Ok(Self::Name(text.to_owned())),
            Some(stray) => Err(Error::new(
                format!(
                    "`{}` is not a number, and a name cannot hold {stray:?}",
                    text.escape_debug()
                ),
                format!("write a number, or a name of letters, digits and {PUNCTUATION}"),
            )),
        }
    }

    fn number(&self) -> Option<f64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    fn name(&self) -> Option<&str> {
        if let Self::Name(name) = self { Some(name) } else { None }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

impl Serialize for Value {
    /// Whole values are written without a fraction, as they were typed.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Number(n) if n.fract() == 0.0 && n.abs() < 9e15 => {
                serializer.serialize_i64(n as i64)
            }
            Self::Number(number) => serializer.serialize_f64(number),
            Self::Name(ref name) => serializer.serialize_str(name),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = Value;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a number or a name")
            }

            fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
                Ok(Value::Number(number))
            }

            fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
                Ok(Value::Number(number as f64))
            }

            fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
                Ok(Value::Number(number as f64))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
                let name = Value::named(text).ok().filter(|_| !resembles_number(text));
                name.ok_or_else(|| E::invalid_type(de::Unexpected::Str(text), &self))
            }
        }
        deserializer.deserialize_any(Visitor)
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
    fn names_stand_beside_numbers() {
        let point: Point = "solver=cg, n=1e3, opt=-O2".parse().unwrap();
        assert_eq!(point.fill("{solver} {n} {opt}"), "cg 1000 -O2");
        assert_eq!(point.iter().collect::<Vec<_>>(), [("n", 1000.0)]);
        assert_eq!(point.names().to_string(), "opt=-O2,solver=cg");
        assert_eq!(point.to_string().parse(), Ok(point.clone()));
        let json = serde_json::to_string(&point).unwrap();
        assert_eq!(json, r#"{"n":1000,"opt":"-O2","solver":"cg"}"#);
        assert_eq!(serde_json::from_str::<Point>(&json).unwrap(), point);
        let other = point.clone().with_text("solver", "lu").unwrap();
        assert!(!point.covers(&other) && point.distance(&other).is_infinite());
    }

    #[test]
    fn no_name_means_anything_to_a_shell_or_a_page() {
        for special in " \t\n\0!\"#$&'()*,;<=>?[\\]^`{|}~".chars() {
            let name = format!("a{special}b");
            assert!(Point::default().with_text("s", &name).is_err(), "{name}");
            assert!(serde_json::from_value::<Point>(serde_json::json!({"s": name})).is_err());
        }
    }

    #[test]
    fn malformed_points_are_refused() {
        for text in ["n", "=1", "n=x", "n=inf", "n=1,n=2", "n=1,500", "m=2oo", "m=", "m=nan"] {
            assert!(text.parse::<Point>().is_err(), "{text}");
        }
    }
}
