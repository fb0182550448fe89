//! Finding the members of a sweep in sheets and folders, and the tasks that write those.

use std::collections::{BTreeSet, HashMap, HashSet};

use ecost_units::{Error, Result};

use super::WrittenTask;
use super::axis::Axis;
use super::sweep::Sweep;
use crate::limits::Limits;
use crate::paths::{Pattern, holders, may_be_same, normalised};
use crate::values::{Each, Source};
use crate::{Sheet, Sources, Task};

/// A sheet or pattern, and the outputs that must be made before it is read.
#[derive(Clone)]
pub(super) struct Awaited {
    pub(super) source: String,
    pub(super) outputs: Vec<String>,
    pub(super) is_read: bool,
}

/// What a pattern stands for, wherever it is used.
struct Matched {
    /// The first task that uses it.
    from: usize,
    paths: Vec<String>,
    awaited: Awaited,
}

pub(super) struct Finder<'a> {
    sources: &'a mut dyn Sources,
    limits: Limits,
    /// The outputs without placeholders, of tasks anywhere in the file.
    plain_outputs: HashSet<String>,
    /// The outputs of the tasks that stand in for unknown members.
    pub(super) unknown_outputs: Vec<String>,
    patterns: HashMap<String, Matched>,
    /// By pattern, what its own sweep or a later task writes.
    results: HashMap<String, HashSet<String>>,
}

impl<'a> Finder<'a> {
    pub(super) fn new(sources: &'a mut dyn Sources, all: &[WrittenTask], limits: Limits) -> Self {
        let readers = if all.iter().any(WrittenTask::reads_files) { all } else { &[] };
        let plain =
            readers.iter().flat_map(|task| &task.outputs).filter(|path| !path.contains('{'));
        let plain_outputs = plain.map(|path| normalised(path)).collect();
        let (unknown_outputs, patterns, results) = Default::default();
        Self { sources, limits, plain_outputs, unknown_outputs, patterns, results }
    }

    /// The `foreach` and the `gather` of a task that follows those `above`, without the sources
    /// that cannot be read yet.
    pub(super) fn sweeps(
        &mut self,
        task: &WrittenTask,
        above: &[Task],
    ) -> Result<([Sweep; 2], Vec<Awaited>)> {
        let (mut sweeps, mut waits) = (<[Sweep; 2]>::default(), Vec::new());
        for (index, Each(written)) in [&task.foreach, &task.gather].into_iter().enumerate() {
            for (name, values) in written {
                let axis = match values.source(name) {
                    None => Some(Axis::of_list(name, values.listed(self.limits)?)),
                    Some(Source::Files(text)) => {
                        let text = normalised(text);
                        let pattern = Pattern::new(&text)?;
                        let Matched { paths, awaited, .. } =
                            self.matched(&text, &pattern, above)?;
                        waits.push(awaited.clone());
                        awaited
                            .is_read
                            .then(|| Axis::of_files(name, &pattern, paths))
                            .transpose()?
                    }
                    Some(Source::Sheet(path)) => {
                        let awaited = self.writers_of_sheet(normalised(path), above);
                        waits.push(awaited.clone());
                        let read = || self.sheet(name, &awaited.source, task, index == 0);
                        awaited.is_read.then(read).transpose()?
                    }
                };
                axis.map(|axis| sweeps[index].add(axis, self.limits)).transpose()?;
            }
        }
        waits.retain(|awaited| !awaited.outputs.is_empty());
        Ok((sweeps, waits))
    }

    fn sheet(
        &mut self,
        key: &str,
        path: &str,
        task: &WrittenTask,
        is_foreach: bool,
    ) -> Result<Axis> {
        let used = task.placeholders();
        let sheet = self.sources.sheet(path, &used)?;
        if !key.is_empty() && used.contains(&key) && Sheet::columns(&sheet.headings, key).is_empty()
        {
            return Err(Error::new(
                format!("the sheet `{path}` has no column `{key}`"),
                format!("use one of its headings, or write [\"{path}\"] to mean the file itself"),
            ));
        }
        Axis::of_sheet(sheet, &used, task, is_foreach)
    }

    fn writers_of_sheet(&mut self, path: String, above: &[Task]) -> Awaited {
        let declared = |holder: &&str| {
            self.plain_outputs.contains(*holder)
                || above.iter().flat_map(|task| &task.outputs).any(|output| output == holder)
        };
        let mut outputs = Vec::from_iter(holders(&path).find(declared).map(String::from));
        if outputs.is_empty() && !self.sources.exists(&path) {
            outputs = self.unknown_writers(&path);
        }
        self.awaited(path, outputs)
    }

    /// The outputs of unknown members that may turn out to be, or to hold, a path or pattern.
    fn unknown_writers(&self, source: &str) -> Vec<String> {
        let may_hold = |output: &&String| holders(source).any(|holder| may_be_same(holder, output));
        self.unknown_outputs.iter().filter(may_hold).cloned().collect()
    }

    fn awaited(&mut self, source: String, outputs: Vec<String>) -> Awaited {
        let is_unknown = outputs.iter().any(|output| self.unknown_outputs.contains(output));
        let is_read = outputs.is_empty() || !is_unknown && self.sources.is_made(&source);
        Awaited { source, outputs, is_read }
    }

    fn matched(&mut self, text: &str, pattern: &Pattern, above: &[Task]) -> Result<&Matched> {
        if !self.patterns.contains_key(text) {
            let declared = || above.iter().flat_map(|task| &task.outputs);
            let folders: Vec<Pattern> = holders(text).skip(1).flat_map(Pattern::new).collect();
            let holding = declared().filter(|output| folders.iter().any(|f| f.matches(output)));
            let plain = holders(text).skip(1).filter(|folder| self.plain_outputs.contains(*folder));
            let mut outputs: BTreeSet<String> =
                holding.cloned().chain(plain.map(String::from)).collect();
            outputs.extend(self.unknown_writers(text));
            let awaited = self.awaited(text.to_owned(), outputs.into_iter().collect());
            let mut paths = BTreeSet::new();
            if awaited.is_read {
                let found = self.sources.matches(text)?;
                let all = found.iter().chain(declared()).map(|path| normalised(path));
                let results = self.results.get(text);
                paths.extend(all.filter(|path| pattern.matches(path)));
                paths.retain(|path| results.is_none_or(|results| !results.contains(path)));
            }
            if awaited.is_read && paths.is_empty() {
                return Err(Error::new(
                    format!(
                        "no file matches `{text}`, apart from what this task and later ones write"
                    ),
                    "check the pattern, which starts at the workflow's folder; put a task that writes the files above this one; or put the text in a list if it is one value",
                ));
            }
            let paths = paths.into_iter().collect();
            self.patterns.insert(text.to_owned(), Matched { from: above.len(), paths, awaited });
        }
        Ok(&self.patterns[text])
    }

    /// Notes the results of an earlier run that patterns have matched, and says whether there were
    /// any, so that the sweeps must be made again without them.
    pub(super) fn found_results(&mut self, tasks: &[Task]) -> bool {
        let mut any = false;
        for (text, Matched { from, paths, .. }) in self.patterns.drain() {
            let later = tasks[from..].iter().flat_map(|t| t.outputs.iter().chain(&t.checkpoint));
            let later: HashSet<&String> = later.collect();
            for path in paths.into_iter().filter(|path| later.contains(path)) {
                any |= self.results.entry(text.clone()).or_default().insert(path);
            }
        }
        self.unknown_outputs.clear();
        any
    }
}
