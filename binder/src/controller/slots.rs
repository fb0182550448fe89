//! Holding the slots that a plan uses, for as long as it uses them.
//!
//! In a batch system a slot is a reservation, or else a pilot job on each node that is submitted
//! ahead by its lead. Anywhere, no task starts in a slot that has closed.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use ecost_record::Verdict;
use ecost_units::{Error, Result};

use super::Controller;
use crate::attempt::{AttemptId, Extras, Grant, Order, Report, now};
use crate::batch::reserver::{Denial, Need};
use crate::connection::{Launch, Message};
use crate::lease::negotiation::{Negotiation, Reservation, Span, Wish};
use crate::lease::{Fate, Kind, Placeholders};
use crate::retry::RETRIES_FOR_LOSS;
use crate::state_machine::Event;
use crate::state_machine::gang::UNKNOWN_LEAD;
use crate::state_machine::slots::Tenure;
use crate::work::{Assignment, Site, Slot, TaskStatus};

/// The seconds for which a slot is held beyond its close, so that what is about to end can.
const OVERTIME: f64 = 120.0;

pub(super) struct Slots {
    /// What their times count from, in seconds since 1970.
    origin: Option<f64>,
    all: Vec<Held>,
    pilots: HashMap<AttemptId, Pilot>,
    /// How many pilots each site has lost.
    losses: HashMap<usize, u32>,
    /// Why the last slot could not be had.
    refusal: Option<Error>,
}

struct Held {
    slot: Slot,
    sites: Range<usize>,
    reservation: Option<Reservation>,
}

struct Pilot {
    site: usize,
    lease: String,
    is_queued: bool,
}

/// What the plan wants of one site.
#[derive(Clone, Copy, Default)]
struct Demand {
    /// The last planned end there.
    end: Option<f64>,
    /// The lead of its pilot job, if any task would run in one.
    lead: Option<f64>,
}

impl Slots {
    pub(super) fn of(sites: &[Site]) -> Self {
        let (mut all, mut next) = (Vec::new(), 0);
        for same in sites.chunk_by(|a, b| (&a.resource, a.slot) == (&b.resource, b.slot)) {
            let sites = next..next + same.len();
            next = sites.end;
            all.extend(same[0].slot.map(|slot| Held { slot, sites, reservation: None }));
        }
        Self { origin: None, all, pilots: HashMap::new(), losses: HashMap::new(), refusal: None }
    }

    /// Keeps an assignment from starting before its slot opens. The first plan sets the `origin`.
    pub(super) fn confine(&mut self, assignment: &mut Assignment, site: &Site, origin: f64) {
        let origin = *self.origin.get_or_insert(origin);
        let opens = site.slot.filter(|slot| slot.opens > 0.0).map(|slot| origin + slot.opens);
        assignment.not_before = assignment.not_before.max(opens.unwrap_or(0.0));
    }
}

impl Controller<'_> {
    /// Gets all the slots of a new plan before anything starts, or none. The one that could not be
    /// had is then lost to the next plan.
    pub(super) fn acquire_slots(&mut self) -> Result<()> {
        self.tend_slots();
        let since = Instant::now();
        while self.slots.refusal.is_none()
            && self.slots.pilots.values().any(|pilot| !pilot.is_queued)
            && since.elapsed() < self.settings.patience
        {
            if let Ok(news) = self.news.1.recv_timeout(Duration::from_millis(100)) {
                self.on_update(news);
            }
        }
        let Some(refusal) = self.slots.refusal.take() else { return Ok(()) };
        for index in 0..self.slots.all.len() {
            // The next plan may want the same cores.
            drop(self.slots.all[index].reservation.take());
            self.slots.all[index].sites.clone().for_each(|site| self.vacate(site, Tenure::Unheld));
        }
        Err(refusal)
    }

    /// Closes the slots whose time is up, gets those that are wanted, and lets go of the rest.
    pub(super) fn tend_slots(&mut self) {
        if self.slots.all.is_empty() {
            return;
        }
        let origin = *self.slots.origin.get_or_insert_with(now);
        for index in 0..self.slots.all.len() {
            if now() >= origin + self.slots.all[index].slot.closes {
                self.close_slot(index);
            }
        }
        let demands = self.demands();
        for index in 0..self.slots.all.len() {
            let sites = self.slots.all[index].sites.clone();
            if self.settings.sites[sites.start].endpoint.queue.is_none() {
                continue;
            }
            let end = demands[sites.clone()].iter().filter_map(|it| it.end).reduce(f64::max);
            let is_up = sites.clone().any(|site| !self.fsm.loads[site].down);
            let is_unheld = self.fsm.loads[sites.start].tenure == Tenure::Unheld;
            // Once it has closed, only a job that has yet to be submitted needs its reservation.
            let is_unsent = |id: &AttemptId| {
                let attempt = &self.fsm.attempts[id];
                attempt.job.is_none() && sites.contains(&attempt.assignment.sites[0])
            };
            match end.filter(|_| is_up || self.fsm.live.iter().any(is_unsent)) {
                Some(end) if is_unheld && is_up => self.hold_slot(index, origin, end),
                None if self.slots.all[index].reservation.is_some() => {
                    self.slots.all[index]
                        .reservation
                        .take()
                        .into_iter()
                        .for_each(Reservation::release_soon);
                    sites.for_each(|site| self.fsm.set_tenure(site, Tenure::Unheld));
                }
                _ => {}
            }
        }
        self.tend_pilots(origin);
    }

    fn demands(&self) -> Vec<Demand> {
        let mut demands = vec![Demand::default(); self.settings.sites.len()];
        for place in self.fsm.places_in_use() {
            let demand = &mut demands[place.sites[0]];
            demand.end = Some(demand.end.map_or(place.end, |end| end.max(place.end)));
            if self.fsm.is_guest(place) {
                demand.lead = Some(place.lead.unwrap_or(UNKNOWN_LEAD));
            }
        }
        demands
    }

    fn slot_name(&self, site: usize) -> String {
        let Site { resource, slot, .. } = &self.settings.sites[site];
        format!("slot {} of `{resource}`", slot.map_or(0, |slot| slot.number))
    }

    fn close_slot(&mut self, index: usize) {
        let sites = self.slots.all[index].sites.clone();
        if sites.clone().all(|site| self.fsm.loads[site].down) {
            return;
        }
        let is_left = |it: &&Assignment| sites.contains(&it.sites[0]) && self.fsm.is_open(it.task);
        let left = self.fsm.places_in_use().find(is_left).map(|it| &self.fsm.tasks[it.task].id);
        if let Some(task) = left {
            let slot = self.slot_name(sites.start);
            self.observer
                .notice(&format!("warning: {slot} has closed before task `{task}` could start"));
        }
        sites.for_each(|site| self.fsm.handle(Event::Down(site)));
    }

    /// Reserves a slot, late if the work that is planned to `end` still fits, or leaves it to pilots.
    fn hold_slot(&mut self, index: usize, origin: f64, end: f64) {
        let (slot, sites) = (self.slots.all[index].slot, self.slots.all[index].sites.clone());
        let (site, name) = (&self.settings.sites[sites.start], self.slot_name(sites.start));
        let endpoint = site.endpoint.clone();
        if let Err(error) = self.connect(&endpoint) {
            return self.lose_slot(sites, error.cause());
        }
        let (earliest, closes) = ((origin + slot.opens).max(now()), origin + slot.closes);
        let span =
            Span { earliest, latest: earliest + (closes - end).max(0.0), end: closes + OVERTIME };
        let extras = Extras { gpus: site.gpus, ..Extras::default() };
        let need = Need { nodes: sites.len() as u32, cores: site.cores, bytes: None, extras };
        let wish = Wish {
            key: index,
            endpoint: endpoint.clone(),
            need,
            seconds: f64::INFINITY,
            lead: 0.0,
        };
        let mut negotiation = Negotiation::new(&self.leases);
        negotiation.add(&self.connections[&endpoint].host, wish);
        let booked = match self.gatherings.forbidden.contains(&endpoint) {
            true => Err(Denial::Forbidden),
            false => negotiation.book_slot(span),
        };
        let tenure = match booked {
            Ok(reservation) => {
                self.observer.notice(&format!("note: reserved {name} as `{}`", reservation.name));
                Tenure::Reserved(self.slots.all[index].reservation.insert(reservation).name.clone())
            }
            Err(Denial::Busy) => return self.lose_slot(sites, "its nodes are not free in time"),
            Err(denial) => {
                self.note_denial(&name, endpoint, denial);
                Tenure::Piloted(None)
            }
        };
        sites.for_each(|site| self.fsm.set_tenure(site, tenure.clone()));
    }

    fn lose_slot(&mut self, sites: Range<usize>, why: &str) {
        let is_whole = self.slots.all.iter().any(|held| held.sites == sites);
        let part = if is_whole { "" } else { "a node of " };
        let cause = format!("{part}{} cannot be had: {why}", self.slot_name(sites.start));
        self.observer.notice(&format!("warning: {cause}"));
        self.slots.refusal =
            Some(Error::new(cause, "offer later or longer slots, or other resources"));
        sites.for_each(|site| self.fsm.handle(Event::Down(site)));
    }

    fn tend_pilots(&mut self, origin: f64) {
        let piloted: Vec<usize> = self.slots.pilots.values().map(|pilot| pilot.site).collect();
        for (site, demand) in self.demands().into_iter().enumerate() {
            let Some(slot) = self.settings.sites[site].slot else { continue };
            match (demand.lead, piloted.contains(&site)) {
                (None, true) => self.vacate(site, Tenure::Piloted(None)),
                (Some(lead), false)
                    if !self.fsm.loads[site].down && now() + lead >= origin + slot.opens =>
                {
                    if let Err(error) = self.submit_pilot(site, origin + slot.closes + OVERTIME) {
                        self.lose_slot(site..site + 1, error.cause());
                    }
                }
                _ => {}
            }
        }
    }

    fn submit_pilot(&mut self, index: usize, until: f64) -> Result<()> {
        let (site, id) = (&self.settings.sites[index], self.fsm.new_id());
        let (limits, (longest, most_bytes)) =
            (self.fsm.loads[index].limits, self.fsm.ceiling(index));
        let places = || self.fsm.places_in_use().filter(|place| place.sites == [index]);
        let cores = site.cores.or(places().map(|place| place.cores).max()).unwrap_or(1).max(1);
        // Without a stated size it takes its cores' share of a node, or what its largest task needs.
        let share = limits
            .bytes
            .zip(limits.cores)
            .map(|(bytes, all)| bytes / u64::from(all.max(1)) * u64::from(cores));
        let largest = places().filter_map(|place| self.fsm.grant(place).bytes).max();
        let bytes = site.memory.or(share.max(largest)).map(|bytes| bytes.min(most_bytes));
        let grant = Grant { nodes: 1, cores, seconds: Some((until - now()).min(longest)), bytes };
        let connection = &self.connections[&site.endpoint];
        let kind =
            Kind::Placeholders(vec![Placeholders::on(&connection.host, vec![id])], Fate::Drained);
        // Its time limit counts from a start that may be far off.
        let lease = self.leases.take(kind, until + 30.0 * 86400.0)?.name;
        let (task, kind) = (self.slot_name(index), "slot".to_owned());
        let order = Order { id, task, kind, grant, is_pilot: true, ..Order::default() };
        connection.send(Message::Start(vec![Launch {
            order,
            inputs: Vec::new(),
            relays: Vec::new(),
        }]));
        self.slots.pilots.insert(id, Pilot { site: index, lease, is_queued: false });
        Ok(())
    }

    /// Lets go of a site's pilot, if it has one.
    fn vacate(&mut self, site: usize, tenure: Tenure) {
        for (_, Pilot { lease, .. }) in self.slots.pilots.extract_if(|_, pilot| pilot.site == site)
        {
            let leases = self.leases.clone();
            // After a failure the session's end tries again, and reports.
            std::thread::spawn(move || leases.release(&lease));
        }
        self.fsm.set_tenure(site, tenure);
    }

    /// Takes in a report on a job that is no task's: a pilot, or one that has been let go.
    pub(super) fn on_pilot(&mut self, id: AttemptId, report: Report) {
        let Some(pilot) = self.slots.pilots.get_mut(&id) else { return };
        let site = pilot.site;
        pilot.is_queued = true;
        match report {
            Report::Running { .. } => self.fsm.set_tenure(site, Tenure::Piloted(Some(id))),
            Report::Ended(outcome) => {
                self.vacate(site, Tenure::Piloted(None));
                let gets_another = match outcome.verdict {
                    // A slot may be longer than the longest job.
                    Verdict::OutOfTime => true,
                    Verdict::Lost => self.is_worth_replacing(site),
                    _ => false,
                };
                if !gets_another && !self.fsm.loads[site].down {
                    let why = outcome.reason.unwrap_or_else(|| "its pilot job has ended".into());
                    self.lose_slot(site..site + 1, &why);
                }
            }
            _ => {}
        }
    }

    /// A new pilot must wait in the queue, so a lost one is replaced only if no plan can do without.
    fn is_worth_replacing(&mut self, site: usize) -> bool {
        let mut progress = self.fsm.progress(now());
        progress.down[site] = true;
        for status in &mut progress.tasks {
            if matches!(*status, TaskStatus::Running { site: own, .. } if own == site) {
                *status = TaskStatus::Open;
            }
        }
        let losses = self.slots.losses.entry(site).or_default();
        *losses += 1;
        *losses <= RETRIES_FOR_LOSS && self.plan(&progress).is_err()
    }
}
