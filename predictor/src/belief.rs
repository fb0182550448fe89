//! What the native runs say of time and memory at any size, and how beliefs are joined.

use ecost_model::{Censored, Fit, Measured, Model, Projection};
use ecost_units::{Point, Z_90};

use crate::target;

/// The doubt for each factor of ten beyond the nearest run, however smooth the runs were. Timings
/// see no cache boundary coming, and resident sizes no second table. It rises with the distance, up
/// to [`MOST_DECADES`].
const PER_DECADE_OF_TIME: f64 = 0.05;
const PER_DECADE_OF_MEMORY: f64 = 0.005;
const MOST_DECADES: f64 = 3.0;

/// An estimate, and the standard deviations of its logarithm below and above it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Belief {
    pub(crate) estimate: f64,
    pub(crate) below: f64,
    pub(crate) above: f64,
}

impl Belief {
    pub(crate) fn scaled(self, factor: f64) -> Self {
        Self { estimate: self.estimate * factor, ..self }
    }

    /// The average of two beliefs that rest on the same runs, so that neither makes the other
    /// surer. The surer one counts for far more, and their disagreement is doubt too.
    pub(crate) fn with(self, other: Self) -> Self {
        let sureness = |belief: Self| (belief.below + belief.above).max(1e-6).powi(-4);
        let weight = sureness(other) / (sureness(self) + sureness(other));
        let gap = (other.estimate / self.estimate).ln();
        let disagreement = (weight * (1.0 - weight)).sqrt() * gap;
        let mixed = |own: f64, theirs: f64| {
            (own * (theirs / own.max(1e-6)).powf(weight)).hypot(disagreement)
        };
        Self {
            estimate: self.estimate * (weight * gap).exp(),
            below: mixed(self.below, other.below),
            above: mixed(self.above, other.above),
        }
    }

    /// This belief, given that a run was stopped at `least` and had not ended. If that refutes it,
    /// the run is taken to go on for a part of the way by which it was wrong.
    pub(crate) fn beyond(self, least: f64) -> Self {
        let surprise = (least / self.estimate).ln();
        if surprise <= 0.0 {
            return Self { below: self.below.min(-surprise / Z_90), ..self };
        }
        let further = 0.7 * self.above + surprise.min(1.0);
        Self {
            estimate: least * further.exp(),
            below: further / Z_90,
            above: self.above.max(further),
        }
    }
}

/// How far below and above its formula a fit's rivals lie at `at`, as logarithms.
pub(crate) fn rivals(fit: &Fit, at: &Point) -> (f64, f64) {
    const FURTHEST: f64 = 5.0;
    let chosen = fit.formula.at(at).max(f64::MIN_POSITIVE);
    let gaps =
        fit.rivals.iter().map(|rival| (rival.at(at) / chosen).ln().clamp(-FURTHEST, FURTHEST));
    gaps.fold((0.0, 0.0), |(below, above): (f64, f64), gap| (below.max(-gap), above.max(gap)))
}

/// How one quantity is read from a model.
struct Reading {
    /// The least and the most that a run's value can have been.
    measured: fn(&Measured) -> Option<(f64, f64)>,
    projected: fn(&Censored) -> Option<Projection>,
    per_decade: f64,
    /// Whether a trace gives the growth, so that the noise of small runs is not scaled up.
    has_exact_growth: bool,
}

pub(crate) fn native_seconds(model: &Model, at: &Point) -> Option<Belief> {
    let reading = Reading {
        measured: |run| run.undisturbed_seconds().map(|seconds| (seconds, seconds)),
        projected: |run| run.seconds.projected,
        per_decade: PER_DECADE_OF_TIME,
        has_exact_growth: false,
    };
    Some(reading.at(model, model.totals.seconds.as_ref()?, at))
}

pub(crate) fn peak_bytes(model: &Model, at: &Point) -> Option<Belief> {
    let reading = Reading {
        measured: Measured::peak_range,
        projected: |run| run.peak_bytes.projected,
        per_decade: PER_DECADE_OF_MEMORY,
        has_exact_growth: model.totals.footprint_lines.is_some(),
    };
    let belief = reading.at(model, model.totals.peak_bytes.as_ref()?, at);
    Some(belief.beyond(target::least(model, at, Measured::peak_bytes, |run| run.peak_bytes)))
}

/// The ensemble's tails hold laws that programs seldom follow, so its wide intervals are wider than
/// its errors.
fn calibrated(deviation: f64) -> f64 {
    const KNEE: f64 = 0.12;
    deviation.min((KNEE * deviation).sqrt())
}

impl Reading {
    /// The formula, moved to the nearest runs as far as they leave it by more than noise. So the
    /// sizes before a change of law get their own values.
    fn at(&self, model: &Model, fit: &Fit, at: &Point) -> Belief {
        /// The distance within which runs count as equally near.
        const NEAR: f64 = 0.1;
        const LEAST: f64 = 1e-6;
        let value = fit.formula.at(at).max(LEAST);
        let finished = model.measured.iter().filter_map(|run| {
            let (least, most) = (self.measured)(run)?;
            Some((&run.at, fit.formula.at(&run.at).min(most).max(least)))
        });
        let finished: Vec<_> =
            finished.map(|(size, seen)| (size, size.distance(at), seen)).collect();
        let nearest = finished.iter().map(|run| run.1).fold(f64::INFINITY, f64::min);
        let (mut shift, mut weights) = (0.0, f64::MIN_POSITIVE);
        for (size, distance, seen) in finished.iter().filter(|run| run.1 < nearest + 8.0 * NEAR) {
            let misfit = (seen.max(LEAST) / fit.formula.at(size).max(LEAST)).ln();
            let weight = ((nearest - distance) / NEAR).exp();
            shift += weight * misfit.powi(3) / (misfit.powi(2) + (2.0 * fit.error).powi(2) + LEAST);
            weights += weight;
        }
        let projected = model
            .censored
            .iter()
            .filter_map(|run| Some((&run.at, (self.projected)(run)?.deviation)));
        let doubt_from = |(size, own): (&Point, f64)| {
            let decades = (value / fit.formula.at(size).max(LEAST)).log10().max(0.0);
            let walk = own.hypot(fit.drift * size.distance(at).sqrt());
            (walk, self.per_decade * decades * (1.0 + decades.min(MOST_DECADES)))
        };
        let is_absolute = self.has_exact_growth && fit.drift > 0.0;
        let own = |seen: f64| fit.error * if is_absolute { (seen / value).min(1.0) } else { 1.0 };
        let known = finished.iter().map(|run| (run.0, own(run.2)));
        let doubts = known.chain(projected.clone()).map(doubt_from);
        let least = doubts.min_by(|a, b| a.0.hypot(a.1).total_cmp(&b.0.hypot(b.1)));
        let (walk, unforeseen) = least.unwrap_or((2.0 * fit.error, 0.0));
        // A projection has had its say in the formula, and needs no second one.
        let is_projected = projected.clone().any(|(size, _)| size.distance(at) < nearest);
        let shift = if is_projected { 0.0 } else { shift / weights };
        let unseen = (nearest / (5.0 * NEAR)).min(1.0);
        let (below, above) = rivals(fit, at);
        let side = |rival: f64| calibrated(walk.hypot(unseen * rival / Z_90)).hypot(unforeseen);
        Belief { estimate: value * shift.exp(), below: side(below), above: side(above) }
    }
}

#[cfg(test)]
mod tests {
    use ecost_profile::{Native, Timing};
    use ecost_units::Seconds;

    use super::*;
    use crate::questions::fixtures::{at, timed};

    #[test]
    fn a_size_that_the_formula_does_not_follow_gets_its_own_time() {
        let mut model = timed("0.01*n");
        for (run, seconds) in model.measured.iter_mut().zip([30.0, 2.0, 4.0]) {
            let [min, median, max] = [Seconds(seconds); 3];
            run.native = Some(Native {
                wall: Some(Timing { runs: 1, min, median, max }),
                ..Native::default()
            });
        }
        let seconds = |n| native_seconds(&model, &at(n)).unwrap().estimate.round();
        assert_eq!([100.0, 200.0, 800.0].map(seconds), [30.0, 2.0, 8.0]);
    }

    #[test]
    fn the_surer_belief_leads_and_disagreement_widens() {
        let belief = |estimate, doubt| Belief { estimate, below: doubt, above: doubt };
        assert!((belief(10.0, 0.1).with(belief(20.0, 0.5)).estimate - 10.0).abs() < 0.02);
        let even = belief(10.0, 0.1).with(belief(40.0, 0.1));
        assert!((even.estimate - 20.0).abs() < 1e-9 && even.above > 0.69, "{even:?}");
    }

    #[test]
    fn a_run_that_outlasted_its_prediction_overrules_it() {
        let belief = Belief { estimate: 10.0, below: 0.1, above: 0.1 };
        assert_eq!([0.0, 5.0].map(|least| belief.beyond(least).estimate), [10.0; 2]);
        let refuted = belief.beyond(20.0);
        assert!(refuted.estimate > 40.0 && refuted.above > 0.7, "{refuted:?}");
    }
}
