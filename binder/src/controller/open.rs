//! A run that takes tasks while it goes: its broker's requests, decisions and news.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use ecost_record::{Run, RunState, TaskState, Verdict};
use ecost_units::{Error, Result};

use super::{Controller, Hold, Observer, Placer, Settings, freshness};
use crate::attempt::{AttemptId, Report, now};
use crate::broker::{Broker, Capacity, Decision, Ending, Placed, Request, Standing, Turn};
use crate::connection::Message;
use crate::state_machine::{Event, Phase};
use crate::work::{Assignment, Endpoint, TaskSpec};

/// How much of the end of a task's log its broker is given.
const MOST_LOG_BYTES: u64 = 1 << 20;

/// Runs the tasks that `broker` brings, until it closes or stops the run. `settings` has no tasks,
/// and its folder has had no run.
pub fn run_open(
    hold: &Hold,
    settings: &Settings<'_>,
    broker: &mut dyn Broker,
    observer: &mut dyn Observer,
) -> Result<Run> {
    let placer = Placer::Broker(Box::new(Intake::of(broker)));
    let mut controller = Controller::begin(settings, placer, observer)?;
    // Only a batch system can say what it allows. Other hosts are reached when they are needed.
    let mut seen = HashSet::new();
    for endpoint in settings.sites.iter().map(|site| &site.endpoint) {
        if endpoint.queue.is_some() && seen.insert(endpoint) {
            controller.connect(endpoint).unwrap_or_else(|error| controller.lose(endpoint, error));
        }
    }
    controller.drive(&hold.signal, &hold.lock)?;
    (0..controller.fsm.tasks.len()).for_each(|task| controller.unstage(task));
    controller.finish()
}

/// What the controller keeps for its broker.
pub(super) struct Intake<'a> {
    pub broker: &'a mut dyn Broker,
    /// The tasks that have a place.
    placed: BTreeSet<usize>,
    /// Those whose final state is set, and whose end has not been told.
    settled: Vec<usize>,
    /// Why the controller itself failed a task.
    errors: HashMap<usize, Error>,
    /// Why an endpoint was given up.
    losses: HashMap<Endpoint, Error>,
    /// How many tasks have named each input.
    readers: HashMap<String, usize>,
    /// The tasks whose copies on other hosts have been removed.
    unstaged: HashSet<usize>,
}

impl<'a> Intake<'a> {
    fn of(broker: &'a mut dyn Broker) -> Self {
        let (placed, settled, errors, losses, readers, unstaged) = Default::default();
        Self { broker, placed, settled, errors, losses, readers, unstaged }
    }
}

impl<'a> Controller<'a> {
    pub(super) fn intake(&mut self) -> Option<&mut Intake<'a>> {
        match &mut self.placer {
            Placer::Broker(intake) => Some(intake),
            Placer::Planner(_) => None,
        }
    }

    /// Takes the broker's requests and decisions, acts on them, and tells it what has ended.
    pub(super) fn consult_broker(&mut self) {
        while let Some(request) = self.intake().and_then(|intake| intake.broker.request()) {
            match request {
                Request::Add(task) => self.add(*task),
                Request::Cancel(task) => self.fsm.handle(Event::Cancel(task)),
                Request::Close => self.fsm.handle(Event::Close),
                Request::Stop if self.halt.is_some() => {}
                Request::Stop => self.stop(RunState::Cancelled, None, Event::Stop),
            }
        }
        self.act();
        self.report_ends();
        for decision in self.decisions() {
            match decision {
                Decision::Place(assignment) => self.place(*assignment),
                Decision::Refuse(task, error) => self.refuse(task, error),
                Decision::Recall(task) => self.fsm.handle(Event::Recall(task)),
            }
        }
        self.act();
        self.report_ends();
    }

    fn add(&mut self, task: TaskSpec) {
        if let Some(intake) = self.intake() {
            task.inputs
                .iter()
                .for_each(|path| *intake.readers.entry(path.clone()).or_default() += 1);
        }
        self.files.declare(self.fsm.tasks.len(), &task);
        let index = self.fsm.add(task);
        self.planned.push(None);
        match freshness::recipe(&self.fsm, index, &mut self.files, &mut self.sources) {
            Ok(recipe) => self.fsm.nodes[index].recipe = recipe,
            Err(error) => self.refuse(index, error),
        }
    }

    fn refuse(&mut self, task: usize, error: Error) {
        self.fsm.handle(Event::Refused(task, error.cause().to_owned()));
        self.intake().map(|intake| intake.errors.insert(task, error));
    }

    fn decisions(&mut self) -> Vec<Decision> {
        let (fsm, time) = (&self.fsm, now());
        let Placer::Broker(intake) = &mut self.placer else { return Vec::new() };
        if self.halt.is_some() || !intake.broker.is_due() {
            return Vec::new();
        }
        let capacity = |(site, slowdown): (usize, f64)| {
            let (load, (seconds, bytes)) = (&fsm.loads[site], fsm.ceiling(site));
            let lost = load.down.then(|| {
                intake.losses.get(&fsm.sites[site].endpoint).cloned().unwrap_or_else(|| {
                    let cause = format!("the connection to `{}` is lost", fsm.sites[site].name);
                    Error::new(cause, "check the host, then start again")
                })
            });
            let (cores, gpus, nodes) = (load.limits.cores, load.limits.gpus, load.limits.nodes);
            Capacity { lost, seconds, bytes, cores, gpus, nodes, slowdown }
        };
        let live = || fsm.live.iter().map(|id| &fsm.attempts[id]);
        let begun: HashSet<_> = live()
            .filter(|attempt| attempt.start.is_some())
            .filter_map(|attempt| Some((attempt.assignment.sites[0], attempt.job.as_ref()?)))
            .collect();
        let placed = |task: &usize| {
            let Some(attempt) = fsm.nodes[*task].attempts.last().filter(|id| fsm.live.contains(id))
            else {
                let (assignment, _) = fsm.nodes[*task].assignments.first()?;
                return Some(Placed { assignment, turn: Turn::Unsent });
            };
            let attempt = Some(&fsm.attempts[attempt]).filter(|live| live.phase == Phase::Live)?;
            // Only this host's clock is compared with itself.
            let (site, age) = (attempt.assignment.sites[0], (time - attempt.submitted).max(0.0));
            let turn = match &attempt.job {
                _ if fsm.sites[site].endpoint.queue.is_none() => Turn::Running(age),
                _ if attempt.start.is_some() => Turn::Running(attempt.usage.seconds),
                Some(job) if begun.contains(&(site, job)) => Turn::Behind(age),
                _ => Turn::Queued(age),
            };
            Some(Placed { assignment: &attempt.assignment, turn })
        };
        let standing = Standing {
            sites: fsm.slowdown().into_iter().enumerate().map(capacity).collect(),
            placed: intake.placed.iter().filter_map(placed).collect(),
        };
        intake.broker.decide(&standing)
    }

    fn place(&mut self, mut assignment: Assignment) {
        let (task, endpoint) =
            (assignment.task, &self.settings.sites[assignment.sites[0]].endpoint);
        if !self.fsm.loads[assignment.sites[0]].down {
            self.connect(endpoint).unwrap_or_else(|error| self.lose(endpoint, error));
        }
        if let Err(error) = self.check(&assignment) {
            return self.refuse(task, error);
        }
        self.schedule(&mut assignment, now());
        self.intake().map(|intake| intake.placed.insert(task));
        self.fsm.handle(Event::Placed(Box::new(assignment)));
    }

    fn lose(&mut self, endpoint: &Endpoint, error: Error) {
        self.give_up(endpoint, &error.to_string());
        self.intake().map(|intake| intake.losses.insert(endpoint.clone(), error));
    }

    pub(super) fn offer(&mut self, task: usize) {
        let retry = self.fsm.retry(task);
        if let Some(intake) = self.intake() {
            intake.placed.remove(&task);
            intake.broker.offer(task, retry);
        }
    }

    pub(super) fn settled(&mut self, task: usize) {
        self.intake().into_iter().for_each(|intake| intake.settled.push(task));
    }

    /// Tells the broker of a start. A failure that is its host's fault does not count against a task.
    pub(super) fn review(&mut self, id: AttemptId, report: Report) -> Report {
        let (Placer::Broker(intake), Some(attempt)) =
            (&mut self.placer, self.fsm.attempts.get(&id))
        else {
            return report;
        };
        let (task, site) = (attempt.assignment.task, attempt.assignment.sites[0]);
        let outcome = match report {
            Report::Ended(outcome) if outcome.verdict == Verdict::Failed => outcome,
            Report::Running { .. } => {
                intake.broker.started(task);
                return report;
            }
            _ => return report,
        };
        let log = crate::logs::tail(&self.home.place.file(id, "log"));
        let Some(error) = outcome.exit_code.and_then(|code| intake.broker.fault(site, code, &log))
        else {
            return Report::Ended(outcome);
        };
        let withdrawn = outcome.judged(Verdict::Withdrawn, error.cause());
        self.lose(&self.settings.sites[site].endpoint, error);
        Report::Ended(withdrawn)
    }

    fn report_ends(&mut self) {
        let settled = self.intake().map(|intake| std::mem::take(&mut intake.settled));
        for task in settled.unwrap_or_default() {
            let attempts = &self.fsm.nodes[task].attempts;
            if attempts.iter().any(|id| self.fsm.live.contains(id)) {
                self.settled(task);
                continue;
            }
            let log = attempts.last().map(|id| self.home.place.file(*id, "log"));
            let log = log.map(|log| crate::logs::end(&log, MOST_LOG_BYTES)).unwrap_or_default();
            let (state, error) = (self.fsm.state(task), self.explain(task));
            self.unstage(task);
            if let Some(intake) = self.intake() {
                intake.placed.remove(&task);
                let error = intake.errors.remove(&task).or(error);
                intake.broker.ended(task, Ending { state, error, log });
            }
        }
    }

    fn explain(&self, task: usize) -> Option<Error> {
        let node = &self.fsm.nodes[task];
        let reason =
            node.reason.clone().filter(|_| node.final_state != Some(TaskState::Cancelled))?;
        let last = &self.fsm.attempts[node.attempts.last()?];
        let remedy = match last.outcome.as_ref().map(|outcome| outcome.verdict) {
            Some(Verdict::OutOfTime) => "add a resource that allows more time, or split the work",
            Some(Verdict::OutOfMemory) => "add a resource with more memory, or split the work",
            Some(Verdict::Failed) if last.start.is_some() => "see what it printed last",
            _ => "check the resource, or add another",
        };
        Some(Error::new(reason, remedy).context(self.fsm.label(&last.assignment)))
    }

    /// Removes a task's own files from the hosts that it was staged to, which would otherwise fill.
    fn unstage(&mut self, task: usize) {
        let Placer::Broker(intake) = &mut self.placer else { return };
        if !intake.unstaged.insert(task) {
            return;
        }
        let TaskSpec { inputs, outputs, .. } = &self.fsm.tasks[task];
        let own = inputs.iter().filter(|path| intake.readers[*path] == 1).chain(outputs);
        for id in &self.fsm.nodes[task].attempts {
            let site = &self.settings.sites[self.fsm.attempts[id].assignment.sites[0]];
            let staged = self.connections.get(&site.endpoint).filter(|c| !c.host.shared);
            if let Some((connection, place)) = staged.map(|c| (c, &c.host.place)) {
                // An absolute path is the host's own file, not a copy.
                let copies = own.clone().map(PathBuf::from).filter(|path| path.is_relative());
                let copies = copies.map(|path| place.root.join(path));
                connection.send(Message::Remove(copies.chain([place.file(*id, "log")]).collect()));
            }
        }
    }
}
