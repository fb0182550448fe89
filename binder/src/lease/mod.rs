//! Leases: what a run holds from outside, and must give back however it ends.
//!
//! 1. [`Leases::take`] puts a new name on the disk before anything is asked for. The request bears
//!    that name, so what it makes is found even if its answer is lost.
//! 2. A release goes by the name, and may be repeated, also by two processes at once.
//! 3. If the controller dies, its [`guardian`] releases what it held.
//! 4. If that died too, the next session in the folder does so, with [`Leases::sweep`].
//! 5. Failing all else, the far side ends the lease by itself.
//!
//! A lease belongs to one session, and no later one takes it over. So a guardian and a controller
//! that resumes at once never disagree about one.
//!
//! To add a kind, give [`Kind`] a variant with all that another process needs to reach the far side
//! (it is written to a file, so no secrets), and an arm in each of its methods. Then `take` a lease,
//! send one request under its name that also sets an expiry, [`Leases::confirm`] it once the answer
//! has come, and [`Leases::release`] it when done. What is not released goes when the session ends.

pub(crate) mod guardian;
mod kind;
pub(crate) mod negotiation;
mod placeholder;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ecost_os::atomic::replace;
use ecost_units::stored::check_version;
use ecost_units::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::attempt::now;
use crate::connection::host::Home;
use crate::json::json_line;
use crate::spool::Place;
use crate::stamp::{digest, optional};
use guardian::Guardian;
pub(crate) use kind::Kind;
pub(crate) use placeholder::{Fate, Placeholders};

/// Of a lease's file.
const VERSION: u32 = 1;
/// How long a release waits for a host that is out of reach, before it is left for another try.
const PATIENCE: Duration = Duration::from_secs(5);

/// One thing that is held, or has been asked for. Times are in seconds since 1970.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lease {
    version: u32,
    /// Of lower-case letters, digits and hyphens. No other lease anywhere has it.
    pub name: String,
    pub kind: Kind,
    /// When the far side ends it by itself.
    pub expires: f64,
    session: u32,
    /// When it was asked for, if no answer has come.
    unanswered_since: Option<f64>,
}

impl Lease {
    /// Whether its request may still take effect.
    fn is_in_flight(&self, now: f64) -> bool {
        self.unanswered_since.is_some_and(|asked| now < asked + self.kind.flight_seconds())
    }
}

/// A workflow's leases on the disk, as one session sees them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ledger {
    place: Place,
    run: String,
    session: u32,
}

impl Ledger {
    fn folder(&self) -> PathBuf {
        self.place.spool.join("leases")
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder().join(format!("{name}.json"))
    }

    /// Writes a lease so that it outlasts a power cut.
    fn write(&self, lease: &Lease) -> Result<()> {
        let (folder, file) = (self.folder(), self.file(&lease.name));
        let fill = |mut draft: File| draft.write_all(&json_line(lease)).and(draft.sync_all());
        fs::create_dir_all(&folder)
            .and_then(|()| replace(&file, |draft| fill(File::create(draft)?)))
            .map_err(|error| Error::io("write", &file, &error))?;
        // Some file systems cannot sync a folder.
        let _ = [&folder, &self.place.spool].map(|it| File::open(it).and_then(|it| it.sync_all()));
        Ok(())
    }

    /// The leases of this session and of earlier ones.
    fn read(&self) -> Vec<Lease> {
        let files = fs::read_dir(self.folder()).into_iter().flatten().flatten().map(|it| it.path());
        let whole = files.filter(|file| file.extension().is_some_and(|it| it == "json"));
        let leases = whole.filter_map(|file| serde_json::from_slice(&fs::read(file).ok()?).ok());
        leases.filter(|lease: &Lease| lease.session <= self.session).collect()
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        optional(fs::remove_file(self.file(name))).map(drop)
    }

    /// Tries a release once, and says whether that is the end of the lease.
    fn release(&self, lease: &Lease) -> Result<bool> {
        check_version(lease.version.into(), VERSION)
            .map_err(|it| it.in_file(self.file(&lease.name)))?;
        // A request that lands just after the look must not be missed.
        let (was_in_flight, Self { place, run, .. }) = (lease.is_in_flight(now()), self.clone());
        let released = lease.kind.release(&lease.name, &Home::new(place, run, 0, PATIENCE)?);
        let is_over = match released {
            Ok(was_there) => was_there || !was_in_flight,
            Err(_) if now() > lease.expires && !was_in_flight => true,
            Err(error) => return Err(error.context(format!("{} is still held", lease.describe()))),
        };
        // A file that stays costs one more release.
        let _ = is_over.then(|| self.remove(&lease.name));
        Ok(is_over)
    }
}

/// The leases of one session. Its clones share them, on any thread.
#[derive(Clone)]
pub(crate) struct Leases {
    ledger: Ledger,
    program: PathBuf,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    held: BTreeMap<String, Lease>,
    taken: u32,
    guardian: Option<Guardian>,
    is_closed: bool,
}

impl Leases {
    /// For a session that holds the folder's lock. It costs nothing until a lease is taken.
    pub(crate) fn new(home: &Home, session: u32) -> Self {
        let ledger = Ledger { place: home.place.clone(), run: home.run.clone(), session };
        Self { ledger, program: home.program.clone(), state: Arc::default() }
    }

    /// Whether any session has left a lease.
    pub(crate) fn any_in(place: &Place) -> bool {
        !Ledger { place: place.clone(), run: String::new(), session: u32::MAX }.read().is_empty()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Releases what earlier sessions have left. A guardian goes on with what that does not end.
    pub(crate) fn sweep(&self) -> Vec<Error> {
        let earlier =
            Ledger { session: self.ledger.session.saturating_sub(1), ..self.ledger.clone() };
        let leases = earlier.read();
        // This process may be killed halfway too.
        let guardian = (!leases.is_empty()).then(|| Guardian::start(&self.program, &earlier));
        let errors = Vec::from_iter(leases.iter().filter_map(|lease| earlier.release(lease).err()));
        errors.into_iter().chain(guardian.and_then(Result::err)).collect()
    }

    /// Notes that a request is about to be sent. It must not be sent if this fails.
    pub(crate) fn take(&self, kind: Kind, expires: f64) -> Result<Lease> {
        let mut state = self.state();
        if state.is_closed {
            return Err(Error::new("the run is over", "run the workflow again"));
        }
        self.guard(&mut state)?;
        state.taken += 1;
        let unique = (&self.ledger, state.taken, now(), std::process::id());
        let lease = Lease {
            version: VERSION,
            name: format!("ecost-{}-{}", self.ledger.run, &digest(&unique)[..10]),
            kind,
            expires,
            session: self.ledger.session,
            unanswered_since: Some(now()),
        };
        self.ledger.write(&lease)?;
        state.held.insert(lease.name.clone(), lease.clone());
        Ok(lease)
    }

    fn guard(&self, state: &mut State) -> Result<()> {
        if !state.guardian.as_mut().is_some_and(Guardian::is_alive) {
            state.guardian = Some(Guardian::start(&self.program, &self.ledger)?);
        }
        Ok(())
    }

    /// Replaces a guardian that has died.
    pub(crate) fn keep_guarded(&self) {
        if let Some(mut state) = self.state.try_lock().ok().filter(|it| !it.held.is_empty()) {
            // The next call tries again.
            let _ = self.guard(&mut state);
        }
    }

    /// Notes that its request has been answered, and any change to its kind or its expiry.
    pub(crate) fn confirm(&self, lease: &mut Lease) {
        lease.unanswered_since = None;
        if let Some(held) = self.state().held.get_mut(&lease.name) {
            *held = lease.clone();
            // The first version is enough to find it.
            let _ = self.ledger.write(lease);
        }
    }

    /// Whether this session has still to release it.
    pub(crate) fn holds(&self, name: &str) -> bool {
        self.state().held.contains_key(name)
    }

    /// Drops a lease that holds nothing: its request was refused, or it has served its purpose.
    pub(crate) fn forget(&self, name: &str) {
        self.state().held.remove(name);
        // A file that stays costs a needless release.
        let _ = self.ledger.remove(name);
    }

    /// Gives a lease back. After a failure it is tried again when the session ends.
    pub(crate) fn release(&self, name: &str) -> Result<()> {
        let Some(lease) = self.state().held.get(name).cloned() else { return Ok(()) };
        if self.ledger.release(&lease)? {
            self.forget(name);
        }
        Ok(())
    }

    /// Releases all, and takes no more. The guardian goes on with what that does not end.
    pub(crate) fn close(&self) -> Vec<Error> {
        self.state().is_closed = true;
        let names: Vec<String> = self.state().held.keys().cloned().collect();
        let errors = names.iter().filter_map(|name| self.release(name).err()).collect();
        let mut state = self.state();
        (state.held, state.guardian) = Default::default();
        errors
    }
}
