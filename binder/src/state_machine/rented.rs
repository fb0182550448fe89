//! Sites that are rented: they take tasks only while they have an instance.

use std::collections::HashMap;

use super::{Phase, StateMachine};
use crate::attempt::{AttemptId, Outcome};

/// The next task of a site.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    /// The seconds until it could start.
    pub wait: f64,
    /// Its planned length.
    pub seconds: f64,
}

impl StateMachine<'_> {
    pub(super) fn lacks_instance(&self, site: usize) -> bool {
        self.sites[site].rental.is_some() && !self.loads[site].has_instance
    }

    pub(super) fn is_spot(&self, site: usize) -> bool {
        self.sites[site].rental.as_ref().is_some_and(|rental| rental.resource.spot)
    }

    /// The rented sites for which a task is planned that has yet to start.
    pub(crate) fn needs(&self, now: f64) -> HashMap<usize, Need> {
        let (mut needs, mut spans) = (HashMap::<usize, Need>::new(), None);
        let open = self.nodes.iter().filter(|node| node.final_state.is_none() && !self.halted);
        for (assignment, _) in open.flat_map(|node| &node.assignments).filter(|(_, taken)| !taken) {
            let site = assignment.sites[0];
            if self.sites[site].rental.is_some() && self.is_up(assignment) {
                let spans = spans.get_or_insert_with(|| self.spans(&self.progress(now), None));
                let wait = match self.loads[site].ready.is_empty() {
                    true => spans[assignment.task].0.max(assignment.not_before - now),
                    false => 0.0,
                };
                let own = Need { wait, seconds: assignment.end - assignment.start };
                let first = needs.entry(site).or_insert(own);
                if (own.wait, own.seconds) < (first.wait, first.seconds) {
                    *first = own;
                }
            }
        }
        needs
    }

    /// The sites at which a task runs, or from which its outputs or a stream have still to come.
    pub(crate) fn sites_in_use(&self) -> impl Iterator<Item = usize> {
        let counted = self.live.iter().flat_map(|id| self.attempts[id].relies.iter().chain([id]));
        counted.filter_map(|id| Some(self.attempts.get(id)?.assignment.sites[0]))
    }

    /// Ends the attempts of a site whose instance is gone. Those that are being collected end when
    /// their transfer does.
    pub(crate) fn lose_instance(&mut self, site: usize, outcome: &Outcome) {
        self.loads[site].has_instance = false;
        let is_there = |id: &&AttemptId| self.attempts[id].assignment.sites[0] == site;
        for id in Vec::from_iter(self.live.iter().filter(is_there).copied()) {
            match self.attempts[&id].phase {
                Phase::Held => self.abort(id),
                _ => self.ended(id, outcome.clone()),
            }
        }
    }
}
