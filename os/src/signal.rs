//! Sending signals, and waiting for them.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{mem, ptr};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
pub use rustix::process::Signal;
use rustix::process::{self, Pid};

/// Sends a signal to a process, or to a group if `pid` is negative.
pub fn kill(pid: i32, signal: Signal) {
    let send = if pid < 0 { process::kill_process_group } else { process::kill_process };
    // It may have ended already.
    let _ = Pid::from_raw(pid.abs()).filter(|pid| !pid.is_init()).map(|pid| send(pid, signal));
}

/// Whether `signal` is ignored, as SIGHUP is under `nohup`.
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, which the call only writes to.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

static WAKE: AtomicI32 = AtomicI32::new(-1);
static STOP: AtomicI32 = AtomicI32::new(0);

extern "C" fn on_signal(signal: libc::c_int) {
    if signal != libc::SIGCHLD {
        STOP.store(signal, SeqCst);
    }
    wake();
}

/// Ends the current or next [`Signals::wait`].
pub fn wake() {
    // SAFETY: `write` may be called in a signal handler, and reads one byte of a live array.
    unsafe { libc::write(WAKE.load(SeqCst), [0u8].as_ptr().cast(), 1) };
}

/// Turns the end of a child and a request to stop into something that can be waited for.
///
/// A forked copy installs its own, which a library's registry of handlers would not allow.
pub struct Signals(PipeReader);

impl Signals {
    /// Catches SIGCHLD, SIGTERM and SIGINT. Were SIGCHLD ignored, children would leave no status.
    pub fn install() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        STOP.store(0, SeqCst);
        rustix::io::ioctl_fionbio(&writer, true)?;
        WAKE.store(writer.into_raw_fd(), SeqCst);
        // SAFETY: `sigaction` is valid when zeroed, and the handler only stores and writes.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = on_signal as extern "C" fn(libc::c_int) as usize;
            action.sa_flags = libc::SA_RESTART;
            for signal in [libc::SIGCHLD, libc::SIGTERM, libc::SIGINT] {
                crate::checked(libc::sigaction(signal, &action, ptr::null_mut()))?;
            }
        }
        Ok(Self(reader))
    }

    /// The signal that has asked this process to stop, if any.
    pub fn stop(&self) -> Option<i32> {
        Some(STOP.load(SeqCst)).filter(|signal| *signal != 0)
    }

    /// Whether one has.
    pub fn told_to_stop(&self) -> bool {
        self.stop().is_some()
    }

    /// Waits for a signal, for any `input` or for `timeout`, and says whether `input` can be read.
    pub fn wait(&self, input: Option<BorrowedFd<'_>>, timeout: Duration) -> bool {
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
