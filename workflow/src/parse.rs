//! Reads a workflow in any of its formats.

use ecost_units::{Error, Result};

use crate::limits::{Limits, MOST_TASKS};
use crate::sources::NoFiles;
use crate::{Sources, Workflow, wfformat, written};

impl Workflow {
    /// Reads ecost's TOML, the same keys as JSON, or WfFormat.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_within(text, MOST_TASKS)
    }

    /// The same with a lower limit on tasks, and limits on files and dependencies in proportion.
    pub fn parse_within(text: &str, most_tasks: usize) -> Result<Self> {
        Self::read(text, Limits::for_tasks(most_tasks.min(MOST_TASKS)), &mut NoFiles)
    }

    /// As [`Self::parse`], for a workflow whose sweeps may be over sheets and files.
    pub fn parse_with(text: &str, sources: &mut dyn Sources) -> Result<Self> {
        Self::read(text, Limits::for_tasks(MOST_TASKS), sources)
    }

    fn read(text: &str, limits: Limits, sources: &mut dyn Sources) -> Result<Self> {
        let workflow = if !text.trim_start().starts_with('{') {
            written::from_toml(text, limits, sources)?
        } else if let Some(workflow) = wfformat::parse(text, limits)? {
            workflow
        } else {
            written::from_json(text, limits, sources)?
        };
        if workflow.tasks.is_empty() {
            return Err(Error::new("the workflow has no tasks", "add a [[task]] with a name"));
        }
        workflow.order()?;
        Ok(workflow)
    }
}
