//! Owns what one trial writes.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::scratch::{self, Scratch};
use super::snapshot::Snapshot;
use super::tree;

/// The file, beside the trials' folders, that says why the scratch is no longer as ecost made it.
const SPOILED: &str = "spoiled";

/// Removes what a trial wrote when it is dropped, which must wait until the trial has ended.
#[derive(Debug)]
pub struct Guard {
    folder: PathBuf,
    snapshot: Option<Snapshot>,
    /// The bytes that were there before the trial.
    prepared: u64,
}

impl Guard {
    pub(super) fn create(scratch: &Scratch) -> io::Result<Self> {
        if let Ok(reason) = fs::read_to_string(scratch.trials().join(SPOILED)) {
            return Err(io::Error::other(reason));
        }
        let folder = scratch::private_folder(&scratch.trials(), "")?.keep();
        Ok(Self { folder, snapshot: None, prepared: 0 })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Undertakes to restore the scratch too, but for the folders that are `shared`.
    pub(super) fn cover(&mut self, scratch: &Scratch, shared: &[PathBuf]) -> io::Result<()> {
        let skipped = [shared, &[scratch.trials()]].concat();
        self.snapshot = Some(Snapshot::take(scratch.path(), skipped, &self.folder.join("kept"))?);
        Ok(())
    }

    pub(super) fn start_counting(&mut self) {
        self.prepared = self.bytes_written();
    }

    /// The disk space that the trial's writes take so far, outside the shared folders. This walks
    /// all of them: [`Scratch::free_bytes`] is the one to poll.
    pub fn bytes_written(&self) -> u64 {
        let all =
            tree::walk(&self.folder, &[]).chain(self.snapshot.iter().flat_map(Snapshot::additions));
        let blocks: u64 = all.filter(|(_, it)| it.is_file()).map(|(_, it)| it.blocks()).sum();
        (blocks * 512).saturating_sub(self.prepared)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.snapshot.as_ref().map(Snapshot::restore) {
            // This fails if the scratch is gone, and then no trial follows.
            let _ = fs::write(self.folder.with_file_name(SPOILED), error.to_string());
        }
        // Whatever stays goes with the scratch.
        let _ = tree::remove(&self.folder);
    }
}
