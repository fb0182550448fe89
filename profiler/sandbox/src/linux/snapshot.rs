//! Puts the scratch back as it was after a trial that could write to it.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::tree;

/// What the scratch held, with a hard link to each file in case it is removed or renamed.
#[derive(Debug)]
pub(super) struct Snapshot {
    root: PathBuf,
    skipped: Vec<PathBuf>,
    entries: BTreeMap<PathBuf, (Metadata, PathBuf)>,
}

impl Snapshot {
    /// Records `root` but for the trees at `skipped`, with the links in the new folder `store`.
    pub(super) fn take(root: &Path, skipped: Vec<PathBuf>, store: &Path) -> io::Result<Self> {
        fs::create_dir(store)?;
        let mut entries = BTreeMap::new();
        for (path, found) in tree::walk(root, &skipped) {
            let link = store.join(entries.len().to_string());
            if !found.is_dir() {
                // Without hard links, it is the file's loss that is reported.
                let _ = fs::hard_link(&path, &link);
            }
            entries.insert(path, (found, link));
        }
        Ok(Self { root: root.to_owned(), skipped, entries })
    }

    /// The files and folders that were not there.
    fn additions(&self) -> impl Iterator<Item = (PathBuf, Metadata)> {
        tree::walk(&self.root, &self.skipped).filter(|(path, now)| {
            let same = |was: &Metadata| was.ino() == now.ino() && was.is_dir() == now.is_dir();
            !self.entries.get(path).is_some_and(|(was, _)| same(was))
        })
    }

    /// Fails if a file was changed in place, which a link cannot undo.
    pub(super) fn restore(&self) -> io::Result<()> {
        self.additions().try_for_each(|(path, _)| tree::remove(&path))?;
        for (path, (was, link)) in &self.entries {
            if path.symlink_metadata().is_err() {
                if was.is_dir() { fs::create_dir(path) } else { fs::hard_link(link, path) }?;
            }
            let now = path.symlink_metadata()?;
            if was.is_file() && (now.len(), now.modified()?) != (was.len(), was.modified()?) {
                let name = path.file_name().unwrap_or_default().display();
                return Err(io::Error::other(format!("the program rewrote its input {name}")));
            }
        }
        Ok(())
    }
}
