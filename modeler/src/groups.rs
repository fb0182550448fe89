//! Splits one reference's reuses into groups that grow alike.
//!
//! The histogram of the largest run is cut in two, again and again, and each cut is carried to the
//! other runs in the first of three ways that holds there:
//!
//! 1. along a gap between clusters, if that leaves counts which formulas follow;
//! 2. at the same distance, if the distances around the cut do not grow;
//! 3. at the same share of the accesses, which suits a spread that only stretches.

use ecost_model::{Formula, Group, Growth};
use ecost_units::{Point, significant};

use crate::curve::{FOLLOWS, Fitter, Style};
use crate::histogram::{Histogram, Slice, counts};
use crate::recursion::{self, Levels};

/// Distances are compared with this added, so that the nearest few count as alike.
const NEAR_LINES: f64 = 4.0;
/// Reuses that stay nearer than this hit in any cache, and are left out of the model.
const ALWAYS_HITS: f64 = 8.0;
/// A group may span this factor of distances.
const ALIKE: f64 = 1.3;
const DEEPEST: usize = 7;

/// The groups in one histogram for each of the fitter's points. Fewer than `negligible` accesses in
/// the largest run are never split off.
pub(crate) fn find(
    fitter: &Fitter,
    distances: &Fitter,
    histograms: &[Histogram],
    negligible: f64,
) -> Vec<Group> {
    let slices: Vec<Slice> = histograms.iter().map(Histogram::whole).collect();
    let totals = counts(&slices);
    // The run with the most work stands for the rest, unless the reference was much busier in another.
    let most = totals.iter().copied().fold(0.0, f64::max);
    let Some(top) = totals.iter().rposition(|count| *count > most / 2.0) else { return Vec::new() };
    let mut splitter = Splitter { fitter, distances, top, negligible, groups: Vec::new() };
    let count = fitter.formula(&totals, Style::COUNT);
    let levels = has_logarithm(&count).then(|| recursion::levels(fitter, distances, &slices, top));
    match levels.flatten() {
        Some(Levels { near, band, far, far_count }) => {
            splitter.split(&near, fitter.formula(&counts(&near), Style::COUNT), 0);
            splitter.groups.extend(band);
            splitter.split(&far, far_count, 0);
        }
        None => splitter.split(&slices, count, 0),
    }
    splitter.groups
}

struct Splitter<'a> {
    fitter: &'a Fitter,
    distances: &'a Fitter,
    top: usize,
    negligible: f64,
    groups: Vec<Group>,
}

/// For each run, the share of its accesses before a cut; and the counts on either side.
struct Cut {
    shares: Vec<f64>,
    counts: [Formula; 2],
}

/// A place between two bins: the share before it, and the distances on either side.
#[derive(Clone, Copy)]
struct Gap {
    share: f64,
    below: f64,
    above: f64,
}

impl Gap {
    fn width(&self) -> f64 {
        self.above / self.below
    }
}

fn gaps(slice: &Slice) -> Vec<Gap> {
    let bins: Vec<(f64, f64)> = slice.bins().collect();
    let mut before = 0.0;
    let gap = |pair: &[(f64, f64)]| {
        before += pair[0].1;
        Gap {
            share: before / slice.count(),
            below: pair[0].0 + NEAR_LINES,
            above: pair[1].0 + NEAR_LINES,
        }
    };
    bins.windows(2).map(gap).collect()
}

fn has_logarithm(count: &Formula) -> bool {
    count.0.first().is_some_and(|term| term.1.iter().any(|factor| factor.1 == Growth::Log))
}

fn logit(share: f64) -> f64 {
    (share / (1.0 - share)).ln()
}

/// How far apart two points are, in logarithms.
fn separation(a: &Point, b: &Point) -> f64 {
    let apart = |a: f64, b: f64| ((a.abs() + 1e-9) / (b.abs() + 1e-9)).ln().abs();
    a.iter().zip(b.iter()).map(|((_, a), (_, b))| apart(a, b)).sum()
}

impl Splitter<'_> {
    fn split(&mut self, slices: &[Slice], count: Formula, depth: usize) {
        let top = &slices[self.top];
        let mut gaps = gaps(top);
        gaps.retain(|gap| gap.share.min(1.0 - gap.share) * top.count() > self.negligible);
        let range = gaps.first().zip(gaps.last()).map(|(first, last)| (first.below, last.above));
        let Some((nearest, furthest)) =
            range.filter(|(nearest, furthest)| furthest / nearest > ALIKE && depth < DEEPEST)
        else {
            return self.emit(slices, count);
        };
        let middle = (nearest * furthest).sqrt() - NEAR_LINES;
        let widest = gaps.iter().max_by(|a, b| a.width().total_cmp(&b.width()));
        let cut = widest
            .and_then(|gap| self.along_gap(slices, *gap))
            .or_else(|| self.at_distance(slices, middle))
            .unwrap_or_else(|| {
                let share = top.share_below(middle);
                let counts = [share, 1.0 - share].map(|part| count.clone().scaled(part));
                Cut { shares: vec![share; slices.len()], counts }
            });
        let [near, far] = sides(slices, &cut.shares);
        let [near_count, far_count] = cut.counts;
        self.split(&near, near_count, depth + 1);
        self.split(&far, far_count, depth + 1);
    }

    /// Follows a gap from the largest run to its neighbours, and on to theirs.
    fn along_gap(&self, slices: &[Slice], start: Gap) -> Option<Cut> {
        const WIDE: (f64, f64) = (1.5, 1.2);
        if start.width() < WIDE.0 {
            return None;
        }
        let points = &self.fitter.points;
        let apart = |a: usize, b: usize| separation(&points[a], &points[b]);
        let mut order: Vec<usize> = (0..slices.len()).filter(|run| *run != self.top).collect();
        order.sort_by(|a, b| apart(*a, self.top).total_cmp(&apart(*b, self.top)));
        let mut followed = vec![(self.top, start.share)];
        let mut shares = vec![start.share; slices.len()];
        for run in order {
            let steps = followed.iter().map(|(known, share)| (apart(run, *known), *share));
            let (step, expected) = steps.min_by(|a, b| a.0.total_cmp(&b.0))?;
            let drift = |gap: &Gap| (logit(gap.share) - logit(expected)).abs();
            let cost =
                |gap: &Gap| drift(gap) - 0.5 * (step + 0.2) * gap.width().min(start.width()).ln();
            let near_enough = |gap: &Gap| gap.width() >= WIDE.1 && drift(gap) <= 0.2 + 2.2 * step;
            let near = gaps(&slices[run]).into_iter().filter(near_enough);
            let found = near.min_by(|a, b| cost(a).total_cmp(&cost(b)));
            shares[run] = found.map_or(expected, |gap| gap.share);
            followed.extend(found.map(|gap| (run, gap.share)));
        }
        (3 * followed.len() >= 2 * slices.len()).then(|| self.fitted(slices, shares))?
    }

    /// Cuts every run at `distance`, unless the accesses just beyond it were nearer in smaller runs.
    fn at_distance(&self, slices: &[Slice], distance: f64) -> Option<Cut> {
        const STILL: f64 = 1.1;
        let share = slices[self.top].share_below(distance);
        let beyond = |slice: &Slice| slice.part(share, 1.0).typical() + NEAR_LINES;
        let smaller =
            slices[..self.top].iter().skip(self.top / 3).map(beyond).fold(f64::INFINITY, f64::min);
        let shares = slices.iter().map(|slice| slice.share_below(distance)).collect();
        (beyond(&slices[self.top]) < STILL * smaller).then(|| self.fitted(slices, shares))?
    }

    fn fitted(&self, slices: &[Slice], shares: Vec<f64>) -> Option<Cut> {
        let fit = |side: &[Slice]| {
            let fit = self.fitter.fit(&counts(side), Style::COUNT);
            (fit.error <= FOLLOWS).then_some(fit.formula)
        };
        let [near, far] = sides(slices, &shares);
        let far = fit(&far)?;
        Some(Cut { counts: [fit(&near)?, far], shares })
    }

    /// Distances that barely rise are levelling off, as edge effects fade, unless a formula says
    /// otherwise to the line.
    fn distance(&self, distances: &[f64], count: &Formula) -> Formula {
        const LEAST_POWER: f64 = 0.3;
        const EXACT: f64 = 0.004;
        let fit = self.distances.fit(distances, Style::DISTANCE);
        // In a recursion too shallow to show its band, a fixed share of the reuses lies at a fixed
        // power of the size.
        if has_logarithm(count)
            && fit.error > EXACT
            && let Some(law) = self.distances.power_law(distances, Style::DISTANCE)
            && law.error < 0.3
        {
            return law.formula;
        }
        let top = &self.fitter.points[self.top];
        let power = |(name, value): (&str, f64)| {
            let doubled = top.clone().with(name, 2.0 * value);
            (fit.formula.at(&doubled) / fit.formula.at(top)).log2().abs()
        };
        let is_level = fit.error > EXACT && top.iter().map(power).all(|power| power < LEAST_POWER);
        if is_level { Formula::constant(distances[self.top]) } else { fit.formula }
    }

    fn emit(&mut self, slices: &[Slice], count: Formula) {
        let distances: Vec<f64> = slices.iter().map(Slice::typical).collect();
        let here = distances[self.top];
        let barely_moves =
            distances.iter().all(|distance| distance.is_nan() || here - distance < 1.5);
        if count.is_zero() || here.is_nan() || (here < ALWAYS_HITS && barely_moves) {
            return;
        }
        let top = &slices[self.top];
        let [near, far] = [0.0, 0.5].map(|from| top.part(from, from + 0.5).typical());
        self.groups.push(Group {
            distance: self.distance(&distances, &count).rounded(5),
            count: count.rounded(5),
            // The halves of an even spread have their middles one half-width apart.
            spread: significant(((far - near) / here.max(1.0)).clamp(0.0, 1.0), 2),
        });
    }
}

fn sides<'a>(slices: &[Slice<'a>], shares: &[f64]) -> [Vec<Slice<'a>>; 2] {
    let parts = slices.iter().zip(shares).map(|(slice, share)| slice.cut(*share));
    <(Vec<_>, Vec<_>)>::from_iter(parts).into()
}
