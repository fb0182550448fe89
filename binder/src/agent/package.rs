//! Source packages: looked over and built on the machine that runs them.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ecost_os::lock::{Lock, host_name};
use ecost_units::{Error, Result};
use ecost_workflow::Package;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::program::{Ran, run};
use crate::stamp::{self, Stamp, digest};

/// A request to build a package, which prints the folder of the build, or its error.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Build {
    pub package: Package,
    pub root: PathBuf,
    pub cache: PathBuf,
}

/// What precedes the folder in the output.
const BUILT: &str = "built in ";
/// What precedes an error's cause and remedy, as JSON.
const FAILED: &str = "failed with ";

/// The error of a build that did not get to report one.
pub(crate) fn failure(cause: impl ToString) -> Error {
    Error::new(cause.to_string(), "check the task's `package`")
}

/// An error with its file in its cause, which is what travels.
fn io_failure(action: &str, path: &Path, error: &io::Error) -> Error {
    let error = Error::io(action, path, error);
    Error::new(format!("{}: {}", path.display(), error.cause()), error.remedy())
}

impl Build {
    pub(super) fn run(&self) -> Result<()> {
        self.build()
            .inspect_err(|error| println!("{FAILED}{}", json!([error.cause(), error.remedy()])))
    }

    /// The folder of the build, or its error, from what [`Build::run`] printed.
    pub(crate) fn result(&self, ran: &Ran) -> Result<PathBuf> {
        let line = |mark| ran.stdout.lines().find_map(|line| line.strip_prefix(mark));
        let error = line(FAILED).and_then(|line| serde_json::from_str::<[String; 2]>(line).ok());
        match (line(BUILT), error) {
            (Some(name), _) if ran.succeeded => Ok(self.cache.join(name)),
            (_, Some([cause, remedy])) => Err(Error::new(cause, remedy)),
            _ => Err(failure(ran.stderr.trim())),
        }
    }

    fn build(&self) -> Result<()> {
        if std::env::join_paths([&self.cache]).is_err() {
            let cause =
                format!("{}: a package built here cannot be put on the PATH", self.cache.display());
            return Err(Error::new(cause, "use a folder whose path has no `:`"));
        }
        let source = self.root.join(&self.package.source);
        let content =
            Stamp::of(&source, None).map_err(|error| io_failure("read", &source, &error))?;
        let flags = self.package.libraries.iter().map(|library| look_up(library));
        let flags = flags.collect::<Result<Vec<_>>>()?;
        let folder =
            self.cache.join(digest(&(&self.package, content.hash, machine_kind(), &flags)));
        let unwritable = |error: io::Error| io_failure("write", &folder, &error);
        crate::spool::make_private(&self.cache).map_err(unwritable)?;
        let _lock = Lock::wait_for(&folder.with_extension("held")).map_err(unwritable)?;
        // A build may record its own path, so it is made in place and marked when whole.
        let (mark, log) = (folder.with_extension("built"), folder.with_extension("log"));
        if !mark.exists() || !folder.exists() {
            copy_source(&source, &folder).map_err(unwritable)?;
            if !self.compile(&folder, &log, &flags).map_err(unwritable)? {
                let (source, said) = (&self.package.source, crate::logs::tail(&log));
                let cause = format!("the build of `{source}` failed:\n{said}");
                return Err(Error::new(cause, "mend the source or its `build` command"));
            }
            File::create(mark).map_err(unwritable)?;
        }
        println!("{BUILT}{}", folder.file_name().unwrap_or_default().display());
        Ok(())
    }

    fn compile(&self, folder: &Path, log: &Path, flags: &[Flags]) -> io::Result<bool> {
        let joined =
            |part: fn(&Flags) -> &str| flags.iter().map(part).collect::<Vec<_>>().join(" ");
        let log = File::create(log)?;
        let plain = ["sh", "-c", &self.package.build].map(String::from);
        let words = crate::shell::with_pipefail(&plain).unwrap_or(plain.into());
        let mut build = Command::new(&words[0]);
        build.args(&words[1..]).current_dir(folder);
        build
            .env("ECOST_CFLAGS", joined(|flags| &flags.0))
            .env("ECOST_LIBS", joined(|flags| &flags.1));
        Ok(build.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).status()?.success())
    }
}

/// A library's flags for the compiler and for the linker.
type Flags = (String, String);

/// Asks `pkg-config`, and then the linker.
fn look_up(library: &str) -> Result<Flags> {
    let ask = |what: &str| {
        let ran = run(&["pkg-config", what, "--", library].map(String::from), &[], |_| ());
        ran.succeeded.then(|| ran.stdout.trim().to_owned())
    };
    let flag = format!("-l{}", library.strip_prefix("lib").unwrap_or(library));
    let links = || {
        let folder = tempfile::tempdir().ok()?;
        let program = folder.path().join("probe").to_string_lossy().into_owned();
        let link = ["cc", "-xc", "-", "-o", &program, &flag].map(String::from);
        run(&link, b"int main(void) { return 0; }", |_| ())
            .succeeded
            .then(|| (String::new(), flag.clone()))
    };
    ask("--cflags").zip(ask("--libs")).or_else(links).ok_or_else(|| {
        Error::new(
            format!("the library `{library}` is missing on {}: neither pkg-config nor `cc {flag}` finds it", host_name()),
            "install it there, or set PKG_CONFIG_PATH or LIBRARY_PATH",
        )
    })
}

/// What a build may depend on: the processor with its features, and the system's release.
fn machine_kind() -> Vec<String> {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let facts = read("/proc/cpuinfo") + &read("/etc/os-release");
    let keys = ["model name", "flags", "Features", "CPU part", "ID=", "VERSION_ID="];
    let found = keys.iter().filter_map(|key| facts.lines().find(|line| line.starts_with(key)));
    found.chain([std::env::consts::ARCH, std::env::consts::OS]).map(String::from).collect()
}

fn copy_source(source: &Path, folder: &Path) -> io::Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir(folder)?;
    let top = if source.is_dir() {
        folder.to_owned()
    } else {
        folder.join(source.file_name().unwrap_or_default())
    };
    for (name, found) in stamp::walk(source)? {
        let copy = stamp::below(&top, &name);
        if found.is_dir() {
            fs::create_dir_all(copy)?;
        } else if found.is_file() {
            // `make` goes by times, and must not take objects for newer than their changed sources.
            crate::paths::copy_with_mtime(&stamp::below(source, &name), &copy)?;
            fs::set_permissions(
                copy,
                fs::Permissions::from_mode(found.permissions().mode() | 0o200),
            )?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_no_path_can_hold_is_refused_before_the_build() {
        let root = tempfile::tempdir().unwrap();
        let package = Package { source: ".".into(), build: "true".into(), libraries: Vec::new() };
        let build = Build { package, root: root.path().into(), cache: root.path().join("12:30") };
        assert_eq!(build.build().unwrap_err().remedy(), "use a folder whose path has no `:`");
        assert!(!build.cache.exists());
    }
}
