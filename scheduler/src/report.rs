//! From a timeline to a plan, with its price, idle time, lateness and chance of success.

use ecost_units::{Bytes, Result, Seconds};
use ecost_workflow::Resources;

use crate::costs::ASSUMED_SECONDS;
use crate::plan::{GroupOutcome, Money, Placement, Plan};
use crate::problem::{Booking, Pool, Problem, Run};
use crate::rent;
use crate::simulator::Timeline;

pub(crate) fn plan(timeline: &Timeline<'_>, policy: &str, lower_bound: f64) -> Plan {
    let problem = timeline.problem;
    let of_task = |&task: &usize| {
        timeline.copies(task).zip(0..).map(move |(copy, replica)| (task, replica, copy))
    };
    let mut copies: Vec<_> = timeline.order.iter().flat_map(of_task).collect();
    copies.sort_by(|a, b| a.2.start.total_cmp(&b.2.start));
    let tasks = copies.iter().map(|&(task, replica, copy)| {
        let after = last_parent(timeline, task, copy)
            .map(|parent| problem.workflow.tasks[parent].id.clone());
        Placement { replica, after, ..placement(problem, task, copy) }
    });
    let resources = &problem.resources.resources;
    let can_fail = resources.iter().any(|resource| resource.failure_rate.is_some());
    Plan {
        policy: policy.to_owned(),
        makespan: timeline.makespan,
        lower_bound,
        idle: idle(timeline),
        cost: has_prices(problem).then(|| money(timeline)),
        reliability: can_fail.then(|| chance_of_success(timeline)),
        warnings: warnings(timeline),
        groups: groups(timeline),
        instances: rent::instances(timeline),
        critical_path: timeline.critical_path(&copies),
        tasks: tasks.collect(),
        ..Plan::default()
    }
}

pub(crate) fn placement(problem: &Problem<'_>, index: usize, booking: &Booking) -> Placement {
    let (task, way) = (&problem.workflow.tasks[index], &problem.ways(index)[booking.way]);
    let pool = &problem.pools[problem.pool_of[booking.node]];
    Placement {
        id: task.id.clone(),
        resource: problem.resources.resources[pool.resource].name.clone(),
        start: booking.start,
        end: booking.end,
        hosts: booking.hosts().map(|node| (node - pool.origin) as u32).collect(),
        cores: way.cores.min(pool.cores.unwrap_or(u32::MAX)),
        memory: Some(Bytes(booking.run.memory)).filter(|memory| memory.0 > 0),
        gpus: Some(booking.run.gpus).filter(|gpus| *gpus > 0),
        disk: Some(Bytes(booking.run.disk)).filter(|disk| disk.0 > 0),
        replica: 0,
        variant: way.variant.map(|variant| task.variants[variant].name.clone()),
        slot: pool.slot,
        wait: Some(booking.run.wait).filter(|wait| *wait > 0.0),
        after: None,
        predicted: way.predicted(pool).copied(),
        time_limit: None,
    }
}

/// The parent whose data reaches `copy` last.
fn last_parent(timeline: &Timeline<'_>, task: usize, copy: &Booking) -> Option<usize> {
    let arrivals = timeline.problem.inputs(task).map(|edge| {
        let parent = &timeline.bookings[edge.task];
        let transfer = timeline.problem.transfer(parent.node, copy.node, edge.bytes.0 as f64);
        (parent.end + transfer, edge.task)
    });
    arrivals.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, parent)| parent)
}

pub(crate) fn has_prices(problem: &Problem<'_>) -> bool {
    problem.resources.waiting.is_some() || problem.pools.iter().any(|p| p.rate + p.fee > 0.0)
}

/// The node-seconds of `run` on `hosts` nodes. A part of a node counts by its cores.
pub(crate) fn node_seconds(pool: &Pool, hosts: usize, run: &Run) -> f64 {
    run.seconds * hosts as f64 * f64::from(run.cores) / f64::from(pool.lanes())
}

/// The price of `cores` of each node of the resource `name`, for `node_seconds` in all.
pub fn price_of_use(prices: &Resources, name: &str, cores: u32, node_seconds: f64) -> Result<f64> {
    let resource = &prices.resources[prices.find(name)?];
    let share = resource.cores.map_or(1.0, |all| f64::from(cores) / f64::from(all));
    Ok(resource.price.unwrap_or(0.0) * share * node_seconds / 3600.0)
}

pub(crate) fn money(timeline: &Timeline<'_>) -> Money {
    let problem = timeline.problem;
    let mut paid = vec![false; problem.pools.len()];
    let mut computing = rent::rentals(timeline).iter().fold(0.0, |sum, one| sum + one.price());
    for copy in timeline.all_copies().filter(|copy| timeline.pool(copy.node).billing.is_none()) {
        let pool = timeline.pool(copy.node);
        computing += pool.rate * node_seconds(pool, 1 + copy.others.len(), &copy.run);
        if !std::mem::replace(&mut paid[problem.pool_of[copy.node]], true) {
            computing += pool.fee;
        }
    }
    priced(problem, computing, timeline.makespan)
}

/// `computing` together with the price of waiting for `seconds`.
pub(crate) fn priced(problem: &Problem<'_>, computing: f64, seconds: f64) -> Money {
    let waiting = problem.resources.waiting.map_or(0.0, |w| w.price_of(seconds));
    // Rounding keeps a price of 768 from printing as 767.9999999999999.
    let [computing, waiting] = [computing, waiting].map(|price| (price * 1e9).round() / 1e9);
    Money { total: computing + waiting, computing, waiting }
}

fn idle(timeline: &Timeline<'_>) -> f64 {
    let open =
        |(node, from)| f64::max(timeline.makespan.min(timeline.pool(node).closes) - from, 0.0);
    let offered = timeline.problem.free_from.iter().copied().enumerate().map(open);
    let used =
        |copy: &Booking| node_seconds(timeline.pool(copy.node), 1 + copy.others.len(), &copy.run);
    (offered.sum::<f64>() - timeline.all_copies().map(used).sum::<f64>()).max(0.0)
}

/// The chance that one of `hosts` nodes of `pool` fails during `run`.
pub(crate) fn risk(problem: &Problem<'_>, pool: &Pool, hosts: usize, run: &Run) -> f64 {
    let rate = problem.resources.resources[pool.resource].failure_rate.unwrap_or(0.0);
    let expected_failures = rate * hosts as f64 * run.seconds / 3600.0;
    -(-expected_failures).exp_m1()
}

/// The chance that a node of `copy` fails while it runs.
pub(crate) fn chance_of_failure(timeline: &Timeline<'_>, copy: &Booking) -> f64 {
    risk(timeline.problem, timeline.pool(copy.node), 1 + copy.others.len(), &copy.run)
}

/// The chance that every copy of `task` fails.
pub(crate) fn chance_of_loss(timeline: &Timeline<'_>, task: usize) -> f64 {
    timeline.copies(task).map(|copy| chance_of_failure(timeline, copy)).product()
}

/// The chance that each task has a copy that does not fail.
pub(crate) fn chance_of_success(timeline: &Timeline<'_>) -> f64 {
    timeline.order.iter().map(|task| 1.0 - chance_of_loss(timeline, *task)).product()
}

pub(crate) fn groups(timeline: &Timeline<'_>) -> Vec<GroupOutcome> {
    let workflow = timeline.problem.workflow;
    let mut spans = vec![(f64::INFINITY, 0.0f64); workflow.groups.len()];
    for &task in &timeline.order {
        let Some(span) = spans.get_mut(workflow.tasks[task].group) else { continue };
        timeline
            .copies(task)
            .for_each(|copy| *span = (span.0.min(copy.start), span.1.max(copy.end)));
    }
    let used = workflow.groups.iter().zip(spans).filter(|(_, span)| span.0.is_finite());
    let outcomes = used.map(|(group, (start, end))| {
        let deadline = group.deadline.map(|deadline| deadline.0);
        let late = lateness(end, deadline);
        GroupOutcome {
            name: group.name.clone(),
            start,
            end,
            deadline,
            late,
            ..GroupOutcome::default()
        }
    });
    let outcomes: Vec<_> = outcomes.collect();
    let says_nothing = matches!(outcomes[..], [GroupOutcome { deadline: None, .. }]);
    if says_nothing { Vec::new() } else { outcomes }
}

/// The last end that meets `deadline`. Times that add up to it exactly may round to a little more.
pub(crate) fn latest_in_time(deadline: f64) -> f64 {
    deadline * (1.0 + 1e-13)
}

pub(crate) fn lateness(end: f64, deadline: Option<f64>) -> f64 {
    deadline
        .filter(|deadline| end > latest_in_time(*deadline))
        .map_or(0.0, |deadline| end - deadline)
}

fn warnings(timeline: &Timeline<'_>) -> Vec<String> {
    let (problem, tasks) = (timeline.problem, &timeline.problem.workflow.tasks);
    let others = |count: usize| match count {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    let mut guessed = timeline.order.iter().filter(|task| !problem.is_timed(**task));
    let guess = guessed.next().map(|first| {
        let (id, others) = (&tasks[*first].id, others(guessed.count()));
        format!(
            "no time is known for task `{id}`{others}; the plan assumes {ASSUMED_SECONDS} s each"
        )
    });
    let timed = timeline.order.iter().filter(|task| problem.is_timed(**task));
    let mut cut_short = timed.filter_map(|&task| {
        let (seconds, limit) = (timeline.bookings[task].run.seconds, tasks[task].time_limit?);
        (seconds > limit.0 && tasks[task].checkpoint.is_none()).then_some((
            &tasks[task].id,
            Seconds(seconds),
            limit,
        ))
    });
    let overrun = cut_short.next().map(|(id, seconds, limit)| {
        format!(
            "task `{id}`{} may be stopped unfinished: it is planned to take {seconds}, and its \
             `time_limit` is {limit}; raise the limit",
            others(cut_short.count())
        )
    });
    guess.into_iter().chain(overrun).chain(problem.lone_member()).collect()
}
