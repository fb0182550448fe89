//! Picks one line in each page, so that long distances can be measured on a sample.
//!
//! Distances among the sampled lines, times the rate, estimate the true ones. Taking exactly one
//! line from every page makes the estimate all but exact for dense arrays.

use alloc::vec::Vec;

use crate::{Entry, Simd, Special};

/// One line in this many is sampled.
pub const SAMPLE_RATE: u64 = 64;
/// 2³² over the golden ratio.
pub(crate) const SPREAD: u32 = 0x9e37_79b9;

/// Whether the line of `address` is sampled. That of address zero is.
#[inline(always)]
pub fn is_sampled(address: u64) -> bool {
    let address = address as u32;
    (address >> 12).wrapping_mul(SPREAD) >> 26 == address >> 6 & 63
}

/// The address of the sampled line in a page.
pub(crate) fn sampled_in_page(page: u64) -> u64 {
    page << 12 | u64::from((page as u32 & 0xf_ffff).wrapping_mul(SPREAD) >> 26) << 6
}

/// Finds the accesses to sampled lines.
#[derive(Debug)]
pub struct Sampler {
    simd: Simd,
    in_loop: Vec<(u64, Entry)>,
}

impl Sampler {
    /// A sampler that scans with `simd`.
    pub fn new(simd: Simd) -> Self {
        Self { simd, in_loop: Vec::new() }
    }

    /// An access to a sampled line, with its page's number for a line's so that they are dense.
    pub fn dense(entry: Entry) -> Entry {
        Entry::new(entry.id(), entry.address >> 12 << 6, 1)
    }

    /// Calls `found` with the accesses to sampled lines, made [dense](Self::dense) and without
    /// some that only repeat a line. Each special entry is shown to `on_special`, with its details.
    pub fn run(
        &mut self,
        mut entries: &[Entry],
        mut found: impl FnMut(Entry),
        mut on_special: impl FnMut(&[Entry]),
    ) {
        let mut found = |entry| found(Self::dense(entry));
        let mut last = u64::MAX;
        while let Some(position) = next_sampled(self.simd, entries, last) {
            let record;
            let first = entries[position];
            (record, entries) = entries[position..].split_at(first.span());
            // Special entries must still be found after a line that looks like theirs.
            last = if first.address as u32 >= 64 { first.address } else { u64::MAX };
            if !first.is(Entry::SPECIAL) {
                found(first);
            } else if let Some(special) = Special::of(record) {
                on_special(record);
                match special.as_loop(record) {
                    Some(whole) => whole.sample(&mut self.in_loop, &mut found),
                    None => special.expand(record, |entry| {
                        if is_sampled(entry.address) {
                            found(entry);
                        }
                    }),
                }
            }
        }
    }
}

/// The position of the first entry on a sampled line other than that of `last`.
///
/// Lines are told apart by the low 32 bits of their addresses.
#[inline]
fn next_sampled(simd: Simd, entries: &[Entry], last: u64) -> Option<usize> {
    let last = last as u32 >> 6;
    let mut skipped = 0;
    #[cfg(target_arch = "x86_64")]
    if simd.has_avx2() {
        // SAFETY: AVX2 was detected.
        match unsafe { scan_avx2(entries, last) } {
            Ok(position) => return Some(position),
            Err(scanned) => skipped = scanned,
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (simd, &mut skipped);
    let is_wanted = |entry: &Entry| is_sampled(entry.address) && entry.address as u32 >> 6 != last;
    entries[skipped..].iter().position(is_wanted).map(|position| skipped + position)
}

/// Scans whole groups of eight entries, and returns a position or how many it scanned.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,bmi1")]
fn scan_avx2(entries: &[Entry], last: u32) -> Result<usize, usize> {
    use core::arch::x86_64::*;
    let (groups, _) = entries.as_chunks::<8>();
    for (number, group) in groups.iter().enumerate() {
        let [low, ..] = crate::avx2::words(group);
        let lines = _mm256_srli_epi32::<6>(low);
        let spread = _mm256_set1_epi32(SPREAD as i32);
        let chosen = _mm256_mullo_epi32(_mm256_srli_epi32::<12>(low), spread);
        let within = _mm256_and_si256(lines, _mm256_set1_epi32(63));
        let sampled = _mm256_cmpeq_epi32(_mm256_srli_epi32::<26>(chosen), within);
        let repeated = _mm256_cmpeq_epi32(lines, _mm256_set1_epi32(last as i32));
        let wanted = _mm256_castsi256_ps(_mm256_andnot_si256(repeated, sampled));
        if _mm256_movemask_ps(wanted) != 0 {
            let order = _mm256_setr_epi32(0, 3, 6, 1, 4, 7, 2, 5);
            let first = _mm256_movemask_ps(_mm256_permutevar8x32_ps(wanted, order));
            return Ok(8 * number + first.trailing_zeros() as usize);
        }
    }
    Err(8 * groups.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_page_has_one_sampled_line() {
        assert!(is_sampled(0) && !is_sampled(Entry::NOWHERE));
        for page in (0..1000).map(|page| page * 4099) {
            assert_eq!((0..64).filter(|line| is_sampled(page << 12 | line << 6)).count(), 1);
        }
    }

    #[test]
    fn the_vector_scan_finds_what_the_portable_one_does() {
        let entries: Vec<_> = (0..20_000).map(|step| Entry::new(9, step * 40, 8)).collect();
        let mut found = 0;
        for start in 0..entries.len() {
            let rest = &entries[start..entries.len().min(start + 77)];
            let expected = next_sampled(Simd::PORTABLE, rest, rest[0].address);
            assert_eq!(next_sampled(Simd::detect(), rest, rest[0].address), expected);
            found += usize::from(expected.is_some());
        }
        assert!(found > 10_000);
    }
}
