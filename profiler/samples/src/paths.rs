//! Private files and folders, and names that stay one word in a shell.

use std::fs::{DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use ecost_units::{Error, Result};
use tempfile::TempDir;

/// A new file that only its owner can read.
pub(crate) fn create_file(path: &Path) -> Result<File> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    file.map_err(|error| Error::io("create", path, &error))
}

/// Makes the folders above `path`, which only their owner can enter.
pub(crate) fn create_parents(path: &Path) -> Result<()> {
    let Some(parent) = path.parent() else { return Ok(()) };
    let made = DirBuilder::new().recursive(true).mode(0o700).create(parent);
    made.map_err(|error| Error::io("create", parent, &error))
}

/// A private folder in `parent` that is removed when dropped.
pub(crate) fn temporary_folder(parent: &Path, prefix: &str) -> Result<TempDir> {
    let private = Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix(prefix).permissions(private).tempdir_in(parent);
    folder.map_err(|error| Error::io("write", parent, &error))
}

/// Whether neither a shell nor an option parser would read anything into `path`.
pub(crate) fn is_plain(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    !bytes.starts_with(b"-")
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-+".contains(byte))
}

/// The base name of `path` if it is plain, or else `stem` and an ending such as `.fastq.gz`, by
/// which programs tell the format.
pub(crate) fn plain_name(path: &Path, stem: &str) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if !name.is_empty() && is_plain(Path::new(&*name)) {
        return name.into_owned();
    }
    let parts: Vec<_> = name.split('.').skip(1).collect();
    let kept = parts.into_iter().rev().take(2).take_while(|part| is_plain(Path::new(part)));
    stem.to_owned() + &kept.fold(String::new(), |ending, part| format!(".{part}{ending}"))
}

/// The lower-case extension of `path`, under that of any compression.
pub(crate) fn extension(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_compression = |part: &&str| ["gz", "bgz", "zst", "xz", "bz2"].contains(part);
    name.split('.').skip(1).filter(|part| !is_compression(part)).last().unwrap_or_default().into()
}
