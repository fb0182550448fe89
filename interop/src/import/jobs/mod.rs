//! The same files read as jobs, with their requests and their kills. No parameters are needed.

pub(super) mod plain;
pub(super) mod steps;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use ecost_predictor::advice::{Job, Past};
use ecost_units::{Error, Point, Result};

use super::cells::key;
pub use plain::coming_tasks;
pub use steps::of_job_name;

const MOST_JOBS: usize = 10_000_000;
const MOST_STEPS: usize = 50_000;

/// Gathers the jobs in one or more files.
#[derive(Debug, Default)]
pub struct JobReader {
    past: Past,
    count: usize,
    /// Digests of the jobs that have ids. Dumps overlap, and a resumed run lists its cached tasks.
    seen: HashSet<u64>,
    remarks: Vec<String>,
}

impl JobReader {
    /// Adds a job that was read elsewhere.
    pub fn add(&mut self, step: &str, job: Job) -> Result<()> {
        match self.past.get_mut(step) {
            Some(jobs) => jobs.push(job),
            None => drop(self.past.insert(step.to_owned(), vec![job])),
        }
        self.count += 1;
        let (limit, what) = match () {
            () if self.count > MOST_JOBS => (MOST_JOBS, "jobs"),
            () if self.past.len() > MOST_STEPS => (MOST_STEPS, "steps"),
            () => return Ok(()),
        };
        let cause = format!("there are more than the limit of {limit} {what}");
        Err(Error::new(cause, "keep only the recent jobs, and give those of a step one name"))
    }

    /// Whether no job was read before that has this `identity`.
    pub(super) fn is_new(&mut self, identity: impl Hash) -> bool {
        let mut hasher = DefaultHasher::new();
        identity.hash(&mut hasher);
        self.seen.insert(hasher.finish())
    }

    pub(super) fn remark(&mut self, remark: &str) {
        if self.remarks.iter().all(|made| made != remark) {
            self.remarks.push(remark.to_owned());
        }
    }

    /// The jobs, and what was left out or guessed.
    pub fn finish(mut self) -> (Past, Vec<String>) {
        let mut spellings = HashMap::from([("total".to_owned(), None)]);
        for name in self.past.keys() {
            self.remarks.extend(spellings.insert(key(name), Some(name)).map(|other| match other {
                Some(other) => {
                    format!("`{other}` and `{name}` are spelt alike, but count as two steps")
                }
                None => format!("`{name}` counts as a step; remove it if it is a row of sums"),
            }));
        }
        (self.past, self.remarks)
    }
}

/// The seconds since 1970 in a date, or in Nextflow's milliseconds. They only put jobs in order, so
/// the zone does not matter, and jobs whose dates cannot be read keep the order of their rows.
pub(super) fn moment(cell: Option<&str>) -> f64 {
    let seconds = |cell: &str| match cell.parse::<jiff::civil::DateTime>() {
        Ok(date) if cell.contains('-') => {
            Some(date.duration_since(jiff::civil::date(1970, 1, 1).into()).as_secs_f64())
        }
        _ => Point::parse_value(cell).ok().map(|milliseconds| milliseconds / 1e3),
    };
    cell.and_then(seconds).unwrap_or(0.0)
}

/// An amount of 0 stands for one that was not measured, or for no limit.
pub(super) fn positive(amount: Option<f64>) -> Option<f64> {
    amount.filter(|amount| *amount > 0.0 && amount.is_finite())
}

/// The whole cores in an amount.
pub(super) fn cores(amount: Option<f64>) -> Option<u32> {
    positive(amount).map(|cores| cores.ceil() as u32)
}
