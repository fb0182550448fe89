//! Bounds on the time, memory and scratch space that a file may cost.

/// The longest record, which is held in memory while its end is sought.
pub(crate) const MAX_RECORD: usize = 256 << 20;
/// The longest header, which is held in memory.
pub(crate) const MAX_HEADER: usize = 256 << 20;
/// The most files in a folder.
pub(crate) const MAX_FILES: usize = 2_000_000;

/// How much of a file is read when it is opened, in uncompressed bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// A larger file is sampled by seeking, where its format allows.
    pub seek_above: u64,
    /// The most that is read from the start of a file that is not sampled by seeking.
    pub read_at_most: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { seek_above: 256 << 20, read_at_most: 1 << 30 }
    }
}
