//! What earlier runs leave: results that still hold, and attempts that are still at work.

use std::collections::{BTreeMap, BTreeSet};

use ecost_record::TaskState;
use ecost_workflow::holders;

use super::{Attempt, Node, StateMachine};
use crate::attempt::AttemptId;
use crate::stamp::digest;

impl StateMachine<'_> {
    /// Marks what is up to date, once recipes and priors are set.
    pub(crate) fn skip_unchanged(&mut self) {
        // The children of one member of a gang may come before the parents of another.
        loop {
            let before = self.settled;
            (0..self.order.len()).for_each(|index| _ = self.try_skip(self.order[index]));
            if self.gangs.is_empty() || self.settled == before {
                return;
            }
        }
    }

    pub(super) fn try_skip(&mut self, task: usize) -> bool {
        let node = &mut self.nodes[task];
        if let Some(gang) = node.gang {
            return self.try_skip_gang(gang);
        }
        let Some(prior) = node.prior.take_if(|_| node.unfinished_parents == 0) else {
            return false;
        };
        let unchanged = prior.fingerprint == self.fingerprint(task);
        if unchanged {
            self.nodes[task].done = Some(prior);
            self.set_final_state(task, TaskState::UpToDate);
        }
        unchanged
    }

    /// A parent counts by the files that it hands over, so that one that reruns to the same
    /// effect reruns nothing. Without files, it counts by its own fingerprint.
    pub(super) fn fingerprint(&self, index: usize) -> String {
        let task = &self.tasks[index];
        let done = |parent: usize| self.nodes[parent].done.as_ref();
        let made = task
            .inputs
            .iter()
            .chain(&task.streams)
            .filter_map(|path| Some((path, *self.producers.get(path.as_str())?)));
        let givers: BTreeSet<usize> = made.clone().map(|(_, parent)| parent).collect();
        let files: BTreeMap<_, _> = made
            .map(|(path, parent)| {
                let stamp = holders(path).find_map(|holder| done(parent)?.outputs.get(holder));
                (path, stamp.map(|stamp| &stamp.hash))
            })
            .collect();
        let others = task.parents.iter().filter(|parent| !givers.contains(parent));
        let others: BTreeSet<_> = others
            .filter_map(|parent| done(*parent))
            .flat_map(|done| std::iter::once(&done.fingerprint).chain(&done.undeclared))
            .collect();
        digest(&(&self.nodes[index].recipe, files, others))
    }

    /// Takes over an attempt of an earlier session, if what it started from still holds.
    /// Attempts must be offered in the order of their ids.
    pub(crate) fn adopt(&mut self, id: AttemptId, attempt: Attempt) -> bool {
        let (task, sound) = (attempt.assignment.task, self.is_sound(id, &attempt));
        if sound {
            self.nodes[task].prior = None;
            self.nodes[task].assignments.push((attempt.assignment.clone(), true));
            self.admit(id, attempt);
        }
        sound
    }

    pub(super) fn is_sound(&self, id: AttemptId, attempt: &Attempt) -> bool {
        let task = attempt.assignment.task;
        let holds = |parent: &usize| match &self.nodes[*parent] {
            _ if self.tasks[task].is_peer(&self.tasks[*parent]) => true,
            Node { done: Some(done), .. } => done.attempt < id,
            node => node.live.iter().any(|live| attempt.relies.contains(live)),
        };
        let winners: BTreeSet<AttemptId> = self.tasks[task]
            .parents
            .iter()
            .filter_map(|parent| Some(self.nodes[*parent].done.as_ref()?.attempt))
            .collect();
        // A member of a gang counts only on its own round.
        let is_usable =
            |id| self.nodes[task].gang.is_some() || self.live.contains(id) || winners.contains(id);
        self.nodes[task].final_state.is_none()
            && self.tasks[task].parents.iter().all(holds)
            && attempt.relies.iter().all(is_usable)
    }
}
