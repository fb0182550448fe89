//! What is left of a workflow when some of its groups are left out.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use ecost_units::{Error, Result};
use ecost_workflow::{Resources, Workflow};

use super::bids::takes_part;
use crate::{Costs, Plan, Policy, Problem};

/// Which tasks cannot run without which.
pub(super) struct Ties {
    /// For each task: its parents, the next that it starts with, and the next that its bid covers.
    pub(super) needs: Vec<Vec<usize>>,
}

impl Ties {
    /// With a policy, the tasks of each of its bids run all or not at all.
    pub(super) fn new(workflow: &Workflow, policy: Option<Policy>) -> Self {
        let (mut sets, mut bids) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        let mut needs: Vec<Vec<usize>> = Vec::new();
        for (index, task) in workflow.tasks.iter().enumerate() {
            needs.push(task.parents.iter().map(|edge| edge.task).collect());
            if let Some(name) = &task.together {
                sets.entry(name).or_default().push(index);
            }
            if policy.is_some_and(|policy| takes_part(workflow, index, policy)) {
                bids.entry(workflow.bidder(index)).or_default().push(index);
            }
        }
        for ring in sets.values().chain(bids.values()).filter(|ring| ring.len() > 1) {
            for (task, next) in ring.iter().zip(ring.iter().cycle().skip(1)) {
                needs[*task].push(*next);
            }
        }
        Self { needs }
    }

    /// For each task, whether it can run without those that are `lost`.
    pub(super) fn kept(&self, lost: impl IntoIterator<Item = usize>) -> Vec<bool> {
        let mut needed_by = vec![Vec::new(); self.needs.len()];
        for (task, needs) in self.needs.iter().enumerate() {
            needs.iter().for_each(|needed| needed_by[*needed].push(task));
        }
        let (mut kept, mut lost) = (vec![true; self.needs.len()], Vec::from_iter(lost));
        while let Some(task) = lost.pop() {
            if std::mem::replace(&mut kept[task], false) {
                lost.extend(&needed_by[task]);
            }
        }
        kept
    }
}

/// For each task, whether `plan` lets it run: its group is not left out, and it needs none that is.
pub fn admitted_tasks(workflow: &Workflow, plan: &Plan) -> Vec<bool> {
    let left_out: HashSet<&String> = plan.left_out().map(|group| &group.name).collect();
    if left_out.is_empty() {
        return vec![true; workflow.tasks.len()];
    }
    let is_lost = |task: &usize| {
        let group = workflow.groups.get(workflow.tasks[*task].group);
        group.is_some_and(|group| left_out.contains(&group.name))
    };
    Ties::new(workflow, None).kept((0..workflow.tasks.len()).filter(is_lost))
}

impl<'a> Problem<'a> {
    /// As [`Self::new`], but under a policy that goes by bids, a bid with a task that fits nowhere
    /// is left out instead of stopping the others.
    pub fn for_policy(
        workflow: &'a Workflow,
        resources: &'a Resources,
        costs: &'a dyn Costs,
        policy: Policy,
    ) -> Result<Self> {
        if !policy.is_market() {
            return Self::new(workflow, resources, costs);
        }
        let mut problem = Self::without_stats(workflow, resources, costs)?;
        let all = std::mem::take(&mut problem.open);
        problem = problem.with_stats()?;
        let is_unfit = |task: &usize| takes_part(workflow, *task, policy) && !problem.fits(*task);
        let kept = Ties::new(workflow, Some(policy)).kept(all.iter().copied().filter(is_unfit));
        problem.open = all;
        problem.keeping(&kept)
    }

    pub(super) fn fits(&self, task: usize) -> bool {
        self.ways(task)
            .iter()
            .any(|way| self.pools.iter().any(|pool| self.run(way, pool).is_some()))
    }

    pub(super) fn keeping(&self, kept: &[bool]) -> Result<Self> {
        let mut problem = self.clone();
        problem.open.retain(|task| kept[*task]);
        problem.with_stats()
    }

    /// The problem of the tasks that `plan` admits, among which must be all of each winner's.
    pub(crate) fn admitted_by(&self, plan: &Plan) -> Result<Cow<'_, Self>> {
        if plan.left_out().next().is_none() {
            return Ok(Cow::Borrowed(self));
        }
        let (workflow, kept) = (self.workflow, admitted_tasks(self.workflow, plan));
        let paid_for = plan.groups.iter().filter(|g| g.admitted == Some(true) && g.value.is_some());
        let winners: HashSet<&String> = paid_for.map(|group| &group.name).collect();
        let mut lost = (0..kept.len()).filter(|task| !kept[*task]);
        match lost.find(|task| winners.contains(&workflow.groups[workflow.bidder(*task)].name)) {
            Some(task) => Err(workflow.tasks[task].blame(Error::new(
                "the plan admits its group, but leaves out one that it needs",
                "make the plan anew with `ecost schedule -o`",
            ))),
            None => self.keeping(&kept).map(Cow::Owned),
        }
    }
}
