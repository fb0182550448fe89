//! Why the tasks of a finished timeline start when they do.

use std::collections::HashMap;

use super::Timeline;
use super::inputs::{ELSEWHERE, Inputs};
use crate::critical::{Ready, Schedule, Span, Step, Wait};
use crate::problem::{Booking, Run};

impl Timeline<'_> {
    /// The critical path, as indices into `copies`: each booking with its task and its replica.
    pub(crate) fn critical_path(&self, copies: &[(usize, u32, &Booking)]) -> Vec<Step> {
        let span = |(task, _, booking): &(usize, u32, &Booking)| {
            let Booking { start, end, run: Run { cores, memory, gpus, disk, .. }, .. } = **booking;
            let holds = [cores.into(), memory, gpus.into(), disk];
            let set = self.problem.set_of(*task).first().copied();
            Span { nodes: booking.hosts().collect(), holds, start, end, set }
        };
        let spans: &Vec<Span> = &copies.iter().map(span).collect();
        let capacity = &|node| {
            let pool = self.pool(node);
            Some([pool.lanes().into(), pool.memory, pool.gpus.into(), pool.disk])
        };
        let index: HashMap<_, _> =
            copies.iter().map(|(task, replica, _)| (*task, *replica)).zip(0..).collect();
        let ready = &|copy: usize| self.readiness(copies[copy].0, copies[copy].2, &index);
        Schedule { spans, capacity, ready, lag: 0.0 }.critical_path()
    }

    /// The last of the things that `booking` needs besides room on its nodes.
    fn readiness(
        &self,
        task: usize,
        booking: &Booking,
        index: &HashMap<(usize, u32), usize>,
    ) -> Ready {
        let (problem, zone) = (self.problem, self.pool(booking.node).zone);
        let parents = problem.inputs(task).flat_map(|edge| {
            self.copies(edge.task).zip(0..).map(move |(copy, replica)| {
                let mut input = Inputs::default();
                input.add(copy, self.pool(copy.node).zone, edge.bytes.0 as f64, edge.streamed);
                let latest = input.latest(problem, zone);
                let on = |node| input.ready(problem, latest, node, &booking.run);
                // The search for several hosts counts on none of them holding the data.
                let afar = Some(on(ELSEWHERE))
                    .filter(|at| !booking.others.is_empty() && *at <= booking.start);
                Ready {
                    at: afar.unwrap_or_else(|| on(booking.node)),
                    waits_for: if edge.streamed { Wait::Stream } else { Wait::Parent },
                    after: index.get(&(edge.task, replica)).copied(),
                }
            })
        });
        let (arrival, queue) = (problem.arrival(task), booking.run.wait);
        let opens = booking.hosts().map(|node| problem.free_from[node]).fold(0.0, f64::max);
        let outset = Ready { at: queue, ..Ready::default() };
        let times = [(arrival + queue, Wait::Arrival), (opens, Wait::Slot)];
        let times = times.map(|(at, waits_for)| Ready { at, waits_for, after: None });
        let data = parents.reduce(Ready::or_later).unwrap_or(outset);
        times.into_iter().fold(data, Ready::or_later)
    }
}
