//! The sizes that a study may choose from: a straight line on logarithmic scales.

use ecost_units::Point;

/// No size is tried below this, unless no parameter is larger than twice as much.
const SMALLEST: f64 = 4.0;
/// Nor is any this many times below its target.
const WIDEST: f64 = 1e7;
/// A sample of a few records says nothing about a file, unless the file is small too.
const SMALLEST_SAMPLE: (f64, f64) = (16_384.0, 1e-3);

/// Sizes by their position, from 0 to 1. Every free parameter grows geometrically along the way.
pub(super) struct Path {
    /// The size that all others should resemble.
    top: Point,
    end: Point,
    /// Each free parameter, with its first value and the logarithm of its growth.
    free: Vec<(String, f64, f64)>,
}

impl Path {
    /// From the smallest sizes to `top`. `None` if there is no parameter to lower.
    pub(super) fn up_to(top: &Point, is_listed: impl Fn(&str) -> bool) -> Option<Self> {
        let from = |smallest: f64| -> Point {
            let first = |name: &str, value: f64| match name {
                _ if is_listed(name) || value <= 2.0 * smallest => value,
                Point::INPUT => SMALLEST_SAMPLE.0.min(SMALLEST_SAMPLE.1 * value).max(smallest),
                _ => smallest.max(value / WIDEST),
            };
            top.iter().map(|(name, value)| (name, first(name, value))).collect()
        };
        [SMALLEST, 1.0].into_iter().find_map(|smallest| Self::between(&from(smallest), top, top))
    }

    /// `None` if no parameter grows from `start` to `end`.
    pub(super) fn between(start: &Point, end: &Point, top: &Point) -> Option<Self> {
        let growing = |(name, last): (&str, f64)| {
            let first = start.get(name).filter(|first| *first < last)?;
            Some((name.to_owned(), first, (last / first).ln()))
        };
        let free: Vec<_> = end.iter().filter_map(growing).collect();
        (!free.is_empty()).then(|| Self { top: top.clone(), end: end.clone(), free })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.free.iter().map(|(name, ..)| name.as_str())
    }

    /// The step in position that multiplies the widest-ranging parameter by `factor`.
    pub(super) fn step(&self, factor: f64) -> f64 {
        factor.ln() / self.free.iter().map(|(.., growth)| *growth).fold(0.0, f64::max)
    }

    /// The position of a size on the path, after its rounding.
    pub(super) fn position_of(&self, size: &Point) -> f64 {
        let reached =
            self.free.iter().filter_map(|(name, first, _)| Some((size.get(name)? / first).ln()));
        reached.sum::<f64>() / self.free.iter().map(|(.., growth)| growth).sum::<f64>()
    }

    pub(super) fn at(&self, position: f64) -> Point {
        if position >= 1.0 { self.end.clone() } else { self.skewed(position, "", 1.0) }
    }

    /// The size at `position`, with the parameter `name` times `factor`.
    pub(super) fn skewed(&self, position: f64, name: &str, factor: f64) -> Point {
        self.free.iter().fold(self.end.clone(), |point, (own, first, growth)| {
            let value = first * (growth * position.clamp(0.0, 1.0)).exp();
            point.with(own, self.rounded(own, value * if own == name { factor } else { 1.0 }))
        })
    }

    /// `size` with one parameter at a `share` of its value, but at no less than 2.
    pub(super) fn shortened(&self, size: &Point, name: &str, share: f64) -> Point {
        let value = size.get(name).unwrap_or(0.0);
        size.clone().with(name, self.rounded(name, (share * value).max(2.0).min(value)))
    }

    /// The furthest position from `low` to `high` up to which the sizes have a property.
    pub(super) fn last_where(
        &self,
        mut low: f64,
        mut high: f64,
        holds: impl Fn(&Point) -> bool,
    ) -> f64 {
        if holds(&self.at(high)) {
            return high;
        }
        for _ in 0..16 {
            let middle = f64::midpoint(low, high);
            *(if holds(&self.at(middle)) { &mut low } else { &mut high }) = middle;
        }
        low
    }

    fn rounded(&self, name: &str, value: f64) -> f64 {
        match self.top.get(name) {
            Some(top) if name != Point::INPUT => like(value, top),
            _ => value.round().max(1.0),
        }
    }
}

/// A value at or just below `value` that a program treats as it treats `target`: a power of two if
/// that is one, and otherwise with the same remainder by the vector width and common tile sizes.
fn like(value: f64, target: f64) -> f64 {
    if target.fract() != 0.0 || target > 1e15 {
        return ecost_units::significant(value, 3);
    }
    let (value, target) = (((value + 1e-6) as u64).max(1), target as u64);
    if target.is_power_of_two() && target >= 256 {
        return (1u64 << value.ilog2()) as f64;
    }
    let modulus = 1 << (value / 6).clamp(1, 32).ilog2();
    let chosen = value - (value + modulus - target % modulus) % modulus;
    // A round size has cache conflicts that the target would not have.
    let is_too_round = chosen.is_multiple_of(64) && !target.is_multiple_of(64);
    (if is_too_round { chosen - modulus } else { chosen }) as f64
}

#[cfg(test)]
mod tests {
    use super::like;

    #[test]
    fn sizes_resemble_the_target() {
        assert_eq!(like(700.0, 4096.0), 512.0);
        assert_eq!(like(105.0, 1500.0), 92.0);
        assert_eq!(like(65.0, 2000.0), 56.0);
        assert_eq!(like(7.3, 45.0), 7.0);
    }
}
