//! `#$`

use ecost_units::{Error, Result};

use super::{Dialect, Edit, Surroundings, clock, resource, share, text};
use crate::directive::{Directive, first_number, last};
use crate::{BatchSystem, JobRequest, Memory, Stated};

/// The names that sites give to the resident memory of a slot.
const RESIDENT: [&str; 6] = ["mem_free", "m_mem_free", "h_rss", "mem", "rmem", "mem_per_core"];
/// Limits on the address space, which is larger than what is resident.
const VIRTUAL: [&str; 3] = ["h_vmem", "h_data", "virtual_free"];

pub(super) struct GridEngine;

impl Dialect for GridEngine {
    fn system(&self) -> BatchSystem {
        BatchSystem::GridEngine
    }

    fn prefix(&self) -> &'static str {
        "#$"
    }

    fn reads_whole_script(&self) -> bool {
        true
    }

    fn spell(&self, name: &str, value: Option<&str>) -> String {
        value.map_or(format!("-{name}"), |value| format!("-{name} {value}"))
    }

    fn stated(&self, directives: &[Directive]) -> Result<Stated> {
        let memory = RESIDENT.iter().chain(&VIRTUAL).find_map(|key| resource(directives, key));
        let slots = |it: &Directive| it.count(it.text().rsplit(' ').next().unwrap_or_default());
        Ok(Stated {
            time: resource(directives, "h_rt").map(|(it, text)| clock(it, text)).transpose()?,
            memory: memory.map(|(it, text)| it.size(text, 'B')).transpose()?.map(Memory::PerCore),
            tasks: last(directives, "pe").map(slots).transpose()?,
            partition: text(directives, "q"),
            name: text(directives, "N"),
            folder: text(directives, "wd"),
            first_index: text(directives, "t").as_deref().and_then(first_number),
            ..Stated::default()
        })
    }

    fn set_counts(&self, edit: &mut Edit, request: &JobRequest) -> Result<()> {
        let slots = request.ranks.unwrap_or(1).saturating_mul(request.cores.unwrap_or(1));
        match text(&edit.0, "pe") {
            _ if request.ranks.or(request.cores).is_none() => {}
            Some(old) => edit.set(
                &["pe"],
                "pe",
                format!("{} {slots}", old.split(' ').next().unwrap_or_default()),
            ),
            None if slots > 1 => {
                return Err(Error::new(
                    format!("the job needs {slots} slots, and names no parallel environment"),
                    format!("add `#$ -pe NAME {slots}`, with a name from `qconf -spl`"),
                ));
            }
            None => {}
        }
        Ok(())
    }

    fn set_limits(&self, edit: &mut Edit, stated: &Stated, request: &JobRequest) {
        if let Some(limit) = request.clock_time() {
            edit.set_resource(&["h_rt"], "h_rt", Some(limit));
            // A soft limit signals the job, which most programs die of.
            edit.set_resource(&["s_rt"], "s_rt", None);
        }
        let Some(each) = share(request, 1, stated.slots()) else { return };
        let mut keys: Vec<&str> =
            RESIDENT.into_iter().filter(|key| resource(&edit.0, key).is_some()).collect();
        keys.resize(keys.len().max(1), RESIDENT[0]);
        let is_low = |key: &&str| {
            resource(&edit.0, key)
                .is_some_and(|(it, text)| it.size(text, 'B').is_ok_and(|size| size.0 >> 20 < each))
        };
        keys.extend(VIRTUAL.into_iter().filter(is_low));
        keys.into_iter().for_each(|key| edit.set_resource(&[key], key, Some(format!("{each}M"))));
    }

    fn variables(&self, stated: &Stated, at: &Surroundings<'_>) -> Vec<(&'static str, String)> {
        vec![
            ("JOB_ID", "0".into()),
            ("JOB_NAME", stated.name.clone().unwrap_or_else(|| "job".into())),
            ("SGE_O_WORKDIR", at.folder.into()),
            ("SGE_TASK_ID", stated.first_index.map_or("undefined".into(), |n| n.to_string())),
            ("NSLOTS", stated.slots().to_string()),
            ("NHOSTS", "1".into()),
        ]
    }
}
