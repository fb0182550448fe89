//! Slurm.

mod access;
pub(crate) mod client;
mod extras;
mod follow_up;
pub(crate) mod job;
mod reservation;
mod script;
pub(crate) mod site;

use std::collections::HashMap;
use std::process::Command;

use ecost_jobscript::{Directive, sbatch};
use ecost_record::Verdict;
use ecost_units::Result;

use super::jobs::{Batch, Dependency, JobRef, Shape};
use super::limits::{Config, Node};
use super::{
    Allocation, BatchQueue, BatchSystem, Cluster, JobId, JobState, Listed, Names, Refusal, Runner,
    ShortJob,
};
use crate::attempt::{Extras, Grant};
use client::{is_passing, output_pattern, parse_accounts, parse_queue, run_on};
use site::Site;

pub(crate) struct Slurm;

/// The value of `--dependency`.
pub(super) fn dependency_flag(dependency: &Dependency) -> String {
    match dependency {
        Dependency::Success(jobs) => format!("afterok:{}", jobs.join(":")),
        Dependency::SameElement(jobs) => format!("aftercorr:{}", jobs.join(":")),
        Dependency::End(jobs) => format!("afterany:{}", jobs.join(":")),
    }
}

impl BatchSystem for Slurm {
    fn names(&self) -> Names {
        Names { system: "Slurm", submit: "sbatch", partitions: "sinfo" }
    }

    fn nodes(&self, queue: &BatchQueue, run: Runner<'_>, hidden: bool) -> Result<Vec<Node>> {
        Site { run, queue }.nodes(hidden)
    }

    fn config(&self, queue: &BatchQueue, run: Runner<'_>) -> Config {
        Site { run, queue }.config()
    }

    fn closed_partitions(&self, queue: &BatchQueue, run: Runner<'_>) -> HashMap<String, String> {
        Site { run, queue }.closed_partitions()
    }

    fn stated_clusters(&self, queue: &BatchQueue) -> Option<String> {
        sbatch::take(&queue.args, "clusters").0.or_else(client::inherited_clusters)
    }

    fn confine(&self, _: &[String], others: &[&str]) -> Vec<String> {
        vec![format!("--exclude={}", others.join(","))]
    }

    fn carried(&self, option: &Directive) -> Vec<String> {
        const CARRIED: &str = "account qos constraint reservation clusters wckey licenses exclude \
            hint gres gpus gpus-per-node gpus-per-task";
        let is_carried = CARRIED.split(' ').any(|name| name == option.name);
        Vec::from_iter(is_carried.then(|| format!("--{}={}", option.name, option.text())))
    }

    fn check_task(&self, _: &Cluster, _: Grant, extras: &Extras) -> Result<()> {
        extras::check(&extras.args)
    }

    fn clean_environment(&self, command: &mut Command) {
        client::clean_environment(command);
    }

    fn short_job(&self, queue: &BatchQueue, job: &ShortJob) -> Option<Vec<String>> {
        let fixed = ["srun", "--quiet", "--nodes=1", "--ntasks=1", "--job-name=ecost"];
        let mut command = Vec::from(fixed.map(String::from));
        command.extend(queue.partition.iter().map(|name| format!("--partition={name}")));
        command.push(format!("--time={}", (job.seconds / 60.0).max(1.0).floor()));
        command.extend(queue.args.clone());
        command.extend((job.cores > 1).then(|| format!("--cpus-per-task={}", job.cores)));
        command.extend(job.bytes.map(|bytes| format!("--mem={}M", bytes >> 20)));
        command.extend(job.most_wait.map(|seconds| format!("--immediate={seconds}")));
        Some(command)
    }

    fn reserver(&self) -> Option<&dyn super::reserver::Reserver> {
        Some(self)
    }

    fn has_dependencies(&self) -> bool {
        true
    }

    fn directives(
        &self,
        cluster: &Cluster,
        batch: &Batch,
        dependency: Option<&Dependency>,
    ) -> Vec<String> {
        let Grant { nodes, cores, seconds, bytes } = batch.grant;
        let mut flags = vec![format!("--job-name={}", batch.name(&cluster.run))];
        let partition = cluster.queue.partition.iter().filter(|_| cluster.queue.validate().is_ok());
        flags.extend(partition.map(|name| format!("--partition={name}")));
        let (per_node, threads) = if batch.orders[0].mpi { (cores, 1) } else { (1, cores) };
        flags.extend([format!("--nodes={nodes}"), format!("--ntasks-per-node={per_node}")]);
        flags.push(format!("--cpus-per-task={threads}"));
        flags.extend(seconds.map(|seconds| format!("--time={}", (seconds / 60.0).ceil().max(1.0))));
        flags.extend(bytes.map(|bytes| format!("--mem={}M", bytes.div_ceil(1 << 20).max(1))));
        flags
            .extend(batch.orders[0].reservation.iter().map(|name| format!("--reservation={name}")));
        flags.extend(extras::flags(cluster, &batch.orders[0].extras));
        flags.extend(
            (batch.shape == Shape::Array).then(|| format!("--array=0-{}", batch.orders.len() - 1)),
        );
        if let Some(dependency) = dependency.map(dependency_flag) {
            flags.extend([
                format!("--dependency={dependency}"),
                "--kill-on-invalid-dep=yes".to_owned(),
            ]);
        }
        flags.extend(batch.orders[0].fault_tolerant.then(|| "--no-kill".to_owned()));
        flags.push("--no-requeue".to_owned());
        flags.iter().map(|flag| format!("#SBATCH {flag}")).collect()
    }

    fn submit_command(
        &self,
        cluster: &Cluster,
        batch: &Batch,
        target: Option<&str>,
    ) -> Vec<String> {
        let element = if batch.shape == Shape::Array { "%a" } else { "0" };
        let output =
            output_pattern(&cluster.place.jobs(), &format!("{}.{element}.out", batch.id()));
        let stated = extras::arguments(cluster, &batch.orders[0].extras);
        let (named, mut arguments) = sbatch::take(&stated, "clusters");
        arguments.insert(0, self.names().submit.into());
        arguments.extend(target.or(named.as_deref()).map(|name| format!("--clusters={name}")));
        arguments.extend(["--parsable".into(), "--chdir=/".into(), format!("--output={output}")]);
        arguments
    }

    fn job_id(&self, output: &str) -> Option<JobId> {
        client::submitted(output)
    }

    fn refusal(&self, error: &str) -> Option<Refusal> {
        client::refusal(error)
    }

    fn id(&self, job: &JobRef) -> String {
        job.to_string()
    }

    fn list(&self, cluster: Option<&str>) -> Result<HashMap<String, Listed>, String> {
        let (user, format) =
            (format!("--user={}", rustix::process::getuid().as_raw()), "--format=%i|%T|%r|%j");
        let ran = run_on(
            cluster,
            &["squeue", "--noheader", "--all", "--array", "--states=all", &user, format],
        );
        if !ran.succeeded {
            return Err(ran.stderr.trim().to_owned());
        }
        let mut jobs = parse_queue(&ran.stdout);
        jobs.values_mut().filter(|job| job.reason == "None").for_each(|job| job.reason.clear());
        Ok(jobs)
    }

    fn accounted(&self, cluster: Option<&str>, ids: &[String]) -> HashMap<String, String> {
        let ask = |ids: &[String]| {
            let jobs = format!("--jobs={}", ids.join(","));
            let words = ["sacct", "--noheader", "--parsable2", "--format=JobID,State", &jobs];
            parse_accounts(&run_on(cluster, &words).stdout)
        };
        ids.chunks(super::IDS_IN_CALL)
            .flat_map(ask)
            .filter(|(_, state)| self.state(state).is_final())
            .collect()
    }

    fn cancel(&self, cluster: Option<&str>, ids: &[String]) -> bool {
        ids.chunks(super::IDS_IN_CALL).all(|ids| {
            let words: Vec<&str> =
                ["scancel"].into_iter().chain(ids.iter().map(String::as_str)).collect();
            !is_passing(&run_on(cluster, &words).stderr)
        })
    }

    fn state(&self, name: &str) -> JobState {
        match name {
            "PENDING" => JobState::Pending,
            "CANCELLED" => JobState::Cancelled,
            "FAILED" => JobState::Failed,
            "COMPLETED" | "TIMEOUT" | "OUT_OF_MEMORY" | "NODE_FAIL" | "BOOT_FAIL" | "PREEMPTED"
            | "DEADLINE" => JobState::Ended,
            _ => JobState::Active,
        }
    }

    fn patience(&self, reason: &str, config: &Config) -> Option<f64> {
        const UNFIT: [&str; 6] = [
            "PartitionTimeLimit",
            "PartitionConfig",
            "BadConstraints",
            "AccountNotAllowed",
            "QOSNotAllowed",
            "MaxMemPerLimit",
        ];
        let is_too_large =
            reason.contains("Max") && (reason.contains("PerJob") || reason.contains("PerNode"));
        match reason {
            _ if UNFIT.contains(&reason) || is_too_large || reason.starts_with("QOSMin") => {
                Some(30.0)
            }
            // Slurm 23.11 shows these for healthy jobs too.
            "InvalidAccount" | "InvalidQOS" if config.enforces_accounts != Some(false) => {
                Some(1800.0)
            }
            _ => None,
        }
    }

    fn intervention(&self, state: &str, output: &str) -> Option<(Verdict, String)> {
        let output = output.to_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
        let (verdict, reason) = match state {
            _ if state == "OUT_OF_MEMORY" || says(&["memory limit", "oom-kill", "oom_kill"]) => {
                (Verdict::OutOfMemory, "Slurm killed it for its memory")
            }
            _ if state == "TIMEOUT" || says(&["due to time limit"]) => {
                (Verdict::OutOfTime, "Slurm stopped it at its time limit")
            }
            _ if state == "PREEMPTED" || says(&["due to preemption"]) => {
                (Verdict::Lost, "it was preempted")
            }
            _ if state == "NODE_FAIL" || state == "BOOT_FAIL" || says(&["due to node failure"]) => {
                (Verdict::Lost, "its node failed")
            }
            _ => return None,
        };
        Some((verdict, reason.to_owned()))
    }

    fn enter_job(&self) -> Option<usize> {
        std::env::var("SLURM_ARRAY_TASK_ID").ok()?.parse().ok()
    }

    fn allocation(&self, is_shared: bool) -> Option<Box<dyn Allocation>> {
        Some(Box::new(job::Job::enclosing(is_shared)?))
    }
}
