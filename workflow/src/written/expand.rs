//! From written tasks and sweeps to single tasks.

use std::collections::{HashMap, HashSet};

use ecost_units::{Error, Result, Seconds, stored};

use super::link::{self, Waiting};
use super::members::Finder;
use super::single::{point, single, widths};
use super::sweep::Sweep;
use super::{VERSION, WorkflowFile, WrittenTask};
use crate::command::fill;
use crate::limits::Limits;
use crate::{Group, Sources, Task, Workflow};

/// Expands a file whose tasks start at `lines`.
pub(super) fn whole(
    mut file: WorkflowFile,
    lines: &[usize],
    limits: Limits,
    sources: &mut dyn Sources,
) -> Result<Workflow> {
    stored::check_version(file.version.unwrap_or(1), VERSION)?;
    let whole = Group {
        name: file.name.clone().unwrap_or_else(|| "workflow".to_owned()),
        arrival: file.arrival.unwrap_or_default(),
        deadline: file.deadline,
        hard: file.hard.unwrap_or_default(),
        priority: file.priority.unwrap_or_default(),
        value: file.value,
        tolerance: file.tolerance,
        part_of: None,
    };
    let declared = file.group.len();
    let mut finder = Finder::new(sources, &file.task, limits);
    let may_repeat = file.task.iter().any(WrittenTask::reads_files);
    let Expansion { mut tasks, after, groups, waiting, .. } = loop {
        let mut expansion = Expansion::new(whole.clone(), file.group.clone(), limits)?;
        expansion.tasks.reserve(file.task.len());
        for (index, written) in file.task.iter_mut().enumerate() {
            let line = lines.get(index).copied();
            let blamed =
                |error| Task { id: written.name.clone(), line, ..Task::default() }.blame(error);
            expansion.add(written, line, &mut finder).map_err(blamed)?;
            if !may_repeat {
                // A long file and its tasks need not be in memory together.
                *written = WrittenTask::default();
            }
        }
        if !finder.found_results(&expansion.tasks) {
            break expansion;
        }
    };
    let used: HashSet<usize> = tasks.iter().map(|task| task.group).collect();
    let is_whole = waiting.iter().all(|(_, awaited)| awaited.is_read);
    if let Some(unused) = (1..=declared).find(|group| is_whole && !used.contains(group)) {
        let name = &groups[unused].name;
        let remedy = format!("give its tasks `group = \"{name}\"`, or remove it");
        return Err(Error::new(format!("no task is in the group `{name}`"), remedy));
    }
    let deferred = link::connect(&mut tasks, &after, &waiting, limits)?;
    Ok(Workflow { name: file.name, tasks, groups, deferred })
}

struct Expansion {
    limits: Limits,
    tasks: Vec<Task>,
    after: Vec<Vec<String>>,
    waiting: Vec<Waiting>,
    groups: Vec<Group>,
    group_indices: HashMap<String, usize>,
    names: HashSet<String>,
    /// The names in every `foreach` so far.
    swept: HashSet<String>,
    file_names: usize,
    text_bytes: usize,
}

impl Expansion {
    fn new(whole: Group, declared: Vec<Group>, limits: Limits) -> Result<Self> {
        let mut expansion = Self {
            limits,
            tasks: Vec::new(),
            after: Vec::new(),
            waiting: Vec::new(),
            groups: vec![whole],
            group_indices: HashMap::new(),
            names: HashSet::new(),
            swept: HashSet::new(),
            file_names: 0,
            text_bytes: 0,
        };
        for mut group in declared {
            let index = expansion.groups.len();
            if expansion.group_indices.insert(group.name.clone(), index).is_some() {
                let cause = format!("the group `{}` is repeated", group.name);
                return Err(Error::new(cause, "rename one"));
            }
            let whole = &expansion.groups[0];
            if whole.value.is_some() && group.value.is_none() && group.bids() {
                let cause = format!(
                    "the group `{}` has a `tolerance`, but its `value` is the whole workflow's",
                    group.name
                );
                return Err(Error::new(cause, "state both in the group, or both at the top"));
            }
            group.arrival = Seconds(group.arrival.0.max(whole.arrival.0));
            group.deadline = group.deadline.or(whole.deadline);
            group.part_of = (whole.bids() && !group.bids()).then_some(0);
            expansion.groups.push(group);
        }
        Ok(expansion)
    }

    fn add(
        &mut self,
        written: &WrittenTask,
        line: Option<usize>,
        finder: &mut Finder,
    ) -> Result<()> {
        check(written)?;
        if !self.names.insert(written.name.clone()) {
            return Err(Error::new("the name is repeated", "give each task a name of its own"));
        }
        let (sweeps, awaited) = finder.sweeps(written, &self.tasks)?;
        let first = self.tasks.len();
        if awaited.iter().all(|awaited| awaited.is_read) {
            self.swept.extend(sweeps[0].names().cloned());
            written.check_placeholders(&sweeps, &self.swept)?;
            self.add_members(written, line, &sweeps)?;
        } else {
            self.add_members(&written.stand_in(), line, &sweeps)?;
            for task in &mut self.tasks[first..] {
                // Two sheets may each have a column of this name.
                task.outputs.retain(|path| !finder.unknown_outputs.contains(path));
                finder.unknown_outputs.extend(task.outputs.iter().cloned());
            }
        }
        self.waiting.extend(awaited.into_iter().map(|awaited| (first..self.tasks.len(), awaited)));
        Ok(())
    }

    fn add_members(
        &mut self,
        written: &WrittenTask,
        line: Option<usize>,
        sweeps @ [sweep, gather]: &[Sweep; 2],
    ) -> Result<()> {
        self.charge(written, sweep, gather)?;
        let widths = widths(written)?;
        for member in 0..sweep.size() {
            let in_row =
                |error| sweep.rows(member).fold(error, |e, (axis, row)| axis.blame(row, e));
            let swept = |name: &str| sweep.value(member, name);
            let at = point(&written.at, &swept).map_err(in_row)?;
            let lookup = |name: &str| swept(name).or_else(|| Some(vec![at.text(name)?]));
            let mut task = single(written, sweeps, member, &lookup).map_err(in_row)?;
            (task.hosts, task.seconds_by_hosts) = widths.clone();
            (task.id, task.line) = (sweep.id(member, &written.name), line);
            task.group = written.group.as_ref().map_or(0, |name| self.group(fill(name, &lookup)));
            self.after.push(gather.spread(&written.after, &lookup));
            self.tasks.push(Task { at, ..task });
        }
        Ok(())
    }

    /// Counts what a sweep will come to against the limits, before any of it is made.
    fn charge(&mut self, written: &WrittenTask, sweep: &Sweep, gather: &Sweep) -> Result<()> {
        self.limits.tasks(self.tasks.len().saturating_add(sweep.size()))?;
        let value = sweep.longest().max(gather.longest());
        let filled = |text: &str| text.len() + text.matches('{').count() * value;
        let (mut names, mut lists) = (0usize, 0usize);
        for text in written.paths().chain(&written.after) {
            let copies = gather.used_in(text).size();
            names = names.saturating_add(copies);
            lists = lists.saturating_add(copies.saturating_mul(filled(text)));
        }
        self.file_names = self.file_names.saturating_add(names.saturating_mul(sweep.size()));
        self.limits.links("file names", self.file_names)?;
        let described = written.text();
        let spliced: usize = ["{inputs}", "{streams}", "{outputs}"]
            .iter()
            .map(|list| described.matches(list).count())
            .sum();
        let each = lists.saturating_mul(1 + spliced).saturating_add(filled(&described));
        self.text_bytes = self.text_bytes.saturating_add(each.saturating_mul(sweep.size()));
        self.limits.text(self.text_bytes)
    }

    /// The index of a group, which is like the whole workflow if no `[[group]]` describes it.
    fn group(&mut self, name: String) -> usize {
        *self.group_indices.entry(name).or_insert_with_key(|name| {
            let (name, whole) = (name.clone(), self.groups[0].clone());
            let part_of = whole.bids().then_some(0);
            self.groups.push(Group { name, value: None, tolerance: None, part_of, ..whole });
            self.groups.len() - 1
        })
    }
}

fn check(task: &WrittenTask) -> Result<()> {
    let times = [task.seconds.is_some(), task.model.is_some(), !task.seconds_by_hosts.is_empty()];
    let variants: HashSet<_> = task.variant.iter().map(|variant| &variant.name).collect();
    let faults = [
        (task.name.is_empty(), "it has no name", "add `name`"),
        (
            times[2] && (times[0] || times[1]),
            "`seconds_by_hosts` stands beside `seconds` or `model`",
            "keep one",
        ),
        (
            task.variant.iter().any(|variant| variant.cores == Some(0)),
            "`cores` is 0",
            "use 1 or more",
        ),
        (variants.len() < task.variant.len(), "two variants have one name", "rename one"),
        (
            matches!(&task.command, Some(super::Command::Argv(words)) if words.is_empty()),
            "the command is empty",
            "name the program to run",
        ),
        (
            task.at_size.values().any(|files| files.texts().is_empty()),
            "a list in `at_size` is empty",
            "name the files",
        ),
        (task.gamma.values().any(|gamma| gamma.is_nan()), "`gamma` is nan", "use a number"),
    ];
    let fault = faults.into_iter().find(|fault| fault.0);
    fault.map_or(Ok(()), |(_, cause, remedy)| Err(Error::new(cause, remedy)))
}
