//! A step's request in a batch system's spelling.

use ecost_jobscript::{BatchSystem, JobRequest};
use ecost_predictor::advice::{Request, Step};
use ecost_units::{Bytes, Seconds};

/// The arguments for the command that submits.
pub fn arguments(system: BatchSystem, step: &Step, request: Request) -> Vec<String> {
    let (ranks, nodes) = step.rule.ranks_and_nodes.unzip();
    // Memory is often given for each core, so fewer cores would cut what is left as it was.
    let keeps_cores = request.bytes.is_none() && system != BatchSystem::Htcondor;
    let cores = request.cores.filter(|_| !keeps_cores);
    let job = JobRequest {
        time: request.seconds.map(Seconds),
        memory: request.bytes.map(|bytes| Bytes(bytes as u64)),
        cores: cores.map(|cores| (cores / ranks.unwrap_or(1)).max(1)),
        ranks,
        nodes,
    };
    if system != BatchSystem::GridEngine {
        return job.arguments(system);
    }
    let names = step.grid_engine.clone().unwrap_or_default();
    let environment = names.environment.as_deref().filter(|_| !keeps_cores);
    let words = job.qsub_arguments(names.memory.as_deref(), environment);
    let slots = job.cores.unwrap_or(1).saturating_mul(ranks.unwrap_or(1));
    if slots > 1 && !keeps_cores && words.iter().all(|word| word != "-pe") {
        log::warn!(
            "`{}` needs `-pe NAME {slots}`, with a name from `qconf -spl`; its memory is for each slot",
            step.name
        );
    }
    words
}

/// The lines for a job script or a submit description, under the step's name.
pub(super) fn block(system: BatchSystem, step: &Step) -> String {
    format!("# {:?}\n{}", step.name, system.lines(&arguments(system, step, step.rule.request)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cores_are_not_cut_where_that_could_cut_memory() {
        let records = "jobname a\njobnumber 7\nqsub_time 1700000000\nstart_time 1700000010\nfailed 0\n\
            exit_status 0\nru_wallclock 100\ncpu 50\nslots 2\ngranted_pe smp\ncategory -l h_vmem=1G\n";
        let advised = |more: &str, system| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, format!("==========\n{records}{more}")).unwrap();
            let paths = vec![file.path().into()];
            let sources = super::super::Sources { paths, history: false, days: 1, system: None };
            let step = &super::super::advise(&sources, false).unwrap().steps[0];
            arguments(system, step, step.rule.request).join(" ")
        };
        assert!(advised("maxvmem 1G\n", BatchSystem::GridEngine).ends_with("-pe smp 1"));
        assert!(!advised("", BatchSystem::GridEngine).contains("-pe"));
        assert!(!advised("", BatchSystem::Sbatch).contains("--cpus"));
    }
}
