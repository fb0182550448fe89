//! The agent that feeds the system and follows its jobs.
//!
//! It reads the attempts' records often, and asks the system seldom: about jobs that are silent, and
//! about records that leave a doubt.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;
use std::{fs, io};

use ecost_record::Verdict;

use super::backlog::{Backlog, Progress};
use super::diagnoses::Diagnoses;
use super::jobs::{Batch, JobRef, Shape, group};
use super::listing::{BETWEEN_CALLS, Listing};
use super::pilot::Guests;
use super::watch::Watch;
use super::{Cluster, JobId, JobState, Listed};
use crate::attempt::{AttemptId, Executor, Order, Outcome, Reply, Report, Request, now};

/// The seconds that a job takes to leave the queue after its supervisor's last line.
const EXIT_SECONDS: f64 = 0.3;
/// The seconds after which the system has a reason for a new job that has not started.
const FIRST_REASON: f64 = 2.0;
/// The most seconds between two listings, while nothing happens.
const LONGEST_SILENCE: f64 = 60.0;

pub(crate) struct Queue {
    cluster: Cluster,
    backlog: Backlog,
    /// The attempts in the backlog that have been told of its obstacle.
    told: (String, BTreeSet<AttemptId>),
    watched: BTreeMap<AttemptId, Watch>,
    guests: Guests,
    /// Attempts to cancel, whose job the system may have.
    cancelled_in_doubt: BTreeSet<AttemptId>,
    /// Jobs to cancel, by cluster.
    to_cancel: BTreeMap<Option<String>, BTreeSet<JobRef>>,
    diagnoses: Diagnoses,
    times: Times,
    last_notice: String,
}

/// In seconds since 1970.
#[derive(Default)]
struct Times {
    born: f64,
    last_change: f64,
    last_listing: f64,
    last_accounts: f64,
    next_records: f64,
    next_cancel: f64,
}

impl Queue {
    pub(crate) fn new(cluster: Cluster) -> io::Result<Self> {
        fs::create_dir_all(cluster.place.attempts())?;
        fs::create_dir_all(cluster.place.jobs())?;
        Ok(Self {
            cluster,
            backlog: Backlog::new(),
            told: Default::default(),
            watched: BTreeMap::new(),
            guests: Guests::default(),
            cancelled_in_doubt: BTreeSet::new(),
            to_cancel: BTreeMap::new(),
            diagnoses: Diagnoses::default(),
            times: Times { born: now(), last_change: now(), ..Times::default() },
            last_notice: String::new(),
        })
    }

    /// Says what the batch system does, unless that was the last thing said.
    fn notice(&mut self, deed: String, replies: &mut Vec<Reply>) {
        let text = format!("{} {deed}", self.cluster.system().names().system);
        if text != self.last_notice {
            self.last_notice.clone_from(&text);
            replies.push(Reply::Notice(text));
        }
    }

    /// The cluster for new jobs: that of the jobs in flight, since no dependency reaches another.
    fn target(&self) -> Option<String> {
        let in_flight = self.watched.values().next().and_then(|watch| watch.cluster.clone());
        in_flight.or_else(|| self.cluster.system().stated_clusters(&self.cluster.queue))
    }

    fn watch(
        &mut self,
        batch: &Batch,
        id: &JobId,
        wanted: impl Fn(AttemptId) -> bool,
        replies: &mut Vec<Reply>,
    ) {
        let (cluster, mut cancelled) = (id.cluster.clone().or_else(|| self.target()), Vec::new());
        let jobs = batch.jobs(&id.number).into_iter().zip(&batch.orders);
        for ((id, job), order) in jobs.filter(|((id, _), _)| wanted(*id)) {
            replies.push(Reply::About(id, Report::Queued { job: self.cluster.system().id(&job) }));
            let watch = Watch {
                job,
                cluster: cluster.clone(),
                name: batch.name(&self.cluster.run),
                batch: batch.id(),
                packed: matches!(batch.shape, Shape::Pack { .. }),
                is_member: order.barrier.is_some(),
                seconds: batch.grant.seconds,
                parents: order.after.clone(),
                since: now(),
                ..Watch::default()
            };
            self.watched.insert(id, watch);
            cancelled.extend(self.cancelled_in_doubt.take(&id));
        }
        self.cancel_jobs(&cancelled);
        self.times.last_change = now();
    }

    /// Submits the next batch, and says whether to go on at once.
    fn submit_next(&mut self, replies: &mut Vec<Reply>) -> bool {
        let (target, job_of) = (self.target(), |id| Some(self.watched.get(&id)?.job.clone()));
        let ids = |batch: Batch| batch.orders.into_iter().map(|order| order.id);
        match self.backlog.submit_next(&self.cluster, target.as_deref(), job_of) {
            Some(Progress::Taken(batch, id)) => self.watch(&batch, &id, |_| true, replies),
            Some(Progress::Needless(batch)) => replies.extend(ids(batch).map(|id| self.unsent(id))),
            Some(Progress::Refused(batch, why)) => {
                let system = self.cluster.system();
                // Its reservation was released while it was on its way, as after a crash.
                let is_overtaken = batch.orders[0].reservation.is_some()
                    && system.reserver().is_some_and(|reserver| reserver.is_gone(&why));
                let verdict = if is_overtaken { Verdict::Withdrawn } else { Verdict::Failed };
                let outcome =
                    Outcome::of(verdict, format!("{} refused it: {why}", system.names().system));
                replies
                    .extend(ids(batch).map(|id| Reply::About(id, Report::Ended(outcome.clone()))));
            }
            None => return false,
        }
        true
    }

    /// Says why the backlog waits, once for each attempt.
    fn explain_backlog(&mut self, replies: &mut Vec<Reply>) {
        let Some(why) = self.backlog.obstacle().map(String::from) else { return };
        if why != self.told.0 {
            self.notice(format!("takes no more jobs now, so they wait: {why}"), replies);
            self.told = (why.clone(), BTreeSet::new());
        }
        for id in self.backlog.attempts().filter(|id| self.told.1.insert(*id)) {
            replies.push(Reply::About(id, Report::Pending { reason: Some(why.clone()) }));
        }
    }

    /// The end of an attempt that has no job.
    fn unsent(&self, id: AttemptId) -> Reply {
        let place = &self.cluster.place;
        let record = place.settle(id).unwrap_or_else(|| place.read(id));
        Reply::About(id, Report::Ended(record.into_outcome()))
    }

    /// Finds the jobs of attempts that an earlier agent was given. The rest never started.
    fn adopt(&mut self, ids: &[AttemptId], replies: &mut Vec<Reply>) {
        ids.iter().for_each(|id| self.guests.adopt(&self.cluster.place, *id));
        let mut ids =
            BTreeSet::from_iter(ids.iter().copied().filter(|id| !self.guests.contains(*id)));
        let mut forget_known = |queue: &Self| {
            queue.watched.keys().copied().chain(queue.backlog.attempts()).for_each(|id| {
                ids.remove(&id);
            });
            Vec::from_iter(ids.iter().copied())
        };
        let unknown = forget_known(self);
        let _lock = self.cluster.lock();
        for batch in self.cluster.batches_of(&unknown) {
            match self.cluster.saved_id(&batch) {
                Some(id) => {
                    self.watch(&batch, &id, |id| unknown.binary_search(&id).is_ok(), replies)
                }
                None => self.backlog.push_in_doubt(batch),
            }
        }
        replies.extend(forget_known(self).into_iter().map(|id| self.unsent(id)));
    }

    fn start(&mut self, mut orders: Vec<Order>, replies: &mut Vec<Reply>) {
        for order in orders.extract_if(.., |order| order.pilot.is_some()) {
            let (id, pilot) = (order.id, order.pilot.unwrap_or_default());
            let job = self.watched.get(&pilot).map(|watch| self.cluster.system().id(&watch.job));
            let report = match self.guests.send(&self.cluster.place, pilot, order) {
                Ok(()) => job.map(|job| Report::Queued { job }),
                Err(error) => {
                    let reason = format!("cannot send it to its pilot job: {error}");
                    Some(Report::Ended(Outcome::of(Verdict::Failed, reason)))
                }
            };
            replies.extend(report.map(|report| Reply::About(id, report)));
        }
        group(&self.cluster, orders).into_iter().for_each(|batch| self.backlog.push(batch))
    }

    fn drain(&mut self, mut pilots: Vec<AttemptId>, replies: &mut Vec<Reply>) {
        let place = &self.cluster.place;
        place.open_gates(&pilots, &Default::default());
        // One that has not begun is now withdrawn.
        for id in pilots.extract_if(.., |id| place.settle(*id).is_none()) {
            let by = place.read(id).started.unwrap_or_default();
            replies.push(Reply::About(id, Report::Running { host: by.host, start: by.start }));
        }
        self.cancel(pilots, replies);
    }

    fn cancel(&mut self, mut ids: Vec<AttemptId>, replies: &mut Vec<Reply>) {
        self.adopt(&ids, replies);
        // If a member of a gang has ended already, the system may yet tell why.
        let has_run = |id| self.cluster.place.read(id).outcome.is_some_and(|it| it.start.is_some());
        ids.retain(|id| !(self.watched.get(id).is_some_and(|it| it.is_member) && has_run(*id)));
        let place = &self.cluster.place;
        ids.iter().filter(|id| place.settle(**id).is_none()).for_each(|id| place.ask_to_stop(*id));
        self.cancel_jobs(&ids);
        self.cancelled_in_doubt.extend(ids);
        self.withdraw_cancelled(replies);
        (self.times.next_records, self.times.last_change) = (0.0, now());
    }

    fn withdraw_cancelled(&mut self, replies: &mut Vec<Reply>) {
        let withdrawn = self.backlog.withdraw(&self.cancelled_in_doubt);
        replies.extend(withdrawn.into_iter().map(|id| self.unsent(id)));
        self.cancelled_in_doubt = &self.cancelled_in_doubt & &self.backlog.attempts().collect();
    }

    /// Gives up attempts, and the jobs that hold no others.
    fn cancel_jobs(&mut self, ids: &[AttemptId]) {
        for id in ids {
            self.watched.entry(*id).and_modify(|watch| watch.cancelled = true);
        }
        let mut aborted: BTreeMap<_, bool> = BTreeMap::new();
        for watch in self.watched.values().filter(|watch| !ids.is_empty() && !watch.job_cancelled) {
            *aborted.entry((&watch.cluster, &watch.job)).or_insert(true) &= watch.cancelled;
        }
        for ((cluster, job), _) in aborted.into_iter().filter(|(_, all)| *all) {
            self.to_cancel.entry(cluster.clone()).or_default().insert(job.clone());
        }
    }

    fn send_cancellations(&mut self) {
        if now() < self.times.next_cancel {
            return;
        }
        for (cluster, jobs) in std::mem::take(&mut self.to_cancel) {
            let ids: Vec<String> = jobs.iter().map(|job| self.cluster.system().id(job)).collect();
            if !self.cluster.system().cancel(cluster.as_deref(), &ids) {
                self.times.next_cancel = now() + BETWEEN_CALLS;
                self.to_cancel.insert(cluster, jobs);
                continue;
            }
            for watch in self.watched.values_mut().filter(|watch| watch.cluster == cluster) {
                watch.job_cancelled |= jobs.contains(&watch.job);
            }
        }
    }

    fn read_records(&mut self, replies: &mut Vec<Reply>) {
        for (id, watch) in self.watched.iter_mut().filter(|(_, watch)| watch.recorded.is_none()) {
            let record = self.cluster.place.read(*id);
            replies.extend(record.news(&watch.seen).map(|report| Reply::About(*id, report)));
            if record.outcome != watch.seen.outcome || record.started != watch.seen.started {
                (self.times.last_change, watch.pending) = (now(), None);
            }
            (watch.recorded, watch.seen) = (record.outcome.as_ref().map(|_| now()), record);
        }
    }

    /// Reports the attempts whose end is known.
    fn conclude(&mut self, replies: &mut Vec<Reply>) {
        let mut sharing: HashMap<JobRef, usize> = HashMap::new();
        for watch in self.watched.values().filter(|watch| watch.packed) {
            *sharing.entry(watch.job.clone()).or_default() += 1;
        }
        let is_candidate = |watch: &Watch| watch.recorded.is_some() || watch.job_ended.is_some();
        let ids = self.watched.iter().filter(|(_, watch)| is_candidate(watch)).map(|(id, _)| *id);
        for id in ids.collect::<Vec<_>>() {
            let watch = &self.watched[&id];
            let state =
                watch.job_ended.as_ref().map(|(state, _)| self.cluster.system().state(state));
            // The last of a pack waits for the job, so that none outlives the run.
            let others = sharing.get_mut(&watch.job).filter(|count| **count > 1);
            let has_left = watch.recorded.is_some_and(|at| now() - at >= EXIT_SECONDS);
            let is_told = others.is_some() || has_left && watch.is_conclusive(&self.cluster.config);
            let awaits_parent = !watch.cancelled
                && watch.seen.started.is_none()
                && watch.parents.iter().any(|parent| self.watched.contains_key(parent));
            let outcome = match watch.plain_outcome().filter(|_| is_told) {
                Some(outcome) => Some(watch.verdict(&self.cluster, outcome.clone(), "", "")),
                // A parent's failure explains a job that never ran, so it must be heard first.
                None if awaits_parent => None,
                None => watch.conclude(id, &self.cluster),
            };
            let Some(outcome) = outcome else { continue };
            if state == Some(JobState::Stuck) {
                self.to_cancel.entry(watch.cluster.clone()).or_default().insert(watch.job.clone());
            }
            self.backlog.freed(usize::from(others.is_none()));
            others.into_iter().for_each(|count| *count -= 1);
            self.end(id, outcome, replies);
        }
    }

    fn end(&mut self, id: AttemptId, outcome: Outcome, replies: &mut Vec<Reply>) {
        self.watched.remove(&id);
        self.times.last_change = now();
        replies.push(Reply::About(id, Report::Ended(outcome)));
    }

    /// The attempts whose record has ended, and does not tell all.
    fn doubtful(&self) -> impl Iterator<Item = &Watch> {
        self.watched.values().filter(|watch| {
            watch.job_ended.is_none()
                && watch.recorded.is_some_and(|at| now() - at >= 2.0 * EXIT_SECONDS)
        })
    }

    /// Asks accounting about doubtful records, which spares the controller and the wait for a listing.
    fn read_accounts(&mut self, gap: f64) {
        let Some(latest) = self.doubtful().filter_map(|watch| watch.recorded).reduce(f64::max)
        else {
            return;
        };
        let pause = (self.times.last_accounts - latest).clamp(gap.max(1.0), LONGEST_SILENCE);
        if now() - self.times.last_accounts < pause {
            return;
        }
        let mut jobs: BTreeMap<Option<String>, BTreeSet<String>> = BTreeMap::new();
        let system = self.cluster.system();
        for watch in self.doubtful() {
            jobs.entry(watch.cluster.clone()).or_default().insert(system.id(&watch.job));
        }
        for (cluster, ids) in jobs {
            let states = system.accounted(cluster.as_deref(), &Vec::from_iter(ids));
            for watch in self.watched.values_mut().filter(|watch| watch.cluster == cluster) {
                if let Some(state) = states.get(&system.id(&watch.job)) {
                    watch.job_ended.get_or_insert((state.clone(), now()));
                }
            }
        }
        self.times.last_accounts = now();
    }

    /// Whether the queue is worth a call now. It is asked less often while nothing happens.
    fn is_listing_due(&self) -> bool {
        let Times { last_listing, last_change, .. } = self.times;
        let (time, system, config) = (now(), self.cluster.system(), &self.cluster.config);
        let routine = ((time - last_change) / 4.0).clamp(BETWEEN_CALLS, LONGEST_SILENCE);
        let is_due = |watch: &Watch| match &watch.pending {
            Some((reason, _)) if system.patience(reason, config).is_some() => true,
            _ if watch.missed.is_some() && watch.job_ended.is_none() => true,
            _ if watch.since > last_listing && watch.seen.started.is_none() => {
                time - watch.since >= FIRST_REASON
            }
            _ => time - watch.since.max(last_listing) >= routine,
        };
        // A clock that was set back must not stop the listings.
        !(0.0..BETWEEN_CALLS).contains(&(time - last_listing))
            && (self.backlog.needs_listing()
                || self.doubtful().next().is_some()
                || self.watched.values().any(is_due))
    }

    fn read_queue(&mut self, replies: &mut Vec<Reply>) {
        let mut clusters: BTreeSet<_> = self.watched.values().map(|w| w.cluster.clone()).collect();
        let target = self.target();
        clusters.insert(target.clone());
        for cluster in clusters {
            let listing = self.cluster.listing(cluster.as_deref());
            self.times.last_listing = listing.answered;
            if cluster == target {
                for (batch, number) in self.backlog.find(&self.cluster.run, &listing) {
                    self.watch(&batch, &JobId { number, cluster: None }, |_| true, replies);
                }
                self.withdraw_cancelled(replies);
            }
            match listing {
                Listing { jobs: Ok(jobs), asked, .. } => {
                    self.compare(&cluster, &jobs, asked, replies)
                }
                Listing { jobs: Err(why), .. } => self.notice(
                    format!("does not answer, so its jobs are taken to go on: {why}"),
                    replies,
                ),
            }
        }
    }

    /// Takes in what a cluster's queue held at the time `asked`.
    fn compare(
        &mut self,
        cluster: &Option<String>,
        jobs: &HashMap<String, Listed>,
        asked: f64,
        replies: &mut Vec<Reply>,
    ) {
        let (mut gone, mut hopeless, system) = (Vec::new(), Vec::new(), self.cluster.system());
        let is_open = |watch: &Watch| watch.cluster == *cluster && watch.job_ended.is_none();
        let is_unexplained = |watch: &&Watch| {
            let waits = |job: &Listed| system.state(&job.state) == JobState::Pending;
            let job = jobs.get(&system.id(&watch.job)).filter(|_| watch.seen.started.is_none());
            is_open(watch) && job.is_some_and(|job| waits(job) && job.reason.is_empty())
        };
        self.diagnoses.update(system, self.watched.values().filter(is_unexplained));
        for (id, watch) in self.watched.iter_mut().filter(|(_, watch)| is_open(watch)) {
            match jobs.get(&system.id(&watch.job)).filter(|job| watch.is(job)) {
                None if watch.since <= asked => gone.push(watch),
                None => {}
                Some(job) if system.state(&job.state).is_final() => {
                    watch.job_ended = Some((job.state.clone(), now()))
                }
                Some(job) => {
                    let waits = system.state(&job.state) == JobState::Pending
                        && watch.seen.started.is_none();
                    let listed = Some(job.reason.as_str()).filter(|reason| !reason.is_empty());
                    let reason = listed.or(self.diagnoses.of(&watch.job)).filter(|_| waits);
                    if reason != watch.pending.as_ref().map(|(reason, _)| reason.as_str()) {
                        watch.pending = reason.map(|reason| (reason.to_owned(), asked));
                        let reason = reason.map(String::from);
                        replies.push(Reply::About(*id, Report::Pending { reason }));
                    }
                    if let Some(reason) = watch.lasting_obstacle(&self.cluster, asked) {
                        hopeless.push((
                            *id,
                            format!("{} will never start it: {reason}", system.names().system),
                        ));
                        self.to_cancel
                            .entry(cluster.clone())
                            .or_default()
                            .insert(watch.job.clone());
                    }
                }
            }
        }
        let ids: Vec<String> = gone.iter().map(|watch| system.id(&watch.job)).collect();
        let states = system.accounted(cluster.as_deref(), &ids);
        for (watch, id) in gone.into_iter().zip(&ids) {
            let missed = asked - *watch.missed.get_or_insert(asked);
            let is_overdue = self.cluster.config.accounting_delay.is_none_or(|most| missed >= most);
            let state = states.get(id).cloned().or(is_overdue.then(String::new));
            watch.job_ended = state.map(|state| (state, now()));
        }
        for (id, reason) in hopeless {
            self.cluster.place.settle(id);
            self.backlog.freed(1);
            self.end(id, Outcome::of(Verdict::Failed, reason), replies);
        }
    }
}

impl Executor for Queue {
    fn handle(&mut self, request: Request, replies: &mut Vec<Reply>) {
        match request {
            Request::Start(orders) => self.start(orders, replies),
            Request::Open(ids, peers) => self.cluster.place.open_gates(&ids, &peers),
            Request::Drain(pilots) => self.drain(pilots, replies),
            Request::Adopt(ids) => self.adopt(&ids, replies),
            Request::Cancel(ids) => self.cancel(ids, replies),
        }
    }

    fn poll(&mut self, replies: &mut Vec<Reply>) -> Duration {
        self.send_cancellations();
        // A long run, or one with many records, spares the file system.
        let gap = ((now() - self.times.born) / 300.0).clamp(0.1, 2.0);
        let started = now();
        if !(0.0..LONGEST_SILENCE).contains(&(self.times.next_records - started)) {
            self.read_records(replies);
            self.conclude(replies);
            self.guests.look(&self.cluster.place, |id| self.watched.contains_key(&id), replies);
            let rest = gap.max(10.0 * (now() - started)).min(BETWEEN_CALLS);
            self.read_accounts(5.0 * gap);
            self.conclude(replies);
            if self.is_listing_due() {
                self.read_queue(replies);
                self.conclude(replies);
            }
            self.send_cancellations();
            self.times.next_records = now() + rest;
        }
        if self.submit_next(replies) {
            return Duration::ZERO;
        }
        self.explain_backlog(replies);
        Duration::from_secs_f64((self.times.next_records - now()).clamp(0.0, BETWEEN_CALLS))
    }
}
