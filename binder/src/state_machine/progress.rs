//! Measurements against predictions: which tasks stray, why, and when the run should end.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ecost_record::{Coverage, Departure, Flag, Usage};
use ecost_units::Interval;

use super::{Action, StateMachine};
use crate::attempt::AttemptId;
use crate::work::{Assignment, Progress, TaskStatus};

/// Differences below this many seconds are the noise of starting a process.
const SLACK: f64 = 0.25;

/// Why a task that has used so much has left its interval, if it has.
pub(crate) fn diagnose(predicted: Interval, usage: Usage, cores: u32, ended: bool) -> Option<Flag> {
    if ended && usage.seconds < predicted.low - SLACK {
        return Some(Flag::LessWork);
    }
    if usage.coverage == Coverage::Partial {
        return None;
    }
    // Its time splits into computing, waiting for a core, and sleeping. The largest excess wins.
    let computing = (usage.cpu_seconds / f64::from(cores.max(1))).min(usage.seconds);
    let ready = usage.runnable_seconds.clamp(computing, usage.seconds);
    // A task that keeps one core busy is not starved, however many it was given.
    let busy = usage.cpu_seconds.clamp(computing, ready);
    let excesses = [
        (busy - predicted.estimate, Flag::MoreWork),
        (ready - busy, Flag::StarvedOfCpu),
        (usage.seconds - ready, Flag::WaitingOnIo),
    ];
    let largest = excesses.into_iter().max_by(|a, b| a.0.total_cmp(&b.0));
    largest.map(|(_, flag)| flag).filter(|_| usage.seconds > predicted.high + SLACK)
}

impl StateMachine<'_> {
    /// Flags an attempt that has left its signature. That cause stands, whatever its forecast says.
    pub(crate) fn depart(&mut self, id: AttemptId, departure: Departure) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        (attempt.flag, attempt.departure) = (Some(departure.cause), Some(departure));
        self.actions.push(Action::Flagged(id));
    }

    /// Compares an attempt with its forecast.
    pub(super) fn review(&mut self, id: AttemptId, ended: bool) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        let Some(predicted) = attempt.assignment.forecast.seconds else { return };
        // The rest of a chain is not the work that was predicted, nor is that of fewer ranks.
        if attempt.outcome.as_ref().is_some_and(|it| it.checkpoint.resumed || it.is_degraded()) {
            return;
        }
        // A consumer of a stream is meant to wait for its producer.
        let waits = !self.tasks[attempt.assignment.task].streams.is_empty();
        let flag = diagnose(predicted, attempt.usage, attempt.grant.cores, ended);
        let flag = flag.filter(|flag| !waits || *flag != Flag::WaitingOnIo);
        let flag = attempt.departure.map(|departure| departure.cause).or(flag);
        if std::mem::replace(&mut attempt.flag, flag).is_none() && flag.is_some() {
            self.actions.push(Action::Flagged(id));
        }
        if ended && !waits {
            // Older tasks fade, because a host's load comes and goes.
            let pace = &mut self.loads[attempt.assignment.sites[0]].pace;
            *pace = (0.8 * pace.0 + predicted.estimate, 0.8 * pace.1 + attempt.usage.seconds);
        }
    }

    /// For each site, how many times longer than predicted its tasks take.
    pub(crate) fn slowdown(&self) -> Vec<f64> {
        let mut paces: Vec<(f64, f64)> = self.loads.iter().map(|load| load.pace).collect();
        for attempt in self
            .live
            .iter()
            .map(|id| &self.attempts[id])
            .filter(|a| a.flag.is_some() && a.outcome.is_none())
        {
            let pace = &mut paces[attempt.assignment.sites[0]];
            let Some(predicted) = attempt.assignment.forecast.seconds else { continue };
            // One that is flagged before its time is up will be late by what it has lost.
            let late = predicted.estimate + attempt.departure.map_or(0.0, |it| it.lost_seconds);
            *pace = (pace.0 + predicted.estimate, pace.1 + attempt.usage.seconds.max(late));
        }
        paces
            .into_iter()
            .map(|(predicted, measured)| {
                ((measured + SLACK) / (predicted + SLACK)).clamp(0.01, 100.0)
            })
            .collect()
    }

    /// The state for a planner to go on from.
    pub(crate) fn progress(&self, now: f64) -> Progress {
        let slowdown = self.slowdown();
        let status = |task: usize| match self.usable(task).map(|id| &self.attempts[&id]) {
            _ if self.is_open(task) => TaskStatus::Open,
            Some(attempt) if attempt.outcome.is_none() => {
                let site = attempt.assignment.sites[0];
                let (expected, spent) = (
                    duration(&attempt.assignment) * slowdown[site],
                    now - attempt.start.unwrap_or(now),
                );
                let booked = attempt.part.booked.filter(|_| attempt.start.is_none());
                let wait = booked.map_or(0.0, |start| (start - now).max(0.0));
                // A task that is overdue is guessed to need a quarter as long again.
                TaskStatus::Running {
                    site,
                    remaining: wait + (expected - spent).max(spent / 4.0).max(1e-3),
                }
            }
            _ => TaskStatus::Over(
                self.nodes[task].attempts.last().map(|id| self.attempts[id].assignment.sites[0]),
            ),
        };
        let tasks = (0..self.tasks.len()).map(status).collect();
        let down = self.loads.iter().map(|load| load.down).collect();
        Progress { tasks, down, slowdown, rented: Default::default() }
    }

    /// The seconds until the run ends, if the open tasks take the places proposed, or else keep
    /// theirs. One yardstick serves both, so the two can be compared.
    pub(crate) fn remaining(&self, progress: &Progress, proposed: Option<&[Assignment]>) -> f64 {
        self.spans(progress, proposed).into_iter().map(|(_, end)| end).fold(0.0, f64::max)
    }

    /// The seconds until each task starts and ends, by that yardstick.
    pub(super) fn spans(
        &self,
        progress: &Progress,
        proposed: Option<&[Assignment]>,
    ) -> Vec<(f64, f64)> {
        let mut assignments: Vec<Option<&Assignment>> = self
            .nodes
            .iter()
            .map(|node| node.assignments.first().map(|(assignment, _)| assignment))
            .collect();
        for assignment in proposed.unwrap_or_default().iter().rev() {
            assignments[assignment.task] = Some(assignment);
        }
        let mut turns: Vec<&Assignment> =
            self.order.iter().filter_map(|task| assignments[*task]).collect();
        let turn = |assignment: &Assignment| {
            if progress.tasks[assignment.task] == TaskStatus::Open {
                assignment.start
            } else {
                f64::MIN
            }
        };
        turns.sort_by(|a, b| turn(a).total_cmp(&turn(b)));
        let mut busy: Vec<BinaryHeap<Reverse<(u64, u32)>>> =
            vec![BinaryHeap::new(); self.sites.len()];
        let mut used = vec![0; self.sites.len()];
        let mut spans = vec![(0.0f64, 0.0f64); self.tasks.len()];
        for assignment in turns {
            let (site, seconds) = match progress.tasks[assignment.task] {
                TaskStatus::Over(_) => continue,
                TaskStatus::Running { site, remaining } => (site, remaining),
                TaskStatus::Open => (
                    assignment.sites[0],
                    duration(assignment) * progress.slowdown[assignment.sites[0]],
                ),
            };
            let parents = || self.tasks[assignment.task].parents.iter();
            let released = |parent: &usize| {
                if self.nodes[assignment.task].streamed.contains(parent) {
                    spans[*parent].0
                } else {
                    spans[*parent].1
                }
            };
            let mut start = parents().map(released).fold(0.0, f64::max);
            let all = self.sites[site].cores.unwrap_or(1);
            let cores = assignment.cores.clamp(1, all);
            while let Some(Reverse((end, freed))) =
                (used[site] + cores > all).then(|| busy[site].pop()).flatten()
            {
                (start, used[site]) = (start.max(f64::from_bits(end)), used[site] - freed);
            }
            let end = parents().map(|parent| spans[*parent].1).fold(start + seconds, f64::max);
            busy[site].push(Reverse((end.to_bits(), cores)));
            used[site] += cores;
            spans[assignment.task] = (start, end);
        }
        spans
    }
}

fn duration(assignment: &Assignment) -> f64 {
    assignment
        .forecast
        .seconds
        .map_or(assignment.end - assignment.start, |seconds| seconds.estimate)
        .max(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_where_the_extra_time_went() {
        let predicted = Interval { estimate: 10.0, low: 8.0, high: 12.0 };
        for (seconds, cpu_seconds, runnable_seconds, cores, flag) in [
            (11.0, 5.0, 6.0, 1, None),
            (30.0, 10.0, 30.0, 1, Some(Flag::StarvedOfCpu)),
            (30.0, 10.0, 11.0, 1, Some(Flag::WaitingOnIo)),
            (30.0, 29.0, 30.0, 1, Some(Flag::MoreWork)),
            (30.0, 118.0, 30.0, 4, Some(Flag::MoreWork)),
            (30.0, 30.0, 30.0, 4, Some(Flag::MoreWork)),
            (3.0, 3.0, 3.0, 1, Some(Flag::LessWork)),
        ] {
            let usage = Usage { seconds, cpu_seconds, runnable_seconds, ..Usage::default() };
            assert_eq!(diagnose(predicted, usage, cores, true), flag, "{usage:?}");
        }
    }
}
