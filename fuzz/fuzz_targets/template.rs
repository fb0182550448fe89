#![no_main]

use std::sync::LazyLock;

use ecost_profiler::Options;

static OPTIONS: LazyLock<Options> = LazyLock::new(|| ecost::measure::options(false).unwrap());

libfuzzer_sys::fuzz_target!(|data: &[u8]| ecost_profiler::fuzzing::template(data, OPTIONS.clone()));
