//! The Slurm back end: submits batches, and follows their jobs by id.

pub(crate) mod access;
mod backlog;
pub(crate) mod batch;
pub(crate) mod client;
pub(crate) mod job;
pub(crate) mod layout;
mod listing;
pub(crate) mod options;
mod queue;
mod room;
pub(crate) mod site;
pub(crate) mod submit;
mod watch;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::spool::Place;
use crate::work::Slurm;
pub(super) use queue::Queue;
use site::{Config, Limits};

/// Where jobs go, and what they need to know.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cluster {
    pub place: Place,
    pub slurm: Slurm,
    pub limits: Limits,
    #[serde(default)]
    pub config: Config,
    /// The ecost that the nodes run.
    pub program: PathBuf,
    /// What sets this workflow's job names apart.
    pub run: String,
}
