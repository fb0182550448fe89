//! What is known of a size whose run was stopped.

use ecost_profile::Cutoff;
use ecost_units::Point;
use serde::{Deserialize, Serialize};

/// A quantity of a run that did not reach its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bound {
    /// What it had reached.
    pub least: f64,
    /// Where it was heading, if the run showed that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub projected: Option<Projection>,
}

/// An estimate of a final value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Projection {
    /// The likeliest value.
    pub value: f64,
    /// The standard deviation of its logarithm.
    pub deviation: f64,
}

/// A size whose run was stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Censored {
    /// The parameters' values.
    pub at: Point,
    /// What stopped the run.
    pub cutoff: Cutoff,
    /// Its elapsed time.
    pub seconds: Bound,
    /// Its peak resident memory.
    pub peak_bytes: Bound,
    /// The data in its Java heap, if the heap's size follows the memory limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap_bytes: Option<f64>,
}
