//! Commands that plan workflows.

mod render;
mod schedule;

use ecost_units::Result;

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
