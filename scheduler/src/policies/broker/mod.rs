//! TITAN's broker: each sub-workflow goes whole to the site that finishes it first.
//!
//! A site is a resource, and TITAN's genetic algorithm schedules what it is given. Whenever a
//! sub-workflow comes due, those that have not started are offered to all sites again.

mod flow;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use ecost_units::{Error, Result};

use super::titan::{Chromosome, Titan};
use crate::Options;
use crate::plan::Plan;
use crate::problem::Problem;
use crate::simulator::{Stuck, Timeline};
use flow::Flow;

/// A site bids with its fastest widths and, where tasks have a choice, with efficient ones too.
const PRICES: [f64; 2] = [0.0, 1.0];

/// The pools of a resource, or all pools.
type Site = Range<usize>;

pub(crate) fn broker<'p>(problem: &'p Problem<'p>, options: &Options) -> Result<Timeline<'p>> {
    let mut next = 0;
    let sites = problem.pools.chunk_by(|a, b| a.resource == b.resource).map(|pools| {
        next += pools.len();
        next - pools.len()..next
    });
    let mut broker = Broker {
        titan: Titan::new(problem, options),
        flow: Flow::new(problem),
        sites: sites.collect(),
        ranked: HashMap::new(),
    };
    broker.run().map_err(|Stuck(task)| {
        let name = &problem.workflow.groups[problem.workflow.tasks[task].group].name;
        let cause = format!("no one resource can run all of `{name}`");
        Error::new(cause, "split it into groups, or use another policy")
    })?;
    broker.flow.check_done(problem).map(|()| broker.titan.timeline)
}

struct Broker<'p> {
    titan: Titan<'p>,
    flow: Flow,
    sites: Vec<Site>,
    /// The tasks of each sub-workflow that has come due, by falling rank.
    ranked: HashMap<usize, Vec<usize>>,
}

impl Broker<'_> {
    fn run(&mut self) -> Result<(), Stuck> {
        loop {
            let now = self.flow.next_due().max(self.titan.now);
            if self.titan.wait_until(now)? {
                self.flow.update(&self.titan.timeline, &[], self.titan.planned());
            } else if now.is_finite() {
                self.hand_over(now)?;
            } else {
                return Ok(());
            }
        }
    }

    /// Plans the sub-workflows that are due at `now`.
    fn hand_over(&mut self, now: f64) -> Result<(), Stuck> {
        let due = self.flow.take_due(now);
        for index in &due {
            let part = &self.flow.parts[*index];
            let ranked = self.titan.receive(part.tasks.clone(), now, part.arrival == now);
            self.ranked.insert(*index, ranked);
        }
        let mut unmoved = self.titan.planned().len();
        match self.titan.reopen() {
            Some(waiting) => {
                let plan = self.share_out(&waiting, &due)?;
                self.titan.evolve(plan, &[])?;
                unmoved = 0;
            }
            None => due.iter().try_for_each(|part| self.book_at_best_site(*part))?,
        }
        self.flow.update(&self.titan.timeline, &due, &self.titan.planned()[unmoved..]);
        Ok(())
    }

    /// Gives a site to the sub-workflows that are `due`, and again to those that have not started if
    /// that lowers the penalty. Returns the plan from which the sites go on.
    fn share_out(&mut self, waiting: &Chromosome, due: &[usize]) -> Result<Chromosome, Stuck> {
        let mut counts = BTreeMap::<usize, usize>::new();
        waiting
            .0
            .iter()
            .for_each(|gene| *counts.entry(self.flow.part_of(gene.task)).or_default() += 1);
        counts.retain(|part, count| *count == self.flow.parts[*part].tasks.len());
        let newest_first: Vec<usize> = due.iter().chain(counts.keys()).copied().collect();
        let mut by_deadline = newest_first.clone();
        let deadline = |part: &usize| self.flow.parts[*part].deadline;
        by_deadline.sort_by(|a, b| deadline(a).total_cmp(&deadline(b)).then(a.cmp(b)));
        let mut orders = vec![due.to_vec(), newest_first.clone(), by_deadline];
        orders.dedup();
        let mut best: Result<(f64, Vec<Site>, Chromosome), _> =
            Err(Stuck(self.flow.parts[due[0]].tasks[0]));
        for order in orders {
            let mut staying = waiting.clone();
            if order.len() > due.len() {
                staying.0.retain(|gene| !counts.contains_key(&self.flow.part_of(gene.task)));
            }
            self.titan.rewind();
            self.titan.charge_for_copies(order.len() * 4);
            let booked = self.titan.compose(&mut staying, usize::MAX);
            let booked =
                booked.and_then(|()| order.iter().try_for_each(|p| self.book_at_best_site(*p)));
            let offer = booked.map(|()| {
                let sites: Vec<Site> =
                    newest_first.iter().map(|p| self.titan.sites[*p].clone()).collect();
                let plan = Chromosome::of(&self.titan.timeline, self.titan.planned());
                (self.titan.penalty(), sites, plan)
            });
            best = match (best, offer) {
                (Ok(old), Ok(new)) => Ok(if new.0 < old.0 { new } else { old }),
                (old, new) => old.or(new),
            };
        }
        let (_, sites, plan) = best?;
        newest_first.iter().zip(sites).for_each(|(part, site)| self.assign(*part, &site));
        Ok(plan)
    }

    /// Books a sub-workflow behind all others, at the site where it ends first.
    fn book_at_best_site(&mut self, part: usize) -> Result<(), Stuck> {
        let (problem, tasks) = (self.titan.timeline.problem, &self.flow.parts[part].tasks);
        // Tasks that start together may be meant for different resources.
        let has_sets = tasks.iter().any(|task| !problem.set_of(*task).is_empty());
        let sites = self.sites.iter().cloned().chain(has_sets.then_some(0..problem.pools.len()));
        let has_choices = tasks.iter().any(|task| problem.ways(*task).len() > 1);
        let prices = &PRICES[..1 + usize::from(has_choices)];
        let bids: Vec<(Site, f64)> =
            sites.flat_map(|site| prices.iter().map(move |price| (site.clone(), *price))).collect();
        let (mark, stuck) = (self.titan.timeline.mark(), Stuck(tasks[0]));
        let mut book = |(site, price): &(Site, f64)| {
            self.titan.timeline.rewind(&mark);
            self.assign(part, site);
            self.titan.list(self.ranked[&part].iter().copied(), *price)
        };
        let ends = bids.iter().filter_map(|bid| Some((book(bid).ok()?, bid)));
        let (_, best) = ends.min_by(|a, b| a.0.total_cmp(&b.0)).ok_or(stuck)?;
        book(best).map(drop)
    }

    fn assign(&mut self, part: usize, site: &Site) {
        self.flow.parts[part]
            .groups
            .iter()
            .for_each(|group| self.titan.sites[*group] = site.clone());
    }
}

/// Gives each sub-workflow all the time until the first one that depends on it starts, or until the
/// plan ends. A deadline that it states is never put off.
pub(crate) fn hand_back_slack(problem: &Problem<'_>, plan: &mut Plan) {
    let groups = &problem.workflow.groups;
    let starts: HashMap<String, f64> =
        plan.groups.iter().map(|g| (g.name.clone(), g.start)).collect();
    let needed_by = |(group, later): (usize, Vec<usize>)| {
        let starts = later.iter().filter_map(|later| starts.get(&groups[*later].name));
        Some((&groups.get(group)?.name, starts.copied().fold(plan.makespan, f64::min)))
    };
    let handed: HashMap<&String, f64> =
        Flow::new(problem).successors_of_groups().filter_map(needed_by).collect();
    for group in &mut plan.groups {
        let handed = handed[&group.name].max(group.end);
        group.deadline = Some(group.deadline.map_or(handed, |stated| stated.min(handed)));
    }
}
