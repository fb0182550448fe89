//! Time, CPU, memory and I/O of this process's descendants.
//!
//! Without `/proc` there are no samples, and the totals come from `getrusage` alone.

use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;

use ecost_formats::kernel::{self, Stat};
use ecost_formats::run::Usage;

use crate::os;

/// The variable that every process of an attempt inherits, holding the path of its record.
pub(crate) const MARK: &str = "ECOST_RECORD";

pub(super) struct Sensor {
    since: Instant,
    usage: Usage,
    was_runnable: bool,
    memory_kills: Option<u64>,
}

impl Sensor {
    pub(super) fn start() -> Self {
        Self {
            since: Instant::now(),
            usage: Usage::default(),
            was_runnable: true,
            memory_kills: None,
        }
    }

    pub(super) fn elapsed(&self) -> f64 {
        self.since.elapsed().as_secs_f64()
    }

    /// The usage so far.
    pub(super) fn sample(&mut self) -> Usage {
        // Read no sooner, because a trivial task should not pay for it.
        self.memory_kills.get_or_insert_with(memory_kills);
        let (mut total, mut resident, mut runnable) = (collected(), 0, false);
        for pid in descendants() {
            let Some(stat) = read_stat(&format!("/proc/{pid}/stat")) else { continue };
            total.cpu_seconds += stat.ticks as f64 / os::setting(libc::_SC_CLK_TCK).max(1) as f64;
            resident += stat.pages * os::setting(libc::_SC_PAGESIZE);
            runnable = runnable || stat.runnable || stat.threads > 1 && any_thread_runnable(pid);
            let io = fs::read_to_string(format!("/proc/{pid}/io")).unwrap_or_default();
            total.read_bytes += kernel::field(&io, "read_bytes").unwrap_or(0);
            total.written_bytes += kernel::field(&io, "write_bytes").unwrap_or(0);
        }
        total.peak_bytes = total.peak_bytes.max(resident);
        self.was_runnable = runnable;
        self.advance(total, self.elapsed())
    }

    /// The usage of a command that ran for `seconds`, once all its processes are collected.
    pub(super) fn finish(&mut self, seconds: f64) -> Usage {
        self.advance(collected(), seconds)
    }

    fn advance(&mut self, total: Usage, seconds: f64) -> Usage {
        let old = self.usage;
        let step = if self.was_runnable { seconds - old.seconds } else { 0.0 };
        self.usage = Usage {
            seconds,
            runnable_seconds: old.runnable_seconds + step,
            cpu_seconds: total.cpu_seconds.max(old.cpu_seconds),
            peak_bytes: total.peak_bytes.max(old.peak_bytes),
            read_bytes: total.read_bytes.max(old.read_bytes),
            written_bytes: total.written_bytes.max(old.written_bytes),
        };
        self.usage
    }

    /// Whether the kernel has killed anything in this control group for memory since the start.
    pub(super) fn saw_memory_kill(&self) -> bool {
        self.memory_kills.is_some_and(|before| memory_kills() > before)
    }
}

fn collected() -> Usage {
    let usage = os::children_usage();
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 * 1e-6;
    Usage {
        cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        peak_bytes: usage.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 },
        read_bytes: usage.ru_inblock as u64 * 512,
        written_bytes: usage.ru_oublock as u64 * 512,
        ..Usage::default()
    }
}

fn read_stat(path: &str) -> Option<Stat> {
    Stat::parse(&fs::read(path).ok()?)
}

fn numbered(folder: &str) -> impl Iterator<Item = i32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn any_thread_runnable(pid: i32) -> bool {
    numbered(&format!("/proc/{pid}/task")).any(|id| {
        read_stat(&format!("/proc/{pid}/task/{id}/stat")).is_some_and(|stat| stat.runnable)
    })
}

/// Every live process below this one.
pub(super) fn descendants() -> Vec<i32> {
    let mut scanned: Option<HashMap<i32, Vec<i32>>> = None;
    if !Path::new("/proc/thread-self/children").exists() {
        let families = scanned.insert(HashMap::new());
        for pid in numbered("/proc") {
            if let Some(stat) = read_stat(&format!("/proc/{pid}/stat")) {
                families.entry(stat.parent).or_default().push(pid);
            }
        }
    }
    let (mut found, mut next) = (vec![std::process::id() as i32], 0);
    while let Some(&pid) = found.get(next) {
        next += 1;
        match &mut scanned {
            Some(families) => found.extend(families.remove(&pid).unwrap_or_default()),
            None => {
                for thread in numbered(&format!("/proc/{pid}/task")) {
                    let listed = fs::read_to_string(format!("/proc/{pid}/task/{thread}/children"));
                    found.extend(
                        listed.unwrap_or_default().split_whitespace().flat_map(str::parse::<i32>),
                    );
                }
            }
        }
    }
    found.split_off(1)
}

/// Kills what is left of an attempt whose supervisor died.
pub(crate) fn kill_marked(record: &Path) {
    let mark = [MARK.as_bytes(), b"=", record.as_os_str().as_bytes()].concat();
    let is_marked = |pid: &i32| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|variable| variable == mark)
    };
    // A process may fork between the look and the signal.
    for _ in 0..100 {
        let marked: Vec<i32> = numbered("/proc").filter(is_marked).collect();
        if marked.is_empty() {
            return;
        }
        marked.into_iter().for_each(|pid| os::kill(pid, libc::SIGKILL));
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

fn memory_kills() -> u64 {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let files = kernel::control_groups(&groups).filter_map(|group| match group {
        ("memory", path) => Some(format!("/sys/fs/cgroup/memory{path}/memory.oom_control")),
        ("", path) => Some(format!("/sys/fs/cgroup{path}/memory.events")),
        _ => None,
    });
    // A job must not be blamed for the kills of the whole node.
    let whole_node = std::env::var_os("SLURM_JOB_ID").is_none().then(|| "/proc/vmstat".to_owned());
    let files = files.filter(|file| whole_node.is_some() || file.contains("/job_"));
    let mut files = files.chain(whole_node.clone());
    files.find_map(|file| kernel::field(&fs::read_to_string(file).ok()?, "oom_kill")).unwrap_or(0)
}
