//! A `--progress` pattern on the first line, and then a program's output.
#![no_main]

#[path = "../../profiler/src/process/progress.rs"]
mod progress;

use std::time::{Duration, SystemTime};

use ecost_profile::Snapshot;

/// The last count and goal, if the output comes `chunk` bytes at a time.
fn last(pattern: &progress::ProgressPattern, output: &[u8], chunk: usize) -> [Option<f64>; 2] {
    let (start, mut reader) = (SystemTime::UNIX_EPOCH, progress::Reader::new(pattern));
    for (tick, bytes) in output.chunks(chunk).enumerate() {
        reader.feed(bytes, start + Duration::from_millis(tick as u64));
    }
    let mut timeline = [Snapshot::default()];
    progress::annotate(&mut timeline, start, reader.readings);
    [timeline[0].progress, timeline[0].goal]
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(end) = memchr::memchr(b'\n', data) else { return };
    let Ok(Ok(pattern)) = str::from_utf8(&data[..end]).map(str::parse) else { return };
    let whole = last(&pattern, &data[end + 1..], usize::MAX);
    assert!(whole.into_iter().flatten().all(f64::is_finite));
    assert_eq!(whole, last(&pattern, &data[end + 1..], 3));
});
