//! The figures that `page/model.js` draws, at each stop of its size slider.

use ecost_machine::Cache;
use ecost_model::{Measured, Model, Reference};
use ecost_predictor::questions::{self, Axis, Subject, WorkingSet};
use ecost_predictor::{ReferenceCost, breakdown};
use ecost_units::{Bytes, Point, Result, significant};
use serde_json::{Value, json};

use crate::commands::analysis::target::TargetArgs;

/// The slider's stops, besides the measured sizes and the one asked about.
const STOPS: usize = 48;
/// The digits kept of the figures that there are many of.
const DIGITS: usize = 4;

pub(super) fn draw(model: &Model, file: &str, target: &TargetArgs) -> Result<Value> {
    let stated = target.at.point()?;
    let model = model.select(&stated)?;
    let at = questions::filled(model, &stated)?;
    let axis = Axis::of(model, &at, target.vary.as_deref())?;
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
    let miss_ratios = traced.map(|at| rounded(questions::miss_ratios(model, at, &cache_sizes)));
    let measured = model.measured.iter().map(|run| measured(run, stop_of(&run.at)));
    let reference = |Reference { place, class, store, .. }: &Reference| json!({ "place": place.to_string(), "class": class, "store": store });
    let on = |machine| on_machine(Subject { model, at: &at, machine }, axis.as_ref(), &points);
    let machines = target.machines.machines(model)?;
    Ok(json!({
        "title": if model.command.is_empty() { file.to_owned() } else { model.names.fill(&model.command.join(" ")) },
        // The parameter that the slider sets, and its value at each stop.
        "parameter": axis.as_ref().map(|axis| &axis.name),
        "sizes": sizes,
        "first_stop": stop_of(&at).unwrap_or(0),
        "formulas": formulas(model),
        "measured": Value::from_iter(measured),
        "references": Value::from_iter(model.code.references.iter().map(reference)),
        // For each stop, the miss ratio at each of the cache sizes.
        "miss_ratios": Value::from_iter(miss_ratios),
        "cache_sizes": cache_sizes,
        "machines": machines.iter().map(on).collect::<Result<Value>>()?,
    }))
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

fn formulas(model: &Model) -> Value {
    let in_use = model.totals.named().filter(|(name, fit)| {
        !fit.formula.is_zero() && (*name != "seconds" || model.code.loops.is_empty())
    });
    let rows = in_use.map(|(name, fit)| {
        json!({ "name": name, "formula": fit.formula.clone().rounded(DIGITS), "error": fit.error })
    });
    rows.collect()
}

/// `stop` is the one with the same parameters, if there is one.
fn measured(run: &Measured, stop: Option<usize>) -> Value {
    json!({
        "at": run.at.to_string(),
        "stop": stop,
        "seconds": run.seconds(),
        "peak_bytes": run.peak_bytes(),
        "instructions": run.instructions,
        "flops": run.flops,
    })
}

fn on_machine(subject: Subject, axis: Option<&Axis>, points: &[Point]) -> Result<Value> {
    let Subject { model, machine, .. } = subject;
    let sets = axis.into_iter().flat_map(|axis| questions::working_sets(subject, axis));
    let named = |set: WorkingSet| (set.place.as_ref().map(ToString::to_string), set);
    let fitted = model.measured.iter().map(|run| Subject { at: &run.at, ..subject }.predict());
    let caches = machine.caches.iter().enumerate();
    Ok(json!({
        "name": machine.name,
        // Whether the measured times were taken on its like.
        "is_home": model.machine.as_ref().is_none_or(|home| home.identity() == machine.identity()),
        "caches": Vec::from_iter(caches.map(|(level, cache)| (Cache::name(level), cache.size))),
        "working_sets": Vec::from_iter(sets.map(named)),
        "fitted_seconds": Vec::from_iter(fitted.map(|run| Some(run.ok()?.seconds.estimate))),
        "stops": points.iter().map(|at| stop(Subject { at, ..subject })).collect::<Result<Value>>()?,
    }))
}

fn stop(subject: Subject) -> Result<Value> {
    const FUNCTIONS: usize = 6;
    let prediction = subject.predict()?;
    let breakdown = breakdown(subject.model, subject.at, subject.machine)?;
    let functions = questions::by_function(&breakdown).into_iter().take(FUNCTIONS);
    Ok(json!({
        "prediction": prediction,
        "parts": breakdown.parts,
        "functions": Vec::from_iter(functions.map(|spot| (spot.place.to_string(), spot.seconds))),
        "references": Vec::from_iter(breakdown.references.iter().map(reference_figures)),
    }))
}

/// Its seconds lost, accesses, working set, and misses at each level.
fn reference_figures(reference: &ReferenceCost) -> Vec<f64> {
    let commonest = reference.working_sets.iter().max_by(|a, b| a.1.total_cmp(&b.1));
    let figures =
        [reference.memory_seconds, reference.accesses, commonest.map_or(0.0, |set| set.0)];
    rounded(figures.into_iter().chain(reference.misses.iter().copied()))
}

fn rounded(figures: impl IntoIterator<Item = f64>) -> Vec<f64> {
    figures.into_iter().map(|figure| significant(figure, DIGITS)).collect()
}
