//! Measures the present machine.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod core;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod describe;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod memory;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod system;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod timing;

use ecost_machine::Machine;
use ecost_units::Result;

/// The model of this machine's CPU, which [`measure`] records as [`Machine::cpu`].
pub fn identity() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    identity_from(&info).unwrap_or_else(|| std::env::consts::ARCH.to_owned())
}

fn identity_from(cpuinfo: &str) -> Option<String> {
    let field = |wanted: &str| {
        let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.trim() == wanted).map(|(_, value)| value.trim())
    };
    // Hypervisors give many generations the same name.
    Some(format!(
        "{} (family {}, model {})",
        field("model name")?,
        field("cpu family")?,
        field("model")?
    ))
}

/// The cores that this process may use.
pub fn cores() -> u32 {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)
}

/// Measures the clock, flop rate, caches, cost curves and kernel costs. It takes a few seconds.
pub fn measure() -> Result<Machine> {
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    return describe::this_machine();
    #[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
    Err(ecost_units::Error::new(
        "only x86-64 Linux machines can be measured",
        "name a built-in machine or a machine file with --machine",
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_identity_tells_generations_apart() {
        let info = "processor\t: 0\ncpu family\t: 25\nmodel\t\t: 1\nmodel name\t: AMD EPYC\n";
        assert_eq!(super::identity_from(info).unwrap(), "AMD EPYC (family 25, model 1)");
    }
}
