//! Text as people save it: encodings, line ends and misspelt keys.

use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// Decodes UTF-8, or UTF-16 with a byte order mark, to text with `\n` line ends and no mark.
pub fn decode(bytes: Vec<u8>) -> Result<String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let cause = format!("this is not {} text", encoding.name());
        let line = line_of(&*text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        return Err(Error::new(cause, "check the file, and save it as UTF-8").at_line(line));
    }
    if text.as_bytes() == bytes && !text.contains('\r') {
        // A file may fill most of the memory, so text that needs no change is not copied.
        return Ok(String::from_utf8(bytes).expect("the bytes equal a text"));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// The line, counted from 1, that holds the byte at `offset`.
pub fn line_of(text: impl AsRef<[u8]>, offset: usize) -> usize {
    1 + text.as_ref().iter().take(offset).filter(|byte| **byte == b'\n').count()
}

/// The candidate that `word` most likely misspells.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.to_lowercase().chars().take(200).collect();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.78)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// An error for a `what` ("machine", "task") called `word`, with the nearest of the `known` names.
pub fn unknown<'a>(what: &str, word: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    const MOST_LISTED: usize = 30;
    let known: Vec<&str> = known.into_iter().collect();
    let remedy = match closest(word, known.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if known.is_empty() => "remove it".to_owned(),
        None if known.len() > MOST_LISTED => "check its spelling".to_owned(),
        None => format!("use one of: {}", known.join(", ")),
    };
    Error::new(format!("unknown {what} `{word}`"), remedy)
}

/// Turns a message of serde's into a cause and a remedy, which is `fallback` if it implies none.
pub fn from_serde(message: &str, fallback: &str) -> Error {
    if let Some(error) = wrong_type(message) {
        return error;
    }
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(word) if message.starts_with("unknown field") => unknown("key", word, quoted),
        Some(word) if message.starts_with("unknown variant") => unknown("value", word, quoted),
        Some(word) if message.starts_with("missing field") => {
            Error::new(format!("the key `{word}` is missing"), format!("add `{word}`"))
        }
        _ if message.starts_with("duplicate ") => Error::new(message.trim(), "keep one of the two"),
        _ => match message.split_once("; ") {
            Some((cause, remedy)) => Error::new(cause, remedy),
            None => Error::new(message.trim(), fallback),
        },
    }
}

/// Says `invalid type: string "2", expected u32` in the terms of the file.
fn wrong_type(message: &str) -> Option<Error> {
    let rest =
        ["invalid type: ", "invalid value: "].iter().find_map(|s| message.strip_prefix(s))?;
    let (found, expected) = rest.trim().rsplit_once(", expected ")?;
    let quoted = found.strip_prefix("string ");
    let bare = quoted.map_or_else(|| found.split('`').nth(1), |text| Some(text.trim_matches('"')));
    let (value, bare) = (quoted.or(bare), bare.unwrap_or_default());
    let (wanted, fits, remedy) = match expected {
        "u8" | "u16" | "u32" | "u64" | "usize" => {
            ("a whole number", bare.parse::<u32>().is_ok(), "write one from 0 to 4 billion".into())
        }
        "f32" | "f64" => ("a number", bare.parse::<f64>().is_ok(), "write it as 2 or 0.5".into()),
        "a boolean" => {
            ("true or false", bare.parse::<bool>().is_ok(), "write true or false".into())
        }
        "a string" if value.is_some() => ("text", false, format!("put it in quotes: \"{bare}\"")),
        "a string" => ("text", false, "write one text in quotes".into()),
        "a sequence" => match value {
            Some(value) => ("a list", false, format!("put it in brackets: [{value}]")),
            None => ("a list", false, "put it in [ ], or head each table with [[ ]]".into()),
        },
        _ if expected == "a map" || expected.starts_with("struct ") => {
            ("a table", false, "write its keys and values between { and }".into())
        }
        _ => (expected, false, format!("write {expected}")),
    };
    let found = match (quoted, value) {
        (Some(text), _) => format!("the text {text}"),
        (None, Some(value)) => format!("`{value}`"),
        (None, None) => found.replace("map", "a table").replace("sequence", "a list"),
    };
    let remedy = if fits { format!("remove the quotes: {bare}") } else { remedy };
    Some(Error::new(format!("expected {wanted}, but found {found}"), remedy))
}

/// Reads TOML. An error names the line, and a misspelt key gets a suggestion.
pub fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let fallback = "write `key = value`, with text in quotes and `#` before a title or comment";
        let line = error.span().map(|span| line_of(text, span.start));
        line.into_iter().fold(from_serde(error.message(), fallback), Error::at_line)
    })
}

/// Reads JSON that a person or another program wrote. An error names the line.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    let unfinished = || match text.trim().is_empty() {
        true => Error::new("there is nothing where JSON is expected", "give a JSON object: {…}"),
        false => Error::new(
            "the JSON is not closed: a `}`, `]` or `\"` is missing",
            "close it, or copy it again if it was truncated",
        ),
    };
    json(text, unfinished, "mend the JSON: keys and text go in double quotes, with commas between")
}

/// Reads JSON that ecost wrote, which can only have been cut short or edited.
pub(crate) fn from_stored_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    let truncated = || Error::new("the file is truncated", "copy it again, or make it anew");
    json(text, truncated, "mend the JSON, or make the file anew")
}

fn json<T: DeserializeOwned>(text: &str, ended: impl Fn() -> Error, remedy: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| match error.is_eof() {
        true => ended().at_line(error.line().max(1)),
        false => from_serde_json(&error, remedy),
    })
}

/// A message of `serde_json` in plain words, at its line.
pub fn from_serde_json(error: &serde_json::Error, fallback: &str) -> Error {
    let place = format!(" at line {} column {}", error.line(), error.column());
    from_serde(error.to_string().trim_end_matches(&place), fallback).at_line(error.line().max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Node {
        memory: crate::Bytes,
    }

    #[test]
    fn every_encoding_gives_the_same_text() {
        let utf16 = "\u{feff}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["\u{feff}é\r\nb".into(), "é\rb".into(), utf16] {
            assert_eq!(decode(bytes).unwrap(), "é\nb");
        }
        assert_eq!(decode(b"a\n\xe9".to_vec()).unwrap_err().line(), Some(2));
    }

    #[test]
    fn json_that_is_not_closed_is_not_called_a_file() {
        for text in ["", "{\"memory\": 1", "{memory: 1}"] {
            let error = from_json::<Node>(text).unwrap_err().to_string();
            assert!(error.contains("JSON") && !error.contains("file"), "{error}");
        }
    }

    #[test]
    fn a_misspelt_key_gets_a_line_and_a_suggestion() {
        assert_eq!(from_toml::<Node>("memory = '1K'").unwrap().memory.0, 1024);
        let error = from_toml::<Node>("\nmemroy = 1").unwrap_err();
        assert_eq!((error.line(), error.remedy()), (Some(2), "did you mean `memory`?"));
    }
}
