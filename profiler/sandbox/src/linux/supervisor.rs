//! A thread that looks at chosen system calls before the kernel runs them, by seccomp's user
//! notification. If its process dies, those calls fail.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::mpsc;
use std::{io, thread};

use rustix::io::Errno;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch,
};

use super::calls::{self, Call, Effect};
use super::request::Request;
use super::{Context, os};

/// The answer to a call.
#[derive(Clone, Copy, Debug)]
pub(super) enum Verdict {
    /// The kernel runs it.
    Proceed,
    /// It succeeds, as the supervisor has done its work.
    Done,
    Fail(Errno),
}

/// What becomes of calls that the supervisor could not understand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unknown {
    Allow,
    /// [`calls::DISPENSABLE`] ones fail, and one for another architecture kills the process.
    Forbid,
}

/// Why there is no supervisor.
#[derive(Debug)]
pub(super) enum Failure {
    /// The chosen calls run unseen.
    Unavailable(io::Error),
    /// The filter is in place with nobody to answer, so they fail.
    Stuck(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Unavailable(error)
    }
}

/// Has `judge` answer each of the `chosen` calls, from this thread and whatever it starts.
pub(super) fn start(
    chosen: impl Fn(Effect) -> bool,
    unknown: Unknown,
    judge: impl Fn(&Request) -> Verdict + Send + 'static,
) -> Result<(), Failure> {
    let calls: Vec<_> = calls::all().into_iter().filter(|call| chosen(call.effect)).collect();
    let filter = notifying(&calls, unknown).map_err(io::Error::other)?;
    // The thread starts first, so that the filter does not apply to it.
    let (sender, receiver) = mpsc::channel();
    let work = move || receiver.recv().map(|listener| serve(&listener, &calls, judge));
    os::with_signals_blocked(|| thread::Builder::new().stack_size(1 << 20).spawn(work))?;
    if unknown == Unknown::Forbid {
        rustix::thread::set_no_new_privs(true).cannot("give up privileges")?;
        let rules = calls::DISPENSABLE.iter().map(|&number| (number, Vec::new())).collect();
        let absent = compile(rules, SeccompAction::Errno(libc::ENOSYS as u32));
        os::add_filter(&absent.map_err(io::Error::other)?).cannot("install a seccomp filter")?;
    }
    let listener = os::add_notifying_filter(&filter).cannot("install a seccomp filter")?;
    if os::respond(&listener, response(0, Verdict::Proceed)) == Err(Errno::INVAL) {
        // Linux 5.0 to 5.4 notify, but cannot let a call proceed.
        return Err(Failure::Stuck(io::Error::other("seccomp is older than Linux 5.5")));
    }
    sender.send(listener).map_err(|error| Failure::Stuck(io::Error::other(error)))
}

fn serve(listener: &OwnedFd, calls: &[Call], judge: impl Fn(&Request) -> Verdict) {
    loop {
        let notice = match os::next_notification(listener) {
            Ok(notice) => notice,
            // The caller was interrupted or killed.
            Err(Errno::NOENT | Errno::INTR) => continue,
            Err(_) => return,
        };
        let call = calls.iter().find(|call| call.number == libc::c_long::from(notice.data.nr));
        let request =
            call.map(|&call| Request { call, thread: notice.pid, arguments: notice.data.args });
        let verdict = request.as_ref().map_or(Verdict::Fail(Errno::NOSYS), &judge);
        // This fails if the caller is no longer waiting.
        let _ = os::respond(listener, response(notice.id, verdict));
    }
}

fn response(id: u64, verdict: Verdict) -> libc::seccomp_notif_resp {
    let (error, flags) = match verdict {
        Verdict::Proceed => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Verdict::Done => (0, 0),
        Verdict::Fail(error) => (-error.raw_os_error(), 0),
    };
    libc::seccomp_notif_resp { id, val: 0, error, flags }
}

type Compiled<T> = Result<T, seccompiler::BackendError>;

fn notifying(calls: &[Call], unknown: Unknown) -> Compiled<BpfProgram> {
    let rules = calls.iter().map(|call| Ok((call.number, rules(call.effect)?)));
    // seccompiler has no action for notification, so another stands in for it.
    let mut program = compile(rules.collect::<Compiled<_>>()?, SeccompAction::Trap)?;
    let returns = (libc::BPF_RET | libc::BPF_K) as u16;
    for instruction in program.iter_mut().filter(|instruction| instruction.code == returns) {
        instruction.k = match instruction.k {
            libc::SECCOMP_RET_TRAP => libc::SECCOMP_RET_USER_NOTIF,
            libc::SECCOMP_RET_KILL_PROCESS if unknown == Unknown::Allow => libc::SECCOMP_RET_ALLOW,
            action => action,
        };
    }
    Ok(program)
}

/// The cases in which a call has its effect. None means always.
fn rules(effect: Effect) -> Compiled<Vec<SeccompRule>> {
    let rule = |at: usize, test, value| {
        SeccompRule::new(vec![SeccompCondition::new(
            at as u8,
            SeccompCmpArgLen::Dword,
            test,
            value,
        )?])
    };
    match effect {
        Effect::Open(Some(at)) => {
            let flags = calls::WRITING_FLAGS.iter().map(|&flag| flag as u64);
            flags.map(|flag| rule(at, SeccompCmpOp::MaskedEq(flag), flag)).collect()
        }
        Effect::Ioctl => {
            calls::ATTRIBUTE_REQUESTS.iter().map(|&it| rule(1, SeccompCmpOp::Eq, it)).collect()
        }
        _ => Ok(Vec::new()),
    }
}

fn compile(rules: BTreeMap<i64, Vec<SeccompRule>>, action: SeccompAction) -> Compiled<BpfProgram> {
    let architecture = TargetArch::try_from(std::env::consts::ARCH)?;
    SeccompFilter::new(rules, SeccompAction::Allow, action, architecture)?.try_into()
}
