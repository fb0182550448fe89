//! Where the predicted time goes: by cause, by loop and by reference.

use ecost_machine::{Cache, LINE_BYTES, Machine};
use ecost_model::{Model, Place};
use ecost_profile::Class;
use ecost_units::{Point, Result};
use serde::Serialize;

use crate::curves::Costs;
use crate::forecast::Forecast;
use crate::workload::Reference;
use crate::{misses, target};

/// The parts of one prediction.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Breakdown {
    /// The causes of the time, which sum to the estimate.
    pub parts: Vec<Part>,
    /// The model's loops, in its order.
    pub loops: Vec<LoopCost>,
    /// The model's references, in its order.
    pub references: Vec<ReferenceCost>,
}

/// One cause of time.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Part {
    /// `start-up`, `compute`, `branches`, `L2`, `L3`, `memory`, `bandwidth`, `page faults`, `I/O`,
    /// `communication` or `waiting`; `measured` for a model from timings alone. A level stands for
    /// the time spent waiting for data that it serves.
    pub name: String,
    /// Its share of the elapsed time.
    pub seconds: f64,
}

/// One loop at the predicted size.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LoopCost {
    /// Where it stands.
    pub place: Place,
    /// Instructions.
    pub instructions: f64,
    /// Floating-point operations.
    pub flops: f64,
    /// Elapsed time in compute and branches. Its references hold the time lost to memory.
    pub compute_seconds: f64,
}

/// One reference at the predicted size.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ReferenceCost {
    /// Where it stands.
    pub place: Place,
    /// An index into the loops.
    pub in_loop: usize,
    /// Its access class.
    pub class: Class,
    /// Whether it writes.
    pub store: bool,
    /// How often it runs.
    pub accesses: f64,
    /// Its first touches of a line.
    pub cold: f64,
    /// Its reuses, as (working set in bytes, count), in the order of the model's groups.
    pub working_sets: Vec<(f64, f64)>,
    /// Its misses at each level.
    pub misses: Vec<f64>,
    /// Elapsed time lost to it, beyond what compute hides.
    pub memory_seconds: f64,
}

/// The parts of the prediction at `at` on `machine`, under the default time model.
pub fn breakdown(model: &Model, at: &Point, machine: &Machine) -> Result<Breakdown> {
    let model = model.select(at)?;
    let at = target::complete(model, at)?;
    let forecast = Forecast::new(model, &at, machine);
    if !forecast.is_traced() {
        let parts = vec![Part { name: "measured".to_owned(), seconds: forecast.seconds() }];
        return Ok(Breakdown { parts, ..Breakdown::default() });
    }
    let correction = forecast.seconds() / forecast.elapsed(&forecast.calibration()).total();
    let compute = forecast.calibration().compute * forecast.elapsed_share * correction;
    let loops = model.code.loops.iter().zip(&forecast.workload.loops).zip(&forecast.loops);
    let loops = loops.map(|((code, counts), time)| LoopCost {
        place: code.place.clone(),
        instructions: counts.instructions,
        flops: counts.flops,
        compute_seconds: (time.issue + time.branches) * compute,
    });
    let stalls = stalls(&forecast);
    let references = model.code.references.iter().zip(&forecast.workload.references).zip(&stalls);
    let references = references.map(|((code, counts), stall)| ReferenceCost {
        place: code.place.clone(),
        in_loop: counts.in_loop,
        class: code.class,
        store: code.store,
        accesses: counts.count,
        cold: counts.private.cold,
        working_sets: (counts.private.groups.iter())
            .map(|group| (group.distance * LINE_BYTES as f64, group.count))
            .collect(),
        misses: misses::of_reference(counts, &machine.caches, forecast.team).collect(),
        memory_seconds: stall * correction,
    });
    let parts = parts(&forecast, &stalls).into_iter();
    Ok(Breakdown {
        parts: parts.map(|(name, seconds)| Part { name, seconds: seconds * correction }).collect(),
        loops: loops.collect(),
        references: references.collect(),
    })
}

/// Each reference's part of the time that its loop loses to memory.
fn stalls(forecast: &Forecast) -> Vec<f64> {
    let constants = forecast.calibration();
    let weighed = || {
        let references = forecast.workload.references.iter().zip(&forecast.demands);
        references.map(|(r, demand)| (r.in_loop, forecast.loops[r.in_loop].weight(demand)))
    };
    let mut weights = vec![f64::MIN_POSITIVE; forecast.loops.len()];
    weighed().for_each(|(in_loop, weight)| weights[in_loop] += weight);
    let stall = |(in_loop, weight): (usize, f64)| {
        let time = &forecast.loops[in_loop];
        let lost =
            time.total(constants.compute, constants.memory) - time.total(constants.compute, 0.0);
        lost.max(0.0) * forecast.elapsed_share * (weight / weights[in_loop])
    };
    weighed().map(stall).collect()
}

fn parts(forecast: &Forecast, stalls: &[f64]) -> Vec<(String, f64)> {
    let constants = forecast.calibration();
    let elapsed = forecast.elapsed(&constants);
    let branches: f64 = forecast.loops.iter().map(|time| time.branches).sum();
    let branches = branches * constants.compute * forecast.elapsed_share;
    let caches = &forecast.machine.caches;
    let costs = Costs::of(forecast.machine);
    let mut levels = vec![0.0; caches.len()];
    for (reference, stall) in forecast.workload.references.iter().zip(stalls) {
        let shares = level_shares(reference, caches, &costs);
        levels.iter_mut().zip(shares).for_each(|(level, share)| *level += stall * share);
    }
    let level_names = (1..caches.len()).map(Cache::name).chain(["memory".to_owned()]);
    let named = |parts: &[(&str, f64)]| -> Vec<(String, f64)> {
        parts.iter().map(|(name, seconds)| ((*name).to_owned(), *seconds)).collect()
    };
    let compute = (elapsed.compute - branches).max(0.0);
    let mut parts =
        named(&[("start-up", elapsed.startup), ("compute", compute), ("branches", branches)]);
    parts.extend(level_names.zip(levels));
    parts.extend(named(&[
        ("bandwidth", elapsed.saturation),
        ("page faults", elapsed.page_faults),
        ("I/O", elapsed.io),
        ("communication", elapsed.communication),
        ("waiting", elapsed.waiting),
    ]));
    parts
}

/// How a reference's memory time divides among the levels after L1, and memory.
fn level_shares(reference: &Reference, caches: &[Cache], costs: &Costs) -> Vec<f64> {
    let mut shares = vec![0.0; caches.len()];
    shares[0] = f64::MIN_POSITIVE;
    for group in &reference.private.groups {
        let passed = caches.iter().filter(|cache| group.distance >= cache.lines() as f64).count();
        shares[passed.saturating_sub(1)] += group.count * costs.at(reference.class, group.distance);
    }
    let total: f64 = shares.iter().sum();
    shares.into_iter().map(|share| share / total).collect()
}
