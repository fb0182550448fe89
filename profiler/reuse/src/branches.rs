//! A small branch predictor, run on the sequence of blocks.

use alloc::vec;
use alloc::vec::Vec;

use crate::map::SPREAD;

/// Each table has 2^BITS guesses.
const BITS: u32 = 13;
/// How far each history is shifted for each block: they span 8 and 32 blocks.
const SHIFTS: [u32; 2] = [8, 2];

/// The block that followed a history before, with the history's check bits and a confidence.
#[derive(Clone, Copy, Debug, Default)]
struct Guess {
    next: u32,
    check: u16,
    confidence: u16,
}

impl Guess {
    fn learn(&mut self, next: u32) {
        if self.next == next {
            self.confidence = (self.confidence + 1).min(3);
        } else if self.confidence == 0 {
            self.next = next;
        } else {
            self.confidence -= 1;
        }
    }
}

/// Predicts each block's successor from the longest history that it has a guess for, and takes on
/// a longer history wherever it errs, as the TAGE predictors in current processors do.
#[derive(Debug, Default)]
pub struct Branches {
    /// For each block: times seen, times mispredicted, and its guess without history.
    blocks: Vec<[u32; 4]>,
    tables: [Vec<Guess>; 2],
    histories: [u64; 2],
    last: Option<u32>,
}

impl Branches {
    /// Makes room for the ids below `ids`, which must come before their blocks.
    pub fn reserve(&mut self, ids: u32) {
        crate::grow_sparse(&mut self.blocks, ids as usize);
        if self.tables[0].is_empty() {
            self.tables = [0, 1].map(|_| vec![Guess::default(); 1 << BITS]);
        }
    }

    /// Says that blocks were skipped, so that the next one is not a successor of the last.
    pub fn interrupt(&mut self) {
        self.last = None;
    }

    /// Takes note that block `next` runs.
    #[inline]
    pub fn observe(&mut self, next: u32) {
        if let Some(last) = self.last.replace(next) {
            self.predict(last, next);
        }
        let mixed = u64::from(next + 1).wrapping_mul(SPREAD);
        for (history, shift) in self.histories.iter_mut().zip(SHIFTS) {
            *history = *history << shift ^ mixed ^ mixed >> 32;
        }
    }

    /// Takes note that the last block runs so many `times` more.
    pub fn repeat(&mut self, block: u32, times: u32) {
        // By then both histories hold nothing else, and the guess is sure.
        const SETTLED: u32 = 40;
        (0..times.min(SETTLED)).for_each(|_| self.observe(block));
        let [seen, ..] = &mut self.blocks[block as usize];
        *seen = seen.saturating_add(times.saturating_sub(SETTLED));
    }

    #[inline]
    fn predict(&mut self, last: u32, next: u32) {
        let [seen, wrong, usual, confidence] = &mut self.blocks[last as usize];
        if *seen == u32::MAX {
            return;
        }
        let mut plain = Guess { next: *usual, check: 0, confidence: *confidence as u16 };
        let hashes = self.histories.map(|history| history.wrapping_mul(SPREAD));
        let place = |table: usize| ((hashes[table] >> (64 - BITS)) as usize, hashes[table] >> 32);
        let matches = |&table: &usize| {
            let (index, check) = place(table);
            self.tables[table][index].check == check as u16
        };
        let provider = (0..2).rev().find(matches);
        let guess = provider.map(|table| &mut self.tables[table][place(table).0]);
        let is_wrong = match guess {
            // A guess that is new, or has just failed, is trusted less than the usual successor.
            Some(guess) => {
                let predicted = if guess.confidence > 0 { guess.next } else { plain.next };
                guess.learn(next);
                predicted != next
            }
            None => plain.next != next,
        };
        plain.learn(next);
        (*usual, *confidence) = (plain.next, plain.confidence.into());
        *wrong += u32::from(is_wrong && *seen > 0);
        *seen += 1;
        let longer = provider.map_or(0, |table| table + 1);
        if is_wrong && longer < 2 {
            let (index, check) = place(longer);
            self.tables[longer][index] = Guess { next, check: check as u16, confidence: 0 };
        }
    }

    /// Each block that was seen: its id, how often, and how often its successor was a surprise.
    pub fn outcomes(&self) -> impl Iterator<Item = (u32, u32, u32)> {
        (0..).zip(&self.blocks).filter(|(_, row)| row[0] != 0).map(|(id, row)| (id, row[0], row[1]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of wrong guesses at block 0, which goes to block 1 or 2 as `taken` says.
    fn error_rate(mut taken: impl FnMut(u32) -> bool) -> f64 {
        let mut branches = Branches::default();
        branches.reserve(3);
        for step in 0..100_000 {
            branches.observe(0);
            branches.observe(1 + u32::from(taken(step)));
        }
        let (_, seen, wrong) = branches.outcomes().next().unwrap();
        f64::from(wrong) / f64::from(seen)
    }

    #[test]
    fn short_patterns_are_learnt() {
        assert!(error_rate(|step| step % 2 == 0) < 0.001);
        assert!(error_rate(|step| step % 11 == 0) < 0.001);
    }

    #[test]
    fn a_long_loop_is_mispredicted_once() {
        let mut branches = Branches::default();
        branches.reserve(2);
        for _ in 0..100 {
            branches.observe(0);
            branches.repeat(0, 999);
            branches.observe(1);
        }
        let (_, seen, wrong) = branches.outcomes().next().unwrap();
        assert!(seen == 100_000 && (100..110).contains(&wrong), "{wrong} of {seen}");
    }

    #[test]
    fn chance_is_not() {
        let mut state = 1u64;
        let mut draw = |percent: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) % 100 < percent
        };
        assert!((0.47..0.53).contains(&error_rate(|_| draw(50))));
        assert!((0.09..0.14).contains(&error_rate(|_| draw(10))));
    }
}
