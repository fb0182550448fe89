//! What stands at a task's outputs, which of it an attempt made, and moving it out of the way.
//!
//! Nothing here deletes a file, but for the previous copy of one that has been made again.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use crate::attempt::{AttemptId, Order};
use crate::json::json_line;
use crate::paths::{is_inside, make_parent};
use crate::spool::Place;
use crate::stamp::{self, Form, Stamp};

/// `name` in `folder`, normalised.
pub(crate) fn inside(folder: &str, name: &Path) -> String {
    match (folder, name.to_string_lossy()) {
        (_, name) if name.is_empty() => folder.to_owned(),
        (".", name) => name.into_owned(),
        (_, name) => format!("{folder}/{name}"),
    }
}

/// Where a link leads, whether anything is there or not. Any other path stays as it is.
pub(crate) fn destination(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(40).last().unwrap_or_default()
}

impl Order {
    /// Whether `path` carries work from one attempt to the next, and so stays where it is.
    pub(crate) fn resumes_from(&self, path: &str) -> bool {
        self.checkpoint.as_ref().is_some_and(|saved| saved == path || is_inside(path, saved))
    }
}

/// One thing at or in an output.
struct Item {
    file: PathBuf,
    found: Metadata,
    is_folder: bool,
}

/// The outputs that exist and all in them, but for what other tasks write there. No link is
/// followed, except an output that `is_route` accepts.
fn list(
    root: &Path,
    order: &Order,
    is_route: impl Fn(&str, &Metadata) -> bool,
) -> io::Result<BTreeMap<String, Item>> {
    let mut items = BTreeMap::new();
    let mut to_do: Vec<_> = order.outputs.iter().map(|o| (o.clone(), root.join(o), true)).collect();
    while let Some((path, file, is_output)) = to_do.pop() {
        let Some(found) = stamp::optional(file.symlink_metadata())? else { continue };
        let is_folder = found.is_dir() || is_output && is_route(&path, &found) && file.is_dir();
        for entry in is_folder.then(|| fs::read_dir(&file)).transpose()?.into_iter().flatten() {
            let name = entry?.file_name();
            let inner = inside(&path, name.as_ref());
            if name != ".ecost" && order.others.binary_search(&inner).is_err() {
                to_do.push((inner, file.join(name), false));
            }
        }
        items.entry(path).or_insert(Item { file, found, is_folder });
    }
    Ok(items)
}

/// What was at an attempt's outputs when it began, each with its time of change.
#[derive(Default)]
pub(crate) struct Before(BTreeMap<String, i64>);

impl Before {
    /// Looks in the workflow's folder, and leaves the list for whoever clears up after the attempt.
    pub(crate) fn save(place: &Place, order: &Order) -> io::Result<()> {
        let times: BTreeMap<_, _> = match order.continues {
            // What a chain has written so far is its own.
            Some(last) => Self::load(place, last)?.0,
            None => {
                let items = list(&place.root, order, |_, _| true)?;
                items.into_iter().map(|(path, item)| (path, stamp::changed(&item.found))).collect()
            }
        };
        if times.is_empty() {
            return Ok(());
        }
        let file = place.file(order.id, "before");
        ecost_os::atomic::replace(&file, |draft| fs::write(draft, json_line(&times)))
    }

    pub(crate) fn load(place: &Place, id: AttemptId) -> io::Result<Self> {
        let text = stamp::optional(fs::read(place.file(id, "before")))?;
        Ok(Self(text.map_or(Ok(BTreeMap::new()), |text| serde_json::from_slice(&text))?))
    }

    pub(crate) fn had(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    fn is_unchanged(&self, path: &str, found: &Metadata) -> bool {
        self.0.get(path) == Some(&stamp::changed(found))
    }

    /// The stamps of the outputs, and of what the attempt has written in those that are folders.
    pub(crate) fn written(
        &self,
        root: &Path,
        order: &Order,
    ) -> io::Result<BTreeMap<String, Stamp>> {
        let items = list(root, order, |path, found| self.is_unchanged(path, found))?;
        let mut stamps = BTreeMap::new();
        for (path, Item { file, found, is_folder }) in &items {
            let (is_old, is_output) =
                (self.is_unchanged(path, found), order.outputs.contains(path));
            let form = if found.is_symlink() && !is_old { Form::Link } else { Form::Whole };
            let stamp = match () {
                // A folder changes with what others write in it.
                () if (is_old || *is_folder && self.had(path)) && !is_output => continue,
                () if *is_folder => Stamp::of_itemised(),
                () => match stamp::optional(Stamp::of(file, None))? {
                    Some(stamp) => Stamp { form, ..stamp },
                    None if is_output => continue,
                    None => Stamp { form, ..Stamp::default() },
                },
            };
            stamps.insert(path.clone(), stamp);
        }
        // A name that is not UTF-8 is part of its folder's hash, but cannot be looked up again.
        let folders =
            order.outputs.iter().filter(|path| items.get(*path).is_some_and(|i| i.is_folder));
        for (folder, whole) in
            folders.map(|f| (f, Stamp::of_contents(&stamps, f))).collect::<Vec<_>>()
        {
            stamps.insert(folder.clone(), whole);
        }
        stamps.retain(|path, _| items[path].file.to_str().is_some());
        Ok(stamps)
    }
}

/// `path` as it is spelt under a shelf.
pub(crate) fn shelved(path: &str) -> PathBuf {
    let part = |part| match part {
        Component::ParentDir => "%parent".as_ref(),
        Component::RootDir => "%root".as_ref(),
        part => part.as_os_str(),
    };
    Path::new(path).components().map(part).collect()
}

/// `path`, or a name like it that is free, in a folder that exists.
pub(crate) fn free_name(mut path: PathBuf) -> io::Result<PathBuf> {
    make_parent(&path)?;
    while path.symlink_metadata().is_ok() {
        path.as_mut_os_string().push("~");
    }
    Ok(path)
}

/// Where `path` is kept under `shelf`: in the run's state, or else beside the file itself, for one
/// on another file system.
fn places(place: &Place, shelf: &str, path: &str, file: &Path) -> [PathBuf; 2] {
    let below = Path::new(shelf).join(shelved(path));
    let run = place.spool.file_name().unwrap_or_default();
    [place.spool.join(&below), file.with_file_name(".ecost").join("runs").join(run).join(below)]
}

/// The last good outputs of tasks that have been started again.
pub(crate) const PREVIOUS: &str = "previous";

/// Moves `file`, which the workflow calls `path`, under `shelf`, and says where it is now.
pub(crate) fn keep(place: &Place, shelf: &str, path: &str, file: &Path) -> io::Result<PathBuf> {
    let move_to = |kept: PathBuf| {
        let is_superseded = shelf == PREVIOUS && kept.symlink_metadata().is_ok_and(|k| !k.is_dir());
        let kept = if is_superseded { kept } else { free_name(kept)? };
        fs::rename(file, &kept).map(|()| kept)
    };
    let [in_state, beside] = places(place, shelf, path, file);
    move_to(in_state).or_else(|error| match error.kind() {
        ErrorKind::CrossesDevices => move_to(beside),
        _ => Err(error),
    })
}

/// Deletes the previous copy of a file that has been made again.
pub(crate) fn drop_previous(place: &Place, path: &str) {
    places(place, PREVIOUS, path, &place.root.join(path)).iter().for_each(|kept| drop_kept(kept));
}

/// Deletes a copy, and the folders of ecost's that this leaves empty.
pub(crate) fn drop_kept(kept: &Path) {
    // A copy that stays only takes space.
    if fs::remove_file(kept).is_ok() {
        let above = kept.ancestors().skip(1);
        let own = above.take_while(|folder| folder.iter().any(|name| name == ".ecost"));
        own.take_while(|folder| fs::remove_dir(folder).is_ok()).for_each(drop);
    }
}

/// Moves what could pass for an attempt's own outputs out of its way. At home the controller has
/// done so, and this finds only what has appeared since.
pub(crate) fn clear(place: &Place, order: &Order) -> io::Result<()> {
    let shelf = format!("attempts/{}.replaced", order.id);
    // A work folder holds nothing but copies, so there the outputs that are folders start empty.
    let is_copy = |path: &str| {
        let holds_it =
            |folder: &String| Path::new(folder).file_name().is_some() && is_inside(path, folder);
        order.staged && order.outputs.iter().any(holds_it)
    };
    let items = list(&place.root, order, |_, _| false)?;
    for (path, Item { file, is_folder, .. }) in items.iter().rev() {
        let is_output = order.outputs.contains(path);
        if order.resumes_from(path) {
            continue;
        } else if *is_folder && order.staged && (is_output || is_copy(path)) {
            // One that is not empty holds a checkpoint, or the output of another task.
            let _ = fs::remove_dir(file);
        } else if !is_folder && (is_copy(path) || is_output && (order.staged || file.is_file())) {
            keep(place, &shelf, path, file)?;
        }
    }
    Ok(())
}

/// Moves what a failed attempt has made at its outputs out of the workflow's folder.
pub(crate) fn set_aside(place: &Place, order: &Order) {
    let shelf = format!("attempts/{}.partial", order.id);
    // Whatever fails here, the journal does not call the task finished.
    let Ok(before) = Before::load(place, order.id) else { return };
    let items = list(&place.root, order, |path, found| before.is_unchanged(path, found));
    for (path, Item { file, found, is_folder }) in items.iter().flatten().rev() {
        // A link that was there led nowhere, or else it would have been moved.
        let is_route = order.outputs.contains(path) && found.is_symlink() && file.is_file();
        let _ = match before.had(path) {
            _ if order.resumes_from(path) => continue,
            true if is_route && before.is_unchanged(path, found) => {
                keep(place, &shelf, path, &destination(file)).map(drop)
            }
            true => continue,
            false if *is_folder => fs::remove_dir(file),
            false => keep(place, &shelf, path, file).map(drop),
        };
    }
}
