//! With several parameters, shortens the one that only adds time, such as a number of steps, and
//! keeps those that set memory at their target.

use ecost_units::{Point, Result};

use super::path::Path;
use super::{Study, Trial};

/// The shares of the allowance that a shortened run should take, and that it may.
const SHORTENED: (f64, f64) = (0.09, 0.25);

impl Study<'_> {
    /// Climbs on from `position` on the diagonal. False if every parameter sets memory.
    pub(super) fn climb_by_steps(&mut self, diagonal: &Path, position: f64) -> Result<bool> {
        let Some((name, short)) = self.find_steps(diagonal, position)? else { return Ok(false) };
        let corner = self.top.clone().with(&name, short.get(&name).unwrap_or(0.0));
        let reached = match Path::between(&short, &corner, &self.top) {
            Some(widening) => {
                widening.at(self.climb(&widening, 0.0, SHORTENED.1 * self.allowance())?)
            }
            None => short,
        };
        self.holds_target_memory = reached == corner;
        let longest = reached.clone().with(&name, self.top.get(&name).unwrap_or(0.0));
        if let Some(lengthening) = Path::between(&reached, &longest, &self.top) {
            self.climb(&lengthening, 0.0, f64::MAX)?;
        }
        Ok(true)
    }

    /// Shortens one parameter at a time, of a size as near the target as that makes affordable. The
    /// run that keeps its memory has lost only steps. Gives that parameter, and that run's size.
    fn find_steps(&mut self, diagonal: &Path, position: f64) -> Result<Option<(String, Point)>> {
        /// How many times as much memory above the smallest run's counts as keeping it.
        const CLEARLY: f64 = 2.0;
        const NOISE_BYTES: f64 = 5e5;
        let (wanted, start_up) = (SHORTENED.0 * self.allowance(), self.start_up());
        let share = |size: &Point| (wanted / (self.expected(size) - start_up).max(1e-6)).min(0.25);
        let is_affordable = |size: &Point| {
            let fewest =
                diagonal.names().filter_map(|name| size.get(name)).fold(f64::MAX, f64::min);
            share(size) >= (1.0 / fewest).max(1e-3)
        };
        let furthest = diagonal.last_where(position, 1.0, is_affordable);
        let size = diagonal.at(self.within_memory(diagonal, position, furthest, true));
        let shorten = |name| (name, diagonal.shortened(&size, name, share(&size)));
        let trials: Vec<_> = diagonal.names().map(shorten).collect();
        let least = self.runs.iter().map(|run| run.bytes).fold(f64::MAX, f64::min);
        let mut held = Vec::new();
        for (name, at) in trials {
            let (bytes, is_done) =
                match self.attempt(&at, start_up + SHORTENED.1 * self.allowance())? {
                    Trial::Done(run) => (run.bytes, true),
                    Trial::Stopped(bytes) => (bytes, false),
                    Trial::Failed(_) => continue,
                };
            held.push(((bytes - least).max(0.0) + NOISE_BYTES, is_done, name, at));
        }
        self.refit();
        held.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(match &held[..] {
            [lost, .., (kept, true, name, at)] if *kept > CLEARLY * lost.0 => {
                Some(((*name).to_owned(), at.clone()))
            }
            _ => None,
        })
    }
}
