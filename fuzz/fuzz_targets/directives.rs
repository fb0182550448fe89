#![no_main]

use ecost_jobscript::{JobRequest, JobScript, words};
use ecost_units::{Bytes, Seconds};

libfuzzer_sys::fuzz_target!(|text: &str| {
    words::launches(text);
    let Ok(script) = JobScript::parse(text) else { return };
    let (time, memory) = (Some(Seconds(600.0)), Some(Bytes(1 << 30)));
    for ranks in [None, Some(6)] {
        let request = JobRequest { time, memory, ranks, ..JobRequest::default() };
        if let Ok(tuned) = script.with_request(&request) {
            assert!(tuned.commands().map(|line| line.1).eq(script.commands().map(|line| line.1)));
        }
    }
});
