//! How busy the machine is, and what that costs a process.

use std::fs;
use std::path::Path;
use std::time::Duration;

use procfs_core::process::Schedstat;
use procfs_core::{FromRead, LoadAverage, MemoryPressure};

/// The runnable threads, averaged over a minute.
pub fn average() -> Option<f32> {
    LoadAverage::from_file("/proc/loadavg").ok().map(|load| load.one)
}

/// The ticks that all cores have been idle for, and their ticks in all.
pub fn idle_and_all_ticks() -> (u64, u64) {
    let text = fs::read_to_string("/proc/stat").unwrap_or_default();
    // User, nice, system, idle, iowait, irq, softirq and steal time.
    let ticks = crate::kernel::numbers(&text);
    (ticks.iter().skip(3).take(2).sum(), ticks.iter().take(8).sum())
}

/// For how long some process has waited for memory, if the kernel keeps count.
pub fn memory_pressure() -> Option<Duration> {
    pressure_in(Path::new("/proc/pressure/memory"))
}

pub(crate) fn pressure_in(file: &Path) -> Option<Duration> {
    Some(Duration::from_micros(MemoryPressure::from_file(file).ok()?.some.total))
}

/// The scheduler's account of a thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct SchedStat {
    /// The time that it had a core.
    pub ran: Duration,
    /// The time that it was ready to run, but had no core.
    pub queued: Duration,
}

impl SchedStat {
    /// That of a process's first thread. It can be read until the process is reaped.
    pub fn of(pid: i32) -> Option<Self> {
        Self::of_thread(pid, pid)
    }

    /// That of any of its threads.
    pub fn of_thread(pid: i32, thread: i32) -> Option<Self> {
        let times = Schedstat::from_file(format!("/proc/{pid}/task/{thread}/schedstat")).ok()?;
        let [ran, queued] = [times.sum_exec_runtime, times.run_delay].map(Duration::from_nanos);
        Some(Self { ran, queued })
    }
}
