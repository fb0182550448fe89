//! How busy the machine is, and what that costs a process.

use std::fs;

use procfs_core::process::Schedstat;
use procfs_core::{FromRead, LoadAverage};

/// The runnable threads, averaged over a minute.
pub fn average() -> Option<f32> {
    LoadAverage::from_file("/proc/loadavg").ok().map(|load| load.one)
}

/// The ticks of all cores in user, nice, system, idle, iowait, irq, softirq and steal time.
pub fn cpu_ticks() -> Vec<u64> {
    let text = fs::read_to_string("/proc/stat").unwrap_or_default();
    crate::kernel::numbers(&text).into_iter().take(8).collect()
}

/// The scheduler's account of a process's first thread. It can be read until the process is reaped.
pub fn schedstat(pid: i32) -> Option<Schedstat> {
    Schedstat::from_file(format!("/proc/{pid}/schedstat")).ok()
}
