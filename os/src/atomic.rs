//! Putting a file in place whole, or not at all.

use std::io;
use std::path::Path;

/// Has `make` write a draft beside `path`, and renames it. A draft that fails is removed.
pub fn replace<T>(path: &Path, make: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let draft =
        tempfile::Builder::new().prefix(".ecost-").rand_bytes(16).make_in(folder, |_| Ok(()))?;
    make(draft.path())?;
    Ok(draft.persist(path)?)
}

#[cfg(test)]
mod tests {
    use std::fs;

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
