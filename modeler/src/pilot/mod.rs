//! The pilot study: chooses what to measure for a prediction at one size, within a budget.
//!
//! Native runs come first: a ladder of sizes, each some three times as long as the one before.
//! Then the real size runs for a slice of the time. What is left goes to instrumented runs, and
//! to one more rung if the time is still in doubt.

mod ladder;
mod path;
mod steps;
#[cfg(test)]
mod tests;
mod tracing;
mod workers;

use ecost_model::Fit;
use ecost_units::{Error, Point, Result, Z_90};

use crate::ensemble::{Observation, Quantity, Question};
use crate::native::{memory_noise, time_noise};
use path::Path;

/// What is kept for the last fit and for cleaning up: this part of the budget, up to these seconds.
const RESERVE: (f64, f64) = (0.15, 4.0);
/// A study costs no more than this share of the real run, or else [`SHORT_SECONDS`].
const MOST_COST: f64 = 0.21;
const SHORT_SECONDS: f64 = 27.0;
/// From about this length on, a real run must be four times as long as its study.
const LONG_RUN: f64 = 100.0;
/// A real run that should end within this time is left to finish, if the budget allows.
const WHOLE_SECONDS: f64 = 42.0;
/// The parts of the cost that go to the ladder, and that are kept for instrumented runs.
const LADDER_SHARE: f64 = 0.68;
const TRACING_SHARE: f64 = 0.15;
/// The least and the greatest part that goes to a slice of the real size.
const SLICE_SHARE: (f64, f64) = (0.12, 0.3);

/// A native run that ended well.
#[derive(Clone, Debug, PartialEq)]
pub struct Timed {
    /// Its size, which for a sample of a file is only near the one asked for.
    pub at: Point,
    /// The time of the fastest run at that size.
    pub seconds: f64,
    /// Its peak memory.
    pub bytes: f64,
}

/// What became of a native run.
#[derive(Clone, Debug, PartialEq)]
pub enum Trial {
    /// It ended well.
    Done(Timed),
    /// It was stopped at its limit of time or memory, and had this many bytes by then.
    Stopped(f64),
    /// The program failed.
    Failed(Error),
}

/// Runs programs for a study. An `Err` ends the study at once.
pub trait Runner {
    /// Runs `at` natively once, within `limit` seconds.
    fn run(&mut self, at: &Point, limit: f64) -> Result<Trial>;
    /// Times `points` again, interleaved, for about `seconds` in all.
    fn repeat(&mut self, points: &[Point], seconds: f64) -> Result<()>;
    /// Whether the program may be instrumented, as far as the native runs tell.
    fn can_trace(&self) -> bool;
    /// Instruments `at` within `limit` seconds, and gives its instructions if that worked.
    fn trace(&mut self, at: &Point, limit: f64) -> Result<Option<f64>>;
    /// The bytes of memory that a run may take.
    fn memory(&self) -> f64;
    /// The seconds spent so far.
    fn spent(&self) -> f64;
}

/// What a study is for.
#[derive(Clone, Copy, Debug)]
pub struct Goal<'a> {
    /// The size to predict.
    pub target: &'a Point,
    /// Every combination of the parameters whose values were listed. The others are chosen.
    pub listed: &'a [Point],
    /// The parameter that counts threads or ranks.
    pub workers: Option<&'a str>,
    /// Whether each listed count of them is of interest, and not just the target's.
    pub compares_workers: bool,
    /// Whether this machine can run the real size as it will be run.
    pub can_run_target: bool,
    /// The most seconds to spend.
    pub budget: f64,
}

/// Measures sizes for a prediction at the goal's target.
pub fn measure(runner: &mut dyn Runner, goal: Goal) -> Result<()> {
    let nearest = goal.target.nearest(goal.listed, |point| point);
    let top = joined(goal.target, &nearest.cloned().unwrap_or_default());
    let is_listed = |name: &str| goal.listed.iter().any(|point| point.get(name).is_some());
    let diagonal = Path::up_to(&top, is_listed);
    let kept = if goal.compares_workers { workers::SHARE } else { 0.0 };
    let mut study = Study {
        runner,
        goal: Goal { budget: goal.budget * (1.0 - kept), ..goal },
        top,
        runs: Vec::new(),
        seconds: None,
        failure: None,
        visible: None,
        holds_target_memory: false,
        outlasted: None,
    };
    if let Some(diagonal) = &diagonal {
        study.climb_ladder(diagonal)?;
    }
    study.run_target()?;
    if let Some(diagonal) = diagonal.filter(|_| study.is_traceable()) {
        study.trace(&diagonal)?;
    }
    study.settle()?;
    study.repeat()?;
    if goal.compares_workers {
        study.goal = goal;
        study.compare_workers()?;
    }
    study.failure.filter(|_| study.runs.is_empty()).map_or(Ok(()), Err)
}

struct Study<'a> {
    runner: &'a mut dyn Runner,
    goal: Goal<'a>,
    /// The target, with the nearest of the listed values.
    top: Point,
    runs: Vec<Timed>,
    /// A rough law of the time, as of the last [`Self::refit`].
    seconds: Option<Fit>,
    /// The latest failure.
    failure: Option<Error>,
    /// The position on the diagonal at which the work first showed above start-up.
    visible: Option<f64>,
    /// Whether a run has had every parameter that sets memory at its target.
    holds_target_memory: bool,
    /// The seconds that the real size ran, if it was expected to end and did not.
    outlasted: Option<f64>,
}

fn joined(size: &Point, listed: &Point) -> Point {
    listed.iter().fold(size.clone(), |point, (name, value)| point.with(name, value))
}

impl Study<'_> {
    fn run(&mut self, at: &Point, limit: f64) -> Result<Option<Timed>> {
        let Trial::Done(run) = self.attempt(at, limit)? else { return Ok(None) };
        Ok(Some(run))
    }

    fn attempt(&mut self, at: &Point, limit: f64) -> Result<Trial> {
        let limit = limit.min(self.left_of_budget());
        if limit <= 0.0 {
            return Ok(Trial::Stopped(0.0));
        }
        let trial = self.runner.run(at, limit)?;
        match &trial {
            Trial::Done(run) => {
                self.runs.retain(|known| known.at != run.at);
                self.runs.push(run.clone());
            }
            Trial::Stopped(_) => self.failure = None,
            Trial::Failed(error) => self.failure = Some(error.clone()),
        }
        Ok(trial)
    }

    fn fit(&self, quantity: Quantity) -> Option<Fit> {
        let observation = |Timed { at, seconds, bytes }: &Timed| {
            let (value, noise) = match quantity {
                Quantity::Time => (*seconds, time_noise(*seconds)),
                Quantity::Amount => (*bytes, memory_noise(*bytes)),
            };
            Observation { at: at.clone(), value, noise }
        };
        let question = Question::new(quantity, self.goal.target, self.goal.workers);
        Question { is_rough: true, ..question }.fit(self.runs.iter().map(observation).collect())
    }

    fn refit(&mut self) {
        self.seconds = self.fit(Quantity::Time);
    }

    /// Whether a run at `at` may be begun. Memory that has hardly grown so far has no law to go by,
    /// unless that law is far out of reach; such a run is only watched.
    fn fits_in_memory(&self, at: &Point, is_cautious: bool) -> bool {
        const GROWN: f64 = 2.0;
        const FAR_OUT: f64 = 1000.0;
        let bytes = || self.runs.iter().map(|run| run.bytes);
        let (least, most) = (bytes().fold(f64::MAX, f64::min), bytes().fold(0.0, f64::max));
        if most < 1.2 * least {
            return true;
        }
        let fit = self.fit(Quantity::Amount);
        let needed =
            fit.map_or(0.0, |fit| if is_cautious { fit.highest(at) } else { fit.formula.at(at) });
        // Until two runs have shown its growth, memory may follow as much as a fourth power.
        let largest = self.runs.iter().find(|run| run.bytes == most && !run.at.covers(at));
        let is_unknown =
            at != self.goal.target && bytes().filter(|bytes| *bytes > 1.5 * least).count() < 2;
        let steepest = |run: &Timed| least + (most - least) * (4.0 * run.at.distance(at)).exp();
        let needed = needed
            .max(largest.filter(|_| is_unknown && most > GROWN * least).map_or(0.0, steepest));
        let is_tight = most > self.runner.memory() / 4.0;
        needed < self.runner.memory() * if most > GROWN * least || is_tight { 1.0 } else { FAR_OUT }
    }

    /// The position `to`, moved halfway back to `from` until its size fits in memory: surely if the
    /// caller `is_cautious`, and otherwise likely, or twice.
    fn within_memory(&self, path: &Path, from: f64, mut to: f64, is_cautious: bool) -> f64 {
        let nearest = if is_cautious { 1e-3 } else { (to - from) / 3.0 };
        while to > from + nearest && !self.fits_in_memory(&path.at(to), is_cautious) {
            to = f64::midpoint(from, to);
        }
        to
    }

    /// The likeliest time of a run.
    fn expected(&self, at: &Point) -> f64 {
        self.seconds.as_ref().map_or(0.0, |fit| fit.formula.at(at))
    }

    /// The shortest run seen.
    fn start_up(&self) -> f64 {
        self.runs.iter().map(|run| run.seconds).reduce(f64::min).unwrap_or(0.0)
    }

    fn usable(&self) -> f64 {
        self.goal.budget - (RESERVE.0 * self.goal.budget).min(RESERVE.1)
    }

    fn left_of_budget(&self) -> f64 {
        self.usable() - self.runner.spent()
    }

    /// A low and a high guess at the real run's seconds.
    fn real(&self) -> Option<(f64, f64)> {
        let (fit, at) = (self.seconds.as_ref()?, self.goal.target);
        let towards = |bound: f64| (bound * fit.formula.at(at)).sqrt();
        Some((towards(fit.lowest(at)), towards(fit.highest(at))))
    }

    /// What the whole study may cost. A short run may have the start-ups of its rungs on top.
    fn allowance(&self) -> f64 {
        const RUNGS: f64 = 8.0;
        let (low, high) = self.real().unwrap_or((0.0, f64::MAX));
        let start_ups = if high < LONG_RUN { RUNGS * self.start_up() } else { 0.0 };
        (MOST_COST * low).max(SHORT_SECONDS + start_ups).min(self.usable())
    }

    /// Whether the real size is short enough to be run to its end.
    fn is_whole(&self) -> bool {
        let room = WHOLE_SECONDS.min(self.left_of_budget() / 1.1);
        self.goal.can_run_target
            && self.outlasted.is_none()
            && self.visible.is_some()
            && self.real().is_some_and(|(_, high)| high < room)
    }

    /// Runs the real size, to its end if that is near and otherwise for a slice of the time.
    fn run_target(&mut self) -> Result<()> {
        let target = self.goal.target;
        let is_done = self.runs.iter().any(|run| run.at == *target);
        if is_done || !self.goal.can_run_target || !self.fits_in_memory(target, false) {
            return Ok(());
        }
        let for_tracing = if self.is_traceable() { TRACING_SHARE } else { 0.0 };
        let slice = (1.0 - for_tracing) * self.allowance() - self.runner.spent();
        let (is_whole, expected) = (self.is_whole(), self.expected(target));
        let limit = match is_whole {
            true => (2.5 * expected).max(slice.min(self.allowance() / 3.0)),
            // With no other run to go by, this one has to show everything.
            false if self.runs.is_empty() => self.left_of_budget(),
            false => {
                slice.clamp(SLICE_SHARE.0 * self.allowance(), SLICE_SHARE.1 * self.allowance())
            }
        };
        match self.attempt(target, limit)? {
            Trial::Done(_) => self.refit(),
            Trial::Stopped(_) if is_whole => self.outlasted = Some(limit),
            _ => {}
        }
        Ok(())
    }

    /// Gives what is left to one more rung, if the time is still in doubt. That is the rest of the
    /// budget if the real run is too short for the study's share of it to matter.
    fn settle(&mut self) -> Result<()> {
        /// The deviation of the logarithm of the time at which it counts as known.
        const SURE: f64 = 0.1;
        /// The part of the time that is left that the rung should take, and its least gain on the last.
        const FILL: f64 = 0.72;
        const LEAST_GAIN: f64 = 1.5;
        let longest = self.runs.iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds)).cloned();
        let (Some(longest), Some(fit), Some((low, high))) = (longest, &self.seconds, self.real())
        else {
            return Ok(());
        };
        let doubt =
            ((high / low).ln() / Z_90).hypot(fit.drift * longest.at.distance(&self.top).sqrt());
        let is_open = self.outlasted.is_some() || doubt > SURE;
        let Some(path) = Path::between(&longest.at, &self.top, &self.top).filter(|_| is_open)
        else {
            return Ok(());
        };
        // A run that outlasted its prediction has shown the law to be steeper, by an unknown amount.
        let steeper =
            self.outlasted.map_or(1.0, |seconds| 2.0 * seconds / self.expected(&self.top));
        let is_short = self.outlasted.is_some() || high < LONG_RUN;
        let left =
            if is_short { self.left_of_budget() } else { self.allowance() - self.runner.spent() };
        let fits =
            |at: &Point| self.expected(at) * steeper.powf(path.position_of(at)) < FILL * left;
        let at = path.at(path.last_where(0.0, 1.0 - path.step(1.05), fits));
        if self.expected(&at) > LEAST_GAIN * longest.seconds && self.fits_in_memory(&at, true) {
            self.run(&at, left)?;
        }
        Ok(())
    }

    /// Times the short runs again, since they are the noisiest and the cheapest.
    fn repeat(&mut self) -> Result<()> {
        const REPEATS: f64 = 7.0;
        let spare = (self.allowance() - self.runner.spent())
            .clamp(self.allowance() / 60.0, self.allowance() / 20.0);
        let seconds = spare.min(self.left_of_budget());
        let short = self.runs.iter().filter(|run| run.seconds < seconds / 4.0);
        let once: f64 = short.clone().map(|run| run.seconds).sum();
        let points: Vec<Point> = short.map(|run| run.at.clone()).collect();
        let seconds = seconds.min(0.2 + REPEATS * once);
        if points.is_empty() { Ok(()) } else { self.runner.repeat(&points, seconds) }
    }
}
