#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| ecost_binder::fuzzing::ec2(text));
