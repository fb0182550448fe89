//! The native runs of one size, and how many more there should be.

use std::time::Duration;

use ecost_profile::{Native, Timing};
use ecost_units::{Bytes, Seconds};
use hdrhistogram::Histogram;

use super::sharing::Slowdowns;
use crate::process::Usage;

/// How often each size is timed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Repeats {
    /// Up to 30 times for a short run, three times for one of seconds, once for a long one.
    #[default]
    Auto,
    /// This many times.
    Exactly(u32),
}

const MOST_REPEATS: u32 = 30;
/// Measuring memory costs some 0.1 ms, so only a run this long also serves as a timing.
const UNDISTURBED: Duration = Duration::from_millis(50);

/// A virtual machine's speed changes in spells of about a second, which the repeats must outlast.
const LEAST_SPAN: Duration = Duration::from_secs(2);
/// The repeats go in this many bursts, since a run that follows a pause starts cold.
const BURSTS: usize = 6;

impl Repeats {
    /// How long after the first of `total` runs the one at `position` may start. Pauses take at
    /// most a quarter of the time that is `left`.
    pub(super) fn earliest_start(
        self,
        position: usize,
        total: usize,
        left: Option<Duration>,
    ) -> Duration {
        if self != Self::Auto {
            return Duration::ZERO;
        }
        let span = left.map_or(LEAST_SPAN, |left| LEAST_SPAN.min(left / 4));
        span * (position * BURSTS / total) as u32 / (BURSTS - 1) as u32
    }

    /// How long the runs may wait for an undisturbed core in all, with `left` to go.
    pub(super) fn patience(self, left: Option<Duration>) -> Duration {
        const MOST: Duration = Duration::from_secs(3);
        match left {
            Some(left) => MOST.min(left / 4),
            None if self == Self::Auto => MOST,
            None => Duration::ZERO,
        }
    }

    /// How many timings a run of this `length` gets.
    pub(super) fn count(self, length: Duration) -> u32 {
        let within = |time: Duration| (time.div_duration_f64(length) as u32).min(MOST_REPEATS);
        match self {
            Self::Exactly(count) => count,
            Self::Auto => {
                within(Duration::from_millis(300)).max(within(Duration::from_secs(15)).min(3))
            }
        }
        .max(1)
    }
}

/// The order of the timed runs, as indices into `counts`. Each size's runs are spread over the
/// whole sequence, so that a spell of noise cannot spoil all of them.
pub(super) fn interleave(counts: &[u32]) -> Vec<usize> {
    let runs = counts.iter().enumerate().flat_map(|(index, &count)| {
        (0..count).map(move |run| ((f64::from(run) + 0.5) / f64::from(count), index))
    });
    let mut runs: Vec<_> = runs.collect();
    runs.sort_by(|a, b| a.0.total_cmp(&b.0));
    runs.into_iter().map(|(_, index)| index).collect()
}

/// The native runs of one size.
#[derive(Debug)]
pub(super) struct Timings {
    /// The run that measured memory and read the counters.
    pub(super) first: Usage,
    pub(super) fastest: Usage,
    pub(super) slowdowns: Slowdowns,
    nanoseconds: Histogram<u32>,
}

impl Timings {
    pub(super) fn new(first: Usage) -> Self {
        let nanoseconds = Histogram::new(3).expect("three digits are allowed");
        let (fastest, slowdowns) = (first.clone(), Slowdowns::default());
        let mut timings = Self { fastest, first: first.clone(), slowdowns, nanoseconds };
        if first.wall >= UNDISTURBED {
            timings.add(first);
        }
        timings
    }

    /// A single run, however short.
    pub(super) fn of_one(run: Usage) -> Self {
        let mut timings = Self::new(run.clone());
        if timings.count() == 0 {
            timings.add(run);
        }
        timings
    }

    pub(super) fn add(&mut self, usage: Usage) {
        self.nanoseconds.record(usage.wall.as_nanos() as u64).expect("the histogram grows");
        usage.slowdown.into_iter().for_each(|slowdown| self.slowdowns.add(slowdown, usage.wall));
        if usage.wall < self.fastest.wall || self.count() == 1 {
            self.fastest = usage;
        }
    }

    pub(super) fn count(&self) -> u32 {
        self.nanoseconds.len() as u32
    }

    pub(super) fn summary(&self, sensitivity: f64) -> Native {
        let Self { first, fastest, slowdowns, nanoseconds } = self;
        let seconds = |time: Duration| Seconds(time.as_secs_f64());
        let quantile = |q| match self.count() {
            0 | 1 => fastest.wall,
            _ => Duration::from_nanos(nanoseconds.value_at_quantile(q)).max(fastest.wall),
        };
        Native {
            wall: Some(Timing {
                runs: self.count().max(1),
                min: seconds(fastest.wall),
                median: seconds(quantile(0.5)),
                max: seconds(quantile(1.0)),
            }),
            user: Some(seconds(fastest.user)),
            system: Some(seconds(fastest.system)),
            peak: Some(Bytes(first.peak)),
            page_faults: Some(fastest.page_faults),
            read: fastest.io.map(|io| Bytes(io.read)),
            written: fastest.io.map(|io| Bytes(io.written)),
            io_calls: fastest.io.map(|io| io.calls),
            sharing: slowdowns.summary(sensitivity),
            heap: first.heap.map(Bytes),
            ranks: Some(first.ranks).filter(|ranks| *ranks > 1),
            timeline: first.timeline.clone(),
            ..Native::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_runs_are_repeated_often_and_long_ones_not() {
        let count = |milliseconds| Repeats::Auto.count(Duration::from_millis(milliseconds));
        assert_eq!([0, 1, 30, 1000, 6000, 60_000].map(count), [30, 30, 10, 3, 2, 1]);
    }

    #[test]
    fn automatic_repeats_span_two_seconds_unless_time_is_short() {
        let start = |repeats: Repeats, position, left: Option<u64>| {
            repeats.earliest_start(position, 60, left.map(Duration::from_secs)).as_millis()
        };
        assert_eq!([0, 9, 10, 59].map(|run| start(Repeats::Auto, run, None)), [0, 0, 400, 2000]);
        assert_eq!(start(Repeats::Auto, 59, Some(2)), 500);
        assert_eq!(start(Repeats::Exactly(60), 59, None), 0);
    }

    #[test]
    fn a_size_with_few_runs_has_them_far_apart() {
        assert_eq!(interleave(&[6, 0, 2]), [0, 0, 2, 0, 0, 0, 2, 0]);
    }

    #[test]
    fn a_short_first_run_gives_the_memory_but_no_timing() {
        let run =
            |micros, peak| Usage { wall: Duration::from_micros(micros), peak, ..<_>::default() };
        let mut timings = Timings::new(run(9000, 77));
        [1500, 1001, 4000].into_iter().for_each(|micros| timings.add(run(micros, 99)));
        let native = timings.summary(1.0);
        let wall = native.wall.unwrap();
        assert_eq!((wall.runs, wall.min, native.peak), (3, Seconds(0.001001), Some(Bytes(77))));
        assert!((wall.median.0 - 0.0015).abs() < 2e-6 && (wall.max.0 - 0.004).abs() < 5e-6);
    }
}
