//! Upward ranks, the order in which list schedulers take the tasks of a DAG.

use crate::Problem;

/// The open tasks by falling rank. Ties keep parents first.
pub(crate) fn by_falling(problem: &Problem<'_>, ranks: &[f64]) -> Vec<usize> {
    let mut order = problem.open.clone();
    order.sort_by(|a, b| ranks[*b].total_cmp(&ranks[*a]));
    order
}

/// Each task's mean time to the exit, with transfers counted `transfer_weight` times.
pub(crate) fn upward_ranks(problem: &Problem<'_>, transfer_weight: f64) -> Vec<f64> {
    let mut ranks = vec![0.0; problem.workflow.tasks.len()];
    update(problem, &problem.open, transfer_weight, &mut ranks);
    ranks
}

/// Sets the ranks of `tasks`, which are parents first. A child whose rank is NaN does not count.
pub(crate) fn update(
    problem: &Problem<'_>,
    tasks: &[usize],
    transfer_weight: f64,
    ranks: &mut [f64],
) {
    let (latency, per_byte) = mean_route(problem);
    for &task in tasks.iter().rev() {
        let mean = problem.stats[task].mean;
        let onward =
            problem.children[task].iter().map(|edge| match problem.are_partners(task, edge.task) {
                true => ranks[edge.task],
                false => {
                    let moving = transfer_weight * (latency + per_byte * edge.bytes.0 as f64);
                    mean + (ranks[edge.task] + moving)
                }
            });
        ranks[task] = onward.fold(mean, f64::max);
    }
}

/// The mean latency and seconds per byte between two nodes, over an even sample of the nodes.
fn mean_route(problem: &Problem<'_>) -> (f64, f64) {
    const SAMPLE: usize = 64;
    let count = problem.pool_of.len();
    let nodes = || (0..count).step_by(count.div_ceil(SAMPLE));
    let zone = |node: usize| problem.pools[problem.pool_of[node]].zone;
    let (mut latency, mut per_byte, mut pairs) = (0.0, 0.0, 0.0f64);
    for (from, to) in nodes().flat_map(|from| nodes().map(move |to| (from, to))) {
        if from < to {
            let route = problem.routes.between(zone(from), zone(to));
            latency += route.latency;
            per_byte += 1.0 / route.bandwidth;
            pairs += 1.0;
        }
    }
    (latency / pairs.max(1.0), per_byte / pairs.max(1.0))
}
