//! One word for each line that was touched.

use alloc::vec;
use alloc::vec::Vec;

use crate::{Entry, Map};

/// The lines for which words are allotted together.
pub const REGION_LINES: usize = 512;
/// Taken from any line, this leaves no index.
const VACANT: u64 = 1 << 63;
/// Clashes alone grow the cache up to this many slots, which span 4 GB.
const MOST_SLOTS: usize = 1 << 17;

/// A table from line to word. Neighbouring lines have neighbouring words, so the table has the
/// locality of the program and a sixteenth of its size.
#[derive(Debug)]
pub(crate) struct Lines {
    /// By the low bits of a region's number, what to take from its lines to get their indices.
    /// It spans more lines than there are words, so another region's lines get none that is valid.
    cache: Vec<u64>,
    /// How often a region has put another out of the cache.
    clashes: usize,
    /// The first word of each region.
    starts: Map,
    words: Vec<u32>,
}

impl Default for Lines {
    fn default() -> Self {
        Self { cache: vec![VACANT; 4096], clashes: 0, starts: Map::default(), words: Vec::new() }
    }
}

/// The table for as long as no region is added, with what a lookup needs held in registers.
pub(crate) struct Lookup<'a> {
    cache: &'a [u64],
    words: &'a mut [u32],
}

impl Lookup<'_> {
    #[inline(always)]
    fn index(&self, line: u64) -> usize {
        let slot = (line / REGION_LINES as u64) as usize & (self.cache.len() - 1);
        // SAFETY: the cache's length is a power of two.
        line.wrapping_sub(unsafe { *self.cache.get_unchecked(slot) }) as usize
    }

    /// Where the word of a line is, if its region is in the cache.
    #[inline(always)]
    pub(crate) fn place(&self, line: u64) -> *const u32 {
        self.words.as_ptr().wrapping_add(self.index(line))
    }

    /// The word of a line, if its region is in the cache.
    #[inline(always)]
    pub(crate) fn word(&mut self, line: u64) -> Option<&mut u32> {
        self.words.get_mut(self.index(line))
    }
}

impl Lines {
    #[inline(always)]
    pub(crate) fn lookup(&mut self) -> Lookup<'_> {
        Lookup { cache: &self.cache, words: &mut self.words }
    }

    /// The word of a line, which starts as zero.
    #[inline(always)]
    pub(crate) fn word(&mut self, line: u64) -> &mut u32 {
        let mut index = self.lookup().index(line);
        if index >= self.words.len() {
            index = self.admit(line / REGION_LINES as u64) + line as usize % REGION_LINES;
        }
        &mut self.words[index]
    }

    /// Puts `region` in the cache, and returns its first word.
    #[cold]
    #[inline(never)]
    fn admit(&mut self, region: u64) -> usize {
        let start = self.starts.get(region).unwrap_or_else(|| {
            let start = u32::try_from(self.words.len()).expect("too many lines");
            self.words.resize(self.words.len() + REGION_LINES, 0);
            self.starts.insert(region, start);
            start
        });
        // Arrays that lie a multiple of the cache's span apart clash at every access.
        let slots = self.cache.len();
        if self.words.len() / REGION_LINES * 16 > slots
            || self.clashes > slots && slots < MOST_SLOTS
        {
            (self.cache, self.clashes) = (vec![VACANT; 2 * slots], 0);
        }
        let slot = region as usize & (self.cache.len() - 1);
        self.clashes += usize::from(self.cache[slot] != VACANT);
        self.cache[slot] = (region * REGION_LINES as u64).wrapping_sub(start.into());
        start as usize
    }

    /// All words, with that of empty entries cleared.
    pub(crate) fn stamps(&mut self) -> &mut [u32] {
        *self.word(Entry::NOWHERE >> 6) = 0;
        &mut self.words
    }

    /// Each region's number and words.
    pub(crate) fn regions(&self) -> impl Iterator<Item = (u64, &[u32])> {
        let real = |&(number, _): &_| number != (Entry::NOWHERE >> 6) / REGION_LINES as u64;
        let words = |start| &self.words[start as usize..][..REGION_LINES];
        self.starts.iter().filter(real).map(move |(number, start)| (number, words(start)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_a_gigabyte_apart_come_to_share_the_cache() {
        let (mut lines, apart) = (Lines::default(), [7, 7 + (1 << 24)]);
        (0..100_000).for_each(|step| *lines.word(apart[step % 2]) += 1);
        assert_eq!(apart.map(|line| lines.lookup().word(line).copied()), [Some(50_000); 2]);
    }
}
