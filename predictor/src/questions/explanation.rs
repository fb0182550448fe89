//! Everything that can be said about one prediction.

use ecost_units::Result;
use serde::Serialize;

use super::{Axis, Hotspot, Largest, Limits, Scaling, Subject, Upgrade, WorkingSet};
use crate::prediction::Prediction;
use crate::{Part, breakdown};

/// The answers to every question about one run.
#[derive(Serialize)]
pub struct Explanation {
    /// Its time and memory.
    pub prediction: Prediction,
    /// Present if a limit was given.
    pub largest: Option<Largest>,
    /// The causes of its time.
    pub parts: Vec<Part>,
    /// The slowest functions.
    pub functions: Vec<Hotspot>,
    /// The slowest lines.
    pub lines: Vec<Hotspot>,
    /// The parameter in which `working_sets` gives its sizes.
    pub parameter: Option<String>,
    /// When its data outgrows each cache.
    pub working_sets: Vec<WorkingSet>,
    /// Present if the number of workers was varied.
    pub scaling: Option<Scaling>,
    /// What other hardware would buy.
    pub upgrades: Vec<Upgrade>,
}

/// Explains a run, with its `top` slowest functions and lines. The size is the parameter to `vary`,
/// if one is named. Where there are `limits` and the point has no size, it is the largest that fits.
pub fn explain(
    stated: Subject,
    vary: Option<&str>,
    limits: Limits,
    top: usize,
) -> Result<Explanation> {
    let mut at = super::filled(stated.model, stated.at)?;
    let axis = Axis::of(stated.model, &at, vary)?;
    let mut largest = None;
    if limits.time.is_some() || limits.memory.is_some() {
        let axis = Axis::required(stated.model, &at, vary)?;
        let found = super::largest(Subject { at: &at, ..stated }, &axis, limits)?;
        if stated.at.get(&axis.name).is_none() {
            at = at.with(&axis.name, found.safe.unwrap_or(found.likely));
        }
        largest = Some(found);
    }
    let subject = Subject { at: &at, ..stated };
    let (prediction, breakdown) =
        (subject.predict()?, breakdown(subject.model, &at, subject.machine)?);
    Ok(Explanation {
        prediction,
        largest,
        functions: super::by_function(&breakdown).into_iter().take(top).collect(),
        lines: super::by_line(&breakdown).into_iter().take(top).collect(),
        parts: breakdown.parts,
        working_sets: axis.iter().flat_map(|axis| super::working_sets(subject, axis)).collect(),
        parameter: axis.map(|axis| axis.name),
        scaling: super::scaling(subject)?,
        upgrades: super::upgrades(subject)?,
    })
}
