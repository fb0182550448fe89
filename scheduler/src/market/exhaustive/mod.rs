//! The exact auction for a few bids on any resources: branch and bound over the sets of bids.

mod schedules;

use std::collections::HashMap;

use super::bids::Bids;
use super::layout::{Incumbent, Layout};
use crate::Options;
use schedules::{Schedules, Tasks, Verdict};

const MOST_BIDS: usize = 24;
/// The steps of the whole search, at effort 1.
const WORK: f64 = 4e7;
/// The steps that may go to refuting a set that is only on the way to others.
const GLANCE: usize = 2000;

/// What is certain to be the best.
#[derive(Default)]
pub(super) struct Proved {
    pub(super) winners: bool,
    /// The winners, and the others' worth without each.
    pub(super) payments: bool,
}

/// A bid, by its own tasks and by all that it needs.
#[derive(Clone, Copy)]
struct Entrant {
    bid: usize,
    own: Tasks,
    closure: Tasks,
}

struct Search<'s, 'p> {
    bids: &'s Bids<'p>,
    best: &'s mut Incumbent<'p>,
    schedules: Schedules<'s, 'p>,
    /// By falling value.
    entrants: Vec<Entrant>,
    /// The verdict on each set so far, and whether it was only glanced at.
    verdicts: HashMap<Tasks, (Verdict, bool)>,
    /// The bid whose value counts as 0.
    ignored: Option<usize>,
    /// The most valuable set that got no verdict.
    undecided: f64,
}

pub(super) fn search<'p>(
    bids: &Bids<'p>,
    viable: &[usize],
    options: &Options,
    best: &mut Incumbent<'p>,
) -> Proved {
    if viable.len() > MOST_BIDS {
        return Proved::default();
    }
    let closures: Vec<Vec<usize>> =
        viable.iter().map(|bid| bids.closure(*bid, &mut Layout::new(bids).booked)).collect();
    let steps = (WORK * options.effort.max(0.01)) as usize;
    let Some(schedules) = Schedules::new(bids, closures.concat(), steps) else {
        return Proved::default();
    };
    let entrant = |(&bid, closure): (&usize, &Vec<usize>)| Entrant {
        bid,
        own: schedules.set(&bids.all[bid].tasks),
        closure: schedules.set(closure),
    };
    let mut entrants: Vec<Entrant> = viable.iter().zip(&closures).map(entrant).collect();
    entrants.sort_by(|a, b| bids.all[b.bid].value.total_cmp(&bids.all[a.bid].value));
    let verdicts = HashMap::new();
    let mut search =
        Search { bids, best, schedules, entrants, verdicts, ignored: None, undecided: 0.0 };
    let winners = search.maximise(None);
    // A tie that turns up on the way may change the winners.
    let mut priced = Vec::new();
    while let Some(winner) = search.best.winners().into_iter().find(|bid| !priced.contains(bid)) {
        if !(winners && search.maximise(Some(winner))) {
            return Proved { winners, payments: false };
        }
        priced.push(winner);
    }
    Proved { winners, payments: winners }
}

impl Search<'_, '_> {
    /// Whether the most that the bids but `ignored` are worth has been found for certain.
    fn maximise(&mut self, ignored: Option<usize>) -> bool {
        (self.ignored, self.undecided) = (ignored, 0.0);
        self.branch(0, 0, 0);
        self.undecided <= self.reached()
    }

    fn reached(&self) -> f64 {
        let reached = self.ignored.map_or(self.best.value, |bid| self.best.without[bid]);
        // The same values, added in another order, are no gain.
        reached + 1e-15 * self.best.value
    }

    fn worth(&self, counts: impl Fn(&Entrant) -> bool) -> f64 {
        let counted = self.entrants.iter().filter(|e| counts(e) && Some(e.bid) != self.ignored);
        counted.map(|entrant| self.bids.all[entrant.bid].value).sum()
    }

    /// Decides on the entrants from `next` on, given the tasks that are `taken` and `refused`.
    fn branch(&mut self, next: usize, taken: Tasks, refused: Tasks) {
        let bound = self.worth(|entrant| entrant.closure & refused == 0);
        if bound <= self.reached() {
            return;
        }
        if !self.schedules.spend(self.entrants.len()) {
            self.undecided = self.undecided.max(bound);
            return;
        }
        let Some(&Entrant { bid, own, closure }) = self.entrants.get(next) else {
            let value = self.worth(|entrant| entrant.own & taken != 0);
            if value > self.reached() && self.verdict(taken, false) == Verdict::Unknown {
                self.undecided = self.undecided.max(value);
            }
            return;
        };
        if own & taken != 0 || Some(bid) == self.ignored {
            return self.branch(next + 1, taken, refused);
        }
        if closure & refused == 0 && self.verdict(taken | closure, true) != Verdict::Late {
            self.branch(next + 1, taken | closure, refused);
        }
        self.branch(next + 1, taken, refused | own);
    }

    fn verdict(&mut self, tasks: Tasks, glances: bool) -> Verdict {
        match self.verdicts.get(&tasks) {
            Some(&(verdict, glanced)) if verdict != Verdict::Unknown || glances || !glanced => {
                verdict
            }
            _ => {
                let (verdict, layout) =
                    self.schedules.decide(tasks, if glances { GLANCE } else { usize::MAX });
                layout.into_iter().for_each(|layout| _ = self.best.consider(self.bids, layout));
                self.verdicts.insert(tasks, (verdict, glances));
                verdict
            }
        }
    }
}
