//! The record of a run, from the journal and the state machine.

use std::collections::HashMap;

use ecost_record::{AttemptRun, FileRun, Run, RunState, TaskRun, TaskState, Verdict};

use super::Controller;
use crate::attempt::{Outcome, now};
use crate::journal::{End, Past, Start};
use crate::spool::Place;

fn attempt_run(start: &Start, end: Option<&End>, began: f64) -> AttemptRun {
    let mut attempt = AttemptRun {
        id: start.order.id.to_string(),
        resource: start.resource.clone(),
        cores: start.order.grant.cores,
        nodes: start.order.grant.nodes,
        submitted: start.at - began,
        ..AttemptRun::default()
    };
    if let Some(end) = end {
        (attempt.job, attempt.flag) = (end.job.clone(), end.flag);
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
}

/// The attempts since `began`, by task.
fn recent(past: &Past, began: f64) -> HashMap<&str, Vec<&(Start, Option<End>)>> {
    let mut by_task: HashMap<&str, Vec<_>> = HashMap::new();
    for known in past.attempts.values().filter(|(start, end)| start.at >= began || end.is_none()) {
        by_task.entry(&known.0.order.task).or_default().push(known);
    }
    by_task
}

impl Controller<'_> {
    pub(super) fn record(&self, state: RunState) -> Run {
        let mut recent = recent(&self.past, self.began);
        let task_run = |index: usize| {
            self.task_run(
                index,
                recent.remove(self.settings.tasks[index].id.as_str()).unwrap_or_default(),
            )
        };
        let tasks: Vec<TaskRun> = (0..self.settings.tasks.len()).map(task_run).collect();
        let last_end = tasks
            .iter()
            .flat_map(|task| &task.attempts)
            .filter_map(|attempt| attempt.end)
            .fold(0.0, f64::max);
        Run {
            workflow: self.settings.folder.name.clone(),
            started_at: self.began,
            state,
            policy: self.planner.policy(),
            planned_makespan: self
                .planned
                .iter()
                .flatten()
                .map(|planned| planned.end)
                .fold(0.0, f64::max),
            makespan: if state == RunState::Running { now() - self.began } else { last_end },
            remaining: None,
            replans: self.replans,
            tasks,
        }
    }

    fn task_run<'s>(&'s self, index: usize, mut known: Vec<&'s (Start, Option<End>)>) -> TaskRun {
        let (task, node) = (&self.settings.tasks[index], &self.machine.nodes[index]);
        let mut state = self.machine.state(index);
        match node.done.as_ref().and_then(|done| self.past.attempts.get(&done.attempt)) {
            // It finished before this controller began, but in the same run.
            Some(winner) if known.iter().any(|(start, _)| start.order.id == winner.0.order.id) => {
                state = TaskState::Finished
            }
            winner => known.extend(winner),
        }
        let attempt = |(start, end): &&(Start, Option<End>)| {
            let mut run = attempt_run(start, end.as_ref(), self.began);
            if let Some(live) = self.machine.attempts.get(&start.order.id).filter(|_| end.is_none())
            {
                (run.job, run.host, run.usage, run.flag) =
                    (live.job.clone(), live.host.clone(), live.usage, live.flag);
                run.start = live.start.map(|start| start - self.began);
                run.pending_reason = live.pending_reason.clone().filter(|_| live.start.is_none());
            }
            run
        };
        let file = |path: &String| {
            let made = self
                .machine
                .producers
                .get(path.as_str())
                .map(|task| self.machine.nodes[*task].done.as_ref());
            let stamp = made.map_or_else(|| self.files.known(path), |done| done?.outputs.get(path));
            // A file inside an output folder has no stamp of its own.
            let inner = || {
                let found =
                    made.flatten().and_then(|_| self.home.place.root.join(path).metadata().ok());
                found.filter(|found| found.is_file()).map(|found| found.len())
            };
            FileRun { path: path.clone(), bytes: stamp.map(|stamp| stamp.bytes).or_else(inner) }
        };
        let command = known.last().map(|(start, _)| &start.seat.command).or(task.commands.first());
        TaskRun {
            id: task.id.clone(),
            kind: task.kind.clone(),
            state,
            reason: node.reason.clone(),
            command: command.cloned().unwrap_or_default(),
            parents: task
                .parents
                .iter()
                .map(|parent| self.settings.tasks[*parent].id.clone())
                .collect(),
            inputs: task.inputs.iter().chain(&task.streams).map(file).collect(),
            outputs: task.outputs.iter().map(file).collect(),
            planned: self.planned[index].clone(),
            attempts: known.iter().map(attempt).collect(),
        }
    }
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
