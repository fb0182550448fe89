//! Commands that measure programs.

mod doctor;
mod profile;
mod scan;
mod sweep;

use ecost_units::Result;

pub(crate) use scan::Scan;
pub(crate) use sweep::{RunArgs, SweepArgs, measure};

#[derive(clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "a process holds one of these")]
pub(crate) enum Command {
    Profile(profile::Args),
    Doctor(doctor::Args),
    /// Supervises one run for the ecost that started it
    #[command(name = ecost_profiler::KEEPER_COMMAND, hide = true)]
    Keep,
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Profile(args) => args.run(),
            Self::Doctor(args) => args.run(),
            Self::Keep => ecost_profiler::keep(),
        }
    }
}
