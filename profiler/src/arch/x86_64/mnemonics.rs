//! The flops and the nominal timing of each mnemonic.

use std::sync::LazyLock;

use iced_x86::Mnemonic;

use crate::arch::instruction::{Precision, Traits};

/// Arithmetic that is one flop in each lane, as hardware counters define it.
const ONE_FLOP: [&str; 17] = [
    "add", "sub", "mul", "div", "sqrt", "min", "max", "hadd", "hsub", "addsub", "rcp", "rsqrt",
    "rcp14", "rsqrt14", "rcp28", "rsqrt28", "range",
];
const X87_FLOP: [&str; 7] = ["add", "sub", "subr", "mul", "div", "divr", "sqrt"];
/// Latency, and cycles for which it holds up others of its kind, by the start of the name without
/// any `v`. The first match counts.
const TIMINGS: [(&[&str], u8, u8); 12] = [
    (&["sqrt", "fsqrt"], 20, 8),
    (&["divp", "divs", "fdiv", "fidiv"], 13, 5),
    (&["div", "idiv"], 14, 8),
    (&["fsin", "fcos", "fptan", "fpatan", "fyl2x", "f2xm1", "fprem"], 80, 60),
    (&["gather", "pgather", "scatter", "pscatter"], 12, 8),
    (&["cpuid", "rdtsc", "mfence"], 30, 30),
    (&["xchg", "xadd", "cmpxchg"], 2, 0),
    (&["hadd", "hsub", "dpp"], 6, 2),
    (&["fma", "fms", "fnm", "fadd", "fsub", "fmul", "cvt", "round", "rcp", "rsqrt", "aes"], 4, 0),
    (&["addp", "adds", "subp", "subs", "mul", "imul", "pmul", "pmadd", "crc32"], 3, 0),
    (&["perm", "extract", "comis", "ucomis", "pmovmsk", "movmsk", "bsf", "bsr", "pext"], 3, 0),
    (&["mova", "movu", "movdq", "nop", "endbr"], 0, 0),
];

pub(super) fn traits(mnemonic: Mnemonic) -> Traits {
    static ALL: LazyLock<Vec<Traits>> = LazyLock::new(|| {
        Mnemonic::values().map(|each| describe(&format!("{each:?}").to_lowercase())).collect()
    });
    ALL[mnemonic as usize]
}

fn describe(name: &str) -> Traits {
    let name = name.strip_prefix('v').unwrap_or(name);
    let matches = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let timing = TIMINGS.iter().find(|(prefixes, ..)| matches(prefixes));
    let (latency, occupancy) = timing.map_or((u8::from(name != "mov"), 0), |row| (row.1, row.2));
    let plain = Traits { latency, occupancy, ..Traits::default() };
    let x87 = name.strip_prefix("fi").or(name.strip_prefix('f'));
    if x87.is_some_and(|stem| X87_FLOP.contains(&stem.trim_end_matches('p'))) {
        return Traits { flops: 1, precision: Precision::X87, ..plain };
    }
    let (stem, suffix) = name.split_at(name.len().saturating_sub(2));
    let precision = match suffix {
        "ps" | "ss" => Precision::Single,
        "pd" | "sd" => Precision::Double,
        _ => return plain,
    };
    let is_fused = matches(&["fmadd", "fmsub", "fnmadd", "fnmsub"]) || stem == "dp";
    let flops = if is_fused { 2 } else { ONE_FLOP.contains(&stem).into() };
    Traits { flops, precision, is_packed: suffix.starts_with('p'), ..plain }
}
