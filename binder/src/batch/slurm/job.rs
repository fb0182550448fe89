//! A job as its supervisor sees it from inside: its steps, its control group and its output.
//!
//! `srun` only asks for a step. The step's processes are children of Slurm's daemon, so they are
//! found by the job's control group and by the variable that marks an attempt's processes.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use ecost_os::cgroup::Cgroup;
use ecost_os::process;

use crate::attempt::now;
use crate::batch::Allocation;
use crate::batch::inside::output_bytes;
use crate::spool::marked;

/// The job that this process is in.
pub(crate) struct Job {
    own_group: Option<Cgroup>,
    /// Whether other attempts run in it too.
    is_shared: bool,
    output_bytes: Option<u64>,
    launchers: HashSet<i32>,
    steps: HashSet<String>,
}

/// The group of a whole job. Its name is `job_ID` or, since Slurm 26.05, an opaque id; in every
/// version, the groups of its steps are directly inside it.
fn job_group(own: &Cgroup) -> Option<Cgroup> {
    own.ancestors().skip_while(|group| !group.name().starts_with("step_")).nth(1)
}

/// The processes of the numbered steps, which are those of `srun`, with each one's step.
fn members(job: &Cgroup) -> Vec<(i32, String)> {
    let of_step = |group: Cgroup| {
        let step = group.name().strip_prefix("step_")?.parse::<u32>().ok()?;
        Some(group.processes().into_iter().map(move |pid| (pid, step.to_string())))
    };
    job.children().into_iter().filter_map(of_step).flatten().collect()
}

impl Job {
    pub(crate) fn enclosing(is_shared: bool) -> Option<Self> {
        std::env::var_os("SLURM_JOB_ID").map(|_| Self {
            own_group: Cgroup::own().filter(|own| job_group(own).is_some()),
            is_shared,
            output_bytes: output_bytes(),
            launchers: HashSet::new(),
            steps: HashSet::new(),
        })
    }
}

impl Allocation for Job {
    fn launcher(&self) -> &'static str {
        "srun"
    }

    /// Version 1 of control groups counts a kill only in the group of its victim.
    fn oom_kills(&self) -> Option<u64> {
        let own = self.own_group.as_ref()?;
        let counts = [own.oom_kills(), job_group(own)?.oom_kills()];
        counts.into_iter().flatten().reduce(|own, all| own + all)
    }

    fn is_silent(&self) -> bool {
        self.output_bytes.is_some() && self.output_bytes == output_bytes()
    }

    fn note_launchers(&mut self, sruns: &[i32]) -> bool {
        let known = self.launchers.len();
        // Each `srun` forks a helper.
        let stats = sruns.iter().copied().filter_map(process::stat);
        self.launchers
            .extend(stats.filter(|stat| !sruns.contains(&stat.ppid)).map(|stat| stat.pid));
        self.launchers.len() > known
    }

    fn step_processes(&mut self, own: &[i32], record: &Path) -> Vec<i32> {
        let step_of = |pid| (pid, process::variable(pid, "SLURM_STEP_ID").unwrap_or_default());
        let mut found: BTreeMap<i32, String> = marked(record).map(step_of).collect();
        let group = self.own_group.as_ref().filter(|_| !self.is_shared).and_then(job_group);
        found.extend(group.iter().flat_map(members));
        // A process of the attempt's own may have begun since `own` was listed.
        let own: HashSet<i32> = own
            .iter()
            .copied()
            .chain(ecost_os::tree::below(&[std::process::id() as i32]))
            .collect();
        let is_work = |pid| process::stat(pid).is_some_and(|stat| stat.comm != "slurmstepd");
        found.retain(|pid, _| !own.contains(pid) && is_work(*pid));
        let mut pids: Vec<i32> = found.keys().copied().collect();
        self.steps.extend(found.into_values());
        pids.extend(ecost_os::tree::below(&pids));
        pids
    }

    fn was_seen_whole(&self) -> bool {
        nodes() == 1 && self.steps.len() >= self.launchers.len()
    }

    fn seconds_left(&self) -> Option<f64> {
        Some(number("SLURM_JOB_END_TIME")? as f64 - now()).filter(|left| *left > 0.0)
    }

    fn sparing_variables(&self) -> &'static [(&'static str, &'static str)] {
        &[("SLURM_NO_KILL", "set"), ("SLURM_KILL_BAD_EXIT", "0"), ("SLURM_OOM_KILL_STEP", "0")]
    }

    fn on_each_node(&self) -> Option<Vec<String>> {
        let nodes = Some(nodes()).filter(|nodes| *nodes > 1)?;
        let words = format!(
            "srun --quiet --overlap --immediate=20 --mpi=none --gres=none --export=ALL \
             --nodes={nodes} --ntasks={nodes} --ntasks-per-node=1 --cpus-per-task=1"
        );
        Some(words.split(' ').map(String::from).collect())
    }
}

/// A number in the job's environment.
pub(crate) fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok()?.parse().ok()
}

/// How many nodes the job has.
pub(crate) fn nodes() -> u64 {
    number("SLURM_JOB_NUM_NODES").unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_job_is_found_in_the_control_groups_of_every_version() {
        for (line, mount, job, events) in [
            ("4:memory:", "memory/", "slurm/uid_7/job_12", "memory.oom_control"),
            ("0::", "", "system.slice/slurmstepd.scope/job_12", "memory.events"),
            ("0::", "", "system.slice/slurmstepd.scope/s5K1KKYAYG5D00", "memory.events"),
        ] {
            let root = tempfile::tempdir().unwrap();
            let folder = format!("sys/fs/cgroup/{mount}{job}");
            for (name, text) in [
                ("proc/self/cgroup".into(), format!("{line}/{job}/step_batch/user/task_0\n")),
                (format!("{folder}/{events}"), "oom_kill_disable 0\noom_kill 2\n".into()),
                (format!("{folder}/step_batch/user/task_0/cgroup.procs"), "10\n".into()),
                (format!("{folder}/step_extern/cgroup.procs"), "11\n".into()),
                (format!("{folder}/step_3/user/task_0/cgroup.procs"), "12\n".into()),
            ] {
                let path = root.path().join::<String>(name);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, text).unwrap();
            }
            let group = job_group(&Cgroup::own_under(root.path()).unwrap()).unwrap();
            assert_eq!((group.oom_kills(), members(&group)), (Some(2), vec![(12, "3".into())]));
            assert!(job_group(&group).is_none());
        }
    }
}
