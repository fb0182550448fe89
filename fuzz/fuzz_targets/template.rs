//! A command's arguments on the first line, separated by spaces, and then a template.
#![no_main]
#![allow(dead_code)]

#[path = "../../profiler/src/sweep/template.rs"]
mod template;

use std::path::{Path, PathBuf};

// Stand-ins for what the module takes from the profiler, whose build needs DynamoRIO.
struct Options {
    templates: Vec<PathBuf>,
    stdin: Option<PathBuf>,
    workspace: Workspace,
}

struct Workspace(tempfile::TempDir);

impl Workspace {
    fn is_in_place(&self) -> bool {
        false
    }

    fn path(&self) -> &Path {
        self.0.path()
    }
}

mod process {
    use std::ffi::{OsStr, OsString};
    use std::path::PathBuf;

    pub(crate) struct Launch {
        pub(crate) program: PathBuf,
        pub(crate) argv: Vec<OsString>,
        pub(crate) env: Vec<(OsString, OsString)>,
        pub(crate) inputs: Vec<PathBuf>,
        pub(crate) templates: Vec<(PathBuf, PathBuf)>,
    }

    pub(crate) fn resolve(program: impl AsRef<OsStr>) -> ecost_units::Result<PathBuf> {
        Ok(program.as_ref().into())
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(end) = memchr::memchr(b'\n', data) else { return };
    let (line, deck) = (String::from_utf8_lossy(&data[..end]), &data[end + 1..]);
    let command: Vec<String> = line.split(' ').map(str::to_owned).collect();
    let workspace = Workspace(tempfile::tempdir().unwrap());
    let path = workspace.path().join("deck");
    std::fs::write(&path, deck).unwrap();
    let options = Options { templates: vec![path], stdin: None, workspace };
    let Ok(template) = template::Template::new(&command, &options) else { return };
    let at = "n=400".parse().unwrap();
    assert!(template.unfilled(&at, None).is_none() || deck.contains(&b'{'));
    if template.check(&["n".to_owned()], &[]).is_err() {
        return;
    }
    let launch = template.fill(&at, &[], &options.workspace).unwrap();
    let filled = std::fs::read(&launch.templates[0].1).unwrap();
    assert_eq!(filled.len(), deck.len());
    assert!(memchr::memmem::find(&filled, b"{n}").is_none());
    assert!(filled != deck || launch.argv.iter().zip(&command).any(|(new, old)| *new != **old));
});
