//! A user's files, and ways to run ecost among them.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};

/// The plain user and group that root's tests run as, and a second group of that user's.
const PLAIN: u32 = 12345;
const PROJECT: u32 = 23456;

const FILES: &str = r#"
mkdir -p "$WORK"/out/deep "$WORK"/mounted "$TOP"/home "$TOP"/tmp "$TOP"/disk "$TOP"/project/sub
cd "$WORK"
for file in result log gone moved deck out/deep/file "$HOME"/file "$TOP"/disk/file \
    "$TOP"/project/file "$TOP"/project/log "$TOP"/project/sub/file "$TMP_DIR"/file "$SHM_DIR"/file
do echo old > "$file"; done
echo '>input' > input
truncate -s 9M large
ln -s "$HOME"/file link
ln -s ../disk folder-link
"#;

/// Who runs ecost, and on what.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum System {
    /// Whoever runs the tests, which may be the real root.
    Caller,
    Plain,
    /// Root in a user namespace, with a file mounted on `/proc/meminfo`.
    NestedRoot,
    /// Overlays, but neither `mount_setattr` nor `pivot_root`.
    OldDiskless,
    NoOverlay,
    NoNamespaces,
    NoLandlock,
    Nothing,
}

pub(crate) struct Fixture {
    system: System,
    /// Holds the executable, where a plain user can reach it.
    bin: TempDir,
    /// The main folder, one in `/tmp` and one in `/dev/shm`.
    folders: [TempDir; 3],
    /// Shell commands that mount things before ecost starts.
    mounts: &'static str,
}

impl Fixture {
    pub(crate) fn new(system: System) -> Self {
        let folder = |parent| tempfile::Builder::new().prefix("t").tempdir_in(parent).unwrap();
        let folders = ["/var/tmp", "/tmp", "/dev/shm"].map(folder);
        let fixture = Self { system, bin: folder("/var/tmp"), folders, mounts: "" };
        // By another process: a thread that forks meanwhile would hold the copy open for writing.
        let mut copy = Command::new("cp");
        copy.arg(env::current_exe().unwrap()).arg(fixture.bin.path().join("ecost"));
        assert!(copy.status().unwrap().success());
        fixture.shell(FILES);
        if fixture.changes_user() {
            fixture.shell(&format!(
                r#"chown -hR {PLAIN}:{PLAIN} "$TOP" "$TMP_DIR" "$SHM_DIR" "$BIN"
                chown -R 0:{PROJECT} "$TOP"/project
                chmod -R g+w "$TOP"/project; chmod g+s "$TOP"/project "$TOP"/project/sub"#
            ));
        }
        fixture
    }

    pub(crate) fn with_mounts(self, mounts: &'static str) -> Self {
        Self { mounts, ..self }
    }

    fn changes_user(&self) -> bool {
        rustix::process::geteuid().is_root() && self.system != System::Caller
    }

    pub(crate) fn top(&self) -> &Path {
        self.folders[0].path()
    }

    /// The working folder, whose name has all that mount options and JSON stumble over.
    pub(crate) fn work(&self) -> PathBuf {
        self.top().join(OsStr::from_bytes(b"a, b:c\\d=\"\xff"))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin")
            .env("BIN", self.bin.path());
        command.env("TOP", self.top()).env("WORK", self.work());
        command.env("HOME", self.top().join("home")).env("TMPDIR", self.top().join("tmp"));
        command.env("TMP_DIR", self.folders[1].path()).env("SHM_DIR", self.folders[2].path());
        command
    }

    /// Runs `script` for real.
    pub(crate) fn shell(&self, script: &str) {
        assert!(self.command("sh").args(["-euc", script]).status().unwrap().success());
    }

    /// ecost, about to run each of `scripts` as a trial.
    pub(crate) fn ecost(&self, scripts: &[&str]) -> Command {
        let mut command = self.command("env");
        if self.changes_user() {
            let ids = format!("--reuid={PLAIN} --regid={PLAIN} --groups={PROJECT}");
            command.arg("setpriv").args(ids.split(' '));
        }
        let nested = |command: &mut Command, setup: &str| {
            command.args(["unshare", "-rm", "sh", "-euc", &format!("{setup}\nexec \"$@\""), "sh"]);
        };
        if !self.mounts.is_empty() {
            nested(&mut command, self.mounts);
            let id = if self.system == System::Caller { 0 } else { PLAIN };
            command.args(["unshare", &format!("--map-user={id}"), &format!("--map-group={id}")]);
        }
        match self.system {
            System::NestedRoot => nested(&mut command, "mount --bind input /proc/meminfo"),
            System::NoNamespaces | System::NoLandlock | System::Nothing => {
                // The limit is the new namespace's own.
                nested(&mut command, "echo 0 > /proc/sys/user/max_user_namespaces");
                command.args(["setpriv", "--bounding-set=-all", "--inh-caps=-all"]);
            }
            _ => {}
        }
        let lacks = match self.system {
            System::OldDiskless => "mount_setattr pivot_root",
            System::NoOverlay => "overlay mount_setattr",
            System::NoLandlock => "landlock",
            System::Nothing => "landlock seccomp",
            _ => "",
        };
        command.arg(self.bin.path().join("ecost")).arg("--as-ecost").args(scripts);
        command.env("LACKS", lacks).current_dir(self.work());
        command
    }

    /// Runs `ecost`, checks that it left no trace, and returns its output if it succeeded or not.
    pub(crate) fn run(&self, ecost: &mut Command) -> Result<String, String> {
        let before = self.state();
        let output = ecost.output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(self.state(), before, "{text}");
        if output.status.success() { Ok(text) } else { Err(text) }
    }

    /// Runs trials that must succeed.
    pub(crate) fn trials(&self, scripts: &[&str]) -> String {
        self.run(&mut self.ecost(scripts)).unwrap_or_else(|text| panic!("{text}"))
    }

    /// Every file's size and status-change time, which any change to it moves.
    pub(crate) fn state(&self) -> BTreeMap<PathBuf, (u64, i64, i64)> {
        let entries = self.folders.iter().flat_map(WalkDir::new).map(Result::unwrap);
        let status = |entry: DirEntry| {
            let found = entry.metadata().unwrap();
            (entry.into_path(), (found.len(), found.ctime(), found.ctime_nsec()))
        };
        // The scratch comes and goes in this one.
        entries.filter(|entry| entry.path() != self.top().join("tmp")).map(status).collect()
    }
}
