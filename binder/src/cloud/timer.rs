//! The timer by which an instance ends itself, for when nothing is left to end it.

use std::path::Path;

use crate::shell::quote;

/// The user data of an instance that shuts down once it has been up for `limit` seconds, or for as
/// many as `file` says by then.
pub(super) fn script(limit: f64, file: &Path) -> String {
    let file = quote(&file.to_string_lossy());
    format!(
        r#"#!/bin/sh
(
  limit={limit:.0}
  while read -r up rest </proc/uptime && [ "${{up%.*}}" -lt "$limit" ]; do
    sleep 1
    read -r new <{file}
    case $new in '' | *[!0-9]*) ;; *) limit=$new ;; esac
  done
  shutdown -h now || poweroff -f
) </dev/null >/dev/null 2>&1 &
"#
    )
}

/// What sets the timer. It has one length, so that it can be written over the last in place.
pub(super) fn setting(limit: f64) -> String {
    format!("{limit:<15.0}\n")
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::process::Command;

    use super::*;

    fn uptime() -> f64 {
        fs::read_to_string("/proc/uptime").unwrap().split(' ').next().unwrap().parse().unwrap()
    }

    #[test]
    fn the_timer_shuts_down_at_its_limit_or_at_the_last_that_was_set() {
        for (first, renewed) in [(1.0, None), (1e6, Some(2.0))] {
            let folder = tempfile::tempdir().unwrap();
            let path = |name: &str| folder.path().join(name);
            // Nothing else is on the path, so only this stand-in can be taken for `shutdown`.
            fs::write(path("shutdown"), "#!/bin/sh\necho \"$*\" > down\n").unwrap();
            fs::set_permissions(path("shutdown"), fs::Permissions::from_mode(0o755)).unwrap();
            symlink("/bin/sleep", path("sleep")).unwrap();
            let (now, file) = (uptime().ceil(), path("it's $(a) limit"));
            renewed.inspect(|more| fs::write(&file, setting(now + more)).unwrap());
            let mut shell = Command::new("/bin/sh");
            shell.env_clear().env("PATH", folder.path()).current_dir(folder.path());
            assert!(
                shell
                    .args(["-c", &(script(now + first, &file) + "wait")])
                    .status()
                    .unwrap()
                    .success()
            );
            assert_eq!(fs::read_to_string(path("down")).unwrap(), "-h now\n");
            assert!(uptime() >= now + renewed.unwrap_or(first));
        }
    }
}
