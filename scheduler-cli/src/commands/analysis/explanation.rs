//! Everything that can be said about one prediction, gathered for `explain` to print.

use ecost_predictor::prediction::Prediction;
use ecost_predictor::questions::{
    self, Axis, Hotspot, Largest, Scaling, Subject, Upgrade, WorkingSet,
};
use ecost_predictor::{Part, breakdown};
use ecost_units::Result;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Explanation {
    pub(super) prediction: Prediction,
    /// Present if a limit was given.
    pub(super) largest: Option<Largest>,
    pub(super) parts: Vec<Part>,
    pub(super) functions: Vec<Hotspot>,
    pub(super) lines: Vec<Hotspot>,
    /// The parameter in which `working_sets` gives its sizes.
    pub(super) parameter: Option<String>,
    pub(super) working_sets: Vec<WorkingSet>,
    pub(super) scaling: Option<Scaling>,
    pub(super) upgrades: Vec<Upgrade>,
}

impl Explanation {
    /// Explains `subject`, with its `top` slowest functions and lines.
    pub(super) fn of(subject: Subject, axis: Option<&Axis>, top: usize) -> Result<Self> {
        let prediction = subject.predict()?;
        let breakdown = breakdown(subject.model, subject.at, subject.machine)?;
        Ok(Self {
            prediction,
            largest: None,
            functions: questions::by_function(&breakdown).into_iter().take(top).collect(),
            lines: questions::by_line(&breakdown).into_iter().take(top).collect(),
            parts: breakdown.parts,
            parameter: axis.map(|axis| axis.name.clone()),
            working_sets: axis.map_or(Vec::new(), |axis| questions::working_sets(subject, axis)),
            scaling: questions::scaling(subject)?,
            upgrades: questions::upgrades(subject)?,
        })
    }
}
