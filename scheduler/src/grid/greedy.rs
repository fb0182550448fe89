//! Selection for any number of resources: each slot takes the best bag that suits it, and goes on
//! to the next best if a later slot finds none.

use super::selection::{FINALISTS, Nodes, Search, Selection, count};

/// How many nodes a slot takes before the other slots have theirs.
#[derive(Clone, Copy, PartialEq)]
enum Appetite {
    Most,
    Least,
}

pub(super) fn search(search: &mut Search<'_>) {
    let (required, steps) = (&search.shape.batches[0].slots, search.steps);
    let appetites = [Appetite::Most, Appetite::Least].into_iter().take(search.shape.slots.len());
    for appetite in appetites {
        let (mut selection, mut wanted) = (search.empty(), FINALISTS);
        search.steps = steps;
        for bag in offers(search, &selection, required[0]) {
            if wanted == 0 || !search.spend(1) {
                break;
            }
            selection.set(required[0], Vec::new());
            selection.set(required[0], taken_from(search, &selection, required[0], &bag, appetite));
            let mut finish = |search: &mut Search<'_>, selection: &Selection| {
                let whole = completed(search, selection.clone(), appetite);
                search.record(&whole)
            };
            wanted -=
                usize::from(fill(search, &mut selection, &required[1..], appetite, &mut finish));
            required[1..].iter().for_each(|slot| selection.set(*slot, Vec::new()));
        }
    }
}

/// Fills `slots` so that `accepts` the result, or leaves them empty.
fn fill(
    search: &mut Search<'_>,
    selection: &mut Selection,
    slots: &[usize],
    appetite: Appetite,
    accepts: &mut dyn FnMut(&mut Search<'_>, &Selection) -> bool,
) -> bool {
    let Some((&slot, rest)) = slots.split_first() else { return accepts(search, selection) };
    for bag in offers(search, selection, slot).into_iter().take(FINALISTS) {
        if !search.spend(1) {
            break;
        }
        selection.set(slot, taken_from(search, selection, slot, &bag, appetite));
        if fill(search, selection, rest, appetite, accepts) {
            return true;
        }
        selection.set(slot, Vec::new());
    }
    false
}

/// `selection` with all the further members and nodes that can be added.
fn completed(search: &mut Search<'_>, mut selection: Selection, appetite: Appetite) -> Selection {
    let mut is_there = vec![true];
    for batch in &search.shape.batches[1..] {
        is_there.push(
            is_there[batch.after]
                && fill(search, &mut selection, &batch.slots, appetite, &mut |_, _| true),
        );
    }
    for slot in 0..selection.taken.len() {
        if !selection.taken[slot].is_empty() {
            selection.set(slot, search.grown(&selection, slot));
        }
    }
    selection
}

/// The free nodes of each bag that has enough for `slot`, the best bag first.
fn offers(search: &mut Search<'_>, selection: &Selection, slot: usize) -> Vec<Nodes> {
    let (supply, bonds) = (search.supply(slot), search.bonds(selection, slot));
    let leaf = &search.shape.leaves[search.shape.slots[slot].leaf];
    // Only the first of a leaf's slots looks beyond the best nodes, for those that a task needs.
    let enough = if search.shape.is_first(slot) { u32::MAX } else { leaf.aggregate.most };
    let mut bags = Vec::new();
    for bag in &supply.bags {
        let (mut nodes, mut total) = (Vec::new(), 0);
        for &pool in bag.iter().filter(|pool| selection.free[**pool] > 0) {
            if search.keeps(&bonds, pool) {
                let usable = search.offers.usable(supply, pool, selection.free[pool]);
                nodes.push((pool, usable));
                total += usable;
            }
            if total >= enough {
                break;
            }
        }
        if total >= leaf.aggregate.least {
            let best = topped_up(Vec::new(), &nodes, leaf.aggregate.most);
            bags.push((
                leaf.rank.map_or(0.0, |rank| search.rank(rank, &best)),
                search.strength(&best),
                nodes,
            ));
        }
    }
    search.spend(8 * bags.len());
    bags.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1)));
    bags.into_iter().map(|(.., nodes)| nodes).collect()
}

/// The nodes of `bag` that `slot` takes: first those that some task cannot do without.
fn taken_from(
    search: &mut Search<'_>,
    selection: &Selection,
    slot: usize,
    bag: &Nodes,
    appetite: Appetite,
) -> Nodes {
    let (aggregate, mut nodes) = (search.shape.aggregate(slot), Nodes::new());
    if search.shape.is_first(slot) {
        let (open, others) = (&search.offers.problem.open, search.totals(selection));
        search.spend(open.len() + selection.free.len());
        for &task in open {
            if search.runs(task, &nodes) || search.runs(task, &others) {
                continue;
            }
            let room = |pool: usize| {
                aggregate.most - nodes.iter().filter(|n| n.0 != pool).map(|n| n.1).sum::<u32>()
            };
            let needed = bag.iter().find_map(|&(pool, usable)| {
                search
                    .narrowest(task, pool)
                    .filter(|hosts| *hosts <= usable.min(room(pool)))
                    .map(|hosts| (pool, hosts))
            });
            let Some(needed) = needed else { break };
            nodes.retain(|(pool, _)| *pool != needed.0);
            nodes.push(needed);
        }
    }
    topped_up(nodes, bag, if appetite == Appetite::Most { aggregate.most } else { aggregate.least })
}

/// `nodes` with the first others of `bag`, up to `wanted` in all.
fn topped_up(mut nodes: Nodes, bag: &Nodes, wanted: u32) -> Nodes {
    let (mut room, given) = (wanted.saturating_sub(count(&nodes)), nodes.len());
    for &(pool, usable) in bag {
        if room == 0 {
            break;
        }
        let index =
            nodes[..given].iter().position(|(known, _)| *known == pool).unwrap_or(nodes.len());
        nodes.extend((index == nodes.len()).then_some((pool, 0)));
        let more = room.min(usable - nodes[index].1);
        (nodes[index].1, room) = (nodes[index].1 + more, room - more);
    }
    nodes
}
