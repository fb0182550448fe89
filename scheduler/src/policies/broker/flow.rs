//! The sub-workflows, and when each is due to go to a site.

use std::collections::BTreeSet;

use ecost_units::{Error, Result};

use crate::policies::titan::by_depth;
use crate::problem::Problem;
use crate::simulator::Timeline;

/// A group, or several that share a set of tasks which start together.
#[derive(Clone, Default)]
pub(super) struct SubWorkflow {
    pub(super) groups: Vec<usize>,
    /// Its open tasks, parents first.
    pub(super) tasks: Vec<usize>,
    pub(super) arrival: f64,
    /// The earliest of its groups'; infinite if they have none.
    pub(super) deadline: f64,
    predecessors: BTreeSet<usize>,
    successors: BTreeSet<usize>,
    /// Its predecessors that have not gone to a site.
    waits_for: usize,
    /// When its last task ends in the present plan.
    end: f64,
    /// The bits of the time at which it is due, while it is in the agenda.
    due: Option<u64>,
}

/// A sub-workflow is due when it has arrived, and those that it depends on have ended.
pub(super) struct Flow {
    /// Each under the number of its first group. The other numbers have no tasks.
    pub(super) parts: Vec<SubWorkflow>,
    part_of: Vec<usize>,
    /// Those whose predecessors are all planned. The bits of times that are not negative sort as
    /// the times do.
    agenda: BTreeSet<(u64, usize)>,
}

impl Flow {
    pub(super) fn new(problem: &Problem<'_>) -> Self {
        let (workflow, firsts) = (problem.workflow, joined_groups(problem));
        let empty = SubWorkflow { deadline: f64::INFINITY, ..SubWorkflow::default() };
        let mut parts = vec![empty; firsts.len()];
        for (index, first) in firsts.iter().enumerate() {
            let (part, group) = (&mut parts[*first], workflow.groups.get(index));
            part.groups.push(index);
            part.arrival = part.arrival.max(group.map_or(0.0, |group| group.arrival.0));
            let deadline = group.and_then(|group| group.deadline);
            part.deadline = deadline.map_or(part.deadline, |time| time.0.min(part.deadline));
        }
        let part_of: Vec<usize> = workflow.tasks.iter().map(|task| firsts[task.group]).collect();
        by_depth(problem).into_iter().for_each(|task| parts[part_of[task]].tasks.push(task));
        for &task in &problem.open {
            for edge in problem.inputs(task) {
                let (earlier, later) = (part_of[edge.task], part_of[task]);
                let counts = earlier != later && !parts[earlier].tasks.is_empty();
                if counts && parts[earlier].successors.insert(later) {
                    parts[later].predecessors.insert(earlier);
                    parts[later].waits_for += 1;
                }
            }
        }
        let mut flow = Self { parts, part_of, agenda: BTreeSet::new() };
        for part in 0..flow.parts.len() {
            if flow.parts[part].waits_for == 0 && !flow.parts[part].tasks.is_empty() {
                flow.enter(part);
            }
        }
        flow
    }

    pub(super) fn part_of(&self, task: usize) -> usize {
        self.part_of[task]
    }

    /// Puts a sub-workflow in the agenda, or moves it there.
    fn enter(&mut self, index: usize) {
        let part = &self.parts[index];
        let ends = part.predecessors.iter().map(|earlier| self.parts[*earlier].end);
        let due = ends.fold(part.arrival, f64::max).to_bits();
        if let Some(old) = self.parts[index].due.replace(due) {
            self.agenda.remove(&(old, index));
        }
        self.agenda.insert((due, index));
    }

    /// When the next sub-workflow is due, if the plan stays as it is; infinite if none is.
    pub(super) fn next_due(&self) -> f64 {
        self.agenda.first().map_or(f64::INFINITY, |(due, _)| f64::from_bits(*due))
    }

    /// Takes those that are due by `now` out of the agenda.
    pub(super) fn take_due(&mut self, now: f64) -> Vec<usize> {
        let mut due = Vec::new();
        while let Some((_, part)) =
            (self.next_due() <= now).then(|| self.agenda.pop_first()).flatten()
        {
            self.parts[part].due = None;
            due.push(part);
        }
        due
    }

    /// Notes that `timeline` now has the `new` sub-workflows, and new times for the `moved` tasks.
    pub(super) fn update(&mut self, timeline: &Timeline<'_>, new: &[usize], moved: &[usize]) {
        let mut later = BTreeSet::new();
        for index in moved.iter().map(|task| self.part_of[*task]).collect::<BTreeSet<_>>() {
            let part = &mut self.parts[index];
            part.end = part.tasks.iter().map(|t| timeline.bookings[*t].end).fold(0.0, f64::max);
            later.extend(&part.successors);
        }
        later.retain(|part: &usize| self.parts[*part].due.is_some());
        for index in new {
            for successor in self.parts[*index].successors.clone() {
                self.parts[successor].waits_for -= 1;
                later.extend((self.parts[successor].waits_for == 0).then_some(successor));
            }
        }
        later.into_iter().for_each(|part| self.enter(part));
    }

    /// An error if some sub-workflow never came due.
    pub(super) fn check_done(&self, problem: &Problem<'_>) -> Result<()> {
        let Some(stuck) = self.parts.iter().position(|part| part.waits_for > 0) else {
            return Ok(());
        };
        let name = &problem.workflow.groups[stuck].name;
        let cause = format!("the groups before `{name}` depend on each other in a cycle");
        Err(Error::new(cause, "regroup the tasks, or use another policy"))
    }

    /// For each group, the groups that wait for it.
    pub(super) fn successors_of_groups(&self) -> impl Iterator<Item = (usize, Vec<usize>)> {
        self.parts.iter().flat_map(|part| {
            let later = part.successors.iter().flat_map(|later| &self.parts[*later].groups);
            part.groups.iter().map(move |group| (*group, later.clone().copied().collect()))
        })
    }
}

/// For each group, the first of those that sets of tasks join it with.
fn joined_groups(problem: &Problem<'_>) -> Vec<usize> {
    let mut firsts: Vec<usize> = (0..problem.workflow.groups.len().max(1)).collect();
    for pair in problem.sets().iter().flat_map(|set| set.windows(2)) {
        let [a, b] = [pair[0], pair[1]].map(|task| {
            let mut group = problem.workflow.tasks[task].group;
            while firsts[group] != group {
                firsts[group] = firsts[firsts[group]];
                group = firsts[group];
            }
            group
        });
        firsts[a.max(b)] = a.min(b);
    }
    (0..firsts.len()).for_each(|group| firsts[group] = firsts[firsts[group]]);
    firsts
}
