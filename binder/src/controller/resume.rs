//! Going on from earlier runs: what is up to date, what is still running, and what is stale.

use std::collections::HashMap;

use ecost_record::Verdict;
use ecost_units::Result;

use super::{Controller, bind, freshness, stop};
use crate::attempt::{AttemptId, Feed, Outcome, Report};
use crate::connection::staging::Relay;
use crate::connection::{Launch, Message};
use crate::journal::{Entry, Start};
use crate::state_machine::{Attempt, Event};
use crate::work::Endpoint;

impl Controller<'_> {
    pub(super) fn resume(&mut self) -> Result<()> {
        self.sources = freshness::mark_up_to_date(&mut self.fsm, &mut self.files, &self.past)?;
        for warning in freshness::leftovers(&self.fsm, &self.files, &self.past, self.settings) {
            self.observer.notice(&warning);
        }
        self.files.fresh.drain(..).for_each(|entry| self.journal.add(&entry));
        let tasks: HashMap<&str, usize> = self
            .settings
            .tasks
            .iter()
            .enumerate()
            .map(|(index, task)| (task.id.as_str(), index))
            .collect();
        let (mut adopted, mut stale) = (Vec::new(), Vec::new());
        let open = Vec::from_iter(self.past.open().cloned());
        let round = |start: &Start| start.order.barrier.as_ref().map(|barrier| barrier.round);
        for starts in open.chunk_by(|a, b| round(a).is_some() && round(a) == round(b)) {
            match self.take_over(starts, &tasks) {
                true => adopted.extend_from_slice(starts),
                false => stale.extend_from_slice(starts),
            }
        }
        self.recall(&tasks);
        stale.iter().for_each(|start| self.connect_or_give_up(&start.endpoint));
        for end in
            stop::cancel_all(&stale, &self.connections, &self.news.1, &self.home.place, false)
        {
            self.journal.add(&Entry::Ended(Box::new(end.clone())));
            self.past.attempts.entry(end.id).and_modify(|(_, slot)| *slot = Some(end));
        }
        self.adopt(adopted);
        Ok(())
    }

    /// Gives the state machine one attempt, or all of a gang's round, and says whether it took them.
    fn take_over(&mut self, starts: &[Start], tasks: &HashMap<&str, usize>) -> bool {
        let known = |start: &Start| {
            Some((start.order.id, self.attempt_of(start, *tasks.get(start.order.task.as_str())?)?))
        };
        let Some(attempts) = starts.iter().map(known).collect::<Option<Vec<_>>>() else {
            return false;
        };
        match self.fsm.nodes[attempts[0].1.assignment.task].gang {
            Some(gang) => self.fsm.adopt_round(gang, attempts),
            None => attempts.into_iter().all(|(id, attempt)| self.fsm.adopt(id, attempt)),
        }
    }

    fn connect_or_give_up(&mut self, endpoint: &Endpoint) {
        self.connect(endpoint).unwrap_or_else(|error| self.give_up(endpoint, &error.to_string()));
    }

    /// An attempt of an earlier session, if its task and its sites are still the same.
    fn attempt_of(&mut self, start: &Start, task: usize) -> Option<Attempt> {
        let sites = self.settings.sites;
        let mut assignment = start.assignment.clone();
        assignment.task = task;
        assignment.sites = start
            .sites
            .iter()
            .map(|name| sites.iter().position(|site| site.name == *name))
            .collect::<Option<_>>()?;
        let holds =
            |(path, used): (&String, _)| !matches!(self.files.holds(path, used), Ok(Some(false)));
        let same = start.scripts.iter().all(holds)
            && start.recipe == self.fsm.nodes[task].recipe
            && sites[*assignment.sites.first()?].endpoint == start.endpoint;
        let (grant, private) = (start.order.grant, start.order.private.is_some());
        same.then(|| Attempt {
            assignment,
            grant,
            private,
            devices: start.order.devices.clone(),
            relies: start.relies.clone(),
            submitted: start.at,
            ..Attempt::default()
        })
    }

    /// Takes the plan and the measurements of an interrupted run into this one.
    fn recall(&mut self, tasks: &HashMap<&str, usize>) {
        let Some(since) = self.past.unfinished_since else { return };
        let workflow = self.settings.folder.workflow();
        for (start, end) in self.past.attempts.values().filter(|(start, _)| start.at >= since) {
            if let Some(task) =
                tasks.get(start.order.task.as_str()).filter(|task| !self.fsm.is_open(**task))
            {
                self.planned[*task].get_or_insert_with(|| {
                    bind::planned(&start.assignment, start.resource.clone(), since)
                });
            }
            end.iter().for_each(|end| {
                self.history.attempt(&self.home.run, &workflow.to_string_lossy(), start, end)
            });
        }
    }

    fn adopt(&mut self, starts: Vec<Start>) {
        let (mut by_endpoint, count) = (HashMap::<Endpoint, Vec<AttemptId>>::new(), starts.len());
        for start in starts {
            by_endpoint.entry(start.endpoint).or_default().push(start.order.id);
        }
        if count > 0 {
            self.observer
                .notice(&format!("note: resuming, with {count} tasks that were left under way"));
        }
        by_endpoint.keys().for_each(|endpoint| self.connect_or_give_up(endpoint));
        for (endpoint, ids) in by_endpoint {
            let Some(connection) = self.connections.get(&endpoint) else {
                let lost = Report::Ended(Outcome::of(Verdict::Lost, "its host is out of reach"));
                ids.into_iter().for_each(|id| self.fsm.handle(Event::About(id, lost.clone())));
                continue;
            };
            connection
                .send(Message::Adopt(ids.into_iter().map(|id| self.launch_again(id)).collect()));
        }
    }

    /// The launch of an adopted attempt, with a relay for each stream that still needs one.
    fn launch_again(&self, id: AttemptId) -> Launch {
        let (mut launch, start) = (self.launch_of(id), &self.past.attempts[&id].0);
        launch.order = start.order.clone();
        // A producer that finished meanwhile has left its file and its outcome at home.
        for to in start.order.feeds.iter().filter(|feed| {
            feed.growing.parent().is_some_and(|folder| folder.ends_with(format!("{id}.feeds")))
        }) {
            let finished = self
                .fsm
                .producers
                .get(to.path.as_str())
                .and_then(|task| self.fsm.nodes[*task].done.as_ref());
            if let Some(done) =
                finished.filter(|_| !launch.relays.iter().any(|relay| relay.to.path == to.path))
            {
                let from = Feed::whole(&self.home.place.root, &to.path);
                let outcome =
                    Outcome { outputs: done.outputs.clone(), ..Outcome::bare(Verdict::Succeeded) };
                launch.relays.push(Relay {
                    producer: None,
                    from,
                    to: to.clone(),
                    outcome: Some(outcome),
                });
            }
        }
        launch
    }
}
