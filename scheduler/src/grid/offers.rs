//! What the pools have to offer to a request.

use std::collections::HashMap;
use std::rc::Rc;

use ecost_units::{Bandwidth, Seconds};
use ecost_workflow::{Aggregate, Connector, GridKind, Resource};

use super::shape::{Leaf, Relation};
use crate::Problem;
use crate::problem::Pool;

/// How many tasks a pool's strength is judged on.
const SAMPLE: usize = 256;

pub(super) struct Offers<'o> {
    pub(super) problem: &'o Problem<'o>,
    /// By pool: the work of this workflow that one node gets through in a second.
    pub(super) strengths: Vec<f64>,
    /// By pool: a number that it shares with those that are alike.
    pub(super) classes: Vec<usize>,
    /// By the text of a leaf and its rank.
    supplies: HashMap<String, Rc<Supply>>,
}

/// The pools that suit one leaf.
pub(super) struct Supply {
    /// The best first.
    pub(super) pools: Vec<usize>,
    /// The same, parted into sets that may stand in the leaf together.
    pub(super) bags: Vec<Vec<usize>>,
    /// The most nodes that may, if that is certain.
    pub(super) most: Option<u32>,
    aggregate: Aggregate,
    /// Whether its nodes may have the default network between them, as most pairs have.
    admits_default: bool,
}

impl<'o> Offers<'o> {
    pub(super) fn new(problem: &'o Problem<'o>) -> Self {
        let mut known = HashMap::new();
        let class = |pool: &Pool| {
            let Resource { machine, cores, memory, os, arch, .. } =
                &problem.resources.resources[pool.resource];
            let unseen = known.len();
            *known.entry((machine, pool.speed.to_bits(), cores, memory, os, arch)).or_insert(unseen)
        };
        let classes = problem.pools.iter().map(class).collect();
        let strengths = problem.pools.iter().map(|pool| strength(problem, pool)).collect();
        Self { problem, strengths, classes, supplies: HashMap::new() }
    }

    pub(super) fn resource(&self, pool: usize) -> &'o Resource {
        &self.problem.resources.resources[self.problem.pools[pool].resource]
    }

    pub(super) fn zone(&self, pool: usize) -> usize {
        self.problem.pools[pool].zone
    }

    #[inline]
    fn network(&self, from_zone: usize, to_zone: usize) -> (Bandwidth, Seconds) {
        let route = self.problem.routes.between(from_zone, to_zone);
        (Bandwidth(route.bandwidth), Seconds(route.latency))
    }

    /// Whether it holds between a node of `a` and another of `b`.
    pub(super) fn holds(&self, relation: Relation, a: usize, b: usize) -> bool {
        let (bandwidth, latency) = self.network(self.zone(a), self.zone(b));
        match relation {
            Relation::Connected(connector) => connector.holds(bandwidth, latency),
            Relation::Clustered => {
                self.classes[a] == self.classes[b] && Connector::Close.holds(bandwidth, latency)
            }
        }
    }

    /// Whether a node of `a` and another of `b` may stand in the leaf together.
    #[inline]
    pub(super) fn go_together(&self, supply: &Supply, a: usize, b: usize) -> bool {
        if supply.aggregate.kind == GridKind::Cluster && self.classes[a] != self.classes[b] {
            return false;
        }
        let ((bandwidth, latency), default) =
            (self.network(self.zone(a), self.zone(b)), self.network(0, 0));
        match (bandwidth.0, latency.0) == (default.0.0, default.1.0) {
            true => supply.admits_default,
            false => supply.aggregate.admits_network(bandwidth, latency),
        }
    }

    /// How many of `free` nodes of `pool` may stand in the leaf together.
    pub(super) fn usable(&self, supply: &Supply, pool: usize, free: u32) -> u32 {
        if free <= 1 || self.go_together(supply, pool, pool) { free } else { 1 }
    }

    pub(super) fn supply(&mut self, leaf: &Leaf<'_>) -> Rc<Supply> {
        let key = format!("{} {:?}", leaf.aggregate, leaf.rank);
        if !self.supplies.contains_key(&key) {
            self.supplies.insert(key.clone(), Rc::new(self.find_supply(leaf)));
        }
        self.supplies[&key].clone()
    }

    fn find_supply(&self, &Leaf { aggregate, rank }: &Leaf<'_>) -> Supply {
        let alive = |pool: usize| self.problem.pools[pool].alive;
        let admitted = (0..self.classes.len())
            .filter(|pool| alive(*pool) > 0 && aggregate.admits(self.resource(*pool)));
        let ranked = |pool: usize| {
            (rank.map_or(0.0, |rank| rank.of(&[(self.resource(pool), aggregate.most)])), pool)
        };
        let mut pools: Vec<_> = admitted.map(ranked).collect();
        pools.sort_by(|a, b| {
            b.0.total_cmp(&a.0).then(self.strengths[b.1].total_cmp(&self.strengths[a.1]))
        });
        let (pools, (bandwidth, latency)) =
            (pools.into_iter().map(|(_, pool)| pool).collect(), self.network(0, 0));
        let admits_default = aggregate.admits_network(bandwidth, latency);
        let mut supply = Supply {
            pools,
            bags: Vec::new(),
            most: None,
            aggregate: aggregate.clone(),
            admits_default,
        };
        // For each bag, its pools and one of them for each zone.
        let mut bags: Vec<(Vec<usize>, Vec<usize>)> = Vec::new();
        for &pool in &supply.pools {
            let takes = |(_, zones): &(_, Vec<usize>)| {
                zones.iter().all(|other| self.go_together(&supply, pool, *other))
            };
            let index = bags.iter().position(takes).unwrap_or(bags.len());
            bags.extend((index == bags.len()).then(Default::default));
            let (bag, zones) = &mut bags[index];
            bag.push(pool);
            zones.extend(
                zones.iter().all(|other| self.zone(*other) != self.zone(pool)).then_some(pool),
            );
        }
        let nodes = |bag: &Vec<usize>| {
            bag.iter().map(|pool| self.usable(&supply, *pool, alive(*pool))).sum::<u32>()
        };
        let largest = bags.iter().map(|(bag, _)| nodes(bag)).max().unwrap_or(0);
        // Where a pool would suit two bags, another parting might have a larger one.
        let straddles = |index: usize| {
            let mut others = bags[..index].iter().flat_map(|(_, zones)| zones);
            others.any(|other| {
                bags[index].1.iter().any(|own| self.go_together(&supply, *own, *other))
            })
        };
        supply.most =
            (largest < aggregate.least && !(0..bags.len()).any(straddles)).then_some(largest);
        supply.bags = bags.into_iter().map(|(bag, _)| bag).collect();
        supply
    }
}

fn strength(problem: &Problem<'_>, pool: &Pool) -> f64 {
    let sample = problem.open.iter().step_by(problem.open.len().div_ceil(SAMPLE).max(1));
    let rate = |task: &usize| {
        let rates = problem.ways(*task).iter().filter_map(|way| {
            let run = problem.run(way, pool)?;
            let side_by_side = f64::from(pool.lanes() / run.cores) / f64::from(way.hosts);
            let work = side_by_side * (problem.stats[*task].mean + 1e-9);
            Some(work / (run.seconds + run.wait + 1e-9))
        });
        rates.fold(0.0, f64::max)
    };
    sample.map(rate).sum()
}
