//! How large a workflow may be.

use ecost_units::{Bytes, Error, Result};

pub(super) const MOST_TASKS: usize = 1_000_000;

/// The limits on one workflow. A few lines of sweeps can ask for anything, so each is checked
/// before the memory is spent.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    tasks: usize,
}

impl Limits {
    pub(super) fn for_tasks(tasks: usize) -> Self {
        Self { tasks }
    }

    pub(super) fn tasks(self, count: usize) -> Result<()> {
        check("tasks", count, self.tasks, "do more work in each task, or split the workflow")
    }

    /// Dependencies, or file names.
    pub(super) fn links(self, what: &str, count: usize) -> Result<()> {
        check(what, count, 20 * self.tasks, "put one task between two large sweeps")
    }

    /// The text of all tasks, with their sweeps written out.
    pub(super) fn text(self, bytes: usize) -> Result<()> {
        let most = 2048 * self.tasks;
        if bytes <= most {
            return Ok(());
        }
        let cause = format!("written out, the tasks exceed the limit of {}", Bytes(most as u64));
        Err(Error::new(cause, "move long commands into a script, or split the workflow"))
    }
}

fn check(what: &str, count: usize, most: usize, remedy: &str) -> Result<()> {
    if count <= most {
        return Ok(());
    }
    Err(Error::new(format!("there are more {what} than the limit of {most}"), remedy))
}
