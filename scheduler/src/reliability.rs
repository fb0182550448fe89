//! Replicas for the tasks that are likeliest to fail, as in VGrADS's over-provisioning.

use std::collections::BinaryHeap;

use ecost_units::{Error, Result};

use crate::problem::{Pool, Run, Way};
use crate::report::{chance_of_failure, chance_of_loss, chance_of_success, risk};
use crate::simulator::Timeline;

const MOST_COPIES: usize = 16;
/// After this many rounds of hoping for the safest node, a replica is expected to fail as often as
/// the first copy.
const HOPEFUL_ROUNDS: usize = 24;

/// `timeline` with replicas, each where it gains most, until the chance of success is `wanted`.
pub(crate) fn replicated<'p>(timeline: Timeline<'p>, wanted: f64) -> Result<Timeline<'p>> {
    let mut replicas = vec![0; timeline.bookings.len()];
    let mut latest = timeline.clone();
    for round in 0.. {
        let chance = chance_of_success(&latest);
        if chance >= wanted {
            break;
        }
        let added = add_replicas(&latest, &mut replicas, wanted, round < HOPEFUL_ROUNDS);
        latest = added.then(|| rebuilt(&timeline, &replicas)).flatten().ok_or_else(|| {
            let has_sets = !timeline.problem.sets().is_empty();
            let sets = if has_sets { ", and tasks that start `together` get none" } else { "" };
            Error::new(
                format!("a chance of success of {wanted} is out of reach: replicas on every node that has room give {chance:.6}{sets}"),
                "ask for less, or add resources",
            )
        })?;
    }
    Ok(latest)
}

/// Raises the counts in `replicas` until they should do. Returns whether any could be raised.
fn add_replicas(
    timeline: &Timeline<'_>,
    replicas: &mut [usize],
    wanted: f64,
    hopeful: bool,
) -> bool {
    let problem = timeline.problem;
    let mut log_chance = 0.0;
    let mut gains = BinaryHeap::new();
    // For each task: the chance that all its copies fail, and that a further one would.
    let mut chances = vec![(0.0, 0.0); replicas.len()];
    // The bits of numbers that are not negative sort as the numbers do.
    let gain =
        |(all, next): (f64, f64)| ((-all * next).ln_1p() - (-all).ln_1p()).max(0.0).to_bits();
    for &task in &timeline.order {
        let all = chance_of_loss(timeline, task).min(1.0 - 1e-15);
        log_chance += (-all).ln_1p();
        let places =
            problem.ways(task).iter().flat_map(|way| problem.pools.iter().map(move |p| (way, p)));
        let risks = places.filter_map(|(way, pool)| {
            Some(risk(problem, pool, way.hosts as usize, &problem.run(way, pool)?))
        });
        let first = chance_of_failure(timeline, &timeline.bookings[task]);
        chances[task] = (all, if hopeful { risks.fold(first, f64::min) } else { first });
        let found_room = timeline.copies(task).count() == 1 + replicas[task];
        // A copy of one member of a set would have no partners.
        let is_alone = problem.set_of(task).is_empty();
        gains.extend((found_room && is_alone && all > 0.0).then(|| (gain(chances[task]), task)));
    }
    let mut added = false;
    while let Some((_, task)) = gains.pop().filter(|_| !added || log_chance < wanted.ln()) {
        if replicas[task] + 1 < MOST_COPIES {
            log_chance += f64::from_bits(gain(chances[task]));
            chances[task].0 *= chances[task].1;
            gains.push((gain(chances[task]), task));
            (replicas[task], added) = (replicas[task] + 1, true);
        }
    }
    added
}

/// The first copies on the hosts that `base` gave them, and each one's replicas on other nodes.
fn rebuilt<'p>(base: &Timeline<'p>, replicas: &[usize]) -> Option<Timeline<'p>> {
    let problem = base.problem;
    let mut timeline = Timeline::new(problem);
    for task in base.by_start() {
        let first = &base.bookings[task];
        timeline.take_up(task, 0.0);
        let as_before = |member: usize| {
            Some((base.bookings[member].way, problem.pool_of[base.bookings[member].node]))
        };
        let booking = match problem.set_of(task).is_empty() {
            true => timeline.on(first.way, first.node, &first.others),
            false => timeline.window_at(&as_before),
        };
        timeline.book(booking.or_else(|_| timeline.soonest()).ok()?);
        for _ in 0..replicas[task] {
            let taken: Vec<usize> = timeline.copies(task).flat_map(|copy| copy.hosts()).collect();
            // A replica that is sure to fail is as bad as one that doubles the makespan.
            let penalty = |way: &Way, pool: &Pool, run: &Run| {
                Some(base.makespan * risk(problem, pool, way.hosts as usize, run))
            };
            let Ok(replica) = timeline.best(&taken, penalty) else { break };
            timeline.book_replica(replica);
        }
    }
    Some(timeline)
}
