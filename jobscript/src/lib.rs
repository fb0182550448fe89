//! Job scripts, and resource requests in each batch system's spelling.
#![forbid(unsafe_code)]

mod dialect;
mod directive;
mod request;
pub mod sbatch;
mod script;
mod stated;
#[cfg(test)]
mod tests;
pub mod words;

pub use directive::Directive;
pub use request::{BatchSystem, JobRequest};
pub use script::JobScript;
pub use stated::{Memory, Stated};
