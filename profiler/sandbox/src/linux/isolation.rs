//! Prepares each trial for the method that was chosen.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use ecost_units::{Error, Result};

use super::method::Method;
use super::mounts::MountTable;
use super::trial::Trial;
use super::writable::WritableFolders;
use super::{Guard, Sandbox, Scratch};
use crate::refusal;

/// A way to isolate trials that was seen to work here, from this process's working folder.
#[derive(Clone, Debug)]
pub struct Isolation {
    pub(super) method: Method,
    pub(super) privileged: bool,
    pub(super) working: PathBuf,
    pub(super) writable: WritableFolders,
}

impl Isolation {
    /// Prepares one trial.
    ///
    /// Writes to the `shared` folders, which exist inside the scratch, really land. For each pair
    /// in `replaced`, the program finds the second file's content under the first's name.
    ///
    /// Until the guard is dropped, change nothing else in the scratch and prepare no other trial:
    /// without overlays, the guard puts the scratch back as it is now.
    pub fn sandbox(
        &self,
        scratch: &Scratch,
        shared: Vec<PathBuf>,
        replaced: Vec<(PathBuf, PathBuf)>,
    ) -> Result<(Sandbox, Guard)> {
        let shared = shared.iter().map(|it| inside(scratch, it)).collect::<Result<Vec<_>>>()?;
        let replaced = replaced.into_iter().map(|(name, filled)| Ok((real_name(&name)?, filled)));
        let replaced = replaced.collect::<Result<Vec<_>>>()?;
        self.prepare(scratch, &shared, &replaced).map_err(|error| match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Error::new(
                format!("no room for a trial run in {}: {error}", scratch.path().display()),
                "free some disk space, or set TMPDIR to a folder on a larger disk",
            ),
            _ => refusal(error),
        })
    }

    /// What to add when a program fails, if this method may be the reason.
    pub fn hint(&self) -> Option<&str> {
        match self.method {
            Method::Overlay => None,
            Method::ReadOnlyMounts => Some(
                "trial runs here work in a copy of the working folder, and may be unable to write \
                 outside it and $TMPDIR, or to its large files; if the program must, pass \
                 --in-place",
            ),
            Method::Landlock | Method::Seccomp => Some(
                "trial runs here can write only to $TMPDIR and, by relative paths, to a copy of \
                 the working folder, less its large files; if the program needs more, pass \
                 --in-place",
            ),
        }
    }

    pub(super) fn prepare(
        &self,
        scratch: &Scratch,
        shared: &[PathBuf],
        replaced: &[(PathBuf, PathBuf)],
    ) -> io::Result<(Sandbox, Guard)> {
        let mut guard = Guard::create(scratch)?;
        let (folder, mounts) = (guard.folder().to_owned(), MountTable::read()?);
        let trial = Trial {
            working: &self.working,
            writable: &self.writable.folders,
            privileged: self.privileged,
            scratch,
            folder: &folder,
            mounts: &mounts,
            replaced,
        };
        let (steps, start) = match self.method {
            Method::Overlay => (trial.overlays(shared)?, self.working.clone()),
            Method::ReadOnlyMounts => (trial.mounted_mirror()?, self.working.clone()),
            Method::Landlock | Method::Seccomp => (Vec::new(), trial.free_mirror()?),
        };
        let sandbox = Sandbox {
            method: self.method,
            privileged: self.privileged,
            unmapped_files: self.writable.unmapped_files,
            scratch: scratch.path().to_owned(),
            trial: folder,
            steps,
            working: self.working.clone().into(),
            start: start.into(),
        };
        if let Some(temporary) = sandbox.temporary_folder() {
            fs::create_dir(temporary)?;
            guard.cover(scratch, shared)?;
        }
        Ok((sandbox, guard))
    }
}

impl fmt::Display for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.method {
            Method::Overlay => "copy-on-write overlays",
            Method::ReadOnlyMounts => "a mirror of the working folder, with read-only mounts",
            Method::Landlock => "a mirror of the working folder, with Landlock",
            Method::Seccomp => "a mirror of the working folder, with a seccomp filter",
        })
    }
}

fn inside(scratch: &Scratch, folder: &Path) -> Result<PathBuf> {
    let real = folder.canonicalize().map_err(|error| Error::io("share", folder, &error))?;
    if real.starts_with(scratch.path()) && real != scratch.path() && real.is_dir() {
        return Ok(real);
    }
    let cause = "a trial cannot share it, as it is not a folder inside the scratch";
    Err(Error::new(cause, "report this as a bug in ecost").in_file(folder))
}

/// The path without symbolic links of a file that need not exist.
fn real_name(file: &Path) -> Result<PathBuf> {
    let resolve = || {
        file.canonicalize().or_else(|error| {
            let path = std::path::absolute(file)?;
            let (folder, name) = path.parent().zip(path.file_name()).ok_or(error)?;
            Ok(folder.canonicalize()?.join(name))
        })
    };
    resolve().map_err(|error: io::Error| Error::io("find", file, &error))
}
