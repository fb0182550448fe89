//! What each task takes over all the places that can run it, for ranks and bounds.

use std::collections::HashMap;

use ecost_units::{Error, Result};
use rayon::prelude::*;

use super::{Pool, Problem, Way};

/// What a task takes, over all the places that can run it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TaskStats {
    /// Its time on the mean node, done in the way that is fastest there.
    pub(crate) mean: f64,
    pub(crate) shortest: f64,
    pub(crate) least_wait: f64,
    /// The fewest core-seconds at speed 1.
    pub(crate) least_work: f64,
}

/// One pool, or the fastest of several that differ only in speed.
#[derive(Clone, Copy)]
struct PoolClass<'p> {
    pool: &'p Pool,
    nodes: f64,
    /// The sum of 1 / speed over the nodes.
    slowness: f64,
}

impl<'p> PoolClass<'p> {
    fn alone(pool: &'p Pool) -> Self {
        Self { pool, nodes: pool.alive.into(), slowness: f64::from(pool.alive) / pool.speed }
    }

    /// Joins the pools that take the same plain tasks, so that a thousand cost no more than one.
    fn joined(pools: &'p [Pool]) -> Vec<Self> {
        let (mut all, mut indices) = (Vec::<Self>::new(), HashMap::new());
        for (number, pool) in pools.iter().enumerate() {
            let speed_matters =
                pool.queued || pool.max_seconds.min(pool.max_node_seconds).is_finite();
            let hosts = pool.alive.min(pool.max_hosts);
            let key = (
                speed_matters.then_some(number),
                pool.cores,
                pool.memory,
                pool.disk,
                pool.gpus,
                hosts,
                pool.wait.to_bits(),
            );
            let (index, own) = (*indices.entry(key).or_insert(all.len()), Self::alone(pool));
            match all.get_mut(index) {
                Some(class) => {
                    class.pool = if pool.speed > class.pool.speed { pool } else { class.pool };
                    (class.nodes, class.slowness) =
                        (class.nodes + own.nodes, class.slowness + own.slowness);
                }
                None => all.push(own),
            }
        }
        all
    }
}

impl Problem<'_> {
    /// Counts the nodes that are left, and sees that each open task still fits somewhere.
    pub(crate) fn with_stats(mut self) -> Result<Self> {
        for pool in &mut self.pools {
            let free_from = &self.free_from[pool.nodes.clone()];
            pool.alive = free_from.iter().filter(|time| time.is_finite()).count() as u32;
        }
        let alone: Vec<_> = self.pools.iter().map(PoolClass::alone).collect();
        let joined = PoolClass::joined(&self.pools);
        let stats = |task: &usize| {
            self.stats(
                *task,
                if self.ways(*task).iter().all(Way::is_plain) { &joined } else { &alone },
            )
        };
        // Waking other threads takes longer than a small problem does.
        let found: Vec<_> = match self.open.len() * self.pools.len() > 1 << 20 {
            true => self.open.par_iter().map(stats).collect(),
            false => self.open.iter().map(stats).collect(),
        };
        self.stats = vec![TaskStats::default(); self.workflow.tasks.len()];
        for (&task, stats) in self.open.iter().zip(found) {
            self.stats[task] = stats.ok_or_else(|| self.fits_nowhere(task))?;
        }
        self.with_sets()
    }

    fn stats(&self, task: usize, pools: &[PoolClass<'_>]) -> Option<TaskStats> {
        let less = |a: f64, b: f64| if a < b { a } else { b };
        let [mut shortest, mut least_wait, mut least_work] = [f64::INFINITY; 3];
        let (mut total, mut nodes) = (0.0, 0.0);
        for class @ PoolClass { pool, .. } in pools {
            let mut fastest = f64::INFINITY;
            for way in self.ways(task) {
                let Some(run) = self.run(way, pool) else { continue };
                let cores = f64::from(run.cores) * f64::from(way.hosts);
                fastest = less(fastest, run.seconds);
                least_wait = less(least_wait, run.wait);
                least_work = less(least_work, run.seconds * pool.speed * cores);
            }
            if fastest.is_finite() {
                shortest = less(shortest, fastest);
                total += fastest * pool.speed * class.slowness;
                nodes += class.nodes;
            }
        }
        (nodes > 0.0).then(|| TaskStats { mean: total / nodes, shortest, least_wait, least_work })
    }

    fn fits_nowhere(&self, task: usize) -> Error {
        const MOST_LISTED: usize = 50;
        let line = |pool| format!("\n    {}: {}", self.pool_name(pool), self.misfits(task, pool));
        let mut lines: String = self.pools.iter().take(MOST_LISTED).map(line).collect();
        if self.pools.len() > MOST_LISTED {
            lines += &format!("\n    and {} more", self.pools.len() - MOST_LISTED);
        }
        self.workflow.tasks[task].blame(Error::new(
            format!("it fits on no resource{lines}"),
            "ask for less, or describe a resource that has what it needs",
        ))
    }
}
