//! Noisy measurements of memory, and how a formula of a known shape is laid through them.

use ecost_formats::model::{Fit, Formula, significant};

use crate::curve::{Fitter, Style};
use crate::totals::bounded;

/// The error of one measurement: an amount, and a share.
pub(super) type Noise = (f64, f64);

/// A formula agrees with measurements that lie within this many times their noise.
const AGREES: f64 = 1.5;

pub(super) fn scaled(fit: &Fit, factor: f64) -> Fit {
    map(fit, |formula| formula.scaled(factor))
}

fn map(fit: &Fit, change: impl Fn(Formula) -> Formula) -> Fit {
    let change = |formula: &Formula| change(formula.clone()).rounded(6);
    Fit {
        formula: change(&fit.formula),
        error: fit.error,
        rivals: fit.rivals.iter().map(change).collect(),
    }
}

/// Measurements from the least work to the most.
pub(super) struct Series {
    pub(super) fitter: Fitter,
    pub(super) values: Vec<f64>,
    pub(super) noise: fn(f64) -> Noise,
}

impl Series {
    fn deviation(&self, value: f64) -> f64 {
        let (amount, share) = (self.noise)(value);
        amount + share * value
    }

    /// Whether `to` lies clearly above `from`.
    fn rises(&self, from: f64, to: f64) -> bool {
        to - from > 2.0 * self.deviation(from).hypot(self.deviation(to))
    }

    /// What `shape` gains from the smallest size to the largest.
    pub(super) fn growth(&self, shape: &Fit) -> f64 {
        let ends = self.fitter.points().first().zip(self.fitter.points().last());
        ends.map_or(0.0, |(first, last)| shape.formula.at(last) - shape.formula.at(first))
    }

    /// What the measurements gain from the smallest size to the largest.
    pub(super) fn gain(&self) -> f64 {
        self.values.first().zip(self.values.last()).map_or(0.0, |(first, last)| last - first)
    }

    /// Whether that gain dwarfs the noise.
    pub(super) fn is_ample(&self) -> bool {
        self.values.first().is_some_and(|first| self.gain() > 10.0 * self.deviation(*first))
    }

    /// Each measurement as (the shape's value, the measured value, its weight).
    fn against<'a>(&'a self, shape: &'a Fit) -> impl Iterator<Item = (f64, f64, f64)> + Clone + 'a {
        let weight = |value: f64| self.deviation(value).powi(-2);
        self.fitter
            .points()
            .iter()
            .zip(&self.values)
            .map(move |(at, v)| (shape.formula.at(at), *v, weight(*v)))
    }

    pub(super) fn along(&self, shape: &Fit) -> Option<Fit> {
        self.shifted(shape).or_else(|| self.stretched(shape))
    }

    /// `shape` plus a constant, if the measurements agree with that.
    fn shifted(&self, shape: &Fit) -> Option<Fit> {
        self.misfit(shape).map(|(fit, _)| fit)
    }

    /// The same, with the sum of the squared errors in units of the noise.
    pub(super) fn misfit(&self, shape: &Fit) -> Option<(Fit, f64)> {
        let rows = self.against(shape);
        let weights: f64 = rows.clone().map(|(_, _, weight)| weight).sum();
        let offset = rows.clone().map(|(x, y, weight)| weight * (y - x)).sum::<f64>() / weights;
        let squares: f64 = rows.map(|(x, y, weight)| weight * (y - x - offset).powi(2)).sum();
        let agrees = squares <= AGREES.powi(2) * (self.values.len() - 1) as f64;
        // Large runs that agree leave only the steps in doubt, and a rival bounds those.
        let error = if self.is_ample() { shape.error.min(super::STEPWISE) } else { shape.error };
        agrees.then(|| (Fit { error, ..map(shape, |formula| formula.shifted(offset)) }, squares))
    }

    /// A multiple of `shape` plus a constant, if the measurements agree with that and pin it down.
    pub(super) fn stretched(&self, shape: &Fit) -> Option<Fit> {
        const LOOSEST: f64 = 0.1;
        let rows = self.against(shape);
        let weights: f64 = rows.clone().map(|(_, _, weight)| weight).sum();
        let centre = rows.clone().map(|(x, _, weight)| weight * x).sum::<f64>() / weights;
        let leverage: f64 = rows.clone().map(|(x, _, weight)| weight * (x - centre).powi(2)).sum();
        let slope = rows.map(|(x, y, weight)| weight * (x - centre) * y).sum::<f64>() / leverage;
        let doubt = leverage.sqrt().recip() / slope;
        let fit = self.shifted(&scaled(shape, slope)).filter(|_| doubt > 0.0 && doubt < LOOSEST)?;
        Some(Fit { error: significant(fit.error.max(doubt / 2.0), 2), ..fit })
    }

    /// The multiple of `shape` that leads from the smallest run to the largest. The whole of `shape`
    /// is its rival, since a table that is moved is held twice.
    pub(super) fn chord(&self, shape: &Fit) -> Option<Fit> {
        const LEAST_ERROR: f64 = 0.05;
        let (first, last) = self.against(shape).next().zip(self.against(shape).last())?;
        let slope = (last.1 - first.1) / (last.0 - first.0);
        let through =
            |slope: f64| map(&scaled(shape, slope), |line| line.shifted(last.1 - slope * last.0));
        (self.rises(first.1, last.1) && last.0 > first.0).then(|| Fit {
            error: shape.error.max(LEAST_ERROR),
            rivals: vec![through(1.0).formula],
            ..through(slope)
        })
    }

    /// A constant, if the values rose and then stood still while the size doubled: a buffer is full.
    pub(super) fn levelled(&self) -> Option<Fit> {
        let (before, last) = (self.values[self.fitter.half_size()?], *self.values.last()?);
        let is_level = (last - before).abs() < 0.1 * (before - self.values[0]);
        (is_level && self.rises(self.values[0], before)).then(|| Fit {
            formula: Formula::constant(last.max(before)),
            error: 0.01,
            rivals: Vec::new(),
        })
    }

    pub(super) fn direct(&self, bound: Option<&Fit>) -> Fit {
        let most = self.values.iter().copied().fold(1.0, f64::max);
        let (amount, share) = (self.noise)(most);
        bounded(
            &self.fitter,
            &self.values,
            Style::SIZE.with_noise(share + amount / most / 3.0),
            bound,
        )
    }
}
