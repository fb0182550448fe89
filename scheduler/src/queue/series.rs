//! The jobs of one class: those that wait, and those that later bounds may rest on.

use std::collections::{BTreeMap, VecDeque};

/// Submissions count towards a burst for about this long.
const BURST_SECONDS: f64 = 300.0;
/// The n-th job of a burst is remembered with a chance of n to the minus this.
const THINNING_POWER: f64 = 0.75;

/// What is known of one class.
#[derive(Clone, Debug, Default)]
pub(super) struct Series {
    /// The latest observations' places in the history, oldest first.
    pub(super) remembered: VecDeque<usize>,
    /// When each job that still waits was submitted, by its turn.
    pub(super) waiting: BTreeMap<usize, f64>,
    /// The core-seconds that they ask for.
    pub(super) work: f64,
    /// How many jobs have started.
    pub(super) started: usize,
    /// The latest burst of the jobs that have this as their narrowest class, if there are any.
    pub(super) burst: Option<Burst>,
}

impl Series {
    /// How long the first job in line has waited.
    pub(super) fn longest_waiting(&self, now: f64) -> f64 {
        self.waiting.values().next().map_or(0.0, |submitted| now - submitted)
    }
}

/// Jobs that come together meet one state of the queue, so a thousand of them tell little more than
/// twenty, and must not push all else out of the history.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Burst {
    /// The submissions so far, each fading with its age.
    size: f64,
    last: f64,
    /// The chances that have not yet led to a job being remembered.
    credit: f64,
}

impl Burst {
    /// Adds a job, and says whether it is one to remember.
    pub(super) fn add(&mut self, now: f64) -> bool {
        self.size = 1.0 + self.size * ((self.last - now).min(0.0) / BURST_SECONDS).exp();
        self.last = now;
        self.credit += self.size.powf(-THINNING_POWER);
        let is_remembered = self.credit >= 0.5;
        self.credit -= f64::from(u8::from(is_remembered));
        is_remembered
    }
}
