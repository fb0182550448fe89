//! Putting a file in place whole, or not at all.

use std::path::Path;
use std::{fs, io};

/// Has `make` write a draft beside `path`, and renames it. A draft that fails is removed.
pub(crate) fn replace<T>(path: &Path, make: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<()> {
    let name = crate::stamp::digest(&(path.to_string_lossy(), std::process::id()));
    let draft = path.with_file_name(format!(".ecost-{name}"));
    make(&draft).and_then(|_| fs::rename(&draft, path)).inspect_err(|_| {
        // The first error is the one to report.
        let _ = fs::remove_file(&draft);
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_draft_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        replace(&path, |draft| fs::write(draft, "old")).unwrap();
        let torn =
            |draft: &Path| fs::write(draft, "ne").and(Err::<(), _>(io::Error::other("full")));
        assert!(replace(&path, torn).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
