//! Co-allocation: the sets of tasks that start at one moment.

use std::collections::HashMap;

use ecost_units::{Error, Result};

use crate::dag::{abridged, sorted};
use crate::{Task, Workflow};

/// The search for a common window is quadratic in this.
const MOST_MEMBERS: usize = 256;

impl Task {
    /// Whether the two have the same `together`.
    pub fn starts_with(&self, other: &Self) -> bool {
        self.together.is_some() && self.together == other.together
    }
}

impl Workflow {
    /// Cuts tasks that stand as in [`Self::order`] into the sets that start together. Any other
    /// task is a set of one.
    pub fn in_sets<'o>(&self, order: &'o [usize]) -> impl DoubleEndedIterator<Item = &'o [usize]> {
        order.chunk_by(|a, b| self.tasks[*a].starts_with(&self.tasks[*b]))
    }
}

/// `order`, which is parents first, with the members of each set next to each other and after the
/// parents of them all.
pub(crate) fn contracted(tasks: &[Task], order: Vec<usize>) -> Result<Vec<usize>> {
    if tasks.iter().all(|task| task.together.is_none()) {
        return Ok(order);
    }
    // A set is known by its first member.
    let (mut firsts, mut set_of) = (HashMap::new(), vec![0; tasks.len()]);
    let mut members = vec![Vec::new(); tasks.len()];
    for index in order {
        let task = &tasks[index];
        let set = task.together.as_ref().map_or(index, |name| *firsts.entry(name).or_insert(index));
        set_of[index] = set;
        members[set].push(index);
        check(task, members[set].len()).map_err(|error| task.blame(error))?;
    }
    // The dependencies that a set has to wait for, each as its child and its parent.
    let waits = |set: usize| {
        let edges = members[set].iter().flat_map(|m| tasks[*m].parents.iter().map(|e| (*m, e)));
        let set_of = &set_of;
        edges
            .filter(move |(_, edge)| !(edge.streamed && set_of[edge.task] == set))
            .map(|(child, edge)| (child, edge.task))
    };
    match sorted(tasks.len(), |set| waits(set).map(|(_, parent)| set_of[parent])) {
        Ok(sets) => Ok(sets.into_iter().flat_map(|set| members[set].iter().copied()).collect()),
        Err(around) => {
            let link = |pair: &[usize]| waits(pair[1]).find(|(_, by)| set_of[*by] == pair[0]);
            Err(deadlock(tasks, around.windows(2).rev().filter_map(link).collect()))
        }
    }
}

/// Checks the `count`th member of a set.
fn check(task: &Task, count: usize) -> Result<()> {
    match &task.together {
        Some(name) if name.trim().is_empty() => Err(Error::new(
            "`together` is empty",
            "give it the name that its partners have, or remove the key",
        )),
        Some(name) if count > MOST_MEMBERS => Err(Error::new(
            format!("more tasks have `together = \"{name}\"` than the limit of {MOST_MEMBERS}"),
            "make them one task with several `hosts`, or put a value of the sweep in the name",
        )),
        _ => Ok(()),
    }
}

/// The error for a ring of children and parents, where each parent is the next child or its partner.
fn deadlock(tasks: &[Task], mut ring: Vec<(usize, usize)>) -> Error {
    let first = ring.iter().position(|(child, _)| tasks[*child].together.is_some());
    ring.rotate_left(first.unwrap_or(0));
    let nexts = ring.iter().cycle().skip(1).map(|(child, _)| *child);
    let clauses = ring.iter().zip(nexts).flat_map(|(&(_, parent), next)| {
        let partner = (parent != next).then(|| format!("starts with `{}`", tasks[next].id));
        [format!("waits for `{}`", tasks[parent].id)].into_iter().chain(partner)
    });
    let member = &tasks[ring[0].0];
    let name = member.together.as_deref().unwrap_or_default();
    let chain = abridged(clauses.collect()).join(", which ");
    member.blame(Error::new(
        format!("the tasks of `{name}` cannot start together: it {chain}"),
        "take one of them out of `together`; or pass their files as `streams`, and give any task \
         between them the same `together`",
    ))
}
