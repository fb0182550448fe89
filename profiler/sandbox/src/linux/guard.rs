//! Owns what one trial writes.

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
}

impl Guard {
    pub(super) fn create(scratch: &Scratch) -> io::Result<Self> {
        if let Ok(reason) = fs::read_to_string(scratch.trials().join(SPOILED)) {
            return Err(io::Error::other(reason));
        }
        let folder = scratch::private_folder(&scratch.trials(), "")?.keep();
        Ok(Self { folder, snapshot: None })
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
