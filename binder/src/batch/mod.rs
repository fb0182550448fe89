//! Batch systems. A new one is a module with a [`BatchSystem`], and a line in [`SYSTEMS`].
//!
//! Grouping orders into jobs, submitting each exactly once and following it are common to all.

mod backlog;
mod diagnoses;
pub(crate) mod grid_engine;
pub(crate) mod htcondor;
mod inside;
pub(crate) mod jobs;
pub(crate) mod layout;
pub(crate) mod limits;
mod listing;
pub(crate) mod pilot;
pub(crate) mod queue;
pub(crate) mod reserver;
mod short;
pub(crate) mod slurm;
pub(crate) mod submit;
pub(crate) mod submitter;
mod throttle;
mod watch;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use ecost_jobscript::Directive;
use ecost_record::Verdict;
use ecost_units::{Error, Result};
use ecost_workflow::{Backend, Resource};
use serde::{Deserialize, Serialize};

use crate::attempt::{Extras, Grant};
use crate::program::Ran;
use crate::spool::Place;
use jobs::{Batch, Dependency, JobRef};
use limits::{Config, Limits, Node};
pub use short::{ShortJob, run_short_job};

/// Each system, under its name in resource files. A stored queue that names none is of the first.
const SYSTEMS: &[(Backend, &dyn BatchSystem)] = &[
    (Backend::Slurm, &slurm::Slurm),
    (Backend::Htcondor, &htcondor::Htcondor),
    (Backend::GridEngine, &grid_engine::GridEngine),
];

/// The most jobs that one command is given, so that it fits any limit on arguments.
const IDS_IN_CALL: usize = 1000;

/// Runs a command on the host from which jobs are submitted.
pub(crate) type Runner<'a> = &'a mut dyn FnMut(&[&str]) -> io::Result<Ran>;

/// The commands and the words of one batch system. Jobs go by the ids that its users know.
pub(crate) trait BatchSystem: submitter::Submitter {
    fn names(&self) -> Names;

    /// The nodes of the partitions that the user is shown, or of the `hidden` ones too.
    fn nodes(&self, queue: &BatchQueue, run: Runner<'_>, hidden: bool) -> Result<Vec<Node>>;
    fn config(&self, queue: &BatchQueue, run: Runner<'_>) -> Config;
    /// For each partition that would not run the user's jobs, the reason.
    fn closed_partitions(&self, _: &BatchQueue, _: Runner<'_>) -> HashMap<String, String> {
        HashMap::new()
    }
    /// The arguments that keep a job to some `nodes` of a partition, and off the `others`.
    fn confine(&self, nodes: &[String], others: &[&str]) -> Vec<String>;
    /// An option of a user's script as arguments, if it says who runs the job or on what.
    fn carried(&self, option: &Directive) -> Vec<String>;
    /// The clusters that the user's arguments or the environment name.
    fn stated_clusters(&self, _: &BatchQueue) -> Option<String> {
        None
    }
    /// Refuses arguments of a resource with which no job could be started or followed.
    fn check_args(&self, _: &[String]) -> Result<()> {
        Ok(())
    }
    /// Refuses a task whose job could not be started or followed.
    fn check_task(&self, cluster: &Cluster, grant: Grant, extras: &Extras) -> Result<()>;
    /// Removes the variables that would filter the system's answers, override a script, or make a
    /// new job take itself for the one that this process is in.
    fn clean_environment(&self, command: &mut Command);

    /// The words that run the command after them on a node and wait for it, if the system has such.
    fn short_job(&self, _: &BatchQueue, _: &ShortJob) -> Option<Vec<String>> {
        None
    }
    /// Its advance reservations, if ecost can make them.
    fn reserver(&self) -> Option<&dyn reserver::Reserver> {
        None
    }
    /// Whether a job can wait in the queue for single jobs. If not, it is submitted after them.
    fn has_dependencies(&self) -> bool {
        false
    }
    /// The lines that head a script. Any text of the user's is a plain word, or quoted for the shell.
    fn directives(
        &self,
        cluster: &Cluster,
        batch: &Batch,
        dependency: Option<&Dependency>,
    ) -> Vec<String>;
    /// The command that submits a script, but for the script. The job's own output goes to
    /// `BATCH.ELEMENT.out` beside it, counted from 0.
    fn submit_command(&self, cluster: &Cluster, batch: &Batch, target: Option<&str>)
    -> Vec<String>;
    /// Gives that command its script.
    fn hand_over(&self, command: &mut Command, _: &Batch, script: &Path) {
        command.arg(script);
    }
    /// The job in that command's output, or in the line `NUMBER;CLUSTER` that ecost saves for it.
    fn job_id(&self, output: &str) -> Option<JobId>;
    /// What its complaint means, or `None` if the job may have been taken all the same.
    fn refusal(&self, error: &str) -> Option<Refusal>;
    /// The id of a job or of an element. It begins with the number, and no digit follows that.
    fn id(&self, job: &JobRef) -> String;

    /// All this user's jobs, by id, in one call.
    fn list(&self, cluster: Option<&str>) -> Result<HashMap<String, Listed>, String>;
    /// For a pending job that is listed without a reason: why no node could run it, even an idle one.
    fn diagnose(&self, _id: &str) -> Option<String> {
        None
    }
    /// The last states of those jobs that have ended, as far as accounting answers.
    fn accounted(&self, cluster: Option<&str>, ids: &[String]) -> HashMap<String, String>;
    /// Cancels jobs, and says whether the system was there to hear it.
    fn cancel(&self, cluster: Option<&str>, ids: &[String]) -> bool;
    /// What a state means. That of a job which neither the queue nor accounting knows is empty.
    fn state(&self, name: &str) -> JobState;
    /// For a reason to wait that no other job's end will lift: the seconds for which it must last
    /// before it is believed. The reason may be stale, and a request can still be mended.
    fn patience(&self, reason: &str, config: &Config) -> Option<f64>;
    /// What the system did to a job, from its state and from what it wrote in the job's output.
    fn intervention(&self, state: &str, output: &str) -> Option<(Verdict, String)>;

    /// If this process is one of the system's jobs: readies it for the system's signals, and gives
    /// its element of an array, from 0.
    fn enter_job(&self) -> Option<usize>;
    /// The job that this process is in, which other attempts may share.
    fn allocation(&self, is_shared: bool) -> Option<Box<dyn Allocation>>;
    /// The variables that the system has set to the cores of the whole job that this process is in.
    fn thread_variables(&self) -> Vec<&'static str> {
        Vec::new()
    }
}

/// A job as its supervisor sees it from inside.
pub(crate) trait Allocation {
    /// The program that starts steps, whose processes are not its own descendants.
    fn launcher(&self) -> &'static str;
    /// The kills for memory in the job, if it has a control group.
    fn oom_kills(&self) -> Option<u64>;
    /// Whether the system has written nothing in the job's output, as it does before a kill.
    fn is_silent(&self) -> bool;
    /// Notes the launchers that run now, and says whether any is new.
    fn note_launchers(&mut self, pids: &[i32]) -> bool;
    /// The processes of the attempt's steps on this node. `own` are its other processes.
    fn step_processes(&mut self, own: &[i32], record: &Path) -> Vec<i32>;
    /// Whether all its work was on this node, and the step of each launcher was seen.
    fn was_seen_whole(&self) -> bool;
    /// The seconds until its time limit, if the system says.
    fn seconds_left(&self) -> Option<f64>;
    /// If it has several nodes: the words that run the command after them once on each.
    fn on_each_node(&self) -> Option<Vec<String>>;
    /// The variables that keep a step going when some of its processes or nodes are lost.
    fn sparing_variables(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }
    /// The address space of each process, if that is how the system limits its memory.
    fn address_space(&self) -> Option<u64> {
        None
    }
}

/// For messages: a system's name, and its commands that submit and that list partitions.
pub(crate) struct Names {
    pub system: &'static str,
    pub submit: &'static str,
    pub partitions: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum JobState {
    Pending,
    Active,
    Cancelled,
    Failed,
    /// The system has stopped it, and keeps it in the queue until it is cancelled.
    Stuck,
    /// It has left no trace, as a job does on some systems if it is cancelled while it waits.
    Vanished,
    /// It is over in any other way.
    Ended,
}

impl JobState {
    pub(crate) fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Active)
    }
}

/// A job's number, and its cluster if one was named.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct JobId {
    pub number: String,
    pub cluster: Option<String>,
}

/// Why a submission has certainly made no job.
#[derive(Debug, PartialEq)]
pub(crate) enum Refusal {
    /// This limit on the number of jobs is reached for now.
    QueueFull(String),
    ArrayTooLarge,
    Other,
}

/// A job as the queue lists it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub state: String,
    pub name: String,
    /// Why it is pending, if that is known.
    pub reason: String,
}

/// The number of the job of this name.
fn number_of_name(jobs: &HashMap<String, Listed>, name: &str) -> Option<String> {
    let (id, _) = jobs.iter().find(|(_, job)| job.name == name)?;
    Some(id.split(|c: char| !c.is_ascii_digit()).next()?.to_owned())
}

/// A partition of a batch system.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct BatchQueue {
    /// The system.
    #[serde(skip_serializing_if = "is_first")]
    pub system: Backend,
    /// The partition, or the cluster's default.
    pub partition: Option<String>,
    /// More arguments for the command that submits.
    pub args: Vec<String>,
}

fn is_first(system: &Backend) -> bool {
    *system == SYSTEMS[0].0
}

impl Default for BatchQueue {
    fn default() -> Self {
        Self { system: SYSTEMS[0].0, partition: None, args: Vec::new() }
    }
}

impl BatchQueue {
    /// The queue of a resource, if its tasks are batch jobs.
    pub fn of(resource: &Resource) -> Result<Option<Self>> {
        let (partition, args) = (resource.partition.clone(), resource.submit_args().to_vec());
        let queue = Self { system: resource.backend, partition, args };
        queue.validate().map(|()| resource.backend.is_batch().then_some(queue))
    }

    /// The same with those options of a script that say who runs it and on what.
    pub fn carrying(mut self, options: &[Directive]) -> Self {
        let system = self.system();
        self.args.extend(options.iter().flat_map(|option| system.carried(option)));
        self
    }

    /// Its arguments, with any that keep a job to some `nodes` of a partition and off the `others`.
    pub fn confined(&self, nodes: &[String], others: &[&str]) -> Vec<String> {
        let more = (!others.is_empty()).then(|| self.system().confine(nodes, others));
        [self.args.clone(), more.unwrap_or_default()].concat()
    }

    /// Refuses a partition name that could not stand in a script as it is, and arguments that no job
    /// could have.
    pub fn validate(&self) -> Result<()> {
        let is_plain = |c: char| c.is_alphanumeric() || "_-.,+@:".contains(c);
        match &self.partition {
            Some(name) if name.is_empty() || !name.chars().all(is_plain) => Err(Error::new(
                format!("{name:?} is not the name of a partition"),
                format!("use one that `{}` lists", self.system().names().partitions),
            )),
            _ => self.system().check_args(&self.args),
        }
    }

    /// The command that prints the accounting of the user's jobs of so many `days`.
    pub fn past_jobs(&self, days: u32) -> Command {
        self.command(&self.system().past_jobs(days))
    }

    fn command(&self, words: &[String]) -> Command {
        let mut command = Command::new(&words[0]);
        self.system().clean_environment(&mut command);
        command.args(&words[1..]);
        command
    }

    pub(crate) fn system(&self) -> &'static dyn BatchSystem {
        SYSTEMS.iter().find(|(name, _)| *name == self.system).unwrap_or(&SYSTEMS[0]).1
    }
}

/// Where jobs go, and what they need to know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cluster {
    pub place: Place,
    #[serde(rename = "slurm")]
    pub queue: BatchQueue,
    pub limits: Limits,
    #[serde(default)]
    pub config: Config,
    /// The ecost that the nodes run.
    pub program: PathBuf,
    /// What sets this workflow's job names apart.
    pub run: String,
}

impl Cluster {
    pub(crate) fn system(&self) -> &'static dyn BatchSystem {
        self.queue.system()
    }

    /// The user's arguments for a task's job: the resource's, and then the task's own.
    fn args(&self, extras: &Extras) -> Vec<String> {
        [&self.queue.args[..], &extras.args].concat()
    }
}

/// Prepares a command that may be any system's.
pub(crate) fn clean_environment(command: &mut Command) {
    SYSTEMS.iter().for_each(|(_, system)| system.clean_environment(command));
}

/// Readies this process as a job of any system, and gives its element of an array.
pub(crate) fn enter_job() -> Option<usize> {
    SYSTEMS.iter().find_map(|(_, system)| system.enter_job())
}

/// See [`BatchSystem::thread_variables`].
pub(crate) fn thread_variables() -> impl Iterator<Item = &'static str> {
    SYSTEMS.iter().flat_map(|(_, system)| system.thread_variables())
}

/// Runs one of a system's commands on this host.
fn run(words: &[impl AsRef<str>]) -> Ran {
    let words: Vec<String> = words.iter().map(|word| word.as_ref().to_owned()).collect();
    crate::program::run(&words, &[], clean_environment)
}

/// What a command prints, or its complaint.
fn ask(run: Runner<'_>, words: &[&str]) -> Result<String, String> {
    let ran = run(words).map_err(|error| error.to_string())?;
    if ran.succeeded { Ok(ran.stdout) } else { Err(ran.stderr.trim().to_owned()) }
}

/// The same on this host.
fn ask_here(words: &[&str]) -> Result<String, String> {
    ask(&mut |words| Ok(run(words)), words)
}

/// Whether `program` has removed these jobs, or at least met no fault that `is_passing`.
fn cancel_with(program: &str, ids: &[String], is_passing: fn(&str) -> bool) -> bool {
    ids.chunks(IDS_IN_CALL)
        .all(|ids| !is_passing(&run(&[&[program.to_owned()], ids].concat()).stderr))
}

/// The one job number among `lines`, which a site's notice may make ambiguous.
fn only_number<'t>(lines: impl Iterator<Item = &'t str>) -> Option<JobId> {
    let mut numbers = lines.filter(|it| !it.is_empty() && it.bytes().all(|b| b.is_ascii_digit()));
    let number = numbers.next().filter(|_| numbers.next().is_none())?;
    Some(JobId { number: number.to_owned(), cluster: None })
}

/// The job that this process is in, under any system.
pub(crate) fn allocation(is_shared: bool) -> Option<Box<dyn Allocation>> {
    SYSTEMS.iter().find_map(|(_, system)| system.allocation(is_shared))
}
