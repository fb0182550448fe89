//! The parameter along which a question searches.

use ecost_model::Model;
use ecost_units::{Error, Point, Result, significant, text};

use super::scaling::workers_parameter;
use crate::target;

/// Whole numbers are exact up to here, and no real size is beyond it.
const FURTHEST: f64 = 1e15;
/// Up to here every whole size is tried, odd or even.
const SMALL: f64 = 64.0;

/// One parameter of a model, with the range in which it was measured.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    /// The parameter.
    pub name: String,
    /// Its least positive value among the measurements.
    pub least: f64,
    /// Its greatest.
    pub most: f64,
    /// Whether the work falls as it grows, as with a tolerance or a step length.
    pub falling: bool,
    whole: bool,
}

impl Axis {
    /// The parameter called `name`; or else the size, which is the one that changes the work most.
    /// `None` if the model has no size.
    pub fn of(model: &Model, at: &Point, name: Option<&str>) -> Result<Option<Self>> {
        let known = || model.parameters.iter().map(String::as_str);
        match name {
            Some(name) if !known().any(|known| known == name) => {
                Err(text::unknown("parameter", name, known()))
            }
            Some(name) => Self::named(model, at, name).map(Some).ok_or_else(|| {
                let cause = format!("`{name}` was not measured at two positive values");
                Error::new(cause, format!("profile several with -L {name} …"))
            }),
            None => {
                let workers = workers_parameter(model, at);
                let sizes = known().filter(|name| Some(*name) != workers);
                let effect = |axis: &Self| axis.growth(model, at).ln().abs();
                let axes = sizes.filter_map(|name| Self::named(model, at, name));
                Ok(axes.max_by(|a, b| effect(a).total_cmp(&effect(b))))
            }
        }
    }

    /// The same, for a question that is about sizes.
    pub fn required(model: &Model, at: &Point, name: Option<&str>) -> Result<Self> {
        Self::of(model, at, name)?.ok_or_else(|| {
            Error::new(
                "the model has no size: no parameter but the number of workers was varied",
                "profile several sizes with -L n 100,200,…, or name a parameter with --vary",
            )
        })
    }

    fn named(model: &Model, at: &Point, name: &str) -> Option<Self> {
        let values = || model.measured.iter().filter_map(|run| run.at.get(name));
        let least = values().filter(|value| *value > 0.0).reduce(f64::min)?;
        let most = values().reduce(f64::max).filter(|most| *most > least)?;
        let whole = values().all(|value| value.fract() == 0.0);
        let axis = Self { name: name.to_owned(), least, most, falling: false, whole };
        Some(Self { falling: axis.growth(model, at) < 0.9, ..axis })
    }

    /// The work at the greatest measured value over that at the least.
    fn growth(&self, model: &Model, at: &Point) -> f64 {
        self.work(model, at, self.most) / self.work(model, at, self.least)
    }

    fn work(&self, model: &Model, at: &Point, value: f64) -> f64 {
        target::work(model, &at.clone().with(&self.name, value))
    }

    /// The measured values with the least and the most work.
    pub fn ends(&self) -> (f64, f64) {
        if self.falling { (self.most, self.least) } else { (self.least, self.most) }
    }

    /// The easiest and the hardest value that a search tries.
    pub(super) fn extremes(&self) -> (f64, f64) {
        let least = if self.whole { 1.0 } else { self.least / FURTHEST };
        if self.falling { (self.most * 1e3, least) } else { (least, FURTHEST.max(self.most)) }
    }

    /// How far to look when nobody says: to a thousand times the work of the largest measured run,
    /// and at most a thousand times its size.
    pub fn horizon(&self, model: &Model, at: &Point) -> f64 {
        const FACTOR: f64 = 1000.0;
        let (_, top) = self.ends();
        let most_work = FACTOR * self.work(model, at, top);
        let near = |value| self.work(model, at, value) <= most_work;
        let furthest =
            if self.falling { self.extremes().1.max(top / FACTOR) } else { top * FACTOR };
        significant(self.last(top, furthest, near).unwrap_or(furthest), 2)
    }

    /// A value near `value` that stands for its neighbours. Large whole ones are made odd, because
    /// a multiple of a power of two can cost several times more through cache conflicts.
    fn typical(&self, value: f64) -> f64 {
        match self.whole {
            true if value > SMALL => (value / 2.0).floor() * 2.0 + 1.0,
            true => value.round().max(1.0),
            false => significant(value, 4),
        }
    }

    /// At most `count` typical values from `from` to `to`, evenly spread on a logarithmic scale.
    /// The two ends are exact.
    pub fn spread(&self, from: f64, to: f64, count: usize) -> Vec<f64> {
        let at = |step| self.typical(from * (to / from).powf(step as f64 / (count - 1) as f64));
        let between = |value: &f64| from.min(to) < *value && *value < from.max(to);
        let inner = (1..count.saturating_sub(1)).map(at).filter(between);
        let mut values: Vec<f64> = [from].into_iter().chain(inner).chain([to]).collect();
        values.dedup();
        values
    }

    /// Going from `from`, where `holds` is true, towards `to`: the last value before it first
    /// turns false. `None` if it stays true all the way.
    pub(super) fn last(&self, from: f64, to: f64, holds: impl Fn(f64) -> bool) -> Option<f64> {
        let steps = (to / from).log2().abs().ceil() as usize + 2;
        let values = self.spread(from, to, steps);
        let pair = values.windows(2).find(|pair| !holds(pair[1]))?;
        Some(self.bisect(pair[0], pair[1], holds))
    }

    /// The last value where `holds` is true, between `inside`, where it is, and `outside`.
    pub(super) fn bisect(&self, inside: f64, outside: f64, holds: impl Fn(f64) -> bool) -> f64 {
        let (mut inside, mut outside) = (inside, outside);
        loop {
            let middle = inside / 2.0 + outside / 2.0;
            let candidates =
                [self.typical(middle), if self.whole { middle.floor() } else { inside }];
            let between =
                |value: &f64| inside.min(outside) < *value && *value < inside.max(outside);
            match candidates.into_iter().find(between) {
                Some(value) if holds(value) => inside = value,
                Some(value) => outside = value,
                None => return inside,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures;
    use super::*;
    use proptest::prelude::*;

    fn axis(model: &Model) -> Axis {
        Axis::of(model, &fixtures::at(100.0), None).unwrap().unwrap()
    }

    #[test]
    fn the_horizon_is_a_thousand_times_the_work() {
        let cubic = fixtures::timed("1e-6*n^3");
        assert_eq!(axis(&cubic).horizon(&cubic, &fixtures::at(1.0)), 4000.0);
        let flat = fixtures::timed("2");
        assert_eq!(axis(&flat).horizon(&flat, &fixtures::at(1.0)), 400_000.0);
    }

    #[test]
    fn a_misspelt_parameter_is_refused() {
        let error = Axis::of(&fixtures::timed("1*n"), &fixtures::at(1.0), Some("N")).unwrap_err();
        assert!(error.remedy().contains("`n`"), "{error}");
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn the_search_finds_any_whole_threshold_from_either_side(limit in 2..1u64 << 40) {
            let (axis, limit) = (axis(&fixtures::timed("1*n")), limit as f64);
            prop_assert_eq!(axis.last(1.0, 1e15, |value| value <= limit), Some(limit));
            prop_assert_eq!(axis.last(1e15, 1.0, |value| value >= limit), Some(limit));
        }

        #[test]
        fn a_spread_ascends_between_its_ends(from in 1..500u32, gap in 1..100_000u32, count in 2..80usize) {
            let (from, to) = (f64::from(from), f64::from(from + gap));
            let values = axis(&fixtures::timed("1*n")).spread(from, to, count);
            prop_assert!(values.len() <= count && values.is_sorted_by(|a, b| a < b));
            prop_assert_eq!((values[0], values[values.len() - 1]), (from, to));
        }
    }
}
