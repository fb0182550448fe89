//! Walks and removes folder trees, without following symbolic links.

use std::fs::{self, DirEntry, Metadata, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// The entries of `folder` that can be read.
pub(super) fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().map_while(Result::ok)
}

/// Everything below `root`, parents first, less the trees at `skipped`.
pub(super) fn walk(root: &Path, skipped: &[PathBuf]) -> impl Iterator<Item = (PathBuf, Metadata)> {
    let all = WalkDir::new(root).min_depth(1).into_iter();
    let kept = all.filter_entry(|entry| skipped.iter().all(|path| path != entry.path())).flatten();
    kept.filter_map(|entry| Some((entry.path().to_owned(), entry.metadata().ok()?)))
}

/// Removes the file or tree at `path`, even with folders of mode 000, as overlays leave.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            unlock(path);
            fs::remove_dir_all(path)
        }),
        _ => fs::remove_file(path),
    }
}

fn unlock(root: &Path) {
    let mut pending = vec![root.to_owned()];
    while let Some(folder) = pending.pop() {
        // If this fails, so does the removal, which says why.
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let folders = entries(&folder).filter(|entry| entry.file_type().is_ok_and(|t| t.is_dir()));
        pending.extend(folders.map(|entry| entry.path()));
    }
}
