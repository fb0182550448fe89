//! A workflow and resources in the form that policies read.

mod booking;
mod fleet;
mod network;
mod pools;
mod state;
mod stats;
mod together;
mod ways;

use std::collections::HashMap;
use std::sync::Arc;

use ecost_units::Result;
use ecost_workflow::{Edge, Resources, Workflow};

use crate::Costs;
pub(crate) use booking::Booking;
pub(crate) use network::Routes;
pub(crate) use pools::Pool;
pub use state::{Started, State};
pub(crate) use stats::TaskStats;
use together::Together;
use ways::Ways;
pub(crate) use ways::{Run, Way};

/// The search for a common window takes about as long as this many searches for its members alone.
const WINDOW_PASSES: usize = 20;

/// What is to be planned.
#[derive(Clone)]
pub struct Problem<'a> {
    pub(crate) workflow: &'a Workflow,
    pub(crate) resources: &'a Resources,
    pub(crate) costs: &'a dyn Costs,
    pub(crate) pools: Vec<Pool>,
    /// The pool of each node.
    pub(crate) pool_of: Vec<usize>,
    /// When each node comes free; never, if it is lost.
    pub(crate) free_from: Vec<f64>,
    pub(crate) routes: Arc<Routes>,
    ways: Arc<Ways>,
    together: Arc<Together>,
    /// The edges of [`Self::parents`], seen from the parent: `task` is the child.
    pub(crate) children: Arc<Vec<Vec<Edge>>>,
    /// The tasks still to be placed, parents first.
    pub(crate) open: Vec<usize>,
    /// The tasks that have started already.
    pub(crate) started: Vec<(usize, Booking)>,
    pub(crate) stats: Vec<TaskStats>,
    /// The seconds since their launch of the instances that run already, by node.
    pub(crate) ages: HashMap<usize, f64>,
    /// Whether the instances that it may rent have been chosen.
    pub(crate) has_fleet: bool,
}

impl<'a> Problem<'a> {
    /// Looks up the costs. A task that fits nowhere is an error that says what each resource lacks.
    pub fn new(
        workflow: &'a Workflow,
        resources: &'a Resources,
        costs: &'a dyn Costs,
    ) -> Result<Self> {
        Self::without_stats(workflow, resources, costs)?.with_stats()
    }

    pub(crate) fn without_stats(
        workflow: &'a Workflow,
        resources: &'a Resources,
        costs: &'a dyn Costs,
    ) -> Result<Self> {
        resources.validate()?;
        let routes = Routes::new(resources);
        let pools = pools::of(resources, &routes);
        let pool_of: Vec<usize> =
            pools.iter().enumerate().flat_map(|(i, p)| p.nodes.clone().map(move |_| i)).collect();
        let mut problem = Self {
            workflow,
            resources,
            costs,
            ways: Arc::new(Ways::new(workflow, resources, &pools, costs)?),
            free_from: pool_of.iter().map(|pool| pools[*pool].opens).collect(),
            pools,
            pool_of,
            routes: Arc::new(routes),
            together: Arc::default(),
            children: Arc::default(),
            open: workflow.order()?,
            started: Vec::new(),
            stats: Vec::new(),
            ages: HashMap::new(),
            has_fleet: false,
        };
        problem.children = Arc::new(problem.find_children());
        Ok(problem)
    }

    fn find_children(&self) -> Vec<Vec<Edge>> {
        let mut children = vec![Vec::new(); self.workflow.tasks.len()];
        for task in 0..children.len() {
            for edge in self.parents(task) {
                children[edge.task].push(Edge { task, ..*edge });
            }
        }
        children
    }

    pub(crate) fn pool_name(&self, pool: &Pool) -> String {
        let name = &self.resources.resources[pool.resource].name;
        pool.slot.map_or_else(|| name.clone(), |slot| format!("{name} slot {slot}"))
    }

    /// When the task's sub-workflow is submitted.
    pub(crate) fn arrival(&self, task: usize) -> f64 {
        let group = self.workflow.groups.get(self.workflow.tasks[task].group);
        group.map_or(0.0, |group| group.arrival.0)
    }

    /// The seconds that `bytes` take from one node to another.
    pub(crate) fn transfer(&self, from: usize, to: usize, bytes: f64) -> f64 {
        let zone = |node: usize| self.pools[self.pool_of[node]].zone;
        if from == to { 0.0 } else { self.routes.between(zone(from), zone(to)).seconds(bytes) }
    }

    /// The steps that it takes to try every task everywhere once. Work budgets count in these.
    pub(crate) fn pass_work(&self) -> f64 {
        let all = self.open.iter().map(|task| self.work_of(*task));
        all.sum::<f64>() + self.workflow.tasks.len() as f64
    }

    /// The steps that it takes to try one task everywhere.
    pub(crate) fn work_of(&self, task: usize) -> f64 {
        let ways = self.ways(task).iter().map(|way| if way.hosts > 1 { 6 } else { 1 });
        let tries = ways.sum::<usize>() * self.pool_of.len();
        let alone = 8 + tries + self.parents(task).len() * self.routes.zones();
        (if self.set_of(task).is_empty() { alone } else { WINDOW_PASSES * alone }) as f64
    }

    /// The core-seconds at speed 1 that all nodes offer in a second.
    pub(crate) fn capacity(&self) -> f64 {
        self.pools.iter().map(|p| p.speed * f64::from(p.lanes()) * f64::from(p.alive)).sum()
    }
}
