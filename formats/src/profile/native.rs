//! Measurements of the program running at full speed.

use serde::{Deserialize, Serialize};

use crate::{Bytes, Seconds};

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
    /// What the other hardware thread of the core took, if the program ran on one core at a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sharing: Option<Sharing>,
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
