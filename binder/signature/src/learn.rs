//! Which runs of a step make its signature.

use std::collections::HashSet;

use ecost_record::Departure;

use crate::judge::departure;
use crate::trace::Trace;

/// With fewer healthy runs there is no verdict.
pub const LEAST_RUNS: usize = 3;
/// How many of the latest healthy runs count.
pub const KEPT_RUNS: usize = 8;
/// A step has changed once it departs in one way in so many runs of its workflow in a row. Tasks
/// are not counted, because one bad hour can hit a whole sweep.
const RUNS_OF_A_CHANGE: usize = 3;

/// What has been learnt of one step on one kind of machine.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// The latest runs that were not flagged.
    unflagged: Vec<Trace>,
    /// Those of them that are no outliers.
    healthy: Vec<Trace>,
    /// The runs since then that were flagged for the latest cause.
    strays: Vec<Trace>,
}

impl Signature {
    /// Takes in attempts that have succeeded, oldest first.
    pub fn learn(&mut self, traces: impl IntoIterator<Item = Trace>) {
        let usable = |trace: &Trace| !trace.samples.is_empty() && !trace.was_contended();
        for trace in traces.into_iter().filter(usable) {
            self.strays.retain(|stray| stray.flag == trace.flag);
            match trace.flag {
                None => self.unflagged.push(trace),
                Some(_) => self.add_stray(trace),
            }
        }
        self.unflagged.drain(..self.unflagged.len().saturating_sub(KEPT_RUNS));
        self.healthy = without_outliers(self.unflagged.clone());
    }

    fn add_stray(&mut self, trace: Trace) {
        if self.strays.iter().filter(|stray| stray.session == trace.session).count() < KEPT_RUNS {
            self.strays.push(trace);
        }
        if HashSet::<_>::from_iter(self.strays.iter().map(|it| &it.session)).len()
            >= RUNS_OF_A_CHANGE
        {
            self.unflagged = std::mem::take(&mut self.strays);
        }
    }

    /// How many healthy runs it rests on.
    pub fn runs(&self) -> usize {
        self.healthy.len()
    }

    /// How an attempt departs from it at its latest sample, if it does.
    pub fn judge(&self, trace: &Trace) -> Option<Departure> {
        (self.runs() >= LEAST_RUNS).then(|| departure(&self.healthy, trace))?
    }

    /// Its first departure from it, had a finished attempt been judged while it ran.
    pub fn replay(&self, trace: &Trace) -> Option<Departure> {
        first(trace, |so_far| self.judge(so_far))
    }
}

fn first(trace: &Trace, judge: impl Fn(&Trace) -> Option<Departure>) -> Option<Departure> {
    let mut so_far = Trace { samples: Vec::new(), ..trace.clone() };
    trace.samples.split_last()?.1.iter().find_map(|sample| {
        so_far.push(*sample);
        judge(&so_far)
    })
}

/// Nothing judged a step's first runs, so the better half judges the rest. If over a third depart
/// from it, that is how the step varies.
fn without_outliers(mut runs: Vec<Trace>) -> Vec<Trace> {
    let lost = |run: &Trace| run.whole().starved() + run.whole().stalled(1.0);
    runs.sort_by(|a, b| lost(a).total_cmp(&lost(b)));
    let (all, rest) = (runs.len(), runs.split_off(runs.len().div_ceil(2)));
    let (outliers, others): (Vec<_>, Vec<_>) =
        rest.into_iter().partition(|run| first(run, |so_far| departure(&runs, so_far)).is_some());
    runs.extend(others);
    if 3 * outliers.len() > all {
        runs.extend(outliers);
    }
    runs
}
