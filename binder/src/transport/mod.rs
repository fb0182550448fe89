//! The ways to reach a host. A new one is a module with a [`Transport`], named in [`Access`].

pub(crate) mod files;
pub(crate) mod link;
pub(crate) mod local;
mod ssh;

use std::path::{Path, PathBuf};
use std::time::Duration;

use ecost_units::Result;
use serde::{Deserialize, Serialize};

use files::Store;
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
}

impl Access {
    pub(crate) fn transport(&self) -> &dyn Transport {
        match self {
            Self::Local => &local::Local,
            Self::Ssh(ssh) => ssh,
        }
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.transport().remote().is_some()
    }
}

/// Starts agents on a host, and reaches its files.
pub(crate) trait Transport {
    /// The host, unless it is this one.
    fn remote(&self) -> Option<Remote<'_>>;

    /// Checks that agents can be started, copying `program` over under its `hash` if need be.
    /// Gives the way to start them, any that already serves files, and the program's path there.
    fn connect(
        &self,
        program: &Path,
        hash: &dyn Fn() -> String,
        patience: Duration,
    ) -> Result<(Dialer, Option<Link>, PathBuf)>;

    /// The host's files.
    fn store(&self, dialer: &Dialer, link: Option<Link>) -> Store {
        Store::remote(dialer.clone(), link)
    }

    /// The variables with which `mpirun` reaches such hosts.
    fn mpi_variables(&self) -> Vec<(String, String)> {
        Vec::new()
    }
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
