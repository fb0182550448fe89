//! Sites that are rented. Each instance is a [lease](crate::lease), so none outlives its run.
//!
//! The controller says when a site needs an instance, and when it does no longer. All that may
//! block, and all that guards the budget, is on threads of the [`Fleet`].

mod budget;
pub(crate) mod charges;
pub(crate) mod ec2;
mod fleet;
mod instance;
mod timer;

use std::fs;

use ecost_units::Result;
use ecost_workflow::{Billing, Resource};

use crate::attempt::now;
use crate::spool::Place;
use crate::transport::Ssh;
use charges::Line;
use ec2::{Account, Api};
pub(crate) use fleet::Fleet;
pub(crate) use instance::{End, Instance};

/// The most seconds from the request for an instance until the API shows it.
pub(crate) const FLIGHT_SECONDS: f64 = 300.0;

/// How the instances of one type are started, reached and billed.
#[derive(Debug)]
pub struct Rental {
    /// Its keys.
    pub resource: Resource,
    /// Its prices.
    pub billing: Billing,
    /// The login, but for the host.
    pub ssh: Ssh,
}

/// The seconds that a budget must cover beyond an instance's planned life: to end it in time, and as
/// many to log in and copy files.
pub const SPARE_SECONDS: f64 = 2.0 * budget::MARGIN;

/// Terminates what bears the name of a lease, and says whether the API knows of any such instance.
pub(crate) fn release(account: &Account, lease: &str, place: &Place) -> Result<bool> {
    let api = Api::new(account.clone());
    let found = api.tagged(ec2::LEASE_TAG, lease)?;
    let alive = Vec::from_iter(found.iter().filter(|it| !it.is_terminated()).map(|it| &*it.id));
    if !alive.is_empty() {
        api.terminate(&alive)?;
    }
    let (name, at) = (lease.to_owned(), now());
    let line = if alive.is_empty() { Line::Gone { name, at } } else { Line::Ended { name, at } };
    // Without the line it counts for longer, which errs on the safe side.
    let _ = charges::add(place, &line);
    let _ = fs::remove_file(instance::known_hosts(place, lease));
    Ok(!found.is_empty())
}
