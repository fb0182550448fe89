//! `ecost serve`: the prediction service.

mod answers;
mod catalog;
mod guard;
mod listen;
mod openapi;
mod owner;
mod routes;
mod schedule;

use std::net::SocketAddr;
use std::path::PathBuf;

use ecost_units::{Error, Result};

use catalog::Folder;

const SHORTEST_TOKEN: usize = 16;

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
    check_exposure(args.listen, args.token.as_deref())?;
    let folder = Folder::open(&args.folder)?;
    let runtime = tokio::runtime::Runtime::new().map_err(|error| {
        Error::new(format!("cannot start threads: {error}"), "raise the limit on processes")
    })?;
    let served = runtime.block_on(listen::serve(args.listen, folder, args.token, args.all_users));
    runtime.shutdown_background();
    served
}

fn check_exposure(address: SocketAddr, token: Option<&str>) -> Result<()> {
    const REMEDY: &str = "set ECOST_TOKEN to a secret, such as `openssl rand -hex 16` prints";
    match token {
        None if !address.ip().is_loopback() => Err(Error::new(
            format!("{address} is open to other hosts, and there is no token"),
            REMEDY,
        )),
        Some(token)
            if token.len() < SHORTEST_TOKEN || !token.bytes().all(|b| b.is_ascii_graphic()) =>
        {
            let cause = format!("a token needs {SHORTEST_TOKEN} or more visible ASCII characters");
            Err(Error::new(cause, REMEDY))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_a_token() {
        let allowed =
            |address: &str, token| check_exposure(address.parse().unwrap(), token).is_ok();
        assert!(allowed("127.0.0.1:1", None) && allowed("[::1]:1", None));
        assert!(!allowed("0.0.0.0:1", None) && !allowed("[::]:1", None));
        assert!(!allowed("0.0.0.0:1", Some("")) && !allowed("0.0.0.0:1", Some("short")));
        assert!(allowed("0.0.0.0:1", Some("0123456789abcdef")));
    }
}
