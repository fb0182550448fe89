//! The peak memory of a stopped run, from how much the finished one still gained from that stage on.

use ecost_formats::model::Projection;
use ecost_formats::profile::Snapshot;

use super::Pair;

/// An amount stands still if it gained less than this since that part of the time.
const STILL: (f64, f64) = (1.03, 0.6);

type Amount = fn(&Snapshot) -> f64;

fn at(timeline: &[Snapshot], seconds: f64) -> &Snapshot {
    &timeline
        [timeline.partition_point(|snapshot| snapshot.seconds.0 < seconds).min(timeline.len() - 1)]
}

fn stands_still(timeline: &[Snapshot], now: &Snapshot, amount: Amount) -> bool {
    amount(now) < STILL.0 * amount(at(timeline, STILL.1 * now.seconds.0))
}

/// `whole` is the time that the stopped run would have taken.
pub(super) fn project(pair: &Pair, whole: f64, is_java: bool) -> Option<Projection> {
    let resident = final_amount(pair, whole, |snapshot| snapshot.resident.0 as f64)?;
    let allocated = final_amount(pair, whole, |snapshot| snapshot.allocated.0 as f64)?;
    let _ = is_java;
    Some(if allocated.value < resident.value { allocated } else { resident })
}

fn final_amount(pair: &Pair, whole: f64, amount: Amount) -> Option<Projection> {
    let now = pair.stopped.last()?;
    let is_still = stands_still(pair.stopped, now, amount);
    let Some(end) = pair.finished.last() else {
        let rest = if is_still { 1.0 } else { (whole / now.seconds.0).max(1.0) };
        return Some(Projection {
            value: amount(now) * rest.powf(0.7),
            deviation: 0.15 + 0.15 * rest.ln(),
        });
    };
    let share = ((now.seconds.0 - pair.start_up) / (whole - pair.start_up)).clamp(0.0, 1.0);
    let stage = at(pair.finished, pair.start_up + share * (end.seconds.0 - pair.start_up));
    let mut later = pair.finished.iter().filter(|snapshot| snapshot.seconds >= stage.seconds);
    let (like, doubt) = match later.find(|snapshot| stands_still(pair.finished, snapshot, amount)) {
        Some(still) if is_still => (still, 0.02),
        None if is_still => (end, 0.15),
        _ => (stage, 0.1),
    };
    let gain = amount(end) / amount(like);
    Some(Projection { value: amount(now) * gain, deviation: doubt + 0.3 * gain.ln() })
}
