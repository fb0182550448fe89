//! A makespan that no plan can beat.

use crate::problem::Problem;

/// The larger of the critical path, with each task at its fastest and data free to move, and the
/// time that all nodes together need for the work that must fall between two moments.
pub(crate) fn lower_bound(problem: &Problem<'_>) -> f64 {
    let count = problem.workflow.tasks.len();
    let (mut starts, mut ends, mut tails) = (vec![0.0; count], vec![0.0; count], vec![0.0; count]);
    for (task, booking) in &problem.started {
        (starts[*task], ends[*task]) = (booking.start, booking.end);
    }
    let own_parents = |task: usize| problem.workflow.tasks[task].parents.iter();
    for set in problem.workflow.in_sets(&problem.open) {
        let ready = |&task: &usize| {
            let inputs = problem.inputs(task);
            let after = inputs.map(|e| if e.streamed { starts[e.task] } else { ends[e.task] });
            after.fold(problem.arrival(task), f64::max) + problem.stats[task].least_wait
        };
        let start = set.iter().map(ready).fold(0.0, f64::max);
        for &task in set {
            let alone = start + problem.stats[task].shortest;
            starts[task] = start;
            ends[task] = own_parents(task).fold(alone, |end, edge| end.max(ends[edge.task]));
        }
    }
    for &task in problem.open.iter().rev() {
        for edge in own_parents(task) {
            let own = if edge.streamed { 0.0 } else { problem.stats[task].shortest };
            tails[edge.task] = f64::max(tails[edge.task], tails[task] + own);
        }
    }
    let path = ends.iter().copied().fold(0.0, f64::max);
    path.max(crowded(problem, &starts, &tails)).max(crowded(problem, &tails, &starts))
}

/// The tasks with at least a given margin on one side need that margin, their work over the
/// capacity, and the least of their margins on the other side.
fn crowded(problem: &Problem<'_>, one_side: &[f64], other_side: &[f64]) -> f64 {
    let capacity = problem.capacity();
    let mut tasks = problem.open.clone();
    tasks.sort_by(|a, b| one_side[*b].total_cmp(&one_side[*a]));
    let (mut work, mut margin, mut bound) = (0.0, f64::INFINITY, 0.0f64);
    for task in tasks {
        work += problem.stats[task].least_work;
        margin = margin.min(other_side[task]);
        bound = bound.max(one_side[task] + work / capacity + margin);
    }
    bound
}
