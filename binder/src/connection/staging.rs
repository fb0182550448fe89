//! Moving files to and from a host that does not see the workflow's folder.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ecost_record::Verdict;
use ecost_workflow::{Container, Package};

use super::host::Host;
use crate::agent::Role;
use crate::agent::package::{self, Build};
use crate::attempt::{Feed, Order, Outcome};
use crate::batch::{BatchQueue, ShortJob};
use crate::container::Provision;
use crate::container::provide::{self, Answer, Request};
use crate::json::json_line;
use crate::outputs::{Before, destination};
use crate::spool::{Line, Place, Started};
use crate::stamp::{Form, Stamp, below, digest};
use crate::supervisor::stream::{Next, Tail};
use crate::transport::files::{Call, Store};
use crate::workdir;

/// The files at home and on one host.
pub(super) struct Mover {
    pub host: Host,
    pub home: Place,
    pub store: Store,
    local: Store,
}

impl Mover {
    pub(super) fn new(host: &Host, home: &Place) -> Self {
        Self { host: host.clone(), home: home.clone(), store: host.store(), local: Store::local() }
    }
}

/// One end of a copy.
pub(super) struct End<'a>(pub &'a mut Store, pub &'a Path);

/// Makes `to` a copy of the file or folder `from`, and says whether there is such a thing.
/// Each file arrives whole and checked by hash, or not at all; one that is there is not sent.
pub(super) fn copy(from: End, to: End) -> io::Result<bool> {
    let Some(items) = from.0.list(from.1)? else { return Ok(false) };
    for item in items {
        let (source, target) = (below(from.1, &item.name), below(to.1, &item.name));
        if item.is_folder {
            to.0.call::<PathBuf>(Call::MakeFolder(target))?;
        } else {
            copy_file(End(from.0, &source), End(to.0, &target), item.mode)?;
        }
    }
    Ok(true)
}

pub(super) fn copy_file(from: End, to: End, mode: u32) -> io::Result<()> {
    // The same name each time, so that an interrupted copy leaves no litter for long.
    let name = digest(&(from.1.to_string_lossy(), to.1.to_string_lossy()));
    let draft = to.1.with_file_name(format!(".ecost-{name}"));
    for _ in 0..3 {
        let hash = from.0.stamp(from.1)?.ok_or(io::ErrorKind::NotFound)?.hash;
        if to.0.stamp(to.1)?.is_some_and(|there| there.hash == hash) {
            return Ok(());
        }
        to.0.call::<()>(Call::Remove(draft.clone()))?;
        from.0.read_from(from.1, 0, |offset, bytes| to.0.write(&draft, offset, bytes))?;
        if to.0.call(Call::Commit { draft: draft.clone(), path: to.1.to_owned(), hash, mode })? {
            return Ok(());
        }
    }
    Err(io::Error::other("the copy's hash differs from the original's, three times over"))
}

fn about(path: &str, action: &str) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {action} `{path}`: {error}"))
}

/// Makes a path on the host the same as at home, be that present or absent.
/// An absolute path is taken to be the host's own.
pub(super) fn push(Mover { host, home, store, local }: &mut Mover, path: &str) -> io::Result<()> {
    let (from, to) = (home.root.join(path), host.place.root.join(path));
    let mut send = || {
        let ours: HashSet<_> =
            local.list(&from)?.into_iter().flatten().map(|item| item.name).collect();
        for item in store.list(&to)?.into_iter().flatten().filter(|item| !ours.contains(&item.name))
        {
            store.call::<()>(Call::Remove(below(&to, &item.name)))?;
        }
        copy(End(local, &from), End(store, &to)).map(drop)
    };
    if Path::new(path).is_absolute() { Ok(()) } else { send().map_err(about(path, "stage")) }
}

/// Looks up a package's libraries and builds it, unless that is cached. Gives the build's folder.
pub(crate) fn build(home: &Place, host: &Host, package: &Package) -> ecost_units::Result<PathBuf> {
    let mut mover = Mover::new(host, home);
    if !host.shared {
        push(&mut mover, &package.source).map_err(package::failure)?;
    }
    let (root, cache) = (host.place.root.clone(), host.builds.clone());
    let build = Build { package: package.clone(), root, cache };
    let role = json_line(&Role::Build(build.clone()));
    let ran = mover.store.run(&host.command(job_for_building(host), &["supervise"]), &role);
    build.result(&ran.map_err(package::failure)?)
}

pub(crate) fn job_for_building(host: &Host) -> Option<(&BatchQueue, ShortJob)> {
    let cluster = host.cluster.as_ref()?;
    let seconds = cluster.limits.seconds.unwrap_or(f64::MAX).min(1800.0);
    let folder = Some(host.place.spool.clone());
    Some((&cluster.queue, ShortJob { seconds, bytes: None, cores: 1, most_wait: None, folder }))
}

/// Has a host find its runtime, and check or make an image unless that `is_to_come` from a task.
/// A cluster's login node is asked first, since it is the likelier to reach a registry.
pub(crate) fn provide(
    home: &Place,
    host: &Host,
    container: &Container,
    is_to_come: bool,
) -> ecost_units::Result<Provision> {
    let mut mover = Mover::new(host, home);
    if let Some(path) = container.file().filter(|_| !host.shared && !is_to_come) {
        push(&mut mover, path).map_err(provide::failure)?;
    }
    let (root, cache) = (host.place.root.clone(), host.builds.with_file_name("images"));
    let (container, usual) = (container.clone(), provide::runtime());
    let role = json_line(&Role::Container(Request { container, is_to_come, root, cache, usual }));
    let mut ask = |job| {
        let ran = mover.store.run(&host.command(job, &["supervise"]), &role);
        Answer::of(&ran.map_err(provide::failure)?)
    };
    match (ask(None)?, job_for_building(host)) {
        (Answer::NoRuntime(_), job @ Some(_)) => ask(job)?.into_result(),
        (answer, _) => answer.into_result(),
    }
}

/// Brings home what is new in an attempt's log, and its checkpoint if asked.
pub(super) fn fetch_progress(mover: &mut Mover, order: &Order, checkpoint: bool) -> io::Result<()> {
    let Mover { host, home, store, local } = mover;
    let (there, log) = (host.place.file(order.id, "log"), home.file(order.id, "log"));
    let offset = log.metadata().map_or(0, |found| found.len());
    store.read_from(&there, offset, |offset, bytes| local.write(&log, offset, bytes))?;
    if let Some(path) = order.checkpoint.as_ref().filter(|_| checkpoint) {
        let there = host.place.folder(order.id, order.private).join(path);
        copy(End(store, &there), End(local, &home.root.join(path)))?;
    }
    Ok(())
}

/// Puts a successful attempt's outputs in the workflow's folder, and checks them there.
pub(crate) fn collect(
    home: &Place,
    remote: Option<(&Host, &mut Store)>,
    order: &Order,
    outputs: &BTreeMap<String, Stamp>,
) -> Result<BTreeMap<String, Stamp>, (Verdict, String)> {
    let moved = remote.is_some() || order.private.is_some();
    let place = || -> io::Result<()> {
        let Some((host, store)) = remote else {
            return order.private.map_or(Ok(()), |levels| workdir::publish(home, order.id, levels));
        };
        if let Some(levels) = order.private {
            store.call::<()>(Call::Publish(host.place.clone(), order.id, levels))?;
        }
        outputs.iter().try_for_each(|(path, made)| {
            let (there, here) = (host.place.root.join(path), home.root.join(path));
            let fetched = match made.form {
                Form::Itemised => std::fs::create_dir_all(here),
                _ => copy(End(store, &there), End(&mut Store::local(), &destination(&here)))
                    .map(drop),
            };
            fetched.map_err(about(path, "fetch"))
        })
    };
    let before = place().and_then(|()| Before::load(home, order.id)).map_err(failure)?;
    let check = |(path, made): (&String, &Stamp)| {
        let here = home.root.join(path);
        let found = match made.form {
            Form::Itemised => here.metadata().map(|_| made.clone()),
            // A link in a folder may lead nowhere, and what was just moved has been hashed already.
            Form::Link if made.hash.is_empty() => Ok(made.clone()),
            _ if moved => made.moved_to(&here),
            _ => Stamp::of(&here, Some(made)),
        };
        match found {
            Ok(found) if (&found.hash, found.bytes) == (&made.hash, made.bytes) => {
                // A link arrives from another host as a copy of what it leads to.
                let form =
                    if order.staged && made.form == Form::Link { Form::Whole } else { made.form };
                Ok((path.clone(), Stamp { form, inherited: before.had(path), ..found }))
            }
            _ => Err((Verdict::Withdrawn, format!("`{path}` has changed since it was written"))),
        }
    };
    let has_arrived = |(_, made): &(&String, &Stamp)| !(order.staged && made.hash.is_empty());
    outputs.iter().filter(has_arrived).map(check).collect()
}

/// Removes from a host's work folder all that is also at home, and the folder itself if that is
/// everything. Gives the files that are only there.
pub(super) fn clear_up(mover: &mut Mover, levels: usize) -> io::Result<Vec<PathBuf>> {
    let Mover { host, home, store, local } = mover;
    let Some(work) = host.place.spool.parent().filter(|_| !host.shared) else {
        return Ok(Vec::new());
    };
    let (mut copies, mut only_there) = (Vec::new(), Vec::new());
    let pairs = [
        (work.join("files"), home.top(levels).to_owned(), None),
        (host.place.attempts(), home.attempts(), Some("log".as_ref())),
    ];
    for (there, here, extension) in pairs {
        let files = store.list(&there)?.into_iter().flatten().filter(|item| !item.is_folder);
        for item in files.filter(|item| extension.is_none() || item.name.extension() == extension) {
            let (copy, original) = (there.join(&item.name), here.join(&item.name));
            let hash = |store: &mut Store, path: &Path| Some(store.stamp(path).ok()??.hash);
            let alike = original.metadata().is_ok_and(|found| found.len() == item.bytes)
                && hash(local, &original).is_some_and(|own| Some(own) == hash(store, &copy));
            if alike { &mut copies } else { &mut only_there }.push(copy);
        }
    }
    if only_there.is_empty() {
        store.call::<()>(Call::Remove(work.to_owned()))?;
    } else {
        let remove = |file| store.call::<()>(Call::RemoveWithin(work.to_owned(), file));
        copies.into_iter().try_for_each(remove)?;
    }
    Ok(only_there)
}

/// What a failure to move files means for the attempt.
pub(super) fn failure(error: io::Error) -> (Verdict, String) {
    let lost = error.kind() == io::ErrorKind::NotConnected;
    (if lost { Verdict::Lost } else { Verdict::Failed }, error.to_string())
}

/// A stream that crosses hosts: from the producer's files to a copy that the consumer follows.
#[derive(Clone)]
pub(crate) struct Relay {
    /// The producer's host, unless its files are seen from here.
    pub producer: Option<Host>,
    pub from: Feed,
    pub to: Feed,
    /// How the producer ended, if it has.
    pub outcome: Option<Outcome>,
}

impl Relay {
    /// Copies until the producer has ended or `stop` is set. It goes on from any earlier relay.
    pub(super) fn run(&self, consumer: &Host, stop: &AtomicBool) {
        let store = |host: &Host| if host.shared { Store::local() } else { host.store() };
        let (mut source, mut target) =
            (self.producer.as_ref().map_or_else(Store::local, store), store(consumer));
        let Some(record) = &self.to.record else { return };
        let started = json_line(&Line::Started(Started::default()));
        let mut follow = || -> io::Result<Option<Outcome>> {
            let mut tail = Tail::new(self.from.clone());
            target.write(&self.to.growing, 0, &[])?;
            target.write(record, 0, &started)?;
            tail.offset =
                target.list(&self.to.growing)?.into_iter().flatten().map(|item| item.bytes).sum();
            while !stop.load(Relaxed) {
                let offset = tail.offset;
                match tail.next(&mut source)? {
                    Next::Bytes(bytes) => target.write(&self.to.growing, offset, &bytes)?,
                    Next::Idle => {}
                    Next::End(outcome) => return Ok(outcome.or(self.outcome.clone())),
                }
            }
            Ok(None)
        };
        if let Some(outcome) =
            follow().unwrap_or_else(|error| Some(Outcome::of(Verdict::Lost, error.to_string())))
        {
            // If this fails too, the consumer's host is lost, and so is the consumer.
            let _ = target.write(record, started.len() as u64, &json_line(&Line::Ended(outcome)));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::transport::files::CHUNK;

    #[test]
    fn a_folder_is_copied_with_its_modes_and_a_wrong_hash_is_refused() {
        let top = tempfile::tempdir().unwrap();
        let (from, to) = (top.path().join("from"), top.path().join("to"));
        fs::create_dir_all(from.join("empty")).unwrap();
        fs::write(from.join("large"), vec![7; CHUNK as usize + 1]).unwrap();
        fs::write(from.join("tool"), "").unwrap();
        fs::set_permissions(from.join("tool"), fs::Permissions::from_mode(0o750)).unwrap();
        let (mut here, mut there) = (Store::local(), Store::local());
        assert!(copy(End(&mut here, &from), End(&mut there, &to)).unwrap());
        assert_eq!(Stamp::of(&to, None).unwrap().hash, Stamp::of(&from, None).unwrap().hash);
        assert_eq!(fs::metadata(to.join("tool")).unwrap().permissions().mode() & 0o777, 0o750);
        let (draft, path) = (to.join("large"), to.join("new"));
        let commit = Call::Commit { draft, path, hash: "0".into(), mode: 0o600 };
        assert!(!there.call::<bool>(commit).unwrap() && !to.join("new").exists());
    }
}
