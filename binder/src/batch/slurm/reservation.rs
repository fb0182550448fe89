//! Slurm's reservations, which operators and administrators may make.

use super::Slurm;
use crate::batch::reserver::Reserver;
use crate::batch::{BatchQueue, BatchSystem, Runner, ask};

/// Runs one of Slurm's commands against the cluster of `queue`.
fn call(queue: &BatchQueue, run: Runner<'_>, words: &[&str]) -> Result<String, String> {
    let cluster = Slurm.stated_clusters(queue).map(|name| format!("--clusters={name}"));
    let mut words = words.to_vec();
    words.splice(1..1, cluster.as_deref());
    ask(run, &words)
}

fn is_forbidden(complaint: &str) -> bool {
    ["Invalid user id", "Access/permission denied"].iter().any(|sign| complaint.contains(sign))
}

impl Reserver for Slurm {
    fn release(&self, queue: &BatchQueue, run: Runner<'_>, name: &str) -> Result<bool, String> {
        let (own, mut tries) = (format!("ReservationName={name}"), 0);
        loop {
            tries += 1;
            match call(queue, run, &["scontrol", "delete", &own]) {
                Ok(_) => return Ok(true),
                Err(why) if why.contains("reservation is invalid") || is_forbidden(&why) => {
                    return Ok(false);
                }
                Err(why) if why.contains("in use") && tries <= 3 => {}
                Err(why) => return Err(why),
            }
            // Slurm deletes none that has jobs, but lets even a running job leave it.
            let inside = format!("--reservation={name}");
            let jobs = call(queue, run, &["squeue", "--noheader", "--all", "--format=%F", &inside]);
            let jobs = jobs.unwrap_or_default();
            for job in jobs.lines().map(str::trim).filter(|it| it.parse::<u32>().is_ok()) {
                // It may have ended since.
                let job = format!("JobId={job}");
                let _ = call(queue, run, &["scontrol", "update", &job, "ReservationName="]);
            }
        }
    }
}
