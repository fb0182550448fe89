//! Runs plans on local cores, SSH hosts and Slurm.
//!
//! The controller feeds events to a pure state machine, journals what it decides, and passes that
//! to one agent for each back end. An agent starts a detached supervisor for each attempt, which
//! writes plain files. `docs/design/launcher.md` explains why nothing is lost or repeated.
// `fuzz/run` sets `cfg(fuzzing)`.
#![allow(unexpected_cfgs)]

mod agent;
mod attempt;
mod backend;
mod controller;
pub mod discover;
mod folder;
#[cfg(fuzzing)]
pub mod fuzzing;
pub mod history;
mod journal;
mod lock;
mod logs;
mod machine;
mod os;
mod outputs;
mod shell;
mod spool;
mod stamp;
pub mod submit;
mod supervisor;
mod work;

pub use agent::serve;
pub use controller::{
    Observer, Origin, Replaced, Settings, Step, Summary, cancel, command_line, rehearse, run,
};
pub use folder::RunFolder;
pub use shell::died_of_closed_pipe;
pub use stamp::{bytes_in, digest};
pub use work::{
    Backend, Forecast, Package, Placement, Planner, Progress, Site, Slurm, Ssh, Standing, Subject,
    Task,
};
