//! Commands that explain, draw and serve predictions.

mod compare;
mod explain;
mod report;
mod serve;
mod target;

use ecost_units::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Explain(explain::Args),
    Compare(compare::Args),
    Report(report::Args),
    Serve(serve::Args),
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Explain(args) => explain::run(&args),
            Self::Compare(args) => compare::run(&args),
            Self::Report(args) => report::run(&args),
            Self::Serve(args) => serve::run(args),
        }
    }
}
