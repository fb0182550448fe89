//! From an attempt of the state machine to the order that a supervisor gets.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use super::inventory::Inventory;
use crate::attempt::{AttemptId, Feed, Order};
use crate::connection::Launch;
use crate::connection::host::{Home, Host};
use crate::connection::staging::Relay;
use crate::spool::Place;
use crate::state_machine::{Attempt, StateMachine};
use crate::work::{Endpoint, TaskSpec};

/// How many folders above the workflow's the tasks reach, by their paths or their commands.
pub(super) fn levels(tasks: &[TaskSpec]) -> usize {
    let of_task = |task: &TaskSpec| {
        let source = task.package.iter().map(|package| &package.source);
        let paths = task
            .inputs
            .iter()
            .chain(&task.streams)
            .chain(&task.outputs)
            .chain(&task.checkpoint)
            .chain(source);
        let words = task
            .commands
            .iter()
            .flatten()
            .flat_map(|word| word.split([' ', '=', '<', '>', '"', '\'']));
        let climbs = |path: &str| {
            Path::new(path).components().take_while(|part| *part == Component::ParentDir).count()
        };
        paths
            .map(String::as_str)
            .chain(words)
            .filter(|path| path.starts_with(".."))
            .map(climbs)
            .max()
    };
    tasks.iter().filter_map(of_task).max().unwrap_or(0)
}

/// Whether a command calls a launcher of ranks.
pub(super) fn launches_itself(command: &[String]) -> bool {
    command.iter().flat_map(|word| word.split_whitespace()).any(|word| {
        ecost_jobscript::words::LAUNCHERS.contains(&word.rsplit('/').next().unwrap_or(word))
    })
}

pub(super) struct Orders<'a> {
    pub fsm: &'a StateMachine<'a>,
    pub home: &'a Home,
    pub files: &'a Inventory,
}

impl Orders<'_> {
    pub(super) fn endpoint(&self, id: AttemptId) -> &Endpoint {
        &self.fsm.sites[self.fsm.attempts[&id].assignment.sites[0]].endpoint
    }

    fn private(&self, attempt: &Attempt) -> Option<usize> {
        attempt.private.then_some(self.home.levels)
    }

    /// An attempt's order, but for its streams and its build.
    pub(super) fn order(&self, id: AttemptId) -> Order {
        let attempt = &self.fsm.attempts[&id];
        let (task, node) =
            (&self.fsm.tasks[attempt.assignment.task], &self.fsm.nodes[attempt.assignment.task]);
        let number = node.attempts.iter().position(|known| *known == id).unwrap_or(0) + 1;
        let mut env = BTreeMap::from([("ECOST_ATTEMPT".to_owned(), number.to_string())]);
        let command = self.command(attempt, task, &mut env);
        if let Some(gang) = node.gang.map(|gang| &self.fsm.gangs[gang]) {
            let index = gang.members.partition_point(|peer| *peer < attempt.assignment.task);
            env.insert("ECOST_TOGETHER".into(), gang.name.clone());
            env.insert("ECOST_PEER_INDEX".into(), index.to_string());
        }
        env.extend(task.env.clone());
        let queued_behind = task.streams.is_empty() && self.endpoint(id).queue.is_some();
        Order {
            id,
            task: task.id.clone(),
            kind: task.kind.clone(),
            command,
            env,
            outputs: task.outputs.clone(),
            others: self.files.others(attempt.assignment.task, &task.outputs),
            checkpoint: task.checkpoint.clone(),
            checkpoint_signal: task.checkpoint_signal,
            continues: node.continues.filter(|last| self.endpoint(*last) == self.endpoint(id)),
            private: self.private(attempt),
            after: attempt
                .relies
                .iter()
                .copied()
                .filter(|parent| self.fsm.attempts.contains_key(parent))
                .filter(|parent| queued_behind && self.endpoint(*parent) == self.endpoint(id))
                .collect(),
            barrier: self.fsm.barrier(id).map(Box::new),
            reservation: self.fsm.reservation(id).cloned(),
            pilot: attempt.pilot,
            grant: attempt.grant,
            extras: attempt.assignment.extras.clone(),
            devices: attempt.devices.clone(),
            is_sized_alone: task.is_sized_alone,
            timed: task.time_limit.is_some() || task.checkpoint.is_some(),
            mpi: task.mpi,
            fault_tolerant: task.fault_tolerant,
            expected: attempt
                .assignment
                .forecast
                .seconds
                .filter(|_| attempt.is_first && !attempt.private && task.checkpoint.is_none())
                .filter(|_| !attempt.assignment.forecast.is_erratic)
                .map(|seconds| seconds.estimate),
            ..Order::default()
        }
    }

    /// The command, behind `mpirun` if the task asks for that, with one rank for each core.
    fn command(
        &self,
        attempt: &Attempt,
        task: &TaskSpec,
        env: &mut BTreeMap<String, String>,
    ) -> Vec<String> {
        let (command, grant) = (attempt.assignment.command.clone(), attempt.grant);
        let endpoints =
            || attempt.assignment.sites.iter().map(|site| &self.fsm.sites[*site].endpoint);
        let remote: Vec<_> = endpoints()
            .filter(|endpoint| endpoint.queue.is_none())
            .filter_map(|endpoint| endpoint.access.transport())
            .map(|transport| (transport, transport.remote().host))
            .collect();
        let hosts =
            Vec::from_iter(remote.iter().map(|(_, host)| format!("{host}:{}", grant.cores)));
        if hosts.len() > 1 {
            env.insert("ECOST_HOSTS".into(), hosts.join(","));
        }
        let launches_itself = launches_itself(&command);
        // Open MPI 4 reads the first of each pair of variables, and Open MPI 5 the second.
        if (task.mpi || launches_itself) && endpoints().all(|endpoint| endpoint.queue.is_none()) {
            // ecost has counted the cores, and other tasks share them.
            let settings = [
                ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
                ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
                ("OMPI_MCA_hwloc_base_binding_policy", "none"),
                ("PRTE_MCA_hwloc_default_binding_policy", "none"),
            ];
            env.extend(settings.map(|(name, value)| (name.to_owned(), value.to_owned())));
        }
        if !task.mpi || launches_itself {
            return command;
        }
        let mut launcher = vec![
            "mpirun".to_owned(),
            "-n".to_owned(),
            grant.cores.saturating_mul(grant.nodes).to_string(),
        ];
        if hosts.len() > 1 {
            launcher.extend(["-host".to_owned(), hosts.join(",")]);
            if !attempt.devices.is_empty() {
                launcher.extend(["-x", ecost_os::gpu::VISIBLE].map(String::from));
            }
            env.extend(remote[0].0.mpi_variables());
        }
        if task.fault_tolerant {
            launcher.extend(super::fault_tolerance::launcher_words());
            env.extend(super::fault_tolerance::variables());
        }
        [launcher, command].concat()
    }

    /// An attempt's order with its streams, and what must be moved for it.
    pub(super) fn launch<'h>(
        &self,
        id: AttemptId,
        host_of: impl Fn(&Endpoint) -> Option<&'h Host>,
    ) -> Launch {
        let (attempt, mut order) = (&self.fsm.attempts[&id], self.order(id));
        let (task, here) = (&self.fsm.tasks[attempt.assignment.task], host_of(self.endpoint(id)));
        let place = here.map_or(&self.home.place, |host| &host.place);
        order.staged = here.is_some_and(|host| !host.shared);
        // What a parent in the same queue has yet to write will be there already.
        let awaited = |path: &String| self.writer(attempt, path).is_some();
        let mut inputs: Vec<String> =
            task.inputs.iter().chain(&task.checkpoint).chain(&task.input_links).cloned().collect();
        inputs.retain(|path| {
            !awaited(path)
                && (!task.outputs.contains(path) || task.checkpoint.as_ref() == Some(path))
        });
        let mut relays = Vec::new();
        for (index, path) in task.streams.iter().enumerate() {
            let Some((writer, there)) =
                self.writer(attempt, path).and_then(|id| Some((id, host_of(self.endpoint(id))?)))
            else {
                inputs.push(path.clone());
                order.feeds.push(Feed::whole(&place.root, path));
                continue;
            };
            let from = self.feed(&there.place, writer, path);
            if there.place == *place
                && here.is_some_and(|here| {
                    here.shared && there.shared || here.endpoint == there.endpoint
                })
            {
                order.feeds.push(from);
                continue;
            }
            let copy = place.file(id, "feeds").join(index.to_string());
            let to = Feed {
                path: path.clone(),
                record: Some(copy.with_extension("record")),
                growing: copy.clone(),
                published: copy,
            };
            order.feeds.push(to.clone());
            relays.push(Relay { producer: Some(there.clone()), from, to, outcome: None });
        }
        Launch { order, inputs, relays }
    }

    /// The unfinished attempt that was to write `path` when `reader` was started.
    fn writer(&self, reader: &Attempt, path: &str) -> Option<AttemptId> {
        let producer = self.fsm.producers.get(path)?;
        let own = &self.fsm.nodes[*producer].attempts;
        own.iter().copied().find(|id| reader.relies.contains(id))
    }

    fn feed(&self, place: &Place, writer: AttemptId, path: &str) -> Feed {
        let growing = place.folder(writer, self.private(&self.fsm.attempts[&writer])).join(path);
        Feed {
            path: path.to_owned(),
            record: Some(place.file(writer, "record")),
            growing,
            published: place.root.join(path),
        }
    }
}
