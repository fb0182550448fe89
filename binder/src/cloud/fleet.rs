//! The instances of one session, with a thread that holds them to the budget and one that asks the
//! API how they are.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use ecost_units::Result;
use ecost_workflow::Billing;

use super::Rental;
use super::budget::{self, MARGIN};
use super::charges::{self, Line};
use super::ec2::{Account, Api, RUN_TAG};
use super::instance::{End, GRACE, Instance, Session};
use crate::attempt::now;
use crate::connection::host::Home;
use crate::lease::{Kind, Leases};

/// How far ahead timers are set, besides the time to boot.
const AHEAD: f64 = 900.0;
const BETWEEN_READINGS: Duration = Duration::from_millis(100);
const BETWEEN_POLLS: Duration = Duration::from_secs(2);
/// How long the end of a run waits for releases, before it leaves them to the guardian.
const LAST_WAIT: Duration = Duration::from_secs(30);

/// Dropping it ends them all.
pub(crate) struct Fleet {
    session: Session,
    apis: HashMap<Account, Arc<Api>>,
    meter: Arc<Mutex<Meter>>,
    has_threads: bool,
}

struct Meter {
    budget: f64,
    ahead: f64,
    /// The price of the instances that are over, in this session and in earlier ones.
    settled: f64,
    instances: Vec<Arc<Instance>>,
}

fn lock(meter: &Mutex<Meter>) -> MutexGuard<'_, Meter> {
    meter.lock().unwrap_or_else(PoisonError::into_inner)
}

fn billed(instances: &[Arc<Instance>]) -> Vec<(Billing, f64)> {
    instances.iter().map(|it| (it.rental.billing, it.age())).collect()
}

impl Meter {
    /// The instances that go on, and the money that there is for them.
    fn read(&mut self) -> (Vec<Arc<Instance>>, f64) {
        let settled = &mut self.settled;
        self.instances.retain(|it| it.state().price.inspect(|price| *settled += price).is_none());
        let (live, ending): (Vec<_>, Vec<_>) =
            self.instances.iter().cloned().partition(|it| it.ending().is_none());
        (live, self.budget - self.settled - budget::price(&billed(&ending), 0.0))
    }

    /// Gives each instance its limit, and ends those that have come to it.
    fn enforce(&mut self) {
        let (live, money) = self.read();
        for (instance, limit) in live.iter().zip(budget::limits(&billed(&live), money, self.ahead))
        {
            instance.state().limit = limit;
            if instance.age() + MARGIN >= limit {
                instance.end(End::Budget);
            }
        }
    }
}

impl Fleet {
    /// The leases of earlier sessions must have been swept.
    pub(crate) fn new(home: &Home, leases: &Leases, budget: f64) -> Result<Self> {
        let settled =
            charges::read(&home.place)?.values().fold(0.0, |sum, it| sum + it.most(now()));
        Ok(Self {
            session: Session {
                place: home.place.clone(),
                run: home.run.clone(),
                levels: home.levels,
                patience: home.patience,
                leases: leases.clone(),
            },
            apis: HashMap::new(),
            meter: Arc::new(Mutex::new(Meter { budget, ahead: AHEAD, settled, instances: vec![] })),
            has_threads: false,
        })
    }

    /// What all sessions have spent so far.
    pub(crate) fn spent(&self) -> f64 {
        let mut meter = lock(&self.meter);
        meter.read();
        meter.settled + budget::price(&billed(&meter.instances), 0.0)
    }

    /// The API of a rental. It is asked once whether it lists instances for these credentials: one
    /// that did not could never be made to end them.
    pub(crate) fn api(&mut self, rental: &Rental) -> Result<Arc<Api>> {
        let account = Account::of(&rental.resource)?;
        if !self.apis.contains_key(&account) {
            let api = Api::new(account.clone());
            api.tagged(RUN_TAG, &self.session.run)?;
            self.apis.insert(account.clone(), Arc::new(api));
        }
        Ok(self.apis[&account].clone())
    }

    /// Starts an instance in the background, unless the budget does not cover its boot and so many
    /// `seconds` of work.
    pub(crate) fn launch(
        &mut self,
        rental: &Arc<Rental>,
        seconds: f64,
    ) -> Result<Option<Arc<Instance>>> {
        let (api, billing, session) = (self.api(rental)?, rental.billing, self.session.clone());
        let mut meter = lock(&self.meter);
        let (live, money) = meter.read();
        let (mut all, own) = (billed(&live), billing.bill(billing.boot + seconds + MARGIN));
        if own > 0.0 && budget::price(&all, MARGIN) + own > money {
            return Ok(None);
        }
        meter.ahead = meter.ahead.max(AHEAD + 3.0 * billing.boot);
        all.push((billing, 0.0));
        let limit = budget::limits(&all, money, meter.ahead)[live.len()];
        // The meter must not wait for the disk.
        drop(meter);
        let kind = Kind::Instance(api.account().clone());
        let (lease, launched) = (session.leases.take(kind, now() + limit + GRACE)?, now());
        let line = Line::Launched {
            version: charges::VERSION,
            name: lease.name.clone(),
            billing,
            at: launched,
            limit,
        };
        charges::add(&session.place, &line).inspect_err(|_| session.leases.forget(&lease.name))?;
        let (rental, state) = (rental.clone(), Mutex::default());
        let instance = Arc::new(Instance { lease, rental, api, session, launched, state });
        instance.state().limit = limit;
        lock(&self.meter).instances.push(instance.clone());
        let kept = instance.clone();
        spawn(move || kept.keep(limit));
        if !std::mem::replace(&mut self.has_threads, true) {
            self.every(BETWEEN_READINGS, |meter| lock(meter).enforce());
            self.every(BETWEEN_POLLS, |meter| {
                let live = lock(meter).read().0;
                poll(live);
            });
        }
        Ok(Some(instance))
    }

    /// Does a job on a thread of its own, for as long as the fleet is there.
    fn every(&self, pause: Duration, job: fn(&Mutex<Meter>)) {
        let meter = Arc::downgrade(&self.meter);
        spawn(move || {
            while meter.upgrade().map(|meter| job(&meter)).is_some() {
                sleep(pause);
            }
        });
    }
}

/// Asks each API once about all its instances, and ends those that no longer run.
fn poll(mut instances: Vec<Arc<Instance>>) {
    instances.sort_by_key(|it| Arc::as_ptr(&it.api));
    for own in instances.chunk_by(|a, b| Arc::ptr_eq(&a.api, &b.api)) {
        // While the API is silent, a lost instance is noticed as any lost host is.
        let Ok(found) = own[0].api.tagged(RUN_TAG, &own[0].session.run) else { continue };
        for instance in own {
            let Some(seen) = found.iter().find(|it| it.lease == instance.lease.name) else {
                continue;
            };
            instance.state().seen = Some(seen.clone());
            if let Some(why) = seen.why_it_stopped() {
                instance.end(End::Lost(why));
            }
        }
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        let (instances, since) = (lock(&self.meter).instances.clone(), Instant::now());
        instances.iter().for_each(|instance| instance.end(End::Unneeded));
        while !instances.iter().all(|it| it.is_released()) && since.elapsed() < LAST_WAIT {
            sleep(Duration::from_millis(20));
        }
    }
}
