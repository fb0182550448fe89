//! The native runs below the target.

use ecost_units::Result;

use super::path::Path;
use super::{LADDER_SHARE, Study, TRACING_SHARE, joined};

/// The factor in time from one rung to the next.
const RATIO: f64 = 3.0;
/// The longest rung, as a share of a real run that will be finished and of one that will not.
const TOP_SHARE: (f64, f64) = (0.12, 0.3);
/// Shorter runs are too noisy, and too much in cache, to be sure that the real one is short.
const TELLING_SECONDS: f64 = 2.0;

/// Noise can pass for work, and then for a real run of no length. The ladder rises as if for this.
const LEAST_REAL_SECONDS: f64 = 0.5;

impl Study<'_> {
    pub(super) fn climb_ladder(&mut self, diagonal: &Path) -> Result<()> {
        /// The share of the allowance that a run has when parameters are first told apart.
        const MIDDLING: f64 = 0.015;
        let Some(mut position) = self.probe(diagonal)? else { return Ok(()) };
        self.refit();
        let is_single = diagonal.names().count() == 1;
        if !is_single || self.goal.listed.len() > 1 {
            position = self.climb(diagonal, position, MIDDLING * self.allowance())?;
        }
        if self.goal.listed.len() > 1 {
            self.cross_listed(diagonal, position)?;
        }
        if is_single || !self.climb_by_steps(diagonal, position)? {
            self.climb(diagonal, position, f64::MAX)?;
        }
        Ok(())
    }

    /// Rises until the work shows above start-up, and returns the last position that ran. The
    /// longer start-up is, the longer are the steps.
    fn probe(&mut self, path: &Path) -> Result<Option<f64>> {
        const PROBING_SHARE: f64 = 0.08;
        const VISIBLE: (f64, f64) = (1.5e-3, 0.4);
        let (mut position, mut worked, mut ceiling) = (0.0, None, 1.0);
        loop {
            let before = self.runner.spent();
            let patience = if self.runs.is_empty() {
                self.left_of_budget() / 2.0
            } else {
                3.0 * self.start_up() + self.allowance() / 10.0
            };
            let at = path.at(position);
            let run = self.run(&at, patience)?;
            let cost = self.runner.spent() - before;
            if let Some(run) = &run {
                worked = Some(position);
                let least =
                    |study: &Self| study.start_up() + VISIBLE.0.max(VISIBLE.1 * study.start_up());
                let is_cheap = cost < self.allowance() / 100.0;
                // The first run finds its files cold, and one slow run may be noise.
                let again = match is_cheap && (self.runs.len() == 1 || run.seconds > least(self)) {
                    true => self.run(&at, patience)?,
                    false => None,
                };
                if again.as_ref().unwrap_or(run).seconds > least(self) {
                    self.visible = worked;
                    return Ok(worked);
                }
            } else if worked.is_some() || self.failure.is_none() {
                ceiling = position;
            }
            // Many programs refuse sizes that are too small, so a failure does not end the rise.
            let from = worked.filter(|_| ceiling < 1.0).unwrap_or(position);
            let affordable = (PROBING_SHARE * self.allowance() / cost).max(2.0);
            let gap = ceiling - from;
            let step = (gap / affordable).max(path.step(2.0)).min(gap / 2.0);
            let is_spent =
                self.runner.spent() > LADDER_SHARE * self.allowance() && self.runs.len() > 2;
            if gap < path.step(1.25) || is_spent || self.left_of_budget() < 3.0 * cost {
                return Ok(worked);
            }
            position = self.within_memory(path, from, from + step, false);
            if position < from + step {
                // The last position that did not fit.
                ceiling = 2.0 * position - from;
            }
        }
    }

    /// Adds rungs from `position` on, of up to `longest` seconds. Returns the last position that ran.
    pub(super) fn climb(&mut self, path: &Path, mut position: f64, longest: f64) -> Result<f64> {
        /// A rung that is not this many times as long as the last tells nothing new.
        const LEAST_GAIN: f64 = 1.4;
        let mut ceiling = 1.0f64;
        loop {
            let for_tracing = if self.is_traceable() { 0.7 * TRACING_SHARE } else { 0.0 };
            // A slice of the real size has little to add to runs that hold all of its data.
            let share = if self.holds_target_memory { LADDER_SHARE + 0.2 } else { LADDER_SHARE };
            let left = (share - for_tracing) * self.allowance() - self.runner.spent();
            let top_share = if self.is_whole() { TOP_SHARE.0 } else { TOP_SHARE.1 };
            let (start_up, here) = (self.start_up(), self.expected(&path.at(position)));
            let real = self.expected(&self.top).max(LEAST_REAL_SECONDS);
            let longest = longest
                .min(start_up + (top_share * real).max(TELLING_SECONDS.min(TOP_SHARE.1 * real)));
            let Some(work) = next_rung(here - start_up, longest - start_up, left, start_up) else {
                return Ok(position);
            };
            let halfway = if path.at(1.0) == self.top { f64::midpoint(position, 1.0) } else { 1.0 };
            let furthest = ceiling.min(halfway).min(position + path.step(2.0 * RATIO));
            let wanted =
                path.last_where(position, furthest, |at| self.expected(at) <= start_up + work);
            let mut next = self.within_memory(path, position, wanted, true);
            ceiling = if next < wanted { next } else { ceiling };
            // Sizes are rounded down, and powers of two lie far apart.
            let is_new = |next: f64| path.at(next) != path.at(position);
            if !is_new(next) {
                next = path.last_where(position, ceiling, |at| *at == path.at(position)) + 1e-4;
            }
            let at = path.at(next);
            let expected = self.expected(&at);
            let is_worthwhile = expected - start_up > LEAST_GAIN * (here - start_up)
                || (next >= furthest && next > position + path.step(1.2));
            if next > ceiling
                || !is_new(next)
                || !is_worthwhile
                || expected > left.min(2.0 * longest)
                || at == self.top
                || !self.fits_in_memory(&at, true)
            {
                return Ok(position);
            }
            match self.run(&at, (1.3 * left).min(4.0 * expected + self.allowance() / 10.0))? {
                Some(_) => position = next,
                None => ceiling = f64::midpoint(position, next),
            }
            self.refit();
        }
    }

    /// Runs the other listed values at up to three sizes, as far as that is cheap.
    fn cross_listed(&mut self, diagonal: &Path, position: f64) -> Result<()> {
        let until = self.runner.spent() + self.allowance() / 4.0;
        for below in [0.0, 1.0, 2.0] {
            let size = diagonal.at(position - below * diagonal.step(1.6));
            for at in self.goal.listed.iter().map(|listed| joined(&size, listed)) {
                if self.runs.iter().all(|run| run.at != at) {
                    self.run(&at, until - self.runner.spent())?;
                }
            }
        }
        Ok(())
    }
}

/// The work, in seconds, of the rung after one of `work`. The rungs are spaced evenly up to the
/// longest that `left` seconds can pay for, or to `longest`. Each also costs `start_up`.
fn next_rung(work: f64, longest: f64, left: f64, start_up: f64) -> Option<f64> {
    let work = work.max(start_up / 20.0).max(1e-4);
    let rungs = |top: f64| ((top / work).ln() / RATIO.ln() - 0.15).ceil().max(1.0);
    let cost = |top: f64| {
        let ratio = (top / work).powf(rungs(top).recip());
        (1..=rungs(top) as i32).map(|rung| start_up + work * ratio.powi(rung)).sum::<f64>()
    };
    let tops = std::iter::successors(Some(longest.min(left)), |top| Some(0.95 * top));
    let top = tops.take_while(|top| *top > work).find(|top| cost(*top) <= left)?;
    Some(work * (top / work).powf(rungs(top).recip()))
}
