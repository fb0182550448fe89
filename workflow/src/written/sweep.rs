//! The combinations of values in `foreach` and `gather`.

use std::rc::Rc;

use ecost_units::{Error, Result};

use super::axis::Axis;
use crate::command::{Lookup, fill};
use crate::limits::Limits;

/// Lists of values, sheets and patterns. Its members are all the combinations of their rows.
#[derive(Default)]
pub(super) struct Sweep(Vec<Rc<Axis>>);

impl Sweep {
    pub(super) fn add(&mut self, axis: Axis, limits: Limits) -> Result<()> {
        const MOST_NAMES: usize = 32;
        if self.0.len() == MOST_NAMES {
            let cause = format!("a sweep has more names than the limit of {MOST_NAMES}");
            return Err(Error::new(cause, "write the constant ones into the task"));
        }
        self.0.push(Rc::new(axis));
        limits.tasks(self.size())
    }

    pub(super) fn axes(&self) -> impl Iterator<Item = &Axis> + Clone {
        self.0.iter().map(|axis| &**axis)
    }

    /// The placeholders that it fills.
    pub(super) fn names(&self) -> impl Iterator<Item = &String> + Clone {
        self.axes().flat_map(|axis| &axis.names)
    }

    /// The length of the longest value.
    pub(super) fn longest(&self) -> usize {
        self.axes().flat_map(|axis| axis.cells.iter().map(String::len)).max().unwrap_or(0)
    }

    pub(super) fn size(&self) -> usize {
        self.axes().fold(1, |size, axis| size.saturating_mul(axis.rows))
    }

    /// A member's row of each axis, from the last.
    pub(super) fn rows(&self, mut member: usize) -> impl Iterator<Item = (&Axis, usize)> {
        self.0.iter().rev().map(move |axis| {
            let row = member % axis.rows;
            member /= axis.rows;
            (&**axis, row)
        })
    }

    pub(super) fn value(&self, member: usize, wanted: &str) -> Option<Vec<String>> {
        self.rows(member).find_map(|(axis, row)| Some(vec![axis.value(row, wanted)?.to_owned()]))
    }

    /// The part of the sweep whose names stand in `text`.
    pub(super) fn used_in(&self, text: &str) -> Self {
        Self(self.0.iter().filter(|axis| axis.stands_in(text)).cloned().collect())
    }

    /// A member's id: `name` filled, then the values that it has no place for.
    pub(super) fn id(&self, member: usize, name: &str) -> String {
        let left = self.rows(member).filter(|(axis, _)| !axis.stands_in(name));
        let mut pairs: Vec<String> = left.map(|(axis, row)| axis.label(row)).collect();
        pairs.reverse();
        let separator = if pairs.is_empty() { "" } else { ":" };
        fill(name, &|name| self.value(member, name)) + separator + &pairs.join(",")
    }

    /// Each of `texts`, filled once for every combination of the names that stand in it.
    pub(super) fn spread(&self, texts: &[String], lookup: Lookup<'_>) -> Vec<String> {
        let mut all = Vec::with_capacity(texts.len());
        for text in texts {
            let used = self.used_in(text);
            let filled = |member| fill(text, &|n| used.value(member, n).or_else(|| lookup(n)));
            all.extend((0..used.size()).map(filled));
        }
        all
    }
}
