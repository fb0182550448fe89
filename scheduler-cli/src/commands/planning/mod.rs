//! Commands that plan workflows.

mod choices;
mod file_sizes;
mod load;
pub(crate) mod local;
mod model_costs;
mod read;
mod render;
mod schedule;

use ecost_units::Result;

pub(crate) use load::{Loaded, PlanArgs};
pub(crate) use model_costs::ModelCosts;
pub(crate) use read::read_workflow;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Schedule(schedule::Args),
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Schedule(args) => schedule::run(&args),
        }
    }
}
