//! The local back end: a supervisor for each attempt, on the agent's own host.
//!
//! Supervisors are forked from the agent, not executed, so a task costs one `exec`: its own.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::time::{Duration, Instant};

use ecost_os::lock::host_name;
use ecost_os::reaper::{self, Reaped};
use ecost_os::signal::{Signal, Signals, kill};
use ecost_record::Verdict;

use crate::attempt::{AttemptId, Executor, Order, Outcome, Reply, Report, Request};
use crate::batch;
use crate::batch::jobs::{Batch, Shape};
use crate::os;
use crate::spool::{Place, Record, Started, kill_marked};
use crate::supervisor::{CANNOT_RECORD, supervise};

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

pub(super) struct Direct {
    place: Place,
    children: HashMap<i32, AttemptId>,
    watched: BTreeMap<AttemptId, Watch>,
    last_look: Instant,
}

#[derive(Default)]
struct Watch {
    seen: Record,
    /// The supervisor is this agent's child, and may not have taken its lock yet.
    is_child: bool,
    cancelled: bool,
}

impl Direct {
    pub(super) fn new(place: Place) -> Self {
        let (children, watched) = Default::default();
        Self { place, children, watched, last_look: Instant::now() }
    }

    fn start(&mut self, order: &Order) -> io::Result<()> {
        let body = || os::detach().map_or(CANNOT_RECORD, |()| supervise(&self.place, order));
        // SAFETY: an agent in this role starts no thread.
        let pid = unsafe { reaper::fork(body) }?;
        self.children.insert(pid, order.id);
        self.watched.entry(order.id).or_default().is_child = true;
        Ok(())
    }

    /// Reports what is new about an attempt. `status` is its supervisor's, if that just exited.
    fn look(&mut self, id: AttemptId, status: Option<i32>, replies: &mut Vec<Reply>) {
        let Some(watch) = self.watched.get_mut(&id) else { return };
        watch.is_child &= status.is_none();
        let settled = if watch.is_child && !watch.cancelled { None } else { self.place.settle(id) };
        let Some(record) = settled else {
            let record = self.place.read(id);
            replies.extend(record.news(&watch.seen).map(|report| Reply::About(id, report)));
            let is_to_stop = |by: &&Started| watch.cancelled && by.host == host_name();
            record.started.iter().filter(is_to_stop).for_each(|by| kill(by.pid, Signal::TERM));
            watch.seen = record;
            return;
        };
        self.watched.remove(&id);
        if record.outcome.is_none() {
            kill_marked(&self.place.file(id, "record"));
        }
        let outcome = match status {
            Some(code @ CANNOT_RECORD..128) => {
                let error = io::Error::from_raw_os_error(code - CANNOT_RECORD);
                let reason =
                    format!("cannot write in {}: {error}", self.place.attempts().display());
                Outcome::of(Verdict::Failed, reason)
            }
            _ => record.into_outcome(),
        };
        replies.push(Reply::About(id, Report::Ended(outcome)));
    }
}

impl Executor for Direct {
    fn handle(&mut self, request: Request, replies: &mut Vec<Reply>) {
        let (ids, cancelled) = match request {
            Request::Adopt(ids) => (ids, false),
            Request::Cancel(ids) => (ids, true),
            Request::Open(ids, peers) => return self.place.open_gates(&ids, &peers),
            Request::Drain(_) => return,
            Request::Start(orders) => {
                for order in orders {
                    if let Err(error) = self.start(&order) {
                        let reason = format!("cannot start a supervisor: {error}");
                        let outcome = Outcome::of(Verdict::Failed, reason);
                        replies.push(Reply::About(order.id, Report::Ended(outcome)));
                    }
                }
                return;
            }
        };
        for id in ids {
            self.watched.entry(id).or_default().cancelled |= cancelled;
            if cancelled {
                self.place.ask_to_stop(id);
            }
            self.look(id, None, replies);
        }
    }

    fn poll(&mut self, replies: &mut Vec<Reply>) -> Duration {
        while let Reaped::Child(pid, status) = reaper::reap() {
            if let Some(id) = self.children.remove(&pid) {
                self.look(id, Some(status), replies);
            }
        }
        if self.last_look.elapsed() >= BETWEEN_LOOKS {
            self.last_look = Instant::now();
            for id in self.watched.keys().copied().collect::<Vec<_>>() {
                self.look(id, None, replies);
            }
        }
        if self.watched.is_empty() { Duration::MAX } else { BETWEEN_LOOKS }
    }
}

/// Runs this job's share of a batch. A lone task's failure is the job's, for its dependants.
pub(super) fn run_job(batch: Batch) -> io::Result<()> {
    let element = batch::enter_job();
    let lanes = match batch.shape {
        Shape::Pack { lanes } => lanes as usize,
        Shape::Single | Shape::Array => {
            let index = element.filter(|_| batch.shape == Shape::Array);
            let order = batch.orders.get(index.unwrap_or(0));
            let order = order.ok_or_else(|| io::Error::other("the array has no such element"))?;
            std::process::exit(supervise(&batch.place, order));
        }
    };
    let signals = Signals::install()?;
    // The shell that was here before may have left a child of its own.
    let (mut orders, mut running) = (batch.orders.iter(), HashSet::new());
    loop {
        while running.len() < lanes && !signals.told_to_stop() {
            let Some(order) = orders.next() else { break };
            let order = &Order { shares_job: true, ..order.clone() };
            // SAFETY: an agent in this role starts no thread.
            running.insert(unsafe { reaper::fork(|| supervise(&batch.place, order)) }?);
        }
        // A system may signal only the job's first process.
        running.iter().filter(|_| signals.told_to_stop()).for_each(|pid| kill(*pid, Signal::TERM));
        match reaper::reap() {
            Reaped::Child(pid, _) => drop(running.remove(&pid)),
            Reaped::AllRunning => drop(signals.wait(None, Duration::MAX)),
            Reaped::NoChildren => return Ok(()),
        }
    }
}
