//! Choosing the number of threads or ranks.

use ecost_model::Model;
use ecost_predictor::prediction::Prediction;
use ecost_scheduler::queue::{DEFAULT_PROBABILITY, Horizon, Request, Waits};
use ecost_units::{Result, Seconds};
use serde::Serialize;

use super::Tuning;
use super::workers::{Cores, Workers};
use crate::{history, queue};

/// The least share of each core that must do useful work, as computing centres commonly ask.
const LEAST_EFFICIENCY: f64 = 0.7;
/// More cores must shorten the time to the result by this factor.
const WORTHWHILE: f64 = 1.1;
/// How far beyond the measured counts others are shown, and how far one is recommended.
const SHOWN: u32 = 4;
const TRUSTED: u32 = 2;

/// The counts that were compared.
#[derive(Clone, Debug, Serialize)]
pub struct Choice {
    /// The parameter that they are values of.
    pub parameter: String,
    /// The best.
    pub recommended: u32,
    /// Each, ascending.
    pub counts: Vec<Count>,
}

/// The job with one number of threads or ranks.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Count {
    /// That number.
    pub count: u32,
    /// Their cores.
    pub cores: u32,
    /// The run time.
    pub seconds: Seconds,
    /// The core-hours of the first count over those of this one.
    pub efficiency: f64,
    /// What the job is charged.
    pub core_hours: f64,
    /// The bound on its wait in the queue, if there is a log.
    pub wait: Option<Seconds>,
    /// Whether the trials all had fewer.
    pub extrapolated: bool,
}

/// What the log, or else the user's own past jobs, say about the queue.
pub(super) fn waits(tuning: &Tuning) -> Result<Option<Waits>> {
    let own =
        || Waits::learn(&history::past_waits().ok()?, DEFAULT_PROBABILITY, Horizon::Later).ok();
    match &tuning.queue_log {
        Some(path) => queue::learn_waits(path, DEFAULT_PROBABILITY).map(Some),
        None if tuning.cores == Some(Cores::Auto) && !tuning.ignores_history => Ok(own()),
        None => Ok(None),
    }
}

/// Compares the measured counts, the script's own and the powers of two, up to `most`.
pub(super) fn choose(
    model: &Model,
    workers: &Workers,
    most: Option<u32>,
    predict: &dyn Fn(u32) -> Result<Prediction>,
    waits: Option<&Waits>,
    partition: Option<&str>,
) -> Result<Choice> {
    let tried = model.measured.iter().filter_map(|run| run.at.get(&workers.parameter));
    let mut numbers: Vec<u32> = tried.map(|count| count as u32).collect();
    let measured = numbers.iter().copied().max().unwrap_or(1);
    let limit = (SHOWN * measured).max(workers.written()).min(most.unwrap_or(u32::MAX));
    numbers.extend((0..32).map(|power| 1 << power).chain([workers.written()]));
    numbers.retain(|count| *count <= limit.max(1));
    numbers.sort_unstable();
    numbers.dedup();
    let mut counts: Vec<Count> = Vec::new();
    for count in numbers {
        let (prediction, cores) = (predict(count)?, workers.cores(count));
        let bound = counts.iter().rfind(|it| !it.extrapolated).filter(|_| count > measured);
        let least = bound.map_or(0.0, |widest| amdahl(&counts[0], widest, count));
        let seconds = prediction.seconds.estimate.max(least);
        let core_hours = seconds * f64::from(cores) / 3600.0;
        let limit = prediction.request().ok().map(|request| request.seconds);
        let request = Request { cores: Some(cores), limit, partition: partition.map(Into::into) };
        counts.push(Count {
            count,
            cores,
            seconds: Seconds(seconds),
            efficiency: counts.first().map_or(1.0, |first| first.core_hours / core_hours),
            core_hours,
            wait: waits.and_then(|waits| waits.bound(&request)).map(|bound| bound.wait),
            extrapolated: count > measured,
        });
    }
    let recommended = best(&counts, (TRUSTED * measured).max(workers.written()));
    Ok(Choice { parameter: workers.parameter.clone(), recommended, counts })
}

/// The time of `count` workers by Amdahl's law through two measured counts.
fn amdahl(few: &Count, many: &Count, count: u32) -> f64 {
    let share = |count: u32| 1.0 / f64::from(count);
    let shared = (few.seconds.0 - many.seconds.0) / (share(few.count) - share(many.count));
    let shared = shared.max(0.0).min(many.seconds.0 * f64::from(many.count));
    many.seconds.0 - shared * (share(many.count) - share(count))
}

/// Of the counts up to `trusted` that use their cores well, the one that has the result soonest.
fn best(counts: &[Count], trusted: u32) -> u32 {
    let until_done = |it: &Count| it.seconds.0 + it.wait.unwrap_or_default().0;
    let fit = counts.iter().filter(|it| it.count <= trusted && it.efficiency >= LEAST_EFFICIENCY);
    let best = fit
        .reduce(|best, it| if WORTHWHILE * until_done(it) < until_done(best) { it } else { best });
    best.map_or(1, |best| best.count)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(count: u32, seconds: f64, wait: f64) -> Count {
        let (efficiency, wait) = (100.0 / (seconds * f64::from(count)), Some(Seconds(wait)));
        let seconds = Seconds(seconds);
        Count {
            count,
            cores: count,
            seconds,
            efficiency,
            core_hours: 0.0,
            wait,
            extrapolated: false,
        }
    }

    #[test]
    fn more_cores_must_be_used_well_and_be_worth_the_wait() {
        let scaling = |wait| {
            [count(1, 100.0, 0.0), count(2, 52.0, 0.0), count(4, 30.0, wait), count(8, 22.0, 0.0)]
        };
        assert_eq!(best(&scaling(0.0), 8), 4);
        assert_eq!(best(&scaling(60.0), 8), 2);
        assert_eq!(best(&scaling(0.0), 2), 2);
    }

    #[test]
    fn a_serial_part_that_was_measured_bounds_the_larger_counts() {
        let one = count(1, 100.0, 0.0);
        assert_eq!(amdahl(&one, &count(2, 60.0, 0.0), 8), 30.0);
        assert_eq!(amdahl(&one, &count(2, 110.0, 0.0), 8), 110.0);
        assert_eq!(amdahl(&one, &count(2, 40.0, 0.0), 8), 10.0);
        assert_eq!(amdahl(&one, &one, 8), 100.0);
    }
}
