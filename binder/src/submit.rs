//! One job, submitted and left to itself. Its measurements join the history when next asked for.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use ecost_units::{Error, Result};

use crate::attempt::{AttemptId, Grant, Order, now};
use crate::batch::jobs::Batch;
use crate::batch::layout::Ranks;
use crate::batch::limits::{Limits, Node, of_partition};
use crate::batch::submit::Submission;
use crate::batch::{BatchQueue, Names};
use crate::connection::host::{Home, Host};
use crate::controller::{Step, bind, history_writer};
use crate::history::History;
use crate::journal::{End, Start};
use crate::json::json_line;
use crate::spool::Place;
use crate::stamp::digest;
use crate::state_machine::progress::diagnose;
use crate::work::{Assignment, Endpoint};

/// A job that has left no outcome after this long never will.
const FORGOTTEN_AFTER: f64 = 90.0 * 86_400.0;

/// A command to run in the current folder.
pub struct Job {
    /// What the history files it under.
    pub origin: String,
    /// The task's name.
    pub name: String,
    /// Its command, cores and forecast.
    pub assignment: Assignment,
    /// Its MPI ranks, which share the cores and the memory equally.
    pub ranks: u32,
    /// Its partition.
    pub queue: BatchQueue,
}

impl Job {
    /// Its ranks on the fewest nodes that hold them: with the safety margin on memory if they can.
    fn layout(&self, nodes: &[&Node]) -> Option<Ranks> {
        let (count, forecast) = (self.ranks.max(1), &self.assignment.forecast);
        let ranks =
            Ranks { count, threads: (self.assignment.cores / count).max(1), per_node: None };
        let stated = self.queue.system().stated_nodes(&self.queue);
        // The partition's limits then refuse it. If they are not known, the system places the ranks.
        let widest = Some(nodes.len() as u32).filter(|nodes| *nodes > 0).or(stated);
        let fewest = stated.unwrap_or(1);
        let spread = ranks
            .spread(nodes, fewest, |ranks| Some(ranks.request(forecast.request_bytes?)))
            .or_else(|| {
                ranks.spread(nodes, fewest, |ranks| Some(ranks.share(forecast.least_bytes?)))
            })
            .unwrap_or(Ranks {
                per_node: widest.map(|nodes| count.div_ceil(nodes.max(1))),
                ..ranks
            });
        (count > 1).then_some(spread)
    }

    /// Its order, with the safety margins cut to the limits.
    fn order(&self, ranks: Option<Ranks>, limits: Limits) -> Result<Order> {
        let mut assignment = self.assignment.clone();
        let forecast = &mut assignment.forecast;
        if let Some(ranks) = ranks {
            (assignment.sites, assignment.cores) = (vec![0; ranks.nodes() as usize], ranks.cores());
            forecast.least_bytes = forecast.least_bytes.map(|bytes| ranks.share(bytes));
            forecast.request_bytes = forecast.request_bytes.map(|bytes| ranks.request(bytes));
        }
        let (forecast, nodes) = (&assignment.forecast, assignment.sites.len() as u32);
        if let Some(cause) =
            bind::over_limit(&limits, forecast.seconds.map(|s| s.estimate), &assignment)
        {
            let spread = if nodes > 1 { format!("even on {nodes} nodes, ") } else { String::new() };
            return Err(Error::new(
                format!("the job is refused: {spread}{cause}"),
                "name another partition with --partition",
            ));
        }
        let seconds = forecast.request_seconds.map(|seconds| {
            ((seconds / 60.0).ceil() * 60.0).min(limits.seconds.unwrap_or(f64::MAX))
        });
        let bytes = forecast.request_bytes.map(|bytes| bytes.min(limits.bytes.unwrap_or(u64::MAX)));
        Ok(Order {
            id: AttemptId(1, 1),
            kind: self.name.clone(),
            task: self.name.clone(),
            grant: Grant { nodes, cores: assignment.cores, seconds, bytes },
            command: assignment.command,
            mpi: ranks.is_some(),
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
    /// Its nodes, unless the batch system chooses how many.
    pub nodes: Option<u32>,
    /// The memory that it asked for: on each node, or else in all.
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
    let home = Home::new(place, run, 0, Duration::ZERO)?;
    let endpoint = Endpoint { queue: Some(job.queue.clone()), ..Endpoint::default() };
    let mut host = Host::unconnected(&home, &endpoint);
    let nodes = host.nodes().or_else(|error| if dry { Ok(Vec::new()) } else { Err(error) })?;
    let nodes = of_partition(&nodes, job.queue.partition.as_deref())?;
    let mut cluster = host.cluster.expect("it has a queue");
    let Names { system, jobs, .. } = cluster.system().names();
    cluster.program = home.program.clone();
    let ranks = job.layout(&nodes);
    let order = job.order(ranks, Limits::of(&nodes))?;
    let grant @ Grant { seconds, bytes, .. } = order.grant;
    let batch = Batch { ranks, ..Batch::of(&home.place, vec![order.clone()]) };
    let nodes = Some(grant.nodes).filter(|_| ranks.is_none_or(|ranks| ranks.per_node.is_some()));
    let resource = job.queue.partition.clone().unwrap_or_else(|| system.to_lowercase());
    let step = Step::job(&resource, &cluster, &batch, None);
    if dry {
        return Ok(Submitted { id: None, nodes, seconds, bytes, step });
    }
    let start = Start {
        order,
        assignment: job.assignment.clone(),
        resource,
        endpoint,
        at: now(),
        ..Start::default()
    };
    let save = || {
        crate::spool::make_private(state)?;
        [home.place.attempts(), cluster.place.jobs()].iter().try_for_each(fs::create_dir_all)?;
        fs::write(home.place.spool.join("start"), json_line(&(&job.origin, &start)))
    };
    save().map_err(|error| Error::io("write", &home.place.spool, &error))?;
    let target = cluster.system().stated_clusters(&job.queue);
    match cluster.submit(&batch, None, target.as_deref()) {
        Submission::Taken(id) => Ok(Submitted { id: Some(id.number), nodes, seconds, bytes, step }),
        Submission::Refused(_, why) => Err(Error::new(
            format!("{system} refused the job: {why}"),
            "see the request with --dry-run",
        )),
        Submission::Unsure(why) => Err(Error::new(
            format!("{system} did not answer: {why}"),
            format!("check with `{jobs}` that it has no such job, then try again"),
        )),
        Submission::Needless => Err(Error::new("the job has run already", "try again")),
    }
}

/// Moves the measurements of the jobs below `state` that have ended into the history.
pub fn record_finished(state: &Path, history: &mut History) -> Result<()> {
    for folder in fs::read_dir(state).into_iter().flatten().flatten() {
        let place = Place { spool: folder.path(), ..Place::default() };
        let saved = serde_json::from_slice::<(String, Start)>(
            &fs::read(place.spool.join("start")).unwrap_or_default(),
        );
        let Ok((origin, start)) = saved else { continue };
        if let Some(outcome) = place.read(start.order.id).outcome {
            let number =
                fs::read_to_string(place.spool.join(format!("jobs/{}.number", start.order.id)));
            let queue = start.endpoint.queue.as_ref();
            let job =
                queue.and_then(|queue| queue.system().job_id(&number.ok()?)).map(|id| id.number);
            let flag = start.assignment.forecast.seconds.and_then(|predicted| {
                diagnose(predicted, outcome.usage, start.order.grant.cores, outcome.succeeded())
            });
            let end = End { job, flag, ..End::of(start.order.id, outcome) };
            history.add(
                &[history_writer::row(
                    &folder.file_name().to_string_lossy(),
                    &origin,
                    &start,
                    &end,
                )],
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
