//! Finds pointer chasing: loads whose address comes from their own last result.

use std::collections::{HashSet, VecDeque};

use super::Graph;
use crate::arch::CALLEE_SAVED;
use crate::arch::instruction::{Cell, Op, Registers};

/// How many blocks a loaded value is followed through.
const REACH: usize = 48;

/// The registers and memory operands whose values derive from one load.
#[derive(Clone, Default)]
struct Derived {
    registers: Registers,
    cells: Vec<Cell>,
}

impl Derived {
    fn run(&mut self, op: &Op) {
        let is_derived = (op.reads | op.address) & self.registers != 0
            || op.loads && op.cell.is_some_and(|cell| self.cells.contains(&cell));
        if let Some(stored) = op.cell.filter(|_| op.stores) {
            self.cells.retain(|&cell| cell != stored);
            self.cells.extend(is_derived.then_some(stored));
        }
        self.cells.retain(|cell| !cell.moves_with(op.writes));
        self.registers = self.registers & !op.writes | if is_derived { op.writes } else { 0 };
    }
}

impl Graph {
    /// If instruction `op` of `block` is a load whose next address derives from its result, the
    /// loads on the way whose addresses do, as blocks and instructions. Otherwise none.
    pub(in crate::engine) fn chain_from(&self, block: usize, op: usize) -> Vec<(usize, usize)> {
        let seed = self.nodes[block].code.ops[op];
        let derived = Derived { registers: seed.writes, cells: Vec::new() };
        let mut queue = VecDeque::from_iter(seed.loads.then_some((block, op + 1, derived)));
        let (mut visited, mut loads) = (HashSet::new(), Vec::new());
        while let Some((index, from, mut derived)) = queue.pop_front() {
            let is_live = derived.registers != 0 || !derived.cells.is_empty();
            let state = (index, from, derived.registers, derived.cells.len());
            if !is_live || visited.len() == REACH || !visited.insert(state) {
                continue;
            }
            let node = &self.nodes[index];
            for (position, op) in node.code.ops.iter().enumerate().skip(from) {
                if op.loads && op.address & derived.registers != 0 {
                    loads.push((index, position));
                }
                derived.run(op);
            }
            let [target, next] = self.successors(node);
            queue.extend(target.map(|target| (target, 0, derived.clone())));
            derived.registers &= if node.code.is_call { CALLEE_SAVED } else { Registers::MAX };
            queue.extend(next.map(|next| (next, 0, derived)));
        }
        // Blocks overlap where a branch enters the middle of one, so the load is known by place.
        let place = |(block, op): (usize, usize)| {
            let node = &self.nodes[block];
            (node.place.0, node.place.1 + u64::from(node.code.ops[op].offset))
        };
        if !loads.iter().any(|&load| place(load) == place((block, op))) {
            loads.clear();
        }
        loads
    }
}
