//! Temporal signatures: how a step behaves when healthy, and when and why a run departs from that.
//!
//! A signature says, for a stretch of time of any length, the largest share of it that a healthy
//! run spent without a core, and the largest that it spent stalled. It does not say where in the
//! run that was, so phases may move. `docs/reference/diagnosis.md` has the rules.
#![forbid(unsafe_code)]

mod judge;
mod learn;
#[cfg(test)]
mod tests;
mod trace;

pub use learn::{KEPT_RUNS, LEAST_RUNS, Signature};
pub use trace::{Size, Trace};
