//! Running a workflow in which tasks write the sheets of others: first those tasks, then the rest.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use ecost_units::Result;
use ecost_workflow::Workflow;

use super::planner;
use crate::plan::{Loaded, Made, read_workflow_as};

/// Tasks to run together, and the names of those that are left for later.
pub(super) struct Stage {
    pub(super) loaded: Loaded,
    pub(super) later: Vec<String>,
}

impl Stage {
    /// The tasks of `whole` that are `kept`.
    pub(super) fn of(base: &Loaded, whole: &Workflow, kept: &[bool]) -> Result<Self> {
        let left = whole.tasks.iter().zip(kept).filter(|(_, kept)| !**kept);
        let later: BTreeSet<_> = left.map(|(task, _)| task.name.clone()).collect();
        Ok(Self { loaded: base.with_workflow(whole.only(kept))?, later: Vec::from_iter(later) })
    }
}

/// The workflow of `base`, with each sheet read for which `make` says that its stage is done. A
/// sheet that is merely there may be from before its writer's inputs changed.
pub(super) fn unfold(
    base: &Loaded,
    file: &Path,
    mut make: impl FnMut(Stage) -> Result<bool>,
) -> Result<Workflow> {
    let mut made = HashSet::new();
    loop {
        let whole = read_workflow_as(file, Made::Only(&made))?;
        if made.is_empty() {
            // What could never run is refused before the first stage.
            planner::tasks(&whole).map_err(|error| error.in_file(file))?;
            base.with_workflow(whole.clone())?.problem()?;
        }
        let (sources, needed) = whole.next_stage();
        if sources.is_empty() || !make(Stage::of(base, &whole, &needed)?)? {
            return Ok(whole);
        }
        made.extend(sources);
    }
}
