//! The auction of reservations: the winners, and what each costs the others.

use super::bids::{Bid, Bids, NOT_VIABLE};
use super::knapsack::{self, Job};
use super::layout::{Incumbent, Layout};
use super::{Award, exhaustive, greedy};
use crate::Options;
use crate::plan::Auction;
use crate::problem::{Pool, Run};

/// The share of the effort that goes to the bound, where that is not the solution too.
const EFFORT_FOR_A_BOUND: f64 = 0.1;

pub(super) fn hold<'p>(bids: &Bids<'p>, options: &Options) -> Award<'p> {
    let (viable, mut best) = (bids.viable(), Incumbent::new(bids));
    let (upper_bound, exact) = on_one_machine(bids, &viable, options, &mut best)
        .unwrap_or_else(|| in_general(bids, &viable, options, &mut best));
    // A bid that is worth nothing may still have room.
    let mut fuller = best.layout.clone();
    viable.iter().for_each(|bid| _ = fuller.admit(bids, *bid));
    best.consider(bids, fuller);
    let (value, mut payments) = (best.value, vec![0.0; bids.all.len()]);
    for winner in best.winners() {
        let own = bids.all[winner].value;
        let price = best.without[winner] - (value - own);
        // Rounding keeps a price of 120 from printing as 119.99999999999997.
        let rounded = if value < 1.0 { price } else { (price * 1e9).round() / 1e9 };
        payments[winner] = if rounded > 0.0 { rounded.min(own) } else { 0.0 };
    }
    let upper_bound =
        if exact || upper_bound <= value * (1.0 + 1e-11) { value } else { upper_bound };
    let gap = if upper_bound > 0.0 { 1.0 - value / upper_bound } else { 0.0 };
    let reason = |bid: &Bid| match (bid.is_viable, exact) {
        (false, _) => NOT_VIABLE,
        (true, true) => "it cannot end in time beside the winners",
        (true, false) => "no way was found for it to end in time beside the winners",
    };
    let reasons = bids.all.iter().map(|bid| reason(bid).to_owned()).collect();
    let auction = Some(Auction { value, upper_bound, gap, exact });
    Award { layout: best.layout, payments, reasons, auction }
}

/// The upper bound, and whether all is exact, if the dynamic program applies.
fn on_one_machine<'p>(
    bids: &Bids<'p>,
    viable: &[usize],
    options: &Options,
    best: &mut Incumbent<'p>,
) -> Option<(f64, bool)> {
    let (entrants, jobs): (Vec<usize>, Vec<Job>) = serial_jobs(bids, viable)?
        .into_iter()
        .filter(|(_, job)| job.seconds <= job.deadline)
        .unzip();
    let solution = knapsack::solve(&jobs, options.effort.max(1.0));
    let mut layout = Layout::new(bids);
    solution.winners.iter().all(|job| layout.admit(bids, entrants[*job])).then_some(())?;
    best.consider(bids, layout);
    for (bid, without) in entrants.into_iter().zip(solution.without) {
        best.without[bid] = best.without[bid].max(without);
    }
    Some((solution.upper_bound, solution.exact))
}

/// The bids as jobs, if one node runs their tasks one at a time, all may start at the same moment,
/// and none needs a task that is not its own.
fn serial_jobs(bids: &Bids<'_>, viable: &[usize]) -> Option<Vec<(usize, Job)>> {
    let problem = bids.problem;
    let mut alive = problem.free_from.iter().enumerate().filter(|(_, from)| from.is_finite());
    let (node, opens) =
        alive.next().filter(|_| alive.next().is_none() && problem.started.is_empty())?;
    let (pool, mut release) = (&problem.pools[problem.pool_of[node]], None);
    // For each of cores, memory, GPUs and disk: whether every task takes over half.
    let mut crowds = [true; 4];
    for (&index, bid) in viable.iter().map(|index| (index, &bids.all[*index])) {
        for &task in &bid.tasks {
            let described = &problem.workflow.tasks[task];
            let is_own =
                described.parents.iter().all(|edge| bids.of_task[edge.task] == Some(index));
            (is_own && described.together.is_none() && bids.deadline[task] == bid.deadline)
                .then_some(())?;
            for run in problem.ways(task).iter().filter_map(|way| problem.run(way, pool)) {
                let ready = opens.max(problem.arrival(task) + run.wait);
                let pauses = run.wait > 0.0 && !described.parents.is_empty();
                (*release.get_or_insert(ready) == ready && !pauses).then_some(())?;
                let takes = over_half(&run, pool);
                crowds = std::array::from_fn(|kind| crowds[kind] && takes[kind]);
            }
        }
    }
    let job = |&index: &usize| {
        let Bid { ref tasks, deadline, value, .. } = bids.all[index];
        let seconds = tasks.iter().map(|task| problem.stats[*task].shortest).sum();
        (
            index,
            Job { seconds, deadline: deadline.min(pool.closes) - release.unwrap_or(0.0), value },
        )
    };
    crowds.contains(&true).then(|| viable.iter().map(job).collect())
}

fn over_half(run: &Run, pool: &Pool) -> [bool; 4] {
    let Run { cores, memory, gpus, disk, .. } = *run;
    [cores > pool.lanes() / 2, memory > pool.memory / 2, gpus > pool.gpus / 2, disk > pool.disk / 2]
}

/// The upper bound, and whether all is exact.
fn in_general<'p>(
    bids: &Bids<'p>,
    viable: &[usize],
    options: &Options,
    best: &mut Incumbent<'p>,
) -> (f64, bool) {
    let relaxed =
        knapsack::solve(&bids.relaxed(viable), EFFORT_FOR_A_BOUND * options.effort.max(1.0));
    let favourites: Vec<usize> = relaxed.winners.iter().map(|job| viable[*job]).collect();
    greedy::search(bids, viable, &favourites, options, best);
    if viable.iter().all(|bid| best.layout.admitted[*bid]) {
        return (best.value, true);
    }
    let proved = exhaustive::search(bids, viable, options, best);
    let upper_bound = if proved.winners { best.value } else { relaxed.upper_bound };
    if !proved.payments {
        greedy::estimate_payments(bids, viable, options, best);
    }
    (upper_bound, proved.payments)
}
