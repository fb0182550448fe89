//! Jobs that have run, whichever tool recorded them.

use std::collections::BTreeMap;

use crate::history::{Reading, Resource};

/// The jobs of each step.
pub type Past = BTreeMap<String, Vec<Job>>;

/// How a job ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    /// It did all its work.
    #[default]
    Finished,
    /// It was killed for its memory.
    OutOfMemory,
    /// It was killed at its time limit.
    OutOfTime,
    /// It failed or was cancelled, which says nothing of its needs.
    Failed,
}

/// One attempt. Memory and cores are those of all its nodes together.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Job {
    /// When it was submitted, in seconds since 1970, or 0.
    pub submitted: f64,
    /// How it ended.
    pub ending: Ending,
    /// The bytes of its input files.
    pub input_size: Option<f64>,
    /// Whether those were counted uncompressed, and not on disk.
    pub is_uncompressed: bool,
    /// How long it ran.
    pub seconds: Option<f64>,
    /// Its peak memory.
    pub peak_bytes: Option<f64>,
    /// Whether it ended before its memory had been sampled twice.
    pub is_barely_sampled: bool,
    /// The cores that it kept busy, on average.
    pub busy_cores: Option<f64>,
    /// Its time limit.
    pub asked_seconds: Option<f64>,
    /// Its memory limit.
    pub asked_bytes: Option<f64>,
    /// The cores that it was given.
    pub asked_cores: Option<u32>,
    /// Its processes and nodes, if it had several of either.
    pub ranks_and_nodes: Option<(u32, u32)>,
}

impl Job {
    /// Whether it ran until its time limit. Batch systems warn a job up to 90 s before that.
    pub fn reached_time_limit(&self) -> Option<bool> {
        let limit = self.asked_seconds?;
        Some(self.seconds? >= (0.98 * limit - 90.0).max(0.5 * limit))
    }

    pub(super) fn is_finished(&self) -> bool {
        self.ending == Ending::Finished
    }

    pub(super) fn hours(&self) -> f64 {
        self.seconds.unwrap_or(0.0) / 3600.0
    }

    pub(super) fn asked(&self, resource: Resource) -> Option<f64> {
        match resource {
            Resource::Time => self.asked_seconds,
            Resource::Memory => self.asked_bytes,
        }
    }

    pub(super) fn reading(&self, resource: Resource) -> Reading {
        let (used, kill) = match resource {
            // Some tools count whole seconds, so that a short job took 0.
            Resource::Time => (self.seconds.map(|s| s.max(1.0)), Ending::OutOfTime),
            Resource::Memory => (self.peak_bytes, Ending::OutOfMemory),
        };
        let reading = match self.ending {
            Ending::Failed => None,
            Ending::Finished => used.map(Reading::Sampled),
            own if own == kill => {
                used.into_iter().chain(self.asked(resource)).reduce(f64::max).map(Reading::Killed)
            }
            _ => used.map(Reading::AtLeast),
        };
        reading.unwrap_or_default()
    }

    /// The longest that it would have taken on fewer `cores`: if it had been either serial or busy
    /// on all that it was given.
    pub(super) fn on(mut self, cores: Option<u32>) -> Self {
        if let (Some(cores), Some(asked), Some(busy)) = (cores, self.asked_cores, self.busy_cores)
            && cores < asked
            && self.is_finished()
        {
            let (cores, asked) = (f64::from(cores), f64::from(asked));
            let parallel = ((busy - 1.0) / (asked - 1.0)).clamp(0.0, 1.0);
            self.seconds = self.seconds.map(|s| s * (1.0 + parallel * (asked / cores - 1.0)));
        }
        self
    }
}
