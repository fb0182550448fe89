//! A process that removes the scratch folder when ecost ends, however it ends.

use std::io;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::os;

/// Waits for its input to close. A program that outlives ecost may write for a while yet, hence
/// the loop. Only folders are unlocked: a file could be a hard link to one of the user's.
const SCRIPT: &str = r#"
trap '' HUP INT QUIT TERM
read -r _
tries=0
while [ -d "$1" ] && [ $((tries += 1)) -le 120 ]; do
    rm -rf "$1" && break
    find "$1" -type d ! -perm -700 -exec chmod u+rwx {} \;
    rm -rf "$1" || sleep 1
done
"#;

/// A shell in a session of its own, out of reach of signals to ecost's process group.
#[derive(Debug)]
pub(super) struct Janitor(Child);

impl Janitor {
    pub(super) fn start(folder: &Path) -> io::Result<Self> {
        let mut path = std::ffi::OsString::from("/usr/bin:/bin:");
        path.push(std::env::var_os("PATH").unwrap_or_default());
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "janitor"]).arg(folder).current_dir("/");
        shell.env_clear().env("PATH", path);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        os::start_in_new_session(&mut shell);
        shell.spawn().map(Self)
    }

    /// Ends a janitor that has nothing left to do. One that is merely dropped sets to work.
    pub(super) fn dismiss(&mut self) {
        // Both fail only if it is gone already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
