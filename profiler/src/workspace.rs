//! The private folder of a set of trials, and what keeps them from the user's files.

use std::fmt;
use std::path::{Path, PathBuf};

use ecost_samples::{Input, Named};
use ecost_sandbox::{Guard, Isolation, Sandbox, Scratch};
use ecost_units::Result;

/// Holds samples, filled templates and whatever the trials write, until it is dropped.
#[derive(Debug)]
pub struct Workspace {
    scratch: Scratch,
    isolation: Option<Isolation>,
}

impl Workspace {
    /// One whose trials leave no trace. Fails where this system cannot give that.
    pub fn isolated() -> Result<Self> {
        let scratch = Scratch::create()?;
        Ok(Self { isolation: Some(Isolation::detect(&scratch)?), scratch })
    }

    /// One whose trials write to the user's files.
    pub fn in_place() -> Result<Self> {
        Ok(Self { scratch: Scratch::create()?, isolation: None })
    }

    /// Opens the user's input files, if there are any, to be sampled here.
    pub fn open(&self, files: &[Named]) -> Result<Option<Input>> {
        Input::open(files, self.path())
    }

    pub(crate) fn is_in_place(&self) -> bool {
        self.isolation.is_none()
    }

    /// Whether trials may run side by side. In a mirror of the working folder they may not.
    pub(crate) fn has_room_for_several(&self) -> bool {
        self.hint().is_none()
    }

    pub(crate) fn path(&self) -> &Path {
        self.scratch.path()
    }

    pub(crate) fn sandbox(
        &self,
        shared: Vec<PathBuf>,
        replaced: &[(PathBuf, PathBuf)],
    ) -> Result<Option<(Sandbox, Guard)>> {
        let isolation = self.isolation.as_ref();
        isolation.map(|found| found.sandbox(&self.scratch, shared, replaced.to_vec())).transpose()
    }

    /// What the isolation may have to do with a program's failure.
    pub(crate) fn hint(&self) -> Option<&str> {
        self.isolation.as_ref()?.hint()
    }
}

impl fmt::Display for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.isolation {
            Some(isolation) => isolation.fmt(f),
            None => f.write_str("trials run in place"),
        }
    }
}
