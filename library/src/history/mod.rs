//! The attempts of earlier runs and submitted jobs, and the predictions that they correct.

mod commands;
mod corrector;
mod models;
mod runs;

use std::path::{Path, PathBuf};

use ecost_binder::history::{History, Row, default_path};
use ecost_binder::{Forecast, Subject, digest};
use ecost_machine::{Machine, START_UP_BYTES};
use ecost_model::Model;
use ecost_predictor::prediction::Prediction;
use ecost_scheduler::queue::{Job, Request};
use ecost_units::{Error, Interval, Point, Result, Seconds};

pub(crate) use commands::CommandHistory;
pub use corrector::Corrector;
pub(crate) use models::{ModelHistory, Partition};

/// How many of the latest attempts of a workflow or a program are read.
const MOST_ROWS: usize = 200_000;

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
    // A history that cannot be written can still be read.
    if let Err(error) = ecost_binder::submit::record_finished(&submitted, &mut history) {
        log::warn!("the latest jobs are left out: {error}");
    }
    Ok(Some(history))
}

/// The history as predictions read it. Where it is missing or unusable, they go on without it.
#[derive(Default)]
pub(crate) struct Reader(Option<History>);

impl Reader {
    pub(crate) fn open() -> Self {
        Self(open().inspect_err(go_on).unwrap_or_default())
    }

    fn read(&self, select: impl FnOnce(&History) -> Result<Vec<Row>>) -> Vec<Row> {
        self.0
            .as_ref()
            .and_then(|history| select(history).inspect_err(go_on).ok())
            .unwrap_or_default()
    }

    /// The runs of the model at `path`.
    pub(crate) fn of_model(&self, path: &Path, model: &Model) -> ModelHistory {
        ModelHistory::of(path, model, |program| self.of_program(program, MOST_ROWS))
    }

    /// The last `most` attempts that are filed under the hash `program`, oldest first.
    pub(crate) fn of_program(&self, program: &str, most: usize) -> Vec<Row> {
        self.read(|history| history.of_program(program, most))
    }

    /// Like [`predict`], for a job in this `partition`, or else in the default one. It
    /// `is_exclusive` if it has its nodes to itself.
    pub(crate) fn predict_job(
        &self,
        model_path: &Path,
        model: &Model,
        at: &Point,
        machine: &Machine,
        partition: Option<&str>,
        is_exclusive: bool,
    ) -> Result<(Prediction, Expectation)> {
        let (alone, place) = (crate::predict(model, at, machine)?, machine.identity());
        let alone = if is_exclusive { alone.exclusive() } else { alone };
        let history = self.of_model(model_path, model);
        let prediction =
            history.correct(&alone, (model, machine), place, Partition::Known(partition));
        let subject = Subject {
            member: digest(&alone.at),
            base_seconds: Some(alone.seconds.estimate),
            model: Some(history.filing(&alone.at, place, partition)),
            ..Subject::default()
        };
        let expectation = Expectation::of(&prediction, subject);
        Ok((prediction, expectation))
    }

    /// The runs without a model of the workflow or job script whose [`key`] is `origin`.
    pub(crate) fn of_commands(&self, origin: &str) -> CommandHistory {
        CommandHistory::of(self.read(|history| history.rows(Some(origin), None, MOST_ROWS)))
    }
}

fn go_on(error: &Error) {
    log::warn!("going on without the history: {error}");
}

/// What one job or task should take and ask for, on all its nodes together.
#[derive(Clone, Debug)]
pub struct Expectation {
    /// Its run time.
    pub seconds: Option<Interval>,
    /// Its peak memory.
    pub peak_bytes: Option<Interval>,
    /// The time to ask for.
    pub request_seconds: Option<f64>,
    /// The memory to ask for.
    pub request_bytes: Option<u64>,
    /// The highest time limit at which it was killed. A stated one that is no higher must give way.
    pub killed_seconds: Option<f64>,
    /// The same of memory.
    pub killed_bytes: Option<f64>,
    /// How many finished or killed runs this rests on.
    pub real_runs: usize,
    /// What the history is to file its run under.
    pub subject: Subject,
}

impl Expectation {
    pub(crate) fn of(prediction: &Prediction, subject: Subject) -> Self {
        let request = prediction.unchecked_request();
        Self {
            seconds: Some(prediction.seconds),
            peak_bytes: prediction.total_bytes(),
            request_seconds: Some(request.seconds.0),
            request_bytes: request.bytes.map(|bytes| bytes.0),
            killed_seconds: prediction.killed_seconds,
            killed_bytes: prediction.killed_bytes,
            real_runs: prediction.real_runs,
            subject,
        }
    }

    /// The forecast for each of `nodes`, which share the memory and each need the start-up's.
    pub fn forecast(self, nodes: u32) -> Forecast {
        let peak_bytes = self.peak_bytes.map(|peak| peak.estimate / f64::from(nodes));
        let each = |bytes: u64| {
            bytes.saturating_sub(START_UP_BYTES).div_ceil(nodes.into()) + bytes.min(START_UP_BYTES)
        };
        Forecast {
            seconds: self.seconds,
            peak_bytes,
            least_bytes: peak_bytes.map(|bytes| bytes as u64),
            request_seconds: self.request_seconds,
            request_bytes: self.request_bytes.map(each),
            is_erratic: false,
            subject: self.subject,
        }
    }
}

/// The cost of a run of size `at` on `machine`, by the model at `model_path` and its real runs.
/// If those were in several partitions, the time is that of the latest one's.
pub fn predict(
    model_path: &Path,
    model: &Model,
    at: &Point,
    machine: &Machine,
) -> Result<Prediction> {
    Corrector::default().predict(model_path, model, at, machine)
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
    let origin = workflow.map(key).transpose()?;
    let Some(history) = open()? else { return Ok(Vec::new()) };
    let mut rows = history.rows(origin.as_deref(), task, last)?;
    if let Some((path, model)) = workflow.and_then(|p| Some((p, crate::files::load_model(p).ok()?)))
    {
        let reader = Reader(Some(history));
        let read = |program: &str| reader.of_program(program, MOST_ROWS);
        let is_wanted = |row: &Row| {
            let is_task =
                |task: &str| row.task == task || row.task.starts_with(&format!("{task}:"));
            Some(&row.workflow) != origin.as_ref() && task.is_none_or(is_task)
        };
        rows.extend(ModelHistory::rows(path, &model, read).into_iter().filter(is_wanted));
        rows.sort_by(|a, b| a.submitted.total_cmp(&b.submitted));
        rows.drain(..rows.len().saturating_sub(last));
    }
    Ok(rows)
}
