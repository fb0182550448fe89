//! The deadlines that a run has missed.

use std::collections::{BTreeMap, HashMap};

use ecost_record::{Run, TaskState};
use ecost_units::Seconds;
use ecost_workflow::Workflow;

/// For each task that has a deadline, its group's name and that deadline.
pub(super) struct Deadlines(HashMap<String, (String, Seconds)>);

impl Deadlines {
    pub(super) fn of(workflow: &Workflow) -> Self {
        let due = workflow.tasks.iter().filter_map(|task| {
            let group = workflow.groups.get(task.group)?;
            Some((task.id.clone(), (group.name.clone(), group.deadline?)))
        });
        Self(due.collect())
    }

    /// A warning for each group of which `run` has finished a task too late.
    pub(super) fn missed(&self, run: &Run) -> Vec<String> {
        let mut ends = BTreeMap::new();
        for task in run.tasks.iter().filter(|task| task.state == TaskState::Finished) {
            let Some((group, deadline)) = self.0.get(&task.id) else { continue };
            let (end, _) = ends.entry(group).or_insert((0.0, deadline));
            *end = task.attempts.iter().filter_map(|attempt| attempt.end).fold(*end, f64::max);
        }
        let late = ends.into_iter().filter(|(_, (end, deadline))| *end > deadline.0);
        let warning = |(group, (end, deadline))| {
            format!(
                "warning: `{group}` ended after {}, past its deadline of {deadline}",
                Seconds(end)
            )
        };
        late.map(warning).collect()
    }
}
