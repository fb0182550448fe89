//! One instance, from the request for it until it is released.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{sleep, spawn};
use std::time::Duration;

use ecost_units::{Error, Result, Seconds};

use super::charges::{self, Line};
use super::ec2::{Api, Described, Request};
use super::{FLIGHT_SECONDS, Rental, timer};
use crate::attempt::now;
use crate::connection::host::{Home, Host};
use crate::lease::{Lease, Leases};
use crate::spool::Place;
use crate::transport::Access;
use crate::transport::link::Dialer;
use crate::work::Endpoint;

const PAUSE: Duration = Duration::from_millis(250);
/// A timer is put forward in steps of at most so many seconds.
const RENEWAL: f64 = 60.0;
/// For so many seconds past its timer, a lease that cannot be released is still tried.
pub(super) const GRACE: f64 = 86_400.0;

/// Why an instance ends.
#[derive(Clone, Debug)]
pub(crate) enum End {
    /// No task needs it.
    Unneeded,
    /// Its next billing step would pass the limit on cost.
    Budget,
    /// The cloud has taken it back, or it is out of reach.
    Lost(String),
    /// It could not be had or entered, and another of its kind would fare no better.
    Refused(Error),
}

/// What a session's instances have in common.
#[derive(Clone)]
pub(super) struct Session {
    pub place: Place,
    pub run: String,
    pub levels: usize,
    pub patience: Duration,
    pub leases: Leases,
}

pub(crate) struct Instance {
    pub(super) lease: Lease,
    pub(super) rental: Arc<Rental>,
    pub(super) api: Arc<Api>,
    pub(super) session: Session,
    pub(super) launched: f64,
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// The age that the budget lets it reach.
    pub limit: f64,
    /// How the API showed it last.
    pub seen: Option<Described>,
    /// The way in, from the first login until the controller takes it.
    host: Option<Host>,
    dialer: Option<Dialer>,
    pub end: Option<End>,
    /// What it came to, once it has been released.
    pub price: Option<f64>,
}

/// The file with the key that an instance showed first.
pub(super) fn known_hosts(place: &Place, lease: &str) -> PathBuf {
    place.spool.join(format!("{lease}.known_hosts"))
}

impl Instance {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The seconds since it was asked for.
    pub(crate) fn age(&self) -> f64 {
        now() - self.launched
    }

    /// The cloud's name for it, or else its lease's.
    pub(crate) fn id(&self) -> String {
        self.state().seen.as_ref().map_or(&self.lease.name, |seen| &seen.id).clone()
    }

    /// The way in, once.
    pub(crate) fn take_host(&self) -> Option<Host> {
        self.state().host.take()
    }

    /// Why it has been ended, if it has.
    pub(crate) fn ending(&self) -> Option<End> {
        self.state().end.clone()
    }

    /// Whether it is paid for no longer.
    pub(crate) fn is_released(&self) -> bool {
        self.state().price.is_some()
    }

    /// Terminates it in the background. The first reason stands.
    pub(crate) fn end(self: &Arc<Self>, why: End) {
        let mut state = self.state();
        if state.end.is_some() {
            return;
        }
        state.end = Some(why);
        state.dialer.iter().for_each(Dialer::give_up);
        let this = self.clone();
        spawn(move || {
            let (Session { leases, place, .. }, name) = (&this.session, &this.lease.name);
            let mut pause = PAUSE;
            // The end of the session reports a release that never works.
            while leases.release(name).is_err() || leases.holds(name) {
                sleep(pause);
                pause = pause.mul_f64(1.5).min(Duration::from_secs(5));
            }
            let charged = charges::read(place).map(|all| all.get(name).map(|it| it.most(now())));
            let price = charged.unwrap_or_else(|_| Some(this.rental.billing.bill(this.age())));
            this.state().price = Some(price.unwrap_or(0.0));
        });
    }

    /// Launches it, logs in, and keeps its timer set until it ends.
    pub(super) fn keep(self: &Arc<Self>, limit: f64) {
        match self.launch(limit).and_then(|()| self.log_in()) {
            Ok(host) => {
                let mut state = self.state();
                (state.dialer, state.host) = (Some(host.dialer.clone()), Some(host.clone()));
                drop(state);
                if let Err(error) = self.renew(&host, limit) {
                    self.end(End::Lost(error.cause().to_owned()));
                }
            }
            Err(error) => self.end(End::Refused(error)),
        }
    }

    /// Where the instance reads its limit. Its user data cannot know a home folder.
    fn timer_file(&self) -> PathBuf {
        let workdir = self.rental.ssh.workdir.as_deref().filter(|it| it.starts_with('/'));
        Path::new(workdir.unwrap_or("/tmp")).join(format!("{}.limit", self.lease.name))
    }

    fn launch(&self, limit: f64) -> Result<()> {
        let (Session { place, leases, run, .. }, name) = (&self.session, &self.lease.name);
        let user_data = timer::script(limit, &self.timer_file());
        let request = Request { resource: &self.rental.resource, run, lease: name, user_data };
        self.api.run(&request, &|| self.ending().is_none()).map_err(|failure| {
            if !failure.may_have_worked {
                // If this fails, it is charged though it never ran.
                let _ = charges::add(place, &Line::Refused { name: name.clone() });
                leases.forget(name);
            }
            failure.error
        })
    }

    fn log_in(&self) -> Result<Host> {
        let Session { place, run, levels, patience, .. } = self.session.clone();
        let keys = known_hosts(&place, &self.lease.name);
        let most = 3.0 * self.rental.billing.boot + patience.as_secs_f64().max(60.0);
        let home = Home::new(place, run, levels, patience)?;
        let mut error = Error::new("it is not running", "raise `boot_time`, or check the image");
        while self.ending().is_none() && self.age() < most {
            let seen = self.state().seen.clone().filter(Described::is_running);
            if let Some(seen) = seen {
                match self.open(&home, &seen, &keys) {
                    Ok(host) => return Ok(host),
                    Err(new) => error = new,
                }
                sleep(Duration::from_secs(1));
            }
            sleep(PAUSE);
        }
        Err(error.context(format_args!("no login to {} within {}", self.id(), Seconds(most))))
    }

    fn open(&self, home: &Home, seen: &Described, keys: &Path) -> Result<Host> {
        // A private address may be some other machine's, seen from here, so it is no fallback.
        let address = if self.rental.resource.private_address { seen.private } else { seen.public };
        let address = address.ok_or_else(|| {
            let remedy = "use a `subnet` that gives one or, from inside, private_address = true";
            Error::new("it has no public address", remedy)
        })?;
        let made = File::options().append(true).create(true).open(keys);
        made.map_err(|error| Error::io("write", keys, &error))?;
        let ssh = self.rental.ssh.to_new_host(&address.to_string(), &seen.id, keys);
        let endpoint = Endpoint { access: Access::Ssh(ssh), queue: None };
        Host::open(home, &endpoint).map_err(|error| match error.cause().starts_with("cannot reach") {
            true => Error::new(
                error.cause(),
                "check `user`, `key_pair` and `identity_file`, and that `security_groups` admit SSH",
            ),
            false => error,
        })
    }

    /// Keeps the timer, which stands at `set`, at the age that the budget allows.
    fn renew(&self, host: &Host, mut set: f64) -> Result<()> {
        let (mut store, mut lease) = (host.store(), self.lease.clone());
        while self.ending().is_none() {
            let (limit, left) = (self.state().limit, set - self.age());
            if limit < set || limit > set + (left / 4.0).clamp(0.0, RENEWAL) {
                let line = Line::Renewed { name: lease.name.clone(), limit };
                charges::add(&self.session.place, &line)?;
                let (file, setting) = (self.timer_file(), timer::setting(limit));
                let written = store.write(&file, 0, setting.as_bytes());
                written.map_err(|error| Error::io("set the timer in", &file, &error))?;
                set = limit;
                // Until then, an instance that the API does not show may yet appear.
                if self.age() > FLIGHT_SECONDS {
                    lease.expires = self.launched + limit + GRACE;
                    self.session.leases.confirm(&mut lease);
                }
            }
            sleep(PAUSE);
        }
        Ok(())
    }
}
