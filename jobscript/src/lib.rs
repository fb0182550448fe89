//! Job scripts, and resource requests in each batch system's spelling.
#![forbid(unsafe_code)]

mod comments;
pub mod description;
mod dialect;
mod directive;
mod flags;
pub mod holds;
pub mod qsub;
mod request;
pub mod sbatch;
mod script;
mod stated;
#[cfg(test)]
mod tests;
pub mod words;

pub use directive::Directive;
pub use flags::Manner;
pub use request::{BatchSystem, JobRequest};
pub use script::JobScript;
pub use stated::{Limited, Memory, Stated};

/// The name of the job that ecost queues behind a user's to retry it, before that job's number.
pub const FOLLOW_UP: &str = "ecost-after";
