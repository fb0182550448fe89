//! The controller: the edge between the state machine and the world.

mod act;
mod backups;
pub(crate) mod bind;
mod containers;
mod diagnosis;
mod dry_run;
mod fault_tolerance;
mod freshness;
mod gathering;
pub(crate) mod history_writer;
mod inventory;
mod open;
mod orders;
mod record;
mod renting;
mod replacing;
mod resume;
mod scripts;
mod slots;
mod stop;

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use ecost_os::lock::Lock;
use ecost_record::{Planned, Run, RunState};
use ecost_units::{Error, Result};
use ecost_workflow::{Container, Package};

use crate::attempt::{AttemptId, Report, now};
use crate::connection::host::Home;
use crate::connection::{Connection, Message, Update};
use crate::folder::RunFolder;
use crate::journal::{Entry, Journal, Past};
use crate::lease::Leases;
use crate::prune::prune;
use crate::stamp::{Stamp, digest};
use crate::state_machine::{Event, StateMachine};
use crate::work::{Endpoint, Planner, Site, TaskSpec};
pub use dry_run::{Expected, Step, command_line, dry_run, is_up_to_date};
use history_writer::HistoryWriter;
use inventory::Inventory;
pub use open::run_open;
use orders::Orders;
pub use replacing::{Origin, Replaced};
pub use stop::{cancel, clear_up_after};

const TICK: Duration = Duration::from_millis(100);

/// What to run, and how.
pub struct Settings<'a> {
    /// Where the run's state is kept.
    pub folder: &'a RunFolder,
    /// The tasks, which must form no cycle.
    pub tasks: &'a [TaskSpec],
    /// The kinds of task that are left for a later stage. If there are any, success leaves the run
    /// open, for that stage to resume.
    pub later: &'a [String],
    /// The nodes.
    pub sites: &'a [Site],
    /// How long a host may be out of reach before its tasks are moved.
    pub patience: Duration,
    /// The history to add to.
    pub history: Option<PathBuf>,
}

/// How a run stands.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The number of tasks.
    pub total: usize,
    /// How many will not run again.
    pub settled: usize,
    /// The tasks that are running or queued.
    pub active: Vec<String>,
    /// The seconds that the rest should take.
    pub remaining: f64,
}

/// Follows a run for the user.
pub trait Observer {
    /// Something that the user should read.
    fn notice(&mut self, text: &str);
    /// The run has gone on.
    fn progress(&mut self, summary: &Summary);
}

/// What gives tasks their places.
enum Placer<'a> {
    /// All tasks are known from the start.
    Planner(&'a mut dyn Planner),
    /// They arrive while the run goes.
    Broker(Box<open::Intake<'a>>),
}

struct Controller<'a> {
    settings: &'a Settings<'a>,
    placer: Placer<'a>,
    observer: &'a mut dyn Observer,
    fsm: StateMachine<'a>,
    home: Home,
    past: Past,
    journal: Journal,
    leases: Leases,
    gatherings: gathering::Gatherings,
    slots: slots::Slots,
    history: HistoryWriter,
    renting: Option<renting::Renting>,
    diagnosis: diagnosis::Diagnosis,
    connections: HashMap<Endpoint, Connection>,
    builds: HashMap<(Endpoint, Package), Result<PathBuf>>,
    provisions: HashMap<(Endpoint, Container), Result<crate::container::Provision>>,
    news: (Sender<Update>, Receiver<Update>),
    /// Each task's place in the first plan that had it.
    planned: Vec<Option<Planned>>,
    files: Inventory,
    sources: freshness::Sources,
    /// What the attempts that are being collected have read besides.
    also_read: HashMap<AttemptId, BTreeMap<String, Stamp>>,
    displaced: Vec<replacing::Displaced>,
    backups: HashMap<usize, Vec<backups::Backup>>,
    began: f64,
    replans: u32,
    planning_time: Duration,
    /// Whether a task has left its predicted interval since the last plan.
    deviated: bool,
    /// The state and the error that end the run early.
    halt: Option<(RunState, Option<Error>)>,
    due: Due,
}

/// When each periodic job is next to be done.
struct Due {
    tick: Instant,
    record: Instant,
    replan: Instant,
    /// Whether the record lags behind.
    changed: bool,
}

/// The right to run in a workflow's folder, which lasts from the first stage to the last.
pub struct Hold {
    lock: Lock,
    signal: Arc<AtomicUsize>,
}

impl Hold {
    /// Locks the folder. From now on SIGINT and SIGTERM cancel the run, and a second one ends the
    /// process at once.
    pub fn take(folder: &RunFolder) -> Result<Self> {
        let lock = folder.lock()?;
        let signal = catch_signals()
            .map_err(|error| Error::new(format!("cannot catch signals: {error}"), "try again"))?;
        Ok(Self { lock, signal })
    }
}

/// Runs or resumes a workflow, and returns its record. A task's failure is not an error.
pub fn run(
    hold: &Hold,
    settings: &Settings<'_>,
    planner: &mut dyn Planner,
    observer: &mut dyn Observer,
) -> Result<Run> {
    let mut controller = Controller::begin(settings, Placer::Planner(planner), observer)?;
    let was_closed = controller.past.unfinished_since.is_none();
    let resumed = controller.open_cloud().and_then(|()| controller.resume());
    // An interrupted run stays open, to be resumed once the fault is mended.
    resumed.clone().or_else(|error| if was_closed { Ok(()) } else { Err(error) })?;
    if let Err(error) = resumed.and_then(|()| controller.bind()) {
        if controller.fsm.live.is_empty() {
            controller.journal.add(&Entry::Closed);
            // The user needs the first error, not one that follows from it.
            let _ = controller.journal.write();
            return Err(error);
        }
        controller.stop(RunState::Failed, Some(error), Event::Drain);
    }
    controller.drive(&hold.signal, &hold.lock)?;
    controller.finish()
}

/// Opens the journal and writes the beginning of a session, which `past` then includes.
fn begin_session(
    folder: &RunFolder,
    past: &mut Past,
    levels: usize,
    patience: Duration,
) -> Result<(Journal, Home)> {
    let token = digest(&(now(), std::process::id(), ecost_os::lock::host_name()));
    if past.run.is_empty() {
        past.run = token[..8].to_owned();
    }
    // Records without a journal that knows them must not be taken for those of new attempts.
    let records = fs::read_dir(folder.place.attempts()).into_iter().flatten().flatten();
    let sessions =
        records.filter_map(|record| record.file_name().to_str()?.split('-').next()?.parse().ok());
    past.session = sessions.fold(past.session, u32::max).saturating_add(1);
    let begin = || {
        fs::write(folder.place.spool.join("token"), token)?;
        fs::remove_file(folder.stop_request())
            .or_else(|error| if folder.stop_request().exists() { Err(error) } else { Ok(()) })?;
        let mut journal = Journal::open(&folder.journal(), past)?;
        journal.add(&Entry::Session { number: past.session, at: now() });
        journal.sync().map(|()| journal)
    };
    let mut journal = begin().map_err(|error| Error::io("write", &folder.journal(), &error))?;
    renting::write_off(past, &mut journal);
    Ok((journal, Home::new(folder.place.clone(), past.run.clone(), levels, patience)?))
}

/// The number of the signal that asks for a stop, or 0.
fn catch_signals() -> std::io::Result<Arc<AtomicUsize>> {
    let (signal, seen) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    for number in [libc::SIGINT, libc::SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(number, 128 + number, seen.clone())?;
        signal_hook::flag::register(number, seen.clone())?;
        signal_hook::flag::register_usize(number, signal.clone(), number as usize)?;
    }
    Ok(signal)
}

impl<'a> Controller<'a> {
    /// Reads the journal, and begins a session in it.
    fn begin(
        settings: &'a Settings<'a>,
        placer: Placer<'a>,
        observer: &'a mut dyn Observer,
    ) -> Result<Self> {
        let folder = settings.folder;
        let mut past = Past::read(&folder.journal())?;
        // After a failure the journal is whole, be it the old one or the new.
        if prune(&folder.place, &past).unwrap_or(true) {
            past = Past::read(&folder.journal())?;
        }
        let (journal, home) =
            begin_session(folder, &mut past, orders::levels(settings.tasks), settings.patience)?;
        let leases = Leases::new(&home, past.session);
        leases.sweep().iter().for_each(|error| observer.notice(&format!("warning: {error}")));
        let start = Instant::now();
        Ok(Self {
            fsm: match placer {
                Placer::Planner(_) => {
                    StateMachine::new(settings.tasks, settings.sites, past.session)
                }
                Placer::Broker(_) => StateMachine::open(settings.sites, past.session),
            },
            history: HistoryWriter::start(settings.history.clone()),
            diagnosis: Default::default(),
            began: past.unfinished_since.unwrap_or_else(now),
            planned: vec![None; settings.tasks.len()],
            due: Due { tick: start, record: start, replan: start, changed: true },
            connections: HashMap::new(),
            renting: None,
            builds: HashMap::new(),
            provisions: HashMap::new(),
            news: mpsc::channel(),
            files: Inventory::new(settings, &mut past),
            sources: HashMap::new(),
            also_read: HashMap::new(),
            displaced: Vec::new(),
            backups: HashMap::new(),
            gatherings: Default::default(),
            slots: slots::Slots::of(settings.sites),
            replans: 0,
            planning_time: Duration::ZERO,
            deviated: false,
            halt: None,
            settings,
            placer,
            observer,
            home,
            past,
            journal,
            leases,
        })
    }

    fn orders(&self) -> Orders<'_> {
        Orders { fsm: &self.fsm, home: &self.home, files: &self.files }
    }

    fn drive(&mut self, signal: &AtomicUsize, lock: &Lock) -> Result<()> {
        let mut cancelled = false;
        loop {
            if Instant::now() >= self.due.tick && !lock.is_held() {
                return Err(Error::new(
                    "`.ecost` was removed, or a run on another host took over while this one was suspended",
                    "see `ecost status`; the tasks that were under way go on",
                ));
            }
            if !cancelled
                && (signal.load(Relaxed) != 0
                    || Instant::now() >= self.due.tick
                        && self.settings.folder.stop_request().exists())
            {
                cancelled = true;
                self.observer.notice("cancelling; a second Ctrl-C leaves at once, without waiting for the tasks to stop");
                self.stop(RunState::Cancelled, None, Event::Stop);
            }
            self.act();
            self.consult_broker();
            if self.fsm.is_over() {
                return Ok(());
            }
            if Instant::now() >= self.due.tick {
                self.tick();
                continue;
            }
            let first = self
                .news
                .1
                .recv_timeout(self.due.tick.saturating_duration_since(Instant::now()))
                .ok();
            for news in first.into_iter().chain(self.news.1.try_iter()).collect::<Vec<_>>() {
                self.on_update(news);
            }
        }
    }

    fn stop(&mut self, state: RunState, error: Option<Error>, event: Event) {
        self.halt.get_or_insert((state, error));
        self.fsm.handle(event);
    }

    fn on_update(&mut self, news: Update) {
        self.shun_lost_instances();
        self.due.changed = true;
        match news {
            Update::About(id, report) if !self.fsm.attempts.contains_key(&id) => {
                self.on_pilot(id, report)
            }
            Update::About(id, report) => {
                if let Report::Sample(usage) = report {
                    self.sampled(id, usage);
                }
                let report = self.review(id, report);
                self.fsm.handle(Event::About(id, report));
            }
            Update::Collected(id, result) => self.fsm.handle(Event::Collected(id, result)),
            Update::Notice(text) => self.observer.notice(&format!("warning: {text}")),
            Update::Down(endpoint, why) => {
                self.give_up(&endpoint, &format!("the connection is lost: {why}"))
            }
        }
    }

    /// Saves the record and shows progress, at a pace that keeps their cost small.
    fn tick(&mut self) {
        let start = Instant::now();
        self.due.tick = start + TICK;
        self.leases.keep_guarded();
        self.tend_slots();
        self.tend_gatherings();
        self.tend_instances();
        if self.deviated && start >= self.due.replan && self.halt.is_none() {
            self.replan_if_it_pays();
        }
        // Nobody reads the record of an open run, whose folder is its own.
        if start < self.due.record || self.fsm.is_brokered {
            return;
        }
        let remaining = self.fsm.remaining(&self.fsm.progress(now()), None);
        if std::mem::take(&mut self.due.changed) {
            // The record is only a view. The journal's own writes report a full disk.
            let _ = self
                .settings
                .folder
                .save(&Run { remaining: Some(remaining), ..self.record(RunState::Running) });
        }
        let active = self
            .fsm
            .live
            .iter()
            .map(|id| self.fsm.tasks[self.fsm.attempts[id].assignment.task].id.clone());
        self.observer.progress(&Summary {
            total: self.fsm.tasks.len(),
            settled: self.fsm.settled,
            active: active.collect(),
            remaining,
        });
        self.due.record = Instant::now() + 50 * start.elapsed();
    }

    /// Frees the staged copies on each host, unless an attempt that was given up may still use them
    /// for a later run.
    fn clear_work_folders(&mut self) {
        let is_idle =
            |endpoint: &Endpoint| self.past.abandoned().all(|start| start.endpoint != *endpoint);
        let staged = self
            .connections
            .iter()
            .filter(|(b, c)| !c.host.shared && (self.fsm.is_brokered || is_idle(b)));
        let ask = |(endpoint, connection): (&Endpoint, &Connection)| {
            let (done, answer) = mpsc::channel();
            connection.send(Message::ClearUp(self.home.levels, done));
            Some((endpoint.access.transport()?.remote().host.to_owned(), answer))
        };
        for (host, answer) in staged.filter_map(ask).collect::<Vec<_>>() {
            self.observer.notice(&match answer.recv() {
                Ok(Ok(kept)) if !kept.is_empty() => format!(
                    "kept on `{host}`, with no copy here: {}{}",
                    kept[0].display(),
                    if kept.len() > 1 {
                        format!(" and {} more", kept.len() - 1)
                    } else {
                        "".into()
                    }
                ),
                Ok(Err(error)) => {
                    format!("warning: cannot clear the work folder on `{host}`: {error}")
                }
                _ => continue,
            });
        }
    }

    fn finish(mut self) -> Result<Run> {
        self.close_cloud();
        self.put_back();
        let all_done = self.fsm.nodes.iter().all(|node| node.done.is_some());
        let (state, error) = self.halt.take().unwrap_or((RunState::Failed, None));
        let run = self.record(if all_done { RunState::Finished } else { state });
        let goes_on = all_done && !self.settings.later.is_empty();
        let interim = goes_on.then(|| self.record(RunState::Running));
        if !goes_on {
            self.journal.add(&Entry::Closed);
        }
        let folder = self.settings.folder;
        let kept = (!self.fsm.is_brokered).then(|| interim.as_ref().unwrap_or(&run));
        let saved = self.journal.sync().and_then(|()| kept.map_or(Ok(()), |run| folder.save(run)));
        if all_done && !goes_on && saved.is_ok() {
            crate::cloud::charges::clear(&folder.place);
        } else if let Some(spent) = run.spent.filter(|_| error.is_some()) {
            self.observer.notice(&format!("note: instances have cost {spent:.4}"));
        }
        // Nothing resumes a run whose tasks were brought to it.
        if (all_done && !goes_on || self.fsm.is_brokered) && saved.is_ok() {
            self.clear_work_folders();
        }
        for error in self.leases.close().into_iter().chain(self.history.finish().err()) {
            self.observer.notice(&format!("warning: {error}"));
        }
        match error {
            Some(error) => Err(error),
            None => {
                saved.map(|()| run).map_err(|error| Error::io("write", &folder.journal(), &error))
            }
        }
    }
}
