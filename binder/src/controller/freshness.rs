//! Whether a task's result is up to date: what it was made from, and whether that still holds.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::os::unix::fs::MetadataExt;

use ecost_units::{Error, Result};
use ecost_workflow::holders;

use super::inventory::Inventory;
use super::{Controller, Settings, scripts};
use crate::attempt::AttemptId;
use crate::journal::{Past, Start};
use crate::paths::contents;
use crate::stamp::{Form, Stamp, digest};
use crate::state_machine::{Done, StateMachine};
use crate::work::TaskSpec;

/// The hash of each input that no task makes, as the recipes have it.
pub(super) type Sources = HashMap<String, String>;

/// Sets the state machine's recipes and priors, and marks what is up to date.
pub(super) fn mark_up_to_date(
    fsm: &mut StateMachine<'_>,
    files: &mut Inventory,
    past: &Past,
) -> Result<Sources> {
    let (mut sources, mut additions) = (Sources::new(), HashMap::new());
    for (index, task) in fsm.tasks.iter().enumerate() {
        let recipe = recipe(fsm, index, files, &mut sources)?;
        fsm.nodes[index].prior = prior(files, past, task, &recipe)?;
        fsm.nodes[index].recipe = recipe;
        // What has been added to a parent's folder is an input, though the parent did not make it.
        for path in &task.inputs {
            let parent = fsm.producers.get(path.as_str()).map(|task| &fsm.tasks[*task].id);
            let is_folder =
                past.made.get(path).is_some_and(|made| made.stamp.form == Form::Itemised);
            let Some((parent, (_, read))) = parent.filter(|_| is_folder).zip(past.result(&task.id))
            else {
                continue;
            };
            if !additions.contains_key(path) {
                let made = past.result(parent).map(|(_, end)| end.outcome.outputs.clone());
                let added = files.additions(path, &made.unwrap_or_default());
                additions.insert(path, readable(added, files, path)?.hash);
            }
            let before = read.also_read.get(path).map_or("", |added| &added.hash);
            fsm.nodes[index].prior.take_if(|_| additions[path] != before);
        }
    }
    // A folder is not intact without the files that other tasks read from it.
    for (path, task) in &fsm.producers {
        let is_lacking =
            |prior: &mut Done| !prior.outputs.contains_key(path) && !files.root.join(path).exists();
        fsm.nodes[*task].prior.take_if(is_lacking);
    }
    fsm.skip_unchanged();
    Ok(sources)
}

/// A hash of a task's command and of its inputs that no task makes, which `sources` then has.
pub(super) fn recipe(
    fsm: &StateMachine<'_>,
    index: usize,
    files: &mut Inventory,
    sources: &mut Sources,
) -> Result<String> {
    let (task, mut hashes) = (&fsm.tasks[index], BTreeMap::new());
    for path in declared_inputs(task).filter(|path| !fsm.producers.contains_key(*path)) {
        if !sources.contains_key(path) {
            sources.insert(path.clone(), source_hash(files, task, path)?);
        }
        hashes.insert(path, sources[path].clone());
    }
    // Costs, models and resources decide nothing.
    let recipe =
        digest(&(&task.commands, &task.env, &task.outputs, &task.package, task.mpi, hashes));
    let peers = fsm.nodes[index].gang.iter().map(|gang| {
        let members = fsm.gangs[*gang].members.iter();
        (&task.together, Vec::from_iter(members.map(|peer| &fsm.tasks[*peer].id)))
    });
    let recipe = peers.fold(recipe, |recipe, peers| digest(&(recipe, peers)));
    Ok(task.container.iter().fold(recipe, |recipe, image| digest(&(recipe, image))))
}

/// A warning for each task that would read what a member has left that its sweep no longer has.
pub(super) fn leftovers(
    fsm: &StateMachine<'_>,
    files: &Inventory,
    past: &Past,
    settings: &Settings<'_>,
) -> Vec<String> {
    let kinds: HashSet<&String> = fsm.tasks.iter().map(|task| &task.kind).collect();
    let ids: HashSet<&String> = fsm.tasks.iter().map(|task| &task.id).collect();
    let mut left: HashMap<&str, Vec<(&String, &String)>> = HashMap::new();
    for (path, made) in &past.made {
        let Some((Start { order, .. }, _)) = past.attempts.get(&made.by) else { continue };
        let is_removed = !ids.contains(&order.task)
            && order.task != order.kind
            && kinds.contains(&order.kind)
            && !settings.later.contains(&order.kind);
        if is_removed
            && order.outputs.contains(path)
            && !files.is_declared(path)
            && files.root.join(path).exists()
        {
            holders(path)
                .for_each(|holder| left.entry(holder).or_default().push((path, &order.task)));
        }
    }
    let mut warned = HashSet::new();
    let warning = |task: &TaskSpec| {
        let found: Vec<_> =
            task.inputs.iter().filter_map(|path| left.get(path.as_str())).flatten().collect();
        let (path, maker) = found.first().filter(|_| warned.insert(task.kind.clone()))?;
        let more = if found.len() > 1 {
            format!(" ({} such files in all)", found.len())
        } else {
            String::new()
        };
        Some(format!(
            "warning: the inputs of task `{}` include `{path}`, left by `{maker}`, which is no longer in the workflow{more}; remove what should not count",
            task.id
        ))
    };
    fsm.tasks.iter().filter_map(warning).collect()
}

fn declared_inputs(task: &TaskSpec) -> impl Iterator<Item = &String> {
    task.inputs.iter().chain(&task.streams).chain(task.package.iter().map(|p| &p.source))
}

fn readable<T>(result: io::Result<T>, files: &Inventory, path: &str) -> Result<T> {
    result.map_err(|error| Error::io("read", &files.root.join(path), &error))
}

fn source_hash(files: &mut Inventory, task: &TaskSpec, path: &str) -> Result<String> {
    let missing = || {
        Error::new(
            format!(
                "task `{}` reads `{path}`, which does not exist and which no task writes",
                task.id
            ),
            "make the file, or list it under a task's `outputs`",
        )
    };
    Ok(readable(files.look(path), files, path)?.ok_or_else(missing)?.stamp.hash)
}

/// The result of an earlier run, if its recipe, its scripts and its outputs are unchanged.
fn prior(
    files: &mut Inventory,
    past: &Past,
    task: &TaskSpec,
    recipe: &str,
) -> Result<Option<Done>> {
    let Some((start, end)) = past.result(&task.id).filter(|(start, _)| start.recipe == recipe)
    else {
        return Ok(None);
    };
    for (path, used) in start.scripts.iter().chain(&end.also_read) {
        if readable(files.holds(path, used), files, path)? == Some(false) {
            return Ok(None);
        }
    }
    // A script of which the journal has no hash counts by its date.
    let is_newer = |path: &String| {
        !start.scripts.contains_key(path)
            && !end.also_read.contains_key(path)
            && files
                .root
                .join(path)
                .metadata()
                .is_ok_and(|found| found.mtime() as f64 > end.time(start))
    };
    if scripts::named_by(task, &start.assignment.command, &files.root).iter().any(is_newer) {
        return Ok(None);
    }
    for (path, made) in &end.outcome.outputs {
        if readable(files.holds(path, made), files, path)? != Some(true) {
            return Ok(None);
        }
    }
    Ok(end.fingerprint.clone().map(|fingerprint| Done {
        attempt: end.id,
        fingerprint,
        undeclared: undeclared_hash(&end.also_read),
        outputs: end.outcome.outputs.clone(),
    }))
}

pub(super) fn undeclared_hash(read: &BTreeMap<String, Stamp>) -> Option<String> {
    (!read.is_empty()).then(|| digest(&read.values().map(|stamp| &stamp.hash).collect::<Vec<_>>()))
}

impl Controller<'_> {
    /// The stamps of the scripts that an attempt names, but for those that a parent has yet to write.
    pub(super) fn scripts(&mut self, id: AttemptId) -> BTreeMap<String, Stamp> {
        // A broker's tasks declare all their files, and no later run asks if they are up to date.
        if self.fsm.is_brokered {
            return BTreeMap::new();
        }
        let assignment = &self.fsm.attempts[&id].assignment;
        let named = scripts::named_by(
            &self.fsm.tasks[assignment.task],
            &assignment.command,
            &self.files.root,
        );
        let is_settled = |path: &String| {
            let producer = self.fsm.producers.get(path.as_str());
            producer.is_none_or(|task| self.fsm.nodes[*task].done.is_some())
        };
        let settled = named.into_iter().filter(is_settled);
        settled
            .filter_map(|path| Some((path.clone(), self.files.look(&path).ok()??.stamp)))
            .collect()
    }

    /// A hash of the modification times of those inputs that were whole when an attempt started.
    pub(super) fn input_versions(&mut self, id: AttemptId) -> String {
        let attempt = &self.fsm.attempts[&id];
        let is_whole = |path: &&String| {
            self.fsm.producers.get(path.as_str()).is_none_or(|task| {
                let done = self.fsm.nodes[*task].done.as_ref();
                let done = done.filter(|done| !attempt.relies.contains(&done.attempt));
                done.and_then(|done| done.outputs.get(*path))
                    .is_some_and(|s| s.form != Form::Itemised)
            })
        };
        let inputs = declared_inputs(&self.fsm.tasks[attempt.assignment.task]).filter(is_whole);
        let versions = inputs.map(|path| Some(self.files.look(path).ok()??.version));
        digest(&versions.collect::<Vec<_>>())
    }

    /// Looks again at what a successful attempt has read, and gives the stamps of what neither its
    /// recipe nor its parents' outputs cover. If any of it has changed meanwhile, nobody knows what
    /// the attempt saw, so its recipe becomes one that no later run will match.
    pub(super) fn review_inputs(&mut self, id: AttemptId) -> BTreeMap<String, Stamp> {
        let (mut also_read, versions) = (self.scripts(id), self.input_versions(id));
        let (index, start) = (self.fsm.attempts[&id].assignment.task, &self.past.attempts[&id].0);
        let differs = |(path, used): &(&String, &Stamp)| {
            also_read.get(*path).is_some_and(|now| now.hash != used.hash)
        };
        let mut changed = start.scripts.iter().find(differs).map(|(path, _)| format!("`{path}`"));
        let task = &self.fsm.tasks[index];
        for path in declared_inputs(task) {
            // A task may use its input up.
            let Ok(Some(now)) = self.files.look(path) else { continue };
            let parent = self.fsm.producers.get(path.as_str());
            let made = parent.and_then(|task| self.fsm.nodes[*task].done.as_ref());
            let is_same = match made.map(|done| (done, done.outputs.get(path))) {
                // A peer has yet to finish with it, and the supervisor has checked its stream.
                None if parent.is_some_and(|it| task.is_peer(&self.fsm.tasks[*it])) => true,
                None => self.sources.get(path) == Some(&now.stamp.hash),
                Some((_, Some(made))) if made.form != Form::Itemised => made.hash == now.stamp.hash,
                Some((done, Some(made))) => {
                    let is_untouched = made.hash == now.stamp.hash;
                    let added =
                        (!is_untouched).then(|| self.files.additions(path, &done.outputs).ok());
                    also_read.extend(
                        added
                            .flatten()
                            .filter(|added| !added.hash.is_empty())
                            .map(|added| (path.clone(), added)),
                    );
                    let mut holds = |(file, made): (&String, _)| {
                        matches!(self.files.holds(file, made), Ok(Some(true)))
                    };
                    is_untouched || contents(&done.outputs, path).all(&mut holds)
                }
                Some((_, None)) => {
                    also_read.insert(path.clone(), now.stamp);
                    true
                }
            };
            changed = changed.or((!is_same).then(|| format!("`{path}`")));
        }
        let was_written = start.input_versions.as_ref().is_some_and(|before| *before != versions);
        if let Some(what) = changed.or(was_written.then(|| "an input".to_owned())) {
            self.observer.notice(&format!(
                "warning: {what} changed under task `{}`, so its result is not up to date; the next run makes it again",
                task.id
            ));
            let recipe = &mut self.fsm.nodes[index].recipe;
            *recipe = digest(&(&recipe, id));
        }
        also_read
    }
}
