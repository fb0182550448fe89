//! Policies that go by bids: they admit some groups, leave out the rest, and set payments.

mod admission;
mod auction;
mod bids;
mod exhaustive;
mod greedy;
mod knapsack;
mod layout;
mod queue;
mod standing;
mod time_limits;

use std::collections::HashMap;

use ecost_units::{Error, Result};

use crate::plan::{Auction, GroupOutcome, Plan};
use crate::planner::{finished, no_room};
use crate::simulator::{Stuck, Timeline};
use crate::{Options, Policy, Problem};
pub use admission::admitted_tasks;
use bids::Bids;
use layout::Layout;

/// What a mechanism decides.
struct Award<'p> {
    layout: Layout<'p>,
    /// By bid.
    payments: Vec<f64>,
    /// By bid: why it is left out, if it is.
    reasons: Vec<String>,
    auction: Option<Auction>,
}

/// The checked plan of `auction` or `externality`.
pub(crate) fn plan(problem: &Problem<'_>, options: &Options) -> Result<Plan> {
    if let Some(award) = options.standing.as_deref().filter(|plan| plan.is_award()) {
        let timeline = standing::followed(problem, award).map_err(|s| no_room(problem, s))?;
        return finished(timeline.into(), &Options { reliability: None, ..options.clone() });
    }
    let bids = Bids::new(problem, options.policy)?;
    if options.reliability.is_some() && !bids.all.is_empty() {
        let cause = "replicas would take time that the groups have bid for";
        return Err(Error::new(cause, "leave out --reliability, or use another policy"));
    }
    let award = match options.policy {
        Policy::Auction => auction::hold(&bids, options),
        _ => queue::serve(&bids)?,
    };
    let losers = bids.all.iter().zip(&award.layout.admitted).filter(|(_, admitted)| !**admitted);
    let lost = losers.flat_map(|(bid, _)| bid.tasks.iter().copied()).chain(bids.unfit());
    let kept = bids.ties.kept(lost);
    let admitted = problem.keeping(&kept)?;
    let mut timeline = award.layout.timeline.clone();
    timeline.problem = &admitted;
    book_the_rest(&mut timeline, &bids, &award.layout).map_err(|stuck| no_room(problem, stuck))?;
    let limits = time_limits::of(&bids, &award.layout);
    let mut plan = finished(timeline.into(), options)?;
    for placement in &mut plan.tasks {
        placement.time_limit = limits.get(placement.id.as_str()).copied();
    }
    plan.groups = outcomes(&bids, &award, &kept, &plan);
    plan.auction = award.auction;
    plan.warnings.extend(caution(&bids, &plan, options.policy));
    plan.warnings.extend(forgotten_value(&bids, &plan));
    Ok(plan)
}

/// Books the tasks that no bid covers or needs. None starts before a winner's, so none delays one.
fn book_the_rest(
    timeline: &mut Timeline<'_>,
    bids: &Bids<'_>,
    layout: &Layout<'_>,
) -> Result<(), Stuck> {
    let last_start = timeline.all_copies().map(|booking| booking.start).fold(0.0, f64::max);
    let mut rest = timeline.problem.open.clone();
    rest.retain(|task| !layout.booked[*task]);
    rest.sort_by_key(|task| bids.position[*task]);
    for task in rest {
        timeline.take_up(task, last_start);
        timeline.book(timeline.soonest()?);
    }
    Ok(())
}

/// Every group that has a task, or whose bid covers one.
fn outcomes(bids: &Bids<'_>, award: &Award<'_>, kept: &[bool], plan: &Plan) -> Vec<GroupOutcome> {
    let workflow = bids.problem.workflow;
    let mut members = vec![Vec::new(); workflow.groups.len().max(1)];
    for (index, task) in workflow.tasks.iter().enumerate() {
        members[task.group].push(index);
        let whole = workflow.bidder(index);
        members[whole].extend((whole != task.group).then_some(index));
    }
    let placed: HashMap<_, _> = plan.tasks.iter().map(|placed| (&placed.id, placed)).collect();
    let used = workflow.groups.iter().zip(members).enumerate().filter(|(_, (_, m))| !m.is_empty());
    let outcomes = used.map(|(index, (group, tasks))| {
        let times = tasks.iter().filter_map(|task| placed.get(&workflow.tasks[*task].id));
        let span = times.map(|p| (p.start, p.end)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (start, end) = span.unwrap_or_default();
        let bid = tasks.iter().find_map(|task| bids.of_task[*task]);
        let admitted = tasks.iter().any(|task| kept[*task]);
        let reason = match (tasks.iter().find(|task| !kept[**task]), bid) {
            (None, _) => None,
            (Some(_), Some(bid)) => {
                Some(bids.unmet_need(&tasks, kept).unwrap_or(award.reasons[bid].clone()))
            }
            (Some(task), None) if admitted => {
                let (id, count) =
                    (&workflow.tasks[*task].id, tasks.iter().filter(|t| !kept[**t]).count());
                let more =
                    if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
                Some(format!("task `{id}`{more} cannot run without a group that is left out"))
            }
            (Some(_), None) => bids.misfit(&tasks).or_else(|| bids.unmet_need(&tasks, kept)),
        };
        let deadline = group.deadline.map(|deadline| deadline.0);
        let own = bid.filter(|bid| bids.all[*bid].group == index);
        GroupOutcome {
            name: group.name.clone(),
            admitted: Some(admitted),
            value: group.value,
            payment: Some(own.map_or(0.0, |bid| award.payments[bid])),
            reason,
            start,
            end,
            deadline,
            late: crate::report::lateness(end, deadline),
        }
    });
    outcomes.collect()
}

/// A warning if a group that makes no bid is late beside those that do.
fn forgotten_value(bids: &Bids<'_>, plan: &Plan) -> Option<String> {
    let late = plan.groups.iter().find(|group| group.late > 0.0 && !bids.all.is_empty())?;
    Some(format!(
        "`{}` has no `value`, so it runs after the winners; give it one to bid for its deadline",
        late.name
    ))
}

fn caution(bids: &Bids<'_>, plan: &Plan, policy: Policy) -> Option<String> {
    if bids.all.is_empty() && bids.unfit().next().is_none() {
        return Some(format!("no group has a `value`, so {policy} leaves none out"));
    }
    let Auction { gap, .. } = plan.auction.filter(|auction| !auction.exact)?;
    let winners = match gap > 0.0 {
        true => {
            format!("the winners may be worth {:.2}% less than the best", (gap * 1e4).ceil() / 1e2)
        }
        false => "no winners are worth more".to_owned(),
    };
    Some(format!(
        "the auction was not solved exactly: {winners}; the payments are estimates, and a false bid may pay"
    ))
}
