//! The combinations of values in `foreach` and `gather`.

use std::collections::BTreeMap;
use std::rc::Rc;

use ecost_units::{Error, Result};

use crate::command::{Lookup, fill};
use crate::limits::Limits;
use crate::values::Values;

/// Names with their values. Its members are all their combinations.
pub(super) struct Sweep<'a>(Vec<(&'a str, Rc<[String]>)>);

impl<'a> Sweep<'a> {
    pub(super) fn new(written: &'a BTreeMap<String, Values>, limits: Limits) -> Result<Self> {
        const MOST_NAMES: usize = 32;
        if written.len() > MOST_NAMES {
            let cause = format!("a sweep has more names than the limit of {MOST_NAMES}");
            return Err(Error::new(cause, "write the constant ones into the task"));
        }
        let mut sweep = Self(Vec::new());
        for (name, values) in written {
            sweep.0.push((name, values.listed(limits)?.into()));
            limits.tasks(sweep.size())?;
        }
        Ok(sweep)
    }

    /// The length of the longest value.
    pub(super) fn longest(&self) -> usize {
        self.0.iter().flat_map(|(_, values)| values.iter().map(String::len)).max().unwrap_or(0)
    }

    pub(super) fn size(&self) -> usize {
        self.0.iter().fold(1, |size, (_, values)| size.saturating_mul(values.len()))
    }

    pub(super) fn value(&self, mut member: usize, wanted: &str) -> Option<Vec<String>> {
        for (name, values) in self.0.iter().rev() {
            if *name == wanted {
                return Some(vec![values[member % values.len()].clone()]);
            }
            member /= values.len();
        }
        None
    }

    /// The part of the sweep whose names stand in `text`.
    pub(super) fn used_in(&self, text: &str) -> Self {
        let stands = |name| fill(text, &|asked| (asked == name).then(Vec::new)) != text;
        Self(self.0.iter().filter(|(name, _)| stands(*name)).cloned().collect())
    }

    /// A member's id: `name` filled, then the values that it has no place for.
    pub(super) fn id(&self, member: usize, name: &str) -> String {
        let (used, lookup) = (self.used_in(name), |name: &str| self.value(member, name));
        let left = self.0.iter().filter(|(name, _)| used.0.iter().all(|used| used.0 != *name));
        let pairs: Vec<_> = left.map(|(name, _)| format!("{name}={{{name}}}")).collect();
        let separator = if pairs.is_empty() { "" } else { ":" };
        fill(&format!("{name}{separator}{}", pairs.join(",")), &lookup)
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
