//! The headers and records of BAM and BCF. Records are copied and never decoded, so only their
//! lengths are read, and the fixed fields that tell a record's start from other bytes.

use super::{Format, Frame, lines};

/// More contigs than any BCF file has.
const MAX_CONTIGS: u32 = 1 << 22;

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// The first `N` little-endian words.
fn fixed_fields<const N: usize>(bytes: &[u8]) -> Option<[u32; N]> {
    (bytes.len() >= 4 * N).then(|| std::array::from_fn(|at| word(bytes, 4 * at).unwrap_or(0)))
}

fn of_length(length: u64, bytes: &[u8]) -> Frame {
    if length <= bytes.len() as u64 { Frame::Record(length as usize) } else { Frame::Incomplete }
}

/// The format and the header's length, if all of the header is there.
pub(super) fn bam_header(head: &[u8]) -> Option<(Format, usize)> {
    let text_end = 8 + word(head, 4)? as usize;
    let references = word(head, text_end)?;
    let skip_reference = |at, _| Some(at + 8 + word(head, at)? as usize);
    let end = (0..references).try_fold(text_end + 4, skip_reference)?;
    (end <= head.len()).then_some((Format::Bam { references }, end))
}

pub(super) fn bcf_header(head: &[u8]) -> Option<(Format, usize)> {
    let end = 9 + word(head, 5)? as usize;
    let columns = lines(head.get(9..end)?).find(|line| line.starts_with(b"#CHROM"));
    let tabs = memchr::memchr_iter(b'\t', columns.unwrap_or_default()).count();
    Some((Format::Bcf { samples: tabs.saturating_sub(8) as u32 }, end))
}

pub(super) fn bam(bytes: &[u8], references: u32) -> Frame {
    const MALFORMED: Frame = Frame::Malformed("a BAM record is not well formed");
    let Some([size, reference, start, name, cigar, bases, mate_reference, mate_start, _]) =
        fixed_fields(bytes)
    else {
        return Frame::Incomplete;
    };
    let (name, cigar, bases) =
        (u64::from(name & 0xFF), u64::from(cigar & 0xFFFF), u64::from(bases));
    let is_place = |reference: u32, start: u32| {
        (reference < references || reference == u32::MAX) && start.cast_signed() >= -1
    };
    if u64::from(size) < 32 + name + 4 * cigar + bases.div_ceil(2) + bases
        || !is_place(reference, start)
        || !is_place(mate_reference, mate_start)
    {
        return MALFORMED;
    }
    match bytes.get(36..36 + name as usize) {
        None => Frame::Incomplete,
        Some([name @ .., 0]) if !name.is_empty() && name.iter().all(|byte| *byte >= b' ') => {
            of_length(4 + u64::from(size), bytes)
        }
        Some(_) => MALFORMED,
    }
}

/// The name of the whole BAM record at the start of `bytes`.
pub(super) fn bam_name(bytes: &[u8]) -> Option<&[u8]> {
    bytes.get(36..35 + usize::from(*bytes.get(12)?))
}

pub(super) fn bcf(bytes: &[u8], samples: u32) -> Frame {
    const STRING_TYPE: u32 = 7;
    let Some([shared, individual, contig, start, span, _, _, genotypes, id]) = fixed_fields(bytes)
    else {
        return Frame::Incomplete;
    };
    let is_record = shared > 24
        && contig < MAX_CONTIGS
        && start.cast_signed() >= -1
        && span.cast_signed() >= 0
        && genotypes & 0xFF_FFFF == samples
        && (samples > 0 || individual == 0)
        && id & 0xF == STRING_TYPE;
    match is_record {
        true => of_length(8 + u64::from(shared) + u64::from(individual), bytes),
        false => Frame::Malformed("a BCF record is not well formed"),
    }
}
