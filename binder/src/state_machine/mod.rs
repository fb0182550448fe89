//! The state machine of a run: events in, actions out. It touches no file, process or clock.

mod devices;
mod dispatch;
pub(crate) mod gang;
mod open;
pub(crate) mod progress;
pub(crate) mod rented;
mod resume;
mod settle;
pub(crate) mod slots;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use ecost_record::{Departure, Flag, TaskState, Usage, Verdict};
use ecost_workflow::holders;

use crate::attempt::{AttemptId, Grant, Outcome, Report};
use crate::batch::limits::Limits;
use crate::stamp::Stamp;
use crate::work::{Assignment, Site, TaskSpec};

#[allow(clippy::large_enum_variant, reason = "an event is handled as soon as it is made")]
pub(crate) enum Event {
    /// Places for the open tasks, with times in seconds since 1970.
    Planned(Vec<Assignment>),
    /// The places of a task whose size is now known, or why it cannot run.
    Sized(usize, Result<Vec<Assignment>, String>),
    About(AttemptId, Report),
    Collected(AttemptId, Result<BTreeMap<String, Stamp>, (Verdict, String)>),
    Down(usize),
    /// The open tasks that have no usable place will not get one.
    Unplaceable(String),
    /// The place of a task that was offered.
    Placed(Box<Assignment>),
    /// A task cannot run, for this reason.
    Refused(usize, String),
    Cancel(usize),
    /// Take a task out of its queue, unless it has started, and offer it again.
    Recall(usize),
    /// No more tasks will be added.
    Close,
    /// Start nothing more, and let what runs end.
    Drain,
    /// Start nothing more, and cancel what runs.
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    Start(AttemptId),
    Cancel(AttemptId),
    /// Put the outputs of a successful attempt in place.
    Collect(AttemptId),
    /// An attempt is over, and has finished its task.
    Finish(AttemptId),
    /// An attempt is over, and whatever it wrote does not count.
    Close(AttemptId),
    /// Read the size of a task, and answer with [`Event::Sized`].
    Size(usize),
    Flagged(AttemptId),
    /// A task has failed for good.
    Failed(usize),
    /// Some task has no usable place. Answer with [`Event::Planned`] or [`Event::Unplaceable`].
    Replan,
    /// A task that was added needs a place. Answer with [`Event::Placed`] or [`Event::Refused`].
    Offer(usize),
    /// Such a task will not run again, though an attempt may have yet to stop.
    Settled(usize),
    /// A gang has a new round, whose attempts are each to be started in its time.
    Gather(usize),
    /// All of a round are at the barrier.
    Open(usize),
    /// A round is over.
    Disband(usize),
}

/// What a finished task leaves.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Done {
    pub attempt: AttemptId,
    /// A hash of its recipe and of all that its parents gave it.
    pub fingerprint: String,
    /// A hash of its scripts, and of what else it read that the fingerprint does not cover.
    pub undeclared: Option<String>,
    pub outputs: BTreeMap<String, Stamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Phase {
    #[default]
    Live,
    /// Being cancelled, and of no use even if it succeeds.
    Aborting,
    /// It has succeeded, and waits for its parents' own verdicts or for its turn to publish.
    Held,
    Collecting,
    Over,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Attempt {
    pub assignment: Assignment,
    pub grant: Grant,
    /// The numbers of its GPUs on each of its hosts.
    pub devices: Vec<u32>,
    pub private: bool,
    /// Attempts of parents that had not finished when it was started.
    pub relies: Vec<AttemptId>,
    pub is_first: bool,
    pub submitted: f64,
    pub job: Option<String>,
    pub pending_reason: Option<String>,
    pub host: Option<String>,
    pub start: Option<f64>,
    pub usage: Usage,
    pub flag: Option<Flag>,
    pub departure: Option<Departure>,
    pub phase: Phase,
    pub outcome: Option<Outcome>,
    /// The pilot job that it runs in.
    pub pilot: Option<AttemptId>,
    pub part: gang::Part,
}

/// A task's part of the state.
#[derive(Clone, Debug, Default)]
pub(crate) struct Node {
    /// A hash of its command and of the inputs that no task makes.
    pub recipe: String,
    /// An earlier run's result, if its outputs are intact and its recipe the same.
    pub prior: Option<Done>,
    pub done: Option<Done>,
    /// What [`Done::undeclared`] is to be, once an attempt has succeeded.
    pub undeclared: Option<String>,
    /// Set once the task will not run again.
    pub final_state: Option<TaskState>,
    pub reason: Option<String>,
    /// Its places, each with whether an attempt has been started there.
    pub assignments: Vec<(Assignment, bool)>,
    pub attempts: Vec<AttemptId>,
    /// The attempt whose checkpoint and unfinished outputs the next takes over.
    pub continues: Option<AttemptId>,
    pub children: Vec<usize>,
    pub gang: Option<usize>,
    /// The parents that it only streams from.
    streamed: BTreeSet<usize>,
    /// Its attempts that are not over.
    live: Vec<AttemptId>,
    stage: Stage,
    /// These two leave out the peers in its gang that it streams from.
    idle_parents: usize,
    unfinished_parents: usize,
    sizing: Option<bool>,
    least: Grant,
    tries: settle::Tries,
    /// Whether its place has been asked for, and not yet given.
    is_offered: bool,
    /// The sites that have failed it.
    avoided: Vec<usize>,
}

/// What a task's children can count on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Stage {
    #[default]
    Idle,
    Underway,
    Done,
}

/// A site's part of the state.
#[derive(Clone, Debug, Default)]
pub(crate) struct Load {
    pub limits: Limits,
    pub down: bool,
    pub tenure: slots::Tenure,
    /// Whether it can take tasks, if it is rented.
    pub has_instance: bool,
    attempts: u32,
    cores: u64,
    bytes: u64,
    gpus: u64,
    disk: u64,
    /// Planned start, task and assignment of what could start here.
    ready: BTreeSet<(u64, usize, usize)>,
    /// The predicted and measured seconds of recent tasks.
    pace: (f64, f64),
}

pub(crate) struct StateMachine<'a> {
    pub tasks: Cow<'a, [TaskSpec]>,
    pub sites: &'a [Site],
    pub nodes: Vec<Node>,
    pub loads: Vec<Load>,
    pub attempts: HashMap<AttemptId, Attempt>,
    /// The task that writes each output, and each input inside one.
    pub producers: HashMap<String, usize>,
    /// The tasks, parents first.
    pub order: Vec<usize>,
    /// The number of tasks whose final state is set.
    pub settled: usize,
    pub live: BTreeSet<AttemptId>,
    pub gangs: Vec<gang::Gang>,
    /// The gangs that have a round.
    under_way: BTreeSet<usize>,
    last_id: AttemptId,
    actions: Vec<Action>,
    /// Tasks to look at again.
    offers: Vec<usize>,
    /// Tasks that wait for a time of day.
    early: BTreeSet<(u64, usize)>,
    stranded: bool,
    halted: bool,
    /// Whether its tasks are added while it goes, and placed one at a time.
    pub is_brokered: bool,
    takes_more: bool,
}

impl<'a> StateMachine<'a> {
    pub(crate) fn new(tasks: &'a [TaskSpec], sites: &'a [Site], session: u32) -> Self {
        let outputs = tasks
            .iter()
            .enumerate()
            .flat_map(|(index, task)| task.outputs.iter().map(move |path| (path.as_str(), index)));
        let mut producers: HashMap<&str, usize> = outputs.collect();
        let inner = |path: &'a String| {
            Some((path.as_str(), *holders(path).find_map(|holder| producers.get(holder))?))
        };
        let read: Vec<_> = tasks.iter().flat_map(|task| &task.inputs).filter_map(inner).collect();
        producers.extend(read);
        let mut nodes = vec![Node::default(); tasks.len()];
        for (index, task) in tasks.iter().enumerate() {
            task.parents.iter().for_each(|parent| nodes[*parent].children.push(index));
            let makers = |paths: &[String]| -> BTreeSet<usize> {
                paths.iter().filter_map(|path| producers.get(path.as_str()).copied()).collect()
            };
            let node = &mut nodes[index];
            if !task.streams.is_empty() {
                node.streamed = &makers(&task.streams) - &makers(&task.inputs);
            }
            let awaited =
                task.parents.iter().filter(|parent| !task.is_peer(&tasks[**parent])).count();
            (node.idle_parents, node.unfinished_parents) = (awaited, awaited);
        }
        let mut waiting: Vec<usize> = tasks.iter().map(|task| task.parents.len()).collect();
        let (mut order, mut next): (Vec<usize>, _) =
            ((0..tasks.len()).filter(|task| waiting[*task] == 0).collect(), 0);
        while let Some(&task) = order.get(next) {
            next += 1;
            for &child in &nodes[task].children {
                waiting[child] -= 1;
                order.extend((waiting[child] == 0).then_some(child));
            }
        }
        let gangs = gang::gangs(tasks, &order);
        for (number, gang) in gangs.iter().enumerate() {
            gang.members.iter().for_each(|task| nodes[*task].gang = Some(number));
        }
        Self {
            tasks: tasks.into(),
            sites,
            nodes,
            loads: vec![Load::default(); sites.len()],
            attempts: HashMap::new(),
            producers: producers.into_iter().map(|(path, task)| (path.into(), task)).collect(),
            order,
            settled: 0,
            live: BTreeSet::new(),
            gangs,
            under_way: BTreeSet::new(),
            last_id: AttemptId(session, 0),
            actions: Vec::new(),
            offers: Vec::new(),
            early: BTreeSet::new(),
            stranded: false,
            halted: false,
            is_brokered: false,
            takes_more: false,
        }
    }

    pub(crate) fn handle(&mut self, event: Event) {
        match event {
            Event::Planned(assignments) => self.reassign(assignments),
            Event::Sized(task, Ok(assignments)) => {
                self.nodes[task].assignments =
                    assignments.into_iter().map(|assignment| (assignment, false)).collect();
                self.nodes[task].sizing = Some(true);
                self.offers.push(task);
            }
            Event::Sized(task, Err(reason)) | Event::Refused(task, reason) => {
                self.fail(task, reason)
            }
            Event::Placed(assignment) => self.place(*assignment),
            Event::Cancel(task) => self.cancel(task),
            Event::Recall(task) => self.recall(task),
            Event::Close => self.takes_more = false,
            Event::About(id, report) if self.live.contains(&id) => self.on_report(id, report),
            Event::About(..) => {}
            Event::Collected(id, result) => self.collected(id, result),
            Event::Down(site) => {
                self.loads[site].down = true;
                self.loads[site].ready.clear();
                self.stranded |= (0..self.tasks.len()).any(|task| self.is_stranded(task));
                // A task may have been waiting for its last replica, at this site.
                for task in 0..self.tasks.len() {
                    if self.is_open(task) {
                        self.reopen(task);
                    }
                }
            }
            Event::Unplaceable(reason) => {
                for task in self.order.clone() {
                    if self.is_stranded(task) {
                        self.fail(task, reason.clone());
                    }
                }
            }
            Event::Drain => self.halted = true,
            Event::Stop => {
                self.halted = true;
                let running = self.live.iter().filter(|id| self.attempts[id].phase == Phase::Live);
                self.actions.extend(running.map(|id| Action::Cancel(*id)));
            }
        }
    }

    /// Whether a task still needs a place.
    pub(crate) fn is_open(&self, task: usize) -> bool {
        self.nodes[task].final_state.is_none() && self.nodes[task].stage == Stage::Idle
    }

    fn is_stranded(&self, task: usize) -> bool {
        self.is_open(task)
            && !self.nodes[task].assignments.iter().any(|(assignment, _)| self.is_up(assignment))
    }

    fn is_up(&self, assignment: &Assignment) -> bool {
        assignment.sites.iter().all(|site| !self.loads[*site].down)
    }

    fn reassign(&mut self, assignments: Vec<Assignment>) {
        let mut reassigned = BTreeSet::new();
        for assignment in assignments {
            let task = assignment.task;
            if self.is_open(task) {
                if reassigned.insert(task) {
                    self.nodes[task].assignments.clear();
                    self.nodes[task].sizing = None;
                } else if self.nodes[task].gang.is_some() {
                    // A replica would have no peers.
                    continue;
                }
                self.nodes[task].assignments.push((assignment, false));
            }
        }
        self.loads.iter_mut().for_each(|load| load.ready.clear());
        self.offers = self.order.iter().rev().copied().collect();
    }

    fn on_report(&mut self, id: AttemptId, report: Report) {
        let attempt = self.attempts.get_mut(&id).expect("live attempts are known");
        match report {
            Report::Queued { job } => (attempt.job, attempt.pending_reason) = (Some(job), None),
            Report::Pending { reason } => attempt.pending_reason = reason,
            Report::Arrived { host } => self.arrived(id, host),
            Report::Running { host, start } => {
                (attempt.host, attempt.start) = (Some(host), Some(start));
                let node = &self.nodes[attempt.assignment.task];
                self.offers.extend(
                    node.children.iter().filter(|child| !self.nodes[**child].streamed.is_empty()),
                );
            }
            Report::Sample(usage) => {
                attempt.usage = usage;
                self.review(id, false);
            }
            Report::Ended(outcome) => self.ended(id, outcome),
        }
    }

    /// Sets a task's final state.
    fn set_final_state(&mut self, task: usize, final_state: TaskState) {
        self.nodes[task].final_state = Some(final_state);
        self.settled += 1;
        self.actions.extend(self.is_brokered.then_some(Action::Settled(task)));
        self.restage(task);
    }

    /// Tells a task's children what they can now count on.
    fn restage(&mut self, task: usize) {
        let node = &self.nodes[task];
        let stage = match () {
            () if node.done.is_some() => Stage::Done,
            () if self.usable(task).is_some() => Stage::Underway,
            () => Stage::Idle,
        };
        let old = std::mem::replace(&mut self.nodes[task].stage, stage);
        for index in 0..if old == stage { 0 } else { self.nodes[task].children.len() } {
            let child = self.nodes[task].children[index];
            if self.tasks[child].is_peer(&self.tasks[task]) {
                continue;
            }
            let node = &mut self.nodes[child];
            node.idle_parents = node.idle_parents + usize::from(stage == Stage::Idle)
                - usize::from(old == Stage::Idle);
            node.unfinished_parents -= usize::from(stage == Stage::Done);
            self.offers.push(child);
        }
    }

    /// The oldest attempt of a task that may yet finish it.
    fn usable(&self, task: usize) -> Option<AttemptId> {
        self.nodes[task].live.iter().copied().find(|id| self.attempts[id].phase != Phase::Aborting)
    }

    /// How far a task has got.
    pub(crate) fn state(&self, task: usize) -> TaskState {
        let node = &self.nodes[task];
        let begun = |id: &AttemptId| {
            self.attempts[id].start.is_some()
                || node.gang.is_none() && !self.is_batch(self.attempts[id].assignment.sites[0])
        };
        node.final_state.unwrap_or_else(|| match () {
            () if node.live.iter().any(begun) => TaskState::Running,
            () if !node.live.is_empty() => TaskState::Queued,
            () if self.halted => TaskState::Cancelled,
            () => TaskState::Waiting,
        })
    }

    /// A task and its resource, for a message.
    pub(crate) fn label(&self, assignment: &Assignment) -> String {
        let (task, site) = (&self.tasks[assignment.task], &self.sites[assignment.sites[0]]);
        format!("task `{}` on `{}`", task.id, site.resource)
    }

    fn is_batch(&self, site: usize) -> bool {
        self.sites[site].endpoint.queue.is_some()
    }

    /// Whether nothing runs, and nothing more will.
    pub(crate) fn is_over(&self) -> bool {
        self.live.is_empty()
            && self.actions.is_empty()
            && (self.halted || !self.takes_more && self.settled == self.tasks.len())
    }
}
