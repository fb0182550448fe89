//! What a job should take, by its model and the history.

use ecost_binder::history::HistoryModel;
use ecost_binder::{Forecast, Subject, digest};
use ecost_jobscript::JobScript;
use ecost_record::Verdict;
use ecost_units::stored::Stored;
use ecost_units::{Error, Result};

use super::options::{Options, Work};
use crate::run::learned;
use crate::{Prediction, files, history, machines};

pub(super) struct Expectation {
    /// What the history files the job under.
    pub origin: String,
    pub has_model: bool,
    /// Its time and memory on all nodes, and what to ask for.
    pub forecast: Forecast,
    /// The highest limits at which it has been killed.
    pub killed_seconds: Option<f64>,
    pub killed_bytes: Option<f64>,
    /// Its model's ranks, and the threads of each.
    pub processes: Option<(u32, u32)>,
    /// Why its model gives no request.
    pub refusal: Option<Error>,
}

/// What to expect of `script`, which is `work` with all its options and values.
pub(super) fn of(
    work: &Work,
    script: &JobScript,
    arguments: &[String],
    options: &Options,
) -> Result<Expectation> {
    let (stated, at) = (script.stated()?, &options.at);
    let Some(path) = &options.model else {
        let Work::Script(file, _) = work else {
            return Err(Error::new("the command has no model", "name one before `--`"));
        };
        // Its limits and its name may change, and it is still the same job.
        let commands: Vec<&str> = script.commands().map(|(_, line)| line).collect();
        let folders =
            (std::env::current_dir().ok().map(|it| it.display().to_string()), &stated.folder);
        let subject = Subject {
            family: digest(&(commands, folders, arguments, stated.tasks, stated.cores)),
            ..Subject::default()
        };
        return Ok(learn(history::key(file.path())?, None, subject, options));
    };
    let model = files::load_model(path)?;
    let words = match work {
        Work::Script(file, _) => {
            file.check(&model, at, options.tuned.is_some()).map(|()| &model.command)?
        }
        Work::Command(words) => words,
    };
    let machine = match &options.machine {
        Some(name) => machines::resolve(name, "".as_ref())?,
        None => machines::this_beside(model.machine.as_ref())?,
    };
    let prediction = crate::predict(&model, at, &machine).map_err(|error| error.in_file(path))?;
    prediction.warnings.coded().iter().for_each(|warning| log::warn!("{warning}"));
    let subject = Subject {
        family: digest(&(model.to_json(), &options.machine, &stated.partition, words)),
        member: digest(at),
        base_seconds: Some(prediction.seconds.estimate),
    };
    Ok(learn(history::key(path)?, Some(&prediction), subject, options))
}

/// Corrects a prediction, if there is one, by the earlier jobs of `origin`.
fn learn(
    origin: String,
    prediction: Option<&Prediction>,
    subject: Subject,
    options: &Options,
) -> Expectation {
    let read = || history::attempts(Some(origin.as_ref()), None, 1000).unwrap_or_default();
    let rows = if options.no_history { Vec::new() } else { read() };
    let killed = |verdict: Verdict| {
        let own = rows.iter().filter(|row| row.subject == subject);
        own.filter(move |row| row.verdict == verdict.to_string())
    };
    let times = killed(Verdict::OutOfTime).filter(|_| options.checkpoint.is_none());
    let killed_seconds =
        times.map(|row| row.requested_seconds.unwrap_or(row.measured.seconds)).reduce(f64::max);
    let killed_bytes = killed(Verdict::OutOfMemory).map(|row| row.measured.peak_bytes).max();
    let lessons =
        if options.no_history { HistoryModel::default() } else { history::lessons(&origin) };
    let (seconds, peak) =
        (prediction.map(|it| it.seconds), prediction.and_then(|it| it.peak_bytes));
    let mut forecast = learned::forecast(seconds, peak, subject, &lessons);
    forecast.request_seconds = forecast
        .request_seconds
        .into_iter()
        .chain(killed_seconds.map(|at| 2.0 * at))
        .reduce(f64::max);
    forecast.request_bytes = forecast.request_bytes.max(killed_bytes.map(|at| 2 * at));
    Expectation {
        origin,
        has_model: prediction.is_some(),
        forecast,
        killed_seconds,
        killed_bytes: killed_bytes.map(|bytes| bytes as f64),
        processes: prediction.map(|it| (it.ranks, it.threads)),
        refusal: prediction.and_then(|it| it.request().err()),
    }
}
