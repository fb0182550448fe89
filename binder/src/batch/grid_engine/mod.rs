//! Grid Engine. Its cluster queues stand as partitions.

pub(crate) mod client;
mod follow_up;
mod request;
mod script;
pub(crate) mod site;

use std::collections::{BTreeSet, HashMap};
use std::process::Command;

use ecost_jobscript::Directive;
use ecost_record::Verdict;
use ecost_units::Result;
use rustix::process::{Resource, getrlimit};

use super::inside::PlainJob;
use super::jobs::{Batch, Dependency, JobRef, Shape};
use super::limits::{Config, Node};
use super::{
    Allocation, BatchQueue, BatchSystem, Cluster, JobId, JobState, Listed, Names, Refusal, Runner,
    ask_here, only_number, run,
};
use crate::attempt::{Extras, Grant};
use crate::shell::quote_in_script;
use site::Cell;

/// A variable that is set in every job, and nowhere else.
const IN_JOB: &str = "SGE_JOB_SPOOL_DIR";
/// What a job writes in its output when it is warned of its end.
const WARNED: &str = "Grid Engine is about to kill this job\n";

pub(crate) struct GridEngine;

/// With `-notify`, SIGUSR2 comes before SIGKILL, and SIGUSR1 before a suspension or at `s_rt`.
fn heed_warnings() {
    extern "C" fn on_signal(signal: libc::c_int) {
        if signal == libc::SIGUSR2 {
            // SAFETY: both may be called in a signal handler, and the bytes are a constant's.
            unsafe {
                libc::write(libc::STDERR_FILENO, WARNED.as_ptr().cast(), WARNED.len());
                libc::raise(libc::SIGTERM);
            }
        }
    }
    for signal in [libc::SIGUSR1, libc::SIGUSR2, libc::SIGXCPU] {
        // SAFETY: the handler only writes and signals. Unlike ignoring, it is not passed on to a task.
        unsafe { libc::signal(signal, on_signal as extern "C" fn(libc::c_int) as usize) };
    }
}

impl BatchSystem for GridEngine {
    fn names(&self) -> Names {
        Names { system: "Grid Engine", submit: "qsub", partitions: "qconf -sql" }
    }

    fn nodes(&self, queue: &BatchQueue, run: Runner<'_>, _: bool) -> Result<Vec<Node>> {
        Ok(Cell::read(run)?.nodes(request::names_environment(&queue.args)))
    }

    fn config(&self, queue: &BatchQueue, run: Runner<'_>) -> Config {
        Cell::read(run).map(|cell| cell.config(queue.partition.as_deref())).unwrap_or_default()
    }

    fn closed_partitions(&self, _: &BatchQueue, run: Runner<'_>) -> HashMap<String, String> {
        site::closed_queues(run).unwrap_or_default()
    }

    fn confine(&self, nodes: &[String], _: &[&str]) -> Vec<String> {
        vec!["-l".into(), format!("hostname={}", nodes.join("|"))]
    }

    fn carried(&self, option: &Directive) -> Vec<String> {
        match option.name.as_str() {
            name @ ("P" | "A" | "ar") => vec![format!("-{name}"), option.text().to_owned()],
            // The trials have slots of their own.
            "pe" => vec!["-pe".into(), option.text().split(' ').next().unwrap_or_default().into()],
            _ => Vec::new(),
        }
    }

    fn check_args(&self, args: &[String]) -> Result<()> {
        request::check(args)
    }

    fn check_task(&self, cluster: &Cluster, grant: Grant, extras: &Extras) -> Result<()> {
        request::check(&extras.args).and_then(|()| request::of(cluster, grant, extras).map(drop))
    }

    fn clean_environment(&self, command: &mut Command) {
        command.env_remove(IN_JOB).env_remove("SGE_TASK_ID");
    }

    /// The script opens its own output: Grid Engine would expand `$HOME` or split at `:` in a path.
    fn directives(&self, cluster: &Cluster, batch: &Batch, _: Option<&Dependency>) -> Vec<String> {
        let mut options = vec![
            format!("-N {}", client::job_name(&batch.name(&cluster.run))),
            "-S /bin/sh -wd / -o /dev/null -j y -V -notify -r n -m n".to_owned(),
        ];
        let is_array = batch.shape == Shape::Array;
        options.extend(is_array.then(|| format!("-t 1-{}", batch.orders.len())));
        options
            .extend(request::of(cluster, batch.grant, &batch.orders[0].extras).unwrap_or_default());
        let mut lines: Vec<String> = options.iter().map(|option| format!("#$ {option}")).collect();
        let stem =
            quote_in_script(&cluster.place.jobs().join(batch.id().to_string()).to_string_lossy());
        let element = if is_array { "$((SGE_TASK_ID - 1))" } else { "0" };
        lines.push(format!("exec >>{stem}.{element}.out 2>&1"));
        // `-V` leaves it out.
        let libraries = std::env::var("LD_LIBRARY_PATH").ok();
        lines.extend(
            libraries.map(|path| format!("export LD_LIBRARY_PATH={}", quote_in_script(&path))),
        );
        lines
    }

    fn submit_command(&self, cluster: &Cluster, batch: &Batch, _: Option<&str>) -> Vec<String> {
        let own = [self.names().submit, "-terse", "-b", "n", "-sync", "n"].map(String::from);
        let queue = cluster.queue.partition.iter().flat_map(|name| ["-q".into(), name.clone()]);
        let args = request::passed_on(&cluster.args(&batch.orders[0].extras));
        own.into_iter().chain(queue).chain(args).collect()
    }

    fn job_id(&self, output: &str) -> Option<JobId> {
        only_number(output.lines().filter_map(|line| {
            let line = line.trim().trim_end_matches(';');
            line.split_once(".1-").map(|(number, _)| number).or(Some(line))
        }))
    }

    fn refusal(&self, error: &str) -> Option<Refusal> {
        client::refusal(error)
    }

    fn id(&self, job: &JobRef) -> String {
        job.element.map_or(job.number.clone(), |index| format!("{}.{}", job.number, index + 1))
    }

    fn list(&self, _: Option<&str>) -> Result<HashMap<String, Listed>, String> {
        // `-s` overrides a filter in `sge_qstat`, and `qstat` fills in the user.
        let mut jobs =
            client::parse_queue(&ask_here(&["qstat", "-xml", "-u", "$user", "-s", "prs"])?)?;
        let mut errors = HashMap::new();
        for (id, job) in jobs.iter_mut().filter(|(_, job)| job.state == client::ERROR) {
            let number = id.split('.').next().unwrap_or_default();
            let ask = || client::error_reason(&run(&["qstat", "-j", number]).stdout);
            job.state += &format!(": {}", errors.entry(number).or_insert_with(ask));
        }
        Ok(jobs)
    }

    fn diagnose(&self, id: &str) -> Option<String> {
        let ran = run(&["qalter", "-w", "v", id.split('.').next()?]);
        client::unsuitability(&(ran.stdout + &ran.stderr))
    }

    fn accounted(&self, _: Option<&str>, ids: &[String]) -> HashMap<String, String> {
        let numbers: BTreeSet<&str> = ids.iter().filter_map(|id| id.split('.').next()).collect();
        let records = |number| run(&["qacct", "-j", number]).stdout;
        let states = |number| client::parse_accounts(&records(number), site::time_limit);
        numbers.into_iter().flat_map(states).collect()
    }

    fn cancel(&self, _: Option<&str>, ids: &[String]) -> bool {
        super::cancel_with("qdel", ids, client::is_passing)
    }

    fn state(&self, name: &str) -> JobState {
        client::meaning(name)
    }

    fn patience(&self, reason: &str, _: &Config) -> Option<f64> {
        reason.starts_with(client::NO_QUEUE).then_some(30.0)
    }

    fn intervention(&self, state: &str, output: &str) -> Option<(Verdict, String)> {
        client::intervention(state, output.contains(WARNED.trim()))
    }

    fn enter_job(&self) -> Option<usize> {
        std::env::var_os(IN_JOB)?;
        heed_warnings();
        std::env::var("SGE_TASK_ID").ok()?.parse::<usize>().ok()?.checked_sub(1)
    }

    fn allocation(&self, _: bool) -> Option<Box<dyn Allocation>> {
        // The job's folder and its control group are both named `JOB.TASK`.
        let folder = std::env::var(IN_JOB).ok()?;
        let is_own = |group: &str| folder.rsplit('/').next() == Some(group);
        let limits = [Resource::As, Resource::Data].map(|limit| getrlimit(limit).current);
        Some(Box::new(PlainJob::new("qrsh", is_own, limits.into_iter().flatten().min())))
    }
}
