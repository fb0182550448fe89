//! From written tasks and sweeps to single tasks.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::str::FromStr;

use ecost_units::{Error, Point, Result, Seconds, stored, text};

use super::sweep::Sweep;
use super::{VERSION, WorkflowFile, WrittenTask, link};
use crate::command::{Lookup, fill, fill_command};
use crate::limits::Limits;
use crate::values::Scalar;
use crate::{Group, Task, Variant, Workflow, size};

/// Expands a file whose tasks start at `lines`.
pub(super) fn whole(file: WorkflowFile, lines: &[usize], limits: Limits) -> Result<Workflow> {
    stored::check_version(file.version.unwrap_or(1), VERSION)?;
    let whole = Group {
        name: file.name.clone().unwrap_or_else(|| "workflow".to_owned()),
        arrival: file.arrival.unwrap_or_default(),
        deadline: file.deadline,
        hard: file.hard.unwrap_or_default(),
        priority: file.priority.unwrap_or_default(),
    };
    let declared = file.group.len();
    let mut expansion = Expansion::new(whole, file.group, limits)?;
    expansion.tasks.reserve(file.task.len());
    for (index, written) in file.task.into_iter().enumerate() {
        let line = lines.get(index).copied();
        let blamed =
            |error| Task { id: written.name.clone(), line, ..Task::default() }.blame(error);
        expansion.add(&written, line).map_err(blamed)?;
    }
    let Expansion { mut tasks, after, groups, .. } = expansion;
    let used: HashSet<usize> = tasks.iter().map(|task| task.group).collect();
    if let Some(unused) = (1..=declared).find(|group| !used.contains(group)) {
        let name = &groups[unused].name;
        let remedy = format!("give its tasks `group = \"{name}\"`, or remove it");
        return Err(Error::new(format!("no task is in the group `{name}`"), remedy));
    }
    link::connect(&mut tasks, &after, limits)?;
    Ok(Workflow { name: file.name, tasks, groups })
}

struct Expansion {
    limits: Limits,
    tasks: Vec<Task>,
    after: Vec<Vec<String>>,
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
            group.arrival = Seconds(group.arrival.0.max(whole.arrival.0));
            group.deadline = group.deadline.or(whole.deadline);
            expansion.groups.push(group);
        }
        Ok(expansion)
    }

    fn add(&mut self, written: &WrittenTask, line: Option<usize>) -> Result<()> {
        check(written)?;
        if !self.names.insert(written.name.clone()) {
            return Err(Error::new("the name is repeated", "give each task a name of its own"));
        }
        let sweep = Sweep::new(&written.foreach, self.limits)?;
        let gather = Sweep::new(&written.gather, self.limits)?;
        self.check_placeholders(written)?;
        self.charge(written, &sweep, &gather)?;
        let widths = widths(written)?;
        for member in 0..sweep.size() {
            let swept = |name: &str| sweep.value(member, name);
            let at = point(&written.at, &swept)?;
            let lookup = |name: &str| swept(name).or_else(|| Some(vec![at.get(name)?.to_string()]));
            let mut task = single(written, &gather, &lookup)?;
            (task.hosts, task.seconds_by_hosts) = widths.clone();
            (task.id, task.line) = (sweep.id(member, &written.name), line);
            task.group = written.group.as_ref().map_or(0, |name| self.group(fill(name, &lookup)));
            self.after.push(gather.spread(&written.after, &lookup));
            self.tasks.push(Task { at, ..task });
        }
        Ok(())
    }

    /// A placeholder that stayed in a path would silently lose a dependency. Braces that have
    /// nothing to do with any sweep are part of the file's name.
    fn check_placeholders(&mut self, written: &WrittenTask) -> Result<()> {
        self.swept.extend(written.foreach.keys().cloned());
        let known = || written.foreach.keys().chain(written.gather.keys()).chain(written.at.keys());
        let sweeps = written.foreach.len() + written.gather.len() > 0;
        let paths = [&written.inputs, &written.streams, &written.outputs].into_iter().flatten();
        let is_word =
            |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let braced =
            paths.flat_map(|path| path.split('{').skip(1)).filter_map(|rest| rest.split_once('}'));
        let names = braced
            .filter(|(inside, _)| known().all(|name| name != inside))
            .filter_map(|(inside, _)| inside.split(['+', '-', ' ']).next());
        for name in names.filter(is_word).filter(|name| known().all(|known| known != name)) {
            if self.swept.contains(name) {
                let cause = format!("`{{{name}}}` in a path has no values here");
                return Err(Error::new(
                    cause,
                    format!("add `{name}` to its `gather` or `foreach`"),
                ));
            } else if sweeps {
                return Err(text::unknown("placeholder", name, known().map(String::as_str)));
            }
        }
        Ok(())
    }

    /// Counts what a sweep will come to against the limits, before any of it is made.
    fn charge(
        &mut self,
        written: &WrittenTask,
        sweep: &Sweep<'_>,
        gather: &Sweep<'_>,
    ) -> Result<()> {
        self.limits.tasks(self.tasks.len().saturating_add(sweep.size()))?;
        let value = sweep.longest().max(gather.longest());
        let filled = |text: &str| text.len() + text.matches('{').count() * value;
        let (mut names, mut lists) = (0usize, 0usize);
        for text in [&written.inputs, &written.streams, &written.outputs, &written.after]
            .into_iter()
            .flatten()
        {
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
            self.groups.push(Group { name: name.clone(), ..self.groups[0].clone() });
            self.groups.len() - 1
        })
    }
}

fn check(task: &WrittenTask) -> Result<()> {
    let times = [task.seconds.is_some(), task.model.is_some(), !task.seconds_by_hosts.is_empty()];
    let variants: HashSet<_> = task.variant.iter().map(|variant| &variant.name).collect();
    let cores = task.variant.iter().map(|variant| variant.cores).chain([task.cores]);
    let faults = [
        (task.name.is_empty(), "it has no name", "add `name`"),
        (
            times[2] && (times[0] || times[1]),
            "`seconds_by_hosts` stands beside `seconds` or `model`",
            "keep one",
        ),
        (cores.into_iter().any(|cores| cores == Some(0)), "`cores` is 0", "use 1 or more"),
        (variants.len() < task.variant.len(), "two variants have one name", "rename one"),
        (
            matches!(&task.command, Some(super::Command::Argv(words)) if words.is_empty()),
            "the command is empty",
            "name the program to run",
        ),
        (
            task.gather.keys().any(|name| task.foreach.contains_key(name)),
            "a name is in both `foreach` and `gather`",
            "rename one",
        ),
        (task.gamma.values().any(|gamma| gamma.is_nan()), "`gamma` is nan", "use a number"),
    ];
    let fault = faults.into_iter().find(|fault| fault.0);
    fault.map_or(Ok(()), |(_, cause, remedy)| Err(Error::new(cause, remedy)))
}

fn point(at: &BTreeMap<String, Scalar>, lookup: Lookup<'_>) -> Result<Point> {
    let value = |text: &Scalar| Point::parse_value(&fill(&text.0, lookup));
    at.iter().map(|(name, text)| Ok((name.clone(), value(text)?))).collect()
}

fn unit<T: FromStr<Err = Error>>(text: &Option<Scalar>, lookup: Lookup<'_>) -> Result<Option<T>> {
    text.as_ref().map(|text| fill(&text.0, lookup).parse()).transpose()
}

/// The numbers of hosts that a task can use, and its times on them if it has a table.
fn widths(written: &WrittenTask) -> Result<(Vec<u32>, BTreeMap<u32, Seconds>)> {
    const MOST_WIDTHS: usize = 4096;
    let count = |text: &String| {
        text.trim().parse().ok().filter(|count| *count > 0).ok_or_else(|| {
            Error::new(format!("`{text}` is not a number of hosts"), "use a whole number from 1")
        })
    };
    let rows = written.seconds_by_hosts.iter().map(|(hosts, time)| Ok((count(hosts)?, *time)));
    let table: BTreeMap<u32, Seconds> = rows.collect::<Result<_>>()?;
    let mut hosts: Vec<u32> = match &written.hosts {
        Some(values) => {
            values.listed(Limits::for_tasks(1 << 20))?.iter().map(count).collect::<Result<_>>()?
        }
        None => table.keys().copied().collect(),
    };
    hosts.sort_unstable();
    hosts.dedup();
    if hosts.len() > MOST_WIDTHS {
        let cause = format!("`hosts` has more choices than the limit of {MOST_WIDTHS}");
        return Err(Error::new(cause, "list the useful ones, such as the powers of two"));
    }
    match hosts.iter().find(|hosts| !table.is_empty() && !table.contains_key(hosts)) {
        Some(hosts) => Err(Error::new(format!("`seconds_by_hosts` lacks {hosts}"), "add it")),
        None => Ok((hosts, table)),
    }
}

/// The task that `written` describes for one member of its sweep.
fn single(written: &WrittenTask, gather: &Sweep<'_>, lookup: Lookup<'_>) -> Result<Task> {
    let text = |text: &String| fill(text, lookup);
    let path = |path: &String| link::normalised(&text(path));
    let paths = |texts| link::distinct_paths(gather.spread(texts, lookup));
    let (mut inputs, streams) = (paths(&written.inputs)?, paths(&written.streams)?);
    let outputs = paths(&written.outputs)?;
    let in_command = |name: &str| match name {
        "inputs" => Some(inputs.clone()),
        "streams" => Some(streams.clone()),
        "outputs" => Some(outputs.clone()),
        _ if written.hosts_parameter.as_deref() == Some(name) => None,
        _ if written.at_size.contains_key(name) => None,
        _ if written.at_file.is_some() && !written.foreach.contains_key(name) => None,
        _ => lookup(name),
    };
    let variant = |variant: &Variant| Variant {
        command: variant.command.as_ref().map(|command| fill_command(command, &in_command)),
        model: variant.model.as_ref().map(path),
        ..variant.clone()
    };
    let command = written.command.as_ref().map(|command| fill_command(command, &in_command));
    let variants = written.variant.iter().map(variant).collect();
    let at_file = written.at_file.as_ref().map(path);
    let at_size: BTreeMap<_, _> =
        written.at_size.iter().map(|(n, f)| (n.clone(), path(f))).collect();
    for file in at_file.iter().chain(at_size.values()) {
        if !inputs.contains(file) {
            inputs.push(file.clone());
        }
    }
    Ok(Task {
        name: written.name.clone(),
        command,
        inputs,
        streams,
        outputs,
        output_size: unit(&written.output_size, lookup)?,
        seconds: unit(&written.seconds, lookup)?,
        model: written.model.as_ref().map(path),
        at_file,
        at_size,
        cores: written.cores,
        memory: written.memory.as_ref().map(|size| size::parse(&text(&size.0))).transpose()?,
        total_memory: written.total_memory,
        disk: written.disk,
        hosts_parameter: written.hosts_parameter.clone(),
        mpi: written.mpi,
        gamma: written.gamma.clone(),
        os: written.os.clone(),
        arch: written.arch.clone(),
        software: written.software.clone(),
        resources: written.resources.iter().map(text).collect(),
        variants,
        env: written.env.iter().map(|(name, value)| (name.clone(), text(&value.0))).collect(),
        time_limit: written.time_limit,
        retries: written.retries,
        checkpoint: written.checkpoint.as_ref().map(path),
        checkpoint_signal: crate::CheckpointSignal {
            signal: written.checkpoint_signal,
            lead: written.checkpoint_lead,
            to_shell: false,
        },
        package: written.package.clone().map(Box::new),
        ..Task::default()
    })
}
