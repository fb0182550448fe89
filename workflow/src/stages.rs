//! Sweeps whose members other tasks decide, and the stages in which a workflow with them is run.

use crate::{Deferred, Edge, Workflow};

impl Workflow {
    /// The sweeps whose members are not known yet.
    pub fn unread(&self) -> impl Iterator<Item = &Deferred> {
        self.deferred.iter().filter(|sweep| !sweep.is_read)
    }

    /// For each task, whether it neither stands in for a sweep nor waits for or starts with one that does.
    pub fn known(&self) -> Vec<bool> {
        let mut known = vec![true; self.tasks.len()];
        self.unread().for_each(|sweep| known[sweep.members.clone()].fill(false));
        for set in self.in_sets(&self.order().unwrap_or_default()) {
            let is_known = self.with_parents(set).all(|task| known[task]);
            set.iter().for_each(|task| known[*task] = is_known);
        }
        known
    }

    /// The unread sources that can be made next, and for each task whether they need it.
    pub fn next_stage(&self) -> (Vec<String>, Vec<bool>) {
        let known = self.known();
        let ready = || self.unread().filter(|sweep| sweep.writers.iter().all(|task| known[*task]));
        let mut needed = vec![false; self.tasks.len()];
        ready().flat_map(|sweep| &sweep.writers).for_each(|writer| needed[*writer] = true);
        for set in self.in_sets(&self.order().unwrap_or_default()).rev() {
            if set.iter().any(|task| needed[*task]) {
                self.with_parents(set).for_each(|task| needed[task] = true);
            }
        }
        (ready().map(|sweep| sweep.source.clone()).collect(), needed)
    }

    fn with_parents(&self, tasks: &[usize]) -> impl Iterator<Item = usize> {
        let parents = tasks.iter().flat_map(|task| &self.tasks[*task].parents);
        tasks.iter().copied().chain(parents.map(|edge| edge.task))
    }

    /// The tasks that are `kept`, among which are all their parents.
    #[must_use]
    pub fn only(&self, kept: &[bool]) -> Self {
        let count = |next: &mut usize, kept: &bool| {
            Some(std::mem::replace(next, *next + usize::from(*kept)))
        };
        let indices: Vec<usize> = kept.iter().scan(0, count).collect();
        let tasks = self.tasks.iter().zip(kept).filter(|(_, kept)| **kept);
        let mut tasks: Vec<_> = tasks.map(|(task, _)| task.clone()).collect();
        for edge in tasks.iter_mut().flat_map(|task| &mut task.parents) {
            *edge = Edge { task: indices[edge.task], ..*edge };
        }
        Self { name: self.name.clone(), tasks, groups: self.groups.clone(), deferred: Vec::new() }
    }

    /// What a sweep waits for, for a message.
    pub fn awaited(&self, sweep: &Deferred) -> String {
        let (name, source) = (&self.tasks[sweep.members.start].name, &sweep.source);
        let writer = &self.tasks[sweep.writers[0]].id;
        format!("task `{name}` depends on `{source}`, which is read when `{writer}` has finished")
    }
}
