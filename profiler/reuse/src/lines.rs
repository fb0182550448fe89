//! One word for each line that was touched.

use alloc::vec;
use alloc::vec::Vec;

use crate::{Entry, Map};

/// The lines for which words are allotted together.
pub const REGION_LINES: usize = 512;
/// Taken from any line, this leaves no index.
const VACANT: u64 = 1 << 63;

/// A table from line to word. Neighbouring lines have neighbouring words, so the table has the
/// locality of the program and a sixteenth of its size.
#[derive(Debug)]
pub(crate) struct Lines {
    /// By the low bits of a region's number, what to take from its lines to get their indices.
    /// It spans more lines than there are words, so another region's lines get none that is valid.
    cache: Vec<u64>,
    /// The first word of each region.
    starts: Map,
    words: Vec<u32>,
}

impl Default for Lines {
    fn default() -> Self {
        Self { cache: vec![VACANT; 4096], starts: Map::default(), words: Vec::new() }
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
            if self.words.len() / REGION_LINES * 16 > self.cache.len() {
                self.cache = vec![VACANT; 2 * self.cache.len()];
            }
            start
        });
        let slot = region as usize & (self.cache.len() - 1);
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
