//! The interface on systems other than Linux, where both ways in refuse.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use ecost_units::{Error, Result};
use serde::{Deserialize, Serialize};

/// A private folder, which needs Linux.
#[derive(Debug)]
pub enum Scratch {}

/// A way to isolate trials, which needs Linux.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Isolation {}

/// One trial's view of the file system, which needs Linux.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Sandbox {}

/// What one trial wrote, which needs Linux.
#[derive(Debug)]
pub enum Guard {}

impl Scratch {
    /// Refuses.
    pub fn create() -> Result<Self> {
        Err(Error::new("trial runs need Linux", "measure the program on a Linux machine"))
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        match *self {}
    }
}

impl Isolation {
    /// Refuses.
    pub fn detect(_: &Scratch) -> Result<Self> {
        Err(crate::refusal("that needs Linux"))
    }

    /// Prepares one trial.
    pub fn sandbox(
        &self,
        _: &Scratch,
        _shared: Vec<PathBuf>,
        _replaced: Vec<(PathBuf, PathBuf)>,
    ) -> Result<(Sandbox, Guard)> {
        match *self {}
    }

    /// What to tell the user whose program fails.
    pub fn hint(&self) -> Option<&str> {
        match *self {}
    }
}

impl fmt::Display for Isolation {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {}
    }
}

impl Sandbox {
    /// The path by which the trial reaches a file.
    pub fn locate(&self, _: &Path) -> PathBuf {
        match *self {}
    }

    /// Moves this process into the sandbox.
    pub fn enter(&self) -> io::Result<()> {
        match *self {}
    }
}
