//! What a user says of a job.

use std::path::{Path, PathBuf};

use ecost_jobscript::Directive;
use ecost_units::{Error, Point, Result, Seconds};
use ecost_workflow::Signal;

use super::script::{Script, Tuned};
use crate::seal;

/// What to run.
pub enum Work {
    /// A job script, with its arguments.
    Script(Script, Vec<String>),
    /// A program and its arguments, whose ranks and threads its model gives.
    Command(Vec<String>),
}

/// How to submit it.
#[derive(Clone, Default)]
pub struct Options {
    /// Its model.
    pub model: Option<PathBuf>,
    /// The size, whose values fill the placeholders.
    pub at: Point,
    /// The nodes' machine, unless they are like this one.
    pub machine: Option<String>,
    /// What `ecost tune` wrote in the script.
    pub tuned: Option<Tuned>,
    /// The options for `sbatch`, which override the script's.
    pub flags: Vec<Directive>,
    /// The file or folder from which it resumes.
    pub checkpoint: Option<String>,
    /// The signal on which it saves that.
    pub checkpoint_signal: Option<Signal>,
    /// How long before each limit it gets that signal.
    pub checkpoint_lead: Option<Seconds>,
    /// How often it is submitted again with more time or memory.
    pub retries: Option<u32>,
    /// Whether earlier jobs are left out of the request.
    pub no_history: bool,
    /// Whether nothing is submitted.
    pub dry_run: bool,
}

impl Options {
    /// These options, and for the rest those of the `#ECOST` lines of `script`, whose files are
    /// named from its folder.
    pub fn or(self, lines: Self, script: &Script) -> Result<Self> {
        let folder = script.path().parent().unwrap_or(Path::new(""));
        let at = lines.at.clone().and(&self.at);
        if lines.tuned.is_some() && at != lines.at {
            let cause = format!("the script has been tuned for {}, which is filled in", lines.at);
            let remedy = "tune the original script for the new size";
            return Err(Error::new(cause, remedy).in_file(script.path()));
        }
        let is_there = |path: &PathBuf| {
            let is_there = path.exists();
            if !is_there {
                log::warn!("{} is missing, so the script's own limits stand", path.display());
            }
            is_there
        };
        let sealed = |path: PathBuf| {
            let Some(seal) = lines.tuned.as_ref().and_then(|it| it.seal.as_ref()) else {
                return Some(path);
            };
            let found = seal::model(&path, &script.text, seal, &at);
            if found.is_none() {
                log::warn!(
                    "the script or its model has changed since it was tuned, so the script's own limits stand"
                );
            }
            found
        };
        let named = || Some(folder.join(lines.model?)).filter(is_there).and_then(sealed);
        let mut model = self.model.clone().or_else(named);
        let machine = lines.machine.filter(|_| self.machine.is_none()).map(|name| {
            let (path, is_file) = (folder.join(&name), name.contains(['/', '.']));
            let is_file = ecost_machine::builtin(&name).is_err() && (is_file || path.exists());
            model.take_if(|_| is_file && self.model.is_none() && !is_there(&path));
            if is_file { path.to_string_lossy().into_owned() } else { name }
        });
        Ok(Self {
            model,
            at,
            machine: self.machine.or(machine),
            tuned: lines.tuned,
            flags: [lines.flags, self.flags].concat(),
            checkpoint: self.checkpoint.or(lines.checkpoint),
            checkpoint_signal: self.checkpoint_signal.or(lines.checkpoint_signal),
            checkpoint_lead: self.checkpoint_lead.or(lines.checkpoint_lead),
            retries: self.retries.or(lines.retries),
            no_history: self.no_history || lines.no_history,
            dry_run: self.dry_run || lines.dry_run,
        })
    }
}
