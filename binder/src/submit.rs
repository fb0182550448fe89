//! One job, submitted and left to itself. Its measurements join the history when next asked for.

use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

use ecost_formats::{Error, Result};

use crate::agent::slurm::batch::{Batch, Shape};
use crate::agent::slurm::client::{Limits, submitted_number};
use crate::agent::slurm::submit::Submission;
use crate::attempt::{AttemptId, Grant, Order, json_line, now};
use crate::backend::host::{Home, Host};
use crate::controller::{Step, bind, scribe};
use crate::history::History;
use crate::journal::{End, Start};
use crate::machine::outlook::diagnose;
use crate::spool::Place;
use crate::stamp::digest;
use crate::work::{Backend, Placement, Slurm};

/// A job that has left no outcome after this long never will.
const FORGOTTEN_AFTER: f64 = 90.0 * 86_400.0;

/// A command to run in the current folder.
pub struct Job {
    /// What the history files it under.
    pub origin: String,
    /// The task's name.
    pub name: String,
    /// Its command, cores and forecast.
    pub seat: Placement,
    /// Whether it has one rank for each core.
    pub mpi: bool,
    /// Its partition.
    pub slurm: Slurm,
}

impl Job {
    /// Its order, with the safety margins cut to the limits.
    fn order(&self, limits: Limits) -> Result<Order> {
        let forecast = &self.seat.forecast;
        if let Some(cause) =
            bind::over_limit(&limits, forecast.seconds.map(|seconds| seconds.estimate), &self.seat)
        {
            return Err(Error::new(
                format!("the job is refused: {cause}"),
                "name another partition with --partition",
            ));
        }
        let seconds = forecast.request_seconds.map(|seconds| {
            ((seconds / 60.0).ceil() * 60.0).min(limits.seconds.unwrap_or(f64::MAX))
        });
        let bytes = forecast.request_bytes.map(|bytes| bytes.min(limits.bytes.unwrap_or(u64::MAX)));
        let grant = Grant { nodes: 1, cores: self.seat.cores, seconds, bytes };
        let (task, command) = (self.name.clone(), self.seat.command.clone());
        Ok(Order {
            id: AttemptId(1, 1),
            kind: task.clone(),
            task,
            command,
            grant,
            mpi: self.mpi,
            unlogged: true,
            ..Order::default()
        })
    }
}

/// What became of a job.
pub struct Submitted {
    /// Its id, unless this was a dry run.
    pub id: Option<String>,
    /// The time that it asked for.
    pub seconds: Option<f64>,
    /// The memory that it asked for.
    pub bytes: Option<u64>,
    /// Its script.
    pub step: Step,
}

/// Submits a job unless `dry`, with its state in a new folder below `state`, which the nodes must see.
pub fn submit(job: &Job, state: &Path, dry: bool) -> Result<Submitted> {
    let root = std::env::current_dir().and_then(|root| {
        root.to_str().map(Into::into).ok_or(io::ErrorKind::InvalidFilename.into())
    });
    let root = root.map_err(|error| Error::io("read", Path::new("."), &error))?;
    let run = digest(&(now(), std::process::id()))[..8].to_owned();
    let place = Place { root, spool: state.join(&run) };
    let (home, backend) = (
        Home::new(place, run, 0, Duration::ZERO)?,
        Backend { ssh: None, slurm: Some(job.slurm.clone()) },
    );
    let mut host = Host::at_home(&home, &backend);
    if dry { host.learn_limits_if_able().map(drop) } else { host.learn_limits() }?;
    let mut cluster = host.cluster.expect("the back end is Slurm");
    cluster.program = home.program.clone();
    let order = job.order(cluster.limits)?;
    let grant @ Grant { seconds, bytes, .. } = order.grant;
    let batch = Batch {
        place: home.place.clone(),
        shape: Shape::Single,
        grant,
        orders: vec![order.clone()],
    };
    let resource = job.slurm.partition.clone().unwrap_or_else(|| "slurm".into());
    let step = Step::job(&resource, &cluster, &batch, None);
    if dry {
        return Ok(Submitted { id: None, seconds, bytes, step });
    }
    let start =
        Start { order, seat: job.seat.clone(), resource, backend, at: now(), ..Start::default() };
    let save = || {
        crate::spool::make_private(state)?;
        [home.place.attempts(), cluster.jobs()].iter().try_for_each(fs::create_dir_all)?;
        fs::write(home.place.spool.join("start"), json_line(&(&job.origin, &start)))
    };
    save().map_err(|error| Error::io("write", &home.place.spool, &error))?;
    match cluster.submit(&batch, None, false) {
        Submission::Taken(id) => Ok(Submitted { id: Some(id), seconds, bytes, step }),
        Submission::Refused(why) => Err(Error::new(
            format!("Slurm refused the job: {why}"),
            "see the request with --dry-run",
        )),
        Submission::Unsure(why) => Err(Error::new(
            format!("Slurm did not answer: {why}"),
            "check with `squeue` that it has no such job, then try again",
        )),
        Submission::Needless => Err(Error::new("the job has run already", "try again")),
    }
}

/// Moves the measurements of the jobs below `state` that have ended into the history.
pub fn harvest(state: &Path, history: &mut History) -> Result<()> {
    for folder in fs::read_dir(state).into_iter().flatten().flatten() {
        let place = Place { spool: folder.path(), ..Place::default() };
        let saved = serde_json::from_slice::<(String, Start)>(
            &fs::read(place.spool.join("start")).unwrap_or_default(),
        );
        let Ok((origin, start)) = saved else { continue };
        if let Some(outcome) = place.read(start.order.id).outcome {
            let number =
                fs::read_to_string(place.spool.join(format!("jobs/{}.number", start.order.id)));
            let job = submitted_number(&number.unwrap_or_default());
            let flag = start.seat.forecast.seconds.and_then(|predicted| {
                diagnose(predicted, outcome.usage, start.order.grant.cores, outcome.succeeded())
            });
            let end = End { job, flag, ..End::of(start.order.id, outcome) };
            history.add(
                &[scribe::row(&folder.file_name().to_string_lossy(), &origin, &start, &end)],
                &[],
            )?;
        } else if now() - start.at < FORGOTTEN_AFTER {
            continue;
        }
        // If it stays, it is added again, which changes nothing.
        let _ = fs::remove_dir_all(&place.spool);
    }
    Ok(())
}
