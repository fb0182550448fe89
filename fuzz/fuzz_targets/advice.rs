#![no_main]
use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|data: &[u8]| -> Corpus { ecost_fuzz::run(data, "", ecost_fuzz::advice) });
