//! WfFormat, the JSON of WfCommons, in schema versions 1.0 to 1.6.
//!
//! Up to 1.4 one list (`jobs`, later `tasks`) holds everything, and tasks refer to each other by
//! name. From 1.5 a `specification` holds the graph and an `execution` the measurements.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use ecost_units::{Bytes, Error, Result, Seconds, text};
use serde::Deserialize;

use super::limits::Limits;
use super::{Edge, Group, Task, Workflow};
use crate::dag::joined;

/// Text that is borrowed from the file unless it holds an escape.
#[derive(Clone, Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    name: Option<String>,
    schema_version: Option<serde_json::Value>,
    #[serde(borrow)]
    workflow: Option<Section<'a>>,
}

/// The workflow, its specification or its execution.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Section<'a> {
    #[serde(borrow, alias = "jobs")]
    tasks: Vec<Record<'a>>,
    #[serde(borrow)]
    files: Vec<File<'a>>,
    #[serde(borrow)]
    specification: Option<Box<Section<'a>>>,
    #[serde(borrow)]
    execution: Option<Box<Section<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Record<'a> {
    id: Option<Name<'a>>,
    name: Option<Name<'a>>,
    category: Option<Name<'a>>,
    parents: Vec<Name<'a>>,
    children: Vec<Name<'a>>,
    input_files: Vec<Name<'a>>,
    output_files: Vec<Name<'a>>,
    files: Vec<File<'a>>,
    runtime_in_seconds: Option<f64>,
    runtime: Option<f64>,
    #[serde(alias = "cores")]
    core_count: Option<f64>,
    memory_in_bytes: Option<f64>,
    /// In kilobytes.
    memory: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct File<'a> {
    id: Option<Name<'a>>,
    name: Option<Name<'a>>,
    path: Option<Name<'a>>,
    link: Option<Name<'a>>,
    size_in_bytes: Option<f64>,
    /// In bytes too, as WfCommons' own migration reads it.
    size: Option<f64>,
}

/// The workflow in `json`, or nothing if that is not WfFormat.
pub(super) fn parse(json: &str, limits: Limits) -> Result<Option<Workflow>> {
    let document: Document<'_> = match serde_json::from_str(json) {
        Ok(document) => document,
        Err(error) => {
            text::from_json::<serde::de::IgnoredAny>(json)?;
            let remedy = "check the file against the WfFormat schema";
            return Err(text::from_serde_json(&error, remedy));
        }
    };
    let Some(mut whole) = document.workflow else { return Ok(None) };
    check_schema(document.schema_version)?;
    let execution = whole.execution.take().unwrap_or_default();
    let by_id = whole.specification.is_some();
    let Section { tasks: records, files, .. } = whole.specification.take().map_or(whole, |s| *s);
    limits.tasks(records.len())?;
    limits.links("dependencies", records.iter().map(|record| record.parents.len()).sum())?;
    let measured: HashMap<&str, &Record<'_>> =
        execution.tasks.iter().filter_map(|record| Some((record.key(true)?, record))).collect();
    let mut tasks = Vec::with_capacity(records.len());
    for record in &records {
        let nameless = || Error::new("a task has no `id` or `name`", "give each task an id");
        let id = record.key(by_id).ok_or_else(nameless)?;
        tasks.push(record.task(id, measured.get(id).copied().unwrap_or(record))?);
    }
    let mut sizes = HashMap::new();
    for file in files.iter().chain(records.iter().flat_map(|record| &record.files)) {
        let bytes = amount("a file's size", file.size_in_bytes.or(file.size))?;
        let bytes = bytes.ok_or_else(|| {
            Error::new(format!("the file `{}` has no size", file.key()), "add `sizeInBytes`")
        })?;
        sizes.entry(file.key()).or_insert(bytes.round() as u64);
    }
    let parents = declared_parents(&records, &tasks)?;
    let edges = edges(&tasks, parents, &sizes);
    tasks.iter_mut().zip(edges).for_each(|(task, edges)| task.parents = edges);
    let name = document.name.clone().unwrap_or_else(|| "workflow".to_owned());
    let groups = vec![Group { name, ..Group::default() }];
    Ok(Some(Workflow { name: document.name, tasks, groups, deferred: Vec::new() }))
}

fn check_schema(version: Option<serde_json::Value>) -> Result<()> {
    let version = version.map_or("1.5".to_owned(), |version| version.to_string().replace('"', ""));
    if version.starts_with("0.") || version.starts_with("1.") {
        return Ok(());
    }
    Err(Error::new(format!("WfFormat {version} is not a version 1 schema"), "upgrade ecost"))
}

fn amount(what: &str, value: Option<f64>) -> Result<Option<f64>> {
    match value {
        Some(value) if value < 0.0 => {
            Err(Error::new(format!("{what} is negative: {value}"), "correct it in the file"))
        }
        _ => Ok(value),
    }
}

fn text_of<'n>(name: &'n Option<Name<'_>>) -> Option<&'n str> {
    name.as_ref().map(|name| &*name.0)
}

impl File<'_> {
    fn key(&self) -> Cow<'_, str> {
        let name = text_of(&self.id).or(text_of(&self.name)).unwrap_or_default();
        text_of(&self.path).map_or(name.into(), |path| format!("{path}{name}").into())
    }

    fn is_input(&self) -> bool {
        text_of(&self.link).is_some_and(|link| link.eq_ignore_ascii_case("input"))
    }
}

impl Record<'_> {
    /// What other tasks call it.
    fn key(&self, by_id: bool) -> Option<&str> {
        let (id, name) = (text_of(&self.id), text_of(&self.name));
        if by_id { id.or(name) } else { name.or(id) }
    }

    fn task(&self, id: &str, measured: &Self) -> Result<Task> {
        let files = |listed: &[Name<'_>], input| {
            let own = self.files.iter().filter(|file| file.is_input() == input);
            let all = listed.iter().map(|name| name.0.to_string());
            all.chain(own.map(|file| file.key().into_owned())).collect()
        };
        let checked = |what, value| {
            amount(what, value).map_err(|error| error.context(format_args!("task `{id}`")))
        };
        let memory = measured.memory_in_bytes.or(measured.memory.map(|kilo| kilo * 1000.0));
        let seconds = measured.runtime_in_seconds.or(measured.runtime).or(self.runtime_in_seconds);
        Ok(Task {
            id: id.to_owned(),
            name: text_of(&self.category).or(text_of(&self.name)).unwrap_or(id).to_owned(),
            inputs: files(&self.input_files, true),
            outputs: files(&self.output_files, false),
            seconds: checked("the run time", seconds)?.map(Seconds),
            cores: measured.core_count.map(|cores| (cores.ceil() as u32).max(1)),
            memory: checked("the memory", memory)?.map(|bytes| Bytes(bytes as u64)),
            ..Task::default()
        })
    }
}

/// Each task's parents, whichever end declares them.
fn declared_parents(records: &[Record<'_>], tasks: &[Task]) -> Result<Vec<Vec<Edge>>> {
    let mut indices = HashMap::with_capacity(tasks.len());
    for (index, task) in tasks.iter().enumerate() {
        if indices.insert(task.id.as_str(), index).is_some() {
            return Err(task.blame(Error::new("the id is repeated", "give each task its own")));
        }
    }
    for (index, record) in records.iter().enumerate() {
        if let Some(id) = text_of(&record.id).filter(|id| *id != tasks[index].id) {
            indices.entry(id).or_insert(index);
        }
    }
    let mut parents = vec![Vec::new(); tasks.len()];
    for (index, record) in records.iter().enumerate() {
        let find = |name: &Name<'_>| {
            indices.get(&*name.0).copied().ok_or_else(|| {
                let ids = tasks.iter().map(|task| task.id.as_str());
                tasks[index].blame(text::unknown("task", &name.0, ids))
            })
        };
        for parent in &record.parents {
            parents[index].push(Edge { task: find(parent)?, ..Edge::default() });
        }
        for child in &record.children {
            parents[find(child)?].push(Edge { task: index, ..Edge::default() });
        }
    }
    Ok(parents)
}

/// Loads each dependency with the files that the parent writes and the child reads. In a file
/// that declares no dependency at all, those files make them.
fn edges(
    tasks: &[Task],
    parents: Vec<Vec<Edge>>,
    sizes: &HashMap<Cow<'_, str>, u64>,
) -> Vec<Vec<Edge>> {
    let infer = parents.iter().all(Vec::is_empty);
    let mut writers: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, task) in tasks.iter().enumerate() {
        for output in &task.outputs {
            let writers = writers.entry(output).or_default();
            writers.extend((writers.last() != Some(&index)).then_some(index));
        }
    }
    let loaded = |(index, declared): (usize, Vec<Edge>)| {
        let declared = joined(declared);
        let (mut edges, mut seen) = (declared.clone(), HashSet::new());
        for input in tasks[index].inputs.iter().filter(|input| seen.insert(input.as_str())) {
            let writers = writers.get(input.as_str()).map_or(&[][..], Vec::as_slice);
            let bytes = Bytes(sizes.get(input.as_str()).copied().unwrap_or(0));
            let mut carry = |task| edges.push(Edge { task, bytes, files: 1, ..Edge::default() });
            match writers {
                [writer] if infer && *writer != index => carry(*writer),
                [writer] if declared.binary_search_by_key(writer, |e| e.task).is_ok() => {
                    carry(*writer)
                }
                [] | [_] => {}
                _ => (declared.iter().map(|edge| edge.task))
                    .filter(|parent| writers.binary_search(parent).is_ok())
                    .for_each(carry),
            }
        }
        joined(edges)
    };
    parents.into_iter().enumerate().map(loaded).collect()
}
