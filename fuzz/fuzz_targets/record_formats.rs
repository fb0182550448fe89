#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| ecost_samples::fuzzing::record_formats(data));
