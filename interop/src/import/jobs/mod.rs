//! The same files read as jobs, with their requests and their kills. No parameters are needed.

mod accounted;
pub(super) mod plain;
pub(super) mod steps;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use ecost_jobscript::{BatchSystem, FOLLOW_UP};
use ecost_predictor::advice::{Advice, Job, Past, SiteNames};
use ecost_units::{Error, Point, Result};

use super::cells::key;
pub use plain::coming_tasks;
pub use steps::of_job_name;

const MOST_JOBS: usize = 10_000_000;
const MOST_STEPS: usize = 50_000;
/// The seconds between two samples of a job's memory, as Slurm takes them by default.
pub(super) const MEMORY_PERIOD: f64 = 30.0;
/// A job that was sampled only at its start, and then held less than this, showed only its shell.
const SHELL_BYTES: f64 = (16 << 20) as f64;
/// A job that failed with this share of its memory in use is taken to have run out of it.
const FULL: f64 = 0.95;

/// Gathers the jobs in one or more files.
#[derive(Debug, Default)]
pub struct JobReader {
    past: Past,
    count: usize,
    /// Digests of the jobs that have ids. Dumps overlap, and a resumed run lists its cached tasks.
    seen: HashSet<u64>,
    remarks: Vec<String>,
    /// The batch system of the last file of accounting, and the names that each step has used there.
    system: Option<BatchSystem>,
    names: HashMap<String, SiteNames>,
}

impl JobReader {
    /// Adds a job that was read elsewhere, unless it is one of ecost's own.
    pub fn add(&mut self, step: &str, job: Job) -> Result<()> {
        if step == FOLLOW_UP {
            return Ok(());
        }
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

    /// How many jobs it has read.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The advice on the jobs, and what was left out or guessed.
    pub fn advice(mut self, replays: bool) -> (Advice, Vec<String>) {
        let (system, mut names) = (self.system, std::mem::take(&mut self.names));
        let (past, remarks) = self.finish();
        let mut advice = Advice::of(past, replays);
        advice.system = system.map(|system| BatchSystem::NAMES[system as usize].to_owned());
        for step in &mut advice.steps {
            step.grid_engine = names.remove(&step.name);
            step.notes.extend(step.grid_engine.as_ref().and_then(accounted::note));
        }
        (advice, remarks)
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
        Ok(date) if cell.contains('-') => Some(since_1970(date)),
        _ => Point::parse_value(cell).ok().map(|milliseconds| milliseconds / 1e3),
    };
    cell.and_then(seconds).unwrap_or(0.0)
}

/// The seconds since 1970 on the clock of `date`.
pub(crate) fn since_1970(date: jiff::civil::DateTime) -> f64 {
    date.duration_since(jiff::civil::date(1970, 1, 1).into()).as_secs_f64()
}

/// A job of so many `seconds` whose batch system has sampled this `peak`.
pub(crate) fn sampled(seconds: Option<f64>, peak: Option<f64>) -> Job {
    let is_within = |periods: f64| seconds.is_some_and(|own| own < periods * MEMORY_PERIOD);
    Job {
        seconds,
        peak_bytes: peak.filter(|peak| !is_within(1.0) || *peak >= SHELL_BYTES),
        is_barely_sampled: is_within(2.0),
        ..Job::default()
    }
}

/// Whether a job that has failed with this `peak` has run out of what it `asked` for.
pub(crate) fn is_full(peak: Option<f64>, asked: Option<f64>) -> bool {
    peak.zip(asked).is_some_and(|(peak, asked)| peak >= FULL * asked)
}

/// An amount of 0 stands for one that was not measured, or for no limit.
pub(crate) fn positive(amount: Option<f64>) -> Option<f64> {
    amount.filter(|amount| *amount > 0.0 && amount.is_finite())
}

/// The whole cores in an amount.
pub(crate) fn cores(amount: Option<f64>) -> Option<u32> {
    positive(amount).map(|cores| cores.ceil() as u32)
}
