//! TITAN's broker: each sub-workflow goes whole to the site that finishes it first.

use std::collections::{BTreeSet, HashMap};

use ecost_units::{Error, Result};

use crate::plan::Plan;
use crate::problem::{Pool, Problem};
use crate::rank;
use crate::simulator::{Stuck, Timeline};

/// A site is a resource. A sub-workflow starts when those that it depends on have ended.
pub(crate) fn broker<'p>(problem: &'p Problem<'p>) -> Result<Timeline<'p>> {
    let workflow = problem.workflow;
    let mut members = vec![Vec::new(); workflow.groups.len().max(1)];
    for task in rank::by_falling(problem, &rank::upward_ranks(problem, 1.0)) {
        members[workflow.tasks[task].group].push(task);
    }
    let successors = successors(problem);
    let mut waits_for = vec![0; members.len()];
    successors.iter().flatten().for_each(|later| waits_for[*later] += 1);
    let mut starts: Vec<f64> =
        members.iter().map(|m| m.first().map_or(0.0, |t| problem.arrival(*t))).collect();
    // The bits of times that are not negative sort as the times do.
    let free = (0..members.len()).filter(|group| waits_for[*group] == 0);
    let mut ready: BTreeSet<(u64, usize)> = free.map(|g| (starts[g].to_bits(), g)).collect();
    let mut timeline = Timeline::new(problem);
    while let Some((_, group)) = ready.pop_first() {
        let end = at_best_site(&mut timeline, &members[group], starts[group]).ok_or_else(|| {
            let cause = format!("no one resource can run all of `{}`", workflow.groups[group].name);
            Error::new(cause, "split it into groups, or use another policy")
        })?;
        for &later in &successors[group] {
            (starts[later], waits_for[later]) = (starts[later].max(end), waits_for[later] - 1);
            ready.extend((waits_for[later] == 0).then(|| (starts[later].to_bits(), later)));
        }
    }
    let Some(stuck) = waits_for.iter().position(|count| *count > 0) else { return Ok(timeline) };
    let name = &workflow.groups[stuck].name;
    let cause = format!("the groups before `{name}` depend on each other in a cycle");
    Err(Error::new(cause, "regroup the tasks, or use another policy"))
}

/// For each group, the other groups with an open task that depends on one of its own.
fn successors(problem: &Problem<'_>) -> Vec<BTreeSet<usize>> {
    let group = |task: usize| problem.workflow.tasks[task].group;
    let mut successors = vec![BTreeSet::new(); problem.workflow.groups.len().max(1)];
    for &task in &problem.open {
        let earlier = problem.parents(task).iter().map(|edge| group(edge.task));
        for earlier in earlier.filter(|earlier| *earlier != group(task)) {
            successors[earlier].insert(group(task));
        }
    }
    successors
}

/// Books `tasks` at the site where the last of them ends first, and returns that time.
fn at_best_site(timeline: &mut Timeline<'_>, tasks: &[usize], start: f64) -> Option<f64> {
    let (mark, pools) = (timeline.mark(), &timeline.problem.pools);
    let mut book = |site: &[Pool]| {
        timeline.rewind(&mark);
        tasks.iter().try_fold(start, |end, &task| {
            timeline.take_up(task, start);
            if !timeline.problem.set_of(task).is_empty() {
                let booking = timeline.soonest()?;
                let end = end.max(booking.end);
                timeline.book(booking);
                return Ok(end);
            }
            let ways = 0..timeline.problem.ways(task).len();
            let places = ways.flat_map(|way| site.iter().map(move |pool| (way, pool)));
            let bookings = places.filter_map(|(way, pool)| timeline.within(way, pool).ok());
            let booking = bookings.min_by(|a, b| a.end.total_cmp(&b.end)).ok_or(Stuck(task))?;
            let end = end.max(booking.end);
            timeline.book(booking);
            Ok::<_, Stuck>(end)
        })
    };
    let sites = pools.chunk_by(|a, b| a.resource == b.resource);
    let bids: Vec<_> = sites.filter_map(|site| Some((book(site).ok()?, site))).collect();
    book(bids.into_iter().min_by(|a, b| a.0.total_cmp(&b.0))?.1).ok()
}

/// Gives each sub-workflow all the time until the first one that depends on it starts, or until the
/// plan ends. A deadline that it states is never put off.
pub(crate) fn hand_back_slack(problem: &Problem<'_>, plan: &mut Plan) {
    let groups = &problem.workflow.groups;
    let starts: HashMap<String, f64> =
        plan.groups.iter().map(|g| (g.name.clone(), g.start)).collect();
    let needed_by = |later: &BTreeSet<usize>| {
        let starts = later.iter().filter_map(|later| starts.get(&groups[*later].name));
        starts.copied().fold(plan.makespan, f64::min)
    };
    let names = groups.iter().map(|group| &group.name);
    let handed: HashMap<&String, f64> =
        names.zip(successors(problem).iter().map(needed_by)).collect();
    for group in &mut plan.groups {
        let handed = handed[&group.name].max(group.end);
        group.deadline = Some(group.deadline.map_or(handed, |stated| stated.min(handed)));
    }
}
