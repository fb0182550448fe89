//! What a run that takes tasks while it goes asks of its caller, and what it tells.
//!
//! Tasks are numbered from 0 as they arrive, and sites as in the run's settings.

use ecost_record::TaskState;
use ecost_units::Error;

use crate::history::Row;
use crate::work::{Assignment, TaskSpec};

/// A change to the run.
pub enum Request {
    /// Another task. It has no parents and no streams.
    Add(Box<TaskSpec>),
    /// Stop this task, or never start it.
    Cancel(usize),
    /// No more will come, so the run ends with its last task.
    Close,
    /// Cancel all tasks, and end the run.
    Stop,
}

/// What a task's earlier attempts have shown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Retry {
    /// The least time that its next attempt gets.
    pub seconds: Option<f64>,
    /// The least memory.
    pub bytes: Option<u64>,
    /// The sites that have lost it, refused it or kept it waiting.
    pub avoided: Vec<usize>,
}

/// What a site can give one task, as far as its resource or its batch system says.
#[derive(Clone, Debug)]
pub struct Capacity {
    /// Why it takes no more tasks.
    pub lost: Option<Error>,
    /// The most time, which may be infinite.
    pub seconds: f64,
    /// The most memory.
    pub bytes: u64,
    /// The cores of a node of its partition.
    pub cores: Option<u32>,
    /// The GPUs of such a node.
    pub gpus: Option<u32>,
    /// The nodes of its partition.
    pub nodes: Option<u32>,
    /// How many times longer than predicted its tasks take.
    pub slowdown: f64,
}

/// A task that has a place and has not ended.
#[derive(Clone, Copy, Debug)]
pub struct Placed<'a> {
    /// Its place.
    pub assignment: &'a Assignment,
    /// How far it is there.
    pub turn: Turn,
}

/// How far a task is at its place, and for how many seconds it has been so.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Turn {
    /// It is about to be sent, or waits for room on its host.
    Unsent,
    /// Its job waits in a queue.
    Queued(f64),
    /// Its job has started, and runs other tasks first.
    Behind(f64),
    /// It runs.
    Running(f64),
}

/// How the run stands.
pub struct Standing<'a> {
    /// One for each site.
    pub sites: Vec<Capacity>,
    /// The tasks that load them.
    pub placed: Vec<Placed<'a>>,
}

/// What is to become of a task.
pub enum Decision {
    /// It was offered, and runs there. The assignment's times count from now.
    Place(Box<Assignment>),
    /// It was offered, and can run nowhere.
    Refuse(usize, Error),
    /// Unless it has started, it is taken out of its queue and offered again.
    Recall(usize),
}

/// How a task ended. None of its processes or jobs is left.
pub struct Ending {
    /// Finished, failed or cancelled.
    pub state: TaskState,
    /// Why it failed.
    pub error: Option<Error>,
    /// The end of what its last attempt printed.
    pub log: String,
}

/// Brings tasks to a run, places them, and hears of their ends. No method may wait.
pub trait Broker {
    /// The next request, if one has come.
    fn request(&mut self) -> Option<Request>;

    /// A task needs a place: it is new, or is to be tried again.
    fn offer(&mut self, task: usize, retry: Retry);

    /// Whether [`Broker::decide`] is worth a call now.
    fn is_due(&self) -> bool;

    /// Places those of the offered tasks whose time has come.
    fn decide(&mut self, standing: &Standing<'_>) -> Vec<Decision>;

    /// An attempt of a task has begun. It may be said twice.
    fn started(&mut self, task: usize);

    /// What is wrong with a site, if a command that failed there with this status and these last
    /// lines shows that no task can run on it.
    fn fault(&self, site: usize, status: i32, log: &str) -> Option<Error>;

    /// An attempt is over. The history gets `row` as this leaves it.
    fn measured(&mut self, task: usize, row: &mut Row);

    /// A task is over.
    fn ended(&mut self, task: usize, ending: Ending);
}
