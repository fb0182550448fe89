//! Values that may be written as numbers, text, lists or ranges.

use std::borrow::Cow;
use std::fmt;

use ecost_units::{Error, Result};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer};

use crate::limits::Limits;

/// A number or text, kept as text until its `{names}` are filled.
#[derive(Debug)]
pub(crate) struct Scalar(pub(crate) String);

/// One value, a list of values, or an inclusive range such as `"1..8"` or `"000..127"`.
#[derive(Debug)]
pub(crate) enum Values {
    One(String),
    List(Vec<String>),
}

impl Values {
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
