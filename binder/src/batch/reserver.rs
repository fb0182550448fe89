//! Advance reservations, on the batch systems that have them.

use super::{BatchQueue, Runner};
use crate::attempt::Extras;

/// What is to be reserved. All but `nodes` is for each node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Need {
    pub nodes: u32,
    /// Without them, whole nodes.
    pub cores: Option<u32>,
    pub bytes: Option<u64>,
    pub extras: Extras,
}

/// When, in seconds from now, and what for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    pub start: f64,
    pub end: f64,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    /// To start one job. It lapses if it is left unused.
    Job,
    Slot,
    /// A slot that should be open before it begins. Its jobs may start wherever there is room.
    LateSlot,
}

/// Why there is no reservation.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Denial {
    /// Not at that time.
    Busy,
    /// Not for this user.
    Forbidden,
    /// Not for such a job, or for this other reason.
    Unfit(String),
    /// The system did not answer, and may have made it.
    Unanswered(String),
}

/// A batch system's commands for reservations. None displaces a job that runs.
pub(crate) trait Reserver {
    /// The words that ask for `need`, for this user alone, if its jobs could run in whatever the
    /// system then picks.
    fn terms(
        &self,
        queue: &BatchQueue,
        run: Runner<'_>,
        need: &Need,
    ) -> Result<Vec<String>, Denial>;
    fn reserve(
        &self,
        queue: &BatchQueue,
        run: Runner<'_>,
        name: &str,
        terms: &[String],
        window: Window,
    ) -> Result<(), Denial>;
    /// The seconds from now at which a job or a reservation is due to end.
    fn ends(&self, queue: &BatchQueue, run: Runner<'_>) -> Vec<f64>;
    /// Ends a reservation, and says whether there was one. Its jobs go on without it.
    fn release(&self, queue: &BatchQueue, run: Runner<'_>, name: &str) -> Result<bool, String>;
    /// Whether a command's complaint says that its reservation does not exist.
    fn is_gone(&self, complaint: &str) -> bool;
}
