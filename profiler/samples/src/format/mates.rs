//! Reads that belong together, told by their names.

use super::{Format, binary, words};

/// The most records that are kept together: a pair, or the alignments of one template.
pub(super) fn most(format: Format) -> usize {
    if matches!(format, Format::Fasta | Format::Fastq) { 2 } else { 1000 }
}

fn name(format: Format, record: &[u8]) -> Option<&[u8]> {
    match format {
        Format::Bam { .. } => binary::bam_name(record),
        Format::Fasta | Format::Fastq | Format::Sam => words(record).next(),
        _ => None,
    }
}

/// Whether the records at the starts of `first` and `second` have one name, but for an ending
/// such as `/1` and `/2`.
pub(crate) fn are_mates(format: Format, first: &[u8], second: &[u8]) -> bool {
    match (name(format, first), name(format, second)) {
        (Some(b"*"), _) | (None, _) | (_, None) => false,
        (Some([a @ .., b'/' | b'.' | b'_', b'1']), Some([b @ .., b'/' | b'.' | b'_', b'2'])) => {
            a == b
        }
        (a, b) => a == b,
    }
}

/// Whether the first `records` of a file show that mates are adjacent in it. One pair may be
/// chance, as with reads numbered `x.1` and `x.2`.
pub(super) fn are_adjacent(format: Format, records: &[&[u8]]) -> bool {
    let pairs = records.windows(2).filter(|pair| are_mates(format, pair[0], pair[1])).count();
    matches!(format, Format::Sam | Format::Bam { .. }) || pairs > 1
}
