//! The arguments that say which size and machines a question is about.

use ecost_model::Model;
use ecost_predictor::questions::Axis;
use ecost_units::{Error, Point, Result};

use crate::args::{At, MachineArgs};

#[derive(clap::Args)]
pub(super) struct TargetArgs {
    #[command(flatten)]
    at: At,
    /// The parameter to treat as the size [default: the one that changes the work most]
    #[arg(long, value_name = "NAME")]
    vary: Option<String>,
    #[command(flatten)]
    pub(super) machines: MachineArgs,
}

impl TargetArgs {
    /// The values that the user gave.
    pub(super) fn stated(&self) -> Result<Point> {
        self.at.point()
    }

    /// The parameter to search along, if the model has one.
    pub(super) fn axis(&self, model: &Model, at: &Point) -> Result<Option<Axis>> {
        Axis::of(model, at, self.vary.as_deref())
    }
}

/// The error for a question about sizes, put to a model without any.
pub(super) fn no_size() -> Error {
    Error::new(
        "the model has no size: no parameter but the number of workers was varied",
        "profile several sizes with -L n 100,200,…, or name a parameter with --vary",
    )
}
