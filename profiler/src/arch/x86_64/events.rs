//! The raw events that count floating-point operations on each processor.
//!
//! The codes are those of likwid's event tables and of the Linux kernel's `pmu-events`.

use ecost_os::kernel::{field, value};

/// Intel's `FP_ARITH_INST_RETIRED`, as (umask, flops). Umasks of equal weight share a counter, and
/// a fused multiply-add already counts twice.
const INTEL: [(u64, u32); 5] = [(0x03, 1), (0x04, 2), (0x18, 4), (0x60, 8), (0x80, 16)];

/// The codes and weights of the events that add up to the flop count, if this CPU may have them. A
/// wrong code opens without complaint, so the result is a candidate to check, no more.
pub(crate) fn flop_events() -> Vec<(u64, u32)> {
    let info = crate::platform::cpuinfo();
    let [family, model] = ["cpu family", "model"].map(|name| field(&info, name).unwrap_or(0));
    let vendor = value(&info, "vendor_id").unwrap_or_default();
    codes(vendor, family, model, is_x86_feature_detected!("avx512f"))
}

fn codes(vendor: &str, family: u64, model: u64, has_avx512: bool) -> Vec<(u64, u32)> {
    let raw = |event: u64, (umask, weight): (u64, u32)| (event | umask << 8, weight);
    // Sandy Bridge and Ivy Bridge overcount, and Haswell has no such event.
    let before_broadwell = model < 0x3D || [0x3E, 0x3F, 0x45, 0x46].contains(&model);
    match (vendor, family, model) {
        ("GenuineIntel", 6, _) if before_broadwell => Vec::new(),
        ("GenuineIntel", 6, _) if !has_avx512 => {
            INTEL[..3].iter().chain(&[(0x20, 8)]).map(|&mask| raw(0xC7, mask)).collect()
        }
        ("GenuineIntel", 6 | 19, _) => INTEL.iter().map(|&mask| raw(0xC7, mask)).collect(),
        // Zen 1 has a bit for each precision and operation; later cores, one for each operation.
        ("AuthenticAMD", 0x17, ..0x30) => vec![raw(0x03, (0xFF, 1))],
        ("AuthenticAMD", 0x17.., _) => vec![raw(0x03, (0x0F, 1))],
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_generation_gets_its_own_codes() {
        assert_eq!(codes("AuthenticAMD", 0x17, 0x01, false), [(0xFF03, 1)]);
        assert_eq!(codes("AuthenticAMD", 0x19, 0x01, false), [(0x0F03, 1)]);
        assert_eq!(codes("AuthenticAMD", 0x15, 0x01, false), []);
        assert_eq!(codes("GenuineIntel", 6, 0x3F, false), []);
        assert_eq!(codes("GenuineIntel", 6, 0x4F, false)[2..], [(0x18C7, 4), (0x20C7, 8)]);
        assert_eq!(codes("GenuineIntel", 6, 0x55, true)[3..], [(0x60C7, 8), (0x80C7, 16)]);
    }
}
