//! The memory that a trial may take.

use ecost_units::Bytes;

/// The part of the free memory that a trial may take. The rest covers what it gains between two
/// samples, and the kernel's page tables.
const USABLE: f64 = 0.9;

/// The variable that gives a limit which no cgroup shows, as where a batch system polls.
pub const MEMORY_LIMIT_VARIABLE: &str = "ECOST_MEMORY_LIMIT";

/// The bytes that a trial may hold resident now.
pub fn usable_memory() -> Option<u64> {
    let stated = std::env::var(MEMORY_LIMIT_VARIABLE).ok().and_then(|text| text.parse().ok());
    let limits =
        ecost_os::cgroup::free_memory().into_iter().chain(stated.map(|Bytes(bytes)| bytes));
    limits.min().map(|bytes| (USABLE * bytes as f64) as u64)
}
