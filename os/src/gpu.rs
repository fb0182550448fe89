//! The GPUs that this process may use.

use std::process::{Command, Stdio};

/// The variable that lists the devices which a CUDA program sees.
pub const VISIBLE: &str = "CUDA_VISIBLE_DEVICES";

/// The devices to which this process was confined, if it was.
pub fn given() -> Option<Vec<String>> {
    std::env::var(VISIBLE).ok().map(|list| listed(&list))
}

/// As for CUDA, the list ends before the first entry that names no device, such as `-1`.
fn listed(list: &str) -> Vec<String> {
    let is_device = |name: &&str| {
        name.parse::<u32>().is_ok() || name.starts_with("GPU-") || name.starts_with("MIG-")
    };
    list.split(',').map(str::trim).take_while(is_device).map(String::from).collect()
}

/// How many there are: those that were given, or else those that `nvidia-smi` lists.
pub fn count() -> u32 {
    let installed = || {
        let output = Command::new("nvidia-smi").arg("-L").stdin(Stdio::null()).output().ok();
        let listing = output.map(|output| output.stdout).unwrap_or_default();
        listing.split(|byte| *byte == b'\n').filter(|line| line.starts_with(b"GPU ")).count()
    };
    given().map_or_else(installed, |devices| devices.len()) as u32
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_list_ends_where_it_names_no_device() {
        assert_eq!(super::listed("2, GPU-8f6c,-1,3"), ["2", "GPU-8f6c"]);
        assert!(super::listed("").is_empty() && super::listed("NoDevFiles").is_empty());
    }
}
