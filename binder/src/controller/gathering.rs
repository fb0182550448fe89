//! Bringing the members of a gang to their barrier at about one time, and opening it.
//!
//! A member with a job of its own gets a reservation, or else is submitted as long before the common
//! start as its queue may take: its *lead*. One on a rented site is sent when it has an instance,
//! which boots only once its peers are about to come. The others are sent at once, and wait.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::thread::JoinHandle;

use ecost_record::Verdict;
use ecost_units::Seconds;

use super::Controller;
use crate::attempt::{AttemptId, now};
use crate::batch::reserver::{Denial, Need};
use crate::connection::Message;
use crate::lease::negotiation::{NOTICE, Negotiation, Reservation, Wish};
use crate::lease::{Fate, Kind, Lease, Placeholders};
use crate::state_machine::gang::{RESERVED_PATIENCE, SLACK, UNKNOWN_LEAD};
use crate::work::Endpoint;

/// The seconds between two tries for an earlier start grow with the wait, from the first to the second.
const BETWEEN_TRIES: (f64, f64) = (2.0, 60.0);
/// What is reserved for a job that has no time limit, in seconds.
const WITHOUT_LIMIT: f64 = 86400.0;
/// No placeholder outlasts this many seconds in a queue and at the barrier.
const LONGEST_GATHERING: f64 = 30.0 * 86400.0;

#[derive(Default)]
pub(super) struct Gatherings {
    by_gang: BTreeMap<usize, Gathering>,
    /// Where this user may make no reservation.
    pub forbidden: HashSet<Endpoint>,
    /// The tasks that got through their queue at once in their last round.
    quick: HashSet<usize>,
}

/// One round, until all its commands have started. Times are in seconds since 1970.
struct Gathering {
    members: Vec<Member>,
    lease: Lease,
    began: f64,
    talks: Talks,
    /// The start that has been booked.
    start: Option<f64>,
}

struct Member {
    id: AttemptId,
    /// Absent if it waits in no queue.
    lead: Option<f64>,
    is_wished: bool,
    sent: Option<f64>,
    has_arrived: bool,
    reservation: Option<Reservation>,
}

enum Talks {
    Going(JoinHandle<Negotiation>),
    /// Until this time.
    Paused(Box<Negotiation>, f64),
    Over,
}

impl Gathering {
    /// The first time by which the members without a reservation should all be in place.
    fn earliest(&self, now: f64) -> f64 {
        let coming = self.members.iter().filter(|it| !it.is_wished && !it.has_arrived);
        coming.filter_map(|it| Some(it.sent.unwrap_or(now) + it.lead?)).fold(now, f64::max)
    }

    fn resume_talks(&mut self, mut negotiation: Negotiation, now: f64) {
        let earliest = self.earliest(now);
        self.talks = Talks::Going(std::thread::spawn(move || {
            negotiation.improve(earliest);
            negotiation
        }));
    }

    /// The members to send now. After a timeout, those that `is_quick` go when the rest are there.
    fn due(&self, now: f64, is_quick: impl Fn(AttemptId) -> bool) -> Vec<usize> {
        let is_undecided = self.start.is_none() && !matches!(self.talks, Talks::Over);
        let start = self.start.unwrap_or_else(|| self.earliest(now));
        let is_slow = |it: &Member| it.lead.is_some() && !it.has_arrived && !is_quick(it.id);
        let is_due = |member: &Member| match member.lead {
            None => true,
            Some(_) if member.is_wished => member.reservation.is_some(),
            Some(_) if is_undecided => false,
            Some(_) if is_quick(member.id) => !self.members.iter().any(is_slow),
            Some(lead) => now + lead >= start,
        };
        let unsent = self.members.iter().enumerate().filter(|(_, member)| member.sent.is_none());
        unsent.filter(|(_, member)| is_due(member)).map(|(index, _)| index).collect()
    }
}

impl Drop for Gathering {
    fn drop(&mut self) {
        let reservations = Vec::from_iter(self.members.iter_mut().map(|it| it.reservation.take()));
        let talks = std::mem::replace(&mut self.talks, Talks::Over);
        // Their release may take a while.
        std::thread::spawn(move || drop((reservations, talks)));
    }
}

impl Controller<'_> {
    /// Begins a round that the state machine has made.
    pub(super) fn gather(&mut self, gang: usize) {
        let round = self.fsm.gangs[gang].round.clone();
        let lease = match self.lease_round(&round) {
            Ok(lease) => lease,
            Err((verdict, reason)) => {
                return round
                    .iter()
                    .for_each(|id| self.end_unstarted(*id, verdict, reason.clone()));
            }
        };
        let (mut negotiation, mut members) = (Negotiation::new(&self.leases), Vec::new());
        for (key, id) in round.into_iter().enumerate() {
            let (attempt, endpoint) = (&self.fsm.attempts[&id], self.orders().endpoint(id).clone());
            let (assignment, grant) = (&attempt.assignment, attempt.grant);
            let is_queued = self.fsm.has_own_job(assignment) && self.fsm.reservation(id).is_none();
            let lead = is_queued.then(|| assignment.lead.unwrap_or(UNKNOWN_LEAD));
            // A reservation that has not brought the members together would not do so again.
            let is_wished = is_queued
                && self.fsm.gangs[gang].timeouts == 0
                && endpoint.reserver().is_some()
                && !self.gatherings.forbidden.contains(&endpoint);
            if let Some(lead) = lead.filter(|_| is_wished) {
                let (longest, _) = self.fsm.ceiling(assignment.sites[0]);
                let padded = grant.seconds.map_or(WITHOUT_LIMIT, |it| it + RESERVED_PATIENCE);
                let (nodes, cores, extras) =
                    (grant.nodes, Some(grant.cores), assignment.extras.clone());
                let need = Need { nodes, cores, bytes: grant.bytes, extras };
                let (host, seconds) =
                    (&self.connections[&endpoint].host, padded.min(longest) + SLACK);
                negotiation.add(host, Wish { key, endpoint, need, seconds, lead });
            }
            let is_rented = self.orders().endpoint(id).access.is_rented();
            self.fsm.attempts.entry(id).and_modify(|it| it.part.awaits_instance = is_rented);
            members.push(Member {
                id,
                lead,
                is_wished,
                sent: None,
                has_arrived: false,
                reservation: None,
            });
        }
        let mut gathering =
            Gathering { members, lease, began: now(), talks: Talks::Over, start: None };
        if gathering.members.iter().any(|member| member.is_wished) {
            gathering.resume_talks(negotiation, now());
        }
        self.gatherings.by_gang.insert(gang, gathering);
        self.tend_gathering(gang);
    }

    /// Reaches the members' hosts, and makes sure that none is left waiting after a crash.
    fn lease_round(&mut self, round: &[AttemptId]) -> Result<Lease, (Verdict, String)> {
        let mut all = Vec::new();
        // An instance has a lease of its own.
        for (endpoint, ids) in
            self.by_endpoint(round).into_iter().filter(|it| !it.0.access.is_rented())
        {
            if let Err(error) = self.connect(&endpoint) {
                self.give_up(&endpoint, &error.to_string());
                return Err((Verdict::Withdrawn, error.cause().to_owned()));
            }
            all.push(Placeholders::on(&self.connections[&endpoint].host, ids));
        }
        let kind = Kind::Placeholders(all, Fate::Cancelled);
        self.leases
            .take(kind, now() + LONGEST_GATHERING)
            .map_err(|it| (Verdict::Failed, it.to_string()))
    }

    fn by_endpoint(&self, ids: &[AttemptId]) -> HashMap<Endpoint, Vec<AttemptId>> {
        let mut all: HashMap<Endpoint, Vec<AttemptId>> = HashMap::new();
        ids.iter()
            .for_each(|id| all.entry(self.orders().endpoint(*id).clone()).or_default().push(*id));
        all
    }

    pub(super) fn tend_gatherings(&mut self) {
        for gang in Vec::from_iter(self.gatherings.by_gang.keys().copied()) {
            self.tend_gathering(gang);
        }
    }

    fn tend_gathering(&mut self, gang: usize) {
        let Some(mut gathering) = self.gatherings.by_gang.remove(&gang) else { return };
        if gathering.members.iter().all(|member| self.fsm.attempts[&member.id].start.is_some()) {
            return self.leases.forget(&gathering.lease.name);
        }
        let now = now();
        self.note_arrivals(&mut gathering, now);
        let mut due = Vec::new();
        if gathering.members.iter().all(|member| self.fsm.is_wanted(member.id)) {
            self.negotiate(gang, &mut gathering, now);
            let is_quick = |id| {
                let task = self.fsm.attempts[&id].assignment.task;
                self.fsm.gangs[gang].timeouts > 0 && self.gatherings.quick.contains(&task)
            };
            due = gathering.due(now, is_quick);
            due.retain(|index| !self.fsm.is_held_back(gathering.members[*index].id, now));
        }
        let mut ids = Vec::new();
        for index in due {
            let member = &mut gathering.members[index];
            let reservation = member.reservation.as_ref().map(|it| it.name.clone());
            self.fsm.attempts.entry(member.id).and_modify(|attempt| {
                (attempt.submitted, attempt.part.reservation) = (now, reservation);
                attempt.part.awaits_instance = false;
                self.gatherings.quick.remove(&attempt.assignment.task);
            });
            member.sent = Some(now);
            ids.push(member.id);
        }
        let is_stranded = |id: &AttemptId| {
            let attempt = &self.fsm.attempts[id];
            let is_over = self.halt.is_some() || self.fsm.loads[attempt.assignment.sites[0]].down;
            attempt.part.awaits_instance && is_over && self.fsm.is_wanted(*id)
        };
        let stranded = gathering.members.iter().map(|member| member.id).find(is_stranded);
        self.gatherings.by_gang.insert(gang, gathering);
        if let Some(id) = stranded {
            self.cancel_unsent(id);
        }
        if !ids.is_empty() {
            self.due.changed = true;
            let launches = ids.into_iter().filter_map(|id| self.prepare(id)).collect();
            self.start(launches);
        }
    }

    /// A job that runs holds its cores itself, and one that is overdue is better off in the queue.
    fn note_arrivals(&mut self, gathering: &mut Gathering, now: f64) {
        let is_overdue = gathering.start.is_some_and(|start| now > start + RESERVED_PATIENCE);
        for member in &mut gathering.members {
            let attempt = &self.fsm.attempts[&member.id];
            let is_new = !std::mem::replace(&mut member.has_arrived, attempt.part.has_arrived);
            if member.has_arrived && is_new && member.sent.is_some_and(|sent| now < sent + SLACK) {
                self.gatherings.quick.insert(attempt.assignment.task);
            }
            let is_spent = member.has_arrived || is_overdue && member.sent.is_some();
            member
                .reservation
                .take_if(|_| is_spent)
                .into_iter()
                .for_each(Reservation::release_soon);
        }
    }

    /// Takes in what a pass of the negotiation has found, and starts the next when that is due.
    fn negotiate(&mut self, gang: usize, gathering: &mut Gathering, now: f64) {
        let (mut negotiation, next) = match std::mem::replace(&mut gathering.talks, Talks::Over) {
            Talks::Going(pass) if pass.is_finished() => {
                let mut negotiation =
                    pass.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                self.note_answers(gang, gathering, &mut negotiation);
                let pause = ((now - gathering.began) / 4.0).clamp(BETWEEN_TRIES.0, BETWEEN_TRIES.1);
                (Box::new(negotiation), now + pause)
            }
            Talks::Paused(negotiation, next) => (negotiation, next),
            other => return gathering.talks = other,
        };
        if let Some(booking) = negotiation.booking.take_if(|booking| booking.start <= now + NOTICE)
        {
            for (key, reservation) in booking.reservations {
                gathering.members[key].reservation = Some(reservation);
            }
        } else if negotiation.booking.is_some() && now < next {
            gathering.talks = Talks::Paused(negotiation, next);
        } else if negotiation.booking.is_some() {
            gathering.resume_talks(*negotiation, now);
        }
    }

    fn note_answers(&mut self, gang: usize, gathering: &mut Gathering, talks: &mut Negotiation) {
        for (wish, denial) in std::mem::take(&mut talks.denied) {
            gathering.members[wish.key].is_wished = false;
            let place =
                self.fsm.label(&self.fsm.attempts[&gathering.members[wish.key].id].assignment);
            self.note_denial(&place, wish.endpoint, denial);
        }
        let start = talks.booking.as_ref().map(|booking| booking.start);
        if let Some(start) = start.filter(|_| start != gathering.start) {
            let (name, wait) = (&self.fsm.gangs[gang].name, (start - now()).round());
            let when = if wait > 0.0 { format!("in {}", Seconds(wait)) } else { "now".into() };
            self.observer.notice(&format!("note: reserved cores for `{name}`, to start {when}"));
            self.due.changed = true;
        }
        gathering.start = start;
        for member in &gathering.members {
            self.fsm.attempts.entry(member.id).and_modify(|attempt| attempt.part.booked = start);
        }
    }

    /// Says why `what` goes through the queue, unless that is the usual reason and has been said.
    pub(super) fn note_denial(&mut self, what: &str, endpoint: Endpoint, denial: Denial) {
        let why = match denial {
            Denial::Forbidden if !self.gatherings.forbidden.insert(endpoint) => return,
            Denial::Forbidden => "you may not make one there".to_owned(),
            Denial::Busy => "no time suits all".to_owned(),
            Denial::Unfit(why) | Denial::Unanswered(why) => why,
        };
        self.observer.notice(&format!(
            "note: no reservation for {what} ({why}), so it is queued ahead of time"
        ));
    }

    /// Lets the commands of a round start. From here on, a crash starts them too.
    pub(super) fn open_barrier(&mut self, gang: usize) {
        let (Some(peers), Some(gathering)) =
            (self.fsm.peers(gang), self.gatherings.by_gang.get_mut(&gang))
        else {
            return;
        };
        if let Kind::Placeholders(_, fate) = &mut gathering.lease.kind {
            *fate = Fate::Started(peers.clone());
        }
        self.leases.confirm(&mut gathering.lease);
        for (endpoint, ids) in self.by_endpoint(&self.fsm.gangs[gang].round) {
            self.connections[&endpoint].send(Message::Open(ids, peers.clone()));
        }
    }

    /// Ends a member that has not been sent, and says whether it is one.
    pub(super) fn cancel_unsent(&mut self, id: AttemptId) -> bool {
        let is_unsent = self.fsm.gang_of(id).is_some() && !self.past.attempts.contains_key(&id);
        if is_unsent {
            let members = self.gatherings.by_gang.values_mut().flat_map(|it| &mut it.members);
            members.filter(|member| member.id == id).for_each(|it| it.sent = Some(now()));
            self.end_unstarted(id, Verdict::Withdrawn, "it never started".into());
        }
        is_unsent
    }

    /// Lets go of what was held for a round that is over.
    pub(super) fn disband(&mut self, gang: usize) {
        let Some(gathering) = self.gatherings.by_gang.remove(&gang) else { return };
        self.leases.forget(&gathering.lease.name);
        let late = gathering.members.iter().find_map(|member| {
            let attempt = &self.fsm.attempts[&member.id];
            let goes_on = self.halt.is_none() && self.fsm.is_open(attempt.assignment.task);
            attempt.outcome.as_ref().filter(|it| goes_on && it.gave_up_waiting())?.reason.as_ref()
        });
        if let Some(reason) = late {
            self.observer.notice(&format!("warning: {reason}, so all its tasks are queued again"));
        }
    }

    /// What a member that has not been sent waits for.
    pub(super) fn awaited_start(&self, task: usize) -> Option<String> {
        let gang = self.fsm.nodes[task].gang?;
        let (gathering, name) = (self.gatherings.by_gang.get(&gang)?, &self.fsm.gangs[gang].name);
        let is_own = |member: &&Member| self.fsm.nodes[task].attempts.last() == Some(&member.id);
        gathering.members.iter().find(is_own).filter(|member| member.sent.is_none())?;
        Some(match gathering.start.map(|start| Seconds((start - self.began).round())) {
            Some(start) => format!("`{name}` is reserved for {start} into the run"),
            None => format!("held back, to start with the rest of `{name}`"),
        })
    }
}
