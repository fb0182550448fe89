//! Planning again, part of the way through a run.

use ecost_units::{Error, Result};

use super::{Booking, Problem};

/// How a run stands. Times are seconds from now, and resources and tasks are indices.
#[derive(Clone, Debug, Default)]
pub struct State {
    /// The tasks that have finished or are running.
    pub started: Vec<Started>,
    /// Resources that take no task before the given time.
    pub busy: Vec<(usize, f64)>,
    /// Resources, or single nodes of them, that take no more tasks.
    pub lost: Vec<(usize, Option<u32>)>,
    /// The nodes that have an instance, each with the seconds since its launch.
    pub rented: Vec<(usize, u32, f64)>,
}

/// A task that is not to be planned again. Its outputs are on its first host.
#[derive(Clone, Debug, Default)]
pub struct Started {
    /// The task.
    pub task: usize,
    /// Its resource.
    pub resource: usize,
    /// Its nodes within the resource; node 0 if empty.
    pub hosts: Vec<u32>,
    /// When it started.
    pub start: f64,
    /// When it ended or, if that is above 0, is expected to.
    pub end: f64,
}

impl Problem<'_> {
    /// The problem of placing the tasks that have not started.
    pub fn resumed(&self, state: &State) -> Result<Self> {
        let mut problem = self.clone();
        for (resource, node, age) in &state.rented {
            let node = self.nodes(*resource, Some(*node))?.start;
            problem.free_from[node] = (self.free_from[node] - age).max(0.0);
            problem.ages.insert(node, *age);
        }
        let busy = state.busy.iter().map(|(resource, until)| (*resource, None, *until));
        let lost = state.lost.iter().map(|(resource, node)| (*resource, *node, f64::INFINITY));
        for (resource, node, until) in busy.chain(lost) {
            for free_from in &mut problem.free_from[self.nodes(resource, node)?] {
                *free_from = free_from.max(until);
            }
        }
        let mut is_started = vec![false; self.workflow.tasks.len()];
        for started in &state.started {
            let seen = is_started.get_mut(started.task).ok_or_else(|| stale("task"))?;
            if !std::mem::replace(seen, true) {
                problem.started.push((started.task, self.booking(started)?));
            }
        }
        problem.open.retain(|task| !is_started[*task]);
        problem.with_stats()
    }

    fn nodes(&self, resource: usize, node: Option<u32>) -> Result<std::ops::Range<usize>> {
        let described = self.resources.resources.get(resource).ok_or_else(|| stale("resource"))?;
        let origin = self.pools[self.pools.partition_point(|pool| pool.resource < resource)].origin;
        match node {
            None => Ok(origin..origin + described.node_count() as usize),
            Some(node) if node >= described.node_count() => Err(stale("node")),
            Some(node) => Ok(origin + node as usize..origin + node as usize + 1),
        }
    }

    fn booking(&self, started: &Started) -> Result<Booking> {
        let node = |host: &u32| Ok(self.nodes(started.resource, Some(*host))?.start);
        let first = node(started.hosts.first().unwrap_or(&0))?;
        let (pool, ways) = (&self.pools[self.pool_of[first]], self.ways(started.task));
        let as_wide = |way: &usize| ways[*way].hosts as usize == started.hosts.len().max(1);
        let way = (0..ways.len()).find(as_wide).unwrap_or(0);
        Ok(Booking {
            way,
            node: first,
            others: started.hosts.iter().skip(1).map(node).collect::<Result<_>>()?,
            start: started.start.min(started.end),
            end: started.end,
            run: self.run(&ways[way], pool).unwrap_or_default(),
            partners: Vec::new(),
        })
    }
}

fn stale(what: &str) -> Error {
    let cause = format!("the state of the run names a {what} that does not exist");
    Error::new(cause, "start the run afresh")
}
