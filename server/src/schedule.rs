//! Planning a workflow that came in a request. No path in it is ever opened.

use ecost::plan::ModelCosts;
use ecost_model::Model;
use ecost_scheduler::{Options, Plan, Problem};
use ecost_units::{Error, Result};
use ecost_workflow::{Resources, Workflow};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::catalog::{Catalog, MEASURED};

const MOST_TASKS: usize = 10_000;
const MOST_NODES: u64 = 10_000;
/// The most ways to run a task on a resource, summed over the tasks. Each may need a prediction.
const MOST_WAYS: usize = 200_000;
/// The most ways to put a task on a node, all of which one pass of a list heuristic tries.
const MOST_TRIALS: u64 = 100_000_000;
const MOST_EFFORT: f64 = 2.0;

/// A workflow of up to 10,000 tasks, and up to 10,000 nodes to plan it on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ScheduleRequest {
    /// The workflow. A task's `model` is a name from /v1/models.
    workflow: Document,
    /// The resources. A resource's `machine` is a name from /v1/machines.
    resources: Document,
    /// As for `ecost schedule --policy`; `best` if unstated.
    policy: Option<String>,
    /// The seed of the search.
    #[serde(default)]
    seed: u64,
    /// Multiplies the work budget, which is about a second: from 0 to 2.
    effort: Option<f64>,
}

/// The text of a file, or its keys as an object.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "this is not a document; send a file's text, or an object")]
enum Document {
    Text(String),
    Keys(Map<String, Value>),
}

impl Document {
    fn parse<T>(&self, what: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let text = match self {
            Self::Text(text) => ecost_units::text::decode(text.clone().into_bytes())?,
            Self::Keys(keys) => Value::from(keys.clone()).to_string(),
        };
        parse(&text).map_err(|error| error.context(what))
    }
}

pub(crate) fn plan(catalog: &Catalog, request: &ScheduleRequest) -> Result<Plan> {
    let options = options(request)?;
    let parse = |text: &str| Workflow::parse_within(text, MOST_TASKS);
    let mut workflow = request.workflow.parse("workflow", parse)?;
    let resources = request.resources.parse("resources", Resources::parse)?;
    check_size(&workflow, &resources)?;
    check_names(catalog, &workflow, &resources)?;
    let model = |name: &str| catalog.model(name).cloned();
    let machine = |name: Option<&str>, model: &Model| catalog.machine_for(name, model).cloned();
    let costs = ModelCosts::with(&mut workflow, &resources, None, model, machine)?;
    let problem = Problem::for_policy(&workflow, &resources, &costs, options.policy)?;
    let mut plan = ecost_scheduler::plan(&problem, &options)?;
    plan.warnings.extend(costs.warnings(&workflow, &resources, &plan));
    Ok(plan)
}

/// Refuses what names a file, which would otherwise be ignored in silence.
fn check_names(catalog: &Catalog, workflow: &Workflow, resources: &Resources) -> Result<()> {
    if let Some(task) = workflow.tasks.iter().find(|t| t.at_file.is_some() || !t.at_size.is_empty())
    {
        let cause = "its size comes from a file, and the service reads none";
        return Err(task.blame(Error::new(cause, "state the size with `at`")));
    }
    for resource in &resources.resources {
        let named = |error: Error| error.context(format_args!("resource `{}`", resource.name));
        if resource.queue_log.is_some() {
            let cause = "`queue_log` names a file, and the service reads none";
            return Err(named(Error::new(cause, "state the wait with `wait`")));
        }
        if let Some(name) = resource.machine.as_deref().filter(|name| *name != MEASURED) {
            catalog.machine(name).map_err(named)?;
        }
    }
    Ok(())
}

fn options(request: &ScheduleRequest) -> Result<Options> {
    let effort = request.effort.unwrap_or(1.0);
    if !(0.0..=MOST_EFFORT).contains(&effort) {
        let cause = format!("an effort of {effort} is outside the service's limits");
        return Err(Error::new(cause, format!("give 0 to {MOST_EFFORT}, or use `ecost schedule`")));
    }
    let policy = request.policy.as_deref().map(str::parse).transpose()?.unwrap_or_default();
    Ok(Options { policy, seed: request.seed, effort, ..Options::default() })
}

fn check_size(workflow: &Workflow, resources: &Resources) -> Result<()> {
    let refuse = |found: String| {
        let cause = format!("{found}, which is beyond the service's limit");
        Err(Error::new(cause, "use `ecost schedule`"))
    };
    let nodes = resources.resources.iter().map(|resource| {
        let in_slots: u64 = resource.slots.iter().map(|slot| u64::from(slot.nodes)).sum();
        in_slots.max(resource.hosts.len() as u64).max(resource.nodes.unwrap_or(1).into())
    });
    let nodes: u64 = nodes.sum();
    if nodes > MOST_NODES {
        return refuse(format!("there are {nodes} nodes"));
    }
    let forms =
        workflow.tasks.iter().map(|task| task.hosts.len().max(1) * (1 + task.variants.len()));
    let pools: usize = resources.resources.iter().map(|resource| resource.slots.len().max(1)).sum();
    let forms: usize = forms.sum();
    let (ways, trials) = (forms.saturating_mul(pools), nodes.saturating_mul(forms as u64));
    if trials > MOST_TRIALS {
        return refuse(format!("there are {trials} ways to put a task on a node"));
    }
    if ways > MOST_WAYS {
        return refuse(format!("there are {ways} ways to put a task on a resource"));
    }
    Ok(())
}
