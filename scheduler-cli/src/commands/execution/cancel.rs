//! `ecost cancel`

use std::path::PathBuf;
use std::time::Duration;

use ecost_binder::RunFolder;
use ecost_units::Result;

use crate::output;

const PATIENCE: Duration = Duration::from_secs(20);

/// Stop a run and all its tasks, whether or not its `ecost run` is still alive
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ecost cancel workflow.toml")]
pub(crate) struct Args {
    /// A workflow, or a folder for the last one run there
    #[arg(default_value = ".")]
    workflow: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> Result<()> {
    match ecost_binder::cancel(&RunFolder::find(&args.workflow)?, PATIENCE)? {
        cancelled if args.json => {
            output::print_json(&serde_json::json!({ "cancelled": cancelled }))
        }
        true => output::print("the run is cancelled, and nothing of it is running"),
        false => output::print("nothing was running"),
    }
}
