//! A quick measure of how a count grows, for sorting many blocks and references before any is fitted.

use std::collections::HashMap;

use crate::Traced;

/// How many times the largest run's work the importance of code is judged at.
const HORIZON: f64 = 100.0;
/// The kinds of growth between none and the program's own.
const STEPS: f64 = 4.0;

/// Code of one kind grows alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    /// Its growth, in steps from none.
    Steady(u8),
    /// It runs at some sizes only, like the remainder of a vector loop.
    Erratic,
}

/// Compares counts in the largest run with those in a middling one.
pub(crate) struct Trend {
    middle: usize,
    top: usize,
    /// The logarithm of the growth of the program's busiest code between those runs.
    pace: f64,
}

impl Trend {
    pub(crate) fn of(traced: &Traced) -> Self {
        let top = traced.runs.len() - 1;
        let middle = (top - 1) / 2;
        let [before, after] = [middle, top].map(|run| traced.runs[run].1);
        let earlier: HashMap<u32, u64> =
            before.blocks.iter().map(|b| (b.site, b.instructions)).collect();
        // Weighing each block by its gain leaves out start-up, however long that is.
        let (mut gained, mut weighted) = (f64::MIN_POSITIVE, 0.0);
        for block in &after.blocks {
            let has_grown = |was: &&u64| (1..block.instructions).contains(was);
            if let Some(&was) = earlier.get(&block.site).filter(has_grown) {
                let gain = (block.instructions - was) as f64;
                gained += gain;
                weighted += gain * (block.instructions as f64 / was as f64).ln();
            }
        }
        Self { middle, top, pace: (weighted / gained).max(0.1) }
    }

    /// The growth of `counts` as a power of the program's own, unless it is erratic.
    fn power(&self, counts: &[f64]) -> Option<f64> {
        let is_steady = counts[self.middle..].iter().all(|count| *count > 0.0);
        is_steady
            .then(|| ((counts[self.top] / counts[self.middle]).ln() / self.pace).clamp(0.0, 1.5))
    }

    pub(crate) fn kind(&self, counts: &[f64]) -> Kind {
        self.power(counts)
            .map_or(Kind::Erratic, |power| Kind::Steady((power * STEPS).round() as u8))
    }

    /// About what a count will be at the horizon.
    pub(crate) fn outlook(&self, counts: &[f64]) -> f64 {
        let most = counts[self.middle..].iter().copied().fold(0.0, f64::max);
        most * HORIZON.powf(self.power(counts).unwrap_or(0.5))
    }
}
