//! Sizes, durations and bandwidths, read as people write them.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{Error, Result};

/// A size. `16G` and `16 GiB` are powers of 1024, as in Slurm; `16 GB` is a power of 1000.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Bytes(pub u64);

/// A duration: `90`, `1.5 min`, `2h30m`, or Slurm's `MM:SS`, `HH:MM:SS` and `D-HH[:MM[:SS]]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize)]
pub struct Seconds(pub f64);

/// Bytes per second: `125 MB/s`, `1 GiB/s`, `10 Gbit/s` or `10 Gbps`.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize)]
pub struct Bandwidth(pub f64);

/// Splits the leading non-negative number off `text`.
fn leading_number(text: &str) -> Option<(f64, &str)> {
    let digits = |from: usize| {
        from + text[from..].bytes().take_while(|b| b.is_ascii_digit() || b"._".contains(b)).count()
    };
    let mut end = digits(0);
    if let Some(rest) = text[end..].strip_prefix(['e', 'E']) {
        let exponent = rest.strip_prefix(['+', '-']).unwrap_or(rest);
        if exponent.starts_with(|c: char| c.is_ascii_digit()) {
            end = digits(text.len() - exponent.len());
        }
    }
    let value: f64 = text[..end].replace('_', "").parse().ok()?;
    value.is_finite().then(|| (value, text[end..].trim_start()))
}

/// The number in `text` times the worth of its unit.
fn amount(text: &str, worth: fn(&str) -> Option<f64>) -> Option<f64> {
    let (value, unit) = leading_number(text.trim())?;
    Some(value * worth(unit)?)
}

/// The bytes in a unit such as `k`, `kb` or `kib`.
fn byte_unit(unit: &str) -> Option<f64> {
    let unit = unit.trim().to_ascii_lowercase();
    if ["", "b", "byte", "bytes"].contains(&unit.as_str()) {
        return Some(1.0);
    }
    let power = "kmgtpe".find(unit.chars().next()?)? as i32 + 1;
    match &unit[1..] {
        // GNU time's `kbytes` are kibibytes.
        "" | "i" | "ib" | "bytes" => Some(1024f64.powi(power)),
        "b" => Some(1000f64.powi(power)),
        rest => match rest.trim_end_matches('s') {
            "ibibyte" | "ebibyte" => Some(1024f64.powi(power)),
            "ilobyte" | "egabyte" | "igabyte" | "erabyte" => Some(1000f64.powi(power)),
            _ => None,
        },
    }
}

impl FromStr for Bytes {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unread =
            || Error::new(format!("`{text}` is not a size"), "write it as 512M, 16 GiB or 1e6");
        let bytes = amount(text, byte_unit).filter(|bytes| *bytes < u64::MAX as f64);
        Ok(Self(bytes.ok_or_else(unread)?.round() as u64))
    }
}

/// The bytes per second in a unit. Here alone case matters: `Mb/s` is bits and `MB/s` bytes.
fn bandwidth_unit(unit: &str) -> Option<f64> {
    let endings = ["/s", "/S", "/sec", "ps", "PS"];
    let Some(size) = endings.iter().find_map(|ending| unit.strip_suffix(ending)) else {
        return unit.is_empty().then_some(1.0);
    };
    let lower = size.trim().to_ascii_lowercase();
    if let Some(prefix) = lower.strip_suffix("bits").or_else(|| lower.strip_suffix("bit")) {
        return Some(byte_unit(&format!("{prefix}b"))? / 8.0);
    }
    let all_lower = size == lower && !size.is_empty();
    match size.ends_with('b') {
        // `mb/s` may be a lower-cased `MB/s` or `Mb/s`, eight times apart; `mbps` is always bits.
        true if all_lower && !unit.ends_with("ps") && !lower.ends_with("ib") => None,
        true if !lower.ends_with("ib") => Some(byte_unit(size)? / 8.0),
        _ => byte_unit(size),
    }
}

impl FromStr for Bandwidth {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let rate = amount(text, bandwidth_unit).filter(|rate| rate.is_finite() && *rate > 0.0);
        rate.map(Self).ok_or_else(|| {
            let cause =
                format!("`{text}` is not a positive bandwidth that is clearly bytes or bits");
            Error::new(cause, "write it as 125 MB/s or 10 Gbit/s")
        })
    }
}

/// Slurm's forms with a colon or a day count.
fn clock_seconds(text: &str) -> Option<f64> {
    let plain = |field: &str| leading_number(field).filter(|n| n.1.is_empty()).map(|n| n.0);
    let (days, clock) = match text.split_once('-') {
        Some((days, clock)) => (Some(plain(days)?), clock),
        None => (None, text),
    };
    let fields: Vec<f64> = clock.split(':').map(plain).collect::<Option<_>>()?;
    let units: &[f64] = match (days, fields.len()) {
        (None, 2) => &[60.0, 1.0],
        (None, 3) | (Some(_), 1..=3) => &[3600.0, 60.0, 1.0],
        _ => return None,
    };
    Some(days.unwrap_or(0.0) * 86_400.0 + fields.iter().zip(units).map(|(f, u)| f * u).sum::<f64>())
}

/// A bare number, or numbers that each have a unit.
fn spelt_seconds(text: &str) -> Option<f64> {
    if let (seconds, "") = leading_number(text)? {
        return Some(seconds);
    }
    let (mut rest, mut total) = (text, 0.0);
    while !rest.is_empty() {
        let (value, after) = leading_number(rest)?;
        let end = after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len());
        total += match after[..end].to_lowercase().as_str() {
            "ns" | "nsec" | "nanos" | "nanosecond" | "nanoseconds" => value / 1e9,
            "us" | "µs" | "μs" | "usec" | "micros" | "microsecond" | "microseconds" => {
                value / 1e6
            }
            "ms" | "msec" | "msecs" | "millis" | "millisecond" | "milliseconds" => value / 1e3,
            "s" | "sec" | "secs" | "second" | "seconds" => value,
            "m" | "min" | "mins" | "minute" | "minutes" => value * 60.0,
            "h" | "hr" | "hrs" | "hour" | "hours" => value * 3600.0,
            "d" | "day" | "days" => value * 86_400.0,
            "w" | "week" | "weeks" => value * 604_800.0,
            _ => return None,
        };
        rest = after[end..].trim_start();
    }
    Some(total)
}

impl FromStr for Seconds {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let seconds = spelt_seconds(text.trim()).or_else(|| clock_seconds(text.trim()));
        seconds.filter(|seconds| seconds.is_finite()).map(Self).ok_or_else(|| {
            Error::new(
                format!("`{text}` is not a duration"),
                "write it as 90s, 2h30m or 1-00:00:00",
            )
        })
    }
}

/// Three significant digits, for values from 1 to about 1000.
fn three_digits(value: f64) -> String {
    let decimals = [99.95, 9.995].iter().filter(|limit| value < **limit).count();
    format!("{value:.decimals$}")
}

/// `value` in the largest of `units`, each `step` times the last, that leaves it at 1 or more.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= step && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    format!("{} {}", three_digits(value), units[unit])
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        f.pad(&match self.0 {
            0..1024 => format!("{} B", self.0),
            bytes => scaled(bytes as f64, 1024.0, &units),
        })
    }
}

impl fmt::Display for Bandwidth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&scaled(self.0, 1000.0, &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]))
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = self.0.abs().round() as u64;
        let size = match whole {
            _ if self.0 == 0.0 => "0 s".to_owned(),
            0..120 => scaled(self.0.abs() * 1e9, 1000.0, &["ns", "µs", "ms", "s"]),
            120..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
            3600..172_800 => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
            172_800..10_000_000_000 => format!("{}d {:02}h", whole / 86_400, whole / 3600 % 24),
            _ => format!("{:.2e} s", self.0.abs()),
        };
        f.pad(&format!("{}{size}", if self.0 < 0.0 { "-" } else { "" }))
    }
}

/// Reads a unit from a number in its base unit, or from text.
struct NumberOrText<T>(&'static str, std::marker::PhantomData<T>);

impl<T: FromStr<Err = Error>> de::Visitor<'_> for NumberOrText<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(|e: Error| E::custom(format!("{}; {}", e.cause(), e.remedy())))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }
}

macro_rules! number_or_text {
    ($($unit:ident: $what:literal),*) => {$(
        impl<'de> Deserialize<'de> for $unit {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(NumberOrText($what, std::marker::PhantomData))
            }
        }

        impl JsonSchema for $unit {
            fn schema_name() -> Cow<'static, str> {
                stringify!($unit).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": ["number", "string"], "minimum": 0, "description": $what})
            }
        }
    )*};
}

number_or_text!(
    Bytes: "bytes, or a size such as \"16 GiB\"",
    Seconds: "seconds, or a duration such as \"2h30m\"",
    Bandwidth: "bytes per second, or a rate such as \"125 MB/s\""
);

/// `value` to `digits` significant digits.
pub fn significant(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits.saturating_sub(1)).parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn sizes() {
        let cases = [("16G", 16 << 30), ("16 GiB", 16 << 30), ("2 kb", 2000), ("1e6", 1_000_000)];
        for (text, bytes) in cases {
            assert_eq!(text.parse(), Ok(Bytes(bytes)), "{text}");
        }
        for text in ["", "-1", "1,5G", "16 GG", "1e30", "1é"] {
            assert!(text.parse::<Bytes>().is_err(), "{text}");
        }
    }

    #[test]
    fn durations() {
        for (text, seconds) in [
            ("2h30m", 9000.0),
            ("2H 30M", 9000.0),
            ("1-00:00:00", 86_400.0),
            ("1-2", 93_600.0),
            ("1:30", 90.0),
            ("01:00:05", 3605.0),
            ("1e-3", 0.001),
            ("5 us", 5e-6),
        ] {
            assert_eq!(text.parse(), Ok(Seconds(seconds)), "{text}");
        }
        for text in ["", "-5", "2h30", "1:2:3:4", "soon", "NaN"] {
            assert!(text.parse::<Seconds>().is_err(), "{text}");
        }
    }

    #[test]
    fn bits_and_bytes_are_told_apart() {
        for text in ["125 MB/s", "1 Gbit/s", "1 Gbps", "1gbps", "1 Gb/s", "1.25e8"] {
            assert_eq!(text.parse(), Ok(Bandwidth(125e6)), "{text}");
        }
        for text in ["125 mb/s", "0", "125 MB"] {
            assert!(text.parse::<Bandwidth>().is_err(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn what_is_printed_reads_back(power in -8.0..15.0f64) {
            let value = 10f64.powf(power);
            let seconds: Seconds = Seconds(value).to_string().parse().unwrap();
            prop_assert!((seconds.0 / value - 1.0).abs() < 0.03);
            let bytes: Bytes = Bytes(value as u64).to_string().parse().unwrap();
            prop_assert!((bytes.0 as f64 - value.floor()).abs() <= 0.006 * value);
        }

        #[test]
        fn no_text_gives_a_negative_duration(text in "[-0-9e.:_ hmsµ]{0,10}") {
            prop_assert!(text.parse::<Seconds>().map_or(true, |s| s.0 >= 0.0 && s.0.is_finite()));
        }
    }
}
