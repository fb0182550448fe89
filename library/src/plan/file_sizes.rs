//! The sizes of the files that `at_size` names.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use ecost_units::{Error, Point, Result};

/// A file as it was when measured, and whether its uncompressed size was asked for.
type Version = (PathBuf, Option<SystemTime>, u64, bool);

#[derive(Default)]
pub(crate) struct FileSizes {
    /// What the writers of files are expected to write, by the path that tasks give.
    pub(super) expected: HashMap<String, f64>,
    measured: Mutex<HashMap<Version, Result<u64>>>,
}

impl FileSizes {
    /// What the writers of these files are expected to write in all.
    pub(super) fn expected(&self, files: &[String]) -> Option<f64> {
        files.iter().map(|file| self.expected.get(file)).sum()
    }

    /// The value of `parameter` for these files of `folder` together.
    pub(crate) fn total(&self, parameter: &str, folder: &Path, files: &[String]) -> Result<f64> {
        files.iter().map(|file| self.measure(parameter, &folder.join(file))).sum()
    }

    /// The value of `parameter` for a file or folder. `input` counts uncompressed bytes, as it did
    /// when its model was measured; any other parameter counts the bytes on disk.
    fn measure(&self, parameter: &str, path: &Path) -> Result<f64> {
        let unreadable = |error| Error::io("read", path, &error);
        let (found, uncompressed) =
            (path.metadata().map_err(unreadable)?, parameter == Point::INPUT);
        let measure = || match uncompressed && found.len() > 0 {
            true => ecost_samples::uncompressed_size(path).map(|bytes| bytes.0),
            false => ecost_binder::bytes_in(path).map_err(unreadable),
        };
        let version = (path.to_owned(), found.modified().ok(), found.len(), uncompressed);
        let mut measured = self.measured.lock().unwrap_or_else(PoisonError::into_inner);
        measured.entry(version).or_insert_with(measure).clone().map(|bytes| bytes as f64)
    }

    /// Forgets what was measured, since a folder's date does not show what is written deep in it.
    pub(crate) fn forget(&self, path: &Path) {
        if path.is_dir() {
            self.measured
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .retain(|key, _| key.0 != path);
        }
    }
}
