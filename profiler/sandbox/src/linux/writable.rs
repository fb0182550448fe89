//! Finds the folders that a program may write, so that overlays can be prepared for them.
//!
//! An overlay covers everything below its root, so the search need not be complete. It must name a
//! folder on each file system that matters, and the writable folders at or below those of unmapped
//! owners, which the kernel refuses to copy up. What it misses is read-only.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::process::{getegid, geteuid};

use super::copy::is_writable;
use super::mounts::{Kind, MountTable, SHARED_MEMORY};
use super::tree;

/// How long file systems get to answer.
const PATIENCE: Duration = Duration::from_secs(1);
/// The most entries that one search looks at.
const MOST_ENTRIES: usize = 10_000;
/// The most folders that one search reports, each of which every trial must create.
const MOST_FOLDERS: usize = 1000;

#[derive(Clone, Debug, Default)]
pub(super) struct WritableFolders {
    /// Writable folders, without symbolic links.
    pub(super) folders: BTreeSet<PathBuf>,
    /// Whether the program may well write a file of an unmapped owner or group.
    pub(super) unmapped_files: bool,
}

/// Whether a user namespace made without privileges has no name for the file's owner or group.
pub(super) fn is_unmapped(file: &Metadata) -> bool {
    file.uid() != geteuid().as_raw() || file.gid() != getegid().as_raw()
}

/// How far to look from a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    /// Only at the path.
    Itself,
    /// At everything below it, and where its links lead.
    Tree,
    /// Down to the first folders that are the user's own.
    Frontier,
}

enum Finding {
    Folder(PathBuf),
    UnmappedFile,
}

impl WritableFolders {
    /// Looks at each file system from a thread of its own, and leaves behind any that hangs.
    pub(super) fn find(working: &Path, mounts: MountTable) -> Self {
        let mut by_mount = BTreeMap::<_, BTreeSet<_>>::new();
        for (reach, path) in starts(working, &mounts) {
            let point = mounts.at(&path).map(|mount| mount.point.clone());
            by_mount.entry((point, reach)).or_default().insert(path);
        }
        let (mounts, deadline) = (Arc::new(mounts), Instant::now() + PATIENCE);
        let (sender, findings) = mpsc::channel();
        for ((_, reach), paths) in by_mount {
            let scanner = Scanner { mounts: mounts.clone(), findings: sender.clone(), deadline };
            // Without the thread, its folders stay read-only.
            let _ = thread::Builder::new()
                .spawn(move || paths.iter().for_each(|path| scanner.visit(path, reach)));
        }
        drop(sender);
        let mut found = Self::default();
        let left = || deadline.saturating_duration_since(Instant::now());
        while let Ok(finding) = findings.recv_timeout(left()) {
            match finding {
                Finding::Folder(folder) => drop(found.folders.insert(folder)),
                Finding::UnmappedFile => found.unmapped_files = true,
            }
        }
        found
    }
}

/// The paths that the command line and the environment name, and the usual places.
fn starts(working: &Path, mounts: &MountTable) -> Vec<(Reach, PathBuf)> {
    let mut starts = vec![(Reach::Tree, working.to_owned())];
    // ecost's own command line holds the program's.
    for argument in env::args_os().skip(1) {
        let words = words(&argument, b" \t\n=,:;<>\"'").chain([Path::new(&argument)]);
        let leave = words.filter(|word| word.is_absolute() || word.starts_with(".."));
        starts.extend(leave.map(|word| (Reach::Tree, working.join(word))));
    }
    for (_, value) in env::vars_os() {
        let paths = words(&value, b":").filter(|word| word.is_absolute());
        starts.extend(paths.map(|path| (Reach::Itself, path.to_owned())));
    }
    starts.extend(["/tmp", "/var/tmp", SHARED_MEMORY].map(|path| (Reach::Itself, path.into())));
    starts.push((Reach::Frontier, "/usr/local".into()));
    let user = env::var_os("USER").unwrap_or_default();
    for mount in mounts.iter() {
        if mount.kind.is_local() {
            starts.push((Reach::Frontier, mount.point.clone()));
        } else if mount.kind == Kind::Network {
            starts.push((Reach::Itself, mount.point.join(&user)));
        }
    }
    starts
}

fn words<'a>(text: &'a OsStr, separators: &'a [u8]) -> impl Iterator<Item = &'a Path> {
    let words = text.as_bytes().split(|byte| separators.contains(byte));
    words.map(|word| Path::new(OsStr::from_bytes(word)))
}

struct Scanner {
    mounts: Arc<MountTable>,
    findings: Sender<Finding>,
    deadline: Instant,
}

impl Scanner {
    fn report(&self, finding: Finding) {
        // After the deadline, nobody listens.
        let _ = self.findings.send(finding);
    }

    /// Looks at `path`, or at the folder in which it would be created.
    fn visit(&self, path: &Path, reach: Reach) {
        let Some(real) = path.ancestors().find_map(|path| path.canonicalize().ok()) else { return };
        let Ok(found) = real.metadata() else { return };
        if self.mounts.kind_at(&real) == Kind::Kernel {
            return;
        }
        if is_writable(&real) && found.is_file() && is_unmapped(&found) {
            self.report(Finding::UnmappedFile);
        }
        let folder = if found.is_dir() { &real } else { real.parent().unwrap_or(&real) };
        if is_writable(folder) || is_writable(&real) {
            self.report(Finding::Folder(folder.to_owned()));
        }
        let is_own = is_writable(&real) && !is_unmapped(&found);
        if path.is_dir() && (reach == Reach::Tree || (reach == Reach::Frontier && !is_own)) {
            self.search(real, reach).iter().for_each(|link| self.visit(link, Reach::Itself));
        }
    }

    /// Searches one file system breadth first. Returns the links, which could lead to a dead one.
    fn search(&self, root: PathBuf, reach: Reach) -> Vec<PathBuf> {
        let (mut seen, mut reported, mut links) = (0, 0, Vec::new());
        let mut pending = VecDeque::from([root]);
        while let Some(parent) = pending.pop_front() {
            let in_writable = is_writable(&parent);
            for entry in tree::entries(&parent) {
                seen += 1;
                if seen > MOST_ENTRIES || reported > MOST_FOLDERS || Instant::now() > self.deadline
                {
                    return links;
                }
                let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
                let unmapped = || entry.metadata().is_ok_and(|found| is_unmapped(&found));
                if self.mounts.is_mount_point(&path) || path == Path::new("/usr") {
                    if reach == Reach::Tree && self.mounts.kind_at(&path) != Kind::Kernel {
                        links.push(path);
                    }
                } else if kind.is_dir() {
                    let (writable, unmapped) = (is_writable(&path), unmapped());
                    if writable && (unmapped || !in_writable) {
                        reported += 1;
                        self.report(Finding::Folder(path.clone()));
                    }
                    if reach == Reach::Tree || unmapped || !writable {
                        pending.push_back(path);
                    }
                } else if reach == Reach::Tree && kind.is_symlink() {
                    links.extend(path.read_link().map(|target| parent.join(target)));
                } else if reach == Reach::Tree && unmapped() && is_writable(&path) {
                    self.report(Finding::UnmappedFile);
                }
            }
        }
        links
    }
}
