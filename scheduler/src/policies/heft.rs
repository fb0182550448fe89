//! HEFT: the longest way to the exit first, where it ends first.

use crate::problem::{Pool, Problem, Run, Way};
use crate::rank::{by_falling, upward_ranks};
use crate::report::node_seconds;
use crate::search::genome::Genome;
use crate::simulator::{Stuck, Timeline};

pub(crate) fn heft<'p>(problem: &'p Problem<'p>) -> Result<Timeline<'p>, Stuck> {
    Genome::by_rank(problem).timeline(problem)
}

/// The shortest of up to `passes` list schedules in other orders and with other choices.
pub(crate) fn variations<'p>(problem: &'p Problem<'p>, passes: usize) -> Option<Timeline<'p>> {
    let weights = [1.0, 0.0, 3.0];
    let prices = [0.0, 0.25, 1.0, 4.0];
    let pairs = prices.into_iter().flat_map(|price| weights.map(|weight| (weight, price)));
    let timelines = pairs.skip(1).take(passes).filter_map(|(weight, price)| {
        // A price on the work spent steers tasks to the widths and variants that waste least.
        let order = by_falling(problem, &upward_ranks(problem, weight));
        let waste = |way: &Way, pool: &Pool, run: &Run| {
            Some(price * pool.speed * node_seconds(pool, way.hosts as usize, run))
        };
        let mut timeline = Timeline::new(problem);
        for task in order {
            timeline.take_up(task, 0.0);
            timeline.book(timeline.best(&[], waste).ok()?);
        }
        Some(timeline)
    });
    timelines.min_by(|a, b| a.makespan.total_cmp(&b.makespan))
}
