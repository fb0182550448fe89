//! The commands, in groups that follow the pipeline.

mod exchanging;
mod measuring;
mod planning;
mod predicting;
mod presenting;
mod queueing;
mod running;

use ecost_units::Result;

#[derive(clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "a process holds one of these")]
pub(crate) enum Command {
    #[command(flatten)]
    Predicting(predicting::Command),
    #[command(flatten)]
    Measuring(measuring::Command),
    #[command(flatten)]
    Planning(planning::Command),
    #[command(flatten)]
    Queueing(queueing::Command),
    #[command(flatten)]
    Running(running::Command),
    #[command(flatten)]
    Presenting(presenting::Command),
    #[command(flatten)]
    Exchanging(exchanging::Command),
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Predicting(command) => command.run(),
            Self::Measuring(command) => command.run(),
            Self::Planning(command) => command.run(),
            Self::Queueing(command) => command.run(),
            Self::Running(command) => command.run(),
            Self::Presenting(command) => command.run(),
            Self::Exchanging(command) => command.run(),
        }
    }
}
