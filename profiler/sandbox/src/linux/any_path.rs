//! A path that can be serialised whatever its bytes; a `PathBuf` must be UTF-8.

use std::ffi::OsString;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct AnyPath(OsString);

impl<P: Into<PathBuf>> From<P> for AnyPath {
    fn from(path: P) -> Self {
        Self(path.into().into_os_string())
    }
}

impl Deref for AnyPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        Path::new(&self.0)
    }
}

/// Where the absolute `path` lies in a tree whose root is the folder `root`.
pub(super) fn under(root: &Path, path: &Path) -> PathBuf {
    root.components().chain(path.components().skip(1)).collect()
}
