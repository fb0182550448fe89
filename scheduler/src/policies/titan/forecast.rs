//! What the arrivals so far say of those to come.

use crate::problem::Problem;

/// After this many mean intervals without an arrival, no other is expected.
const PATIENCE: f64 = 4.0;

pub(super) struct Forecast {
    /// The core-seconds at speed 1 that all nodes offer in a second.
    capacity: f64,
    /// The first and the last moment with an arrival, and the intervals between such moments.
    span: Option<(f64, f64)>,
    intervals: f64,
    /// The work that came before the last moment, and at it.
    earlier: f64,
    latest: f64,
    is_waiting: bool,
}

impl Forecast {
    pub(super) fn new(problem: &Problem<'_>) -> Self {
        let capacity = problem.capacity();
        Self { capacity, span: None, intervals: 0.0, earlier: 0.0, latest: 0.0, is_waiting: false }
    }

    /// Notes that `work` core-seconds arrive.
    pub(super) fn note(&mut self, now: f64, work: f64) {
        let (first, last) = self.span.unwrap_or((now, now));
        if now > last {
            self.earlier += std::mem::take(&mut self.latest);
            (self.intervals, self.is_waiting) = (self.intervals + 1.0, true);
        }
        self.latest += work;
        self.span = Some((first, now));
    }

    /// The share of the capacity that further arrivals are expected to need, if any are expected.
    pub(super) fn load(&self) -> Option<f64> {
        let (first, last) = self.span.filter(|_| self.is_waiting)?;
        Some(self.earlier / (self.capacity * (last - first)))
    }

    /// If nothing arrives before `time`, the moment at which it stops expecting anything.
    pub(super) fn gives_up_before(&mut self, time: f64) -> Option<f64> {
        let (first, last) = self.span.filter(|_| self.is_waiting)?;
        let quiet = last + PATIENCE * (last - first) / self.intervals;
        self.is_waiting = time <= quiet;
        (!self.is_waiting).then_some(quiet)
    }
}
