//! Measurements of the program running at full speed.

use ecost_units::{Bytes, Seconds};
use serde::{Deserialize, Serialize};

use super::Allocation;

/// The uninstrumented runs at one size. Sums are over the whole process tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Native {
    /// Elapsed time; `None` if the size was not timed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wall: Option<Timing>,
    /// CPU time in the program, in the fastest run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<Seconds>,
    /// CPU time in the kernel, in the fastest run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<Seconds>,
    /// The most that the process tree held resident at one time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak: Option<Bytes>,
    /// The share of the run that had passed when its memory was last sampled, if another tool did
    /// that before the end. The peak is then a lower bound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampled_share: Option<f64>,
    /// Page faults, minor and major.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page_faults: Option<u64>,
    /// Bytes passed to `read` and its kin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read: Option<Bytes>,
    /// Bytes passed to `write` and its kin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<Bytes>,
    /// The number of those read and write calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub io_calls: Option<u64>,
    /// What the core's SMT sibling took, if the program ran on one core at a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sharing: Option<Sharing>,
    /// The most data that survived a collection in a Java heap whose size follows the memory limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap: Option<Bytes>,
    /// The MPI ranks that were seen, if there were any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ranks: Option<u32>,
    /// What the run was given, if it was imported and the file said so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocation: Option<Allocation>,
    /// The course of the first run, if it was long enough to have one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<Snapshot>,
}

impl Native {
    /// How many times longer the fastest run took than it would have with a core to itself.
    pub fn excess(&self) -> f64 {
        self.sharing.map_or(1.0, |sharing| sharing.excess(sharing.least))
    }

    /// The cores that the fastest run kept busy, on average.
    pub fn busy_cores(&self) -> Option<f64> {
        Some((self.user?.0 + self.system?.0) / self.wall?.min.0).filter(|cores| cores.is_finite())
    }
}

/// How much a core was shared during timed runs. A slowdown is the factor by which fewer
/// instructions could start than on a core by itself.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sharing {
    /// The slowdown in the least disturbed run.
    pub least: f64,
    /// Its geometric mean over the runs.
    pub mean: f64,
    /// The power of the slowdown by which this program's time grows.
    pub sensitivity: f64,
}

impl Sharing {
    /// How many times longer the program runs at a `slowdown`.
    pub fn excess(&self, slowdown: f64) -> f64 {
        slowdown.clamp(1.0, 3.0).powf(self.sensitivity.clamp(0.0, 2.0))
    }
}

/// The spread of repeated timings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// How many runs were timed.
    pub runs: u32,
    /// The fastest, which noise touched least.
    pub min: Seconds,
    /// The middle one.
    pub median: Seconds,
    /// The slowest.
    pub max: Seconds,
}

/// Readings of hardware counters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counted {
    /// Floating-point operations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flops: Option<f64>,
    /// Instructions retired.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructions: Option<f64>,
}

/// How far a run had come at one moment. Every figure is the greatest so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The time since its start.
    pub seconds: Seconds,
    /// The memory that its processes held resident.
    pub resident: Bytes,
    /// What they could have held without asking for more: writable private memory, touched or
    /// not, and the resident pages of files.
    pub allocated: Bytes,
    /// The bytes that they had written.
    pub written: Bytes,
    /// The share of the input files that lay behind their file offsets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<f64>,
    /// The count that the program had printed as its progress.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<f64>,
    /// The count at which it said that it would be done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goal: Option<f64>,
}
