//! Dependencies through a file that its writer and its reader spell differently.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use ecost_units::{Error, Result};

use super::{Edge, Workflow};
use crate::dag::joined;

/// The writer of each output, and its name for it, by where the output is.
type Writers = HashMap<PathBuf, (usize, String)>;

/// What the file system says about the paths of a workflow.
pub trait Locate {
    /// Where a path is, without following its last name.
    fn locate(&mut self, path: &Path) -> PathBuf;

    /// What the link at a located path holds, if there is one.
    fn read_link(&mut self, located: &Path) -> Option<PathBuf>;
}

/// Linux follows no more links in a row.
const MOST_LINKS: usize = 40;

/// The task that writes `path` or a folder that holds it, and that task's name for the file.
fn writer_of(path: &str, writers: &Writers, files: &mut impl Locate) -> Option<(usize, String)> {
    let mut path = PathBuf::from(path);
    for _ in 0..MOST_LINKS {
        let located = files.locate(&path);
        let spelt = path.ancestors().filter(|p| p.file_name().is_some()).map(|p| (p, &path));
        let real = located.ancestors().skip(1).map(|holder| (holder, &located));
        for (holder, whole) in spelt.chain(real) {
            if let Some((writer, name)) = writers.get(&files.locate(holder)) {
                let rest = &whole.to_str()?[holder.as_os_str().len()..];
                return Some((*writer, format!("{name}{rest}")));
            }
        }
        path = located.parent()?.join(files.read_link(&located)?).components().collect();
    }
    None
}

impl Workflow {
    /// Links each task to the writers of the inputs that it names by an absolute path, through
    /// `..` or through a link, and gives those inputs the writers' names.
    pub fn link_aliases(&mut self, files: &mut impl Locate) -> Result<()> {
        let writers = self.writers(files)?;
        let sizes: Vec<_> = self.tasks.iter().map(|task| task.output_size).collect();
        let spelt: HashSet<&Path> = writers.values().map(|(_, name)| Path::new(name)).collect();
        let mut known = HashMap::new();
        let mut alias = |path: &String| {
            if Path::new(path).ancestors().any(|holder| spelt.contains(holder)) {
                return None;
            }
            known.entry(path.clone()).or_insert_with(|| writer_of(path, &writers, files)).clone()
        };
        let mut has_new_edges = false;
        for (index, task) in self.tasks.iter_mut().enumerate() {
            // A stream is a pipe under one name alone. Under another, it is a half-written file.
            if let Some((path, (_, name))) = task.streams.iter().find_map(|p| Some((p, alias(p)?)))
            {
                let cause = format!("the stream `{path}` is written under the name `{name}`");
                return Err(task.blame(Error::new(cause, "use that name, in the command too")));
            }
            for position in 0..task.inputs.len() {
                let Some((writer, name)) = alias(&task.inputs[position]) else { continue };
                let input = std::mem::replace(&mut task.inputs[position], name.clone());
                if writer == index {
                    let cause = format!("its input `{input}` leads to its own output `{name}`");
                    return Err(
                        task.blame(Error::new(cause, "write the output under another name"))
                    );
                }
                let bytes = sizes[writer].unwrap_or_default();
                task.parents.push(Edge { task: writer, bytes, files: 1, ..Edge::default() });
                task.parents = joined(std::mem::take(&mut task.parents));
                task.sizing_files()
                    .filter(|file| **file == input)
                    .for_each(|f| f.clone_from(&name));
                task.input_links.push(input);
                has_new_edges = true;
            }
        }
        if has_new_edges { self.order().map(drop) } else { Ok(()) }
    }

    fn writers(&self, files: &mut impl Locate) -> Result<Writers> {
        let mut writers = Writers::new();
        for (index, task) in self.tasks.iter().enumerate() {
            for output in &task.outputs {
                let earlier =
                    writers.insert(files.locate(Path::new(output)), (index, output.clone()));
                if let Some((other, name)) = earlier.filter(|(_, name)| name != output) {
                    let other = &self.tasks[other].id;
                    let cause = format!("`{output}` is also written by `{other}`, as `{name}`");
                    return Err(task.blame(Error::new(cause, "give each output one writer")));
                }
            }
        }
        Ok(writers)
    }
}
