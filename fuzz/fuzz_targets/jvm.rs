#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| ecost_profiler::fuzzing::jvm(data));
