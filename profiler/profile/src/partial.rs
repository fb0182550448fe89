//! Runs that were stopped before their end.

use ecost_units::Point;
use serde::{Deserialize, Serialize};

use super::Native;

/// Why a run did not reach its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cutoff {
    /// Its time was up.
    Time,
    /// It was about to take all the memory that was free.
    Memory,
    /// It failed, in this way.
    Failure(String),
}

/// A native run that did not reach its end. Its time and memory are lower bounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partial {
    /// The parameters' values.
    pub at: Point,
    /// What stopped it.
    pub cutoff: Cutoff,
    /// What it had used by then.
    pub native: Native,
}
