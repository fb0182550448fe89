//! A quantile of waits of which some have not ended: the Kaplan-Meier estimator, with weights.

/// One job's wait.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub(super) seconds: f64,
    pub(super) weight: f64,
    /// The job still waits, so `seconds` is only its time so far.
    pub(super) is_censored: bool,
}

/// The wait that is exceeded with a chance of `risk` at most, or else the longest.
pub(super) fn quantile(mut samples: Vec<Sample>, risk: f64) -> f64 {
    samples.sort_unstable_by(|a, b| {
        a.seconds.total_cmp(&b.seconds).then(a.is_censored.cmp(&b.is_censored))
    });
    let mut remaining: f64 = samples.iter().map(|sample| sample.weight).sum();
    let mut survival = 1.0;
    let reached = samples.iter().find(|sample| {
        if !sample.is_censored {
            survival *= 1.0 - sample.weight / remaining;
        }
        remaining -= sample.weight;
        survival <= risk
    });
    reached.or(samples.last()).map_or(0.0, |sample| sample.seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_still_waits_hands_its_weight_to_longer_waits() {
        let of = |samples: &[(f64, f64, bool)], risk| {
            let sample = |&(seconds, weight, is_censored)| Sample { seconds, weight, is_censored };
            quantile(samples.iter().map(sample).collect(), risk)
        };
        // Beyond 0 s there are 4 of 10, and beyond 10 s half of those.
        let samples = [(90.0, 1.0, false), (0.0, 6.0, false), (5.0, 2.0, true), (10.0, 1.0, false)];
        let risks = [0.41, 0.39, 0.21, 0.19];
        assert_eq!(risks.map(|risk| of(&samples, risk)), [0.0, 10.0, 10.0, 90.0]);
        assert_eq!(of(&[(1.0, 9.0, false), (50.0, 1.0, true)], 0.05), 50.0);
    }
}
