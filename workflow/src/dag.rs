//! Dependencies between tasks.

use std::collections::HashSet;

use ecost_units::{Error, Result};

use super::{Edge, Task, Workflow, together};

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

/// The numbers below `count`, each after its `parents` and otherwise as near to their order as can
/// be. Failing that, a cycle from parent to child, which ends where it begins.
pub(super) fn sorted<P: Iterator<Item = usize>>(
    count: usize,
    parents: impl Fn(usize) -> P,
) -> std::result::Result<Vec<usize>, Vec<usize>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        OnPath,
        Listed,
    }
    let mut marks = vec![Mark::New; count];
    let mut order = Vec::with_capacity(count);
    let mut path = Vec::new();
    for root in 0..count {
        if marks[root] == Mark::New {
            path.push((root, parents(root)));
        }
        while let Some((task, unseen)) = path.last_mut() {
            marks[*task] = Mark::OnPath;
            match unseen.next().map(|parent| (parent, marks[parent])) {
                Some((parent, Mark::New)) => path.push((parent, parents(parent))),
                Some((parent, Mark::OnPath)) => {
                    let back = path.iter().rev().map(|step| step.0);
                    let between = back.take_while(|task| *task != parent);
                    return Err([parent].into_iter().chain(between).chain([parent]).collect());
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

impl Workflow {
    /// The tasks' indices, parents first and otherwise as near to the file's order as can be. Tasks
    /// that start together stand next to each other. A cycle is an error that gives its path.
    pub fn order(&self) -> Result<Vec<usize>> {
        let tasks = &self.tasks[..];
        let order = sorted(tasks.len(), |task| tasks[task].parents.iter().map(|edge| edge.task));
        together::contracted(tasks, order.map_err(|around| cycle(tasks, &around))?)
    }
}

/// The steps of a path, without the middle of a long one.
pub(super) fn abridged(mut steps: Vec<String>) -> Vec<String> {
    const MOST_SHOWN: usize = 40;
    if steps.len() > MOST_SHOWN {
        steps.splice(MOST_SHOWN / 2..steps.len() - MOST_SHOWN / 2, ["…".to_owned()]);
    }
    steps
}

fn cycle(tasks: &[Task], around: &[usize]) -> Error {
    let names = abridged(around.iter().map(|task| tasks[*task].id.clone()).collect());
    tasks[around[0]].blame(Error::new(
        format!("the dependencies form a cycle: {}", names.join(" -> ")),
        "remove one of them; a task that updates a file must write it under a new name",
    ))
}
