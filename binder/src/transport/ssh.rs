//! Reaches a host through OpenSSH's own client, and brings ecost along.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ecost_units::{Error, Result};
use serde::{Deserialize, Serialize};

use super::link::{Dialer, FILES, Link, Refusal, Stage};
use super::{Remote, Transport};
use crate::connection::binaries::{Binaries, Binary};
use crate::shell::quote;

/// What the starting script exits with when the host has no copy of ecost.
const LACKS_ECOST: i32 = 97;
/// What `ssh` exits with when it cannot connect.
const CANNOT_CONNECT: i32 = 255;
/// Nobody answers a prompt overnight, and a silent link must be noticed.
const OPTIONS: [&str; 5] = [
    "-T",
    "-oBatchMode=yes",
    "-oServerAliveInterval=10",
    "-oServerAliveCountMax=3",
    "-oConnectTimeout=20",
];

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
    /// More options for `ssh`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
}

impl Ssh {
    /// The same login, to a machine that has just been made, so that nobody knows its key. The first
    /// that it shows is kept in `known_hosts` under its `id`, and any other is refused. Addresses are
    /// used again, so the user's own file and shared connections are left out of it.
    pub(crate) fn to_new_host(&self, address: &str, id: &str, known_hosts: &Path) -> Self {
        let file = known_hosts.to_string_lossy();
        let file = file.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%");
        let own = [
            "-oStrictHostKeyChecking=accept-new".to_owned(),
            format!("-oUserKnownHostsFile=\"{file}\""),
            format!("-oHostKeyAlias={id}"),
            "-oControlPath=none".to_owned(),
            "-oForwardAgent=no".to_owned(),
        ];
        Self {
            host: address.to_owned(),
            options: [&self.options[..], &own].concat(),
            ..self.clone()
        }
    }

    /// The options that `ssh` gets before the host's name.
    fn options(&self) -> Vec<String> {
        let config = self.config.iter().flat_map(|file| ["-F".into(), file.display().to_string()]);
        config.chain(OPTIONS.map(String::from)).chain(self.options.clone()).collect()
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
    fn remote(&self) -> Remote<'_> {
        Remote { host: &self.host, workdir: self.workdir.as_deref(), shared: self.shared }
    }

    fn connect(&self, binaries: &Binaries, patience: Duration) -> Result<(Dialer, Link)> {
        let folder = Path::new(".").join(self.remote().base()).join("bin");
        let dialer = |check: &str| {
            let (choose, start) = (binaries.choose(&folder), Binaries::start());
            let script = format!("set supervise; {choose}; {check}{start}; exit 126");
            Dialer::new(self.command(&script), patience)
        };
        let check = format!(
            r#"test -z "$ecost_copy" || test -f "$ecost_copy" || {{ echo "$ecost_arch" >&2; exit {LACKS_ECOST}; }}; "#
        );
        let (mut tried, dialer, mut copied) = (dialer(&check).dial(&FILES), dialer(""), Ok(()));
        if let Err(Refusal { stage: Stage::Exited(LACKS_ECOST), said }) = &tried {
            let wanted = binaries.all().iter().find(|binary| said.ends_with(binary.architecture));
            let Binary { path, name, .. } = wanted.unwrap_or(binaries.own());
            // Without a copy, the host may still have an ecost of its own.
            copied = self.install(path, &folder.join(name).to_string_lossy());
            tried = dialer.dial(&FILES);
        }
        let host = &self.host;
        let link = tried.map_err(|Refusal { stage, said }| match stage {
            Stage::Spawn | Stage::Exited(CANNOT_CONNECT) => Error::new(
                format!("cannot reach `{host}`: {said}"),
                format!("check that `ssh {host}` logs in without a prompt"),
            ),
            _ => copied.err().unwrap_or_else(|| binaries.cannot_run(host, &said)),
        })?;
        Ok((dialer, link))
    }

    fn mpi_variables(&self) -> Vec<(String, String)> {
        let names = ["OMPI_MCA_plm_rsh_args", "PRTE_MCA_plm_ssh_args"];
        names.map(|name| (name.to_owned(), self.options().join(" "))).into()
    }
}
