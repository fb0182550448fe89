//! HTCondor. A pool has no partitions, so all its machines stand as one, `pool`.

pub(crate) mod ads;
mod description;
pub(crate) mod events;
pub(crate) mod pool;
mod script;

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use ecost_jobscript::Directive;
use ecost_record::Verdict;
use ecost_units::{Error, Result};

use super::inside::PlainJob;
use super::jobs::{Batch, Dependency, JobRef};
use super::limits::{Config, Node};
use super::{
    Allocation, BatchQueue, BatchSystem, Cluster, JobId, JobState, Listed, Names, Refusal, Runner,
    ask_here, only_number,
};
use crate::attempt::{Extras, Grant};
use pool::Settings;

/// The variable that names the file of a job's ClassAd, inside the job.
const JOB_AD: &str = "_CONDOR_JOB_AD";
const MACHINE_AD: &str = "_CONDOR_MACHINE_AD";
/// The default of `STARTER_NUM_THREADS_ENV_VARS`.
const THREAD_VARIABLES: [&str; 12] = [
    "CUBACORES",
    "GOMAXPROCS",
    "JULIA_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OMP_THREAD_LIMIT",
    "OPENBLAS_NUM_THREADS",
    "PYTHON_CPU_COUNT",
    "ROOT_MAX_THREADS",
    "TF_LOOP_PARALLEL_ITERATIONS",
    "TF_NUM_THREADS",
];

pub(crate) struct Htcondor;

/// Whether a command failed for want of an answer. It may have had its effect all the same.
fn is_passing(error: &str) -> bool {
    let signs = [
        "failed to connect",
        "can't find address",
        "unable to locate",
        "timed out",
        "failed to commit",
        "cedar:",
    ];
    signs.iter().any(|sign| error.to_lowercase().contains(sign))
}

/// The jobs that `condor_q` or `condor_history` prints.
fn jobs(words: &[&str]) -> Result<HashMap<String, Listed>, String> {
    ads::parse(&ask_here(&[words, &["-json", "-attributes", ads::ATTRIBUTES]].concat())?)
}

/// An attribute of the ClassAd in the file that `variable` names, inside a job.
fn attribute(variable: &str, name: &str) -> Option<String> {
    let ad = std::fs::read(std::env::var_os(variable)?).ok()?;
    let value = |line: &str| Some(line.strip_prefix(name)?.strip_prefix(" = ")?.to_owned());
    String::from_utf8_lossy(&ad).lines().find_map(value)
}

fn among(ids: &[&String]) -> String {
    let ids: Vec<&str> = ids.iter().map(|id| id.as_str()).collect();
    format!(r#"stringListMember(strcat(ClusterId, ".", ProcId), "{}")"#, ids.join(","))
}

impl BatchSystem for Htcondor {
    fn names(&self) -> Names {
        Names {
            system: "HTCondor",
            submit: "condor_submit",
            partitions: "ecost resources discover --htcondor",
        }
    }

    fn nodes(&self, queue: &BatchQueue, run: Runner<'_>, _: bool) -> Result<Vec<Node>> {
        pool::nodes(run, description::transfers_files(&queue.args))
    }

    fn config(&self, _: &BatchQueue, run: Runner<'_>) -> Config {
        // A kill in a control group is either counted in sight of the job, or takes all of it.
        Config {
            has_cgroups: Some(false),
            own: serde_json::json!(Settings::read(run)),
            ..Config::default()
        }
    }

    fn confine(&self, nodes: &[String], _: &[&str]) -> Vec<String> {
        vec![format!(r#"requirements=stringListIMember(TARGET.Machine, "{}")"#, nodes.join(","))]
    }

    fn carried(&self, option: &Directive) -> Vec<String> {
        const CARRIED: [&str; 5] = [
            "accounting_group",
            "accounting_group_user",
            "requirements",
            "request_gpus",
            "require_gpus",
        ];
        let is_carried =
            option.name.starts_with('+') || CARRIED.contains(&&*option.name.to_lowercase());
        Vec::from_iter(is_carried.then(|| format!("{}={}", option.name, option.text())))
    }

    fn check_args(&self, args: &[String]) -> Result<()> {
        description::commands(args).map(drop)
    }

    fn check_task(&self, cluster: &Cluster, grant: Grant, extras: &Extras) -> Result<()> {
        let folder = cluster.place.spool.to_string_lossy();
        if grant.nodes > 1 {
            return Err(Error::new(
                format!("it needs {} nodes, but on HTCondor a task runs on one", grant.nodes),
                "give it one host with more `cores`, or another resource",
            ));
        } else if folder.contains("$$(") || folder.contains('\n') {
            return Err(Error::new(
                format!("HTCondor cannot run a job in {folder:?}"),
                "use a folder without `$$(` or a line end in its path",
            ));
        }
        self.check_args(&extras.args)
    }

    fn clean_environment(&self, command: &mut Command) {
        command.env_remove(JOB_AD);
    }

    fn directives(&self, _: &Cluster, _: &Batch, _: Option<&Dependency>) -> Vec<String> {
        Vec::new()
    }

    fn submit_command(&self, cluster: &Cluster, batch: &Batch, _: Option<&str>) -> Vec<String> {
        let appended =
            description::of(cluster, batch).into_iter().flat_map(|it| ["-append".into(), it]);
        [self.names().submit, "-terse", "/dev/null"]
            .map(String::from)
            .into_iter()
            .chain(appended)
            .collect()
    }

    /// It runs in the script's folder, so that no path stands where HTCondor would expand macros.
    fn hand_over(&self, command: &mut Command, batch: &Batch, script: &Path) {
        command.current_dir(script.with_file_name("")).env_remove("PWD");
        command
            .arg("-append")
            .arg(format!("executable={}", script.file_name().unwrap_or_default().display()));
        command.args(["-queue", &batch.job_count().to_string()]);
        // When the job is matched, `$$(` in any of its variables would put it on hold.
        for (name, value) in std::env::vars_os() {
            if let Some(value) = value.to_str().filter(|value| value.contains("$$(")) {
                command.env(name, value.replace("$$(", "$$(DOLLARDOLLAR)("));
            }
        }
    }

    fn job_id(&self, output: &str) -> Option<JobId> {
        only_number(output.lines().filter_map(|line| {
            let line = line.trim();
            line.strip_suffix(';').or_else(|| Some(line.split_once(".0 - ")?.0))
        }))
    }

    fn refusal(&self, error: &str) -> Option<Refusal> {
        let limits = ["MAX_JOBS_PER_OWNER", "MAX_JOBS_SUBMITTED"];
        match limits.into_iter().find(|limit| error.contains(limit)) {
            Some(limit) => Some(Refusal::QueueFull(limit.to_owned())),
            None if error.contains("MAX_JOBS_PER_SUBMISSION") => Some(Refusal::ArrayTooLarge),
            // A commit fails too if the job breaks one of the site's rules, which is then quoted.
            None if error.contains("Failed to commit") && error.matches("ERROR").count() > 1 => {
                Some(Refusal::Other)
            }
            None => (!is_passing(error)).then_some(Refusal::Other),
        }
    }

    fn id(&self, job: &JobRef) -> String {
        format!("{}.{}", job.number, job.element.unwrap_or(0))
    }

    fn list(&self, _: Option<&str>) -> Result<HashMap<String, Listed>, String> {
        jobs(&["condor_q"])
    }

    fn diagnose(&self, id: &str) -> Option<String> {
        pool::mismatch(id)
    }

    /// A job that is held is still in the queue, and one that has left it is in the history.
    fn accounted(&self, _: Option<&str>, ids: &[String]) -> HashMap<String, String> {
        let ask = |ids: &[String]| {
            let mut ids = Vec::from_iter(ids);
            let Ok(mut found) = jobs(&["condor_q", "-constraint", &among(&ids)]) else {
                return HashMap::new();
            };
            ids.retain(|id| !found.contains_key(*id));
            if !ids.is_empty() {
                let (count, among) = (ids.len().to_string(), among(&ids));
                let words = [
                    "condor_history",
                    "-scanlimit",
                    "100000",
                    "-match",
                    &count,
                    "-constraint",
                    &among,
                ];
                found.extend(jobs(&words).unwrap_or_default());
            }
            found
        };
        let states = ids.chunks(super::IDS_IN_CALL).flat_map(ask).map(|(id, job)| (id, job.state));
        states.filter(|(_, state)| self.state(state).is_final()).collect()
    }

    fn cancel(&self, _: Option<&str>, ids: &[String]) -> bool {
        super::cancel_with("condor_rm", ids, is_passing)
    }

    fn state(&self, name: &str) -> JobState {
        ads::meaning(name)
    }

    fn patience(&self, reason: &str, config: &Config) -> Option<f64> {
        // A machine that restarts is missing from the pool for a moment.
        (reason.starts_with(pool::NO_MATCH) && !Settings::of(config).is_elastic).then_some(60.0)
    }

    fn intervention(&self, state: &str, _: &str) -> Option<(Verdict, String)> {
        ads::intervention(state)
    }

    fn enter_job(&self) -> Option<usize> {
        attribute(JOB_AD, "ProcId")?.parse().ok()
    }

    fn allocation(&self, _: bool) -> Option<Box<dyn Allocation>> {
        std::env::var_os(JOB_AD)?;
        Some(Box::new(PlainJob::new("condor_ssh", |group| group.contains("_slot"), None)))
    }

    fn thread_variables(&self) -> Vec<&'static str> {
        let Some(cores) = attribute(MACHINE_AD, "Cpus") else { return Vec::new() };
        let has_cores = |name: &&str| std::env::var(name).is_ok_and(|value| value == cores);
        THREAD_VARIABLES.into_iter().filter(has_cores).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_job_is_found_among_a_sites_notices() {
        for output in ["12.0 - 12.4\n", "Hours left:\n2500\n12.0 - 12.0\nDown on 24.05.\n", "12;\n"]
        {
            assert_eq!(Htcondor.job_id(output).unwrap().number, "12", "{output}");
        }
        assert_eq!(Htcondor.job_id("Submitting job(s)\n"), None);
    }

    #[test]
    fn only_a_silent_schedd_leaves_a_submission_in_doubt() {
        let failed = "ERROR: Failed to commit job submission into the queue.";
        assert_eq!(Htcondor.refusal(failed), None);
        assert_eq!(Htcondor.refusal("ERROR: Can't find address of local schedd"), None);
        assert_eq!(
            Htcondor.refusal(&format!("{failed}\nERROR: Name a group")),
            Some(Refusal::Other)
        );
    }
}
