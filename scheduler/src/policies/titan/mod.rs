//! TITAN's scheduler (Spooner and others), for moldable tasks with deadlines.
//!
//! It learns of a sub-workflow when that arrives, and guesses at the future only from the past. At
//! each arrival the tasks that have started stay, and a genetic algorithm plans the rest again.

mod chromosome;
mod evolution;
mod forecast;
mod penalty;
mod seeds;

use std::collections::HashSet;
use std::ops::Range;

use crate::problem::{Pool, Problem};
use crate::search::{self, Random};
use crate::simulator::{Mark, Stuck, Timeline};
use crate::{Options, rank};
pub(super) use chromosome::Chromosome;
use forecast::Forecast;
use penalty::Penalty;

/// The steps of the simulator for the first plan, at effort 1. Later ones get a falling share.
const WORK: f64 = 4e7;
/// Planning again takes some passes over all waiting tasks. The passes may take this many steps,
const REPLANNING_WORK: f64 = 2e8;
/// and this many more for each step of the tasks that have arrived.
const REPLANNING_PASSES: f64 = 2.0;

/// The steps that planning again spends on a task: trying it everywhere, and sorting and copying.
fn work_of(problem: &Problem<'_>, task: usize) -> f64 {
    problem.work_of(task) + 1000.0
}

pub(crate) fn titan<'p>(
    problem: &'p Problem<'p>,
    options: &Options,
) -> Result<Timeline<'p>, Stuck> {
    let mut titan = Titan::new(problem, options);
    for (now, tasks) in arrivals(problem) {
        titan.wait_until(now)?;
        let tasks = titan.receive(tasks, now, true);
        match titan.reopen() {
            Some(waiting) => titan.evolve(waiting, &tasks)?,
            None => titan.append(&tasks)?,
        }
    }
    titan.wait_until(f64::INFINITY)?;
    Ok(titan.timeline)
}

/// The open tasks in batches, by the time at which they and their ancestors are known.
fn arrivals(problem: &Problem<'_>) -> Vec<(f64, Vec<usize>)> {
    let mut known = vec![0.0; problem.workflow.tasks.len()];
    for &task in &problem.open {
        let parents = problem.parents(task).iter().map(|edge| known[edge.task]);
        known[task] = parents.fold(problem.arrival_of_set(task), f64::max);
    }
    let mut order = by_depth(problem);
    order.sort_by(|a, b| known[*a].total_cmp(&known[*b]));
    let batches = order.chunk_by(|a, b| known[*a] == known[*b]);
    batches.map(|batch| (known[batch[0]], batch.to_vec())).collect()
}

/// The open tasks, parents first, in an order that their descendants have no bearing on.
pub(super) fn by_depth(problem: &Problem<'_>) -> Vec<usize> {
    let mut depths = vec![0; problem.workflow.tasks.len()];
    for &task in &problem.open {
        let parents = problem.parents(task).iter().map(|edge| depths[edge.task] + 1);
        depths[task] = parents.max().unwrap_or(0);
    }
    let mut order = problem.open.clone();
    order.sort_unstable_by_key(|task| (depths[*task], *task));
    order
}

/// The scheduler, as time goes by.
pub(super) struct Titan<'p> {
    /// All tasks that it has received, as they have started or are planned.
    pub(super) timeline: Timeline<'p>,
    /// The timeline with only the tasks that had started at the last plan, and their number.
    started: Mark,
    settled: usize,
    pub(super) now: f64,
    /// For each group, the pools that its tasks are confined to.
    pub(super) sites: Vec<Range<usize>>,
    forecast: Forecast,
    penalty: Penalty,
    /// Of the tasks that it has received; the others' are NaN.
    ranks: Vec<f64>,
    random: Random,
    effort: f64,
    /// The plans made so far, and the steps left for passes over waiting tasks.
    plans: f64,
    allowance: f64,
    /// The steps of one pass over the tasks that were waiting at the last plan, or came since.
    backlog: f64,
}

impl<'p> Titan<'p> {
    pub(super) fn new(problem: &'p Problem<'p>, options: &Options) -> Self {
        let timeline = Timeline::new(problem);
        Self {
            started: timeline.mark(),
            settled: 0,
            timeline,
            now: 0.0,
            sites: vec![0..problem.pools.len(); problem.workflow.groups.len().max(1)],
            forecast: Forecast::new(problem),
            penalty: Penalty::new(problem, options.weights),
            ranks: vec![f64::NAN; problem.workflow.tasks.len()],
            random: search::random(options, 0),
            effort: options.effort,
            plans: 0.0,
            allowance: REPLANNING_WORK,
            backlog: 0.0,
        }
    }

    fn pools(&self, task: usize) -> &'p [Pool] {
        let problem = self.timeline.problem;
        &problem.pools[self.sites[problem.workflow.tasks[task].group].clone()]
    }

    /// Nothing arrives before `time`. If that shows that no more is likely to come, the waiting tasks
    /// are planned again, to end soon. Returns whether they were.
    pub(super) fn wait_until(&mut self, time: f64) -> Result<bool, Stuck> {
        let Some(quiet) = self.forecast.gives_up_before(time) else { return Ok(false) };
        (self.now, self.penalty.expected_load) = (quiet.max(self.now), None);
        let Some(waiting) = self.reopen() else { return Ok(false) };
        self.evolve(waiting, &[]).map(|()| true)
    }

    /// Learns of `tasks`, which are parents first, and returns them by falling rank. They are
    /// `submitted` now, or else were only waiting for others to end.
    pub(super) fn receive(
        &mut self,
        mut tasks: Vec<usize>,
        now: f64,
        submitted: bool,
    ) -> Vec<usize> {
        let problem = self.timeline.problem;
        self.now = now;
        self.penalty.learn(problem, &tasks);
        if submitted {
            self.forecast.note(now, tasks.iter().map(|task| problem.stats[*task].least_work).sum());
            self.penalty.expected_load = self.forecast.load();
        }
        let work: f64 = tasks.iter().map(|task| work_of(problem, *task)).sum();
        self.backlog += work;
        self.allowance += REPLANNING_PASSES * work;
        rank::update(problem, &tasks, 1.0, &mut self.ranks);
        tasks.sort_by(|a, b| self.ranks[*b].total_cmp(&self.ranks[*a]));
        tasks
    }

    /// Takes the tasks that have not started out of the timeline, and returns their plan. None, with
    /// nothing changed, if it is too soon to spend that work again.
    pub(super) fn reopen(&mut self) -> Option<Chromosome> {
        let problem = self.timeline.problem;
        let work = self.backlog + self.copying_work();
        // Enough is kept for the plan that follows the last arrival.
        let kept = if self.penalty.expected_load.is_some() { work } else { 0.0 };
        if work + kept > self.allowance {
            return None;
        }
        self.allowance -= work;
        // A job that is in its queue has started, as far as the scheduler is concerned.
        let is_sent = |task: &usize| {
            let booking = &self.timeline.bookings[*task];
            booking.start < self.now + booking.run.wait || booking.end <= self.now
        };
        let mut held = HashSet::new();
        let (waiting, started): (Vec<usize>, Vec<usize>) =
            self.planned().iter().partition(|task| {
                let waits = !is_sent(task)
                    || !problem.set_of(**task).iter().all(is_sent)
                    || problem.parents(**task).iter().any(|edge| held.contains(&edge.task));
                waits && held.insert(**task)
            });
        let plan = Chromosome::of(&self.timeline, &waiting);
        self.timeline.rewind(&self.started);
        for task in started {
            let booking = self.timeline.bookings[task].clone();
            self.backlog -= work_of(problem, task);
            self.penalty.settle(problem.workflow.tasks[task].group, booking.end);
            self.timeline.take_up(task, self.now);
            self.timeline.book(booking);
        }
        (self.started, self.settled) = (self.timeline.mark(), self.timeline.order.len());
        Some(plan)
    }

    /// The steps that it takes to try something out on a copy of the calendars.
    fn copying_work(&self) -> f64 {
        (self.timeline.problem.pool_of.len() + self.timeline.order.len()) as f64
    }

    /// Counts so many copies of the calendars against the allowance for planning again.
    pub(super) fn charge_for_copies(&mut self, copies: usize) {
        self.allowance -= copies as f64 * self.copying_work();
    }

    /// Goes back to the timeline as [`Self::reopen`] left it.
    pub(super) fn rewind(&mut self) {
        self.timeline.rewind(&self.started);
    }

    /// The tasks that had not started at the last plan, or came since, in the order of their booking.
    pub(super) fn planned(&self) -> &[usize] {
        &self.timeline.order[self.settled..]
    }

    /// The penalty of the timeline as it is.
    pub(super) fn penalty(&mut self) -> f64 {
        self.penalty.of(&self.timeline, &self.timeline.order[self.settled..], self.now)
    }

    /// Adds `tasks` to the plan, and moves no other.
    fn append(&mut self, tasks: &[usize]) -> Result<(), Stuck> {
        self.list(tasks.iter().copied(), 1.0).map(drop)
    }

    /// The children to breed for a plan of `tasks`. The first plan gets all of [`WORK`], the first
    /// hundred at least a fiftieth each, and the share then falls so fast that the sum is
    /// bounded. A plan that is expected to be the last gets more.
    fn offspring(&mut self, tasks: &[usize]) -> usize {
        let (problem, count) = (self.timeline.problem, tasks.len() as f64);
        self.plans += 1.0;
        let square = self.plans * self.plans;
        let parts = square.min(50.0).max(square / 200.0);
        let boost = if self.penalty.expected_load.is_none() { 4.0 } else { 1.0 };
        let share = WORK / (parts / boost).max(1.0);
        let per_task = 8.0 + problem.pool_of.len() as f64 / problem.pools.len() as f64;
        let members = tasks.iter().filter(|task| !problem.set_of(**task).is_empty());
        let each = per_task * count + members.map(|task| problem.work_of(*task)).sum::<f64>();
        (self.effort * (share / each).min(400.0 * count * count)) as usize
    }
}
