//! The rows of CSV and TSV, whose quoted fields may span lines.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};

use super::{Frame, number, text};

pub(super) struct Rows(Reader);

impl Rows {
    pub(super) fn new(delimiter: u8) -> Self {
        Self(ReaderBuilder::new().delimiter(delimiter).terminator(Terminator::Any(b'\n')).build())
    }

    pub(super) fn frame(&mut self, bytes: &[u8], is_last: bool) -> Frame {
        match text::line(bytes, is_last) {
            Frame::Record(length) if memchr::memchr(b'"', &bytes[..length]).is_some() => {
                text::ending_at(self.parse(bytes).0, bytes, is_last)
            }
            unquoted => unquoted,
        }
    }

    pub(super) fn fields(&mut self, row: &[u8]) -> usize {
        self.parse(row).1
    }

    /// The first row's length, if it ends, and its number of fields.
    fn parse(&mut self, bytes: &[u8]) -> (Option<usize>, usize) {
        let (mut length, mut fields, mut unused) = (0, 1, [0; 512]);
        self.0.reset();
        while length < bytes.len() {
            let (result, read, _) = self.0.read_field(&bytes[length..], &mut unused);
            length += read;
            match result {
                ReadFieldResult::Field { record_end: true } => return (Some(length), fields),
                ReadFieldResult::Field { record_end: false } => fields += 1,
                _ => {}
            }
        }
        (None, fields)
    }
}

/// The usual delimiter that splits the first row of `bytes` into the most fields, and how many.
pub(super) fn sniff(bytes: &[u8], extension: &str) -> (u8, usize) {
    let usual: &[u8] = if extension == "tsv" { b"\t" } else { b"|\t;," };
    let split = usual.iter().map(|delimiter| (*delimiter, Rows::new(*delimiter).fields(bytes)));
    split.max_by_key(|(_, fields)| *fields).unwrap_or((b',', 1))
}

/// Whether `row` is all numbers, and so no header.
pub(super) fn is_numeric(row: &[u8], delimiter: u8) -> bool {
    row.split(|byte| *byte == delimiter).all(|field| number::<f64>(field).is_some())
}
