//! Reuse distances of one run, addressed by rank: the n-th nearest access.

use ecost_profile::Bin;

/// A histogram of distances, ascending.
#[derive(Clone, Debug, Default)]
pub(crate) struct Histogram {
    /// Each bin's distance, and the accesses in it and before it.
    bins: Vec<(f64, f64)>,
}

/// The accesses between two ranks of a histogram.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slice<'a> {
    histogram: &'a Histogram,
    from: f64,
    to: f64,
}

impl Histogram {
    /// The sum of any bins. Those within a sixteenth of an octave become one.
    pub(crate) fn of(bins: impl Iterator<Item = Bin>) -> Self {
        let mut bins: Vec<(i64, Bin)> = bins
            .filter(|bin| bin.1 > 0 && bin.0 >= 0.0)
            .map(|bin| (((bin.0 + 1.0).log2() * 16.0) as i64, bin))
            .collect();
        bins.sort_unstable_by_key(|(key, _)| *key);
        let mut total = 0.0;
        let merged = bins.chunk_by(|a, b| a.0 == b.0).map(|alike| {
            let count: f64 = alike.iter().map(|(_, bin)| bin.1 as f64).sum();
            total += count;
            (alike.iter().map(|(_, bin)| bin.0 * bin.1 as f64).sum::<f64>() / count, total)
        });
        Self { bins: merged.collect() }
    }

    pub(crate) fn whole(&self) -> Slice<'_> {
        Slice { histogram: self, from: 0.0, to: self.bins.last().map_or(0.0, |bin| bin.1) }
    }
}

pub(crate) fn counts(slices: &[Slice]) -> Vec<f64> {
    slices.iter().map(Slice::count).collect()
}

impl Slice<'_> {
    pub(crate) fn count(&self) -> f64 {
        self.to - self.from
    }

    /// Its bins, as (distance, count).
    pub(crate) fn bins(&self) -> impl Iterator<Item = (f64, f64)> + '_ {
        let mut before = 0.0f64;
        self.histogram.bins.iter().filter_map(move |&(distance, through)| {
            let count =
                through.min(self.to) - std::mem::replace(&mut before, through).max(self.from);
            (count > 1e-9 * self.to).then_some((distance, count))
        })
    }

    /// The part between two shares of its accesses, counted from the nearest.
    pub(crate) fn part(&self, from: f64, to: f64) -> Self {
        Self { from: self.from + from * self.count(), to: self.from + to * self.count(), ..*self }
    }

    /// The parts before and after a share of its accesses.
    pub(crate) fn cut(&self, share: f64) -> (Self, Self) {
        (self.part(0.0, share), self.part(share, 1.0))
    }

    /// The share of its accesses that are nearer than `distance`.
    pub(crate) fn share_below(&self, distance: f64) -> f64 {
        let nearer: f64 = self.bins().filter(|bin| bin.0 < distance).map(|bin| bin.1).sum();
        nearer / self.count().max(f64::MIN_POSITIVE)
    }

    /// The mean distance, which is not a number if the slice is empty.
    pub(crate) fn mean(&self) -> f64 {
        self.bins().map(|(distance, count)| distance * count).sum::<f64>() / self.count()
    }

    /// The mean of the middle half, which a few strays from a neighbouring group cannot move.
    pub(crate) fn typical(&self) -> f64 {
        self.part(0.25, 0.75).mean()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_can_end_inside_a_bin() {
        let histogram = Histogram::of([Bin(100.0, 2), Bin(0.0, 4), Bin(101.0, 2)].into_iter());
        let middle = histogram.whole().part(0.25, 0.75);
        assert_eq!(middle.bins().collect::<Vec<_>>(), [(0.0, 2.0), (100.5, 2.0)]);
        assert_eq!(middle.share_below(50.0), 0.5);
    }
}
