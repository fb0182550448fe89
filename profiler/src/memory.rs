//! The memory that a trial may take.

/// The part of the free memory that a trial may take. The rest covers what it gains between two
/// samples, and the kernel's page tables.
const USABLE: f64 = 0.9;

/// The bytes that a trial may hold resident now.
pub fn usable_memory() -> Option<u64> {
    ecost_os::cgroup::free_memory().map(|bytes| (USABLE * bytes as f64) as u64)
}
