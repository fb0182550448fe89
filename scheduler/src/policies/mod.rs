//! The policies, one to a module. Each chooses an order and places, and returns a timeline.

pub(crate) mod best;
pub(crate) mod broker;
mod fcfs;
pub(crate) mod grads;
mod heft;
pub(crate) mod money;
mod titan;

use std::str::FromStr;

use ecost_units::{Error, Result, text};
use strum::{Display, IntoStaticStr, VariantArray};

use crate::simulator::Stuck;
use crate::{Options, Problem};
use best::Found;

/// A way to choose where and in what order tasks run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Policy {
    /// The list heuristics, then local search from the shortest.
    #[default]
    Best,
    /// HEFT with insertion.
    Heft,
    /// The shortest of the next three.
    Grads,
    /// GrADS's min-min.
    MinMin,
    /// GrADS's max-min.
    MaxMin,
    /// GrADS's sufferage.
    Sufferage,
    /// First come, first served.
    Fcfs,
    /// TITAN's genetic algorithm, planning anew as each sub-workflow arrives.
    Titan,
    /// TITAN's broker: each sub-workflow whole on the resource that finishes it first.
    Broker,
    /// The least sum of node-hours and the price of waiting, as in ISS.
    Cost,
}

impl Policy {
    /// Every policy.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }

    /// What `--policy` calls it.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl FromStr for Policy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bare = |name: &str| name.to_lowercase().replace(['-', '_'], "");
        let text = if text.eq_ignore_ascii_case("iss") { Self::Cost.name() } else { text };
        let found = Self::all().find(|policy| bare(policy.name()) == bare(text));
        found.ok_or_else(|| text::unknown("policy", text, Self::all().map(Self::name)))
    }
}

/// Runs the policy of `options`. The planner has ways of its own for `cost` and `broker`.
pub(crate) fn search<'p>(problem: &'p Problem<'p>, options: &Options) -> Result<Found<'p>, Stuck> {
    let timeline = match options.policy {
        Policy::Grads => return best::of_grads(problem, options),
        Policy::Heft => heft::heft(problem),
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
