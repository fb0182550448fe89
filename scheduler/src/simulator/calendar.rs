//! When one node is free.

use crate::problem::{Pool, Run};

/// A search for room looks at this many of the first and of the last openings, so that the time to
/// plan stays in proportion to the number of tasks.
const LOOKED_AT: usize = 256;

/// The bookings of one node.
#[derive(Clone, Debug)]
pub(super) struct Calendar {
    /// Nothing can start before this.
    first_free: f64,
    /// The node is wholly free from here until it closes.
    all_free: f64,
    closes: f64,
    /// No opening before `all_free` is longer than this.
    longest: f64,
    /// The free spans of a node that runs one task at a time. An empty one marks the instant
    /// between two tasks, where a task that takes no time may go.
    gaps: Vec<(f64, f64)>,
    /// What is free on a node that tasks share.
    steps: Vec<Step>,
    /// The steps that have more memory free than any before them, so that a search skips the time
    /// in which memory is short. Bookings only take memory, so old records are safe to use.
    records: Vec<Step>,
}

/// What is free from one moment until the next step.
#[derive(Clone, Copy, Debug)]
struct Step {
    from: f64,
    cores: u32,
    memory: u64,
    gpus: u32,
    disk: u64,
}

impl Step {
    fn free(&self) -> (u32, u64, u32, u64) {
        (self.cores, self.memory, self.gpus, self.disk)
    }

    #[inline(always)]
    fn lacks_room(&self, run: &Run) -> bool {
        self.cores < run.cores
            || self.memory < run.memory
            || self.gpus < run.gpus
            || self.disk < run.disk
    }

    fn take(&mut self, run: &Run) {
        *self = match self.cores.saturating_sub(run.cores) {
            // With no core left the rest is of no use, and full steps become alike and merge.
            0 => Self { from: self.from, cores: 0, memory: 0, gpus: 0, disk: 0 },
            cores => Self {
                from: self.from,
                cores,
                memory: self.memory.saturating_sub(run.memory),
                gpus: self.gpus.saturating_sub(run.gpus),
                disk: self.disk.saturating_sub(run.disk),
            },
        };
    }
}

impl Calendar {
    /// The empty calendar of a node that is free from `from`.
    pub(super) fn new(pool: &Pool, from: f64) -> Self {
        let shared = pool.lanes() > 1;
        Self {
            first_free: from,
            all_free: from,
            closes: pool.closes,
            longest: if shared { f64::INFINITY } else { -1.0 },
            gaps: Vec::new(),
            records: Vec::new(),
            steps: Vec::from_iter(shared.then(|| Step {
                from,
                cores: pool.lanes(),
                memory: pool.memory,
                gpus: pool.gpus,
                disk: pool.disk,
            })),
        }
    }

    /// Becomes like an earlier state of itself, without allocating.
    pub(super) fn copy_from(&mut self, other: &Self) {
        (self.first_free, self.all_free, self.longest) =
            (other.first_free, other.all_free, other.longest);
        self.records.clone_from(&other.records);
        self.gaps.clone_from(&other.gaps);
        self.steps.clone_from(&other.steps);
    }

    /// When its last booking ends.
    pub(super) fn idle_from(&self) -> f64 {
        self.all_free
    }

    /// The earliest start from `ready` on. It is infinite if there is none, and may be if there is
    /// none before `cutoff`.
    #[inline(always)]
    pub(super) fn earliest(&self, ready: f64, run: &Run, cutoff: f64) -> f64 {
        let start = if ready >= self.all_free {
            ready
        } else if run.seconds > self.longest {
            self.all_free
        } else if self.first_free >= cutoff {
            f64::INFINITY
        } else if self.steps.is_empty() {
            self.first_gap(ready, run.seconds)
        } else {
            self.first_room(ready.max(self.first_free), run, cutoff)
        };
        if start + run.seconds <= self.closes { start } else { f64::INFINITY }
    }

    fn first_gap(&self, ready: f64, seconds: f64) -> f64 {
        if self.gaps.last().is_none_or(|gap| gap.1 < ready + seconds) {
            return self.all_free;
        }
        let later = &self.gaps[self.gaps.partition_point(|gap| gap.1 < ready + seconds)..];
        let (first, rest) = later.split_at(later.len().min(LOOKED_AT));
        let mut gaps = first.iter().chain(&rest[rest.len().saturating_sub(LOOKED_AT)..]);
        gaps.find(|gap| gap.0 + seconds <= gap.1).map_or(self.all_free, |gap| gap.0.max(ready))
    }

    fn first_room(&self, ready: f64, run: &Run, cutoff: f64) -> f64 {
        let enough = self.records.iter().find(|record| record.memory >= run.memory);
        let ready = enough.map_or(ready, |record| record.from.max(ready));
        if ready >= cutoff {
            return f64::INFINITY;
        }
        let mut index = self.steps.partition_point(|step| step.from <= ready) - 1;
        let (mut start, patience) = (ready, index + LOOKED_AT);
        while let Some(next) = self.steps.get(index + 1) {
            let step = self.steps[index];
            index += 1;
            if step.lacks_room(run) {
                if index > patience {
                    index = index.max(self.steps.len().saturating_sub(LOOKED_AT));
                }
                start = self.steps[index].from;
                if start >= cutoff {
                    return f64::INFINITY;
                }
            } else if next.from >= start + run.seconds {
                break;
            }
        }
        start
    }

    /// Takes `run`'s share from `start` to `end`. Gaps shorter than `useful` are forgotten.
    pub(super) fn book(&mut self, start: f64, end: f64, run: &Run, useful: f64) {
        if self.steps.is_empty() {
            self.book_whole(start, end, useful);
            self.first_free = self.gaps.first().map_or(self.all_free, |gap| gap.0);
        } else if end > start {
            self.book_share(start, end, run);
        }
    }

    fn book_whole(&mut self, start: f64, end: f64, useful: f64) {
        let worth_keeping = |gap: &(f64, f64)| gap.0 + useful <= gap.1;
        if start >= self.all_free {
            self.gaps.extend(Some((self.all_free, start)).filter(worth_keeping));
            // Rounding must not hide a gap that a task fits exactly.
            self.longest = self.longest.max((start - self.all_free) + start * f64::EPSILON);
        } else {
            let index = self.gaps.partition_point(|gap| gap.1 < end);
            if let Some(&(from, to)) = self.gaps.get(index).filter(|gap| gap.0 <= start) {
                let parts = [(from, start), (end, to)].into_iter().filter(worth_keeping);
                self.gaps.splice(index..=index, parts);
                if self.gaps.len() <= LOOKED_AT {
                    let lengths =
                        self.gaps.iter().map(|gap| (gap.1 - gap.0) + gap.1 * f64::EPSILON);
                    self.longest = lengths.fold(-1.0, f64::max);
                }
            }
        }
        self.all_free = self.all_free.max(end);
    }

    fn book_share(&mut self, start: f64, end: f64, run: &Run) {
        let opens = self.steps[0].from;
        if end <= opens {
            return;
        }
        let (first, last) = (self.step_at(start.max(opens)), self.step_at(end));
        self.steps[first..last].iter_mut().for_each(|step| step.take(run));
        let mut kept = first.saturating_sub(1);
        for index in kept + 1..=last {
            let step = self.steps[index];
            if step.free() != self.steps[kept].free() {
                kept += 1;
                self.steps[kept] = step;
            }
        }
        self.steps.drain(kept + 1..=last);
        if run.memory > 0 && (16..=2 * LOOKED_AT).contains(&self.steps.len()) {
            self.records.clone_from(&self.steps);
            self.records.dedup_by(|later, record| later.memory <= record.memory);
        }
        self.all_free = self.all_free.max(end);
        self.first_free = self.steps.iter().find(|step| step.cores > 0).map_or(end, |s| s.from);
    }

    /// The index of a step that begins at `time`, made if need be.
    fn step_at(&mut self, time: f64) -> usize {
        let index = self.steps.partition_point(|step| step.from < time);
        if self.steps.get(index).is_none_or(|step| step.from > time) {
            self.steps.insert(index, Step { from: time, ..self.steps[index - 1] });
        }
        index
    }
}
