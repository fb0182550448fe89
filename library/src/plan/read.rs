//! Reading a workflow, with what only the file system knows about its paths.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ecost_units::Result;
use ecost_workflow::{Locate, Workflow};

use crate::files::{self, folder_of};

/// The workflow in `file`, with its dependencies however its paths are spelt.
pub fn read_workflow(file: &Path) -> Result<Workflow> {
    let mut workflow = files::read_with(file, Workflow::parse)?;
    let mut paths = Paths { root: real(&folder_of(file), 0), folders: HashMap::new() };
    workflow.link_aliases(&mut paths).map_err(|error| error.in_file(file))?;
    Ok(workflow)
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
