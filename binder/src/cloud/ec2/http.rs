//! One request through `curl`, which brings the system's TLS, certificates and proxies.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use ecost_units::Error;

use super::Failure;

const OPTIONS: [&str; 7] = [
    "silent",
    "show-error",
    "globoff",
    "connect-timeout = 10",
    "max-time = 30",
    "max-filesize = 67108864",
    r#"write-out = "\n%{http_code}""#,
];
/// What `curl` exits with if it found no proxy, host or connection, or TLS failed.
const NEVER_SENT: [i32; 6] = [5, 6, 7, 35, 60, 77];

/// The status and the text of the answer. All goes through a pipe, where no other user can read it.
pub(super) fn post(url: &str, headers: &[String], body: &str) -> Result<(u16, String), Failure> {
    let option = |name: &str, value: &str| {
        let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        format!("{name} = \"{escaped}\"")
    };
    let mut lines = Vec::from(OPTIONS.map(String::from));
    lines.extend([option("url", url), option("data-binary", body), option("header", "Expect:")]);
    lines.extend(headers.iter().map(|header| option("header", header)));
    lines.extend(std::env::var("AWS_CA_BUNDLE").ok().map(|file| option("cacert", &file)));
    let mut command = Command::new("curl");
    // In a group of its own, it outlives Ctrl-C, after which instances have still to be ended.
    command.args(["-q", "--config", "-"]).process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let cannot_run = |error| Error::new(format!("cannot run `curl`: {error}"), "install curl");
    let mut child = command.spawn().map_err(cannot_run)?;
    // If it is gone, its status says more than this error would.
    let _ =
        child.stdin.take().map(|mut input| input.write_all((lines.join("\n") + "\n").as_bytes()));
    let (code, said) = match child.wait_with_output() {
        Ok(output) => {
            let text = String::from_utf8_lossy(&output.stdout);
            let parts = text.rsplit_once('\n').filter(|_| output.status.success());
            if let Some((text, Ok(status))) = parts.map(|(text, status)| (text, status.parse())) {
                return Ok((status, text.to_owned()));
            }
            (output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned())
        }
        Err(error) => (None, error.to_string()),
    };
    Err(Failure {
        error: Error::new(
            format!("cannot reach {url}: {}", said.lines().next().unwrap_or_default()),
            "check the network, and the resource's `region` or `endpoint`",
        ),
        may_have_worked: !code.is_some_and(|code| NEVER_SENT.contains(&code)),
        is_passing: true,
    })
}
