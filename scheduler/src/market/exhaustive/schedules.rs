//! Whether some tasks can all end in time, by trying every order of their starts and every place.

use std::collections::HashSet;

use crate::market::bids::Bids;
use crate::market::layout::Layout;
use crate::problem::{Booking, Pool};
use crate::simulator::Timeline;

/// A set of tasks, as bits that stand for the entries of [`Schedules::tasks`].
pub(super) type Tasks = u64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    InTime,
    Late,
    Unknown,
}

pub(super) struct Schedules<'s, 'p> {
    bids: &'s Bids<'p>,
    /// Parents first.
    tasks: Vec<usize>,
    parents: Vec<Tasks>,
    children: Vec<Tasks>,
    /// Whether it makes no difference where and how long ago a parent ended.
    is_memoryless: bool,
    /// Whether every place that could matter is tried, so that a failure is a proof.
    is_complete: bool,
    /// The states from which no schedule ends in time.
    dead_ends: HashSet<Vec<u64>>,
    steps: usize,
}

/// The search for one set's schedule.
struct Attempt<'p> {
    timeline: Timeline<'p>,
    all: Tasks,
    /// The members, by when each must end for itself and its descendants to be in time.
    due: Vec<(usize, f64)>,
    /// The search gives up when it has this few steps left.
    reserve: usize,
}

fn members(set: Tasks) -> impl DoubleEndedIterator<Item = usize> + Clone {
    (0..(Tasks::BITS - set.leading_zeros()) as usize).filter(move |index| set >> index & 1 == 1)
}

impl<'s, 'p> Schedules<'s, 'p> {
    /// Nothing if there are too many tasks, some have started, or some start together.
    pub(super) fn new(bids: &'s Bids<'p>, mut tasks: Vec<usize>, steps: usize) -> Option<Self> {
        let problem = bids.problem;
        tasks.sort_unstable_by_key(|task| bids.position[*task]);
        tasks.dedup();
        let is_alone = |task: &usize| problem.workflow.tasks[*task].together.is_none();
        let is_small = tasks.len() <= Tasks::BITS as usize && problem.started.is_empty();
        (is_small && tasks.iter().all(is_alone)).then_some(())?;
        let (parents, children, dead_ends) = Default::default();
        let mut schedules = Self {
            bids,
            tasks,
            parents,
            children,
            is_memoryless: false,
            is_complete: false,
            dead_ends,
            steps,
        };
        let tasks = &schedules.tasks;
        let sets = |edges: &[ecost_workflow::Edge]| {
            schedules.set(&Vec::from_iter(edges.iter().map(|edge| edge.task)))
        };
        let parents = tasks.iter().map(|task| sets(problem.parents(*task))).collect();
        let children = tasks.iter().map(|task| sets(&problem.children[*task])).collect();
        let edges = || tasks.iter().flat_map(|task| problem.parents(*task));
        let bytes = edges().map(|edge| edge.bytes.0).max().unwrap_or(0) as f64;
        let is_prompt = |from: &Pool| {
            let is_free =
                |to: &Pool| problem.routes.between(from.zone, to.zone).seconds(bytes) == 0.0;
            !from.queued && from.wait == 0.0 && problem.pools.iter().all(is_free)
        };
        let is_memoryless = edges().next().is_none()
            || problem.pools.len() <= 64 && problem.pools.iter().all(is_prompt);
        (schedules.parents, schedules.children, schedules.is_memoryless) =
            (parents, children, is_memoryless);
        // Not tried: every set of hosts for a parallel task, and an instant on a node that is full.
        let mut ways = schedules.tasks.iter().flat_map(|task| problem.ways(*task));
        let is_complete = ways.all(|way| {
            let mut runs =
                problem.pools.iter().filter_map(|pool| Some((pool, problem.run(way, pool)?)));
            runs.all(|(pool, run)| {
                (way.hosts == 1
                    || schedules.are_alike(pool)
                    || way.hosts == pool.alive && is_memoryless)
                    && (run.seconds > 0.0 || pool.lanes() == 1)
            })
        });
        Some(Self { is_complete, ..schedules })
    }

    pub(super) fn set(&self, tasks: &[usize]) -> Tasks {
        let indices =
            tasks.iter().filter_map(|task| self.tasks.iter().position(|known| known == task));
        indices.fold(0, |set, index| set | 1 << index)
    }

    /// Takes steps from the budget, and says whether any are left.
    pub(super) fn spend(&mut self, steps: usize) -> bool {
        self.steps = self.steps.saturating_sub(steps);
        self.steps > 0
    }

    /// Whether the nodes of `pool` that come free first are as good as any.
    fn are_alike(&self, pool: &Pool) -> bool {
        pool.alive == 1 || pool.lanes() == 1 && self.is_memoryless
    }

    /// The verdict within so many steps, and the layout if the tasks are in time.
    pub(super) fn decide(&mut self, all: Tasks, steps: usize) -> (Verdict, Option<Layout<'p>>) {
        let (bids, mut latest) = (self.bids, vec![0.0; self.tasks.len()]);
        for index in members(all).rev() {
            let task = self.tasks[index];
            let for_child = |child: usize| {
                let mut edges = bids.problem.parents(self.tasks[child]).iter();
                match edges.any(|edge| edge.task == task && edge.streamed) {
                    true => latest[child],
                    false => latest[child] - bids.problem.stats[self.tasks[child]].shortest,
                }
            };
            latest[index] = members(self.children[index] & all)
                .map(for_child)
                .fold(bids.deadline[task], f64::min);
        }
        let mut due: Vec<_> = members(all).map(|index| (index, latest[index])).collect();
        due.sort_by(|a, b| a.1.total_cmp(&b.1));
        let (mut layout, reserve) = (Layout::new(bids), self.steps.saturating_sub(steps));
        self.spend(20 + layout.booked.len() + bids.problem.pool_of.len());
        let mut attempt = Attempt { timeline: layout.timeline, all, due, reserve };
        match self.extend(&mut attempt, all, 0.0) {
            Verdict::InTime => {
                layout.timeline = attempt.timeline;
                layout.note(
                    bids,
                    &Vec::from_iter(members(all).map(|index| self.tasks[index])),
                    true,
                );
                (Verdict::InTime, Some(layout))
            }
            Verdict::Late if self.is_complete || self.is_overloaded(&attempt, all, 0.0) => {
                (Verdict::Late, None)
            }
            _ => (Verdict::Unknown, None),
        }
    }

    /// Books the tasks that are `left`, none before `now`.
    fn extend(&mut self, attempt: &mut Attempt<'p>, left: Tasks, now: f64) -> Verdict {
        if left == 0 {
            return Verdict::InTime;
        }
        let (problem, count) = (self.bids.problem, attempt.due.len());
        self.spend(10 + count * problem.pools.len());
        if self.is_overloaded(attempt, left, now) {
            return Verdict::Late;
        }
        let state = self.state(attempt, left, now);
        if self.dead_ends.contains(&state) {
            return Verdict::Late;
        }
        if self.steps <= attempt.reserve {
            return Verdict::Unknown;
        }
        let (moves, mark) = (self.moves(attempt, left, now), attempt.timeline.mark());
        for (index, booking) in moves {
            let start = booking.start.max(now);
            attempt.timeline.take_up(self.tasks[index], now);
            attempt.timeline.book(booking);
            match self.extend(attempt, left & !(1 << index), start) {
                Verdict::Late => attempt.timeline.rewind(&mark),
                verdict => return verdict,
            }
        }
        self.dead_ends.insert(state);
        Verdict::Late
    }

    /// The tasks that are booked and still matter: they run after `now`, or a child waits for them.
    fn current<'a>(
        &'a self,
        attempt: &'a Attempt<'p>,
        left: Tasks,
        now: f64,
    ) -> impl Iterator<Item = (usize, &'a Booking)> + Clone {
        let booked = members(attempt.all & !left)
            .map(|index| (index, &attempt.timeline.bookings[self.tasks[index]]));
        booked.filter(move |(index, booking)| {
            booking.end > now || !self.is_memoryless && self.children[*index] & left != 0
        })
    }

    /// All that the rest of the schedule depends on.
    fn state(&self, attempt: &Attempt<'p>, left: Tasks, now: f64) -> Vec<u64> {
        let problem = self.bids.problem;
        let entry = |(index, booking): (usize, &Booking)| {
            let pool = &problem.pools[problem.pool_of[booking.node]];
            let place = if self.are_alike(pool) { pool.nodes.start } else { booking.node };
            let parent = if self.children[index] & left == 0 {
                [0; 2]
            } else {
                [1 + index as u64, booking.start.to_bits()]
            };
            let (run, hosts) = (booking.run, booking.others.len() as u64);
            let share = u64::from(run.cores) << 32 | u64::from(run.gpus);
            [
                place as u64,
                hosts,
                booking.end.to_bits(),
                share,
                run.memory,
                run.disk,
                parent[0],
                parent[1],
            ]
        };
        let mut entries: Vec<_> = self.current(attempt, left, now).map(entry).collect();
        entries.sort_unstable();
        [&[left, now.to_bits()], entries.as_flattened()].concat()
    }

    /// Whether the work that is due by some time exceeds what the nodes can still do by then.
    fn is_overloaded(&self, attempt: &Attempt<'p>, left: Tasks, now: f64) -> bool {
        let power = |(_, booking): (usize, &Booking)| {
            let cores = f64::from(booking.run.cores) * (1 + booking.others.len()) as f64;
            (booking.end, cores * attempt.timeline.pool(booking.node).speed)
        };
        let (running, mut work): (Vec<_>, _) =
            (self.current(attempt, left, now).map(power).collect(), 0.0);
        attempt.due.iter().filter(|(index, _)| left >> index & 1 == 1).any(|&(index, due)| {
            work += self.bids.problem.stats[self.tasks[index]].least_work;
            let taken: f64 =
                running.iter().map(|(end, power)| (end.min(due) - now).max(0.0) * power).sum();
            work + taken > self.bids.capacity(now, due) * (1.0 + 1e-12)
        })
    }

    /// What may start next and where, the likeliest first. Nothing if some task is late already.
    fn moves(&mut self, attempt: &mut Attempt<'p>, left: Tasks, now: f64) -> Vec<(usize, Booking)> {
        let problem = self.bids.problem;
        let used: Vec<usize> =
            self.current(attempt, left, now).flat_map(|(_, b)| b.hosts()).collect();
        let (mut moves, timeline) = (Vec::new(), &mut attempt.timeline);
        for &(index, due) in attempt.due.iter().filter(|(index, _)| left >> index & 1 == 1) {
            let (task, before) = (self.tasks[index], moves.len());
            if self.parents[index] & left != 0 {
                continue;
            }
            self.spend(problem.ways(task).len() * (4 + problem.pool_of.len()));
            for (number, way) in problem.ways(task).iter().enumerate() {
                for pool in &problem.pools {
                    let Some(run) = problem.run(way, pool) else { continue };
                    timeline.take_up(task, now - run.wait);
                    let in_time =
                        |booking: Booking| (booking.end <= due).then_some((index, booking));
                    if way.hosts > 1 || self.are_alike(pool) {
                        moves.extend(timeline.within(number, pool).ok().and_then(in_time));
                        continue;
                    }
                    let alive =
                        pool.nodes.clone().filter(|node| problem.free_from[*node].is_finite());
                    let idle = alive.clone().find(|node| !used.contains(node));
                    for node in alive.filter(|node| used.contains(node) || Some(*node) == idle) {
                        moves.extend(timeline.on(number, node, &[]).ok().and_then(in_time));
                    }
                }
            }
            if moves.len() == before {
                return Vec::new();
            }
        }
        // A task that could end before another starts may as well go first, if its place is all one.
        let unbound = moves
            .iter()
            .filter(|(index, _)| self.is_memoryless || self.children[*index] & left == 0);
        if let Some((first, end)) =
            unbound.map(|(index, b)| (*index, b.end)).min_by(|a, b| a.1.total_cmp(&b.1))
        {
            moves.retain(|(index, booking)| *index == first || booking.start < end);
        }
        moves.sort_by(|a, b| a.1.start.total_cmp(&b.1.start));
        moves
    }
}
