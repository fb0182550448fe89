//! The vector operations in AVX2.

use core::arch::x86_64::*;
use core::mem::transmute;

use crate::Entry;
use crate::lanes::{CLOSE, Column, Lanes, Sifted};

#[allow(unused_unsafe, reason = "`__cpuid` is unsafe in older compilers")]
pub(crate) fn is_available() -> bool {
    let has = |register: u32, bits: &[u32]| bits.iter().all(|bit| register >> bit & 1 != 0);
    // SAFETY: every x86-64 has CPUID, and XGETBV runs only once OSXSAVE (bit 27) is seen.
    unsafe {
        __cpuid(0).eax >= 7
            && has(__cpuid(1).ecx, &[23, 27, 28])
            && has(_xgetbv(0) as u32, &[1, 2])
            && has(__cpuid_count(7, 0).ebx, &[3, 5, 8])
            && has(__cpuid(0x8000_0001).ecx, &[5])
    }
}

/// Used only below functions that are compiled for AVX2 and called after [`is_available`].
pub(crate) struct Avx2;

#[repr(align(32))]
struct Aligned<T>(T);

/// For each 16-bit lane, a vector in which those after it are -1.
static AFTER: Aligned<[[i16; 16]; 16]> = {
    let (mut after, mut cell) = ([[0; 16]; 16], 0);
    while cell < 256 {
        after[cell / 16][cell % 16] = -((cell % 16 > cell / 16) as i16);
        cell += 1;
    }
    Aligned(after)
};

/// For each set of eight lanes, its members in order.
static MEMBERS: [[u8; 8]; 256] = {
    let (mut table, mut cell) = ([[0; 8]; 256], 0usize);
    while cell < 256 * 8 {
        let (set, lane) = (cell / 8, cell % 8);
        table[set][(set % (1 << lane)).count_ones() as usize] = lane as u8;
        cell += 1;
    }
    table
};

/// The first and the third words of eight entries. Word `w` of entry `e` is in lane `(3e + w) % 8`
/// of one of three vectors: no two entries share a lane, so blending gathers them.
#[inline]
#[target_feature(enable = "avx2")]
pub(crate) fn low_halves_and_tags(entries: &[Entry; 8]) -> [__m256i; 2] {
    // SAFETY: eight entries are three vectors' worth of bytes.
    let [a, b, c] = unsafe { entries.as_ptr().cast::<[__m256i; 3]>().read_unaligned() };
    let pick = |a, b, c| _mm256_blend_epi32::<0x24>(_mm256_blend_epi32::<0x92>(a, b), c);
    [
        _mm256_permutevar8x32_epi32(pick(a, b, c), _mm256_setr_epi32(0, 3, 6, 1, 4, 7, 2, 5)),
        _mm256_permutevar8x32_epi32(pick(b, c, a), _mm256_setr_epi32(2, 5, 0, 3, 6, 1, 4, 7)),
    ]
}

impl Lanes for Avx2 {
    #[inline(always)]
    fn apart<R>(pass: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn call<R>(pass: impl FnOnce() -> R) -> R {
            pass()
        }
        // SAFETY: the features are available. The compiler would inline a call that it can see.
        unsafe { core::hint::black_box(call as unsafe fn(_) -> R)(pass) }
    }

    #[inline(always)]
    fn sift(columns: [&mut Column; 2], word: usize, first: u32, mut kept: usize) -> Sifted {
        assert!(kept <= 64 * word && word < columns[0].len() / 64);
        let [stamps, tags] = columns.map(|column| column.as_mut_ptr());
        // SAFETY: AVX2 is available. Each vector is within the word or before it, and is written
        // only over what was read already.
        unsafe {
            let (mut far, mut replaced) = (0, [_mm256_setzero_si256(); 4]);
            let mut origin = _mm256_set1_epi32((first + 64 * word as u32 - CLOSE) as i32);
            for eighth in 0..8 {
                let read = |column: *mut u32| {
                    _mm256_loadu_si256(column.add(64 * word + 8 * eighth).cast())
                };
                let (old, ids) = (read(stamps), read(tags));
                // Each old stamp's bit among the 32 that end with these sixteen accesses.
                let bit = _mm256_sub_epi32(old, origin);
                let least = _mm256_add_epi32(
                    _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
                    _mm256_set1_epi32(8 * (eighth as i32 % 2)),
                );
                let is_far = _mm256_cmpgt_epi32(least, bit);
                let bits =
                    _mm256_sllv_epi32(_mm256_andnot_si256(is_far, _mm256_set1_epi32(1)), bit);
                replaced[eighth / 2] = _mm256_or_si256(replaced[eighth / 2], bits);
                let set = _mm256_movemask_ps(_mm256_castsi256_ps(is_far)) as usize;
                let order =
                    _mm256_cvtepu8_epi32(_mm_loadl_epi64(MEMBERS[set % 256].as_ptr().cast()));
                let ids = _mm256_srli_epi32::<{ Entry::ID_SHIFT as i32 }>(ids);
                _mm256_storeu_si256(
                    stamps.add(kept).cast(),
                    _mm256_permutevar8x32_epi32(old, order),
                );
                _mm256_storeu_si256(tags.add(kept).cast(), _mm256_permutevar8x32_epi32(ids, order));
                kept += set.count_ones() as usize;
                far |= (set as u64) << (8 * eighth);
                origin = _mm256_add_epi32(origin, _mm256_set1_epi32(16 * (eighth as i32 % 2)));
            }
            // No stamp is replaced twice, so adding the bits joins them.
            let [a, b, c, d] = replaced;
            let sums = _mm256_hadd_epi32(_mm256_hadd_epi32(a, c), _mm256_hadd_epi32(b, d));
            let [low, high] = transmute::<__m256i, [__m128i; 2]>(sums);
            let [even, odd] = transmute::<__m128i, [u64; 2]>(_mm_or_si128(low, high));
            Sifted { far, replaced: u128::from(even) | u128::from(odd) << 16 }
        }
    }

    #[inline(always)]
    fn count_16(counts: &mut [u16; 16], lane: usize, more: u32) -> u16 {
        let (count, counts) = (counts[lane], counts.as_mut_ptr().cast::<__m256i>());
        // SAFETY: AVX2 is available, and the counts and a mask are 32 bytes.
        unsafe {
            let after = transmute::<[i16; 16], __m256i>(AFTER.0[lane]);
            let more = _mm256_mullo_epi16(after, _mm256_set1_epi16(more as i16));
            counts.write_unaligned(_mm256_sub_epi16(counts.read_unaligned(), more));
        }
        count
    }

    #[inline(always)]
    fn count_8(counts: &mut [u32; 8], lane: usize, more: u32) -> u32 {
        let (count, counts) = (counts[lane], counts.as_mut_ptr().cast::<__m256i>());
        // SAFETY: AVX2 is available, and the counts and a mask are 32 bytes.
        unsafe {
            let after = transmute::<[i16; 16], __m256i>(AFTER.0[2 * lane + 1]);
            let more = _mm256_mullo_epi32(after, _mm256_set1_epi32(more as i32));
            counts.write_unaligned(_mm256_sub_epi32(counts.read_unaligned(), more));
        }
        count
    }
}
