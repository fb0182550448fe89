//! Supervising a process tree: adopting its orphans, collecting them, and ending what is left.

use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use std::{io, mem};

use rustix::process::{self, Pid, WaitOptions};

use crate::signal::{Signal, Signals, kill};
use crate::tree::Tree;

/// How long to wait for a killed process, which may be another user's or stuck on a file server.
const PATIENCE: Duration = Duration::from_secs(30);

/// Runs `body` in a copy of this process, which exits with its result, and returns the copy's id.
///
/// # Safety
/// `body` must take no lock that another thread may hold, such as those of the environment and the
/// standard streams. The C library keeps its allocator usable.
pub unsafe fn fork(body: impl FnOnce() -> i32) -> io::Result<i32> {
    // SAFETY: the caller's promise.
    let pid = crate::checked(unsafe { libc::fork() })? as i32;
    if pid == 0 {
        let status = catch_unwind(AssertUnwindSafe(body)).unwrap_or(101);
        // SAFETY: the call never returns, so the copy runs none of its parent's destructors.
        unsafe { libc::_exit(status) }
    }
    Ok(pid)
}

/// Makes this process the parent of its orphaned descendants, where the system can.
pub fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(Some(process::getpid()))?;
    Ok(())
}

/// The status with which a shell reports death by `signal`.
pub fn signal_code(signal: i32) -> u8 {
    (128 + signal) as u8
}

/// The state of this process's children.
pub enum Reaped {
    /// The one with this id ended, with this status as a shell reports it.
    Child(i32, i32),
    /// None has ended.
    AllRunning,
    /// None is left.
    NoChildren,
}

/// Collects one ended child, without waiting.
pub fn reap() -> Reaped {
    match process::wait(WaitOptions::NOHANG) {
        Ok(Some((pid, status))) => {
            let killed = status.terminating_signal().map(|signal| signal_code(signal).into());
            Reaped::Child(pid.as_raw_pid(), killed.or(status.exit_status()).unwrap_or(0))
        }
        Ok(None) => Reaped::AllRunning,
        Err(_) => Reaped::NoChildren,
    }
}

/// Collects a child that has ended or stopped, once `inspect` has read what `/proc` has of it.
pub fn reap_after(inspect: impl FnOnce(i32)) -> Option<(i32, ExitStatus)> {
    let options = libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: zeroes are a valid `siginfo_t`. The call fills in a child's id or leaves it zero.
    let child = Pid::from_raw(unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &mut info, options);
        info.si_pid()
    })?;
    inspect(child.as_raw_pid());
    let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
    let (_, status) = process::waitpid(Some(child), options).ok()??;
    Some((child.as_raw_pid(), ExitStatus::from_raw(status.as_raw())))
}

/// Tells `ended` of each child that ends within `time`, and says whether none is left.
pub fn reap_all(signals: &Signals, time: Duration, mut ended: impl FnMut(i32, i32)) -> bool {
    let since = Instant::now();
    loop {
        match reap() {
            Reaped::Child(pid, status) => ended(pid, status),
            Reaped::NoChildren => return true,
            Reaped::AllRunning if since.elapsed() >= time => return false,
            Reaped::AllRunning => drop(signals.wait(None, time.saturating_sub(since.elapsed()))),
        }
    }
}

/// Ends every descendant, and the group of any `leader`: by the `warnings`, which let them remove
/// their temporary files, and by force after `grace`. Gives the leader's status if it ends now.
pub fn end_all(
    signals: &Signals,
    leader: Option<i32>,
    warnings: &[Signal],
    grace: Duration,
) -> Option<i32> {
    let signal_all = |signal| {
        leader.into_iter().for_each(|leader| kill(-leader, signal));
        Tree::default().descendants().into_iter().for_each(|pid| kill(pid, signal));
    };
    warnings.iter().copied().for_each(signal_all);
    let (since, mut wait, mut status) = (Instant::now(), grace, None);
    let mut ended = |pid, code| status = status.or((Some(pid) == leader).then_some(code));
    while !reap_all(signals, wait, &mut ended) && since.elapsed() < grace + PATIENCE {
        signal_all(Signal::KILL);
        wait = Duration::from_millis(20);
    }
    status
}

/// What the collected descendants have used.
pub struct Rusage {
    /// CPU time in the programs.
    pub user: Duration,
    /// CPU time in the kernel.
    pub system: Duration,
    /// The peak RSS of the largest one, in bytes.
    pub peak: u64,
    /// Minor and major.
    pub page_faults: u64,
    /// The bytes read from storage.
    pub read: u64,
    /// The bytes written to storage.
    pub written: u64,
}

/// The account of the descendants that have been collected.
pub fn rusage() -> Rusage {
    // SAFETY: zeroes are a valid `rusage`, which the call only writes to.
    let used = unsafe {
        let mut used: libc::rusage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut used);
        used
    };
    let time = |t: libc::timeval| Duration::new(t.tv_sec as u64, t.tv_usec as u32 * 1000);
    Rusage {
        user: time(used.ru_utime),
        system: time(used.ru_stime),
        peak: used.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 },
        page_faults: (used.ru_minflt + used.ru_majflt) as u64,
        read: used.ru_inblock as u64 * 512,
        written: used.ru_oublock as u64 * 512,
    }
}
