//! This machine as a resource.

use ecost_units::Bytes;
use ecost_workflow::{Resource, Resources, Workflow};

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
        memory: ecost_os::cgroup::total_memory().map(Bytes),
        os: Some(std::env::consts::OS.to_owned()),
        arch: Some(std::env::consts::ARCH.to_owned()),
        software: software.into_iter().filter(installed).cloned().collect(),
        ..Resource::default()
    };
    Resources { resources: vec![this], ..Resources::default() }
}
