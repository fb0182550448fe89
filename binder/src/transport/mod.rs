//! The ways to reach a host. A new one is a module with a [`Transport`], named in [`Access`].

pub(crate) mod files;
pub(crate) mod link;
mod ssh;

use std::time::Duration;

use ecost_units::Result;
use serde::{Deserialize, Serialize};

use crate::connection::binaries::Binaries;
use link::{Dialer, Link};
pub use ssh::Ssh;

/// How a host is reached. Journals tell the variants apart by their fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Access {
    /// It is this host.
    #[default]
    Local,
    /// Through OpenSSH.
    Ssh(Ssh),
    /// Through OpenSSH, to whatever instance a rented site has at the time.
    Rented {
        /// The site's name.
        site: String,
    },
}

impl Access {
    /// The way there, unless it is this host or has no fixed address.
    pub(crate) fn transport(&self) -> Option<&dyn Transport> {
        match self {
            Self::Local | Self::Rented { .. } => None,
            Self::Ssh(ssh) => Some(ssh),
        }
    }

    pub(crate) fn is_remote(&self) -> bool {
        *self != Self::Local
    }

    pub(crate) fn is_rented(&self) -> bool {
        matches!(self, Self::Rented { .. })
    }
}

/// Starts agents on another host.
pub(crate) trait Transport {
    fn remote(&self) -> Remote<'_>;

    /// Checks that agents can be started, copying one of the `binaries` over if need be. Gives the
    /// way to start them, and one that already serves files.
    fn connect(&self, binaries: &Binaries, patience: Duration) -> Result<(Dialer, Link)>;

    /// The variables with which `mpirun` reaches such hosts.
    fn mpi_variables(&self) -> Vec<(String, String)>;
}

/// Another host, and where ecost works on it.
pub(crate) struct Remote<'a> {
    pub host: &'a str,
    /// The folder for ecost's files, if the user said.
    pub workdir: Option<&'a str>,
    /// Whether it sees the workflow's folder, if the user said.
    pub shared: Option<bool>,
}

impl Remote<'_> {
    /// The folder for ecost's files, from the home folder unless it is absolute.
    pub(crate) fn base(&self) -> &str {
        self.workdir.map_or(".cache/ecost", |folder| folder.strip_prefix("~/").unwrap_or(folder))
    }
}
