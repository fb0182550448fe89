//! How well one formula explains the runs: generalised least squares, and Laplace's approximation.
//!
//! Runs go from the nearest to the furthest. The Cholesky factor of the first few is a corner of
//! that of all, so one pass over the whitened rows solves for every change point.

use nalgebra::{DMatrix, DVector, Matrix4, Vector4};

use super::{MOST_RUNS, Observation, Quantity};

/// The deviations of the random walk over one e-fold of a size, with their priors.
const TIME_DRIFTS: [(f64, f64); 4] = [(0.015, 0.2), (0.04, 0.35), (0.1, 0.3), (0.25, 0.15)];
const AMOUNT_DRIFTS: [(f64, f64); 4] = [(0.002, 0.35), (0.02, 0.25), (0.08, 0.25), (0.25, 0.15)];
/// How many times noisier than stated the runs may be, with the priors.
const NOISE_FACTORS: [(f64, f64); 3] = [(1.0, 0.7), (3.0, 0.25), (9.0, 0.05)];
/// The prior that the law changes somewhere among the runs.
const CHANGE: f64 = 0.2;
/// The prior of a free coefficient spreads over this many times its value.
const VAGUENESS: f64 = 4.0;

/// A term shows clearly if its coefficient is this many times its standard error.
const CLEARLY: f64 = 4.0;

/// A solution is dropped if the logarithm of its weight is this far below its formula's best.
const PROMISING: f64 = 7.0;

/// The values of one term at each run, and then at the reference.
pub(super) struct Column {
    pub(super) values: Vec<f64>,
    /// The deviation of its coefficient from 1, if that is known beforehand.
    pub(super) near_one: Option<f64>,
}

/// A formula's coefficients under one assumption about its errors.
pub(super) struct Solution {
    pub(super) log_weight: f64,
    /// The constant's, and then the columns'.
    pub(super) coefficients: [f64; 4],
    pub(super) at_reference: f64,
    pub(super) noise: f64,
    pub(super) drift: f64,
}

/// One assumption about the errors.
struct Errors {
    noise: f64,
    drift: f64,
    /// Turns a term's values into independent relative errors of unit variance.
    whitening: DMatrix<f64>,
    constant: DVector<f64>,
    observed: DVector<f64>,
    /// For each number of runs that follow the formula, the part of the logarithm of the weight
    /// that no formula changes. `None` where no change point is tried.
    common: Vec<Option<f64>>,
}

pub(super) struct Evidence {
    errors: Vec<Errors>,
    /// The mean and deviation of the constant, where it is start-up.
    start_up: Option<(f64, f64)>,
    values: Vec<f64>,
}

impl Evidence {
    /// For each number of runs on the near side of a change point that is to be tried, `beyond` holds
    /// the logarithm of the evidence of the others.
    pub(super) fn new(runs: &[Observation], quantity: Quantity, beyond: &[Option<f64>]) -> Self {
        const ALIKE: f64 = 1.25;
        let values: Vec<f64> = runs.iter().map(|run| run.value).collect();
        let mut sorted = values.clone();
        sorted.sort_by(f64::total_cmp);
        let has_floor = sorted.get(1).is_some_and(|next| *next < ALIKE * sorted[0]);
        let floor = if has_floor { sorted[0] } else { 0.0 };
        let (drifts, start_up) = match quantity {
            Quantity::Time => (TIME_DRIFTS, Some((floor, sorted[0] - 0.7 * floor))),
            Quantity::Amount => (AMOUNT_DRIFTS, None),
        };
        let pairs = drifts.into_iter().flat_map(|drift| NOISE_FACTORS.map(|noise| (drift, noise)));
        let errors =
            pairs.filter_map(|(drift, noise)| Errors::new(runs, beyond, floor, drift, noise));
        Self { errors: errors.collect(), start_up, values }
    }

    /// The formula of a constant and `columns`, under every assumption that leaves no coefficient
    /// negative.
    pub(super) fn solve(&self, columns: &[Column], log_prior: f64) -> Vec<Solution> {
        let Some(count) = self.errors.first().map(|errors| errors.observed.len()) else {
            return Vec::new();
        };
        // Each unknown is scaled to make its term as large as the nearest run.
        let (mut units, mut far, mut known) =
            (Vector4::repeat(self.values[0]), Vector4::zeros(), [None; 4]);
        (far[0], known[0]) = (1.0, self.start_up);
        for (k, column) in (1..).zip(columns) {
            units[k] /= column.values[..count].iter().copied().fold(0.0, f64::max);
            (far[k], known[k]) =
                (column.values[count], column.near_one.map(|spread| (1.0, spread)));
        }
        if !units.iter().all(|unit| unit.is_normal()) || !far.sum().is_finite() {
            return Vec::new();
        }
        let known: [_; 4] = std::array::from_fn(|k| {
            known[k].map(|(mean, spread)| (mean / units[k], spread / units[k]))
        });
        let (mut solutions, mut best) = (Vec::new(), f64::MIN);
        for errors in &self.errors {
            let mut normal = Normal::default();
            for (row, common) in errors.common.iter().enumerate() {
                let mut terms = Vector4::new(errors.constant[row], 0.0, 0.0, 0.0);
                for (k, column) in (1..).zip(columns) {
                    terms[k] =
                        (0..=row).map(|j| errors.whitening[(row, j)] * column.values[j]).sum();
                }
                normal.add(terms.component_mul(&units), errors.observed[row]);
                let Some(common) = common else { continue };
                let solved = |first| normal.solve(first..columns.len() + 1, row + 1, &known);
                let Some((solution, log_evidence)) = solved(0).or_else(|| solved(1)) else {
                    continue;
                };
                let coefficients = solution.component_mul(&units);
                let (log_weight, at_reference) =
                    (log_prior + common + log_evidence, coefficients.dot(&far));
                // A relative error cannot pass 1 where a formula is too low, which would favour steep
                // ones. So the promising solutions are judged by the logarithms of their errors.
                if log_weight > best - PROMISING && at_reference.is_normal() {
                    let fitted = |run: usize| {
                        let terms = columns.iter().zip(coefficients.iter().skip(1));
                        coefficients[0]
                            + terms.map(|(column, factor)| factor * column.values[run]).sum::<f64>()
                    };
                    let linear = normal.squares - 2.0 * solution.dot(&normal.moments)
                        + solution.dot(&(normal.gram * solution));
                    let log_weight =
                        log_weight + (linear - errors.misfit(&self.values[..=row], fitted)) / 2.0;
                    let Errors { noise, drift, .. } = *errors;
                    best = best.max(log_weight);
                    let coefficients = coefficients.into();
                    solutions.push(Solution {
                        log_weight,
                        coefficients,
                        at_reference,
                        noise,
                        drift,
                    });
                }
            }
        }
        solutions.retain(|solution| solution.log_weight > best - PROMISING);
        solutions
    }
}

impl Errors {
    /// The sum of the squared, whitened logarithms of a formula's errors at the first runs.
    fn misfit(&self, values: &[f64], fitted: impl Fn(usize) -> f64) -> f64 {
        let mut errors = [0.0; MOST_RUNS];
        let mut squares = 0.0;
        for (row, value) in values.iter().enumerate() {
            errors[row] = value * (value / fitted(row)).ln();
            squares +=
                (0..=row).map(|run| self.whitening[(row, run)] * errors[run]).sum::<f64>().powi(2);
        }
        squares
    }

    /// The walk moves only what a run has above the `floor`. Each pair is a value and its prior.
    fn new(
        runs: &[Observation],
        beyond: &[Option<f64>],
        floor: f64,
        drift: (f64, f64),
        factor: (f64, f64),
    ) -> Option<Self> {
        /// A run that is said to be this noisy is known to be no noisier.
        const NOISIEST: f64 = 0.3;
        let count = runs.len();
        let noise = |run: usize| (factor.0 * runs[run].noise).min(NOISIEST).max(runs[run].noise);
        let apart = |a: usize, b: usize| runs[a].at.distance(&runs[b].at);
        let covariance = DMatrix::from_fn(count, count, |a, b| {
            let shared = (apart(a, 0) + apart(b, 0) - apart(a, b)) / 2.0;
            let moving = (1.0 - floor / runs[a].value) * (1.0 - floor / runs[b].value);
            drift.0.powi(2) * shared * moving + if a == b { noise(a).powi(2) } else { 0.0 }
        });
        let lower = covariance.cholesky()?.unpack();
        let relative =
            DMatrix::from_diagonal(&DVector::from_fn(count, |run, _| runs[run].value.recip()));
        let whitening = lower.solve_lower_triangular(&relative)?;

        let changes = beyond.iter().flatten().count() as f64;
        let common = (1..=count).map(|kept| {
            let rest = match kept == count {
                true => (1.0 - CHANGE).ln(),
                false => (CHANGE / changes).ln() + (*beyond.get(kept)?)?,
            };
            let spread: f64 = (0..kept).map(|run| lower[(run, run)].ln()).sum();
            Some(rest + (drift.1 * factor.1).ln() - spread)
        });
        Some(Self {
            noise: (0..count.min(3)).map(noise).fold(f64::MAX, f64::min),
            drift: drift.0,
            constant: whitening.column_sum(),
            observed: &whitening * DVector::from_fn(count, |run, _| runs[run].value),
            common: common.collect(),
            whitening,
        })
    }
}

/// The normal equations of the rows so far.
#[derive(Clone, Default)]
struct Normal {
    gram: Matrix4<f64>,
    moments: Vector4<f64>,
    squares: f64,
}

impl Normal {
    fn add(&mut self, terms: Vector4<f64>, observed: f64) {
        self.gram += terms * terms.transpose();
        self.moments += terms * observed;
        self.squares += observed * observed;
    }

    /// The coefficients in `used`, and the logarithm of the evidence. `known` holds the mean and
    /// deviation of those that have a prior of their own.
    fn solve(
        &self,
        used: std::ops::Range<usize>,
        rows: usize,
        known: &[Option<(f64, f64)>; 4],
    ) -> Option<(Vector4<f64>, f64)> {
        let free = used.clone().filter(|k| known[*k].is_none()).count();
        if used.is_empty() || free > rows {
            return None;
        }
        let mut all = self.clone();
        for (k, known) in known.iter().enumerate() {
            if let Some((mean, spread)) = known {
                all.add(Vector4::ith(k, spread.recip()), mean / spread);
            }
        }
        for k in (0..4).filter(|k| !used.contains(k)) {
            all.gram.fill_row(k, 0.0);
            all.gram.fill_column(k, 0.0);
            (all.gram[(k, k)], all.moments[k]) = (1.0, 0.0);
        }
        let factor = all.gram.cholesky()?;
        let solution = factor.solve(&all.moments);
        // Each coefficient pays for how much of its prior the runs rule out.
        let occam = |k: usize| {
            let before = known[k].map_or(VAGUENESS * solution[k], |(_, spread)| spread);
            (factor.l_dirty()[(k, k)] * before).recip().min(1.0)
        };
        // Beside another term, one that the runs barely show is far likelier to be smaller still.
        let variances = if used.end > 2 { factor.inverse().diagonal() } else { Vector4::zeros() };
        let shown = |k: usize| (solution[k].powi(2) / (CLEARLY * CLEARLY * variances[k])).min(1.0);
        let shown: f64 = (1..used.end).map(shown).product();
        let misfit = (all.squares - solution.dot(&all.moments)).max(0.0);
        (solution.min() >= 0.0)
            .then(|| (solution, (shown * used.map(occam).product::<f64>()).ln() - misfit / 2.0))
    }
}
