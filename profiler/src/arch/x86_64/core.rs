//! The speed of one core, from loops of known instructions.

use std::arch::asm;
use std::arch::x86_64::{__cpuid_count, CpuidResult};

use crate::timing::undisturbed;

const ROUNDS: u64 = 200_000;

/// Runs `$body`, `$copies` times over, for [`ROUNDS`] rounds, and gives the seconds for one copy.
macro_rules! time_loop {
    ($setup:literal, $copies:literal, $body:literal, $finish:literal) => {
        undisturbed(|| {
            // SAFETY: the loop touches no memory, and only registers that the C ABI lets a callee
            // change. Callers check that the CPU has the instructions.
            unsafe {
                asm!(
                    $setup, "2:", concat!(".rept ", $copies), $body, ".endr", "dec rdi", "jnz 2b", $finish,
                    inout("rdi") ROUNDS => _,
                    clobber_abi("C"),
                    options(nomem, nostack),
                )
            }
        }) / (ROUNDS * $copies) as f64
    };
}

/// Cycles per second, from a chain of additions that take one cycle each.
pub(crate) fn clock() -> f64 {
    let rates = [(); 3].map(|()| 1.0 / time_loop!("", 32, "add rax, rdi", ""));
    rates.into_iter().fold(0.0, f64::max)
}

/// Peak double-precision flops per second, on twelve independent chains of the widest vectors.
pub(crate) fn flop_rate() -> f64 {
    if is_x86_feature_detected!("avx512f") {
        let body = time_loop!(
            "vzeroall",
            2,
            ".irp i,0,1,2,3,4,5,6,7,8,9,10,11; vfmadd231pd zmm\\i, zmm14, zmm15; .endr",
            "vzeroupper"
        );
        12.0 * 16.0 / body
    } else if is_x86_feature_detected!("fma") {
        let body = time_loop!(
            "vzeroall",
            2,
            ".irp i,0,1,2,3,4,5,6,7,8,9,10,11; vfmadd231pd ymm\\i, ymm14, ymm15; .endr",
            "vzeroupper"
        );
        12.0 * 8.0 / body
    } else {
        let body = time_loop!(
            ".irp i,0,1,2,3,4,5,6,7,8,9,10,11,15; xorpd xmm\\i, xmm\\i; .endr",
            2,
            ".irp i,0,1,2,3,4,5; addpd xmm\\i, xmm15; .endr; .irp i,6,7,8,9,10,11; mulpd xmm\\i, xmm15; .endr",
            ""
        );
        12.0 * 2.0 / body
    }
}

#[allow(unused_unsafe, reason = "the intrinsic is unsafe only in older compilers")]
fn cpuid(leaf: u32, subleaf: u32) -> Option<CpuidResult> {
    // SAFETY: every x86-64 CPU has CPUID, and it reads no memory.
    let ask = |leaf, subleaf| unsafe { __cpuid_count(leaf, subleaf) };
    (ask(leaf & 0x8000_0000, 0).eax >= leaf).then(|| ask(leaf, subleaf))
}

/// The entries of the last-level TLB, from AMD's leaf 0x8000_0006 or Intel's leaf 0x18.
pub(crate) fn tlb_entries() -> Option<u32> {
    const FEWEST_PLAUSIBLE: u32 = 1024;
    let amd = cpuid(0x8000_0006, 0).map(|leaf| leaf.ebx >> 16 & 0xfff);
    let intel = (0..16).filter_map(|subleaf| cpuid(0x18, subleaf));
    // Intel lists its second level in parts; those that hold 4 KiB pages add up.
    let second_level = intel.filter(|leaf| leaf.edx >> 5 & 7 == 2 && leaf.ebx & 1 == 1);
    let intel: u32 = second_level.map(|leaf| (leaf.ebx >> 16).saturating_mul(leaf.ecx)).sum();
    amd.into_iter().chain([intel]).find(|entries| *entries >= FEWEST_PLAUSIBLE)
}
