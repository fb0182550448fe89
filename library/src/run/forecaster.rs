//! Costs from models and stated seconds, corrected by the history.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, PoisonError};

use ecost_binder::{Forecast, Subject, digest};
use ecost_predictor::prediction::Prediction;
use ecost_scheduler::queue::{Class, DEFAULT_PROBABILITY, Horizon, Job, Request, Waits};
use ecost_scheduler::{Cost, Costs};
use ecost_units::{Bytes, Interval, Result, Seconds};
use ecost_workflow::{Backend, Resource, Task};

use crate::history::{CommandHistory, Expectation, ModelHistory, Partition, Reader};
use crate::plan::Loaded;

/// How far a task may stray from the seconds that it states before that is worth a remark.
const STATED_MARGIN: f64 = 1.5;

type Bounds = Mutex<BTreeMap<Class, Option<f64>>>;

pub(super) struct Forecaster {
    commands: CommandHistory,
    /// By partition, each with the bounds found so far.
    waits: HashMap<Option<String>, (Waits, Bounds)>,
    /// By the path that tasks give.
    models: HashMap<String, ModelHistory>,
    this_machine: String,
    /// Whether no task has a model, stated seconds or a history.
    pub(super) knows_nothing: bool,
}

impl Forecaster {
    /// `workflow` is the workflow as the history names it.
    pub(super) fn new(loaded: &Loaded, workflow: &str, history: &Reader, jobs: &[Job]) -> Self {
        let (tasks, commands) = (&loaded.workflow.tasks, history.of_commands(workflow));
        let (mut models, mut waits) = (HashMap::new(), HashMap::new());
        for (path, model) in loaded.costs.models() {
            models.insert(path.clone(), history.of_model(&loaded.folder.join(path), model));
        }
        for resource in
            loaded.resources.resources.iter().filter(|resource| resource.backend.is_batch())
        {
            let own: Vec<Job> = jobs
                .iter()
                .filter(|job| job.request.partition == resource.partition)
                .cloned()
                .collect();
            if let Ok(learnt) = Waits::learn(
                &own,
                resource.wait_probability.unwrap_or(DEFAULT_PROBABILITY),
                Horizon::Later,
            ) {
                waits.insert(resource.partition.clone(), (learnt, Mutex::default()));
            }
        }
        let is_costed = |task: &Task| {
            task.seconds.is_some() || !task.seconds_by_hosts.is_empty() || !task.variants.is_empty()
        };
        let knows_nothing =
            commands.is_empty() && models.is_empty() && !tasks.iter().any(is_costed);
        Self {
            commands,
            waits,
            models,
            this_machine: ecost_profiler::machine::identity(),
            knows_nothing,
        }
    }

    /// What a task, with any variant applied, should take on `hosts` nodes of `resource`.
    pub(super) fn forecast(
        &self,
        loaded: &Loaded,
        task: &Task,
        resource: &Resource,
        hosts: u32,
    ) -> Result<Forecast> {
        let expected = self.expect(loaded, task, resource, hosts)?;
        let killed = expected.killed_bytes.unwrap_or(0.0) / f64::from(hosts);
        let mut forecast = expected.forecast(hosts);
        let stated = task
            .memory
            .or(task.total_memory.map(|total| Bytes(total.0.div_ceil(hosts.into()))))
            .map(|memory| memory.0);
        forecast.least_bytes = stated.or(forecast.least_bytes);
        forecast.request_bytes =
            stated.filter(|bytes| *bytes as f64 > killed).or(forecast.request_bytes).or(stated);
        Ok(forecast)
    }

    fn expect(
        &self,
        loaded: &Loaded,
        task: &Task,
        resource: &Resource,
        hosts: u32,
    ) -> Result<Expectation> {
        let modelled = task.model.as_ref().zip(loaded.costs.predict(task, resource, hosts)?);
        let Some((path, alone)) = modelled else {
            return Ok(self.without_model(task, resource, hosts));
        };
        let (history, machine) = (&self.models[path], loaded.costs.machine(path, resource));
        let place = place(machine.identity(), task, resource, hosts, &alone);
        let (model, partition) = (&loaded.costs.models()[path], resource.partition.as_deref());
        let subject = Subject {
            member: digest(&alone.at),
            base_seconds: Some(alone.seconds.estimate),
            model: Some(history.filing(&alone.at, &place, partition)),
            ..Subject::default()
        };
        let prediction =
            history.correct(&alone, (model, machine), &place, Partition::Known(partition));
        Ok(Expectation::of(&prediction, subject))
    }

    fn without_model(&self, task: &Task, resource: &Resource, hosts: u32) -> Expectation {
        let stated = task
            .seconds_by_hosts
            .get(&hosts)
            .or(task.seconds.as_ref())
            .map(|seconds| seconds.0 / resource.speed.unwrap_or(1.0));
        let stated = stated.map(|estimate| Interval {
            estimate,
            low: estimate / STATED_MARGIN,
            high: estimate * STATED_MARGIN,
        });
        let here = (resource.backend == Backend::Local).then_some(&self.this_machine);
        let class = (
            here.or(resource.instance_type.as_ref()),
            &resource.machine,
            resource.speed,
            &resource.host,
            &resource.hosts,
            &resource.partition,
            resource.backend,
        );
        // The members of a sweep share one cost, so their commands do not set them apart.
        let command = task.command.as_ref().filter(|_| task.id == task.name);
        let command = command.map(|command| command.filled(&task.at));
        let base_seconds = stated.map(|stated| stated.estimate);
        // Stored histories hold these hashes, so what goes into them must not change.
        let subject = Subject {
            family: digest(&(&task.name, class, (), stated.is_some(), command)),
            member: digest(&(&task.at, hosts, task.cores, base_seconds)),
            base_seconds,
            model: None,
        };
        self.commands.expect(subject, stated)
    }

    /// The costs for a plan. `resources` has each as stated, with how much slower it has proved.
    pub(super) fn costs<'a>(
        &'a self,
        loaded: &'a Loaded,
        resources: &'a HashMap<&str, (&Resource, f64)>,
    ) -> impl Costs + 'a {
        Corrected { forecaster: self, loaded, resources }
    }
}

/// The kind of `machine`, with whatever sets a task's runs apart from what is predicted for that kind.
fn place(
    machine: &str,
    task: &Task,
    resource: &Resource,
    hosts: u32,
    alone: &Prediction,
) -> String {
    let host =
        resource.hosts.first().or(resource.host.as_ref()).or(resource.instance_type.as_ref());
    let needed = alone.threads.saturating_mul(alone.ranks.div_ceil(hosts));
    let too_few = |cores: &u32| *cores < needed && resource.backend.is_batch();
    let differences = [
        host.filter(|_| resource.machine.is_none()).map(|host| format!(", host {host}")),
        resource.speed.filter(|speed| *speed != 1.0).map(|speed| format!(", speed {speed}")),
        (hosts > 1 && task.hosts_parameter.is_none() && hosts != alone.nodes)
            .then(|| format!(", {hosts} nodes")),
        task.cores.filter(too_few).map(|cores| format!(", {cores} cores")),
    ];
    [machine.to_owned()].into_iter().chain(differences.into_iter().flatten()).collect()
}

struct Corrected<'a> {
    forecaster: &'a Forecaster,
    loaded: &'a Loaded,
    resources: &'a HashMap<&'a str, (&'a Resource, f64)>,
}

impl Costs for Corrected<'_> {
    fn knows(&self, task: &Task) -> bool {
        self.loaded.costs.knows(task) || !self.forecaster.commands.is_empty()
    }

    fn cost(&self, task: &Task, resource: &Resource, hosts: u32) -> Result<Option<Cost>> {
        let (stated, slowdown) = self.resources[resource.name.as_str()];
        let mut cost = self.loaded.costs.cost(task, stated, hosts)?;
        let expected = self.forecaster.expect(self.loaded, task, stated, hosts)?;
        if let Some(Interval { estimate, low, high }) =
            expected.seconds.filter(|_| expected.real_runs > 0)
        {
            let memory = expected.forecast(hosts).peak_bytes.map(|bytes| Bytes(bytes as u64));
            cost = Some(Cost {
                seconds: estimate,
                low,
                high,
                seconds_bound: high,
                memory,
                memory_bound: memory,
                ..cost.unwrap_or_default()
            });
        }
        let slowed = |cost: Cost| Cost {
            seconds: cost.seconds * slowdown,
            low: cost.low * slowdown,
            high: cost.high * slowdown,
            seconds_bound: cost.seconds_bound * slowdown,
            ..cost
        };
        Ok(cost.map(slowed))
    }

    fn wait(&self, resource: &Resource, hosts: u32, cores: u32, seconds: f64) -> Option<f64> {
        self.loaded.costs.wait(resource, hosts, cores, seconds).or_else(|| {
            let (waits, found) = self
                .forecaster
                .waits
                .get(&resource.partition)
                .filter(|_| resource.wait.is_none())?;
            let request = Request {
                cores: Some(hosts.saturating_mul(cores)),
                limit: Some(Seconds(seconds)),
                partition: resource.partition.clone(),
            };
            let mut found = found.lock().unwrap_or_else(PoisonError::into_inner);
            *found
                .entry(Class::of(&request))
                .or_insert_with(|| waits.bound(&request).map(|bound| bound.wait.0))
        })
    }
}
