//! Why a task went where it did.

use std::collections::HashMap;

use ecost_units::{Error, Result, Seconds};
use serde::Serialize;

use crate::plan::{Money, Placement, Plan};
use crate::problem::{Booking, Pool};
use crate::report::{self, node_seconds};
use crate::simulator::Timeline;
use crate::{Problem, check};

/// A task's place, beside the others that it could have had.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// Where the plan puts it.
    pub placement: Placement,
    /// Why there, and why then, in sentences.
    pub reasons: Vec<String>,
    /// Each variant and width on each resource where it fits, by end. They assume the tasks that
    /// start before it, and none of those that start later.
    pub alternatives: Vec<Alternative>,
    /// For each resource where it does not fit, the name and the requirement that fails.
    pub refusals: Vec<(String, String)>,
}

/// One place for a task. Times are seconds.
#[derive(Clone, Debug, Serialize)]
pub struct Alternative {
    /// The resource's name, and the slot's number if it has slots.
    pub resource: String,
    /// The variant, if the task has any.
    pub variant: Option<String>,
    /// The number of hosts.
    pub hosts: u32,
    /// Whether this is the plan's choice.
    pub chosen: bool,
    /// GrADS's eCost: the run time.
    pub seconds: f64,
    /// GrADS's dCost: the sum of the parents' transfers.
    pub transfers: f64,
    /// The time in the queue.
    pub wait: f64,
    /// When it would start.
    pub start: f64,
    /// When it would end.
    pub end: f64,
    /// Its node-hours, the fee of a slot that nothing else uses, and the waiting until it ends.
    pub cost: Option<Money>,
}

/// Explains the first copy of the task with this `id` in a plan for `problem`.
pub fn explain(problem: &Problem<'_>, plan: &Plan, id: &str) -> Result<Explanation> {
    let on_grid =
        plan.grid.as_ref().map(|grid| crate::grid::confined(problem, grid)).transpose()?.flatten();
    let problem = on_grid.as_ref().unwrap_or(problem);
    check(problem, plan)?;
    let task = problem.workflow.find(id)?;
    let position =
        plan.tasks.iter().position(|placement| placement.id == id && placement.replica == 0);
    let position =
        position.ok_or_else(|| Error::new(format!("`{id}` has started"), "name another task"))?;
    let (mut timeline, chosen) = replayed(problem, plan, position, task);
    let holdup = slowest_partner(&mut timeline, &chosen);
    timeline.take_up(task, 0.0);
    let chosen_pool = problem.pool_of[chosen.node];
    let (mut alternatives, mut refusals) = (Vec::new(), Vec::new());
    for (index, pool) in problem.pools.iter().enumerate() {
        let offered = alternatives.len();
        for way in 0..problem.ways(task).len() {
            let is_chosen = (way, index) == (chosen.way, chosen_pool);
            let booking = match (is_chosen, chosen.partners.is_empty()) {
                (true, _) => Ok(chosen.clone()),
                (false, true) => timeline.within(way, pool),
                (false, false) => timeline.window_at(&|it| (it == task).then_some((way, index))),
            };
            alternatives.extend(booking.map(|b| alternative(&timeline, plan, task, &b, is_chosen)));
        }
        if alternatives.len() == offered {
            let misfits = Some(problem.misfits(task, pool)).filter(|misfits| !misfits.is_empty());
            let beside = if chosen.partners.is_empty() { "" } else { " for it and its partners" };
            let reason = misfits.unwrap_or(format!("has no room left in time{beside}"));
            refusals.push((problem.pool_name(pool), reason));
        }
    }
    alternatives.sort_by(|a, b| a.end.total_cmp(&b.end).then(b.chosen.cmp(&a.chosen)));
    let placement = plan.tasks[position].clone();
    let then = why_then(&timeline, task, &chosen, &placement, holdup);
    let mut reasons = vec![why_there(&alternatives, plan), then];
    reasons.extend(with_whom(problem, task, &chosen));
    Ok(Explanation { placement, reasons, alternatives, refusals })
}

/// The timeline of the placements before that of `task`, which is at `position`, and its booking.
/// Its partners are in that booking, and not in the timeline.
fn replayed<'p>(
    problem: &'p Problem<'p>,
    plan: &Plan,
    position: usize,
    task: usize,
) -> (Timeline<'p>, Booking) {
    let tasks: HashMap<&String, usize> =
        problem.workflow.tasks.iter().map(|task| &task.id).zip(0..).collect();
    let name = |pool: &Pool| &problem.resources.resources[pool.resource].name;
    let pools: HashMap<_, _> =
        problem.pools.iter().map(|pool| ((name(pool), pool.slot), pool)).collect();
    let (mut timeline, mut own, mut partners) = (Timeline::new(problem), None, Vec::new());
    for (number, placement) in plan.tasks.iter().enumerate() {
        let (index, pool) = (tasks[&placement.id], pools[&(&placement.resource, placement.slot)]);
        if number > position && !problem.are_partners(index, task) {
            continue;
        }
        let (ways, variants) = (problem.ways(index), &problem.workflow.tasks[index].variants);
        let way = ways.iter().position(|way| {
            let variant = way.variant.map(|variant| &variants[variant].name);
            way.hosts as usize == placement.hosts.len() && variant == placement.variant.as_ref()
        });
        let way = way.unwrap_or(0);
        let mut others: Vec<usize> =
            placement.hosts.iter().map(|host| pool.origin + *host as usize).collect();
        let (node, run) = (others.remove(0), problem.run(&ways[way], pool).unwrap_or_default());
        let (start, end) = (placement.start, placement.end);
        let booking = Booking { way, node, others, start, end, run, partners: Vec::new() };
        if index == task {
            own = Some(booking);
        } else if problem.are_partners(index, task) {
            partners.push((index, booking));
        } else {
            timeline.take_up(index, 0.0);
            match placement.replica {
                0 => timeline.book(booking),
                _ => timeline.book_replica(booking),
            }
        }
    }
    (timeline, Booking { partners, ..own.unwrap_or_default() })
}

/// When the present task could start in the pool of `booking` if it had no partners.
fn start_alone(timeline: &Timeline<'_>, booking: &Booking) -> f64 {
    let Booking { node, others, run, start, .. } = booking;
    let (pool, hosts) = (timeline.pool(*node), 1 + others.len() as u32);
    let alone = timeline.gang(pool, hosts, run, timeline.ready(*node, run), &[]);
    alone.map_or(*start, |alone| alone.start.min(*start))
}

/// The partner that by itself would start last, and when.
fn slowest_partner(timeline: &mut Timeline<'_>, chosen: &Booking) -> Option<(usize, f64)> {
    let starts = chosen.partners.iter().map(|(partner, booking)| {
        timeline.take_up(*partner, 0.0);
        (*partner, start_alone(timeline, booking))
    });
    starts.max_by(|a, b| a.1.total_cmp(&b.1))
}

fn with_whom(problem: &Problem<'_>, task: usize, chosen: &Booking) -> Option<String> {
    let tasks = &problem.workflow.tasks;
    let (name, (first, _)) = (tasks[task].together.as_ref()?, chosen.partners.first()?);
    let others = match chosen.partners.len() - 1 {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    let held = chosen.end - (chosen.start + chosen.run.seconds);
    let held = match held > chosen.end * 1e-9 {
        true => format!(", and runs {} longer for a partner's stream", Seconds(held)),
        false => String::new(),
    };
    Some(format!("It starts together with `{}`{others}, as `{name}`{held}.", tasks[*first].id))
}

fn alternative(
    timeline: &Timeline<'_>,
    plan: &Plan,
    task: usize,
    booking: &Booking,
    chosen: bool,
) -> Alternative {
    let (problem, pool) = (timeline.problem, timeline.pool(booking.node));
    let placed = report::placement(problem, task, booking);
    let transfers = problem.inputs(task).map(|edge| {
        problem.transfer(timeline.bookings[edge.task].node, booking.node, edge.bytes.0 as f64)
    });
    let shares = |other: &Placement| {
        other.id != placed.id && (&other.resource, other.slot) == (&placed.resource, placed.slot)
    };
    let fee = if pool.fee > 0.0 && !plan.tasks.iter().any(shares) { pool.fee } else { 0.0 };
    let computing = fee + pool.rate * node_seconds(pool, placed.hosts.len(), &booking.run);
    Alternative {
        resource: problem.pool_name(pool),
        hosts: placed.hosts.len() as u32,
        variant: placed.variant,
        chosen,
        seconds: booking.run.seconds,
        transfers: transfers.fold(0.0, |sum, seconds| sum + seconds),
        wait: booking.run.wait,
        start: booking.start,
        end: booking.end,
        cost: report::has_prices(problem).then(|| report::priced(problem, computing, booking.end)),
    }
}

fn why_there(alternatives: &[Alternative], plan: &Plan) -> String {
    let price = |alternative: &Alternative| alternative.cost.map_or(0.0, |cost| cost.total);
    let ([first, _, ..], Some(chosen)) = (alternatives, alternatives.iter().find(|a| a.chosen))
    else {
        return "It fits nowhere else.".to_owned();
    };
    let cheapest = chosen.cost.is_some() && alternatives.iter().all(|a| price(chosen) <= price(a));
    match (first.chosen, cheapest) {
        (true, true) => "It ends first there, and costs least.".to_owned(),
        (true, false) => "It ends first there.".to_owned(),
        (false, true) => "It costs least there.".to_owned(),
        (false, false) => format!(
            "Alone it would end {} sooner on {}; `{}` chose with the other tasks in view.",
            Seconds(chosen.end - first.end),
            first.resource,
            plan.policy
        ),
    }
}

fn why_then(
    timeline: &Timeline<'_>,
    task: usize,
    chosen: &Booking,
    placement: &Placement,
    slowest_partner: Option<(usize, f64)>,
) -> String {
    let (ready, wait) = (timeline.ready(chosen.node, &chosen.run), chosen.run.wait);
    let arrival = timeline.problem.arrival(task);
    let cause = match &placement.after {
        Some(parent) if ready - wait > arrival => format!("when it has the data of `{parent}`"),
        _ if arrival > 0.0 => "when its workflow arrives".to_owned(),
        _ => "at the outset".to_owned(),
    };
    let mut clauses = vec![format!("It is ready at {}, {cause}", Seconds((ready - wait).max(0.0)))];
    if wait > 0.0 {
        clauses.push(format!("{} in the queue", Seconds(wait)));
    }
    let is_later = |a: f64, b: f64| a > b * (1.0 + 1e-9);
    let alone = slowest_partner.map_or(chosen.start, |_| start_alone(timeline, chosen));
    if is_later(alone, ready) {
        clauses.push(format!("{} for its turn on the hosts", Seconds(alone - ready)));
    }
    if let Some((partner, start)) = slowest_partner.filter(|_| is_later(chosen.start, alone)) {
        let whom = match is_later(chosen.start, start) {
            true => "room for all its partners".to_owned(),
            false => format!("its partner `{}`", timeline.problem.workflow.tasks[partner].id),
        };
        clauses.push(format!("{} for {whom}", Seconds(chosen.start - alone)));
    }
    clauses.join(", then waits ") + "."
}
