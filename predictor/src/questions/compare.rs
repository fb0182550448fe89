//! Two programs against each other: which wins where, and whether the second scales worse.

use ecost_model::{Fit, Totals};
use ecost_units::{Interval, Point, Result};
use serde::Serialize;

use super::{Axis, Subject};

/// The sizes tried in the search for crossovers.
const SIZES: usize = 49;
/// The lead that a side needs before it counts as ahead, so that near ties do not flap.
const LEAD: f64 = 1.03;
/// By how much an exponent has to be higher: for exact counts, where a factor of log n should
/// show, and for measurements with noise.
const STEEPER: (f64, f64) = (0.04, 0.25);
/// An exponent that is higher by this much is worse even where its program is still ahead.
const MUCH_STEEPER: f64 = 0.5;

/// One of the two programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Side {
    /// The first, or baseline.
    A,
    /// The second.
    B,
}

/// Two programs on one machine, over a range of sizes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// The machine's name.
    pub machine: String,
    /// The times, from the least work to the most.
    pub sizes: Vec<Duel>,
    /// Where the lead changes.
    pub crossovers: Vec<Crossover>,
    /// How the costs grow.
    pub exponents: Vec<Exponents>,
    /// The ways in which B scales worse than A, in words.
    pub regressions: Vec<String>,
}

/// The two times at one size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Duel {
    /// The size.
    pub size: f64,
    /// A's seconds.
    pub a: Interval,
    /// B's seconds.
    pub b: Interval,
    /// The faster, unless the intervals leave that open.
    pub winner: Option<Side>,
}

/// A size at which the estimates change order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Crossover {
    /// The first size at which the new leader is ahead.
    pub size: f64,
    /// The new leader.
    pub winner: Side,
    /// The last size before it at which the old leader surely wins, if there is one.
    pub after: Option<f64>,
    /// The first size from it on at which the new leader surely wins, if there is one.
    pub before: Option<f64>,
}

/// The powers of the size with which one cost grows, well beyond the measurements.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Exponents {
    /// `instructions`, `seconds` or `peak_bytes`; `costs` if one side has only instructions and
    /// the other only seconds.
    pub of: &'static str,
    /// A's.
    pub a: f64,
    /// B's.
    pub b: f64,
}

/// Compares two subjects on one machine along `axis`, from size `from` to size `to`. B is worse
/// only by more than `tolerance`, which is a share.
pub fn compare(
    [a, b]: [Subject; 2],
    axis: &Axis,
    (from, to): (f64, f64),
    tolerance: f64,
) -> Result<Comparison> {
    let duel = |size| {
        let [a, b] = [a, b].map(|subject| subject.predict_with(&axis.name, size));
        Ok(Duel::new(size, a?.seconds, b?.seconds))
    };
    let sizes = axis.spread(from, to, SIZES).into_iter().map(duel).collect::<Result<Vec<_>>>()?;
    let mut regressions = Vec::new();
    if let Some(last) = sizes.last().filter(|last| last.winner == Some(Side::A))
        && last.ratio() > 1.0 + tolerance
    {
        let (name, ratio) = (&axis.name, last.ratio());
        regressions.push(format!("B takes {ratio:.2} times as long as A at {name}={to}"));
    }
    let horizon = axis.horizon(a.model, a.at);
    let far = if axis.falling { horizon.min(to) } else { horizon.max(to) };
    let growths = growths([a, b], axis, far, tolerance);
    regressions.extend(growths.iter().filter(|(_, worse)| *worse).map(|(powers, _)| {
        let (what, name) = (powers.of.replace("peak_bytes", "peak bytes"), &axis.name);
        format!("B's {what} grow as {name}^{:.2}, and A's as {name}^{:.2}", powers.b, powers.a)
    }));
    Ok(Comparison {
        machine: a.machine.name.clone(),
        crossovers: crossovers(&sizes, axis, duel),
        sizes,
        exponents: growths.into_iter().map(|(powers, _)| powers).collect(),
        regressions,
    })
}

impl Duel {
    /// The two errors are taken as independent, so the gap has to exceed their root sum of squares.
    fn new(size: f64, a: Interval, b: Interval) -> Self {
        let beats = |fast: Interval, slow: Interval| {
            let doubt = (fast.high / fast.estimate).ln().hypot((slow.estimate / slow.low).ln());
            (slow.estimate / fast.estimate).ln() > doubt
        };
        let winner = beats(a, b).then_some(Side::A).or(beats(b, a).then_some(Side::B));
        Self { size, a, b, winner }
    }

    /// B's estimate over A's.
    pub fn ratio(&self) -> f64 {
        self.b.estimate / self.a.estimate
    }

    /// The side whose estimate is ahead by more than the factor `lead`.
    fn leader(&self, lead: f64) -> Option<Side> {
        let ratio = self.ratio();
        (ratio > lead).then_some(Side::A).or((ratio * lead < 1.0).then_some(Side::B))
    }
}

fn crossovers(sizes: &[Duel], axis: &Axis, duel: impl Fn(f64) -> Result<Duel>) -> Vec<Crossover> {
    let led: Vec<(Side, &Duel)> = sizes.iter().filter_map(|d| Some((d.leader(LEAD)?, d))).collect();
    let stretches: Vec<_> = led.chunk_by(|a, b| a.0 == b.0).collect();
    let sure = |(_, duel): &&(Side, &Duel)| duel.winner.is_some();
    let crossover = |pair: &[&[(Side, &Duel)]]| {
        let ((_, last), (winner, first)) = (pair[0][pair[0].len() - 1], pair[1][0]);
        let ahead = |size| duel(size).is_ok_and(|duel| duel.leader(1.0) == Some(winner));
        Crossover {
            size: axis.bisect(first.size, last.size, ahead),
            winner,
            after: pair[0].iter().rfind(sure).map(|(_, duel)| duel.size),
            before: pair[1].iter().find(sure).map(|(_, duel)| duel.size),
        }
    };
    stretches.windows(2).map(crossover).collect()
}

/// The exponents of work and memory at `size`, each with whether B's is worse.
fn growths(sides: [Subject; 2], axis: &Axis, size: f64, tolerance: f64) -> Vec<(Exponents, bool)> {
    const STEP: f64 = 1.01;
    let growth = |of, margin: f64, fit: fn(&Totals) -> Option<&Fit>| {
        let [a, b] = sides.map(|side| {
            let formula = &fit(&side.model.totals)?.formula;
            let at = |size| -> Point { side.at.clone().with(&axis.name, size) };
            let [here, further] = [size, size * STEP].map(|size| formula.at(&at(size)));
            Some((here, (further / here).ln() / STEP.ln())).filter(|(_, power)| power.is_finite())
        });
        let ((a_amount, a), (b_amount, b)) = (a?, b?);
        let steeper = if axis.falling { a - b } else { b - a };
        let larger = b_amount > a_amount * (1.0 + tolerance);
        Some((Exponents { of, a, b }, steeper > MUCH_STEEPER || (steeper > margin && larger)))
    };
    let work = growth("instructions", STEEPER.0, |totals| totals.instructions.as_ref())
        .or_else(|| growth("seconds", STEEPER.1, |totals| totals.seconds.as_ref()))
        // Instructions against seconds: the exponents can be compared, but not the amounts.
        .or_else(|| {
            growth("costs", MUCH_STEEPER, |t| t.instructions.as_ref().or(t.seconds.as_ref()))
        });
    let memory = growth("peak_bytes", STEEPER.1, |totals| totals.peak_bytes.as_ref());
    work.into_iter().chain(memory).collect()
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::{at, fit, machine, timed, traced};
    use super::*;
    use ecost_model::Model;
    use proptest::prelude::*;

    fn between(a: &Model, b: &Model, to: f64) -> Comparison {
        let (at, machine) = (at(400.0), machine());
        let axis = Axis::of(a, &at, None).unwrap().unwrap();
        let sides = [a, b].map(|model| Subject { model, at: &at, machine: &machine });
        compare(sides, &axis, (100.0, to), 0.1).unwrap()
    }

    #[test]
    fn a_model_ties_with_itself() {
        let found = between(&traced(), &traced(), 1e5);
        assert!(found.sizes.iter().all(|duel| duel.winner.is_none()));
        assert_eq!((found.crossovers.len(), found.regressions.len()), (0, 0));
    }

    #[test]
    fn a_steeper_program_is_worse_even_while_it_is_ahead() {
        let found = between(&timed("1000*n"), &timed("0.001*n^2"), 400.0);
        assert_eq!(found.sizes.last().unwrap().winner, Some(Side::B));
        assert_eq!(found.regressions, ["B's seconds grow as n^2.00, and A's as n^1.00"]);
        assert!(between(&timed("0.001*n^2"), &timed("0.01*n"), 400.0).regressions.is_empty());
    }

    #[test]
    fn a_logarithm_shows_in_counts_and_a_shorter_start_is_no_regression() {
        let counted = |instructions| {
            let mut model = timed("1");
            model.totals.instructions = fit(instructions);
            model
        };
        assert_eq!(between(&counted("9*n"), &counted("1*n*log2(n)"), 400.0).regressions.len(), 1);
        assert!(between(&counted("9*n + 1e6"), &counted("9*n"), 400.0).regressions.is_empty());
    }

    #[test]
    fn a_profile_and_plain_timings_are_compared_by_their_exponents() {
        let found = between(&timed("1000*n"), &traced(), 400.0);
        assert_eq!(found.regressions, ["B's costs grow as n^2.00, and A's as n^1.00"]);
    }

    #[test]
    fn a_slowdown_counts_only_beyond_the_doubt() {
        let worse = |b| between(&timed("1*n"), &timed(b), 400.0).regressions;
        assert_eq!(worse("1.05*n"), [""; 0]);
        assert_eq!(worse("3*n"), ["B takes 3.00 times as long as A at n=400"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn a_line_and_a_parabola_cross_once(meet in 150..50_000u32) {
            let line = timed(&format!("{}*n", f64::from(meet) - 0.5));
            let found = between(&timed("1*n^2"), &line, 1e5).crossovers;
            prop_assert_eq!(found.len(), 1);
            prop_assert_eq!((found[0].size, found[0].winner), (f64::from(meet), Side::B));
            prop_assert!(found[0].after.is_none_or(|size| size < found[0].size));
            prop_assert!(found[0].before.is_none_or(|size| size >= found[0].size));
        }
    }
}
