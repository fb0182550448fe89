//! Space on file systems.

use std::path::Path;

/// The bytes that a user may still write in `folder`.
pub fn free_bytes(folder: &Path) -> Option<u64> {
    rustix::fs::statvfs(folder).ok().map(|found| found.f_bavail.saturating_mul(found.f_frsize))
}
