//! File formats: where the header and each record end. Nothing here opens a file.

mod binary;
pub(crate) mod counts;
mod delimited;
mod detect;
pub(crate) mod mates;
mod text;

use std::borrow::Cow;
use std::ops::Range;

pub(crate) use detect::detect;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Lines,
    /// Lines that the header counts. Blank ones are no records.
    Entries,
    Delimited {
        delimiter: u8,
        fields: usize,
    },
    Fasta,
    Fastq,
    Sam,
    /// JSON values, each with the comma and white space before it.
    Json,
    Bam {
        references: u32,
    },
    Bcf {
        samples: u32,
    },
}

/// What a file's first bytes tell of it.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(crate) format: Format,
    pub(crate) header: Vec<u8>,
    /// Where the header holds the number of records.
    pub(crate) count: Option<Range<usize>>,
    /// What follows the last record.
    pub(crate) trailer: &'static str,
    /// Whether adjacent reads of one name count as one record.
    pub(crate) has_mates: bool,
    /// Whether a record's start can be found from any place in the file.
    pub(crate) can_seek: bool,
    /// The first bytes after the header.
    pub(crate) opening: Vec<u8>,
    /// The mean length of the first records.
    pub(crate) mean_record: f64,
}

impl Layout {
    /// The header of a sample that holds so many records.
    pub(crate) fn header_for(&self, records: u64) -> Cow<'_, [u8]> {
        let Some(count) = &self.count else { return Cow::Borrowed(&self.header) };
        let (before, after) = (&self.header[..count.start], &self.header[count.end..]);
        Cow::Owned([before, records.to_string().as_bytes(), after].concat())
    }
}

/// What some bytes start with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Frame {
    /// A record of this length, which is never zero.
    Record(usize),
    /// It takes more bytes to tell.
    Incomplete,
    /// No more records.
    End,
    Malformed(&'static str),
}

/// Finds the ends of records.
pub(crate) struct Framer {
    format: Format,
    has_mates: bool,
    rows: Option<delimited::Rows>,
}

impl Framer {
    pub(crate) fn new(format: Format, has_mates: bool) -> Self {
        let rows = match format {
            Format::Delimited { delimiter, .. } => Some(delimited::Rows::new(delimiter)),
            _ => None,
        };
        Self { format, has_mates, rows }
    }

    /// The record at the start of `bytes`, with its mates. `is_last` says that no bytes follow.
    pub(crate) fn frame(&mut self, bytes: &[u8], is_last: bool) -> Frame {
        let first = self.single(bytes, is_last);
        let (Frame::Record(mut length), true) = (first, self.has_mates) else { return first };
        for _ in 1..mates::most(self.format) {
            let rest = &bytes[length..];
            match self.single(rest, is_last) {
                Frame::Record(next) if mates::are_mates(self.format, bytes, rest) => length += next,
                Frame::Incomplete if !is_last => return Frame::Incomplete,
                _ => break,
            }
        }
        Frame::Record(length)
    }

    fn single(&mut self, bytes: &[u8], is_last: bool) -> Frame {
        if bytes.is_empty() {
            return if is_last { Frame::End } else { Frame::Incomplete };
        }
        match (self.format, &mut self.rows) {
            (_, Some(rows)) => rows.frame(bytes, is_last),
            (Format::Entries, _) => text::entry(bytes, is_last),
            (Format::Fasta, _) => text::fasta(bytes, is_last),
            (Format::Fastq, _) => text::fastq(bytes, is_last),
            (Format::Json, _) => text::json(bytes, is_last),
            (Format::Bam { references }, _) => binary::bam(bytes, references),
            (Format::Bcf { samples }, _) => binary::bcf(bytes, samples),
            _ => text::line(bytes, is_last),
        }
    }

    /// The first of a chain of well-formed records, if `bytes` start with one. That is how a
    /// record's start is told from a place that only looks like one.
    pub(crate) fn confirm(&mut self, bytes: &[u8], is_last: bool) -> Frame {
        const CHAIN: usize = 6;
        let mut rest = bytes;
        for _ in 0..CHAIN {
            let length = match self.single(rest, is_last) {
                Frame::Record(length) => length,
                Frame::End => break,
                other => return other,
            };
            if let (Format::Delimited { fields, .. }, Some(rows)) = (self.format, &mut self.rows)
                && rows.fields(&rest[..length]) != fields
            {
                return Frame::Malformed("a row has not as many fields as the first");
            }
            rest = &rest[length..];
        }
        self.frame(bytes, is_last)
    }
}

impl Format {
    pub(crate) fn is_binary(self) -> bool {
        matches!(self, Self::Bam { .. } | Self::Bcf { .. })
    }
}

/// The lines of `bytes`, each with its line ending.
fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// The number that `word` spells.
pub(crate) fn number<T: std::str::FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.trim().parse().ok()
}
