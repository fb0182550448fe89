//! How each reference moves through memory.

use alloc::vec::Vec;

use crate::entry::Loop;
use crate::{Entry, Special};

/// The turns of a loop that are looked at. The rest can only repeat them.
const TURNS: u64 = 32;

/// What was seen of one reference's moves. Executions that stay at one address are not moves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Steps {
    /// All moves.
    pub moves: u32,
    /// Moves equal to the one before.
    pub repeated: u32,
    /// Moves of at most two lines.
    pub short: u32,
    /// The move in bytes that most are, if there is a majority.
    pub stride: i32,
}

/// The [`Steps`] of every reference.
#[derive(Debug, Default)]
pub struct Strides {
    /// Plain words, so that rows can be allotted as zero pages; `observe` names them.
    rows: Vec<[u32; 7]>,
}

impl Strides {
    /// Makes room for the ids below `ids`, which must come before their accesses.
    pub fn reserve(&mut self, ids: u32) {
        crate::grow_sparse(&mut self.rows, ids as usize);
    }

    /// Takes note of the accesses of a special entry.
    pub fn observe_special(&mut self, special: Special, record: &[Entry]) {
        let observe = |entry| self.observe(entry);
        match special.as_loop(record) {
            Some(whole) => Loop { turns: whole.turns.min(TURNS), ..whole }.expand(observe),
            None => special.expand(record, observe),
        }
    }

    /// Takes note of one access.
    #[inline]
    pub fn observe(&mut self, entry: Entry) {
        let [moves, repeated, short, stride, lead, last, last_step] =
            &mut self.rows[entry.id() as usize];
        let address = entry.address as u32;
        let step = address.wrapping_sub(*last);
        if core::mem::replace(last, address) == 0 || step == 0 || *moves == u32::MAX {
            return;
        }
        *moves += 1;
        *repeated += u32::from(core::mem::replace(last_step, step) == step);
        *short += u32::from((step as i32).unsigned_abs() <= 128);
        // Boyer and Moore's majority vote.
        *stride = if *lead == 0 { step } else { *stride };
        *lead = if *stride == step { *lead + 1 } else { *lead - 1 };
    }

    /// Each reference that moved.
    pub fn steps(&self) -> impl Iterator<Item = (u32, Steps)> {
        let rows = (0..).zip(&self.rows).filter(|(_, row)| row[0] != 0);
        rows.map(|(id, &[moves, repeated, short, stride, ..])| {
            (id, Steps { moves, repeated, short, stride: stride as i32 })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_walk_has_the_stride_of_a_row() {
        let mut strides = Strides::default();
        strides.reserve(3);
        for (column, row) in (0..10).flat_map(|column| (0..10).map(move |row| (column, row))) {
            let entry = Entry::new(2, 100_000 - 800 * row + 8 * column, 8);
            strides.observe(entry);
            strides.observe(entry);
        }
        let expected = Steps { moves: 99, repeated: 80, short: 0, stride: -800 };
        assert_eq!(strides.steps().collect::<Vec<_>>(), [(2, expected)]);
    }
}
