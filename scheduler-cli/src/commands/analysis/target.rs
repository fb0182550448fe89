//! The arguments that say which size and machines a question is about.

use crate::args::{At, MachineArgs};

#[derive(clap::Args)]
pub(super) struct TargetArgs {
    #[command(flatten)]
    pub(super) at: At,
    /// The parameter to treat as the size [default: the one that changes the work most]
    #[arg(long, value_name = "NAME")]
    pub(super) vary: Option<String>,
    #[command(flatten)]
    pub(super) machines: MachineArgs,
}
