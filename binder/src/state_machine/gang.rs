//! Gangs: tasks that start together, and finish, fail and are up to date only as a whole.
//!
//! One attempt of each member makes a *round*. Its commands wait at a barrier until all have
//! arrived. If one ends without success the others are stopped, and the round is judged once all
//! have ended, since the first to fail has often only lost its peer.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ecost_record::{TaskState, Verdict};

use super::{Action, Attempt, Phase, StateMachine};
use crate::attempt::{AttemptId, Barrier, Extras, Grant, Outcome, Variables};
use crate::batch::limits::Limits;
use crate::stamp::Stamp;
use crate::work::{Assignment, Endpoint, TaskSpec};

/// The seconds that a job is taken to wait in a queue of which nothing is known.
pub(crate) const UNKNOWN_LEAD: f64 = 300.0;
/// The least by which a job's patience exceeds its lead, since a peer's bound may fail.
pub(crate) const SLACK: f64 = 60.0;
/// The patience of a job in a reservation, whose peers wait only for a pass of their scheduler.
pub(crate) const RESERVED_PATIENCE: f64 = 180.0;
/// The patience of a member that has no job of its own, and so keeps nobody else waiting.
const UNQUEUED_PATIENCE: f64 = 7.0 * 86400.0;
/// The share of the longest job that may be spent at the barrier, even if the request leaves none.
const LEAST_SHARE: f64 = 0.1;
/// How many rounds may follow one that a member gave up, and by what factor its patience grows.
const RETRIES_FOR_LATENESS: u32 = 5;
const GROWTH: f64 = 3.0;

#[derive(Clone, Debug, Default)]
pub(crate) struct Gang {
    pub name: String,
    /// In the workflow's order.
    pub members: Vec<usize>,
    /// The same, with those that write a stream before those that read it.
    launch_order: Vec<usize>,
    /// The attempts under way, in the order of their launch.
    pub round: Vec<AttemptId>,
    /// How many rounds a member has given up at the barrier.
    pub timeouts: u32,
    /// Whether an earlier session began the round, whose lease then sees to the barrier.
    is_inherited: bool,
    least_patience: f64,
}

/// An attempt's part in a round.
#[derive(Clone, Debug, Default)]
pub(crate) struct Part {
    pub has_arrived: bool,
    /// The reservation that was made for it.
    pub reservation: Option<String>,
    /// When the reservations of its round begin, in seconds since 1970.
    pub booked: Option<f64>,
    /// Whether it is for a rented site, and has not been sent.
    pub awaits_instance: bool,
    /// Whether it ended without success before it was told to stop.
    ended_itself: bool,
    /// Its outputs, once they are in place.
    outputs: Option<BTreeMap<String, Stamp>>,
}

/// The gangs of tasks that have this `order`, parents first.
pub(super) fn gangs(tasks: &[TaskSpec], order: &[usize]) -> Vec<Gang> {
    let mut by_name: BTreeMap<&String, Vec<usize>> = BTreeMap::new();
    for &task in order {
        tasks[task].together.iter().for_each(|name| by_name.entry(name).or_default().push(task));
    }
    let gang = |(name, launch_order): (&String, Vec<usize>)| {
        let mut members = launch_order.clone();
        members.sort_unstable();
        Gang { name: name.clone(), members, launch_order, ..Gang::default() }
    };
    by_name.into_iter().map(gang).collect()
}

/// What these jobs need more of than a partition has, if that is certain.
fn excess(limits: &Limits, jobs: &[&Assignment]) -> Option<&'static str> {
    let nodes = u64::from(limits.nodes?);
    let exceeds = |each: Option<u64>, need: fn(&Assignment) -> u64| {
        let Some(each) = each else { return false };
        let on_nodes = || jobs.iter().flat_map(|job| job.sites.iter().map(|_| need(job)));
        // No two parts that each take more than half a node can share one.
        on_nodes().fold(0, u64::saturating_add) > each.saturating_mul(nodes)
            || on_nodes().filter(|part| *part > each / 2).count() as u64 > nodes
    };
    [
        ("cores", exceeds(limits.cores.map(u64::from), |job| job.cores.into())),
        ("memory", exceeds(limits.bytes, |job| job.forecast.least_bytes.unwrap_or(0))),
        ("GPUs", exceeds(limits.gpus.map(u64::from), |job| job.extras.gpus.into())),
    ]
    .into_iter()
    .find_map(|(what, is_short)| is_short.then_some(what))
}

impl StateMachine<'_> {
    pub(crate) fn gang_of(&self, id: AttemptId) -> Option<usize> {
        self.nodes[self.attempts[&id].assignment.task].gang
    }

    pub(super) fn round(&self, gang: usize) -> impl Iterator<Item = &Attempt> + Clone {
        self.gangs[gang].round.iter().map(|id| &self.attempts[id])
    }

    fn endpoint_of(&self, assignment: &Assignment) -> &Endpoint {
        &self.sites[assignment.sites[0]].endpoint
    }

    /// A queue among those of `jobs` that cannot run its share of them at once, and what it lacks.
    pub(crate) fn overfull(&self, jobs: &[&Assignment]) -> Option<(usize, &'static str)> {
        let mut by_queue: HashMap<&Endpoint, Vec<&Assignment>> = HashMap::new();
        for job in jobs.iter().filter(|job| self.is_batch(job.sites[0])) {
            by_queue.entry(self.endpoint_of(job)).or_default().push(job);
        }
        let lack = |jobs: Vec<&Assignment>| {
            let site = jobs[0].sites[0];
            Some((site, excess(&self.loads[site].limits, &jobs)?))
        };
        by_queue.into_values().filter_map(lack).min()
    }

    /// Marks all the members up to date, or none, once all their parents have finished.
    pub(super) fn try_skip_gang(&mut self, gang: usize) -> bool {
        let members = &self.gangs[gang].members;
        let is_due = |task: &usize| self.nodes[*task].unfinished_parents == 0;
        let has_prior = |task: &usize| self.nodes[*task].prior.is_some();
        if !members.iter().all(is_due) || !members.iter().any(has_prior) {
            return false;
        }
        // A reader's fingerprint has what its peer wrote, so the results are first taken to hold.
        let members = members.clone();
        members.iter().for_each(|task| self.nodes[*task].done = self.nodes[*task].prior.take());
        let unchanged = members.iter().all(|task| {
            let prior = self.nodes[*task].done.as_ref();
            prior.is_some_and(|prior| prior.fingerprint == self.fingerprint(*task))
        });
        for task in members {
            match unchanged {
                true => self.set_final_state(task, TaskState::UpToDate),
                false => self.nodes[task].done = None,
            }
        }
        unchanged
    }

    /// The members' places, if nothing but room keeps them from starting.
    fn ready_places(&self, gang: usize, now: f64) -> Option<Vec<&Assignment>> {
        let place = |task: &usize| {
            let node = &self.nodes[*task];
            let (assignment, _) = node.assignments.first()?;
            let is_ready = node.live.is_empty()
                && node.final_state.is_none()
                && self.is_up(assignment)
                && !self.awaits_slot(assignment)
                && node.unfinished_parents == 0
                && node.prior.is_none()
                && node.tries.back_off.is_none()
                && assignment.not_before <= now
                && (!self.tasks[*task].sized_late || node.sizing == Some(true));
            is_ready.then_some(assignment)
        };
        self.gangs[gang].members.iter().map(place).collect()
    }

    /// Puts a gang that is ready in line at all its sites, which then keep their room for it.
    pub(super) fn offer_gang(&mut self, gang: usize, now: f64) {
        let places = self.ready_places(gang, now).into_iter().flatten();
        let entries = |place: &Assignment| {
            let entry = (super::dispatch::key(place.start), place.task, 0);
            place.sites.clone().into_iter().map(move |site| (site, entry))
        };
        for (site, entry) in places.flat_map(entries).collect::<Vec<_>>() {
            self.loads[site].ready.insert(entry);
        }
    }

    /// Starts a round if the gang is ready and has room. Says whether it is ready and must wait.
    pub(super) fn launch_gang(&mut self, gang: usize, now: f64) -> bool {
        let Some(places) = self.ready_places(gang, now) else { return false };
        if !self.has_room(gang, &places) {
            return true;
        }
        for task in self.gangs[gang].launch_order.clone() {
            let writers =
                self.tasks[task].parents.iter().filter(|it| self.nodes[**it].done.is_none());
            self.launch(task, 0, writers.filter_map(|it| self.usable(*it)).collect(), now);
        }
        self.actions.push(Action::Gather(gang));
        false
    }

    fn has_room(&self, gang: usize, places: &[&Assignment]) -> bool {
        let mut shares: BTreeMap<usize, (Grant, Extras)> = BTreeMap::new();
        for (place, site) in places.iter().flat_map(|it| it.sites.iter().map(move |s| (it, s))) {
            let ((sum, extras), grant) = (shares.entry(*site).or_default(), self.grant(place));
            sum.cores = sum.cores.saturating_add(grant.cores);
            sum.bytes = Some(sum.bytes.unwrap_or(0).saturating_add(grant.bytes.unwrap_or(0)));
            extras.gpus = extras.gpus.saturating_add(place.extras.gpus);
            extras.disk = extras.disk.saturating_add(place.extras.disk);
        }
        let has_devices =
            |place: &&Assignment| self.free_devices(place).len() >= self.devices_wanted(place);
        shares.iter().all(|(site, (grant, extras))| self.fits(*site, grant, extras, false))
            && places.iter().all(has_devices)
            && !self.would_deadlock(gang, places, &shares)
    }

    /// Gangs that a queue cannot hold at once might each get half, so one waits for the other.
    fn would_deadlock(
        &self,
        gang: usize,
        places: &[&Assignment],
        shares: &BTreeMap<usize, (Grant, Extras)>,
    ) -> bool {
        let is_rival = |other: &Assignment| {
            let is_same = |own: &&Assignment| self.endpoint_of(own) == self.endpoint_of(other);
            self.is_batch(other.sites[0]) && places.iter().any(is_same)
        };
        let (mut rivals, mut was_late) = (Vec::new(), self.gangs[gang].timeouts > 0);
        for other in &self.under_way {
            let jobs = self.round(*other).filter(|attempt| attempt.outcome.is_none());
            for attempt in jobs.filter(|attempt| is_rival(&attempt.assignment)) {
                was_late |= self.gangs[*other].timeouts > 0;
                rivals.push(&attempt.assignment);
            }
        }
        let is_crowded = |(site, (grant, _)): (&usize, &(Grant, Extras))| {
            let there = rivals.iter().filter(|rival| rival.sites.contains(site));
            let taken = there.fold(0, |sum: u32, rival| sum.saturating_add(rival.cores.max(1)));
            taken > 0 && taken.saturating_add(grant.cores) > self.sites[*site].cores.unwrap_or(0)
        };
        // After a timeout, the queue may have a limit that nobody has stated.
        !rivals.is_empty()
            && (was_late
                || shares.iter().any(is_crowded)
                || self.overfull(&[&rivals[..], places].concat()).is_some())
    }

    /// Adds an attempt to its gang's round, if it has a gang.
    pub(super) fn enlist(&mut self, id: AttemptId) {
        if let Some(gang) = self.gang_of(id) {
            self.gangs[gang].round.push(id);
            self.gangs[gang].is_inherited = id.0 != self.last_id.0;
            self.under_way.insert(gang);
        }
    }

    /// How an attempt waits for the rest of its gang.
    pub(crate) fn barrier(&self, id: AttemptId) -> Option<Barrier> {
        let (gang, attempt) = (&self.gangs[self.gang_of(id)?], &self.attempts[&id]);
        let (name, round) = (gang.name.clone(), *gang.round.first()?);
        if !self.has_own_job(&attempt.assignment) {
            return Some(Barrier { name, round, patience: UNQUEUED_PATIENCE, padding: 0.0 });
        }
        let wanted = match attempt.assignment.lead {
            _ if attempt.part.reservation.is_some() => RESERVED_PATIENCE,
            Some(lead) => lead + SLACK.max(lead / 4.0),
            None => 2.0 * UNKNOWN_LEAD,
        };
        let rentals = self
            .round(self.gang_of(id)?)
            .filter_map(|it| self.sites[it.assignment.sites[0]].rental.as_ref());
        let wanted = wanted + 3.0 * rentals.map(|rental| rental.billing.boot).fold(0.0, f64::max);
        let (wanted, (longest, _)) =
            (wanted.max(gang.least_patience), self.ceiling(attempt.assignment.sites[0]));
        // A job without a limit gets the partition's, of which the command may need any part.
        let room = attempt.grant.seconds.map_or(longest / 2.0, |own| (longest - own).max(0.0));
        let patience = wanted.min(room.max(LEAST_SHARE * longest));
        Some(Barrier { name, round, patience, padding: patience.min(room) })
    }

    /// An attempt is at the barrier, or has said so again.
    pub(super) fn arrived(&mut self, id: AttemptId, host: String) {
        let attempt = self.attempt(id);
        (attempt.host, attempt.part.has_arrived) = (Some(host), true);
        let gang = self.gang_of(id).filter(|gang| self.peers(*gang).is_some());
        self.actions.extend(gang.map(Action::Open));
    }

    /// What tells the members where the others are, if all have arrived and none has failed.
    pub(crate) fn peers(&self, gang: usize) -> Option<Variables> {
        let peer = |attempt: &Attempt| {
            let is_there = attempt.part.has_arrived && attempt.phase != Phase::Aborting;
            let host = attempt.host.clone().filter(|_| is_there)?;
            Some((self.tasks[attempt.assignment.task].id.clone(), host))
        };
        let mut round = Vec::from_iter(self.round(gang));
        round.sort_by_key(|attempt| attempt.assignment.task);
        let peers: Vec<_> = round.into_iter().map(peer).collect::<Option<_>>()?;
        let hosts = Vec::from_iter(peers.iter().map(|(_, host)| host.as_str())).join(",");
        let is_ours = !peers.is_empty() && !self.gangs[gang].is_inherited;
        let by_name = serde_json::json!(BTreeMap::from_iter(peers)).to_string();
        let variables = [("ECOST_PEER_HOSTS".into(), hosts), ("ECOST_PEERS".into(), by_name)];
        is_ours.then(|| variables.into())
    }

    /// Whether an attempt has neither ended nor been given up.
    pub(crate) fn is_wanted(&self, id: AttemptId) -> bool {
        self.attempts[&id].phase == Phase::Live
    }

    /// Whether an attempt is a member's, and waits at the barrier.
    pub(crate) fn is_at_barrier(&self, id: AttemptId) -> bool {
        let attempt = &self.attempts[&id];
        attempt.part.has_arrived && attempt.start.is_none()
    }

    /// Collects the outputs of a round once all its members have succeeded.
    pub(super) fn release_round(&mut self, gang: usize) {
        let is_due = |it: &Attempt| it.phase == Phase::Held && it.part.outputs.is_none();
        if self.round(gang).all(is_due) {
            for id in self.gangs[gang].round.clone() {
                self.attempt(id).phase = Phase::Collecting;
                self.actions.push(Action::Collect(id));
            }
        }
    }

    /// A member's outputs are in place. With the last, all the members have finished.
    pub(super) fn collected_part(
        &mut self,
        gang: usize,
        id: AttemptId,
        outputs: BTreeMap<String, Stamp>,
    ) {
        let attempt = self.attempt(id);
        (attempt.phase, attempt.part.outputs) = (Phase::Held, Some(outputs));
        if self.round(gang).any(|attempt| attempt.phase == Phase::Aborting) {
            self.abort(id);
        } else if self.round(gang).all(|attempt| attempt.part.outputs.is_some()) {
            for id in self.disband(gang) {
                let outputs = self.attempt(id).part.outputs.take().unwrap_or_default();
                self.finish(id, outputs);
            }
        }
    }

    fn disband(&mut self, gang: usize) -> Vec<AttemptId> {
        self.under_way.remove(&gang);
        self.actions.push(Action::Disband(gang));
        std::mem::take(&mut self.gangs[gang].round)
    }

    /// A member has ended by itself without success, so the others are stopped.
    pub(super) fn break_round(&mut self, gang: usize, id: AttemptId) {
        let attempt = self.attempt(id);
        (attempt.phase, attempt.part.ended_itself) = (Phase::Held, true);
        self.gangs[gang].round.clone().into_iter().for_each(|id| self.abort(id));
    }

    /// How well the end of a member explains that of its round.
    fn blame(attempt: &Attempt) -> u8 {
        let Some(outcome) = &attempt.outcome else { return 0 };
        match outcome.verdict {
            Verdict::Lost | Verdict::OutOfMemory | Verdict::OutOfTime => 3,
            _ if outcome.gave_up_waiting() => 3,
            Verdict::Failed => 2,
            _ => attempt.part.ended_itself.into(),
        }
    }

    /// Once every member of a broken round has ended: tries the gang again, or fails it.
    pub(super) fn judge_round(&mut self, gang: usize) {
        let has_ended = |it: &Attempt| it.phase == Phase::Aborting && it.outcome.is_some();
        if !self.round(gang).all(has_ended) {
            return;
        }
        let round = self.disband(gang);
        for &id in &round {
            if self.gangs[gang].is_inherited && self.attempts[&id].start.is_none() {
                let reason = "its controller died before the others were in place";
                self.attempt(id).outcome = Some(Outcome::of(Verdict::Withdrawn, reason));
            }
            self.retire(id);
            self.actions.push(Action::Close(id));
        }
        let most = round.iter().map(|id| Self::blame(&self.attempts[id])).max().unwrap_or(0).max(1);
        let (culprits, others): (Vec<_>, Vec<_>) =
            round.iter().partition(|id| Self::blame(&self.attempts[*id]) == most);
        let gave_up = |id: &AttemptId| {
            let outcome = self.attempts[id].outcome.as_ref().filter(|it| it.gave_up_waiting())?;
            Some((*id, outcome.waited?, outcome.reason.clone()?))
        };
        let (late, mut objections) = (culprits.iter().find_map(gave_up), Vec::new());
        if let Some((id, waited, reason)) = late {
            let gang = &mut self.gangs[gang];
            gang.timeouts += 1;
            gang.least_patience = gang.least_patience.max(GROWTH * waited);
            let reason = format!("{reason}, {} times in all", gang.timeouts);
            objections.extend((gang.timeouts > RETRIES_FOR_LATENESS).then_some((id, reason)));
        }
        objections
            .extend(culprits.into_iter().filter_map(|id| Some((id, self.objection_to_retry(id)?))));
        let reason = format!("another task of `{}` did not finish", self.gangs[gang].name);
        for id in others {
            let attempt = &self.attempts[&id];
            match attempt.start {
                _ if Self::blame(attempt) > 0 => {}
                Some(_) => self.rejudge(id, Verdict::Cancelled, &reason),
                None => self.rejudge(id, Verdict::Withdrawn, &reason),
            }
        }
        round.iter().for_each(|id| self.hand_over(*id, objections.is_empty()));
        for (id, reason) in objections {
            self.fail(self.attempts[&id].assignment.task, reason);
        }
        round.iter().for_each(|id| self.reopen(self.attempts[id].assignment.task));
    }

    /// Takes over the round of an earlier session, if it has an attempt for each member and all
    /// still hold.
    pub(crate) fn adopt_round(&mut self, gang: usize, round: Vec<(AttemptId, Attempt)>) -> bool {
        let tasks = round.iter().map(|(_, attempt)| &attempt.assignment.task);
        let is_sound = BTreeSet::from_iter(tasks).into_iter().eq(&self.gangs[gang].members)
            && round.iter().all(|(id, attempt)| self.is_sound(*id, attempt));
        is_sound && round.into_iter().all(|(id, attempt)| self.adopt(id, attempt))
    }
}
