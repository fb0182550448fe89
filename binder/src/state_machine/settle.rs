//! What the end of an attempt means: a finished task, another try, or a failure.

use std::collections::{BTreeMap, BTreeSet};

use ecost_record::{TaskState, Verdict};

use super::{Action, Attempt, Done, Phase, StateMachine};
use crate::attempt::{AttemptId, Outcome};
use crate::retry::{MOST_CHAINED, RETRIES_FOR_LOSS, RETRIES_FOR_MORE, raised};
use crate::stamp::Stamp;

/// Retries with twice the time or memory, for a task that came with no more than a guess. From a
/// minute they reach days, and from a small process's memory that of any node.
const RETRIES_FOR_A_GUESS: u32 = 12;
/// Retries after a job that was lost before it started the task, which points at a lasting fault.
const RESUBMISSIONS: u32 = 3;
/// The seconds before the first of those. Each later one waits twice as long.
const FIRST_BACK_OFF: f64 = 5.0;
/// Attempts that were never sent, or that others kept from their turn. This only ends a loop.
const MOST_WITHDRAWALS: u32 = 100;

/// How a task's attempts have failed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Tries {
    failed: u32,
    chained: u32,
    lost: u32,
    withdrawn: u32,
    resubmitted: u32,
    /// The seconds to wait before the next attempt.
    pub back_off: Option<f64>,
}

impl Tries {
    /// Whether the task may still share a job. One of its own cannot be withdrawn for another's fault.
    pub(super) fn is_first(&self) -> bool {
        self.failed + self.lost + self.resubmitted == 0 && self.withdrawn < RESUBMISSIONS
    }
}

impl StateMachine<'_> {
    pub(super) fn attempt(&mut self, id: AttemptId) -> &mut Attempt {
        self.attempts.get_mut(&id).expect("attempts are never forgotten")
    }

    pub(super) fn ended(&mut self, id: AttemptId, outcome: Outcome) {
        let attempt = self.attempt(id);
        if attempt.outcome.is_some() {
            return;
        }
        attempt.host = outcome.host.clone().or(attempt.host.take());
        attempt.start = outcome.start.or(attempt.start);
        if outcome.usage.seconds > 0.0 {
            attempt.usage = outcome.usage;
        }
        let (succeeded, phase, task) =
            (outcome.succeeded(), attempt.phase, attempt.assignment.task);
        attempt.outcome = Some(outcome);
        self.account(id, false);
        match phase {
            Phase::Aborting => self.close_aborted(id),
            _ if succeeded => {
                self.attempt(id).phase = Phase::Held;
                self.review(id, true);
                self.release_held(task);
            }
            _ => self.close(id),
        }
    }

    /// Lets one successful attempt publish, once all the parents have finished.
    pub(super) fn release_held(&mut self, task: usize) {
        let node = &self.nodes[task];
        if let Some(gang) = node.gang {
            return self.release_round(gang);
        }
        let in_phase =
            |phase| node.live.iter().copied().find(|id| self.attempts[id].phase == phase);
        if let (0, None, Some(id)) =
            (node.unfinished_parents, in_phase(Phase::Collecting), in_phase(Phase::Held))
        {
            self.attempt(id).phase = Phase::Collecting;
            self.actions.push(Action::Collect(id));
        }
    }

    pub(super) fn collected(
        &mut self,
        id: AttemptId,
        result: Result<BTreeMap<String, Stamp>, (Verdict, String)>,
    ) {
        let task = self.attempt(id).assignment.task;
        match result {
            Ok(outputs) => match self.nodes[task].gang {
                Some(gang) => self.collected_part(gang, id, outputs),
                None => self.finish(id, outputs),
            },
            Err((verdict, reason)) => {
                self.rejudge(id, verdict, &reason);
                self.close(id);
                self.release_held(task);
            }
        }
    }

    pub(super) fn finish(&mut self, id: AttemptId, outputs: BTreeMap<String, Stamp>) {
        let task = self.attempts[&id].assignment.task;
        self.retire(id);
        self.actions.push(Action::Finish(id));
        for loser in self.nodes[task].live.clone() {
            self.abort(loser);
        }
        let (fingerprint, undeclared) =
            (self.fingerprint(task), self.nodes[task].undeclared.take());
        self.nodes[task].done = Some(Done { attempt: id, fingerprint, undeclared, outputs });
        self.set_final_state(task, TaskState::Finished);
    }

    pub(super) fn rejudge(&mut self, id: AttemptId, verdict: Verdict, reason: &str) {
        let attempt = self.attempt(id);
        attempt.outcome = attempt.outcome.take().map(|outcome| outcome.judged(verdict, reason));
    }

    pub(super) fn retire(&mut self, id: AttemptId) {
        self.attempt(id).phase = Phase::Over;
        self.live.remove(&id);
        self.nodes[self.attempts[&id].assignment.task].live.retain(|live| *live != id);
    }

    /// Gives up an attempt, and in turn all that count on it.
    pub(super) fn abort(&mut self, id: AttemptId) {
        let mut aborted = vec![id];
        while let Some(id) = aborted.pop() {
            match self.attempt(id).phase {
                Phase::Live => self.actions.push(Action::Cancel(id)),
                Phase::Held => {}
                _ => continue,
            }
            self.attempt(id).phase = Phase::Aborting;
            aborted.extend(self.dependants(id));
            self.restage(self.attempts[&id].assignment.task);
            if self.attempts[&id].outcome.is_some() {
                self.close_aborted(id);
            }
        }
    }

    fn dependants(&self, id: AttemptId) -> Vec<AttemptId> {
        let children = &self.nodes[self.attempts[&id].assignment.task].children;
        let live = children.iter().flat_map(|child| &self.nodes[*child].live);
        live.copied().filter(|live| self.attempts[live].relies.contains(&id)).collect()
    }

    fn close_aborted(&mut self, id: AttemptId) {
        if let Some(gang) = self.gang_of(id) {
            return self.judge_round(gang);
        }
        let task = self.attempts[&id].assignment.task;
        let node = &self.nodes[task];
        let (verdict, reason) = match node.done.is_some() || self.attempts[&id].relies.is_empty() {
            _ if node.final_state == Some(TaskState::Cancelled) => {
                (Verdict::Cancelled, "it was cancelled")
            }
            _ if self.is_brokered => (Verdict::Withdrawn, "another resource came free first"),
            true => (Verdict::Cancelled, "another replica finished first"),
            false => (Verdict::Withdrawn, "a parent that it counted on did not finish"),
        };
        self.rejudge(id, verdict, reason);
        self.retire(id);
        self.actions.push(Action::Close(id));
        self.reopen(task);
    }

    /// Ends an attempt that failed by itself, and decides what becomes of its task.
    fn close(&mut self, id: AttemptId) {
        if let Some(gang) = self.gang_of(id) {
            return self.break_round(gang, id);
        }
        let task = self.attempts[&id].assignment.task;
        self.retire(id);
        self.actions.push(Action::Close(id));
        self.restage(task);
        for dependant in self.dependants(id) {
            self.abort(dependant);
        }
        let node = &self.nodes[task];
        let others = self.usable(task).is_some()
            || node.assignments.iter().any(|(assignment, taken)| !taken && self.is_up(assignment));
        if node.final_state.is_some() || others {
            return self.offers.push(task);
        }
        let objection = self.objection_to_retry(id);
        self.hand_over(id, objection.is_none());
        match objection {
            Some(reason) => self.fail(task, reason),
            None => self.reopen(task),
        }
    }

    /// Leaves the work of an attempt that was cut short to the next, if the task `goes_on`.
    pub(super) fn hand_over(&mut self, id: AttemptId, goes_on: bool) {
        let Attempt { assignment, outcome, start, .. } = &self.attempts[&id];
        let Some(outcome) = outcome.as_ref().filter(|_| start.is_some()) else { return };
        let (node, saved) = (&mut self.nodes[assignment.task], outcome.checkpoint);
        let is_cut_short = matches!(outcome.verdict, Verdict::OutOfTime | Verdict::OutOfMemory);
        let resumes = goes_on && !self.halted && is_cut_short && (saved.resumed || saved.advanced);
        node.continues = resumes.then_some(id);
    }

    pub(super) fn reopen(&mut self, task: usize) {
        if self.nodes[task].live.is_empty() {
            // A broker places each attempt anew.
            self.nodes[task].assignments.retain(|_| !self.is_brokered);
            self.nodes[task].assignments.iter_mut().for_each(|(_, taken)| *taken = false);
        }
        self.offers.push(task);
    }

    /// Why the task of a failed attempt is not to be tried again. Otherwise prepares the next try.
    pub(super) fn objection_to_retry(&mut self, id: AttemptId) -> Option<String> {
        let Attempt { assignment, outcome, start, .. } = &self.attempts[&id];
        let (task, site, verdict) =
            (assignment.task, assignment.sites[0], outcome.as_ref()?.verdict);
        let is_sites_fault =
            verdict == Verdict::Lost || verdict == Verdict::Failed && start.is_none();
        let can_move = self.is_brokered && is_sites_fault && self.avoid(task, site);
        let Attempt { assignment, grant, outcome, job, start, .. } = &self.attempts[&id];
        let (outcome, stated) = (outcome.as_ref()?, self.tasks[task].retries);
        let ceiling = if self.is_brokered { self.highest_ceiling() } else { self.ceiling(site) };
        // Elsewhere nothing but the kernel kills for memory, at a risk to the host's other processes.
        let is_guess = self.is_brokered && self.is_batch(site);
        let for_more = if is_guess { RETRIES_FOR_A_GUESS } else { RETRIES_FOR_MORE };
        let spec = &self.tasks[task];
        if verdict == Verdict::OutOfTime && spec.is_limit_final && grant.seconds >= spec.time_limit
        {
            return Some("it outlasted the time that its group bid for; state a longer one".into());
        }
        let is_spot = self.is_spot(site);
        let node = &mut self.nodes[assignment.task];
        let reason = outcome.reason.clone().unwrap_or_else(|| outcome.verdict.to_string());
        let (count, most) = match outcome.verdict {
            Verdict::Cancelled | Verdict::Withdrawn if self.halted => return None,
            Verdict::OutOfTime | Verdict::OutOfMemory => {
                let more = match raised(outcome, *grant, ceiling) {
                    Ok(more) => more,
                    Err(why) => {
                        let resource = &self.sites[assignment.sites[0]].resource;
                        return Some(format!("{reason}, and `{resource}` {why}"));
                    }
                };
                node.least.seconds = more.seconds.or(node.least.seconds);
                node.least.bytes = more.bytes.or(node.least.bytes);
                match outcome.is_link() {
                    true => (&mut node.tries.chained, MOST_CHAINED - 1),
                    false => (&mut node.tries.failed, stated.unwrap_or(for_more)),
                }
            }
            Verdict::Lost if job.is_some() && start.is_none() => {
                let back_off = FIRST_BACK_OFF * f64::from(1 << node.tries.resubmitted);
                node.tries.back_off = (!can_move).then_some(back_off);
                (&mut node.tries.resubmitted, RESUBMISSIONS)
            }
            // To be taken back is the usual end of a spot instance.
            Verdict::Lost | Verdict::Cancelled if is_spot => {
                (&mut node.tries.withdrawn, MOST_WITHDRAWALS)
            }
            // A supervisor that a stranger stopped is lost, as when a host shuts down.
            Verdict::Lost | Verdict::Cancelled => (&mut node.tries.lost, RETRIES_FOR_LOSS),
            Verdict::Failed if can_move => (&mut node.tries.lost, RETRIES_FOR_LOSS),
            Verdict::Withdrawn => (&mut node.tries.withdrawn, MOST_WITHDRAWALS),
            Verdict::Failed | Verdict::Succeeded => (&mut node.tries.failed, stated.unwrap_or(0)),
        };
        *count += 1;
        (*count > most).then_some(reason)
    }

    /// Fails a task for good.
    pub(super) fn fail(&mut self, task: usize, reason: String) {
        self.end_task(task, TaskState::Failed, reason);
    }

    /// Ends an unfinished task. Consumers of its streams fail with it, and other descendants are skipped.
    pub(super) fn end_task(&mut self, task: usize, final_state: TaskState, reason: String) {
        let (mut ended, mut broken) = (vec![(task, final_state, reason)], BTreeSet::new());
        while let Some((task, final_state, reason)) = ended.pop() {
            if self.nodes[task].final_state.is_some() {
                continue;
            }
            self.nodes[task].reason = Some(reason);
            self.set_final_state(task, final_state);
            self.actions.extend((final_state == TaskState::Failed).then_some(Action::Failed(task)));
            for live in self.nodes[task].live.clone() {
                self.abort(live);
            }
            let id = &self.tasks[task].id;
            // The first member to end takes the rest with it.
            if let Some(gang) = self.nodes[task].gang.filter(|gang| broken.insert(*gang)) {
                let reason = format!("`{id}`, which it runs together with, did not finish");
                let peers = self.gangs[gang].members.iter();
                ended.extend(peers.map(|peer| (*peer, TaskState::Skipped, reason.clone())));
            }
            ended.extend(self.nodes[task].children.iter().map(|&child| {
                match self.nodes[child].streamed.contains(&task) {
                    true if final_state == TaskState::Failed => {
                        (child, final_state, format!("`{id}`, which writes its stream, failed"))
                    }
                    _ => (child, TaskState::Skipped, format!("`{id}` did not finish")),
                }
            }));
        }
    }
}
