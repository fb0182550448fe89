//! Giving rented sites an instance while their tasks need one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use ecost_record::{RunState, Verdict};
use ecost_units::{Error, Result};

use super::{Controller, Placer};
use crate::attempt::{Outcome, now};
use crate::cloud::{End, Fleet, Instance};
use crate::connection::Connection;
use crate::connection::host::Host;
use crate::journal::{self, Entry, Journal, Past};
use crate::state_machine::Event;
use crate::state_machine::rented::Need;
use crate::work::{Assignment, Rented};

/// A site is given up when so many instances in a row are lost before the first login.
const MOST_FALSE_STARTS: u32 = 3;

/// The controller's part in renting.
pub(super) struct Renting {
    fleet: Fleet,
    budget: f64,
    /// By site.
    tenants: BTreeMap<usize, Tenant>,
    false_starts: HashMap<usize, u32>,
    /// When the sites' needs are next worked out.
    due: Instant,
}

/// The instance of a site, until it is released.
struct Tenant {
    instance: Arc<Instance>,
    /// Its age when it was last seen at work, or at the first login.
    last_used: Option<f64>,
    /// Whether the controller has acted on its end.
    has_left: bool,
}

/// Journals the end of the attempts that earlier sessions left on instances, which ended with them.
pub(super) fn write_off(past: &mut Past, journal: &mut Journal) {
    let open = past.open().filter(|start| start.endpoint.access.is_rented());
    for id in Vec::from_iter(open.map(|start| start.order.id)) {
        let outcome = Outcome::of(Verdict::Lost, "its instance ended with its controller");
        let entry = Entry::Ended(Box::new(journal::End::of(id, outcome)));
        journal.add(&entry);
        past.apply(entry);
    }
}

impl Controller<'_> {
    /// Makes ready to rent, if there is a cloud and a budget.
    pub(super) fn open_cloud(&mut self) -> Result<()> {
        let Placer::Planner(planner) = &self.placer else { return Ok(()) };
        let has_cloud = self.settings.sites.iter().any(|site| site.rental.is_some());
        if let Some(budget) = planner.budget().filter(|_| has_cloud) {
            let fleet = Fleet::new(&self.home, &self.leases, budget)?;
            let (tenants, false_starts) = Default::default();
            self.renting =
                Some(Renting { fleet, budget, tenants, false_starts, due: Instant::now() });
        }
        Ok(())
    }

    /// Sees that the clouds of a plan answer, and take the credentials.
    pub(super) fn reach_clouds(&mut self, assignments: &[Assignment]) -> Result<()> {
        let Some(renting) = &mut self.renting else { return Ok(()) };
        let mut seen = HashSet::new();
        for site in assignments.iter().map(|it| &self.settings.sites[it.sites[0]]) {
            if let Some(rental) = site.rental.as_ref().filter(|_| seen.insert(&site.resource)) {
                let blame = |error: Error| error.context(format!("resource `{}`", site.resource));
                renting.fleet.api(rental).map_err(blame)?;
            }
        }
        Ok(())
    }

    /// What the planner is to know of the cloud.
    pub(super) fn rented(&self) -> Rented {
        let Some(Renting { fleet, tenants, .. }) = &self.renting else { return Rented::default() };
        let live = tenants.iter().filter(|(_, tenant)| !tenant.has_left);
        let ages = live.map(|(site, tenant)| (*site, tenant.instance.age())).collect();
        Rented { spent: fleet.spent(), ages }
    }

    /// Ends the instances whose connections have been given up, before a retry can be sent there.
    pub(super) fn shun_lost_instances(&mut self) {
        for (site, tenant) in self.renting.iter().flat_map(|renting| &renting.tenants) {
            let connection = self.connections.get(&self.settings.sites[*site].endpoint);
            if let Some(why) = connection.and_then(|it| it.host.dialer.given_up()) {
                tenant.instance.end(End::Lost(format!("the connection is lost: {why}")));
                self.fsm.loads[*site].has_instance = false;
            }
        }
    }

    /// Acts on what has become of the instances, ends those that are idle, and launches others.
    pub(super) fn tend_instances(&mut self) {
        let Some(mut renting) = self.renting.take() else { return };
        let in_use: HashSet<usize> = self.fsm.sites_in_use().collect();
        let mut ends = Vec::new();
        for (&site, tenant) in renting.tenants.iter_mut().filter(|(_, tenant)| !tenant.has_left) {
            if let Some(end) = tenant.instance.ending() {
                tenant.has_left = true;
                ends.push((site, end));
            } else if let Some(host) = tenant.instance.take_host() {
                self.move_in(site, host, &tenant.instance.id());
                tenant.last_used = Some(tenant.instance.age());
                renting.false_starts.remove(&site);
            } else if in_use.contains(&site) {
                tenant.last_used = Some(tenant.instance.age());
            }
        }
        ends.iter().for_each(|(site, end)| self.move_out(&mut renting, *site, end));
        renting.tenants.retain(|_, tenant| !(tenant.has_left && tenant.instance.is_released()));
        let start = Instant::now();
        // After an end, the state machine has first to say what is to run again.
        if start >= renting.due && ends.is_empty() {
            let needs = self.fsm.needs(now());
            renting.due = Instant::now() + 20 * start.elapsed();
            self.end_idle(&mut renting, &needs, &in_use);
            self.launch_needed(&mut renting, &needs);
        }
        self.renting = Some(renting);
    }

    fn move_in(&mut self, site: usize, host: Host, id: &str) {
        let own = &self.settings.sites[site];
        self.observer.notice(&format!("note: `{}` is up, as instance {id}", own.name));
        let connection = Connection::open(host, self.home.place.clone(), self.news.0.clone());
        self.connections.insert(own.endpoint.clone(), connection);
        self.fsm.loads[site].has_instance = true;
    }

    /// Forgets all that was on a site's instance.
    fn give_up_instance(&mut self, site: usize, verdict: Verdict, reason: &str) {
        let endpoint = &self.settings.sites[site].endpoint;
        // Closing it may have to wait for `ssh` to notice.
        let connection = self.connections.remove(endpoint);
        std::thread::spawn(move || drop(connection));
        self.builds.retain(|(at, _), _| at != endpoint);
        self.provisions.retain(|(at, _), _| at != endpoint);
        self.fsm.lose_instance(site, &Outcome::of(verdict, reason));
        self.due.changed = true;
    }

    fn move_out(&mut self, renting: &mut Renting, site: usize, end: &End) {
        let Tenant { instance, last_used, .. } = &renting.tenants[&site];
        match end {
            End::Unneeded => {}
            End::Budget => {
                let cause = format!(
                    "the run was stopped before its instances cost more than {}",
                    renting.budget
                );
                let remedy = "run again with a higher --max-cost; finished tasks are kept";
                self.stop(RunState::Failed, Some(Error::new(cause, remedy)), Event::Drain);
                self.give_up_instance(
                    site,
                    Verdict::Cancelled,
                    "its instance came to the limit on cost",
                );
            }
            End::Lost(why) => {
                let (id, name) = (instance.id(), &self.settings.sites[site].name);
                self.observer.notice(&format!("warning: `{name}` has lost instance {id}: {why}"));
                self.give_up_instance(
                    site,
                    Verdict::Lost,
                    &format!("its instance was lost: {why}"),
                );
                // Another node may now be sooner than a new instance.
                self.deviated = true;
                let count = renting.false_starts.entry(site).or_default();
                *count += u32::from(last_used.is_none());
                if *count >= MOST_FALSE_STARTS {
                    self.rent_no_more(renting, site, "its instances end before they can be used");
                }
            }
            End::Refused(error) => self.rent_no_more(renting, site, &error.to_string()),
        }
    }

    /// Gives up a site, and the others of its type that have no instance.
    fn rent_no_more(&mut self, renting: &Renting, site: usize, why: &str) {
        let (sites, resource) = (self.settings.sites, &self.settings.sites[site].resource);
        let is_vacant = |site: &usize| renting.tenants.get(site).is_none_or(|it| it.has_left);
        let alike = (0..sites.len()).filter(|other| sites[*other].resource == *resource);
        let up = Vec::from_iter(alike.filter(is_vacant).filter(|it| !self.fsm.loads[*it].down));
        if !up.is_empty() {
            self.observer.notice(&format!("warning: no more instances of `{resource}`: {why}"));
        }
        up.into_iter().for_each(|site| self.fsm.handle(Event::Down(site)));
    }

    /// Follows the plan's rule: an instance waits for its next task unless a new one is cheaper.
    fn end_idle(
        &mut self,
        renting: &mut Renting,
        needs: &HashMap<usize, Need>,
        in_use: &HashSet<usize>,
    ) {
        let idle =
            renting.tenants.iter_mut().filter(|(site, it)| !it.has_left && !in_use.contains(site));
        for (&site, Tenant { instance, last_used, has_left }) in idle {
            let Some(rental) = &self.settings.sites[site].rental else { continue };
            let is_kept = |need: &Need| {
                let pays = |since| {
                    rental.billing.is_worth_keeping(since, instance.age() - since + need.wait)
                };
                need.wait <= rental.billing.boot || last_used.is_none_or(pays)
            };
            if !needs.get(&site).is_some_and(is_kept) {
                instance.end(End::Unneeded);
                *has_left = true;
                self.give_up_instance(site, Verdict::Withdrawn, "its instance was ended");
            }
        }
    }

    /// Launches each instance so that it has booted when its first task is ready.
    fn launch_needed(&mut self, renting: &mut Renting, needs: &HashMap<usize, Need>) {
        for (&site, need) in BTreeMap::from_iter(needs) {
            let Some(rental) = &self.settings.sites[site].rental else { continue };
            let is_taken = renting.tenants.contains_key(&site) || self.fsm.loads[site].down;
            if is_taken || need.wait > rental.billing.boot {
                continue;
            }
            match renting.fleet.launch(rental, need.seconds) {
                Ok(Some(instance)) => {
                    let name = &self.settings.sites[site].name;
                    self.observer.notice(&format!("note: launching an instance for `{name}`"));
                    let tenant = Tenant { instance, last_used: None, has_left: false };
                    renting.tenants.insert(site, tenant);
                }
                Ok(None) => {
                    self.rent_no_more(renting, site, "--max-cost leaves too little for one")
                }
                Err(error) => self.rent_no_more(renting, site, &error.to_string()),
            }
        }
    }

    /// Ends every instance, and waits for that.
    pub(super) fn close_cloud(&mut self) {
        let Some(renting) = self.renting.take() else { return };
        for site in renting.tenants.keys() {
            self.give_up_instance(*site, Verdict::Withdrawn, "its instance was ended");
        }
    }
}
