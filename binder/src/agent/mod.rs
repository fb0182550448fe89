//! ecost on the far side of a pipe: on this host, on another or inside a batch job.
//!
//! It reads lines of JSON. The first gives its [`Role`]. An agent keeps nothing that is not in the
//! spool, so a new one takes over from any that died.

mod direct;

pub(crate) mod package;

use std::fs;
use std::io::{self, BufRead, BufReader, Stdin, Write};
use std::path::PathBuf;

use ecost_os::signal::Signals;
use ecost_units::{Error, Result};
use ecost_workflow::CheckpointSignal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::attempt::{Executor, Request};
use crate::batch::Cluster;
use crate::batch::jobs::Batch;
use crate::batch::queue::Queue;
use crate::json::json_line;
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
    /// Finds a container runtime, and checks or makes an image.
    Container(crate::container::provide::Request),
    /// Asks the attempt with this record to save its checkpoint, on one node of its job.
    Signal(PathBuf, CheckpointSignal),
    /// Releases a session's leases when its input ends.
    Guardian(crate::lease::Ledger),
}

/// Serves a controller, or runs a job, as standard input directs. The process must have one thread.
pub fn serve() -> Result<()> {
    let failed = |error: io::Error| {
        Error::new(
            format!("the agent failed: {error}"),
            "this command is for ecost's own use; see `ecost run --help`",
        )
    };
    // Reads this large pass by the buffer of `Stdin`, which `poll` would not know of.
    let mut input = BufReader::with_capacity(1 << 16, io::stdin());
    let role = next(&mut input).and_then(|role| Ok(role.ok_or(io::ErrorKind::UnexpectedEof)?));
    let greet = || writeln!(io::stdout(), "\n{GREETING}");
    match role.map_err(failed)? {
        Role::Job(batch) => direct::run_job(batch),
        Role::Build(build) => return build.run(),
        Role::Container(request) => request.serve(),
        Role::Signal(record, how) => {
            checkpoint::signal_node(&record, &how);
            Ok(())
        }
        Role::Guardian(ledger) => crate::lease::guardian::serve(&ledger, input, greet),
        Role::Files => greet().and_then(|()| files::serve(input)),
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

fn execute(mut executor: impl Executor, mut input: BufReader<Stdin>) -> io::Result<()> {
    let signals = Signals::install()?;
    let mut replies = Vec::new();
    while !signals.told_to_stop() {
        let pause = executor.poll(&mut replies);
        let lines: Vec<u8> = replies.drain(..).flat_map(|reply| json_line(&reply)).collect();
        io::stdout().write_all(&lines)?;
        let mut has_request =
            !input.buffer().is_empty() || signals.wait(Some(rustix::stdio::stdin()), pause);
        let (mut requests, mut is_over) = (Vec::new(), false);
        while has_request {
            let request = next(&mut input)?;
            is_over = request.is_none();
            match (requests.last_mut(), request) {
                // Each request costs a queue a pass over all its attempts.
                (Some(Request::Cancel(ids)), Some(Request::Cancel(more))) => ids.extend(more),
                (_, request) => requests.extend(request),
            }
            has_request = !input.buffer().is_empty();
        }
        requests.into_iter().for_each(|request| executor.handle(request, &mut replies));
        if is_over {
            break;
        }
    }
    Ok(())
}

/// The value on the next line, unless the input ends before that line does.
fn next<T: DeserializeOwned>(input: &mut impl BufRead) -> io::Result<Option<T>> {
    let mut line = Vec::new();
    input.read_until(b'\n', &mut line)?;
    Ok(line.strip_suffix(b"\n").map(serde_json::from_slice).transpose()?)
}
