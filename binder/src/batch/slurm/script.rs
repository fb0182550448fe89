//! A user's own script as a Slurm job: submitting it, and what Slurm tells of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ecost_units::{Error, Result};
use serde::{Deserialize, Serialize};

use super::client::{is_passing, run_on, submitted};
use super::job::{nodes, number};
use crate::batch::JobId;

/// How much of the end of a job's output is searched for Slurm's messages.
const SEARCHED_BYTES: u64 = 16 << 20;

/// Runs `sbatch`, which must not have `--parsable`: a site's notice may be a number too. Gives the
/// job, unless it only tested the request, and what else it said.
pub(crate) fn sbatch(command: &mut Command) -> Result<(Option<JobId>, Vec<String>)> {
    let ran = command.stdin(Stdio::null()).output().map_err(|error| {
        Error::new(format!("cannot run sbatch: {error}"), "put Slurm's commands on the PATH")
    })?;
    let [stdout, stderr] = [&ran.stdout, &ran.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let why = stderr.trim();
    if !ran.status.success() && (is_passing(why) || ran.status.code().is_none()) {
        let remedy = "check with `squeue` that it has no such job, then try again";
        return Err(Error::new(format!("Slurm did not answer: {why}"), remedy));
    } else if !ran.status.success() {
        let remedy = "see the request with --dry-run";
        return Err(Error::new(format!("Slurm refused the job: {why}"), remedy));
    }
    let (ids, notes): (Vec<&str>, _) =
        stdout.lines().chain(why.lines()).partition(|line| line.starts_with("Submitted batch job"));
    let id = submitted(ids.last().unwrap_or(&&*stdout));
    Ok((id, notes.into_iter().map(String::from).collect()))
}

/// A job, or one element of an array, as it finds itself when it starts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Inside {
    /// Its id as `squeue` shows it.
    pub id: String,
    /// The number in Slurm's messages, which each element has for itself.
    number: u64,
    pub element: Option<u32>,
    /// How often Slurm has put it back in the queue.
    pub restarts: u64,
    pub nodes: u32,
    /// The cores and the memory on its first node.
    pub cores: u32,
    pub bytes: Option<u64>,
    /// The variables that describe its whole array.
    pub array: BTreeMap<String, String>,
    /// The file of its errors.
    pub output: Option<PathBuf>,
}

impl Inside {
    pub(crate) fn here() -> Option<Self> {
        let (own, element) = (number("SLURM_JOB_ID")?, number("SLURM_ARRAY_TASK_ID"));
        let in_array = number("SLURM_ARRAY_JOB_ID").zip(element);
        let cores = number("SLURM_CPUS_ON_NODE").unwrap_or(1);
        let mebibytes = number("SLURM_MEM_PER_NODE")
            .or_else(|| Some(number("SLURM_MEM_PER_CPU")? * cores))
            .or_else(|| Some(number("SLURM_MEM_PER_GPU")? * number("SLURM_GPUS_ON_NODE")?));
        let of_array = ["COUNT", "MIN", "MAX", "STEP"].map(|it| format!("SLURM_ARRAY_TASK_{it}"));
        let with_value = |name: String| Some((name.clone(), std::env::var(name).ok()?));
        Some(Self {
            id: in_array.map_or(own.to_string(), |(array, index)| format!("{array}_{index}")),
            number: own,
            element: element.map(|index| index as u32),
            restarts: number("SLURM_RESTART_COUNT").unwrap_or(0),
            nodes: nodes() as u32,
            cores: cores as u32,
            bytes: mebibytes.filter(|size| *size > 0).map(|size| size << 20),
            array: of_array.into_iter().filter_map(with_value).collect(),
            output: std::fs::read_link("/proc/self/fd/2").ok().filter(|path| path.is_file()),
        })
    }

    /// How many jobs were submitted with it, itself among them.
    pub(crate) fn siblings(&self) -> usize {
        self.array.get("SLURM_ARRAY_TASK_COUNT").and_then(|count| count.parse().ok()).unwrap_or(1)
    }

    /// What Slurm has written in its output, unless that cannot be read.
    pub(crate) fn messages(&self) -> Option<String> {
        let path: &Path = self.output.as_deref().filter(|path| path.is_file())?;
        Some(messages_about(self.number, &crate::logs::end(path, SEARCHED_BYTES)))
    }
}

/// The program's own words, and those about other jobs that share the file, must not count.
fn messages_about(job: u64, output: &str) -> String {
    let steps = ["StepId=", "Step ", "step "].map(|word| format!("{word}{job}."));
    let whole = ["JOB", "Job"].map(|word| format!("{word} {job} "));
    let is_about = |line: &&str| {
        line.contains("error: ") && steps.iter().chain(&whole).any(|name| line.contains(name))
    };
    output.lines().filter(is_about).collect::<Vec<_>>().join("\n")
}

/// Whether Slurm's messages say that it has stopped the whole job.
pub(crate) fn tells_of_cancellation(messages: &str) -> bool {
    messages.lines().any(|line| line.contains("*** JOB ") && line.contains(" CANCELLED "))
}

/// Makes the user's jobs that wait for the success of the job `old` wait for the `new` ones.
pub(crate) fn redirect_dependants(old: &JobId, new: &[String]) {
    let (cluster, user) = (old.cluster.as_deref(), rustix::process::getuid().as_raw());
    let user = format!("--user={user}");
    let words = ["squeue", "--noheader", "--all", "--states=PENDING", &user, "--format=%F|%E"];
    for (job, needs) in run_on(cluster, &words).stdout.lines().filter_map(|it| it.split_once('|')) {
        if let Some(needs) = redirected(needs, &old.number, new) {
            let (job, needs) = (format!("jobid={job}"), format!("dependency={needs}"));
            run_on(cluster, &["scontrol", "update", &job, &needs]);
        }
    }
}

fn redirected(needs: &str, old: &str, new: &[String]) -> Option<String> {
    let separator = if needs.contains('?') { "?" } else { "," };
    let bare = |need: &str| need.split('(').next().unwrap_or(need).replace("_*", "");
    let mut needs: Vec<String> = needs.split(separator).map(bare).collect();
    let place = needs.iter().position(|need| *need == format!("afterok:{old}"))?;
    needs[place] = format!("afterok:{}", new.join(":"));
    Some(needs.join(separator))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_slurm_says_of_the_job_itself_counts() {
        let own = [
            "slurmstepd: error: Detected 1 oom_kill event in StepId=12.batch. Some have been killed.",
            "[2025-01-01T00:00:00.000] error: *** JOB 12 ON n1 CANCELLED AT 0 DUE TO TIME LIMIT ***",
        ];
        let others = "error: the solver's memory limit is 12\n\
            slurmstepd: error: StepId=120.0 exceeded memory limit\n\
            slurmstepd: error: *** STEP 12.0 ON n1 CANCELLED AT 0 DUE TO TIME LIMIT ***";
        assert_eq!(messages_about(12, &[own[0], others, own[1]].join("\n")), own.join("\n"));
    }

    #[test]
    fn only_a_wait_for_success_is_redirected() {
        let new = |needs| redirected(needs, "7", &["9".into(), "11".into()]);
        let both = new("afterok:7_*(failed),afterany:5(unfulfilled)");
        assert_eq!(both.unwrap(), "afterok:9:11,afterany:5");
        assert_eq!(["afterok:70(failed)", "afternotok:7", "(null)"].map(new), [None, None, None]);
    }
}
