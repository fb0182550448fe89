//! Follows running attempts against their steps' signatures, and learns from those that succeed.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{Receiver, TryRecvError};

use ecost_record::{Coverage, Departure, Usage};
use ecost_signature::{Signature, Size, Trace};
use ecost_units::Seconds;

use super::Controller;
use crate::attempt::AttemptId;
use crate::history::Detail;
use crate::stamp::digest;

/// About so many steps that have nothing running stay in memory. The history has the rest.
const IDLE_STEPS: usize = 256;

#[derive(Default)]
pub(super) struct Diagnosis {
    steps: HashMap<String, Step>,
    /// Each running attempt's step, and its trace so far.
    running: HashMap<AttemptId, (String, Trace)>,
}

impl Diagnosis {
    fn follow(&mut self, id: AttemptId, step: String, trace: Trace) {
        self.running.insert(id, (step, trace));
        if self.steps.len() > IDLE_STEPS + 2 * self.running.len() {
            let in_use: HashSet<_> = self.running.values().map(|(step, _)| step).collect();
            self.steps.retain(|step, _| in_use.contains(step));
        }
    }
}

struct Step {
    signature: Signature,
    /// Until the history has answered: where it will, and this run's traces, which come after.
    awaited: Option<(Receiver<Vec<Trace>>, Vec<Trace>)>,
}

impl Step {
    fn catch_up(&mut self) {
        let Some((answer, later)) = &mut self.awaited else { return };
        let earlier = answer.try_recv();
        if earlier != Err(TryRecvError::Empty) {
            self.signature.learn(earlier.into_iter().flatten().chain(later.drain(..)));
            self.awaited = None;
        }
    }

    fn learn(&mut self, trace: Trace) {
        match &mut self.awaited {
            Some((_, later)) => later.push(trace),
            None => self.signature.learn([trace]),
        }
    }
}

impl Controller<'_> {
    /// Keeps a sample, and flags its attempt if that now departs from its signature.
    pub(super) fn sampled(&mut self, id: AttemptId, usage: Usage) {
        self.history.detail(&self.home.run, id, Detail::Sample(usage));
        if !self.diagnosis.running.contains_key(&id) {
            let Some((step, trace)) = self.begin_trace(id) else { return };
            self.diagnosis.follow(id, step, trace);
        }
        let Some((key, trace)) = self.diagnosis.running.get_mut(&id) else { return };
        let step = self.diagnosis.steps.entry(key.clone()).or_insert_with(|| Step {
            signature: Signature::default(),
            awaited: Some((self.history.traces(key), Vec::new())),
        });
        step.catch_up();
        trace.push(usage);
        if let Some(departure) = trace.flag.is_none().then(|| step.signature.judge(trace)).flatten()
        {
            trace.flag = Some(departure.cause);
            self.fsm.depart(id, departure);
        }
    }

    /// The hash of a live attempt's step, and its trace without samples.
    fn begin_trace(&self, id: AttemptId) -> Option<(String, Trace)> {
        let attempt = self.fsm.attempts.get(&id).filter(|attempt| attempt.outcome.is_none())?;
        let (start, assignment) = (&self.past.attempts.get(&id)?.0, &attempt.assignment);
        let (task, subject) = (&self.fsm.tasks[assignment.task], &assignment.forecast.subject);
        let host = attempt.host.clone().unwrap_or_default();
        let step = digest(&(
            (self.settings.folder.workflow().to_string_lossy(), &task.kind, &subject.family),
            subject.model.as_ref().map(|run| (&run.model.program, &run.machine)),
            (&assignment.variant, &start.order.build, &task.container),
            Vec::from_iter(start.scripts.values().map(|script| &script.hash)),
            (&start.resource, attempt.grant.cores, task.streams.is_empty()),
            // A batch system's nodes are too many to learn one by one.
            start.endpoint.queue.is_none().then_some(&host),
        ));
        let inputs = task.inputs.iter().filter_map(|path| self.files.known(path));
        let size = Size {
            command: digest(&(&assignment.command, &task.env, &subject.member)),
            input_bytes: inputs.map(|stamp| stamp.bytes).sum(),
            seconds: subject.base_seconds.unwrap_or_default(),
        };
        let session = format!("{}-{}", self.home.run, id.0);
        let (cores, is_fed) = (attempt.grant.cores, !task.streams.is_empty());
        Some((step, Trace { session, host, cores, size, is_fed, ..Trace::default() }))
    }

    /// Ends an attempt's trace, which is learnt from if it is that of a whole and successful run.
    pub(super) fn end_trace(&mut self, id: AttemptId) {
        let Some((key, mut trace)) = self.diagnosis.running.remove(&id) else { return };
        let Some(outcome) = &self.fsm.attempts[&id].outcome else { return };
        self.history.detail(&self.home.run, id, Detail::Sample(outcome.usage));
        trace.push(outcome.usage);
        let is_whole = outcome.usage.coverage == Coverage::Whole && !outcome.checkpoint.resumed;
        if outcome.succeeded() && is_whole && !trace.samples.is_empty() && !trace.was_contended() {
            self.diagnosis.steps.entry(key.clone()).and_modify(|step| step.learn(trace.clone()));
            self.history.detail(&self.home.run, id, Detail::Trace(key, Box::new(trace)));
        }
    }
}

/// What the user is told of a departure.
pub(super) fn notice(task: &str, departure: Departure) -> String {
    let Departure { cause, seconds, lost_seconds, healthy_runs } = departure;
    format!(
        "note: task `{task}` has lost {} of its first {}, against {healthy_runs} healthy runs: {cause}",
        Seconds(lost_seconds),
        Seconds(seconds)
    )
}
