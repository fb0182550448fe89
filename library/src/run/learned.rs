//! Costs from models and stated seconds, corrected by the history.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, PoisonError};

use ecost_binder::history::HistoryModel;
use ecost_binder::{Forecast, Subject, digest};
use ecost_predictor::prediction;
use ecost_scheduler::queue::{Class, DEFAULT_PROBABILITY, Horizon, Job, Request, Waits};
use ecost_scheduler::{Cost, Costs};
use ecost_units::{Bytes, Interval, Result, Seconds};
use ecost_workflow::{Backend, Resource, Task};

use crate::plan::Loaded;

/// How far a task may stray from the seconds that it states before that is worth a remark.
const STATED_MARGIN: f64 = 1.5;
/// The room left above a peak that was measured.
const PEAK_MARGIN: f64 = 1.25;

type Bounds = Mutex<BTreeMap<Class, Option<f64>>>;

pub(super) struct Learned {
    lessons: HistoryModel,
    /// By partition, each with the bounds found so far.
    waits: HashMap<Option<String>, (Waits, Bounds)>,
    /// The hash of each model, so that a refitted one is not corrected for the errors of the old.
    models: HashMap<String, String>,
    this_machine: String,
    /// Whether no task has a model, stated seconds or a history.
    pub(super) knows_nothing: bool,
}

/// A task's forecast from its time and memory as predicted, if they are, and from the history.
pub(crate) fn forecast(
    seconds: Option<Interval>,
    peak: Option<Interval>,
    subject: Subject,
    lessons: &HistoryModel,
) -> Forecast {
    let (mut seconds, mut peak) = (seconds, peak);
    if let Some(lesson) = lessons.about(&subject) {
        let Interval { estimate, low, high } = lesson.seconds;
        // At a new size, the model's own doubt still holds.
        let doubt = seconds
            .filter(|model| !lesson.has_run && model.estimate > 0.0)
            .map_or(1.0, |model| model.high / model.estimate);
        seconds = Some(Interval { estimate, low, high: high.max(estimate * doubt) });
        let measured = lesson.peak_bytes.map(|bytes| bytes as f64);
        peak = measured
            .map(|estimate| Interval { estimate, low: estimate, high: estimate * PEAK_MARGIN })
            .or(peak);
    }
    let request = prediction::Request::covering(seconds.unwrap_or_default(), peak);
    Forecast {
        seconds,
        peak_bytes: peak.map(|peak| peak.estimate),
        least_bytes: peak.map(|peak| peak.estimate as u64),
        request_seconds: seconds.map(|_| request.seconds.0),
        request_bytes: request.bytes.map(|memory| memory.0),
        subject,
    }
}

impl Learned {
    pub(super) fn new(loaded: &Loaded, lessons: HistoryModel, jobs: &[Job]) -> Self {
        let (tasks, mut models, mut waits) =
            (&loaded.workflow.tasks, HashMap::new(), HashMap::new());
        for path in tasks.iter().flat_map(|task| {
            task.model.iter().chain(task.variants.iter().flat_map(|variant| &variant.model))
        }) {
            let hash =
                || digest(&std::fs::read_to_string(loaded.folder.join(path)).unwrap_or_default());
            models.entry(path.clone()).or_insert_with(hash);
        }
        for resource in
            loaded.resources.resources.iter().filter(|resource| resource.backend == Backend::Slurm)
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
        let knows_nothing = lessons.is_empty() && models.is_empty() && !tasks.iter().any(is_costed);
        Self {
            lessons,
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
        let prediction = loaded.costs.predict(task, resource, hosts)?;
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
        let seconds = prediction.as_ref().map(|prediction| prediction.seconds).or(stated);
        let each = |all: Interval| Interval {
            estimate: all.estimate / f64::from(hosts),
            low: all.low / f64::from(hosts),
            high: all.high / f64::from(hosts),
        };
        let peak = prediction.as_ref().and_then(|prediction| prediction.peak_bytes).map(each);
        let here = (resource.backend == Backend::Local).then_some(&self.this_machine);
        let class = (
            here,
            &resource.machine,
            resource.speed,
            &resource.host,
            &resource.hosts,
            &resource.partition,
            resource.backend,
        );
        let model = task.model.as_ref().and_then(|path| self.models.get(path));
        // The members of a sweep share one cost, so their commands do not set them apart.
        let command = task
            .command
            .as_ref()
            .filter(|_| task.id == task.name && model.is_none())
            .map(|command| command.filled(&task.at));
        let at = prediction.as_ref().map_or(&task.at, |prediction| &prediction.at);
        let subject = Subject {
            family: digest(&(&task.name, class, model, seconds.is_some(), command)),
            member: digest(&(at, hosts, task.cores, stated.map(|stated| stated.estimate))),
            base_seconds: seconds.map(|seconds| seconds.estimate),
        };
        let mut forecast = forecast(seconds, peak, subject, &self.lessons);
        let stated = task
            .memory
            .or(task.total_memory.map(|total| Bytes(total.0.div_ceil(hosts.into()))))
            .map(|memory| memory.0);
        (forecast.least_bytes, forecast.request_bytes) =
            (stated.or(forecast.least_bytes), stated.or(forecast.request_bytes));
        Ok(forecast)
    }

    /// The costs for a plan. `resources` has each as stated, with how much slower it has proved.
    pub(super) fn costs<'a>(
        &'a self,
        loaded: &'a Loaded,
        resources: &'a HashMap<&str, (&Resource, f64)>,
    ) -> impl Costs + 'a {
        Corrected { learned: self, loaded, resources }
    }
}

struct Corrected<'a> {
    learned: &'a Learned,
    loaded: &'a Loaded,
    resources: &'a HashMap<&'a str, (&'a Resource, f64)>,
}

impl Costs for Corrected<'_> {
    fn knows(&self, task: &Task) -> bool {
        self.loaded.costs.knows(task) || !self.learned.lessons.is_empty()
    }

    fn cost(&self, task: &Task, resource: &Resource, hosts: u32) -> Result<Option<Cost>> {
        let (stated, slowdown) = self.resources[resource.name.as_str()];
        let mut cost = self.loaded.costs.cost(task, stated, hosts)?;
        let forecast = self.learned.forecast(self.loaded, task, stated, hosts)?;
        if let Some(Interval { estimate, low, high }) =
            forecast.seconds.filter(|_| self.learned.lessons.about(&forecast.subject).is_some())
        {
            let memory = forecast.peak_bytes.map(|bytes| Bytes(bytes as u64));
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
            let (waits, found) =
                self.learned.waits.get(&resource.partition).filter(|_| resource.wait.is_none())?;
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
