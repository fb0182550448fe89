//! From a plan to hosts that are reached, limits that are checked and packages that are built.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ecost_record::Planned;
use ecost_units::{Bytes, Error, Result, Seconds};

use super::{Controller, Placer};
use crate::attempt::now;
use crate::batch::Cluster;
use crate::batch::limits::Limits;
use crate::connection::host::Host;
use crate::connection::{Connection, Message, staging};
use crate::journal::Entry;
use crate::state_machine::{Event, StateMachine};
use crate::work::{Assignment, Endpoint, Progress};

/// A new plan must save this share of the remaining time, since both plans are only predictions.
const LEAST_GAIN: f64 = 0.05;

impl Controller<'_> {
    /// Plans the open tasks, and finds every fault that can be found before anything is launched.
    pub(super) fn bind(&mut self) -> Result<()> {
        let mut unreachable: Option<Error> = None;
        while (0..self.fsm.tasks.len()).any(|task| self.fsm.is_open(task)) {
            let progress = self.fsm.progress(now());
            let assignments =
                self.plan(&progress).map_err(|error| unreachable.clone().unwrap_or(error))?;
            let sites = assignments.iter().flat_map(|assignment| &assignment.sites);
            let endpoints = sites.map(|site| &self.settings.sites[*site].endpoint);
            // An instance is reached when it has been launched.
            let mut endpoints = endpoints.filter(|endpoint| !endpoint.access.is_rented());
            let Some((endpoint, error)) =
                endpoints.find_map(|endpoint| Some((endpoint, self.connect(endpoint).err()?)))
            else {
                self.reach_clouds(&assignments)?;
                assignments.iter().try_for_each(|assignment| self.check(assignment))?;
                check_gangs(&self.fsm, &assignments)?;
                self.check_fault_tolerance(&assignments)?;
                assignments
                    .iter()
                    .try_for_each(|assignment| self.build_before_launch(assignment))?;
                let unplanned = self.planned.clone();
                self.accept(assignments);
                let Err(refusal) = self.acquire_slots() else { break };
                (self.planned, unreachable) = (unplanned, Some(refusal));
                continue;
            };
            let others = self
                .settings
                .sites
                .iter()
                .zip(&progress.down)
                .any(|(site, down)| !down && site.endpoint != *endpoint);
            if !others || !endpoint.access.is_remote() {
                return Err(error);
            }
            self.give_up(endpoint, &error.to_string());
            unreachable = Some(error);
        }
        Ok(())
    }

    pub(super) fn plan(&mut self, progress: &Progress) -> Result<Vec<Assignment>> {
        let progress = &Progress { rented: self.rented(), ..progress.clone() };
        let Placer::Planner(planner) = &mut self.placer else { return Ok(Vec::new()) };
        let start = Instant::now();
        let assignments = planner.plan(progress);
        self.planning_time = start.elapsed();
        self.due.replan =
            Instant::now() + (20 * self.planning_time).max(Duration::from_millis(500));
        assignments
    }

    /// Makes a plan the current one, counted from now.
    fn accept(&mut self, mut assignments: Vec<Assignment>) {
        let origin = now();
        if self.past.unfinished_since.is_none() && self.planned.iter().all(Option::is_none) {
            self.began = origin;
        }
        assignments.iter_mut().for_each(|assignment| self.schedule(assignment, origin));
        self.fsm.handle(Event::Planned(assignments));
    }

    /// Counts an assignment's times from `origin`, and notes it if it is its task's first.
    pub(super) fn schedule(&mut self, assignment: &mut Assignment, origin: f64) {
        assignment.start += origin;
        assignment.end += origin;
        assignment.not_before += if assignment.not_before > 0.0 { origin } else { 0.0 };
        let site = &self.settings.sites[assignment.sites[0]];
        self.slots.confine(assignment, site, origin);
        let resource = site.resource.clone();
        self.planned[assignment.task]
            .get_or_insert_with(|| planned(assignment, resource, self.began));
    }

    pub(super) fn replan_for_lost_sites(&mut self) {
        let progress = self.fsm.progress(now());
        match self.plan(&progress) {
            Ok(assignments) => {
                self.replans += 1;
                self.accept(assignments);
                self.fsm.handle(Event::Unplaceable("no resource is left for it".into()));
            }
            Err(error) => self.fsm.handle(Event::Unplaceable(format!(
                "its resource is lost, and no other will do: {}",
                error.cause()
            ))),
        }
    }

    /// Plans the tasks not yet started again, and takes the new plan if it gains more than it costs.
    pub(super) fn replan_if_it_pays(&mut self) {
        let progress = self.fsm.progress(now());
        let (before, cost) =
            (self.fsm.remaining(&progress, None), self.planning_time.as_secs_f64());
        let has_choice = self.settings.sites.len() > 1
            && (0..self.fsm.tasks.len()).any(|task| self.fsm.is_open(task));
        // An overdue task says more the longer it runs, so the question stays open.
        self.deviated =
            has_choice && self.fsm.live.iter().any(|id| self.fsm.attempts[id].flag.is_some());
        self.due.replan =
            Instant::now() + Duration::from_secs_f64((before / 50.0).clamp(0.5, 600.0));
        if !has_choice || before < 5.0 * cost {
            return;
        }
        let Ok(assignments) = self.plan(&progress) else { return };
        let gain = before - self.fsm.remaining(&progress, Some(&assignments));
        if gain > self.planning_time.as_secs_f64() + LEAST_GAIN * before {
            self.observer.notice(&format!(
                "note: planned the remaining tasks again, which should save {}",
                Seconds(gain)
            ));
            self.replans += 1;
            self.accept(assignments);
        }
    }

    pub(super) fn connect(&mut self, endpoint: &Endpoint) -> Result<()> {
        if self.connections.contains_key(endpoint) {
            return Ok(());
        }
        let (since, mut opened) = (Instant::now(), Host::open(&self.home, endpoint));
        // A host that holds work is worth waiting for.
        let holds_work = self.past.open().any(|start| start.endpoint == *endpoint);
        while opened.is_err() && holds_work && since.elapsed() < self.settings.patience {
            std::thread::sleep(Duration::from_millis(500));
            opened = Host::open(&self.home, endpoint);
        }
        let mut host = opened?;
        match host.learn_limits() {
            Err(error) if holds_work => {
                self.observer.notice(&format!("warning: {}", error.cause()))
            }
            learnt => learnt?,
        }
        apply_limits(&mut self.fsm, &host);
        let connection = Connection::open(host, self.home.place.clone(), self.news.0.clone());
        let abandoned: Vec<_> = self
            .past
            .abandoned()
            .filter(|start| start.endpoint == *endpoint)
            .map(|start| start.order.id)
            .collect();
        if !abandoned.is_empty() {
            connection.send(Message::Cancel(abandoned.clone()));
            abandoned.into_iter().for_each(|id| self.journal.add(&Entry::Stopped { id }));
        }
        self.connections.insert(endpoint.clone(), connection);
        Ok(())
    }

    /// Sends no more tasks to an endpoint.
    pub(super) fn give_up(&mut self, endpoint: &Endpoint, why: &str) {
        let sites =
            self.settings.sites.iter().enumerate().filter(|(_, site)| site.endpoint == *endpoint);
        let up: Vec<_> = sites.filter(|(index, _)| !self.fsm.loads[*index].down).collect();
        if let Some((_, site)) = up.first() {
            self.observer.notice(&format!("warning: going on without `{}`: {why}", site.name));
        }
        up.into_iter().for_each(|(index, _)| self.fsm.handle(Event::Down(index)));
    }

    pub(super) fn check(&self, assignment: &Assignment) -> Result<()> {
        let host = |site: &usize| {
            self.connections
                .get(&self.settings.sites[*site].endpoint)
                .map(|connection| &connection.host)
        };
        let staged = assignment.sites.iter().filter_map(host).any(|host| !host.shared);
        let rental = self.settings.sites[assignment.sites[0]].rental.as_ref();
        let staged = staged || rental.is_some_and(|rental| rental.ssh.shared != Some(true));
        let cluster = host(&assignment.sites[0]).and_then(|host| host.cluster.as_ref());
        check(&self.fsm, assignment, cluster, staged)
    }

    fn build_before_launch(&mut self, assignment: &Assignment) -> Result<()> {
        if self.settings.sites[assignment.sites[0]].rental.is_some() {
            return Ok(());
        }
        let provided = self.provide(assignment);
        provided
            .and_then(|_| self.build(assignment))
            .map(drop)
            .map_err(|error| error.context(self.fsm.label(assignment)))
    }

    /// The folder of the build of a task's package at its site, if it has a package.
    pub(super) fn build(&mut self, assignment: &Assignment) -> Result<Option<PathBuf>> {
        let site = &self.settings.sites[assignment.sites[0]];
        let Some(package) = &self.fsm.tasks[assignment.task].package else {
            return Ok(None);
        };
        let bind =
            || staging::build(&self.home.place, &self.connections[&site.endpoint].host, package);
        self.builds
            .entry((site.endpoint.clone(), package.clone()))
            .or_insert_with(bind)
            .clone()
            .map(Some)
    }
}

pub(super) fn planned(assignment: &Assignment, resource: String, began: f64) -> Planned {
    Planned {
        resource,
        start: assignment.start - began,
        end: assignment.end - began,
        seconds: assignment.forecast.seconds,
        peak_bytes: assignment.forecast.peak_bytes,
    }
}

pub(super) fn apply_limits(fsm: &mut StateMachine<'_>, host: &Host) {
    for (site, load) in fsm.sites.iter().zip(&mut fsm.loads) {
        if let Some(cluster) = host.cluster.as_ref().filter(|_| site.endpoint == host.endpoint) {
            load.limits = cluster.limits;
        }
    }
}

/// Refuses an assignment that could never run. A safety margin beyond a limit is merely cut.
pub(super) fn check(
    fsm: &StateMachine<'_>,
    assignment: &Assignment,
    cluster: Option<&Cluster>,
    staged: bool,
) -> Result<()> {
    let (task, site) = (&fsm.tasks[assignment.task], assignment.sites[0]);
    let (limits, site) = (fsm.loads[site].limits, &fsm.sites[site]);
    let refuse = |cause, remedy| Err(Error::new(cause, remedy).context(fsm.label(assignment)));
    let absolute =
        |paths: &[String]| paths.iter().find(|path| Path::new(path).is_absolute()).cloned();
    let is_private = !task.streams.is_empty() || fsm.nodes[assignment.task].assignments.len() > 1;
    if let Some(path) =
        absolute(&task.streams).or(absolute(&task.outputs).filter(|_| staged || is_private))
    {
        return refuse(
            format!("`{path}` is an absolute path, which cannot be streamed or staged"),
            "make it relative to the workflow",
        );
    }
    if staged && assignment.sites.len() > 1 && site.endpoint.queue.is_none() {
        return refuse(
            "it spans hosts that do not see the workflow's folder".into(),
            "run it from a shared file system",
        );
    }
    if let Some(cluster) = cluster {
        let checked =
            cluster.system().check_task(cluster, fsm.grant(assignment), &assignment.extras);
        checked.map_err(|error| error.context(fsm.label(assignment)))?;
    }
    let seconds = task.time_limit.or(assignment.forecast.seconds.map(|s| s.estimate));
    match over_limit(&limits, seconds.filter(|_| task.checkpoint.is_none()), assignment) {
        Some(cause) => refuse(
            cause,
            "use another partition, or state the resource's `max_time`, `cores` and `memory` so that the plan avoids it",
        ),
        None => Ok(()),
    }
}

/// Refuses a gang whose jobs a partition could never run at once.
pub(super) fn check_gangs(fsm: &StateMachine<'_>, assignments: &[Assignment]) -> Result<()> {
    let mut places = vec![Vec::new(); fsm.gangs.len()];
    for assignment in assignments {
        fsm.nodes[assignment.task].gang.iter().for_each(|gang| places[*gang].push(assignment));
    }
    let overfull = |(gang, places): (_, &Vec<_>)| Some((gang, fsm.overfull(places)?));
    let Some((gang, (site, what))) = fsm.gangs.iter().zip(&places).find_map(overfull) else {
        return Ok(());
    };
    let (name, resource) = (&gang.name, &fsm.sites[site].resource);
    Err(Error::new(
        format!(
            "the tasks of `{name}` need more {what} at once than the partition of `{resource}` has"
        ),
        "make them smaller, or state the resource's true `nodes`, `cores` and `memory` so that the plan avoids it",
    ))
}

/// Which of a partition's limits a task exceeds.
pub(crate) fn over_limit(
    limits: &Limits,
    seconds: Option<f64>,
    assignment: &Assignment,
) -> Option<String> {
    fn over<T: PartialOrd + Copy>(
        need: Option<T>,
        most: Option<T>,
        show: impl Fn(T) -> String,
    ) -> Option<String> {
        let (need, most) = need.zip(most).filter(|(need, most)| need > most)?;
        Some(format!("it needs {}, but the partition's limit is {}", show(need), show(most)))
    }
    over(seconds, limits.seconds, |seconds| Seconds(seconds).to_string())
        .or(over(assignment.forecast.least_bytes, limits.bytes, |bytes| {
            format!("{} of memory", Bytes(bytes))
        }))
        .or(over(Some(assignment.cores), limits.cores, |cores| format!("{cores} cores on a node")))
        .or(over(Some(assignment.extras.gpus), limits.gpus, |gpus| {
            format!("{gpus} GPUs on a node")
        }))
        .or(over(Some(assignment.extras.disk), limits.disk, |disk| {
            format!("{} of disk", Bytes(disk))
        }))
        .or(over(Some(assignment.sites.len() as u32), limits.nodes, |nodes| {
            format!("{nodes} nodes")
        }))
}
