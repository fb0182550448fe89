//! Nodes for some of a request's slots, and how good they are.

use std::cmp::Ordering;
use std::rc::Rc;

use ecost_workflow::Rank;

use super::offers::{Offers, Supply};
use super::shape::{Relation, Shape};

/// How many of the best selections are weighed against each other by the plans that they allow.
pub(super) const FINALISTS: usize = 16;

/// Pools, each once, with numbers of their nodes.
pub(super) type Nodes = Vec<(usize, u32)>;

#[derive(Clone)]
pub(super) struct Selection {
    /// By slot.
    pub(super) taken: Vec<Nodes>,
    /// By pool: the nodes that no slot has.
    pub(super) free: Vec<u32>,
}

pub(super) fn count(nodes: &[(usize, u32)]) -> u32 {
    nodes.iter().map(|(_, count)| count).sum()
}

impl Selection {
    /// Gives `slot` these nodes in place of those that it has.
    pub(super) fn set(&mut self, slot: usize, nodes: Nodes) {
        self.taken[slot].iter().for_each(|(pool, count)| self.free[*pool] += count);
        nodes.iter().for_each(|(pool, count)| self.free[*pool] -= count);
        self.taken[slot] = nodes;
    }
}

/// What selections are compared by, in this order.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) struct Merit {
    pub(super) runs_every_task: bool,
    /// The filled slots, if the request has a rank, which would otherwise keep only the best member.
    pub(super) slots: usize,
    pub(super) rank: Option<f64>,
}

pub(super) struct Search<'s> {
    pub(super) offers: &'s Offers<'s>,
    pub(super) shape: &'s Shape<'s>,
    /// By leaf.
    pub(super) supplies: &'s [Rc<Supply>],
    /// The steps that are left.
    pub(super) steps: usize,
    /// The selections of the highest merit so far.
    pub(super) found: Vec<(Merit, Selection)>,
}

impl<'s> Search<'s> {
    pub(super) fn empty(&self) -> Selection {
        let free = self.offers.problem.pools.iter().map(|pool| pool.alive).collect();
        Selection { taken: vec![Vec::new(); self.shape.slots.len()], free }
    }

    /// Takes steps from the budget, and says whether any are left.
    pub(super) fn spend(&mut self, steps: usize) -> bool {
        self.steps = self.steps.saturating_sub(steps);
        self.steps > 0
    }

    pub(super) fn supply(&self, slot: usize) -> &'s Supply {
        &self.supplies[self.shape.slots[slot].leaf]
    }

    /// The relations that a node of `slot` must have, each with a pool that stands for all of its
    /// zone and class.
    pub(super) fn bonds(&mut self, selection: &Selection, slot: usize) -> Vec<(Relation, usize)> {
        let (mut bonds, offers) = (Vec::new(), self.offers);
        for (other, nodes) in selection.taken.iter().enumerate().filter(|_| self.shape.is_related) {
            if let Some(relation) = nodes.first().and_then(|_| self.shape.relation(slot, other)) {
                bonds.extend(nodes.iter().map(|(pool, _)| (relation, *pool)));
            }
        }
        self.spend(selection.taken.len() + 8 * bonds.len());
        let key = |&(relation, pool): &(Relation, usize)| match relation {
            Relation::Connected(connector) => (Some(connector as u8), offers.zone(pool), 0),
            Relation::Clustered => (None, offers.zone(pool), offers.classes[pool]),
        };
        bonds.sort_unstable_by_key(key);
        bonds.dedup_by_key(|bond| key(bond));
        bonds
    }

    pub(super) fn keeps(&mut self, bonds: &[(Relation, usize)], pool: usize) -> bool {
        let broken =
            bonds.iter().position(|(relation, other)| !self.offers.holds(*relation, pool, *other));
        self.spend(1 + broken.unwrap_or(bonds.len()));
        broken.is_none()
    }

    /// The nodes of `slot` with as many more as it may have, the best first.
    pub(super) fn grown(&mut self, selection: &Selection, slot: usize) -> Nodes {
        let (offers, supply, mut nodes) =
            (self.offers, self.supply(slot), selection.taken[slot].clone());
        let mut room = self.shape.aggregate(slot).most - count(&nodes);
        let bonds = if room > 0 { self.bonds(selection, slot) } else { return nodes };
        for &pool in supply.pools.iter().filter(|pool| selection.free[**pool] > 0) {
            let clash =
                nodes.iter().position(|(member, _)| !offers.go_together(supply, pool, *member));
            self.spend(1 + clash.unwrap_or(nodes.len()));
            if clash.is_none() && self.keeps(&bonds, pool) {
                let more = offers.usable(supply, pool, selection.free[pool]).min(room);
                match nodes.iter_mut().find(|(member, _)| *member == pool) {
                    Some((_, count)) => *count += more,
                    None => nodes.push((pool, more)),
                }
                room -= more;
            }
            if room == 0 {
                break;
            }
        }
        nodes
    }

    pub(super) fn rank<'n>(
        &self,
        rank: &Rank,
        nodes: impl IntoIterator<Item = &'n (usize, u32)>,
    ) -> f64 {
        let described =
            nodes.into_iter().map(|(pool, count)| (self.offers.resource(*pool), *count));
        rank.of(&described.collect::<Vec<_>>())
    }

    pub(super) fn strength<'n>(&self, nodes: impl IntoIterator<Item = &'n (usize, u32)>) -> f64 {
        nodes
            .into_iter()
            .map(|(pool, count)| self.offers.strengths[*pool] * f64::from(*count))
            .sum()
    }

    /// The fewest nodes of `pool` that `task` runs on.
    pub(super) fn narrowest(&self, task: usize, pool: usize) -> Option<u32> {
        let problem = self.offers.problem;
        let fitting = problem
            .ways(task)
            .iter()
            .filter(|way| problem.run(way, &problem.pools[pool]).is_some());
        fitting.map(|way| way.hosts).min()
    }

    /// The nodes that all the slots have, by pool.
    pub(super) fn totals(&self, selection: &Selection) -> Nodes {
        let taken = self
            .offers
            .problem
            .pools
            .iter()
            .zip(&selection.free)
            .map(|(pool, free)| pool.alive - free);
        taken.enumerate().filter(|(_, count)| *count > 0).collect()
    }

    pub(super) fn runs(&self, task: usize, nodes: &[(usize, u32)]) -> bool {
        nodes
            .iter()
            .any(|(pool, count)| self.narrowest(task, *pool).is_some_and(|hosts| hosts <= *count))
    }

    /// The merit that `selection` has if it runs every task. Each ranking function counts by its
    /// mean over the occurrences of its aggregate.
    pub(super) fn promise(&self, selection: &Selection) -> Merit {
        let mean = |(rank, occurrences): &(&Rank, Vec<std::ops::Range<usize>>)| {
            let filled =
                occurrences.iter().filter(|slots| !selection.taken[slots.start].is_empty());
            let ranks: Vec<f64> = filled
                .map(|slots| self.rank(rank, selection.taken[slots.clone()].iter().flatten()))
                .collect();
            ranks.iter().sum::<f64>() / ranks.len() as f64
        };
        // Rounding must not break a tie.
        let rank = self
            .shape
            .ranks
            .iter()
            .map(mean)
            .reduce(|a, b| a + b)
            .map(|sum| ecost_units::significant(sum, 12));
        let slots =
            selection.taken.iter().filter(|nodes| rank.is_some() && !nodes.is_empty()).count();
        Merit { runs_every_task: true, slots, rank }
    }

    /// Keeps `selection` if none is better, and says whether it runs every task.
    pub(super) fn record(&mut self, selection: &Selection) -> bool {
        let (open, totals) = (&self.offers.problem.open, self.totals(selection));
        let runs_every_task = open.iter().all(|task| self.runs(*task, &totals));
        let merit = Merit { runs_every_task, ..self.promise(selection) };
        self.spend(open.len() + selection.free.len());
        match self.found.first().and_then(|(best, _)| merit.partial_cmp(best)) {
            Some(Ordering::Less) => {}
            Some(Ordering::Equal) if self.found.len() > 2 * FINALISTS => {}
            Some(Ordering::Equal) => self.found.push((merit, selection.clone())),
            _ => self.found = vec![(merit, selection.clone())],
        }
        runs_every_task
    }

    /// The best selections with their rank, the strongest first.
    pub(super) fn finalists(&self) -> Vec<(&Selection, Option<f64>)> {
        let mut all: Vec<_> =
            self.found.iter().map(|(merit, selection)| (selection, merit.rank)).collect();
        let strength = |selection: &Selection| self.strength(&self.totals(selection));
        // The bits of numbers that are not negative sort as the numbers do.
        all.sort_by_cached_key(|(selection, _)| std::cmp::Reverse(strength(selection).to_bits()));
        all.truncate(FINALISTS);
        all
    }
}
