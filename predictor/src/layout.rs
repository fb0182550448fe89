//! The ranks, threads and nodes that a request asks for.

use ecost_machine::Machine;
use ecost_model::{Measured, Model};
use ecost_profile::{Allocation, proportional};
use ecost_units::Point;

use crate::parallel::Team;

/// How a job is laid out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Layout {
    pub(crate) ranks: u32,
    pub(crate) threads: u32,
    pub(crate) nodes: u32,
}

/// The imported runs that say what they were given.
fn recorded(model: &Model) -> impl DoubleEndedIterator<Item = (&Point, Allocation)> {
    model.measured.iter().filter_map(|run| Some((&run.at, run.allocation()?)))
}

/// Of several that are as near, the last has the most workers.
fn nearest<'a>(model: &'a Model, at: &Point) -> Option<(&'a Point, Allocation)> {
    at.nearest(recorded(model).rev(), |run| run.0)
}

/// The parameter that a recorded count follows, and the count for each unit of it.
fn setting(model: &Model, count: fn(Allocation) -> Option<u32>) -> Option<(&String, f64)> {
    let counts: Vec<_> = recorded(model).filter_map(|(at, all)| Some((at, count(all)?))).collect();
    proportional(&model.parameters, &counts)
}

const RANKS: fn(Allocation) -> Option<u32> = |given| Some(given.ranks);
const THREADS: fn(Allocation) -> Option<u32> = |given| Some(given.threads);
const NODES: fn(Allocation) -> Option<u32> = |given| given.nodes;

/// The value that the run nearest to `at` had for a parameter that counts imported workers.
pub(crate) fn usual_count(model: &Model, name: &str, at: &Point) -> Option<f64> {
    let counts = |count| setting(model, count).is_some_and(|(own, by)| own == name && by == 1.0);
    nearest(model, at).filter(|_| [RANKS, THREADS, NODES].into_iter().any(counts))?.0.get(name)
}

/// Whether the measurements say how many nodes their runs had.
pub(crate) fn knows_nodes(model: &Model) -> bool {
    recorded(model).any(|(_, given)| given.nodes.is_some())
}

/// Whether imported peaks are those of one rank. A whole job's memory does not fall as ranks are
/// added.
pub(crate) fn peak_is_per_rank(model: &Model) -> bool {
    const LEAST_FALL: f64 = 0.9;
    let falls = || {
        let ((name, _), fit) = setting(model, RANKS).zip(model.totals.peak_bytes.as_ref())?;
        let (fewest, most) = model.range(name)?;
        let peak = |run: &Measured, value| fit.formula.at(&run.at.clone().with(name, value));
        Some(model.measured.iter().any(|run| peak(run, most) < LEAST_FALL * peak(run, fewest)))
    };
    falls().unwrap_or(false)
}

impl Layout {
    /// Imported counts follow their parameter, or else are those of the nearest run. Ranks fill nodes
    /// as they did in the measurements, or else as the machine's cores allow.
    pub(crate) fn of(model: &Model, at: &Point, machine: &Machine, team: Team) -> Self {
        let set = |count| {
            let (name, factor) = setting(model, count)?;
            Some(((at.get(name)? * factor).round() as u32).max(1))
        };
        let near = nearest(model, at).map(|(_, given)| given);
        let (ranks, threads) = match near {
            Some(near) => (set(RANKS).unwrap_or(near.ranks), set(THREADS).unwrap_or(near.threads)),
            None => (team.ranks(), team.cores_for_each(model)),
        };
        let cores_per_node = |given: Allocation| {
            Some(given.ranks.div_ceil(given.nodes?.max(1)).saturating_mul(given.threads))
        };
        let is_spread = |given: &Allocation| given.nodes > Some(1);
        let cores = near.filter(is_spread).and_then(cores_per_node).unwrap_or_else(|| {
            let seen = recorded(model).filter_map(|(_, given)| cores_per_node(given));
            let is_full = recorded(model).any(|(_, given)| is_spread(&given));
            seen.fold(if is_full { 1 } else { machine.cores }, u32::max)
        });
        let filled = ranks.div_ceil((cores / threads.max(1)).max(1));
        let as_measured = near.filter(|near| (near.ranks, near.threads) == (ranks, threads));
        let nodes = set(NODES).or(as_measured.and_then(NODES)).unwrap_or(filled).max(1);
        Self { ranks, threads, nodes: if ranks > 1 { nodes.min(ranks) } else { nodes } }
    }
}
