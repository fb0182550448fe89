//! Slurm's commands, and the reading of what they print.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use crate::batch::{JobId, Listed, Refusal};
use crate::program::{Ran, run};

/// The clusters that the environment sends jobs to.
pub(crate) fn inherited_clusters() -> Option<String> {
    let named = |variable| std::env::var(variable).ok().filter(|names| !names.is_empty());
    named("SBATCH_CLUSTERS").or_else(|| named("SLURM_CLUSTERS"))
}

/// Removes the variables that would filter Slurm's answers or override a script.
pub(crate) fn clean_environment(command: &mut Command) {
    const KEPT: [&str; 4] = ["SBATCH_ACCOUNT", "SBATCH_QOS", "SBATCH_RESERVATION", "SBATCH_WCKEY"];
    const CLEARED: [&str; 8] = [
        "SBATCH_",
        "SQUEUE_",
        "SCANCEL_",
        "SINFO_",
        "SACCT_",
        "SLURM_MEM_",
        "SLURM_JOB",
        "SLURM_ARRAY_",
    ];

    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if CLEARED.iter().any(|prefix| name.starts_with(prefix)) && !KEPT.contains(&name.as_str()) {
            command.env_remove(name);
        }
    }
    command.envs(inherited_clusters().map(|names| ("SLURM_CLUSTERS", names)));
}

/// The job in `sbatch`'s output, unless a site's notice makes it ambiguous.
pub(crate) fn submitted(output: &str) -> Option<JobId> {
    let mut ids = output.lines().filter_map(|line| {
        let line = line.trim();
        let (number, cluster) = match line.strip_prefix("Submitted batch job ") {
            Some(rest) => (rest.split(' ').next()?, rest.split_once(" on cluster ")),
            None => (line.split(';').next()?, line.split_once(';')),
        };
        let cluster = cluster.map(|(_, name)| name.to_owned()).filter(|name| !name.is_empty());
        let is_number = number.parse::<u32>().is_ok() && !number.starts_with('+');
        is_number.then(|| JobId { number: number.to_owned(), cluster })
    });
    ids.next().filter(|_| ids.next().is_none())
}

/// What a complaint of `sbatch` means, or `None` if the job may have been taken all the same.
pub(crate) fn refusal(error: &str) -> Option<Refusal> {
    // AssocMaxSubmitJobLimit, AssocGrpSubmitJobsLimit, MaxSubmitJobsPerAccount and so on.
    let mut words = error.split(|c: char| !c.is_ascii_alphabetic());
    match words.find(|word| word.contains("SubmitJob")) {
        Some(limit) => Some(Refusal::QueueFull(limit.to_owned())),
        None if error.contains("failed: Resource temporarily") || error.contains("queue full") => {
            Some(Refusal::QueueFull("MaxJobCount".into()))
        }
        None if error.contains("Invalid job array specification") => Some(Refusal::ArrayTooLarge),
        None => (!is_passing(error)).then_some(Refusal::Other),
    }
}

/// Whether a command failed for want of an answer. It may have had its effect all the same.
pub(crate) fn is_passing(error: &str) -> bool {
    let signs = [
        "Unable to contact",
        "timed out",
        "temporarily",
        "Zero Bytes",
        "Connection re",
        "standby mode",
        "Transport endpoint",
        "talking to the database",
    ];
    signs.iter().any(|sign| error.contains(sign))
}

/// A path as `--output` takes it. Slurm has no way to write a backslash in a pattern.
pub(crate) fn output_pattern(folder: &Path, name: &str) -> String {
    let folder = folder.to_string_lossy();
    if folder.contains('\\') {
        "/dev/null".to_owned()
    } else {
        format!("{}/{name}", folder.replace('%', "%%"))
    }
}

/// Runs a command against a cluster, or against the default one.
pub(super) fn run_on(cluster: Option<&str>, words: &[&str]) -> Ran {
    let mut command: Vec<String> = words.iter().map(|word| (*word).to_owned()).collect();
    command.splice(1..1, cluster.map(|name| format!("--clusters={name}")));
    run(&command, &[], clean_environment)
}

pub(crate) fn parse_queue(listing: &str) -> HashMap<String, Listed> {
    let job = |line: &str| match line.trim().splitn(4, '|').collect::<Vec<_>>()[..] {
        [id, state, reason, name] => Some((
            id.to_owned(),
            Listed { state: state.into(), reason: reason.into(), name: name.into() },
        )),
        _ => None,
    };
    listing.lines().filter_map(job).collect()
}

pub(crate) fn parse_accounts(listing: &str) -> HashMap<String, String> {
    let mut states = HashMap::new();
    for (id, state) in listing.lines().filter_map(|line| line.split_once('|')) {
        // A kill for memory may show on the batch step alone.
        if !id.contains('.') || state == "OUT_OF_MEMORY" {
            let (job, state) =
                (id.split('.').next().unwrap_or(id), state.split(' ').next().unwrap_or(state));
            states.insert(job.to_owned(), state.to_owned());
        }
    }
    states
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_notice_does_not_hide_the_job_number() {
        for (output, cluster) in [
            ("812\n", None),
            ("812;west\n", Some("west".into())),
            ("Maintenance on 24 May\n812\n3 days left\n", None),
            ("Submitted batch job 812 on cluster west", Some("west".into())),
        ] {
            assert_eq!(
                submitted(output),
                Some(JobId { number: "812".into(), cluster }),
                "{output}"
            );
        }
        assert_eq!(submitted("Hours left:\n2500\n812\n"), None);
    }

    #[test]
    fn every_limit_on_the_number_of_jobs_is_temporary() {
        let policy = |limit| {
            refusal(&format!(
                "sbatch: error: {limit}\nsbatch: error: Batch job submission failed: Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
            ))
        };
        for limit in [
            "AssocGrpSubmitJobsLimit",
            "AssocMaxSubmitJobLimit",
            "QOSGrpSubmitJobsLimit",
            "QOSMaxSubmitJobPerUserLimit",
            "MaxSubmitJobsPerAccount",
        ] {
            assert_eq!(policy(limit), Some(Refusal::QueueFull(limit.into())));
        }
        assert_eq!(policy("QOSMaxWallDurationPerJobLimit"), Some(Refusal::Other));
        assert_eq!(refusal("Socket timed out on send/recv operation"), None);
    }
}
