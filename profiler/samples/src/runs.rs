//! Chooses the runs of records that make a sample.
//!
//! The file is divided into equal strata, and each gives one run. Within a run, records have the
//! neighbours that they have in the file, so sorted data keeps its density. The number of runs is
//! the same at every size, so whatever their edges cost a program is a constant, and not a trend.

use std::ops::Range;

use ecost_units::Result;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::compression::bgzf::{self, Block};
use crate::format::Layout;
use crate::records::Records;
use crate::scan::Scan;
use crate::store::Store;
use crate::{Cancelled, check};

pub(crate) const STRATA: usize = 128;

/// Adjacent records: `bytes` of them, `skip` uncompressed bytes after the stored offset `start`.
#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) start: u64,
    pub(crate) skip: u64,
    pub(crate) bytes: u64,
    /// Their numbers in the file if it was scanned, and otherwise from zero.
    pub(crate) numbers: Range<u64>,
}

/// The place where a run may start. It may go on up to the next.
#[derive(Debug, Default)]
pub(crate) struct Window {
    start: u64,
    skip: u64,
    /// The number of the record that starts here, or `None` if the place may be within one.
    number: Option<u64>,
    /// In proportion to the bytes that it stands for.
    weight: f64,
    /// The length of a first record that is taken over and above the window's part.
    reserved: u64,
}

/// Where runs start in `range` that take a `share` of each of so many `strata`. The places are
/// seeded, and a run holds the runs of smaller shares.
pub(crate) fn starts(range: Range<u64>, strata: usize, share: f64) -> impl Iterator<Item = u64> {
    let width = range.end.saturating_sub(range.start) as f64 / strata as f64;
    let mut random = ChaCha8Rng::seed_from_u64(1);
    (0..strata).map(move |stratum| {
        let slack = random.random::<f64>() * (1.0 - share).max(0.0);
        range.start + ((stratum as f64 + slack) * width) as u64
    })
}

/// Windows on a scanned file, for `wanted` bytes of records.
pub(crate) fn scanned(
    store: &Store,
    layout: &Layout,
    scan: &Scan,
    wanted: u64,
) -> Result<Vec<Window>> {
    let body = layout.header.len() as u64..scan.end.offset;
    let share = wanted as f64 / (body.end - body.start) as f64;
    let mut windows = Vec::new();
    for offset in [body.start].into_iter().chain(starts(body, STRATA, share).skip(1)) {
        let mark = scan.find(store, layout, |mark| mark.offset >= offset)?;
        let number = Some(mark.number);
        windows.push(Window { start: mark.offset, number, weight: 1.0, ..Window::default() });
    }
    // The longest record often sets the peak of memory, and chance would seldom pick it.
    let (longest, length) = scan.longest;
    if length <= wanted / 2 && longest.number < scan.end.number {
        let at = windows.partition_point(|window| window.start <= longest.offset);
        let (start, number) = (longest.offset, Some(longest.number));
        windows.insert(at, Window { start, number, reserved: length, ..Window::default() });
    }
    Ok(windows)
}

/// Windows found by seeking, for a `share` of the records.
pub(crate) fn sought(store: &Store, layout: &Layout, share: f64) -> Result<Vec<Window>> {
    let header = layout.header.len() as u64;
    let mut first = Window { start: header, number: Some(0), weight: 1.0, ..Window::default() };
    if store.is_bgzf {
        first.skip = header;
        for block in bgzf::blocks(&store.file, store.length) {
            let block = block.map_err(|error| store.failed(&error))?;
            (first.start, first.weight) = (block.start, block.ratio());
            if first.skip < block.uncompressed {
                break;
            }
            first.skip -= block.uncompressed;
        }
    }
    let body = first.start..store.length;
    let mut windows = vec![first];
    for offset in starts(body.clone(), STRATA, share).skip(1) {
        let (start, weight) = match store.is_bgzf {
            false => (offset, 1.0),
            true => Block::after(&store.file, offset)
                .map_err(|error| store.failed(&error))?
                .map_or((body.end, 0.0), |block| (block.start, block.ratio())),
        };
        match windows.last_mut() {
            Some(last) if last.start >= start => last.weight += weight,
            _ => windows.push(Window { start, weight, ..Window::default() }),
        }
    }
    Ok(windows)
}

/// Takes a run from each window, up to the stored offset `end`, for `wanted` bytes in all. What
/// one run has too much or too little, the next makes up. The first record is always taken, since
/// it may be a header that has no mark.
pub(crate) fn choose(
    store: &Store,
    layout: &Layout,
    (windows, end): (&[Window], u64),
    wanted: u64,
    cancelled: Cancelled,
) -> Result<Vec<Run>> {
    let wanted = wanted.saturating_sub(windows.iter().map(|window| window.reserved).sum());
    let total_weight: f64 = windows.iter().map(|window| window.weight).sum();
    let (mut runs, mut taken, mut weight) = (Vec::new(), 0, 0.0);
    for (at, window) in windows.iter().enumerate() {
        check(cancelled)?;
        weight += window.weight;
        let quota = (wanted as f64 * weight / total_weight) as u64;
        let mut is_forced = runs.is_empty() || window.reserved > 0;
        if taken >= quota && !is_forced {
            continue;
        }
        let next = windows.get(at + 1);
        let stored = window.start..next.map_or(end, |next| next.start);
        let ends_whole = stored.end == end || next.is_some_and(|next| next.number.is_some());
        let mut records = Records::new(store.read_after(stored, window.skip)?, layout, ends_whole);
        if window.number.is_none() && !records.synchronize().map_err(|f| f.in_store(store))? {
            continue;
        }
        let (first, skip) = (window.number.unwrap_or(0), window.skip + records.offset);
        let mut run = Run { start: window.start, skip, bytes: 0, numbers: first..first };
        while (is_forced || taken < quota)
            && let Some(length) = records.advance().map_err(|fault| fault.in_store(store))?
            && (is_forced || taken + length / 2 <= wanted)
        {
            taken += if is_forced { length.saturating_sub(window.reserved) } else { length };
            is_forced = false;
            run.bytes += length;
            run.numbers.end += 1;
            if (run.numbers.end - first).is_multiple_of(1 << 14) {
                check(cancelled)?;
            }
        }
        if run.bytes > 0 {
            runs.push(run);
        }
    }
    Ok(runs)
}
