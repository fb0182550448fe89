//! Tells a file's format from its extension and its first bytes.

use ecost_units::Result;
use serde::de::IgnoredAny;

use super::{
    Format, Frame, Framer, Layout, binary, counts, delimited, lines, mates, number, text, words,
};
use crate::refusal;

const BOM: &[u8] = b"\xEF\xBB\xBF";
/// How much of the body is kept, for its first line or read name.
const OPENING: usize = 4096;
/// How many records are examined.
const EXAMINED: usize = 1000;

/// Text that is no list of records, by how it starts.
const DOCUMENTS: [(&[u8], &str); 9] = [
    (b"<?xml", "XML"),
    (b"ply\n", "a PLY mesh"),
    (b"ply\r\n", "a PLY mesh"),
    (b"OFF\n", "an OFF mesh"),
    (b"$MeshFormat", "a Gmsh mesh"),
    (b"# vtk DataFile", "a VTK data set"),
    (b"LOCUS  ", "GenBank"),
    (b"# STOCKHOLM", "a Stockholm alignment"),
    (b"ITEM: TIMESTEP", "a LAMMPS dump"),
];

/// The layout of a file that starts with `head`, or `None` if the header fills most of that and
/// `is_all` does not say that there is no more to read.
pub(crate) fn detect(extension: &str, head: &[u8], is_all: bool) -> Result<Option<Layout>> {
    let found = match head {
        [b'B', b'A', b'M', 1, ..] => binary::bam_header(head),
        [b'B', b'C', b'F', 2, ..] => binary::bcf_header(head),
        _ => Some(text_format(extension, head, is_all)?),
    };
    let (format, length) = match found {
        Some((format, length)) if is_all || length < head.len() / 2 => (format, length),
        None if is_all => return Err(refusal("its header is cut short")),
        _ => return Ok(None),
    };
    let (header, body) = head.split_at(length);
    let mut layout = examine(format, header, body, is_all);
    if format == Format::Json {
        layout.trailer = if header.ends_with(b"[") { "]\n" } else { "\n" };
    } else if header.starts_with(b"%%MatrixMarket") {
        return matrix_market(&layout).map(Some);
    }
    Ok(Some(layout))
}

/// Learns what the first records show.
fn examine(format: Format, header: &[u8], body: &[u8], is_all: bool) -> Layout {
    let (mut framer, mut records, mut rest) = (Framer::new(format, false), Vec::new(), body);
    let mut is_regular = true;
    while records.len() < EXAMINED
        && let Frame::Record(length) = framer.frame(rest, is_all)
    {
        is_regular &= !matches!(framer.confirm(rest, is_all), Frame::Malformed(_));
        records.push(&rest[..length]);
        rest = &rest[length..];
    }
    let examined = body.len() - rest.len();
    let are_short = records.len() == EXAMINED || (records.len() >= 16 && examined > rest.len());
    // Nothing tells the depth of a place in JSON, or whether a lone column is within quotes.
    let is_ambiguous = matches!(format, Format::Json)
        || matches!(format, Format::Delimited { fields: 1, .. } if body.contains(&b'"'));
    Layout {
        format,
        header: header.to_vec(),
        count: None,
        trailer: "",
        has_mates: mates::are_adjacent(format, &records),
        can_seek: is_regular && are_short && !is_ambiguous,
        opening: body[..body.len().min(OPENING)].to_vec(),
        mean_record: examined.max(1) as f64 / records.len().max(1) as f64,
    }
}

/// The format of text, and the length of its header.
fn text_format(extension: &str, head: &[u8], is_all: bool) -> Result<(Format, usize)> {
    if head.contains(&0) {
        return Err(refusal("it is not text, BAM or BCF, so ecost cannot find its records"));
    }
    let unmarked = head.strip_prefix(BOM).unwrap_or(head);
    let text = unmarked.trim_ascii_start();
    if let Some(kind) = document(extension, text) {
        return Err(refusal(format!("it is {kind}, which a choice of its lines would not be")));
    }
    let (mark, start) = (head.len() - unmarked.len(), head.len() - text.len());
    let comments = |marks: &[u8]| {
        let is_comment = |line: &&[u8]| marks.contains(&line[0]) || line.trim_ascii().is_empty();
        let length: usize = lines(unmarked).take_while(is_comment).map(<[u8]>::len).sum();
        // Where every line has the mark, they are the records.
        mark + if is_all && length == unmarked.len() { 0 } else { length }
    };
    let is_sam = [b"@HD\t", b"@SQ\t", b"@RG\t", b"@PG\t"].iter().any(|tag| text.starts_with(*tag));
    let has_plus_line = lines(text).nth(2).is_some_and(|line| line.starts_with(b"+"));
    Ok(match (extension, text.first()) {
        ("csv" | "tsv", _) => table(extension, head, comments(b"#"), is_all),
        ("jsonl" | "ndjson", _) => (Format::Lines, mark),
        (_, Some(b'>')) => (Format::Fasta, start),
        ("fasta" | "fa" | "fna" | "faa", _) => (Format::Fasta, comments(b";#")),
        _ if is_sam || extension == "sam" => (Format::Sam, comments(b"@")),
        ("fastq" | "fq", _) => (Format::Fastq, start),
        (_, Some(b'@')) if has_plus_line => (Format::Fastq, start),
        (_, Some(b'[' | b'{')) => json(extension, text, start).unwrap_or((Format::Lines, mark)),
        _ => (Format::Lines, comments(b"#@%")),
    })
}

/// The kind of document that `text` is, if its lines depend on one another.
fn document<'a>(extension: &str, text: &[u8]) -> Option<&'a str> {
    let first = lines(text).find(|line| !line.starts_with(b"c")).unwrap_or_default();
    let is_count = |word: &[u8]| number::<u64>(word).is_some();
    match words(first).take(5).collect::<Vec<_>>()[..] {
        [b"p", _, a, b, ..] if is_count(a) && is_count(b) => Some("a DIMACS problem"),
        [atoms] if extension.ends_with("xyz") && is_count(atoms) => Some("an XYZ trajectory"),
        _ => DOCUMENTS.iter().find(|(start, _)| text.starts_with(start)).map(|(_, kind)| *kind),
    }
}

/// CSV or TSV whose first row is at `start`.
fn table(extension: &str, head: &[u8], start: usize, is_all: bool) -> (Format, usize) {
    let rows = &head[start..];
    let (delimiter, fields) = delimited::sniff(rows, extension);
    let format = Format::Delimited { delimiter, fields };
    match Framer::new(format, false).frame(rows, is_all) {
        Frame::Record(length) if delimited::is_numeric(&rows[..length], delimiter) => {
            (format, start)
        }
        Frame::Record(length) => (format, start + length),
        _ => (format, head.len()),
    }
}

/// An array or a stream of values at `start`; `None` for JSON Lines, and for text such as a log
/// that only starts with a bracket.
fn json(extension: &str, text: &[u8], start: usize) -> Option<(Format, usize)> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    let first = values.next()?;
    let (value, rest) = text.split_at(values.byte_offset());
    match first {
        Ok(_) if !rest.trim_ascii().is_empty() => {
            let is_stream = value.contains(&b'\n') && matches!(values.next(), Some(Ok(_)));
            is_stream.then_some((Format::Json, start))
        }
        Err(error) if extension != "json" && !text::is_at_end(&error, text) => None,
        _ => Some((Format::Json, start + usize::from(text.starts_with(b"[")))),
    }
}

fn matrix_market(layout: &Layout) -> Result<Layout> {
    let kind = words(&layout.header).nth(2).unwrap_or_default();
    match counts::counted(layout) {
        Some((counted, _)) if kind.eq_ignore_ascii_case(b"coordinate") => Ok(counted),
        _ => Err(refusal("it is Matrix Market, but no list of coordinates that could be thinned")),
    }
}
