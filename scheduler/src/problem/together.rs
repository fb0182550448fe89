//! Co-allocation as policies see it.
//!
//! The first open member of a set leads it. For the sake of order, the leader counts the parents of
//! all members as its own, and the others count the leader. So in any order that has parents first,
//! the simulator can place the whole set when the leader's turn comes.

use std::collections::HashMap;
use std::sync::Arc;

use ecost_units::{Error, Result};
use ecost_workflow::Edge;

use super::{Pool, Problem};
use crate::simulator::Timeline;

/// The sets of two or more open tasks that start at one moment.
#[derive(Debug, Default)]
pub(super) struct Together {
    /// Each has the producer of a stream before its consumer.
    sets: Vec<Vec<usize>>,
    /// By task: its set, and the tasks that it comes after. Empty if there is no set.
    members: Vec<Option<(usize, Vec<Edge>)>>,
}

impl Together {
    fn of(problem: &Problem<'_>) -> Self {
        let (workflow, mut together) = (problem.workflow, Self::default());
        for set in workflow.in_sets(&problem.open).filter(|set| set.len() > 1) {
            together.members.resize(workflow.tasks.len(), None);
            let of_all = set.iter().flat_map(|member| &workflow.tasks[*member].parents);
            let outside = of_all.filter(|edge| !set.contains(&edge.task));
            let without_data = |edge: &Edge| Edge { bytes: Default::default(), ..*edge };
            let mut added: Vec<Edge> = outside.map(without_data).collect();
            for &member in set {
                let mut parents = workflow.tasks[member].parents.clone();
                parents.append(&mut added);
                parents.sort_by_key(|edge| edge.task);
                parents.dedup_by_key(|edge| edge.task);
                together.members[member] = Some((together.sets.len(), parents));
                added.push(Edge { task: set[0], streamed: true, ..Edge::default() });
            }
            together.sets.push(set.to_vec());
        }
        together
    }

    #[inline(always)]
    fn member(&self, task: usize) -> Option<&(usize, Vec<Edge>)> {
        if self.members.is_empty() { None } else { self.members[task].as_ref() }
    }
}

impl Problem<'_> {
    /// Finds the sets among the open tasks, and sees that each fits at once.
    pub(super) fn with_sets(mut self) -> Result<Self> {
        let together = Together::of(&self);
        if together.sets != self.together.sets {
            self.together = Arc::new(together);
            self.children = Arc::new(self.find_children());
        }
        if !self.sets().is_empty() {
            let idle = Timeline::new(&self);
            if let Some(set) = self.sets().iter().find(|set| !idle.can_ever_hold(set)) {
                return Err(self.never_at_once(set));
            }
        }
        Ok(self)
    }

    pub(crate) fn sets(&self) -> &[Vec<usize>] {
        &self.together.sets
    }

    /// The open tasks that start with `task`, itself among them. Empty if it starts alone.
    #[inline]
    pub(crate) fn set_of(&self, task: usize) -> &[usize] {
        self.together.member(task).map_or(&[], |(set, _)| &self.together.sets[*set])
    }

    #[inline]
    pub(crate) fn are_partners(&self, a: usize, b: usize) -> bool {
        let set = |task| self.together.member(task).map(|(set, _)| set);
        set(a).is_some() && set(a) == set(b)
    }

    /// The tasks that are placed before `task`, in increasing order.
    #[inline]
    pub(crate) fn parents(&self, task: usize) -> &[Edge] {
        self.together.member(task).map_or(&self.workflow.tasks[task].parents, |(_, all)| all)
    }

    /// The dependencies that can hold up the start of `task`: its own, but for its partners' streams.
    #[inline]
    pub(crate) fn inputs(&self, task: usize) -> impl Iterator<Item = &Edge> + Clone {
        let own = self.workflow.tasks[task].parents.iter();
        own.filter(move |edge| !(edge.streamed && self.are_partners(task, edge.task)))
    }

    /// When `task` and its partners have all arrived.
    pub(crate) fn arrival_of_set(&self, task: usize) -> f64 {
        let partners = self.set_of(task).iter().map(|member| self.arrival(*member));
        partners.fold(self.arrival(task), f64::max)
    }

    /// A warning if an open task shares its `together` with no other, which may be a typo.
    pub(crate) fn lone_member(&self) -> Option<String> {
        let (tasks, mut counts) = (&self.workflow.tasks, HashMap::<&String, usize>::new());
        for name in tasks.iter().filter_map(|task| task.together.as_ref()) {
            *counts.entry(name).or_default() += 1;
        }
        let stands_in = |task: &usize| self.workflow.unread().any(|s| s.members.contains(task));
        self.open.iter().find_map(|index| {
            let task = &tasks[*index];
            let name = task.together.as_ref().filter(|n| counts[n] == 1 && !stands_in(index))?;
            let id = &task.id;
            Some(format!(
                "only task `{id}` has `together = \"{name}\"`, so it starts alone; check the name"
            ))
        })
    }

    fn never_at_once(&self, set: &[usize]) -> Error {
        const MOST_LISTED: usize = 12;
        let line = |member: &usize| {
            let offer = |pool: &Pool| {
                let ways = self.ways(*member).iter().filter(|way| self.run(way, pool).is_some());
                let hosts = ways.map(|way| way.hosts).min()?;
                Some(format!("{} (on {hosts} of {} nodes)", self.pool_name(pool), pool.alive))
            };
            let offers: Vec<_> = self.pools.iter().filter_map(offer).take(MOST_LISTED).collect();
            format!("\n    `{}` fits {}", self.workflow.tasks[*member].id, offers.join(", "))
        };
        let mut lines: String = set.iter().take(MOST_LISTED).map(line).collect();
        if set.len() > MOST_LISTED {
            lines += &format!("\n    and {} more", set.len() - MOST_LISTED);
        }
        let leader = &self.workflow.tasks[set[0]];
        let (name, count) = (leader.together.as_deref().unwrap_or_default(), set.len());
        leader.blame(Error::new(
            format!("the {count} tasks of `{name}` find no room at one moment, though each does alone{lines}"),
            "describe more nodes or cores, or slots that overlap; or take tasks out of `together`",
        ))
    }
}
