//! A plan: where and when each task runs. Times are seconds from the plan's start.

use std::collections::{BTreeMap, HashMap};

use ecost_units::stored::Stored;
use ecost_units::{Bytes, Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::critical::{Ready, Schedule, Span, Step, Wait};

/// What `ecost schedule` writes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    /// The policy that was asked for.
    pub policy: String,
    /// When the last task ends.
    pub makespan: f64,
    /// No plan on these resources ends sooner.
    pub lower_bound: f64,
    /// The node-seconds before the makespan in which a node is on offer and runs nothing.
    #[serde(default)]
    pub idle: f64,
    /// The price, if anything has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Money>,
    /// The chance that every task succeeds, if any resource has a failure rate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reliability: Option<f64>,
    /// The nodes that the plan was confined to, if a virtual grid was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grid: Option<Grid>,
    /// What an auction achieved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auction: Option<Auction>,
    /// The policies that were tried on the way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tried: Vec<Trial>,
    /// The policies that were beyond the work budget.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
    /// Reasons to doubt the plan.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// How each sub-workflow fares, if there are several, one has a deadline, or they bid.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupOutcome>,
    /// The instances that it rents.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub instances: Vec<Instance>,
    /// The chain of placements, each held up by the one before, that ends last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub critical_path: Vec<Step>,
    /// The placements, by start time.
    pub tasks: Vec<Placement>,
}

/// One copy of a task on its hosts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Placement {
    /// The task's id.
    pub id: String,
    /// The resource's name.
    pub resource: String,
    /// When it starts.
    pub start: f64,
    /// When it ends.
    pub end: f64,
    /// Its nodes, numbered from 0 within the resource. Its files are on the first.
    pub hosts: Vec<u32>,
    /// Its cores on each node.
    pub cores: u32,
    /// Its memory on each node, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Bytes>,
    /// Its GPUs on each node, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<u32>,
    /// Its scratch space on each node, if it asks for any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk: Option<Bytes>,
    /// 0, or the number of a copy that races the first.
    #[serde(default)]
    pub replica: u32,
    /// The variant chosen, if the task has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// The slot that holds the nodes, numbered from 0 within the resource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<usize>,
    /// The time in the resource's queue that is allowed for before the start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<f64>,
    /// The parent whose data arrives last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
    /// The prediction behind the duration, unless that comes from plain seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub predicted: Option<Cost>,
    /// The seconds after which a run stops it, since it would then harm a group that has bid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_limit: Option<f64>,
}

/// What a kind of task takes on a class of machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cost {
    /// The expected run time.
    pub seconds: f64,
    /// The low end of its interval.
    pub low: f64,
    /// The high end of its interval.
    pub high: f64,
    /// A run time that is exceeded once in a hundred.
    pub seconds_bound: f64,
    /// The expected peak memory on each host.
    pub memory: Option<Bytes>,
    /// A peak that is exceeded once in a hundred.
    pub memory_bound: Option<Bytes>,
    /// The ratio of computation to communication.
    pub gamma: Option<f64>,
}

/// A price, in the currency of the resource file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Money {
    /// The sum of the two parts.
    pub total: f64,
    /// Node-hours and slots.
    pub computing: f64,
    /// The price of waiting for the result.
    pub waiting: f64,
}

/// One instance of a cloud, which is paid for from its launch to its end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Instance {
    /// The resource's name.
    pub resource: String,
    /// The node that it is, numbered from 0 within the resource.
    pub node: u32,
    /// When it is asked for.
    pub launch: f64,
    /// When its last task ends.
    pub end: f64,
    /// Its part of the plan's price.
    pub price: f64,
}

/// A virtual grid: a request, and the nodes that were selected for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Grid {
    /// The request, in vgDL.
    pub request: String,
    /// The number of nodes, by resource.
    pub nodes: BTreeMap<String, u32>,
    /// The nodes of each innermost aggregate, in the request's order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<GridPart>,
    /// What the request's ranking functions come to, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<f64>,
    /// The aggregates that could not be had, and what stands in for each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub substitutions: Vec<Substitution>,
}

/// One bag or cluster of nodes in a virtual grid.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GridPart {
    /// The names in the request that lead to it, as in `site[0].node`.
    pub name: String,
    /// Its nodes, numbered as a placement's hosts are, by resource.
    pub hosts: BTreeMap<String, Vec<u32>>,
}

/// An equivalent that was taken in place of a first choice.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Substitution {
    /// The aggregate as it was asked for, in vgDL.
    pub wanted: String,
    /// The aggregate that was selected.
    pub taken: String,
}

/// The worth of an auction's winners, beside the most that was possible.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Auction {
    /// The sum of their values.
    pub value: f64,
    /// No groups that can all end in time are worth more.
    pub upper_bound: f64,
    /// The share of that bound which the value falls short by.
    pub gap: f64,
    /// Whether the winners are proved the best, and each payment is the exact VCG price.
    pub exact: bool,
}

/// The makespan that one policy reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    /// The policy.
    pub policy: String,
    /// Its makespan.
    pub makespan: f64,
}

/// How a sub-workflow fares.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GroupOutcome {
    /// Its name.
    pub name: String,
    /// Whether it runs, if the policy goes by bids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub admitted: Option<bool>,
    /// What it bid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    /// What it pays, or if that is below 0, receives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payment: Option<f64>,
    /// Why it is left out, or some of its tasks are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// When its first task starts; 0 if it is left out.
    pub start: f64,
    /// When its last task ends; 0 if it is left out.
    pub end: f64,
    /// The deadline that it states, or that the broker hands it.
    pub deadline: Option<f64>,
    /// By how much it misses the deadline.
    pub late: f64,
}

impl Stored for Plan {
    const FORMAT: &'static str = "ecost-plan";
    const VERSION: u32 = 1;
    const MADE_BY: &'static str = "ecost schedule -o";

    fn validate(&self) -> Result<()> {
        if self.critical_path.iter().any(|step| step.task >= self.tasks.len()) {
            let cause = "the critical path names a task that the plan lacks";
            return Err(Error::new(cause, "make the plan anew with `ecost schedule -o`"));
        }
        let in_order = |p: &&Placement| {
            0.0 <= p.start
                && p.start <= p.end
                && p.end <= self.makespan
                && p.time_limit.is_none_or(|limit| limit > 0.0)
        };
        match self.tasks.iter().find(|placement| !in_order(placement)) {
            Some(placement) => Err(Error::new(
                format!("the times of task `{}` do not lie in order within the plan", placement.id),
                "make the plan anew with `ecost schedule -o`",
            )),
            None => Ok(()),
        }
    }
}

impl Plan {
    /// Whether it says which groups are admitted.
    pub fn is_award(&self) -> bool {
        self.groups.iter().any(|group| group.admitted.is_some())
    }

    /// The groups that are not admitted.
    pub fn left_out(&self) -> impl Iterator<Item = &GroupOutcome> {
        self.groups.iter().filter(|group| group.admitted == Some(false))
    }

    /// The path that the simulator found. For a plan that was stored without one, it is inferred from
    /// the times, which cannot tell what a node lacked.
    pub fn critical_steps(&self) -> Vec<Step> {
        if !self.critical_path.is_empty() {
            return self.critical_path.clone();
        }
        let (mut nodes, mut last_copy) = (HashMap::new(), HashMap::new());
        let spans = self.tasks.iter().enumerate().map(|(index, task)| {
            last_copy.insert(&task.id, index);
            let number = |host: &u32| {
                let unused = nodes.len();
                *nodes.entry((&task.resource, *host)).or_insert(unused)
            };
            let nodes = task.hosts.iter().map(number).collect();
            Span { nodes, start: task.start, end: task.end, ..Span::default() }
        });
        let spans: &Vec<Span> = &spans.collect();
        let ready = |index: usize| {
            let task = &self.tasks[index];
            let after = task.after.as_ref().and_then(|parent| last_copy.get(parent).copied());
            let (at, waits_for) = match after.map(|parent| &spans[parent]) {
                Some(parent) if parent.end > task.start => (parent.start, Wait::Stream),
                Some(parent) => (parent.end, Wait::Parent),
                None => (0.0, Wait::Nothing),
            };
            Ready { at: at + task.wait.unwrap_or(0.0), waits_for, after }
        };
        Schedule { spans, capacity: &|_| None, ready: &ready, lag: 0.0 }.critical_path()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_survives_being_written() {
        let plan =
            Plan::from_json(include_str!("../../tests/samples/planning/plan-1.json")).unwrap();
        assert_eq!((plan.makespan, &plan.tasks[1].hosts[..]), (13.0, &[0, 1][..]));
        assert_eq!(Plan::from_json(&plan.to_json()), Ok(plan));
    }
}
