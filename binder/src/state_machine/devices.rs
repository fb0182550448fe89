//! Which of a host's GPUs an attempt gets. A batch system decides that for itself.

use super::StateMachine;
use crate::work::Assignment;

impl StateMachine<'_> {
    /// The lowest numbers that are free on all the hosts of an assignment, as many as it needs, or
    /// else all that there are. Sites that are one host share out its devices.
    pub(super) fn free_devices(&self, assignment: &Assignment) -> Vec<u32> {
        let wanted = self.devices_wanted(assignment);
        if wanted == 0 {
            return Vec::new();
        }
        let is_same = |a: usize, b: usize| self.sites[a].endpoint == self.sites[b].endpoint;
        let on_host = |site: &usize| -> u32 {
            let same = (0..self.sites.len()).filter(|other| is_same(*site, *other));
            same.map(|other| self.sites[other].gpus).sum()
        };
        let is_here = |site: &usize| assignment.sites.iter().any(|own| is_same(*own, *site));
        let live = self.live.iter().map(|id| &self.attempts[id]);
        let beside = live.filter(|attempt| attempt.assignment.sites.iter().any(is_here));
        let taken: Vec<u32> = beside.flat_map(|attempt| attempt.devices.clone()).collect();
        let all = 0..assignment.sites.iter().map(on_host).min().unwrap_or(0);
        all.filter(|device| !taken.contains(device)).take(wanted).collect()
    }

    pub(super) fn devices_wanted(&self, assignment: &Assignment) -> usize {
        if self.is_batch(assignment.sites[0]) { 0 } else { assignment.extras.gpus as usize }
    }
}
