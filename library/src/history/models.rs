//! The real runs of a model, wherever they were started from.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use ecost_binder::history::Row;
use ecost_binder::{ModelId, ModelRun, digest};
use ecost_machine::Machine;
use ecost_model::{Measured, Model};
use ecost_predictor::RealRun;
use ecost_predictor::history::Reading;
use ecost_predictor::prediction::Prediction;
use ecost_units::Point;

use super::runs::{Series, runs};

/// How many of a model's measurements are stored with each run, to recognise the model by.
const FINGERPRINTS: usize = 8;

fn fingerprint(run: &Measured) -> String {
    // Rounded, since the last digit may not survive a file.
    let figures = [run.seconds(), run.peak_bytes(), run.instructions];
    let figures = figures.map(|figure| figure.map(|figure| format!("{figure:.6e}")));
    digest(&(run.at.to_string(), figures))[..8].to_owned()
}

fn fingerprints(model: &Model) -> impl Iterator<Item = String> {
    model.each().iter().flat_map(|each| &each.measured).map(fingerprint)
}

/// The attempts among `rows` that were made with `model`, or with an earlier form of it.
///
/// A copy or an update keeps most of the measurements. Measuring again keeps the path and the
/// command. An imported model has no command, so its path alone proves nothing.
fn own(id: &ModelId, model: &Model, mut rows: Vec<Row>) -> Vec<Row> {
    let measured: HashSet<String> = fingerprints(model).collect();
    let is_copy = |other: &&ModelId| {
        let shared = other.measurements.iter().filter(|known| measured.contains(*known)).count();
        2 * shared > other.measurements.len()
    };
    let id_of = |row: &Row| Some(row.subject.model.as_ref()?.model.clone());
    let known: HashSet<ModelId> = rows.iter().filter_map(id_of).collect();
    let paths: HashSet<&String> =
        known.iter().filter(is_copy).chain([id]).map(|copy| &copy.path).collect();
    let is_own = |other: &ModelId| {
        is_copy(&other) || (!model.command.is_empty() && paths.contains(&other.path))
    };
    rows.retain(|row| row.subject.model.as_ref().is_some_and(|run| is_own(&run.model)));
    rows
}

/// The runs on one machine, and the model's predictions at their sizes as far as they were needed.
#[derive(Default)]
struct OnMachine {
    /// By partition.
    series: HashMap<Option<String>, Series>,
    latest_partition: Option<String>,
    predictions: Mutex<HashMap<String, Option<Arc<Prediction>>>>,
}

/// Which partition a prediction is for.
#[derive(Clone, Copy)]
pub(crate) enum Partition<'a> {
    /// This one, or the default.
    Known(Option<&'a str>),
    /// It is not known, and is taken to be that of the latest run.
    Unknown,
}

/// The real runs of one model.
pub(crate) struct ModelHistory {
    id: ModelId,
    /// By machine, and by the parameters that are names.
    machines: HashMap<(String, String), OnMachine>,
}

impl ModelHistory {
    fn id(path: &Path, model: &Model) -> ModelId {
        ModelId {
            program: digest(&(&model.command, &model.templates, &model.job_script)),
            path: super::key(path).unwrap_or_else(|_| path.display().to_string()),
            measurements: fingerprints(model).take(FINGERPRINTS).collect(),
        }
    }

    /// The attempts of the model at `path`, out of those that `read` gives for its program.
    pub(super) fn rows(
        path: &Path,
        model: &Model,
        read: impl FnOnce(&str) -> Vec<Row>,
    ) -> Vec<Row> {
        let id = Self::id(path, model);
        own(&id, model, read(&id.program))
    }

    pub(super) fn of(path: &Path, model: &Model, read: impl FnOnce(&str) -> Vec<Row>) -> Self {
        let mut machines: HashMap<_, OnMachine> = HashMap::new();
        for run in runs(Self::rows(path, model, read)) {
            let Some(ModelRun { machine, partition, at, .. }) =
                run.row.subject.model.as_deref().cloned()
            else {
                continue;
            };
            let on = machines.entry((machine, at.names().to_string())).or_default();
            on.series.entry(partition.clone()).or_default().push(at.to_string(), run);
            on.latest_partition = partition;
        }
        Self { id: Self::id(path, model), machines }
    }

    /// What a run of size `at` is filed under. `place` names its kind of machine.
    pub(crate) fn filing(&self, at: &Point, place: &str, partition: Option<&str>) -> Box<ModelRun> {
        Box::new(ModelRun {
            model: self.id.clone(),
            machine: place.to_owned(),
            partition: partition.map(str::to_owned),
            at: at.clone(),
        })
    }

    /// The prediction of `model` `alone` for `machine`, corrected by the runs filed under `place`.
    pub(crate) fn correct(
        &self,
        alone: &Prediction,
        (model, machine): (&Model, &Machine),
        place: &str,
        partition: Partition,
    ) -> Prediction {
        let Some(on) = self.machines.get(&(place.to_owned(), alone.at.names().to_string())) else {
            return alone.clone();
        };
        let wanted = match partition {
            Partition::Known(name) => name,
            Partition::Unknown => on.latest_partition.as_deref(),
        };
        let mut predictions = on.predictions.lock().unwrap_or_else(PoisonError::into_inner);
        let size = alone.at.to_string();
        let (own, mut found) = (Arc::new(alone.clone()), Vec::new());
        for (name, series) in &on.series {
            let may_be_same = name.is_none() || !matches!(partition, Partition::Known(Some(_)));
            for run in series.recent(&size).into_iter().flatten() {
                let Some(ModelRun { at, .. }) = run.row.subject.model.as_deref() else { continue };
                let predict = || crate::predict(model, at, machine).ok().map(Arc::new);
                let predicted = match *at == alone.at {
                    true => Some(own.clone()),
                    false => predictions.entry(at.to_string()).or_insert_with(predict).clone(),
                };
                // Another partition has another speed, but a job that lacked memory there does here.
                let readings = match (run.seconds, run.peak_bytes) {
                    readings if name.as_deref() == wanted => readings,
                    (seconds, peak) => (
                        match seconds {
                            Reading::Killed(_) if may_be_same => seconds,
                            _ => Reading::Unknown,
                        },
                        if let Reading::Exact(peak) = peak { Reading::AtLeast(peak) } else { peak },
                    ),
                };
                found.extend(predicted.map(|predicted| (predicted, readings)));
            }
        }
        drop(predictions);
        let runs = found.iter().map(|(predicted, (seconds, peak_bytes))| RealRun {
            predicted,
            seconds: *seconds,
            peak_bytes: *peak_bytes,
        });
        alone.clone().corrected(&Vec::from_iter(runs))
    }
}

#[cfg(test)]
mod tests {
    use ecost_record::Verdict;

    use super::super::runs::tests::row;
    use super::*;

    fn model(command: &[&str], sizes: std::ops::Range<u32>) -> Model {
        let measured =
            |n: u32| Measured { at: Point::default().with("n", n.into()), ..Measured::default() };
        let command = command.iter().map(|word| (*word).to_owned()).collect();
        Model { command, measured: sizes.map(measured).collect(), ..Model::default() }
    }

    #[test]
    fn a_model_is_known_by_its_measurements_or_by_its_path_and_command() {
        let count = |past: &[(&str, &Model)], path: &str, now: &Model| {
            let filed = |(path, model): &(&str, &Model)| {
                let mut row = row(Verdict::Succeeded, 1.0, 1);
                let history = ModelHistory::of(path.as_ref(), model, |_| Vec::new());
                row.subject.model = Some(history.filing(&Point::default(), "", None));
                row
            };
            let read = |program: &str| {
                let is_of =
                    |row: &Row| row.subject.model.as_ref().unwrap().model.program == program;
                past.iter().map(filed).filter(is_of).collect()
            };
            ModelHistory::rows(path.as_ref(), now, read).len()
        };
        let (first, again) = (model(&["a"], 1..6), model(&["a"], 11..16));
        assert_eq!(count(&[("m", &first)], "copy", &first), 1);
        assert_eq!(count(&[("m", &first)], "updated copy", &model(&["a"], 1..7)), 1);
        assert_eq!(count(&[("m", &first)], "m", &again), 1);
        assert_eq!(count(&[("m", &first), ("m", &again)], "copy", &again), 2);
        assert_eq!(count(&[("m", &first)], "another project's", &again), 0);
        assert_eq!(count(&[("m", &first)], "m", &model(&["b"], 1..6)), 0);
        let imported = model(&[], 1..6);
        assert_eq!(count(&[("m", &imported)], "m", &model(&[], 1..20)), 1);
        assert_eq!(count(&[("m", &imported)], "m", &model(&[], 11..16)), 0);
    }
}
