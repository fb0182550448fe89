//! The critical path: the chain of tasks, each held up by the one before, that ends last.

use std::collections::HashMap;

use serde::Serialize;

/// When and where one task ran.
#[derive(Clone, Debug, Default)]
pub struct Span<'a> {
    /// Its resource and node.
    pub place: (&'a str, u32),
    /// When it was let go, which is before its start if it had to queue.
    pub released: f64,
    /// When it ended.
    pub end: f64,
    /// Indices of other spans.
    pub parents: Vec<usize>,
}

/// What a task on the path waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Wait {
    /// It is the first.
    Nothing,
    /// The last of its parents.
    Parent,
    /// The cores of the task before it.
    Cores,
}

/// The path, first task first. Walking back from the last end, a task waited for cores if another
/// ended on its node within `slack` seconds before its release, and after all its parents.
pub fn path(spans: &[Span], slack: f64) -> Vec<(usize, Wait)> {
    let by_end = |a: &usize, b: &usize| spans[*a].end.total_cmp(&spans[*b].end);
    let mut ordered: Vec<usize> = (0..spans.len()).collect();
    ordered.sort_by(by_end);
    let mut by_place = HashMap::<_, Vec<usize>>::new();
    ordered.iter().for_each(|index| by_place.entry(spans[*index].place).or_default().push(*index));

    let (mut path, mut seen, mut next) = (Vec::new(), vec![false; spans.len()], ordered.pop());
    while let Some(index) = next {
        seen[index] = true;
        let span = &spans[index];
        let parent = span.parents.iter().copied().filter(|parent| !seen[*parent]).max_by(by_end);
        let neighbours = &by_place[&span.place];
        let ended = neighbours.partition_point(|other| spans[*other].end <= span.released + 1e-9);
        let freed =
            neighbours[..ended].iter().copied().rfind(|other| !seen[*other]).filter(|other| {
                let end = spans[*other].end;
                end >= span.released - slack && parent.is_none_or(|parent| spans[parent].end < end)
            });
        let wait = freed.map(|_| Wait::Cores).or(parent.map(|_| Wait::Parent));
        path.push((index, wait.unwrap_or(Wait::Nothing)));
        next = freed.or(parent);
    }
    path.reverse();
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span<'a>(node: &'a str, released: f64, end: f64, parents: &[usize]) -> Span<'a> {
        Span { place: (node, 0), released, end, parents: parents.to_vec() }
    }

    #[test]
    fn the_path_follows_the_later_parent_and_a_busy_node() {
        let spans = [
            span("a", 0.0, 1.0, &[]),
            span("a", 1.0, 3.0, &[0]),
            span("b", 1.0, 2.0, &[0]),
            span("a", 3.0, 7.0, &[0]),
            span("b", 8.0, 9.0, &[1, 2, 3]),
        ];
        let expected = [(0, Wait::Nothing), (1, Wait::Parent), (3, Wait::Cores), (4, Wait::Parent)];
        assert_eq!(path(&spans, 1e-6), expected);
    }

    #[test]
    fn a_task_that_ends_during_a_transfer_holds_nothing_up() {
        let spans = [span("a", 0.0, 1.0, &[]), span("b", 0.0, 3.0, &[]), span("b", 5.0, 6.0, &[0])];
        assert_eq!(path(&spans, 1e-6), [(0, Wait::Nothing), (2, Wait::Parent)]);
    }

    #[test]
    fn tasks_without_length_and_circular_parents_end_the_walk() {
        let spans = [span("a", 0.0, 0.0, &[1]), span("a", 0.0, 0.0, &[0])];
        assert_eq!(path(&spans, 1e-6).len(), 2);
        assert_eq!(path(&[], 0.0), []);
    }
}
