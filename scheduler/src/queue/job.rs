//! Jobs, as a queue sees them.

use std::collections::BTreeSet;

use ecost_units::{Result, Seconds, text};

/// What a job asks a queue for. Whatever is `None` is unknown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// The processors.
    pub cores: Option<u32>,
    /// The time limit.
    pub limit: Option<Seconds>,
    /// The partition, or the number of the queue.
    pub partition: Option<String>,
}

/// One job in a log.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    /// Its name in the log.
    pub id: String,
    /// When it joined the queue, counted from any fixed moment.
    pub submit: Seconds,
    /// How long it waited; `None` if it was still waiting when the log ended.
    pub wait: Option<Seconds>,
    /// What it asked for.
    pub request: Request,
}

/// The partition `name`, in any letter case, as `jobs` spell it.
pub fn partition(jobs: &[Job], name: &str) -> Result<String> {
    let known: BTreeSet<&str> =
        jobs.iter().filter_map(|job| job.request.partition.as_deref()).collect();
    let alike = || known.iter().find(|known| known.eq_ignore_ascii_case(name));
    let found = known.get(name).or_else(alike).map(|name| name.to_string());
    found.ok_or_else(|| text::unknown("partition", name, known))
}
