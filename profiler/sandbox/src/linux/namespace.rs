//! Builds a trial's view in a mount namespace of its own, and moves this process into it.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, StatVfsMountFlags};
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::process::{self, getegid, geteuid};
use rustix::thread::{CapabilitySet, UnshareFlags};

use super::any_path::under;
use super::mounts::{MountTable, SHARED_MEMORY};
use super::plan::Step;
use super::{Context, copy, os};

/// Whether this process is root over the whole machine, and may mount.
pub(super) fn is_privileged() -> bool {
    let map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    let held = rustix::thread::capabilities(None);
    map.split_whitespace().eq(["0", "0", "4294967295"])
        && held.is_ok_and(|held| held.effective.contains(CapabilitySet::SYS_ADMIN))
}

/// Leaves this process in the root folder of the view that `steps` make.
pub(super) fn enter(trial: &Path, steps: &[Step], privileged: bool) -> io::Result<()> {
    unshare()?;
    // A mount that arrived later, as an automount does, would be writable.
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .cannot("make the mounts private")?;
    make_all_read_only().cannot("make the mounts read-only")?;
    bind_writable(trial, trial).cannot("mount the scratch folder")?;
    let view = View { root: trial.join("view"), privileged };
    fs::create_dir_all(&view.root)?;
    mount::mount_bind_recursive("/", &view.root).cannot("copy the mounts")?;
    steps.iter().try_for_each(|step| view.apply(step))?;
    // Processes set their own names and limits there. Where it was read-only, it stays so.
    let _ = make_writable(&view.root.join("proc"));
    view.make_root().cannot("change the root folder")
}

fn unshare() -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    if os::unshare(UnshareFlags::NEWNS).is_err() {
        os::unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS).cannot("make a user namespace")?;
        fs::write("/proc/self/setgroups", "deny")
            .and_then(|()| fs::write("/proc/self/uid_map", format!("{user} {user} 1")))
            .and_then(|()| fs::write("/proc/self/gid_map", format!("{group} {group} 1")))
            .cannot("map the user into a namespace")?;
    }
    // System V segments and message queues then end with the trial. They are not files, so a
    // system that has no such namespaces is no reason to refuse.
    let _ = os::unshare(UnshareFlags::NEWIPC);
    Ok(())
}

fn make_all_read_only() -> io::Result<()> {
    if os::make_mounts_read_only().is_ok() {
        return Ok(());
    }
    // Before Linux 5.12, one at a time.
    for found in MountTable::read()?.iter().filter(|it| !it.flags.contains(MountFlags::RDONLY)) {
        let flags = found.flags | MountFlags::BIND | MountFlags::RDONLY;
        match Handle::open(&found.point) {
            // What this process cannot reach, the program cannot either.
            Err(Errno::ACCESS | Errno::NOENT) => {}
            handle => handle
                .and_then(|handle| mount::mount_remount(handle.path(), flags, ""))
                .cannot(format_args!("remount {}", found.point.display()))?,
        }
    }
    Ok(())
}

fn bind_writable(source: &Path, target: &Path) -> io::Result<()> {
    mount::mount_bind(source, target)?;
    make_writable(target)
}

fn make_writable(point: &Path) -> io::Result<()> {
    let held = rustix::fs::statvfs(point)?.f_flag;
    let locked = [
        (StatVfsMountFlags::NOSUID, MountFlags::NOSUID),
        (StatVfsMountFlags::NODEV, MountFlags::NODEV),
        (StatVfsMountFlags::NOEXEC, MountFlags::NOEXEC),
    ];
    let kept = locked.into_iter().filter(|&(flag, _)| held.contains(flag)).map(|(_, flag)| flag);
    Ok(mount::mount_remount(point, kept.collect::<MountFlags>() | MountFlags::BIND, "")?)
}

/// A plain name for any path, whose use sets off no automount.
struct Handle(OwnedFd);

impl Handle {
    fn open(path: &Path) -> Result<Self, Errno> {
        rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).map(Self)
    }

    fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }
}

struct View {
    root: PathBuf,
    privileged: bool,
}

impl View {
    fn apply(&self, step: &Step) -> io::Result<()> {
        let at = |target: &Path| under(&self.root, target);
        match step {
            Step::Show { source, target } => {
                // It may be gone, or out of this user's reach.
                let _ = Handle::open(source)
                    .and_then(|source| mount::mount_bind_recursive(source.path(), at(target)));
                Ok(())
            }
            Step::Share { source, target } => bind_writable(source, &at(target))
                .cannot(format_args!("mount {}", target.display())),
            Step::Overlay { target, layer, required } => match self.overlay(target, layer) {
                Err(_) if !required => Ok(()),
                other => other.cannot(format_args!("mount an overlay on {}", target.display())),
            },
            Step::SharedMemory { layer } => {
                let target = Path::new(SHARED_MEMORY);
                // Failing an overlay it starts empty, and failing that it stays read-only.
                let _ = self.overlay_in_memory(target, layer).or_else(|_| memory(&at(target)));
                Ok(())
            }
            Step::Replace { source, target } => replace(source, &at(target))
                .cannot(format_args!("put another file in place of {}", target.display())),
            Step::Hide { target } => {
                mount::mount("tmpfs", at(target), "tmpfs", MountFlags::RDONLY, c"mode=700")
                    .cannot(format_args!("hide {}", target.display()))
            }
        }
    }

    fn overlay(&self, folder: &Path, layer: &Path) -> io::Result<()> {
        let lower = Handle::open(folder)?;
        let (lower, layer) = (lower.path(), layer.display());
        let layers = format!("lowerdir={lower},upperdir={layer}/upper,workdir={layer}/work");
        // Without `volatile`, the end of a trial would flush the scratch's whole file system.
        let choices = match self.privileged {
            true => [",redirect_dir=on,metacopy=on,volatile", ",redirect_dir=on"],
            false => [",userxattr,volatile", ",userxattr"],
        };
        let attempt = |features: &str| {
            let options = CString::new(format!("{layers}{features}"))?;
            let target = under(&self.root, folder);
            Ok(mount::mount("overlay", target, "overlay", MountFlags::empty(), &*options)?)
        };
        attempt(choices[0]).or_else(|_: io::Error| attempt(choices[1]))
    }

    fn overlay_in_memory(&self, folder: &Path, layer: &Path) -> io::Result<()> {
        memory(layer)?;
        fs::create_dir(layer.join("work"))?;
        fs::create_dir(layer.join("upper"))?;
        fs::set_permissions(layer.join("upper"), folder.metadata()?.permissions())?;
        self.overlay(folder, layer)
    }

    fn make_root(&self) -> io::Result<()> {
        process::chdir(&self.root)?;
        match process::pivot_root(".", ".") {
            Ok(()) => mount::unmount(".", UnmountFlags::DETACH)?,
            // A node without a disk runs from the initial RAM file system, which cannot be left.
            Err(_) => process::chroot(".")?,
        }
        Ok(process::chdir("/")?)
    }
}

fn memory(target: &Path) -> io::Result<()> {
    Ok(mount::mount("tmpfs", target, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, None)?)
}

/// Prefers a plain file, since a mount point cannot be renamed or removed.
fn replace(source: &Path, target: &Path) -> io::Result<()> {
    match fs::remove_file(target) {
        Err(_) if File::open(target).is_ok() => bind_writable(source, target),
        _ => copy::replacement(source, source, target),
    }
}
