//! `ecost run`

use std::path::PathBuf;
use std::time::Duration;

use ecost::run::{Launch, read_plan};
use ecost_binder::{Expected, Origin, Replaced, Step, command_line};
use ecost_record::{Run, RunState, TaskState};
use ecost_units::{Bytes, Error, Result, Seconds};

use super::display::Display;
use super::status;
use crate::args::PlanArgs;
use crate::output;
use crate::table::printable;

/// Run a workflow, or resume it, and print predicted beside measured time
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ecost run workflow.toml --resources cluster.toml")]
pub(crate) struct Args {
    #[command(flatten)]
    workflow: PlanArgs,
    /// Follow this plan, from `ecost schedule -o`, until a failure or a delay calls for another
    #[arg(long, value_name = "PLAN")]
    plan: Option<PathBuf>,
    /// Print the commands and job scripts, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// How long a host may be out of reach before its tasks are moved
    #[arg(long, value_name = "DURATION", default_value = "60s")]
    patience: Seconds,
    /// Neither learn from the history nor add to it
    #[arg(long)]
    no_history: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let loaded = args.workflow.load(&[])?;
    let mut display = Display::new(loaded.workflow.tasks.len());
    let launch = Launch {
        plan: args.plan.as_ref().map(|path| read_plan(path, &loaded)).transpose()?,
        loaded,
        patience: Duration::try_from_secs_f64(args.patience.0).unwrap_or(Duration::MAX),
        uses_history: !args.no_history,
    };
    if args.dry_run {
        return print_steps(&launch.dry_run(&mut display)?, args.json);
    }
    let record = launch.run(&mut display)?;
    drop(display);
    status::print(&record, args.json)?;
    verdict(&record).map_err(|error| error.in_file(&args.workflow.workflow))
}

fn verdict(record: &Run) -> Result<()> {
    let failed: Vec<_> =
        record.tasks.iter().filter(|task| task.state == TaskState::Failed).collect();
    match (record.state, failed.first()) {
        (RunState::Finished, _) => Ok(()),
        (RunState::Failed, Some(first)) => {
            let others = if failed.len() > 1 {
                format!(", and {} more", failed.len() - 1)
            } else {
                String::new()
            };
            let cause = format!("task `{}` failed{others}", printable(&first.id));
            Err(Error::new(
                cause,
                "read its log with `ecost logs`, mend it, and run again; finished tasks are kept",
            ))
        }
        _ => Err(Error::new("the run was cancelled", "run the same command to go on")
            .with_exit_code(130)),
    }
}

fn replacement(Replaced { path, origin }: &Replaced) -> String {
    let fate = match origin {
        Origin::Made => "an earlier result, which is kept until the task succeeds",
        Origin::Edited => "which has been edited, and is kept",
        Origin::Rewritten | Origin::Foreign => "which ecost did not make, and keeps",
    };
    format!("# would replace {}, {fate}\n", printable(path))
}

fn expectation(&Expected { seconds, bytes, cores, gpus, disk }: &Expected) -> String {
    let known = |amount: Option<String>| amount.unwrap_or_else(|| "unknown".to_owned());
    let mut parts = vec![
        format!("time {}", known(seconds.map(|seconds| Seconds(seconds).to_string()))),
        format!("memory {}", known(bytes.map(|bytes| Bytes(bytes).to_string()))),
    ];
    parts.extend((cores > 1).then(|| format!("cores {cores}")));
    parts.extend((gpus > 0).then(|| format!("GPUs {gpus}")));
    parts.extend((disk > 0).then(|| format!("disk {}", Bytes(disk))));
    format!("# {}\n", parts.join(", "))
}

pub(super) fn print_steps(steps: &[Step], json: bool) -> Result<()> {
    if json {
        return output::print_json(&serde_json::json!({ "steps": steps }));
    }
    if steps.is_empty() {
        output::note("every task is up to date");
    }
    let mut jobs = 0;
    steps.iter().try_for_each(|step| {
        let resource = printable(&step.resource);
        let replaces: String = step.replaces.iter().map(replacement).collect();
        let Some(sbatch) = &step.submit else {
            return output::print(format_args!(
                "# {} on {resource}\n{}{replaces}{}\n",
                printable(&step.tasks[0]),
                step.expected.iter().map(expectation).collect::<String>(),
                step.script
            ));
        };
        jobs += 1;
        // The script's first line must stay first, so that it can be saved and submitted.
        output::print(format_args!(
            "{}# JOB{jobs} on {resource}: {}\n{replaces}",
            step.script,
            printable(&command_line(sbatch))
        ))
    })
}
