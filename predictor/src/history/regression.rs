//! Carries runs of other sizes to the target along a power law, by Bayesian linear regression.

/// Runs, as they would have been at the target.
pub(super) struct Regression {
    /// The logarithm of each.
    pub(super) values: Vec<f64>,
    /// The deviation that the doubt about the exponents gives to them all.
    pub(super) doubt: f64,
}

impl Regression {
    /// `offsets` has each run's place relative to the target, and `values` at least one logarithm.
    /// Runs deviate by at least `noise`, and exponents from 0 by `exponent_doubt`.
    pub(super) fn of(
        offsets: &[Vec<f64>],
        values: &[f64],
        noise: f64,
        exponent_doubt: f64,
    ) -> Self {
        let first = Self::given(offsets, values, noise, exponent_doubt);
        let centre = mean(first.values.iter().copied());
        let seen = mean(first.values.iter().map(|value| (value - centre).powi(2))).sqrt();
        if seen > noise { Self::given(offsets, values, seen, exponent_doubt) } else { first }
    }

    /// By recursive least squares, around the runs' centroid.
    fn given(offsets: &[Vec<f64>], values: &[f64], noise: f64, exponent_doubt: f64) -> Self {
        let axes = 0..offsets[0].len();
        let centroid: Vec<f64> = axes.clone().map(|i| mean(offsets.iter().map(|x| x[i]))).collect();
        let level = mean(values.iter().copied());
        let prior = |i, j| if i == j { exponent_doubt.powi(2) } else { 0.0 };
        let mut covariance: Vec<Vec<f64>> =
            axes.clone().map(|i| axes.clone().map(|j| prior(i, j)).collect()).collect();
        let mut exponents = vec![0.0; axes.len()];
        for (offset, value) in offsets.iter().zip(values) {
            let x: Vec<f64> = offset.iter().zip(&centroid).map(|(x, centre)| x - centre).collect();
            let gain = times(&covariance, &x);
            let variance = noise.powi(2) + dot(&x, &gain);
            let surprise = value - level - dot(&x, &exponents);
            for i in axes.clone() {
                exponents[i] += gain[i] * surprise / variance;
                axes.clone().for_each(|j| covariance[i][j] -= gain[i] * gain[j] / variance);
            }
        }
        Self {
            values: offsets.iter().zip(values).map(|(x, y)| y - dot(x, &exponents)).collect(),
            doubt: dot(&centroid, &times(&covariance, &centroid)).max(0.0).sqrt(),
        }
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn times(matrix: &[Vec<f64>], vector: &[f64]) -> Vec<f64> {
    matrix.iter().map(|row| dot(row, vector)).collect()
}
