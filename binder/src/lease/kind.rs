//! What can be leased, and how each is given back.

use ecost_units::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Fate, Lease, Placeholders};
use crate::connection::host::{Home, Host};
use crate::transport::files::Store;
use crate::work::Endpoint;

/// What a lease holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// An advance reservation in a batch system. Jobs in it go on as ordinary jobs.
    Reservation(Endpoint),
    /// Attempts that hold a place, and go by their own names.
    Placeholders(Vec<Placeholders>, Fate),
    /// An instance in a cloud, which is terminated.
    Instance(crate::cloud::ec2::Account),
}

impl Kind {
    /// The most seconds after which a request that was sent can still take effect.
    pub(super) fn flight_seconds(&self) -> f64 {
        match self {
            Self::Reservation(_) => 120.0,
            Self::Placeholders(..) => 0.0,
            Self::Instance(_) => crate::cloud::FLIGHT_SECONDS,
        }
    }

    /// Ends what the far side holds under `name`, and says whether there was anything. An error
    /// means that it may still be held.
    pub(super) fn release(&self, name: &str, home: &Home) -> Result<bool> {
        match self {
            Self::Instance(account) => crate::cloud::release(account, name, &home.place),
            Self::Reservation(endpoint) => {
                let Some((queue, reserver)) = endpoint.reserver() else { return Ok(false) };
                let mut store = match endpoint.access.is_remote() {
                    true => Host::unconnected(home, endpoint).log_in(home)?,
                    false => Store::local(),
                };
                reserver.release(queue, &mut |words| store.run(words, &[]), name).map_err(|why| {
                    Error::new(why, "run `ecost cancel` once the batch system answers")
                })
            }
            Self::Placeholders(all, fate) => {
                let results = Vec::from_iter(all.iter().map(|some| some.release(fate, home)));
                results.into_iter().collect::<Result<()>>().map(|()| true)
            }
        }
    }
}

impl Lease {
    /// What it is, for messages.
    pub(super) fn describe(&self) -> String {
        match self.kind {
            Kind::Reservation(_) => format!("the reservation `{}`", self.name),
            Kind::Placeholders(..) => "a place for tasks that have not started".to_owned(),
            Kind::Instance(_) => format!("the instance named `{}`", self.name),
        }
    }
}
