//! What the next jobs of a step should ask for.

use serde::{Deserialize, Serialize};

use super::curve::{self, Curve};
use super::{Ending, Job};
use crate::history::{Reading, Resource};

/// How many of a step's latest jobs its requests rest on.
const RECENT: usize = 2000;
/// What a peak is multiplied by if no job ran long enough to be sampled twice.
const BARELY_SAMPLED: f64 = 2.0;
/// A request that exceeded all use by this factor, and never killed, is not raised.
const HEADROOM: f64 = 1.25;
/// The share of the run time in which jobs kept no more cores busy than are provided for.
const BUSY_QUANTILE: f64 = 0.9;
/// Cores are kept for this many times the average load, which hides bursts. A load of up to the
/// second figure is that of a serial program.
const CORES: (f64, f64) = (1.25, 1.1);

/// Time, memory and cores, on all nodes together. What the records do not show is left open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// The time limit.
    pub seconds: Option<f64>,
    /// The memory.
    pub bytes: Option<f64>,
    /// The cores.
    pub cores: Option<u32>,
}

/// Requests as functions of the input's size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BySize {
    /// Whether the size counts uncompressed bytes, and not those on disk.
    pub is_uncompressed: bool,
    /// The time limit.
    pub seconds: Option<Curve>,
    /// The memory.
    pub bytes: Option<Curve>,
}

impl BySize {
    /// The largest input of a job that finished.
    pub fn largest_size(&self) -> f64 {
        self.seconds.iter().chain(&self.bytes).map(|curve| curve.largest_size).fold(0.0, f64::max)
    }
}

/// What a step's jobs should ask for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    /// The request for any input up to the largest so far.
    pub request: Request,
    /// The requests for an input of a known size, if most jobs had one.
    pub by_size: Option<BySize>,
    /// The processes and the nodes to spread the request over, if there are several.
    pub ranks_and_nodes: Option<(u32, u32)>,
}

impl Rule {
    /// The request for an input of this `size`, if that is known.
    pub fn at(&self, size: Option<f64>) -> Request {
        let Some((size, curves)) = size.zip(self.by_size) else { return self.request };
        let at = |curve: Option<Curve>| curve.map(|curve| curve.at(size).ceil());
        Request {
            seconds: at(curves.seconds).or(self.request.seconds),
            bytes: at(curves.bytes).or(self.request.bytes),
            ..self.request
        }
    }

    /// `jobs` are oldest first.
    pub(super) fn of(jobs: &[Job]) -> Self {
        let telling = jobs.iter().rev().filter(|job| job.ending != Ending::Failed);
        let mut jobs: Vec<Job> = telling.take(RECENT).copied().collect();
        // A script may have been run on fewer nodes before, and the widest layout holds them all.
        let widest = jobs.iter().filter(|job| job.ranks_and_nodes.is_some());
        let widest = widest.max_by_key(|job| (job.asked_cores, job.ranks_and_nodes)).copied();
        let cores = widest.map_or_else(|| cores(&jobs), |job| job.asked_cores);
        let doubt = if is_barely_sampled(&jobs) { BARELY_SAMPLED } else { 1.0 };
        for job in &mut jobs {
            let doubt = if job.is_finished() { doubt } else { 1.0 };
            *job = Job { peak_bytes: job.peak_bytes.map(|peak| doubt * peak), ..job.on(cores) };
        }
        let sized = || jobs.iter().filter(|job| job.input_size.is_some());
        let is_uncompressed = sized().any(|job| job.is_uncompressed);
        let has_sizes = 2 * sized().count() > jobs.len()
            && sized().all(|job| job.is_uncompressed == is_uncompressed);
        let [(seconds, time), (bytes, memory)] =
            [Resource::Time, Resource::Memory].map(|resource| {
                let curve = has_sizes.then(|| Curve::fit(resource, &jobs)).flatten();
                let enough = always_enough(resource, &jobs);
                let curve =
                    curve.map(|curve| enough.map_or(curve, |most| curve.within(most, HEADROOM)));
                let largest = sized().filter_map(|job| job.input_size).fold(0.0, f64::max);
                let request = curve.map(|curve| curve.at(largest));
                let flat =
                    || Some(curve::request(resource, &jobs)?.min(enough.unwrap_or(f64::MAX)));
                (request.or_else(flat).map(f64::ceil), curve)
            });
        Self {
            request: Request { seconds, bytes, cores },
            by_size: time.or(memory).map(|_| BySize {
                is_uncompressed,
                seconds: time,
                bytes: memory,
            }),
            ranks_and_nodes: widest.and_then(|job| job.ranks_and_nodes),
        }
    }
}

/// The highest request so far, with headroom, unless a job ran out. Its owner may know the limits of
/// the program and of the site, so a wide margin is no reason to go above it.
fn always_enough(resource: Resource, jobs: &[Job]) -> Option<f64> {
    let asked = jobs.iter().filter_map(|job| job.asked(resource)).reduce(f64::max)?;
    jobs.iter().try_fold(asked, |enough, job| match job.reading(resource) {
        Reading::Killed(_) => None,
        Reading::Unknown => Some(enough),
        Reading::Exact(used) | Reading::Sampled(used) | Reading::AtLeast(used) => {
            Some(enough.max(HEADROOM * used))
        }
    })
}

/// Whether there are peaks, and all are of jobs that ended before a second sample.
pub(super) fn is_barely_sampled(jobs: &[Job]) -> bool {
    let measured = || jobs.iter().filter(|job| job.is_finished() && job.peak_bytes.is_some());
    measured().next().is_some() && measured().all(|job| job.is_barely_sampled)
}

/// Enough cores for the load, and no more than were asked for: many programs fill what they get.
fn cores(jobs: &[Job]) -> Option<u32> {
    let asked = jobs.iter().filter_map(|job| job.asked_cores).max();
    let load = |job: &Job| Some((job.busy_cores?, job.seconds?.max(1.0)));
    let mut loads: Vec<_> = jobs.iter().filter(|job| job.is_finished()).filter_map(load).collect();
    loads.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = BUSY_QUANTILE * loads.iter().map(|(_, seconds)| seconds).sum::<f64>();
    let busy = loads.iter().find_map(|(busy, seconds)| {
        left -= seconds;
        (left <= 0.0).then_some(*busy)
    });
    let needed = busy.map(|busy| if busy <= CORES.1 { 1 } else { (CORES.0 * busy).ceil() as u32 });
    needed.into_iter().chain(asked).min()
}
