//! Finds the threads and MPI ranks of a run, and the parameters that count them.

use std::collections::BTreeMap;

use ecost_profile::{Allocation, Native, Profile, Run, Trace, proportional};
use ecost_units::Point;

/// The instructions of each rank, or else of each thread of the busiest process, main thread first.
pub(crate) fn shares(trace: &Trace) -> Vec<f64> {
    let mut groups: BTreeMap<u32, Vec<f64>> = BTreeMap::new();
    for thread in &trace.threads {
        if let Some(key) = if trace.ranks.is_empty() { Some(thread.process) } else { thread.rank } {
            groups.entry(key).or_default().push(thread.instructions as f64);
        }
    }
    let sum = |threads: &Vec<f64>| threads.iter().sum::<f64>();
    match trace.ranks.is_empty() {
        true => groups.into_values().max_by(|a, b| sum(a).total_cmp(&sum(b))).unwrap_or_default(),
        false => groups.values().map(sum).collect(),
    }
}

/// The parameter that the number of ranks or threads follows. Some threads may stand beside the
/// workers, such as a main thread that only waits, and a runtime may start none for one worker.
pub(crate) fn parameter(profile: &Profile) -> Option<String> {
    const MOST_BESIDE: f64 = 4.0;
    let runs = || profile.runs.iter();
    let teams: Vec<(&Run, f64)> =
        runs().filter_map(|run| Some((run, shares(run.trace.as_ref()?).len() as f64))).collect();
    let follows = |name: &&String| {
        let asked = || teams.iter().filter_map(|(run, found)| Some((run.at.get(name)?, *found)));
        let varies = |pick: fn((f64, f64)) -> f64| {
            asked().any(|a| asked().take(1).any(|b| pick(a) != pick(b)))
        };
        let matches = asked().all(|(asked, found)| (0.0..=MOST_BESIDE).contains(&(found - asked)));
        matches && varies(|team| team.1) && varies(|team| team.0)
    };
    let counts_ranks = |name: &&String| {
        let mut seen = runs().filter_map(|run| Some((run, run.native.as_ref()?.ranks?))).peekable();
        seen.peek().is_some() && seen.all(|(run, ranks)| run.at.get(name) == Some(ranks.into()))
    };
    let named = profile.parameters.iter().find(|name| *name == "threads");
    let all = || profile.parameters.iter();
    named.or_else(|| all().find(follows)).or_else(|| all().find(counts_ranks)).cloned()
}

/// The parameters that are the number of ranks, of threads and of nodes in imported runs.
pub(crate) fn recorded<'a>(
    parameters: &[String],
    runs: impl Iterator<Item = (&'a Point, Option<&'a Native>)> + Clone,
) -> [Option<String>; 3] {
    let counts: [fn(Allocation) -> Option<u32>; 3] =
        [|given| Some(given.ranks), |given| Some(given.threads), |given| given.nodes];
    counts.map(|count| {
        let known = runs.clone().filter_map(|(at, native)| Some((at, count(native?.allocation?)?)));
        let (name, factor) = proportional(parameters, &known.collect::<Vec<_>>())?;
        (factor == 1.0).then(|| name.clone())
    })
}
