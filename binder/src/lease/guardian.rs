//! The process that releases a session's leases when its controller is gone.
//!
//! It has a session of its own, so no signal to the controller's group or terminal reaches it. It
//! reads a pipe that only the controller holds, and which therefore ends when that does.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use ecost_units::{Error, Result};

use super::{Lease, Ledger};
use crate::agent::Role;
use crate::json::json_line;
use crate::transport::link::GREETING;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// A host that is asked to log in every few seconds for days may ban the asker.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// The controller's end. The guardian sets to work when this is dropped.
pub(super) struct Guardian(Option<Child>);

impl Guardian {
    /// Starts one, and waits until it is out of reach of the signals that would end this process.
    pub(super) fn start(program: &Path, ledger: &Ledger) -> Result<Self> {
        let start = || -> io::Result<Self> {
            let mut command = Command::new(program);
            command.arg("supervise").stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut child = command.stderr(Stdio::null()).spawn()?;
            let role = json_line(&Role::Guardian(ledger.clone()));
            let sent = child.stdin.as_mut().map(|input| input.write_all(&role));
            let (output, guardian) = (child.stdout.take(), Self(Some(child)));
            sent.transpose()?;
            let mut lines = output.into_iter().flat_map(|it| BufReader::new(it).lines());
            match lines.any(|line| line.is_ok_and(|line| line == GREETING)) {
                true => Ok(guardian),
                false => Err(io::Error::other("it ended at once")),
            }
        };
        start().map_err(|error| {
            let cause = format!("cannot start the process that clears up after a crash: {error}");
            Error::new(cause, "check the limit on processes, and try again")
        })
    }

    pub(super) fn is_alive(&mut self) -> bool {
        self.0.as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None)))
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            drop(child.stdin.take());
            std::thread::spawn(move || child.wait());
        }
    }
}

/// Is the guardian, which says through `greet` that it is ready.
pub(crate) fn serve(
    ledger: &Ledger,
    mut input: impl BufRead,
    greet: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    rustix::process::setsid()?;
    // A signal that is sent to every ecost must leave it the time for one try.
    let has_tried = Arc::new(AtomicBool::new(false));
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, has_tried.clone())?;
    }
    // Either fails only if the controller is gone.
    let _ = greet().and_then(|()| io::copy(&mut input, &mut io::sink()));
    std::thread::scope(|scope| {
        // A site that does not answer must not delay the others.
        let first_tries: Vec<_> = (ledger.read().into_iter())
            .map(|lease| scope.spawn(move || (!is_released(ledger, &lease)).then_some(lease)))
            .collect();
        let left: Vec<_> = first_tries.into_iter().filter_map(|it| it.join().ok()?).collect();
        has_tried.store(true, SeqCst);
        left.into_iter().for_each(|lease| drop(scope.spawn(move || insist(ledger, &lease))));
    });
    Ok(())
}

fn is_released(ledger: &Ledger, lease: &Lease) -> bool {
    matches!(ledger.release(lease), Ok(true))
}

/// Tries until the lease is over, or another process has seen to it.
fn insist(ledger: &Ledger, lease: &Lease) {
    let mut pause = FIRST_PAUSE;
    loop {
        std::thread::sleep(pause);
        if !ledger.file(&lease.name).try_exists().unwrap_or(true) || is_released(ledger, lease) {
            return;
        }
        pause = pause.mul_f64(1.5).min(LONGEST_PAUSE);
    }
}
