//! The time of a block on a nominal out-of-order core.

use crate::arch::instruction::{Cell, Op, Registers};

/// What the core can start in one cycle.
const INSTRUCTIONS: f64 = 4.0;
const LOADS: f64 = 2.0;
const STORES: f64 = 1.0;
const ARITHMETIC: f64 = 2.0;
/// The cycles from an address, or from a store to the same place, to the loaded value.
const LOAD_LATENCY: u32 = 4;

/// The cycles that the busiest part of the core needs for `ops`.
pub(super) fn issue(ops: &[Op]) -> f64 {
    let total = |of: fn(&Op) -> u8| ops.iter().map(|op| f64::from(of(op))).sum::<f64>();
    let demands = [
        total(|_| 1) / INSTRUCTIONS,
        total(|op| op.loads.into()) / LOADS,
        total(|op| op.stores.into()) / STORES,
        total(|op| op.traits.flops.min(1)) / ARITHMETIC,
        total(|op| op.traits.occupancy),
    ];
    // No core follows much more than one taken branch in a cycle, and half of them are taken.
    demands.into_iter().fold(0.5, f64::max)
}

fn members(set: Registers) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(set), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

/// The cycle at which each value is ready, if only dependences hold instructions up.
struct Ready {
    registers: [u32; Registers::BITS as usize],
    cells: Vec<(Cell, u32)>,
    latest: u32,
}

impl Ready {
    fn run(&mut self, op: &Op) {
        let latest = |set| members(set).map(|n| self.registers[n]).max().unwrap_or(0);
        let mut start = latest(op.reads);
        if op.loads {
            let stored = self.cells.iter().find(|(cell, _)| Some(*cell) == op.cell);
            start =
                start.max(latest(op.address).max(stored.map_or(0, |cell| cell.1)) + LOAD_LATENCY);
        }
        let done = start + u32::from(op.traits.latency);
        let overwritten = op.cell.filter(|_| op.stores);
        self.cells.retain(|&(cell, _)| Some(cell) != overwritten);
        self.cells.extend(overwritten.map(|cell| (cell, done)));
        self.cells.retain(|(cell, _)| !cell.moves_with(op.writes));
        members(op.writes).for_each(|register| self.registers[register] = done);
        self.latest = self.latest.max(done);
    }
}

/// The cycles that each turn of a loop of `ops` adds to its longest chain of dependences.
pub(super) fn recurrence<'a>(ops: impl Iterator<Item = &'a Op> + Clone) -> f64 {
    const TURNS: u32 = 4;
    let mut ready = Ready { registers: [0; _], cells: Vec::new(), latest: 0 };
    let [settled, end] = [(); 2].map(|()| {
        (0..TURNS).flat_map(|_| ops.clone()).for_each(|op| ready.run(op));
        ready.latest
    });
    f64::from(end - settled) / f64::from(TURNS)
}
