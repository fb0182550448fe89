//! Locks and liveness that need nothing of a file system but an atomic rename.
//!
//! `flock` fails on Lustre and some NFS mounts, and on others holds only within one host. So a file
//! names its [`Owner`], whom the same host can look up, and others judge by a heartbeat.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::{Timespec, Timestamps, UTIME_NOW, futimens};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};

const BETWEEN_BEATS: Duration = Duration::from_secs(10);
/// An owner on another host is dead when its file has not been touched for this long.
pub const LEASE: Duration = Duration::from_secs(120);

/// A process, as no later one can imitate it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    /// The name of its host.
    pub host: String,
    /// Its id there.
    pub pid: u32,
    machine: String,
    boot: String,
    namespace: PathBuf,
    /// When it began, in clock ticks after the boot.
    started: Option<u64>,
}

impl Owner {
    /// A process of this host.
    pub fn of(pid: u32) -> Self {
        let read = |path| fs::read_to_string(path).unwrap_or_default().trim().to_owned();
        Self {
            host: host_name(),
            pid,
            machine: read("/etc/machine-id"),
            boot: read("/proc/sys/kernel/random/boot_id"),
            namespace: fs::read_link("/proc/self/ns/pid").unwrap_or_default(),
            started: start_time(pid),
        }
    }

    fn line(&self) -> io::Result<String> {
        Ok(serde_json::to_string(self)? + "\n")
    }

    /// Whether it lives, if this host can tell.
    fn is_running(&self) -> Option<bool> {
        let here = Self::of(self.pid);
        if self.started.is_none() || here.boot.is_empty() {
            None
        } else if self.boot != here.boot {
            (self.host == here.host && self.machine == here.machine).then_some(false)
        } else {
            // `/proc` may hide the processes of other users.
            let is_refused = |pid| test_kill_process(pid) == Err(Errno::PERM);
            let is_hidden = here.started.is_none()
                && Pid::from_raw((self.pid as i32).max(0)).is_some_and(is_refused);
            (self.namespace == here.namespace && !is_hidden).then_some(self.started == here.started)
        }
    }

    /// Whether it lives. `file` is where its [`Heartbeat`] shows.
    pub fn is_alive(&self, file: &Path) -> bool {
        self.is_running().unwrap_or_else(|| silence(file).is_ok_and(|silence| silence < LEASE))
    }
}

/// The name of this host.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Sets a file's times to the present, by the clock of its file server.
fn touch(file: &File) {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    // The next beat tries again.
    let _ = futimens(file, &Timestamps { last_access: now, last_modification: now });
}

fn start_time(pid: u32) -> Option<u64> {
    let stat = crate::process::stat(pid as i32)?;
    let has_ended = stat.state == 'Z' && stat.num_threads == 1;
    (!has_ended).then_some(stat.starttime)
}

/// How long ago a file was touched, by the clock of its file server.
fn silence(file: &Path) -> io::Result<Duration> {
    // Opening it makes NFS ask the server.
    let touched = File::open(file)?.metadata()?.modified()?;
    let above = file.ancestors().nth(2).unwrap_or(file);
    let now = tempfile::tempfile_in(above).and_then(|probe| probe.metadata()?.modified());
    Ok(now.unwrap_or_else(|_| SystemTime::now()).duration_since(touched).unwrap_or_default())
}

/// Touches a file until it is dropped.
pub struct Heartbeat {
    _stop: Sender<()>,
}

impl Heartbeat {
    /// Begins to touch `file`, on a thread of its own.
    pub fn start(file: File) -> io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            while stopped.recv_timeout(BETWEEN_BEATS) == Err(RecvTimeoutError::Timeout) {
                touch(&file);
            }
        })?;
        Ok(Self { _stop: stop })
    }
}

/// A folder with a file for each process that holds it. It is free when it is empty.
///
/// It is taken by renaming a folder onto it, which fails unless it is empty. The file of a dead
/// holder is removed by its own name, so two that find it dead cannot remove each other's.
pub struct Lock {
    files: Vec<PathBuf>,
    _heartbeat: Heartbeat,
}

impl Lock {
    /// Takes the lock, or gives its holder if that takes longer than `patience`.
    pub fn take(path: &Path, patience: Duration) -> io::Result<Result<Self, Owner>> {
        let (since, owner) = (Instant::now(), Owner::of(std::process::id()));
        let mut pause = Duration::from_millis(2);
        loop {
            match Self::holder(path) {
                Some(holder) if since.elapsed() >= patience => return Ok(Err(holder)),
                Some(_) => {}
                None => match Self::try_take(path, &owner) {
                    Err(error) if is_occupied(&error) && since.elapsed() < patience.max(LEASE) => {}
                    taken => return taken.map(Ok),
                },
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    }

    /// Takes the lock, however long that takes.
    pub fn wait_for(path: &Path) -> io::Result<Self> {
        Self::take(path, Duration::MAX)?.map_err(|_| ErrorKind::TimedOut.into())
    }

    fn try_take(path: &Path, owner: &Owner) -> io::Result<Self> {
        let above = path.parent().unwrap_or(path);
        let draft = tempfile::Builder::new().prefix(".lock-").tempdir_in(above)?;
        let name = draft.path().file_name().unwrap_or_default();
        let mut file = File::create(draft.path().join(name))?;
        io::Write::write_all(&mut file, owner.line()?.as_bytes())?;
        // Another host must find the owner in the file as soon as it finds the file.
        touch(&file);
        let heartbeat = Heartbeat::start(file)?;
        fs::rename(draft.path(), path)?;
        Ok(Self { files: vec![path.join(name)], _heartbeat: heartbeat })
    }

    /// A live holder, if there is one. The files of dead ones are removed.
    pub fn holder(path: &Path) -> Option<Owner> {
        fs::read_dir(path).ok()?.flatten().find_map(|entry| {
            let text = fs::read(entry.path()).ok()?;
            let owner = serde_json::from_slice::<Owner>(&text).ok();
            let alive = owner.filter(|owner| owner.is_alive(&entry.path()));
            if alive.is_none() {
                // If it stays, the rename fails and says why.
                let _ = fs::remove_file(entry.path());
            }
            alive
        })
    }

    /// Lets a child hold the lock too, so that it stays taken if this process dies first.
    pub fn share_with(&mut self, child: u32) -> io::Result<()> {
        let file = self.files[0].with_extension(child.to_string());
        fs::write(&file, Owner::of(child).line()?).map(|()| self.files.push(file))
    }

    /// Whether nobody has taken this process for dead, or removed the folder.
    pub fn is_held(&self) -> bool {
        self.files[0].try_exists().unwrap_or(true)
    }
}

fn is_occupied(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists)
}

impl Drop for Lock {
    fn drop(&mut self) {
        // What stays is removed when this process has ended.
        self.files.iter().for_each(|file| drop(fs::remove_file(file)));
        self.files[0].parent().map(fs::remove_dir);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::*;

    fn left_by(owner: &Owner, silent_for: Duration) -> (tempfile::TempDir, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        fs::create_dir(&path).unwrap();
        fs::write(path.join("x"), owner.line().unwrap()).unwrap();
        File::open(path.join("x")).unwrap().set_modified(SystemTime::now() - silent_for).unwrap();
        (folder, path)
    }

    #[test]
    fn a_holder_is_looked_up_on_its_own_host_and_judged_by_its_heartbeat_elsewhere() {
        let this = Owner::of(std::process::id());
        let reused_id = Owner { started: Some(1), ..this.clone() };
        let rebooted = Owner { boot: "earlier".into(), ..this.clone() };
        let elsewhere = Owner { host: "login2".into(), ..rebooted.clone() };
        for (owner, silent_for, is_free) in [
            (&this, 2 * LEASE, false),
            (&reused_id, Duration::ZERO, true),
            (&rebooted, Duration::ZERO, true),
            (&elsewhere, LEASE / 2, false),
            (&elsewhere, 2 * LEASE, true),
        ] {
            let (_folder, path) = left_by(owner, silent_for);
            assert_eq!(Lock::take(&path, Duration::ZERO).unwrap().is_ok(), is_free, "{owner:?}");
        }
    }

    #[test]
    fn of_many_that_find_a_holder_dead_one_at_a_time_gets_the_lock() {
        let dead = Owner { started: Some(1), ..Owner::of(std::process::id()) };
        let ((_folder, path), is_inside) = (left_by(&dead, Duration::ZERO), AtomicBool::new(false));
        let enter = || {
            let lock = Lock::wait_for(&path).unwrap();
            assert!(!is_inside.swap(true, SeqCst));
            std::thread::yield_now();
            assert!(is_inside.swap(false, SeqCst) && lock.is_held());
        };
        std::thread::scope(|scope| {
            (0..8).for_each(|_| drop(scope.spawn(|| (0..20).for_each(|_| enter()))));
        });
    }
}
