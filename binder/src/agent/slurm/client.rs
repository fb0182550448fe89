//! Slurm's commands, and the reading of what they print.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::process::Command;

use ecost_formats::run::Verdict;
use ecost_formats::{Error, Result, Seconds, text};
use serde::{Deserialize, Serialize};

use crate::agent::files::{Store, run};
use crate::os;

/// A program, without the variables that would filter Slurm's answers or override a script.
pub(crate) fn command(program: &str) -> Command {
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
    let mut command = Command::new(program);
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if CLEARED.iter().any(|prefix| name.starts_with(prefix)) && !KEPT.contains(&name.as_str()) {
            command.env_remove(name);
        }
    }
    command
}

/// The most that one job may ask for. Cores and memory are those of one node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub seconds: Option<f64>,
    pub cores: Option<u32>,
    pub bytes: Option<u64>,
    pub nodes: Option<u32>,
}

/// One node of one partition.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub partition: String,
    pub is_default: bool,
    pub name: String,
    pub seconds: Option<f64>,
    pub cores: u32,
    pub bytes: u64,
    pub features: String,
}

/// Asks `sinfo` for the nodes.
pub(crate) fn nodes(store: &mut Store) -> Result<Vec<Node>> {
    let remedy = "check that Slurm's commands are on the PATH and that its controller is up";
    let ran =
        store.run(&["sinfo", "--noheader", "--all", "--Node", "--format=%P|%N|%l|%c|%m|%f"], &[]);
    let ran = ran.map_err(|error| Error::new(format!("cannot ask Slurm: {error}"), remedy))?;
    if !ran.succeeded {
        return Err(Error::new(format!("cannot ask Slurm: {}", ran.stderr.trim()), remedy));
    }
    Ok(parse_nodes(&ran.stdout))
}

pub(crate) fn parse_nodes(listing: &str) -> Vec<Node> {
    listing.lines().filter_map(parse_node).collect()
}

fn parse_node(line: &str) -> Option<Node> {
    let [partition, name, time, cores, megabytes, features] =
        line.trim().splitn(6, '|').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    Some(Node {
        partition: partition.trim_end_matches('*').to_owned(),
        is_default: partition.ends_with('*'),
        name: name.to_owned(),
        seconds: time.parse::<Seconds>().ok().map(|time| time.0),
        cores: cores.trim_end_matches('+').parse().ok()?,
        bytes: megabytes.trim_end_matches('+').parse::<u64>().ok()?.checked_mul(1 << 20)?,
        features: features.replace("(null)", ""),
    })
}

/// The limits of a partition, of the widest of a list, or of the default.
pub(crate) fn limits(nodes: &[Node], partition: Option<&str>) -> Result<Limits> {
    let mut known: Vec<&str> = nodes.iter().map(|node| node.partition.as_str()).collect();
    known.sort_unstable();
    known.dedup();
    let wanted: Vec<&str> = partition.into_iter().flat_map(|list| list.split(',')).collect();
    if let Some(name) = wanted.iter().find(|name| !known.is_empty() && !known.contains(name)) {
        return Err(text::unknown("partition", name, known));
    }
    let is_wanted = |node: &&Node| {
        if wanted.is_empty() { node.is_default } else { wanted.contains(&&*node.partition) }
    };
    let chosen = || nodes.iter().filter(is_wanted);
    Ok(Limits {
        seconds: chosen()
            .map(|node| node.seconds.unwrap_or(f64::INFINITY))
            .reduce(f64::max)
            .filter(|s| s.is_finite()),
        cores: chosen().map(|node| node.cores).max(),
        // A cluster that does not count memory reports 1 MB.
        bytes: chosen().map(|node| node.bytes).max().filter(|bytes| *bytes > 1 << 20),
        nodes: Some(chosen().count() as u32).filter(|count| *count > 0),
    })
}

/// The job number in `sbatch`'s output, unless a site's notice makes it ambiguous.
pub(crate) fn submitted_number(output: &str) -> Option<String> {
    let mut numbers = output.lines().filter_map(|line| {
        let line = line.trim();
        let word = match line.strip_prefix("Submitted batch job ") {
            Some(rest) => rest.split(' ').next()?,
            None => line.split(';').next()?,
        };
        word.parse::<u32>().ok().filter(|_| !word.starts_with('+')).map(|_| word.to_owned())
    });
    numbers.next().filter(|_| numbers.next().is_none())
}

/// Whether a refusal may pass by itself. The job may then have been taken all the same.
pub(crate) fn is_passing(error: &str) -> bool {
    let signs = [
        "Unable to contact",
        "timed out",
        "temporarily",
        "Zero Bytes",
        "MaxSubmit",
        "Connection re",
        "standby mode",
        "Transport endpoint",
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

/// A job as `squeue` lists it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Listed {
    pub state: String,
    pub name: String,
    pub reason: String,
}

/// All this user's jobs, by id, in one call.
pub(crate) fn queue() -> io::Result<HashMap<String, Listed>> {
    let user = format!("--user={}", os::user_id());
    let ran = run(
        &[
            "squeue",
            "--noheader",
            "--all",
            "--array",
            "--states=all",
            &user,
            "--format=%i|%T|%r|%j",
        ]
        .map(String::from),
        &[],
    );
    if !ran.succeeded {
        return Err(io::Error::other(ran.stderr.trim().to_owned()));
    }
    Ok(parse_queue(&ran.stdout))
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

/// The last states of jobs that have left the queue, as far as accounting answers.
pub(crate) fn accounted(ids: &[String]) -> HashMap<String, String> {
    let jobs = format!("--jobs={}", ids.join(","));
    let ran = run(
        &["sacct", "--noheader", "--parsable2", "--format=JobID,State", &jobs].map(String::from),
        &[],
    );
    parse_accounts(&ran.stdout)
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

/// Whether a job in this state will not run again.
pub(crate) fn is_final(state: &str) -> bool {
    [
        "COMPLETED",
        "FAILED",
        "CANCELLED",
        "TIMEOUT",
        "OUT_OF_MEMORY",
        "NODE_FAIL",
        "BOOT_FAIL",
        "PREEMPTED",
        "DEADLINE",
    ]
    .contains(&state)
}

/// Whether a job that is pending for this reason will pend for ever.
pub(crate) fn is_hopeless(reason: &str) -> bool {
    ["PartitionTimeLimit", "PartitionConfig", "BadConstraints", "InvalidAccount", "InvalidQOS"]
        .contains(&reason)
        || reason.contains("PerJob") && reason.contains("Max") && !reason.contains("Jobs")
}

/// What Slurm did to a job, from its state and from what it wrote in the job's output.
pub(crate) fn intervention(state: &str, output: &str) -> Option<(Verdict, &'static str)> {
    let output = output.to_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
    Some(match state {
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
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_notice_does_not_hide_the_job_number() {
        for output in [
            "812\n",
            "812;west\n",
            "Maintenance on 24 May\n812\n3 days left\n",
            "Submitted batch job 812 on cluster west",
        ] {
            assert_eq!(submitted_number(output).as_deref(), Some("812"), "{output}");
        }
        assert_eq!(submitted_number("Hours left:\n2500\n812\n"), None);
    }

    #[test]
    fn limits_come_from_the_partition_that_is_named() {
        let listing = "fast*|n1|5:00|8|4096|(null)\nslow|n2|1-00:00:00|8|4096|a|b\nslow|n3|1-00:00:00|16|1024|\nany|n3|infinite|16|1|";
        let nodes = parse_nodes(listing);
        let of = |name| limits(&nodes, name).map(|l| (l.seconds, l.cores, l.bytes, l.nodes));
        assert_eq!(of(None), Ok((Some(300.0), Some(8), Some(4 << 30), Some(1))));
        assert_eq!(of(Some("slow")), Ok((Some(86_400.0), Some(16), Some(4 << 30), Some(2))));
        assert_eq!(of(Some("any")), Ok((None, Some(16), None, Some(1))));
        assert_eq!(of(Some("slwo")).unwrap_err().remedy(), "did you mean `slow`?");
    }
}
