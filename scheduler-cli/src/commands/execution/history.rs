//! `ecost history`

use std::path::PathBuf;

use ecost_units::{Bytes, Result, Seconds};

use super::status::{error, figure, seconds};
use crate::output;
use crate::table::Table;

/// Show past tasks, with predicted against measured time and memory
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ecost history workflow.toml --task multiply")]
pub(crate) struct Args {
    /// Only the tasks of this workflow, or the jobs and tasks of this model
    workflow: Option<PathBuf>,
    /// Only this task
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
    /// How many of the latest attempts to show
    #[arg(long, value_name = "COUNT", default_value_t = 100)]
    last: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let rows = ecost::history::attempts(args.workflow.as_deref(), args.task.as_deref(), args.last)?;
    if args.json {
        return output::print_json(&serde_json::json!({ "attempts": rows }));
    }
    if rows.is_empty() {
        output::note("the history has no such tasks yet; `ecost run` and `ecost submit` add to it");
        return Ok(());
    }
    let mut table = Table::new([
        "when",
        "task",
        "size",
        "resource",
        "predicted",
        "measured",
        "error",
        "CPU",
        "predicted peak",
        "peak",
        "result",
    ])
    .left_aligned(0)
    .left_aligned(1);
    for row in rows {
        let when = jiff::Timestamp::from_second(row.submitted as i64)
            .unwrap_or_default()
            .to_zoned(jiff::tz::TimeZone::system());
        let (predicted, used) = (row.predicted_seconds.map(|range| range.estimate), row.measured);
        table.row([
            when.strftime("%Y-%m-%d %H:%M").to_string(),
            row.task,
            row.at.map_or("-".into(), |at| at.to_string()),
            row.resource,
            seconds(predicted),
            seconds(Some(used.seconds)),
            error(predicted, Some(used.seconds).filter(|_| row.verdict == "succeeded")),
            figure(used, Seconds(used.cpu_seconds)),
            row.predicted_bytes.map_or("-".into(), |bytes| Bytes(bytes as u64).to_string()),
            figure(used, Bytes(used.peak_bytes)),
            row.flag.map_or(row.verdict.clone(), |flag| format!("{}; {flag}", row.verdict)),
        ]);
    }
    output::print(table)
}
