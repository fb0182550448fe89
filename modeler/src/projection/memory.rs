//! The peak memory of a stopped run, from how much the finished one still gained from that stage on.

use ecost_model::Projection;
use ecost_profile::Snapshot;

use super::Pair;

/// An amount stands still if it gained less than this since that part of the time.
const STILL: (f64, f64) = (1.03, 0.6);
/// How much a garbage-collected heap that stands still may yet grow, and the doubt about that.
const JAVA: (f64, f64) = (1.3, 0.25);

type Amount = fn(&Snapshot) -> f64;
const RESIDENT: Amount = |snapshot| snapshot.resident.0 as f64;
const ALLOCATED: Amount = |snapshot| snapshot.allocated.0 as f64;
const INPUT: Amount = |snapshot| snapshot.input.unwrap_or(0.0);

/// What the finished runs alone lead one to expect of the stopped one.
#[derive(Clone, Copy)]
pub(super) struct Expected {
    pub(super) seconds: f64,
    pub(super) peak: f64,
    /// The smallest run's peak, which no size changes.
    pub(super) base: f64,
    pub(super) is_java: bool,
}

fn at(timeline: &[Snapshot], seconds: f64) -> &Snapshot {
    let index = timeline.partition_point(|snapshot| snapshot.seconds.0 < seconds);
    &timeline[index.min(timeline.len() - 1)]
}

fn stands_still(timeline: &[Snapshot], now: &Snapshot, amount: Amount) -> bool {
    amount(now) < STILL.0 * amount(at(timeline, STILL.1 * now.seconds.0))
}

/// A stopped run gives a lower bound, and by itself no upper one. It overrules finished runs that
/// expect more only if it shows why they are wrong: it works through its input in batches or with a
/// window, or it has allocated no more than they did.
pub(super) fn project(pair: &Pair, expected: Expected) -> Option<Projection> {
    const READ_THROUGH: f64 = 0.95;
    const NO_MORE: f64 = 1.1;
    let now = pair.stopped.last()?;
    let is_still = |amount| stands_still(pair.stopped, now, amount);
    let Some(end) = pair.finished.last() else {
        let rest =
            if is_still(RESIDENT) { 1.0 } else { (expected.seconds / now.seconds.0).max(1.0) };
        let value = RESIDENT(now) * rest.powf(0.7);
        return Some(Projection { value, deviation: 0.15 + 0.15 * rest.ln() });
    };
    let share = (now.seconds.0 - pair.start_up) / (expected.seconds - pair.start_up);
    let stage =
        at(pair.finished, pair.start_up + share.clamp(0.0, 1.0) * (end.seconds.0 - pair.start_up));
    let is_streaming = INPUT(now) > 0.0 && INPUT(now) < READ_THROUGH;
    let is_bounded = is_streaming && (is_still(RESIDENT) || is_still(INPUT));
    let gain_from = |like: &Snapshot| {
        let to_come = RESIDENT(end) - RESIDENT(like);
        let scale = (RESIDENT(now) - expected.base)
            / (RESIDENT(like) - expected.base).max(to_come / 4.0).max(1e6);
        to_come * if is_bounded { 1.0 } else { scale.max(1.0) }
    };
    // A run that stands still is at one of the finished run's later plateaus: the one that best
    // agrees with what was expected.
    let later = pair.finished.iter().filter(|snapshot| snapshot.seconds >= stage.seconds);
    let plateaus =
        later.filter(|snapshot| stands_still(pair.finished, snapshot, RESIDENT)).map(gain_from);
    let surprise = |gain: &f64| {
        if is_bounded { *gain } else { ((RESIDENT(now) + gain) / expected.peak).ln().abs() }
    };
    let likeliest = plateaus.min_by(|a, b| surprise(a).total_cmp(&surprise(b)));
    let gain = match is_still(RESIDENT) {
        true => likeliest.unwrap_or(0.0).max(creep(pair.stopped, expected.seconds)),
        false => gain_from(stage),
    };
    let mut value = RESIDENT(now) + gain;
    let recent = (RESIDENT(now) / RESIDENT(at(pair.stopped, STILL.1 * now.seconds.0))).ln();
    let unsettled = (value / RESIDENT(now)).ln() + recent;
    let mut deviation = 0.02 + 0.3 * unsettled;
    if !is_bounded && expected.peak > value {
        deviation += (expected.peak / value).ln() * (0.1 + 2.0 * unsettled).min(0.7);
    }
    if expected.is_java {
        return Some(Projection { value: JAVA.0 * value, deviation: deviation.max(JAVA.1) });
    }
    let is_fixed = stands_still(pair.finished, end, ALLOCATED) && is_still(ALLOCATED);
    if is_fixed
        && (is_streaming || ALLOCATED(now) < NO_MORE * ALLOCATED(end))
        && ALLOCATED(now) < value.max(expected.peak)
        && !is_still(RESIDENT)
    {
        (value, deviation) = (ALLOCATED(now), 0.03);
    }
    Some(Projection { value, deviation })
}

/// What a slow and steady rise would add by the end of a run of `seconds`.
fn creep(timeline: &[Snapshot], seconds: f64) -> f64 {
    let Some(now) = timeline.last() else { return 0.0 };
    let [early, middle] =
        [STILL.1, f64::midpoint(STILL.1, 1.0)].map(|share| at(timeline, share * now.seconds.0));
    let rate = |from: &Snapshot, to: &Snapshot| {
        (RESIDENT(to) - RESIDENT(from)) / (to.seconds.0 - from.seconds.0).max(1e-3)
    };
    rate(early, middle).min(rate(middle, now)) * (seconds - now.seconds.0).max(0.0)
}
