//! What the machine code of the blocks that ran says about their cost.

mod chains;
mod cycles;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;

use std::collections::HashMap;

use crate::arch::instruction::{Block, Op};

/// A block that runs less often than this is not looked at as part of a loop.
const HOT: u64 = 16;
/// The most blocks in a loop that is followed.
const LONGEST_LOOP: usize = 12;

/// A block's place: its module, and its offset there.
pub(super) type Place = (u64, u64);

/// One block.
pub(super) struct Node {
    place: Place,
    pub(super) count: u64,
    pub(super) code: Block,
    /// The offset of the next instruction.
    end: u64,
}

impl Node {
    /// The instruction at `offset` from its start, with its position.
    pub(super) fn op_at(&self, offset: u64) -> Option<(usize, &Op)> {
        let position = self.code.ops.binary_search_by_key(&offset, |op| op.offset.into()).ok()?;
        Some((position, &self.code.ops[position]))
    }
}

/// The blocks of one process image, joined by their direct branches.
pub(super) struct Graph {
    pub(super) nodes: Vec<Node>,
    by_place: HashMap<Place, usize>,
}

impl Graph {
    /// Decodes blocks, given each one's place, code and executions.
    pub(super) fn new<'a>(blocks: impl Iterator<Item = (Place, &'a [u8], u64)>) -> Self {
        let decode = |(place, code, count): (Place, &[u8], u64)| {
            let end = place.1 + code.len() as u64;
            Node { place, count, code: crate::arch::decode(place.1, code, count >= HOT), end }
        };
        let nodes: Vec<Node> = blocks.map(decode).collect();
        let hot = nodes.iter().enumerate().filter(|(_, node)| node.count >= HOT);
        Self { by_place: hot.map(|(index, node)| (node.place, index)).collect(), nodes }
    }

    /// The hot block that `node` branches to or calls, and the one that follows it.
    fn successors(&self, node: &Node) -> [Option<usize>; 2] {
        let find = |offset| self.by_place.get(&(node.place.0, offset)).copied();
        [node.code.target.and_then(find), node.code.continues.then_some(node.end).and_then(find)]
    }

    /// The loop without calls that leads from block `start` back to it along the hottest blocks.
    fn loop_through(&self, start: usize) -> Option<Vec<&Node>> {
        self.hottest_path(start, start, |node| {
            if node.count < HOT || node.code.is_call { [None; 2] } else { self.successors(node) }
        })
    }

    /// The blocks from `first` to one that leads to `end`, by the hottest way `onward` from each.
    fn hottest_path(
        &self,
        first: usize,
        end: usize,
        onward: impl Fn(&Node) -> [Option<usize>; 2],
    ) -> Option<Vec<&Node>> {
        let mut path = vec![first];
        while path.len() <= LONGEST_LOOP {
            let successors = onward(&self.nodes[path[path.len() - 1]]).into_iter().flatten();
            if successors.clone().any(|next| next == end) {
                return Some(path.into_iter().map(|index| &self.nodes[index]).collect());
            }
            let new = successors.filter(|next| !path.contains(next));
            path.push(new.max_by_key(|&next| self.nodes[next].count)?);
        }
        None
    }

    /// The cycles of one execution of a block, if every load hits and every branch is predicted.
    pub(super) fn cycles(&self, block: usize) -> f64 {
        let issue = cycles::issue(&self.nodes[block].code.ops);
        let Some(path) = self.loop_through(block) else { return issue };
        let all: f64 = path.iter().map(|node| cycles::issue(&node.code.ops)).sum();
        issue * (cycles::recurrence(path.iter().flat_map(|node| &node.code.ops)) / all).max(1.0)
    }

    /// The part of [`Self::cycles`] by which a chain of dependences exceeds issue time.
    pub(super) fn chained(&self, block: usize) -> f64 {
        self.cycles(block) - cycles::issue(&self.nodes[block].code.ops)
    }

    /// How often a loop of one block began its chain anew: at each entry, unless the code around
    /// it carries the chain on.
    pub(super) fn restarts(&self, block: usize) -> u64 {
        const TURNS: usize = 8;
        let node = &self.nodes[block];
        let Some(around) = self.way_back(block) else { return 0 };
        let with = |turns: usize| {
            let nodes = around.iter().copied().chain(std::iter::repeat_n(node, turns));
            cycles::recurrence(nodes.flat_map(|node| &node.code.ops))
        };
        let carried = (with(2 * TURNS) - with(TURNS)) / TURNS as f64;
        if 2.0 * carried < self.cycles(block) { around[0].count.min(node.count) } else { 0 }
    }

    /// The hottest blocks that lead from the exit of a loop of one block back to it.
    fn way_back(&self, start: usize) -> Option<Vec<&Node>> {
        let [target, exit] = self.successors(&self.nodes[start]);
        self.hottest_path(exit.filter(|_| target == Some(start))?, start, |node| {
            let [target, next] = self.successors(node);
            [target.filter(|_| !node.code.is_call), next]
        })
    }

    /// Whether a block is in a loop that only another thread, or the clock, can end: one that
    /// loads, stores nothing, and carries nothing from one turn to the next.
    pub(super) fn is_spin(&self, block: usize) -> bool {
        let Some(path) = self.loop_through(block) else { return false };
        let ops = || path.iter().flat_map(|node| &node.code.ops);
        let (mut inputs, mut written) = (0, 0);
        for op in ops() {
            inputs |= (op.reads | op.address) & !written;
            written |= op.writes;
        }
        ops().any(|op| op.loads) && !ops().any(|op| op.stores) && inputs & written == 0
    }

    /// Whether the accesses that move by `stride` with instruction `op` of a block leave no line
    /// out between them, as those of an unrolled loop do.
    pub(super) fn is_dense(&self, block: usize, op: usize, stride: i64) -> bool {
        let ops = &self.nodes[block].code.ops;
        let Some(own) = ops[op].cell else { return false };
        let cells = ops.iter().filter_map(|op| op.cell).filter(|cell| cell.form == own.form);
        let near =
            cells.map(|cell| cell.offset - own.offset).filter(|gap| gap.abs() < stride.abs());
        let mut offsets: Vec<i64> = near.map(|gap| gap.rem_euclid(stride.abs())).collect();
        offsets.push(stride.abs());
        offsets.sort_unstable();
        offsets.windows(2).all(|pair| pair[1] - pair[0] <= 64)
    }
}
