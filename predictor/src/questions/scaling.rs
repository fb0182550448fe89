//! The number of threads or ranks beyond which more are wasted.

use ecost_model::Model;
use ecost_units::{Point, Result};
use serde::Serialize;

use super::Subject;
use crate::target;

/// What a column of imported timings is called when it counts workers.
const WORKER_NAMES: &[&str] =
    &["threads", "cores", "cpus", "ranks", "procs", "np", "p", "workers", "nodes", "hosts"];
/// The most ranks tried, unless more were measured or asked for.
const MOST_RANKS: f64 = 4096.0;
/// The least share of each worker that has to do useful work.
const LEAST_EFFICIENCY: f64 = 0.5;
/// A time within this factor of the best is as good as the best.
const AS_GOOD: f64 = 1.05;

/// How the time falls with more workers.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Scaling {
    /// The parameter that counts them.
    pub parameter: String,
    /// The most that were measured.
    pub measured: f64,
    /// The most that are still at least half used.
    pub efficient: f64,
    /// The fewest that come within 5% of the best time.
    pub fastest: f64,
    /// The counts tried, ascending.
    pub steps: Vec<Step>,
}

/// The time with one number of workers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Step {
    /// Their number.
    pub workers: f64,
    /// The elapsed time.
    pub seconds: f64,
    /// The core-seconds of the first step over those of this one.
    pub efficiency: f64,
}

/// The parameter that counts threads or ranks. Where a model from timings alone marks none,
/// it is one with a usual name that makes the runs faster.
pub(super) fn workers_parameter<'a>(model: &'a Model, at: &Point) -> Option<&'a str> {
    if let Some(name) = model.parallel.as_ref().and_then(|parallel| parallel.parameter.as_ref()) {
        return Some(name);
    }
    let speeds_up = |name: &&String| {
        let work = |value| target::work(model, &at.clone().with(name, value));
        WORKER_NAMES.contains(&name.to_lowercase().as_str())
            && model.range(name).is_some_and(|(few, many)| few >= 1.0 && work(many) < work(few))
    };
    model.parameters.iter().find(speeds_up).filter(|_| model.code.loops.is_empty()).map(|n| &**n)
}

/// The time against the number of workers, up to the machine's cores for threads. `None` unless
/// that number was varied when the model was measured.
pub fn scaling(subject: Subject) -> Result<Option<Scaling>> {
    let Subject { model, at, machine } = subject;
    let Some(name) = workers_parameter(model, at) else { return Ok(None) };
    let Some((least, measured)) = model.range(name).filter(|(least, most)| least < most) else {
        return Ok(None);
    };
    let asked = at.get(name).unwrap_or(measured);
    let most = match &model.parallel {
        _ if model.code.loops.is_empty() => asked.max(4.0 * measured),
        Some(parallel) if parallel.ranks => asked.max(measured).max(MOST_RANKS),
        _ => f64::from(machine.cores),
    };
    let mut steps: Vec<Step> = Vec::new();
    for workers in counts(least.max(1.0).min(most), most) {
        let seconds = subject.predict_with(name, workers)?.seconds.estimate;
        let first = steps.first().map_or(workers * seconds, |first| first.workers * first.seconds);
        steps.push(Step { workers, seconds, efficiency: first / (workers * seconds) });
    }
    let best = steps.iter().map(|step| step.seconds).fold(f64::INFINITY, f64::min);
    let fastest = steps.iter().find(|step| step.seconds <= AS_GOOD * best);
    let fastest = fastest.map_or(most, |step| step.workers);
    let used = |step: &&Step| step.efficiency >= LEAST_EFFICIENCY && step.workers <= fastest;
    let efficient = steps.iter().rfind(used).map_or(least, |step| step.workers);
    Ok(Some(Scaling { parameter: name.to_owned(), measured, efficient, fastest, steps }))
}

/// `least`, `most`, and between them the counts that people ask for: 2, 3, 4, 6, 8, 12, 16 …
fn counts(least: f64, most: f64) -> Vec<f64> {
    let usual = (1..40).flat_map(|power| [1.0, 1.5].map(|step| step * 2f64.powi(power)));
    let between = usual.filter(|count| least < *count && *count < most);
    let mut counts: Vec<f64> = [least].into_iter().chain(between).chain([most]).collect();
    counts.dedup();
    counts
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::{at, formula, machine, timed, traced};
    use super::*;
    use ecost_model::Parallel;

    fn with_workers(mut model: Model, name: &str) -> Option<Scaling> {
        model.parameters.push(name.to_owned());
        for (run, workers) in model.measured.iter_mut().zip([1.0, 2.0, 8.0]) {
            run.at = run.at.clone().with(name, workers);
        }
        let at = at(150.0).with(name, 2.0);
        scaling(Subject { model: &model, at: &at, machine: &machine() }).unwrap()
    }

    #[test]
    fn an_overhead_that_grows_with_the_ranks_sets_the_best_count() {
        // 144/p + p is least at p=12, and half of each core is lost beyond it.
        let found = with_workers(timed("144*ranks^-1 + 1*ranks"), "ranks").unwrap();
        assert_eq!((found.efficient, found.fastest), (12.0, 12.0));
    }

    #[test]
    fn a_serial_part_wastes_threads() {
        let efficient = |serial: &str| {
            let parallel = Parallel {
                parameter: Some("t".to_owned()),
                workers: 8,
                serial: formula(serial),
                imbalance: 1.0,
                ..Parallel::default()
            };
            let mut model = Model { parallel: Some(parallel), ..traced() };
            model.code.loops[1].instructions = formula("1e10");
            model.totals.instructions.as_mut().unwrap().formula = formula("1e10");
            with_workers(model, "t").unwrap().efficient
        };
        assert_eq!((efficient("0"), efficient("1e9")), (64.0, 8.0));
    }

    #[test]
    fn a_parameter_that_only_shares_the_name_is_no_count_of_workers() {
        assert_eq!(with_workers(timed("1*n*p^3"), "p"), None);
    }
}
