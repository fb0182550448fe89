//! Some two thousand accesses at a time, sifted into close reuses, which are most, and the rest.

use alloc::vec::Vec;

use crate::lanes::{BATCH, Column, Lanes, prefetch};
use crate::lines::Lines;
use crate::timeline::Timeline;
use crate::{Entry, NOBODY};

/// How many entries ahead words are fetched, where that pays.
const AHEAD: usize = 48;

#[derive(Debug)]
#[repr(C, align(64))]
pub(crate) struct Batch {
    /// The stamp that each access's line had, and the access's tag. Sifting leaves only the far
    /// accesses, with their ids for tags.
    pub(crate) stamps: Column,
    pub(crate) tags: Column,
    /// For each 64 accesses, [`Sifted::far`] and the number of far ones before.
    far: [(u64, usize); BATCH / 64],
    /// The positions of the first halves of accesses that cross into another line.
    pub(crate) halves: Vec<usize>,
    pub(crate) length: usize,
}

impl Batch {
    pub(crate) fn new() -> Self {
        let (stamps, tags) = ([0; BATCH + 8], [0; BATCH + 8]);
        Self { stamps, tags, far: [(0, 0); BATCH / 64], halves: Vec::new(), length: 0 }
    }

    /// Whether it may lack room for an access.
    pub(crate) fn is_full(&self) -> bool {
        self.length >= BATCH - 1
    }

    /// Adds one access, in two halves if it crosses into another line. The batch's stamps count
    /// from `first`.
    #[inline(always)]
    pub(crate) fn push(&mut self, entry: Entry, lines: &mut Lines, first: u32) {
        let crosses = entry.is_awkward();
        if crosses {
            self.halves.push(self.length);
        }
        for line in (entry.address >> 6..).take(1 + usize::from(crosses)) {
            let stamp = core::mem::replace(lines.word(line), first + self.length as u32);
            (self.stamps[self.length], self.tags[self.length]) = (stamp, entry.tag);
            self.length += usize::from(!entry.is(Entry::EMPTY));
        }
    }

    /// Adds `entries` as long as they are simple and there is room, and returns the rest.
    #[inline(always)]
    pub(crate) fn fill<'a, const PREFETCHES: bool>(
        &mut self,
        entries: &'a [Entry],
        lines: &mut Lines,
        first: u32,
    ) -> &'a [Entry] {
        let (mut lookup, mut next) = (lines.lookup(), first as usize + self.length);
        let most = entries.len().min(BATCH - self.length);
        let origin = (&raw mut *self).cast::<u32>().wrapping_sub(first as usize);
        let (mut left, mut ahead) = (&entries[..most], entries[AHEAD.min(entries.len())..].iter());
        while let [entry, rest @ ..] = left {
            let entry = *entry;
            if PREFETCHES && let Some(later) = ahead.next() {
                prefetch(lookup.place(later.address >> 6));
            }
            if entry.is_awkward() {
                break;
            }
            let Some(word) = lookup.word(entry.address >> 6) else { break };
            // SAFETY: the two columns come first, `next - first` is the length, and there are no
            // more entries than room.
            unsafe {
                origin.wrapping_add(next).write(core::mem::replace(word, next as u32));
                origin.wrapping_add(next + BATCH + 8).write(entry.tag);
            }
            // An empty entry takes no stamp, and what it wrote is overwritten.
            next += usize::from(!entry.is(Entry::EMPTY));
            left = rest;
        }
        self.length = next - first as usize;
        &entries[most - left.len()..]
    }

    /// Gives the batch's stamps to `timeline`, without those that close reuses replaced, and keeps
    /// the other accesses. Returns their number.
    #[inline(always)]
    pub(crate) fn sift<L: Lanes>(&mut self, timeline: &mut Timeline) -> usize {
        let (first, length) = (timeline.next(), core::mem::take(&mut self.length));
        // The last word is filled up with stamps that replace themselves.
        for position in length..length.next_multiple_of(64) {
            self.stamps[position] = first + position as u32;
        }
        let mut kept = 0;
        for word in 0..length.div_ceil(64) {
            let sifted = L::sift([&mut self.stamps, &mut self.tags], word, first, kept);
            timeline.give(sifted.replaced);
            self.far[word] = (sifted.far, kept);
            kept += sifted.far.count_ones() as usize;
        }
        self.halves.retain_mut(|half| {
            let [(far, before), (next, _)] = [*half, *half + 1].map(|at| self.far[at / 64]);
            let (bit, next_bit) = (1 << (*half % 64), 1 << ((*half + 1) % 64));
            *half = before + (far & (bit - 1)).count_ones() as usize;
            far & bit != 0 && next & next_bit != 0
        });
        kept
    }

    /// Makes one access of two halves that are both far, once their stamps have become distances.
    #[inline(always)]
    pub(crate) fn join_halves(&mut self) {
        for half in self.halves.drain(..) {
            self.stamps[half + 1] = self.stamps[half + 1].max(self.stamps[half]);
            self.tags[half] = NOBODY;
        }
    }
}
