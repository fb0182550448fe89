//! How busy the machine is, and what that costs a process.

use std::fs;
use std::time::Duration;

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

/// The scheduler's account of a process's first thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct SchedStat {
    /// The time that it had a core.
    pub ran: Duration,
    /// The time that it was ready to run, but had no core.
    pub queued: Duration,
}

impl SchedStat {
    /// It can be read until the process is reaped.
    pub fn of(pid: i32) -> Option<Self> {
        let times = Schedstat::from_file(format!("/proc/{pid}/schedstat")).ok()?;
        let [ran, queued] = [times.sum_exec_runtime, times.run_delay].map(Duration::from_nanos);
        Some(Self { ran, queued })
    }
}
