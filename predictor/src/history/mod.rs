//! From past runs, and a model's prediction if there is one, to intervals and a request.
//!
//! `docs/design/history.md` has the method.

mod regression;
mod tail;
#[cfg(test)]
mod tests;

use ecost_machine::START_UP_BYTES;
use ecost_units::{Interval, Point, Z_90};

use crate::prediction::{START_UP_SECONDS, bound_99};
use regression::Regression;
pub(crate) use tail::median;
use tail::{Scatter, Tail};

/// Sizes within a factor of two are near each other.
const NEAR: f64 = std::f64::consts::LN_2;
/// Runs that are a factor of four away know no more than the model does.
const FAR: f64 = 2.0 * NEAR;
/// The distance, a factor of 27, at which half of a run's error is taken to remain.
const HALF_REACH: f64 = 3.3;
/// The deviation of the error in a model's exponent, and of an exponent that no model gives.
const EXPONENT_DOUBT: (f64, f64) = (0.3, 0.5);
/// This many runs of the very size need no help from other sizes.
const ENOUGH: usize = 3;
const Z_99: f64 = 2.326;
/// What a request exceeds a lower bound by: one that killed, and one that was only seen.
const ABOVE_BOUND: (f64, f64) = (2.0, 1.25);
/// What it exceeds a limit that killed by, where other evidence says how much is needed.
const ABOVE_KILL: f64 = 1.05;

/// What one run showed of its time, or of its peak memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Reading {
    /// Nothing.
    #[default]
    Unknown,
    /// It finished, and took this much.
    Exact(f64),
    /// It finished, and this is the most that a sampler saw.
    Sampled(f64),
    /// It had taken this much when it stopped for another reason.
    AtLeast(f64),
    /// It was killed at this limit.
    Killed(f64),
}

impl Reading {
    pub(crate) fn times(self, factor: f64) -> Self {
        match self {
            Self::Unknown => self,
            Self::Exact(value) => Self::Exact(factor * value),
            Self::Sampled(value) => Self::Sampled(factor * value),
            Self::AtLeast(value) => Self::AtLeast(factor * value),
            Self::Killed(limit) => Self::Killed(factor * limit),
        }
    }

    pub(crate) fn finished(self) -> Option<f64> {
        match self {
            Self::Exact(value) | Self::Sampled(value) => Some(value).filter(|v| is_usable(*v)),
            _ => None,
        }
    }
}

fn is_usable(value: f64) -> bool {
    value > 0.0 && value.is_finite()
}

/// One run's time in seconds, or its peak memory in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Observation<'a> {
    /// Its size, if that is known.
    pub at: Option<&'a Point>,
    /// The model's estimate for it, if there is a model.
    pub predicted: Option<f64>,
    /// What it showed.
    pub reading: Reading,
}

/// What is asked of a batch system.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    /// Seconds.
    Time,
    /// Bytes.
    Memory,
}

impl Resource {
    /// How runs differ: those of one command and size, or else tasks with inputs of their own.
    fn scatter(self, are_repeats: bool) -> Scatter {
        let (scale, weight, risk, slack) = match (self, are_repeats) {
            (Self::Time, true) => (0.08, 3.0, 0.02, 0.0),
            (Self::Memory, true) => (0.03, 3.0, 0.01, 0.0),
            (Self::Time, false) => (0.2, 2.0, 0.002, START_UP_SECONDS),
            (Self::Memory, false) => (0.05, 2.0, 0.005, 3.0 * START_UP_BYTES as f64),
        };
        Scatter { scale, weight, risk, slack }
    }

    /// All that is added to the request of a task with an input of its own, after so many `runs`.
    pub(crate) fn allowance(self, runs: usize) -> f64 {
        self.scatter(false).slack + self.start_up(runs)
    }

    /// The allowance for start-up. The times of real runs include it, and their peaks do not.
    fn start_up(self, near_runs: usize) -> f64 {
        match self {
            Self::Time => START_UP_SECONDS / (1 + near_runs) as f64,
            Self::Memory => START_UP_BYTES as f64,
        }
    }
}

/// How much of one resource a run will take, and how much to ask for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Demand {
    /// The estimate and its 90% interval.
    pub interval: Interval,
    /// What to ask for, with the allowance for start-up.
    pub request: f64,
    /// The highest limit at which a run that was no larger was killed.
    pub killed_at: Option<f64>,
    /// The finished runs within a factor of two of the size.
    pub near_runs: usize,
}

/// The demand of a run of size `at`, from what a model `predicted` for it and from `past` runs.
///
/// Without `at`, it is one more of a step's tasks, whose inputs differ in unknown ways. A command
/// that is repeated as it is has the empty point. With no model, finished run or kill, nothing is
/// known.
pub fn demand(
    resource: Resource,
    at: Option<&Point>,
    predicted: Option<Interval>,
    past: &[Observation],
) -> Option<Demand> {
    let target = Target { resource, at, predicted: predicted.filter(|p| is_usable(p.estimate)) };
    let alone = predicted.map(|interval| Demand {
        interval,
        request: bound_99(interval) + resource.start_up(0),
        killed_at: None,
        near_runs: 0,
    });
    let finished = target.by_finished_runs(past).or(alone);
    let kills = past.iter().filter(|run| matches!(run.reading, Reading::Killed(_)));
    let others = past.iter().filter(|run| !matches!(run.reading, Reading::Killed(_)));
    let expected = finished.map(|demand| demand.interval.estimate);
    kills.chain(others).fold(finished, |demand, run| target.above(demand, expected, run, past))
}

/// The run that is asked about.
struct Target<'a> {
    resource: Resource,
    at: Option<&'a Point>,
    predicted: Option<Interval>,
}

/// The logarithms of an estimate, its interval and the bound that is requested.
#[derive(Clone, Copy)]
struct Logs {
    estimate: f64,
    low: f64,
    high: f64,
    bound: f64,
}

impl Logs {
    /// The average with `other`, in which the narrower counts for far more.
    fn with(self, other: Self) -> Self {
        let sureness = |logs: Self| (logs.high - logs.low).max(1e-6).powi(-4);
        let weight = sureness(other) / (sureness(self) + sureness(other));
        let mixed = |own: f64, theirs: f64| own + weight * (theirs - own);
        Self {
            estimate: mixed(self.estimate, other.estimate),
            low: mixed(self.low, other.low),
            high: mixed(self.high, other.high),
            bound: mixed(self.bound, other.bound),
        }
    }
}

impl Target<'_> {
    fn distance(&self, run: &Observation) -> f64 {
        self.at.zip(run.at).map_or(0.0, |(at, other)| at.distance(other))
    }

    /// How many times as much as `run` the model expects the target to take.
    fn growth(&self, run: &Observation) -> f64 {
        let both = self.predicted.zip(run.predicted.filter(|then| is_usable(*then)));
        both.map_or(1.0, |(now, then)| now.estimate / then)
    }

    /// The share of the model's error at `run` that is taken to remain at the target. A run with a
    /// thousandth of the work shows mostly its start-up.
    fn reach(&self, run: &Observation) -> f64 {
        let distance = self.distance(run).max(self.growth(run).ln().abs());
        (1.0 + (distance / HALF_REACH).powi(4)).recip()
    }

    /// Whether the target takes at least what `run` took.
    fn covers(&self, run: &Observation) -> bool {
        self.at.zip(run.at).is_none_or(|(at, other)| at.covers(other)) && self.growth(run) > 0.999
    }

    /// The finished runs that are about as near as the nearest, and the distance of that one.
    fn neighbours<'p>(&self, past: &'p [Observation<'p>]) -> (Vec<&'p Observation<'p>>, f64) {
        let finished = || past.iter().filter(|run| run.reading.finished().is_some());
        let nearest = finished().map(|run| self.distance(run)).fold(f64::INFINITY, f64::min);
        let repeats = finished().filter(|run| self.distance(run) == 0.0).count();
        let furthest = if repeats >= ENOUGH { 0.0 } else { 2.0 * nearest + 1.01 * NEAR };
        (finished().filter(|run| self.distance(run) <= furthest).collect(), nearest)
    }

    fn by_finished_runs(&self, past: &[Observation]) -> Option<Demand> {
        let (runs, nearest) = self.neighbours(past);
        let scaled = |run: &&Observation| Some((run.reading.finished()? * self.growth(run)).ln());
        let values: Vec<f64> = runs.iter().filter_map(scaled).collect();
        let middle = tail::median(&values)?;
        let is_repeat = |run: &&Observation| {
            self.at.is_some()
                && run.at.is_some()
                && matches!(run.reading, Reading::Exact(_))
                && (self.predicted.is_some() || self.distance(run) == 0.0)
        };
        let scatter = self.resource.scatter(runs.iter().all(is_repeat));
        let own_doubt =
            self.predicted.map_or(0.0, |model| (model.high / model.estimate).ln() / Z_90);
        // A model that is unsure, or far off, is likely to have the wrong growth too.
        let exponent_doubt = self.predicted.map_or(EXPONENT_DOUBT.1, |model| {
            EXPONENT_DOUBT.0.hypot(own_doubt / 2.0).hypot((middle - model.estimate.ln()) / 3.0)
        });
        let offsets: Vec<Vec<f64>> = runs.iter().map(|run| self.offsets(run)).collect();
        let trend = Regression::of(&offsets, &values, scatter.scale, exponent_doubt);
        let curvature = own_doubt.hypot(exponent_doubt / 2.0) * (nearest / FAR).powi(2);
        let doubt = trend.doubt.hypot(curvature);
        let estimate = tail::median(&trend.values)?;
        let side =
            |sign: f64| Tail::of(trend.values.iter().map(|v| sign * (v - estimate)), scatter);
        let (above, below) = (side(1.0), side(-1.0));
        let mut logs = Logs {
            estimate,
            low: estimate - below.quantile(0.05).hypot(Z_90 * doubt),
            high: estimate + above.quantile(0.05).hypot(Z_90 * doubt),
            bound: estimate + above.least_wasteful().hypot(Z_99 * doubt),
        };
        if let Some(model) = self.predicted.filter(|_| self.at.is_some()) {
            logs = logs.with(self.widened(model, &runs, &values)?);
        }
        let near_runs = runs.iter().filter(|run| self.distance(run) <= 1.01 * NEAR).count();
        let [estimate, low, high] = [logs.estimate, logs.low, logs.high].map(f64::exp);
        Some(Demand {
            interval: Interval { estimate, low, high },
            request: logs.bound.exp().max(high) + scatter.slack + self.resource.start_up(near_runs),
            killed_at: None,
            near_runs,
        })
    }

    /// The logarithm of each of `run`'s parameters over the target's.
    fn offsets(&self, run: &Observation) -> Vec<f64> {
        let offset = |(name, own): (&str, f64)| {
            let Some(value) = run.at.and_then(|at| at.get(name)).filter(|v| *v != own) else {
                return 0.0;
            };
            Some((value / own).ln()).filter(|gap| gap.is_finite()).unwrap_or((value - own).signum())
        };
        self.at.into_iter().flat_map(Point::iter).map(offset).collect()
    }

    /// The model's prediction, moved by its errors at `runs` and widened to hold them. It is never
    /// surer than the model, nor is its top lower.
    fn widened(&self, model: Interval, runs: &[&Observation], values: &[f64]) -> Option<Logs> {
        let error =
            |(run, value): (&&Observation, &f64)| self.reach(run) * (value - model.estimate.ln());
        let errors: Vec<f64> = runs.iter().zip(values).map(error).collect();
        let usual = tail::median(&errors)?;
        let (least, most) = errors.iter().fold((usual, usual), |(a, b), e| (a.min(*e), b.max(*e)));
        let scattered = model.estimate.ln() + usual + 3.0 * (most - usual);
        Some(Logs {
            estimate: model.estimate.ln() + usual,
            low: model.low.max(f64::MIN_POSITIVE).ln() + least.min(0.0),
            high: model.high.ln() + most.max(0.0),
            bound: (bound_99(model).ln() + most.max(0.0)).max(scattered),
        })
    }

    /// Whether a finished run of the same size shows how much a killed one lacked. Memory that
    /// was measured well under a limit that killed has left something out. A task with an input of
    /// its own is explained only by one that took as much.
    fn is_explained(&self, killed: &Observation, limit: f64, past: &[Observation]) -> bool {
        let explains = |value: f64| {
            self.resource == Resource::Time && killed.at.is_some()
                || value + self.resource.start_up(0) >= limit
        };
        past.iter().any(|run| run.at == killed.at && run.reading.finished().is_some_and(explains))
    }

    /// `demand`, raised to respect the lower bound that `run` gives. Without lower bounds, the
    /// estimate was `expected`.
    fn above(
        &self,
        demand: Option<Demand>,
        expected: Option<f64>,
        run: &Observation,
        past: &[Observation],
    ) -> Option<Demand> {
        let (least, is_kill) = match run.reading {
            Reading::Killed(limit) if is_usable(limit) => (limit, true),
            Reading::AtLeast(value) if is_usable(value) => (value, false),
            finished => {
                let is_smaller = self.distance(run) > 0.0 && self.covers(run);
                let least = finished.finished().filter(|_| is_smaller && self.predicted.is_some());
                let least = least.map_or(0.0, |value| value + self.resource.start_up(past.len()));
                return demand.map(|d| Demand { request: d.request.max(least), ..d });
            }
        };
        let interval = Interval { estimate: least, low: least, high: least };
        let unknown = Demand { interval, request: least, killed_at: None, near_runs: 0 };
        let mut demand = demand.or(is_kill.then_some(unknown))?;
        if is_kill && self.covers(run) {
            demand.request = demand.request.max(ABOVE_KILL * least);
            demand.killed_at = Some(demand.killed_at.map_or(least, |limit| limit.max(least)));
        }
        let (scaled, reach) = (least * self.growth(run), self.reach(run));
        if expected.is_some_and(|expected| scaled < expected) || self.is_explained(run, least, past)
        {
            return Some(demand);
        }
        let margin = if is_kill { ABOVE_BOUND.0 } else { ABOVE_BOUND.1 };
        let carried = |factor: f64| {
            let faded = expected.map_or(factor * scaled, |e| e * (factor * scaled / e).powf(reach));
            if self.covers(run) { faded.max(factor * least) } else { faded }
        };
        let Interval { estimate, low, high } = demand.interval;
        demand.interval = Interval {
            estimate: estimate.max(carried(margin.powf(0.25))),
            low: if self.covers(run) { low.max(least) } else { low },
            high: high.max(carried(margin)),
        };
        let start_up = if is_kill { 0.0 } else { self.resource.start_up(demand.near_runs) };
        Some(Demand { request: demand.request.max(carried(margin) + start_up), ..demand })
    }
}
