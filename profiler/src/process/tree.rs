//! What /proc says about this process's descendants.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Read;

use ecost_formats::kernel::{Stat, field};

use super::Io;

/// Finds descendants. Not every kernel lists a process's children, so this reads each process's
/// parent, and remembers the strangers, of which a login node has thousands.
#[derive(Default)]
pub(super) struct Tree {
    strangers: HashSet<i32>,
}

impl Tree {
    /// The living descendants, parents first.
    pub(super) fn descendants(&mut self) -> Vec<i32> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all: HashSet<i32> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        self.strangers.retain(|pid| all.contains(pid));
        let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
        for &pid in all.difference(&self.strangers) {
            if let Some(parent) = parent_of(pid) {
                children.entry(parent).or_default().push(pid);
            }
        }
        let ours = offspring(&mut children, vec![std::process::id() as i32]);
        // A process whose parent vanished during the scan is neither ours nor a stranger yet.
        let foreign = self.strangers.iter().copied().chain([0]).collect();
        self.strangers.extend(offspring(&mut children, foreign));
        ours
    }

    /// The descendants that sleep for a signal although a child of theirs has ended.
    pub(super) fn oversleepers(&mut self) -> Vec<i32> {
        let has_ended = |pid: &i32| read(*pid, "status").is_some_and(|s| s.contains("\nState:\tZ"));
        let sleeps = |pid: &i32| read(*pid, "wchan").is_some_and(|at| at.contains("sigsuspend"));
        self.descendants()
            .into_iter()
            .filter(has_ended)
            .filter_map(parent_of)
            .filter(sleeps)
            .collect()
    }

    /// The descendants that hold memory of their own.
    pub(super) fn holders(&mut self) -> Vec<Holder> {
        let mut holders: Vec<_> = self.descendants().into_iter().filter_map(Holder::of).collect();
        // Between `vfork` and `exec`, a child shows its parent's memory as its own.
        let sizes: HashMap<_, _> = holders.iter().map(|h| (h.pid, (h.size, h.files))).collect();
        holders.retain(|h| sizes.get(&h.parent) != Some(&(h.size, h.files)));
        holders
    }
}

/// The bytes that `holders` have resident now, counting shared pages once. `None` if one ended
/// meanwhile, which shifts the others' shares.
pub(super) fn resident_together(holders: &[Holder]) -> Option<u64> {
    let private: u64 = holders.iter().map(Holder::share).sum();
    let mut files: HashMap<_, u64> = HashMap::new();
    for holder in holders {
        let most = files.entry(fs::read_link(format!("/proc/{}/exe", holder.pid)).ok());
        let most = most.or_default();
        *most = holder.files.max(*most);
    }
    let unchanged = holders.iter().all(|holder| Holder::of(holder.pid).is_some());
    unchanged.then(|| private + files.values().sum::<u64>())
}

/// Takes everything below `roots` out of `children`.
fn offspring(children: &mut HashMap<i32, Vec<i32>>, mut roots: Vec<i32>) -> Vec<i32> {
    let mut found = Vec::new();
    while let Some(parent) = roots.pop() {
        let below = children.remove(&parent).unwrap_or_default();
        found.extend(&below);
        roots.extend(below);
    }
    found
}

pub(super) fn read(pid: i32, file: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).ok()?).into_owned())
}

fn parent_of(pid: i32) -> Option<i32> {
    Some(Stat::parse(read(pid, "stat")?.as_bytes())?.parent)
}

/// A process that holds memory. Sizes are in bytes.
pub(super) struct Holder {
    pub(super) pid: i32,
    parent: i32,
    size: u64,
    pub(super) resident: u64,
    /// The most that it has had resident.
    pub(super) peak: u64,
    pub(super) allocated: u64,
    files: u64,
}

impl Holder {
    fn of(pid: i32) -> Option<Self> {
        let status = read(pid, "status")?;
        let bytes = |name| field(&status, name).map(|kib| kib * 1024);
        let parts = ["VmData", "VmStk", "RssFile", "RssShmem"];
        Some(Self {
            pid,
            parent: field(&status, "PPid")? as i32,
            size: bytes("VmSize")?,
            resident: bytes("VmRSS")?,
            peak: bytes("VmHWM")?,
            allocated: parts.into_iter().filter_map(bytes).sum(),
            files: bytes("RssFile").unwrap_or(0),
        })
    }

    /// Its share of the pages that no file backs. Files' pages are left out, because unrelated
    /// processes that map the same library would take a share of those.
    fn share(&self) -> u64 {
        let rollup = read(self.pid, "smaps_rollup").unwrap_or_default();
        let bytes = |name| field(&rollup, name).map(|kib| kib * 1024);
        match (bytes("Pss_Anon"), bytes("Pss_Shmem")) {
            (Some(anonymous), Some(shared)) => anonymous + shared,
            _ => bytes("Pss").unwrap_or(u64::MAX).min(self.resident.saturating_sub(self.files)),
        }
    }
}

/// The traffic of the collected descendants: this process's account less its only thread's.
pub(super) fn io_of_children() -> Option<Io> {
    let account = |path: &str| {
        let mut buffer = [0; 512];
        let length = File::open(path).ok()?.read(&mut buffer).ok()?;
        let get = |name| field(std::str::from_utf8(&buffer[..length]).ok()?, name);
        let calls = get("syscr")? + get("syscw")?;
        Some((Io { read: get("rchar")?, written: get("wchar")?, calls }, length as u64))
    };
    let (own, length) = account(&format!("/proc/self/task/{}/io", std::process::id()))?;
    let (all, _) = account("/proc/self/io")?;
    // The second account includes the one call that read the first.
    Some(Io {
        read: all.read.saturating_sub(own.read + length),
        written: all.written.saturating_sub(own.written),
        calls: all.calls.saturating_sub(own.calls + 1),
    })
}
