//! The scheduler, as the binder sees it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use ecost_binder::{
    Access, Assignment, BatchQueue, Endpoint, Extras, Planner, Progress, Site, Slot, Ssh,
    TaskStatus,
};
use ecost_scheduler::queue::Reservation;
use ecost_scheduler::{Costs, Options, Plan, Policy, Started, State};
use ecost_units::{Error, Point, Result, Seconds};

use ecost_workflow::{Command, Group, Resource, Task, Workflow};

use super::award;
use super::forecaster::Forecaster;
use super::renting;
use crate::files;
use crate::plan::Loaded;

/// A plan this far above its lower bound gets the whole search. A closer one could not repay it.
const WORTH_A_SEARCH: f64 = 20.0;

fn words(command: &Command) -> Vec<String> {
    match command {
        Command::Shell(script) => vec!["sh".into(), "-c".into(), script.clone()],
        Command::Argv(words) => words.clone(),
    }
}

fn is_sized_late(task: &Task) -> bool {
    task.at_file.is_some() || !task.at_size.is_empty()
}

pub(super) fn tasks(workflow: &Workflow) -> Result<Vec<ecost_binder::TaskSpec>> {
    let convert = |task: &Task| {
        let variants =
            task.variants.iter().map(|variant| variant.command.as_ref().or(task.command.as_ref()));
        let ways: Vec<_> =
            if task.variants.is_empty() { vec![task.command.as_ref()] } else { variants.collect() };
        let commands = ways.into_iter().map(|command| {
            Some(words(&command?.filled(&task.at))).filter(|words| !words.is_empty())
        });
        let lacking = || {
            task.blame(Error::new(
                "it has no command",
                "add a `command`, or use `ecost schedule` to plan without running",
            ))
        };
        // A sheet is made before its sweep is run, and a new row is no reason to run the old again.
        let parents = task.parents.iter().filter(|edge| !edge.is_for_members);
        Ok(ecost_binder::TaskSpec {
            id: task.id.clone(),
            kind: task.name.clone(),
            commands: commands.collect::<Option<_>>().ok_or_else(lacking)?,
            env: task.env.clone(),
            inputs: task.inputs.clone(),
            input_links: task.input_links.clone(),
            streams: task.streams.clone(),
            outputs: task.outputs.clone(),
            parents: parents.map(|edge| edge.task).collect(),
            time_limit: task.time_limit.map(|limit| limit.0),
            is_limit_final: false,
            retries: task.retries,
            checkpoint: task.checkpoint.clone(),
            checkpoint_signal: task.checkpoint_signal,
            package: task.package.as_deref().cloned(),
            container: task.container.as_deref().cloned(),
            mpi: task.mpi,
            fault_tolerant: task.fault_tolerant,
            sized_late: is_sized_late(task),
            is_sized_alone: task.is_listed || is_sized_late(task),
            together: task.together.clone(),
        })
    };
    workflow.tasks.iter().map(convert).collect()
}

/// One site for each node of each resource.
pub(super) fn sites(loaded: &Loaded) -> Result<Vec<Site>> {
    let mut sites = Vec::new();
    for resource in &loaded.resources.resources {
        let locate = |file: &String| {
            let file = match (file.strip_prefix("~/"), std::env::home_dir()) {
                (Some(below), Some(home)) => home.join(below),
                _ => loaded.resources_folder.join(file),
            };
            file.canonicalize().map_err(|error| Error::io("read", &file, &error))
        };
        let config = resource.ssh_config.as_ref().map(locate).transpose()?;
        let identity = resource.identity_file.as_ref().map(locate).transpose()?;
        let rental = renting::rental(resource, config.clone(), identity);
        let queue = BatchQueue::of(resource)?;
        let mut slots = resource.slots.iter().enumerate().flat_map(|(number, slot)| {
            let (opens, closes) = (slot.start.0, slot.start.0 + slot.duration.0);
            std::iter::repeat_n(Slot { number, opens, closes }, slot.nodes as usize)
        });
        for node in 0..resource.node_count() as usize {
            let host = resource.hosts.get(node).or(resource.host.as_ref()).cloned();
            let ssh = host.map(|host| Ssh {
                host,
                config: config.clone(),
                workdir: resource.workdir.clone(),
                shared: resource.shared,
                ..Ssh::default()
            });
            let rented = || Access::Rented { site: format!("{}[{node}]", resource.name) };
            let unaddressed = if rental.is_some() { rented() } else { Access::Local };
            sites.push(Site {
                name: if resource.node_count() > 1 {
                    format!("{}[{node}]", resource.name)
                } else {
                    resource.name.clone()
                },
                resource: resource.name.clone(),
                endpoint: Endpoint {
                    access: ssh.map_or(unaddressed, Access::Ssh),
                    queue: queue.clone(),
                },
                cores: resource.cores,
                memory: resource.memory.map(|memory| memory.0),
                gpus: resource.gpus.unwrap_or(0),
                disk: resource.disk.map(|disk| disk.0),
                most_seconds: resource.max_time.map(|time| time.0),
                slot: slots.next(),
                rental: rental.clone(),
            });
        }
    }
    Ok(sites)
}

pub(super) struct WorkflowPlanner {
    loaded: Loaded,
    forecaster: Forecaster,
    /// The resources as the file has them. The loaded ones change with the speeds seen.
    stated: Vec<Resource>,
    /// The sub-workflows as the file has them. The loaded ones count from the latest plan.
    groups: Vec<Group>,
    /// The first site of each resource.
    origins: Vec<usize>,
    /// The options as the user gave them.
    options: Options,
    first_planned: Option<Instant>,
    /// A plan that the user gave. It stands until the run has to be planned again.
    given: Option<Plan>,
}

impl WorkflowPlanner {
    pub(super) fn new(loaded: Loaded, forecaster: Forecaster, given: Option<Plan>) -> Self {
        let stated = loaded.resources.resources.clone();
        let origins = stated.iter().scan(0, |next, resource| {
            Some(std::mem::replace(next, *next + resource.node_count() as usize))
        });
        Self {
            origins: origins.collect(),
            groups: loaded.workflow.groups.clone(),
            options: loaded.options.clone(),
            first_planned: None,
            given,
            stated,
            loaded,
            forecaster,
        }
    }

    /// The resource and the node of a site.
    fn locate(&self, site: usize) -> (usize, u32) {
        let resource = self.origins.partition_point(|origin| *origin <= site) - 1;
        (resource, (site - self.origins[resource]) as u32)
    }

    fn state(&self, progress: &Progress) -> State {
        let started = progress.tasks.iter().enumerate().filter_map(|(task, standing)| {
            let (site, end) = match *standing {
                TaskStatus::Open => return None,
                TaskStatus::Running { site, remaining } => (site, remaining),
                TaskStatus::Over(site) => (site.unwrap_or(0), 0.0),
            };
            let (resource, node) = self.locate(site);
            Some(Started { task, resource, hosts: vec![node], start: 0.0, end })
        });
        // A run that began without leave to spend goes on without the cloud.
        let is_unfunded = |site: usize| {
            self.first_planned.is_some()
                && self.options.max_cost.is_none()
                && self.stated[self.locate(site).0].billing().is_some()
        };
        let down = (0..progress.down.len())
            .filter(|site| progress.down[*site] || is_unfunded(*site))
            .map(|site| self.locate(site));
        let rented = progress.rented.ages.iter().map(|(site, age)| (self.locate(*site), *age));
        State {
            started: started.collect(),
            lost: down.map(|(resource, node)| (resource, Some(node))).collect(),
            rented: rented.map(|((resource, node), age)| (resource, node, age)).collect(),
            ..State::default()
        }
    }

    /// Plans quickly, and searches further only as far as the plan's length can repay.
    fn search(&mut self, progress: &Progress) -> Result<Plan> {
        let mut slowdowns = HashMap::new();
        let elapsed = self.first_planned.map_or(0.0, |since| since.elapsed().as_secs_f64());
        for ((stated, origin), resource) in
            self.stated.iter().zip(&self.origins).zip(&mut self.loaded.resources.resources)
        {
            let nodes = &progress.slowdown[*origin..][..stated.node_count() as usize];
            let slowdown = nodes.iter().sum::<f64>() / nodes.len() as f64;
            resource.speed = if slowdown == 1.0 {
                stated.speed
            } else {
                Some(stated.speed.unwrap_or(1.0) / slowdown)
            };
            // A plan counts from now, and a slot from the first plan.
            for (slot, stated) in resource.slots.iter_mut().zip(&stated.slots) {
                let (wait, gone) = (stated.start.0 - elapsed, elapsed - stated.start.0);
                slot.start = Seconds(wait.max(0.0));
                slot.duration = Seconds((stated.duration.0 - gone.max(0.0)).max(0.0));
            }
            slowdowns.insert(stated.name.as_str(), (stated, slowdown));
        }
        let state = self.state(progress);
        for (group, stated) in self.loaded.workflow.groups.iter_mut().zip(&self.groups) {
            let from_now = |time: Seconds| Seconds((time.0 - elapsed).max(0.0));
            (group.arrival, group.deadline) =
                (from_now(stated.arrival), stated.deadline.map(from_now));
        }
        let Options { effort, deadline, max_cost, reliability, .. } = self.options;
        let mut plan_at = |effort: f64, deadline: Option<f64>| {
            (self.loaded.options.effort, self.loaded.options.deadline) = (effort, deadline);
            self.loaded.plan_with(&self.forecaster.costs(&self.loaded, &slowdowns), &state)
        };
        if self.first_planned.is_some() {
            // A deadline that can no longer be met is no reason to stop.
            let left = deadline.map(|deadline| (deadline - elapsed).max(0.0));
            return plan_at(0.0, left)
                .or_else(|error| left.map_or(Err(error), |_| plan_at(0.0, None)));
        }
        if deadline.or(max_cost).or(reliability).is_some() {
            return plan_at(effort, deadline);
        }
        let quick = plan_at(0.0, None)?;
        let heeds_deadlines = matches!(self.options.policy, Policy::Titan | Policy::Broker);
        let share = match heeds_deadlines && quick.groups.iter().any(|group| group.late > 0.0) {
            true => 1.0,
            false => ((quick.makespan - quick.lower_bound) / WORTH_A_SEARCH).min(1.0),
        };
        if share * effort < 0.005 || self.forecaster.knows_nothing {
            Ok(quick)
        } else {
            plan_at(effort * share, None)
        }
    }

    /// Sets the command and the forecast of a task at its place.
    fn fill(&self, task: &Task, assignment: &mut Assignment) -> Result<()> {
        let placed = task.as_placed(assignment.variant.as_deref(), assignment.sites.len());
        assignment.command = placed.command.as_ref().map(words).unwrap_or_default();
        let resource = &self.stated[self.locate(assignment.sites[0]).0];
        let (disk, args) =
            (placed.disk.unwrap_or_default().0, placed.submit_args(resource.backend));
        assignment.extras = Extras { gpus: placed.gpus, disk, args: args.to_vec() };
        assignment.forecast = self.forecaster.forecast(
            &self.loaded,
            &placed,
            resource,
            assignment.sites.len() as u32,
        )?;
        assignment.lead = self.lead(task, resource, assignment);
        Ok(())
    }

    /// The lead of a virtual reservation for a task that starts with others, or for its slot.
    fn lead(&self, task: &Task, resource: &Resource, assignment: &Assignment) -> Option<f64> {
        let mut nodes =
            resource.slots.iter().flat_map(|it| std::iter::repeat_n(it, it.nodes as usize));
        let (hosts, cores, work) = match nodes.nth(self.locate(assignment.sites[0]).1 as usize) {
            Some(slot) => (1, resource.cores.unwrap_or(assignment.cores), slot.duration.0),
            None => {
                let limit = task.time_limit.map(|it| it.0).or(assignment.forecast.request_seconds);
                let work = task
                    .together
                    .as_ref()
                    .map(|_| limit.unwrap_or(assignment.end - assignment.start))?;
                (assignment.sites.len() as u32, assignment.cores, work)
            }
        };
        let unslowed = HashMap::new();
        let costs = self.forecaster.costs(&self.loaded, &unslowed);
        let bound =
            |limit| costs.wait(resource, hosts, cores, limit).or(resource.wait.map(|it| it.0));
        resource.backend.is_batch().then(|| Reservation::lead(work, bound)).flatten()
    }
}

impl Planner for WorkflowPlanner {
    fn policy(&self) -> String {
        self.given
            .as_ref()
            .map_or(self.loaded.options.policy.to_string(), |plan| plan.policy.clone())
    }

    fn budget(&self) -> Option<f64> {
        self.options.max_cost
    }

    fn left_out(&self) -> BTreeMap<String, String> {
        self.options.standing.as_deref().map(award::reasons).unwrap_or_default()
    }

    fn plan(&mut self, progress: &Progress) -> Result<Vec<Assignment>> {
        let spent = progress.rented.spent;
        let left = self.options.max_cost.map(|most| (most - spent).max(0.0));
        self.loaded.options.max_cost = left;
        let given = self.given.clone().filter(|_| self.first_planned.is_none());
        let plan = (given.map_or_else(|| self.search(progress), Ok))
            .and_then(|plan| {
                renting::check_affordable(&plan, &self.stated, left, self.first_planned.is_some())
                    .map(|()| plan)
            })
            .map_err(|error| renting::after_spending(error, spent))?;
        if self.first_planned.is_none() {
            self.first_planned = Some(Instant::now());
            plan.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        }
        let is_awarded = self.options.standing.is_some();
        if plan.grid.is_some() && !is_awarded {
            let grid = plan.grid.clone();
            self.loaded.options.standing = Some(Arc::new(Plan { grid, ..Plan::default() }));
        }
        let tasks = &self.loaded.workflow.tasks;
        let indices: HashMap<&str, usize> =
            tasks.iter().enumerate().map(|(index, task)| (task.id.as_str(), index)).collect();
        let resources: HashMap<&str, usize> =
            self.stated.iter().enumerate().map(|(index, r)| (r.name.as_str(), index)).collect();
        let convert = |placed: ecost_scheduler::Placement| {
            let (task, resource) =
                (indices[placed.id.as_str()], resources[placed.resource.as_str()]);
            let arrival = self
                .loaded
                .workflow
                .groups
                .get(tasks[task].group)
                .map_or(0.0, |group| group.arrival.0);
            let mut assignment = Assignment {
                task,
                sites: placed
                    .hosts
                    .iter()
                    .map(|node| self.origins[resource] + *node as usize)
                    .collect(),
                cores: placed.cores,
                variant: placed.variant,
                not_before: arrival,
                start: placed.start,
                end: placed.end,
                ..Assignment::default()
            };
            self.fill(&tasks[task], &mut assignment).map(|()| assignment)
        };
        let is_open = |placed: &ecost_scheduler::Placement| {
            matches!(progress.tasks[indices[placed.id.as_str()]], TaskStatus::Open)
        };
        let open = plan.tasks.into_iter().filter(is_open);
        let mut assignments: Vec<_> = open.map(convert).collect::<Result<_>>()?;
        if is_awarded {
            award::keep_order(&mut assignments, tasks);
        }
        Ok(assignments)
    }

    fn size(&mut self, assignment: &mut Assignment) -> Result<()> {
        let (mut task, folder) =
            (self.loaded.workflow.tasks[assignment.task].clone(), &self.loaded.folder);
        for (name, files) in &task.at_size {
            files.iter().for_each(|file| self.loaded.costs.sizes.forget(&folder.join(file)));
            let size = self.loaded.costs.sizes.total(name, folder, files)?;
            task.at = task.at.with(name, size);
        }
        if let Some(file) = &task.at_file {
            let found = files::read_with(&folder.join(file), Point::parse_lines)?;
            task.at = task.at.and(&found);
        }
        self.fill(&task, assignment)
    }
}
