//! The default policy: every heuristic that the work budget allows, then local search.

use super::{grads, heft};
use crate::plan::Trial;
use crate::problem::Problem;
use crate::simulator::{Stuck, Timeline};
use crate::{Options, Policy, search};

/// The most steps for each GrADS heuristic, at effort 1.
const GRADS_WORK: f64 = 5e6;
/// The most steps for all variations of HEFT together.
const HEFT_WORK: f64 = 1e7;

/// A timeline, and how it came about.
pub(crate) struct Found<'p> {
    pub(crate) timeline: Timeline<'p>,
    pub(crate) tried: Vec<Trial>,
    pub(crate) skipped: Vec<String>,
}

impl<'p> From<Timeline<'p>> for Found<'p> {
    fn from(timeline: Timeline<'p>) -> Self {
        Self { timeline, tried: Vec::new(), skipped: Vec::new() }
    }
}

/// Keeps the shortest of the timelines that it is shown.
struct Contest<'p> {
    shortest: Result<Timeline<'p>, Stuck>,
    tried: Vec<Trial>,
    skipped: Vec<String>,
}

impl<'p> Contest<'p> {
    fn new() -> Self {
        Self { shortest: Err(Stuck(0)), tried: Vec::new(), skipped: Vec::new() }
    }

    fn enter(&mut self, policy: &str, entry: Result<Timeline<'p>, Stuck>) {
        if let Ok(timeline) = &entry {
            self.tried.push(Trial { policy: policy.to_owned(), makespan: timeline.makespan });
        }
        let makespan =
            |entry: &Result<Timeline<'_>, _>| entry.as_ref().map_or(f64::INFINITY, |t| t.makespan);
        if self.shortest.is_err() || makespan(&entry) < makespan(&self.shortest) {
            self.shortest = entry;
        }
    }

    fn enter_grads(&mut self, problem: &'p Problem<'p>, options: &Options, within_budget: bool) {
        for policy in [Policy::MinMin, Policy::MaxMin, Policy::Sufferage] {
            match within_budget {
                true => self.enter(policy.name(), grads::grads(problem, policy, options)),
                false => self.skipped.push(policy.name().to_owned()),
            }
        }
    }

    fn winner(self) -> Result<Found<'p>, Stuck> {
        Ok(Found { timeline: self.shortest?, tried: self.tried, skipped: self.skipped })
    }
}

/// The shortest of GrADS's three heuristics.
pub(crate) fn of_grads<'p>(
    problem: &'p Problem<'p>,
    options: &Options,
) -> Result<Found<'p>, Stuck> {
    let mut contest = Contest::new();
    contest.enter_grads(problem, options, true);
    contest.winner()
}

pub(crate) fn best<'p>(problem: &'p Problem<'p>, options: &Options) -> Result<Found<'p>, Stuck> {
    let mut contest = Contest::new();
    contest.enter(Policy::Heft.name(), heft::heft(problem));
    if !problem.open.iter().any(|task| problem.is_timed(*task)) {
        // With every time a guess, more effort would only hold up the run.
        return contest.winner();
    }
    let roomy = grads::work(problem) <= GRADS_WORK * options.effort.max(0.01);
    contest.enter_grads(problem, options, roomy);
    let passes = (HEFT_WORK * options.effort / problem.pass_work()) as usize;
    if let Some(entry) = heft::variations(problem, passes) {
        contest.enter("heft-variants", Ok(entry));
    }
    if let Ok(start) = &contest.shortest {
        match search::shortened(start, options) {
            Some(entry) => contest.enter("search", Ok(entry)),
            None => contest.skipped.push("search".to_owned()),
        }
    }
    contest.winner()
}
