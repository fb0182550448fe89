//! Reaches a host through OpenSSH's own client, and brings ecost along.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ecost_units::{Error, Result};
use serde::{Deserialize, Serialize};

use super::link::{Dialer, FILES, Link, Stage};
use super::{Remote, Transport};
use crate::shell::quote;

/// What the starting script exits with when the host has no copy of ecost.
const LACKS_ECOST: i32 = 97;
/// What `ssh` exits with when it cannot connect.
const CANNOT_CONNECT: i32 = 255;

/// A host that OpenSSH reaches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ssh {
    /// The destination, as `ssh` takes it.
    pub host: String,
    /// A file to use in place of `~/.ssh/config`.
    pub config: Option<PathBuf>,
    /// The folder to stage files into.
    pub workdir: Option<String>,
    /// Whether it sees the workflow's folder, if the user said.
    pub shared: Option<bool>,
}

impl Ssh {
    fn host(&self) -> Remote<'_> {
        Remote { host: &self.host, workdir: self.workdir.as_deref(), shared: self.shared }
    }

    /// The options that `ssh` gets before the host's name.
    fn options(&self) -> Vec<String> {
        let config = self
            .config
            .iter()
            .flat_map(|file| ["-F".to_owned(), file.to_string_lossy().into_owned()]);
        // Nobody answers a prompt overnight, and a silent link must be noticed.
        let settings = [
            "BatchMode=yes",
            "ServerAliveInterval=10",
            "ServerAliveCountMax=3",
            "ConnectTimeout=20",
        ];
        config
            .chain(["-T".to_owned()])
            .chain(settings.map(|setting| format!("-o{setting}")))
            .collect()
    }

    /// The command that runs `script` there in `sh`, whatever the login shell.
    fn command(&self, script: &str) -> Vec<String> {
        let remote = ["--".to_owned(), self.host.clone(), format!("sh -c {}", quote(script))];
        ["ssh".to_owned()].into_iter().chain(self.options()).chain(remote).collect()
    }

    fn install(&self, program: &Path, copy: &str) -> Result<()> {
        let file = File::open(program).map_err(|error| Error::io("read", program, &error))?;
        let size = file.metadata().map_or(0, |found| found.len());
        // A copy that a dropped connection cut short must never get the final name.
        let script = format!(
            r#"p={}; d=$p.$$; mkdir -p "${{p%/*}}" && cat >"$d" && test $(wc -c <"$d") = {size} && chmod +x "$d" && mv "$d" "$p" || {{ rm -f "$d"; exit 1; }}"#,
            quote(copy)
        );
        let command = self.command(&script);
        let said = match Command::new(&command[0]).args(&command[1..]).stdin(file).output() {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            Err(error) => error.to_string(),
        };
        Err(Error::new(
            format!("cannot copy ecost to `{}`: {said}", self.host),
            "give the resource a `workdir` that is writable and has room",
        ))
    }
}

impl Transport for Ssh {
    fn remote(&self) -> Option<Remote<'_>> {
        Some(self.host())
    }

    fn connect(
        &self,
        program: &Path,
        hash: &dyn Fn() -> String,
        patience: Duration,
    ) -> Result<(Dialer, Option<Link>, PathBuf)> {
        let copy = Path::new(".")
            .join(self.host().base())
            .join(format!("bin/ecost-{}", hash()))
            .to_string_lossy()
            .into_owned();
        let start = format!("test -x {0} || exit {LACKS_ECOST}; exec {0} supervise", quote(&copy));
        let dialer = Dialer::new(self.command(&start), patience);
        let mut tried = dialer.try_dial(&FILES);
        if tried.as_ref().is_err_and(|refusal| refusal.stage == Stage::Exited(LACKS_ECOST)) {
            self.install(program, &copy)?;
            tried = dialer.try_dial(&FILES);
        }
        match tried {
            Ok(link) => Ok((dialer, Some(link), copy.into())),
            Err(refusal)
                if matches!(refusal.stage, Stage::Spawn | Stage::Exited(CANNOT_CONNECT)) =>
            {
                Err(Error::new(
                    format!("cannot reach `{}`: {}", self.host, refusal.said),
                    format!("check that `ssh {}` logs in without a prompt", self.host),
                ))
            }
            Err(refusal) => Err(Error::new(
                format!(
                    "this ecost, built for {} on {}, cannot run on `{}`: {}",
                    std::env::consts::OS,
                    std::env::consts::ARCH,
                    self.host,
                    refusal.said
                ),
                format!(
                    "put a build of the same version for that host at {copy}, or choose a `workdir` that allows programs"
                ),
            )),
        }
    }

    fn mpi_variables(&self) -> Vec<(String, String)> {
        let names = ["OMPI_MCA_plm_rsh_args", "PRTE_MCA_plm_ssh_args"];
        names.map(|name| (name.to_owned(), self.options().join(" "))).into()
    }
}
