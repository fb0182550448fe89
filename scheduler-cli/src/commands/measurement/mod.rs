//! Commands that measure programs.

mod doctor;
mod profile;

use ecost_units::Result;

#[derive(clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "a process holds one of these")]
pub(crate) enum Command {
    Profile(profile::Args),
    Doctor(doctor::Args),
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Profile(args) => args.run(),
            Self::Doctor(args) => args.run(),
        }
    }
}
