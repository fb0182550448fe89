//! JSON files that ecost writes: each starts with its `format` and `version`.

use std::io::{self, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::ser::{Formatter, PrettyFormatter};

use crate::{Error, Result, text};

/// A type that is kept in a versioned JSON file.
pub trait Stored: Serialize + DeserializeOwned {
    /// The file's `format` field, such as `ecost-model`.
    const FORMAT: &'static str;
    /// The version written, and the newest read.
    const VERSION: u32;
    /// The command that makes such a file, for error messages.
    const MADE_BY: &'static str;

    /// Refuses a value that parses but is inconsistent, so that its users need not check again.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// Whether it holds a command, and so may hold a secret that only its owner should read.
    fn is_private(&self) -> bool {
        false
    }

    /// Writes the file's text, indented down to the level of one record to a line.
    fn write_json(&self, mut out: impl Write) -> io::Result<()> {
        let file = File { format: Self::FORMAT, version: Self::VERSION, body: self };
        let layout = RecordPerLine { pretty: PrettyFormatter::new(), depth: 0 };
        file.serialize(&mut serde_json::Serializer::with_formatter(&mut out, layout))?;
        out.write_all(b"\n")
    }

    /// The file's text.
    fn to_json(&self) -> String {
        let mut bytes = Vec::new();
        self.write_json(&mut bytes)
            .expect("stored types have text keys, and a vector takes every write");
        String::from_utf8(bytes).expect("JSON is UTF-8")
    }

    /// Reads the file's text.
    fn from_json(json: &str) -> Result<Self> {
        let header: Header = text::from_stored_json(json)?;
        if header.format.as_deref() != Some(Self::FORMAT) {
            let found = header.format.map(|format| format!(" but an {format} file"));
            return Err(Error::new(
                format!("this is not an {} file{}", Self::FORMAT, found.unwrap_or_default()),
                format!("make one with `{}`", Self::MADE_BY),
            ));
        }
        check_version(header.version.unwrap_or(0), Self::VERSION)?;
        let value: Self = text::from_stored_json(json)?;
        value.validate()?;
        Ok(value)
    }
}

/// The `format` field of a stored file, if it has one.
pub fn format_of(json: &str) -> Result<Option<String>> {
    Ok(text::from_stored_json::<Header>(json)?.format)
}

/// Refuses a format version that this release does not know.
pub fn check_version(found: u64, newest: u32) -> Result<()> {
    if found == 0 {
        return Err(Error::new("the format version is missing or 0", "versions start at 1"));
    }
    if found > u64::from(newest) {
        let cause = format!(
            "format version {found} is newer than {newest}, the last that this ecost reads"
        );
        return Err(Error::new(cause, "upgrade ecost"));
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(expecting = "a JSON object written by ecost")]
struct Header {
    format: Option<String>,
    version: Option<u64>,
}

#[derive(Serialize)]
struct File<'a, T> {
    format: &'static str,
    version: u32,
    #[serde(flatten)]
    body: &'a T,
}

/// Indents the two outer levels, and keeps whatever is deeper on one line.
struct RecordPerLine {
    pretty: PrettyFormatter<'static>,
    depth: usize,
}

const INDENTED_LEVELS: usize = 2;

macro_rules! container {
    ($begin:ident, $item:ident, $end_item:ident, $end:ident, $open:literal, $close:literal) => {
        fn $begin<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
            self.depth += 1;
            if self.depth > INDENTED_LEVELS {
                out.write_all($open)
            } else {
                self.pretty.$begin(out)
            }
        }

        fn $item<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
            match (self.depth > INDENTED_LEVELS, first) {
                (true, true) => Ok(()),
                (true, false) => out.write_all(b","),
                (false, _) => self.pretty.$item(out, first),
            }
        }

        fn $end_item<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
            self.pretty.$end_item(out)
        }

        fn $end<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
            self.depth -= 1;
            if self.depth >= INDENTED_LEVELS {
                out.write_all($close)
            } else {
                self.pretty.$end(out)
            }
        }
    };
}

impl Formatter for RecordPerLine {
    container!(begin_array, begin_array_value, end_array_value, end_array, b"[", b"]");
    container!(begin_object, begin_object_key, end_object_value, end_object, b"{", b"}");

    fn begin_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(if self.depth > INDENTED_LEVELS { b":" } else { b": " })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Sample {
        rows: Vec<Vec<u8>>,
    }

    impl Stored for Sample {
        const FORMAT: &'static str = "ecost-sample";
        const VERSION: u32 = 1;
        const MADE_BY: &'static str = "ecost sample";
    }

    #[test]
    fn a_file_reads_back_and_no_part_of_it_does() {
        let sample = Sample { rows: vec![vec![1, 2], vec![]] };
        let json = sample.to_json();
        assert!(json.contains("\n    [1,2],\n"), "{json}");
        assert_eq!(Sample::from_json(&json).unwrap(), sample);
        for end in 0..json.trim_end().len() {
            let error = Sample::from_json(&json[..end]).unwrap_err();
            assert_eq!(error.cause(), "the file is truncated");
        }
    }

    #[test]
    fn a_newer_version_asks_for_an_upgrade() {
        let error = Sample::from_json(r#"{"format":"ecost-sample","version":2}"#).unwrap_err();
        assert_eq!(error.remedy(), "upgrade ecost");
    }
}
