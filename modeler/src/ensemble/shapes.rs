//! How a term may depend on one parameter, and how common each way is.

use ecost_model::Growth;
use ecost_units::{Point, significant};

use super::{Quantity, Question};

/// The common shapes of a size: a power, whether a logarithm goes with it, and its prior weight for
/// a time and for an amount. The first is no dependence at all.
const SIZE: [(f64, bool, [f64; 2]); 14] = [
    (0.0, false, [0.6, 1.0]),
    (1.0, false, [1.0, 1.0]),
    (1.0, true, [0.4, 0.05]),
    (2.0, false, [0.6, 0.6]),
    (3.0, false, [0.45, 0.3]),
    (1.5, false, [0.1, 0.05]),
    (2.0, true, [0.1, 0.02]),
    (4.0, false, [0.06, 0.05]),
    (0.5, false, [0.03, 0.05]),
    (0.0, true, [0.01, 0.02]),
    (5.0, false, [0.015, 0.003]),
    (6.0, false, [0.015, 0.003]),
    (-1.0, false, [0.1, 0.05]),
    (-2.0, false, [0.03, 0.02]),
];
/// The same for a number of threads or ranks.
const WORKERS: [(f64, bool, [f64; 2]); 6] = [
    (0.0, false, [0.5, 1.0]),
    (-1.0, false, [1.0, 0.1]),
    (-0.75, false, [0.3, 0.01]),
    (-0.5, false, [0.2, 0.01]),
    (1.0, false, [0.1, 0.6]),
    (0.0, true, [0.05, 0.02]),
];
/// The weight of each other tenth of a power. Caches and iteration counts bend time to any.
const ODD_POWER: [f64; 2] = [0.08, 0.015];
/// The weight of all exponentials together, and the largest size for which they are considered.
const EXPONENTIAL: (f64, f64) = (0.1, 200.0);

pub(super) struct Shape {
    growths: Vec<Growth>,
    pub(super) prior: f64,
    is_common: bool,
}

/// One parameter that varies.
pub(super) struct Axis {
    name: String,
    pub(super) shapes: Vec<Shape>,
}

impl Axis {
    /// The axes of the runs at `points`, of which the last is the reference.
    pub(super) fn all(question: &Question, points: &[&Point]) -> Vec<Self> {
        let axis = |(name, wanted): (&str, f64)| {
            let values = || points[..points.len() - 1].iter().filter_map(|at| at.get(name));
            let largest = values().fold(f64::MIN, f64::max);
            values().any(|value| value != wanted).then(|| Self::new(question, name, largest))
        };
        question.reference.iter().filter_map(axis).collect()
    }

    fn new(question: &Question, name: &str, largest: f64) -> Self {
        let column = usize::from(question.quantity == Quantity::Amount);
        let is_size = !question.workers.contains(&name);
        let polynomial = |power: f64, has_log: bool, prior: f64, is_common: bool| {
            let growths = (power != 0.0).then_some(Growth::Power(power));
            let growths = growths.into_iter().chain(has_log.then_some(Growth::Log)).collect();
            // Work on a file is nearly always about linear in it.
            let prior = match name {
                Point::INPUT if power != 0.0 => prior * (-2.0 * (power - 1.0).abs()).exp(),
                _ => prior,
            };
            Shape { growths, prior, is_common }
        };
        let common = if is_size { &SIZE[..] } else { &WORKERS[..] };
        let mut shapes: Vec<Shape> = common
            .iter()
            .map(|(power, log, prior)| polynomial(*power, *log, prior[column], true))
            .collect();
        let odd = (3..=45).map(|tenths| f64::from(tenths) / 10.0);
        for power in odd.filter(|power| is_size && SIZE.iter().all(|shape| shape.0 != *power)) {
            let outside = (1.0 - power).max(0.0) * 8.0 + (power - 3.0).max(0.0) * 2.0;
            shapes.push(polynomial(power, false, ODD_POWER[column] * (-outside).exp(), false));
        }
        if is_size && (1.0..=EXPONENTIAL.1).contains(&largest) {
            shapes.extend(exponentials(largest));
        }
        let total: f64 = shapes.iter().map(|shape| shape.prior).sum();
        shapes.iter_mut().for_each(|shape| shape.prior /= total);
        Self { name: name.to_owned(), shapes }
    }

    /// The indices of its shapes, or only of the common ones.
    pub(super) fn choices(&self, is_common: bool) -> impl Iterator<Item = usize> {
        (0..self.shapes.len()).filter(move |shape| !is_common || self.shapes[*shape].is_common)
    }

    pub(super) fn factors(&self, shape: usize) -> impl Iterator<Item = (String, Growth)> {
        self.shapes[shape].growths.iter().map(|growth| (self.name.clone(), *growth))
    }
}

/// Doubling, and the bases that are as steep at `largest` as the powers from 4 to 40.
fn exponentials(largest: f64) -> impl Iterator<Item = Shape> {
    const BASES: i32 = 80;
    let shape = |base: f64, share: f64, is_common| Shape {
        growths: vec![Growth::Exponential(significant(base, 5))],
        prior: share * EXPONENTIAL.0,
        is_common,
    };
    let others = (0..BASES).map(move |step| {
        let steepness = 4.0 * 10f64.powf(f64::from(step) / f64::from(BASES));
        shape((steepness / largest).exp(), 0.7 / f64::from(BASES), step % 8 == 0)
    });
    others.chain([shape(2.0, 0.3, true)])
}
