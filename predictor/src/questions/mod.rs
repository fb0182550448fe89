//! Questions that take many predictions to answer: what dominates, what fits, what would help,
//! and which of two programs wins.

mod axis;
mod between;
mod compare;
mod crossings;
mod explanation;
#[cfg(test)]
pub(crate) mod fixtures;
mod hotspots;
mod limits;
mod scaling;
mod upgrades;

use ecost_machine::Machine;
use ecost_model::Model;
use ecost_units::{Point, Result};

use crate::prediction::Prediction;

pub use axis::Axis;
pub use between::request_between;
pub use compare::{Comparison, Crossover, Duel, Exponents, Side, compare};
pub use crossings::{WorkingSet, miss_ratios, working_sets};
pub use explanation::{Explanation, explain};
pub use hotspots::{Hotspot, by_function, by_line};
pub use limits::{Largest, Limits, largest};
pub use scaling::{Scaling, Step, scaling};
pub use upgrades::{Change, Upgrade, upgrades, what_if};

use crate::{Options, predict, target};

/// What a question is about: one program at one point on one machine.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    /// The program, with one combination of names: see [`Model::select`].
    pub model: &'a Model,
    /// A value for each of its parameters; see [`filled`].
    pub at: &'a Point,
    /// The machine.
    pub machine: &'a Machine,
}

impl Subject<'_> {
    /// The prediction at this point, under the default time model.
    pub fn predict(&self) -> Result<Prediction> {
        predict(self.model, self.at, self.machine, &Options::default())
    }

    /// The prediction with one parameter changed.
    pub fn predict_with(&self, parameter: &str, value: f64) -> Result<Prediction> {
        Subject { at: &self.at.clone().with(parameter, value), ..*self }.predict()
    }
}

/// `at`, with each parameter that it leaves out taken from the largest measured run.
pub fn filled(model: &Model, at: &Point) -> Result<Point> {
    let model = model.select(at)?;
    let largest = target::largest(model, |_| true).map(|run| run.at.clone()).unwrap_or_default();
    let at = at.iter().fold(largest, |point, (name, value)| point.with(name, value));
    target::complete(model, &at)
}
