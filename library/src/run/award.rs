//! Running the winners of an auction or a queue, and no others.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use ecost_binder::{Assignment, Observer, RunFolder, TaskSpec};
use ecost_record::RunState;
use ecost_scheduler::{Plan, Policy, admitted_tasks};
use ecost_units::{Error, Result, significant};
use ecost_workflow::{Group, Task};

use super::misplaced;
use crate::files;
use crate::plan::{Loaded, local};

/// Tasks whose planned starts are no further apart than this may start in either order.
const SAME_TURN: f64 = 1e-3;
/// How many of the groups that pay, and of those left out, are named before the run.
const MOST_NAMED: usize = 20;

/// Settles who runs, if the groups of `loaded` are to bid, and returns whether they are. Then only
/// the winners' tasks are left in it, and `plan` is their award.
pub(super) fn settle(
    loaded: &mut Loaded,
    plan: &mut Option<Plan>,
    folder: &RunFolder,
    observer: &mut dyn Observer,
) -> Result<bool> {
    if plan.is_none() {
        *plan = earlier(loaded, folder);
        if plan.is_some() {
            observer
                .notice("note: the groups that were admitted to the unfinished run stay admitted");
        }
    }
    let has_bids =
        loaded.options.policy.is_market() && loaded.workflow.groups.iter().any(Group::bids);
    if !plan.as_ref().map_or(has_bids, Plan::is_award) {
        return Ok(false);
    }
    if let Some(sweep) = loaded.workflow.deferred.first() {
        return loaded.blamed(Err(Error::new(
            format!("{}, so the work that is bid for is not known", loaded.workflow.awaited(sweep)),
            "make that in a workflow of its own first, or use another policy",
        )));
    }
    local::confine(&mut loaded.resources);
    let award =
        plan.take().map_or_else(|| loaded.plan_of(&loaded.problem()?, &loaded.options), Ok)?;
    let payments = award.groups.iter().filter_map(|it| Some((&it.name, it.payment?)));
    for (group, payment) in payments.filter(|(_, payment)| *payment != 0.0).take(MOST_NAMED) {
        let verb = if payment > 0.0 { "pays" } else { "receives" };
        observer.notice(&format!("note: `{group}` {verb} {}", significant(payment.abs(), 6)));
    }
    let reasons = reasons(&award);
    for (group, reason) in reasons.iter().take(MOST_NAMED) {
        observer.notice(&format!("note: left out of the run: `{group}`: {reason}"));
    }
    if reasons.len() > MOST_NAMED {
        observer.notice(&format!("note: {} more groups are left out", reasons.len() - MOST_NAMED));
    }
    loaded.workflow = loaded.workflow.only(&admitted_tasks(&loaded.workflow, &award));
    loaded.options.policy = award.policy.parse()?;
    loaded.options.standing = Some(Arc::new(award.clone()));
    *plan = Some(award);
    Ok(true)
}

/// The award of a run that is to be resumed. It stands for one that was interrupted, whose tasks
/// may be at work. After a failure or a cancellation, a change to the workflow is a new bid.
fn earlier(loaded: &Loaded, folder: &RunFolder) -> Option<Plan> {
    let award: Plan = files::load(&folder.award()).ok()?;
    let run = folder.load().ok().filter(|run| run.policy == award.policy)?;
    let changed = |path: &Path| path.metadata().and_then(|found| found.modified()).ok();
    let (policy, is_same) = (loaded.options.policy, loaded.options.policy.name() == award.policy);
    let stands = match run.state {
        RunState::Finished => false,
        RunState::Interrupted | RunState::Running => is_same || policy == Policy::default(),
        RunState::Failed | RunState::Cancelled => {
            is_same && changed(&folder.workflow()) <= changed(&folder.award())
        }
    };
    match stands.then(|| misplaced(&award, loaded))? {
        Some(id) => {
            log::warn!(
                "the unfinished run's plan no longer suits task `{id}`, so its winners do not stand"
            );
            None
        }
        None => Some(award),
    }
}

/// For each group that is left out, wholly or in part, the reason.
pub(super) fn reasons(award: &Plan) -> BTreeMap<String, String> {
    award
        .groups
        .iter()
        .filter_map(|group| Some((group.name.clone(), group.reason.clone()?)))
        .collect()
}

/// Gives each task one attempt within its reservation, if another winner waits for that time.
pub(super) fn limit(tasks: &mut [TaskSpec], award: &Plan) {
    let limits: HashMap<&String, f64> =
        award.tasks.iter().filter_map(|p| Some((&p.id, p.time_limit?))).collect();
    for task in tasks {
        let Some(&reserved) = limits.get(&task.id) else { continue };
        // With a checkpoint, its own limit would only begin another attempt.
        let own = task.time_limit.filter(|own| *own < reserved && task.checkpoint.is_none());
        (task.time_limit, task.retries) = (own.or(Some(reserved)), Some(0));
        task.is_limit_final = own.is_none();
    }
}

/// Keeps each of `assignments`, which stand by start, from overtaking those before it on its nodes.
pub(super) fn keep_order(assignments: &mut [Assignment], tasks: &[Task]) {
    // For each site: the last start, the tasks of that turn, and those of the turn before.
    let mut turns = HashMap::<usize, (f64, Vec<usize>, Vec<usize>)>::new();
    for assignment in assignments {
        for site in &assignment.sites {
            let (start, current, previous) = turns.entry(*site).or_default();
            if assignment.start > std::mem::replace(start, assignment.start) + SAME_TURN {
                *previous = std::mem::take(current);
            }
            current.push(assignment.task);
            // The consumer of a stream goes to the head of the line, where it would block the rest.
            if tasks[assignment.task].streams.is_empty() {
                assignment.behind.extend(&*previous);
            }
        }
    }
}
