//! The ranks, threads and nodes that measurements were made with.

use std::collections::HashMap;

use ecost_profile::Allocation;
use ecost_units::Point;

use super::cells::is_in;
use super::quantity::words;

/// What a column or a parameter counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Count {
    Ranks,
    /// The cores of each rank.
    Threads,
    /// The cores of all ranks.
    Cores,
    Nodes,
}

/// For each count, the names that mean nothing else, and those that may be a size too, as the
/// `nodes` of a graph are.
const NAMES: [(Count, &str, &str); 4] = [
    (
        Count::Ranks,
        "ranks nranks ntasks mpi mpiranks mpitasks mpiprocs mpiprocesses nprocs procs processes",
        "p np nproc tasks",
    ),
    (
        Count::Threads,
        "threads nthreads omp ompthreads cpuspertask threadsperrank threadspertask coresperrank",
        "t nt j jobs workers thread",
    ),
    (Count::Cores, "cores ncores cpus ncpus alloccpus cpucores", "cpu processors"),
    (Count::Nodes, "computenodes allocnodes", "nodes nnodes hosts"),
];

impl Count {
    /// What `name` may count, and whether it surely does.
    pub(super) fn named(name: &str) -> Option<(Self, bool)> {
        let mut words = words(name);
        words.retain(|word| !["parameter", "n", "num", "number", "of", "count"].contains(&&**word));
        let name = words.concat();
        let found =
            NAMES.iter().find(|(_, sure, others)| is_in(sure, &name) || is_in(others, &name))?;
        Some((found.0, is_in(found.1, &name)))
    }
}

/// The counts that are known of one execution.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts(pub(super) [Option<u32>; 4]);

impl Counts {
    /// Records a count that is not yet known, if `value` can be one.
    pub(super) fn add(&mut self, count: Count, value: f64) {
        if value >= 1.0 && value.fract() == 0.0 {
            self.0[count as usize].get_or_insert(value as u32);
        }
    }

    pub(super) fn allocation(self) -> Option<Allocation> {
        self.0.iter().flatten().next()?;
        let [ranks, threads, cores, nodes] = self.0;
        let spread = nodes.filter(|nodes| *nodes > 1);
        let ranks = ranks.unwrap_or(match (cores, threads) {
            (Some(cores), _) if spread.is_some() => (cores / threads.unwrap_or(1)).max(1),
            (None, Some(_)) => spread.unwrap_or(1),
            _ => 1,
        });
        let threads = threads.or(cores.map(|cores| cores / ranks)).unwrap_or(1).max(1);
        Some(Allocation { ranks, threads, nodes })
    }
}

/// Whether runs that differ only in the parameter are faster where it is larger.
fn speeds_up(name: &str, runs: &[(&Point, Option<f64>)]) -> bool {
    let mut last: HashMap<String, (f64, f64)> = HashMap::new();
    let (mut moment, mut spread) = (0.0, 0.0);
    for (at, seconds) in runs {
        let Some((value, seconds)) = at.get(name).zip(*seconds) else { continue };
        let others = (*at).clone().with(name, 0.0).to_string();
        if let Some(before) = last.insert(others, (value, seconds)) {
            let step = (value / before.0).ln();
            moment += step * (seconds / before.1).ln();
            spread += step * step;
        }
    }
    moment < -0.2 * spread
}

/// The parameters that count ranks, threads or nodes, given each run's point and seconds.
pub(super) fn parameters(runs: &[(&Point, Option<f64>)]) -> Vec<(String, Count)> {
    let names = runs.iter().take(1).flat_map(|(at, _)| at.iter());
    let mut named: Vec<_> =
        names.filter_map(|(name, _)| Some((name, Count::named(name)?))).collect();
    named.sort_by_key(|(_, (count, is_sure))| (*count as usize, !is_sure));
    let mut found: Vec<(String, Count)> = Vec::new();
    for (name, (count, is_sure)) in named {
        let is_whole = runs.iter().all(|(at, _)| at.get(name).is_some_and(|v| v.fract() == 0.0));
        let holds =
            |(other, _): &(String, Count)| runs.iter().all(|(at, _)| at.get(name) <= at.get(other));
        let holds_workers = count == Count::Nodes
            && found.iter().filter(|(_, other)| *other != Count::Threads).any(holds);
        if is_whole && (is_sure || holds_workers || speeds_up(name, runs)) {
            found.push((name.to_owned(), count));
        }
    }
    found
}
