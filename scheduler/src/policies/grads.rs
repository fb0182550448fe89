//! The three heuristics of GrADS, on rank = w1·eCost + w2·dCost.

use super::Frontier;
use crate::problem::{Booking, Problem};
use crate::simulator::{Stuck, Timeline};
use crate::{Options, Policy};

/// The most steps spent on a heuristic that is asked for by name.
const MOST_WORK: f64 = 3e8;

/// A task's two best estimated completion times.
struct Bid {
    task: usize,
    best: (f64, Booking),
    second: (f64, usize),
}

/// The steps that a heuristic takes at most: every choice may make the whole wave bid again.
pub(crate) fn work(problem: &Problem<'_>) -> f64 {
    let (mut frontier, mut wave) = Frontier::new(problem);
    let mut work = 0.0;
    while !wave.is_empty() {
        let edges: usize = wave.iter().map(|task| problem.parents(*task).len()).sum();
        let ways: usize = wave.iter().map(|task| problem.ways(*task).len()).sum();
        work += ((ways + edges / 4) * problem.pool_of.len()) as f64 * (wave.len() + 1) as f64 / 2.0;
        std::mem::take(&mut wave).into_iter().for_each(|task| frontier.release(task, &mut wave));
    }
    work
}

/// How many tasks compete at a time, if all of a wave would take too long.
pub(crate) fn batch_limit(problem: &Problem<'_>) -> Option<usize> {
    (work(problem) > MOST_WORK).then(|| (2.0 * MOST_WORK / problem.pass_work()).max(1.0) as usize)
}

/// `pick` is min-min, max-min or sufferage.
pub(crate) fn grads<'p>(
    problem: &'p Problem<'p>,
    pick: Policy,
    options: &Options,
) -> Result<Timeline<'p>, Stuck> {
    let mut timeline = Timeline::new(problem);
    let (mut frontier, mut wave) = Frontier::new(problem);
    let batch = batch_limit(problem).unwrap_or(usize::MAX);
    while !wave.is_empty() {
        let mut tasks = std::mem::take(&mut wave);
        tasks.chunks(batch).try_for_each(|tasks| map(&mut timeline, tasks, pick, options))?;
        // A set has its places once its leader has, so the others need no wave of their own.
        while let Some(task) = tasks.pop() {
            let first = wave.len();
            frontier.release(task, &mut wave);
            tasks.extend(wave.extract_if(first.., |child| timeline.is_booked(*child)));
        }
        wave.sort_unstable();
    }
    Ok(timeline)
}

/// Maps tasks that do not depend on each other.
fn map(
    timeline: &mut Timeline<'_>,
    tasks: &[usize],
    pick: Policy,
    options: &Options,
) -> Result<(), Stuck> {
    let bids = tasks.iter().map(|task| bid(timeline, *task, options));
    let mut bids: Vec<Bid> = bids.collect::<Result<_, _>>()?;
    let key = |bid: &Bid| match pick {
        // The task that can complete first,
        Policy::MinMin => bid.best.0,
        // the one whose best completion is last,
        Policy::MaxMin => -bid.best.0,
        // or the one that loses most without its best resource.
        _ => bid.best.0 - bid.second.0,
    };
    while let Some(next) = (0..bids.len()).min_by(|a, b| key(&bids[*a]).total_cmp(&key(&bids[*b])))
    {
        let Bid { task, best: (_, place), .. } = bids.remove(next);
        timeline.take_up(task, 0.0);
        // A bid is for the task alone, so for a set it only decides the turn.
        let is_alone = timeline.problem.set_of(task).is_empty();
        let placed = is_alone.then(|| timeline.on(place.way, place.node, &place.others).ok());
        let booking = placed.flatten().map_or_else(|| timeline.soonest(), Ok)?;
        let partners = booking.partners.iter().flat_map(|(_, partner)| partner.hosts());
        let taken: Vec<usize> = booking.hosts().chain(partners).collect();
        timeline.book(booking);
        for other in &mut bids {
            let wanted = |node| other.second.1 == node || other.best.1.hosts().any(|n| n == node);
            if taken.iter().copied().any(wanted) {
                *other = bid(timeline, other.task, options)?;
            }
        }
    }
    Ok(())
}

/// The estimated completion time is the rank plus the time at which the node is available.
fn bid(timeline: &Timeline<'_>, task: usize, options: &Options) -> Result<Bid, Stuck> {
    let (problem, never) = (timeline.problem, f64::INFINITY);
    let parents = || problem.parents(task).iter().map(|edge| (edge, &timeline.bookings[edge.task]));
    let available =
        parents().map(|(edge, parent)| if edge.streamed { parent.start } else { parent.end });
    let available = available.fold(problem.arrival(task), f64::max);
    let mut bid = Bid { task, best: (never, Booking::default()), second: (never, 0) };
    let mut offer = |place: Booking| {
        let executing = place.start + options.w1 * place.run.seconds;
        if executing >= bid.second.0 {
            return;
        }
        let moves = parents().map(|(e, p)| problem.transfer(p.node, place.node, e.bytes.0 as f64));
        let completion = executing + options.w2 * moves.sum::<f64>();
        if completion < bid.best.0 {
            bid.second = (bid.best.0, bid.best.1.node);
            bid.best = (completion, place);
        } else if completion < bid.second.0 {
            bid.second = (completion, place.node);
        }
    };
    for (index, way) in problem.ways(task).iter().enumerate() {
        for pool in &problem.pools {
            let Some(run) = problem.run(way, pool) else { continue };
            let ready = available + run.wait;
            if way.hosts > 1 {
                let gang = timeline.gang(pool, way.hosts, &run, ready, &[]);
                gang.into_iter().for_each(|gang| offer(Booking { way: index, ..gang }));
                continue;
            }
            for node in pool.nodes.clone() {
                let start = timeline.earliest(node, ready, &run);
                offer(Booking { way: index, node, start, run, ..Booking::default() });
            }
        }
    }
    if bid.best.0 < never { Ok(bid) } else { Err(Stuck(task)) }
}
