//! The work of one process image.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ecost_profile::{Class, Flops};
use ecost_reuse::report::Role;

use super::{Gatherer, Place, classify, misses_at_jumps};
use crate::engine::code::Graph;
use crate::engine::histogram::Histogram;
use crate::engine::image::{Block, Image, Probe, Thread};

/// The name of the module of code that the program made as it ran.
const GENERATED: &[u8] = b"[generated]";
/// Runtimes whose threads wait in long loops that keep statistics, and which do little else.
const WAITING_MODULES: [&str; 2] = ["libomp.", "libiomp5."];
/// A loop that may be a spin-wait is taken for one after this many turns.
const SPIN_TURNS: u64 = 1000;
/// A process has a cache to share if its other threads do this much of its work.
const SHARING: f64 = 0.005;

struct Work<'a> {
    image: &'a Image<'a>,
    graph: Graph,
    /// The place of each block that is work.
    places: Vec<Option<Place>>,
}

/// Adds `image` to `gatherer`, and returns the instructions and flops of each of its threads.
pub(super) fn add(gatherer: &mut Gatherer, image: &Image) -> Vec<(u64, u64)> {
    let work = Work::new(gatherer, image);
    let mut threads: Vec<(u64, u64)> = Vec::new();
    for thread in image.threads.values() {
        let done = work.add_blocks(gatherer, thread);
        match threads.first_mut() {
            Some(first) if thread.is_vfork => *first = (first.0 + done.0, first.1 + done.1),
            _ => threads.push(done),
        }
    }
    let instructions = threads.iter().map(|thread| thread.0);
    let (most, all) = (instructions.clone().max().unwrap_or(0), instructions.sum::<u64>());
    work.add_timing(gatherer);
    work.add_accesses(gatherer, (all - most) as f64 > SHARING * all as f64);
    work.add_classes(gatherer);
    gatherer.footprint_lines += image.footprint();
    gatherer.is_sampled |= image.is_sampled();
    threads
}

/// Where `block` is, unless it only waits.
fn place(gatherer: &mut Gatherer, image: &Image, block: &Block) -> Option<Place> {
    let path = Path::new(OsStr::from_bytes(image.modules.get(&block.module).unwrap_or(&GENERATED)));
    let name = path.file_name().unwrap_or_default().as_bytes();
    if WAITING_MODULES.iter().any(|prefix| name.starts_with(prefix.as_bytes())) {
        return None;
    }
    let known = gatherer.paths.iter().position(|known| known.as_os_str() == path.as_os_str());
    let module = known.unwrap_or_else(|| {
        gatherer.paths.push(path.to_owned());
        gatherer.paths.len() - 1
    });
    // Generated code is at another address in every run, so it is known by a hash (FNV-1a).
    let mix = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let hash = || u64::from(block.code.iter().fold(0x811c_9dc5, mix)) << 12;
    Some((module, if block.module == 0 { hash() } else { block.offset }))
}

impl<'a> Work<'a> {
    fn new(gatherer: &mut Gatherer, image: &'a Image<'a>) -> Self {
        let mut counts = vec![0; image.blocks.len()];
        for (&block, &count) in image.threads.values().flat_map(|thread| &thread.done.counts) {
            counts[block] += count;
        }
        let blocks = image.blocks.iter().zip(&counts);
        let graph = Graph::new(blocks.map(|(b, &count)| ((b.module, b.offset), b.code, count)));
        let threads = image.threads.values().filter(|thread| !thread.is_vfork).count();
        let may_wait = threads > 1 || image.traffic.is_some();
        let places = image.blocks.iter().enumerate().map(|(index, block)| {
            let is_spin = may_wait && counts[index] >= SPIN_TURNS && graph.is_spin(index);
            if is_spin { None } else { place(gatherer, image, block) }
        });
        Self { image, places: places.collect(), graph }
    }

    /// The probes of a block, with their ids.
    fn probes(&self, block: usize) -> impl Iterator<Item = (u32, &'a Probe)> + use<'a> {
        let block = &self.image.blocks[block];
        (block.id..).zip(&block.probes)
    }

    /// The key of the reference that `probe` is, if it is one.
    fn key(&self, block: usize, probe: &Probe) -> Option<(Place, u8)> {
        let (module, offset) = self.places[block]?;
        let is_access = matches!(probe.role, Role::Plain | Role::Varying);
        is_access.then_some(((module, offset + probe.offset), probe.operand))
    }

    /// Adds the instructions and flops of one thread, and returns them.
    fn add_blocks(&self, gatherer: &mut Gatherer, thread: &Thread) -> (u64, u64) {
        let mut done = (0, 0);
        for (&index, &count) in &thread.done.counts {
            let (Some(place), node) = (self.places[index], &self.graph.nodes[index]) else {
                continue;
            };
            let (instructions, mut flops) = (count * node.code.ops.len() as u64, Flops::default());
            flops.add(node.code.flops, count);
            for (id, probe) in self.probes(index).filter(|(_, probe)| probe.role == Role::Lanes) {
                if let Some(((_, op), &lanes)) =
                    node.op_at(probe.offset).zip(thread.done.totals.get(&id))
                {
                    flops.add(op.flops(lanes), 1);
                }
            }
            let block = gatherer.blocks.entry(place).or_default();
            block.instructions += instructions;
            block.flops += flops.total();
            gatherer.flops.add(flops, 1);
            done = (done.0 + instructions, done.1 + flops.total());
        }
        done
    }

    fn add_timing(&self, gatherer: &mut Gatherer) {
        let mut branches = vec![[0; 2]; self.places.len()];
        for &(block, [seen, wrong]) in &self.image.branches {
            branches[block] = [branches[block][0] + seen, branches[block][1] + wrong];
        }
        for (index, (node, [seen, wrong])) in self.graph.nodes.iter().zip(branches).enumerate() {
            let Some(place) = self.places[index] else { continue };
            let (block, count) = (gatherer.blocks.entry(place).or_default(), node.count as f64);
            block.cycles += (count * self.graph.cycles(index)).ceil() as u64;
            if let chained @ 1.. = (count * self.graph.chained(index)) as u64 {
                block.chained += chained;
                block.restarts += self.graph.restarts(index);
            }
            if node.code.is_speculative && seen > 0 {
                block.mispredicted += (count * wrong as f64 / seen as f64).round() as u64;
            }
        }
    }

    fn add_accesses(&self, gatherer: &mut Gatherer, is_shared: bool) {
        let mut runners = vec![Vec::new(); self.places.len()];
        for thread in self.image.threads.values() {
            thread.done.counts.keys().for_each(|&block| runners[block].push(thread));
        }
        for (block, threads) in runners.into_iter().enumerate() {
            for (id, probe) in self.probes(block) {
                let Some(key) = self.key(block, probe) else { continue };
                let mut private = Histogram::default();
                threads.iter().for_each(|each| private.merge(distances(each, block, id, probe)));
                if private.count() == 0 {
                    continue;
                }
                let shared = self.image.alone.as_ref().filter(|_| is_shared).map(|alone| {
                    let mut coarse = self.image.shared.of(id).unsampled();
                    coarse.merge(alone.of(id));
                    Histogram::estimate(private.count(), &private, &coarse)
                });
                let reference = gatherer.references.entry(key).or_default();
                (reference.stores, reference.bytes) = (probe.stores, probe.bytes);
                reference.add(private, shared);
            }
        }
    }

    /// Judges each reference by the thread that watched it most.
    fn add_classes(&self, gatherer: &mut Gatherer) {
        let mut all = self.image.steps.clone();
        all.sort_unstable_by_key(|(_, steps)| steps.moves);
        let steps: HashMap<_, _> = all.into_iter().collect();
        let mut chased = Vec::new();
        for (block, node) in self.graph.nodes.iter().enumerate() {
            for (id, probe) in self.probes(block) {
                let Some((&steps, (op, _))) = steps.get(&id).zip(node.op_at(probe.offset)) else {
                    continue;
                };
                let reference =
                    self.key(block, probe).and_then(|key| gatherer.references.get_mut(&key));
                let Some(reference) = reference.filter(|r| steps.moves > r.moves) else { continue };
                let (mut class, stride) = classify(steps);
                if class == Class::Strided && self.graph.is_dense(block, op, stride) {
                    class = Class::Sequential;
                } else if class == Class::Irregular {
                    chased.extend(self.graph.chain_from(block, op));
                } else if class == Class::Sequential
                    && misses_at_jumps(steps, reference.private.far_share())
                {
                    class = Class::Irregular;
                }
                (reference.moves, reference.class, reference.stride) = (steps.moves, class, stride);
            }
        }
        chased.sort_unstable();
        chased.dedup();
        for (block, op) in chased {
            let is_at = |probe: &Probe| {
                self.graph.nodes[block].op_at(probe.offset).is_some_and(|at| at.0 == op)
            };
            for key in
                self.probes(block).filter(|(_, p)| is_at(p)).filter_map(|(_, p)| self.key(block, p))
            {
                let reference = gatherer.references.get_mut(&key);
                if let Some(reference) = reference.filter(|r| r.class == Class::Irregular) {
                    reference.class = Class::Dependent;
                }
            }
        }
    }
}

/// The distances of the accesses that `thread` made with the probe `id` of a block.
fn distances(thread: &Thread, block: usize, id: u32, probe: &Probe) -> Histogram {
    let count = thread.done.accesses(block, id, probe);
    let Some(before) = &thread.before_sampling else { return thread.exact.of(id).among(count) };
    let mut all = thread.exact.of(id).among(before.accesses(block, id, probe));
    let bursts = thread.bursts.of(id).among(thread.in_bursts.get(&id).copied().unwrap_or(0));
    let rest = count.saturating_sub(all.count());
    all.merge(Histogram::estimate(rest, &bursts, &thread.sampled.of(id).unsampled()));
    all
}
