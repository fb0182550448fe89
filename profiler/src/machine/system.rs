//! The kernel's costs: page faults, and reading and writing files.

use std::hint::black_box;
use std::io;
use std::os::unix::fs::FileExt;

use ecost_machine::System;
use ecost_units::{Bandwidth, Seconds, significant};

use crate::timing::undisturbed;

/// Measures the kernel's costs. Without a temporary folder, those of files keep their defaults.
pub(super) fn measure() -> System {
    System { page_fault: Seconds(significant(page_fault(), 3)), ..files().unwrap_or_default() }
}

fn page_fault() -> f64 {
    // Beyond the size that any allocator keeps for reuse, so that the pages are fresh each time.
    const BYTES: usize = 40 << 20;
    const PAGE: usize = 4096;
    let seconds = undisturbed(|| {
        let mut fresh = black_box(vec![0u8; BYTES]);
        fresh.iter_mut().step_by(PAGE).for_each(|byte| *byte = 1);
        black_box(&fresh);
    });
    seconds / (BYTES / PAGE) as f64
}

/// The costs of a file in the page cache.
fn files() -> io::Result<System> {
    const CHUNK: u64 = 1 << 16;
    const CHUNKS: u64 = 128;
    const CALLS: u64 = 2000;
    let file = tempfile::tempfile()?;
    let mut buffer = vec![1u8; CHUNK as usize];
    let offsets = || (0..CHUNKS).map(|chunk| chunk * CHUNK);
    let write = tried(|| {
        file.set_len(0)?;
        offsets().try_for_each(|offset| file.write_all_at(&buffer, offset))
    })?;
    let read = tried(|| offsets().try_for_each(|offset| file.read_exact_at(&mut buffer, offset)))?;
    let calls =
        tried(|| (0..CALLS).try_for_each(|offset| file.read_exact_at(&mut buffer[..1], offset)))?;
    let bandwidth = |seconds: f64| Bandwidth(significant((CHUNK * CHUNKS) as f64 / seconds, 3));
    Ok(System {
        io_call: Seconds(significant(calls / CALLS as f64, 3)),
        read_bandwidth: bandwidth(read),
        write_bandwidth: bandwidth(write),
        ..System::default()
    })
}

fn tried(mut work: impl FnMut() -> io::Result<()>) -> io::Result<f64> {
    let mut outcome = Ok(());
    let seconds = undisturbed(|| {
        if outcome.is_ok() {
            outcome = work();
        }
    });
    outcome.map(|()| seconds)
}
