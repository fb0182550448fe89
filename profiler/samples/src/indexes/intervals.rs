//! Indexes of genomic intervals (BAI, CSI, TBI), over BAM, BCF or columns of text.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use noodles_core::Position;
use noodles_csi::binning_index::index::header::{self, format::CoordinateSystem};
use noodles_csi::binning_index::index::reference_sequence::bin::Chunk;
use noodles_csi::binning_index::index::reference_sequence::index::{BinnedIndex, LinearIndex};
use noodles_csi::binning_index::index::{Header, Index, ReferenceSequence};
use noodles_csi::binning_index::{BinningIndex, Indexer, ReferenceSequence as _};
use noodles_sam::alignment::Record as _;

use super::Indexed;
use crate::format::{Format, number};

type Reader = noodles_bgzf::io::Reader<BufReader<File>>;

/// The smallest bins span 2¹⁴ positions, and each level above eight times as many.
const MIN_SHIFT: u8 = 14;
/// BAI and TBI fix the depth.
pub(super) const LINEAR_DEPTH: u8 = 5;
/// Enough for any 32-bit position.
pub(super) const CSI_DEPTH: u8 = 6;

/// What a record is to an index.
enum Entry {
    /// From `start` to `end` inclusive, counted from 1.
    Placed {
        reference: usize,
        start: usize,
        end: usize,
        is_mapped: bool,
    },
    Unplaced,
    Comment,
}

impl Indexed<'_> {
    /// An index with `depth` levels of bins under the top one. Text needs its `columns`.
    pub(super) fn intervals(
        &self,
        depth: u8,
        mut columns: Option<Header>,
    ) -> io::Result<Index<LinearIndex>> {
        let (mut indexer, limit) = (Indexer::new(MIN_SHIFT, depth), 1 << (MIN_SHIFT + 3 * depth));
        let mut reader = Reader::new(BufReader::with_capacity(1 << 16, File::open(self.path)?));
        let (mut bytes, mut alignment) = (Vec::new(), noodles_bam::Record::default());
        match &mut columns {
            Some(columns) => {
                columns.reference_sequence_names_mut().clear();
                (0..columns.line_skip_count())
                    .try_for_each(|_| reader.skip_until(b'\n').map(drop))?;
            }
            None => reader.read_exact(&mut vec![0; self.header])?,
        }
        while !reader.fill_buf()?.is_empty() {
            let from = reader.virtual_position();
            let entry = match (&mut columns, self.format) {
                (Some(columns), _) => line(&mut reader, &mut bytes, columns)?,
                (None, Format::Bam { .. }) => bam(&mut reader, &mut alignment)?,
                (None, _) => bcf(&mut reader, &mut bytes)?,
            };
            let context = match entry {
                Entry::Comment => continue,
                Entry::Unplaced => None,
                Entry::Placed { start, end, .. } if start.max(end) > limit => {
                    return Err(io::Error::other("a position is too large for it"));
                }
                Entry::Placed { reference, start, end, is_mapped } => {
                    let position = |at| Position::new(at).unwrap_or(Position::MIN);
                    Some((reference, position(start), position(end.max(start)), is_mapped))
                }
            };
            indexer.add_record(context, Chunk::new(from, reader.virtual_position()))?;
        }
        Ok(match (columns, self.format) {
            (Some(columns), _) => indexer.set_header(columns).build(0),
            (None, Format::Bam { references }) => indexer.build(references as usize),
            (None, _) => indexer.build(0),
        })
    }
}

/// Gives each bin the offset of the first record that reaches its start. The CSI indexer of noodles
/// gives that of the bin's own first record, and htslib then misses long ones that began earlier.
pub(super) fn to_csi(index: &Index<LinearIndex>) -> Index<BinnedIndex> {
    let first_window = |bin: usize| {
        let first_bin = |level: u8| ((1 << (3 * level)) - 1) / 7;
        let level = (0..=index.depth()).rfind(|level| first_bin(*level) <= bin).unwrap_or(0);
        (bin - first_bin(level)) << (3 * (index.depth() - level))
    };
    let binned = |reference: &ReferenceSequence<LinearIndex>| {
        let offset = |bin| reference.index().get(first_window(bin)).copied().unwrap_or_default();
        let offsets = reference.bins().keys().map(|bin| (*bin, offset(*bin))).collect();
        ReferenceSequence::new(reference.bins().clone(), offsets, reference.metadata().cloned())
    };
    let mut builder = Index::builder()
        .set_min_shift(index.min_shift())
        .set_depth(index.depth())
        .set_reference_sequences(index.reference_sequences().iter().map(binned).collect())
        .set_unplaced_unmapped_record_count(index.unplaced_unmapped_record_count().unwrap_or(0));
    if let Some(header) = index.header() {
        builder = builder.set_header(header.clone());
    }
    builder.build()
}

fn bam(reader: &mut Reader, record: &mut noodles_bam::Record) -> io::Result<Entry> {
    noodles_bam::io::Reader::from(reader).read_record(record)?;
    let reference = record.reference_sequence_id().transpose()?;
    let (Some(reference), Some(start)) = (reference, record.alignment_start().transpose()?) else {
        return Ok(Entry::Unplaced);
    };
    let end = record.alignment_end().transpose()?.unwrap_or(start).get();
    let is_mapped = !record.flags().is_unmapped();
    Ok(Entry::Placed { reference, start: start.get(), end, is_mapped })
}

fn bcf(reader: &mut Reader, rest: &mut Vec<u8>) -> io::Result<Entry> {
    let mut words = [[0; 4]; 5];
    reader.read_exact(words.as_flattened_mut())?;
    let [shared, individual, contig, start, span] = words.map(u32::from_le_bytes);
    rest.resize((shared as usize + individual as usize).saturating_sub(12), 0);
    reader.read_exact(rest)?;
    let start = start.wrapping_add(1) as usize;
    let end = (start + span as usize).saturating_sub(1);
    Ok(Entry::Placed { reference: contig as usize, start, end, is_mapped: true })
}

fn line(reader: &mut Reader, line: &mut Vec<u8>, columns: &mut Header) -> io::Result<Entry> {
    line.clear();
    reader.read_until(b'\n', line)?;
    let line = line.trim_ascii_end();
    if line.first().is_none_or(|first| *first == columns.line_comment_prefix()) {
        return Ok(Entry::Comment);
    }
    let missing = || io::Error::other("a line has no position in the columns that it covers");
    let field = |at: usize| line.split(|byte| *byte == b'\t').nth(at).ok_or_else(missing);
    let position = |at| number::<u32>(field(at)?).map(|at| at as usize).ok_or_else(missing);
    let is_from_zero = columns.format().coordinate_system() == CoordinateSystem::Bed;
    let start = position(columns.start_position_index())? + usize::from(is_from_zero);
    let end = match (columns.format(), columns.end_position_index()) {
        (header::Format::Vcf, _) => {
            let mut info = field(7)?.split(|byte| *byte == b';');
            let stated = info.find_map(|pair| number(pair.strip_prefix(b"END=")?));
            stated.unwrap_or((start + field(3)?.len()).saturating_sub(1))
        }
        (_, Some(at)) => position(at)?,
        (_, None) => start,
    };
    let name = field(columns.reference_sequence_name_index())?;
    let names = columns.reference_sequence_names_mut();
    let reference = names.get_index_of(name).unwrap_or_else(|| names.insert_full(name.into()).0);
    Ok(Entry::Placed { reference, start, end, is_mapped: true })
}
