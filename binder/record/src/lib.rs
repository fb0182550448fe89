//! The record of a run: what was planned, and what happened.
//!
//! Times are seconds after [`Run::started_at`], and sizes are bytes.
#![forbid(unsafe_code)]

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use ecost_units::stored::Stored;
use ecost_units::{Error, Interval, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One `ecost run` of a workflow, finished or not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    /// The name of the workflow's file.
    pub workflow: String,
    /// When the run began, in seconds since 1970. A resumed run keeps its first beginning.
    pub started_at: f64,
    /// How far it got.
    pub state: RunState,
    /// The policy that made the plan.
    pub policy: String,
    /// The groups that the policy left out, wholly or in part, each with the reason. The tasks
    /// that this kept from running are not among `tasks`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub left_out: BTreeMap<String, String>,
    /// The length of the plan.
    pub planned_makespan: f64,
    /// When the last attempt ended, or the time so far.
    pub makespan: f64,
    /// The seconds that were still expected when a run in progress wrote this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remaining: Option<f64>,
    /// How often the tasks not yet started were planned again.
    pub replans: u32,
    /// What instances have cost since the workflow last finished, if any was launched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spent: Option<f64>,
    /// What each node has, by its name, unless a batch system shares it out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub capacities: BTreeMap<String, Capacity>,
    /// The tasks, in the workflow's order.
    pub tasks: Vec<TaskRun>,
}

impl Run {
    /// When an attempt ran, unless it never started or belongs to an earlier run.
    pub fn times(&self, task: &TaskRun, attempt: &AttemptRun) -> Option<(f64, f64)> {
        let start = attempt.start.filter(|_| task.state != TaskState::UpToDate)?;
        let unfinished = if attempt.verdict.is_none() { self.makespan } else { start };
        Some((start, attempt.end.unwrap_or(unfinished).max(start)))
    }

    /// If every task was up to date: the earlier attempts that made the outputs, as one run. The
    /// pauses between the runs that they belong to are left out.
    pub fn earlier_work(&self) -> Option<Self> {
        let is_idle = self.tasks.iter().all(|task| task.state == TaskState::UpToDate);
        let mut run = is_idle.then(|| self.clone())?;
        run.tasks.iter_mut().for_each(|task| task.state = TaskState::Finished);
        let mut attempts = Vec::from_iter(run.tasks.iter_mut().flat_map(|task| &mut task.attempts));
        attempts.sort_by(|a, b| a.submitted.total_cmp(&b.submitted));
        let (mut shift, mut last_end) = (-attempts.first()?.submitted, 0.0f64);
        // An attempt's name begins with the number of the controller that made it.
        for session in
            attempts.chunk_by_mut(|a, b| a.id.split('-').next() == b.id.split('-').next())
        {
            shift = shift.min(last_end - session[0].submitted);
            let begins = session[0].submitted + shift;
            for attempt in session {
                attempt.submitted += shift;
                let times = [&mut attempt.not_before, &mut attempt.start, &mut attempt.end];
                times.into_iter().flatten().for_each(|time| *time += shift);
                // No task of an earlier run held it back.
                attempt.not_before = Some(attempt.not_before.unwrap_or(begins).max(begins));
                last_end = last_end.max(attempt.end.unwrap_or(0.0));
            }
        }
        Some(Self { makespan: last_end, ..run })
    }
}

/// What one node has for tasks to share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Capacity {
    /// Its cores; 1 if it runs one task at a time.
    pub cores: u32,
    /// Its memory, if that is limited.
    pub memory: Option<u64>,
    /// Its GPUs.
    pub gpus: u32,
    /// Its scratch space, if that is limited.
    pub disk: Option<u64>,
}

/// How far a run got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    /// Its controller is at work.
    #[default]
    Running,
    /// Every task is finished.
    Finished,
    /// Some task failed.
    Failed,
    /// The user stopped it.
    Cancelled,
    /// Its controller died, and `ecost run` resumes it.
    Interrupted,
}

/// One task of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskRun {
    /// Its name.
    pub id: String,
    /// The name that it shares with the rest of its sweep.
    pub kind: String,
    /// How far it got.
    pub state: TaskState,
    /// Why it failed or was skipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// The tasks that it depends on.
    pub parents: Vec<String>,
    /// The files that it reads, streams among them.
    pub inputs: Vec<FileRun>,
    /// The paths of those streams.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub streams: Vec<String>,
    /// The files that it writes.
    pub outputs: Vec<FileRun>,
    /// Where and when it was to run. Absent if there was nothing to do.
    pub planned: Option<Planned>,
    /// Its attempts, oldest first. A task that is up to date has the one that made its outputs,
    /// whose times are before the run's beginning.
    pub attempts: Vec<AttemptRun>,
}

impl TaskRun {
    /// The attempt that counts: the one that succeeded, or else the last.
    pub fn attempt(&self) -> Option<&AttemptRun> {
        let won = self.attempts.iter().rfind(|attempt| attempt.verdict == Some(Verdict::Succeeded));
        won.or(self.attempts.last())
    }
}

/// How far a task got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    /// It waits for a parent or for free cores.
    #[default]
    Waiting,
    /// It is in a batch system's queue.
    Queued,
    /// It is running.
    Running,
    /// It ran and succeeded.
    Finished,
    /// An earlier run finished it, and nothing has changed since.
    UpToDate,
    /// It failed, and has no retries left.
    Failed,
    /// An ancestor failed.
    Skipped,
    /// The run was stopped first.
    Cancelled,
}

/// A file that a task reads or writes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileRun {
    /// Its path, relative to the workflow.
    pub path: String,
    /// Its size, once it exists.
    pub bytes: Option<u64>,
}

/// A task's place in the plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Planned {
    /// Where.
    pub resource: String,
    /// From when.
    pub start: f64,
    /// Until when.
    pub end: f64,
    /// The predicted run time, if the task has a model, stated seconds or a history.
    pub seconds: Option<Interval>,
    /// The predicted peak memory, if it has a model or a history.
    pub peak_bytes: Option<f64>,
}

/// One start of a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AttemptRun {
    /// Its name, which is also that of its log.
    pub id: String,
    /// The resource that it was sent to.
    pub resource: String,
    /// The host that ran it.
    pub host: Option<String>,
    /// The batch system's job id.
    pub job: Option<String>,
    /// Why it has not started yet, in the batch system's words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending_reason: Option<String>,
    /// The cores that it was granted on each node.
    pub cores: u32,
    /// The number of its nodes.
    #[serde(default = "one")]
    pub nodes: u32,
    /// Their names in [`Run::capacities`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_names: Vec<String>,
    /// The memory that it was granted on each.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<u64>,
    /// Its GPUs on each.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<u32>,
    /// Its scratch space on each.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk: Option<u64>,
    /// The time that it had to wait for: an arrival, a slot, or the end of the pause before a retry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<f64>,
    /// When it was sent.
    pub submitted: f64,
    /// When its command started.
    pub start: Option<f64>,
    /// When its command ended.
    pub end: Option<f64>,
    /// How it ended.
    pub verdict: Option<Verdict>,
    /// The command's exit status: 128 plus the signal's number if it was killed.
    pub exit_code: Option<i32>,
    /// The MPI ranks that a fault-tolerant task finished without.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost_ranks: Vec<u32>,
    /// Why it did not succeed, or what it lost on the way.
    pub reason: Option<String>,
    /// What the sensor measured.
    pub usage: Usage,
    /// The likely cause, if it left its step's signature or its predicted interval.
    pub flag: Option<Flag>,
    /// How it left that signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub departure: Option<Departure>,
}

fn one() -> u32 {
    1
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It exited with 0 and wrote its outputs.
    Succeeded,
    /// Its command failed.
    Failed,
    /// It was killed at its time limit.
    OutOfTime,
    /// It was killed for its memory.
    OutOfMemory,
    /// Its host, node or supervisor was lost.
    Lost,
    /// ecost stopped it.
    Cancelled,
    /// It never started, or a parent that it had counted on did not finish.
    Withdrawn,
}

/// What the sensor measured of a task's whole process tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Wall time.
    pub seconds: f64,
    /// User and system time.
    pub cpu_seconds: f64,
    /// The wall time in which some thread was running or ready to run.
    pub runnable_seconds: f64,
    /// The most memory resident at one time, with shared pages counted once.
    pub peak_bytes: u64,
    /// Bytes read from storage.
    pub read_bytes: u64,
    /// Bytes written to storage.
    pub written_bytes: u64,
    /// How much of the task the figures cover. The wall time always covers all of it.
    #[serde(default, skip_serializing_if = "Coverage::is_unknown")]
    pub coverage: Coverage,
    /// What else its signature is made of, if it ran long enough to be sampled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counters: Option<Counters>,
}

/// What a task has waited for, and what its host did meanwhile. What a kernel does not count is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counters {
    /// The time of all its threads in the run queue.
    pub queued_seconds: f64,
    /// The wall time, weighted by the share of its active threads that waited for a device.
    pub blocked_seconds: f64,
    /// Bytes read and written by system calls, whether or not they reached storage.
    pub transferred_bytes: u64,
    /// The wall time in which something in its control group, or else its host, waited for memory.
    pub memory_pressure_seconds: f64,
    /// The wall time, weighted by the share of its host's cores that were busy.
    pub host_busy_seconds: f64,
}

/// How a running attempt first left the signature of its step's healthy runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Departure {
    /// The likely cause.
    pub cause: Flag,
    /// How long the attempt had run.
    pub seconds: f64,
    /// How much of that it had lost, beyond what any healthy run would have.
    pub lost_seconds: f64,
    /// How many healthy runs it was compared with.
    pub healthy_runs: usize,
}

/// How much of a task's work the sensor saw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Coverage {
    /// It was not recorded. The peak may leave work out, or count shared pages many times.
    #[default]
    Unknown,
    /// All of it.
    Whole,
    /// Some ran on other hosts or under a daemon, so the figures are lower bounds.
    Partial,
}

impl Coverage {
    fn is_unknown(&self) -> bool {
        *self == Self::Unknown
    }
}

/// Why a task left its signature or its predicted interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Flag {
    /// It was ready to run, and got no core.
    StarvedOfCpu,
    /// Its pages were reclaimed, or neighbours took its share of the caches and the memory bus.
    StarvedOfMemory,
    /// It waited for a device or, if it has no signature to tell by, slept.
    WaitingOnIo,
    /// It slept where healthy runs did not, and not on a device.
    Unexplained,
    /// It computed for longer than predicted.
    MoreWork,
    /// It ended early.
    LessWork,
}

macro_rules! words {
    ($($name:ident { $($variant:ident => $text:literal),* })*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $text),* })
            }
        }
    )*};
}

words! {
    RunState {
        Running => "running", Finished => "finished", Failed => "failed",
        Cancelled => "cancelled", Interrupted => "interrupted"
    }
    TaskState {
        Waiting => "waiting", Queued => "queued", Running => "running", Finished => "finished",
        UpToDate => "up to date", Failed => "failed", Skipped => "skipped", Cancelled => "cancelled"
    }
    Verdict {
        Succeeded => "succeeded", Failed => "failed", OutOfTime => "out of time",
        OutOfMemory => "out of memory", Lost => "lost", Cancelled => "cancelled",
        Withdrawn => "withdrawn"
    }
    Flag {
        StarvedOfCpu => "starved of CPU", WaitingOnIo => "waiting on I/O",
        StarvedOfMemory => "starved of memory", Unexplained => "stalled, unexplained",
        MoreWork => "more work than modelled", LessWork => "less work than modelled"
    }
}

impl Stored for Run {
    const FORMAT: &'static str = "ecost-run";
    const VERSION: u32 = 1;
    const MADE_BY: &'static str = "ecost run";

    fn validate(&self) -> Result<()> {
        let ids: HashSet<&str> = self.tasks.iter().map(|task| task.id.as_str()).collect();
        let mut parents = self.tasks.iter().flat_map(|task| &task.parents);
        if ids.len() < self.tasks.len() || parents.any(|parent| !ids.contains(parent.as_str())) {
            return Err(Error::new(
                "the record repeats a task, or names a parent that it lacks",
                "make it anew with `ecost run`",
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earlier_work_of_two_runs_is_joined() {
        let task = |id: &str, start: f64| {
            let (submitted, start, end) = (start, Some(start), Some(start + 2.0));
            let attempt =
                AttemptRun { id: id.to_owned(), submitted, start, end, ..Default::default() };
            TaskRun { state: TaskState::UpToDate, attempts: vec![attempt], ..TaskRun::default() }
        };
        let tasks = vec![task("2-1", -50.0), task("1-1", -900.0), task("1-2", -897.0)];
        let mut run = Run { tasks, ..Run::default() };
        let earlier = run.earlier_work().unwrap();
        let starts = Vec::from_iter(earlier.tasks.iter().flat_map(|task| task.attempts[0].start));
        assert_eq!((starts, earlier.makespan), (vec![5.0, 0.0, 3.0], 7.0));
        assert_eq!(earlier.tasks[0].attempts[0].not_before, Some(5.0));
        run.tasks[0].state = TaskState::Finished;
        assert_eq!(run.earlier_work(), None);
    }
}
