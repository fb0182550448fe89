//! Resource requests, as the command of each batch system takes them.

use std::fmt;
use std::str::FromStr;

use ecost_units::{Bytes, Error, Result, Seconds, text};

use crate::{dialect, qsub};

const MEBIBYTE: u64 = 1 << 20;

/// A batch system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchSystem {
    /// Slurm's `sbatch`.
    Sbatch,
    /// `qsub` of PBS Professional and OpenPBS.
    Pbs,
    /// LSF's `bsub`.
    Lsf,
    /// HTCondor's `condor_submit`.
    Htcondor,
    /// Grid Engine's `qsub`.
    GridEngine,
}

impl BatchSystem {
    /// The names that users write, in the order of the variants.
    pub const NAMES: [&str; 5] = ["sbatch", "pbs", "lsf", "htcondor", "sge"];

    /// The command that submits its jobs.
    pub fn command(self) -> &'static str {
        ["sbatch", "qsub", "bsub", "condor_submit", "qsub"][self as usize]
    }

    /// The [`JobRequest::arguments`] as lines of a job script, or of a submit description.
    pub fn lines(self, arguments: &[String]) -> String {
        let line =
            |flag: &[String]| match dialect::of(self).prefix().filter(|_| self != Self::Htcondor) {
                Some(prefix) => format!("{prefix} {}\n", flag.join(" ")),
                None => format!("{}\n", flag[1..].concat().replace('=', " = ")),
            };
        arguments.chunk_by(|_, next| !next.starts_with('-')).map(line).collect()
    }
}

impl fmt::Display for BatchSystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["Slurm", "PBS", "LSF", "HTCondor", "Grid Engine"][*self as usize])
    }
}

impl FromStr for BatchSystem {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_lowercase().as_str() {
            "sbatch" | "slurm" => Ok(Self::Sbatch),
            "pbs" => Ok(Self::Pbs),
            "lsf" => Ok(Self::Lsf),
            "htcondor" | "condor" => Ok(Self::Htcondor),
            "sge" | "gridengine" | "grid-engine" => Ok(Self::GridEngine),
            _ => Err(text::unknown("format", name, Self::NAMES)),
        }
    }
}

/// What to ask a batch system for. Whatever is `None` is left to the system or the job's script.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct JobRequest {
    /// The time limit, which is rounded up to whole minutes.
    pub time: Option<Seconds>,
    /// The memory of all processes together, which is rounded up to whole mebibytes.
    pub memory: Option<Bytes>,
    /// The cores for each process.
    pub cores: Option<u32>,
    /// The number of MPI ranks.
    pub ranks: Option<u32>,
    /// The nodes that the ranks are spread over, evenly; one if there are ranks and this is `None`.
    pub nodes: Option<u32>,
}

fn words(options: Vec<Option<String>>) -> Vec<String> {
    options.iter().flatten().flat_map(|option| option.split(' ')).map(Into::into).collect()
}

impl JobRequest {
    /// The arguments for the system's command. None holds a space, so they can be joined with
    /// spaces and used in `$(…)`.
    pub fn arguments(&self, system: BatchSystem) -> Vec<String> {
        words(match system {
            BatchSystem::Sbatch => self.sbatch(),
            BatchSystem::Pbs => self.pbs(),
            BatchSystem::Lsf => self.lsf(),
            BatchSystem::Htcondor => self.htcondor(),
            BatchSystem::GridEngine => self.grid_engine(qsub::RESIDENT[0], None),
        })
    }

    /// The same for a site of Grid Engine with its own name for `memory`, and a parallel
    /// `environment`. A name that is not a plain word is left out: it would go into a shell's command.
    pub fn qsub_arguments(&self, memory: Option<&str>, environment: Option<&str>) -> Vec<String> {
        let is_plain =
            |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        let memory = memory.filter(is_plain).unwrap_or(qsub::RESIDENT[0]);
        words(self.grid_engine(memory, environment.filter(is_plain)))
    }

    /// Never 0, which asks for no limit.
    pub(crate) fn minutes(&self) -> Option<u64> {
        self.time.map(|time| ((time.0 / 60.0).ceil() as u64).max(1))
    }

    /// The time as `[D-]HH:MM:SS`.
    pub(crate) fn slurm_time(&self) -> Option<String> {
        self.minutes().map(|minutes| match (minutes / 1440, minutes / 60 % 24) {
            (0, hours) => format!("{hours:02}:{:02}:00", minutes % 60),
            (days, hours) => format!("{days}-{hours:02}:{:02}:00", minutes % 60),
        })
    }

    /// The time as `HH:MM:SS`.
    pub(crate) fn clock_time(&self) -> Option<String> {
        self.minutes().map(|minutes| format!("{:02}:{:02}:00", minutes / 60, minutes % 60))
    }

    fn node_count(&self) -> u64 {
        self.nodes.unwrap_or(1).max(1).into()
    }

    /// The ranks, or else one for each node.
    fn processes(&self) -> u64 {
        self.ranks.map_or(self.node_count(), u64::from).max(1)
    }

    /// The processes on the fullest node.
    fn processes_per_node(&self) -> u64 {
        self.processes().div_ceil(self.node_count())
    }

    /// The memory of so many `processes`. Never 0, which asks for a whole node's.
    pub(crate) fn mebibytes(&self, processes: u64) -> Option<u64> {
        let share = |all: u128| (all * u128::from(processes)).div_ceil(self.processes().into());
        self.memory.map(|memory| (share(memory.0.div_ceil(MEBIBYTE).into()) as u64).max(1))
    }

    /// The cores of so many `processes`, if any count is stated.
    fn slots(&self, processes: u64) -> Option<u64> {
        let is_stated = self.cores.or(self.ranks).or(self.nodes);
        is_stated.map(|_| u64::from(self.cores.unwrap_or(1)) * processes)
    }

    /// Memory is always `--mem`, which replaces a script's own, where `--mem-per-cpu` beside it is
    /// a fatal error. `--mem` is for each node, so the ranks on a node are stated too.
    fn sbatch(&self) -> Vec<Option<String>> {
        let time = self.slurm_time().map(|time| format!("--time={time}"));
        let per_node = self.processes_per_node();
        vec![
            time,
            self.mebibytes(per_node).map(|size| format!("--mem={size}M")),
            self.ranks.or(self.nodes).map(|_| format!("--nodes={}", self.node_count())),
            self.ranks.map(|ranks| format!("--ntasks={ranks} --ntasks-per-node={per_node}")),
            self.cores.map(|cores| format!("--cpus-per-task={cores}")),
        ]
    }

    /// A chunk for each process, which PBS may place anywhere.
    fn pbs(&self) -> Vec<Option<String>> {
        let time = self.clock_time().map(|time| format!("-l walltime={time}"));
        let parts = [
            self.cores.map(|cores| format!(":ncpus={cores}")),
            self.ranks.map(|_| ":mpiprocs=1".to_owned()),
            self.mebibytes(1).map(|size| format!(":mem={size}mb")),
        ];
        let chunk: String = parts.into_iter().flatten().collect();
        let is_stated = !chunk.is_empty() || self.nodes.is_some();
        let apart = self.nodes.filter(|_| self.ranks.is_none()).map(|_| "-l place=scatter".into());
        vec![time, is_stated.then(|| format!("-l select={}{chunk}", self.processes())), apart]
    }

    /// Slots land on any hosts unless `span` holds them together, and `-hl` makes `-M` a host's
    /// limit. `rusage[mem=…]` is left out: sites differ on what it is per.
    fn lsf(&self) -> Vec<Option<String>> {
        let (per_node, is_spread) = (self.processes_per_node(), self.node_count() > 1);
        let span = |slots| if is_spread { format!("ptile={slots}") } else { "hosts=1".to_owned() };
        vec![
            self.minutes().map(|minutes| format!("-W {}:{:02}", minutes / 60, minutes % 60)),
            self.mebibytes(per_node).map(|size| format!("-M {size}MB")),
            self.memory.filter(|_| is_spread).map(|_| "-hl".to_owned()),
            self.slots(self.processes()).map(|slots| format!("-n {slots}")),
            self.slots(per_node).map(|slots| format!("-R span[{}]", span(slots))),
        ]
    }

    /// Memory is for each slot. The slots can be asked for only in a named `environment`.
    fn grid_engine(&self, memory: &str, environment: Option<&str>) -> Vec<Option<String>> {
        let each = self.mebibytes(1).map(|size| size.div_ceil(self.slots(1).unwrap_or(1).max(1)));
        let time = self.clock_time().map(|time| format!("-l h_rt={time}"));
        let slots = self.slots(self.processes()).unwrap_or(1);
        vec![
            time,
            each.map(|size| format!("-l {memory}={size}M")),
            environment.map(|name| format!("-pe {name} {slots}")),
        ]
    }

    /// Memory and CPUs are for each machine, and only the parallel universe has several.
    fn htcondor(&self) -> Vec<Option<String>> {
        let seconds = self.minutes().map(|minutes| minutes.saturating_mul(60));
        let (per_node, several) = (self.processes_per_node(), self.nodes.filter(|n| *n > 1));
        vec![
            seconds.map(|seconds| format!("-append allowed_execute_duration={seconds}")),
            self.mebibytes(per_node).map(|size| format!("-append request_memory={size}M")),
            self.slots(per_node).map(|slots| format!("-append request_cpus={slots}")),
            several.map(|nodes| format!("-append universe=parallel -append machine_count={nodes}")),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn lines(request: JobRequest) -> [String; 5] {
        BatchSystem::NAMES.map(|name| request.arguments(name.parse().unwrap()).join(" "))
    }

    #[test]
    fn each_system_gets_its_own_spelling() {
        let (time, memory) = (Some(Seconds(90_001.0)), Some(Bytes(800 * MEBIBYTE + 1)));
        let threads = JobRequest { time, memory, cores: Some(2), ..JobRequest::default() };
        assert_eq!(
            lines(threads),
            [
                "--time=1-01:01:00 --mem=801M --cpus-per-task=2",
                "-l walltime=25:01:00 -l select=1:ncpus=2:mem=801mb",
                "-W 25:01 -M 801MB -n 2 -R span[hosts=1]",
                "-append allowed_execute_duration=90060 -append request_memory=801M \
                 -append request_cpus=2",
                "-l h_rt=25:01:00 -l mem_free=401M",
            ]
        );
        assert_eq!(
            lines(JobRequest { time: None, ranks: Some(5), nodes: Some(2), ..threads }),
            [
                "--mem=481M --nodes=2 --ntasks=5 --ntasks-per-node=3 --cpus-per-task=2",
                "-l select=5:ncpus=2:mpiprocs=1:mem=161mb",
                "-M 481MB -hl -n 10 -R span[ptile=6]",
                "-append request_memory=481M -append request_cpus=6 -append universe=parallel \
                 -append machine_count=2",
                "-l mem_free=81M",
            ]
        );
        assert_eq!(lines(JobRequest::default()), [""; 5]);
    }

    #[test]
    fn a_site_of_grid_engine_gets_its_own_names_if_they_are_plain() {
        let job = JobRequest {
            memory: Some(Bytes(800 * MEBIBYTE)),
            cores: Some(2),
            ..JobRequest::default()
        };
        let lines = |memory, environment| {
            BatchSystem::GridEngine.lines(&job.qsub_arguments(Some(memory), Some(environment)))
        };
        assert_eq!(lines("h_vmem", "smp"), "#$ -l h_vmem=400M\n#$ -pe smp 2\n");
        assert_eq!(lines("$(x)", "a;b"), "#$ -l mem_free=400M\n");
    }

    proptest! {
        #[test]
        fn a_request_is_never_less_than_the_need(power in -2.0..7.0f64, bytes in 0..1u64 << 40) {
            let (time, memory) = (Seconds(10f64.powf(power)), Bytes(bytes));
            let request = JobRequest { time: Some(time), memory: Some(memory), ..Default::default() };
            let words = request.arguments(BatchSystem::Sbatch);
            let asked: Seconds = words[0].strip_prefix("--time=").unwrap().parse().unwrap();
            prop_assert!((time.0..=time.0 + 60.0).contains(&asked.0));
            let asked: Bytes = words[1].strip_prefix("--mem=").unwrap().parse().unwrap();
            prop_assert!((bytes.max(1)..=bytes + MEBIBYTE).contains(&asked.0));
        }
    }
}
