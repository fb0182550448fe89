//! A workflow as the scheduler and the binder see it: sweeps expanded, dependencies found.

use std::collections::BTreeMap;
use std::ops::Range;

use ecost_units::{Bytes, Error, Point, Result, Seconds, text};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::Command;

/// Tasks whose dependencies form no cycle.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workflow {
    /// The name that the file gives.
    pub name: Option<String>,
    /// The tasks, in the file's order.
    pub tasks: Vec<Task>,
    /// The sub-workflows. The first holds the tasks that name none.
    pub groups: Vec<Group>,
    /// The sweeps whose members other tasks decide.
    pub deferred: Vec<Deferred>,
}

/// One task. Paths are normalised, and relative to the workflow's folder.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Task {
    /// Unique in the workflow.
    pub id: String,
    /// The name of the `[[task]]` that it came from, which the members of a sweep share.
    pub name: String,
    /// The line of that `[[task]]`.
    pub line: Option<usize>,
    /// What to run. Only parameters that are not known yet still stand in braces.
    pub command: Option<Command>,
    /// Files read once whole, those of `at_file` and `at_size` among them.
    pub inputs: Vec<String>,
    /// The links that it names among its inputs, where `inputs` has the outputs that they lead to.
    pub input_links: Vec<String>,
    /// Files read while they are written.
    pub streams: Vec<String>,
    /// Files written.
    pub outputs: Vec<String>,
    /// The expected size of each output.
    pub output_size: Option<Bytes>,
    /// The tasks that it depends on, each once, in increasing order.
    pub parents: Vec<Edge>,
    /// Its time at speed 1.
    pub seconds: Option<Seconds>,
    /// Its time at speed 1 on each number of hosts.
    pub seconds_by_hosts: BTreeMap<u32, Seconds>,
    /// The model file that predicts it.
    pub model: Option<String>,
    /// The values of the model's parameters.
    pub at: Point,
    /// A file that holds more parameters, as `n=2000`, and may not exist yet.
    pub at_file: Option<String>,
    /// Parameters that are the size in bytes of files, which may not exist yet.
    pub at_size: BTreeMap<String, Vec<String>>,
    /// For a model to count: the inputs that hold a name of its sweep, and the sweep's
    /// values. Each is given as it was written, and as it is filled.
    pub own_files: Vec<(String, String)>,
    /// Whether it is made from a row of a sheet, or from a file that matches a pattern.
    pub is_listed: bool,
    /// Cores on each host; one if unstated.
    pub cores: Option<u32>,
    /// Memory on each host.
    pub memory: Option<Bytes>,
    /// Memory that its hosts share out, which sets their least number.
    pub total_memory: Option<Bytes>,
    /// Scratch space on each host.
    pub disk: Option<Bytes>,
    /// GPUs on each host.
    pub gpus: u32,
    /// More arguments for `sbatch`, where it runs as a Slurm job.
    pub sbatch_args: Vec<String>,
    /// More commands for `condor_submit`, where it runs as an HTCondor job.
    pub condor_submit_args: Vec<String>,
    /// More arguments for `qsub`, where it runs as a Grid Engine job.
    pub qsub_args: Vec<String>,
    /// The numbers of hosts that it can run on, in increasing order; one host if empty.
    pub hosts: Vec<u32>,
    /// The model parameter that takes the number of hosts.
    pub hosts_parameter: Option<String>,
    /// Whether it is started by an MPI launcher.
    pub mpi: bool,
    /// Whether its ranks go on when some are lost.
    pub fault_tolerant: bool,
    /// Its ratio of computation to communication, by resource name.
    pub gamma: BTreeMap<String, f64>,
    /// The operating system that it needs.
    pub os: Option<String>,
    /// The architecture that it needs.
    pub arch: Option<String>,
    /// The software that it needs.
    pub software: Vec<String>,
    /// The only resources that it may use; any if empty.
    pub resources: Vec<String>,
    /// Other ways to do the task, of which the scheduler picks one.
    pub variants: Vec<Variant>,
    /// Environment variables.
    pub env: BTreeMap<String, String>,
    /// The time after which it is stopped.
    pub time_limit: Option<Seconds>,
    /// How often it is tried again after a failure.
    pub retries: Option<u32>,
    /// The file from which it resumes.
    pub checkpoint: Option<String>,
    /// How it is told to save that file.
    pub checkpoint_signal: crate::CheckpointSignal,
    /// Source to build on the target first.
    pub package: Option<Box<Package>>,
    /// The image that it runs in. Any file of that is among its inputs.
    pub container: Option<Box<crate::Container>>,
    /// The name that it shares with the tasks that start at the same moment.
    pub together: Option<String>,
    /// Its sub-workflow, as an index into [`Workflow::groups`].
    pub group: usize,
}

/// A dependency on another task.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Edge {
    /// The parent, as an index into [`Workflow::tasks`].
    pub task: usize,
    /// The data that it hands over.
    pub bytes: Bytes,
    /// The number of files that hold the data.
    pub files: u32,
    /// Whether all of it is streamed, so that the two tasks may overlap.
    pub streamed: bool,
    /// Whether the parent only decides which members the child's sweep has.
    pub is_for_members: bool,
}

/// Source code that is built on the machine that runs it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Package {
    /// The folder of the source.
    pub source: String,
    /// The shell command that builds it.
    pub build: String,
    /// The libraries that the build needs.
    #[serde(default)]
    pub libraries: Vec<String>,
}

/// One way to do a task. What it leaves out is as the task states it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Variant {
    /// Unique in the task.
    pub name: String,
    /// What to run.
    pub command: Option<Command>,
    /// Its time at speed 1.
    pub seconds: Option<Seconds>,
    /// The model file that predicts it.
    pub model: Option<String>,
    /// Cores on each host.
    pub cores: Option<u32>,
    /// GPUs on each host.
    pub gpus: Option<u32>,
    /// Memory on each host.
    #[serde(default, deserialize_with = "super::size::field")]
    pub memory: Option<Bytes>,
    /// The operating system that it needs.
    pub os: Option<String>,
    /// The architecture that it needs.
    pub arch: Option<String>,
    /// The software that it needs besides the task's.
    #[serde(default)]
    pub software: Vec<String>,
}

/// A sub-workflow. Times count from the start of the plan.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Group {
    /// What tasks call it.
    pub name: String,
    /// When it is submitted: none of its tasks starts sooner.
    #[serde(default)]
    pub arrival: Seconds,
    /// When its last task should have ended.
    pub deadline: Option<Seconds>,
    /// Whether the deadline is pass or fail, however small the lateness.
    #[serde(default)]
    pub hard: bool,
    /// How much its lateness counts.
    #[serde(default)]
    pub priority: Priority,
    /// What finishing in time is worth.
    #[serde(default, deserialize_with = "amount")]
    pub value: Option<f64>,
    /// What an hour of waiting costs.
    #[serde(default, deserialize_with = "amount")]
    pub tolerance: Option<f64>,
    /// The whole workflow, as an index into [`Workflow::groups`], if that bids and this does not.
    #[serde(skip)]
    pub part_of: Option<usize>,
}

impl Group {
    /// Whether it states a value or a tolerance.
    pub fn bids(&self) -> bool {
        self.value.or(self.tolerance).is_some()
    }
}

/// Reads an amount of currency.
pub(crate) fn amount<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    match Option::<f64>::deserialize(input)? {
        Some(amount) if !(0.0..=1e30).contains(&amount) => {
            Err(de::Error::custom("this amount is out of range; use a number from 0 to 1e30"))
        }
        amount => Ok(amount.map(f64::abs)),
    }
}

/// A class of service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    /// Wanted as soon as possible; lateness counts four times.
    Gold,
    /// Wanted by its deadline.
    #[default]
    Silver,
    /// Lateness counts a quarter.
    Bronze,
}

/// A sweep over a sheet that a task writes, or over the files in a folder that one does.
#[derive(Clone, Debug, PartialEq)]
pub struct Deferred {
    /// The sheet or pattern.
    pub source: String,
    /// The tasks that write it.
    pub writers: Vec<usize>,
    /// The sweep's tasks. Until the source is read, they only stand in for its members.
    pub members: Range<usize>,
    /// Whether the source has been read.
    pub is_read: bool,
}

impl Workflow {
    /// The index of the task with this id.
    pub fn find(&self, id: &str) -> Result<usize> {
        let ids = || self.tasks.iter().map(|task| task.id.as_str());
        ids().position(|known| known == id).ok_or_else(|| text::unknown("task", id, ids()))
    }

    /// The index of the group whose bid covers this task.
    pub fn bidder(&self, task: usize) -> usize {
        let own = self.tasks[task].group;
        self.groups.get(own).and_then(|group| group.part_of).unwrap_or(own)
    }

    /// Adds an independent workflow, with `prefix/` before the names of its tasks and groups.
    pub fn append(&mut self, prefix: &str, other: Self) {
        let (tasks, groups) = (self.tasks.len(), self.groups.len());
        self.groups.extend(other.groups.into_iter().enumerate().map(|(index, group)| {
            let name = if index == 0 { prefix.into() } else { format!("{prefix}/{}", group.name) };
            Group { name, part_of: group.part_of.map(|whole| whole + groups), ..group }
        }));
        self.deferred.extend(other.deferred.into_iter().map(|sweep| Deferred {
            writers: sweep.writers.iter().map(|writer| writer + tasks).collect(),
            members: sweep.members.start + tasks..sweep.members.end + tasks,
            ..sweep
        }));
        self.tasks.extend(other.tasks.into_iter().map(|mut task| {
            task.id = format!("{prefix}/{}", task.id);
            task.name = format!("{prefix}/{}", task.name);
            task.together = task.together.map(|name| format!("{prefix}/{name}"));
            task.group += groups;
            task.parents.iter_mut().for_each(|edge| edge.task += tasks);
            task
        }));
    }
}

impl Task {
    /// More arguments for the command that submits it, where it runs on this back end.
    pub fn submit_args(&self, backend: crate::Backend) -> &[String] {
        let all = [&self.sbatch_args[..], &self.condor_submit_args, &self.qsub_args];
        backend.own(all).unwrap_or_default()
    }

    /// The task as one of its variants does it.
    #[must_use]
    pub fn as_variant(&self, variant: &Variant) -> Self {
        let (mut task, variant) = (self.clone(), variant.clone());
        if variant.seconds.is_some() || variant.model.is_some() {
            (task.seconds, task.model) = (variant.seconds, variant.model);
            task.seconds_by_hosts.clear();
        }
        task.command = variant.command.or(task.command);
        task.cores = variant.cores.or(task.cores);
        task.gpus = variant.gpus.unwrap_or(task.gpus);
        task.memory = variant.memory.or(task.memory);
        task.os = variant.os.or(task.os);
        task.arch = variant.arch.or(task.arch);
        task.software.extend(variant.software);
        task.variants.clear();
        task
    }

    /// The files whose sizes may be its parameters.
    pub fn sizing_files(&mut self) -> impl Iterator<Item = &mut String> {
        self.at_size.values_mut().flatten().chain(self.own_files.iter_mut().map(|(_, file)| file))
    }

    /// The model's parameters on `hosts` hosts.
    pub fn at_hosts(&self, hosts: u32) -> Point {
        match &self.hosts_parameter {
            Some(name) => self.at.clone().with(name, f64::from(hosts)),
            None => self.at.clone(),
        }
    }

    /// The task as one of its variants runs on `hosts` hosts, with the values of `at`, `{hosts}` and
    /// the hosts parameter in the command.
    #[must_use]
    pub fn as_placed(&self, variant: Option<&str>, hosts: usize) -> Self {
        let variant = self.variants.iter().find(|v| Some(v.name.as_str()) == variant);
        let mut task = variant.map_or_else(|| self.clone(), |variant| self.as_variant(variant));
        let hosts = hosts.max(1) as u32;
        task.at = task.at_hosts(hosts);
        task.hosts = vec![hosts];
        let values = task.at.clone().with("hosts", f64::from(hosts));
        task.command = task.command.map(|command| command.filled(&values));
        task
    }

    /// An error about this task, at its line.
    pub fn blame(&self, error: Error) -> Error {
        let error = error.context(format_args!("task `{}`", self.id));
        match self.line {
            Some(line) => error.at_line(line),
            None => error,
        }
    }
}
