//! Finding dependencies from file names and `after`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use ecost_units::{Error, Result, text};

use crate::dag::joined;
use crate::limits::Limits;
use crate::{Edge, Task};

/// `path` without `.`, doubled or trailing slashes, or a `..` that follows a name.
pub(super) fn normalised(path: &str) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for part in path.split('/').filter(|part| !["", "."].contains(part)) {
        if part == ".." && parts.last().is_some_and(|last| *last != "..") {
            parts.pop();
        } else {
            parts.push(part);
        }
    }
    match (path.starts_with('/'), parts.join("/")) {
        (true, joined) => format!("/{joined}"),
        (false, joined) if joined.is_empty() => ".".to_owned(),
        (false, joined) => joined,
    }
}

/// The paths normalised, each once.
pub(super) fn distinct_paths(mut paths: Vec<String>) -> Result<Vec<String>> {
    if paths.iter().any(|path| path.is_empty() || path.contains('\0')) {
        return Err(Error::new("a file name is empty or holds a NUL", "name the file"));
    }
    paths.iter_mut().for_each(|path| *path = normalised(path));
    if paths.len() > 1 {
        let mut seen = HashSet::new();
        paths.retain(|path| seen.insert(path.clone()));
    }
    Ok(paths)
}

/// Gives each task its parents: the writers of what it reads, and those that it comes `after`. The
/// reader of a folder waits for those who write in it, unless it is one of them or one waits for it.
pub(super) fn connect(tasks: &mut [Task], after: &[Vec<String>], limits: Limits) -> Result<()> {
    let index = Index::new(tasks)?;
    let mut parents = Vec::with_capacity(tasks.len());
    let mut count = 0;
    for (task, after) in tasks.iter().zip(after) {
        let edges = index.edges(task, after, limits).map_err(|error| task.blame(error))?;
        count += edges.len();
        limits.links("dependencies", count).map_err(|error| task.blame(error))?;
        parents.push(joined(edges));
    }
    for (writers, readers) in index.shared_folders() {
        let upstream = ancestors(&parents, &writers);
        for reader in readers.into_iter().filter(|reader| !upstream.contains(reader)) {
            count += writers.len();
            limits.links("dependencies", count).map_err(|error| tasks[reader].blame(error))?;
            let known: HashSet<usize> = parents[reader].iter().map(|edge| edge.task).collect();
            let more = writers.iter().filter(|writer| !known.contains(writer));
            parents[reader].extend(more.map(|writer| index.edge(*writer, false)));
            parents[reader] = joined(std::mem::take(&mut parents[reader]));
        }
    }
    tasks.iter_mut().zip(parents).for_each(|(task, parents)| task.parents = parents);
    Ok(())
}

/// `tasks`, and all that they wait for.
fn ancestors(parents: &[Vec<Edge>], tasks: &[usize]) -> HashSet<usize> {
    let (mut found, mut to_do) = (HashSet::new(), tasks.to_vec());
    while let Some(task) = to_do.pop() {
        if found.insert(task) {
            to_do.extend(parents[task].iter().map(|edge| edge.task));
        }
    }
    found
}

struct Index<'a> {
    tasks: &'a [Task],
    writers: HashMap<&'a str, usize>,
    /// The tasks that an id or the name of a sweep stands for.
    named: HashMap<&'a str, Range<usize>>,
}

impl<'a> Index<'a> {
    fn new(tasks: &'a [Task]) -> Result<Self> {
        let (mut writers, mut named) = (HashMap::new(), HashMap::new());
        for (index, task) in tasks.iter().enumerate() {
            if named.insert(task.id.as_str(), index..index + 1).is_some() {
                let remedy = "give each task a name of its own, and each value once in `foreach`";
                return Err(task.blame(Error::new("the name is repeated", remedy)));
            }
            for output in &task.outputs {
                if let Some(other) = writers.insert(output.as_str(), index) {
                    return Err(task.blame(Error::new(
                        format!("`{output}` is also written by `{}`", tasks[other].id),
                        "give each output one writer; in a sweep, put `{name}` in the path",
                    )));
                }
            }
        }
        let mut first = 0;
        for sweep in tasks.chunk_by(|a, b| a.name == b.name) {
            named.entry(sweep[0].name.as_str()).or_insert(first..first + sweep.len());
            first += sweep.len();
        }
        Ok(Self { tasks, writers, named })
    }

    /// The task that writes `path`, or a folder that holds it.
    fn writer(&self, path: &str) -> Option<usize> {
        let folders = path.rmatch_indices('/').map(|(slash, _)| &path[..slash]);
        [path].into_iter().chain(folders).find_map(|path| self.writers.get(path).copied())
    }

    /// For each input folder in which tasks declare outputs: those tasks, and its readers.
    fn shared_folders(&self) -> Vec<(Vec<usize>, Vec<usize>)> {
        let mut folders: BTreeMap<&str, (Vec<usize>, Vec<usize>)> = BTreeMap::new();
        for (index, task) in self.tasks.iter().enumerate() {
            for path in &task.outputs {
                let holders = path.rmatch_indices('/').map(|(slash, _)| &path[..slash]);
                holders.for_each(|folder| folders.entry(folder).or_default().0.push(index));
            }
        }
        for (index, task) in self.tasks.iter().enumerate() {
            for path in &task.inputs {
                folders.entry(path).and_modify(|(_, readers)| readers.push(index));
            }
        }
        folders.into_values().filter(|(_, readers)| !readers.is_empty()).collect()
    }

    fn edge(&self, task: usize, streamed: bool) -> Edge {
        Edge { task, bytes: self.tasks[task].output_size.unwrap_or_default(), files: 1, streamed }
    }

    fn edges(&self, task: &Task, after: &[String], limits: Limits) -> Result<Vec<Edge>> {
        let writers = task.inputs.iter().filter_map(|path| self.writer(path));
        let mut edges: Vec<Edge> = writers.map(|writer| self.edge(writer, false)).collect();
        let is_inner = |path: &&String| {
            !self.writers.contains_key(path.as_str()) && self.writer(path).is_some()
        };
        if let Some(path) = task.streams.iter().find(is_inner) {
            return Err(Error::new(
                format!("the stream `{path}` is in a folder that a task writes, but is no output"),
                "add it to that task's `outputs`, or move it to `inputs`",
            ));
        }
        let streamers = task.streams.iter().filter_map(|path| self.writer(path));
        edges.extend(streamers.map(|writer| self.edge(writer, true)));
        for name in after {
            let unknown = || text::unknown("task", name, self.tasks.iter().map(|t| t.id.as_str()));
            let earlier = self.named.get(name.as_str()).ok_or_else(unknown)?;
            limits.links("dependencies", edges.len() + earlier.len())?;
            edges.extend(earlier.clone().map(|task| Edge { task, ..Edge::default() }));
        }
        Ok(edges)
    }
}
