//! A request written out: a slot for each aggregate of nodes that it may come to.

use std::ops::Range;

use ecost_workflow::{Aggregate, Connector, GridKind, Members, Part, Rank};

/// What must hold between each node of one slot and each node of another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Relation {
    Connected(Connector),
    /// They are close, and alike.
    Clustered,
}

/// An aggregate of nodes as the request has it.
pub(super) struct Leaf<'r> {
    pub(super) aggregate: &'r Aggregate,
    /// Its own, or that of the nearest aggregate around it that has one.
    pub(super) rank: Option<&'r Rank>,
}

/// One occurrence of a leaf.
pub(super) struct Slot<'r> {
    pub(super) name: String,
    pub(super) leaf: usize,
    /// The parts around it from the outside in, each with the member that leads to it.
    path: Vec<(&'r Part, usize)>,
}

/// Slots that are filled all or not at all.
#[derive(Default)]
pub(super) struct Batch {
    /// A batch that must be there for this to be: the member before it, or the one around it.
    pub(super) after: usize,
    pub(super) slots: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Shape<'r> {
    pub(super) leaves: Vec<Leaf<'r>>,
    pub(super) slots: Vec<Slot<'r>>,
    /// The first is required. Each other is a member beyond the least of some aggregate.
    pub(super) batches: Vec<Batch>,
    /// Each ranking function, and the slots of each occurrence of its aggregate.
    pub(super) ranks: Vec<(&'r Rank, Vec<Range<usize>>)>,
    /// Whether any two slots have a relation.
    pub(super) is_related: bool,
}

impl<'r> Shape<'r> {
    pub(super) fn of(root: &'r Part) -> Self {
        let mut shape = Self { batches: vec![Batch::default()], ..Self::default() };
        shape.add(root, "", &[], 0, None);
        shape
    }

    fn add(
        &mut self,
        part: &'r Part,
        prefix: &str,
        path: &[(&'r Part, usize)],
        batch: usize,
        rank: Option<&'r Rank>,
    ) {
        let down = |member: usize| [path, &[(part, member)]].concat();
        let aggregate: &Aggregate = match part {
            Part::Aggregate(aggregate) => aggregate,
            Part::Joined(parts, _) => {
                self.is_related = true;
                return parts
                    .iter()
                    .zip(0..)
                    .for_each(|(one, n)| self.add(one, prefix, &down(n), batch, rank));
            }
        };
        let (first, name, rank) =
            (self.slots.len(), &aggregate.name, aggregate.rank.as_ref().or(rank));
        if let Members::Grids(inner) = &aggregate.members {
            self.is_related |= aggregate.kind != GridKind::LooseBag;
            let mut batch = batch;
            for member in 0..aggregate.most {
                if member >= aggregate.least {
                    self.batches.push(Batch { after: batch, slots: Vec::new() });
                    batch = self.batches.len() - 1;
                }
                self.add(
                    inner,
                    &format!("{prefix}{name}[{member}]."),
                    &down(member as usize),
                    batch,
                    rank,
                );
            }
        } else {
            let known = self.leaves.iter().position(|leaf| std::ptr::eq(leaf.aggregate, aggregate));
            let leaf = known.unwrap_or(self.leaves.len());
            self.leaves.extend(known.is_none().then_some(Leaf { aggregate, rank }));
            self.batches[batch].slots.push(first);
            self.slots.push(Slot { name: format!("{prefix}{name}"), leaf, path: path.to_vec() });
        }
        if let Some(own) = &aggregate.rank {
            let known = self.ranks.iter().position(|(rank, _)| std::ptr::eq(*rank, own));
            let index = known.unwrap_or(self.ranks.len());
            self.ranks.extend(known.is_none().then_some((own, Vec::new())));
            self.ranks[index].1.push(first..self.slots.len());
        }
    }

    pub(super) fn aggregate(&self, slot: usize) -> &'r Aggregate {
        self.leaves[self.slots[slot].leaf].aggregate
    }

    /// Whether `slot` is the first of its leaf.
    pub(super) fn is_first(&self, slot: usize) -> bool {
        self.slots[slot]
            .path
            .iter()
            .all(|(part, member)| *member == 0 || matches!(part, Part::Joined(..)))
    }

    /// The smallest part that holds both slots decides it.
    pub(super) fn relation(&self, a: usize, b: usize) -> Option<Relation> {
        let mut steps = self.slots[a].path.iter().zip(&self.slots[b].path);
        let (&(part, a), &(_, b)) = steps.find(|(a, b)| a.1 != b.1)?;
        match part {
            Part::Joined(_, connectors) => {
                (a.abs_diff(b) == 1).then(|| Relation::Connected(connectors[a.min(b)]))
            }
            Part::Aggregate(aggregate) => match aggregate.kind {
                GridKind::LooseBag => None,
                GridKind::TightBag => Some(Relation::Connected(Connector::Close)),
                GridKind::Cluster => Some(Relation::Clustered),
            },
        }
    }
}
