//! Plans for small problems whose answers are known, and properties of plans for random ones.

mod checker;
mod cloud;
mod critical;
mod grids;
mod known;
mod limits;
mod market;
mod random;
mod titan;
mod together;

use ecost_scheduler::{Options, Placement, PlainSeconds, Plan, Policy, Problem};
use ecost_units::Result;
use ecost_workflow::{Resources, Workflow};

/// A workflow and resources, from the inline tables of their tasks and resources and other keys.
struct Case(Workflow, Resources);

impl Case {
    fn new(workflow: &str, resources: &str) -> Self {
        Self(Workflow::parse(workflow).unwrap(), Resources::parse(resources).unwrap())
    }

    fn problem(&self) -> Result<Problem<'_>> {
        Problem::new(&self.0, &self.1, &PlainSeconds)
    }

    fn try_plan(&self, options: &Options) -> Result<Plan> {
        ecost_scheduler::plan(&self.problem()?, options)
    }

    fn plan(&self, policy: Policy) -> Plan {
        self.try_plan(&quick(policy)).unwrap()
    }
}

fn quick(policy: Policy) -> Options {
    Options { policy, effort: 0.1, ..Options::default() }
}

fn task<'p>(plan: &'p Plan, id: &str) -> &'p Placement {
    plan.tasks.iter().find(|placement| placement.id == id).unwrap()
}

/// A task's resource, start and end.
fn place<'p>(plan: &'p Plan, id: &str) -> (&'p str, f64, f64) {
    let Placement { resource, start, end, .. } = task(plan, id);
    (resource, *start, *end)
}
