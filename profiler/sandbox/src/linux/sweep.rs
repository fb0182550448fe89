//! Removes the scratch folders that a power cut left. A folder's name says whose it is, since locks
//! cannot be trusted on a network file system.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::io::Errno;
use rustix::process::{Pid, geteuid, test_kill_process};
use sha2::{Digest, Sha256};

use super::tree;

/// The process that made a scratch folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Owner {
    host: u32,
    boot: u32,
    pid_namespace: u32,
    pid: i32,
}

impl Owner {
    pub(super) fn this_process() -> Self {
        let read = |path| fs::read(path).unwrap_or_default();
        let name = rustix::system::uname().nodename().to_bytes().to_vec();
        let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        let boot = read("/proc/sys/kernel/random/boot_id");
        // A process that cannot tell the boot counts as another host's, and so is left alone.
        let host = [name, read("/etc/machine-id"), vec![boot.len() as u8]].concat();
        Self {
            host: digest(&host),
            boot: digest(&boot),
            pid_namespace: digest(namespace.as_os_str().as_bytes()),
            pid: std::process::id() as i32,
        }
    }

    /// How the names of its folders start. It is short, as sockets' paths must be.
    pub(super) fn prefix(&self) -> String {
        let Self { host, boot, pid_namespace, pid } = self;
        format!("ecost-{host:08x}{boot:08x}{pid_namespace:08x}-{pid:x}-")
    }

    fn of(name: &str) -> Option<Self> {
        let ["ecost", system, pid, _] = name.split('-').collect::<Vec<_>>()[..] else {
            return None;
        };
        let part = |at: usize| u32::from_str_radix(system.get(at..at + 8)?, 16).ok();
        let pid = i32::from_str_radix(pid, 16).ok()?;
        let owner = Self { host: part(0)?, boot: part(8)?, pid_namespace: part(16)?, pid };
        name.starts_with(&owner.prefix()).then_some(owner)
    }

    /// Whether `other` has certainly ended.
    fn outlived(&self, other: &Self) -> bool {
        let gone = || Pid::from_raw(other.pid).map(test_kill_process) == Some(Err(Errno::SRCH));
        self.host == other.host
            && (self.boot != other.boot || (self.pid_namespace == other.pid_namespace && gone()))
    }

    /// Removes from `parent` this user's scratch folders whose owners have ended.
    pub(super) fn sweep(&self, parent: &Path) {
        for entry in tree::entries(parent) {
            let owner = entry.file_name().to_str().and_then(Self::of);
            if owner.is_some_and(|owner| self.outlived(&owner))
                && entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == geteuid().as_raw())
            {
                // Its janitor or another run may be at it too, and the next run tries again.
                let _ = tree::remove(&entry.path());
            }
        }
    }
}

fn digest(bytes: &[u8]) -> u32 {
    Sha256::digest(bytes)[..4].iter().fold(0, |number, &byte| number << 8 | u32::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_folders_whose_owner_has_certainly_ended_are_swept() {
        let parent = tempfile::tempdir().unwrap();
        let me = Owner::this_process();
        let dead = Owner { pid: i32::MAX, ..me };
        let cases = [
            (me.prefix(), true),
            (dead.prefix(), false),
            (Owner { boot: !me.boot, ..me }.prefix(), false),
            (Owner { host: !me.host, boot: !me.boot, ..dead }.prefix(), true),
            (Owner { pid_namespace: !me.pid_namespace, ..dead }.prefix(), true),
            ("ecost-my-own-".to_owned(), true),
        ];
        let folder = |prefix: &str| parent.path().join(format!("{prefix}abcd"));
        cases.iter().for_each(|(prefix, _)| fs::create_dir_all(folder(prefix).join("x")).unwrap());
        let link = parent.path().join(dead.prefix() + "link");
        std::os::unix::fs::symlink(folder(&me.prefix()), &link).unwrap();
        me.sweep(parent.path());
        for (prefix, kept) in cases {
            assert_eq!(folder(&prefix).join("x").exists(), kept, "{prefix}");
        }
        assert!(link.exists());
    }
}
