//! A dry run: what would be started, and the scripts that would be submitted.

use std::collections::HashMap;

use ecost_formats::Result;
use serde::Serialize;

use super::orders::{self, Orders};
use super::resume::Survey;
use super::{Observer, Settings, bind};
use crate::agent::slurm::{Cluster, batch};
use crate::attempt::Order;
use crate::backend::host::{Home, Host};
use crate::backend::ssh::quote;
use crate::journal::Past;
use crate::machine::{Event, Machine};
use crate::work::{Backend, Planner};

/// What one start of a supervisor, or one call of `sbatch`, would do.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    /// The resource.
    pub resource: String,
    /// The tasks that it would run.
    pub tasks: Vec<String>,
    /// The call of `sbatch`, on a cluster. Its job stands as `JOBn` in later scripts, n from 1.
    pub sbatch: Option<Vec<String>>,
    /// The job's script, or else the task's command line.
    pub script: String,
}

/// Plans and checks a run, and lists its steps. It writes no file and logs in to no host, but
/// asks this host's `sinfo` for the limits of a partition.
pub fn rehearse(
    settings: &Settings<'_>,
    planner: &mut dyn Planner,
    observer: &mut dyn Observer,
) -> Result<Vec<Step>> {
    let past = Past::read(&settings.folder.journal())?;
    let run = if past.run.is_empty() { "new".to_owned() } else { past.run.clone() };
    let home = Home::new(
        settings.folder.place.clone(),
        run,
        orders::levels(settings.tasks),
        settings.patience,
    )?;
    let mut machine = Machine::new(settings.tasks, settings.sites, past.session + 1);
    Survey::take(&mut machine, &home.place.root, &past)?;
    if machine.settled == settings.tasks.len() {
        return Ok(Vec::new());
    }
    let placements = planner.plan(&machine.progress(0.0))?;
    let mut hosts: HashMap<&Backend, Host> = HashMap::new();
    for seat in &placements {
        let backend = &settings.sites[seat.sites[0]].backend;
        if !hosts.contains_key(backend) {
            let mut host = Host::at_home(&home, backend);
            match backend.ssh.is_none().then(|| host.learn_limits()) {
                Some(Err(error)) if error.cause().starts_with("cannot ask") => {
                    observer.notice(&format!(
                        "warning: the partition's limits are not checked: {}",
                        error.cause()
                    ));
                }
                learnt => learnt.unwrap_or(Ok(()))?,
            }
            bind::apply_limits(&mut machine, &host);
            hosts.insert(backend, host);
        }
        bind::check(&machine, seat, false)?;
    }
    machine.handle(Event::Planned(placements));
    let ids = machine.rehearse();
    let orders = Orders { machine: &machine, home: &home };
    let (mut steps, mut queued) = (Vec::new(), Vec::<(&Cluster, &String, Vec<Order>)>::new());
    for id in ids {
        let (order, site) = (
            orders.launch(id, |backend| hosts.get(backend)).order,
            &settings.sites[machine.attempts[&id].seat.sites[0]],
        );
        match (
            &hosts[&site.backend].cluster,
            queued.iter_mut().find(|(_, name, _)| **name == site.resource),
        ) {
            (Some(_), Some((_, _, orders))) => orders.push(order),
            (Some(cluster), None) => queued.push((cluster, &site.resource, vec![order])),
            (None, _) => steps.push(Step {
                resource: site.resource.clone(),
                sbatch: None,
                script: command_line(&order.command),
                tasks: vec![order.task],
            }),
        }
    }
    let (mut jobs, mut count) = (HashMap::new(), 0);
    for (cluster, resource, orders) in queued {
        for batch in batch::group(cluster, orders) {
            let script =
                batch.script(cluster, batch.dependency(|id| jobs.get(&id).cloned()).as_deref());
            count += 1;
            jobs.extend(batch.jobs(&format!("JOB{count}")));
            let sbatch =
                ["sbatch".to_owned()].into_iter().chain(cluster.sbatch_arguments(&batch)).collect();
            steps.push(Step {
                resource: resource.clone(),
                tasks: batch.orders.into_iter().map(|order| order.task).collect(),
                sbatch: Some(sbatch),
                script,
            });
        }
    }
    Ok(steps)
}

/// Words as a shell would take them.
pub fn command_line(words: &[String]) -> String {
    words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
}
