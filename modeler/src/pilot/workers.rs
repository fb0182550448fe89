//! Strong scaling: the same size with each count of threads or ranks.

use ecost_units::{Point, Result};

use super::{Study, Timed, joined};

/// The part of the budget that is kept for it.
pub(super) const SHARE: f64 = 0.35;

impl Study<'_> {
    /// Runs the other counts at the largest size that the rest of the budget pays for. In the short
    /// runs that they have had, start-up hides how the work is shared.
    pub(super) fn compare_workers(&mut self) -> Result<()> {
        let Some(name) = self.goal.workers else { return Ok(()) };
        let count = |at: &Point| at.get(name).unwrap_or(1.0);
        let others = |run: &Timed| -> Vec<Point> {
            let all = self.goal.listed.iter().map(|listed| joined(&run.at, listed));
            let is_alike = |at: &Point| at.clone().with(name, count(&run.at)) == run.at;
            all.filter(|at| *at != run.at && is_alike(at)).collect()
        };
        let cost = |run: &Timed| -> f64 {
            others(run).iter().map(|at| run.seconds * (count(&run.at) / count(at)).max(1.0)).sum()
        };
        let own = self.runs.iter().filter(|run| count(&run.at) == count(&self.top));
        let affordable = own.filter(|run| cost(run) < self.left_of_budget());
        let longest = affordable.max_by(|a, b| a.seconds.total_cmp(&b.seconds));
        for at in longest.map(others).unwrap_or_default() {
            self.run(&at, self.left_of_budget())?;
        }
        Ok(())
    }
}
