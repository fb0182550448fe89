//! The first generation: list schedules that are already reasonable.

use std::collections::{BTreeSet, HashMap};

use super::{Chromosome, Titan};
use crate::report::node_seconds;
use crate::simulator::Stuck;

/// Seconds of delay that a node-second is worth, from the most efficient widths to the fastest.
const PRICES: [f64; 5] = [1e3, 1.0, 0.25, 0.06, 0.0];

/// How a seed of the population orders the tasks.
#[derive(Clone, Copy)]
enum Style {
    /// The last plan, and the new tasks after it.
    Continued,
    /// The longest way to the exit first.
    ByRank,
    /// By deadline, as far as that can be met with this many of the [`PRICES`].
    Punctual(usize),
}

/// Each style, with the price for the tasks that it leaves open.
const SEEDS: [(Style, f64); 12] = [
    (Style::Continued, 1.0),
    (Style::Punctual(5), 1.0),
    (Style::ByRank, 1e3),
    (Style::Punctual(2), 1e3),
    (Style::Punctual(3), 1e3),
    (Style::Continued, 1e3),
    (Style::Punctual(3), 0.25),
    (Style::Continued, 0.25),
    (Style::ByRank, 1.0),
    (Style::ByRank, 0.25),
    (Style::ByRank, 0.06),
    (Style::ByRank, 0.0),
];

impl Titan<'_> {
    /// At `most` this many seeds, with their penalties, the fittest first.
    pub(super) fn seeds(
        &mut self,
        mut waiting: Chromosome,
        arrived: &[usize],
        by_rank: &[usize],
        most: usize,
    ) -> Result<Vec<(f64, Chromosome)>, Stuck> {
        let by_deadline = self.by_deadline(by_rank);
        let (mut seeds, mut failure) = (Vec::new(), Stuck(by_rank[0]));
        for (style, price) in SEEDS.into_iter().take(most.max(2)) {
            self.rewind();
            let rest = match style {
                Style::Continued => {
                    self.compose(&mut waiting, usize::MAX).map(|()| arrived.to_vec())
                }
                Style::ByRank => Ok(by_rank.to_vec()),
                Style::Punctual(prices) => Ok(self.punctual(&by_deadline, &PRICES[..prices])),
            };
            if let Err(stuck) = rest.and_then(|rest| self.list(rest, price)) {
                failure = stuck;
                continue;
            }
            seeds.push((self.penalty(), Chromosome::of(&self.timeline, self.planned())));
        }
        seeds.sort_by(|a, b| a.0.total_cmp(&b.0));
        seeds.dedup_by_key(|seed| seed.0);
        if seeds.is_empty() { Err(failure) } else { Ok(seeds) }
    }

    /// `tasks`, which are parents first, by the earliest deadline that each has a bearing on.
    fn by_deadline(&self, tasks: &[usize]) -> Vec<(f64, usize)> {
        let problem = self.timeline.problem;
        let mut due = HashMap::new();
        for &task in tasks.iter().rev() {
            let group = problem.workflow.groups.get(problem.workflow.tasks[task].group);
            let own = group.and_then(|group| group.deadline).map_or(f64::INFINITY, |time| time.0);
            let children = problem.children[task].iter().filter_map(|edge| due.get(&edge.task));
            due.insert(task, children.copied().fold(own, f64::min));
        }
        let mut order: Vec<_> = tasks.iter().map(|task| (due[task], *task)).collect();
        order.sort_by(|a, b| a.0.total_cmp(&b.0));
        order
    }

    /// Books the tasks of each deadline at the first of `prices` that meets it. Returns the rest, so
    /// that work which is late anyway does not make other work late.
    fn punctual(&mut self, by_deadline: &[(f64, usize)], prices: &[f64]) -> Vec<usize> {
        let problem = self.timeline.problem;
        let mut put_off = BTreeSet::new();
        for batch in by_deadline.chunk_by(|a, b| a.0 == b.0) {
            let (due, tasks) = (batch[0].0, batch.iter().map(|(_, task)| *task));
            let mut parents = tasks.clone().flat_map(|task| problem.parents(task));
            let possible =
                self.now < due && due.is_finite() && !parents.any(|e| put_off.contains(&e.task));
            let met = possible.then(|| self.timeline.mark()).is_some_and(|mark| {
                prices.iter().any(|price| {
                    let met = self.list(tasks.clone(), *price).is_ok_and(|end| end <= due);
                    if !met {
                        self.timeline.rewind(&mark);
                    }
                    met
                })
            });
            put_off.extend(tasks.filter(|_| !met));
        }
        let mut rest: Vec<usize> = by_deadline.iter().map(|(_, task)| *task).collect();
        rest.retain(|task| put_off.contains(task));
        rest.sort_by(|a, b| self.ranks[*b].total_cmp(&self.ranks[*a]));
        rest
    }

    /// Books each task where its end plus `price` times its node-seconds is least, and returns the
    /// last end.
    pub(crate) fn list(
        &mut self,
        tasks: impl IntoIterator<Item = usize>,
        price: f64,
    ) -> Result<f64, Stuck> {
        tasks.into_iter().try_fold(self.now, |end, task| {
            self.timeline.take_up(task, self.now);
            let booking = self.timeline.best_among(self.pools(task), &[], |way, pool, run| {
                Some(price * node_seconds(pool, way.hosts as usize, run))
            })?;
            let end = end.max(booking.end);
            self.timeline.book(booking);
            Ok(end)
        })
    }
}
