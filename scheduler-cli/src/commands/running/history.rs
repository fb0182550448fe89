//! `ecost history`, and the history's lessons for other commands.

use std::path::{Path, PathBuf};

use ecost_binder::history::{History, HistoryModel, Row, default_path};
use ecost_scheduler::queue::{Job, Request};
use ecost_units::{Bytes, Error, Result, Seconds};

use super::status::{error, figure, seconds};
use crate::output;
use crate::table::Table;

/// How many of a workflow's latest attempts predictions learn from.
const MOST_LESSONS: usize = 200_000;

/// Show past tasks, with predicted against measured time and memory
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ecost history workflow.toml --task multiply")]
pub(crate) struct Args {
    /// Only the tasks of this workflow, or the jobs of this model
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

/// Where the jobs of `ecost submit` keep their state until the history has it.
pub(super) fn submitted_folder() -> Result<PathBuf> {
    let homeless = || {
        Error::new(
            "there is no folder for ecost's state",
            "set HOME, XDG_STATE_HOME or ECOST_HISTORY",
        )
    };
    let path = default_path().ok_or_else(homeless)?.with_extension("submitted");
    std::path::absolute(&path).map_err(|error| Error::io("find", &path, &error))
}

/// The history with all finished jobs in it, unless there is none yet.
fn open() -> Result<Option<History>> {
    let Some(path) = default_path() else { return Ok(None) };
    let submitted = submitted_folder()?;
    if !path.exists() && !submitted.exists() {
        return Ok(None);
    }
    let mut history = History::open(&path)?;
    ecost_binder::submit::record_finished(&submitted, &mut history).map(|()| Some(history))
}

/// What the history teaches about one workflow. A run goes on without it.
pub(super) fn lessons(workflow: &str) -> HistoryModel {
    let rows = open().and_then(|history| {
        history.map_or(Ok(Vec::new()), |history| history.rows(Some(workflow), None, MOST_LESSONS))
    });
    HistoryModel::of(rows.inspect_err(|error| output::warn(error)).unwrap_or_default())
}

/// The waits of past jobs in their queues, oldest first.
pub(crate) fn past_waits() -> Result<Vec<Job>> {
    let rows = open()?.map_or(Ok(Vec::new()), |history| history.waits())?;
    let job = |row: Row| Job {
        id: row.job.unwrap_or(row.attempt),
        submit: Seconds(row.submitted),
        wait: row.wait.map(Seconds),
        request: Request {
            cores: Some(row.cores),
            limit: row.requested_seconds.map(Seconds),
            partition: row.partition,
        },
    };
    Ok(rows.into_iter().map(job).collect())
}

/// A workflow or model as the history names it.
pub(super) fn key(path: &Path) -> Result<String> {
    Ok(ecost_binder::RunFolder::of(path)?.workflow().to_string_lossy().into_owned())
}

pub(super) fn run(args: &Args) -> Result<()> {
    let workflow = args.workflow.as_deref().map(key).transpose()?;
    let rows = open()?.map_or(Ok(Vec::new()), |history| {
        history.rows(workflow.as_deref(), args.task.as_deref(), args.last)
    })?;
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
