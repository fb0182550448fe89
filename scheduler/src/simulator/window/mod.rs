//! The common window of tasks that start together.
//!
//! The search goes forward in time, and at each moment tries to pack the members into the room that
//! there is. Whatever it was refused tells it the next moment at which the answer may differ.

mod matching;
mod packing;
#[cfg(test)]
mod tests;

use super::inputs::{ELSEWHERE, Inputs, Latest};
use super::{Stuck, Timeline};
use crate::problem::{Booking, Pool, Run};

/// The steps that a search may spend on a better window than its first, besides a few passes over
/// all places.
const IMPROVING_WORK: usize = 100_000;
/// After this many steps without a window, the search strides ahead instead of trying each moment.
const PATIENCE: usize = 2_000_000;

/// A way of one member in one pool.
struct Choice<'p> {
    way: usize,
    pool: &'p Pool,
    hosts: usize,
    run: Run,
    surcharge: f64,
    latest: Latest,
}

struct Member<'p> {
    task: usize,
    inputs: Inputs,
    /// The best first.
    choices: Vec<Choice<'p>>,
    /// The longest chain of partners' streams that ends in it.
    depth: usize,
}

impl Member<'_> {
    fn places(&self) -> usize {
        self.choices.iter().map(|choice| choice.pool.nodes.len()).sum()
    }

    /// Producers are placed before their consumers. Among the rest, those with the fewest places
    /// come first, and then the largest.
    fn turn(&self) -> impl Ord + use<> {
        let size = self.choices.first().map(|Choice { hosts, run, .. }| {
            (*hosts, run.cores, run.gpus, run.memory, run.seconds.to_bits())
        });
        (self.depth, self.places(), std::cmp::Reverse(size))
    }
}

struct Search<'s> {
    timeline: &'s Timeline<'s>,
    members: &'s [Member<'s>],
    avoid: &'s [usize],
    /// The moment being tried, and the first later one at which something that it lacked is there.
    start: f64,
    next: f64,
    /// The end plus surcharge that every member has to beat.
    limit: f64,
    /// The steps spent, and the steps of one pass over all places.
    work: usize,
    pass: usize,
    /// The bookings of the first members, each with its surcharge.
    placed: Vec<(Booking, f64)>,
    /// What those take of each node, the longest first.
    loads: Vec<Vec<Run>>,
    /// For each node, a hash of the choices that it has room for at `start`.
    suits: Vec<u64>,
}

impl Timeline<'_> {
    /// The present task with its partners in `pools`, in the window where the greatest sum of a member's end
    /// and `surcharge` is least; of several, in the first. The surcharge is asked of a task, the
    /// index of a way, a pool and a run, and none rules that choice out.
    pub(super) fn window(
        &self,
        pools: &[Pool],
        avoid: &[usize],
        surcharge: &dyn Fn(usize, usize, &Pool, &Run) -> Option<f64>,
    ) -> Result<Booking, Stuck> {
        if self.is_booked(self.task) {
            let own = &self.bookings[self.task];
            let allowed = surcharge(self.task, own.way, self.pool(own.node), &own.run);
            return allowed.map(|_| own.clone()).ok_or(Stuck(self.task));
        }
        let members = self.members(self.problem.set_of(self.task), pools, surcharge, |task| {
            let mut inputs = Inputs::default();
            inputs.gather(self.problem, &self.bookings, &self.replicas, task, self.now);
            inputs
        });
        let found = Search::new(self, &members, avoid).run(true).ok_or(Stuck(self.task))?;
        let mut partners: Vec<_> = members.iter().map(|member| member.task).zip(found).collect();
        let own = partners.iter().position(|(task, _)| *task == self.task);
        let own = partners.remove(own.ok_or(Stuck(self.task))?).1;
        Ok(Booking { partners, ..own })
    }

    /// The window in which each member has the way and the pool that `place` gives it, if any.
    pub(crate) fn window_at(
        &self,
        place: &dyn Fn(usize) -> Option<(usize, usize)>,
    ) -> Result<Booking, Stuck> {
        self.window(&self.problem.pools, &[], &|task, way, pool, _| {
            let own = (way, self.problem.pool_of[pool.nodes.start]);
            place(task).is_none_or(|wanted| wanted == own).then_some(0.0)
        })
    }

    /// The window in which the present task runs in `way` in `pool`, with the partners that fit
    /// there beside it. If there is none, they go anywhere.
    pub(super) fn window_within(&self, way: usize, pool: &Pool) -> Result<Booking, Stuck> {
        let (problem, index) = (self.problem, self.problem.pool_of[pool.nodes.start]);
        let fits = |task| problem.ways(task).iter().any(|way| problem.run(way, pool).is_some());
        let beside = self.window(&problem.pools, &[], &|task, own, other, _| {
            let is_there = other.nodes == pool.nodes;
            let allowed =
                if task == self.task { is_there && own == way } else { is_there || !fits(task) };
            allowed.then_some(0.0)
        });
        beside.or_else(|_| self.window_at(&|task| (task == self.task).then_some((way, index))))
    }

    /// Whether `set` would have a window if its data were there from the outset.
    pub(crate) fn can_ever_hold(&self, set: &[usize]) -> bool {
        let members =
            self.members(set, &self.problem.pools, &|_, _, _, _| Some(0.0), |_| Inputs::default());
        Search::new(self, &members, &[]).run(false).is_some()
    }

    /// The members of `set`, in the order in which they are packed.
    fn members<'a>(
        &self,
        set: &[usize],
        pools: &'a [Pool],
        surcharge: &dyn Fn(usize, usize, &Pool, &Run) -> Option<f64>,
        inputs: impl Fn(usize) -> Inputs,
    ) -> Vec<Member<'a>> {
        let (problem, mut members) = (self.problem, Vec::<Member<'a>>::new());
        for &task in set {
            let (inputs, mut choices) = (inputs(task), Vec::new());
            let mut latest = inputs.latest(problem, pools[0].zone);
            for pool in pools {
                if pool.zone != latest.zone {
                    latest = inputs.latest(problem, pool.zone);
                }
                choices.extend(problem.ways(task).iter().enumerate().filter_map(|(index, way)| {
                    let run = problem.run(way, pool)?;
                    let (hosts, surcharge) =
                        (way.hosts as usize, surcharge(task, index, pool, &run)?);
                    Some(Choice { way: index, pool, hosts, run, surcharge, latest })
                }));
            }
            let cost = |choice: &Choice<'_>| choice.run.seconds + choice.surcharge;
            choices.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
            let producers = members.iter().filter(|other| self.stream(other.task, task).is_some());
            let depth = producers.map(|producer| producer.depth + 1).max().unwrap_or(0);
            members.push(Member { task, inputs, choices, depth });
        }
        members.sort_by_cached_key(Member::turn);
        members
    }

    /// The bytes that one member streams to another, if it does.
    fn stream(&self, from: usize, to: usize) -> Option<f64> {
        let edges = &self.problem.workflow.tasks[to].parents;
        let index = edges.binary_search_by_key(&from, |edge| edge.task).ok()?;
        Some(edges[index].bytes.0 as f64)
    }
}

impl<'s> Search<'s> {
    fn new(timeline: &'s Timeline<'s>, members: &'s [Member<'s>], avoid: &'s [usize]) -> Self {
        let nodes = timeline.calendars.len();
        Self {
            timeline,
            members,
            avoid,
            start: 0.0,
            next: f64::INFINITY,
            limit: f64::INFINITY,
            work: 0,
            pass: members.iter().map(Member::places).sum(),
            placed: Vec::new(),
            loads: vec![Vec::new(); nodes],
            suits: vec![0; nodes],
        }
    }

    /// The members' bookings in the first window or, with `improve`, in the best.
    fn run(mut self, improve: bool) -> Option<Vec<Booking>> {
        let (mut best, mut enough, mut stride) = (None, usize::MAX, 0.0);
        // A stride could pass a slot by.
        let may_stride = self.timeline.problem.pools.iter().all(|pool| pool.closes.is_infinite());
        while self.start.is_finite() && self.work < enough {
            self.next = f64::INFINITY;
            let soonest = self.survey();
            if soonest > self.start {
                self.start = soonest;
            } else if self.pack() {
                let costs = self.placed.iter().map(|(booking, surcharge)| booking.end + surcharge);
                self.limit = costs.fold(f64::MIN, f64::max);
                best = Some(self.placed.drain(..).map(|(booking, _)| booking).collect());
                self.loads.iter_mut().for_each(Vec::clear);
                let more = if improve { IMPROVING_WORK + 16 * self.pass } else { 0 };
                enough = enough.min(self.work + more);
            } else {
                if may_stride && self.work > PATIENCE + 64 * self.pass {
                    stride = f64::max(2.0 * stride, self.next - self.start);
                }
                self.start = self.next.max(self.start + stride);
            }
        }
        best
    }

    /// Fills `suits`, and returns a moment before which there is no better window: each member
    /// needs room for itself, and all of them need enough nodes.
    fn survey(&mut self) -> f64 {
        self.suits.fill(0);
        // For each node: when it first has room for a member, and the most that it could hold.
        let mut offers = vec![(f64::INFINITY, 0); self.suits.len()];
        let (mut soonest, mut needed, mut openings) = (self.start, 0, Vec::new());
        let (members, mut number) = (self.members, 0u64);
        for member in members {
            let mut own = f64::INFINITY;
            for choice in &member.choices {
                number += 1;
                openings.clear();
                for node in choice.pool.nodes.clone() {
                    let opening = self.opening(member, choice, node, &choice.run);
                    if self.is_better(opening, choice, &choice.run) {
                        openings.push(opening);
                        let (first, most) = &mut offers[node];
                        *first = opening.min(*first);
                        *most = (choice.pool.lanes() / choice.run.cores.max(1)).max(*most);
                    }
                    if opening == self.start {
                        self.suits[node] = mixed(self.suits[node], number);
                    }
                }
                if choice.hosts <= openings.len() {
                    let last = openings.select_nth_unstable_by(choice.hosts - 1, f64::total_cmp).1;
                    own = own.min(*last);
                }
            }
            soonest = soonest.max(own);
            needed += member.choices.iter().map(|choice| choice.hosts).min().unwrap_or(0);
        }
        offers.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let last = offers.iter().find(|(_, most)| {
            needed = needed.saturating_sub(members.len().min(*most as usize));
            needed == 0
        });
        last.map_or(f64::INFINITY, |(first, _)| soonest.max(*first))
    }

    fn is_better(&self, start: f64, choice: &Choice<'_>, run: &Run) -> bool {
        start + run.seconds + choice.surcharge < self.limit
    }

    /// `start` if the member can run on `node` then. Otherwise a time before which it cannot, which
    /// is noted.
    fn opening(&mut self, member: &Member<'_>, choice: &Choice<'_>, node: usize, run: &Run) -> f64 {
        self.work += 1;
        if !self.is_better(self.start, choice, run) || self.avoid.contains(&node) {
            return f64::INFINITY;
        }
        // As for any task of several hosts, none of them is counted on to hold the data.
        let holder = if choice.hosts == 1 { node } else { ELSEWHERE };
        let ready = member.inputs.ready(self.timeline.problem, choice.latest, holder, run);
        let opening = self.room(node, ready.max(self.start), run);
        if opening > self.start && self.is_better(opening, choice, run) {
            self.next = self.next.min(opening);
        }
        opening
    }

    /// `from` if `node` then has room for `run` beside the members placed on it. Otherwise a time
    /// before which it has not.
    fn room(&self, node: usize, from: f64, run: &Run) -> f64 {
        let (pool, load) = (self.timeline.pool(node), &self.loads[node]);
        let (longer, shorter) = load.split_at(load.partition_point(|r| r.seconds >= run.seconds));
        let (mut sum, mut time) = (Run::default(), from);
        // For as long as a member runs, so do all that are longer.
        for run in longer.iter().chain([run]).chain(shorter) {
            sum = beside(&sum, run);
            let Run { cores, memory, gpus, disk, .. } = sum;
            if cores > pool.lanes() || memory > pool.memory || gpus > pool.gpus || disk > pool.disk
            {
                return f64::INFINITY;
            }
            time = self.timeline.earliest(node, time, &sum);
        }
        time
    }
}

/// What both runs take of a node, for as long as the second runs.
fn beside(other: &Run, run: &Run) -> Run {
    Run {
        cores: other.cores.saturating_add(run.cores),
        memory: other.memory.saturating_add(run.memory),
        gpus: other.gpus.saturating_add(run.gpus),
        disk: other.disk.saturating_add(run.disk),
        ..*run
    }
}

/// A step of the hash of a list of numbers. It is the same everywhere, so that plans are too.
fn mixed(hash: u64, number: u64) -> u64 {
    (hash ^ number).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}
