//! Values that may be written as numbers, text, lists or ranges.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use ecost_units::{Error, Result};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer};

use crate::limits::Limits;
use crate::paths::is_pattern;

/// A number or text, kept as text until its `{names}` are filled.
#[derive(Clone, Debug)]
pub(crate) struct Scalar(pub(crate) String);

/// One value, a list of values, or an inclusive range such as `"1..8"` or `"000..127"`.
#[derive(Clone, Debug)]
pub(crate) enum Values {
    One(String),
    List(Vec<String>),
}

/// A whole number, or text with a placeholder that gives one.
#[derive(Clone, Debug)]
pub(crate) struct Count(pub(crate) String);

/// The names of a sweep, with their values. A sheet that stands alone has the empty name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Each(pub(crate) BTreeMap<String, Values>);

/// Where values are to be found.
pub(crate) enum Source<'a> {
    Sheet(&'a str),
    Files(&'a str),
}

impl Values {
    /// The sheet or pattern that the values of `name` come from, unless they are written out.
    pub(crate) fn source(&self, name: &str) -> Option<Source<'_>> {
        let Self::One(text) = self else { return None };
        let is_table = [".csv", ".tsv"].iter().any(|end| text.to_lowercase().ends_with(end));
        match is_pattern(text) {
            true => Some(Source::Files(text)),
            false => (name.is_empty() || is_table).then_some(Source::Sheet(text)),
        }
    }

    /// The values as they are written.
    pub(crate) fn texts(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::List(texts) => texts,
        }
    }

    /// The values one by one.
    pub(crate) fn listed(&self, limits: Limits) -> Result<Vec<String>> {
        let empty = |what: &str| Error::new(format!("{what} is empty"), "give at least one value");
        let text = match self {
            Self::List(values) if values.is_empty() => return Err(empty("the list")),
            Self::List(values) => return Ok(values.clone()),
            Self::One(text) => text,
        };
        let Some((from, to)) = text.split_once("..") else { return Ok(vec![text.clone()]) };
        let (from, to) = (from.trim(), to.trim_start_matches('=').trim());
        let (Ok(first), Ok(last)) = (from.parse::<i64>(), to.parse::<i64>()) else {
            let remedy = "write whole numbers, as in \"1..8\", or put the values in a list";
            return Err(Error::new(format!("`{text}` is not a range"), remedy));
        };
        if first > last {
            return Err(empty(&format!("the range `{text}`")));
        }
        limits.tasks((last.abs_diff(first) as usize).saturating_add(1))?;
        let width = if from.starts_with('0') { from.len().min(20) } else { 0 };
        Ok((first..=last).map(|value| format!("{value:0width$}")).collect())
    }
}

struct Visitor(&'static str);

impl<'de> de::Visitor<'de> for Visitor {
    type Value = Values;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Values, E> {
        Ok(Values::One(text.to_owned()))
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Values, E> {
        Ok(Values::One(value.to_string()))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Values, E> {
        Ok(Values::One(value.to_string()))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Values, E> {
        Ok(Values::One(value.to_string()))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Values, E> {
        Ok(Values::One(value.to_string()))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Values, A::Error> {
        let mut values = Vec::new();
        while let Some(Scalar(value)) = items.next_element()? {
            values.push(value);
        }
        Ok(Values::List(values))
    }
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor("a value, a list, or a range such as \"1..8\""))
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.deserialize_any(Visitor("a number or text"))? {
            Values::One(text) => Ok(Self(text)),
            Values::List(_) => Err(de::Error::custom("this is a list; write a number or text")),
        }
    }
}

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) if text.contains('{') => Ok(Self(text)),
            other => {
                u32::deserialize(other).map(|n| Self(n.to_string())).map_err(de::Error::custom)
            }
        }
    }
}

struct EachVisitor;

impl<'de> de::Visitor<'de> for EachVisitor {
    type Value = Each;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the name of a sheet, or a table such as { n = [1, 2] }")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Each, E> {
        let name = if is_pattern(text) { "file" } else { "" };
        Ok(Each([(name.to_owned(), Values::One(text.to_owned()))].into()))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Each, A::Error> {
        BTreeMap::deserialize(de::value::MapAccessDeserializer::new(map)).map(Each)
    }
}

impl<'de> Deserialize<'de> for Each {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EachVisitor)
    }
}

impl JsonSchema for Each {
    fn schema_name() -> Cow<'static, str> {
        "Sweep".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let values = generator.subschema_for::<Values>();
        json_schema!({"type": ["string", "object"], "additionalProperties": values})
    }
}

impl JsonSchema for Count {
    fn schema_name() -> Cow<'static, str> {
        "Count".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["integer", "string"], "minimum": 0, "pattern": "[{]"})
    }
}

impl JsonSchema for Scalar {
    fn schema_name() -> Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["number", "string", "boolean"]})
    }
}

impl JsonSchema for Values {
    fn schema_name() -> Cow<'static, str> {
        "Values".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let items = generator.subschema_for::<Scalar>();
        json_schema!({"type": ["number", "string", "array"], "items": items})
    }
}
