//! Exact reuse distances.

use alloc::boxed::Box;
use alloc::vec::Vec;

use crate::batch::Batch;
use crate::lanes::{Lanes, Portable};
use crate::lines::Lines;
use crate::loops::Walker;
use crate::timeline::Timeline;
use crate::{Entry, REGION_LINES, Simd, Sink, Special};

/// From this distance on, a line's word is taken to have left the processor's inner caches.
const REMOTE: u32 = 1 << 15;

/// An LRU stack of cache lines.
///
/// Accesses are taken a batch at a time, through passes that have no branches to mispredict. Each
/// gives its line the next stamp, and takes the one that the line had. If that is
/// [`CLOSE`](crate::CLOSE), the access hits in any cache and nothing more is done for it. Otherwise
/// its distance is the number of live stamps that are newer.
#[derive(Debug)]
pub struct Stack {
    simd: Simd,
    batch: Box<Batch>,
    /// Each line's stamp.
    lines: Lines,
    timeline: Timeline,
    walker: Walker,
    /// Whether the last batch often went to lines whose words had left the processor's cache.
    is_scattered: bool,
}

impl Stack {
    /// An empty stack.
    pub fn new(simd: Simd) -> Self {
        let batch = Box::new(Batch::new());
        Self {
            simd,
            batch,
            lines: Lines::default(),
            timeline: Timeline::new(),
            walker: Walker::default(),
            is_scattered: false,
        }
    }

    /// Gives `sink` the distance of each access that is not a close reuse, at the latest on
    /// [`Self::flush`]. One that crosses into another line has the greater of the two lines'
    /// distances. Each special entry is also shown to `on_special`, with its details.
    pub fn run(
        &mut self,
        mut entries: &[Entry],
        sink: &mut impl Sink,
        mut on_special: impl FnMut(&[Entry]),
    ) {
        loop {
            entries = self.fill(entries);
            if self.batch.is_full() {
                self.flush(sink);
                continue;
            }
            let Some((_, record)) = Entry::records(entries).next() else { return };
            entries = &entries[record.len()..];
            let Some(special) = Special::of(record) else { continue };
            on_special(record);
            if let Some(whole) = special.as_loop(record)
                && let Some(most) = self.walker.start(whole)
            {
                self.flush(sink);
                for left in (1..=whole.turns).rev().step_by(most as usize) {
                    self.measure(Some(left.min(most)), sink);
                }
                continue;
            }
            special.expand(record, |entry| {
                self.batch.push(entry, &mut self.lines, self.timeline.next());
                if self.batch.is_full() {
                    self.flush(sink);
                }
            });
        }
    }

    /// Adds `entries` until the batch is full or one is special, and returns the rest.
    fn fill<'a>(&mut self, entries: &'a [Entry]) -> &'a [Entry] {
        #[cfg(target_arch = "x86_64")]
        if self.simd.has_avx2() {
            return crate::avx2::Avx2::apart(
                #[inline(always)]
                || self.fill_inline(entries),
            );
        }
        self.fill_inline(entries)
    }

    #[inline(always)]
    fn fill_inline<'a>(&mut self, mut entries: &'a [Entry]) -> &'a [Entry] {
        let (batch, lines, first) = (&mut *self.batch, &mut self.lines, self.timeline.next());
        while !batch.is_full() {
            entries = match self.is_scattered {
                true => batch.fill::<true>(entries, lines, first),
                false => batch.fill::<false>(entries, lines, first),
            };
            match entries {
                [next, rest @ ..] if !next.is(Entry::SPECIAL) && !batch.is_full() => {
                    batch.push(*next, lines, first);
                    entries = rest;
                }
                _ => break,
            }
        }
        entries
    }

    /// Gives `sink` the distances that are still due.
    pub fn flush(&mut self, sink: &mut impl Sink) {
        if self.batch.length > 0 {
            self.measure(None, sink);
        }
    }

    /// Measures the batch, or one made of so many `turns` of the walker's loop.
    fn measure(&mut self, turns: Option<u64>, sink: &mut impl Sink) {
        #[cfg(target_arch = "x86_64")]
        if self.simd.has_avx2() {
            #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
            fn measure(stack: &mut Stack, turns: Option<u64>, sink: &mut impl Sink) {
                stack.measure_with::<crate::avx2::Avx2>(turns, sink);
            }
            // SAFETY: the features were detected.
            return unsafe { measure(self, turns, sink) };
        }
        self.measure_with::<Portable>(turns, sink);
    }

    #[inline(always)]
    fn measure_with<L: Lanes>(&mut self, turns: Option<u64>, sink: &mut impl Sink) {
        let (batch, timeline) = (&mut *self.batch, &mut self.timeline);
        let far = match turns {
            Some(turns) => L::apart(
                #[inline(always)]
                || self.walker.walk(turns, &mut self.lines, batch, timeline),
            ),
            None => L::apart(
                #[inline(always)]
                || batch.sift::<L>(timeline),
            ),
        };
        // SAFETY: the stamps were all given, and there was room for the batch.
        L::apart(
            #[inline(always)]
            || unsafe { timeline.kill::<L>(&mut batch.stamps[..far]) },
        );
        batch.join_halves();
        let is_remote = |&&distance: &&u32| distance >= REMOTE;
        self.is_scattered =
            batch.stamps[..far.min(64)].iter().filter(is_remote).count() * far > 64 * 64;
        sink.record(&batch.tags[..far], &batch.stamps[..far]);
        if timeline.is_full() {
            L::apart(
                #[inline(always)]
                || timeline.compact(self.lines.stamps()),
            );
        }
    }

    /// Each region of [`REGION_LINES`] lines, by number, with a bit for each line that was used.
    pub fn touched(&self) -> impl Iterator<Item = (u64, [u64; REGION_LINES / 64])> {
        self.lines.regions().map(|(number, words)| {
            let bits = |part: usize| {
                let words = words[part * 64..][..64].iter().rev();
                words.fold(0, |bits, &word| bits << 1 | u64::from(word != 0))
            };
            (number, core::array::from_fn(bits))
        })
    }

    /// The addresses of the lines that were used and are `wanted`, from the one used longest ago.
    pub fn by_age(&self, wanted: impl Fn(u64) -> bool) -> impl Iterator<Item = u64> {
        let mut lines = Vec::new();
        for (number, words) in self.lines.regions() {
            let addresses = (number * REGION_LINES as u64..).map(|line| line << 6);
            let all = words.iter().copied().zip(addresses);
            lines.extend(all.filter(|&(stamp, address)| stamp != 0 && wanted(address)));
        }
        lines.sort_unstable();
        lines.into_iter().map(|(_, address)| address)
    }
}

#[cfg(test)]
mod tests;
