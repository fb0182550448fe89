//! `ecost status`, and the table that ends a run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ecost::run::load_run;
use ecost_record::{Coverage, Run, RunState, TaskRun, TaskState, Usage};
use ecost_units::stored::Stored;
use ecost_units::{Bytes, Result, Seconds};

use crate::output;
use crate::table::Table;

/// Show how the last run stands, with predicted beside measured time
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ecost status workflow.toml")]
pub(crate) struct Args {
    /// A workflow, or a folder for the last one run there
    #[arg(default_value = ".")]
    workflow: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> Result<()> {
    print(&load_run(&args.workflow)?, args.json)
}

pub(super) fn print(run: &Run, json: bool) -> Result<()> {
    if json {
        return output::print(run.to_json().trim_end());
    }
    for line in run.left_out.iter().map(output::left_out) {
        output::print(crate::table::printable(&line))?;
    }
    if run.tasks.is_empty() && !run.left_out.is_empty() {
        return output::print(format_args!("\nrun {}: no group was admitted", run.state));
    }
    let mut table = Table::new([
        "task",
        "resource",
        "state",
        "predicted",
        "measured",
        "error",
        "peak memory",
        "remarks",
    ])
    .left_aligned(0)
    .left_aligned(7);
    run.tasks.iter().for_each(|task| table.row(row(task)));
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    run.tasks.iter().for_each(|task| *counts.entry(task.state.to_string()).or_default() += 1);
    let counts: Vec<String> =
        counts.iter().map(|(state, count)| format!("{count} {state}")).collect();
    let times =
        format!("makespan {}, planned {}", Seconds(run.makespan), Seconds(run.planned_makespan));
    let ending = match (run.state, run.remaining) {
        (RunState::Running, Some(left)) => {
            format!("; {} so far, ETA {}", Seconds(run.makespan), Seconds(left.ceil()))
        }
        (RunState::Interrupted, _) => {
            "; resume it with `ecost run`, or stop its tasks with `ecost cancel`".to_owned()
        }
        _ if run.tasks.iter().all(|task| task.planned.is_none()) => String::new(),
        _ => format!("; {times}"),
    };
    let spent = run.spent.map(|sum| format!("\nspent on instances: {sum:.4}")).unwrap_or_default();
    output::print(format_args!(
        "{table}\n\nrun {}: {}{ending}{spent}",
        run.state,
        counts.join(", ")
    ))
}

/// How far a measurement is from its prediction.
pub(super) fn error(predicted: Option<f64>, measured: Option<f64>) -> String {
    let both = predicted.zip(measured).filter(|(_, measured)| *measured > 0.0);
    both.map_or("-".into(), |(predicted, measured)| {
        format!("{:+.0}%", 100.0 * (predicted / measured - 1.0))
    })
}

pub(super) fn seconds(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| Seconds(value).to_string())
}

/// A figure of the sensor's, marked if it is only a lower bound.
pub(super) fn figure(usage: Usage, value: impl std::fmt::Display) -> String {
    format!("{}{value}", if usage.coverage == Coverage::Partial { "≥ " } else { "" })
}

fn row(task: &TaskRun) -> [String; 8] {
    let (attempt, planned) = (task.attempt(), task.planned.as_ref());
    let predicted = planned.and_then(|planned| planned.seconds).map(|seconds| seconds.estimate);
    let usage = attempt.map(|attempt| attempt.usage).filter(|usage| usage.seconds > 0.0);
    let measured = usage.map(|usage| usage.seconds);
    let mut remarks: Vec<String> =
        task.reason.iter().flat_map(|reason| reason.lines().next()).map(String::from).collect();
    let pending = attempt.and_then(|attempt| attempt.pending_reason.as_ref()?.lines().last());
    remarks.extend(pending.map(|reason| format!("pending: {reason}")));
    remarks.extend(attempt.filter(|it| !it.lost_ranks.is_empty()).and_then(|it| it.reason.clone()));
    remarks.extend(attempt.and_then(|attempt| match attempt.departure {
        Some(it) => Some(format!("{} (seen after {})", it.cause, Seconds(it.seconds))),
        None => attempt.flag.map(|flag| flag.to_string()),
    }));
    remarks.extend((task.attempts.len() > 1).then(|| format!("{} attempts", task.attempts.len())));
    remarks
        .extend(attempt.and_then(|attempt| attempt.job.as_ref()).map(|job| format!("job {job}")));
    [
        task.id.clone(),
        attempt
            .map(|attempt| &attempt.resource)
            .or(planned.map(|planned| &planned.resource))
            .cloned()
            .unwrap_or_default(),
        task.state.to_string(),
        seconds(predicted),
        seconds(measured),
        error(predicted, measured.filter(|_| task.state == TaskState::Finished)),
        usage.map_or("-".into(), |usage| figure(usage, Bytes(usage.peak_bytes))),
        remarks.join("; "),
    ]
}
