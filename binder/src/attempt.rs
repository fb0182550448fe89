//! One start of a task: the order that a supervisor gets, and the outcome that it records.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fmt, io};

use ecost_os::gpu;
use ecost_record::{Usage, Verdict};
use ecost_workflow::{CheckpointSignal, Signal, is_default};
use serde::{Deserialize, Serialize};

use crate::stamp::Stamp;

/// The session of the controller that made an attempt, and its number in that session.
///
/// A session is synced to the journal before its first attempt, so no crash repeats a name.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct AttemptId(pub u32, pub u32);

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}

/// What an attempt may use. Cores and memory are for each node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub nodes: u32,
    pub cores: u32,
    pub seconds: Option<f64>,
    pub bytes: Option<u64>,
}

/// Variables of an environment, by name.
pub(crate) type Variables = BTreeMap<String, String>;

/// Where a command waits for the rest of its gang.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Barrier {
    /// The gang's name.
    pub name: String,
    /// The first of the attempts that meet there.
    pub round: AttemptId,
    /// The most seconds that it waits.
    pub patience: f64,
    /// The seconds that its job asks for beyond its grant.
    pub padding: f64,
}

/// All that a supervisor needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    pub id: AttemptId,
    pub task: String,
    pub kind: String,
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub outputs: Vec<String>,
    /// What other tasks write in its outputs that are folders, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<String>,
    pub checkpoint: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkpoint_signal: CheckpointSignal,
    /// The attempt whose checkpoint and unfinished outputs it takes over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub continues: Option<AttemptId>,
    /// Whether it runs in a work folder that holds copies, and not in the workflow's own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub staged: bool,
    pub feeds: Vec<Feed>,
    /// For a private folder: how many levels above the workflow's folder it mirrors.
    pub private: Option<usize>,
    /// Attempts whose records must show success before the command starts.
    pub after: Vec<AttemptId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub barrier: Option<Box<Barrier>>,
    /// The reservation that ecost has made for its job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reservation: Option<String>,
    /// The pilot job that it runs in, without a job of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pilot: Option<AttemptId>,
    /// Whether it is a pilot job, and has no command.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_pilot: bool,
    pub grant: Grant,
    #[serde(default, skip_serializing_if = "Extras::is_empty")]
    pub extras: Extras,
    /// Its GPUs, numbered among those that its host may use. A batch system picks its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<u32>,
    /// Whether its job asks for exactly its grant, and not for that of a larger like task.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_sized_alone: bool,
    /// Whether the supervisor stops the command when the granted time is up.
    pub timed: bool,
    pub mpi: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fault_tolerant: bool,
    /// The predicted seconds, if it may share an allocation.
    pub expected: Option<f64>,
    /// The folder of its package's build.
    pub build: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<Box<crate::container::Contained>>,
    /// Whether the command stands for the job's script: it has the job's input, output and signals.
    #[serde(rename = "unlogged")]
    pub is_script: bool,
    /// A signal that the script has asked the batch system for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaited: Option<Signal>,
    /// Whether other attempts run in its job. The job sets this.
    #[serde(skip)]
    pub shares_job: bool,
    /// Whether its command stays in the job's process group, which the batch system signals.
    #[serde(skip)]
    pub shares_group: bool,
}

impl Order {
    /// The variables that tell its command which GPUs it has, among those that this process has.
    pub(crate) fn gpu_variables(&self) -> io::Result<Vec<(&'static str, String)>> {
        let given = gpu::given();
        let name = |device: &u32| match &given {
            Some(given) => given.get(*device as usize).cloned().ok_or_else(|| {
                io::Error::other(format!("its host's {} lacks a GPU for it", gpu::VISIBLE))
            }),
            None => Ok(device.to_string()),
        };
        let names = self.devices.iter().map(name).collect::<io::Result<Vec<_>>>()?;
        let mut variables = vec![("ECOST_GPUS", self.extras.gpus.to_string())];
        variables.extend((!names.is_empty()).then(|| (gpu::VISIBLE, names.join(","))));
        Ok(variables)
    }
}

/// What a task asks for besides cores, memory and time.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Extras {
    /// GPUs on each node.
    pub gpus: u32,
    /// Bytes of scratch space on each node.
    pub disk: u64,
    /// Arguments for the command that submits it, after those of its resource.
    pub args: Vec<String>,
}

impl Extras {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A stream, as its consumer sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Feed {
    pub path: String,
    /// The producer's record, unless the file is whole already.
    pub record: Option<PathBuf>,
    /// Where the file grows.
    pub growing: PathBuf,
    /// Where it is moved when whole.
    pub published: PathBuf,
}

impl Feed {
    /// The stream `path` of a producer that has finished, in the folder `root`.
    pub(crate) fn whole(root: &Path, path: &str) -> Self {
        let file = root.join(path);
        Self { path: path.to_owned(), record: None, growing: file.clone(), published: file }
    }
}

/// How an attempt ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub verdict: Verdict,
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
    pub host: Option<String>,
    /// When the command started, in seconds since 1970.
    pub start: Option<f64>,
    pub usage: Usage,
    pub outputs: BTreeMap<String, Stamp>,
    /// Whether it waited behind others in its job.
    #[serde(default)]
    pub packed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<JobEvidence>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkpoint: Checkpointed,
    /// The seconds that it spent at its barrier, unless it was stopped there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waited: Option<f64>,
    /// The ranks that a fault-tolerant task finished without.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost_ranks: Vec<u32>,
}

/// What an attempt did with its checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkpointed {
    /// There was one when it began.
    pub resumed: bool,
    /// It left another.
    pub advanced: bool,
}

/// What a supervisor in a batch job can tell of the batch system's hand in the end of its command.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobEvidence {
    /// No signal came, and nothing was written in the job's own output.
    pub undisturbed: bool,
    /// It could read how many of the job's processes were killed for memory.
    pub counts_oom_kills: bool,
    /// The address space of each process, if that is how the system limits memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address_space: Option<u64>,
}

impl Outcome {
    /// An outcome without measurements.
    pub(crate) fn bare(verdict: Verdict) -> Self {
        Self {
            verdict,
            reason: None,
            exit_code: None,
            host: None,
            start: None,
            usage: Usage::default(),
            outputs: BTreeMap::new(),
            packed: false,
            job: None,
            checkpoint: Checkpointed::default(),
            waited: None,
            lost_ranks: Vec::new(),
        }
    }

    /// The same measurements under a verdict other than success.
    pub(crate) fn judged(mut self, verdict: Verdict, reason: impl Into<String>) -> Self {
        (self.verdict, self.reason) = (verdict, Some(reason.into()));
        self.outputs.clear();
        self.lost_ranks.clear();
        self
    }

    pub(crate) fn of(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self::bare(verdict).judged(verdict, reason)
    }

    pub(crate) fn succeeded(&self) -> bool {
        self.verdict == Verdict::Succeeded
    }

    /// Whether its patience ran out at its barrier.
    pub(crate) fn gave_up_waiting(&self) -> bool {
        self.verdict == Verdict::Withdrawn && self.waited.is_some() && self.start.is_none()
    }

    /// Whether it succeeded without some of its ranks. Its measurements are then of no usual run.
    pub(crate) fn is_degraded(&self) -> bool {
        self.succeeded() && !self.lost_ranks.is_empty()
    }

    /// Whether it is a link in a chain: its time ran out, and the next attempt has less to do.
    pub(crate) fn is_link(&self) -> bool {
        self.verdict == Verdict::OutOfTime && self.checkpoint.advanced
    }
}

/// What an endpoint learns about an attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Report {
    Queued {
        job: String,
    },
    /// Why it has not started, if the batch system says.
    Pending {
        reason: Option<String>,
    },
    /// It waits at its barrier.
    Arrived {
        host: String,
    },
    Running {
        host: String,
        start: f64,
    },
    Sample(Usage),
    Ended(Outcome),
}

/// Seconds since 1970.
pub(crate) fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0.0, |since| since.as_secs_f64())
}

/// What a controller tells an agent that runs attempts. Each may be repeated without harm.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Start(Vec<Order>),
    /// Report on attempts that an earlier agent was given.
    Adopt(Vec<AttemptId>),
    Cancel(Vec<AttemptId>),
    /// Let these pass their barrier, with these variables.
    Open(Vec<AttemptId>, Variables),
    /// Let these pilot jobs end with their last guest, and say that each runs or has ended.
    Drain(Vec<AttemptId>),
}

/// What it answers.
#[derive(Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "nearly every reply is the large one")]
pub(crate) enum Reply {
    About(AttemptId, Report),
    Notice(String),
}

/// A way to run attempts.
pub(crate) trait Executor {
    fn handle(&mut self, request: Request, replies: &mut Vec<Reply>);

    /// Looks for news, and says how soon to look again.
    fn poll(&mut self, replies: &mut Vec<Reply>) -> Duration;
}
