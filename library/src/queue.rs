//! Waits in batch queues.

use std::path::Path;

use ecost_interop::queue_log::Log;
use ecost_scheduler::queue::{Horizon, Waits};
use ecost_units::Result;

use crate::files;

/// What the log at `path` teaches about jobs that are submitted later. It bounds every request.
pub fn learn_waits(path: &Path, probability: f64) -> Result<Waits> {
    let waits =
        Waits::learn(&files::read_with(path, Log::parse)?.jobs, probability, Horizon::Later)?;
    match waits.bound(&Default::default()) {
        Some(_) => Ok(waits),
        None => Err(waits.too_few().in_file(path)),
    }
}
