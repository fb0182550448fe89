//! Feedback that raises all bounds while too many of them have failed.

use super::Horizon;

/// The quantile is taken at this share of the risk, since it is estimated from few waits.
const RISK_SHARE: f64 = 0.85;
/// Failures are steered to this share of those that the probability allows.
const AIM: f64 = 0.8;
/// A debt of 1 is as many failures as this many jobs are allowed.
const DEBT_JOBS: f64 = 400.0;
/// More debt than this raises bounds no further, but for longer.
const FULL_DEBT: f64 = 4.0;
const MOST_DEBT: f64 = 40.0;
/// Always added. A failure is known only a whole bound later, so under a steady rise in waits,
/// bounds that are just short would fail by the hundred before the first was seen.
const STANDING_SHARE: f64 = 0.1;
/// Added for each unit of the observations' debt.
const SHARE_PER_DEBT: f64 = 0.25;
/// A bound for later cannot see a burst coming, so the jobs' debt is added too, up to this.
const MOST_LATER_SHARE: f64 = 8.0;
/// Added before widening and taken off after, so that a bound of 0 widens too.
const GRAIN_SECONDS: f64 = 60.0;

/// The failures that later bounds have yet to make up for.
#[derive(Clone, Debug)]
pub(super) struct Margin {
    allowed: f64,
    /// That of all jobs. It raises the quantile, which costs nothing where no like job has waited.
    of_jobs: f64,
    /// That of the jobs that are remembered. It stretches bounds beyond the waits seen, which a
    /// lasting rise calls for and one unlucky burst does not.
    of_observations: f64,
}

impl Margin {
    pub(super) fn new(allowed: f64) -> Self {
        Self { allowed, of_jobs: 0.0, of_observations: 0.0 }
    }

    pub(super) fn record(&mut self, failed: bool, is_remembered: bool) {
        let excess = (f64::from(u8::from(failed)) / self.allowed - AIM) / DEBT_JOBS;
        self.of_jobs = (self.of_jobs + excess).clamp(0.0, MOST_DEBT);
        if is_remembered {
            self.of_observations = (self.of_observations + excess).clamp(0.0, FULL_DEBT);
        }
    }

    /// The share of like jobs whose wait may lie above the bound.
    pub(super) fn risk(&self) -> f64 {
        RISK_SHARE * self.allowed / (1.0 + self.of_jobs.min(FULL_DEBT))
    }

    pub(super) fn widen(&self, seconds: f64, horizon: Horizon) -> f64 {
        let unforeseen = match horizon {
            Horizon::Now => 0.0,
            Horizon::Later => self.of_jobs.min(MOST_LATER_SHARE),
        };
        let share = SHARE_PER_DEBT * self.of_observations + unforeseen;
        seconds * (1.0 + STANDING_SHARE) + share * (seconds + GRAIN_SECONDS)
    }
}
