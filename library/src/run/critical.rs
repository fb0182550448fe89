//! The critical path of a run, through its attempts.

use std::collections::HashMap;

use ecost_record::{AttemptRun, Run, TaskRun, Verdict};
use ecost_scheduler::critical::{Ready, Schedule, Span, Wait};

/// How long a controller may take from one task's end to the release of the next.
const REACTION_SECONDS: f64 = 2.0;

/// One attempt on the critical path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// An index into the run's tasks.
    pub task: usize,
    /// An index into that task's attempts.
    pub attempt: usize,
    /// Why it started no sooner.
    pub waits_for: Wait,
    /// The seconds that it then spent in a batch system's queue.
    pub queued: f64,
}

/// An attempt that ran.
struct Ran<'a> {
    place: (usize, usize),
    task: &'a TaskRun,
    attempt: &'a AttemptRun,
    start: f64,
    end: f64,
}

impl Ran<'_> {
    /// When it took its share of a node. A batch system, not ecost, holds a job back.
    fn released(&self) -> f64 {
        if self.attempt.job.is_some() { self.start } else { self.attempt.submitted.min(self.start) }
    }

    /// Its nodes. Of a batch system's, only the part that its job has is known.
    fn nodes(&self) -> Vec<(&str, Option<&String>)> {
        let AttemptRun { resource, job, node_names, .. } = self.attempt;
        match job.is_some() || node_names.is_empty() {
            true => vec![(resource, job.as_ref())],
            false => node_names.iter().map(|name| (name.as_str(), None)).collect(),
        }
    }
}

/// The chain of attempts, each held up by the one before, that ends last.
pub fn critical_path(run: &Run) -> Vec<Link> {
    let (mut ran, mut by_task) = (Vec::new(), HashMap::<&str, Vec<usize>>::new());
    for (index, task) in run.tasks.iter().enumerate() {
        for (number, attempt) in task.attempts.iter().enumerate() {
            let Some((start, end)) = run.times(task, attempt) else { continue };
            by_task.entry(&task.id).or_default().push(ran.len());
            ran.push(Ran { place: (index, number), task, attempt, start, end });
        }
    }
    let (mut numbers, mut capacities) = (HashMap::new(), Vec::new());
    let spans = ran.iter().map(|ran| {
        let number = |node @ (name, job): (_, Option<_>)| {
            *numbers.entry(node).or_insert_with(|| {
                let known = run.capacities.get(name).filter(|_| job.is_none());
                capacities.push(known.map(|has| {
                    let [memory, disk] = [has.memory, has.disk].map(|all| all.unwrap_or(u64::MAX));
                    [has.cores.into(), memory, has.gpus.into(), disk]
                }));
                capacities.len() - 1
            })
        };
        let AttemptRun { cores, memory, gpus, disk, .. } = *ran.attempt;
        Span {
            nodes: ran.nodes().into_iter().map(number).collect(),
            holds: [cores.into(), memory.unwrap_or(0), gpus.unwrap_or(0).into(), disk.unwrap_or(0)],
            start: ran.released(),
            end: ran.end,
            set: None,
        }
    });
    let spans: &Vec<Span> = &spans.collect();
    let ready = &|index: usize| readiness(index, &ran, &by_task);
    let capacity = &|node: usize| capacities[node];
    let path = Schedule { spans, capacity, ready, lag: REACTION_SECONDS }.critical_path();
    let mut free = f64::MIN;
    let links = path.into_iter().map(|step| {
        let Ran { place: (task, attempt), attempt: record, start, end, .. } = ran[step.task];
        let since = record.submitted.max(std::mem::replace(&mut free, end));
        let queued = if record.job.is_some() { (start - since).max(0.0) } else { 0.0 };
        Link { task, attempt, waits_for: step.waits_for, queued }
    });
    links.collect()
}

/// The last of the things that an attempt needed besides room.
fn readiness(index: usize, ran: &[Ran], by_task: &HashMap<&str, Vec<usize>>) -> Ready {
    let own = &ran[index];
    let attempts = |id: &str| by_task.get(id).into_iter().flatten().copied();
    let behind = |other: usize, at, waits_for| Ready { at, waits_for, after: Some(other) };
    let parents = own.task.parents.iter().filter_map(|id| {
        let begun = || attempts(id).filter(|other| ran[*other].attempt.submitted <= own.start);
        let won = begun().find(|other| ran[*other].attempt.verdict == Some(Verdict::Succeeded));
        let other = won.or_else(|| begun().next_back())?;
        let Ran { task: parent, end, .. } = ran[other];
        let streams = parent.outputs.iter().any(|file| own.task.streams.contains(&file.path));
        Some(match streams && end > own.start {
            // However early it had started, it could not have ended before its producer.
            true if own.end <= end + REACTION_SECONDS => behind(other, own.start, Wait::Stream),
            true => behind(other, ran[other].released(), Wait::Stream),
            false => behind(other, end, Wait::Parent),
        })
    });
    let due = own.attempt.not_before.unwrap_or(0.0);
    let is_over = |other: &usize| *other < index && ran[*other].end <= own.start;
    let failed = attempts(&own.task.id).rfind(is_over);
    let retry = failed.map(|other| behind(other, ran[other].end.max(due), Wait::Retry));
    let last = parents.chain(retry).reduce(Ready::or_later).unwrap_or_default();
    last.or_later(Ready { at: due, waits_for: Wait::Due, after: None })
}
