//! Waiting for a job and its retries, as `sbatch --wait` does for one job.

use std::collections::BTreeMap;
use std::time::Duration;

use super::outcome::judge;
use super::round::Folder;
use crate::batch::slurm::Slurm;
use crate::batch::{BatchSystem, JobId};

/// The shortest and the longest pause between two questions to Slurm.
const PAUSES: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(30));

fn await_job(id: &JobId) {
    let mut pause = PAUSES.0;
    loop {
        let is_live = |(key, job): (&String, &crate::batch::Listed)| {
            key.split('_').next() == Some(&id.number) && !Slurm.state(&job.state).is_final()
        };
        // A controller that does not answer may still have it.
        if Slurm.list(id.cluster.as_deref()).is_ok_and(|jobs| !jobs.iter().any(is_live)) {
            return;
        }
        std::thread::sleep(pause);
        pause = pause.mul_f64(1.1).min(PAUSES.1);
    }
}

/// The highest status among the last attempts of the elements. One that never started has 1.
pub(super) fn until_over(first: Folder) -> u8 {
    let (mut rounds, mut statuses, mut missing) = (vec![first], BTreeMap::new(), 0);
    while let Some(folder) = rounds.pop() {
        folder.id(Folder::JOB).iter().for_each(await_job);
        let latest = folder.latest();
        let is_whole =
            latest.values().next().is_some_and(|(job, _)| job.siblings() <= latest.len());
        missing |= u8::from(!is_whole);
        if latest.values().any(|(_, entry)| !judge(entry, "").succeeded()) {
            folder.id(Folder::FOLLOW_UP).iter().for_each(await_job);
        }
        for (element, (_, entry)) in latest {
            let outcome = judge(&entry, "");
            let code = outcome.exit_code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1);
            statuses.insert(element, if outcome.succeeded() { 0 } else { code.max(1) });
        }
        rounds.extend(folder.next().unwrap_or_default());
    }
    statuses.into_values().fold(missing, u8::max)
}
