//! Fits the time model's four constants to the timed runs.

use ecost_model::{Calibration, Measured, Model};
use ecost_units::{Seconds, significant};

use crate::forecast::{Forecast, UNCALIBRATED};
use crate::target;

/// How far, as deviations of the logarithm, compute, memory and system time may be expected to lie
/// from the uncalibrated constants. The timed runs have to argue for more.
const PRIORS: [f64; 3] = [0.35, 0.12, 0.15];
/// The error that the model is allowed at the longest timed run, and more for each halving of the
/// time: the runs nearest the target count most.
const TOLERANCE: (f64, f64) = (0.02, 0.07);
/// The part of a run's LLC sensitivity that is added to that.
const LLC_SHARE: f64 = 0.7;

struct Timed<'a> {
    forecast: Forecast<'a>,
    seconds: f64,
    noise: f64,
    /// A run whose time hangs on the reach of the LLC says little about the others.
    llc_sensitivity: f64,
    tolerance: f64,
}

/// Whether the native runs show that the traced sizes were too small to have settled.
pub fn contradicts_trace(model: &Model) -> bool {
    /// How far, as a logarithm, the trace may miss the longest run, or wander over a factor of ten.
    const MOST_ERROR: f64 = 0.6;
    let longest = timings(model).into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
    let (Some(constants), Some(machine), Some((run, seconds))) =
        (model.calibration, &model.machine, longest)
    else {
        return false;
    };
    let traced = |at| Forecast::new(model, at, machine).traced_seconds();
    let is_close =
        (traced(&run.at) / seconds).ln().abs() < MOST_ERROR && constants.drift < MOST_ERROR;
    let work = model.target.iter().map(|at| target::work(model, at));
    !(is_close
        && work.chain(model.target.iter().map(traced)).all(f64::is_finite)
        && constants.error < MOST_ERROR)
}

/// The timed runs and their seconds. Those from before a change of algorithm are not what the loops
/// describe, and are left out unless there are no others.
fn timings(model: &Model) -> Vec<(&Measured, f64)> {
    /// How far, as a logarithm, the formula may miss a run's instructions.
    const MOST_MISFIT: f64 = 0.7;
    let is_described = |(run, _): &(&Measured, f64)| {
        let misfit = |count: f64| (target::work(model, &run.at) / count).ln().abs();
        let is_larger = || {
            model
                .measured
                .iter()
                .any(|traced| traced.instructions.is_some() && run.at.covers(&traced.at))
        };
        run.instructions.map_or_else(is_larger, |count| misfit(count) < MOST_MISFIT)
    };
    let runs = model.measured.iter();
    let timed = runs.filter_map(|run| Some((run, run.undisturbed_seconds().filter(|s| *s > 0.0)?)));
    let (described, others): (Vec<_>, _) = timed.partition(is_described);
    if described.is_empty() { others } else { described }
}

/// The constants that suit the model's timed runs. It needs loops, timings and the machine that
/// they were taken on.
pub fn calibrate<'a>(model: &'a Model) -> Option<Calibration> {
    let machine = model.machine.as_ref().filter(|_| !model.code.loops.is_empty())?;
    let timed = timings(model);
    let longest = timed.iter().map(|(_, seconds)| *seconds).reduce(f64::max)?;
    let describe = |(run, seconds): (&'a Measured, f64)| {
        let forecast = Forecast::new(model, &run.at, machine);
        let (noise, llc_sensitivity) = (noise(run), forecast.llc_sensitivity(&UNCALIBRATED));
        let tolerance = noise
            .hypot(LLC_SHARE * llc_sensitivity)
            .hypot(TOLERANCE.0 + TOLERANCE.1 * (longest / seconds).log2());
        Timed { forecast, seconds, noise, llc_sensitivity, tolerance }
    };
    let runs: Vec<Timed> = timed.into_iter().map(describe).collect();
    let mut constants = with_startup(&runs, minimum(|logs| misfit(&runs, logs)));

    let top = runs.iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
    let weights: f64 = runs.iter().map(|run| run.tolerance.powi(-2)).sum();
    let left = (squares(&runs, &constants) / weights).sqrt();
    // Only the part of the time that grows is scaled up, and all of the error goes with it.
    let shortest = runs.iter().map(|run| run.seconds).fold(longest, f64::min);
    let growing = (1.0 - shortest / longest).max(0.01);
    constants.error = (left.hypot(top.noise) / growing).min(left.max(PRIORS[0]));
    constants.drift = drift(&runs, top, &constants);
    constants.memory_share = top.forecast.elapsed(&constants).memory_share();
    let Calibration { startup, compute, memory, system, memory_share, drift, error, .. } =
        &mut constants;
    for value in [&mut startup.0, compute, memory, system, memory_share, drift, error] {
        *value = significant(*value, 4);
    }
    Some(constants)
}

/// How far the model's error wanders over a factor of ten in work, from `top` back to the runs that
/// are long enough to tell. What noise and the LLC can explain is left out.
fn drift(runs: &[Timed], top: &Timed, constants: &Calibration) -> f64 {
    const APART: f64 = 2.0;
    const LEAST_SECONDS: f64 = 0.02;
    let work = |run: &Timed| target::work(run.forecast.model, run.forecast.at);
    let error = |run: &Timed| (run.seconds / run.forecast.elapsed(constants).total()).ln();
    let shorter =
        runs.iter().filter(|run| run.seconds > LEAST_SECONDS && APART * run.seconds < top.seconds);
    let (mut sum, mut weights) = (0.0, f64::MIN_POSITIVE);
    for run in shorter {
        let decades = (work(top) / work(run)).log10().max(APART.log10());
        let explained =
            top.noise.hypot(run.noise).hypot(top.llc_sensitivity).hypot(run.llc_sensitivity);
        sum += ((error(top) - error(run)).powi(2) - explained.powi(2)).max(0.0) / decades.powi(2);
        weights += decades.recip();
    }
    (sum / weights).sqrt()
}

/// How far the fastest of a size's runs may lie from the undisturbed time.
fn noise(run: &Measured) -> f64 {
    const ONE_RUN: f64 = 0.04;
    /// The error of what is taken off for a shared core, as a part of it.
    const CORRECTION: f64 = 0.3;
    let excess = run.seconds().zip(run.undisturbed_seconds()).map_or(0.0, |(a, b)| (a / b).ln());
    let spread = match run.native.as_ref().and_then(|native| native.wall) {
        Some(wall) if wall.runs > 1 => {
            let gap = (wall.median.0 / wall.min.0).ln().clamp(0.01, 0.3);
            gap / f64::from(wall.runs).sqrt()
        }
        _ => ONE_RUN,
    };
    spread.hypot(CORRECTION * excess)
}

/// The constants whose logarithms are `logs`, with the start-up time that suits them best.
fn with_startup(runs: &[Timed], logs: [f64; 3]) -> Calibration {
    let [compute, memory, system] = logs.map(f64::exp);
    let (compute, system) = (compute * UNCALIBRATED.compute, system * UNCALIBRATED.system);
    let mut constants =
        Calibration { startup: Seconds(0.0), compute, memory, system, ..UNCALIBRATED };
    let (mut sum, mut weights) = (0.0, 0.0);
    for run in runs {
        let weight = (run.seconds * run.tolerance).powi(-2);
        sum += weight * (run.seconds - run.forecast.elapsed(&constants).total());
        weights += weight;
    }
    constants.startup = Seconds((sum / weights).max(0.0));
    constants
}

fn squares(runs: &[Timed], constants: &Calibration) -> f64 {
    let error = |run: &Timed| (run.forecast.elapsed(constants).total() / run.seconds).ln();
    runs.iter().map(|run| (error(run) / run.tolerance).powi(2)).sum()
}

fn misfit(runs: &[Timed], logs: [f64; 3]) -> f64 {
    let prior: f64 =
        logs.iter().zip(PRIORS).map(|(log, deviation)| (log / deviation).powi(2)).sum();
    squares(runs, &with_startup(runs, logs)) + prior
}

/// The place of a smooth function's minimum near the origin, by a pattern search over all
/// directions of a cube, which follows the narrow valleys that correlated constants make.
fn minimum(function: impl Fn([f64; 3]) -> f64) -> [f64; 3] {
    const MOST_MOVES: usize = 200;
    let (mut best, mut least, mut step) = ([0.0; 3], function([0.0; 3]), 0.5);
    for _ in 0..MOST_MOVES {
        let from = best;
        for corner in 0..27 {
            let direction =
                [corner % 3, corner / 3 % 3, corner / 9].map(|side| f64::from(side - 1));
            let place = [0, 1, 2].map(|axis| from[axis] + step * direction[axis]);
            let value = function(place);
            if value < least {
                (best, least) = (place, value);
            }
        }
        if best == from {
            step /= 2.0;
        }
        if step < 0.002 {
            break;
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use ecost_profile::{Native, Sharing, Timing};
    use proptest::prelude::*;

    use super::*;
    use crate::questions::fixtures::{at, machine, traced};

    #[test]
    fn a_shared_core_barely_moves_the_estimate_but_raises_the_top() {
        let predicted = |slowdown: f64| {
            let mut model = Model { machine: Some(machine()), ..traced() };
            for (run, seconds) in model.measured.iter_mut().zip([0.003, 0.005, 0.011]) {
                let [min, median, max] = [Seconds(seconds * slowdown); 3];
                let wall = Some(Timing { runs: 5, min, median, max });
                let sharing = Some(Sharing { least: slowdown, mean: slowdown, sensitivity: 1.0 });
                run.native = Some(Native { wall, sharing, ..Native::default() });
            }
            model.calibration = calibrate(&model);
            crate::predict(&model, &at(1000.0), &machine(), &Default::default()).unwrap().seconds
        };
        let [alone, shared] = [1.0, 1.8].map(predicted);
        assert!((0.9..1.15).contains(&(shared.estimate / alone.estimate)), "{shared:?} {alone:?}");
        assert!(
            shared.high > 1.8 * alone.estimate && shared.high > 1.2 * alone.high,
            "{shared:?} {alone:?}"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(50))]

        #[test]
        fn the_search_follows_a_valley_to_its_lowest_point(goal in prop::array::uniform3(-2.0..2.0f64)) {
            let found = minimum(|place| {
                let [x, y, z] = [0, 1, 2].map(|axis| place[axis] - goal[axis]);
                30.0 * (x + y).powi(2) + x * x + y * y + z * z
            });
            prop_assert!((0..3).all(|axis| (found[axis] - goal[axis]).abs() < 0.02), "{found:?}");
        }
    }
}
