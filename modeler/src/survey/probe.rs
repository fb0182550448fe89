//! Native runs that find a size at which the program's work shows above its start-up.

use ecost_formats::{Point, Result};

use super::{MOST_WORK, Survey, Trial, joined};

impl Survey<'_> {
    /// The position at which the work first shows. Until the growth is known, sizes stay below a
    /// tenth of the target's.
    pub(super) fn probe(&mut self) -> Result<f64> {
        const LEAST_SAMPLE_BYTES: f64 = 16_384.0;
        let (double, highest) =
            (self.path.step(2.0), (1.0 - self.path.step(1.0 / MOST_WORK)).max(0.0));
        // A sample of a few records says nothing about a file.
        let least_sample =
            self.path.position_of(&self.target.clone().with(Point::INPUT, LEAST_SAMPLE_BYTES));
        let is_sampled = self.path.names().eq([Point::INPUT]);
        let start = if is_sampled { least_sample.min(highest) } else { 0.0 };
        let mut position = (1.0 - 16.0 * double).max(start).max(0.0);
        let mut worked = None;
        loop {
            let limit = self.left() / if position > 0.0 { 10.0 } else { 4.0 };
            match (self.time(position, limit)?, worked) {
                (Trial::Done(seconds, _), _) => {
                    let is_visible = self.is_visible(position, seconds, 0.5)?;
                    if is_visible || position >= highest || self.lab.spent() > self.budget / 5.0 {
                        return Ok(position);
                    }
                    worked = Some(position);
                }
                (_, Some(last)) => return Ok(last),
                (Trial::TimedOut, None) if position > 0.0 && self.left() > 0.0 => {
                    position = (position - 5.0 * double).max(0.0);
                    continue;
                }
                (Trial::TimedOut, None) => return Err(self.out_of_budget()),
                // Many programs refuse sizes that are too small.
                (Trial::Failed(error), None) if position >= highest => return Err(error),
                (Trial::Failed(_), None) => {}
            }
            position = (position + double).min(highest);
        }
    }

    /// Without instruction counts only the clock can tell the growth, so sizes go on rising until
    /// their work is as long as start-up, but not past a tenth of cubic work. If so little is a
    /// tenth of the target's work, then so is start-up itself.
    pub(super) fn probe_further(&mut self, mut position: f64) -> Result<f64> {
        let (step, highest) = (self.path.step(1.5), 1.0 - self.path.step(MOST_WORK.cbrt().recip()));
        let until = self.lab.spent() + self.left() / 3.0;
        let mut next = position;
        while position < highest
            && self.lab.spent() < until
            && self.is_small_sample(next, MOST_WORK)
        {
            let Trial::Done(seconds, _) = self.time(next, self.left() / 4.0)? else { break };
            (position, next) = (next, (next + step).min(highest));
            if self.is_visible(position, seconds, 1.0)? {
                break;
            }
        }
        Ok(position)
    }

    fn time(&mut self, position: f64, limit: f64) -> Result<Trial> {
        self.lab.run(&joined(&self.path.at(position), &self.listed[0]), false, limit)
    }

    /// Whether a run of `seconds` at `position` outlasts start-up by that `share` of it.
    fn is_visible(&mut self, position: f64, seconds: f64, share: f64) -> Result<bool> {
        const VISIBLE_SECONDS: f64 = 1.5e-3;
        self.startup = self.startup.min(seconds);
        let least = self.startup + VISIBLE_SECONDS.max(self.startup * share);
        // One slow run may be noise.
        Ok(seconds > least
            && !matches!(self.time(position, self.left())?, Trial::Done(again, _) if again <= least))
    }
}
