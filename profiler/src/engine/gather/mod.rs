//! Adds up the process images of one run.

mod catalogue;
mod lives;
mod work;

use std::collections::BTreeMap;
use std::path::PathBuf;

use ecost_profile::{Accesses, Block, Class, Flops, Profile, Rank, Thread, Trace};
use ecost_reuse::Steps;
use ecost_units::{Error, Result};

use super::histogram::Histogram;
use super::image::{Image, Life};
use crate::arch::untraceable;
use catalogue::Catalogue;

/// An instruction: a position in [`Gatherer::paths`], and an offset.
type Place = (usize, u64);

/// One reference, over all threads and images.
#[derive(Default)]
struct Reference {
    stores: bool,
    bytes: u16,
    private: Histogram,
    /// `None` while it is the same as `private`.
    shared: Option<Box<Histogram>>,
    /// The moves that its class and stride were judged by: the most that one thread watched.
    moves: u32,
    class: Class,
    stride: i64,
}

impl Reference {
    fn add(&mut self, private: Histogram, shared: Option<Histogram>) {
        if shared.is_some() || self.shared.is_some() {
            let all = self.shared.get_or_insert_with(|| self.private.clone().into());
            all.merge(shared.unwrap_or_else(|| private.clone()));
        }
        self.private.merge(private);
    }
}

/// The class that a reference's addresses alone suggest, and its stride.
fn classify(Steps { moves, repeated, short, stride }: Steps) -> (Class, i64) {
    // The first move repeats none.
    let is_regular = u64::from(repeated) * 2 + 1 >= u64::from(moves);
    let class = if u64::from(short) * 4 >= u64::from(moves) * 3 && !is_regular {
        Class::Sequential
    } else if !is_regular {
        Class::Irregular
    } else if stride.unsigned_abs() > 64 {
        Class::Strided
    } else {
        Class::Sequential
    };
    (class, if is_regular { stride.into() } else { 0 })
}

/// Whether a reference that mostly streams meets its far lines where it jumps, as one that reads
/// short rows in a random order does. No prefetcher follows that.
fn misses_at_jumps(steps: Steps, far_share: f64) -> bool {
    let jumps = 1.0 - f64::from(steps.short) / f64::from(steps.moves);
    let streamed = f64::from(steps.stride.unsigned_abs()) / 64.0;
    jumps > 0.05 && far_share > (1.5 * streamed).max(jumps / 2.0)
}

/// What is kept of each image.
struct Process {
    life: Life,
    /// Each thread's instructions and flops.
    threads: Vec<(u64, u64)>,
    traffic: Option<[u64; 4]>,
}

#[derive(Default)]
pub(super) struct Gatherer {
    /// The modules' files.
    paths: Vec<PathBuf>,
    processes: Vec<Process>,
    references: BTreeMap<(Place, u8), Reference>,
    blocks: BTreeMap<Place, Block>,
    flops: Flops,
    footprint_lines: u64,
    is_sampled: bool,
}

impl Gatherer {
    pub(super) fn add(&mut self, image: &Image) -> Result<()> {
        if let Some(instruction) = image.illegal.iter().find_map(|code| untraceable(code)) {
            return Err(Error::new(
                format!("`{}` uses {instruction}, which the engine cannot run", image.life.name),
                "build it, or set its libraries, for AVX-512 or less",
            ));
        }
        let threads = if image.life.is_launcher { Vec::new() } else { work::add(self, image) };
        self.processes.push(Process { life: image.life.clone(), threads, traffic: image.traffic });
        Ok(())
    }

    /// The trace and its warnings, with what it names added to `profile`.
    pub(super) fn finish(mut self, profile: &mut Profile) -> Result<(Trace, Vec<String>)> {
        self.processes.sort_by_key(|process| process.life.start);
        let lives: Vec<&Life> = self.processes.iter().map(|process| &process.life).collect();
        let warnings = lives::check(&lives)?;
        let (threads, ranks) = self.threads_and_ranks();
        let mut catalogue = Catalogue::new(profile, &self.paths);
        let mut blocks = Vec::with_capacity(self.blocks.len());
        let mut accesses = Vec::with_capacity(self.references.len());
        let mut unlisted = self.blocks.into_iter().peekable();
        let mut list_blocks = |catalogue: &mut Catalogue, through: Place| {
            while let Some((place, block)) = unlisted.next_if(|&(place, _)| place <= through) {
                blocks.push(Block { site: catalogue.site(place), ..block });
            }
        };
        for ((place, operand), each) in self.references {
            list_blocks(&mut catalogue, place);
            let Reference { stores, bytes, private, shared, class, stride, .. } = each;
            let reference = catalogue.reference(place, operand, stores, bytes);
            let (count, (cold, bins)) = (private.count(), private.split());
            let shared = shared.map(|shared| (*shared).split());
            accesses.push(Accesses { reference, count, cold, class, stride, bins, shared });
        }
        list_blocks(&mut catalogue, (usize::MAX, 0));
        catalogue.name_new_sites();
        let trace = Trace {
            sampled: self.is_sampled,
            instructions: threads.iter().map(|thread| thread.instructions).sum(),
            flops: self.flops,
            footprint_lines: self.footprint_lines,
            threads,
            ranks,
            blocks,
            accesses,
        };
        Ok((trace, warnings))
    }

    fn threads_and_ranks(&self) -> (Vec<Thread>, Vec<Rank>) {
        // A rank in the environment may otherwise be that of a job that ecost itself runs in.
        let is_mpi = self.processes.iter().any(|p| p.life.is_launcher || p.traffic.is_some());
        let (mut threads, mut ranks) = (Vec::new(), BTreeMap::new());
        for (process, each) in (0..).zip(self.processes.iter().filter(|p| !p.threads.is_empty())) {
            let rank = each.life.rank.or(each.traffic.map(|_| 0)).filter(|_| is_mpi);
            let thread = |&(instructions, flops)| Thread { process, rank, instructions, flops };
            threads.extend(each.threads.iter().map(thread));
            let Some(rank) = rank else { continue };
            let total = ranks.entry(rank).or_insert(Rank { rank, ..Rank::default() });
            let [messages, message_bytes, collectives, bytes] = each.traffic.unwrap_or_default();
            total.messages += messages;
            total.message_bytes += message_bytes;
            total.collectives += collectives;
            total.collective_bytes += bytes;
        }
        (threads, ranks.into_values().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_rows_miss_at_their_jumps_only_if_they_lie_apart() {
        let rows_of_six = Steps { moves: 600, repeated: 400, short: 500, stride: 4 };
        assert!(misses_at_jumps(rows_of_six, 0.2));
        assert!(!misses_at_jumps(rows_of_six, 0.0625));
        assert!(!misses_at_jumps(Steps { short: 600, ..rows_of_six }, 0.2));
    }
}
