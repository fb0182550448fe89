//! The processors that a run was given, as another tool recorded them.

use ecost_units::Point;
use serde::{Deserialize, Serialize};

/// How a job was laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    /// The MPI ranks; 1 without MPI.
    pub ranks: u32,
    /// The cores of each rank.
    pub threads: u32,
    /// The nodes, if that was recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<u32>,
}

/// The parameter that a count varies in proportion to, and the count for each unit of it. One that
/// equals the count is preferred.
pub fn proportional<'a>(
    parameters: &'a [String],
    counts: &[(&Point, u32)],
) -> Option<(&'a String, f64)> {
    let first = counts.first().filter(|first| counts.iter().any(|run| run.1 != first.1))?;
    let factor = |name: &'a String| {
        let of = |(at, count): &(&Point, u32)| Some(f64::from(*count) / at.get(name)?);
        let factor = of(first)?;
        let agrees = |run| of(run).is_some_and(|own| (own / factor - 1.0).abs() < 1e-9);
        counts.iter().all(agrees).then_some((name, factor))
    };
    parameters.iter().filter_map(factor).min_by_key(|(_, factor)| *factor != 1.0)
}
