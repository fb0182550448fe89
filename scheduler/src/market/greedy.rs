//! The auction's heuristic, for any resources and any number of bids.

use rand::Rng;
use rand::seq::IndexedRandom;

use super::bids::Bids;
use super::layout::{Incumbent, Layout};
use crate::{Options, search};

/// The steps that the local search may take at effort 1, and as many for the payments.
const WORK: f64 = 8e6;
/// The shares of the bids, by value for their work, that first attempts prefer.
const SHARES: [f64; 8] = [1.0, 0.85, 0.7, 0.55, 0.4, 0.3, 0.2, 0.1];

/// The preferred bids are admitted in the order of their keys, and then the others where they fit.
#[derive(Clone)]
struct Priorities {
    is_preferred: Vec<bool>,
    keys: Vec<f64>,
}

impl Priorities {
    /// Each key is the deadline, less `lead` times the bid's own length.
    fn new(bids: &Bids<'_>, preferred: &[usize], lead: f64) -> Self {
        let mut is_preferred = vec![false; bids.all.len()];
        preferred.iter().for_each(|bid| is_preferred[*bid] = true);
        let keys =
            bids.all.iter().map(|bid| bid.deadline - lead * (bid.earliest_end - bid.arrival));
        Self { is_preferred, keys: keys.collect() }
    }

    /// Lays out `entrants`, which stand by falling value for their work.
    fn layout<'p>(&self, bids: &Bids<'p>, entrants: &[usize]) -> Layout<'p> {
        let (mut first, others): (Vec<_>, Vec<_>) =
            entrants.iter().partition(|bid| self.is_preferred[**bid]);
        first.sort_by(|a: &usize, b: &usize| self.keys[*a].total_cmp(&self.keys[*b]));
        let mut layout = Layout::new(bids);
        first.into_iter().chain(others).for_each(|bid| _ = layout.admit(bids, bid));
        layout
    }
}

/// Value for work.
fn rate(bids: &Bids<'_>, bid: usize) -> f64 {
    bids.all[bid].value / bids.all[bid].work.max(f64::MIN_POSITIVE)
}

fn by_rate(bids: &Bids<'_>, viable: &[usize]) -> Vec<usize> {
    let mut order = viable.to_vec();
    order.sort_by(|a, b| rate(bids, *b).total_cmp(&rate(bids, *a)));
    order
}

/// How many layouts the budget buys.
fn passes(bids: &Bids<'_>, options: &Options) -> usize {
    let (problem, marks) =
        (bids.problem, bids.all.iter().filter(|bid| bid.tasks.len() > 1).count());
    let each =
        problem.pass_work() + (60 * problem.open.len() + 10 * marks * problem.pool_of.len()) as f64;
    (options.effort * WORK / each) as usize
}

/// Shows `best` some layouts. The `favourites` win if all nodes are taken for one machine.
pub(super) fn search<'p>(
    bids: &Bids<'p>,
    viable: &[usize],
    favourites: &[usize],
    options: &Options,
    best: &mut Incumbent<'p>,
) {
    let (entrants, random) = (by_rate(bids, viable), &mut search::random(options, 0));
    let shares = SHARES.map(|share| &entrants[..(share * entrants.len() as f64) as usize]);
    let starts = [favourites].into_iter().chain(shares);
    let mut starts = starts.flat_map(|preferred| [0.0, 1.0].map(|lead| (preferred, lead)));
    let (mut current, mut reached) = (Priorities::new(bids, &[], 0.0), 0.0);
    for _ in 0..passes(bids, options).min(20 * entrants.len().pow(2)).max(4) {
        if entrants.iter().all(|bid| best.layout.admitted[*bid]) {
            return;
        }
        let next = starts.next().map(|(preferred, lead)| Priorities::new(bids, preferred, lead));
        let next = next.unwrap_or_else(|| {
            let mut next = current.clone();
            for &bid in entrants.choose_multiple(random, 2) {
                let described = &bids.all[bid];
                next.is_preferred[bid] ^= random.random_bool(0.7);
                let lead = random.random_range(-1.0..2.0);
                next.keys[bid] =
                    described.deadline - lead * (described.earliest_end - described.arrival);
            }
            next
        });
        let value = best.consider(bids, next.layout(bids, &entrants));
        if value >= reached {
            (current, reached) = (next, value);
        }
    }
}

/// Estimates what the others are worth without each winner: by a layout without it if the budget
/// buys one for each, and otherwise by selling its work to the best loser that could use that time.
pub(super) fn estimate_payments<'p>(
    bids: &Bids<'p>,
    viable: &[usize],
    options: &Options,
    best: &mut Incumbent<'p>,
) {
    let (mut entrants, winners) = (by_rate(bids, viable), best.winners());
    if winners.len() <= passes(bids, options) {
        let mut priorities = Priorities::new(bids, &winners, 0.0);
        let start = |task: &usize| best.layout.timeline.bookings[*task].start;
        for &winner in &winners {
            priorities.keys[winner] =
                bids.all[winner].tasks.iter().map(start).fold(f64::INFINITY, f64::min);
        }
        for winner in winners {
            let others: Vec<usize> =
                entrants.iter().copied().filter(|bid| *bid != winner).collect();
            best.consider(bids, priorities.layout(bids, &others));
        }
        return;
    }
    entrants.retain(|bid| !best.layout.admitted[*bid]);
    for winner in winners {
        let own = &bids.all[winner];
        let bookings = || own.tasks.iter().map(|task| &best.layout.timeline.bookings[*task]);
        let (start, end) = bookings()
            .fold((f64::INFINITY, 0.0f64), |(start, end), b| (start.min(b.start), end.max(b.end)));
        let could_use =
            |bid: &&usize| bids.all[**bid].arrival < end && start < bids.all[**bid].deadline;
        let price = entrants.iter().find(could_use).map_or(0.0, |bid| rate(bids, *bid) * own.work);
        best.without[winner] =
            best.without[winner].max(best.value - own.value + price.min(own.value));
    }
}
