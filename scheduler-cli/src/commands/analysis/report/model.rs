//! The figures on a model's page, at each stop of its size slider.

use ecost_machine::{Cache, Machine};
use ecost_model::{Measured, Model};
use ecost_predictor::prediction::Prediction;
use ecost_predictor::questions::{self, Axis, Subject, WorkingSet};
use ecost_predictor::{Part, ReferenceCost, breakdown};
use ecost_profile::Class;
use ecost_units::{Bytes, Point, Result, significant};
use serde::Serialize;

use crate::commands::analysis::target::TargetArgs;

/// The slider's stops, besides the measured sizes and the one asked about.
const STOPS: usize = 48;
/// The digits kept of the figures that there are many of.
const DIGITS: usize = 4;

#[derive(Serialize)]
pub(super) struct ModelPage {
    title: String,
    /// The parameter that the slider sets, and its value at each stop.
    parameter: Option<String>,
    sizes: Vec<f64>,
    first_stop: usize,
    formulas: Vec<FormulaRow>,
    measured: Vec<MeasuredRow>,
    references: Vec<ReferenceRow>,
    /// For each stop, the miss ratio at each of `cache_sizes`.
    miss_ratios: Vec<Vec<f64>>,
    cache_sizes: Vec<Bytes>,
    machines: Vec<OnMachine>,
}

#[derive(Serialize)]
struct FormulaRow {
    name: &'static str,
    formula: String,
    error: f64,
}

#[derive(Serialize)]
struct MeasuredRow {
    at: String,
    /// The stop with the same parameters, if there is one.
    stop: Option<usize>,
    seconds: Option<f64>,
    peak_bytes: Option<f64>,
    instructions: Option<f64>,
    flops: Option<f64>,
}

#[derive(Serialize)]
struct ReferenceRow {
    place: String,
    class: Class,
    store: bool,
}

#[derive(Serialize)]
struct OnMachine {
    name: String,
    /// Whether the measured times were taken on its like.
    is_home: bool,
    caches: Vec<(String, Bytes)>,
    working_sets: Vec<(Option<String>, WorkingSet)>,
    /// The model's time for each measured run.
    fitted_seconds: Vec<Option<f64>>,
    stops: Vec<Stop>,
}

#[derive(Serialize)]
struct Stop {
    prediction: Prediction,
    parts: Vec<Part>,
    functions: Vec<(String, f64)>,
    /// For each reference: seconds lost, accesses, working set, and its misses at each level.
    references: Vec<Vec<f64>>,
}

pub(super) fn draw(model: &Model, file: &str, target: &TargetArgs) -> Result<ModelPage> {
    let stated = target.stated()?;
    let model = model.select(&stated)?;
    let at = questions::filled(model, &stated)?;
    let axis = target.axis(model, &at)?;
    let sizes = axis.as_ref().map_or(Vec::new(), |axis| sizes(model, &at, axis));
    let points: Vec<Point> = match &axis {
        Some(axis) => sizes.iter().map(|size| at.clone().with(&axis.name, *size)).collect(),
        None => vec![at.clone()],
    };
    let stop_of = |at: &Point| points.iter().position(|point| point == at);
    // Four sizes to the octave, from 1 KiB to 4 GiB.
    let cache_sizes: Vec<Bytes> =
        (40..=128).map(|q| Bytes((f64::from(q) / 4.0).exp2() as u64)).collect();
    let traced = points.iter().filter(|_| !model.code.references.is_empty());
    let on = |machine| on_machine(Subject { model, at: &at, machine }, axis.as_ref(), &points);
    let machines = target.machines.machines(model)?;
    Ok(ModelPage {
        title: if model.command.is_empty() {
            file.to_owned()
        } else {
            model.names.fill(&model.command.join(" "))
        },
        parameter: axis.as_ref().map(|axis| axis.name.clone()),
        sizes,
        first_stop: stop_of(&at).unwrap_or(0),
        formulas: formulas(model),
        measured: model.measured.iter().map(|run| measured(run, stop_of(&run.at))).collect(),
        references: (model.code.references.iter())
            .map(|r| ReferenceRow { place: r.place.to_string(), class: r.class, store: r.store })
            .collect(),
        miss_ratios: traced
            .map(|at| rounded(questions::miss_ratios(model, at, &cache_sizes)))
            .collect(),
        cache_sizes,
        machines: machines.iter().map(on).collect::<Result<_>>()?,
    })
}

/// From the first measured size to the horizon, through each measured one and the one in `at`.
fn sizes(model: &Model, at: &Point, axis: &Axis) -> Vec<f64> {
    let points = model.measured.iter().map(|run| &run.at).chain([at]);
    let mut sizes: Vec<f64> = points.filter_map(|point| point.get(&axis.name)).collect();
    sizes.retain(|size| *size > 0.0);
    sizes.push(axis.horizon(model, at));
    sizes.sort_by(f64::total_cmp);
    sizes.extend(axis.spread(sizes[0], sizes[sizes.len() - 1], STOPS));
    sizes.sort_by(f64::total_cmp);
    sizes.dedup();
    sizes
}

fn formulas(model: &Model) -> Vec<FormulaRow> {
    let in_use = model.totals.named().filter(|(name, fit)| {
        !fit.formula.is_zero() && (*name != "seconds" || model.code.loops.is_empty())
    });
    let rows = in_use.map(|(name, fit)| {
        let formula = fit.formula.clone().rounded(DIGITS).into();
        FormulaRow { name, formula, error: fit.error }
    });
    rows.collect()
}

fn measured(run: &Measured, stop: Option<usize>) -> MeasuredRow {
    MeasuredRow {
        at: run.at.to_string(),
        stop,
        seconds: run.seconds(),
        peak_bytes: run.peak_bytes(),
        instructions: run.instructions,
        flops: run.flops,
    }
}

fn on_machine(subject: Subject, axis: Option<&Axis>, points: &[Point]) -> Result<OnMachine> {
    let Subject { model, machine, .. } = subject;
    let sets = axis.map_or(Vec::new(), |axis| questions::working_sets(subject, axis));
    let named = |set: WorkingSet| (set.place.as_ref().map(ToString::to_string), set);
    let fitted = |run: &Measured| Subject { at: &run.at, ..subject }.predict().ok();
    let caches = machine.caches.iter().enumerate();
    Ok(OnMachine {
        name: machine.name.clone(),
        is_home: model.machine.as_ref().is_none_or(|home| home.identity() == machine.identity()),
        caches: caches.map(|(level, cache)| (Cache::name(level), cache.size)).collect(),
        working_sets: sets.into_iter().map(named).collect(),
        fitted_seconds: model
            .measured
            .iter()
            .map(|run| Some(fitted(run)?.seconds.estimate))
            .collect(),
        stops: points.iter().map(|at| stop(model, at, machine)).collect::<Result<_>>()?,
    })
}

fn stop(model: &Model, at: &Point, machine: &Machine) -> Result<Stop> {
    const FUNCTIONS: usize = 6;
    let prediction = Subject { model, at, machine }.predict()?;
    let breakdown = breakdown(model, at, machine)?;
    let functions = questions::by_function(&breakdown).into_iter().take(FUNCTIONS);
    Ok(Stop {
        prediction,
        functions: functions.map(|spot| (spot.place.to_string(), spot.seconds)).collect(),
        references: breakdown.references.iter().map(reference_figures).collect(),
        parts: breakdown.parts,
    })
}

fn reference_figures(reference: &ReferenceCost) -> Vec<f64> {
    let commonest = reference.working_sets.iter().max_by(|a, b| a.1.total_cmp(&b.1));
    let figures =
        [reference.memory_seconds, reference.accesses, commonest.map_or(0.0, |set| set.0)];
    rounded(figures.into_iter().chain(reference.misses.iter().copied()))
}

fn rounded(figures: impl IntoIterator<Item = f64>) -> Vec<f64> {
    figures.into_iter().map(|figure| significant(figure, DIGITS)).collect()
}
