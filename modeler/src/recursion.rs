//! The reuses of a recursion, a tree or a heap: equally many in each octave of distances, and one
//! more octave whenever the data doubles.
//!
//! The nearest reuses stay where they are, and the furthest move with the data. The band between
//! them stretches, and takes all the reuses that the logarithm in their count adds.

use ecost_model::{Formula, Group, Growth, Term};
use ecost_units::significant;

use crate::curve::{FOLLOWS, Fitter, Style};
use crate::histogram::{self, Slice};
use crate::terms;

/// The distance at which the band begins. Nearer reuses are of the stack and the current lines.
const BAND_START: f64 = 48.0;
/// How far below the furthest reuses the band ends.
const FAR_SPAN: f64 = 6.0;
const BAND_GROUPS: u32 = 16;

/// The histograms of all runs, in three parts.
pub(crate) struct Levels<'a> {
    pub(crate) near: Vec<Slice<'a>>,
    pub(crate) band: Vec<Group>,
    pub(crate) far: Vec<Slice<'a>>,
    pub(crate) far_count: Formula,
}

/// The parts of `slices`, if they are a recursion's. `top` is the run that stands for the rest.
pub(crate) fn levels<'a>(
    counts: &Fitter,
    distances: &Fitter,
    slices: &[Slice<'a>],
    top: usize,
) -> Option<Levels<'a>> {
    let at = &counts.points[top];
    let cut = |slice: &Slice<'a>| slice.cut(slice.share_below(BAND_START));
    let (near, beyond): (Vec<_>, Vec<_>) = slices.iter().map(cut).unzip();
    let all = counts.fit(&histogram::counts(&beyond), Style::COUNT);
    let level = Formula(vec![without_logarithm(all.formula.0.first()?)?]);

    let band_end = beyond[top].part(0.95, 1.0).mean() / FAR_SPAN;
    let (band, rest) = beyond[top].cut(beyond[top].share_below(band_end));
    let far_count = level.clone().scaled(rest.count() / level.at(at));
    let far_part = |(slice, at): (&Slice<'a>, _)| {
        slice.cut(1.0 - (far_count.at(at) / slice.count()).min(1.0)).1
    };
    let far: Vec<_> = beyond.iter().zip(&counts.points).map(far_part).collect();
    let reach = distances.fit(&far.iter().map(Slice::mean).collect::<Vec<_>>(), Style::DISTANCE);
    let powers = powers(reach.formula.0.first()?);

    // Passes over all the data, as in an FFT, have a logarithm too, but leave the band empty.
    let octaves = (band_end / BAND_START).log2();
    let doublings = octaves / powers.iter().map(|(_, power)| *power).reduce(f64::max)?;
    let fullness = band.count() / (level.at(at) * doublings);
    if !(all.error < FOLLOWS && octaves >= 1.0 && (0.5..2.0).contains(&fullness)) {
        return None;
    }
    let count = terms::sum([&all.formula, &far_count.clone().scaled(-1.0)])
        .scaled(f64::from(BAND_GROUPS).recip());
    let group = |index: u32| {
        let [from, middle, to] =
            [0.0, 0.5, 1.0].map(|part| (f64::from(index) + part) / f64::from(BAND_GROUPS));
        let factor = |(name, power): &(String, f64)| {
            (name.clone(), Growth::Power(significant(middle * power, 5)))
        };
        let shape = Formula(vec![Term(1.0, powers.iter().map(factor).collect())]);
        let distance = shape.clone().scaled(band.part(from, to).mean() / shape.at(at));
        Group { count: count.clone().rounded(5), distance: distance.rounded(5), spread: 0.2 }
    };
    Some(Levels { near, band: (0..BAND_GROUPS).map(group).collect(), far, far_count })
}

/// What `term` gains at each doubling, if it has one logarithm.
fn without_logarithm(term: &Term) -> Option<Term> {
    let rest: Vec<_> = term.1.iter().filter(|factor| factor.1 != Growth::Log).cloned().collect();
    (term.0 > 0.0 && rest.len() + 1 == term.1.len()).then_some(Term(term.0, rest))
}

fn powers(term: &Term) -> Vec<(String, f64)> {
    let power = |(name, growth): &(String, Growth)| match growth {
        Growth::Power(power) if *power > 0.0 => Some((name.clone(), *power)),
        _ => None,
    };
    term.1.iter().filter_map(power).collect()
}
