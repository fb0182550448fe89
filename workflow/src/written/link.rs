//! Finding dependencies from file names and `after`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use ecost_units::{Error, Result, text};

use super::members::Awaited;
use crate::dag::{ancestors, joined};
use crate::limits::Limits;
use crate::paths::{holders, may_be_same, normalised};
use crate::{Deferred, Edge, Task};

/// The tasks of a sweep, and what decides its members.
pub(super) type Waiting = (Range<usize>, Awaited);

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
pub(super) fn connect(
    tasks: &mut [Task],
    after: &[Vec<String>],
    waiting: &[Waiting],
    limits: Limits,
) -> Result<Vec<Deferred>> {
    let unread = waiting.iter().filter(|(_, awaited)| !awaited.is_read);
    let index = Index::new(tasks, unread.flat_map(|(members, _)| members.clone()).collect())?;
    let mut parents = Vec::with_capacity(tasks.len());
    let mut count = 0;
    for (task, after) in tasks.iter().zip(after) {
        let edges = index.edges(task, after, limits).map_err(|error| task.blame(error))?;
        count += edges.len();
        limits.links("dependencies", count).map_err(|error| task.blame(error))?;
        parents.push(joined(edges));
    }
    let deferred: Vec<Deferred> = waiting.iter().map(|sweep| index.deferred(sweep)).collect();
    for Deferred { members, writers, .. } in &deferred {
        count += members.len() * writers.len();
        limits.links("dependencies", count).map_err(|error| tasks[members.start].blame(error))?;
        for own in &mut parents[members.clone()] {
            let edge = |task: &usize| Edge { task: *task, is_for_members: true, ..Edge::default() };
            *own = joined(own.drain(..).chain(writers.iter().map(edge)).collect());
        }
    }
    for (writers, readers) in index.shared_folders().into_iter().chain(index.unknown_files()) {
        let upstream = ancestors(writers.clone(), |task| &parents[task]);
        for reader in readers.into_iter().filter(|reader| !upstream.contains(reader)) {
            count += writers.len();
            limits.links("dependencies", count).map_err(|error| tasks[reader].blame(error))?;
            let known = parents[reader].iter().filter(|edge| !edge.is_for_members);
            let known: HashSet<usize> = known.map(|edge| edge.task).collect();
            let more = writers.iter().filter(|writer| !known.contains(writer));
            parents[reader].extend(more.map(|writer| index.edge(*writer, false)));
            parents[reader] = joined(std::mem::take(&mut parents[reader]));
        }
    }
    tasks.iter_mut().zip(parents).for_each(|(task, parents)| task.parents = parents);
    Ok(deferred)
}

struct Index<'a> {
    tasks: &'a [Task],
    writers: HashMap<&'a str, usize>,
    /// The tasks that an id or the name of a sweep stands for.
    named: HashMap<&'a str, Range<usize>>,
    /// The tasks that stand in for members that are not known yet.
    stand_ins: Vec<usize>,
}

impl<'a> Index<'a> {
    fn new(tasks: &'a [Task], stand_ins: Vec<usize>) -> Result<Self> {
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
        Ok(Self { tasks, writers, named, stand_ins })
    }

    /// The task that writes `path`, or a folder that holds it.
    fn writer(&self, path: &str) -> Option<usize> {
        holders(path).find_map(|path| self.writers.get(path).copied())
    }

    fn deferred(&self, (members, Awaited { source, outputs, is_read }): &Waiting) -> Deferred {
        let writers = outputs.iter().filter_map(|output| self.writer(output)).collect();
        Deferred { source: source.clone(), writers, members: members.clone(), is_read: *is_read }
    }

    /// For each stand-in: itself, and the readers of files that its members may turn out to write.
    fn unknown_files(&self) -> impl Iterator<Item = (Vec<usize>, Vec<usize>)> {
        self.stand_ins.iter().map(|writer| {
            let open = || self.tasks[*writer].outputs.iter().filter(|path| path.contains('{'));
            let may_read = |task: &usize| {
                let unwritten =
                    self.tasks[*task].inputs.iter().filter(|p| self.writer(p).is_none());
                let mut paths = unwritten.flat_map(|path| holders(path));
                self.tasks[*task].name != self.tasks[*writer].name
                    && paths.any(|path| open().any(|output| may_be_same(path, output)))
            };
            (vec![*writer], (0..self.tasks.len()).filter(may_read).collect())
        })
    }

    /// The tasks that a name in `after` stands for, which may be that of a member to come.
    fn named(&self, name: &str) -> Option<Range<usize>> {
        let may_be = |task: &&usize| may_be_same(&format!("{}*", self.tasks[**task].name), name);
        let stand_in = || Some(self.tasks[*self.stand_ins.iter().find(may_be)?].name.as_str());
        self.named.get(name).or_else(|| self.named.get(stand_in()?)).cloned()
    }

    /// For each input folder in which tasks declare outputs: those tasks, and its readers.
    fn shared_folders(&self) -> Vec<(Vec<usize>, Vec<usize>)> {
        let mut folders: BTreeMap<&str, (Vec<usize>, Vec<usize>)> = BTreeMap::new();
        for (index, task) in self.tasks.iter().enumerate() {
            for path in &task.outputs {
                holders(path)
                    .skip(1)
                    .for_each(|folder| folders.entry(folder).or_default().0.push(index));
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
        let bytes = self.tasks[task].output_size.unwrap_or_default();
        Edge { task, bytes, files: 1, streamed, ..Edge::default() }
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
            let earlier = self.named(name).ok_or_else(unknown)?;
            limits.links("dependencies", edges.len() + earlier.len())?;
            edges.extend(earlier.map(|task| Edge { task, ..Edge::default() }));
        }
        Ok(edges)
    }
}
