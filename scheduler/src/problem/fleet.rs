//! Which instances a plan may rent, and for which tasks.

use ecost_units::Result;

use super::{Pool, Problem};

impl<'a> Problem<'a> {
    /// The pools that have instances on offer, by index.
    pub(crate) fn clouds(&self) -> impl Iterator<Item = usize> + use<'_, 'a> {
        let is_rented = |pool: &Pool| pool.billing.is_some() && pool.alive > 0;
        (0..self.pools.len()).filter(move |index| is_rented(&self.pools[*index]))
    }

    /// The same with at most `most(pool)` instances of each type, those that run already first.
    pub(crate) fn with_fleet(&self, most: impl Fn(usize) -> u32) -> Result<Self> {
        let mut problem = Self { has_fleet: true, ..self.clone() };
        for pool in self.clouds() {
            let mut nodes = Vec::from_iter(self.pools[pool].nodes.clone());
            nodes.sort_by_key(|node| {
                (self.free_from[*node].is_infinite(), !self.ages.contains_key(node))
            });
            for node in nodes.into_iter().skip(most(pool) as usize) {
                problem.free_from[node] = f64::INFINITY;
            }
        }
        problem.with_stats()
    }

    /// Whether a task can run without the cloud.
    pub(crate) fn fits_at_home(&self, task: usize) -> bool {
        let mut own = self.pools.iter().filter(|pool| pool.billing.is_none());
        own.any(|pool| self.ways(task).iter().any(|way| self.run(way, pool).is_some()))
    }
}
