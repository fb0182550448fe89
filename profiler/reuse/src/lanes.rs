//! The vector operations of the hot path, for AVX2 and for any processor.

use crate::Entry;

/// A reuse is close if its line had one of this many stamps before it. Its distance is then less.
pub const CLOSE: u32 = 16;
/// The stamps in a batch.
pub(crate) const BATCH: usize = 2048;

/// A word for each access, with room for a vector to be written after the last.
pub(crate) type Column = [u32; BATCH + 8];

/// What was found among 64 accesses.
#[derive(Default)]
pub(crate) struct Sifted {
    /// A bit for each that is not a close reuse.
    pub(crate) far: u64,
    /// A bit for each stamp that the others replace, from [`CLOSE`] before their own first.
    pub(crate) replaced: u128,
}

/// Starts to bring a place into the processor's cache.
#[inline(always)]
pub(crate) fn prefetch<T>(_place: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 has it.
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_place.cast());
    }
}

/// The steps of the hot path that gain by vectors.
pub(crate) trait Lanes {
    /// Runs `pass` as a function of its own, so that it has all registers to itself.
    fn apart<R>(pass: impl FnOnce() -> R) -> R;
    /// Sifts one `word` of 64 accesses in the stamps and tags of a batch whose own stamps count
    /// from `first`. The far ones move down to follow the `kept` before them.
    fn sift(columns: [&mut Column; 2], word: usize, first: u32, kept: usize) -> Sifted;
    /// Returns the count in `lane`, and adds `more` to those after it.
    fn count_16(counts: &mut [u16; 16], lane: usize, more: u32) -> u16;
    /// Returns the count in `lane`, and adds `more` to those after it.
    fn count_8(counts: &mut [u32; 8], lane: usize, more: u32) -> u32;
}

pub(crate) struct Portable;

impl Lanes for Portable {
    fn apart<R>(pass: impl FnOnce() -> R) -> R {
        pass()
    }

    fn sift([stamps, tags]: [&mut Column; 2], word: usize, first: u32, mut kept: usize) -> Sifted {
        let mut sifted = Sifted::default();
        for (lane, position) in (0..64).zip(64 * word..) {
            let gap = first + position as u32 - stamps[position];
            if gap <= CLOSE {
                sifted.replaced |= 1 << (lane + CLOSE - gap);
            } else {
                (stamps[kept], tags[kept]) = (stamps[position], tags[position] >> Entry::ID_SHIFT);
                sifted.far |= 1 << lane;
                kept += 1;
            }
        }
        sifted
    }

    fn count_16(counts: &mut [u16; 16], lane: usize, more: u32) -> u16 {
        for (index, count) in (0..).zip(&mut *counts) {
            *count = count.wrapping_add(if index > lane as i16 { more as u16 } else { 0 });
        }
        counts[lane]
    }

    fn count_8(counts: &mut [u32; 8], lane: usize, more: u32) -> u32 {
        for (index, count) in (0..).zip(&mut *counts) {
            *count = count.wrapping_add(if index > lane as i32 { more } else { 0 });
        }
        counts[lane]
    }
}
