//! The 90% intervals. Each source of doubt is a deviation of the logarithm; they add in squares.

use ecost_formats::Point;
use ecost_formats::model::{Fit, Model};
use ecost_formats::prediction::Interval;

use crate::forecast::Forecast;
use crate::{TimeModel, target};

/// One run against another on the same machine.
const RUN_TO_RUN: f64 = 0.09;
/// The part of the error at the timed sizes that reaches the target.
const CARRIED_ERROR: f64 = 0.45;
/// For each factor of ten in work beyond the longest timed run.
const PER_DECADE: f64 = 0.033;
/// The same for a plain curve through timings, which sees no cache boundary coming.
const PER_DECADE_UNTRACED: f64 = 0.2;
/// All memory time, since what it costs changes with the neighbours from minute to minute.
const ANY_MEMORY: f64 = 0.17;
/// Memory time that the timed runs did not exercise.
const UNSEEN_MEMORY: f64 = 0.2;
/// Page faults, which cost more once a virtual machine must fetch the pages from its host.
const PAGE_FAULTS: f64 = 0.25;
/// Memory time, for each unit of the error in the footprint's formula.
const PER_FOOTPRINT_ERROR: f64 = 1.0;
/// Another machine known by its description alone, and with one timed run.
const ABROAD: (f64, f64) = (0.25, 0.1);
/// For each doubling of the workers beyond the most that were measured.
const PER_DOUBLING_OF_WORKERS: f64 = 0.08;
/// The GrADS formula, which ignores overlap and prefetching.
const GRADS: f64 = 1.0;
/// Surprises make programs slower more often than faster, and more so where formulas do not follow
/// the counts exactly: such programs have not settled at the measured sizes.
const SKEW: (f64, f64) = (1.25, 1.8);

/// How far below and above its formula a fit's rivals lie at `at`, as logarithms.
pub(crate) fn rivals(fit: &Fit, at: &Point) -> (f64, f64) {
    const FURTHEST: f64 = 5.0;
    let chosen = fit.formula.at(at).max(f64::MIN_POSITIVE);
    let gaps =
        fit.rivals.iter().map(|rival| (rival.at(at) / chosen).ln().clamp(-FURTHEST, FURTHEST));
    gaps.fold((0.0, 0.0), |(below, above): (f64, f64), gap| (below.max(-gap), above.max(gap)))
}

/// How far a usual timed run lay above an undisturbed one, as a logarithm.
pub(crate) fn jitter(model: &Model) -> f64 {
    shared_core(model).unwrap_or_else(|| spread(model))
}

/// What the other thread of their core added to the timed runs, if that was watched.
fn shared_core(model: &Model) -> Option<f64> {
    let (mut sum, mut weights) = (0.0, 0.0);
    for native in model.measured.iter().filter_map(|run| run.native.as_ref()) {
        let Some((wall, sharing)) = native.wall.zip(native.sharing) else { continue };
        let weight = f64::from(wall.runs) * wall.min.0.sqrt();
        sum += weight * sharing.excess(sharing.mean).ln();
        weights += weight;
    }
    (weights > 0.0).then_some(sum / weights)
}

/// How far the middle timed run lies above the fastest, at the typical size.
fn spread(model: &Model) -> f64 {
    /// Beyond this, the runs were waiting for a core, which a batch job will not.
    const MOST: f64 = 0.5;
    let timings = model.measured.iter().filter_map(|run| run.native.as_ref()?.wall);
    let repeated = timings.filter(|wall| wall.runs >= 3 && wall.min.0 > 0.0);
    let mut gaps: Vec<f64> = repeated.map(|wall| (wall.median.0 / wall.min.0).ln()).collect();
    gaps.sort_by(f64::total_cmp);
    gaps.get(gaps.len() / 2).map_or(0.0, |gap| gap.clamp(0.0, MOST))
}

/// What the cost may grow by through parameters whose effect start-up hid at the measured sizes.
/// Nothing is known of it, so this allows for linear growth, and a warning says the rest.
pub(crate) fn hidden_growth(model: &Model, at: &Point) -> f64 {
    let beyond = |name: &String| Some(at.get(name)? / model.range(name)?.1);
    let unseen = model.parameters.iter().filter(|name| {
        let workers = model.parallel.as_ref().and_then(|parallel| parallel.parameter.as_ref());
        let mut fits = model.totals.instructions.iter().chain(&model.totals.seconds);
        workers != Some(name) && !fits.any(|fit| fit.formula.factors().any(|(own, _)| own == *name))
    });
    unseen
        .filter_map(beyond)
        .filter(|ratio| ratio.is_finite())
        .map(|ratio| ratio.max(1.0))
        .product()
}

fn is_unsettled(model: &Model) -> bool {
    let exceeds = |fit: &Option<Fit>, most| fit.as_ref().is_some_and(|fit| fit.error >= most);
    exceeds(&model.totals.instructions, 1e-3) || exceeds(&model.totals.footprint_lines, 0.02)
}

/// The interval around `estimate` seconds.
pub(crate) fn seconds(forecast: &Forecast, estimate: f64, time_model: TimeModel) -> Interval {
    let Forecast { model, at, .. } = *forecast;
    let decades = target::decades_beyond(model, at, |run| run.seconds().is_some());
    let mut doubts = vec![RUN_TO_RUN];
    let growth =
        if forecast.is_traced() { &model.totals.instructions } else { &model.totals.seconds };
    let fit_error = growth.as_ref().map_or(0.0, |fit| fit.error);
    doubts.push(fit_error * (1.0 + decades));
    if forecast.is_traced() {
        let constants = forecast.calibration();
        let elapsed = forecast.elapsed(&constants);
        let memory = elapsed.memory_share();
        let footprint = model.totals.footprint_lines.as_ref().map_or(0.0, |fit| fit.error);
        doubts.extend([
            CARRIED_ERROR * constants.error,
            PER_DECADE * decades,
            ANY_MEMORY * memory,
            UNSEEN_MEMORY * (memory - constants.memory_share),
            PAGE_FAULTS * elapsed.page_faults / elapsed.total().max(f64::MIN_POSITIVE),
            PER_FOOTPRINT_ERROR * footprint * memory,
            forecast.sway(&constants),
        ]);
        doubts.push(constants.drift * decades * std::f64::consts::LN_10 / 2.0);
    } else {
        doubts.push(PER_DECADE_UNTRACED * decades);
    }
    if forecast.is_abroad() {
        doubts.push(if forecast.local_correction().is_some() { ABROAD.1 } else { ABROAD.0 });
    }
    if let Some(parallel) = &model.parallel {
        let more = forecast.team.running(forecast.machine) / f64::from(parallel.workers);
        doubts.push(PER_DOUBLING_OF_WORKERS * more.log2().max(0.0));
    }
    if time_model == TimeModel::Grads {
        doubts.push(GRADS);
    }
    let doubt = doubts.iter().fold(0.0, |sum: f64, doubt| sum.hypot(*doubt));
    let (below, above) = growth.as_ref().map_or((0.0, 0.0), |fit| rivals(fit, at));
    // Noise only slows a run, so it counts upward alone. Neighbours that were seen may stay,
    // so the top, 1.65 deviations up, allows for all that they took.
    let noise = shared_core(model).map_or_else(|| spread(model) / 4.0, |excess| excess / 1.65);
    let skew = if is_unsettled(model) { SKEW.1 } else { SKEW.0 };
    let slower = (skew * doubt).hypot(above / 2.0).hypot(noise);
    let interval = Interval::around(estimate, doubt.hypot(below / 2.0), slower);
    Interval { high: interval.high * hidden_growth(model, at), ..interval }
}

/// Peak memory. A job dies when it passes its limit, so the top covers every rival in full.
pub(crate) fn peak_bytes(model: &Model, at: &Point) -> Option<Interval> {
    /// The allocator's slack, and how it grows with each factor of ten beyond the measurements.
    const SLACK: (f64, f64) = (0.02, 0.015);
    /// The resident size of one run against another, which address randomisation changes.
    const JITTER_BYTES: f64 = 400e3;
    let fit = model.totals.peak_bytes.as_ref()?;
    let estimate = fit.formula.at(at).round().max(1.0);
    let largest = model.measured.iter().filter_map(|run| run.peak_bytes()).fold(0.0, f64::max);
    let decades = if largest > 0.0 { (estimate / largest).log10().max(0.0) } else { 1.0 };
    let margin =
        SLACK.0 + SLACK.1 * decades + 2.0 * fit.error * (1.0 + decades) + JITTER_BYTES / estimate;
    let (below, above) = rivals(fit, at);
    Some(Interval {
        estimate,
        low: (estimate * (-below).exp() / (1.0 + margin)).floor(),
        high: (estimate * above.exp() * (1.0 + margin) * hidden_growth(model, at)).ceil(),
    })
}
