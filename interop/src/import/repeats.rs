//! The executions at one point, summed up.

use ecost_profile::{Counted, Native, Partial, Run, Timing};
use ecost_units::{Bytes, Point, Seconds, significant};

use super::Sample;

#[derive(Debug)]
pub(super) struct Repeats {
    pub(super) fastest: Sample,
    /// The times of the others.
    slower: Vec<f64>,
    peak: Option<Bytes>,
    /// The least that any of them would have reached, had it grown on after its last sample.
    ceiling: f64,
    has_mixed_workers: bool,
}

impl From<Sample> for Repeats {
    fn from(sample: Sample) -> Self {
        let share = sample.last_sample.zip(sample.seconds()).map_or(1.0, |(last, all)| last / all);
        let ceiling = sample.peak.map_or(f64::INFINITY, |peak| peak.0 as f64 / share);
        let (peak, slower) = (sample.peak, Vec::new());
        Self { fastest: sample, slower, peak, ceiling, has_mixed_workers: false }
    }
}

impl Repeats {
    pub(super) fn join(&mut self, mut other: Self) {
        self.has_mixed_workers |=
            other.has_mixed_workers || self.fastest.counts.0 != other.fastest.counts.0;
        self.peak = self.peak.max(other.peak);
        self.ceiling = self.ceiling.min(other.ceiling);
        let time = |sample: &Sample| sample.seconds().unwrap_or(f64::INFINITY);
        if time(&other.fastest) < time(&self.fastest) {
            std::mem::swap(&mut self.fastest, &mut other.fastest);
        }
        self.slower.extend(other.fastest.seconds());
        self.slower.append(&mut other.slower);
    }

    /// The furthest that they came, if they were killed.
    pub(super) fn partial(self, at: Point) -> Option<Partial> {
        let cutoff = self.fastest.cutoff.clone()?;
        let Run { at, native, .. } = self.run(at);
        let mut native = native?;
        native.wall = native.wall.map(|wall| Timing { min: wall.max, median: wall.max, ..wall });
        Some(Partial { at, cutoff, native })
    }

    pub(super) fn run(self, at: Point) -> Run {
        /// With less of a run than this sampled, its peak may well be a third too low.
        const NOTABLE_SHARE: f64 = 0.75;
        let Self { fastest, slower: mut times, peak, ceiling, has_mixed_workers } = self;
        times.extend(fastest.seconds());
        times.sort_unstable_by(f64::total_cmp);
        let wall = times.first().zip(times.last()).map(|(min, max)| Timing {
            runs: times.len() as u32,
            min: Seconds(*min),
            median: Seconds(f64::midpoint(times[(times.len() - 1) / 2], times[times.len() / 2])),
            max: Seconds(*max),
        });
        let sampled_share =
            peak.map(|peak| significant(peak.0 as f64 / ceiling, 4)).filter(|share| *share < 1.0);
        let Sample { user, system, read, written, flops, instructions, counts, .. } = fastest;
        let allocation = counts.allocation();
        let native = Native {
            wall,
            user,
            system,
            peak,
            sampled_share,
            read,
            written,
            allocation,
            ..Native::default()
        };
        let undersampled = sampled_share.is_some_and(|share| share < NOTABLE_SHARE).then_some(
            "some runs went on long after their memory was last sampled, so their peaks are only \
             lower bounds; add longer runs, or measure with `ecost profile`",
        );
        let mixed = has_mixed_workers.then_some(
            "runs at one size had different numbers of cores: name that column with --parameter",
        );
        Run {
            at,
            native: Some(native),
            counted: flops.or(instructions).map(|_| Counted { flops, instructions }),
            warnings: undersampled.into_iter().chain(mixed).map(String::from).collect(),
            ..Run::default()
        }
    }
}
