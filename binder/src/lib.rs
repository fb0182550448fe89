//! Runs plans on local cores, SSH hosts and batch systems.
//!
//! The controller feeds events to a pure state machine, journals what it decides, and passes that
//! to one agent for each endpoint. An agent starts a detached supervisor for each attempt, which
//! writes plain files. `docs/design/launcher.md` explains why nothing is lost or repeated.

mod agent;
mod attempt;
mod batch;
pub mod broker;
mod cloud;
mod connection;
mod container;
mod controller;
pub mod discover;
mod folder;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
pub mod history;
mod journal;
mod json;
mod lease;
mod logs;
mod os;
mod outputs;
mod paths;
mod program;
mod prune;
mod record;
mod retry;
mod shell;
mod spool;
mod stamp;
mod state_machine;
pub mod submit;
mod supervisor;
mod transport;
mod work;
mod workdir;

pub use agent::serve;
pub use attempt::Extras;
pub use batch::jobs::{MOST_LANES, SHORT_SECONDS};
pub use batch::{BatchQueue, ShortJob, run_short_job};
pub use cloud::{Rental, SPARE_SECONDS};
pub use controller::{
    Expected, Hold, Observer, Origin, Replaced, Settings, Step, Summary, cancel, clear_up_after,
    command_line, dry_run, is_up_to_date, run, run_open,
};
pub use folder::RunFolder;
pub use retry::RETRIES_FOR_MORE;
pub use shell::{died_of_closed_pipe, quote, quoted_code};
pub use stamp::{bytes_in, digest};
pub use transport::{Access, Ssh};
pub use work::{
    Assignment, Endpoint, Forecast, ModelId, ModelRun, Planner, Progress, Rented, Site, Slot,
    Subject, TaskSpec, TaskStatus,
};
