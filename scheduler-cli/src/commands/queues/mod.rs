//! Commands that learn from batch queues.

mod queue;

use ecost_units::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Queue(queue::Args),
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Queue(args) => args.run(),
        }
    }
}
