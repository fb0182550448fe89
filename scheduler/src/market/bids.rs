//! The bids in a problem, and what can be said of them before any is placed.

use std::collections::BTreeMap;

use ecost_units::{Error, Result};
use ecost_workflow::Workflow;

use super::admission::Ties;
use super::knapsack::Job;
use crate::report::latest_in_time;
use crate::{Policy, Problem, rank};

/// Why a bid that is not viable is left out.
pub(super) const NOT_VIABLE: &str = "it cannot end in time, even alone";

/// Whether a bid under `policy` covers this task.
pub(super) fn takes_part(workflow: &Workflow, task: usize, policy: Policy) -> bool {
    workflow.groups.get(workflow.bidder(task)).is_some_and(|group| match policy {
        Policy::Auction => group.value.is_some(),
        _ => group.bids(),
    })
}

pub(super) struct Bid {
    pub(super) group: usize,
    /// Its open tasks.
    pub(super) tasks: Vec<usize>,
    /// Infinite in a queue if it states none.
    pub(super) value: f64,
    /// What a second of waiting costs it; 0 in an auction.
    pub(super) tolerance: f64,
    pub(super) arrival: f64,
    /// The last of its tasks' deadlines.
    pub(super) deadline: f64,
    /// The fewest core-seconds at speed 1.
    pub(super) work: f64,
    /// It cannot end sooner.
    pub(super) earliest_end: f64,
    /// False if it is certain to be late even alone, or needs a bid that is.
    pub(super) is_viable: bool,
}

pub(super) struct Bids<'p> {
    pub(super) problem: &'p Problem<'p>,
    pub(super) all: Vec<Bid>,
    pub(super) ties: Ties,
    /// By task: its bid.
    pub(super) of_task: Vec<Option<usize>>,
    /// By task: when it must have ended, if a bid covers it.
    pub(super) deadline: Vec<f64>,
    /// By task: its place in HEFT's order.
    pub(super) position: Vec<usize>,
    /// By task: whether it is open or has started.
    is_known: Vec<bool>,
}

impl<'p> Bids<'p> {
    pub(super) fn new(problem: &'p Problem<'p>, policy: Policy) -> Result<Self> {
        let (workflow, count) = (problem.workflow, problem.workflow.tasks.len());
        let mut bids = Self {
            problem,
            all: Vec::new(),
            ties: Ties::new(workflow, Some(policy)),
            of_task: vec![None; count],
            deadline: vec![f64::INFINITY; count],
            position: vec![0; count],
            is_known: vec![false; count],
        };
        let order = rank::by_falling(problem, &rank::upward_ranks(problem, 1.0));
        let mut members = BTreeMap::<usize, Vec<usize>>::new();
        problem.started.iter().for_each(|(task, _)| bids.is_known[*task] = true);
        for (position, task) in order.into_iter().enumerate() {
            (bids.position[task], bids.is_known[task]) = (position, true);
            if !takes_part(workflow, task, policy) {
                continue;
            }
            if !problem.is_timed(task) {
                return Err(workflow.tasks[task].blame(Error::new(
                    "its group bids, but no time is known for it",
                    "give it `seconds` or a `model`",
                )));
            }
            let groups = [workflow.tasks[task].group, workflow.bidder(task)];
            let stated = groups.into_iter().filter_map(|group| workflow.groups[group].deadline);
            bids.deadline[task] = latest_in_time(stated.fold(f64::INFINITY, |a, b| a.min(b.0)));
            members.entry(groups[1]).or_default().push(task);
        }
        if !members.is_empty() {
            check_names(workflow)?;
        }
        let ends = earliest_ends(problem);
        for (group, tasks) in members {
            let (stated, each) = (&workflow.groups[group], || tasks.iter().copied());
            each().for_each(|task| bids.of_task[task] = Some(bids.all.len()));
            let hourly = stated.tolerance.filter(|_| policy == Policy::Externality);
            bids.all.push(Bid {
                group,
                value: stated.value.unwrap_or(f64::INFINITY),
                tolerance: hourly.unwrap_or(0.0) / 3600.0,
                arrival: each().map(|task| problem.arrival(task)).fold(f64::INFINITY, f64::min),
                deadline: each().map(|task| bids.deadline[task]).fold(0.0, f64::max),
                work: each().map(|task| problem.stats[task].least_work).sum(),
                earliest_end: each().map(|task| ends[task]).fold(0.0, f64::max),
                is_viable: true,
                tasks,
            });
        }
        let too_large =
            bids.all.iter().filter(|bid| bid.work > bids.capacity(bid.arrival, bid.deadline));
        let too_slow =
            problem.open.iter().copied().filter(|task| ends[*task] > bids.deadline[*task]);
        let kept = bids.ties.kept(too_large.map(|bid| bid.tasks[0]).chain(too_slow));
        bids.all.iter_mut().for_each(|bid| bid.is_viable = kept[bid.tasks[0]]);
        Ok(bids)
    }

    /// The tasks that [`Problem::for_policy`] has left out.
    pub(super) fn unfit(&self) -> impl Iterator<Item = usize> {
        (0..self.is_known.len()).filter(|task| !self.is_known[*task])
    }

    pub(super) fn viable(&self) -> Vec<usize> {
        (0..self.all.len()).filter(|bid| self.all[*bid].is_viable).collect()
    }

    /// No less than the core-seconds at speed 1 that are on offer between two times.
    pub(super) fn capacity(&self, from: f64, to: f64) -> f64 {
        let pools = self.problem.pools.iter().filter(|pool| pool.alive > 0);
        let offered = pools.map(|pool| {
            let seconds = to.min(latest_in_time(pool.closes)) - from.max(pool.opens);
            seconds.max(0.0) * pool.speed * f64::from(pool.lanes()) * f64::from(pool.alive)
        });
        offered.sum()
    }

    /// These bids as jobs for one machine with the power of all the nodes. Any that fit on the
    /// nodes fit on that.
    pub(super) fn relaxed(&self, bids: &[usize]) -> Vec<Job> {
        let first = bids.iter().map(|bid| self.all[*bid].arrival).fold(f64::INFINITY, f64::min);
        let job = |bid: &usize| {
            let Bid { work, deadline, value, .. } = self.all[*bid];
            Job { seconds: work, deadline: self.capacity(first, deadline).max(work), value }
        };
        bids.iter().map(job).collect()
    }

    /// The tasks that `bid` cannot run without and that are not `taken`, parents first. They are
    /// taken from now on.
    pub(super) fn closure(&self, bid: usize, taken: &mut [bool]) -> Vec<usize> {
        let (mut found, mut pending) = (Vec::new(), self.all[bid].tasks.clone());
        while let Some(task) = pending.pop() {
            if !std::mem::replace(&mut taken[task], true) {
                found.push(task);
                pending.extend(&self.ties.needs[task]);
            }
        }
        found.sort_unstable_by_key(|task| self.position[*task]);
        found
    }

    /// The reason, if one of `tasks` fits nowhere.
    pub(super) fn misfit(&self, tasks: &[usize]) -> Option<String> {
        let problem = self.problem;
        let task = *tasks.iter().find(|task| !problem.fits(**task))?;
        let (id, pool) = (&problem.workflow.tasks[task].id, &problem.pools[0]);
        let (name, why) = (problem.pool_name(pool), problem.misfits(task, pool));
        Some(format!("task `{id}` fits on no resource ({name}: {why})"))
    }

    /// The reason, if one of `tasks` needs a task of another group that is not `kept`.
    pub(super) fn unmet_need(&self, tasks: &[usize], kept: &[bool]) -> Option<String> {
        let (workflow, own) = (self.problem.workflow, tasks[0]);
        let mut needed = tasks.iter().flat_map(|task| &self.ties.needs[*task]);
        let is_foreign = |task: usize| workflow.tasks[task].group != workflow.tasks[own].group;
        let is_rival =
            |task: usize| self.of_task[own].is_none() || self.of_task[task] != self.of_task[own];
        let lost = needed.find(|task| !kept[**task] && is_foreign(**task) && is_rival(**task))?;
        let task = &workflow.tasks[*lost];
        Some(format!(
            "it needs task `{}` of `{}`, which is left out",
            task.id, workflow.groups[task.group].name
        ))
    }
}

/// A plan says by name which groups are left out, and the tasks in no group go by the workflow's.
fn check_names(workflow: &Workflow) -> Result<()> {
    let mut known = BTreeMap::new();
    for (index, task) in workflow.tasks.iter().enumerate() {
        for group in [task.group, workflow.bidder(index)] {
            let name = &workflow.groups[group].name;
            if *known.entry(name).or_insert(group) != group {
                let cause = format!("the group `{name}` has the name of the whole workflow");
                return Err(task.blame(Error::new(cause, "rename the group, or the workflow")));
            }
        }
    }
    Ok(())
}

/// For each task, a time before which it cannot end.
fn earliest_ends(problem: &Problem<'_>) -> Vec<f64> {
    let opens = problem.free_from.iter().copied().fold(f64::INFINITY, f64::min);
    let mut ends = vec![0.0; problem.workflow.tasks.len()];
    for &task in &problem.open {
        let whole = problem.workflow.tasks[task].parents.iter().filter(|edge| !edge.streamed);
        let ready = whole.map(|edge| ends[edge.task]).fold(problem.arrival(task), f64::max);
        ends[task] =
            opens.max(ready + problem.stats[task].least_wait) + problem.stats[task].shortest;
    }
    ends
}
