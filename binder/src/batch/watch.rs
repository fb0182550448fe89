//! One attempt in a job, and how it ended.
//!
//! Three sources tell, and any may be missing: the supervisor's record, the queue, and accounting.
//! Success takes a record of success that the system does not contradict. Where the supervisor would
//! have seen whatever the system did, its record is enough.

use std::fs::File;
use std::io::Write;

use ecost_record::Verdict;

use super::jobs::JobRef;
use super::limits::Config;
use super::{Cluster, JobState, Listed};
use crate::attempt::{AttemptId, Outcome, now};
use crate::spool::Record;

/// The seconds that a supervisor may outlive its job before it is given up.
const PATIENCE_FOR_EXIT: f64 = 15.0;
/// The share of its time limit after which a job that is cut short is taken to have reached it. The
/// last sample of a killed supervisor may be a twentieth old, and the job began before its command.
const NEAR_LIMIT: f64 = 0.9;

#[derive(Default)]
pub(super) struct Watch {
    pub job: JobRef,
    pub cluster: Option<String>,
    pub name: String,
    pub batch: AttemptId,
    pub packed: bool,
    /// Whether it is of a gang, and so may be cancelled for a failure that its own end has caused.
    pub is_member: bool,
    /// The time that the job asked for.
    pub seconds: Option<f64>,
    pub parents: Vec<AttemptId>,
    /// Since when the job is known to be in the queue.
    pub since: f64,
    pub seen: Record,
    /// When the record was first seen to have an outcome.
    pub recorded: Option<f64>,
    pub cancelled: bool,
    /// Whether the system has taken the cancellation of its job.
    pub job_cancelled: bool,
    /// Why the job is pending, and since when for that reason.
    pub pending: Option<(String, f64)>,
    /// Since when the queue has not listed the job.
    pub missed: Option<f64>,
    /// The job's last state, which is empty if the system has forgotten it, and when that was learnt.
    pub job_ended: Option<(String, f64)>,
}

impl Watch {
    /// Whether a listed job is this one: its number may now be another's. A renamed job counts.
    pub(super) fn is(&self, job: &Listed) -> bool {
        job.name == self.name || !job.name.contains(".ecost-")
    }

    /// The recorded outcome of a command that ended by itself. Any other stop that ecost did not
    /// ask for takes the job's state to explain.
    pub(super) fn plain_outcome(&self) -> Option<&Outcome> {
        self.seen.outcome.as_ref().filter(|outcome| {
            self.cancelled
                || outcome.gave_up_waiting()
                || outcome.start.is_some()
                    && outcome.exit_code.is_none_or(|code| code < 128)
                    && outcome.verdict != Verdict::Cancelled
        })
    }

    /// Whether the system can have nothing to add to the record.
    pub(super) fn is_conclusive(&self, config: &Config) -> bool {
        let Some(outcome) = self.plain_outcome() else { return false };
        // Without control groups, the system kills a whole job for its memory, with its supervisor.
        let is_witnessed = outcome.job.is_some_and(|job| {
            job.undisturbed && (job.counts_oom_kills || config.has_cgroups == Some(false))
        });
        if self.cancelled { self.job_cancelled } else { is_witnessed || outcome.gave_up_waiting() }
    }

    /// The reason for which the job will never start, once it has lasted.
    pub(super) fn lasting_obstacle(&self, cluster: &Cluster, asked: f64) -> Option<&str> {
        let (reason, since) = self.pending.as_ref()?;
        (asked - since >= cluster.system().patience(reason, &cluster.config)?).then_some(reason)
    }

    /// How the attempt ended, once its job has and its supervisor is gone.
    pub(super) fn conclude(&self, id: AttemptId, cluster: &Cluster) -> Option<Outcome> {
        let ((state, learnt), place) = (self.job_ended.as_ref()?, &cluster.place);
        let given_up = || (now() - learnt > PATIENCE_FOR_EXIT).then(|| place.read(id));
        let Some(record) = place.settle(id).or_else(given_up) else {
            place.ask_to_stop(id);
            return None;
        };
        if record.outcome.is_none() {
            crate::spool::kill_marked(&place.file(id, "record"));
        }
        let name = format!("{}.{}.out", self.batch, self.job.element.unwrap_or(0));
        let output = crate::logs::tail(&cluster.place.jobs().join(name));
        if !output.is_empty() {
            // The reason for a kill belongs with the task's own last words.
            let log = File::options().append(true).create(true).open(place.file(id, "log"));
            let _ = log.and_then(|mut log| writeln!(log, "{output}"));
        }
        Some(self.verdict(cluster, record.into_outcome(), state, &output))
    }

    pub(super) fn verdict(
        &self,
        cluster: &Cluster,
        outcome: Outcome,
        state: &str,
        output: &str,
    ) -> Outcome {
        let (began, is_root) = (outcome.start.is_some(), self.parents.is_empty());
        let outcome = Outcome { packed: self.packed, ..outcome };
        let cut_short = matches!(outcome.verdict, Verdict::Lost | Verdict::Cancelled)
            || outcome.exit_code > Some(128);
        let never_ran = !began && outcome.verdict == Verdict::Withdrawn;
        let ended_as = cluster.system().state(state);
        // Accounting may be late, missing, or silent on why a job was killed.
        let is_late = matches!(outcome.verdict, Verdict::Lost | Verdict::Cancelled)
            && self.seconds.is_some_and(|limit| outcome.usage.seconds >= NEAR_LIMIT * limit);
        let told = match cluster.system().intervention(state, output) {
            None | Some((Verdict::Failed, _)) if is_late && ended_as != JobState::Cancelled => {
                Some((Verdict::OutOfTime, "its job was stopped at its time limit".to_owned()))
            }
            told => told,
        };
        let is_own_end = self.is_member && self.cancelled && began;
        let is_fatal =
            matches!(outcome.verdict, Verdict::Lost | Verdict::OutOfMemory | Verdict::OutOfTime);
        match told {
            _ if outcome.gave_up_waiting() => outcome,
            Some((verdict, reason)) if is_own_end && cut_short => outcome.judged(verdict, reason),
            _ if is_own_end && is_fatal => outcome,
            _ if self.cancelled && !outcome.succeeded() => {
                outcome.judged(Verdict::Cancelled, "it was told to stop")
            }
            Some((Verdict::Lost, reason)) if never_ran => outcome.judged(Verdict::Lost, reason),
            // Those of a pack that ended earlier, or never began, are not to blame.
            Some(_) if self.packed && !(began && cut_short) => outcome,
            Some((Verdict::Lost, _)) if outcome.succeeded() => outcome,
            Some((Verdict::OutOfMemory, _)) if outcome.is_degraded() => outcome,
            Some((verdict, reason)) => outcome.judged(verdict, reason),
            None if ended_as == JobState::Cancelled && (began && cut_short || !began && is_root) => {
                outcome.judged(Verdict::Failed, "its job was cancelled outside ecost")
            }
            None if ended_as == JobState::Failed && never_ran && is_root && !self.packed => outcome.judged(
                Verdict::Failed,
                "its job failed before the command started; the nodes must see the workflow's folder and be able to run ecost",
            ),
            None if ended_as == JobState::Vanished && never_ran && !self.packed => outcome.judged(
                Verdict::Failed,
                "its job was cancelled outside ecost, or its node does not see the workflow's folder",
            ),
            None if never_ran => {
                let job = cluster.system().id(&self.job);
                let reason = format!("job {job} left the queue without starting it");
                outcome.judged(Verdict::Lost, reason)
            }
            None => outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::attempt::JobEvidence;

    fn exited() -> Outcome {
        Outcome { exit_code: Some(0), start: Some(1.0), ..Outcome::bare(Verdict::Succeeded) }
    }

    #[test]
    fn a_job_killed_for_memory_has_failed_even_if_its_command_exited_with_0() {
        for (state, output, verdict) in [
            ("COMPLETED", "", Verdict::Succeeded),
            ("", "", Verdict::Succeeded),
            ("OUT_OF_MEMORY", "", Verdict::OutOfMemory),
            ("", "slurmstepd: error: Detected 1 oom-kill event(s)", Verdict::OutOfMemory),
            ("TIMEOUT", "", Verdict::OutOfTime),
        ] {
            assert_eq!(
                Watch::default().verdict(&Cluster::default(), exited(), state, output).verdict,
                verdict,
                "{state}"
            );
        }
    }

    #[test]
    fn survivors_outweigh_a_kill_for_memory_and_a_failed_node() {
        for state in ["OUT_OF_MEMORY", "NODE_FAIL"] {
            let outcome = Outcome { lost_ranks: vec![1], ..exited() };
            assert!(Watch::default().verdict(&Cluster::default(), outcome, state, "").succeeded());
        }
    }

    #[test]
    fn a_supervisor_lost_near_the_time_limit_has_run_out_of_time() {
        for (seconds, state, verdict) in [
            (580.0, "", Verdict::OutOfTime),
            (300.0, "", Verdict::Lost),
            (580.0, "NODE_FAIL", Verdict::Lost),
            (580.0, "CANCELLED", Verdict::Failed),
        ] {
            let mut lost = Outcome { start: Some(1.0), ..Outcome::bare(Verdict::Lost) };
            lost.usage.seconds = seconds;
            let watch = Watch { seconds: Some(600.0), ..Watch::default() };
            assert_eq!(watch.verdict(&Cluster::default(), lost, state, "").verdict, verdict);
        }
    }

    #[test]
    fn a_record_is_enough_only_if_its_supervisor_would_have_seen_a_kill() {
        for (undisturbed, counts_oom_kills, has_cgroups, is_enough) in [
            (true, true, None, true),
            (true, false, Some(false), true),
            (true, false, Some(true), false),
            (true, false, None, false),
            (false, true, Some(false), false),
        ] {
            let job = Some(JobEvidence { undisturbed, counts_oom_kills, address_space: None });
            let seen = Record { outcome: Some(Outcome { job, ..exited() }), ..Record::default() };
            let config = Config { has_cgroups, ..Config::default() };
            assert_eq!(Watch { seen, ..Watch::default() }.is_conclusive(&config), is_enough);
        }
    }

    #[test]
    fn only_a_reason_that_lasts_ends_a_job() {
        for (reason, enforces_accounts, seconds, is_over) in [
            ("PartitionTimeLimit", None, 20.0, false),
            ("PartitionTimeLimit", None, 40.0, true),
            ("QOSMaxWallDurationPerJobLimit", None, 40.0, true),
            ("InvalidAccount", None, 300.0, false),
            ("InvalidAccount", Some(true), 3600.0, true),
            ("InvalidAccount", Some(false), 1e6, false),
            ("QOSMaxJobsPerUserLimit", None, 1e6, false),
            ("AssocGrpCpuLimit", None, 1e6, false),
        ] {
            let watch = Watch { pending: Some((reason.into(), 0.0)), ..Watch::default() };
            let config = Config { enforces_accounts, ..Config::default() };
            let cluster = Cluster { config, ..Cluster::default() };
            assert_eq!(watch.lasting_obstacle(&cluster, seconds).is_some(), is_over, "{reason}");
        }
    }
}
