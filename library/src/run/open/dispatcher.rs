//! Between the client and the controller: the tasks that wait, what their programs have shown, and
//! when another round of placing is due.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use ecost_binder::broker::{self, Broker, Decision, Ending, Placed, Retry, Standing, Turn};
use ecost_binder::history::Row;
use ecost_binder::{Assignment, ModelId, ModelRun, Site, Subject, bytes_in, digest};
use ecost_record::Verdict;
use ecost_units::Error;

use super::needs::{Needs, Program, RECENT};
use super::placing::{Gate, Load, Round};
use super::pools::Pool;
use super::{Client, Request, Submission};
use crate::history;
use crate::plan::Loaded;
use crate::run::forecaster::Forecaster;

/// A round waits so many times as long as the last one took: after news, and with none. So the time
/// spent on placing is a share of the run's, however many tasks wait.
const ROUNDS_APART: (u32, u32) = (4, 50);
/// The least time between two rounds with no news.
const IDLE: Duration = Duration::from_millis(100);
/// Tasks are gathered for a queue until none has come for the first time, or for the second in all.
/// That is also the least time between two deliveries to a queue that has work.
const GATHERING: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(2));

struct Task {
    submission: Submission,
    program: usize,
    input_bytes: u64,
    /// Its needs, by the edition of its program that gave them.
    needs: Option<(u32, Needs)>,
    retry: Retry,
    attempts: Vec<Row>,
}

pub(super) struct Dispatcher<'a> {
    loaded: &'a Loaded,
    root: &'a Path,
    requests: &'a Receiver<Request>,
    client: &'a mut dyn Client,
    history: history::Reader,
    forecaster: Forecaster,
    pools: Vec<Pool<'a>>,
    /// By pool: the wait of its last job, and when it was last in line for tasks.
    queues: Vec<(Option<f64>, Option<Instant>)>,
    /// Those that have not ended, by index.
    tasks: HashMap<usize, Task>,
    indices: HashMap<String, usize>,
    waiting: BTreeSet<usize>,
    programs: Vec<Program>,
    program_indices: HashMap<String, usize>,
    /// The first and the last arrival with no pause between.
    burst: Option<(Instant, Instant)>,
    /// When the last round ended, and how long it took.
    last_round: (Instant, Duration),
    has_news: bool,
    is_deserted: bool,
}

impl<'a> Dispatcher<'a> {
    pub(super) fn new(
        loaded: &'a Loaded,
        sites: &[Site],
        root: &'a Path,
        requests: &'a Receiver<Request>,
        client: &'a mut dyn Client,
    ) -> Self {
        let pools = Pool::all(&loaded.resources, sites);
        let waits = pools.iter().any(|pool| pool.is_queue).then(history::past_waits);
        let waits = waits.and_then(Result::ok).unwrap_or_default();
        Self {
            forecaster: Forecaster::new(loaded, "", &history::Reader::default(), &waits),
            history: history::Reader::open(),
            queues: vec![(None, None); pools.len()],
            tasks: HashMap::new(),
            indices: HashMap::new(),
            waiting: BTreeSet::new(),
            programs: Vec::new(),
            program_indices: HashMap::new(),
            burst: None,
            last_round: (Instant::now(), Duration::ZERO),
            has_news: false,
            is_deserted: false,
            loaded,
            root,
            requests,
            client,
            pools,
        }
    }

    fn pool_of(&self, site: usize) -> usize {
        self.pools.partition_point(|pool| pool.site <= site) - 1
    }

    fn speed_of(&self, row: &Row) -> f64 {
        let resource = self.loaded.resources.resources.iter().find(|r| r.name == row.resource);
        resource.and_then(|resource| resource.speed).unwrap_or(1.0)
    }

    fn admit(&mut self, mut submission: Submission) -> broker::Request {
        let (index, time) = (self.indices.len(), Instant::now());
        // Tasks compare only if they have the same sizes by name, and the same cores and GPUs.
        let Submission { task, program, at, stated, .. } = &submission;
        let shape = stated.as_ref().ok().map(|stated| (stated.cores.unwrap_or(1), stated.gpus));
        let (spec, key) = (Box::new(task.clone()), digest(&(program, at.parameters(), shape)));
        let sizes = task.inputs.iter().filter_map(|path| bytes_in(&self.root.join(path)).ok());
        let (input_bytes, program) = (sizes.sum(), self.program(&key));
        submission.program = key;
        self.indices.insert(spec.id.clone(), index);
        let (needs, retry, attempts) = Default::default();
        self.tasks.insert(index, Task { submission, program, input_bytes, needs, retry, attempts });
        let going = self.burst.filter(|(_, last)| time - *last < GATHERING.0);
        self.burst = Some((going.map_or(time, |(first, _)| first), time));
        broker::Request::Add(spec)
    }

    /// The index of a program, which is looked up in the history the first time.
    fn program(&mut self, key: &str) -> usize {
        if !self.program_indices.contains_key(key) {
            let mut program = Program::default();
            for row in self.history.of_program(key, RECENT) {
                program.add(&row, self.speed_of(&row));
            }
            self.program_indices.insert(key.to_owned(), self.programs.len());
            self.programs.push(program);
        }
        self.program_indices[key]
    }

    fn gates(&self, placed: &[(Load, usize, Turn)]) -> Vec<Gate> {
        let is_gathering = self.burst.is_some_and(|(first, last)| {
            last.elapsed() < GATHERING.0 && first.elapsed() < GATHERING.1
        });
        let mut has_work = vec![false; self.pools.len()];
        placed.iter().for_each(|(_, pool, _)| has_work[*pool] = true);
        let gate = |(&(last_wait, served), has_work): (&(_, Option<Instant>), bool)| {
            let is_rested = !has_work || served.is_none_or(|at| at.elapsed() >= GATHERING.1);
            Gate { is_open: is_rested && !is_gathering, last_wait }
        };
        self.queues.iter().zip(has_work).map(gate).collect()
    }

    fn complete(&self, index: usize, pool: usize, assignment: Assignment) -> Box<Assignment> {
        let Submission { task, program, at, .. } = &self.tasks[&index].submission;
        let resource = self.pools[pool].resource;
        let mut assignment = Box::new(assignment);
        (assignment.task, assignment.command) = (index, self.client.command(task, resource));
        let run = ModelRun {
            model: ModelId {
                program: program.clone(),
                path: String::new(),
                measurements: Vec::new(),
            },
            machine: resource.name.clone(),
            partition: resource.partition.clone(),
            at: at.clone(),
        };
        assignment.forecast.subject = Subject { model: Some(Box::new(run)), ..Subject::default() };
        assignment
    }
}

/// A task as placing sees it now, unless what it states is in error.
fn load(
    tasks: &mut HashMap<usize, Task>,
    programs: &[Program],
    index: usize,
) -> Result<Load, Error> {
    let task = tasks.get_mut(&index).expect("a task is kept until it ends");
    let (program, input_bytes) = (&programs[task.program], task.input_bytes);
    task.needs.take_if(|(edition, _)| *edition != program.edition);
    let fresh = || (program.edition, program.needs(&task.submission.at, input_bytes));
    let (needs, stated) = (task.needs.get_or_insert_with(fresh).1, task.submission.stated.clone()?);
    Ok(Load { program: task.program, precedents: program.finished, stated, needs, input_bytes })
}

impl Broker for Dispatcher<'_> {
    fn request(&mut self) -> Option<broker::Request> {
        loop {
            return Some(match self.requests.try_recv() {
                Ok(Request::Submit(new)) if self.indices.contains_key(&new.task.id) => {
                    log::warn!("a second task named `{}` is left out", new.task.id);
                    continue;
                }
                Ok(Request::Submit(submission)) => self.admit(*submission),
                Ok(Request::Cancel(id)) => match self.indices.get(&id) {
                    Some(index) => broker::Request::Cancel(*index),
                    None => continue,
                },
                Ok(Request::Close) => broker::Request::Close,
                Ok(Request::Stop) => broker::Request::Stop,
                Err(TryRecvError::Disconnected) if !self.is_deserted => {
                    self.is_deserted = true;
                    broker::Request::Stop
                }
                Err(_) => return None,
            });
        }
    }

    fn offer(&mut self, task: usize, retry: Retry) {
        if let Some(known) = self.tasks.get_mut(&task) {
            (known.retry, self.has_news) = (retry, true);
            self.waiting.insert(task);
        }
    }

    fn is_due(&self) -> bool {
        let (ended, took) = self.last_round;
        let pause = match self.has_news && !self.waiting.is_empty() {
            true => ROUNDS_APART.0 * took,
            false => IDLE.max(ROUNDS_APART.1 * took),
        };
        !self.tasks.is_empty() && ended.elapsed() >= pause
    }

    fn decide(&mut self, standing: &Standing<'_>) -> Vec<Decision> {
        self.programs.iter_mut().for_each(Program::learn);
        let (began, mut decisions) = (Instant::now(), Vec::new());
        let (mut indices, mut placed) = (Vec::new(), Vec::new());
        for Placed { assignment, turn } in &standing.placed {
            if let Ok(load) = load(&mut self.tasks, &self.programs, assignment.task) {
                indices.push(assignment.task);
                placed.push((load, self.pool_of(assignment.sites[0]), *turn));
            }
        }
        let (gates, no_slowdowns) = (self.gates(&placed), HashMap::new());
        let costs = self.forecaster.costs(self.loaded, &no_slowdowns);
        let mut round = Round::new(&self.pools, &gates, &standing.sites, &costs, &placed);
        let mut decided = Vec::new();
        for &index in &self.waiting {
            if round.is_full() {
                break;
            }
            let found = load(&mut self.tasks, &self.programs, index)
                .and_then(|load| Ok((load, round.place(&load, &self.tasks[&index].retry)?)));
            decisions.push(match found {
                Ok((load, (pool, is_sent))) => {
                    if gates[pool].is_open {
                        self.queues[pool].1 = Some(began);
                    }
                    if !is_sent {
                        continue;
                    }
                    Decision::Place(self.complete(index, pool, round.assignment(&load, pool)))
                }
                Err(error) => {
                    let id = &self.tasks[&index].submission.task.id;
                    Decision::Refuse(index, error.context(format_args!("task `{id}`")))
                }
            });
            decided.push(index);
        }
        decided.iter().for_each(|index| _ = self.waiting.remove(index));
        for (index, (load, pool, turn)) in indices.into_iter().zip(placed).rev() {
            if let (true, Turn::Queued(waited)) = (self.waiting.is_empty(), turn)
                && round.takes_back(&load, &self.tasks[&index].retry, pool, waited)
            {
                decisions.push(Decision::Recall(index));
            }
        }
        (self.last_round, self.has_news) = ((Instant::now(), began.elapsed()), false);
        decisions
    }

    fn started(&mut self, task: usize) {
        if let Some(task) = self.tasks.get(&task) {
            self.client.started(&task.submission.task);
        }
    }

    fn fault(&self, site: usize, status: i32, log: &str) -> Option<Error> {
        self.client.fault(self.pools[self.pool_of(site)].resource, status, log)
    }

    fn measured(&mut self, task: usize, row: &mut Row) {
        let speed = self.speed_of(row);
        let Some(task) = self.tasks.get_mut(&task) else { return };
        let spec = &task.submission.task;
        if row.verdict == Verdict::Succeeded.to_string() && !self.client.is_whole(spec) {
            row.verdict = Verdict::Failed.to_string();
        }
        // The run's folder will be gone.
        row.workflow.clone_from(&spec.kind);
        self.programs[task.program].add(row, speed);
        task.attempts.push(row.clone());
        if let Some(pool) = self.pools.iter().position(|pool| pool.resource.name == row.resource) {
            self.queues[pool].0 = row.wait.or(self.queues[pool].0);
        }
    }

    fn ended(&mut self, task: usize, ending: Ending) {
        self.waiting.remove(&task);
        self.has_news = true;
        if let Some(Task { submission, attempts, .. }) = self.tasks.remove(&task) {
            self.client.ended(&submission.task, ending, attempts);
        }
    }
}
