//! The batches that the system has not taken yet. They go in order, so parents go before their children.

use std::collections::{BTreeSet, VecDeque};
use std::time::Instant;

use super::jobs::{Batch, JobRef};
use super::listing::{BETWEEN_CALLS, Listing};
use super::submit::Submission;
use super::throttle::Throttle;
use super::{Cluster, JobId, Refusal, number_of_name};
use crate::attempt::{AttemptId, now};

/// How often a batch is sent although the system may have taken it, and its queue does not show it.
const MOST_UNANSWERED: u32 = 4;

pub(super) struct Backlog {
    entries: VecDeque<Entry>,
    throttle: Throttle,
    most_in_array: usize,
    /// Why the system last put a batch off.
    obstacle: Option<String>,
}

struct Entry {
    batch: Batch,
    /// Set while the system may have it: a listing from after this time will tell.
    in_doubt_until: Option<f64>,
    unanswered: u32,
}

/// What became of the first batch.
pub(super) enum Progress {
    Taken(Batch, JobId),
    /// Every order has been withdrawn, or has run.
    Needless(Batch),
    Refused(Batch, String),
}

impl Backlog {
    pub(super) fn new() -> Self {
        Self {
            entries: VecDeque::new(),
            throttle: Throttle::new(Instant::now()),
            most_in_array: usize::MAX,
            obstacle: None,
        }
    }

    pub(super) fn push(&mut self, batch: Batch) {
        self.entries.push_back(Entry { batch, in_doubt_until: None, unanswered: 0 });
    }

    /// Adds a batch that an earlier agent may have submitted.
    pub(super) fn push_in_doubt(&mut self, batch: Batch) {
        self.entries.push_back(Entry { batch, in_doubt_until: Some(now()), unanswered: 0 });
    }

    pub(super) fn attempts(&self) -> impl Iterator<Item = AttemptId> {
        self.entries.iter().flat_map(|entry| &entry.batch.orders).map(|order| order.id)
    }

    /// Takes out these attempts, unless the system may have them, and says which it took.
    pub(super) fn withdraw(&mut self, ids: &BTreeSet<AttemptId>) -> Vec<AttemptId> {
        let mut taken = Vec::new();
        for entry in self.entries.iter_mut().filter(|entry| entry.in_doubt_until.is_none()) {
            let orders = entry.batch.orders.extract_if(.., |order| ids.contains(&order.id));
            taken.extend(orders.map(|order| order.id));
        }
        self.entries.retain(|entry| !entry.batch.orders.is_empty());
        taken
    }

    /// Why the batches that are left have to wait, if the system has said.
    pub(super) fn obstacle(&self) -> Option<&str> {
        self.obstacle.as_deref().filter(|_| !self.entries.is_empty())
    }

    /// So many jobs have left the queue.
    pub(super) fn freed(&mut self, jobs: usize) {
        self.throttle.freed(jobs);
    }

    /// Whether a listing made now would settle a doubt.
    pub(super) fn needs_listing(&self) -> bool {
        self.entries.iter().any(|entry| entry.in_doubt_until.is_some_and(|until| until <= now()))
    }

    /// Settles doubts by a listing, and takes out the batches that it shows.
    pub(super) fn find(&mut self, run: &str, listing: &Listing) -> Vec<(Batch, String)> {
        let (Ok(jobs), mut found) = (&listing.jobs, Vec::new()) else { return Vec::new() };
        for mut entry in std::mem::take(&mut self.entries) {
            let name = entry.in_doubt_until.map(|_| entry.batch.name(run));
            match name.and_then(|name| number_of_name(jobs, &name)) {
                Some(number) => found.push((entry.batch, number)),
                None => {
                    entry.in_doubt_until.take_if(|until| *until <= listing.asked);
                    self.entries.push_back(entry);
                }
            }
        }
        found
    }

    /// Offers as much of the first batch as the system may take, unless it must wait.
    pub(super) fn submit_next(
        &mut self,
        cluster: &Cluster,
        target: Option<&str>,
        job_of: impl Fn(AttemptId) -> Option<JobRef>,
    ) -> Option<Progress> {
        loop {
            let entry = self.entries.front_mut().filter(|entry| entry.in_doubt_until.is_none())?;
            let most = Some(self.throttle.offer(Instant::now())).filter(|most| *most > 0)?;
            let part = entry.batch.first_jobs(most.min(self.most_in_array));
            let jobs = part.job_count();
            return Some(match cluster.submit(&part, part.dependency(&job_of).as_ref(), target) {
                Submission::Taken(id) => {
                    self.throttle.taken(jobs, Instant::now());
                    Progress::Taken(self.remove(part), id)
                }
                Submission::Needless => Progress::Needless(self.remove(part)),
                Submission::Refused(Refusal::ArrayTooLarge, _) if jobs > 1 => {
                    self.most_in_array = jobs / 2;
                    continue;
                }
                Submission::Refused(Refusal::QueueFull(limit), _) => {
                    self.throttle.refused(jobs, Instant::now());
                    self.obstacle = Some(limit);
                    continue;
                }
                Submission::Refused(_, why) => Progress::Refused(self.remove(part), why),
                Submission::Unsure(why) if entry.unanswered >= MOST_UNANSWERED => {
                    Progress::Refused(self.remove(part), why)
                }
                Submission::Unsure(why) => {
                    let unanswered = entry.unanswered + 1;
                    let pause = BETWEEN_CALLS * f64::from((1 << entry.unanswered) - 1);
                    let (batch, in_doubt_until) = (self.remove(part), Some(now() + pause));
                    self.entries.push_front(Entry { batch, in_doubt_until, unanswered });
                    self.obstacle = Some(why);
                    continue;
                }
            });
        }
    }

    /// Takes a leading part off the first batch.
    fn remove(&mut self, part: Batch) -> Batch {
        if let Some(entry) = self.entries.front_mut() {
            entry.batch.orders.drain(..part.orders.len());
            if entry.batch.orders.is_empty() {
                self.entries.pop_front();
            }
        }
        part
    }
}
