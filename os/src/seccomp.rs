//! Seccomp filters, which bind the thread that installs them and all that it starts.

use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::mpsc::{self, Sender};
use std::{io, mem, ptr, thread};

use libc::seccomp_notif as Notice;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use seccompiler::{BpfProgram, SeccompAction, SeccompCondition, SeccompFilter};
pub use seccompiler::{SeccompCmpArgLen as Width, SeccompCmpOp as Test, SeccompRule as Rule};

use crate::checked;

/// For the number of each system call, the cases in which it is meant. None means always.
pub type Rules = BTreeMap<i64, Vec<Rule>>;

/// The case in which each of these arguments, by its position, passes its test against a value.
pub fn rule<const N: usize>(conditions: [(u8, Width, Test, u64); N]) -> Rule {
    let all = conditions.map(|(at, width, test, value)| {
        SeccompCondition::new(at, width, test, value).expect("a call has six arguments")
    });
    Rule::new(all.into()).expect("a rule has a condition")
}

/// Makes these calls fail as if the kernel lacked them. A call for another architecture kills.
pub fn refuse(rules: Rules) -> io::Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    Ok(install(&compile(rules, SeccompAction::Errno(libc::ENOSYS as u32))?, 0).map(drop)?)
}

/// The answer to a call.
#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    /// The kernel runs it.
    Proceed,
    /// It succeeds, as the judge has done its work.
    Done,
    /// It fails with this error.
    Fail(Errno),
}

/// Calls that wait for an answer. If this is dropped, or its process dies, they fail.
pub struct Intercepted {
    listener: OwnedFd,
    judge: Sender<OwnedFd>,
}

/// Has these calls wait for `judge`, on a thread of its own. After an error they run unseen.
pub fn intercept(
    rules: Rules,
    judge: impl Fn(&Notice) -> Verdict + Send + 'static,
) -> io::Result<Intercepted> {
    // seccompiler has no action for notification, so another stands in for it.
    let mut filter = compile(rules, SeccompAction::Trap)?;
    let returns = (libc::BPF_RET | libc::BPF_K) as u16;
    for instruction in filter.iter_mut().filter(|instruction| instruction.code == returns) {
        let is_meant = instruction.k == libc::SECCOMP_RET_TRAP;
        instruction.k =
            if is_meant { libc::SECCOMP_RET_USER_NOTIF } else { libc::SECCOMP_RET_ALLOW };
    }
    // The thread starts first, so that the filter does not apply to it.
    let (sender, receiver) = mpsc::channel();
    let work = move || receiver.recv().map(|listener| serve(&listener, judge));
    with_signals_blocked(|| thread::Builder::new().stack_size(1 << 20).spawn(work))?;
    let listen = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // From Linux 5.19, signals need not interrupt a call that the judge is working on.
    let listener = install(&filter, listen | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
        .or_else(|_| install(&filter, listen))?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(Intercepted { listener: unsafe { OwnedFd::from_raw_fd(listener as RawFd) }, judge: sender })
}

impl Intercepted {
    /// Sets the judge to work. After an error, the filter stays with nobody to answer.
    pub fn answer(self) -> io::Result<()> {
        if respond(&self.listener, 0, Verdict::Proceed) == Err(Errno::INVAL) {
            // Linux 5.0 to 5.4 notify, but cannot let a call proceed.
            return Err(io::Error::other("seccomp is older than Linux 5.5"));
        }
        self.judge.send(self.listener).map_err(io::Error::other)
    }
}

fn serve(listener: &OwnedFd, judge: impl Fn(&Notice) -> Verdict) {
    let has_callers = || {
        let mut watched = [PollFd::new(listener, PollFlags::empty())];
        poll(&mut watched, Some(&Timespec::default())) != Ok(1)
    };
    loop {
        // SAFETY: zeroes are a valid `seccomp_notif`, which is what this request writes.
        let notice = unsafe {
            let (mut notice, request) = (mem::zeroed::<Notice>(), libc::SECCOMP_IOCTL_NOTIF_RECV);
            checked(libc::ioctl(listener.as_raw_fd(), request, &raw mut notice)).map(|_| notice)
        };
        match notice {
            // This fails if the caller is no longer waiting.
            Ok(notice) => drop(respond(listener, notice.id, judge(&notice))),
            // The caller was interrupted or killed.
            Err(Errno::NOENT | Errno::INTR) if has_callers() => {}
            Err(_) => return,
        }
    }
}

fn respond(listener: &OwnedFd, id: u64, verdict: Verdict) -> Result<i64, Errno> {
    let (error, flags) = match verdict {
        Verdict::Proceed => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Verdict::Done => (0, 0),
        Verdict::Fail(error) => (-error.raw_os_error(), 0),
    };
    let response = libc::seccomp_notif_resp { id, val: 0, error, flags };
    // SAFETY: this request reads one `seccomp_notif_resp`, which outlives the call.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) })
}

fn compile(rules: Rules, action: SeccompAction) -> io::Result<BpfProgram> {
    let architecture = std::env::consts::ARCH.try_into().map_err(io::Error::other)?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, action, architecture);
    filter.and_then(BpfProgram::try_from).map_err(io::Error::other)
}

fn install(filter: &BpfProgram, flags: libc::c_ulong) -> Result<i64, Errno> {
    let program =
        libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
    // Otherwise kernels before 5.16 turn on mitigations that slow the program down.
    let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: both `sock_filter`s have the kernel's layout. It copies `len` of them and keeps none.
    checked(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    })
}

/// Runs `work` with all signals blocked, as they then are in a thread that it starts.
fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: zeroes are a valid `sigset_t`, and the calls write only to these two.
    let before = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        before
    };
    let result = work();
    // SAFETY: the set is valid and outlives the call.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    result
}
