//! The same files read as jobs, with their requests and their kills. No parameters are needed.
//!
//! A file is read in parts, each under a copy of its headings, so that its text is never held whole.

pub(super) mod plain;
pub(super) mod steps;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use ecost_predictor::advice::{Job, Past};
use ecost_units::{Error, Point, Result, text};

use super::cells::key;
use super::table::{Row, Table};
use super::{Selection, measurements, nextflow, sacct, snakemake};
pub use plain::coming_tasks;
pub use steps::of_job_name;

const MOST_JOBS: usize = 10_000_000;
const MOST_STEPS: usize = 50_000;
/// A fault this near the end of a part may be a row of several lines that goes on in the next.
const LONGEST_ROW: usize = 2000;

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
    /// Reads a file in `parts` that end with whole lines, and says whether its format is known.
    /// It is at `path`, and was found in `folder`.
    pub fn read(
        &mut self,
        parts: impl Iterator<Item = Result<Vec<u8>>>,
        path: &Path,
        folder: &Path,
    ) -> Result<bool> {
        let (mut parts, rule) = (parts.peekable(), steps::of_benchmark(path, folder));
        // The headings and the rows that are still to be read, and the lines dropped between them.
        let (mut text, mut dropped, mut is_known) = (String::new(), 0, false);
        while let Some(part) = parts.next() {
            let before = text.matches('\n').count();
            match text::decode(part?) {
                Ok(part) => text += &part,
                Err(error) => return Err(moved(error, dropped + before)),
            }
            let (lines, is_last) = (text.matches('\n').count(), parts.peek().is_none());
            let start_of = |line: usize| -> usize {
                text.split_inclusive('\n').take(line - 1).map(str::len).sum()
            };
            match self.read_part(&text, &rule, is_last) {
                Ok(None) => return Ok(is_known),
                Ok(Some(done)) => {
                    text.replace_range(start_of(done.start)..start_of(done.end), "");
                    (dropped, is_known) = (dropped + done.len(), true);
                }
                Err(Fault::Layout(error))
                    if !is_last && error.line().is_some_and(|at| at + LONGEST_ROW > lines) => {}
                Err(Fault::Layout(error) | Fault::Cell(error)) => {
                    return Err(moved(error, dropped));
                }
            }
        }
        Ok(is_known)
    }

    /// Reads the rows of `text` and gives their lines. The last job waits, unless no more follows.
    fn read_part(
        &mut self,
        text: &str,
        rule: &str,
        is_last: bool,
    ) -> Result<Option<std::ops::Range<usize>>, Fault> {
        if text.trim_start().starts_with('{') && snakemake::is_json(text) {
            snakemake::json_jobs(text, rule, self).map_err(Fault::Cell)?;
            return Ok(Some(1..text.matches('\n').count() + 1));
        }
        let is_known = |headings: &[String]| {
            [snakemake::knows, nextflow::knows, sacct::knows].iter().any(|knows| knows(headings))
                || measurements::knows(headings, &Selection::default())
        };
        let Some(mut table) = Table::find(text, is_known).map_err(Fault::Layout)? else {
            return measurements::misspelt(text).map_or(Ok(None), |error| Err(Fault::Cell(error)));
        };
        let is_plain = plain::is_meant(&table.headings);
        let is_sacct = !is_plain && sacct::knows(&table.headings);
        let id = table.column(&["jobid", "jobidraw"]).filter(|_| is_sacct);
        let is_job = |row: &Row| row.text(id).is_none_or(|id| !id.contains('.'));
        let first = table.rows().next().map_or(1, |row| row.line);
        let last = table.rows().filter(is_job).last().map_or(first, |row| row.line);
        let read = || {
            table.retain(|_, row| Ok(is_last || row.line < last))?;
            match () {
                () if is_sacct => sacct::jobs(&table, self),
                () if is_plain => plain::jobs(table, self),
                () if snakemake::knows(&table.headings) => snakemake::jobs(&table, rule, self),
                () if nextflow::knows(&table.headings) => nextflow::jobs(table, self),
                () => plain::jobs(table, self),
            }
        };
        read().map_err(Fault::Cell)?;
        Ok(Some(first..last))
    }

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

/// Whether text does not fall into rows, or a row's contents are wrong.
enum Fault {
    Layout(Error),
    Cell(Error),
}

/// `error`, so many `lines` further down.
fn moved(error: Error, lines: usize) -> Error {
    match error.line() {
        Some(line) => Error::new(error.cause(), error.remedy()).at_line(line + lines),
        None => error,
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
