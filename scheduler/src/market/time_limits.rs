//! How long each winner's tasks may run before they harm another.
//!
//! If tasks keep their order and none takes more than a factor longer than planned, then none ends
//! more than that factor later. So a bid can bear a stretch of all that comes before it, and a task
//! gets the least stretch among the other bids that still have a task to start when it ends.

use std::collections::HashMap;

use super::bids::Bids;
use super::layout::Layout;

/// The share of a bid's spare time that others may use. The rest is for launching and stopping tasks.
const SPARE_SHARE: f64 = 0.5;
/// The seconds added to each limit, so that a task which takes just its stated time can end.
const ALLOWANCE: f64 = 1.0;

/// By the ids of the tasks that need one.
pub(super) fn of<'p>(bids: &Bids<'p>, layout: &Layout<'_>) -> HashMap<&'p str, f64> {
    let (problem, bookings) = (bids.problem, &layout.timeline.bookings);
    let winners = || bids.all.iter().enumerate().filter(|(index, _)| layout.admitted[*index]);
    let mut bearable: Vec<(f64, f64, usize)> = Vec::new();
    for (index, bid) in winners() {
        let last_start = bid.tasks.iter().map(|task| bookings[*task].start).fold(0.0, f64::max);
        let spare = bid.tasks.iter().map(|task| bids.deadline[*task] / bookings[*task].end - 1.0);
        let spare = if bid.tolerance > 0.0 { 0.0 } else { spare.fold(f64::INFINITY, f64::min) };
        bearable.push((last_start, 1.0 + SPARE_SHARE * spare, index));
    }
    bearable.sort_by(|a, b| b.0.total_cmp(&a.0));
    // The two least stretches among each number of the last bids, since one may be a task's own.
    let mut least = vec![[(f64::INFINITY, usize::MAX); 2]];
    for &(_, stretch, index) in &bearable {
        let [first, second] = least[least.len() - 1];
        let mut three = [first, second, (stretch, index)];
        three.sort_by(|a, b| a.0.total_cmp(&b.0));
        least.push([three[0], three[1]]);
    }
    let limit = |index: usize, task: usize| {
        let booking = &bookings[task];
        let [first, second] = least[bearable.partition_point(|later| later.0 >= booking.end)];
        let stretch = if first.1 == index { second.0 } else { first.0 };
        // A model's error is no false bid, and half of all runs outlast its estimate.
        let predicted =
            problem.ways(task)[booking.way].predicted(layout.timeline.pool(booking.node));
        let seconds =
            (stretch * booking.run.seconds).max(predicted.map_or(0.0, |cost| cost.seconds_bound));
        let id = problem.workflow.tasks[task].id.as_str();
        stretch.is_finite().then_some((id, ((seconds + ALLOWANCE) * 1e3).round() / 1e3))
    };
    let tasks = winners().flat_map(|(index, bid)| bid.tasks.iter().map(move |task| (index, *task)));
    tasks.filter_map(|(index, task)| limit(index, task)).collect()
}
