//! Sites in a batch system that are to be had only in a slot, and how each is held.

use super::StateMachine;
use crate::attempt::AttemptId;
use crate::work::Assignment;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Tenure {
    /// Nothing starts there.
    #[default]
    Unheld,
    /// Jobs go into the reservation of this name.
    Reserved(String),
    /// Tasks go into a pilot job: this one, once it runs.
    Piloted(Option<AttemptId>),
}

impl StateMachine<'_> {
    pub(super) fn is_in_slot(&self, assignment: &Assignment) -> bool {
        self.sites[assignment.sites[0]].slot.is_some()
    }

    /// Whether a task would run inside a pilot job. That has one node, and shares out only cores.
    pub(crate) fn is_guest(&self, assignment: &Assignment) -> bool {
        matches!(self.loads[assignment.sites[0]].tenure, Tenure::Piloted(_))
            && assignment.sites.len() == 1
            && assignment.extras.is_empty()
            && !self.tasks[assignment.task].mpi
    }

    pub(crate) fn has_own_job(&self, assignment: &Assignment) -> bool {
        self.is_batch(assignment.sites[0]) && !self.is_guest(assignment)
    }

    /// Whether a task must wait for its slot to be held.
    pub(super) fn awaits_slot(&self, assignment: &Assignment) -> bool {
        match self.loads[assignment.sites[0]].tenure {
            Tenure::Unheld => self.is_in_slot(assignment) && self.is_batch(assignment.sites[0]),
            Tenure::Piloted(None) => self.is_guest(assignment),
            Tenure::Reserved(_) | Tenure::Piloted(Some(_)) => false,
        }
    }

    /// The pilot job that a task would run in now.
    pub(super) fn pilot(&self, assignment: &Assignment) -> Option<AttemptId> {
        match self.loads[assignment.sites[0]].tenure {
            Tenure::Piloted(pilot) if self.is_guest(assignment) => pilot,
            _ => None,
        }
    }

    /// The reservation that an attempt's job goes into.
    pub(crate) fn reservation(&self, id: AttemptId) -> Option<&String> {
        let attempt = &self.attempts[&id];
        match &self.loads[attempt.assignment.sites[0]].tenure {
            Tenure::Reserved(name) => Some(name),
            _ => attempt.part.reservation.as_ref(),
        }
    }

    pub(crate) fn set_tenure(&mut self, site: usize, tenure: Tenure) {
        self.loads[site].tenure = tenure;
        let is_here = |task: &&usize| {
            self.nodes[**task].assignments.iter().any(|(it, _)| it.sites[0] == site)
        };
        self.offers.extend(self.order.iter().rev().filter(is_here));
    }

    /// The places that this session's attempts run in, or may yet.
    pub(crate) fn places_in_use(&self) -> impl Iterator<Item = &Assignment> {
        let live = self.live.range(AttemptId(self.last_id.0, 0)..).map(|id| &self.attempts[id]);
        let running = live.filter(|it| it.outcome.is_none()).map(|it| &it.assignment);
        let unsettled = self.nodes.iter().filter(|node| node.final_state.is_none());
        let planned = unsettled.flat_map(|node| &node.assignments).filter(|(_, taken)| !taken);
        running.chain(planned.map(|(it, _)| it).filter(|it| !self.halted && self.is_up(it)))
    }

    /// A name for an attempt, or for a pilot job.
    pub(crate) fn new_id(&mut self) -> AttemptId {
        self.last_id.1 += 1;
        self.last_id
    }
}
