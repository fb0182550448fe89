//! Partial execution: where a run that was stopped was heading.
//!
//! A stopped run is read in the light of the nearest one that finished. Whatever the same reading
//! gets wrong there is corrected for, and counts as doubt.

mod memory;
#[cfg(test)]
mod tests;
mod time;

use ecost_model::{Bound, Censored, Fit, Model, Projection};
use ecost_profile::{Cutoff, Native, Partial, Profile, Snapshot};
use ecost_units::significant;

use crate::design::Design;
use crate::ensemble::{Observation, Quantity};
use crate::native::Extrapolator;

/// A projection with more doubt than this is dropped.
const VAGUEST: f64 = 0.6;

/// Fills in the model's stopped runs. Only a run of the target is long enough to be projected.
pub(crate) fn censor(profile: &Profile, design: &Design, model: &mut Model) {
    let bounds = |run: &Partial| Censored {
        at: run.at.clone(),
        cutoff: run.cutoff.clone(),
        seconds: Bound { least: elapsed(&run.native), projected: None },
        peak_bytes: Bound { least: run.native.peak.unwrap_or_default().0 as f64, projected: None },
        heap_bytes: run.native.heap.map(|bytes| bytes.0 as f64),
    };
    model.censored = profile.partial.iter().map(bounds).collect();
    let is_slice =
        |run: &Partial| Some(&run.at) == profile.target.as_ref() && run.cutoff == Cutoff::Time;
    let Some(index) = profile.partial.iter().position(is_slice) else { return };
    let (slice, extrapolator) = (&profile.partial[index], Extrapolator::new(design, model));
    let finished = || profile.runs.iter().filter_map(|run| Some((&run.at, run.native.as_ref()?)));
    let watched = finished().filter(|(_, native)| !native.timeline.is_empty());
    let nearest = slice.at.nearest(watched, |run| run.0);
    let pair = Pair {
        stopped: &slice.native.timeline,
        finished: nearest.map_or(&[], |(_, native)| &native.timeline),
        start_up: finished().map(|(_, native)| elapsed(native)).reduce(f64::min).unwrap_or(0.0),
    };
    let total = |count: fn(&Native) -> Option<f64>| {
        let run = |(at, native): (&_, _)| {
            Some(Observation { at: Clone::clone(at), value: count(native)?, noise: 0.01 })
        };
        let runs = finished().filter_map(run).collect();
        let fit = extrapolator.question(Quantity::Amount).fit(runs)?;
        let distance = finished().map(|(at, _)| at.distance(&slice.at)).reduce(f64::min)?;
        let rivals = (fit.highest(&slice.at) / fit.lowest(&slice.at)).ln() / 3.3;
        let deviation = rivals.hypot(fit.drift * distance.sqrt());
        Some(Projection { value: fit.formula.at(&slice.at), deviation })
    };
    let written = total(|native| Some(native.written?.0 as f64));
    let progress = total(|native| native.timeline.last()?.progress);
    let seconds = time::project(&pair, written, progress);
    let undisturbed =
        |found: Projection| Projection { value: found.value / slice.native.excess(), ..found };
    model.censored[index].seconds.projected = seconds.map(undisturbed).and_then(settled);

    model.totals.seconds = extrapolator.seconds(model);
    let expect = |fit: Option<Fit>| fit.map(|fit| fit.formula.at(&slice.at));
    let peaks = finished().filter_map(|(_, native)| Some(native.peak?.0 as f64));
    let expected = expect(model.totals.seconds.clone()).map(|seconds| memory::Expected {
        seconds: (seconds * slice.native.excess()).max(elapsed(&slice.native)),
        peak: expect(extrapolator.peak_bytes(model, None)).unwrap_or(0.0),
        base: peaks.reduce(f64::min).unwrap_or(0.0),
        is_java: slice.native.heap.is_some(),
    });
    let peak = expected.and_then(|expected| memory::project(&pair, expected));
    model.censored[index].peak_bytes.projected = peak.and_then(settled);
}

fn elapsed(native: &Native) -> f64 {
    native.wall.map_or(0.0, |wall| wall.min.0)
}

fn settled(Projection { value, deviation }: Projection) -> Option<Projection> {
    (value.is_normal() && deviation < VAGUEST)
        .then(|| Projection { value: significant(value, 5), deviation: significant(deviation, 2) })
}

/// The timelines of a stopped run and of the nearest finished one, which may be empty.
struct Pair<'a> {
    stopped: &'a [Snapshot],
    finished: &'a [Snapshot],
    /// The shortest run's seconds.
    start_up: f64,
}
