//! The memory controller of control groups, in versions 1 and 2.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use procfs_core::{FromRead, ProcessCGroups};

use crate::kernel::field;

/// The names that one version gives to its files.
struct Version {
    mount: &'static str,
    limit: &'static str,
    used: &'static str,
    events: &'static str,
    /// The two lists of file pages, which the kernel drops before it kills.
    cached: [&'static str; 2],
}

const V1: Version = Version {
    mount: "sys/fs/cgroup/memory",
    limit: "memory.limit_in_bytes",
    used: "memory.usage_in_bytes",
    events: "memory.oom_control",
    cached: ["total_active_file", "total_inactive_file"],
};
const V2: Version = Version {
    mount: "sys/fs/cgroup",
    limit: "memory.max",
    used: "memory.current",
    events: "memory.events",
    cached: ["active_file", "inactive_file"],
};

/// A group in the hierarchy that has the memory controller.
#[derive(Clone)]
pub struct Cgroup {
    version: &'static Version,
    mount: PathBuf,
    /// Its path below the mount.
    path: PathBuf,
}

impl Cgroup {
    /// This process's group.
    pub fn own() -> Option<Self> {
        Self::own_under(Path::new("/"))
    }

    /// The same, with `/proc` and `/sys` below `root`.
    pub fn own_under(root: &Path) -> Option<Self> {
        let groups = ProcessCGroups::from_file(root.join("proc/self/cgroup")).ok()?.0;
        let first = groups.iter().find(|group| group.controllers.iter().any(|c| c == "memory"));
        let unified = || groups.iter().find(|group| group.hierarchy == 0);
        let (version, group) =
            first.map(|group| (&V1, group)).or_else(|| Some((&V2, unified()?)))?;
        let path = group.pathname.trim_start_matches('/').into();
        Some(Self { version, mount: root.join(version.mount), path })
    }

    /// The last part of its path.
    pub fn name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    fn at(&self, path: PathBuf) -> Self {
        Self { path, ..self.clone() }
    }

    /// This group, and then those that enclose it.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        self.path.ancestors().map(|path| self.at(path.to_owned()))
    }

    /// The groups directly inside it.
    pub fn children(&self) -> Vec<Self> {
        let entries = fs::read_dir(self.mount.join(&self.path)).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.map(|folder| self.at(self.path.join(folder.file_name()))).collect()
    }

    /// The processes in it, at any depth.
    pub fn processes(&self) -> Vec<i32> {
        let inner = self.children().into_iter().flat_map(|group| group.processes());
        self.read("cgroup.procs").lines().flat_map(str::parse).chain(inner).collect()
    }

    /// How many of its processes the kernel has killed for memory, if that is counted.
    pub fn oom_kills(&self) -> Option<u64> {
        field(&self.read(self.version.events), "oom_kill")
    }

    /// For how long some of its processes have waited for memory. Only version 2 counts that.
    pub fn memory_pressure(&self) -> Option<Duration> {
        crate::load::pressure_in(&self.mount.join(&self.path).join("memory.pressure"))
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.mount.join(&self.path).join(file)).unwrap_or_default()
    }

    fn number(&self, file: &str) -> Option<u64> {
        self.read(file).trim().parse().ok()
    }

    fn limit(&self) -> Option<u64> {
        self.number(self.version.limit)
    }

    /// What is left of its limit. Page cache counts as free.
    fn free(&self) -> Option<u64> {
        let (limit, stat) = (self.limit()?, self.read("memory.stat"));
        let cached: u64 = self.version.cached.iter().filter_map(|name| field(&stat, name)).sum();
        let held = self.number(self.version.used).unwrap_or(0).saturating_sub(cached);
        Some(limit.saturating_sub(held))
    }
}

/// The installed memory, or the tightest limit of a group around this process.
pub fn total_memory() -> Option<u64> {
    tightest(Path::new("/"), "MemTotal", Cgroup::limit)
}

/// The bytes that are free now, on the machine and in every group around this process.
pub fn free_memory() -> Option<u64> {
    tightest(Path::new("/"), "MemAvailable", Cgroup::free)
}

/// How many processes the kernel has killed for memory on the whole machine.
pub fn all_oom_kills() -> Option<u64> {
    field(&fs::read_to_string("/proc/vmstat").ok()?, "oom_kill")
}

fn tightest(root: &Path, name: &str, of_group: fn(&Cgroup) -> Option<u64>) -> Option<u64> {
    let meminfo = fs::read_to_string(root.join("proc/meminfo")).unwrap_or_default();
    let own = Cgroup::own_under(root);
    let groups = own.iter().flat_map(Cgroup::ancestors).filter_map(|group| of_group(&group));
    groups.chain(field(&meminfo, name).map(|kib| kib * 1024)).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The total and the free memory.
    fn memory(files: &[(&str, &str)]) -> [Option<u64>; 2] {
        let root = tempfile::tempdir().unwrap();
        let meminfo = ("proc/meminfo", "MemTotal: 2000 kB\nMemAvailable: 1000 kB");
        for (name, text) in [meminfo].iter().chain(files) {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        [
            tightest(root.path(), "MemTotal", Cgroup::limit),
            tightest(root.path(), "MemAvailable", Cgroup::free),
        ]
    }

    #[test]
    fn the_tightest_enclosing_group_counts_and_its_page_cache_is_free() {
        assert_eq!(memory(&[]), [2_048_000, 1_024_000].map(Some));
        let second = memory(&[
            ("proc/self/cgroup", "0::/user/job\n"),
            ("sys/fs/cgroup/user/job/memory.max", "max\n"),
            ("sys/fs/cgroup/user/memory.max", "9000\n"),
            ("sys/fs/cgroup/user/memory.current", "8000\n"),
            ("sys/fs/cgroup/user/memory.stat", "active_file 1000\ninactive_file 2000\n"),
        ]);
        assert_eq!(second, [9000, 4000].map(Some));
        let first = memory(&[
            ("proc/self/cgroup", "4:cpu,memory:/a:b\n0::/\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("sys/fs/cgroup/memory/a:b/memory.limit_in_bytes", "7000\n"),
            ("sys/fs/cgroup/memory/a:b/memory.usage_in_bytes", "500\n"),
        ]);
        assert_eq!(first, [7000, 6500].map(Some));
    }
}
