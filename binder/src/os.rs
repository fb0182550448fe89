//! The system calls that the standard library lacks, behind safe functions.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsRawFd, IntoRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::Duration;

fn checked(status: libc::c_int) -> io::Result<libc::c_int> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) }
}

/// Sets a file's times to the present, by the clock of its file server.
pub(crate) fn touch(file: &File) {
    // SAFETY: without times, the call reads no memory, and `file` keeps the descriptor open.
    unsafe { libc::futimens(file.as_raw_fd(), std::ptr::null()) };
}

/// Whether the file system of `folder` grants the record locks that SQLite takes.
pub(crate) fn has_record_locks(folder: &Path) -> bool {
    let Ok(probe) = tempfile::tempfile_in(folder) else { return true };
    // SAFETY: `flock` holds only integers, and the call reads within it.
    unsafe {
        let whole = libc::flock { l_type: libc::F_WRLCK as _, ..std::mem::zeroed() };
        libc::fcntl(probe.as_raw_fd(), libc::F_SETLK, &whole) == 0
    }
}

/// Whether a process of this id lives, and may not be signalled.
pub(crate) fn belongs_to_another_user(pid: u32) -> bool {
    // SAFETY: the call takes no pointers, and signal 0 is not sent.
    let sent = checked(unsafe { libc::kill(pid as i32, 0) });
    sent.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
}

/// Whether standard output is a pipe whose other end is closed.
pub(crate) fn stdout_has_no_reader() -> bool {
    let mut watched = libc::pollfd { fd: 1, events: libc::POLLOUT, revents: 0 };
    // SAFETY: there is the one entry stated, and it outlives the call.
    unsafe { libc::poll(&mut watched, 1, 0) };
    watched.revents & (libc::POLLERR | libc::POLLHUP) != 0
}

/// Sends a signal to a process, or to a group if `pid` is negative.
pub(crate) fn kill(pid: i32, signal: i32) {
    if pid.abs() > 1 {
        // SAFETY: the call takes no pointers.
        unsafe { libc::kill(pid, signal) };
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
    let terminal = File::open("/dev/tty");
    // SAFETY: the calls take no pointers, and the standard descriptors stay open.
    unsafe {
        libc::setpgid(0, 0);
        if let Ok(terminal) = &terminal {
            libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY as _);
        }
        (0..3).try_for_each(|stream| checked(libc::dup2(null.as_raw_fd(), stream)).map(drop))
    }
}

/// Makes this process the parent of its orphaned descendants, where the system can.
pub(crate) fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    // SAFETY: this operation takes no pointers.
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    }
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
    let mut status = 0;
    // SAFETY: `status` is writable and outlives the call.
    match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
        0 => Reaped::AllRunning,
        ..0 => Reaped::NoChildren,
        pid if libc::WIFSIGNALED(status) => Reaped::Child(pid, 128 + libc::WTERMSIG(status)),
        pid => Reaped::Child(pid, libc::WEXITSTATUS(status)),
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

pub(crate) fn user_id() -> u32 {
    // SAFETY: the call takes no arguments and cannot fail.
    unsafe { libc::getuid() }
}

pub(crate) fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the call writes at most the length given.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    String::from_utf8_lossy(name.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}

pub(crate) fn make_fifo(path: &Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: `path` ends in a zero and outlives the call.
    checked(unsafe { libc::mkfifo(path.as_ptr(), 0o600) }).map(drop)
}

/// Enlarges a pipe, where the system can, so that its two ends wait less for each other.
pub(crate) fn widen_pipe(_pipe: &File) {
    #[cfg(target_os = "linux")]
    // SAFETY: this operation takes no pointers.
    unsafe {
        libc::fcntl(_pipe.as_raw_fd(), libc::F_SETPIPE_SZ, 1 << 20);
    }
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
        // SAFETY: `sigaction` is valid when zeroed, and the handler only stores and writes.
        unsafe {
            libc::fcntl(writer.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK);
            WAKE.store(writer.into_raw_fd(), SeqCst);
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

    /// Waits for a signal, for `input` or for `timeout`, and says whether `input` can be read.
    pub(crate) fn wait(&self, input: Option<RawFd>, timeout: Duration) -> bool {
        let watch = |fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        let mut watched = [watch(self.0.as_raw_fd()), watch(input.unwrap_or(-1))];
        let milliseconds = timeout.as_micros().div_ceil(1000).min(60_000) as i32;
        // SAFETY: the array has the two entries stated, and outlives the call.
        unsafe { libc::poll(watched.as_mut_ptr(), 2, milliseconds) };
        if watched[0].revents != 0 {
            // The bytes only serve to wake.
            let _ = (&self.0).read(&mut [0; 256]);
        }
        watched[1].revents != 0
    }
}
