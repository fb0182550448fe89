//! Dependencies between tasks.

use std::collections::HashSet;

use ecost_units::{Error, Result};

use super::{Edge, Task, Workflow};

/// Sorts `edges` by parent and joins those of one parent, which stream only if they all do.
pub(super) fn joined(mut edges: Vec<Edge>) -> Vec<Edge> {
    edges.sort_unstable_by_key(|edge| edge.task);
    edges.dedup_by(|next, kept| {
        let same = next.task == kept.task;
        if same {
            kept.bytes.0 = kept.bytes.0.saturating_add(next.bytes.0);
            kept.files += next.files;
            kept.streamed &= next.streamed;
            kept.is_for_members &= next.is_for_members;
        }
        same
    });
    edges.shrink_to_fit();
    edges
}

/// `tasks`, and all that they wait for.
pub(super) fn ancestors<'a>(
    mut tasks: Vec<usize>,
    parents: impl Fn(usize) -> &'a [Edge],
) -> HashSet<usize> {
    let mut found = HashSet::new();
    while let Some(task) = tasks.pop() {
        if found.insert(task) {
            tasks.extend(parents(task).iter().map(|edge| edge.task));
        }
    }
    found
}

impl Workflow {
    /// The tasks' indices, parents first and otherwise as near to the file's order as can be.
    /// A cycle is an error that gives its path.
    pub fn order(&self) -> Result<Vec<usize>> {
        #[derive(Clone, Copy, PartialEq)]
        enum Mark {
            New,
            OnPath,
            Listed,
        }
        let tasks = &self.tasks[..];
        let mut marks = vec![Mark::New; tasks.len()];
        let mut order = Vec::with_capacity(tasks.len());
        let mut path = Vec::new();
        for root in 0..tasks.len() {
            if marks[root] == Mark::New {
                path.push((root, tasks[root].parents.iter()));
            }
            while let Some((task, parents)) = path.last_mut() {
                marks[*task] = Mark::OnPath;
                match parents.next().map(|edge| (edge.task, marks[edge.task])) {
                    Some((parent, Mark::New)) => path.push((parent, tasks[parent].parents.iter())),
                    Some((parent, Mark::OnPath)) => {
                        let back = path.iter().rev().map(|step| step.0);
                        return Err(cycle(tasks, parent, back.take_while(|task| *task != parent)));
                    }
                    Some((_, Mark::Listed)) => {}
                    None => {
                        marks[*task] = Mark::Listed;
                        order.push(*task);
                        path.pop();
                    }
                }
            }
        }
        Ok(order)
    }
}

fn cycle(tasks: &[Task], first: usize, between: impl Iterator<Item = usize>) -> Error {
    const MOST_SHOWN: usize = 40;
    let around = [first].into_iter().chain(between).chain([first]);
    let mut names: Vec<&str> = around.map(|task| tasks[task].id.as_str()).collect();
    if names.len() > MOST_SHOWN {
        names.splice(MOST_SHOWN / 2..names.len() - MOST_SHOWN / 2, ["…"]);
    }
    tasks[first].blame(Error::new(
        format!("the dependencies form a cycle: {}", names.join(" -> ")),
        "remove one of them; a task that updates a file must write it under a new name",
    ))
}
