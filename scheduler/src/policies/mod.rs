//! The policies, one to a module. Each chooses an order and places, and returns a timeline.

pub(crate) mod best;
pub(crate) mod broker;
pub(crate) mod cloud;
mod fcfs;
pub(crate) mod grads;
mod heft;
pub(crate) mod money;
mod titan;

use crate::simulator::Stuck;
use crate::{Options, Policy, Problem};
use best::Found;

/// Runs the policy of `options`. The planner has ways of its own for `cost` and `broker`.
pub(crate) fn search<'p>(problem: &'p Problem<'p>, options: &Options) -> Result<Found<'p>, Stuck> {
    let timeline = match options.policy {
        Policy::Grads => return best::of_grads(problem, options),
        Policy::Heft => heft::heft(problem),
        Policy::Auction | Policy::Externality => unreachable!("the planner holds the market"),
        Policy::MinMin | Policy::MaxMin | Policy::Sufferage => {
            grads::grads(problem, options.policy, options)
        }
        Policy::Fcfs => fcfs::fcfs(problem),
        Policy::Titan => titan::titan(problem, options),
        Policy::Best | Policy::Cost | Policy::Broker => return best::best(problem, options),
    };
    timeline.map(Found::from)
}

/// Counts down each open task's parents as they are placed.
struct Frontier<'p> {
    problem: &'p Problem<'p>,
    /// For each open task, its open parents that are not placed yet.
    waiting: Vec<usize>,
}

impl<'p> Frontier<'p> {
    /// The frontier before any task is placed, and the tasks that are ready then.
    fn new(problem: &'p Problem<'p>) -> (Self, Vec<usize>) {
        let mut waiting = vec![0; problem.workflow.tasks.len()];
        // A task that has started never comes ready, even if a parent of it is to run again.
        problem.started.iter().for_each(|(task, _)| waiting[*task] = 1);
        for &task in &problem.open {
            problem.children[task].iter().for_each(|edge| waiting[edge.task] += 1);
        }
        let ready = (0..waiting.len()).filter(|task| waiting[*task] == 0).collect();
        (Self { problem, waiting }, ready)
    }

    /// Adds to `ready` the tasks that waited only for `task`.
    fn release(&mut self, task: usize, ready: &mut Vec<usize>) {
        for edge in &self.problem.children[task] {
            self.waiting[edge.task] -= 1;
            ready.extend((self.waiting[edge.task] == 0).then_some(edge.task));
        }
    }
}
