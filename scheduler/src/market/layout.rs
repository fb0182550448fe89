//! Bids laid out in the simulator one after another, and the best of all that were.

use super::bids::Bids;
use crate::simulator::Timeline;

/// Admitted bids, all of which end in time.
#[derive(Clone)]
pub(super) struct Layout<'p> {
    pub(super) timeline: Timeline<'p>,
    /// By task.
    pub(super) booked: Vec<bool>,
    /// By bid.
    pub(super) admitted: Vec<bool>,
}

impl<'p> Layout<'p> {
    pub(super) fn new(bids: &Bids<'p>) -> Self {
        let mut booked = vec![false; bids.of_task.len()];
        bids.problem.started.iter().for_each(|(task, _)| booked[*task] = true);
        Self {
            timeline: Timeline::new(bids.problem),
            booked,
            admitted: vec![false; bids.all.len()],
        }
    }

    /// Books `bid` and what it needs, each task where it ends first, unless one would be late.
    pub(super) fn admit(&mut self, bids: &Bids<'_>, bid: usize) -> bool {
        self.admit_if(bids, bid, 0.0, |_, _| true)
    }

    /// The same from `now` on, if `agrees` to the tasks and their start.
    pub(super) fn admit_if(
        &mut self,
        bids: &Bids<'_>,
        bid: usize,
        now: f64,
        agrees: impl FnOnce(&[usize], f64) -> bool,
    ) -> bool {
        let (tasks, timeline) = (bids.closure(bid, &mut self.booked), &mut self.timeline);
        let place = |timeline: &mut Timeline<'_>, task: usize| {
            timeline.take_up(task, now);
            timeline.soonest().ok().filter(|booking| booking.end <= bids.deadline[task])
        };
        let is_admitted = match tasks[..] {
            [] => true,
            // A mark copies every node's calendar, and a single task needs none.
            [task] => {
                let booking = place(timeline, task).filter(|booking| agrees(&tasks, booking.start));
                booking.map(|booking| timeline.book(booking)).is_some()
            }
            _ => {
                let mark = timeline.mark();
                let start = tasks.iter().try_fold(f64::INFINITY, |first, task| {
                    let booking = place(timeline, *task)?;
                    let first = first.min(booking.start);
                    timeline.book(booking);
                    Some(first)
                });
                let is_agreed = start.is_some_and(|start| agrees(&tasks, start));
                if !is_agreed {
                    timeline.rewind(&mark);
                }
                is_agreed
            }
        };
        self.note(bids, &tasks, is_admitted);
        is_admitted
    }

    /// Records whether these tasks, which make up whole bids, are in the timeline.
    pub(super) fn note(&mut self, bids: &Bids<'_>, tasks: &[usize], are_booked: bool) {
        for &task in tasks {
            self.booked[task] = are_booked;
            bids.of_task[task].into_iter().for_each(|bid| self.admitted[bid] = are_booked);
        }
    }

    pub(super) fn value(&self, bids: &Bids<'_>) -> f64 {
        let winners = bids.all.iter().zip(&self.admitted).filter(|(_, admitted)| **admitted);
        winners.fold(0.0, |sum, (bid, _)| sum + bid.value)
    }
}

/// The best of the layouts that it was shown.
pub(super) struct Incumbent<'p> {
    pub(super) layout: Layout<'p>,
    pub(super) value: f64,
    /// By bid: the most that the others were worth in any.
    pub(super) without: Vec<f64>,
}

impl<'p> Incumbent<'p> {
    pub(super) fn new(bids: &Bids<'p>) -> Self {
        Self { layout: Layout::new(bids), value: 0.0, without: vec![0.0; bids.all.len()] }
    }

    /// Returns the layout's value.
    pub(super) fn consider(&mut self, bids: &Bids<'_>, layout: Layout<'p>) -> f64 {
        let value = layout.value(bids);
        for ((most, bid), admitted) in self.without.iter_mut().zip(&bids.all).zip(&layout.admitted)
        {
            *most = most.max(if *admitted { value - bid.value } else { value });
        }
        if value >= self.value {
            (self.layout, self.value) = (layout, value);
        }
        value
    }

    pub(super) fn winners(&self) -> Vec<usize> {
        (0..self.without.len()).filter(|bid| self.layout.admitted[*bid]).collect()
    }
}
