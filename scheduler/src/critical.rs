//! The critical path: the chain of tasks, each held up by the one before, that ends last.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The share of a time that rounding may change.
const ROUNDING: f64 = 1e-9;

/// What a task on the path waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    /// It started at the outset.
    #[default]
    Nothing,
    /// The arrival of its sub-workflow.
    Arrival,
    /// The opening of its slot, or of a node that was busy.
    Slot,
    /// The time that a run's plan set for it, which is one of those two.
    Due,
    /// The data of a parent.
    Parent,
    /// The producer of a stream that it reads.
    Stream,
    /// A task that starts together with it, and could not start sooner.
    Partner,
    /// The end of its own earlier attempt.
    Retry,
    /// Free cores.
    Cores,
    /// Free memory.
    Memory,
    /// Free GPUs.
    Gpus,
    /// Free scratch space.
    Disk,
    /// Its turn behind another task, though no shortage is known.
    Turn,
}

/// One task on the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// Its index among the tasks.
    pub task: usize,
    /// Why it started no sooner.
    pub waits_for: Wait,
}

/// Cores, bytes of memory, GPUs and bytes of scratch space, on one node.
pub type Amounts = [u64; 4];
const SHORTAGES: [Wait; 4] = [Wait::Cores, Wait::Memory, Wait::Gpus, Wait::Disk];

/// When and where one task held its share of some nodes.
#[derive(Clone, Debug, Default)]
pub struct Span {
    /// The numbers of its nodes.
    pub nodes: Vec<usize>,
    /// What it held on each.
    pub holds: Amounts,
    /// From when.
    pub start: f64,
    /// Until when.
    pub end: f64,
    /// A number that it shares with the tasks that start together with it.
    pub set: Option<usize>,
}

/// When a task could have started on empty nodes, and why not sooner.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ready {
    /// The time.
    pub at: f64,
    /// The cause.
    pub waits_for: Wait,
    /// The span behind that cause, if there is one.
    pub after: Option<usize>,
}

impl Ready {
    /// The later of the two, or this one if they are level.
    #[must_use]
    pub fn or_later(self, other: Self) -> Self {
        if other.at > self.at { other } else { self }
    }
}

/// Tasks on nodes, as simulated or as they ran.
pub struct Schedule<'a> {
    /// The tasks.
    pub spans: &'a [Span],
    /// What each node has, if that is known.
    pub capacity: &'a dyn Fn(usize) -> Option<Amounts>,
    /// When each span was ready. It is asked only of those on the path.
    pub ready: &'a dyn Fn(usize) -> Ready,
    /// How long a start may lag behind its cause. Where it is 0, times are exact, and a task may
    /// be seen to take its turn behind one on any node.
    pub lag: f64,
}

impl Schedule<'_> {
    /// The path, first task first.
    pub fn critical_path(&self) -> Vec<Step> {
        let mut walk = Walk::new(self);
        let (mut path, mut next) = (Vec::new(), walk.by_end.last().copied());
        while let Some(task) = next {
            walk.seen[task] = true;
            let (waits_for, after) = walk.cause(task);
            path.push(Step { task, waits_for });
            next = after.filter(|after| !walk.seen[*after]);
        }
        path.reverse();
        path
    }
}

/// The state of a walk back from the last end.
struct Walk<'a> {
    schedule: &'a Schedule<'a>,
    by_start: Vec<usize>,
    by_end: Vec<usize>,
    loads: HashMap<usize, Load>,
    sets: HashMap<usize, Vec<usize>>,
    seen: Vec<bool>,
}

/// The running totals of what has been taken from a node and of what has been given back.
#[derive(Default)]
struct Load {
    taken: Totals,
    returned: Totals,
}

#[derive(Default)]
struct Totals(Vec<(f64, [u128; 4])>);

impl Totals {
    fn before(&self, time: f64) -> [u128; 4] {
        let earlier = &self.0[..self.0.partition_point(|(at, _)| *at < time)];
        earlier.last().map_or([0; 4], |(_, total)| *total)
    }

    fn add(&mut self, time: f64, amounts: Amounts) {
        let total = self.0.last().map_or([0; 4], |(_, total)| *total);
        self.0.push((time, std::array::from_fn(|kind| total[kind] + u128::from(amounts[kind]))));
    }
}

impl<'a> Walk<'a> {
    fn new(schedule: &'a Schedule<'a>) -> Self {
        let (spans, mut loads) = (schedule.spans, HashMap::<usize, Load>::new());
        let mut sorted = |time: fn(&Span) -> f64, totals: fn(&mut Load) -> &mut Totals| {
            let mut order: Vec<usize> = (0..spans.len()).collect();
            order.sort_by(|a, b| time(&spans[*a]).total_cmp(&time(&spans[*b])));
            for span in order.iter().map(|index| &spans[*index]) {
                for node in &span.nodes {
                    totals(loads.entry(*node).or_default()).add(time(span), span.holds);
                }
            }
            order
        };
        let by_start = sorted(|span| span.start, |load| &mut load.taken);
        let by_end = sorted(|span| span.end, |load| &mut load.returned);
        let mut sets = HashMap::<usize, Vec<usize>>::new();
        for (index, span) in spans.iter().enumerate() {
            span.set.inspect(|set| sets.entry(*set).or_default().push(index));
        }
        Self { schedule, by_start, by_end, loads, sets, seen: vec![false; spans.len()] }
    }

    /// The spans that start together with `span`, itself among them; or none.
    fn set(&self, span: &Span) -> &[usize] {
        span.set.map_or(&[], |set| &self.sets[&set])
    }

    /// Why `task` started no sooner, and the span to blame.
    fn cause(&self, task: usize) -> (Wait, Option<usize>) {
        let Schedule { spans, ready, lag, .. } = *self.schedule;
        let (own, set) = (self.own_cause(task), self.set(&spans[task]));
        let is_last_ready =
            |member: usize| spans[member].start * (1.0 - ROUNDING) <= ready(member).at + lag;
        if set.is_empty() || is_last_ready(task) {
            return own;
        }
        // A partner that was not ready holds it up, even if its own node has only just come free.
        let mut partners = set.iter().copied().filter(|partner| !self.seen[*partner]);
        let lacked_room = |partner: &usize| self.own_cause(*partner).0 != Wait::Turn;
        let last = partners.clone().find(|partner| is_last_ready(*partner));
        let slowest = last.or_else(|| partners.find(lacked_room).filter(|_| own.0 == Wait::Turn));
        slowest.map_or(own, |partner| (Wait::Partner, Some(partner)))
    }

    fn own_cause(&self, task: usize) -> (Wait, Option<usize>) {
        let Schedule { spans, lag, capacity, ready } = *self.schedule;
        let (span, ready, is_exact) = (&spans[task], ready(task), lag == 0.0);
        let rounding = span.start.abs() * ROUNDING;
        let since_ready = ready.at + rounding;
        let recently = since_ready.max(span.start - lag - rounding);
        let ended = |from| self.within(&self.by_end, |span| span.end, from, span.start);
        let shared = |other: usize| spans[other].nodes.iter().filter(|n| span.nodes.contains(n));
        let shortage = |from| {
            ended(from).rev().find_map(|other| {
                let lacks = |node: &usize| self.shortage(*node, span, &spans[other]);
                Some((shared(other).find_map(lacks)?, Some(other)))
            })
        };
        if let Some(cause) = shortage(recently) {
            return cause;
        }
        if span.start <= since_ready + lag {
            return (ready.waits_for, ready.after);
        }
        let beside = ended(recently).rfind(|other| shared(*other).next().is_some());
        let anywhere = || {
            let mut started = self.within(&self.by_start, |span| span.start, recently, span.start);
            ended(recently).next_back().or_else(|| started.next()).filter(|_| is_exact)
        };
        match beside.or_else(anywhere) {
            Some(ahead) => (Wait::Turn, Some(ahead)),
            // In a simulation, only the policy is left to have held it back.
            None if is_exact && span.nodes.iter().all(|node| capacity(*node).is_some()) => {
                (Wait::Turn, ready.after)
            }
            // In a run, a task keeps its share until its outputs have been fetched.
            None => shortage(since_ready).unwrap_or((ready.waits_for, ready.after)),
        }
    }

    /// The spans off the path whose `time`, by which `order` is sorted, is after `from` and up to `to`.
    fn within(
        &self,
        order: &'a [usize],
        time: fn(&Span) -> f64,
        from: f64,
        to: f64,
    ) -> impl DoubleEndedIterator<Item = usize> {
        let count = |end| order.partition_point(|other| time(&self.schedule.spans[*other]) <= end);
        order[count(from.min(to))..count(to)].iter().copied().filter(|other| !self.seen[*other])
    }

    /// What `node` lacked for `span` and its partners just before `holder` ended, and `holder` had.
    fn shortage(&self, node: usize, span: &Span, holder: &Span) -> Option<Wait> {
        let (capacity, load) = ((self.schedule.capacity)(node)?, &self.loads[&node]);
        let (taken, returned) = (load.taken.before(holder.end), load.returned.before(holder.end));
        let set = self.set(span).iter().map(|member| &self.schedule.spans[*member]);
        let on_node = set.filter(|member| member.nodes.contains(&node));
        let is_short = |kind: &usize| {
            let of_set: u128 = on_node.clone().map(|member| u128::from(member.holds[*kind])).sum();
            let wanted =
                taken[*kind].saturating_sub(returned[*kind]) + of_set.max(span.holds[*kind].into());
            span.holds[*kind].min(holder.holds[*kind]) > 0 && wanted > u128::from(capacity[*kind])
        };
        (0..SHORTAGES.len())
            .find(is_short)
            .filter(|_| holder.start < holder.end)
            .map(|kind| SHORTAGES[kind])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The path of one-core tasks on a node of two cores, from their times and their parents.
    fn path(tasks: &[(f64, f64, Option<usize>)], lag: f64) -> Vec<(usize, Wait)> {
        let span =
            |&(start, end, _)| Span { nodes: vec![0], holds: [1, 0, 0, 0], start, end, set: None };
        let spans: &Vec<Span> = &tasks.iter().map(span).collect();
        let behind = |p: usize| Ready { at: spans[p].end, waits_for: Wait::Parent, after: Some(p) };
        let ready = &|task: usize| tasks[task].2.map(behind).unwrap_or_default();
        let path =
            Schedule { spans, capacity: &|_| Some([2, 0, 0, 0]), ready, lag }.critical_path();
        path.into_iter().map(|step| (step.task, step.waits_for)).collect()
    }

    #[test]
    fn a_task_that_ends_between_a_parent_and_its_child_holds_nothing_up() {
        let tasks = [(0.0, 1.0, None), (0.0, 1.01, None), (1.02, 3.0, Some(0))];
        assert_eq!(path(&tasks, 2.0), [(0, Wait::Nothing), (2, Wait::Parent)]);
    }

    #[test]
    fn the_task_that_made_room_is_found_behind_one_that_ended_later() {
        let tasks = [(0.0, 1.0, None), (0.0, 1.01, None), (1.02, 3.0, None)];
        assert_eq!(path(&tasks, 2.0), [(0, Wait::Nothing), (2, Wait::Cores)]);
    }

    #[test]
    fn a_task_whose_outputs_take_long_to_fetch_still_held_its_core() {
        let tasks = [(0.0, 1.0, None), (0.0, 20.0, None), (9.0, 30.0, None)];
        assert_eq!(path(&tasks, 2.0), [(0, Wait::Nothing), (2, Wait::Cores)]);
    }

    #[test]
    fn tasks_without_length_and_circular_parents_end_the_walk() {
        assert_eq!(path(&[(0.0, 0.0, Some(1)), (0.0, 0.0, Some(0))], 0.0).len(), 2);
        assert_eq!(path(&[], 0.0), []);
    }
}
