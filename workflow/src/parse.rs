//! Reads a workflow in any of its formats.

use ecost_units::{Error, Result};

use crate::limits::{Limits, MOST_TASKS};
use crate::{Workflow, wfformat, written};

impl Workflow {
    /// Reads ecost's TOML, the same keys as JSON, or WfFormat.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_within(text, MOST_TASKS)
    }

    /// The same with a lower limit on tasks, and limits on files and dependencies in proportion.
    pub fn parse_within(text: &str, most_tasks: usize) -> Result<Self> {
        let limits = Limits::for_tasks(most_tasks.min(MOST_TASKS));
        let workflow = if !text.trim_start().starts_with('{') {
            written::from_toml(text, limits)?
        } else if let Some(workflow) = wfformat::parse(text, limits)? {
            workflow
        } else {
            written::from_json(text, limits)?
        };
        if workflow.tasks.is_empty() {
            return Err(Error::new("the workflow has no tasks", "add a [[task]] with a name"));
        }
        workflow.order()?;
        Ok(workflow)
    }
}
