//! Advance reservations, on the batch systems that have them.

use super::{BatchQueue, Runner};

/// A batch system's commands for reservations. An error is the system's complaint.
pub(crate) trait Reserver {
    /// Ends a reservation, and says whether there was one. Its jobs go on without it.
    fn release(&self, queue: &BatchQueue, run: Runner<'_>, name: &str) -> Result<bool, String>;
}
