//! The system that ecost runs on.

use std::env::consts::{ARCH, OS};

use ecost_units::{Error, Result};

/// Fails unless programs can be profiled on this kind of system.
pub fn check_platform() -> Result<()> {
    check(OS, ARCH)
}

fn check(os: &str, arch: &str) -> Result<()> {
    if (os, arch) == ("linux", "x86_64") { Ok(()) } else { Err(unsupported(os, arch)) }
}

pub(crate) fn unsupported(os: &str, arch: &str) -> Error {
    Error::new(
        format!("profiling needs x86-64 Linux, and this is {arch} {os}"),
        "profile on such a machine and copy the profile or model here; the other commands work",
    )
}

/// The processor's description of itself.
pub(crate) fn cpuinfo() -> String {
    std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_platforms_are_named_and_refused() {
        assert!(check("linux", "x86_64").is_ok());
        for (os, arch) in [("macos", "x86_64"), ("linux", "aarch64")] {
            let cause = check(os, arch).unwrap_err().cause().to_owned();
            assert!(cause.contains("x86-64 Linux") && cause.contains(&format!("{arch} {os}")));
        }
    }
}
