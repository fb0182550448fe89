//! Strides and branch outcomes, which are watched in a share of a thread's entries.

use core::mem::{replace, take};

use ecost_reuse::report::Kind;
use ecost_reuse::{Branches, Entry, Special, Strides};

use crate::blocks;
use crate::output::Output;

/// They are watched in this many entries at first, and later in runs of this length.
const AT_FIRST: u64 = 1 << 21;
const RUN: u64 = 1 << 14;
/// The gaps between runs widen as the thread goes on, up to this.
const WIDEST_GAP: u64 = 256 * RUN;
/// New code is watched at once, since it may not run for long, up to one entry in this many.
const SHARE_FOR_NEW_CODE: u64 = 16;

/// Varies lengths so that they cannot fall in step with the program's loops.
#[derive(Default)]
pub struct Jitter(u64);

impl Jitter {
    pub fn around(&mut self, mean: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        mean / 2 + (self.0 >> 32) % mean
    }
}

#[derive(Default)]
pub struct Patterns {
    /// The entry at which the next run starts, or the current one started.
    run_start: u64,
    /// The entries that were watched for the sake of new code.
    spent: u64,
    /// The number of ids when entries were last watched.
    ids: u32,
    jitter: Jitter,
    strides: Strides,
    branches: Branches,
}

impl Patterns {
    /// Watches `entries`, which follow `seen` others, if it is time to.
    pub fn watch(&mut self, entries: &[Entry], seen: u64) {
        let ids = blocks::ids();
        if self.ids != ids && self.spent < AT_FIRST + seen / SHARE_FOR_NEW_CODE {
            self.spent += seen.checked_sub(self.run_start).map_or(RUN, |more| more.min(RUN));
            self.run_start = seen;
        } else if seen < self.run_start {
            return;
        }
        if replace(&mut self.ids, ids) != ids {
            self.strides.reserve(ids);
            self.branches.reserve(ids);
        }
        for (first, record) in Entry::records(entries) {
            if first.is(Entry::FIRST) {
                self.branches.observe(first.id());
            }
            if !first.is(Entry::SPECIAL | Entry::EMPTY) {
                self.strides.observe(first);
            } else if let Some(special) = Special::of(record) {
                self.strides.observe_special(special, record);
                if let Special::Loop { .. } = special {
                    self.branches.repeat(first.id(), special.totals(record)[0] as u32 - 1);
                }
            }
        }
        let end = seen + entries.len() as u64;
        if end >= AT_FIRST.max(self.run_start + RUN) {
            self.run_start = end + self.jitter.around((end / 32).min(WIDEST_GAP));
            self.branches.interrupt();
        }
    }

    /// Reports and clears the results.
    pub fn report(&mut self, output: &mut Output) {
        self.ids = 0;
        for (id, steps) in take(&mut self.strides).steps() {
            let numbers = [id, steps.moves, steps.repeated, steps.short, steps.stride as u32];
            output.record(Kind::Steps, &numbers.map(u64::from));
        }
        for outcome in take(&mut self.branches).outcomes() {
            output.record(Kind::Branch, &<[u32; 3]>::from(outcome).map(u64::from));
        }
    }
}
