//! Tasks that arrive while the run goes, and are placed one at a time.

use ecost_record::TaskState;

use super::{Action, Node, Phase, StateMachine};
use crate::broker::Retry;
use crate::work::{Assignment, Site, TaskSpec};

impl<'a> StateMachine<'a> {
    /// A run with no task yet, which goes on until it is closed. It asks for each place with
    /// [`Action::Offer`], and again for each retry.
    pub(crate) fn open(sites: &'a [Site], session: u32) -> Self {
        Self { is_brokered: true, takes_more: true, ..Self::new(&[], sites, session) }
    }

    /// Takes a task that has no parents, and gives its index.
    pub(crate) fn add(&mut self, task: TaskSpec) -> usize {
        let index = self.tasks.len();
        self.producers.extend(task.outputs.iter().map(|path| (path.clone(), index)));
        self.tasks.to_mut().push(task);
        self.nodes.push(Node::default());
        self.order.push(index);
        self.offers.push(index);
        index
    }

    /// Asks once for the place of a task that could start.
    pub(super) fn ask_for_place(&mut self, task: usize) {
        let node = &mut self.nodes[task];
        if node.live.is_empty() && !node.is_offered {
            node.is_offered = true;
            self.actions.push(Action::Offer(task));
        }
    }

    pub(crate) fn retry(&self, task: usize) -> Retry {
        let Node { least, avoided, .. } = &self.nodes[task];
        Retry { seconds: least.seconds, bytes: least.bytes, avoided: avoided.clone() }
    }

    /// If the site has been lost meanwhile, the task is offered again.
    pub(super) fn place(&mut self, assignment: Assignment) {
        let (task, node) = (assignment.task, &mut self.nodes[assignment.task]);
        if std::mem::take(&mut node.is_offered) {
            node.assignments = vec![(assignment, false)];
            self.offers.push(task);
        }
    }

    /// A task whose outputs are on their way home is left to finish.
    pub(super) fn cancel(&mut self, task: usize) {
        if !self.nodes[task].live.iter().any(|id| self.attempts[id].phase == Phase::Collecting) {
            self.end_task(task, TaskState::Cancelled, "it was cancelled".into());
        }
    }

    pub(super) fn recall(&mut self, task: usize) {
        let is_waiting = |id: &_| {
            let attempt = &self.attempts[id];
            attempt.start.is_none() && attempt.phase == Phase::Live
        };
        if let Some(id) = self.usable(task).filter(is_waiting) {
            self.nodes[task].avoided.push(self.attempts[&id].assignment.sites[0]);
            self.abort(id);
        }
    }

    /// The most time and the most memory that any site still gives.
    pub(super) fn highest_ceiling(&self) -> (f64, u64) {
        let up = (0..self.sites.len()).filter(|site| !self.loads[*site].down);
        up.map(|site| self.ceiling(site)).fold((0.0, 0), |a, b| (a.0.max(b.0), a.1.max(b.1)))
    }

    /// Keeps a task from a site that has failed it, and says whether another endpoint is left.
    pub(super) fn avoid(&mut self, task: usize, site: usize) -> bool {
        self.nodes[task].avoided.push(site);
        let is_fresh = |site: usize| {
            let is_same = |other: &usize| self.sites[*other].endpoint == self.sites[site].endpoint;
            !self.loads[site].down && !self.nodes[task].avoided.iter().any(is_same)
        };
        (0..self.sites.len()).any(is_fresh)
    }
}
