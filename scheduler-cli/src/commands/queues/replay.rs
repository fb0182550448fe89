//! `ecost queue --replay`: how the bounds would have fared.

use ecost_scheduler::queue::{Horizon, Job, Waits};
use ecost_units::{Result, Seconds};
use serde::Serialize;

use crate::output;

#[derive(Serialize)]
struct Replay<'a> {
    probability: f64,
    /// The share of the bounds that held.
    coverage: Option<f64>,
    /// The mean pinball loss of the bounds.
    loss: Option<Seconds>,
    jobs: Vec<Bounded<'a>>,
}

#[derive(Serialize)]
struct Bounded<'a> {
    id: &'a str,
    wait: Seconds,
    bound: Option<Seconds>,
}

pub(super) fn report(jobs: &[Job], probability: f64, horizon: Horizon, json: bool) -> Result<()> {
    let bounds = Waits::replay(jobs, probability, horizon)?;
    let started = jobs.iter().zip(bounds);
    let jobs: Vec<Bounded> = started
        .filter_map(|(job, bound)| Some(Bounded { id: &job.id, wait: job.wait?, bound }))
        .collect();
    let excess: Vec<f64> = jobs.iter().filter_map(|job| Some(job.wait.0 - job.bound?.0)).collect();
    let mean = |score: &dyn Fn(f64) -> f64| {
        let total: f64 = excess.iter().copied().map(score).sum();
        (!excess.is_empty()).then(|| total / excess.len() as f64)
    };
    let coverage = mean(&|over| if over > 0.0 { 0.0 } else { 1.0 });
    let loss = mean(&|over| (probability * over).max((probability - 1.0) * over)).map(Seconds);
    if json {
        return output::print_json(&Replay { probability, coverage, loss, jobs });
    }
    output::print(match coverage.zip(loss) {
        Some((coverage, loss)) => format!(
            "{} of {} jobs had enough history for a bound with probability {probability}.\n\
             It held for {:.1}% of them, with a mean pinball loss of {loss}.",
            excess.len(),
            jobs.len(),
            coverage * 100.0
        ),
        None => format!("None of the {} jobs had enough history for a bound.", jobs.len()),
    })
}
