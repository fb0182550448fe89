//! The system that ecost runs on.

use std::env::consts::{ARCH, OS};
use std::fs;

use ecost_os::kernel::{field, value};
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

/// The processor, as it describes itself.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cpu {
    pub(crate) name: Option<String>,
    pub(crate) vendor: String,
    pub(crate) family: u64,
    pub(crate) model: u64,
}

impl Cpu {
    pub(crate) fn this() -> Self {
        let text = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        Self {
            name: value(&text, "model name").map(str::to_owned),
            vendor: value(&text, "vendor_id").unwrap_or_default().to_owned(),
            family: field(&text, "cpu family").unwrap_or(0),
            model: field(&text, "model").unwrap_or(0),
        }
    }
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
