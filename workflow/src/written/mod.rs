//! The workflow file as users write it.

mod axis;
mod expand;
mod link;
mod members;
mod placeholders;
mod single;
mod sweep;

use std::collections::BTreeMap;

use ecost_units::{Bytes, Error, Result, Seconds, stored, text};
use schemars::JsonSchema;
use serde::Deserialize;

use super::limits::Limits;
use super::{Command, Group, Package, Priority, Sources, Variant, Workflow};
use crate::values::{Count, Each, Scalar, Values};

const VERSION: u32 = 1;

/// A workflow file. Paths are relative to its folder.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkflowFile {
    /// The format's version; 1 if unstated.
    version: Option<u64>,
    /// A name for reports.
    name: Option<String>,
    /// When the workflow is submitted, from the start of the plan.
    arrival: Option<Seconds>,
    /// When it should have ended, from the start of the plan.
    deadline: Option<Seconds>,
    /// Whether the deadline is pass or fail.
    hard: Option<bool>,
    /// How much its lateness counts.
    priority: Option<Priority>,
    /// What finishing in time is worth.
    #[serde(default, deserialize_with = "crate::workflow::amount")]
    value: Option<f64>,
    /// What an hour of waiting costs.
    #[serde(default, deserialize_with = "crate::workflow::amount")]
    tolerance: Option<f64>,
    /// Sub-workflows with an arrival, deadline, priority or bid of their own.
    #[serde(default)]
    group: Vec<Group>,
    /// The tasks.
    #[serde(default)]
    task: Vec<WrittenTask>,
}

/// A task, or with `foreach` a sweep of tasks.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "Task")]
struct WrittenTask {
    /// Unique in the workflow.
    name: String,
    /// One task for each row of this sheet, or each combination of these values, which fill
    /// `{name}` in its text. A value with a wildcard stands for the files that match it.
    foreach: Each,
    /// An input, stream or `after` that holds one of these names stands for all its values.
    gather: Each,
    /// A list is run as it is; a string goes to sh.
    command: Option<Command>,
    /// Files read once whole. The tasks that write them come first.
    inputs: Vec<String>,
    /// Files read while they are written.
    streams: Vec<String>,
    /// Files written.
    outputs: Vec<String>,
    /// The expected size of each output.
    output_size: Option<Scalar>,
    /// Tasks or sweeps that must end first, though no file says so.
    after: Vec<String>,
    /// The time at speed 1.
    seconds: Option<Scalar>,
    /// The time at speed 1 on each number of hosts.
    seconds_by_hosts: BTreeMap<String, Seconds>,
    /// The model file that predicts time and memory.
    model: Option<String>,
    /// The model's parameters, which also fill `{name}` in the command.
    at: BTreeMap<String, Scalar>,
    /// An input that holds more parameters, as `n=2000`.
    at_file: Option<String>,
    /// Parameters that are the size in bytes of an input, or of a list of them.
    at_size: BTreeMap<String, Values>,
    /// Cores on each host.
    cores: Option<Count>,
    /// GPUs on each host.
    gpus: Option<Count>,
    /// Memory on each host.
    memory: Option<Scalar>,
    /// Memory that the hosts share out.
    #[serde(deserialize_with = "super::size::field")]
    total_memory: Option<Bytes>,
    /// Scratch space on each host.
    disk: Option<Scalar>,
    /// More arguments for `sbatch`, where it runs as a Slurm job.
    sbatch_args: Vec<String>,
    /// More commands for `condor_submit`, where it runs as an HTCondor job.
    condor_submit_args: Vec<String>,
    /// More arguments for `qsub`, where it runs as a Grid Engine job.
    qsub_args: Vec<String>,
    /// The number of hosts, or a list or range from which the scheduler picks.
    #[serde(alias = "nodes")]
    hosts: Option<Values>,
    /// The model parameter that takes the number of hosts.
    hosts_parameter: Option<String>,
    /// Whether an MPI launcher starts the command.
    mpi: bool,
    /// Whether its ranks go on when some are lost. It needs `mpi`, and Open MPI 5.
    fault_tolerant: bool,
    /// The ratio of computation to communication on each resource. Up to 1 rules it out.
    gamma: BTreeMap<String, f64>,
    /// The operating system needed.
    os: Option<String>,
    /// The architecture needed.
    arch: Option<String>,
    /// The software needed.
    software: Vec<String>,
    /// The only resources that may run it.
    resources: Vec<String>,
    /// Ways to do the task, of which the scheduler picks one.
    #[serde(alias = "variants")]
    variant: Vec<Variant>,
    /// Environment variables.
    env: BTreeMap<String, Scalar>,
    /// The time after which it is stopped.
    time_limit: Option<Scalar>,
    /// How often it is tried again after a failure.
    retries: Option<u32>,
    /// The file from which it resumes.
    checkpoint: Option<String>,
    /// The signal on which it saves that file, such as `USR1`.
    #[schemars(with = "Option<String>")]
    checkpoint_signal: Option<crate::Signal>,
    /// How long before each time limit it gets that signal.
    checkpoint_lead: Option<Seconds>,
    /// Source to build on the target first.
    package: Option<Package>,
    /// The image that Apptainer runs it in: a SIF file, a sandbox folder, or a URI such as
    /// `docker://debian:12`.
    container: Option<String>,
    /// A name that it shares with the tasks that must start at the same moment.
    together: Option<String>,
    /// Its sub-workflow.
    group: Option<String>,
}

impl WrittenTask {
    fn submit_args(&self) -> [&Vec<String>; 3] {
        [&self.sbatch_args, &self.condor_submit_args, &self.qsub_args]
    }

    /// The text that each member of its sweep holds a copy of, apart from the lists of files.
    fn text(&self) -> String {
        let Self { name, command, model, at, at_file, at_size, variant, env, package, .. } = self;
        let Self { software, resources, gamma, checkpoint, group, os, arch, .. } = self;
        let work = (name, command, model, at, at_file, at_size, variant, env, package);
        let needs = (software, resources, gamma, checkpoint, group, os, arch, self.submit_args());
        format!(
            "{work:?}{needs:?}{:?}",
            (&self.seconds_by_hosts, &self.hosts_parameter, &self.container, &self.together)
        )
    }
}

pub(super) fn from_json(json: &str, limits: Limits, files: &mut dyn Sources) -> Result<Workflow> {
    let file = text::from_json(json).map_err(|error| newer_or(json, VERSION, error))?;
    expand::whole(file, &[], limits, files)
}

pub(super) fn from_toml(toml: &str, limits: Limits, files: &mut dyn Sources) -> Result<Workflow> {
    let lines = header_lines(toml, "task");
    let file = match in_pieces(toml) {
        Some(file) => file,
        None => {
            text::from_toml(toml).map_err(|error| match toml.contains("\"schemaVersion\"") {
                true => Error::new("there is text before the JSON", "start the file at its `{`")
                    .at_line(1),
                false => newer_or(toml, VERSION, error),
            })?
        }
    };
    let lines = if lines.len() == file.task.len() { &lines[..] } else { &[] };
    expand::whole(file, lines, limits, files)
}

/// Reads a long file a piece at a time, since a TOML tree is thirty times the size of its text.
///
/// A cut inside a string leaves a piece that does not parse. Then, as after any other error, the
/// caller reads the file whole.
fn in_pieces(mut rest: &str) -> Option<WorkflowFile> {
    const PIECE: usize = 1 << 16;
    const HEADER: &[u8] = b"\n[[task]]";
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Piece {
        task: Vec<WrittenTask>,
        #[serde(default)]
        group: Vec<Group>,
    }
    let mut next_piece = || {
        let beyond = rest.as_bytes().get(PIECE..).unwrap_or_default();
        let cut = beyond.windows(HEADER.len()).position(|window| window == HEADER);
        let piece;
        (piece, rest) = rest.split_at(cut.map_or(rest.len(), |cut| PIECE + cut + 1));
        Some(piece).filter(|piece| !piece.is_empty())
    };
    let mut file: WorkflowFile = toml::from_str(next_piece()?).ok()?;
    while let Some(piece) = next_piece() {
        let piece: Piece = toml::from_str(piece).ok()?;
        file.task.extend(piece.task);
        file.group.extend(piece.group);
    }
    Some(file)
}

/// The lines that open a `[[table]]`.
pub(super) fn header_lines(toml: &str, table: &str) -> Vec<usize> {
    let opens = |line: &str| {
        let name = line.trim_start().strip_prefix("[[").and_then(|rest| rest.split_once("]]"));
        name.is_some_and(|(name, _)| name.trim() == table)
    };
    toml.lines().zip(1..).filter(|(line, _)| opens(line)).map(|(_, number)| number).collect()
}

/// Why a file did not parse: its version, if that is newer than `newest`, or else `error`.
pub(super) fn newer_or(text: &str, newest: u32, error: Error) -> Error {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let preamble = text.split("\n[").next().unwrap_or_default();
    let found: Option<Versioned> =
        toml::from_str(preamble).ok().or_else(|| serde_json::from_str(text).ok());
    found.and_then(|found| stored::check_version(found.version, newest).err()).unwrap_or(error)
}
