//! Slurm's reservations, which operators and administrators may make.

use ecost_jobscript::sbatch;

use super::Slurm;
use super::client::is_passing;
use crate::batch::limits::{Node, of_partition};
use crate::batch::reserver::{Denial, Need, Purpose, Reserver, Window};
use crate::batch::{BatchQueue, BatchSystem, Runner, ask};

/// The options of `sbatch` that have no say in which cores a job can use.
const HARMLESS: &str =
    "account clusters comment export mail-type mail-user nice no-requeue propagate qos wckey";
/// The minutes after which a job's reservation lapses if it has no job.
const MOST_UNUSED: u32 = 10;

/// Runs one of Slurm's commands against the cluster of `queue`. It prints times as numbers.
fn call(queue: &BatchQueue, run: Runner<'_>, words: &[&str]) -> Result<String, String> {
    let cluster = Slurm.stated_clusters(queue).map(|name| format!("--clusters={name}"));
    let program = ["env", "SLURM_TIME_FORMAT=%s", words[0]];
    ask(run, &[&program, cluster.as_deref().as_slice(), &words[1..]].concat())
}

fn denial(complaint: &str) -> Denial {
    let says = |signs: &[&str]| signs.iter().any(|sign| complaint.contains(sign));
    match complaint.lines().next().unwrap_or_default().to_owned() {
        _ if says(&["Invalid user id", "Access/permission denied"]) => Denial::Forbidden,
        _ if says(&["nodes are busy", "overlaps with another"]) => Denial::Busy,
        line if line.is_empty() || is_passing(complaint) => Denial::Unanswered(line),
        line => Denial::Unfit(line),
    }
}

/// The fewest CPUs to a core, from lines of CPUs, sockets and cores to a socket.
fn cpus_per_core(listing: &str) -> u32 {
    let ratio = |line: &str| {
        let mut numbers = line.split_whitespace().map(|word| word.parse::<u32>().ok());
        numbers.next()??.checked_div(numbers.next()??.checked_mul(numbers.next()??)?)
    };
    listing.lines().filter_map(ratio).min().unwrap_or(1).max(1)
}

/// The CPUs that are needed on each node, unless that is all of them.
fn part_of_node(need: &Need, nodes: &[&Node]) -> Option<u32> {
    need.cores.filter(|cpus| nodes.iter().any(|node| node.cores > *cpus))
}

/// What in a request a reservation of cores cannot promise.
fn obstacle(queue: &BatchQueue, need: &Need, nodes: &[&Node]) -> Option<String> {
    let options = sbatch::options(&[&queue.args[..], &need.extras.args].concat());
    let mut names = options.unwrap_or_default().into_iter().map(|option| option.name);
    if let Some(name) = names.find(|name| !HARMLESS.split(' ').any(|it| it == name)) {
        return Some(format!("its jobs have --{name}"));
    }
    let is_small = |node: &&Node| {
        need.cores > Some(node.cores)
            || node.bytes.is_some_and(|bytes| need.bytes > Some(bytes))
            || node.gpus.unwrap_or(0) < need.extras.gpus
            || node.disk.is_some_and(|disk| disk < need.extras.disk)
    };
    let reason = match () {
        () if nodes.iter().any(|node| node.partition != nodes[0].partition) => {
            "it names several partitions"
        }
        () if nodes.iter().any(is_small) => "not every node of the partition would do",
        () if need.extras.gpus > 0 && part_of_node(need, nodes).is_some() => {
            "GPUs are not reserved with cores"
        }
        () => return None,
    };
    Some(reason.to_owned())
}

impl Reserver for Slurm {
    fn terms(
        &self,
        queue: &BatchQueue,
        run: Runner<'_>,
        need: &Need,
    ) -> Result<Vec<String>, Denial> {
        if ask(run, &["printenv", "SBATCH_RESERVATION"]).is_ok_and(|it| !it.trim().is_empty()) {
            return Err(Denial::Unfit("SBATCH_RESERVATION names another".into()));
        }
        let unfit = |error: ecost_units::Error| Denial::Unfit(error.cause().to_owned());
        let all = self.nodes(queue, run, true).map_err(unfit)?;
        let nodes = of_partition(&all, queue.partition.as_deref()).map_err(unfit)?;
        let none = || Denial::Unfit("the partition has no nodes".into());
        let partition = &nodes.first().ok_or_else(none)?.partition;
        obstacle(queue, need, &nodes).map(Denial::Unfit).map_or(Ok(()), Err)?;
        let user = ask(run, &["id", "-un"]).map_err(Denial::Unfit)?;
        let mut terms = vec![
            format!("Users={}", user.trim()),
            format!("PartitionName={partition}"),
            format!("NodeCnt={}", need.nodes),
        ];
        if let Some(cpus) = part_of_node(need, &nodes) {
            let own = format!("--partition={partition}");
            let words = ["sinfo", "--noheader", "--exact", &own, "--format=%c %X %Y"];
            let cores = cpus.div_ceil(cpus_per_core(&call(queue, run, &words).unwrap_or_default()));
            terms.push(format!("CoreCnt={}", cores.saturating_mul(need.nodes)));
        }
        Ok(terms)
    }

    fn reserve(
        &self,
        queue: &BatchQueue,
        run: Runner<'_>,
        name: &str,
        terms: &[String],
        window: Window,
    ) -> Result<(), Denial> {
        let flag = match window.purpose {
            Purpose::Job => format!(",PURGE_COMP={MOST_UNUSED}"),
            Purpose::Slot => String::new(),
            Purpose::LateSlot => ",FLEX".to_owned(),
        };
        // Times from now need no clock and no time zone in common with the cluster.
        let own = [
            format!("ReservationName={name}"),
            format!("StartTime=now+{}", window.start.max(0.0) as u64),
            format!("EndTime=now+{}", window.end.max(0.0) as u64),
            format!("Flags=NO_HOLD_JOBS_AFTER{flag}"),
        ];
        let mut words = vec!["scontrol", "create", "reservation"];
        words.extend(own.iter().chain(terms).map(String::as_str));
        call(queue, run, &words).map(drop).map_err(|complaint| denial(&complaint))
    }

    fn ends(&self, queue: &BatchQueue, run: Runner<'_>) -> Vec<f64> {
        let own = queue.partition.iter().map(|name| format!("--partition={name}")).next();
        let squeue = ["squeue", "--noheader", "--all", "--states=running,suspended", "--format=%e"];
        // Another partition may have the same nodes, so the last end of all counts too.
        let mut listed = |words: &[&str]| call(queue, run, words).unwrap_or_default();
        let (all, here) = (listed(&squeue), listed(&[&squeue, own.as_deref().as_slice()].concat()));
        let reservations = listed(&["scontrol", "--oneliner", "show", "reservation"]);
        let time = |word: &str| word.trim().parse::<u64>().ok();
        let Some(now) = ask(run, &["date", "+%s"]).ok().as_deref().and_then(time) else {
            return Vec::new();
        };
        let reserved = reservations.split_whitespace().filter_map(|it| it.strip_prefix("EndTime="));
        let ends = here.lines().chain(reserved).filter_map(time);
        ends.chain(all.lines().filter_map(time).max()).map(|end| end as f64 - now as f64).collect()
    }

    fn release(&self, queue: &BatchQueue, run: Runner<'_>, name: &str) -> Result<bool, String> {
        let (own, mut tries) = (format!("ReservationName={name}"), 0);
        loop {
            tries += 1;
            match call(queue, run, &["scontrol", "delete", &own]) {
                Ok(_) => return Ok(true),
                Err(why) if self.is_gone(&why) || denial(&why) == Denial::Forbidden => {
                    return Ok(false);
                }
                Err(why) if why.contains("in use") && tries <= 3 => {}
                Err(why) => return Err(why),
            }
            // Slurm deletes none that has jobs, but lets even a running job leave it.
            let inside = format!("--reservation={name}");
            let jobs = call(queue, run, &["squeue", "--noheader", "--all", "--format=%F", &inside]);
            let jobs = jobs.unwrap_or_default();
            let numbers = jobs.lines().filter_map(|line| line.trim().parse::<u32>().ok());
            for job in std::collections::BTreeSet::from_iter(numbers) {
                // It may have ended since.
                let job = format!("JobId={job}");
                let _ = call(queue, run, &["scontrol", "update", &job, "ReservationName="]);
            }
        }
    }

    fn is_gone(&self, complaint: &str) -> bool {
        complaint.contains("reservation is invalid")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_busy_nodes_are_worth_a_later_time_and_silence_is_no_refusal() {
        let of = |cause| denial(&format!("Error creating the reservation: {cause}\nNote, unless"));
        assert_eq!(of("Requested nodes are busy"), Denial::Busy);
        assert_eq!(of("Invalid user id"), Denial::Forbidden);
        assert!(matches!(of("Socket timed out on send/recv operation"), Denial::Unanswered(_)));
        assert!(matches!(of("Invalid partition name specified"), Denial::Unfit(_)));
    }

    #[test]
    fn hardware_threads_count_as_cpus_only_where_all_nodes_say_so() {
        let counts = ["64 2 16\n", "64 2 16\n32 2 16\n", "CLUSTER: west\n8 0 1\n", ""];
        assert_eq!(counts.map(cpus_per_core), [2, 1, 1, 1]);
    }
}
