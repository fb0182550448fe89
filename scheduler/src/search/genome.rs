//! The choices behind a plan, in a form that a search can change.

use std::collections::HashMap;

use rand::Rng;

use super::Random;
use crate::problem::{Booking, Pool, Problem};
use crate::rank;
use crate::simulator::{Stuck, Timeline};

/// An order of tasks, parents first, with a place for those that have one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Genome(pub(crate) Vec<Gene>);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Gene {
    pub(crate) task: usize,
    /// Without one, the task goes where it ends first.
    pub(crate) place: Option<Place>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(crate) way: usize,
    pub(crate) pool: usize,
    /// Without one, the hosts are those of the pool that have room first.
    pub(crate) node: Option<usize>,
}

impl Place {
    pub(crate) fn of(problem: &Problem<'_>, booking: &Booking) -> Self {
        let node = booking.others.is_empty().then_some(booking.node);
        Self { way: booking.way, pool: problem.pool_of[booking.node], node }
    }

    /// A way and a pool that suit `task`, if a few draws find them.
    pub(crate) fn random(problem: &Problem<'_>, task: usize, random: &mut Random) -> Option<Self> {
        Self::random_among(problem, task, &problem.pools, random)
    }

    /// The same with one of `pools`.
    pub(crate) fn random_among(
        problem: &Problem<'_>,
        task: usize,
        pools: &[Pool],
        random: &mut Random,
    ) -> Option<Self> {
        let ways = problem.ways(task);
        let draws = (0..8)
            .map(|_| (random.random_range(0..ways.len()), random.random_range(0..pools.len())));
        let mut fitting =
            draws.filter(|(way, pool)| problem.run(&ways[*way], &pools[*pool]).is_some());
        let (way, pool) = fitting.next()?;
        Some(Self { way, pool: problem.pool_of[pools[pool].nodes.start], node: None })
    }
}

impl Genome {
    /// The open tasks in HEFT's order, with no places.
    pub(crate) fn by_rank(problem: &Problem<'_>) -> Self {
        let order = rank::by_falling(problem, &rank::upward_ranks(problem, 1.0));
        Self(order.into_iter().map(|task| Gene { task, place: None }).collect())
    }

    /// The choices that `timeline` made, in the order of their start.
    pub(crate) fn of(timeline: &Timeline<'_>) -> Self {
        Self::placed(timeline, &timeline.by_start())
    }

    /// The places that `timeline` gave to the tasks in `order`.
    pub(crate) fn placed(timeline: &Timeline<'_>, order: &[usize]) -> Self {
        let place = |task: usize| Some(Place::of(timeline.problem, &timeline.bookings[task]));
        Self(order.iter().map(|&task| Gene { task, place: place(task) }).collect())
    }

    /// The same choices of way and pool, with the nodes left open.
    pub(crate) fn loosened(mut self) -> Self {
        self.0.iter_mut().flat_map(|gene| &mut gene.place).for_each(|place| place.node = None);
        self
    }

    /// Books the tasks, none before `now`.
    pub(crate) fn book(&self, timeline: &mut Timeline<'_>, now: f64) -> Result<(), Stuck> {
        let problem = timeline.problem;
        let members = if problem.sets().is_empty() { &[][..] } else { &self.0 };
        let members = members.iter().filter(|gene| !problem.set_of(gene.task).is_empty());
        let of_members: HashMap<usize, (usize, usize)> = members
            .filter_map(|gene| gene.place.map(|place| (gene.task, (place.way, place.pool))))
            .collect();
        for gene in &self.0 {
            timeline.take_up(gene.task, now);
            if !problem.set_of(gene.task).is_empty() {
                let placed = timeline.window_at(&|task| of_members.get(&task).copied());
                timeline.book(placed.or_else(|_| timeline.soonest())?);
                continue;
            }
            let placed = gene.place.and_then(|place| match place.node {
                Some(node) => timeline.on(place.way, node, &[]).ok(),
                None => timeline.within(place.way, &problem.pools[place.pool]).ok(),
            });
            timeline.book(placed.map_or_else(|| timeline.soonest(), Ok)?);
        }
        Ok(())
    }

    pub(crate) fn timeline<'p>(&self, problem: &'p Problem<'p>) -> Result<Timeline<'p>, Stuck> {
        let mut timeline = Timeline::new(problem);
        self.book(&mut timeline, 0.0).map(|()| timeline)
    }
}

/// Moves the gene at `from` to a random position between its task's parents and its children.
pub(crate) fn shift<G>(
    genes: &mut [G],
    task_of: impl Fn(&G) -> usize,
    problem: &Problem<'_>,
    from: usize,
    random: &mut Random,
) {
    let task = task_of(&genes[from]);
    let among = |edges: &[ecost_workflow::Edge], gene: &G| {
        edges.binary_search_by_key(&task_of(gene), |edge| edge.task).is_ok()
    };
    let parent = genes[..from].iter().rposition(|gene| among(problem.parents(task), gene));
    let child = genes[from..].iter().position(|gene| among(&problem.children[task], gene));
    let to =
        random.random_range(parent.map_or(0, |p| p + 1)..child.map_or(genes.len(), |c| from + c));
    if to < from { genes[to..=from].rotate_right(1) } else { genes[from..=to].rotate_left(1) }
}
