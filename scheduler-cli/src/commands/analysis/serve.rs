//! `ecost serve`: the prediction service.

use std::net::SocketAddr;
use std::path::PathBuf;

use ecost_units::Result;

use crate::output;

/// Answer predictions, what-ifs and schedules over HTTP
#[derive(clap::Args)]
#[command(after_help = "Example:
  ecost serve models/
  curl 'http://127.0.0.1:8417/v1/predict?model=matmul&at=n=2000'")]
pub(crate) struct Args {
    /// The folder of models (*.json) and machine files (*.toml); nothing else is read
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// The address and port. Any but a loopback address needs a token; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:8417")]
    listen: SocketAddr,
    /// Require `Authorization: Bearer TOKEN`. Prefer the variable, which `ps` does not show
    #[arg(long, env = "ECOST_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Answer every user of this host. Without this or a token, only you are answered
    #[arg(long)]
    all_users: bool,
}

pub(super) fn run(args: Args) -> Result<()> {
    let announce = |address| output::print(format_args!("http://{address}"));
    ecost_server::serve(&args.folder, args.listen, args.token, args.all_users, announce)
}
