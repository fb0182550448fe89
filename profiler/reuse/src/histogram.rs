//! Where distances go.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;

use crate::NOBODY;
use crate::lanes::prefetch;
use crate::sample::SPREAD;

/// The distance of the first access to a line.
pub const COLD: u32 = i32::MAX as u32;
/// Distances below this are not kept: they hit in every cache of eight ways.
pub const SHORT: u32 = 8;
/// The bin of [`COLD`].
pub const COLD_BIN: u8 = bin_of(COLD);

/// The bin of `distance`: one each below 16, then eight to the octave.
#[inline(always)]
pub const fn bin_of(distance: u32) -> u8 {
    // A float's exponent and first three bits are just that, and a conversion can be vectorised.
    // Clearing a lower bit keeps it from rounding up into them.
    let bits = ((distance & !(distance >> 8)) as i32 as f32).to_bits();
    (if distance < 8 { distance } else { (bits >> 20) - 8 * 129 }) as u8
}

/// Takes the distances that a [`Stack`](crate::Stack) finds.
pub trait Sink {
    /// Takes the distances of accesses that were made in this order, by the references `ids`.
    fn record(&mut self, ids: &[u32], distances: &[u32]);
}

/// Forgets all distances, while a stack warms up.
#[derive(Debug)]
pub struct Discard;

impl Sink for Discard {
    fn record(&mut self, _: &[u32], _: &[u32]) {}
}

/// One access in a cell, which holds a count above a sum.
const ONE: u64 = 1 << 48;
/// A table of up to this many cells is kept sparse, and is taken to be in the processor's cache.
const SMALL: usize = 1 << 15;

#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed(4))]
struct Cell {
    /// The id above the bin. Zero is that of a vacant cell, and of what is not kept.
    key: u32,
    total: u64,
}

/// A count and a sum of distances for each reference and bin that occurs, in a hash table.
#[derive(Debug)]
pub struct Histograms {
    cells: Vec<Cell>,
    length: usize,
    /// The counts and sums that cells had no room for.
    carried: BTreeMap<u32, [u64; 2]>,
}

impl Default for Histograms {
    fn default() -> Self {
        Self { cells: vec![Cell::default(); 1 << 10], length: 0, carried: BTreeMap::new() }
    }
}

impl Histograms {
    /// Every id, bin, count and sum, in ascending order.
    pub fn into_bins(mut self) -> impl Iterator<Item = (u32, u8, u64, u64)> {
        self.cells.retain(|cell| cell.key != 0);
        self.cells.sort_unstable_by_key(|cell| cell.key);
        self.cells.into_iter().map(move |Cell { key, total }| {
            let [count, sum] = self.carried.get(&key).copied().unwrap_or_default();
            (key >> 8, key as u8, count + total / ONE, sum + total % ONE)
        })
    }

    /// The first cell in which `key` is looked for. That of zero is kept for it.
    #[inline(always)]
    fn home(&self, key: u32) -> u32 {
        key.wrapping_mul(SPREAD) >> (32 - self.cells.len().trailing_zeros())
    }

    /// The cell that holds `key`, or the vacant one where it would go.
    #[inline(always)]
    fn find(&self, key: u32) -> usize {
        let mut index = self.home(key) as usize;
        while key != self.cells[index].key && (index == 0 || self.cells[index].key != 0) {
            index = (index + 1) & (self.cells.len() - 1);
        }
        index
    }

    /// Records an access whose cell is new, away from its home, or full.
    #[inline(never)]
    fn record_slowly(&mut self, key: u32, distance: u32) {
        // The key moves to its home, since what is busy now is seldom what came first.
        let (found, home) = (self.find(key), self.home(key).max((key != 0).into()) as usize);
        self.cells.swap(found, home);
        let cell = &mut self.cells[home];
        let (old, more) = (*cell, ONE + u64::from(distance));
        *cell = Cell { key, total: old.total.checked_add(more).unwrap_or(more) };
        if old.total.checked_add(more).is_none() {
            let [count, sum] = self.carried.entry(key).or_default();
            (*count, *sum) = (*count + old.total / ONE, sum.wrapping_add(old.total % ONE));
        }
        self.length += usize::from(old.key != key);
    }

    /// Makes sure of room for `more` cells.
    fn reserve(&mut self, more: usize) {
        let eighths = if self.cells.len() < SMALL { 3 } else { 6 };
        if 8 * (self.length + more) > eighths * self.cells.len() {
            let doubled = vec![Cell::default(); 2 * self.cells.len()];
            let mut old = core::mem::replace(&mut self.cells, doubled);
            old.retain(|cell| cell.key != 0);
            for cell in old {
                let index = self.find(cell.key);
                self.cells[index] = cell;
            }
        }
    }
}

impl Sink for Histograms {
    #[inline(always)]
    fn record(&mut self, ids: &[u32], distances: &[u32]) {
        const CHUNK: usize = 128;
        let (mut keys, mut homes) = ([0; CHUNK], [0; CHUNK]);
        for (ids, distances) in ids.chunks(CHUNK).zip(distances.chunks(CHUNK)) {
            self.reserve(CHUNK);
            for at in 0..ids.len().min(distances.len()).min(CHUNK) {
                let (id, distance) = (ids[at], distances[at]);
                let key = id << 8 | u32::from(bin_of(distance));
                keys[at] = if id == NOBODY || distance < SHORT { 0 } else { key };
                homes[at] = self.home(keys[at]);
            }
            if self.cells.len() > SMALL {
                let homes = homes[..ids.len()].iter();
                homes.for_each(|&home| prefetch(self.cells.as_ptr().wrapping_add(home as usize)));
            }
            let mut cells = &mut self.cells[..];
            for ((&key, &home), &distance) in keys.iter().zip(&homes).zip(distances) {
                // SAFETY: a home is shifted to fit the table, which has not grown since.
                let cell = unsafe { cells.get_unchecked_mut(home as usize) };
                match { cell.total }.checked_add(ONE + u64::from(distance)) {
                    Some(total) if cell.key == key => cell.total = total,
                    _ => {
                        self.record_slowly(key, distance);
                        cells = &mut self.cells;
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn totals(bins: impl Iterator<Item = (u32, u8, u64, u64)>) -> BTreeMap<(u32, u8), (u64, u64)> {
        let mut totals = BTreeMap::<_, (u64, u64)>::new();
        for (id, bin, count, sum) in bins {
            let total = totals.entry((id, bin)).or_default();
            *total = (total.0 + count, total.1 + sum);
        }
        totals
    }

    #[test]
    fn bins_are_exact_below_16_and_then_eight_to_the_octave() {
        assert!((0..16).all(|distance| u32::from(bin_of(distance)) == distance));
        assert_eq!([16, 17, 18, 31, 32, 511, 512].map(bin_of), [16, 16, 17, 23, 24, 55, 56]);
        assert_eq!([(1 << 30) - 1, 1 << 30, COLD].map(bin_of), [223, 224, 231]);
    }

    #[test]
    fn nothing_is_lost_as_histograms_grow_and_carry() {
        let (mut histograms, mut expected) = (Histograms::default(), Vec::new());
        for step in 0..3_000_000 {
            let (id, distance) =
                if step % 9 == 0 { (3, COLD) } else { (1 + step / 700, SHORT + step % 97) };
            histograms.record(&[id, NOBODY, id], &[distance, 99, SHORT - 1]);
            expected.push((id, bin_of(distance), 1, distance.into()));
        }
        assert!(totals(histograms.into_bins()) == totals(expected.into_iter()));
    }
}
