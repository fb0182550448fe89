//! Planning again when the winners are settled.

use std::collections::HashMap;

use crate::plan::{Placement, Plan};
use crate::problem::{Booking, Problem};
use crate::simulator::{Stuck, Timeline};

/// The open tasks in the order of `award`, each in its place there unless that is lost.
pub(super) fn followed<'p>(problem: &'p Problem<'p>, award: &Plan) -> Result<Timeline<'p>, Stuck> {
    let tasks = &problem.workflow.tasks;
    let indices: HashMap<&String, usize> =
        award.tasks.iter().map(|placed| &placed.id).zip(0..).collect();
    let (mut order, mut turns) = (problem.open.clone(), vec![0; tasks.len()]);
    for &task in &order {
        let own = indices.get(&tasks[task].id).copied().unwrap_or(usize::MAX);
        turns[task] =
            problem.parents(task).iter().map(|edge| turns[edge.task]).fold(own, usize::max);
    }
    order.sort_by_key(|task| turns[*task]);
    let (mut timeline, mut now) = (Timeline::new(problem), 0.0f64);
    for task in order {
        timeline.take_up(task, now);
        let kept = indices
            .get(&tasks[task].id)
            .and_then(|index| as_placed(&timeline, task, &award.tasks[*index]));
        let booking = kept.map_or_else(|| timeline.soonest(), Ok)?;
        now = now.max(booking.start - booking.run.wait);
        timeline.book(booking);
    }
    Ok(timeline)
}

fn as_placed(timeline: &Timeline<'_>, task: usize, placed: &Placement) -> Option<Booking> {
    let problem = timeline.problem;
    let resource = problem.resources.find(&placed.resource).ok()?;
    let pool =
        problem.pools.iter().find(|pool| (pool.resource, pool.slot) == (resource, placed.slot))?;
    let nodes: Vec<usize> = placed.hosts.iter().map(|host| pool.origin + *host as usize).collect();
    let variant = problem.workflow.tasks[task]
        .variants
        .iter()
        .position(|v| Some(&v.name) == placed.variant.as_ref());
    let way = problem
        .ways(task)
        .iter()
        .position(|way| (way.variant, way.hosts as usize) == (variant, nodes.len()))?;
    nodes
        .iter()
        .all(|node| pool.nodes.contains(node))
        .then(|| timeline.on(way, nodes[0], &nodes[1..]).ok())?
}
