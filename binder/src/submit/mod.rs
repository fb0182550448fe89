//! One job script, submitted and left to itself.
//!
//! Each submission is a [`Round`], with a folder of its own. Its job runs the script under a
//! supervisor. A tiny second job, which Slurm starts only if the first fails, submits the next
//! round where more time or memory would help. `docs/design/launcher.md` has the reasons.

mod follow_up;
mod job;
mod outcome;
mod request;
mod round;
mod sbatch;
mod spec;
mod wait;

use std::path::{Path, PathBuf};

use ecost_units::{Error, Result};

use crate::attempt::now;
use crate::batch::limits::{Limits, of_partition};
use crate::batch::{BatchQueue, clean_environment};
pub use follow_up::follow_up;
pub use job::run_job;
pub use outcome::record_finished;
pub use request::Request;
use round::{Folder, Round};
pub use spec::{Checkpoint, Job, script_of, signal_of};

/// What became of a job.
pub struct Submitted {
    /// Its number, unless nothing was submitted.
    pub id: Option<String>,
    /// Its cluster, if one was named.
    pub cluster: Option<String>,
    /// What it asked for.
    pub request: Request,
    /// The script with that request.
    pub script: String,
    /// What `sbatch` said besides, and what the user should know.
    pub notes: Vec<String>,
    folder: Option<Folder>,
}

impl Submitted {
    /// Waits until the job and all its retries are over, and gives the status of the last.
    pub fn wait(&self) -> u8 {
        self.folder.clone().map_or(0, wait::until_over)
    }
}

/// Submits a job unless `dry`, with its state in a new folder below `state`, which the nodes must see.
pub fn submit(job: &Job, state: &Path, dry: bool) -> Result<Submitted> {
    let text = |name| job.script.option(name).map(|option| option.text().to_owned());
    let queue = BatchQueue {
        partition: text("partition"),
        args: Vec::from_iter(text("clusters").map(|names| format!("--clusters={names}"))),
        ..BatchQueue::default()
    };
    queue.validate()?;
    let mut ask = |words: &[&str]| {
        let words: Vec<String> = words.iter().map(|word| (*word).to_owned()).collect();
        Ok(crate::program::run(&words, &[], clean_environment))
    };
    let all = queue.system().nodes(&queue, &mut ask, true);
    let all = all.or_else(|error| if dry { Ok(Vec::new()) } else { Err(error) })?;
    let nodes = of_partition(&all, queue.partition.as_deref())?;
    let limits = request::allowed(&job.script, Limits::of(&nodes))?;
    let script = request::first(job, &nodes, limits)?;
    let mut submitted = Submitted {
        id: None,
        cluster: None,
        request: Request::of(&script, limits, job.forecast.seconds, job.checkpoint.as_ref())?,
        script: script.text(),
        notes: Vec::new(),
        folder: None,
    };
    if dry {
        return Ok(submitted);
    }
    let found = |what: &str, path: std::io::Result<PathBuf>| {
        let not_text = || std::io::ErrorKind::InvalidFilename.into();
        let path = path.and_then(|path| path.to_str().map(PathBuf::from).ok_or_else(not_text));
        path.map_err(|error| Error::io("find", Path::new(what), &error))
    };
    let round = Round {
        origin: job.origin.clone(),
        folder: found("the current folder", std::env::current_dir())?,
        program: found("the ecost program", std::env::current_exe())?,
        script: script.text(),
        flags: job.flags.iter().map(|flag| flag.name.clone()).collect(),
        arguments: job.arguments.clone(),
        variables: sbatch::variables(),
        forecast: job.forecast.clone(),
        checkpoint: job.checkpoint.clone(),
        limits,
        default_partition: all.iter().find(|it| it.is_default).map(|it| it.partition.clone()),
        retries: job.retries,
        at: now(),
        ..Round::default()
    };
    outcome::sweep(state);
    if let Some((folder, id)) = sbatch::submit(&round, state, &mut submitted.notes)? {
        submitted.notes.extend(sbatch::queue_follow_up(&round, &folder, &id));
        (submitted.id, submitted.cluster) = (Some(id.number), id.cluster);
        submitted.folder = Some(folder);
    }
    Ok(submitted)
}
