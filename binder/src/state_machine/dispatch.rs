//! What may start, and with how much.
//!
//! The plan gives each task its site and its turn. A task starts as soon as its parents and the
//! site allow, not at its planned time.

use super::{Action, Attempt, Stage, StateMachine};
use crate::attempt::Extras;
use crate::attempt::{AttemptId, Grant};
use crate::work::Assignment;

/// How many cores a site may be overdrawn by consumers of streams, which mostly wait.
const CORES_FOR_CONSUMERS: u64 = 8;

/// Times are not negative, so their bits sort as they do.
pub(super) fn key(seconds: f64) -> u64 {
    seconds.max(0.0).to_bits()
}

impl StateMachine<'_> {
    /// Starts what can start at `now`, and hands over the actions so far.
    pub(crate) fn step(&mut self, now: f64) -> Vec<Action> {
        while let Some((_, task)) = self.early.first().copied().filter(|(due, _)| *due <= key(now))
        {
            self.early.pop_first();
            self.offers.push(task);
        }
        loop {
            while let Some(task) = self.offers.pop() {
                self.offer(task, now);
            }
            for site in 0..if self.halted { 0 } else { self.sites.len() } {
                self.fill(site, now);
            }
            if self.offers.is_empty() {
                break;
            }
        }
        if std::mem::take(&mut self.stranded) && !self.halted && !self.is_brokered {
            self.actions.push(Action::Replan);
        }
        std::mem::take(&mut self.actions)
    }

    /// Puts a task in line at its sites if it could start.
    fn offer(&mut self, task: usize, now: f64) {
        self.release_held(task);
        let node = &self.nodes[task];
        if node.final_state.is_some() || node.idle_parents > 0 || self.try_skip(task) || self.halted
        {
            return;
        }
        if self.is_stranded(task) {
            match self.is_brokered {
                true => self.ask_for_place(task),
                false => self.stranded = true,
            }
            return;
        }
        let node = &mut self.nodes[task];
        if let Some(seconds) = node.tries.back_off.take() {
            node.assignments
                .iter_mut()
                .for_each(|(assignment, _)| assignment.not_before = now + seconds);
        }
        let node = &self.nodes[task];
        if self.tasks[task].sized_late && node.sizing != Some(true) && node.live.is_empty() {
            if node.unfinished_parents == 0 && node.sizing.is_none() {
                self.nodes[task].sizing = Some(false);
                self.actions.push(Action::Size(task));
            }
            return;
        }
        for (index, (assignment, taken)) in node.assignments.iter().enumerate() {
            if assignment.not_before > now {
                self.early.insert((key(assignment.not_before), task));
            } else if !taken
                && node.gang.is_none()
                && let Some(relies) = self.gate(assignment)
            {
                // A consumer goes first: each moment of its delay is overlap lost.
                let turn = if relies.is_empty() || node.streamed.is_empty() {
                    key(assignment.start)
                } else {
                    0
                };
                self.loads[assignment.sites[0]].ready.insert((turn, task, index));
            }
        }
        if let Some(gang) = node.gang {
            self.offer_gang(gang, now);
        }
    }

    /// The unfinished attempts that a task would count on if it started now, or `None` if it cannot.
    fn gate(&self, assignment: &Assignment) -> Option<Vec<AttemptId>> {
        let (node, site) = (&self.nodes[assignment.task], assignment.sites[0]);
        let is_aborting = node.stage == Stage::Idle && !node.live.is_empty();
        if node.final_state.is_some()
            || node.idle_parents > 0
            || is_aborting
            || !self.is_up(assignment)
            || self.awaits_slot(assignment)
        {
            return None;
        }
        // A task that may turn out to be up to date waits to see, unless it would miss its stream.
        let queue = self.sites[site].endpoint.queue.as_ref();
        let can_queue_behind = queue.is_some_and(|queue| queue.system().has_dependencies())
            && node.prior.is_none()
            && !self.is_timed(assignment)
            && !self.is_private(assignment.task);
        if node.unfinished_parents > if can_queue_behind { usize::MAX } else { node.streamed.len() }
        {
            return None;
        }
        let unfinished = self.tasks[assignment.task]
            .parents
            .iter()
            .filter(|parent| self.nodes[**parent].done.is_none());
        let relied = |parent: &usize| {
            let id = self.usable(*parent)?;
            let attempt = &self.attempts[&id];
            let there = attempt.assignment.sites[0];
            let allowed = match node.streamed.contains(parent) {
                true => {
                    attempt.start.is_some()
                        || !self.is_batch(there) && self.nodes[*parent].gang.is_none()
                }
                false => {
                    can_queue_behind
                        && !attempt.private
                        && !self.is_timed(&attempt.assignment)
                        && self.sites[there].endpoint == self.sites[site].endpoint
                }
            };
            allowed.then_some(id)
        };
        unfinished.map(relied).collect()
    }

    /// Whether ecost says when a task starts, and so cannot leave it to a queue's dependencies.
    fn is_timed(&self, assignment: &Assignment) -> bool {
        self.nodes[assignment.task].gang.is_some() || self.is_in_slot(assignment)
    }

    fn is_private(&self, task: usize) -> bool {
        self.nodes[task].assignments.len() > 1 || !self.tasks[task].streams.is_empty()
    }

    /// Starts tasks at a site in their planned order, until the next does not fit.
    fn fill(&mut self, site: usize, now: f64) {
        while let Some(&(_, task, index)) = self.loads[site].ready.first() {
            let free = self.nodes[task]
                .assignments
                .get(index)
                .filter(|(assignment, taken)| !taken && assignment.sites[0] == site);
            if let Some(gang) = self.nodes[task].gang {
                if self.launch_gang(gang, now) {
                    return;
                }
            } else if let Some((assignment, relies)) =
                free.and_then(|(assignment, _)| Some((assignment, self.gate(assignment)?)))
            {
                if assignment.behind.iter().any(|task| self.is_open(*task)) {
                    return;
                }
                let grant = self.grant(assignment);
                let fits = |site: &usize| {
                    !self.lacks_instance(*site)
                        && self.fits(*site, &grant, &assignment.extras, !relies.is_empty())
                };
                if !assignment.sites.iter().all(fits)
                    || self.free_devices(assignment).len() < self.devices_wanted(assignment)
                {
                    return;
                }
                self.launch(task, index, relies, now);
            }
            self.loads[site].ready.pop_first();
        }
    }

    pub(super) fn fits(
        &self,
        index: usize,
        grant: &Grant,
        extras: &Extras,
        is_consumer: bool,
    ) -> bool {
        let (site, load) = (&self.sites[index], &self.loads[index]);
        let overdraft = if is_consumer { CORES_FOR_CONSUMERS } else { 0 };
        let cores = site.cores.is_some_and(|cores| {
            load.cores + u64::from(grant.cores) <= u64::from(cores) + overdraft
        });
        let memory = site
            .memory
            .is_none_or(|bytes| load.bytes.saturating_add(grant.bytes.unwrap_or(0)) <= bytes);
        let gpus = load.gpus + u64::from(extras.gpus) <= site.gpus.into();
        let disk = site.disk.is_none_or(|bytes| load.disk.saturating_add(extras.disk) <= bytes);
        self.is_batch(index) && site.slot.is_none()
            || load.attempts == 0
            || cores && memory && gpus && disk
    }

    /// The most time and memory that a site gives to one attempt.
    pub(crate) fn ceiling(&self, site: usize) -> (f64, u64) {
        let limits = self.loads[site].limits;
        let seconds = limits
            .seconds
            .into_iter()
            .chain(self.sites[site].most_seconds)
            .fold(f64::INFINITY, f64::min);
        (seconds, limits.bytes.into_iter().chain(self.sites[site].memory).min().unwrap_or(u64::MAX))
    }

    pub(crate) fn grant(&self, assignment: &Assignment) -> Grant {
        let (forecast, least, is_batch) = (
            &assignment.forecast,
            self.nodes[assignment.task].least,
            self.is_batch(assignment.sites[0]),
        );
        let (most_seconds, most_bytes) = self.ceiling(assignment.sites[0]);
        // Only a batch system needs a guess, and it counts in minutes. A consumer lasts as long as
        // the producers of its streams.
        let producers =
            self.nodes[assignment.task].streamed.iter().filter_map(|parent| self.usable(*parent));
        let producers =
            producers.filter_map(|id| self.attempts[&id].assignment.forecast.request_seconds);
        let guess = forecast
            .request_seconds
            .filter(|_| is_batch)
            .map(|own| own + producers.fold(0.0, f64::max));
        let asked = self.tasks[assignment.task]
            .time_limit
            .or(guess.map(|seconds| (seconds / 60.0).ceil() * 60.0));
        // The signal for a checkpoint needs a limit to come before.
        let is_chained = self.tasks[assignment.task].checkpoint.is_some();
        let asked = asked.or((is_chained && most_seconds.is_finite()).then_some(most_seconds));
        let bytes = if is_batch { forecast.request_bytes } else { forecast.least_bytes };
        Grant {
            nodes: assignment.sites.len() as u32,
            cores: assignment.cores.max(1),
            seconds: asked
                .into_iter()
                .chain(least.seconds)
                .reduce(f64::max)
                .map(|seconds| seconds.min(most_seconds)),
            bytes: bytes.max(least.bytes).map(|bytes| bytes.min(most_bytes)),
        }
    }

    pub(super) fn launch(&mut self, task: usize, index: usize, relies: Vec<AttemptId>, now: f64) {
        let id = self.new_id();
        let (assignment, private) =
            (self.nodes[task].assignments[index].0.clone(), self.is_private(task));
        let node = &mut self.nodes[task];
        (node.assignments[index].1, node.prior) = (true, None);
        let is_first = node.tries.is_first();
        let attempt = Attempt {
            grant: self.grant(&assignment),
            devices: self.free_devices(&assignment),
            pilot: self.pilot(&assignment),
            assignment,
            private,
            relies,
            is_first,
            submitted: now,
            ..Attempt::default()
        };
        self.admit(id, attempt);
        self.actions.extend(self.nodes[task].gang.is_none().then_some(Action::Start(id)));
    }

    /// Gives every open task its attempts at once, as if each parent were in a queue.
    pub(crate) fn dry_run(&mut self) -> Vec<AttemptId> {
        for task in self.order.clone() {
            for index in 0..if self.is_open(task) { self.nodes[task].assignments.len() } else { 0 }
            {
                let relies = self.tasks[task]
                    .parents
                    .iter()
                    .filter_map(|parent| self.usable(*parent))
                    .filter(|id| {
                        let both =
                            [&self.attempts[id].assignment, &self.nodes[task].assignments[index].0];
                        !self.tasks[task].streams.is_empty()
                            || !both.iter().any(|it| self.is_timed(it))
                    })
                    .collect();
                self.launch(task, index, relies, 0.0);
            }
        }
        self.live.iter().copied().collect()
    }

    pub(super) fn admit(&mut self, id: AttemptId, attempt: Attempt) {
        let task = attempt.assignment.task;
        self.attempts.insert(id, attempt);
        self.account(id, true);
        self.live.insert(id);
        self.nodes[task].live.push(id);
        self.nodes[task].attempts.push(id);
        self.enlist(id);
        self.restage(task);
    }

    /// Takes an attempt's share from its sites, or gives them back.
    pub(super) fn account(&mut self, id: AttemptId, taken: bool) {
        let Attempt { assignment, grant, .. } = &self.attempts[&id];
        let change = |total: &mut u64, part: u64| {
            *total = if taken { total.saturating_add(part) } else { total.saturating_sub(part) }
        };
        for site in &assignment.sites {
            let load = &mut self.loads[*site];
            load.attempts = if taken { load.attempts + 1 } else { load.attempts - 1 };
            change(&mut load.cores, grant.cores.into());
            change(&mut load.bytes, grant.bytes.unwrap_or(0));
            change(&mut load.gpus, assignment.extras.gpus.into());
            change(&mut load.disk, assignment.extras.disk);
        }
    }
}
