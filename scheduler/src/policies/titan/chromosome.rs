//! TITAN's coding of a schedule in two dimensions: an order of tasks, and a set of hosts for each.

use std::collections::BTreeSet;
use std::rc::Rc;

use rand::Rng;
use rand::seq::IteratorRandom;

use crate::problem::{Booking, Pool, Problem};
use crate::search::Random;
use crate::search::genome::{Place, shift};
use crate::simulator::Timeline;

/// Genes in the order of their booking, parents first.
#[derive(Clone, Default)]
pub(crate) struct Chromosome(pub(crate) Vec<Gene>);

#[derive(Clone, PartialEq)]
pub(crate) struct Gene {
    pub(crate) task: usize,
    pub(super) way: usize,
    /// Nodes of one pool, as many as the way has, in increasing order. The first holds the task's files.
    pub(super) hosts: Rc<[usize]>,
}

impl Gene {
    pub(super) fn of(task: usize, booking: &Booking) -> Self {
        Self { task, way: booking.way, hosts: booking.hosts().collect() }
    }

    fn pool<'p>(&self, problem: &'p Problem<'_>) -> &'p Pool {
        &problem.pools[problem.pool_of[self.hosts[0]]]
    }

    /// Takes `way` in `pool`, if it fits there. Its hosts are those of `wanted` that are in the pool,
    /// then those that it has, and then the next of the pool, so that the first stays first.
    fn move_to(&mut self, problem: &Problem<'_>, way: usize, pool: &Pool, wanted: &[usize]) {
        let ways = problem.ways(self.task);
        let Some(fitting) = ways.get(way).filter(|way| problem.run(way, pool).is_some()) else {
            return;
        };
        let named = wanted.iter().chain(&*self.hosts).copied().filter(|n| pool.nodes.contains(n));
        let first = named.clone().next().unwrap_or(pool.nodes.start);
        let mut nodes = named.chain(first..pool.nodes.end).chain(pool.nodes.start..first);
        let mut hosts = BTreeSet::new();
        nodes.find(|node| hosts.insert(*node) && hosts.len() == fitting.hosts as usize);
        (self.way, self.hosts) = (way, hosts.into_iter().collect());
    }

    /// Takes the next wider or narrower way.
    fn resize(&mut self, problem: &Problem<'_>, step: isize) {
        self.move_to(problem, self.way.wrapping_add_signed(step), self.pool(problem), &[]);
    }

    /// If it has just one of two nodes of a pool, takes the other instead.
    fn exchange(&mut self, a: usize, b: usize) {
        if self.hosts.contains(&a) != self.hosts.contains(&b) {
            let (own, pair) = (self.hosts.iter().copied().collect(), BTreeSet::from([a, b]));
            self.hosts = pair.symmetric_difference(&own).copied().collect();
        }
    }
}

impl Chromosome {
    /// The places that `timeline` gave to the tasks in `order`.
    pub(crate) fn of(timeline: &Timeline<'_>, order: &[usize]) -> Self {
        Self(order.iter().map(|task| Gene::of(*task, &timeline.bookings[*task])).collect())
    }

    /// Its head up to a random cut, then the other tasks in the order and on the hosts of `other`.
    pub(super) fn crossed(&self, other: &Self, random: &mut Random) -> Self {
        let mut child = self.0[..random.random_range(0..=self.0.len())].to_vec();
        let mut head: Vec<usize> = child.iter().map(|gene| gene.task).collect();
        head.sort_unstable();
        child
            .extend(other.0.iter().filter(|gene| head.binary_search(&gene.task).is_err()).cloned());
        Self(child)
    }

    /// Changes the order, a width or some hosts. `pools` says where a task may go.
    pub(super) fn mutate<'p>(
        &mut self,
        problem: &'p Problem<'_>,
        pools: impl Fn(usize) -> &'p [Pool],
        random: &mut Random,
    ) {
        let index = random.random_range(0..self.0.len());
        let Gene { task, way, .. } = self.0[index];
        let group = |task: usize| problem.workflow.tasks[task].group;
        let step = if random.random() { 1 } else { -1 };
        match random.random_range(0..12) {
            0 => {
                if let Some(place) = Place::random_among(problem, task, pools(task), random) {
                    self.0[index].move_to(problem, place.way, &problem.pools[place.pool], &[]);
                }
            }
            1..4 => self.0[index].resize(problem, step),
            4 => {
                let own = self.0.iter_mut().filter(|gene| group(gene.task) == group(task));
                own.for_each(|gene| gene.resize(problem, step));
            }
            5..7 => self.gather(problem, group(task), step > 0, random),
            7..10 => shift(&mut self.0, |gene| gene.task, problem, index, random),
            // One host for another, in this task alone or in all that follow it too.
            10 => {
                let gene = &self.0[index];
                let own = gene.hosts[random.random_range(0..gene.hosts.len())];
                let other = random.random_range(gene.pool(problem).nodes.clone());
                let end = if step > 0 { self.0.len() } else { index + 1 };
                self.0[index..end].iter_mut().for_each(|gene| gene.exchange(own, other));
            }
            // The hosts of a parent or a child, so that their data need not move.
            _ => {
                let edges = if step > 0 { &problem.children[task] } else { problem.parents(task) };
                let is_relative =
                    |gene: &&Gene| edges.binary_search_by_key(&gene.task, |e| e.task).is_ok();
                let Some(other) = self.0.iter().filter(is_relative).choose(random) else { return };
                let (pool, hosts) = (other.pool(problem), other.hosts.clone());
                if pools(task).iter().any(|allowed| allowed.nodes == pool.nodes) {
                    self.0[index].move_to(problem, way, pool, &hosts);
                }
            }
        }
    }

    /// Moves a sub-workflow's tasks past a random position: `forward` with their ancestors, or back
    /// with their descendants. One task alone rarely decides a deadline.
    fn gather(&mut self, problem: &Problem<'_>, group: usize, forward: bool, random: &mut Random) {
        let cut = random.random_range(0..=self.0.len());
        let part = if forward { &mut self.0[cut..] } else { &mut self.0[..cut] };
        let mut moved = BTreeSet::new();
        for step in 0..part.len() {
            let task = part[if forward { part.len() - 1 - step } else { step }].task;
            let bound = if forward { &problem.children[task][..] } else { problem.parents(task) };
            if problem.workflow.tasks[task].group == group
                || bound.iter().any(|e| moved.contains(&e.task))
            {
                moved.insert(task);
            }
        }
        part.sort_by_key(|gene| moved.contains(&gene.task) != forward);
    }
}

#[cfg(test)]
mod tests {
    use ecost_workflow::{Resources, Workflow};
    use rand::SeedableRng;

    use super::*;
    use crate::PlainSeconds;
    use crate::search::genome::Genome;

    #[test]
    fn children_are_legal_schedules_and_reach_every_set_of_hosts() {
        let workflow = Workflow::parse(
            "task = [{name = 'a', foreach = {i = '1..3'}, group = '{i}', hosts = '1..3'},
                     {name = 'b', after = ['a'], hosts = 2, resources = ['x']}, {name = 'c', after = ['b']}]",
        );
        let resources = "resource = [{name = 'x', nodes = 4}, {name = 'y', nodes = 2}]";
        let (workflow, resources) = (workflow.unwrap(), Resources::parse(resources).unwrap());
        let problem = &Problem::new(&workflow, &resources, &PlainSeconds).unwrap();
        let timeline = Genome::by_rank(problem).timeline(problem).unwrap();
        let mut pair = [(); 2].map(|()| Chromosome::of(&timeline, &timeline.order));
        let (random, mut hosts_of_b) = (&mut Random::seed_from_u64(0), BTreeSet::new());
        for round in 0..5000 {
            let mut child = pair[0].crossed(&pair[1], random);
            assert!(child.0.iter().all(|gene| pair.iter().any(|parent| parent.0.contains(gene))));
            child.mutate(problem, |_| &problem.pools, random);
            let mut placed = BTreeSet::new();
            for gene @ Gene { task, way, hosts } in &child.0 {
                let is_ready = problem.parents(*task).iter().all(|e| placed.contains(&e.task));
                assert!(is_ready && placed.insert(*task));
                let (way, pool) = (&problem.ways(*task)[*way], gene.pool(problem));
                let distinct: BTreeSet<_> =
                    hosts.iter().filter(|n| pool.nodes.contains(n)).collect();
                assert_eq!([distinct.len(), hosts.len()], [way.hosts as usize; 2]);
                assert!(problem.run(way, pool).is_some());
                hosts_of_b.extend((*task == 3).then(|| hosts.clone()));
            }
            assert_eq!(placed.len(), 5);
            pair[round % 2] = child;
        }
        assert_eq!(hosts_of_b.len(), 6);
    }
}
