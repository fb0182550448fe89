//! Carrying out the state machine's actions.

use std::collections::HashMap;

use ecost_record::{RunState, Verdict};
use ecost_units::{Error, Seconds};

use super::{Controller, Placer, freshness, history_writer};
use crate::attempt::{AttemptId, Outcome, Report, now};
use crate::connection::{Launch, Message, staging};
use crate::journal::{End, Entry, Start};
use crate::state_machine::{Action, Event};
use crate::work::Endpoint;
use crate::{outputs, workdir};

impl Controller<'_> {
    /// Acts until the state machine has nothing more to ask.
    pub(super) fn act(&mut self) {
        loop {
            let actions = self.fsm.step(now());
            if actions.is_empty() {
                return;
            }
            self.due.changed = true;
            let (mut starts, mut cancels) =
                (Vec::new(), HashMap::<Endpoint, Vec<AttemptId>>::new());
            for action in actions {
                match action {
                    Action::Start(id) => starts.extend(self.prepare(id)),
                    Action::Cancel(id) if self.cancel_unsent(id) => {}
                    Action::Cancel(id) => {
                        cancels.entry(self.orders().endpoint(id).clone()).or_default().push(id)
                    }
                    Action::Gather(gang) => self.gather(gang),
                    Action::Open(gang) => self.open_barrier(gang),
                    Action::Disband(gang) => self.disband(gang),
                    Action::Collect(id) => self.collect(id),
                    Action::Finish(id) => self.conclude(id, true),
                    Action::Close(id) => self.close(id),
                    Action::Size(task) => self.size(task),
                    Action::Offer(task) => self.offer(task),
                    Action::Settled(task) => self.settled(task),
                    // A broker sees the pace of each site, and is told of each end.
                    Action::Flagged(_) | Action::Failed(_) if self.fsm.is_brokered => {}
                    Action::Flagged(id) => self.flagged(id),
                    Action::Failed(task) => self.failed(task),
                    Action::Replan => self.replan_for_lost_sites(),
                }
            }
            self.start(starts);
            for (endpoint, ids) in cancels {
                self.connections
                    .get(&endpoint)
                    .inspect(|connection| connection.send(Message::Cancel(ids)));
            }
        }
    }

    pub(super) fn launch_of(&self, id: AttemptId) -> Launch {
        self.orders().launch(id, |endpoint| Some(&self.connections.get(endpoint)?.host))
    }

    pub(super) fn end_unstarted(&mut self, id: AttemptId, verdict: Verdict, reason: String) {
        self.fsm.handle(Event::About(id, Report::Ended(Outcome::of(verdict, reason))));
    }

    /// Makes an attempt's order and journals it, unless its host or its package fails it.
    pub(super) fn prepare(&mut self, id: AttemptId) -> Option<Launch> {
        let assignment = self.fsm.attempts[&id].assignment.clone();
        let endpoint = self.orders().endpoint(id).clone();
        if let Err(error) = self.connect(&endpoint) {
            self.give_up(&endpoint, &error.to_string());
            self.end_unstarted(id, Verdict::Withdrawn, error.cause().to_owned());
            return None;
        }
        let build = self
            .build(&assignment)
            .map_err(|error| self.end_unstarted(id, Verdict::Failed, error.to_string()))
            .ok()?;
        let mut launch = self.launch_of(id);
        launch.order.build = build;
        let (scripts, input_versions) = (self.scripts(id), Some(self.input_versions(id)));
        launch.inputs.extend(scripts.keys().cloned());
        launch.order.container = self
            .contained(&assignment, &launch.order.command, scripts.keys())
            .map_err(|error| self.end_unstarted(id, Verdict::Failed, error.to_string()))
            .ok()?
            .map(Box::new);
        if let Some(intake) = self.intake().filter(|_| endpoint.queue.is_none()) {
            intake.broker.started(assignment.task);
        }
        let (attempt, sites) = (&self.fsm.attempts[&id], self.settings.sites);
        let start = Start {
            order: launch.order.clone(),
            scripts,
            input_versions,
            recipe: self.fsm.nodes[assignment.task].recipe.clone(),
            sites: assignment.sites.iter().map(|site| sites[*site].name.clone()).collect(),
            resource: sites[assignment.sites[0]].resource.clone(),
            relies: attempt.relies.clone(),
            at: attempt.submitted,
            assignment,
            endpoint,
        };
        self.journal.add(&Entry::Started(Box::new(start.clone())));
        self.past.attempts.insert(id, (start, None));
        Some(launch)
    }

    /// Writes the journal, and only then sends the orders.
    pub(super) fn start(&mut self, launches: Vec<Launch>) {
        let leaves_this_host = launches
            .iter()
            .any(|launch| *self.orders().endpoint(launch.order.id) != Endpoint::default());
        if let Err(error) =
            if leaves_this_host { self.journal.sync() } else { self.journal.write() }
        {
            if self.halt.is_none() {
                self.observer.notice(&format!(
                    "warning: cannot write the journal ({error}), so no more tasks are started"
                ));
            }
            self.stop(
                RunState::Failed,
                Some(Error::io("write", &self.settings.folder.journal(), &error)),
                Event::Drain,
            );
            launches.iter().for_each(|launch| {
                self.end_unstarted(launch.order.id, Verdict::Withdrawn, "it never started".into())
            });
            return;
        }
        let mut by_endpoint: HashMap<Endpoint, Vec<Launch>> = HashMap::new();
        for launch in launches {
            let id = launch.order.id;
            match self.clear_way(&launch.order) {
                Ok(()) => {
                    by_endpoint.entry(self.orders().endpoint(id).clone()).or_default().push(launch)
                }
                Err(error) => self.end_unstarted(id, Verdict::Failed, error.to_string()),
            }
        }
        by_endpoint.into_iter().for_each(|(endpoint, launches)| {
            self.connections[&endpoint].send(Message::Start(launches))
        });
    }

    fn collect(&mut self, id: AttemptId) {
        let (also_read, task) = (self.review_inputs(id), self.fsm.attempts[&id].assignment.task);
        self.fsm.nodes[task].undeclared = freshness::undeclared_hash(&also_read);
        self.also_read.insert(id, also_read);
        let start = &self.past.attempts[&id].0;
        let outputs = self.fsm.attempts[&id]
            .outcome
            .as_ref()
            .map(|outcome| outcome.outputs.clone())
            .unwrap_or_default();
        match self.connections.get(&start.endpoint).filter(|connection| !connection.host.shared) {
            Some(connection) => {
                connection.send(Message::Collect(Box::new(start.order.clone()), outputs))
            }
            None => {
                let result = staging::collect(&self.home.place, None, &start.order, &outputs);
                self.fsm.handle(Event::Collected(id, result));
            }
        }
    }

    /// Journals the end of an attempt, and adds it to the history.
    fn conclude(&mut self, id: AttemptId, finished: bool) {
        self.end_trace(id);
        let attempt = &self.fsm.attempts[&id];
        let (Some(outcome), Some((start, slot))) =
            (&attempt.outcome, self.past.attempts.get_mut(&id))
        else {
            return;
        };
        let done = self.fsm.nodes[attempt.assignment.task].done.as_ref().filter(|_| finished);
        let outputs = done.map(|done| done.outputs.clone()).unwrap_or_default();
        self.files.learn(&outputs);
        for path in outputs.keys().chain(start.order.checkpoint.iter().filter(|_| finished)) {
            outputs::drop_previous(&self.home.place, path);
        }
        let outcome = Outcome {
            outputs,
            usage: attempt.usage,
            start: attempt.start,
            host: attempt.host.clone(),
            ..outcome.clone()
        };
        let end = End {
            id,
            outcome,
            job: attempt.job.clone(),
            flag: attempt.flag,
            departure: attempt.departure,
            fingerprint: done.map(|done| done.fingerprint.clone()),
            also_read: self.also_read.remove(&id).unwrap_or_default(),
        };
        if let Some(loss) = end.outcome.reason.as_ref().filter(|_| end.outcome.is_degraded()) {
            self.observer.notice(&format!("warning: task `{}`: {loss}", start.order.task));
        }
        if end.outcome.verdict != Verdict::Withdrawn {
            let workflow = self.settings.folder.workflow();
            let mut row =
                history_writer::row(&self.home.run, &workflow.to_string_lossy(), start, &end);
            if let Placer::Broker(intake) = &mut self.placer {
                intake.broker.measured(attempt.assignment.task, &mut row);
            }
            self.history.add(row);
        }
        self.files.fresh.drain(..).for_each(|entry| self.journal.add(&entry));
        self.journal.add(&Entry::Ended(Box::new(end.clone())));
        *slot = Some(end);
        if finished {
            self.settle_backups(self.fsm.attempts[&id].assignment.task, None);
        }
    }

    fn close(&mut self, id: AttemptId) {
        let attempt = &self.fsm.attempts[&id];
        match self.past.attempts.get(&id).map(|(start, _)| &start.order) {
            Some(order) if order.private.is_some() => workdir::discard(&self.home.place, id),
            Some(_) if self.fsm.nodes[attempt.assignment.task].continues == Some(id) => {}
            Some(order) if attempt.start.is_some() => {
                outputs::set_aside(&self.home.place, order);
                // An attempt that was given up may still write there.
                let is_over = attempt.outcome.as_ref().is_some_and(|o| o.verdict != Verdict::Lost);
                self.settle_backups(
                    attempt.assignment.task,
                    Some(order.clone()).filter(|_| is_over).as_ref(),
                );
            }
            _ => {}
        }
        let attempt = &self.fsm.attempts[&id];
        let goes_on =
            self.fsm.nodes[attempt.assignment.task].final_state.is_none() && self.halt.is_none();
        if let Some(outcome) = attempt
            .outcome
            .as_ref()
            .filter(|outcome| goes_on && outcome.verdict != Verdict::Withdrawn)
        {
            let (task, reason) = (
                &self.fsm.tasks[attempt.assignment.task].id,
                outcome.reason.as_deref().unwrap_or_default(),
            );
            self.observer.notice(&format!(
                "warning: task `{task}` is tried again ({}): {reason}",
                outcome.verdict
            ));
        }
        self.conclude(id, false);
    }

    fn size(&mut self, task: usize) {
        let sized =
            self.fsm.nodes[task].assignments.clone().into_iter().map(|(mut assignment, _)| {
                if let Placer::Planner(planner) = &mut self.placer {
                    planner.size(&mut assignment)?;
                }
                self.check(&assignment).map(|()| assignment)
            });
        let sized: Result<Vec<_>, Error> = sized.collect();
        if let (Ok(assignments), Some(planned)) = (&sized, &mut self.planned[task]) {
            (planned.seconds, planned.peak_bytes) =
                (assignments[0].forecast.seconds, assignments[0].forecast.peak_bytes);
        }
        self.fsm.handle(Event::Sized(task, sized.map_err(|error| error.to_string())));
    }

    fn flagged(&mut self, id: AttemptId) {
        let attempt = &self.fsm.attempts[&id];
        self.deviated = true;
        if let Some(departure) = attempt.departure {
            let task = &self.fsm.tasks[attempt.assignment.task].id;
            return self.observer.notice(&super::diagnosis::notice(task, departure));
        }
        if let (Some(flag), Some(predicted)) = (attempt.flag, attempt.assignment.forecast.seconds) {
            let (task, verb) = (
                &self.fsm.tasks[attempt.assignment.task].id,
                if attempt.outcome.is_some() { "took" } else { "has taken" },
            );
            let (took, low, high) =
                (Seconds(attempt.usage.seconds), Seconds(predicted.low), Seconds(predicted.high));
            self.observer
                .notice(&format!("note: task `{task}` {verb} {took}, not {low} to {high}: {flag}"));
        }
    }

    fn failed(&mut self, task: usize) {
        let node = &self.fsm.nodes[task];
        let mut text = format!(
            "error: task `{}` failed: {}",
            self.fsm.tasks[task].id,
            node.reason.as_deref().unwrap_or_default()
        );
        let tail =
            node.attempts.last().map(|id| crate::logs::tail(&self.home.place.file(*id, "log")));
        for line in tail.unwrap_or_default().lines() {
            text += &format!("\n  | {line}");
        }
        let previous = self.home.place.spool.join(outputs::PREVIOUS);
        if self.fsm.tasks[task].outputs.iter().any(|path| previous.join(path).exists()) {
            let shown = previous.strip_prefix(&self.home.place.root).unwrap_or(&previous);
            text += &format!("\n  its last good outputs are kept in {}", shown.display());
        }
        self.observer.notice(&text);
    }
}
