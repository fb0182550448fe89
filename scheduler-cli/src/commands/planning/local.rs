//! This machine as a resource.

use std::fs;
use std::path::Path;

use ecost_formats::planning::{Resource, Resources, Workflow};
use ecost_formats::{Bytes, kernel};

/// The cores and memory of this machine, and whatever software `workflow` names that is on the path.
pub(crate) fn resources(workflow: &Workflow) -> Resources {
    let of_variants = workflow.tasks.iter().flat_map(|task| &task.variants).map(|v| &v.software);
    let mut software: Vec<&String> =
        workflow.tasks.iter().map(|task| &task.software).chain(of_variants).flatten().collect();
    software.sort_unstable();
    software.dedup();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let installed = |name: &&String| std::env::split_paths(&path).any(|f| f.join(name).is_file());
    let this = Resource {
        name: "local".to_owned(),
        cores: Some(ecost_profiler::machine::cores()),
        memory: memory(),
        os: Some(std::env::consts::OS.to_owned()),
        arch: Some(std::env::consts::ARCH.to_owned()),
        software: software.into_iter().filter(installed).cloned().collect(),
        ..Resource::default()
    };
    Resources { resources: vec![this], ..Resources::default() }
}

/// The installed memory, or less if a control group limits this process.
fn memory() -> Option<Bytes> {
    let meminfo = fs::read_to_string("/proc/meminfo").ok()?;
    let total = kernel::field(&meminfo, "MemTotal")?.checked_mul(1024)?;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let unified = kernel::control_groups(&groups).find(|(controllers, _)| controllers.is_empty());
    let group = unified.map_or("", |(_, path)| path.trim_start_matches('/'));
    let limits = Path::new(group).ancestors().filter_map(|group| {
        let limit = fs::read_to_string(Path::new("/sys/fs/cgroup").join(group).join("memory.max"));
        limit.ok()?.trim().parse::<u64>().ok()
    });
    Some(Bytes(limits.fold(total, u64::min)))
}
