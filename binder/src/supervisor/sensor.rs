//! Time, CPU, memory and I/O of an attempt: this process's descendants, and its job's steps.
//!
//! Without `/proc` there are no samples, and the totals come from `getrusage` alone.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Instant;

use ecost_os::cgroup::{self, Cgroup};
use ecost_os::memory::{Footprint, Sampler};
use ecost_os::process::{self, Stat};
use ecost_os::tree::Tree;
use ecost_record::{Coverage, Usage};

use super::counters::Counting;
use crate::attempt::{JobEvidence, Order};
use crate::batch::{self, Allocation};

/// Programs that have a daemon or another host do their work, out of the sensor's sight.
const REMOTE_LAUNCHERS: [&str; 5] = ["srun", "ssh", "rsh", "docker", "systemd-run"];
/// The sensor rests this many times as long as a dear reading took.
const REST: u32 = 30;

pub(super) struct Sensor {
    since: Instant,
    record: PathBuf,
    usage: Usage,
    was_runnable: bool,
    is_partial: bool,
    memory_kills: Option<Option<u64>>,
    tree: Tree,
    memory: Sampler,
    job: Option<Box<dyn Allocation>>,
    /// The processes of the job's steps as last found, and when to look for them again.
    steps: (Vec<i32>, Instant),
    /// What each task of a step had used when last seen. Another process collects it.
    step_totals: HashMap<i32, Usage>,
    /// The processes of the last sample.
    seen: Vec<Stat>,
    counting: Option<Counting>,
}

impl Sensor {
    pub(super) fn start(order: &Order, record: PathBuf) -> Self {
        let job = batch::allocation(order.shares_job);
        let since = Instant::now();
        Self {
            since,
            record,
            usage: Usage::default(),
            was_runnable: true,
            is_partial: order.grant.nodes > 1,
            // Outside a job it is read at the first sample, which a trivial task does not pay for.
            memory_kills: job.as_ref().map(|job| job.oom_kills()),
            tree: Tree::default(),
            memory: Sampler::new(REST),
            job,
            steps: (Vec::new(), since),
            step_totals: HashMap::new(),
            seen: Vec::new(),
            counting: None,
        }
    }

    pub(super) fn elapsed(&self) -> f64 {
        self.since.elapsed().as_secs_f64()
    }

    /// The seconds until the next sample. A step leaves no peak when it ends, so it is seen oftener.
    pub(super) fn period(&self) -> f64 {
        let longest = if self.step_totals.is_empty() { 0.25 } else { 0.05 };
        let (reading, seconds) = (self.elapsed() - self.usage.seconds, self.usage.seconds);
        (seconds / 10.0)
            .clamp(0.01, longest)
            .max((f64::from(REST) * reading).min(0.25).min(seconds / 10.0))
    }

    /// The usage so far.
    pub(super) fn sample(&mut self) -> Usage {
        let seconds = self.elapsed();
        if self.memory_kills.is_none() {
            self.memory_kills = Some(self.count_memory_kills());
        }
        let own = self.tree.descendants();
        let stats = |pids: &[i32]| pids.iter().copied().filter_map(process::stat).collect();
        // The states come first: other readings wait for a process that forks, and find it running.
        let of_own: Vec<Stat> = stats(&own);
        self.was_runnable = of_own.iter().any(process::is_runnable);
        let steps = self.follow_launchers(&own);
        let of_steps: Vec<Stat> = stats(&steps);
        self.was_runnable |= of_steps.iter().any(process::is_runnable);
        self.tally_steps(&of_steps);
        // Memory that grows is followed closely, whatever that costs: the steps are geometric.
        let grown = self.memory.rss_at_sum() + self.memory.rss_at_sum() / 20;
        let peak = self.memory.sample(&Footprint::of_all(&[own, steps].concat()), grown);
        let total = of_own.iter().map(used_by).fold(collected(), add);
        self.seen = [of_own, of_steps].concat();
        self.counting.get_or_insert_with(|| Counting::start(seconds)).glance(&self.seen, seconds);
        self.advance(Usage { peak_bytes: total.peak_bytes.max(peak), ..total }, seconds)
    }

    /// The last sample with its counters, which are read only for the samples that are recorded.
    pub(super) fn with_counters(&mut self) -> Usage {
        let traffic = self.seen.iter().filter_map(|stat| process::io(stat.pid));
        let transferred = traffic.map(process::transferred).sum();
        let read = |it: &mut Counting| it.read(&self.seen, transferred, self.usage.seconds);
        self.usage.counters = self.counting.as_mut().map(read);
        self.usage
    }

    /// The processes that work for the launchers among `own`, as far as they can be found.
    fn follow_launchers(&mut self, own: &[i32]) -> Vec<i32> {
        let launcher = self.job.as_ref().map(|job| job.launcher());
        let known = [&REMOTE_LAUNCHERS[..], launcher.as_slice()].concat();
        let launchers = own.iter().filter(|pid| process::runs_any(**pid, &known));
        let (of_job, others): (Vec<i32>, Vec<i32>) =
            launchers.partition(|pid| process::runs_any(**pid, launcher.as_slice()));
        self.is_partial |= !others.is_empty();
        let Some(job) = self.job.as_mut().filter(|_| !of_job.is_empty()) else { return Vec::new() };
        let started = Instant::now();
        if job.note_launchers(&of_job) || started >= self.steps.1 {
            let found = job.step_processes(own, &self.record);
            let rest = if job.was_seen_whole() { REST } else { REST / 10 };
            self.steps = (found, started + rest * started.elapsed());
        }
        self.steps.0.clone()
    }

    /// The job that the attempt is in.
    pub(super) fn job(&self) -> Option<&dyn Allocation> {
        self.job.as_deref()
    }

    /// All the attempt's processes on this host.
    pub(super) fn processes(&mut self) -> Vec<i32> {
        let own = self.tree.descendants();
        let steps = self.job.as_mut().map(|job| job.step_processes(&own, &self.record));
        [own, steps.unwrap_or_default()].concat()
    }

    fn tally_steps(&mut self, stats: &[Stat]) {
        let parents: HashMap<i32, i32> = stats.iter().map(|stat| (stat.pid, stat.ppid)).collect();
        let mut totals: HashMap<i32, Usage> = HashMap::new();
        for stat in stats {
            let above = |pid: &i32| parents.get(pid).copied().filter(|p| parents.contains_key(p));
            let task = std::iter::successors(Some(stat.pid), above).take(stats.len()).last();
            let total = totals.entry(task.unwrap_or(stat.pid)).or_default();
            *total = add(*total, used_by(stat));
        }
        self.step_totals.extend(totals);
    }

    /// The usage of a command that ran for `seconds`, once all its processes are collected.
    pub(super) fn finish(&mut self, seconds: f64) -> Usage {
        let total = collected();
        let peak_bytes = self.memory.peak_with(total.peak_bytes);
        self.seen.clear();
        let usage = self.advance(Usage { peak_bytes, ..total }, seconds);
        if usage.counters.is_some() { self.with_counters() } else { usage }
    }

    fn advance(&mut self, own: Usage, seconds: f64) -> Usage {
        let (old, total) = (self.usage, self.step_totals.values().copied().fold(own, add));
        let step = if self.was_runnable { seconds - old.seconds } else { 0.0 };
        let is_whole = !self.is_partial && self.job.as_ref().is_none_or(|job| job.was_seen_whole());
        self.usage = Usage {
            seconds,
            runnable_seconds: old.runnable_seconds + step,
            cpu_seconds: total.cpu_seconds.max(old.cpu_seconds),
            peak_bytes: total.peak_bytes.max(old.peak_bytes),
            read_bytes: total.read_bytes.max(old.read_bytes),
            written_bytes: total.written_bytes.max(old.written_bytes),
            coverage: if is_whole { Coverage::Whole } else { Coverage::Partial },
            counters: old.counters,
        };
        self.usage
    }

    fn count_memory_kills(&self) -> Option<u64> {
        match &self.job {
            // A job must not be blamed for the kills of the whole node.
            Some(job) => job.oom_kills(),
            None => Cgroup::own().and_then(|own| own.oom_kills()).or_else(cgroup::all_oom_kills),
        }
    }

    /// Whether the kernel has killed anything in this control group for memory since the start.
    pub(super) fn saw_memory_kill(&self) -> bool {
        self.memory_kills.flatten().is_some_and(|before| self.count_memory_kills() > Some(before))
    }

    /// What can be told from inside of the batch system's hand in the end, if this is a job.
    pub(super) fn job_evidence(&self, signalled: bool) -> Option<JobEvidence> {
        self.job.as_ref().map(|job| JobEvidence {
            undisturbed: !signalled && job.is_silent(),
            counts_oom_kills: self.memory_kills.flatten().is_some(),
            address_space: job.address_space(),
        })
    }
}

/// The counters of a live process, which include those of the children it has collected.
fn used_by(stat: &Stat) -> Usage {
    let io = process::io(stat.pid);
    Usage {
        cpu_seconds: process::cpu_seconds(stat),
        read_bytes: io.map_or(0, |io| io.read_bytes),
        written_bytes: io.map_or(0, |io| io.write_bytes),
        ..Usage::default()
    }
}

fn add(total: Usage, more: Usage) -> Usage {
    Usage {
        cpu_seconds: total.cpu_seconds + more.cpu_seconds,
        read_bytes: total.read_bytes + more.read_bytes,
        written_bytes: total.written_bytes + more.written_bytes,
        ..total
    }
}

fn collected() -> Usage {
    let used = ecost_os::reaper::rusage();
    Usage {
        cpu_seconds: (used.user + used.system).as_secs_f64(),
        peak_bytes: used.peak,
        read_bytes: used.read,
        written_bytes: used.written,
        ..Usage::default()
    }
}
