//! The ways to do a task (variant and width), what each takes where, and why it may not fit.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use ecost_units::{Bytes, Error, Result, Seconds};
use ecost_workflow::{Resource, Resources, Task, Workflow};

use super::{Pool, Problem};
use crate::Costs;
use crate::costs::{ASSUMED_SECONDS, stated_seconds};
use crate::plan::Cost;

const MOST_WAYS: usize = 10_000_000;
/// Thirty million years. Sums of longer times would lose the seconds of ordinary tasks.
const MOST_SECONDS: f64 = 1e15;

/// One variant of a task on one number of hosts.
#[derive(Clone, Debug)]
pub(crate) struct Way {
    pub(crate) variant: Option<usize>,
    pub(crate) hosts: u32,
    pub(crate) cores: u32,
    /// The memory that it states, on each host.
    memory: Option<u64>,
    disk: u64,
    gpus: u32,
    seconds: f64,
    /// Whether it has a checkpoint, and so can run as a chain of jobs.
    resumes: bool,
    /// By class of pool; shared by the tasks of one kind.
    predicted: Option<Arc<[Option<Cost>]>>,
    /// By resource; shared by the tasks with the same requirements.
    allowed: Option<Arc<[bool]>>,
}

/// What a way takes in a pool.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Run {
    pub(crate) seconds: f64,
    pub(crate) wait: f64,
    /// The share of each node; 1 where a node runs one task at a time.
    pub(crate) cores: u32,
    pub(crate) memory: u64,
    pub(crate) gpus: u32,
    pub(crate) disk: u64,
}

/// A requirement that a pool fails.
#[derive(Clone, Copy)]
enum Misfit {
    NotAllowed,
    Hosts,
    Cores,
    Memory(u64),
    Disk,
    Gpus,
    Gamma(f64),
    Time(f64),
    NodeHours(f64),
}

impl Way {
    /// Whether a pool's sizes, limits and speed alone decide what it takes there.
    pub(super) fn is_plain(&self) -> bool {
        self.predicted.is_none() && self.allowed.is_none()
    }

    pub(crate) fn predicted(&self, pool: &Pool) -> Option<&Cost> {
        self.predicted.as_ref()?[pool.class].as_ref()
    }

    #[inline(always)]
    fn fit(&self, pool: &Pool) -> Result<Run, Misfit> {
        self.fit_for(pool, None)
    }

    /// With `held`, it keeps its hosts for so many seconds, whatever its own time is.
    #[inline(always)]
    fn fit_for(&self, pool: &Pool, held: Option<f64>) -> Result<Run, Misfit> {
        let (seconds, least, wanted, gamma) = match (self.predicted(pool), self.memory) {
            (None, memory) => (self.seconds / pool.speed, memory, memory, None),
            (Some(cost), Some(memory)) => (cost.seconds, Some(memory), Some(memory), cost.gamma),
            (Some(cost), None) => {
                let wanted = cost.memory_bound.or(cost.memory);
                (cost.seconds, cost.memory.map(|m| m.0), wanted.map(|m| m.0), cost.gamma)
            }
        };
        let seconds = held.unwrap_or(seconds);
        // An instance that proves too small is paid for nothing, so it must hold the bound.
        let least = if pool.billing.is_some() { wanted } else { least };
        let (least, node_seconds) = (least.unwrap_or(0), seconds * f64::from(self.hosts));
        Err(match gamma {
            _ if self.allowed.as_ref().is_some_and(|ok| !ok[pool.resource]) => Misfit::NotAllowed,
            _ if self.hosts > pool.alive.min(pool.max_hosts) => Misfit::Hosts,
            _ if pool.cores.is_some_and(|cores| self.cores > cores) => Misfit::Cores,
            _ if self.gpus > pool.gpus => Misfit::Gpus,
            _ if least > pool.memory => Misfit::Memory(least),
            _ if self.disk > pool.disk => Misfit::Disk,
            Some(gamma) if gamma <= 1.0 && self.hosts > 1 => Misfit::Gamma(gamma),
            _ if seconds > pool.max_seconds && !(self.resumes && pool.slot.is_none()) => {
                Misfit::Time(seconds)
            }
            _ if node_seconds > pool.max_node_seconds => Misfit::NodeHours(node_seconds / 3600.0),
            _ => {
                let cores = if pool.cores.is_some() { self.cores } else { 1 };
                let memory = wanted.unwrap_or(0).min(pool.memory);
                let Self { gpus, disk, .. } = *self;
                return Ok(Run { seconds, wait: pool.wait, cores, memory, gpus, disk });
            }
        })
    }
}

/// Every task's ways, one task after another.
pub(super) struct Ways {
    all: Vec<Way>,
    firsts: Vec<usize>,
}

impl Ways {
    pub(super) fn new(
        workflow: &Workflow,
        resources: &Resources,
        pools: &[Pool],
        costs: &dyn Costs,
    ) -> Result<Self> {
        let mut examples = Vec::new();
        for pool in pools {
            examples.extend(
                (pool.class == examples.len()).then(|| &resources.resources[pool.resource]),
            );
        }
        let (predicted, allowed) = Default::default();
        let mut tables = Tables { resources, examples, costs, predicted, allowed };
        let count = |task: &Task| task.variants.len().max(1) * task.hosts.len().max(1);
        let total = workflow.tasks.iter().map(count).sum();
        if total > MOST_WAYS {
            return Err(Error::new(
                format!("the tasks have more widths and variants than the limit of {MOST_WAYS}"),
                "list fewer choices in `hosts`, such as the powers of two",
            ));
        }
        let mut ways = Self { all: Vec::with_capacity(total), firsts: vec![0] };
        for task in &workflow.tasks {
            tables.add(task, &mut ways.all).map_err(|error| task.blame(error))?;
            ways.firsts.push(ways.all.len());
        }
        Ok(ways)
    }
}

/// The tables that tasks share.
struct Tables<'a> {
    resources: &'a Resources,
    /// One resource of each class.
    examples: Vec<&'a Resource>,
    costs: &'a dyn Costs,
    predicted: HashMap<String, Arc<[Option<Cost>]>>,
    allowed: HashMap<String, Arc<[bool]>>,
}

impl Tables<'_> {
    fn add(&mut self, whole: &Task, ways: &mut Vec<Way>) -> Result<()> {
        let variants = (0..whole.variants.len()).map(Some);
        for variant in variants.chain(whole.variants.is_empty().then_some(None)) {
            let task = as_variant(whole, variant);
            let allowed = self.allowed(&task)?;
            for &hosts in if task.hosts.is_empty() { &[1][..] } else { &task.hosts } {
                let share = task.total_memory.map(|total| total.0.div_ceil(hosts.into()));
                ways.push(Way {
                    variant,
                    hosts,
                    cores: task.cores.unwrap_or(1),
                    memory: task.memory.map(|memory| memory.0).max(share),
                    disk: task.disk.unwrap_or_default().0,
                    gpus: task.gpus,
                    seconds: plausible(stated_seconds(&task, hosts).unwrap_or(ASSUMED_SECONDS))?,
                    resumes: task.checkpoint.is_some(),
                    predicted: self.predicted(&task, variant, hosts)?,
                    allowed: allowed.clone(),
                });
            }
        }
        Ok(())
    }

    fn predicted(
        &mut self,
        task: &Task,
        variant: Option<usize>,
        hosts: u32,
    ) -> Result<Option<Arc<[Option<Cost>]>>> {
        if !self.costs.knows(task) {
            return Ok(None);
        }
        let Task { name, model, at, at_file, at_size, seconds, .. } = task;
        let kind = format!("{:?}", (name, variant, hosts, model, at, at_file, at_size, seconds));
        if !self.predicted.contains_key(&kind) {
            let cost = |resource: &&Resource| {
                let cost = self.costs.cost(task, resource, hosts)?;
                cost.map(|cost| plausible(cost.seconds)).transpose().and(Ok(cost))
            };
            let table = self.examples.iter().map(cost).collect::<Result<_>>()?;
            self.predicted.insert(kind.clone(), table);
        }
        Ok(self.predicted.get(&kind).cloned())
    }

    fn allowed(&mut self, task: &Task) -> Result<Option<Arc<[bool]>>> {
        let Task { os, arch, software, resources, gamma, .. } = task;
        if (os, arch) == (&None, &None) && software.len() + resources.len() + gamma.len() == 0 {
            return Ok(None);
        }
        let needs = format!("{:?}", (os, arch, software, resources, gamma));
        if !self.allowed.contains_key(&needs) {
            let mut named = resources.iter().chain(gamma.keys());
            named.try_for_each(|name| self.resources.find(name).map(drop))?;
            let table = self.resources.resources.iter().map(|r| unmet(task, r).is_none()).collect();
            self.allowed.insert(needs.clone(), table);
        }
        Ok(self.allowed.get(&needs).cloned())
    }
}

fn plausible(seconds: f64) -> Result<f64> {
    if (0.0..=MOST_SECONDS).contains(&seconds) {
        return Ok(seconds);
    }
    let cause = format!("its time, {seconds:e} s, is beyond the limit of {MOST_SECONDS:e} s");
    Err(Error::new(cause, "check its seconds, or its model's parameters"))
}

fn as_variant(task: &Task, variant: Option<usize>) -> Cow<'_, Task> {
    variant.map_or(Cow::Borrowed(task), |index| Cow::Owned(task.as_variant(&task.variants[index])))
}

/// The first requirement by name that `resource` fails.
fn unmet(task: &Task, resource: &Resource) -> Option<String> {
    if !task.resources.is_empty() && !task.resources.iter().any(|name| resource.is_called(name)) {
        return Some("is not among its `resources`".to_owned());
    }
    for (key, needed, has) in [("os", &task.os, &resource.os), ("arch", &task.arch, &resource.arch)]
    {
        let has = has.as_deref().unwrap_or("not stated");
        if let Some(needed) = needed.as_ref().filter(|needed| !needed.eq_ignore_ascii_case(has)) {
            return Some(format!("needs {key} {needed}, but it is {has}"));
        }
    }
    let installed = |name: &&String| resource.software.iter().any(|s| s.eq_ignore_ascii_case(name));
    if let Some(missing) = task.software.iter().find(|name| !installed(name)) {
        return Some(format!("lacks the software {missing}"));
    }
    task.gamma.get(&resource.name).filter(|gamma| **gamma <= 1.0).map(|gamma| too_slow(*gamma))
}

fn too_slow(gamma: f64) -> String {
    format!("its network is too slow: gamma is {gamma:.2}, and must be above 1")
}

impl Problem<'_> {
    #[inline]
    pub(crate) fn ways(&self, task: usize) -> &[Way] {
        &self.ways.all[self.ways.firsts[task]..self.ways.firsts[task + 1]]
    }

    /// The same problem, in which the tasks that `stay` cannot use the cloud. Its stats are stale.
    pub(crate) fn keeping_at_home(&self, stays: impl Fn(usize) -> bool) -> Self {
        let own: Arc<[bool]> =
            self.resources.resources.iter().map(|r| r.billing().is_none()).collect();
        let both = |allowed: &Arc<[bool]>| allowed.iter().zip(&*own).map(|(a, b)| a & b).collect();
        let (mut all, firsts) = (self.ways.all.clone(), self.ways.firsts.clone());
        for task in self.open.iter().filter(|task| stays(**task)) {
            for way in &mut all[firsts[*task]..firsts[task + 1]] {
                way.allowed = Some(way.allowed.as_ref().map_or_else(|| own.clone(), both));
            }
        }
        Self { ways: Arc::new(Ways { all, firsts }), ..self.clone() }
    }

    /// What `way` takes in `pool`, if it fits there.
    #[inline(always)]
    pub(crate) fn run(&self, way: &Way, pool: &Pool) -> Option<Run> {
        Some(self.queued(way, pool, way.fit(pool).ok()?))
    }

    /// The same, if it is kept from ending before `seconds` have passed.
    pub(crate) fn run_for(&self, way: &Way, pool: &Pool, seconds: f64) -> Option<Run> {
        Some(self.queued(way, pool, way.fit_for(pool, Some(seconds)).ok()?))
    }

    /// `run` with the best that is known of its wait.
    #[inline(always)]
    fn queued(&self, way: &Way, pool: &Pool, mut run: Run) -> Run {
        if pool.queued {
            let resource = &self.resources.resources[pool.resource];
            run.wait =
                self.costs.wait(resource, way.hosts, way.cores, run.seconds).unwrap_or(run.wait);
        }
        run
    }

    /// Whether anything is known about the task's time.
    pub(crate) fn is_timed(&self, index: usize) -> bool {
        let task = &self.workflow.tasks[index];
        let known = |way: &Way| {
            let predicted = way.predicted.iter().any(|costs| costs.iter().any(Option::is_some));
            predicted || stated_seconds(&as_variant(task, way.variant), way.hosts).is_some()
        };
        self.ways(index).iter().any(known)
    }

    /// The variant and width of a way, where the task has a choice of them.
    pub(crate) fn way_name(&self, task: usize, way: &Way) -> Option<String> {
        let task = &self.workflow.tasks[task];
        let variant = way.variant.map(|variant| format!("as {}", task.variants[variant].name));
        let hosts = (task.hosts.len() > 1).then(|| format!("on {} hosts", way.hosts));
        variant.into_iter().chain(hosts).reduce(|a, b| format!("{a} {b}"))
    }

    /// Why the task's ways do not fit in `pool`.
    pub(crate) fn misfits(&self, task: usize, pool: &Pool) -> String {
        let mut reasons: Vec<_> =
            self.ways(task).iter().filter_map(|way| Some((way, way.fit(pool).err()?))).collect();
        // Of the widths that fail alike, the first says enough.
        reasons.dedup_by_key(|(way, misfit)| (way.variant, std::mem::discriminant(misfit)));
        let phrase = |(way, misfit)| {
            let reason = self.describe(task, way, pool, misfit);
            self.way_name(task, way).map_or(reason.clone(), |name| format!("{name}, {reason}"))
        };
        reasons.into_iter().map(phrase).collect::<Vec<_>>().join("; ")
    }

    fn describe(&self, task: usize, way: &Way, pool: &Pool, misfit: Misfit) -> String {
        match misfit {
            Misfit::NotAllowed => {
                let task = as_variant(&self.workflow.tasks[task], way.variant);
                unmet(&task, &self.resources.resources[pool.resource]).unwrap_or_default()
            }
            Misfit::Hosts if pool.alive == 0 => "is not available".to_owned(),
            Misfit::Hosts => {
                format!(
                    "needs {} hosts, but a job gets {}",
                    way.hosts,
                    pool.alive.min(pool.max_hosts)
                )
            }
            Misfit::Cores => format!("needs {} cores, but a node has {}", way.cores, pool.lanes()),
            Misfit::Memory(needed) => {
                format!("needs {} of memory, but a node has {}", Bytes(needed), Bytes(pool.memory))
            }
            Misfit::Disk => {
                format!("needs {} of disk, but a node has {}", Bytes(way.disk), Bytes(pool.disk))
            }
            Misfit::Gpus => {
                let plural = if way.gpus > 1 { "s" } else { "" };
                format!("needs {} GPU{plural}, but a node has `gpus` = {}", way.gpus, pool.gpus)
            }
            Misfit::Gamma(gamma) => too_slow(gamma),
            Misfit::Time(seconds) => {
                format!(
                    "takes {}, but the time limit is {}",
                    Seconds(seconds),
                    Seconds(pool.max_seconds)
                )
            }
            Misfit::NodeHours(hours) => {
                let limit = pool.max_node_seconds / 3600.0;
                format!("takes {hours:.0} node-hours, but the limit is {limit:.0}")
            }
        }
    }
}
