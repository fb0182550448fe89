//! The placeholders that a written task has, and whether each has a value.

use std::collections::HashSet;

use ecost_units::{Error, Result, template, text};

use super::WrittenTask;
use super::axis::Axis;
use super::sweep::Sweep;
use crate::Command;
use crate::command::bare_placeholders;
use crate::values::{Count, Scalar};

/// The name in `{name}` or `{name-1}`.
fn unshifted(inside: &str) -> &str {
    inside.split(['+', '-', ' ']).next().unwrap_or(inside)
}

fn is_word(name: &str) -> bool {
    let is_part =
        |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_');
    name.split('.').all(is_part)
}

fn braced(text: &str) -> impl Iterator<Item = &str> {
    template::placeholders(text.as_bytes()).map(|(_, inside)| inside)
}

impl WrittenTask {
    /// Whether its sweep is over a sheet or a pattern.
    pub(super) fn reads_files(&self) -> bool {
        let mut all = self.foreach.0.iter().chain(&self.gather.0);
        all.any(|(name, values)| values.source(name).is_some())
    }

    /// The files that it reads and writes.
    pub(super) fn paths(&self) -> impl Iterator<Item = &String> {
        let sized = self.at_size.values().flat_map(|files| files.texts());
        [&self.inputs, &self.streams, &self.outputs].into_iter().flatten().chain(sized)
    }

    fn commands(&self) -> impl Iterator<Item = &Command> {
        self.command.iter().chain(self.variant.iter().flat_map(|variant| &variant.command))
    }

    /// The names in braces in all the text that is filled, in order and each once.
    pub(super) fn placeholders(&self) -> Vec<&str> {
        let words = self.commands().flat_map(|command| match command {
            Command::Shell(script) => std::slice::from_ref(script),
            Command::Argv(words) => words,
        });
        let amounts =
            [&self.output_size, &self.seconds, &self.memory, &self.disk, &self.time_limit];
        let scalars =
            amounts.into_iter().flatten().chain(self.at.values()).chain(self.env.values());
        let single = [&self.model, &self.at_file, &self.checkpoint, &self.group, &self.container];
        let texts = (self.paths().chain([&self.name]).chain(words))
            .chain(scalars.map(|Scalar(text)| text))
            .chain([&self.cores, &self.gpus].into_iter().flatten().map(|Count(text)| text))
            .chain(single.into_iter().flatten().chain(&self.together))
            .chain(self.variant.iter().flat_map(|variant| &variant.model))
            .chain([&self.after, &self.resources].into_iter().chain(self.submit_args()).flatten());
        let mut names: Vec<&str> =
            texts.flat_map(|text| braced(text)).flat_map(|name| [name, unshifted(name)]).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// A placeholder that stayed in a path would silently lose a dependency. Braces that have
    /// nothing to do with any sweep, of which `swept` has the names, are part of the file's name.
    pub(super) fn check_placeholders(
        &self,
        [sweep, gather]: &[Sweep; 2],
        swept: &HashSet<String>,
    ) -> Result<()> {
        let (names, axes) =
            (sweep.names().chain(gather.names()), sweep.axes().chain(gather.axes()));
        let mut seen = HashSet::new();
        if let Some(name) = names.clone().find(|name| !seen.insert(name.as_str())) {
            let cause = format!("`{name}` has values from two places in `foreach` and `gather`");
            return Err(Error::new(cause, "rename one"));
        }
        let is_known = |name: &str| seen.contains(name) || self.at.contains_key(name);
        let unknown = |name: &str| {
            let offered: Vec<String> = axes.clone().flat_map(Axis::offered).collect();
            let known = offered.iter().chain(self.at.keys()).map(String::as_str);
            Err(text::unknown("placeholder", name, known))
        };
        let inside = self.paths().flat_map(|path| braced(path)).filter(|name| !is_known(name));
        for name in inside.map(unshifted).filter(|name| is_word(name) && !is_known(name)) {
            if swept.contains(name) && !axes.clone().any(Axis::is_read) {
                let cause = format!("`{{{name}}}` in a path has no values here");
                return Err(Error::new(
                    cause,
                    format!("add `{name}` to its `gather` or `foreach`"),
                ));
            } else if axes.clone().next().is_some() {
                return unknown(name);
            }
        }
        // Left in the name of a set, it would start the whole sweep at once.
        let is_own = |name: &str| sweep.names().any(|n| n == name) || self.at.contains_key(name);
        let inside = self.together.iter().flat_map(|name| braced(name)).filter(|n| !is_own(n));
        if let Some(name) = inside.map(unshifted).find(|name| is_word(name) && !is_own(name)) {
            let cause = format!("`{{{name}}}` in `together` has no value here");
            return Err(Error::new(cause, format!("add `{name}` to its `foreach`")));
        }
        // A misspelt column, unless a file or a model may yet give the name a value.
        if !axes.clone().any(Axis::is_read) || self.at_file.is_some() || self.hosts.is_some() {
            return Ok(());
        }
        for name in self.commands().flat_map(bare_placeholders).filter(|name| is_word(name)) {
            let is_later = ["inputs", "streams", "outputs", "hosts"].contains(&name)
                || self.at_size.contains_key(name)
                || self.hosts_parameter.as_deref() == Some(name);
            if !is_later && gather.names().any(|gathered| gathered == name) {
                let cause = format!("`{{{name}}}` has many values, and stands in the command");
                return Err(Error::new(cause, "put it in `inputs`, and write {inputs} there"));
            } else if !is_later && !is_known(name) && !name.starts_with(char::is_numeric) {
                return unknown(name);
            }
        }
        Ok(())
    }

    /// The task without what only its members can know, to stand in for them.
    pub(super) fn stand_in(&self) -> Self {
        let (mut task, is_open) = (self.clone(), |text: &String| text.contains('{'));
        let Self { output_size, seconds, memory, disk, time_limit, .. } = &mut task;
        for amount in [output_size, seconds, memory, disk, time_limit] {
            amount.take_if(|amount| is_open(&amount.0));
        }
        for count in [&mut task.cores, &mut task.gpus] {
            count.take_if(|count| is_open(&count.0));
        }
        task.group.take_if(|group| is_open(group));
        task.together.take_if(|name| is_open(name));
        task.resources.retain(|name| !is_open(name));
        task.at.retain(|_, value| !is_open(&value.0));
        let lacks_size = task.at.len() < self.at.len();
        for model in task.variant.iter_mut().map(|v| &mut v.model).chain([&mut task.model]) {
            model.take_if(|model| lacks_size || is_open(model));
        }
        task
    }
}
