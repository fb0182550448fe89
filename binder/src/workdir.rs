//! The folder that a command runs in, and what becomes of its outputs.
//!
//! A private folder mirrors the workflow's with links, except on the way to outputs and streams.

use std::collections::BTreeSet;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use ecost_os::atomic::replace;

use crate::attempt::{AttemptId, Order};
use crate::outputs::{self, Before};
use crate::paths::make_parent;
use crate::spool::Place;

/// Clears the way for an attempt's outputs.
pub(crate) fn prepare(place: &Place, order: &Order) -> io::Result<()> {
    let folder = place.folder(order.id, order.private);
    match order.private {
        None if order.continues.is_some() => Before::save(place, order)?,
        None => outputs::clear(place, order).and_then(|()| Before::save(place, order))?,
        Some(levels) => {
            let (top, private) = (place.top(levels), place.file(order.id, "private"));
            let streams = order.feeds.iter().map(|feed| &feed.path);
            let own = order.outputs.iter().chain(&order.checkpoint).chain(streams);
            let own: BTreeSet<PathBuf> = own.map(|path| resolve(&place.root, path)).collect();
            let above = own.iter().flat_map(|path| path.ancestors().skip(1));
            let real = above.chain(place.root.ancestors()).collect();
            mirror(top, &private, &own, &real)?;
            fs::create_dir_all(&folder)?;
            if let Some(saved) = order.checkpoint.as_ref().filter(|c| place.root.join(c).is_file())
            {
                fs::copy(place.root.join(saved), folder.join(saved))?;
            }
        }
    }
    let nested = order.outputs.iter().chain(order.feeds.iter().map(|feed| &feed.path));
    nested.filter(|path| path.contains('/')).try_for_each(|path| make_parent(&folder.join(path)))
}

/// `path` from `root`, without `..`.
fn resolve(root: &Path, path: &str) -> PathBuf {
    let mut resolved = root.to_owned();
    for part in Path::new(path).components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            Component::CurDir => {}
            part => resolved.push(part),
        }
    }
    resolved
}

fn mirror(
    from: &Path,
    to: &Path,
    own: &BTreeSet<PathBuf>,
    real: &BTreeSet<&Path>,
) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        let (source, copy) = (from.join(&name), to.join(&name));
        if real.contains(source.as_path()) {
            mirror(&source, &copy, own, real)?;
        } else if !own.contains(&source) && name != ".ecost" {
            symlink(source, copy)?;
        }
    }
    Ok(())
}

/// Moves all that an attempt wrote in its private folder to the workflow's. It can be repeated.
pub(crate) fn publish(place: &Place, id: AttemptId, levels: usize) -> io::Result<()> {
    let private = place.file(id, "private");
    if private.exists() {
        merge(&private, place.top(levels))?;
    }
    discard(place, id);
    Ok(())
}

/// Frees the space of an attempt's private folder and relayed streams.
pub(crate) fn discard(place: &Place, id: AttemptId) {
    for folder in ["private", "feeds"] {
        // What is left over only takes space.
        let _ = fs::remove_dir_all(place.file(id, folder));
    }
}

fn merge(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, target, kind) = (entry.path(), to.join(entry.file_name()), entry.file_type()?);
        if kind.is_dir() {
            merge(&source, &target)?;
        } else if !kind.is_fifo() && fs::read_link(&source).ok().as_ref() != Some(&target) {
            // A link that leads nowhere says where the output is to go.
            let is_route = !kind.is_symlink() && !target.exists();
            move_file(&source, &if is_route { outputs::destination(&target) } else { target })?;
        }
    }
    Ok(())
}

fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            replace(to, |draft| fs::copy(from, draft))
        }
        moved => moved,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_folder_shows_inputs_and_hides_outputs_until_published() {
        let top = tempfile::tempdir().unwrap();
        let root = top.path().join("flow");
        let place = Place { spool: root.join(".ecost"), root: root.clone() };
        for (path, text) in [("../data", "in"), ("out/other", "kept"), ("out/x", "old")] {
            make_parent(&root.join("out/x")).unwrap();
            fs::write(root.join(path), text).unwrap();
        }
        let order = Order { outputs: vec!["out/x".into()], private: Some(1), ..Order::default() };
        prepare(&place, &order).unwrap();
        let folder = place.folder(order.id, order.private);
        assert_eq!(fs::read_to_string(folder.join("../data")).unwrap(), "in");
        assert!(!folder.join("out/x").exists());
        fs::write(folder.join("out/x"), "new").unwrap();
        fs::write(folder.join("undeclared"), "too").unwrap();
        assert_eq!(fs::read_to_string(root.join("out/x")).unwrap(), "old");
        for _ in 0..2 {
            publish(&place, order.id, 1).unwrap();
        }
        for (path, text) in
            [("../data", "in"), ("out/other", "kept"), ("out/x", "new"), ("undeclared", "too")]
        {
            assert_eq!(fs::read_to_string(root.join(path)).unwrap(), text);
        }
    }
}
