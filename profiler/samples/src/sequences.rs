//! FASTA of long sequences, such as a genome. A sample holds a shorter version of each.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use ecost_units::Result;

use crate::compression::Encoder;
use crate::runs::{STRATA, starts};
use crate::store::Store;

/// With more sequences than this, whole ones make good samples.
const MAX_SEQUENCES: usize = 200_000;
/// Sequences are cut if one has this many bases, and one part in `LONG_SHARE` of the file.
const LONG: u64 = 10_000;
const LONG_SHARE: u64 = 64;
/// Pieces are kept this long where the size allows, to hold k-mers and alignments.
const PIECE: u64 = 1000;

#[derive(Debug, Default)]
struct Sequence {
    /// The definition line.
    name: Range<u64>,
    end: u64,
    bases: u64,
    /// The bases in its first line.
    width: u64,
}

#[derive(Debug)]
pub(crate) struct Sequences {
    /// Never empty.
    all: Vec<Sequence>,
    newline: &'static [u8],
}

impl Sequences {
    /// Lists the sequences from `offset` on, if they are few and long enough to be cut.
    pub(crate) fn scan(store: &Store, mut offset: u64) -> Result<Option<Self>> {
        let mut input = BufReader::with_capacity(1 << 18, store.read(offset..store.length)?);
        let (mut all, mut line, mut newline) = (Vec::<Sequence>::new(), Vec::new(), &b"\n"[..]);
        let (mut starts_line, mut in_name, mut body_lines) = (true, false, 0);
        while all.len() <= MAX_SEQUENCES {
            line.clear();
            // A chromosome may be one line, so lines are read in parts.
            let read = input.by_ref().take(1 << 16).read_until(b'\n', &mut line);
            if read.map_err(|error| store.failed(&error))? == 0 {
                let longest = all.iter().map(|sequence| sequence.bases).max().unwrap_or(0);
                let is_long = longest >= LONG.max(offset / LONG_SHARE);
                let is_alone = all.len() == 1 && longest > 1;
                return Ok((is_long || is_alone).then_some(Self { all, newline }));
            }
            if starts_line && line.starts_with(b">") {
                all.push(Sequence { name: offset..offset, ..Sequence::default() });
                (in_name, body_lines) = (true, 0);
            }
            let Some(sequence) = all.last_mut() else { break };
            offset += line.len() as u64;
            starts_line = line.ends_with(b"\n");
            sequence.end = offset;
            if in_name {
                sequence.name.end = offset;
                newline = if line.ends_with(b"\r\n") { b"\r\n" } else { b"\n" };
                in_name = !starts_line;
            } else {
                sequence.bases += line.trim_ascii_end().len() as u64;
                if body_lines == 0 {
                    sequence.width = sequence.bases;
                }
                body_lines += u64::from(starts_line && sequence.bases > 0);
            }
        }
        Ok(None)
    }

    /// Writes about `wanted` bytes.
    pub(crate) fn write(&self, store: &Store, wanted: u64, output: &mut Encoder) -> Result<()> {
        let least = (wanted / 16).clamp(1, PIECE);
        // Names and line endings take their part, so the share of bases is found by bisection.
        let (mut low, mut high) = (0.0, 1.0);
        for _ in 0..36 {
            let share = f64::midpoint(low, high);
            let size = self.kept(share, least).map(|(sequence, bases)| self.size(sequence, bases));
            if size.sum::<u64>() < wanted { low = share } else { high = share }
        }
        for (sequence, bases) in self.kept(high, least) {
            store.pieces(store.read(sequence.name.clone())?, |piece| output.write(piece))?;
            self.write_bases(store, sequence, bases, output)?;
        }
        Ok(())
    }

    /// The sequences of a sample, and the bases of each. Those that `share` would leave under
    /// `least` bases are thinned out, and not shortened further.
    fn kept(&self, share: f64, least: u64) -> impl Iterator<Item = (&Sequence, u64)> {
        let mut owed = 0.0;
        self.all.iter().filter(|sequence| sequence.bases > 0).filter_map(move |sequence| {
            let (part, least) = (share * sequence.bases as f64, least.min(sequence.bases));
            if part >= least as f64 {
                return Some((sequence, part.round() as u64));
            }
            owed += part;
            (owed > 0.0).then(|| {
                owed -= least as f64;
                (sequence, least)
            })
        })
    }

    fn size(&self, sequence: &Sequence, bases: u64) -> u64 {
        let endings = bases.div_ceil(sequence.width.max(1)) * self.newline.len() as u64;
        sequence.name.end - sequence.name.start + bases + endings
    }

    /// Joins evenly spread pieces, and wraps them as the sequence is. The places depend only on
    /// the sequence's length, so the rows of an alignment keep the same columns.
    fn write_bases(
        &self,
        store: &Store,
        sequence: &Sequence,
        bases: u64,
        output: &mut Encoder,
    ) -> Result<()> {
        let pieces = (bases / PIECE).clamp(1, STRATA as u64);
        let (width, ending) = (sequence.width.max(1), self.newline.len() as u64);
        let share = bases as f64 / sequence.bases as f64;
        let (mut written, mut reached) = (0, sequence.name.end);
        for (piece, base) in (1..).zip(starts(0..sequence.bases, pieces as usize, share)) {
            let start = reached.max(sequence.name.end + base + base / width * ending);
            let count = bases * piece / pieces - written;
            reached = sequence.end.min(start + count + (count / width + 1) * ending);
            let (goal, mut used) = (written + count, 0);
            store.pieces(store.read(start..reached)?, |text| {
                for line in text.split_inclusive(|byte| b"\r\n".contains(byte)) {
                    let mut rest = line.trim_ascii_end();
                    let blank = (line.len() - rest.len()) as u64;
                    while !rest.is_empty() && written < goal {
                        let room = (goal - written).min(width - written % width);
                        let (front, back) = rest.split_at(rest.len().min(room as usize));
                        output.write(front)?;
                        written += front.len() as u64;
                        used += front.len() as u64;
                        if written.is_multiple_of(width) {
                            output.write(self.newline)?;
                        }
                        rest = back;
                    }
                    used += if written < goal { blank } else { 0 };
                }
                Ok(())
            })?;
            reached = start + used;
        }
        if written.is_multiple_of(width) { Ok(()) } else { output.write(self.newline) }
    }
}
