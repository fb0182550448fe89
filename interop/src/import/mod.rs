//! Readers for measurements that other tools made.
//!
//! Each reader turns a file into samples, one for each execution. An [`Importer`] finds their
//! parameters, checks that they are of one program, and gathers them into a profile.

pub(crate) mod cells;
mod columns;
mod extrap;
mod gather;
mod hint;
mod job_files;
pub mod jobs;
mod measurements;
mod merge;
mod names;
mod nextflow;
mod outcomes;
mod quantity;
mod repeats;
mod roles;
mod sacct;
mod snakemake;
pub(crate) mod table;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tool_tests;
mod unquoted;
mod workers;

use ecost_profile::{Cutoff, Profile};
use ecost_units::{Bytes, Error, Point, Result, Seconds, text};
pub use merge::merge;
use serde::de::DeserializeOwned;
use table::Table;

/// The most parameters that an execution may have.
const MOST_PARAMETERS: usize = 32;

/// Which executions to take, and where their parameters are.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The shape of the names of the jobs, tasks or files, such as `align_{n}_*`.
    pub pattern: Option<String>,
    /// Labels that an execution must have: its process, rule, job name, call path or a text cell.
    pub only: Vec<String>,
    /// The columns that are parameters. If there are none, they are found.
    pub parameters: Vec<String>,
    /// The column or metric that holds the time, if its name is not a usual one.
    pub metric: Option<String>,
}

/// One execution, as a file records it.
#[derive(Clone, Debug, Default)]
struct Sample {
    line: Option<usize>,
    /// The name of its job, task or file, which may hold parameters.
    name: Option<String>,
    /// What tells it from executions of other programs.
    labels: Vec<String>,
    /// Those of them that can be parameters, under their columns' headings.
    names: Point,
    at: Vec<(String, f64)>,
    /// The size of its input files, which is a parameter if no other settles it.
    input_mebibytes: Option<f64>,
    counts: workers::Counts,
    wall: Option<Seconds>,
    user: Option<Seconds>,
    system: Option<Seconds>,
    peak: Option<Bytes>,
    read: Option<Bytes>,
    written: Option<Bytes>,
    flops: Option<f64>,
    instructions: Option<f64>,
    /// The second at which the tool last looked at its memory, if it only samples that.
    last_sample: Option<f64>,
    /// The CPU that it kept busy, in percent of one core.
    load: Option<f64>,
    /// The limit at which it was killed. Its time and memory are then lower bounds.
    cutoff: Option<Cutoff>,
}

impl Sample {
    fn seconds(&self) -> Option<f64> {
        Some(self.wall?.0)
    }

    /// `error`, at the sample's line if it has one.
    fn place(&self, error: Error) -> Error {
        self.line.into_iter().fold(error, Error::at_line)
    }
}

/// Takes each sample as it is read, so that no reader holds them all.
type Sink<'a> = &'a mut dyn FnMut(Sample) -> Result<()>;

/// Gathers the measurements in one or more files.
#[derive(Debug)]
pub struct Importer {
    selection: Selection,
    gathered: gather::Gathered,
    remarks: Vec<String>,
}

impl Importer {
    /// An importer that has read nothing yet.
    pub fn new(selection: Selection) -> Self {
        Self { selection, gathered: <_>::default(), remarks: Vec::new() }
    }

    /// Reads `text` in whichever format it has. `path` may hold parameters.
    pub fn add(&mut self, text: &str, path: &str) -> Result<()> {
        let pattern = self.selection.pattern.as_deref().map(names::Pattern::new).transpose()?;
        let Self { selection, gathered, remarks } = self;
        let mut sink = |mut sample| match names::resolve(&mut sample, pattern.as_ref()) {
            true => gathered.add(sample, selection),
            false => Ok(()),
        };
        read(text, path, selection, remarks, &mut sink)
    }

    /// What was left out or guessed since the last call, which the user should be told.
    pub fn take_remarks(&mut self) -> Vec<String> {
        std::mem::take(&mut self.remarks)
    }

    /// The profile, with one run for each combination of parameters.
    pub fn finish(self) -> Result<Profile> {
        self.gathered.profile(&self.selection)
    }
}

fn read(
    text: &str,
    path: &str,
    selection: &Selection,
    remarks: &mut Vec<String>,
    sink: Sink,
) -> Result<()> {
    if text.trim_start().starts_with('{') {
        return match snakemake::is_json(text) {
            true => snakemake::json_lines(text, path, selection, sink),
            false => extrap::json(text, selection, sink),
        };
    }
    if extrap::is_text(text) {
        return extrap::text(text, selection, sink);
    }
    let known = |headings: &[String]| {
        let tools = [snakemake::knows, nextflow::knows, sacct::knows];
        tools.iter().any(|knows| knows(headings)) || measurements::knows(headings, selection)
    };
    match Table::find(text, known)? {
        Some(table) if snakemake::knows(&table.headings) => {
            snakemake::read(&table, path, selection, remarks, sink)
        }
        Some(table) if nextflow::knows(&table.headings) => {
            nextflow::read(table, selection, remarks, sink)
        }
        Some(table) if sacct::knows(&table.headings) => {
            sacct::read(&table, selection, remarks, sink)
        }
        Some(table) => measurements::read(table, selection, remarks, sink),
        None => Err(measurements::misspelt(text).unwrap_or_else(|| unrecognised(text))),
    }
}

fn unrecognised(text: &str) -> Error {
    match text.lines().position(|line| line.trim_start().starts_with('{')) {
        Some(index) => {
            Error::new("there is text before the JSON", "remove the lines above").at_line(index + 1)
        }
        None if text.trim().is_empty() => {
            Error::new("the file is empty", "check that whatever writes it has finished")
        }
        None => Error::new(
            "no measurements were found: there is no column of times or of peak memory",
            "head the columns like `n,seconds,peak_bytes`, or name the time's with --metric; \
             files from Extra-P, Snakemake, Nextflow and sacct are read as they are",
        ),
    }
}

/// Reads each line of `text` that is not empty as a JSON value, and gives it with its number.
fn json_lines<T: DeserializeOwned>(text: &str) -> impl Iterator<Item = Result<(T, usize)>> {
    text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).map(|(line, number)| {
        let placed = |error: Error| Error::new(error.cause(), error.remedy()).at_line(number);
        Ok((text::from_json(line).map_err(placed)?, number))
    })
}
