//! Prepares the upper layer of one overlay.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::copy;

/// Makes `layer/upper` and `layer/work` for an overlay on `lower`, with the way to each of
/// `folders` copied up already: the kernel will not copy a folder of an unmapped owner.
pub(super) fn prepare(layer: &Path, lower: &Path, folders: &[PathBuf]) -> io::Result<()> {
    let upper = layer.join("upper");
    fs::create_dir_all(layer.join("work"))?;
    let relative = folders.iter().filter_map(|folder| folder.strip_prefix(lower).ok());
    let mut ways: BTreeSet<_> = relative.flat_map(Path::ancestors).collect();
    ways.retain(|way| lower.join(way).symlink_metadata().is_ok_and(|found| found.is_dir()));
    ways.insert(Path::new(""));
    ways.iter().try_for_each(|way| fs::create_dir_all(upper.join(way)))?;
    for way in ways.iter().rev() {
        match copy::attributes(&lower.join(way), &upper.join(way)) {
            // Another process removed it meanwhile.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            other => other?,
        }
    }
    Ok(())
}

/// Gives the root of the overlay the very owner and mode of `lower`, which takes privileges.
pub(super) fn take_owner(layer: &Path, lower: &Path) -> io::Result<()> {
    let (upper, found) = (layer.join("upper"), lower.metadata()?);
    std::os::unix::fs::chown(&upper, Some(found.uid()), Some(found.gid()))?;
    fs::set_permissions(upper, found.permissions())
}
