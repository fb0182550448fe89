//! Reading a workflow, with what only the file system knows about its paths.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use ecost_units::{Error, Result};
use ecost_workflow::{Locate, Sheet, Sources, Workflow};

use crate::files::{self, folder_of};

/// One more than a workflow's limit on tasks.
const MOST_MATCHES: usize = 1_000_001;

/// Which of the sheets and folders that tasks write are read.
#[derive(Clone, Copy)]
pub(crate) enum Made<'a> {
    /// Those that are there.
    AsFound,
    Only(&'a HashSet<String>),
}

/// The workflow in `file`, with its dependencies however its paths are spelt. A sweep over a sheet
/// that a task has yet to write is one task, which stands in for its members.
pub fn read_workflow(file: &Path) -> Result<Workflow> {
    let mut found = Files::around(file, Made::AsFound);
    let workflow = read(file, &mut found).or_else(|error| match found.has_read_a_result {
        // What is wrong in a result of an earlier run may be mended by the next.
        true => read_workflow_as(file, Made::Only(&HashSet::new())).inspect(|_| {
            log::warn!("{}", error.placed_cause());
        }),
        false => Err(error),
    })?;
    found.comments.iter().for_each(|(file, lines)| {
        let more =
            if lines.len() > 1 { format!(", like {} more", lines.len() - 1) } else { "".into() };
        log::info!("{file}:{}: the row starts with `#` and is left out{more}", lines[0]);
    });
    Ok(workflow)
}

pub(crate) fn read_workflow_as(file: &Path, made: Made<'_>) -> Result<Workflow> {
    read(file, &mut Files::around(file, made))
}

fn read(file: &Path, sources: &mut Files<'_>) -> Result<Workflow> {
    let mut workflow = files::read_with(file, |text| Workflow::parse_with(text, sources))?;
    let mut paths = Paths { root: real(&folder_of(file), 0), folders: HashMap::new() };
    workflow.link_aliases(&mut paths).map_err(|error| error.in_file(file))?;
    Ok(workflow)
}

/// The files around a workflow.
struct Files<'a> {
    /// Its folder, as the user spelt it.
    folder: &'a Path,
    made: Made<'a>,
    has_read_a_result: bool,
    /// The rows that were taken for comments, by sheet.
    comments: HashMap<String, Vec<usize>>,
}

impl<'a> Files<'a> {
    fn around(file: &'a Path, made: Made<'a>) -> Self {
        let folder = file.parent().unwrap_or(Path::new(""));
        Self { folder, made, has_read_a_result: false, comments: HashMap::new() }
    }
}

impl Sources for Files<'_> {
    fn sheet(&mut self, path: &str, names: &[&str]) -> Result<Sheet> {
        let path = self.folder.join(path);
        let read = files::read_with(&path, |text| ecost_interop::sheet::read(text, names));
        // An error without a line is shown at the task's, in the workflow.
        let (sheet, comments) = read.map_err(|error| match error.line() {
            Some(_) => error,
            None => Error::new(error.placed_cause(), error.remedy()),
        })?;
        let file = path.display().to_string();
        self.comments.extend((!comments.is_empty()).then(|| (file.clone(), comments)));
        Ok(Sheet { file, ..sheet })
    }

    fn matches(&mut self, pattern: &str) -> Result<Vec<String>> {
        let root =
            if pattern.starts_with('/') { "".into() } else { real(&self.folder.join("."), 0) };
        let whole = Path::new(&glob::Pattern::escape(&root.to_string_lossy())).join(pattern);
        let failed = |why: String| {
            Error::new(
                format!("cannot list `{pattern}`: {why}"),
                "check it, and its folders' permissions",
            )
        };
        let found =
            glob::glob(&whole.to_string_lossy()).map_err(|error| failed(error.msg.into()))?;
        let relative =
            |path: PathBuf| path.strip_prefix(&root).unwrap_or(&path).display().to_string();
        let found = found.take(MOST_MATCHES).map(|path| path.map(relative));
        found.collect::<Result<_, _>>().map_err(|error| failed(error.to_string()))
    }

    fn exists(&mut self, path: &str) -> bool {
        self.folder.join(path).exists()
    }

    fn is_made(&mut self, source: &str) -> bool {
        let is_made = match self.made {
            Made::Only(made) => made.contains(source),
            Made::AsFound => {
                self.exists(source) || self.matches(source).is_ok_and(|all| !all.is_empty())
            }
        };
        self.has_read_a_result |= is_made;
        is_made
    }
}

struct Paths {
    root: PathBuf,
    /// Where each folder really is.
    folders: HashMap<PathBuf, PathBuf>,
}

impl Locate for Paths {
    fn locate(&mut self, path: &Path) -> PathBuf {
        let locate = |folder: &PathBuf| real(&self.root.join(folder), 0);
        let folder = self.folders.entry(folder_of(path)).or_insert_with_key(locate);
        folder.join(path.components().next_back().unwrap_or(std::path::Component::CurDir))
    }

    fn read_link(&mut self, located: &Path) -> Option<PathBuf> {
        located.read_link().ok()
    }
}

/// `folder` without links or `..`, though it may not exist yet. `links` have been followed so far.
fn real(folder: &Path, links: usize) -> PathBuf {
    let unmade = || {
        let path = real(folder.parent()?, links).join(folder.file_name()?);
        let target = path.read_link().ok().filter(|_| links < 8);
        Some(target.map_or(path.clone(), |target| real(&path.with_file_name(target), links + 1)))
    };
    folder.canonicalize().ok().or_else(unmade).unwrap_or_else(|| folder.to_owned())
}
