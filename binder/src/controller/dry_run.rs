//! A dry run: what would be started, and the scripts that would be submitted.

use std::collections::{BTreeSet, HashMap};

use ecost_units::{Error, Result, Seconds};
use serde::Serialize;

use super::inventory::Inventory;
use super::orders::{self, Orders};
use super::replacing::{self, Replaced};
use super::{Observer, Settings, bind, freshness};
use crate::attempt::Order;
use crate::batch::Cluster;
use crate::batch::jobs::{Batch, Dependency, group};
use crate::connection::host::{Home, Host};
use crate::journal::Past;
use crate::shell::quote;
use crate::state_machine::{Event, StateMachine};
use crate::work::{Assignment, Endpoint, Planner};

/// What one start of a supervisor, or one submission, would do.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    /// The resource.
    pub resource: String,
    /// The tasks that it would run.
    pub tasks: Vec<String>,
    /// The command that submits it. Its job stands as `JOBn` in later scripts, n from 1.
    #[serde(rename = "sbatch")]
    pub submit: Option<Vec<String>>,
    /// The job's script, or else the task's command line.
    pub script: String,
    /// The files that would be moved away to make room for the outputs.
    pub replaces: Vec<Replaced>,
    /// What each of the tasks should take.
    pub expected: Vec<Expected>,
}

/// What a task should take on each of its nodes, as far as that is known.
#[derive(Clone, Debug, Serialize)]
pub struct Expected {
    /// Its time.
    pub seconds: Option<f64>,
    /// The memory that it states, or else its predicted peak.
    pub bytes: Option<u64>,
    /// Its cores.
    pub cores: u32,
    /// Its GPUs.
    pub gpus: u32,
    /// Its scratch space in bytes.
    pub disk: u64,
}

impl Expected {
    fn of(Assignment { forecast, cores, extras, .. }: &Assignment) -> Self {
        let seconds = forecast.seconds.map(|seconds| seconds.estimate);
        Self {
            seconds,
            bytes: forecast.least_bytes,
            cores: *cores,
            gpus: extras.gpus,
            disk: extras.disk,
        }
    }
}

impl Step {
    pub(crate) fn job(
        resource: &str,
        cluster: &Cluster,
        batch: &Batch,
        after: Option<&Dependency>,
    ) -> Self {
        Self {
            resource: resource.to_owned(),
            tasks: batch.orders.iter().map(|order| order.task.clone()).collect(),
            submit: Some(cluster.system().submit_command(cluster, batch, None)),
            script: batch.script(cluster, after),
            replaces: Vec::new(),
            expected: Vec::new(),
        }
    }
}

/// Whether a run would find nothing to do. It writes no file.
pub fn is_up_to_date(settings: &Settings<'_>) -> Result<bool> {
    let mut past = Past::read(&settings.folder.journal())?;
    if settings.tasks.iter().any(|task| past.result(&task.id).is_none()) {
        return Ok(false);
    }
    let mut fsm = StateMachine::new(settings.tasks, settings.sites, past.session + 1);
    freshness::mark_up_to_date(&mut fsm, &mut Inventory::new(settings, &mut past), &past)?;
    Ok(fsm.settled == settings.tasks.len())
}

/// Plans and checks a run, and lists its steps. It writes no file and logs in to no host, but
/// asks this host's batch system for the limits of a partition.
pub fn dry_run(
    settings: &Settings<'_>,
    planner: &mut dyn Planner,
    observer: &mut dyn Observer,
) -> Result<Vec<Step>> {
    let mut past = Past::read(&settings.folder.journal())?;
    let run = if past.run.is_empty() { "new".to_owned() } else { past.run.clone() };
    let home = Home::new(
        settings.folder.place.clone(),
        run,
        orders::levels(settings.tasks),
        settings.patience,
    )?;
    let mut fsm = StateMachine::new(settings.tasks, settings.sites, past.session + 1);
    let mut files = Inventory::new(settings, &mut past);
    freshness::mark_up_to_date(&mut fsm, &mut files, &past)?;
    freshness::leftovers(&fsm, &files, &past, settings)
        .iter()
        .for_each(|text| observer.notice(text));
    if fsm.settled == settings.tasks.len() {
        return Ok(Vec::new());
    }
    let assignments = planner.plan(&fsm.progress(0.0))?;
    let mut hosts: HashMap<&Endpoint, Host> = HashMap::new();
    for assignment in &assignments {
        let endpoint = &settings.sites[assignment.sites[0]].endpoint;
        if !hosts.contains_key(endpoint) {
            let mut host = Host::unconnected(&home, endpoint);
            if let Some(error) = host.learn_limits_if_able()? {
                let why = error.cause();
                observer.notice(&format!("warning: the partition's limits are not checked: {why}"));
            }
            bind::apply_limits(&mut fsm, &host);
            hosts.insert(endpoint, host);
        }
        bind::check(&fsm, assignment, hosts[endpoint].cluster.as_ref(), false)?;
    }
    bind::check_gangs(&fsm, &assignments)?;
    timing_notes(&fsm, &assignments).iter().for_each(|note| observer.notice(note));
    fsm.handle(Event::Planned(assignments));
    let ids = fsm.dry_run();
    let (mut replaced, mut expected) = (HashMap::new(), HashMap::new());
    let (mut steps, mut queued) = (Vec::new(), Vec::<(&Cluster, &String, Vec<Order>)>::new());
    for id in ids {
        let orders = Orders { fsm: &fsm, home: &home, files: &files };
        let (order, site) = (
            orders.launch(id, |endpoint| hosts.get(endpoint)).order,
            &settings.sites[fsm.attempts[&id].assignment.sites[0]],
        );
        let in_the_way = replacing::in_the_way(&mut files, &past, &order);
        let unreadable = |error| Error::io("read", &home.place.root, &error);
        replaced.insert(order.task.clone(), in_the_way.map_err(unreadable)?);
        expected.insert(order.task.clone(), Expected::of(&fsm.attempts[&id].assignment));
        match (
            &hosts[&site.endpoint].cluster,
            queued.iter_mut().find(|(_, name, _)| **name == site.resource),
        ) {
            (Some(_), Some((_, _, orders))) => orders.push(order),
            (Some(cluster), None) => queued.push((cluster, &site.resource, vec![order])),
            (None, _) => steps.push(Step {
                resource: site.resource.clone(),
                submit: None,
                script: command_line(&order.command),
                tasks: vec![order.task],
                replaces: Vec::new(),
                expected: Vec::new(),
            }),
        }
    }
    steps.extend(job_steps(queued));
    for step in &mut steps {
        step.replaces =
            step.tasks.iter().filter_map(|task| replaced.remove(task)).flatten().collect();
        step.expected = step.tasks.iter().map(|task| expected[task].clone()).collect();
    }
    Ok(steps)
}

/// What the steps do not show: which start together, and which slots would be held.
fn timing_notes(fsm: &StateMachine<'_>, assignments: &[Assignment]) -> BTreeSet<String> {
    let note = |assignment: &Assignment| {
        let site = &fsm.sites[assignment.sites[0]];
        let slot = site.slot.map(|slot| {
            let how = match site.endpoint.queue {
                Some(_) => "reserved, or else held by pilot jobs,",
                None => "used",
            };
            let (opens, closes) = (Seconds(slot.opens), Seconds(slot.closes));
            format!(
                "note: slot {} of `{}` would be {how} from {opens} to {closes}",
                slot.number, site.resource
            )
        });
        let gang = fsm.nodes[assignment.task].gang.map(|gang| &fsm.gangs[gang]);
        let gang = gang.filter(|gang| gang.members[0] == assignment.task).map(|gang| {
            let names = Vec::from_iter(gang.members.iter().map(|it| format!("`{}`", fsm.tasks[*it].id)));
            format!(
                "note: {} would start together as `{}`; a job among them gets a reservation if it may, and time to wait for the others",
                names.join(", "),
                gang.name
            )
        });
        slot.into_iter().chain(gang)
    };
    assignments.iter().flat_map(note).collect()
}

/// The submissions for each cluster's orders.
fn job_steps(queued: Vec<(&Cluster, &String, Vec<Order>)>) -> Vec<Step> {
    let (mut jobs, mut steps) = (HashMap::new(), Vec::new());
    for (cluster, resource, orders) in queued {
        for batch in group(cluster, orders) {
            let dependency = batch.dependency(|id| jobs.get(&id).cloned());
            steps.push(Step::job(resource, cluster, &batch, dependency.as_ref()));
            jobs.extend(batch.jobs(&format!("JOB{}", steps.len())));
        }
    }
    steps
}

/// Words as a shell would take them.
pub fn command_line(words: &[String]) -> String {
    words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
}
