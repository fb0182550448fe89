//! The controller's end of an endpoint: keeps an agent running, and stages files around it.

pub(crate) mod binaries;
pub(crate) mod host;

pub(crate) mod staging;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::process::ChildStdin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ecost_record::Verdict;

use crate::attempt::{AttemptId, Order, Outcome, Reply, Report, Request, Variables};
use crate::json::json_line;
use crate::spool::Place;
use crate::stamp::Stamp;
use crate::transport::files::Call;
use crate::transport::link::{Link, Process};
use crate::work::Endpoint;
use host::Host;
use staging::{Mover, Relay};

/// An order, and what must be moved for it.
#[derive(Clone)]
pub(crate) struct Launch {
    pub order: Order,
    pub inputs: Vec<String>,
    pub relays: Vec<Relay>,
}

/// What an endpoint tells the controller.
pub(crate) enum Update {
    About(AttemptId, Report),
    Collected(AttemptId, Result<BTreeMap<String, Stamp>, (Verdict, String)>),
    Down(Endpoint, String),
    Notice(String),
}

/// What a connection is told, by the controller or by its own threads.
pub(crate) enum Message {
    Start(Vec<Launch>),
    Adopt(Vec<Launch>),
    Cancel(Vec<AttemptId>),
    /// Let these pass their barrier.
    Open(Vec<AttemptId>, Variables),
    /// Cancel attempts of an earlier session.
    Disown(Vec<Launch>),
    /// Fetch the outputs from a host that is not shared.
    Collect(Box<Order>, BTreeMap<String, Stamp>),
    /// Clear the work folder, which mirrors so many levels above the workflow's, and say what stays.
    ClearUp(usize, Sender<io::Result<Vec<PathBuf>>>),
    /// Remove these files from a host that is not shared, after the transfers so far.
    Remove(Vec<PathBuf>),
    Staged(Vec<Order>),
    Unstaged(AttemptId, Outcome),
    Reply(Reply),
    /// The agent of this generation is gone.
    Broken(u32),
    Close,
}

/// An endpoint in use.
pub(crate) struct Connection {
    pub host: Host,
    messages: Sender<Message>,
    thread: Option<JoinHandle<()>>,
}

impl Connection {
    pub(crate) fn open(host: Host, home: Place, news: Sender<Update>) -> Self {
        let (messages, inbox) = mpsc::channel();
        let (transfers, to_do) = mpsc::channel::<Transfer>();
        let mut mover = Mover::new(&host, &home);
        thread::spawn(move || to_do.into_iter().for_each(|transfer| transfer(&mut mover)));
        let mut worker = Worker {
            host: host.clone(),
            home,
            news,
            messages: messages.clone(),
            transfers,
            agent: None,
            generation: 0,
            open: HashMap::new(),
        };
        let thread = thread::spawn(move || {
            let until_closed =
                inbox.into_iter().take_while(|message| !matches!(message, Message::Close));
            until_closed.for_each(|message| worker.handle(message));
        });
        Self { host, messages, thread: Some(thread) }
    }

    pub(crate) fn send(&self, message: Message) {
        // The worker lives until the connection is dropped.
        let _ = self.messages.send(message);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.send(Message::Close);
        self.thread.take().map(JoinHandle::join);
    }
}

/// Work for the thread that moves files, so that a large copy delays no cancellation.
type Transfer = Box<dyn FnOnce(&mut Mover) + Send>;

struct Open {
    order: Order,
    /// Whether an agent has been told of it.
    sent: bool,
    cancelled: bool,
    ended: Arc<AtomicBool>,
    fetched: Instant,
    /// Whether a fetch of its log and checkpoint is in line.
    fetching: Arc<AtomicBool>,
}

struct Worker {
    host: Host,
    home: Place,
    news: Sender<Update>,
    messages: Sender<Message>,
    transfers: Sender<Transfer>,
    agent: Option<(ChildStdin, Process)>,
    generation: u32,
    open: HashMap<AttemptId, Open>,
}

// Sends on channels fail only when the run is over, and nobody is left to care.
impl Worker {
    fn handle(&mut self, message: Message) {
        match message {
            Message::Start(launches) => {
                self.track(&launches, false);
                match self.host.shared {
                    true => self.start(launches.into_iter().map(|launch| launch.order).collect()),
                    false => self.stage(launches),
                }
            }
            Message::Staged(orders) => self.start(orders),
            Message::Unstaged(id, outcome) => self.end(id, outcome),
            Message::Adopt(launches) => {
                let ids = self.track(&launches, true);
                self.request(&Request::Adopt(ids));
            }
            Message::Disown(launches) => {
                let ids = self.track(&launches, true);
                self.handle(Message::Cancel(ids));
            }
            Message::Cancel(ids) => {
                let cancel = |open: &mut Open| (open.cancelled, open.sent) = (true, true);
                ids.iter().for_each(|id| self.open.get_mut(id).into_iter().for_each(cancel));
                self.request(&Request::Cancel(ids));
            }
            // An agent may be busy with its batch system.
            Message::Open(ids, peers) if self.host.shared => self.home.open_gates(&ids, &peers),
            Message::Open(ids, peers) => self.request(&Request::Open(ids, peers)),
            Message::Collect(order, outputs) => {
                let news = self.news.clone();
                self.transfer(move |Mover { home, host, store, .. }| {
                    let collected = staging::collect(home, Some((host, store)), &order, &outputs);
                    let _ = news.send(Update::Collected(order.id, collected));
                });
            }
            Message::ClearUp(levels, done) => {
                self.agent = None;
                self.transfer(move |mover| drop(done.send(staging::clear_up(mover, levels))));
            }
            Message::Remove(paths) => self.transfer(move |mover| {
                // What stays is named when the work folder is cleared.
                let _ = paths
                    .into_iter()
                    .try_for_each(|path| mover.store.call::<()>(Call::Remove(path)));
            }),
            Message::Reply(Reply::Notice(text)) => drop(self.news.send(Update::Notice(text))),
            Message::Reply(Reply::About(id, Report::Ended(outcome))) => self.end(id, outcome),
            Message::Reply(Reply::About(id, report)) => self.progress(id, report),
            Message::Broken(generation)
                if generation == self.generation && self.agent.is_some() =>
            {
                self.agent = None;
                // An agent that dies at once must not be restarted in a tight loop.
                thread::sleep(Duration::from_millis(100));
                if !self.open.is_empty() {
                    self.request(&Request::Adopt(Vec::new()));
                }
            }
            Message::Broken(_) | Message::Close => {}
        }
    }

    fn transfer(&self, transfer: impl FnOnce(&mut Mover) + Send + 'static) {
        let _ = self.transfers.send(Box::new(transfer));
    }

    /// Follows attempts, which an earlier agent may have been `sent`, and gives their ids.
    fn track(&mut self, launches: &[Launch], sent: bool) -> Vec<AttemptId> {
        for Launch { order, relays, .. } in launches {
            let ended = Arc::new(AtomicBool::new(false));
            for relay in relays {
                let (relay, host, ended) = (relay.clone(), self.host.clone(), ended.clone());
                thread::spawn(move || relay.run(&host, &ended));
            }
            let (order, fetched, fetching) = (order.clone(), Instant::now(), Arc::default());
            self.open
                .insert(order.id, Open { order, sent, cancelled: false, ended, fetched, fetching });
        }
        launches.iter().map(|launch| launch.order.id).collect()
    }

    fn stage(&self, launches: Vec<Launch>) {
        let messages = self.messages.clone();
        self.transfer(move |mover| {
            let (mut done, mut staged) = (BTreeSet::new(), Vec::new());
            for Launch { order, inputs, .. } in launches {
                let pushed = inputs.into_iter().try_for_each(|path| {
                    if !done.contains(&path) {
                        staging::push(mover, &path)?;
                        done.insert(path);
                    }
                    Ok(())
                });
                match pushed.map_err(staging::failure) {
                    // A cluster's orders go together, so that they can share jobs.
                    Ok(()) if mover.host.cluster.is_some() => staged.push(order),
                    Ok(()) => drop(messages.send(Message::Staged(vec![order]))),
                    Err((verdict, reason)) => drop(
                        messages.send(Message::Unstaged(order.id, Outcome::of(verdict, reason))),
                    ),
                }
            }
            let _ = messages.send(Message::Staged(staged));
        });
    }

    fn start(&mut self, mut orders: Vec<Order>) {
        orders.retain(|order| self.open.get(&order.id).is_some_and(|open| !open.cancelled));
        let ids: Vec<AttemptId> = orders.iter().map(|order| order.id).collect();
        if !orders.is_empty() {
            self.request(&Request::Start(orders));
        }
        for id in ids {
            self.open.entry(id).and_modify(|open| open.sent = true);
        }
    }

    fn progress(&mut self, id: AttemptId, report: Report) {
        let Some(open) = self.open.get_mut(&id) else { return };
        if !self.host.shared
            && open.fetched.elapsed().as_secs() >= 1
            && !open.fetching.swap(true, Relaxed)
        {
            open.fetched = Instant::now();
            let (order, fetching) = (open.order.clone(), open.fetching.clone());
            self.transfer(move |mover| {
                // A checkpoint that changes during the copy fails its hash, and the last one stays.
                let _ = staging::fetch_progress(mover, &order, true);
                fetching.store(false, Relaxed);
            });
        }
        let _ = self.news.send(Update::About(id, report));
    }

    fn end(&mut self, id: AttemptId, outcome: Outcome) {
        let Some(Open { order, ended, .. }) = self.open.remove(&id) else { return };
        ended.store(true, Relaxed);
        if self.host.shared {
            return drop(self.news.send(Update::About(id, Report::Ended(outcome))));
        }
        let news = self.news.clone();
        self.transfer(move |mover| {
            // The outcome stands, with or without its log.
            let with_checkpoint = !outcome.succeeded() && order.private.is_none();
            let _ = staging::fetch_progress(mover, &order, with_checkpoint);
            if order.private.is_some() && !outcome.succeeded() {
                let _ = mover.store.call::<()>(Call::Discard(mover.host.place.clone(), id));
            }
            let _ = news.send(Update::About(id, Report::Ended(outcome)));
        });
    }

    /// Sends a request, to a new agent if need be. If the host stays away, its attempts are lost.
    fn request(&mut self, request: &Request) {
        let (dialer, line) = (self.host.dialer.clone(), json_line(request));
        let sent = dialer.persist(|| {
            let (mut input, process) = self.agent.take().map_or_else(|| self.connect(), Ok)?;
            input.write_all(&line).map(|()| self.agent = Some((input, process)))
        });
        let Err(error) = sent else { return };
        let _ = self.news.send(Update::Down(self.host.endpoint.clone(), error.to_string()));
        let ids: Vec<AttemptId> = self.open.keys().copied().collect();
        if self.host.shared && !ids.is_empty() {
            // A supervisor that can still see the folder must stop before its successor starts.
            ids.iter().for_each(|id| self.home.ask_to_stop(*id));
            let since = Instant::now();
            while ids.iter().any(|id| self.home.settle(*id).is_none())
                && since.elapsed().as_secs() < 10
            {
                thread::sleep(Duration::from_millis(100));
            }
        }
        let lost = Outcome::of(Verdict::Lost, format!("its host was lost: {error}"));
        for id in ids {
            let finished = self.home.read(id).outcome.filter(Outcome::succeeded);
            self.end(id, finished.unwrap_or_else(|| lost.clone()));
        }
    }

    fn connect(&mut self) -> io::Result<(ChildStdin, Process)> {
        let Link { mut input, output, process } = self.host.dialer.dial(&self.host.role())?;
        self.generation += 1;
        let (generation, messages) = (self.generation, self.messages.clone());
        thread::spawn(move || {
            let replies =
                output.split(b'\n').map_while(|line| serde_json::from_slice(&line.ok()?).ok());
            for message in replies.map(Message::Reply).chain([Message::Broken(generation)]) {
                let _ = messages.send(message);
            }
        });
        let sent = self.open.values().filter(|open| open.sent).map(|open| open.order.id);
        let (cancelled, running) = sent.partition(|id| self.open[id].cancelled);
        input.write_all(&json_line(&Request::Adopt(running)))?;
        input.write_all(&json_line(&Request::Cancel(cancelled)))?;
        Ok((input, process))
    }
}
