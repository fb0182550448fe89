//! The user's job script.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use ecost_jobscript::{BatchSystem, JobScript};
use ecost_model::Model;
use ecost_units::{Bytes, Error, Point, Result, Seconds, template, text};

use crate::files;

/// The limits that `ecost tune` wrote. Any other is the user's own.
#[derive(Clone, Debug)]
pub struct Tuned {
    pub(super) time: Option<Seconds>,
    pub(super) memory: Option<Bytes>,
    /// What ties the script to its model.
    pub(super) seal: Option<String>,
}

impl FromStr for Tuned {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let limit = |text: &str| match text.trim() {
            "" => Some(None),
            text => text.parse::<f64>().ok().map(|limit| Some(limit).filter(|limit| *limit > 0.0)),
        };
        let mut fields = text.split(',');
        let limits = fields.next().and_then(limit).zip(fields.next().and_then(limit));
        let (time, memory) = limits.ok_or_else(|| {
            Error::new("it is not SECONDS,BYTES", "make the script anew with `ecost tune`")
        })?;
        Ok(Self {
            time: time.map(Seconds),
            memory: memory.map(|bytes| Bytes(bytes as u64)),
            seal: fields.next().map(Into::into),
        })
    }
}

/// A script for Slurm as it was when read, with its placeholders.
pub struct Script {
    pub(super) path: PathBuf,
    pub(super) text: String,
}

impl Script {
    /// Reads a script, unless the file is JSON, as a model is.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let text = files::read_text(path)?;
        Ok((!text.trim_start().starts_with('{')).then(|| Self { path: path.to_owned(), text }))
    }

    /// The script that `sbatch --wrap` makes of a shell command.
    pub fn wrapping(command: &str) -> Self {
        Self { path: "wrap".into(), text: format!("#!/bin/sh\n:\n{command}\n") }
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The words on its `#ECOST` lines.
    pub fn own_options(&self) -> Result<Vec<String>> {
        let options = JobScript::parse(&self.text).and_then(|script| script.own_options());
        options.map_err(|error| error.in_file(&self.path))
    }

    pub(super) fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The place and the name of each placeholder outside comments.
    fn placeholders(&self) -> impl Iterator<Item = (std::ops::Range<usize>, &str)> {
        template::placeholders(self.text.as_bytes()).filter(|(place, _)| {
            let line = self.text[..place.start].rsplit('\n').next().unwrap_or_default();
            !line.trim_start().starts_with('#') || line.starts_with("#SBATCH")
        })
    }

    /// The script with the values of `at`, if Slurm would take it.
    pub(super) fn filled(&self, at: &Point) -> Result<JobScript> {
        let (mut filled, mut done) = (String::new(), 0);
        for (place, _) in self.placeholders().filter(|(_, name)| at.has(name)) {
            filled.extend([&self.text[done..place.start], &at.fill(&self.text[place.clone()])]);
            done = place.end;
        }
        let checked = JobScript::parse(&(filled + &self.text[done..])).and_then(|script| {
            let command = match script.system() {
                BatchSystem::Sbatch if script.interpreter().is_some() => {
                    return script.stated().map(|_| script);
                }
                BatchSystem::Sbatch => {
                    let cause = "the script does not start with `#!` and a program";
                    return Err(Error::new(cause, "make `#!/bin/bash` its first line").at_line(1));
                }
                BatchSystem::Lsf => "bsub",
                _ => "qsub",
            };
            Err(Error::new(
                "the script is not for Slurm, and ecost submits to no other system",
                format!("set its limits with `ecost tune`, and submit the result with `{command}`"),
            ))
        });
        let script = checked.map_err(|error| error.in_file(&self.path))?;
        for line in script.ignored_lines() {
            let file = self.path.display();
            log::warn!(
                "{file}:{line}: Slurm ignores this line, which is indented or follows a command"
            );
        }
        Ok(script)
    }

    /// Refuses a run that would not be of the size `at`.
    pub(super) fn check(&self, model: &Model, at: &Point, is_tuned: bool) -> Result<()> {
        let is_open = |name: &str| {
            !at.has(name) && (model.is_named(name) || model.parameters.iter().any(|it| it == name))
        };
        let deck =
            model.templates.iter().find(|it| Path::new(it).file_name() != self.path.file_name());
        let error = match (self.placeholders().find(|(_, name)| is_open(name)), deck) {
            (Some((place, name)), _) => {
                Error::new(format!("{{{name}}} has no value"), format!("add --at {name}=VALUE"))
                    .at_line(text::line_of(&self.text, place.start))
            }
            (None, Some(deck)) if !is_tuned => Error::new(
                format!("the job would find the placeholders of `{deck}` unfilled"),
                "submit the script that `ecost tune` makes of this one",
            ),
            _ => return Ok(()),
        };
        Err(error.in_file(&self.path))
    }
}
