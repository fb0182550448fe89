//! `ecost schedule`.

use std::path::PathBuf;

use ecost::files;
use ecost::plan::Loaded;
use ecost_scheduler::{Explanation, Plan, Problem, admitted_tasks};
use ecost_units::stored::Stored;
use ecost_units::{Error, Result, Seconds};
use serde_json::json;

use super::render;
use crate::args::PlanArgs;
use crate::output;
use crate::table::printable;

const EXAMPLES: &str = "Examples:
  ecost schedule workflow.toml
  ecost schedule montage.json --resources cluster.toml --compare
  ecost schedule workflow.toml --resources cloud.toml --deadline 2h -o plan.json
  ecost schedule ana.toml ben.toml --resources shared.toml --policy auction";

/// Plan where and when each task of a workflow runs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Tabulate every policy
    #[arg(long, group = "view", conflicts_with_all = ["output", "policy"])]
    compare: bool,
    /// Say why a task went where it did
    #[arg(long, group = "view", value_name = "TASK")]
    explain: Option<String>,
    /// List the trade-off between time and money
    #[arg(long, group = "view", conflicts_with_all = ["output", "policy"])]
    pareto: bool,
    /// Find the smallest vgDL request that comes within 5% of the best makespan
    #[arg(long, group = "view", conflicts_with = "grid")]
    smallest_grid: bool,
    /// Also save the plan, for `ecost run --plan` and `ecost report`
    #[arg(short, long, value_name = "PLAN")]
    output: Option<PathBuf>,
    /// Print JSON, in seconds and bytes
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    plan: PlanArgs,
    /// More workflows, which share the resources with the first
    #[arg(value_name = "MORE")]
    others: Vec<PathBuf>,
}

pub(super) fn run(args: &Args) -> Result<()> {
    if let Some(output) = &args.output {
        let inputs =
            [&args.plan.workflow].into_iter().chain(&args.plan.resources).chain(&args.others);
        inputs.into_iter().try_for_each(|input| files::check_distinct(output, input))?;
        files::check_writable(output)?;
    }
    let loaded = args.plan.load(&args.others)?;
    args.explain.as_ref().map(|id| loaded.workflow.find(id)).transpose()?;
    let problem = loaded.problem()?;
    if args.compare {
        return compare(&loaded, &problem, args.json);
    }
    if args.pareto {
        return pareto(&loaded, &problem, args.json);
    }
    let plan = match args.smallest_grid {
        true => smallest_grid(&loaded, &problem)?,
        false => loaded.plan_of(&problem, &loaded.options)?,
    };
    warn(&plan);
    args.output.iter().try_for_each(|path| files::save(path, &plan))?;
    let explained = args.explain.as_ref().map(|id| explain(&loaded, &problem, &plan, id));
    match (explained.transpose()?, args.json) {
        (Some(explanation), true) => output::print_json(&explanation),
        (Some(explanation), false) => output::print(render::explanation(&explanation)),
        (None, true) => output::print(plan.to_json().trim_end()),
        (None, false) => output::print(render::plan(&plan, &loaded.resources)),
    }
}

fn explain(loaded: &Loaded, problem: &Problem<'_>, plan: &Plan, id: &str) -> Result<Explanation> {
    let (workflow, task) = (&loaded.workflow, loaded.workflow.find(id)?);
    if admitted_tasks(workflow, plan)[task] {
        return ecost_scheduler::explain(problem, plan, id);
    }
    let name = &workflow.groups[workflow.tasks[task].group].name;
    let reason =
        plan.groups.iter().find(|group| group.name == *name).and_then(|g| g.reason.as_deref());
    let cause = format!("task `{id}` of `{name}` is left out: {}", reason.unwrap_or_default());
    Err(Error::new(cause, "name a task that is admitted"))
}

fn warn(plan: &Plan) {
    plan.warnings.iter().for_each(|warning| output::warn(printable(warning)));
}

fn compare(loaded: &Loaded, problem: &Problem<'_>, json: bool) -> Result<()> {
    let plans = ecost::compare::policies(loaded, problem)?;
    warn(&plans[0]);
    let summary = |plan: &Plan| {
        json!({
            "policy": plan.policy, "makespan": plan.makespan, "lower_bound": plan.lower_bound,
            "idle": plan.idle, "missed_deadlines": render::missed(plan), "cost": plan.cost,
            "reliability": plan.reliability, "left_out": plan.left_out().count(),
        })
    };
    match json {
        true => output::print_json(&json!({"plans": Vec::from_iter(plans.iter().map(summary))})),
        false => output::print(render::comparison(&plans)),
    }
}

fn pareto(loaded: &Loaded, problem: &Problem<'_>, json: bool) -> Result<()> {
    let mut plans = ecost_scheduler::pareto(problem, &loaded.options)?;
    plans.iter_mut().for_each(|plan| loaded.add_warnings(plan));
    plans.iter().take(1).for_each(warn);
    match json {
        true => output::print_json(&json!({"plans": plans})),
        false => output::print(render::trade_off(&plans)),
    }
}

fn smallest_grid(loaded: &Loaded, problem: &Problem<'_>) -> Result<Plan> {
    let (mut plan, best) =
        loaded.blamed(ecost_scheduler::smallest_grid(problem, &loaded.options))?;
    output::note(format_args!("on all the resources the makespan is {}", Seconds(best)));
    loaded.add_warnings(&mut plan);
    Ok(plan)
}
