//! The attempts of earlier runs and submitted jobs.

use std::path::{Path, PathBuf};

use ecost_binder::history::{History, HistoryModel, Row, default_path};
use ecost_scheduler::queue::{Job, Request};
use ecost_units::{Error, Result, Seconds};

/// How many of a workflow's latest attempts predictions learn from.
const MOST_LESSONS: usize = 200_000;

/// Where the jobs of `ecost submit` keep their state until the history has it.
pub(crate) fn submitted_folder() -> Result<PathBuf> {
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
pub(crate) fn lessons(workflow: &str) -> HistoryModel {
    let rows = open().and_then(|history| {
        history.map_or(Ok(Vec::new()), |history| history.rows(Some(workflow), None, MOST_LESSONS))
    });
    HistoryModel::of(rows.inspect_err(|error| log::warn!("{error}")).unwrap_or_default())
}

/// The waits of past jobs in their queues, oldest first.
pub fn past_waits() -> Result<Vec<Job>> {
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
pub(crate) fn key(path: &Path) -> Result<String> {
    Ok(ecost_binder::RunFolder::of(path)?.workflow().to_string_lossy().into_owned())
}

/// The `last` attempts, of one workflow or model and one task if those are given.
pub fn attempts(workflow: Option<&Path>, task: Option<&str>, last: usize) -> Result<Vec<Row>> {
    let workflow = workflow.map(key).transpose()?;
    open()?.map_or(Ok(Vec::new()), |history| history.rows(workflow.as_deref(), task, last))
}
