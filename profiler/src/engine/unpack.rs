//! Puts the embedded libraries where they can be executed.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use ecost_units::{Error, Result};

pub(super) const ENGINE: &str = "libdynamorio.so";
pub(super) const CLIENT: &str = "libecost_client.so";
/// Names a folder that holds both libraries, to use instead of the embedded ones.
const OVERRIDE: &str = "ECOST_ENGINE_DIR";

#[cfg(has_engine)]
const EMBEDDED: (&str, &[(&str, &[u8])]) = (
    env!("ECOST_ENGINE_HASH"),
    &[
        (ENGINE, include_bytes!(concat!(env!("OUT_DIR"), "/libdynamorio.so"))),
        (CLIENT, include_bytes!(concat!(env!("OUT_DIR"), "/libecost_client.so"))),
        ("LICENSE.txt", include_bytes!("../../client/licenses/DynamoRIO.txt")),
    ],
);
#[cfg(not(has_engine))]
const EMBEDDED: (&str, &[(&str, &[u8])]) = ("", &[]);

/// The absolute path of a folder that holds the libraries.
pub(super) fn unpack(cache: &Path) -> Result<PathBuf> {
    let folder = match std::env::var_os(OVERRIDE).filter(|folder| !folder.is_empty()) {
        Some(folder) => overridden(folder.into())?,
        None => {
            let folder = cache.join(format!("engine-{}", EMBEDDED.0));
            write_files(&folder).map_err(|error| Error::io("write", &folder, &error))?;
            folder
        }
    };
    if !is_executable(&folder.join(ENGINE)) {
        let remedy = "set ECOST_CACHE_DIR to a folder on a file system that is not mounted noexec";
        return Err(Error::new("programs cannot be run from here", remedy).in_file(folder));
    }
    folder.canonicalize().map_err(|error| Error::io("find", &folder, &error))
}

fn overridden(folder: PathBuf) -> Result<PathBuf> {
    match [ENGINE, CLIENT].into_iter().find(|name| !folder.join(name).is_file()) {
        None => Ok(folder),
        Some(name) => {
            let cause = format!("{OVERRIDE} names this folder, which has no {name}");
            Err(Error::new(cause, format!("unset {OVERRIDE}")).in_file(folder))
        }
    }
}

/// Writes each file that is missing or damaged, so that no other process sees half of it.
fn write_files(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    for &(name, bytes) in EMBEDDED.1 {
        let path = folder.join(name);
        if fs::read(&path).is_ok_and(|found| found == bytes) {
            continue;
        }
        ecost_os::atomic::replace(&path, |draft| {
            fs::write(draft, bytes)?;
            fs::set_permissions(draft, Permissions::from_mode(0o700))
        })?;
    }
    Ok(())
}

fn is_executable(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

#[cfg(all(test, has_engine))]
mod tests {
    use goblin::elf::Elf;

    use super::*;

    #[test]
    fn the_client_imports_nothing_but_the_engine() {
        let [engine, client] = [0, 1].map(|index| Elf::parse(EMBEDDED.1[index].1).unwrap());
        let symbols = |elf: &Elf, is_import: bool| -> Vec<String> {
            let symbols = elf.dynsyms.iter().filter(|symbol| symbol.is_import() == is_import);
            symbols.map(|symbol| elf.dynstrtab[symbol.st_name].to_owned()).collect()
        };
        assert_eq!(client.libraries, [ENGINE]);
        let (imports, exports) = (symbols(&client, true), symbols(&engine, false));
        assert!(imports.len() > 50);
        assert_eq!(imports.iter().find(|name| !exports.contains(name)), None);
    }

    #[test]
    fn a_damaged_library_is_written_again() {
        let cache = tempfile::tempdir().unwrap();
        let client = unpack(cache.path()).unwrap().join(CLIENT);
        fs::write(&client, "cut").unwrap();
        unpack(cache.path()).unwrap();
        assert!(fs::read(client).unwrap() == EMBEDDED.1[1].1);
    }
}
