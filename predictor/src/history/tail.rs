//! How far the next run may exceed those that were seen, on a logarithmic scale.
//!
//! The next of n runs is the largest with probability 1/(n+1), whatever their distribution. How far
//! it then goes is told by the spacing of the top quarter, as in Hill's estimator, so a long lower
//! tail widens nothing.

/// No margin is wider than a factor of four, which two retries would reach.
const WIDEST: f64 = 2.0 * std::f64::consts::LN_2;
/// A kill wastes the request, and about as much again in the retry, which asks for double.
const COST_OF_A_KILL: f64 = 2.0;

/// What is believed of the differences between runs before any is seen.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scatter {
    /// The mean step by which a run exceeds the largest before it.
    pub(super) scale: f64,
    /// How many runs that belief is worth.
    pub(super) weight: f64,
    /// The highest probability of a kill that is accepted.
    pub(super) risk: f64,
    /// What is added to a request, since small tasks vary by large factors at little cost.
    pub(super) slack: f64,
}

/// The upper end of a distribution.
pub(super) struct Tail {
    /// Highest first, and never empty.
    values: Vec<f64>,
    /// The scale and the shape of the Lomax distribution of the excess over the highest.
    scale: f64,
    shape: f64,
    risk: f64,
}

impl Tail {
    pub(super) fn of(values: impl Iterator<Item = f64>, prior: Scatter) -> Self {
        let mut values: Vec<f64> = values.collect();
        values.sort_by(|a, b| b.total_cmp(a));
        let top = values.len().div_ceil(4).min(values.len() - 1);
        let excess: f64 = values[..top].iter().map(|value| value - values[top]).sum();
        let (scale, shape) = (excess + prior.weight * prior.scale, top as f64 + prior.weight);
        Self { values, scale, shape, risk: prior.risk }
    }

    /// The value that the next run exceeds with `probability`.
    pub(super) fn quantile(&self, probability: f64) -> f64 {
        let rank = probability * (self.values.len() + 1) as f64;
        if rank >= 1.0 {
            return self.values[rank as usize - 1];
        }
        self.values[0] + (self.scale * (rank.powf(-self.shape.recip()) - 1.0)).min(WIDEST)
    }

    /// The request with the least expected waste, among those of an accepted risk.
    pub(super) fn least_wasteful(&self) -> f64 {
        let risks = (0..24).map(|step| self.risk * 0.75f64.powi(step));
        let spent = |risk: &f64| self.quantile(*risk) + (COST_OF_A_KILL * risk).ln_1p();
        self.quantile(risks.min_by(|a, b| spent(a).total_cmp(&spent(b))).unwrap_or(self.risk))
    }
}

pub(crate) fn median(values: &[f64]) -> Option<f64> {
    let (mut values, last) = (values.to_vec(), values.len().checked_sub(1)?);
    values.sort_unstable_by(f64::total_cmp);
    Some((values[last / 2] + values[last.div_ceil(2)]) / 2.0)
}
