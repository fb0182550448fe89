//! Moves files that are open for reading into the view. Through a descriptor from outside it, such
//! as `/dev/stdin`, the real file could be opened again for writing.

use std::fs::File;
use std::io;
use std::os::fd::RawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Context, os, tree};

pub(super) struct Descriptors(Vec<(RawFd, PathBuf)>);

impl Descriptors {
    /// This process's files and folders that are open for reading only, and still have a name.
    pub(super) fn list() -> Self {
        let links: Vec<_> = tree::entries(Path::new("/proc/self/fd")).map(|it| it.path()).collect();
        let describe = |link: PathBuf| {
            let (file, path) = (link.metadata().ok()?, link.read_link().ok()?);
            // The link's own mode is the descriptor's.
            let read_only = link.symlink_metadata().ok()?.mode() & 0o600 == 0o400;
            let named = path.metadata().is_ok_and(|it| it.ino() == file.ino());
            let number = link.file_name()?.to_str()?.parse().ok()?;
            (read_only && named && (file.is_file() || file.is_dir())).then_some((number, path))
        };
        Self(links.into_iter().filter_map(describe).collect())
    }

    /// Opens each anew where `locate` finds it, at the same position.
    pub(super) fn reopen(self, locate: impl Fn(&Path) -> PathBuf) -> io::Result<()> {
        for (number, path) in self.0 {
            File::open(locate(&path))
                .and_then(|file| os::replace_descriptor(number, file))
                .cannot(format_args!("open {} again", path.display()))?;
        }
        Ok(())
    }
}
