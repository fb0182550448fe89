//! The tasks of a run that failed, and what they last printed.

use std::path::Path;

use ecost_binder::RunFolder;
use ecost_profile::redact;
use ecost_record::{Run, TaskRun, TaskState};
use serde::Serialize;

/// The logs of so many failures are read.
const MOST_LOGS: usize = 100;

/// A task that failed. Its texts hold no recognisable secret.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Failure {
    /// An index into the run's tasks.
    pub task: usize,
    /// Why it failed.
    pub reason: String,
    /// The end of its last attempt's log, if that was read.
    pub log: Option<String>,
}

/// The failures of `run`, which [`super::load_run`] read from `path`. A record that has left its
/// folder has no logs.
pub fn failures(run: &Run, path: &Path) -> Vec<Failure> {
    let failed =
        || run.tasks.iter().enumerate().filter(|(_, task)| task.state == TaskState::Failed);
    let folder = failed().next().and_then(|_| RunFolder::find(path).ok());
    let environments = folder.as_ref().and_then(|folder| folder.environments().ok());
    let inherited = std::env::vars_os()
        .filter_map(|(name, value)| Some(format!("{}={}", name.to_str()?, value.to_str()?)));
    let inherited: Vec<String> = inherited.collect();
    let log = |task: &TaskRun| {
        let attempt = &task.attempts.last()?.id;
        let own = environments.as_ref()?.get(attempt)?.iter();
        let own = own.map(|(name, value)| format!("{name}={value}"));
        let words: Vec<_> =
            inherited.iter().cloned().chain(own).chain(task.command.clone()).collect();
        Some(redact::text(&folder.as_ref()?.log_tail(attempt)?, &words))
    };
    let failure = |(count, (index, task)): (usize, (usize, &TaskRun))| {
        let reason = task.reason.as_ref().or_else(|| task.attempt()?.reason.as_ref());
        Failure {
            task: index,
            reason: redact::text(reason.map_or("it failed", String::as_str), &task.command),
            log: (count < MOST_LOGS).then(|| log(task)).flatten(),
        }
    };
    failed().enumerate().map(failure).collect()
}
