//! Paths within folders.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

/// Whether `path` is in `folder`, at any depth. Both are normalised.
pub(crate) fn is_inside(path: &str, folder: &str) -> bool {
    match folder {
        "." => path != "." && !Path::new(path).starts_with("..") && !path.starts_with('/'),
        _ => path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/')),
    }
}

/// The entries for what is in `folder`.
pub(crate) fn contents<'m, T>(
    map: &'m BTreeMap<String, T>,
    folder: &'m str,
) -> impl Iterator<Item = (&'m String, &'m T)> {
    let prefix = if folder == "." { String::new() } else { format!("{folder}/") };
    let from = map.range(prefix.clone()..).take_while(move |(path, _)| path.starts_with(&prefix));
    from.filter(move |(path, _)| is_inside(path, folder))
}

pub(crate) fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Copies a file with its permissions and its time of modification.
pub(crate) fn copy_with_mtime(from: &Path, to: &Path) -> io::Result<()> {
    let modified = from.metadata()?.modified()?;
    fs::copy(from, to).and_then(|_| fs::File::open(to)?.set_modified(modified))
}
