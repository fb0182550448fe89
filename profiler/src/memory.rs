//! The memory that a trial may take: what is free, on the machine and in every enclosing cgroup.

use std::fs;
use std::path::Path;

use ecost_formats::kernel::{control_groups, field};

/// The part of the free memory that a trial may take. The rest covers what it gains between two
/// samples, and the kernel's page tables.
const USABLE: f64 = 0.9;

/// The names that one version of cgroups gives to a limit, its use, and the two lists of file
/// pages, which the kernel drops before it kills.
struct Accounts {
    root: &'static str,
    limit: &'static str,
    used: &'static str,
    cached: [&'static str; 2],
}

const V1: Accounts = Accounts {
    root: "sys/fs/cgroup/memory",
    limit: "memory.limit_in_bytes",
    used: "memory.usage_in_bytes",
    cached: ["total_active_file", "total_inactive_file"],
};
const V2: Accounts = Accounts {
    root: "sys/fs/cgroup",
    limit: "memory.max",
    used: "memory.current",
    cached: ["active_file", "inactive_file"],
};

/// The bytes that a trial may hold resident now.
pub fn usable_memory() -> Option<u64> {
    free_under(Path::new("/")).map(|bytes| (USABLE * bytes as f64) as u64)
}

fn free_under(root: &Path) -> Option<u64> {
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let machine = field(&read(&root.join("proc/meminfo")), "MemAvailable").map(|kib| kib * 1024);
    let mut free: Vec<u64> = machine.into_iter().collect();
    for (controllers, group) in control_groups(&read(&root.join("proc/self/cgroup"))) {
        let accounts = match controllers {
            "" => V2,
            _ if controllers.split(',').any(|name| name == "memory") => V1,
            _ => continue,
        };
        free.extend(Path::new(group.trim_start_matches('/')).ancestors().filter_map(|group| {
            let folder = root.join(accounts.root).join(group);
            let number = |file| read(&folder.join(file)).trim().parse::<u64>().ok();
            let stat = read(&folder.join("memory.stat"));
            let cached: u64 = accounts.cached.iter().filter_map(|name| field(&stat, name)).sum();
            let held = number(accounts.used).unwrap_or(0).saturating_sub(cached);
            Some(number(accounts.limit)?.saturating_sub(held))
        }));
    }
    free.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn free(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in [("proc/meminfo", "MemAvailable: 1000 kB")].iter().chain(files) {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        free_under(root.path())
    }

    #[test]
    fn the_tightest_enclosing_group_counts_and_its_page_cache_is_free() {
        assert_eq!(free(&[]), Some(1_024_000));
        let second = free(&[
            ("proc/self/cgroup", "0::/user/job\n"),
            ("sys/fs/cgroup/user/job/memory.max", "max\n"),
            ("sys/fs/cgroup/user/memory.max", "9000\n"),
            ("sys/fs/cgroup/user/memory.current", "8000\n"),
            ("sys/fs/cgroup/user/memory.stat", "active_file 1000\ninactive_file 2000\n"),
        ]);
        assert_eq!(second, Some(4000));
        let first = free(&[
            ("proc/self/cgroup", "4:cpu,memory:/job\n0::/\n"),
            ("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "7000\n"),
            ("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "500\n"),
        ]);
        assert_eq!(first, Some(6500));
    }
}
