//! The record of a run, from the journal and the state machine.

use ecost_record::{Capacity, FileRun, Run, RunState, TaskRun, TaskState};

use super::{Controller, Placer};
use crate::attempt::now;
use crate::journal::{End, Start};
use crate::record::{attempt_run, recent};
use crate::work::Site;

impl Controller<'_> {
    pub(super) fn record(&self, state: RunState) -> Run {
        let mut recent = recent(&self.past, self.began);
        let task_run = |index: usize| {
            self.task_run(
                index,
                recent.remove(self.fsm.tasks[index].id.as_str()).unwrap_or_default(),
            )
        };
        let tasks: Vec<TaskRun> = (0..self.fsm.tasks.len()).map(task_run).collect();
        let last_end = tasks
            .iter()
            .flat_map(|task| &task.attempts)
            .filter_map(|attempt| attempt.end)
            .fold(0.0, f64::max);
        let unqueued = self.settings.sites.iter().filter(|site| site.endpoint.queue.is_none());
        let capacities = unqueued.map(|&Site { ref name, cores, memory, gpus, disk, .. }| {
            (name.clone(), Capacity { cores: cores.unwrap_or(1), memory, gpus, disk })
        });
        Run {
            workflow: self.settings.folder.name.clone(),
            started_at: self.began,
            state,
            policy: match &self.placer {
                Placer::Planner(planner) => planner.policy(),
                Placer::Broker(_) => "online".to_owned(),
            },
            left_out: match &self.placer {
                Placer::Planner(planner) => planner.left_out(),
                Placer::Broker(_) => Default::default(),
            },
            planned_makespan: self
                .planned
                .iter()
                .flatten()
                .map(|planned| planned.end)
                .fold(0.0, f64::max),
            makespan: if state == RunState::Running { now() - self.began } else { last_end },
            remaining: None,
            replans: self.replans,
            spent: crate::cloud::charges::spent(&self.home.place),
            capacities: capacities.collect(),
            tasks,
        }
    }

    fn task_run<'s>(&'s self, index: usize, mut known: Vec<&'s (Start, Option<End>)>) -> TaskRun {
        let (task, node) = (&self.fsm.tasks[index], &self.fsm.nodes[index]);
        let mut state = self.fsm.state(index);
        match node.done.as_ref().and_then(|done| self.past.attempts.get(&done.attempt)) {
            // It finished before this controller began, but in the same run.
            Some(winner) if known.iter().any(|(start, _)| start.order.id == winner.0.order.id) => {
                state = TaskState::Finished
            }
            winner => known.extend(winner),
        }
        let attempt = |(start, end): &&(Start, Option<End>)| {
            let mut run = attempt_run(start, end.as_ref(), self.began);
            if let Some(live) = self.fsm.attempts.get(&start.order.id).filter(|_| end.is_none()) {
                (run.job, run.host, run.usage, run.flag) =
                    (live.job.clone(), live.host.clone(), live.usage, live.flag);
                run.departure = live.departure;
                run.start = live.start.map(|start| start - self.began);
                run.pending_reason = live.pending_reason.clone().filter(|_| live.start.is_none());
                if let Some(name) =
                    task.together.as_ref().filter(|_| self.fsm.is_at_barrier(start.order.id))
                {
                    run.pending_reason =
                        Some(format!("in place, and waits for the rest of `{name}`"));
                }
            }
            run
        };
        let file = |path: &String| {
            let made = self
                .fsm
                .producers
                .get(path.as_str())
                .map(|task| self.fsm.nodes[*task].done.as_ref());
            let stamp = made.map_or_else(|| self.files.known(path), |done| done?.outputs.get(path));
            // A file inside an output folder has no stamp of its own.
            let inner = || {
                let found =
                    made.flatten().and_then(|_| self.home.place.root.join(path).metadata().ok());
                found.filter(|found| found.is_file()).map(|found| found.len())
            };
            FileRun { path: path.clone(), bytes: stamp.map(|stamp| stamp.bytes).or_else(inner) }
        };
        let command =
            known.last().map(|(start, _)| &start.assignment.command).or(task.commands.first());
        TaskRun {
            id: task.id.clone(),
            kind: task.kind.clone(),
            state,
            reason: node.reason.clone().or_else(|| self.awaited_start(index)),
            command: command.cloned().unwrap_or_default(),
            parents: task.parents.iter().map(|parent| self.fsm.tasks[*parent].id.clone()).collect(),
            inputs: task.inputs.iter().chain(&task.streams).map(file).collect(),
            streams: task.streams.clone(),
            outputs: task.outputs.iter().map(file).collect(),
            planned: self.planned[index].clone(),
            attempts: known.iter().map(attempt).collect(),
        }
    }
}
