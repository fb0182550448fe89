//! A file of records, and its samples.

use std::io::Read;
use std::ops::Range;

use ecost_units::Result;

use crate::compression::Encoder;
use crate::format::{Layout, counts};
use crate::runs::{self, Run};
use crate::scan::{Mark, Scan};
use crate::store::Store;
use crate::{Cancelled, refusal};

#[derive(Debug)]
pub(crate) struct RecordFile {
    pub(crate) store: Store,
    pub(crate) layout: Layout,
    /// `None` for a file that is sampled by seeking.
    pub(crate) scan: Option<Scan>,
    /// The uncompressed size of the user's file.
    bytes: u64,
}

impl RecordFile {
    /// A file whose records are found by seeking.
    pub(crate) fn sought(store: Store, layout: Layout, bytes: u64) -> Result<Self> {
        counts::check_estimate(&layout, bytes)?;
        Ok(Self { store, layout, scan: None, bytes })
    }

    /// A file whose records are found by reading all of `store`.
    pub(crate) fn scanned(store: Store, mut layout: Layout, bytes: u64) -> Result<Self> {
        let mut scan = Scan::new(&store, &layout)?;
        if !store.is_whole {
            counts::check_estimate(&layout, bytes)?;
        } else if counts::is_counted(&layout, scan.end.number.saturating_sub(1)) {
            let (counted, count) = counts::counted(&layout).ok_or_else(counts::unmendable)?;
            (scan, layout) = (Scan::new(&store, &counted)?, counted);
            if scan.end.number != count {
                return Err(counts::unmendable());
            }
        }
        match scan.end.number {
            0 | 1 if !store.is_whole => Err(refusal("its records are too long to sample")),
            0 => Err(refusal("it holds no records")),
            1 => Err(refusal("it holds a single record, so there is no smaller sample")),
            _ => Ok(Self { store, layout, scan: Some(scan), bytes }),
        }
    }

    /// How many bytes samples are drawn from.
    pub(crate) fn covered(&self) -> u64 {
        self.scan.as_ref().filter(|_| !self.store.is_whole).map_or(self.bytes, |s| s.end.offset)
    }

    /// Leaves all but the first `count` records out of samples.
    pub(crate) fn truncate(&mut self, count: u64) -> Result<()> {
        if let Some(scan) = self.scan.as_mut().filter(|scan| count < scan.end.number) {
            scan.end = scan.find(&self.store, &self.layout, |mark| mark.number >= count)?;
            self.store.is_whole = false;
        }
        Ok(())
    }

    /// The runs for a sample of `wanted` bytes, or those of the records that another file chose.
    pub(crate) fn runs(
        &self,
        wanted: u64,
        chosen: Option<&[Range<u64>]>,
        cancelled: Cancelled,
    ) -> Result<Vec<Run>> {
        let Self { store, layout, .. } = self;
        let body = wanted.saturating_sub((layout.header.len() + layout.trailer.len()) as u64);
        let (windows, end) = match (&self.scan, chosen) {
            (Some(scan), Some(chosen)) => {
                return chosen.iter().map(|numbers| self.run_of(scan, numbers.clone())).collect();
            }
            (Some(scan), None) => (runs::scanned(store, layout, scan, body)?, scan.end.offset),
            (None, _) => {
                (runs::sought(store, layout, body as f64 / self.bytes as f64)?, store.length)
            }
        };
        runs::choose(store, layout, (&windows, end), body, cancelled)
    }

    fn run_of(&self, scan: &Scan, numbers: Range<u64>) -> Result<Run> {
        let find = |number| scan.find(&self.store, &self.layout, |at: Mark| at.number >= number);
        let (start, end) = (find(numbers.start)?.offset, find(numbers.end)?.offset);
        Ok(Run { start, skip: 0, bytes: end.saturating_sub(start), numbers })
    }

    pub(crate) fn write(&self, runs: &[Run], output: &mut Encoder) -> Result<()> {
        let count = runs.iter().map(|run| run.numbers.end - run.numbers.start).sum();
        output.write(&self.layout.header_for(count))?;
        for run in runs {
            let input = self.store.read_after(run.start..self.store.length, run.skip)?;
            self.store.pieces(input.take(run.bytes), |piece| output.write(piece))?;
        }
        output.write(self.layout.trailer.as_bytes())
    }
}
