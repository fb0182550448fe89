//! Writes the history in batches, on a thread of its own, so that SQLite never delays a start.
//! It reads the traces of steps there too.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ecost_record::Verdict;
use ecost_signature::Trace;
use ecost_units::Result;

use crate::attempt::AttemptId;
use crate::history::{Detail, History, Row};
use crate::journal::{End, Start};

const BETWEEN_WRITES: Duration = Duration::from_secs(2);
/// The verdict of a success that lost ranks. Nothing is learnt from it.
const DEGRADED: &str = "degraded";

enum Item {
    Row(Box<Row>),
    Detail(String, String, Detail),
    Question(String, Sender<Vec<Trace>>),
}

pub(super) struct HistoryWriter(Option<(Sender<Item>, JoinHandle<Result<()>>)>);

impl HistoryWriter {
    pub(super) fn start(path: Option<PathBuf>) -> Self {
        let (sender, items) = mpsc::channel();
        Self(path.map(|path| {
            let write = move || {
                let (mut history, mut result) = (History::open(&path)?, Ok(()));
                let (mut rows, mut details) = (Vec::new(), Vec::new());
                while let Ok(first) = items.recv() {
                    let until = Instant::now() + BETWEEN_WRITES;
                    let more = std::iter::from_fn(|| {
                        items.recv_timeout(until.checked_duration_since(Instant::now())?).ok()
                    });
                    for item in [first].into_iter().chain(more) {
                        match item {
                            Item::Row(row) => rows.push(*row),
                            Item::Detail(run, attempt, detail) => {
                                details.push((run, attempt, detail))
                            }
                            // Without them, a step is learnt from this run alone.
                            Item::Question(step, answer) => {
                                drop(answer.send(history.traces(&step).unwrap_or_default()))
                            }
                        }
                    }
                    result =
                        history.add(&rows, &details).map(|()| (rows, details) = Default::default());
                }
                result
            };
            (sender, thread::spawn(write))
        }))
    }

    fn send(&self, item: Item) {
        // If the thread has given up, `finish` says why.
        if let Some((sender, _)) = &self.0 {
            let _ = sender.send(item);
        }
    }

    pub(super) fn detail(&self, run: &str, id: AttemptId, detail: Detail) {
        self.send(Item::Detail(run.to_owned(), id.to_string(), detail));
    }

    /// Where the traces of a step will arrive, if there is a history.
    pub(super) fn traces(&self, step: &str) -> Receiver<Vec<Trace>> {
        let (answer, traces) = mpsc::channel();
        self.send(Item::Question(step.to_owned(), answer));
        traces
    }

    pub(super) fn attempt(&self, run: &str, workflow: &str, start: &Start, end: &End) {
        if end.outcome.verdict != Verdict::Withdrawn {
            self.add(row(run, workflow, start, end));
        }
    }

    pub(super) fn add(&self, row: Row) {
        self.send(Item::Row(Box::new(row)));
    }

    /// Waits until all is written.
    pub(super) fn finish(&mut self) -> Result<()> {
        let thread = self.0.take().map(|(_, thread)| thread);
        thread.and_then(|thread| thread.join().ok()).unwrap_or(Ok(()))
    }
}

pub(crate) fn row(run: &str, workflow: &str, start: &Start, end: &End) -> Row {
    let (outcome, grant, forecast) = (&end.outcome, start.order.grant, &start.assignment.forecast);
    // A job that waited for a parent, a reservation or its turn in a pack says nothing about the queue.
    let queued = start.endpoint.queue.is_some()
        && start.relies.is_empty()
        && start.order.reservation.is_none()
        && !outcome.packed;
    let arrival = outcome.start.map(|began| began - outcome.waited.unwrap_or(0.0));
    Row {
        run: run.to_owned(),
        attempt: end.id.to_string(),
        workflow: workflow.to_owned(),
        task: start.order.task.clone(),
        resource: start.resource.clone(),
        host: outcome.host.clone(),
        job: end.job.clone(),
        partition: start.endpoint.queue.as_ref().and_then(|queue| queue.partition.clone()),
        verdict: if outcome.is_degraded() { DEGRADED.into() } else { outcome.verdict.to_string() },
        flag: end.flag.map(|flag| flag.to_string()),
        cores: grant.cores.saturating_mul(grant.nodes),
        submitted: start.at,
        start: outcome.start,
        wait: arrival.filter(|_| queued).map(|began| (began - start.at).max(0.0)),
        requested_seconds: grant.seconds,
        requested_bytes: grant.bytes.map(|each| each.saturating_mul(grant.nodes.max(1).into())),
        checkpointed: start.order.checkpoint.is_some(),
        at: forecast.subject.model.as_ref().map(|run| run.at.clone()),
        predicted_seconds: forecast.seconds,
        predicted_bytes: forecast.peak_bytes,
        measured: outcome.usage,
        subject: forecast.subject.clone(),
    }
}
