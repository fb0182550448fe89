//! ecost on the far side of a pipe: on this host, on another or inside a batch job.
//!
//! It reads lines of JSON. The first gives its [`Role`]. An agent keeps nothing that is not in the
//! spool, so a new one takes over from any that died.

mod direct;

pub(crate) mod package;

use std::fs;
use std::io::{self, BufReader, Read, Write};
use std::path::PathBuf;

use ecost_units::{Error, Result};
use ecost_workflow::CheckpointSignal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::attempt::Executor;
use crate::batch::Cluster;
use crate::batch::jobs::Batch;
use crate::batch::queue::Queue;
use crate::json::json_line;
use crate::os::Signals;
use crate::spool::Place;
use crate::supervisor::checkpoint;
use crate::transport::files;
use crate::transport::link::GREETING;

/// What an agent is to be.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Role {
    /// Starts supervisors on its own host.
    Direct(Place),
    /// Submits jobs.
    #[serde(rename = "Slurm")]
    Batch(Cluster),
    /// Reads and writes files.
    Files,
    /// Is a batch job.
    Job(Batch),
    /// Checks or builds a package.
    Build(package::Build),
    /// Asks the attempt with this record to save its checkpoint, on one node of its job.
    Signal(PathBuf, CheckpointSignal),
}

/// Serves a controller, or runs a job, as standard input directs. The process must have one thread.
pub fn serve() -> Result<()> {
    let failed = |error: io::Error| {
        Error::new(
            format!("the agent failed: {error}"),
            "this command is for ecost's own use; see `ecost run --help`",
        )
    };
    let mut input = Lines::default();
    let role = input.wait_for().map_err(failed)?;
    let greet = || writeln!(io::stdout(), "\n{GREETING}");
    match role {
        Role::Job(batch) => direct::run_job(batch),
        Role::Build(build) => return build.run(),
        Role::Signal(record, how) => {
            checkpoint::signal_node(&record, &how);
            Ok(())
        }
        Role::Files => greet().and_then(|()| files::serve(BufReader::new(input.into_reader()))),
        Role::Direct(place) => fs::create_dir_all(place.attempts())
            .and_then(|()| greet())
            .and_then(|()| execute(direct::Direct::new(place), input)),
        Role::Batch(cluster) => Queue::new(cluster).and_then(|queue| {
            greet()?;
            execute(queue, input)
        }),
    }
    .map_err(failed)
}

fn execute(mut executor: impl Executor, mut input: Lines) -> io::Result<()> {
    let signals = Signals::install()?;
    let mut replies = Vec::new();
    while !signals.told_to_stop() {
        while let Some(request) = input.take()? {
            executor.handle(request, &mut replies);
        }
        let pause = executor.poll(&mut replies);
        io::stdout().write_all(
            &replies.drain(..).flat_map(|reply| json_line(&reply)).collect::<Vec<_>>(),
        )?;
        if signals.wait(Some(rustix::stdio::stdin()), pause) && !input.fill()? {
            break;
        }
    }
    Ok(())
}

/// Standard input, without a hidden buffer that `poll` would not know of.
#[derive(Default)]
struct Lines {
    buffer: Vec<u8>,
    searched: usize,
}

impl Lines {
    /// Reads once, and says whether there may be more.
    fn fill(&mut self) -> io::Result<bool> {
        // A read as large as its buffer passes the buffer by.
        let mut block = [0; 1 << 16];
        let count = io::stdin().read(&mut block)?;
        self.buffer.extend(&block[..count]);
        Ok(count > 0)
    }

    fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some(end) = self.buffer[self.searched..].iter().position(|byte| *byte == b'\n') else {
            self.searched = self.buffer.len();
            return Ok(None);
        };
        let line: Vec<u8> = self.buffer.drain(..=self.searched + end).collect();
        self.searched = 0;
        Ok(Some(serde_json::from_slice(&line)?))
    }

    fn wait_for<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            if let Some(value) = self.take()? {
                return Ok(value);
            }
            if !self.fill()? {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }

    fn into_reader(self) -> impl Read {
        io::Cursor::new(self.buffer).chain(io::stdin())
    }
}
