//! The record of a run, as the journal and the supervisors tell it.

use std::collections::HashMap;

use ecost_record::{AttemptRun, Run, TaskState, Verdict};

use crate::attempt::Outcome;
use crate::journal::{End, Past, Start};
use crate::spool::Place;

pub(crate) fn attempt_run(start: &Start, end: Option<&End>, began: f64) -> AttemptRun {
    let mut attempt = AttemptRun {
        id: start.order.id.to_string(),
        resource: start.resource.clone(),
        cores: start.order.grant.cores,
        nodes: start.order.grant.nodes,
        node_names: if start.endpoint.queue.is_none() { start.sites.clone() } else { Vec::new() },
        memory: start.order.grant.bytes,
        gpus: Some(start.order.extras.gpus).filter(|gpus| *gpus > 0),
        disk: Some(start.order.extras.disk).filter(|disk| *disk > 0),
        not_before: Some(start.assignment.not_before).filter(|at| *at > 0.0).map(|at| at - began),
        submitted: start.at - began,
        ..AttemptRun::default()
    };
    if let Some(end) = end {
        (attempt.job, attempt.flag, attempt.departure) = (end.job.clone(), end.flag, end.departure);
        conclude(&mut attempt, &end.outcome, began);
    }
    attempt
}

fn conclude(attempt: &mut AttemptRun, outcome: &Outcome, began: f64) {
    attempt.start = outcome.start.map(|start| start - began);
    attempt.end = attempt.start.map(|start| start + outcome.usage.seconds);
    (attempt.host, attempt.reason) = (outcome.host.clone(), outcome.reason.clone());
    (attempt.verdict, attempt.exit_code, attempt.usage) =
        (Some(outcome.verdict), outcome.exit_code, outcome.usage);
    attempt.lost_ranks.clone_from(&outcome.lost_ranks);
}

/// The attempts since `began`, by task.
pub(crate) fn recent(past: &Past, began: f64) -> HashMap<&str, Vec<&(Start, Option<End>)>> {
    let mut by_task: HashMap<&str, Vec<_>> = HashMap::new();
    for known in past.attempts.values().filter(|(start, end)| start.at >= began || end.is_none()) {
        by_task.entry(&known.0.order.task).or_default().push(known);
    }
    by_task
}

/// Brings the record of a dead controller up to the journal and the supervisors' own records.
pub(crate) fn catch_up(run: &mut Run, past: &Past, place: &Place) {
    let (began, recent) = (run.started_at, recent(past, run.started_at));
    for task in &mut run.tasks {
        let Some(known) = recent.get(task.id.as_str()) else { continue };
        let attempt = |(start, end): &&(Start, Option<End>)| {
            let mut attempt = attempt_run(start, end.as_ref(), began);
            let saved = task.attempts.iter().find(|saved| saved.id == attempt.id);
            attempt.job = attempt.job.or_else(|| saved?.job.clone());
            match place.read(start.order.id) {
                _ if end.is_some() => {}
                crate::spool::Record { outcome: Some(outcome), .. } => {
                    conclude(&mut attempt, &outcome, began)
                }
                record => {
                    attempt.start =
                        record.started.map(|by| by.start - began).or_else(|| saved?.start);
                    attempt.usage = record.sample.unwrap_or_default();
                    let waiting = saved.filter(|_| attempt.start.is_none());
                    attempt.pending_reason = waiting.and_then(|saved| saved.pending_reason.clone());
                }
            }
            attempt
        };
        task.attempts = known.iter().map(attempt).collect();
        task.state = match task.attempt().map(|attempt| (attempt.verdict, attempt.start)) {
            Some((Some(Verdict::Succeeded), _)) => TaskState::Finished,
            Some((Some(Verdict::Failed), _)) => TaskState::Failed,
            Some((None, Some(_))) => TaskState::Running,
            Some((None, None)) => TaskState::Queued,
            _ if matches!(task.state, TaskState::Failed | TaskState::Skipped) => task.state,
            _ => TaskState::Waiting,
        };
    }
}
