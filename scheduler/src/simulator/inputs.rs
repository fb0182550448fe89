//! When a task's data can be at a node.

use crate::problem::{Booking, Problem, Run};

/// The data of one task, from every copy of every parent.
#[derive(Clone, Debug, Default)]
pub(super) struct Inputs {
    arrival: f64,
    whole: Vec<Input>,
    streams: Vec<Input>,
}

#[derive(Clone, Copy, Debug)]
struct Input {
    node: usize,
    zone: usize,
    start: f64,
    end: f64,
    bytes: f64,
}

/// When the last whole input reaches a zone, and the node that it comes from. That time holds for
/// every other node of the zone, so a task with many parents is not summed up for each.
#[derive(Clone, Copy, Debug)]
pub(super) struct Latest {
    pub(super) zone: usize,
    time: f64,
    from: usize,
}

/// Stands for a node that holds none of the inputs.
pub(super) const ELSEWHERE: usize = usize::MAX;

impl Inputs {
    /// Becomes the data of `task`, which is not to start before `now`.
    #[inline(always)]
    pub(super) fn gather(
        &mut self,
        problem: &Problem<'_>,
        bookings: &[Booking],
        replicas: &[Vec<Booking>],
        task: usize,
        now: f64,
    ) {
        self.arrival = problem.arrival(task).max(now);
        self.whole.clear();
        self.streams.clear();
        for edge in problem.inputs(task) {
            // Any copy may be the one that survives, so a child allows for them all.
            let replicas = replicas.get(edge.task).into_iter().flatten();
            for copy in [&bookings[edge.task]].into_iter().chain(replicas) {
                let zone = problem.pools[problem.pool_of[copy.node]].zone;
                self.add(copy, zone, edge.bytes.0 as f64, edge.streamed);
            }
        }
    }

    pub(super) fn add(&mut self, parent: &Booking, zone: usize, bytes: f64, streamed: bool) {
        let input = Input { node: parent.node, zone, start: parent.start, end: parent.end, bytes };
        if streamed { self.streams.push(input) } else { self.whole.push(input) }
    }

    pub(super) fn latest(&self, problem: &Problem<'_>, zone: usize) -> Latest {
        self.latest_on(problem, zone, ELSEWHERE)
    }

    fn latest_on(&self, problem: &Problem<'_>, zone: usize, node: usize) -> Latest {
        let mut latest = Latest { zone, time: self.arrival, from: ELSEWHERE };
        for input in &self.whole {
            let mut time = input.end;
            if input.node != node {
                time += problem.routes.between(input.zone, zone).seconds(input.bytes);
            }
            if time > latest.time {
                (latest.time, latest.from) = (time, input.node);
            }
        }
        latest
    }

    /// The earliest that `run` can start on `node`, which is in the zone of `latest`.
    #[inline(always)]
    pub(super) fn ready(
        &self,
        problem: &Problem<'_>,
        latest: Latest,
        node: usize,
        run: &Run,
    ) -> f64 {
        if node != latest.from && self.streams.is_empty() {
            latest.time + run.wait
        } else {
            self.ready_exactly(problem, latest.zone, node, run)
        }
    }

    /// A consumer starts no sooner than its producer, and late enough not to outrun it.
    fn ready_exactly(&self, problem: &Problem<'_>, zone: usize, node: usize, run: &Run) -> f64 {
        let whole = self.latest_on(problem, zone, node).time + run.wait;
        self.streams.iter().fold(whole, |ready, stream| {
            let route = problem.routes.between(stream.zone, zone);
            let (latency, all) = match stream.node == node {
                true => (0.0, 0.0),
                false => (route.latency, route.seconds(stream.bytes)),
            };
            let last_byte = (stream.end + latency).max(stream.start + all);
            ready.max(stream.start + latency + run.wait).max(last_byte - run.seconds)
        })
    }
}
