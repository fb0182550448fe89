//! The one simulator. Policies choose an order and places; this sets every time.

mod calendar;
mod causes;
mod inputs;
mod window;

use crate::problem::{Booking, Pool, Problem, Run, Way};
use calendar::Calendar;
use inputs::{ELSEWHERE, Inputs, Latest};

/// A task for which no slot has room left.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stuck(pub(crate) usize);

/// What [`Timeline::rewind`] goes back to.
pub(crate) struct Mark {
    calendars: Vec<Calendar>,
    booked: usize,
    makespan: f64,
}

/// A plan in the making. Tasks are added parents first, each into the first opening that fits.
///
/// Tasks that start together are placed and booked with the first of them that is taken up. Each of
/// the others is then offered only the place that it has, and booking it again changes nothing.
#[derive(Clone)]
pub(crate) struct Timeline<'p> {
    pub(crate) problem: &'p Problem<'p>,
    /// By task.
    pub(crate) bookings: Vec<Booking>,
    /// The further copies of each task; empty until there is one.
    pub(crate) replicas: Vec<Vec<Booking>>,
    /// The open tasks in the order in which they were added.
    pub(crate) order: Vec<usize>,
    pub(crate) makespan: f64,
    calendars: Vec<Calendar>,
    shortest_task: f64,
    /// Where in `order` each member of a set was put last. Empty if there is no set.
    positions: Vec<usize>,
    /// The task being placed, whether it is in a set, the time before which it is not to start, and its data.
    task: usize,
    has_partners: bool,
    now: f64,
    inputs: Inputs,
}

impl<'p> Timeline<'p> {
    pub(crate) fn new(problem: &'p Problem<'p>) -> Self {
        let shortest = problem.open.iter().map(|task| problem.stats[*task].shortest);
        let calendar = |(pool, from): (&usize, &f64)| Calendar::new(&problem.pools[*pool], *from);
        let tasks = problem.workflow.tasks.len();
        let mut timeline = Self {
            problem,
            bookings: vec![Booking::default(); tasks],
            replicas: Vec::new(),
            order: Vec::with_capacity(problem.open.len()),
            makespan: 0.0,
            calendars: problem.pool_of.iter().zip(&problem.free_from).map(calendar).collect(),
            shortest_task: shortest.fold(f64::INFINITY, f64::min),
            positions: vec![0; if problem.sets().is_empty() { 0 } else { tasks }],
            task: 0,
            has_partners: false,
            now: 0.0,
            inputs: Inputs::default(),
        };
        for (task, booking) in &problem.started {
            if booking.end > 0.0 {
                let run = Run { cores: booking.run.cores.max(1), ..booking.run };
                timeline.occupy(&Booking { start: 0.0, run, ..booking.clone() });
            }
            timeline.bookings[*task] = booking.clone();
        }
        timeline
    }

    /// A state to come back to.
    pub(crate) fn mark(&self) -> Mark {
        Mark {
            calendars: self.calendars.clone(),
            booked: self.order.len(),
            makespan: self.makespan,
        }
    }

    /// Takes out the tasks that were booked since `mark`, none of which has replicas.
    pub(crate) fn rewind(&mut self, mark: &Mark) {
        let (since, calendars) = (&self.order[mark.booked..], &mut self.calendars);
        let restore = |node: usize| calendars[node].copy_from(&mark.calendars[node]);
        if since.len() < mark.calendars.len() {
            since.iter().flat_map(|task| self.bookings[*task].hosts()).for_each(restore);
        } else {
            (0..mark.calendars.len()).for_each(restore);
        }
        self.order.truncate(mark.booked);
        self.makespan = mark.makespan;
    }

    /// Turns to `task`, whose parents are booked and which is not to start before `now`.
    pub(crate) fn take_up(&mut self, task: usize, now: f64) {
        (self.task, self.now) = (task, now);
        self.has_partners = !self.problem.set_of(task).is_empty();
        self.inputs.gather(self.problem, &self.bookings, &self.replicas, task, now);
    }

    /// Whether `task` is a member of a set, and has its place.
    #[inline(always)]
    pub(crate) fn is_booked(&self, task: usize) -> bool {
        let position = self.positions.get(task).filter(|_| !self.problem.set_of(task).is_empty());
        position.is_some_and(|position| self.order.get(*position) == Some(&task))
    }

    /// The place where the present task ends first.
    pub(crate) fn soonest(&self) -> Result<Booking, Stuck> {
        self.best(&[], |_, _, _| Some(0.0))
    }

    /// The place, off the nodes to `avoid`, with the least sum of end and `surcharge`. No
    /// surcharge rules a way out of a pool.
    #[inline]
    pub(crate) fn best(
        &self,
        avoid: &[usize],
        surcharge: impl Fn(&Way, &Pool, &Run) -> Option<f64>,
    ) -> Result<Booking, Stuck> {
        self.best_among(&self.problem.pools, avoid, surcharge)
    }

    /// The same in one of `pools`, which follow each other in the problem.
    #[inline]
    pub(crate) fn best_among(
        &self,
        pools: &[Pool],
        avoid: &[usize],
        surcharge: impl Fn(&Way, &Pool, &Run) -> Option<f64>,
    ) -> Result<Booking, Stuck> {
        let problem = self.problem;
        if self.has_partners {
            let of_way = |task, way: usize, pool: &Pool, run: &Run| {
                surcharge(&problem.ways(task)[way], pool, run)
            };
            return self.window(pools, avoid, &of_way);
        }
        let (mut best, mut least) = (None, f64::INFINITY);
        let mut latest = self.inputs.latest(problem, pools[0].zone);
        for (index, way) in problem.ways(self.task).iter().enumerate() {
            for pool in pools {
                let Some(run) = problem.run(way, pool) else { continue };
                let Some(extra) = surcharge(way, pool, &run) else { continue };
                if pool.zone != latest.zone {
                    latest = self.inputs.latest(problem, pool.zone);
                }
                let found =
                    self.before(least - extra - run.seconds, way, pool, &run, latest, avoid);
                if let Some(booking) = found.filter(|booking| booking.end + extra < least) {
                    least = booking.end + extra;
                    best = Some(Booking { way: index, ..booking });
                }
            }
        }
        best.ok_or(Stuck(self.task))
    }

    /// The present task in the given way, on the nodes of `pool` that have room first.
    pub(crate) fn within(&self, index: usize, pool: &Pool) -> Result<Booking, Stuck> {
        if self.has_partners {
            return self.window_within(index, pool);
        }
        self.sooner(f64::INFINITY, index, pool).ok_or(Stuck(self.task))
    }

    /// The same for a task without partners, if it then starts before `cutoff`.
    #[inline(always)]
    pub(crate) fn sooner(&self, cutoff: f64, index: usize, pool: &Pool) -> Option<Booking> {
        let way = &self.problem.ways(self.task)[index];
        let run = self.problem.run(way, pool)?;
        let latest = self.inputs.latest(self.problem, pool.zone);
        let found = self.before(cutoff, way, pool, &run, latest, &[]);
        found.map(|booking| Booking { way: index, ..booking })
    }

    /// The first place in `pool` that starts before `cutoff`.
    #[inline(always)]
    fn before(
        &self,
        cutoff: f64,
        way: &Way,
        pool: &Pool,
        run: &Run,
        latest: Latest,
        avoid: &[usize],
    ) -> Option<Booking> {
        if way.hosts == 1 {
            return self.one_host(pool, run, latest, avoid, cutoff);
        }
        let ready = self.inputs.ready(self.problem, latest, ELSEWHERE, run);
        let gang = (ready < cutoff).then(|| self.gang(pool, way.hosts, run, ready, avoid))?;
        gang.filter(|gang| gang.start < cutoff)
    }

    #[inline(always)]
    fn one_host(
        &self,
        pool: &Pool,
        run: &Run,
        latest: Latest,
        avoid: &[usize],
        mut cutoff: f64,
    ) -> Option<Booking> {
        let mut best = None;
        for node in pool.nodes.clone() {
            let ready = self.inputs.ready(self.problem, latest, node, run);
            if ready < cutoff {
                let start = self.calendars[node].earliest(ready, run, cutoff);
                if start < cutoff && !avoid.contains(&node) {
                    (best, cutoff) = (Some(node), start);
                }
            }
        }
        let (start, end) = (cutoff, cutoff + run.seconds);
        best.map(|node| Booking { node, start, end, run: *run, ..Booking::default() })
    }

    /// The first time from `ready` on at which `hosts` nodes of `pool` have room for `run`.
    pub(crate) fn gang(
        &self,
        pool: &Pool,
        hosts: u32,
        run: &Run,
        ready: f64,
        avoid: &[usize],
    ) -> Option<Booking> {
        let usable = pool.nodes.clone().filter(|node| !avoid.contains(node));
        let mut starts: Vec<(f64, usize)> = usable.map(|node| (f64::MIN, node)).collect();
        let (hosts, mut start) = (hosts as usize, ready);
        while start.is_finite() && hosts <= starts.len() {
            for (time, node) in starts.iter_mut().filter(|(time, _)| *time < start) {
                *time = self.earliest(*node, start, run);
            }
            let by_time =
                |a: &(f64, usize), b: &(f64, usize)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
            let last = starts.select_nth_unstable_by(hosts - 1, by_time).1.0;
            if last == start {
                let mut others: Vec<usize> =
                    starts[..hosts].iter().map(|(_, node)| *node).collect();
                others.sort_unstable();
                let node = others.remove(0);
                return Some(Booking {
                    way: 0,
                    node,
                    others,
                    start,
                    end: start + run.seconds,
                    run: *run,
                    partners: Vec::new(),
                });
            }
            start = last;
        }
        None
    }

    /// The first time from `ready` on at which `node` has room for `run`; infinite if never.
    pub(crate) fn earliest(&self, node: usize, ready: f64, run: &Run) -> f64 {
        self.calendars[node].earliest(ready, run, f64::INFINITY)
    }

    /// The present task in the given way on the given hosts, all of one pool, as early as can be.
    /// For a task with partners, only the way and the pool count.
    pub(crate) fn on(&self, way: usize, node: usize, others: &[usize]) -> Result<Booking, Stuck> {
        let problem = self.problem;
        let pool = &problem.pools[problem.pool_of[node]];
        if self.has_partners {
            let place = (way, problem.pool_of[node]);
            return self.window_at(&|task| (task == self.task).then_some(place));
        }
        let run = problem.run(&problem.ways(self.task)[way], pool).ok_or(Stuck(self.task))?;
        let mut start = self.ready(node, &run);
        while start.is_finite() {
            let first = self.earliest(node, start, &run);
            let all = others.iter().fold(first, |time, node| self.earliest(*node, time, &run));
            if all.is_finite() && (all == start || others.is_empty()) {
                let (others, start, end) = (others.to_vec(), all, all + run.seconds);
                return Ok(Booking { way, node, others, start, end, run, partners: Vec::new() });
            }
            start = all;
        }
        Err(Stuck(self.task))
    }

    /// When the present task's data and its turn in the queue let `run` start on `node`.
    pub(crate) fn ready(&self, node: usize, run: &Run) -> f64 {
        let latest = self.inputs.latest(self.problem, self.pool(node).zone);
        self.inputs.ready(self.problem, latest, node, run)
    }

    /// Books the present task, and the partners that come with its booking.
    pub(crate) fn book(&mut self, booking: Booking) {
        if self.has_partners { self.book_set(booking) } else { self.enter(self.task, booking) }
    }

    #[cold]
    fn book_set(&mut self, mut booking: Booking) {
        let partners = std::mem::take(&mut booking.partners);
        for (task, booking) in [(self.task, booking)].into_iter().chain(partners) {
            if !self.is_booked(task) {
                self.positions[task] = self.order.len();
                self.enter(task, booking);
            }
        }
    }

    #[inline(always)]
    fn enter(&mut self, task: usize, booking: Booking) {
        self.occupy(&booking);
        self.order.push(task);
        self.bookings[task] = booking;
    }

    /// Books one more copy of the present task.
    pub(crate) fn book_replica(&mut self, booking: Booking) {
        self.occupy(&booking);
        self.replicas.resize(self.bookings.len(), Vec::new());
        self.replicas[self.task].push(booking);
    }

    fn occupy(&mut self, booking: &Booking) {
        for node in booking.hosts() {
            self.calendars[node].book(booking.start, booking.end, &booking.run, self.shortest_task);
        }
        self.makespan = self.makespan.max(booking.end);
    }

    pub(crate) fn pool(&self, node: usize) -> &'p Pool {
        &self.problem.pools[self.problem.pool_of[node]]
    }

    /// Every copy of an open task: the first, then its replicas.
    pub(crate) fn copies(&self, task: usize) -> impl Iterator<Item = &Booking> {
        [&self.bookings[task]].into_iter().chain(self.replicas.get(task).into_iter().flatten())
    }

    /// Every copy of every open task.
    pub(crate) fn all_copies(&self) -> impl Iterator<Item = &Booking> {
        self.order.iter().flat_map(|task| self.copies(*task))
    }

    /// The open tasks by start time, and still parents first.
    pub(crate) fn by_start(&self) -> Vec<usize> {
        let mut order = self.order.clone();
        order.sort_by(|a, b| self.bookings[*a].start.total_cmp(&self.bookings[*b].start));
        order
    }
}
