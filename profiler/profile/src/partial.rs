//! Runs that were watched while they ran, and those that were stopped before their end.

use ecost_units::{Bytes, Point, Seconds};
use serde::{Deserialize, Serialize};

use super::Native;

/// How far a run had come at one moment. Every figure is the greatest so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The time since its start.
    pub seconds: Seconds,
    /// The memory that its processes held resident.
    pub resident: Bytes,
    /// What they could have held without asking for more: writable private memory, touched or
    /// not, and the resident pages of files.
    pub allocated: Bytes,
    /// The bytes that they had written.
    pub written: Bytes,
    /// The share of the input files that lay behind their file offsets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<f64>,
    /// The count that the program had printed as its progress.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<f64>,
    /// The count at which it said that it would be done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goal: Option<f64>,
}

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
