//! First come, first served: tasks start in the order in which they become ready.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Frontier;
use crate::problem::Problem;
use crate::simulator::{Stuck, Timeline};

pub(crate) fn fcfs<'p>(problem: &'p Problem<'p>) -> Result<Timeline<'p>, Stuck> {
    let mut timeline = Timeline::new(problem);
    let (mut frontier, mut ready) = Frontier::new(problem);
    let (mut queue, mut now) = (BinaryHeap::new(), 0.0);
    loop {
        for task in ready.drain(..) {
            let ends = problem.parents(task).iter().map(|edge| timeline.bookings[edge.task].end);
            // The others of a set have their places, and their children need not wait behind them.
            let since = match timeline.is_booked(task) {
                true => 0.0,
                false => ends.fold(problem.arrival_of_set(task), f64::max),
            };
            // The bits of times that are not negative sort as the times do.
            queue.push(Reverse((since.to_bits(), task)));
        }
        let Some(Reverse((_, task))) = queue.pop() else { return Ok(timeline) };
        timeline.take_up(task, 0.0);
        let mut booking = timeline.soonest()?;
        if booking.start < now {
            timeline.take_up(task, now - booking.run.wait);
            booking = timeline.soonest().unwrap_or(booking);
        }
        now = booking.start.max(now);
        timeline.book(booking);
        frontier.release(task, &mut ready);
    }
}
