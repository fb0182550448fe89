//! The figures that `page/model.js` draws, at each stop of its size slider.

use ecost_jobscript::BatchSystem;
use ecost_machine::{Cache, Machine, Ways};
use ecost_model::{Measured, Model, Reference};
use ecost_predictor::prediction::{Prediction, Request};
use ecost_predictor::questions::{self, Axis, Hotspot, Subject, WorkingSet};
use ecost_predictor::{ReferenceCost, breakdown};
use ecost_units::{Bytes, Point, Result, significant};
use serde_json::{Value, json};

use crate::commands::analysis::target::TargetArgs;
use crate::commands::prediction::spelt;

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
    let measured = model.measured.iter().map(|run| measured(run, &at, axis.as_ref()));
    let reference = |Reference { place, class, store, .. }: &Reference| json!({ "place": place.to_string(), "class": class, "store": store });
    let machines = target.machines.machines(model)?;
    let unchanged = target.machines.unchanged().map(|named| named.machines(model)).transpose()?;
    let on = |(machine, unchanged)| {
        on_machine(Subject { model, at: &at, machine }, unchanged, axis.as_ref(), &points)
    };
    let on_each = machines.iter().zip(unchanged.as_ref().unwrap_or(&machines)).map(on);
    Ok(json!({
        "title": if model.command.is_empty() { file.to_owned() } else { model.names.fill(&model.command.join(" ")) },
        // The parameter that the slider sets, and its value at each stop.
        "parameter": axis.as_ref().map(|axis| &axis.name),
        "sizes": sizes,
        "first_stop": stop_of(&at).unwrap_or(0),
        "measured_range": axis.as_ref().and_then(|axis| measured_range(model, &at, axis)),
        "formulas": formulas(model),
        "measured": Value::from_iter(measured),
        "references": Value::from_iter(model.code.references.iter().map(reference)),
        // For each stop, the miss ratio at each of the cache sizes.
        "miss_ratios": Value::from_iter(miss_ratios),
        "cache_sizes": cache_sizes,
        "machines": on_each.collect::<Result<Value>>()?,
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

/// The sizes that measurements span, unless another parameter lies outside its own.
fn measured_range(model: &Model, at: &Point, axis: &Axis) -> Option<[f64; 2]> {
    let is_within = |(name, value): (&str, f64)| {
        let values = || model.measured.iter().filter_map(|run| run.at.get(name));
        name == axis.name || values().any(|v| v <= value) && values().any(|v| v >= value)
    };
    at.iter().all(is_within).then_some([axis.least, axis.most])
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

fn measured(run: &Measured, at: &Point, axis: Option<&Axis>) -> Value {
    let is_fixed = |name: &str| axis.is_none_or(|axis| axis.name != name);
    json!({
        "at": run.at.to_string(),
        "size": axis.and_then(|axis| run.at.get(&axis.name)),
        // Whether its other parameters are those of the curves.
        "is_on_curve": run.at.only(is_fixed) == at.only(is_fixed),
        "seconds": run.seconds(),
        "peak_bytes": run.peak_bytes(),
        "instructions": run.instructions,
        "flops": run.flops,
    })
}

/// `unchanged` is the subject's machine as it is without `--cache`.
fn on_machine(
    subject: Subject,
    unchanged: &Machine,
    axis: Option<&Axis>,
    points: &[Point],
) -> Result<Value> {
    let Subject { model, machine, .. } = subject;
    let sets = axis.into_iter().flat_map(|axis| questions::working_sets(subject, axis));
    let named = |set: WorkingSet| (set.place.as_ref().map(ToString::to_string), set);
    let fitted = model.measured.iter().map(|run| Subject { at: &run.at, ..subject }.predict());
    let caches = machine.caches.iter().enumerate();
    let changes = caches.clone().zip(&unchanged.caches).filter(|((_, cache), old)| cache != old);
    let changes = changes.map(|((level, cache), old)| {
        format!("{} of {}, in place of {}", Cache::name(level), shape(cache), shape(old))
    });
    let changes: Vec<String> = changes.collect();
    let is_like = |home: &Machine| home.identity() == machine.identity();
    let gap = |axis: &Axis, pair: &[Point]| {
        let [low, high] = [0, 1].map(|end| pair[end].get(&axis.name).unwrap_or_default());
        let upper = Subject { at: &pair[1], ..subject }.predict()?;
        Ok(request(questions::request_between(subject, axis, low, high), &upper))
    };
    let gaps = axis.into_iter().flat_map(|axis| points.windows(2).map(move |pair| gap(axis, pair)));
    Ok(json!({
        "name": machine.name,
        "description": description(machine),
        "changes": changes,
        // Whether the measured times were taken on its like.
        "is_home": changes.is_empty() && model.machine.as_ref().is_none_or(is_like),
        "caches": Vec::from_iter(caches.map(|(level, cache)| (Cache::name(level), cache.size))),
        "working_sets": Vec::from_iter(sets.map(named)),
        "fitted_seconds": Vec::from_iter(fitted.map(|run| Some(run.ok()?.seconds.estimate))),
        "stops": points.iter().map(|at| stop(Subject { at, ..subject })).collect::<Result<Value>>()?,
        // The request for any size between each stop and the next.
        "gaps": gaps.collect::<Result<Value>>()?,
    }))
}

fn description(machine: &Machine) -> String {
    let Machine { cores, clock_ghz, .. } = machine;
    let noun = if *cores == 1 { "core" } else { "cores" };
    let cores = format!("{cores} {noun} at {} GHz", significant(*clock_ghz, 3));
    let caches = machine.caches.iter().enumerate();
    let caches = caches.map(|(level, cache)| format!("{} {}", Cache::name(level), shape(cache)));
    Vec::from_iter(machine.cpu.clone().into_iter().chain([cores]).chain(caches)).join(", ")
}

fn shape(cache: &Cache) -> String {
    match cache.ways {
        Ways::Full => format!("{} (fully associative)", cache.size),
        Ways::Set(ways) => format!("{} ({ways}-way)", cache.size),
    }
}

/// A request with its options for `sbatch`, or the reason why there is none.
fn request(request: Result<Request>, prediction: &Prediction) -> Value {
    match request {
        Ok(request) => json!({
            "seconds": request.seconds.0,
            "bytes": request.bytes.map(|bytes| bytes.0),
            "options": spelt(request, prediction, BatchSystem::Sbatch),
        }),
        Err(error) => json!({ "refusal": format!("{}; {}", error.cause(), error.remedy()) }),
    }
}

fn stop(subject: Subject) -> Result<Value> {
    const HOTSPOTS: usize = 8;
    let prediction = subject.predict()?;
    let breakdown = breakdown(subject.model, subject.at, subject.machine)?;
    let slowest = |spots: Vec<Hotspot>| {
        Vec::from_iter(
            spots.iter().take(HOTSPOTS).map(|spot| (spot.place.to_string(), spot.seconds)),
        )
    };
    Ok(json!({
        "prediction": prediction,
        "request": request(prediction.request(), &prediction),
        "parts": breakdown.parts,
        "functions": slowest(questions::by_function(&breakdown)),
        "lines": slowest(questions::by_line(&breakdown)),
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
