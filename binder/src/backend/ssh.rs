//! The SSH back end: reaches a host through OpenSSH's own client, and brings ecost along.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use ecost_units::{Error, Result};

use super::link::{Dialer, Link};
use crate::agent::Role;
use crate::work::Ssh;

/// What the starting script exits with when the host has no copy of ecost.
const LACKS_ECOST: i32 = 97;
/// What `ssh` exits with when it cannot connect.
const CANNOT_CONNECT: i32 = 255;

/// `text` as one word of a POSIX shell.
pub(crate) fn quote(text: &str) -> String {
    let plain = !text.is_empty()
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./=:,".contains(c));
    if plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

impl Ssh {
    /// The options that `ssh` gets before the host's name.
    pub(crate) fn options(&self) -> Vec<String> {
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

    /// The folder for ecost's files, from the home folder unless it is absolute.
    pub(crate) fn base(&self) -> &str {
        self.workdir
            .as_deref()
            .map_or(".cache/ecost", |folder| folder.strip_prefix("~/").unwrap_or(folder))
    }

    /// Checks that agents can be started, copying `program` over if need be.
    /// Gives the way to start them, one that serves files, and the path of the program there.
    pub(crate) fn reach(
        &self,
        program: &Path,
        hash: &str,
        patience: Duration,
    ) -> Result<(Dialer, Link, String)> {
        let copy = Path::new(".")
            .join(self.base())
            .join(format!("bin/ecost-{hash}"))
            .to_string_lossy()
            .into_owned();
        let start = format!("test -x {0} || exit {LACKS_ECOST}; exec {0} supervise", quote(&copy));
        let dialer = Dialer::new(self.command(&start), patience);
        let mut tried = dialer.try_dial(&Role::Files);
        if tried.as_ref().is_err_and(|refusal| refusal.status == Some(LACKS_ECOST)) {
            self.install(program, &copy)?;
            tried = dialer.try_dial(&Role::Files);
        }
        match tried {
            Ok(link) => Ok((dialer, link, copy)),
            Err(refusal)
                if refusal.status == Some(CANNOT_CONNECT)
                    || refusal.said.starts_with("cannot run `ssh`") =>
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn a_word_quoted_twice_survives_two_shells(word in "[ -~\né]{0,20}") {
            let once = shlex::split(&super::quote(&super::quote(&word))).unwrap();
            prop_assert_eq!(once.len(), 1);
            prop_assert_eq!(shlex::split(&once[0]).unwrap(), [word]);
        }
    }
}
