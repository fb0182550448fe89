//! Loops in which every reference moves by a fixed stride, which are recorded without their
//! addresses and analysed a line at a time.

use alloc::vec::Vec;
use core::mem::replace;

use crate::batch::Batch;
use crate::entry::{Entry, Loop};
use crate::lanes::{BATCH, CLOSE};
use crate::lines::Lines;
use crate::timeline::Timeline;

/// A loop with fewer accesses than this is quicker to take one access at a time.
const FEW: u64 = 48;

/// The way of a reference's first byte, or of its last if that is ever in another line.
#[derive(Clone, Copy, Debug, Default)]
struct Walk {
    address: u64,
    stride: u64,
    id: u32,
    is_tail: bool,
}

impl Walk {
    fn line(self, turn: u64) -> u64 {
        self.address.wrapping_add(self.stride.wrapping_mul(turn)) >> 6
    }
}

/// A walk's coming to a line.
#[derive(Clone, Copy, Debug)]
struct Step {
    /// The line, and how much further on it is in each period.
    line: u64,
    advance: u64,
    id: u32,
    /// How many steps later the walk leaves the line.
    stay: u32,
    /// Whether it is the tail of the access that the step before belongs to.
    is_tail: bool,
    turn: u8,
}

/// Takes loops through a stack.
///
/// Each step has a stamp, which goes to the line that the walk leaves, and the line gets it as
/// soon as the walk comes. A line with the stamp of a later step thus has another walk on it, and
/// since a loop has no more walks than [`CLOSE`], coming to it is a close reuse.
#[derive(Debug, Default)]
pub(crate) struct Walker {
    walks: Vec<Walk>,
    /// The steps to the first lines, and then those of one period, after which all walks are
    /// where they started within a line.
    steps: Vec<Step>,
}

impl Walker {
    /// Starts on a loop, unless it is unsuited, and returns how many turns fit in a batch.
    pub(crate) fn start(&mut self, whole: Loop) -> Option<u64> {
        if whole.turns * (whole.references.len() as u64) < FEW {
            return None;
        }
        self.walks.clear();
        for &[first, Entry { address: stride, .. }] in whole.references {
            let (address, reach) = (first.address, u64::from(first.tag & 63));
            let head = Walk { address, stride, id: first.id(), is_tail: false };
            self.walks.push(head);
            let grain = 1 << (stride | 64).trailing_zeros();
            if (address & (grain - 1)) + reach >= grain {
                self.walks.push(Walk {
                    address: address.wrapping_add(reach),
                    is_tail: true,
                    ..head
                });
            }
        }
        let pace: u64 = self.walks.iter().map(|w| (w.stride as i64).unsigned_abs().min(64)).sum();
        let room = (BATCH as u32 - 3 * CLOSE) as u64;
        (self.walks.len() <= CLOSE as usize).then(|| 64 * room / pace.max(1))
    }

    /// Lists the steps, and returns how many are taken in `turns`.
    #[inline(always)]
    fn plan(&mut self, turns: u64) -> usize {
        let shift = 6 - self.walks.iter().fold(64, |all, walk| all | walk.stride).trailing_zeros();
        self.steps.clear();
        let mut latest = [(u64::MAX, 0); CLOSE as usize];
        for turn in 0..turns.min((1 << shift) + 1) {
            let mut has_moved = false;
            for (&walk, (line, step)) in self.walks.iter().zip(&mut latest) {
                let is_tail = walk.is_tail && has_moved;
                has_moved = replace(line, walk.line(turn)) != *line;
                if has_moved {
                    let (before, now) = (replace(step, self.steps.len()), *step);
                    let advance = (walk.stride as i64 >> (6 - shift)) as u64;
                    let (line, id, turn, stay) = (*line, walk.id, turn as u8, BATCH as u32);
                    self.steps.push(Step { line, advance, id, stay, is_tail, turn });
                    if turn > 0 {
                        self.steps[before].stay = (now - before) as u32;
                    }
                }
            }
        }
        // A walk's last step in one period is followed by its first in the next.
        let period = self.steps.len() - self.walks.len();
        for (walk, &(_, last)) in latest.iter().enumerate().filter(|&(walk, at)| at.1 > walk) {
            self.steps[last].stay = self.steps[walk].stay + (walk + period) as u32 - last as u32;
        }
        let rest = ((turns - 1) % (1 << shift)) as u8;
        ((turns - 1) >> shift) as usize * period + self.steps.partition_point(|s| s.turn <= rest)
    }

    /// Takes the next `turns`, and leaves their far accesses in an empty `batch`. Returns their
    /// number.
    #[inline(always)]
    pub(crate) fn walk(
        &mut self,
        turns: u64,
        lines: &mut Lines,
        batch: &mut Batch,
        timeline: &mut Timeline,
    ) -> usize {
        let (count, walks, first) = (self.plan(turns), self.walks.len(), timeline.next());
        let (mut now, end) = (first, first + count as u32);
        // The steps to the first lines leave none, so their stamps are dead.
        let mut dead = [0u64; BATCH / 64];
        dead[0] = (1 << walks) - 1;
        let mut kill = |stamp: u32| {
            let at = (stamp - first) as usize % BATCH;
            dead[at / 64] |= 1 << (at % 64);
        };
        let (mut far, mut last_close, mut lookup) = (0, 0, lines.lookup());
        while now < end {
            let steps = &mut self.steps[if now == first { 0 } else { walks }..];
            let length = steps.len().min((end - now) as usize);
            for step in &mut steps[..length] {
                let (line, stamp) = (step.line, now + step.stay);
                step.line = line.wrapping_add(step.advance);
                let word = match lookup.word(line) {
                    Some(word) => word,
                    None => {
                        lines.word(line);
                        lookup = lines.lookup();
                        lookup.word(line).expect("it was just admitted")
                    }
                };
                let old = replace(word, stamp);
                if old < now {
                    (batch.stamps[far % BATCH], batch.tags[far % BATCH]) = (old, step.id);
                    if step.is_tail && last_close != now - 1 {
                        batch.halves.push(far - 1);
                    }
                    far += 1;
                } else {
                    (*word, last_close) = (old.max(stamp), now);
                    if old.min(stamp) < end {
                        kill(old.min(stamp));
                    }
                }
                now += 1;
            }
        }
        // At the end, each walk leaves its line in turn.
        for (stamp, walk) in (end..).zip(&self.walks) {
            *lines.word(walk.line(turns - 1)) = stamp;
        }
        for (stamp, walk) in (end..).zip(&mut self.walks) {
            if *lines.word(walk.line(turns - 1)) != stamp {
                kill(stamp);
            }
            walk.address = walk.address.wrapping_add(walk.stride.wrapping_mul(turns));
        }
        timeline.give_many(count + walks, |leaf| dead[leaf]);
        far
    }
}
