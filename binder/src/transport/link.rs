//! A pipe to an agent, and the patience to open it again.

use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::json::json_line;

/// The line with which an agent announces itself, after whatever a login shell prints.
pub(crate) const GREETING: &str = "ecost agent ready";
/// The role of an agent that serves files.
pub(crate) const FILES: &str = "Files";

/// A running agent.
pub(crate) struct Link {
    pub input: ChildStdin,
    pub output: BufReader<ChildStdout>,
    pub process: Process,
}

/// A child that is ended and collected when dropped. Supervisors are not affected.
pub(crate) struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        // It may have exited already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Why an agent did not start.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub stage: Stage,
    pub said: String,
}

/// How far its command got.
#[derive(Debug, PartialEq)]
pub(crate) enum Stage {
    Spawn,
    Running,
    Exited(i32),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self { stage: Stage::Running, said: error.to_string() }
    }
}

impl From<Refusal> for io::Error {
    fn from(refusal: Refusal) -> Self {
        Self::other(refusal.said)
    }
}

/// Starts agents on one host. Its clones give the host up together.
#[derive(Clone)]
pub(crate) struct Dialer {
    command: Vec<String>,
    patience: Duration,
    given_up: Arc<OnceLock<String>>,
}

impl Dialer {
    pub(crate) fn new(command: Vec<String>, patience: Duration) -> Self {
        Self { command, patience, given_up: Arc::default() }
    }

    pub(crate) fn dial(&self, role: &impl Serialize) -> Result<Link, Refusal> {
        // A file cannot fill up and block the agent, and its absence costs only the explanation.
        let complaints = tempfile::tempfile().ok();
        let stderr = complaints.as_ref().and_then(|file| file.try_clone().ok());
        let mut command = Command::new(&self.command[0]);
        // In a group of its own, it outlives Ctrl-C and can pass the cancellation on.
        command.args(&self.command[1..]).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(stderr.map_or_else(Stdio::null, Stdio::from));
        let mut process = Process(command.spawn().map_err(|error| Refusal {
            stage: Stage::Spawn,
            said: format!("cannot run `{}`: {error}", self.command[0]),
        })?);
        let (mut input, output) =
            process.0.stdin.take().zip(process.0.stdout.take()).expect("both are piped");
        let (mut output, mut line) = (BufReader::new(output), Vec::new());
        // If the agent is gone, its status says more than this error would.
        let _ = input.write_all(&json_line(role));
        while output.read_until(b'\n', &mut line)? > 0 {
            if line.trim_ascii() == GREETING.as_bytes() {
                return Ok(Link { input, output, process });
            }
            line.clear();
        }
        drop(input);
        let (status, mut said) = (process.0.wait()?, Vec::new());
        if let Some(mut file) = complaints {
            file.rewind().and_then(|()| file.read_to_end(&mut said))?;
        }
        let said = String::from_utf8_lossy(&said).trim().to_owned();
        Err(Refusal {
            stage: status.code().map_or(Stage::Running, Stage::Exited),
            said: if said.is_empty() { status.to_string() } else { said },
        })
    }

    /// Ends all patience, for a host that is known to be gone.
    pub(crate) fn give_up(&self) {
        self.given_up.get_or_init(|| "it is gone".to_owned());
    }

    /// Why the host has been given up, if it has.
    pub(crate) fn given_up(&self) -> Option<&str> {
        self.given_up.get().map(String::as_str)
    }

    /// Repeats `action` until it works or the host is given up, which is [`io::ErrorKind::NotConnected`].
    pub(crate) fn persist<T>(&self, mut action: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        let (mut first_failure, mut pause) = (None, Duration::from_millis(50));
        loop {
            if let Some(cause) = self.given_up() {
                return Err(io::Error::new(io::ErrorKind::NotConnected, cause));
            }
            let error = match action() {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            if first_failure.get_or_insert_with(Instant::now).elapsed() > self.patience {
                self.given_up.get_or_init(|| error.to_string());
            } else {
                std::thread::sleep(pause);
                pause = (pause * 2).min(self.patience / 8).min(Duration::from_secs(10));
            }
        }
    }
}
