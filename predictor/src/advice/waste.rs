//! What requests wasted, or would have wasted.

use serde::{Deserialize, Serialize};

use super::{Ending, Job, Request, Rule};

const GIB: f64 = (1u64 << 30) as f64;
/// A step is replayed if it has this many finished jobs.
pub const LEAST_REPLAYED: usize = 12;

/// Memory and cores that were held and not used. Each is known only if requests were recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Waste {
    /// Of memory.
    pub gib_hours: Option<f64>,
    /// Of cores.
    pub core_hours: Option<f64>,
}

fn added(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(|a, b| a + b)
}

impl std::iter::Sum for Waste {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            gib_hours: added(a.gib_hours, b.gib_hours),
            core_hours: added(a.core_hours, b.core_hours),
        })
    }
}

/// The GiB-hours that asking for `bytes` wastes. An attempt that is killed wastes all of its
/// request for the job's whole time, and the next asks for double.
fn with_retries(job: &Job, bytes: f64) -> Option<f64> {
    let (peak, first) = (job.peak_bytes?, bytes.max(1.0));
    let last = first * (peak / first).log2().ceil().max(0.0).exp2();
    Some(((last - first) + (last - peak)) * job.hours() / GIB)
}

impl Waste {
    /// What `job` wasted. One that was killed wasted all that it held.
    pub(super) fn of(job: &Job) -> Self {
        let unused = |asked: Option<f64>, used: Option<f64>| match job.ending {
            Ending::Finished => Some((asked? - used?).max(0.0) * job.hours()),
            Ending::OutOfMemory | Ending::OutOfTime => Some(asked? * job.hours()),
            Ending::Failed => None,
        };
        Self {
            gib_hours: unused(job.asked_bytes, job.peak_bytes).map(|bytes| bytes / GIB),
            core_hours: unused(job.asked_cores.map(f64::from), job.busy_cores),
        }
    }

    /// How much less `job` would have wasted with `request`. No saving is claimed for a killed job,
    /// since it is not known whether the request would have been enough.
    pub(super) fn saved(job: &Job, request: Request) -> Self {
        if !job.is_finished() {
            return Self::default();
        }
        let (was, slowed) = (Self::of(job), job.on(request.cores));
        let memory = || Some(was.gib_hours? - with_retries(&slowed, request.bytes?)?);
        let cores = || {
            let held = f64::from(was.core_hours.and(job.asked_cores)?) * job.hours();
            Some(held - f64::from(request.cores?) * slowed.hours())
        };
        Self { gib_hours: memory(), core_hours: cores() }
    }
}

/// How one way of making requests did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The memory wasted, with kills and retries.
    pub gib_hours: Option<f64>,
    /// The first attempts that took more memory than was asked for.
    pub killed_for_memory: usize,
    /// Those that took more time.
    pub killed_for_time: usize,
}

impl Score {
    fn add(&mut self, job: &Job, seconds: Option<f64>, bytes: Option<f64>) {
        let exceeds = |used: Option<f64>, asked| used.zip(asked).is_some_and(|(u, a)| u > a);
        self.gib_hours = added(self.gib_hours, bytes.and_then(|bytes| with_retries(job, bytes)));
        self.killed_for_memory += usize::from(exceeds(job.peak_bytes, bytes));
        self.killed_for_time += usize::from(exceeds(job.seconds, seconds));
    }
}

/// The first quarter of each step's finished jobs as the past, and the rest as the jobs to come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    /// The steps that had enough jobs.
    pub steps: usize,
    /// Their jobs to come.
    pub jobs: usize,
    /// What those did waste, in GiB-hours.
    pub asked_gib_hours: Option<f64>,
    /// The advice.
    pub advice: Score,
    /// The most that a past job took, plus a fifth.
    pub largest_plus_a_fifth: Score,
}

impl Replay {
    /// Adds a step's `jobs`, which are oldest first.
    pub(super) fn add(&mut self, jobs: &[Job]) {
        let finished: Vec<usize> = (0..jobs.len()).filter(|at| jobs[*at].is_finished()).collect();
        if finished.len() < LEAST_REPLAYED {
            return;
        }
        let (past, coming) = jobs.split_at(finished[finished.len() / 4]);
        let rule = Rule::of(past);
        let plain = |used: fn(&Job) -> Option<f64>| {
            let used = past.iter().filter(|job| job.is_finished()).filter_map(used);
            used.reduce(f64::max).map(|most| 1.2 * most)
        };
        let (seconds, bytes) = (plain(|job| job.seconds), plain(|job| job.peak_bytes));
        self.steps += 1;
        for job in coming.iter().filter(|job| job.is_finished()) {
            let request = rule.at(job.input_size);
            self.jobs += 1;
            self.asked_gib_hours = added(self.asked_gib_hours, Waste::of(job).gib_hours);
            self.advice.add(job, request.seconds, request.bytes);
            self.largest_plus_a_fifth.add(job, seconds, bytes);
        }
    }
}
