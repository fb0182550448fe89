//! Sites that are rented: they take tasks only while they have an instance.

use std::collections::HashMap;

use super::{Attempt, Phase, StateMachine};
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
        for id in self.live.iter().filter(|id| self.attempts[id].part.awaits_instance) {
            let assignment = &self.attempts[id].assignment;
            let own = Need {
                wait: self.wait_for_peers(*id, now),
                seconds: assignment.end - assignment.start,
            };
            let first = needs.entry(assignment.sites[0]).or_insert(own);
            first.wait = first.wait.min(own.wait);
        }
        needs
    }

    /// The seconds until the peers of a member are through their queues. Without a reservation
    /// nobody knows, and no instance is paid to wait for that.
    fn wait_for_peers(&self, id: AttemptId, now: f64) -> f64 {
        let is_queued = |it: &Attempt| !it.part.has_arrived && self.has_own_job(&it.assignment);
        match self.gang_of(id).is_some_and(|gang| self.round(gang).any(is_queued)) {
            true => {
                self.attempts[&id].part.booked.map_or(f64::INFINITY, |start| (start - now).max(0.0))
            }
            false => 0.0,
        }
    }

    /// Whether a member is for a rented site that has no instance, or is not to keep it yet.
    pub(crate) fn is_held_back(&self, id: AttemptId, now: f64) -> bool {
        let site = self.attempts[&id].assignment.sites[0];
        let rental = self.sites[site].rental.as_ref();
        self.lacks_instance(site)
            || rental.is_some_and(|it| self.wait_for_peers(id, now) > it.billing.boot)
    }

    /// The sites at which a task runs, or from which its outputs or a stream have still to come.
    pub(crate) fn sites_in_use(&self) -> impl Iterator<Item = usize> {
        let sent = self.live.iter().filter(|id| !self.attempts[id].part.awaits_instance);
        let counted = sent.flat_map(|id| self.attempts[id].relies.iter().chain([id]));
        counted.filter_map(|id| Some(self.attempts.get(id)?.assignment.sites[0]))
    }

    /// Ends the attempts of a site whose instance is gone. Those that are being collected end when
    /// their transfer does.
    pub(crate) fn lose_instance(&mut self, site: usize, outcome: &Outcome) {
        self.loads[site].has_instance = false;
        let is_there = |id: &&AttemptId| {
            let attempt = &self.attempts[id];
            attempt.assignment.sites[0] == site && !attempt.part.awaits_instance
        };
        for id in Vec::from_iter(self.live.iter().filter(is_there).copied()) {
            match self.attempts[&id].phase {
                Phase::Held => self.abort(id),
                _ => self.ended(id, outcome.clone()),
            }
        }
    }
}
