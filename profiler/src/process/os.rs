//! The system calls that supervision needs, behind safe functions.

use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::Duration;
use std::{io, mem, ptr};

use rustix::process::{self, Pid, Signal, WaitOptions};

use super::Usage;

/// Makes this process adopt its descendants' orphans, and get SIGTERM when its parent dies.
pub(super) fn become_keeper() -> io::Result<()> {
    process::set_child_subreaper(Some(process::getpid()))?;
    process::set_parent_process_death_signal(Some(Signal::TERM))?;
    // SAFETY: the default action runs no code. Were SIGCHLD ignored, children would leave no status.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    Ok(())
}

/// Starts `command` by `fork`. After `vfork`, its peak memory would be at least this process's.
pub(super) fn start_by_fork(command: &mut Command) {
    // SAFETY: the closure does nothing, which is safe between `fork` and `exec`.
    unsafe { command.pre_exec(|| Ok(())) };
}

/// The two ends of a new terminal: the one to read, and the one for a program to write to.
pub(super) fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    use rustix::pty::{self, OpenptFlags};
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let reader = pty::openpt(flags)?;
    pty::unlockpt(&reader)?;
    let writer = pty::ioctl_tiocgptpeer(&reader, flags)?;
    Ok((reader, writer))
}

/// It fails only if the process is gone or not ours to end.
pub(super) fn kill(pid: i32, signal: Signal) {
    let _ = Pid::from_raw(pid).map(|pid| process::kill_process(pid, signal));
}

/// Whether `signal` is ignored, as SIGHUP is under `nohup`.
pub(super) fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, which the call only writes to.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

fn awaited() -> libc::sigset_t {
    // SAFETY: zeroes are a valid `sigset_t`, and the calls write only to it.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        for signal in [libc::SIGCHLD, libc::SIGINT, libc::SIGTERM] {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Keeps SIGCHLD, SIGINT and SIGTERM pending for [`await_signal`].
pub(super) fn hold_signals() {
    // SAFETY: the set is valid and outlives the call.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &awaited(), ptr::null_mut()) };
}

/// Sleeps until one of the held signals comes, or for `time`, but at most a second.
pub(super) fn await_signal(time: Duration) -> Option<i32> {
    let time = time.min(Duration::from_secs(1));
    let limit = libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos() as _ };
    // SAFETY: the set and the limit are valid and outlive the call; the null pointer is allowed.
    let signal = unsafe { libc::sigtimedwait(&awaited(), ptr::null_mut(), &limit) };
    (signal > 0).then_some(signal)
}

pub(super) enum Reaped {
    /// A child ended or stopped.
    Child(ExitStatus),
    StillRunning,
    NoneLeft,
}

/// A child that has ended or stopped, which is left for [`reap`] to collect.
pub(super) fn next_to_reap() -> Option<i32> {
    let options = libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: zeroes are a valid `siginfo_t`. The call fills in a child's id or leaves it zero.
    let pid = unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &mut info, options);
        info.si_pid()
    };
    (pid != 0).then_some(pid)
}

/// Collects the child `pid`, or else any, without waiting.
pub(super) fn reap(pid: Option<i32>) -> Reaped {
    let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
    let found = match pid {
        Some(pid) => process::waitpid(Pid::from_raw(pid), options),
        None => process::wait(options),
    };
    match found {
        Ok(Some((_, status))) => Reaped::Child(ExitStatus::from_raw(status.as_raw())),
        Ok(None) => Reaped::StillRunning,
        Err(_) => Reaped::NoneLeft,
    }
}

/// What the collected descendants used. The peak is that of the largest one.
pub(super) fn usage_of_children() -> Usage {
    // SAFETY: zeroes are a valid `rusage`, which the call only writes to.
    let used = unsafe {
        let mut used: libc::rusage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut used);
        used
    };
    let time = |t: libc::timeval| Duration::new(t.tv_sec as u64, t.tv_usec as u32 * 1000);
    Usage {
        user: time(used.ru_utime),
        system: time(used.ru_stime),
        peak: used.ru_maxrss as u64 * 1024,
        page_faults: (used.ru_minflt + used.ru_majflt) as u64,
        ..Usage::default()
    }
}
