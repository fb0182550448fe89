//! The report of one process image, as the client wrote it.

use std::collections::{BTreeMap, HashMap};

use ecost_reuse::report::{self, Kind, Role, STORE};
use ecost_reuse::{SAMPLE_RATE, Steps};

use super::histogram::Histograms;

/// What one id of a block stands for.
pub(super) struct Probe {
    /// The offset of its instruction in the block.
    pub(super) offset: u64,
    pub(super) operand: u8,
    pub(super) bytes: u16,
    pub(super) role: Role,
    pub(super) stores: bool,
}

pub(super) struct Block<'a> {
    /// The id of its first probe, by which it is also known.
    pub(super) id: u32,
    /// The image's number for its module, or 0 for generated code.
    pub(super) module: u64,
    pub(super) offset: u64,
    pub(super) code: &'a [u8],
    pub(super) probes: Vec<Probe>,
}

/// How often a thread's code ran.
#[derive(Clone, Default)]
pub(super) struct Done {
    /// Executions, by position in [`Image::blocks`].
    pub(super) counts: HashMap<usize, u64>,
    pub(super) totals: HashMap<u32, u64>,
}

impl Done {
    /// The accesses of the probe with `id` in a block.
    pub(super) fn accesses(&self, block: usize, id: u32, probe: &Probe) -> u64 {
        let found =
            if probe.role == Role::Plain { self.counts.get(&block) } else { self.totals.get(&id) };
        found.copied().unwrap_or(0)
    }
}

#[derive(Default)]
pub(super) struct Thread<'a> {
    pub(super) is_vfork: bool,
    pub(super) done: Done,
    /// What it had done when sampling began, if it did.
    pub(super) before_sampling: Option<Done>,
    /// The accesses of each id in bursts.
    pub(super) in_bursts: HashMap<u32, u64>,
    pub(super) exact: Histograms<'a>,
    pub(super) bursts: Histograms<'a>,
    pub(super) sampled: Histograms<'a>,
}

/// How an image's life went, which shows whether any of the run is missing.
#[derive(Clone, Default)]
pub(super) struct Life {
    pub(super) name: String,
    pub(super) start: u64,
    pub(super) is_forked: bool,
    pub(super) is_launcher: bool,
    pub(super) rank: Option<u32>,
    /// Whether it reported everything, on exit or before an `exec`.
    pub(super) is_complete: bool,
    /// The images that it started, as itself or as a `vfork` child.
    pub(super) execs: u64,
    /// Whether an `exec` ended other threads, which then never reported.
    pub(super) lost_threads: bool,
    pub(super) overflowed: bool,
}

#[derive(Default)]
pub(super) struct Image<'a> {
    pub(super) life: Life,
    pub(super) modules: HashMap<u64, &'a [u8]>,
    pub(super) blocks: Vec<Block<'a>>,
    pub(super) threads: BTreeMap<u64, Thread<'a>>,
    /// The distances in a shared cache: those of the first thread's exact accesses before there
    /// was a second, if there ever was, and then those among sampled lines.
    pub(super) alone: Option<Histograms<'a>>,
    pub(super) shared: Histograms<'a>,
    pub(super) steps: Vec<(u32, Steps)>,
    /// By block: executions watched, and mispredictions among them.
    pub(super) branches: Vec<(usize, [u64; 2])>,
    /// Messages, their bytes, collective calls and their bytes.
    pub(super) traffic: Option<[u64; 4]>,
    /// The instructions that raised SIGILL.
    pub(super) illegal: Vec<&'a [u8]>,
    /// For each region of memory, a bit for each line that a thread's stack saw.
    regions: HashMap<u64, Vec<u8>>,
    positions: HashMap<u64, usize>,
    thread: u64,
}

impl<'a> Image<'a> {
    /// Reads as much of `report` as is whole.
    pub(super) fn parse(mut report: &'a [u8]) -> Self {
        let (mut image, mut numbers) = (Self::default(), Vec::new());
        let mut from = report;
        while let Some((kind, bytes)) = report::read(&mut report, &mut numbers) {
            image.note_life(kind, &numbers, bytes);
            image.note_work(kind, &numbers, bytes, &from[..from.len() - report.len()]);
            from = report;
        }
        image.positions = HashMap::new();
        image.shared.sort();
        image.alone.iter_mut().for_each(Histograms::sort);
        for Thread { exact, bursts, sampled, .. } in image.threads.values_mut() {
            [exact, bursts, sampled].into_iter().for_each(Histograms::sort);
        }
        image
    }

    pub(super) fn is_sampled(&self) -> bool {
        self.threads.values().any(|thread| thread.before_sampling.is_some())
    }

    /// The lines that were touched. The threads' stacks saw all of them, unless one sampled.
    pub(super) fn footprint(&self) -> u64 {
        let seen = self.regions.values().flatten().map(|bits| u64::from(bits.count_ones())).sum();
        let first = self.threads.values().next().map(|thread| (&thread.exact, &thread.sampled));
        match self.alone.as_ref().map(|alone| (alone, &self.shared)).or(first) {
            Some((exact, sampled)) if self.is_sampled() => {
                (exact.cold() + SAMPLE_RATE * sampled.cold()).max(seen)
            }
            _ => seen,
        }
    }

    fn note_life(&mut self, kind: Kind, numbers: &[u64], bytes: &'a [u8]) {
        let life = &mut self.life;
        match (kind, numbers) {
            (Kind::Image, &[start, forked, launcher]) => {
                life.name = String::from_utf8_lossy(bytes).into_owned();
                (life.start, life.is_forked, life.is_launcher) =
                    (start, forked != 0, launcher != 0);
            }
            (Kind::Rank, &[rank]) => life.rank = rank.try_into().ok(),
            (Kind::Exec, &[vfork, others]) => {
                life.execs += 1;
                life.is_complete |= vfork == 0;
                life.lost_threads |= vfork == 0 && others > 0;
            }
            (Kind::Resume, &[vfork]) => {
                life.execs = life.execs.saturating_sub(1);
                life.is_complete &= vfork != 0;
                life.lost_threads &= vfork != 0;
            }
            (Kind::Illegal, _) => self.illegal.push(bytes),
            (Kind::Overflow, _) => life.overflowed = true,
            (Kind::End, _) => life.is_complete = true,
            _ => {}
        }
    }

    fn note_work(&mut self, kind: Kind, numbers: &[u64], bytes: &'a [u8], record: &'a [u8]) {
        match (kind, numbers) {
            (Kind::Module, &[number]) => self.modules.extend([(number, bytes)]),
            (Kind::Block, &[id, module, offset, ref probes @ ..]) => {
                let probes = probes.as_chunks().0.iter().map(probe).collect();
                self.positions.insert(id, self.blocks.len());
                self.blocks.push(Block { id: id as u32, module, offset, code: bytes, probes });
            }
            (Kind::Thread, &[number, vfork]) => {
                self.thread = number;
                self.threads.entry(number).or_default().is_vfork = vfork != 0;
            }
            (Kind::Shared, &[id, ..]) => self.shared.add(id, record),
            (Kind::Steps, &[id, moves, repeated, short, stride]) => {
                let [id, moves, repeated, short] = [id, moves, repeated, short].map(|n| n as u32);
                self.steps.push((id, Steps { moves, repeated, short, stride: stride as i32 }));
            }
            (Kind::Branch, &[id, seen, wrong]) => {
                self.branches.extend(self.positions.get(&id).map(|&block| (block, [seen, wrong])));
            }
            (Kind::Mpi, _) => {
                let totals = self.traffic.get_or_insert_default();
                totals.iter_mut().zip(numbers).for_each(|(total, more)| *total += more);
            }
            (Kind::Region, &[number]) => {
                let region = self.regions.entry(number).or_insert_with(|| bytes.to_vec());
                region.iter_mut().zip(bytes).for_each(|(bits, more)| *bits |= more);
            }
            _ => self.note_thread(kind, numbers, record),
        }
    }

    fn note_thread(&mut self, kind: Kind, numbers: &[u64], record: &'a [u8]) {
        let Some(thread) = self.threads.get_mut(&self.thread) else { return };
        match (kind, numbers) {
            (Kind::Count, &[id, count]) => {
                if let Some(&block) = self.positions.get(&id) {
                    *thread.done.counts.entry(block).or_default() += count;
                }
            }
            (Kind::Exact, &[id, ..]) => thread.exact.add(id, record),
            (Kind::Burst, &[id, ..]) => thread.bursts.add(id, record),
            (Kind::Sampled, &[id, ..]) => thread.sampled.add(id, record),
            (Kind::InBursts, &[id, count]) => {
                *thread.in_bursts.entry(id as u32).or_default() += count;
            }
            (Kind::Sampling, _) => thread.before_sampling = Some(thread.done.clone()),
            (Kind::SecondThread, _) => {
                (self.alone, self.shared) = (Some(thread.exact.clone()), thread.sampled.clone());
            }
            (Kind::Total, &[id, total]) => {
                *thread.done.totals.entry(id as u32).or_default() += total;
            }
            _ => {}
        }
    }
}

fn probe(&[offset, operand, bytes, role]: &[u64; 4]) -> Probe {
    let (operand, bytes) = (operand as u8, bytes as u16);
    Probe { offset, operand, bytes, role: Role::of(role), stores: role >= STORE }
}
