//! The system calls that the standard library lacks, behind safe functions.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::stdio;

fn checked(status: libc::c_int) -> io::Result<libc::c_int> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) }
}

/// Whether standard output is a pipe whose other end is closed.
pub(crate) fn stdout_has_no_reader() -> bool {
    let mut watched = [PollFd::from_borrowed_fd(stdio::stdout(), PollFlags::OUT)];
    poll(&mut watched, Some(&Timespec::default())).is_ok()
        && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

/// Sends a signal to a process, or to a group if `pid` is negative.
pub(crate) fn kill(pid: i32, signal: Signal) {
    let send = if pid < 0 { process::kill_process_group } else { process::kill_process };
    // It may have ended already.
    let _ = Pid::from_raw(pid.abs()).filter(|pid| !pid.is_init()).map(|pid| send(pid, signal));
}

/// A signal under its number on this system.
pub(crate) fn signal(named: ecost_workflow::Signal) -> Signal {
    let name = format!("SIG{}", named.name());
    let number = (1..32).find(|n| signal_hook::low_level::signal_name(*n) == Some(&name));
    number.and_then(Signal::from_named_raw).expect("every system has these signals")
}

/// From now on, passes these signals on to the process `pid`, and takes no notice of them.
pub(crate) fn relay(signals: impl IntoIterator<Item = Signal>, pid: i32) {
    static RECEIVER: AtomicI32 = AtomicI32::new(0);
    extern "C" fn pass_on(signal: libc::c_int) {
        // SAFETY: `kill` may be called in a signal handler, and takes no pointers.
        unsafe { libc::kill(RECEIVER.load(SeqCst), signal) };
    }
    RECEIVER.store(pid, SeqCst);
    for signal in signals {
        // SAFETY: the handler only loads and signals.
        unsafe { libc::signal(signal.as_raw(), pass_on as extern "C" fn(libc::c_int) as usize) };
    }
}

/// Runs `body` in a copy of this process, which exits with its result, and returns the copy's id.
///
/// # Safety
/// The process must have one thread, since the copy would keep the locks of any other.
pub(crate) unsafe fn fork(body: impl FnOnce() -> i32) -> io::Result<i32> {
    // SAFETY: the caller promises that no other thread holds a lock.
    let pid = checked(unsafe { libc::fork() })?;
    if pid == 0 {
        let status = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).unwrap_or(101);
        // SAFETY: the call never returns, so the copy runs none of its parent's destructors.
        unsafe { libc::_exit(status) }
    }
    Ok(pid)
}

/// Leaves the process group, and lets go of the terminal and the standard streams.
///
/// The session stays: Linux schedules each as a group, so a new one would escape `nice`.
pub(crate) fn detach() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    // A leader of a session has its own group already.
    let _ = process::setpgid(None, None);
    if let Ok(terminal) = File::open("/dev/tty") {
        // SAFETY: this request takes no pointers.
        unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY as _) };
    }
    Ok(stdio::dup2_stdin(&null).and(stdio::dup2_stdout(&null)).and(stdio::dup2_stderr(&null))?)
}

/// Makes this process the parent of its orphaned descendants, where the system can.
pub(crate) fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = process::set_child_subreaper(Some(process::getpid()));
}

/// The state of this process's children.
pub(crate) enum Reaped {
    /// One ended, with this status: 128 plus the signal's number if it was killed.
    Child(i32, i32),
    AllRunning,
    NoChildren,
}

/// Collects one ended child, without waiting.
pub(crate) fn reap() -> Reaped {
    match process::wait(WaitOptions::NOHANG) {
        Ok(Some((pid, status))) => {
            let code =
                status.terminating_signal().map(|signal| 128 + signal).or(status.exit_status());
            Reaped::Child(pid.as_raw_nonzero().get(), code.unwrap_or(0))
        }
        Ok(None) => Reaped::AllRunning,
        Err(_) => Reaped::NoChildren,
    }
}

/// What the collected children have used.
pub(crate) fn children_usage() -> libc::rusage {
    // SAFETY: `rusage` holds only integers, and the call writes within it.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    }
}

pub(crate) fn make_fifo(path: &Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: `path` ends in a zero and outlives the call.
    checked(unsafe { libc::mkfifo(path.as_ptr(), 0o600) }).map(drop)
}

/// Enlarges a pipe, where the system can, so that its two ends wait less for each other.
pub(crate) fn widen_pipe(_pipe: &File) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(_pipe, 1 << 20);
}

static WAKE: AtomicI32 = AtomicI32::new(-1);
static TOLD_TO_STOP: AtomicBool = AtomicBool::new(false);

extern "C" fn on_signal(signal: libc::c_int) {
    if signal != libc::SIGCHLD {
        TOLD_TO_STOP.store(true, SeqCst);
    }
    wake();
}

/// Ends the current or next [`Signals::wait`].
pub(crate) fn wake() {
    // SAFETY: `write` may be called in a signal handler, and reads one byte of a live array.
    unsafe { libc::write(WAKE.load(SeqCst), [0u8].as_ptr().cast(), 1) };
}

/// Turns the end of a child and a request to stop into something that can be waited for.
///
/// A forked copy installs its own, which a library's registry of handlers would not allow.
pub(crate) struct Signals(PipeReader);

impl Signals {
    pub(crate) fn install() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        TOLD_TO_STOP.store(false, SeqCst);
        rustix::io::ioctl_fionbio(&writer, true)?;
        WAKE.store(writer.into_raw_fd(), SeqCst);
        // SAFETY: `sigaction` is valid when zeroed, and the handler only stores and writes.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_signal as extern "C" fn(libc::c_int) as usize;
            action.sa_flags = libc::SA_RESTART | libc::SA_NOCLDSTOP;
            for signal in [libc::SIGCHLD, libc::SIGTERM, libc::SIGINT] {
                checked(libc::sigaction(signal, &action, std::ptr::null_mut()))?;
            }
        }
        Ok(Self(reader))
    }

    pub(crate) fn told_to_stop(&self) -> bool {
        TOLD_TO_STOP.load(SeqCst)
    }

    /// Waits for a signal, for any `input` or for `timeout`, and says whether `input` can be read.
    pub(crate) fn wait(&self, input: Option<BorrowedFd<'_>>, timeout: Duration) -> bool {
        let sources = [self.0.as_fd()].into_iter().chain(input);
        let mut watched: Vec<_> =
            sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let timeout = Timespec::try_from(timeout.min(Duration::from_secs(60))).unwrap_or_default();
        // A signal that interrupts it has written to the pipe.
        let _ = poll(&mut watched, Some(&timeout));
        if !watched[0].revents().is_empty() {
            // The bytes only serve to wake.
            let _ = (&self.0).read(&mut [0; 256]);
        }
        watched.get(1).is_some_and(|input| !input.revents().is_empty())
    }
}

/// Whether SQLite's locks work in `folder`. This asks through the C library, as SQLite does.
pub(crate) fn has_record_locks(folder: &Path) -> bool {
    tempfile::tempfile_in(folder).map_or(true, |probe| {
        // SAFETY: zeros are a valid `flock`, which covers the whole file.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        lock.l_type = libc::F_WRLCK as _;
        // SAFETY: the file is open, and the lock outlives the call.
        unsafe { libc::fcntl(probe.as_raw_fd(), libc::F_SETLK, &lock) == 0 }
    })
}
