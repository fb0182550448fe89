//! The 90% intervals. Each source of doubt is a deviation of the logarithm; they add in squares.

use ecost_model::{Fit, Measured, Model};
use ecost_units::{Interval, Point};

use crate::belief::{self, Belief};
use crate::forecast::Forecast;
use crate::target;

/// One run against another on the same machine.
const RUN_TO_RUN: f64 = 0.09;
/// A survey times its longest runs once, so they may have been slowed and the real run not.
const TIMED_ONCE: f64 = 0.13;
/// The part of the error at the timed sizes that reaches the target.
const CARRIED_ERROR: f64 = 0.45;
/// For each factor of ten in work beyond the longest timed run.
const PER_DECADE: f64 = 0.033;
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
/// Nothing is known of it, so this allows for linear growth, and no request is made.
pub(crate) fn hidden_growth(model: &Model, at: &Point) -> f64 {
    hidden_beyond(model, at, Model::range)
}

/// The same for memory, which a run that was only timed has not shown.
pub(crate) fn hidden_memory_growth(model: &Model, at: &Point) -> f64 {
    hidden_beyond(model, at, target::range_with_memory)
}

fn hidden_beyond(model: &Model, at: &Point, range: fn(&Model, &str) -> Option<(f64, f64)>) -> f64 {
    let hidden = |name: &String| {
        let range = range(model, name)?;
        let ratio = at.get(name)? / range.1;
        (ratio > 1.0 && ratio.is_finite() && !target::has_effect(model, name, range))
            .then_some(ratio)
    };
    model.parameters.iter().filter_map(hidden).product()
}

fn is_unsettled(model: &Model) -> bool {
    let exceeds = |fit: &Option<Fit>, most| fit.as_ref().is_some_and(|fit| fit.error >= most);
    exceeds(&model.totals.instructions, 1e-3) || exceeds(&model.totals.footprint_lines, 0.02)
}

/// The time of a run by its trace alone.
pub(crate) fn traced(forecast: &Forecast) -> Belief {
    let Forecast { model, at, .. } = *forecast;
    let is_timed = |run: &Measured| run.seconds().is_some();
    let decades = target::decades_beyond(model, at, is_timed);
    let error = |fit: &Option<Fit>| fit.as_ref().map_or(0.0, |fit| fit.error);
    let constants = forecast.calibration();
    let elapsed = forecast.elapsed(&constants);
    let memory = elapsed.memory_share();
    let doubts = [
        error(&model.totals.instructions) * (1.0 + decades),
        CARRIED_ERROR * constants.error,
        constants.drift * decades.sqrt(),
        PER_DECADE * decades,
        ANY_MEMORY * memory,
        UNSEEN_MEMORY * (memory - constants.memory_share),
        PAGE_FAULTS * elapsed.page_faults / elapsed.total().max(f64::MIN_POSITIVE),
        PER_FOOTPRINT_ERROR * error(&model.totals.footprint_lines) * memory,
        forecast.sway(&constants),
    ];
    let doubt = doubts.into_iter().fold(0.0, f64::hypot);
    let (below, above) =
        model.totals.instructions.as_ref().map_or((0.0, 0.0), |fit| rivals(fit, at));
    let skew = if is_unsettled(model) { SKEW.1 } else { SKEW.0 };
    Belief {
        estimate: forecast.traced_seconds(),
        below: doubt.hypot(below / 2.0),
        above: (skew * doubt).hypot(above / 2.0),
    }
}

/// The interval around a `belief` about the time.
pub(crate) fn seconds(forecast: &Forecast, belief: Belief) -> Interval {
    let Forecast { model, at, .. } = *forecast;
    let mut doubt = RUN_TO_RUN;
    if forecast.is_abroad() {
        doubt =
            doubt.hypot(if forecast.local_correction().is_some() { ABROAD.1 } else { ABROAD.0 });
    }
    if let Some(parallel) = &model.parallel {
        let more = forecast.team.running(forecast.machine) / f64::from(parallel.workers);
        doubt = doubt.hypot(PER_DOUBLING_OF_WORKERS * more.log2().max(0.0));
    }
    // Noise only slows a run, so it counts upward alone. Neighbours that were seen may stay,
    // so the top, 1.65 deviations up, allows for all that they took.
    let noise = shared_core(model).map_or_else(|| spread(model) / 4.0, |excess| excess / 1.65);
    let slower = (SKEW.0 * doubt).hypot(belief.above).hypot(noise);
    let once = if model.target.is_some() { TIMED_ONCE } else { 0.0 };
    let interval = Interval::around(belief.estimate, doubt.hypot(belief.below).hypot(once), slower);
    Interval { high: interval.high * hidden_growth(model, at), ..interval }
}

/// Peak memory. A job dies when it passes its limit, so the top covers every rival in full.
pub(crate) fn peak_bytes(model: &Model, at: &Point) -> Option<Interval> {
    /// What a run that was stopped may take in a phase that no finished run had.
    const LATE_PHASE: f64 = 0.08;
    /// The allocator's slack.
    const SLACK: f64 = 0.015;
    /// The resident size of one run against another, which address randomisation changes.
    const JITTER_BYTES: f64 = 250e3;
    let belief = belief::peak_bytes(model, at)?;
    let estimate = belief.estimate.round().max(1.0);
    let jitter = SLACK + JITTER_BYTES / estimate;
    let late = if target::is_cut_short(model, at) { LATE_PHASE } else { 0.0 };
    let Interval { low, high, .. } = Interval::around(
        estimate,
        belief.below.hypot(jitter),
        belief.above.hypot(jitter).max(late),
    );
    Some(Interval {
        estimate,
        low: low.floor(),
        high: (high * hidden_memory_growth(model, at)).ceil(),
    })
}

/// The least memory limit under which a Java heap of the default size holds the program's data.
pub(crate) fn heap_limit(model: &Model, at: &Point) -> Option<f64> {
    /// The default heap is a quarter of the limit, and a collector needs room beside the data.
    const LIMIT_PER_BYTE: f64 = 4.0 * 1.25;
    let fitted =
        model.totals.heap_bytes.as_ref().map(|fit| (fit.formula.at(at) * fit.highest(at)).sqrt());
    let seen =
        model.censored.iter().filter(|run| at.covers(&run.at)).filter_map(|run| run.heap_bytes);
    seen.chain(fitted).reduce(f64::max).map(|bytes| LIMIT_PER_BYTE * bytes)
}
