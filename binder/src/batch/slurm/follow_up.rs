//! A user's script as a job of Slurm: what it sees, how it has ended, and what follows it.

use std::collections::HashMap;
use std::process::Command;
use std::time::Duration;

use ecost_jobscript::{Directive, JobScript};
use ecost_record::Verdict;
use ecost_units::Result;

use super::Slurm;
use super::client::{output_pattern, run_on};
use super::job::{nodes, number};
use super::script::{flag, sbatch};
use crate::attempt::Outcome;
use crate::batch::limits::Config;
use crate::batch::submitter::{Evidence, Inside, ScriptJob, Supervised, is_of_job, is_unanswered};
use crate::batch::{BatchSystem, JobId, JobState};

/// The options by which a job may run at all, and those that say where.
const ACCESS: [&str; 2] = ["account", "wckey"];
const PLACE: [&str; 4] = ["partition", "qos", "reservation", "constraint"];
/// How much of the end of a job's output is searched for Slurm's messages.
const SEARCHED_BYTES: u64 = 16 << 20;
/// How often, and how far apart, a new job is looked at for a reason why it would never start.
const LOOKS: (u32, Duration) = (3, Duration::from_secs(1));

impl Supervised for Slurm {
    fn inside(&self) -> Option<Inside> {
        let (own, element) = (number("SLURM_JOB_ID")?, number("SLURM_ARRAY_TASK_ID"));
        let in_array = number("SLURM_ARRAY_JOB_ID").zip(element);
        let cores = number("SLURM_CPUS_ON_NODE").unwrap_or(1);
        let mebibytes = number("SLURM_MEM_PER_NODE")
            .or_else(|| Some(number("SLURM_MEM_PER_CPU")? * cores))
            .or_else(|| Some(number("SLURM_MEM_PER_GPU")? * number("SLURM_GPUS_ON_NODE")?));
        let of_array = ["COUNT", "MIN", "MAX", "STEP"].map(|it| format!("SLURM_ARRAY_TASK_{it}"));
        Some(Inside {
            id: in_array.map_or(own.to_string(), |(array, index)| format!("{array}_{index}")),
            number: own,
            element: element.map(|index| index as u32),
            restarts: number("SLURM_RESTART_COUNT").unwrap_or(0),
            nodes: nodes() as u32,
            cores: cores as u32,
            bytes: mebibytes.filter(|size| *size > 0).map(|size| size << 20),
            ..Inside::with_array(of_array)
        })
    }

    fn siblings(&self, job: &Inside) -> usize {
        job.array.get("SLURM_ARRAY_TASK_COUNT").and_then(|count| count.parse().ok()).unwrap_or(1)
    }

    fn interpreter(&self, script: &JobScript) -> Option<Vec<String>> {
        script.interpreter()
    }

    fn holding_options(&self) -> &'static [&'static str] {
        &["dependency", "begin", "hold"]
    }

    fn has_whole_nodes(&self, script: &JobScript) -> bool {
        script.option("exclusive").is_some()
    }

    fn queue_follow_up(&self, job: &ScriptJob<'_>, id: &JobId) -> Result<Option<JobId>, String> {
        let mut flags = vec![
            format!("--job-name={}-{}", ecost_jobscript::FOLLOW_UP, id.number),
            format!("--dependency=afternotok:{}", id.number),
            format!("--time={}", (job.limits.seconds.unwrap_or(f64::MAX).min(300.0) / 60.0).ceil()),
            format!("--output={}", output_pattern(job.folder, "follow-up.out")),
        ];
        let fixed =
            ["--kill-on-invalid-dep=yes", "--nodes=1", "--ntasks=1", "--export=ALL", "--chdir=/"];
        flags.extend(fixed.map(String::from));
        flags.extend(job.limits.bytes.map(|_| "--mem=200M".to_owned()));
        flags.extend(id.cluster.iter().map(|name| format!("--clusters={name}")));
        flags.extend(ACCESS.iter().filter_map(|name| job.script.option(name)).map(flag));
        let batch = job.write("follow-up.sh", "", &job.supervisor("--follow-up"));
        let (batch, mut why) = (batch.map_err(|error| error.cause().to_owned())?, String::new());
        for place in places(job) {
            let mut command = Command::new("sbatch");
            self.clean_environment(&mut command);
            command.env_remove("SBATCH_QOS").env_remove("SBATCH_RESERVATION");
            match sbatch(command.args(&flags).args(place).arg(&batch)) {
                Ok((own, _)) => return Ok(own),
                // The job has succeeded already.
                Err(error) if error.cause().contains("dependency problem") => return Ok(None),
                Err(error) if is_unanswered(&error) => return Err(error.cause().to_owned()),
                Err(error) => why = error.cause().to_owned(),
            }
        }
        Err(why)
    }

    fn last_states(&self, id: &JobId, _: &[&Inside]) -> HashMap<String, String> {
        let cluster = id.cluster.as_deref();
        let listed = self.list(cluster).unwrap_or_default().into_iter();
        // Accounting alone knows of a step that was killed.
        let mut states = self.accounted(cluster, std::slice::from_ref(&id.number));
        for (key, job) in listed.filter(|(key, _)| is_of_job(key, &id.number)) {
            if self.state(&job.state) == JobState::Cancelled || !states.contains_key(&key) {
                states.insert(key, job.state);
            }
        }
        states
    }

    fn judge(
        &self,
        Evidence { outcome, was_killed, order, inside, state }: Evidence<'_>,
    ) -> Outcome {
        let (grant, messages) = (order.grant, inside.and_then(messages));
        let was_told = outcome.verdict == Verdict::Cancelled;
        let is_full = grant.bytes.is_some_and(|bytes| outcome.usage.peak_bytes >= bytes);
        let is_late = grant.seconds.is_some_and(|seconds| outcome.usage.seconds >= seconds);
        let ended_as = self.state(state);
        match self.intervention(state, messages.as_deref().unwrap_or_default()) {
            _ if ended_as == JobState::Cancelled => {
                outcome.judged(Verdict::Cancelled, "it was cancelled")
            }
            // One step was killed, and then the user cancelled the rest.
            Some((Verdict::OutOfMemory, _)) if was_told && state.is_empty() => outcome,
            // Its own reason says what became of its checkpoint.
            Some((verdict, _)) if verdict == outcome.verdict => outcome,
            Some((verdict, reason)) => outcome.judged(verdict, reason),
            // Without control groups, Slurm tells of a kill for memory in the output alone.
            None if was_killed && ended_as == JobState::Failed && messages.is_none()
                || outcome.exit_code == Some(137)
                    && outcome.verdict == Verdict::Failed
                    && is_full =>
            {
                outcome.judged(Verdict::OutOfMemory, "it was killed for its memory")
            }
            None if was_told && is_late && state.is_empty() && messages.is_none() => {
                outcome.judged(Verdict::OutOfTime, "it was stopped at its time limit")
            }
            // A script may catch TERM and exit with 0 before its supervisor gets the signal. Slurm
            // announces a TERM that the script has asked for in the same words.
            None if !was_killed
                && order.awaited.is_none()
                && messages.is_some_and(|it| tells_of_cancellation(&it)) =>
            {
                outcome.judged(Verdict::Cancelled, "it was cancelled")
            }
            None => outcome,
        }
    }

    fn repeated(
        &self,
        script: &JobScript,
        id: &JobId,
        elements: &[u32],
    ) -> Result<(JobScript, Vec<String>)> {
        // No attempt may write over the output of an earlier one.
        let mut options = vec![Directive::new("open-mode", "append")];
        options.extend(id.cluster.iter().map(|name| Directive::new("clusters", name)));
        let indices: Vec<String> = elements.iter().map(u32::to_string).collect();
        options.extend(script.option("array").map(|array| {
            let at_once = array.text().split_once('%').map(|(_, most)| format!("%{most}"));
            Directive::new("array", indices.join(",") + &at_once.unwrap_or_default())
        }));
        let is_single =
            script.option("dependency").is_some_and(|it| it.text().contains("singleton"));
        options.extend(is_single.then(|| Directive::new("dependency", "singleton")));
        let script = script.without(self.holding_options())?.with_options(&options)?;
        Ok((script, options.into_iter().map(|option| option.name).collect()))
    }

    fn obstacle(&self, id: &JobId) -> Option<String> {
        let config = Config { enforces_accounts: Some(false), ..Config::default() };
        for _ in 0..LOOKS.0 {
            std::thread::sleep(LOOKS.1);
            let jobs = self.list(id.cluster.as_deref()).ok()?;
            let (_, job) = jobs.iter().find(|(key, _)| is_of_job(key, &id.number))?;
            if self.state(&job.state) != JobState::Pending {
                return None;
            } else if !job.reason.is_empty() {
                return self.patience(&job.reason, &config).map(|_| job.reason.clone());
            }
        }
        None
    }

    fn redirect_dependants(&self, old: &JobId, new: &[String]) {
        let (cluster, user) = (old.cluster.as_deref(), rustix::process::getuid().as_raw());
        let user = format!("--user={user}");
        let words = ["squeue", "--noheader", "--all", "--states=PENDING", &user, "--format=%F|%E"];
        for (job, needs) in
            run_on(cluster, &words).stdout.lines().filter_map(|it| it.split_once('|'))
        {
            if let Some(needs) = redirected(needs, &old.number, new) {
                let (job, needs) = (format!("jobid={job}"), format!("dependency={needs}"));
                run_on(cluster, &["scontrol", "update", &job, &needs]);
            }
        }
    }
}

/// Where the follow-up may run, in the order in which that is tried.
fn places(job: &ScriptJob<'_>) -> Vec<Vec<String>> {
    let script = &job.script;
    let own: Vec<String> = PLACE.iter().filter_map(|name| script.option(name)).map(flag).collect();
    let mut places = vec![own.clone(), Vec::new()];
    // A partition of GPUs may keep a job without any waiting for ever.
    let has_gpus = |option: &Directive| option.name == "gres" || option.name.starts_with("gpus");
    if let (true, Some(named), Some(default)) = (
        script.directives().iter().any(has_gpus),
        script.option("partition"),
        job.default_partition,
    ) {
        places.insert(0, vec![format!("--partition={},{default}", named.text())]);
    }
    places.dedup();
    places
}

/// What Slurm has written in a job's output, unless that cannot be read.
fn messages(job: &Inside) -> Option<String> {
    let path = job.output.as_deref().filter(|path| path.is_file())?;
    Some(messages_about(job.number, &crate::logs::end(path, SEARCHED_BYTES)))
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
fn tells_of_cancellation(messages: &str) -> bool {
    messages.lines().any(|line| line.contains("*** JOB ") && line.contains(" CANCELLED "))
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
