//! How the bounds would have fared.

use ecost_units::{Result, Seconds};
use serde::Serialize;

use super::{Horizon, Job, Waits};

/// The score of the bounds that a log's jobs would have been given.
#[derive(Serialize)]
pub struct Replay<'a> {
    probability: f64,
    /// The share of the bounds that held.
    pub coverage: Option<f64>,
    /// The mean pinball loss of the bounds.
    pub loss: Option<Seconds>,
    /// The jobs that have started.
    pub jobs: Vec<Bounded<'a>>,
}

/// A job's wait, beside its bound.
#[derive(Serialize)]
pub struct Bounded<'a> {
    id: &'a str,
    wait: Seconds,
    /// `None` while there was too little history.
    pub bound: Option<Seconds>,
}

impl<'a> Replay<'a> {
    /// Bounds each job from what was known when it was submitted.
    pub fn of(jobs: &'a [Job], probability: f64, horizon: Horizon) -> Result<Self> {
        let all = jobs.iter().zip(Waits::replay(jobs, probability, horizon)?);
        let started =
            all.filter_map(|(job, bound)| Some(Bounded { id: &job.id, wait: job.wait?, bound }));
        let jobs: Vec<Bounded> = started.collect();
        let excess: Vec<f64> =
            jobs.iter().filter_map(|job| Some(job.wait.0 - job.bound?.0)).collect();
        let mean = |score: &dyn Fn(f64) -> f64| {
            let total: f64 = excess.iter().copied().map(score).sum();
            (!excess.is_empty()).then(|| total / excess.len() as f64)
        };
        let coverage = mean(&|over| if over > 0.0 { 0.0 } else { 1.0 });
        let loss = mean(&|over| (probability * over).max((probability - 1.0) * over)).map(Seconds);
        Ok(Self { probability, coverage, loss, jobs })
    }
}
