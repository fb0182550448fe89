//! Selection among a few resources: every number of nodes of every pool, for every slot.

use super::selection::{Merit, Nodes, Search, Selection, count};
use super::shape::Relation;

/// The most pairs of a slot and a pool that suits it. The search goes as deep.
const MOST_PAIRS: usize = 256;
/// Its steps take this many times as long as the greedy search's.
const STEP: usize = 16;

/// Improves on what was found, if that is nothing, leaves a task without a place, or has a rank.
/// Returns whether there is certain to be nothing else.
pub(super) fn search(search: &mut Search<'_>) -> bool {
    let slots = 0..search.shape.slots.len();
    if slots.map(|slot| search.supply(slot).pools.len()).sum::<usize>() > MOST_PAIRS {
        return false;
    }
    // Any selection holds one of the fewest nodes, and those are far fewer to try.
    if search.found.is_empty() {
        Enumeration::run(search, true);
    }
    if search.found.first().is_some_and(|(merit, _)| !is_enough(merit)) {
        Enumeration::run(search, false);
    }
    search.steps > 0
}

fn is_enough(merit: &Merit) -> bool {
    merit.runs_every_task && merit.rank.is_none()
}

struct Enumeration<'e, 's> {
    search: &'e mut Search<'s>,
    selection: Selection,
    /// Whether each slot gets only its least nodes, and the first selection ends the search.
    is_minimal: bool,
}

impl Enumeration<'_, '_> {
    fn run(search: &mut Search<'_>, is_minimal: bool) {
        let selection = search.empty();
        Enumeration { search, selection, is_minimal }.slot(0, 0);
    }

    fn goes_on(&mut self) -> bool {
        let is_done =
            self.search.found.first().is_some_and(|(merit, _)| self.is_minimal || is_enough(merit));
        self.search.spend(STEP) && !is_done
    }

    /// Fills the slots of `batch` from the `next` on, and then the later batches.
    fn slot(&mut self, batch: usize, next: usize) {
        match self.search.shape.batches[batch].slots.get(next) {
            Some(&slot) => {
                let bonds = self.search.bonds(&self.selection, slot);
                self.pool((batch, next), &bonds, 0, &mut Vec::new());
            }
            None if self.is_minimal => self.finish(),
            None => self.batch(batch + 1),
        }
    }

    fn batch(&mut self, index: usize) {
        let batches = &self.search.shape.batches;
        let Some(batch) = batches.get(index) else { return self.finish() };
        if !self.selection.taken[batches[batch.after].slots[0]].is_empty() {
            self.slot(index, 0);
        }
        if self.goes_on() {
            self.batch(index + 1);
        }
    }

    /// Adds to `nodes` from the pools of the slot's supply, from the `from`th on.
    fn pool(
        &mut self,
        (batch, next): (usize, usize),
        bonds: &[(Relation, usize)],
        from: usize,
        nodes: &mut Nodes,
    ) {
        let (offers, slot) = (self.search.offers, self.search.shape.batches[batch].slots[next]);
        let (supply, aggregate) = (self.search.supply(slot), self.search.shape.aggregate(slot));
        let room = if self.is_minimal { aggregate.least } else { aggregate.most } - count(nodes);
        for (index, &pool) in supply.pools.iter().enumerate().skip(from).filter(|_| room > 0) {
            let suits = nodes.iter().all(|(member, _)| offers.go_together(supply, pool, *member));
            if !(self.search.keeps(bonds, pool) && suits) {
                continue;
            }
            for taken in
                (1..=offers.usable(supply, pool, self.selection.free[pool]).min(room)).rev()
            {
                if !self.goes_on() {
                    return;
                }
                nodes.push((pool, taken));
                self.pool((batch, next), bonds, index + 1, nodes);
                nodes.pop();
            }
        }
        if count(nodes) >= aggregate.least && self.goes_on() {
            self.selection.set(slot, nodes.clone());
            self.slot(batch, next + 1);
            self.selection.set(slot, Vec::new());
        }
    }

    /// Records the selection with all the nodes that its slots can still take.
    fn finish(&mut self) {
        let mut whole = self.selection.clone();
        for slot in (0..whole.taken.len()).filter(|slot| !self.selection.taken[*slot].is_empty()) {
            whole.set(slot, self.search.grown(&whole, slot));
        }
        self.search.spend(4 * STEP * whole.taken.len());
        let promise = self.search.promise(&whole);
        if self.search.found.first().is_none_or(|(best, _)| promise > *best) {
            self.search.record(&whole);
        }
    }
}
