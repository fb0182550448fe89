//! How a job ended, and moving that into the history.

use std::fs;
use std::path::Path;

use ecost_record::Verdict;
use ecost_units::Result;

use super::round::{ATTEMPT, Entry, Folder, entries};
use crate::attempt::{Outcome, now};
use crate::batch::slurm::Slurm;
use crate::batch::slurm::script::{Inside, tells_of_cancellation};
use crate::batch::{BatchSystem, JobState};
use crate::controller::history_writer;
use crate::history::History;
use crate::journal::End;
use crate::state_machine::progress::diagnose;

const DAY: f64 = 86_400.0;
/// A job that has left no outcome after this long never will.
const FORGOTTEN_AFTER: f64 = 90.0 * DAY;
/// How long the folder of a round stays when it is over. Slurm may yet be told to requeue its job.
const KEPT_FOR: f64 = 7.0 * DAY;

/// How a job ended, from its record, its output and its `state`, which is empty if it is not known.
pub(super) fn judge(entry: &Entry, state: &str) -> Outcome {
    let record = entry.place.read(ATTEMPT);
    let was_killed = record.outcome.is_none();
    let (outcome, grant) = (record.into_outcome(), entry.start.order.grant);
    let order = &entry.start.order;
    let messages = entry.inside.as_ref().and_then(|job| job.messages());
    let was_told = outcome.verdict == Verdict::Cancelled;
    let is_full = grant.bytes.is_some_and(|bytes| outcome.usage.peak_bytes >= bytes);
    let is_late = grant.seconds.is_some_and(|seconds| outcome.usage.seconds >= seconds);
    let ended_as = Slurm.state(state);
    match Slurm.intervention(state, messages.as_deref().unwrap_or_default()) {
        _ if ended_as == JobState::Cancelled => {
            outcome.judged(Verdict::Cancelled, "it was cancelled")
        }
        // One step was killed, and then the user cancelled the rest.
        Some((Verdict::OutOfMemory, _)) if was_told && state.is_empty() => outcome,
        // Its own reason says what became of its checkpoint.
        Some((verdict, _)) if verdict == outcome.verdict => outcome,
        Some((verdict, reason)) => outcome.judged(verdict, reason),
        // Without control groups, Slurm tells of a kill for memory in the output alone.
        None if was_killed && ended_as == JobState::Failed && messages.is_none()
            || outcome.exit_code == Some(137) && outcome.verdict == Verdict::Failed && is_full =>
        {
            outcome.judged(Verdict::OutOfMemory, "it was killed for its memory")
        }
        None if was_told && is_late && state.is_empty() && messages.is_none() => {
            outcome.judged(Verdict::OutOfTime, "it was stopped at its time limit")
        }
        // A script may catch TERM and exit with 0 before its supervisor gets the signal. Slurm
        // announces a TERM that the script has asked for in the same words.
        None if !was_killed
            && order.awaited.is_none()
            && messages.is_some_and(|it| tells_of_cancellation(&it)) =>
        {
            outcome.judged(Verdict::Cancelled, "it was cancelled")
        }
        None => outcome,
    }
}

/// The seconds since a job last gave a sign of life.
fn idle(entry: &Entry) -> f64 {
    let written = entry.place.file(ATTEMPT, "record").metadata().and_then(|file| file.modified());
    written
        .ok()
        .and_then(|at| at.elapsed().ok())
        .map_or(now() - entry.start.at, |it| it.as_secs_f64())
}

/// The outcome of a job that is over, unless its follow-up may know better.
fn settled(entry: &Entry) -> Option<Outcome> {
    let record = entry.place.read(ATTEMPT);
    if record.outcome.is_none() && record.owner?.is_alive(&entry.place.file(ATTEMPT, "record")) {
        return None;
    }
    let round = Folder(entry.place.spool.canonicalize().ok()?.parent()?.to_owned());
    let is_awaited = round.id(Folder::FOLLOW_UP).is_some() && round.next().is_none();
    let outcome = judge(entry, "");
    let is_silent = entry.inside.as_ref().is_some_and(|job| job.output.is_none());
    let is_open = outcome.verdict == Verdict::Lost || is_silent && !outcome.succeeded();
    (!(is_awaited && is_open && idle(entry) < DAY)).then_some(outcome)
}

/// Moves the measurements of the jobs below `state` that have ended into the history.
pub fn record_finished(state: &Path, history: &mut History) -> Result<()> {
    let (mut rows, mut done) = (Vec::new(), Vec::new());
    for entry in entries(state).filter_map(|path| Entry::open(&path)) {
        let (start, folder) = (&entry.start, &entry.place.spool);
        if let Some(outcome) = settled(&entry) {
            let saved = fs::read_to_string(entry.place.jobs().join(format!("{ATTEMPT}.number")));
            let job = entry.inside.as_ref().map(|job| job.id.clone());
            let job = job.or_else(|| Some(Slurm.job_id(&saved.ok()?)?.number));
            let predicted =
                start.assignment.forecast.seconds.filter(|_| !outcome.checkpoint.resumed);
            let flag = predicted.and_then(|predicted| {
                diagnose(predicted, outcome.usage, start.order.grant.cores, outcome.succeeded())
            });
            let end = End { job, flag, ..End::of(ATTEMPT, outcome) };
            let run = folder.file_name().unwrap_or_default().to_string_lossy();
            rows.push(history_writer::row(&run, &entry.origin, start, &end));
        } else if idle(&entry) < FORGOTTEN_AFTER {
            continue;
        }
        done.push(folder.clone());
    }
    if !rows.is_empty() {
        history.add(&rows, &[])?;
    }
    // This removes a link, and not what it leads to. If one stays, adding it again changes nothing.
    done.iter().for_each(|link| drop(fs::remove_dir_all(link)));
    Ok(())
}

/// Removes the folders of rounds that have long been over, once the history has their jobs.
pub(super) fn sweep(state: &Path) {
    for folder in Folder::all(state) {
        let changed = folder.0.metadata().and_then(|found| found.modified()).ok();
        let age = changed.and_then(|at| at.elapsed().ok()).map_or(0.0, |age| age.as_secs_f64());
        if age < KEPT_FOR {
            continue;
        }
        let (all, latest) = (folder.entries(), folder.latest());
        let has_succeeded = |(job, entry): &(Inside, Entry)| {
            let outcome = entry.place.read(ATTEMPT).outcome;
            latest.len() >= job.siblings() && outcome.is_some_and(|outcome| outcome.succeeded())
        };
        let is_over =
            folder.next().is_some() || !all.is_empty() && latest.values().all(has_succeeded);
        let is_recorded = |entry: &Entry| idle(entry) > KEPT_FOR && !folder.link(entry).exists();
        if (is_over || age > FORGOTTEN_AFTER) && all.iter().all(is_recorded) {
            // What stays only takes space.
            let _ = fs::remove_dir_all(&folder.0);
        }
    }
}
