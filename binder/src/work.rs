//! What the binder is asked to run, and where.

use std::collections::BTreeMap;
use std::sync::Arc;

use ecost_units::{Interval, Point, Result};
use ecost_workflow::{CheckpointSignal, Container, Package};
use serde::{Deserialize, Serialize};

use crate::attempt::Extras;
use crate::batch::BatchQueue;
use crate::batch::reserver::Reserver;
use crate::cloud::Rental;
use crate::transport::Access;

/// A workflow's task as it is run, with its commands filled in. Paths are relative to the workflow's folder.
#[derive(Clone, Debug, Default)]
pub struct TaskSpec {
    /// Its name.
    pub id: String,
    /// The name that it shares with the rest of its sweep.
    pub kind: String,
    /// Each way to do it, as a program and arguments. A change to any of them reruns it.
    pub commands: Vec<Vec<String>>,
    /// Variables added to its environment.
    pub env: BTreeMap<String, String>,
    /// Files that must be whole before it starts.
    pub inputs: Vec<String>,
    /// The links through which it reads some of them, which are staged too.
    pub input_links: Vec<String>,
    /// Files that it reads while they are written.
    pub streams: Vec<String>,
    /// Files that it writes.
    pub outputs: Vec<String>,
    /// The tasks that it depends on, by index.
    pub parents: Vec<usize>,
    /// The time after which an attempt is stopped, in seconds.
    pub time_limit: Option<f64>,
    /// Whether that is all the time that its group has won, so that no attempt follows.
    pub is_limit_final: bool,
    /// How often it may be tried again, if the user said.
    pub retries: Option<u32>,
    /// A file that lets a new attempt go on from an old one.
    pub checkpoint: Option<String>,
    /// How it is told to save that file.
    pub checkpoint_signal: CheckpointSignal,
    /// Source code that is built for it on the target.
    pub package: Option<Package>,
    /// The image that it runs in.
    pub container: Option<Container>,
    /// Whether it is started through `mpirun`.
    pub mpi: bool,
    /// Whether its ranks go on when some are lost.
    pub fault_tolerant: bool,
    /// Whether its size is read from a file when its parents have finished.
    pub sized_late: bool,
    /// Whether its request is its own, and is not to be raised to that of a like task.
    pub is_sized_alone: bool,
    /// The name that it shares with the tasks that start at the same moment.
    pub together: Option<String>,
}

impl TaskSpec {
    /// Whether the two start together.
    pub(crate) fn is_peer(&self, other: &Self) -> bool {
        self.together.is_some() && self.together == other.together
    }
}

/// A node that tasks are sent to.
#[derive(Clone, Debug, Default)]
pub struct Site {
    /// Its name.
    pub name: String,
    /// The name of the resource that it is a node of.
    pub resource: String,
    /// How it is reached.
    pub endpoint: Endpoint,
    /// Its cores. Without them, it runs one task at a time.
    pub cores: Option<u32>,
    /// Its memory in bytes.
    pub memory: Option<u64>,
    /// Its GPUs.
    pub gpus: u32,
    /// Its scratch space in bytes.
    pub disk: Option<u64>,
    /// The longest job that it takes, in seconds.
    pub most_seconds: Option<f64>,
    /// How it gets an instance, if it is rented.
    pub rental: Option<Arc<Rental>>,
    /// The slot that it belongs to, if it is to be had only for a time.
    pub slot: Option<Slot>,
}

/// When some nodes of a resource are to be had, in seconds after the run's first plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    /// Its number within the resource, from 0.
    pub number: usize,
    /// The first time at which a task may start.
    pub opens: f64,
    /// The time from which none may.
    pub closes: f64,
}

/// Where agents run, and how they start tasks: directly, or through a batch system.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Endpoint {
    /// How its host is reached.
    #[serde(default, rename = "ssh")]
    pub access: Access,
    /// The queue to submit to.
    #[serde(rename = "slurm")]
    pub queue: Option<BatchQueue>,
}

impl Endpoint {
    /// Its queue, if that has reservations, and the way to make them.
    pub(crate) fn reserver(&self) -> Option<(&BatchQueue, &'static dyn Reserver)> {
        self.queue.as_ref().and_then(|queue| Some((queue, queue.system().reserver()?)))
    }
}

/// A task's sites, command and forecast in a plan. A task with replicas has several.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    /// The task, by index.
    pub task: usize,
    /// A site for each of its nodes, by index.
    pub sites: Vec<usize>,
    /// The cores on each.
    pub cores: u32,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// The name of the variant that the command belongs to.
    pub variant: Option<String>,
    /// The earliest start that is allowed, in seconds after the plan was made.
    pub not_before: f64,
    /// The tasks that it is not to overtake.
    #[serde(skip)]
    pub behind: Vec<usize>,
    /// The planned start.
    pub start: f64,
    /// The planned end.
    pub end: f64,
    /// What it should take there.
    pub forecast: Forecast,
    /// What else it needs there.
    #[serde(default, skip_serializing_if = "Extras::is_empty")]
    pub extras: Extras,
    /// If it must be in place at a set time: how long before that its job, or the pilot job of its
    /// slot, is to be submitted, as far as the queue's waits are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lead: Option<f64>,
}

/// What a task should take on a site, as far as that is known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    /// Its run time.
    pub seconds: Option<Interval>,
    /// Its peak memory.
    pub peak_bytes: Option<f64>,
    /// The memory that it cannot run without.
    pub least_bytes: Option<u64>,
    /// The time to ask a batch system for.
    pub request_seconds: Option<f64>,
    /// The memory to ask for.
    pub request_bytes: Option<u64>,
    /// Whether like tasks that looked short have often run long, so that it should not share a job.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_erratic: bool,
    /// Under what the history files its measurements.
    pub subject: Subject,
}

/// What a measurement is of, so that later predictions can find it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    /// Tasks whose predictions err alike, on one kind of resource.
    pub family: String,
    /// One command at one size, within the family.
    pub member: String,
    /// The seconds predicted without the history.
    pub base_seconds: Option<f64>,
    /// The model that predicted it, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<Box<ModelRun>>,
}

/// A run as its model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelRun {
    /// The model.
    #[serde(flatten)]
    pub model: ModelId,
    /// The kind of machine that it ran on.
    pub machine: String,
    /// The partition, if one was named.
    pub partition: Option<String>,
    /// Its size.
    pub at: Point,
}

/// What a model is recognised by, after its file has been moved, updated or made anew.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ModelId {
    /// A hash of its command.
    pub program: String,
    /// The path of its file.
    pub path: String,
    /// Hashes of some of its measurements.
    pub measurements: Vec<String>,
}

/// How far a task has got, for the planner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TaskStatus {
    /// It needs a place.
    Open,
    /// It holds a site for about so many more seconds.
    Running {
        /// The site.
        site: usize,
        /// The seconds left.
        remaining: f64,
    },
    /// It needs no more time. Its outputs were made at this site, if that is known.
    Over(Option<usize>),
}

/// The state that a plan starts from.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    /// One entry for each task.
    pub tasks: Vec<TaskStatus>,
    /// Whether each site is down.
    pub down: Vec<bool>,
    /// For each site, how many times longer than predicted its tasks take.
    pub slowdown: Vec<f64>,
    /// How the cloud stands.
    pub rented: Rented,
}

/// What has been rented so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rented {
    /// Its price.
    pub spent: f64,
    /// The sites that have an instance, each with the seconds since its launch.
    pub ages: Vec<(usize, f64)>,
}

/// Decides where tasks run.
pub trait Planner {
    /// The name of its policy.
    fn policy(&self) -> String;

    /// The most that instances may cost. Without it, none is launched.
    fn budget(&self) -> Option<f64>;

    /// The groups of the workflow that its policy has left out, each with the reason.
    fn left_out(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// Places the open tasks.
    fn plan(&mut self, progress: &Progress) -> Result<Vec<Assignment>>;

    /// Reads the size of a task that is sized late, and sets its command and its forecast.
    fn size(&mut self, placement: &mut Assignment) -> Result<()>;
}
