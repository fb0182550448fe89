//! This machine as a resource.

use ecost_units::Bytes;
use ecost_workflow::{Backend, Resource, Resources, Workflow};

/// The cores, memory and free scratch space of this machine, its GPUs if `workflow` needs any, and
/// whatever software that names that is on the path.
pub(crate) fn resources(workflow: &Workflow) -> Resources {
    let of_variants = workflow.tasks.iter().flat_map(|task| &task.variants).map(|v| &v.software);
    let mut software: Vec<&String> =
        workflow.tasks.iter().map(|task| &task.software).chain(of_variants).flatten().collect();
    software.sort_unstable();
    software.dedup();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let installed = |name: &&String| std::env::split_paths(&path).any(|f| f.join(name).is_file());
    let needs_gpus = workflow
        .tasks
        .iter()
        .any(|task| task.gpus > 0 || task.variants.iter().any(|variant| variant.gpus > Some(0)));
    let this = Resource {
        name: "local".to_owned(),
        cores: Some(ecost_profiler::machine::cores()),
        memory: ecost_os::cgroup::total_memory().map(Bytes),
        gpus: needs_gpus.then(ecost_os::gpu::count).filter(|count| *count > 0),
        disk: ecost_os::disk::free_bytes(&std::env::temp_dir())
            .map(|bytes| Bytes(bytes >> 20 << 20)),
        os: Some(std::env::consts::OS.to_owned()),
        arch: Some(std::env::consts::ARCH.to_owned()),
        software: software.into_iter().filter(installed).cloned().collect(),
        ..Resource::default()
    };
    Resources { resources: vec![this], ..Resources::default() }
}

/// Leaves the local resources no more GPUs than this process was given.
pub(crate) fn confine(resources: &mut Resources) {
    let Some(mut left) = ecost_os::gpu::given().map(|devices| devices.len() as u32) else { return };
    for resource in resources.resources.iter_mut().filter(|r| r.backend == Backend::Local) {
        let (nodes, stated) = (resource.node_count(), resource.gpus.unwrap_or(0));
        let each = stated.min(left / nodes);
        if each < stated {
            let (name, variable) = (&resource.name, ecost_os::gpu::VISIBLE);
            log::warn!("{variable} leaves `{name}` {each} of its {stated} GPUs");
        }
        (resource.gpus, left) = (Some(each), left - each * nodes);
    }
}
