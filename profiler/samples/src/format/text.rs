//! Where a record of text ends. Each function takes bytes that are not empty.

use memchr::{memchr, memchr_iter};
use serde::de::IgnoredAny;

use super::Frame;

/// A record that runs to `end`, or else to the end of the file.
pub(super) fn ending_at(end: Option<usize>, bytes: &[u8], is_last: bool) -> Frame {
    end.or(is_last.then_some(bytes.len())).map_or(Frame::Incomplete, Frame::Record)
}

fn no_record(is_last: bool) -> Frame {
    if is_last { Frame::End } else { Frame::Incomplete }
}

fn leading_space(bytes: &[u8]) -> usize {
    bytes.len() - bytes.trim_ascii_start().len()
}

pub(super) fn line(bytes: &[u8], is_last: bool) -> Frame {
    ending_at(memchr(b'\n', bytes).map(|at| at + 1), bytes, is_last)
}

/// A line, with the blank lines before it.
pub(super) fn entry(bytes: &[u8], is_last: bool) -> Frame {
    let start = leading_space(bytes);
    if start == bytes.len() {
        return no_record(is_last);
    }
    ending_at(memchr(b'\n', &bytes[start..]).map(|at| start + at + 1), bytes, is_last)
}

pub(super) fn fasta(bytes: &[u8], is_last: bool) -> Frame {
    if !bytes.starts_with(b">") {
        return Frame::Malformed("a FASTA record does not start with `>`");
    }
    ending_at(memchr_iter(b'>', bytes).find(|at| bytes[..*at].ends_with(b"\n")), bytes, is_last)
}

/// A name, bases, `+`, and as many quality scores as bases. Both may be wrapped, and the scores
/// may begin with `@` or `+`.
pub(super) fn fastq(bytes: &[u8], is_last: bool) -> Frame {
    let mut end = leading_space(bytes);
    match bytes.get(end) {
        None => return no_record(is_last),
        Some(b'@') => {}
        Some(_) => return Frame::Malformed("a FASTQ record does not start with `@`"),
    }
    let mut next_line = || {
        let rest = &bytes[end..];
        let Frame::Record(length @ 1..) = line(rest, is_last) else { return None };
        end += length;
        Some(rest[..length].trim_ascii_end())
    };
    let (mut bases, mut scores) = (0, 0);
    next_line();
    loop {
        match next_line() {
            None => return Frame::Incomplete,
            Some([b'+', ..]) => break,
            Some([b'@', ..]) if bases > 0 => {
                return Frame::Malformed("a FASTQ record has no `+` line");
            }
            Some(line) => bases += line.len(),
        }
    }
    loop {
        let Some(line) = next_line() else { return Frame::Incomplete };
        scores += line.len();
        if scores > bases {
            return Frame::Malformed("a FASTQ record has not as many quality scores as bases");
        } else if scores == bases {
            return Frame::Record(end);
        }
    }
}

/// An element of an array, or one value of a stream. Every element but the first has a comma
/// before it, and a sample always holds the first, so any choice of elements joins up.
pub(super) fn json(bytes: &[u8], is_last: bool) -> Frame {
    let start = match bytes.trim_ascii() {
        [] | [b']'] => return no_record(is_last),
        [b']', ..] => return Frame::Malformed("text follows the JSON array"),
        [b',', ..] => leading_space(bytes) + 1,
        _ => 0,
    };
    let mut values =
        serde_json::Deserializer::from_slice(&bytes[start..]).into_iter::<IgnoredAny>();
    match values.next() {
        // A number at the very end may have more digits.
        Some(Ok(_)) if is_last || start + values.byte_offset() < bytes.len() => {
            Frame::Record(start + values.byte_offset())
        }
        // serde_json calls a number that is cut after its sign, point or exponent invalid.
        Some(Err(error)) if !error.is_eof() && (is_last || !is_at_end(&error, &bytes[start..])) => {
            Frame::Malformed("a JSON value is not well formed")
        }
        _ => Frame::Incomplete,
    }
}

pub(super) fn is_at_end(error: &serde_json::Error, bytes: &[u8]) -> bool {
    let last_line = memchr::memrchr(b'\n', bytes).map_or(0, |at| at + 1);
    error.line() > memchr_iter(b'\n', bytes).count() && last_line + error.column() >= bytes.len()
}
