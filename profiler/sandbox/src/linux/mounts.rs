//! The mounts that this process sees, known without touching any: some may be dead.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::mount::MountFlags;

use super::Context;

/// The folder of POSIX shared memory.
pub(super) const SHARED_MEMORY: &str = "/dev/shm";

/// What lies behind a mount.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A local disk, which can hold an overlay's upper layer.
    Disk,
    Memory,
    /// Another overlay, as at the root of a container.
    Overlay,
    /// A file server, which may never answer. File systems of unknown type count as such.
    Network,
    /// A FUSE daemon, whose caller may not even be killed if it hangs.
    Fuse,
    /// Devices, the kernel's interfaces and automount points: nothing of the user's.
    Kernel,
}

impl Kind {
    fn of(filesystem: &[u8], point: &Path) -> Self {
        let within = |folder| point.starts_with(folder);
        if ["/proc", "/sys", "/dev"].into_iter().any(within) && !within(SHARED_MEMORY) {
            return Self::Kernel;
        }
        match filesystem {
            b"ext2" | b"ext3" | b"ext4" | b"xfs" | b"btrfs" | b"f2fs" | b"zfs" => Self::Disk,
            b"tmpfs" | b"ramfs" | b"rootfs" => Self::Memory,
            b"overlay" => Self::Overlay,
            b"autofs" | b"proc" | b"sysfs" | b"devtmpfs" | b"devpts" | b"cgroup" | b"cgroup2"
            | b"hugetlbfs" | b"mqueue" | b"nsfs" | b"rpc_pipefs" | b"bpf" => Self::Kernel,
            _ if filesystem.starts_with(b"fuse") => Self::Fuse,
            _ => Self::Network,
        }
    }

    pub(super) fn is_local(self) -> bool {
        matches!(self, Self::Disk | Self::Memory | Self::Overlay)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Mount {
    id: u64,
    parent: u64,
    pub(super) point: PathBuf,
    pub(super) kind: Kind,
    /// Those of its flags that a remount must repeat.
    pub(super) flags: MountFlags,
}

impl Mount {
    /// From a line of `mountinfo`, whose paths need not be UTF-8.
    fn parse(line: &[u8]) -> Option<Self> {
        let fields: Vec<_> = line.split(|&byte| byte == b' ').collect();
        let number = |at: usize| str::from_utf8(fields.get(at)?).ok()?.parse().ok();
        let point = unescape(fields.get(4)?);
        let filesystem = fields.iter().skip(6).skip_while(|field| **field != b"-").nth(1)?;
        let flags = fields[5].split(|&byte| byte == b',').map(|option| match option {
            b"ro" => MountFlags::RDONLY,
            b"nosuid" => MountFlags::NOSUID,
            b"nodev" => MountFlags::NODEV,
            b"noexec" => MountFlags::NOEXEC,
            _ => MountFlags::empty(),
        });
        let (kind, flags) = (Kind::of(filesystem, &point), flags.collect());
        Some(Self { id: number(0)?, parent: number(1)?, point, kind, flags })
    }
}

fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let (octal, rest) = part.split_at(part.len().min(3));
        bytes.push(octal.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

/// The mounts that no other covers, by mount point.
#[derive(Clone, Debug, Default)]
pub(super) struct MountTable(BTreeMap<PathBuf, Mount>);

impl MountTable {
    pub(super) fn read() -> io::Result<Self> {
        Ok(Self::parse(&fs::read("/proc/self/mountinfo").cannot("read /proc/self/mountinfo")?))
    }

    fn parse(text: &[u8]) -> Self {
        let all: Vec<_> = text.split(|&byte| byte == b'\n').filter_map(Mount::parse).collect();
        let by_id: HashMap<_, _> = all.iter().map(|mount| (mount.id, mount)).collect();
        let stacked: HashMap<_, _> =
            all.iter().filter(|m| m.id != m.parent).map(|m| ((m.parent, &*m.point), m)).collect();
        // Follows a path as the kernel does: at each folder, up the stack of mounts on it.
        let reached = |path: &Path| {
            let folders: Vec<_> = path.ancestors().collect();
            let mut current: Option<&Mount> = None;
            for &folder in folders.iter().rev() {
                let is_root = |m: &&Mount| m.id == m.parent || !by_id.contains_key(&m.parent);
                current =
                    current.or_else(|| all.iter().filter(is_root).find(|m| m.point == folder));
                while let Some(above) = current.and_then(|m| stacked.get(&(m.id, folder))) {
                    current = Some(above);
                }
            }
            current.map(|mount| mount.id)
        };
        let visible = all.iter().filter(|mount| reached(&mount.point) == Some(mount.id));
        Self(visible.map(|mount| (mount.point.clone(), mount.clone())).collect())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Mount> {
        self.0.values()
    }

    pub(super) fn is_mount_point(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    /// The mount that holds `path`, which must have no symbolic links.
    pub(super) fn at(&self, path: &Path) -> Option<&Mount> {
        path.ancestors().find_map(|folder| self.0.get(folder))
    }

    pub(super) fn kind_at(&self, path: &Path) -> Kind {
        self.at(path).map_or(Kind::Network, |mount| mount.kind)
    }

    /// Whether `path` lies in `folder` with no mount point between them.
    pub(super) fn holds(&self, folder: &Path, path: &Path) -> bool {
        path.starts_with(folder) && self.at(path).is_none_or(|at| folder.starts_with(&at.point))
    }

    /// The mount points below `folder` that lie below no other.
    pub(super) fn below(&self, folder: &Path) -> Vec<PathBuf> {
        let direct = |point: &&PathBuf| point.parent().is_some_and(|up| self.holds(folder, up));
        self.0.keys().filter(direct).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn covered_mounts_are_left_out_and_odd_names_are_read() {
        let table = MountTable::parse(
            b"3 2 0:1 / /a/hidden rw - tmpfs none rw\n\
              2 1 8:0 / / rw shared:1 - ext4 /dev/sda rw\n\
              4 2 0:2 / /a rw - autofs map rw\n\
              5 4 0:3 / /a ro,nosuid,relatime - nfs4 server:/a rw\n\
              6 5 0:4 / /a/b\\040\\134\xff rw - fuse.sshfs host: rw\n",
        );
        let odd = PathBuf::from(OsString::from_vec(b"/a/b \\\xff".to_vec()));
        assert_eq!(table.iter().map(|mount| mount.id).collect::<Vec<_>>(), [2, 5, 6]);
        assert_eq!(table.below(Path::new("/")), [Path::new("/a")]);
        assert_eq!(table.kind_at(&odd.join("c")), Kind::Fuse);
        let server = table.at(Path::new("/a/hidden")).unwrap();
        assert_eq!(server.kind, Kind::Network);
        assert_eq!(server.flags, MountFlags::RDONLY | MountFlags::NOSUID);
    }
}
