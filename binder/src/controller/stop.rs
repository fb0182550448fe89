//! Cancelling a run from outside, and attempts that no state machine owns.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use ecost_record::{RunState, Verdict};
use ecost_units::{Error, Result};

use crate::attempt::{AttemptId, Order, Outcome, Report};
use crate::connection::host::{Home, Host};
use crate::connection::{Connection, Launch, Message, Update};
use crate::folder::RunFolder;
use crate::journal::{End, Entry, Past, Start};
use crate::lease::Leases;
use crate::spool::Place;
use crate::work::Endpoint;
use crate::workdir;

/// Cancels attempts and waits for them. With `spare_finished`, one that succeeded gets no end, so
/// that the next run adopts its result.
pub(super) fn cancel_all(
    starts: &[Start],
    connections: &HashMap<Endpoint, Connection>,
    news: &Receiver<Update>,
    home: &Place,
    spare_finished: bool,
) -> Vec<End> {
    let mut awaited: BTreeMap<AttemptId, &Start> = BTreeMap::new();
    for (endpoint, connection) in connections {
        let own: Vec<&Start> = starts.iter().filter(|start| start.endpoint == *endpoint).collect();
        if !own.is_empty() {
            let launch = |start: &&Start| Launch {
                order: start.order.clone(),
                inputs: Vec::new(),
                relays: Vec::new(),
            };
            connection.send(Message::Disown(own.iter().map(launch).collect()));
            awaited.extend(own.into_iter().map(|start| (start.order.id, start)));
        }
    }
    let mut ends = Vec::new();
    while let Some(news) = (!awaited.is_empty()).then(|| news.recv().ok()).flatten() {
        let Update::About(id, Report::Ended(outcome)) = news else { continue };
        let Some(start) = awaited.remove(&id).filter(|_| !(spare_finished && outcome.succeeded()))
        else {
            continue;
        };
        if start.order.private.is_some() {
            workdir::discard(home, id);
        } else if outcome.start.is_some() {
            crate::outputs::set_aside(home, &start.order);
        }
        let outcome: Outcome = match outcome.succeeded() {
            true => outcome.judged(Verdict::Withdrawn, "the workflow changed while it ran"),
            false => outcome,
        };
        ends.push(End::of(id, outcome));
    }
    ends
}

/// Stops a run, whether its controller lives or not, and waits until nothing of it runs.
/// Says whether there was anything to stop.
pub fn cancel(folder: &RunFolder, patience: Duration) -> Result<bool> {
    let was_live = folder.is_live();
    while folder.is_live() {
        let request = folder.stop_request();
        File::create(&request).map_err(|error| Error::io("write", &request, &error))?;
        std::thread::sleep(Duration::from_millis(50));
    }
    let record = folder.load().ok().filter(|run| run.state == RunState::Interrupted);
    let mut past = Past::read(&folder.journal())?;
    let disowned = |start: &Start| Start {
        order: Order { outputs: Vec::new(), checkpoint: None, ..start.order.clone() },
        ..start.clone()
    };
    let reachable = past.open().filter(|start| !start.endpoint.access.is_rented());
    let starts: Vec<Start> = reachable.cloned().chain(past.abandoned().map(disowned)).collect();
    if starts.is_empty() && record.is_none() && !Leases::any_in(&folder.place) {
        return Ok(was_live);
    }
    let _lock = folder.lock()?;
    past = Past::read(&folder.journal())?;
    let (mut journal, home) = super::begin_session(folder, &mut past, 0, patience)?;
    let ((sender, news), mut connections, mut failure) = (mpsc::channel(), HashMap::new(), None);
    let mut endpoints: Vec<&Endpoint> = Vec::new();
    starts.iter().for_each(|start| {
        endpoints.extend((!endpoints.contains(&&start.endpoint)).then_some(&start.endpoint))
    });
    for endpoint in endpoints {
        match Host::open(&home, endpoint) {
            Ok(host) => drop(connections.insert(
                endpoint.clone(),
                Connection::open(host, home.place.clone(), sender.clone()),
            )),
            Err(error) => failure = Some(error.context("some tasks may still be running")),
        }
    }
    let ends = cancel_all(&starts, &connections, &news, &home.place, true);
    let failure = Leases::new(&home, past.session).sweep().pop().or(failure);
    for end in ends {
        // What was abandoned has its end already, and its outputs belong to its successor.
        let is_open = past.attempts[&end.id].1.is_none();
        journal.add(&if is_open {
            Entry::Ended(Box::new(end))
        } else {
            Entry::Stopped { id: end.id }
        });
    }
    if failure.is_none() {
        journal.add(&Entry::Closed);
    }
    journal.sync().map_err(|error| Error::io("write", &folder.journal(), &error))?;
    failure.map_or(Ok(()), Err)?;
    record.map_or(Ok(()), |run| folder.mark_cancelled(run)).map(|()| true)
}

/// If the controller of a run that nothing will resume has died, stops what is left of the run and
/// clears its work folders on other hosts. Says whether it was such a run.
pub fn clear_up_after(folder: &RunFolder, patience: Duration) -> Result<bool> {
    if !folder.journal().exists() || folder.is_live() {
        return Ok(false);
    }
    let past = Past::read(&folder.journal())?;
    cancel(folder, patience)?;
    let home = Home::new(folder.place.clone(), past.run.clone(), 0, patience)?;
    let endpoints =
        past.attempts.values().map(|(start, _)| start).filter(|start| start.order.staged);
    for endpoint in endpoints.map(|start| &start.endpoint).collect::<HashSet<_>>() {
        let host = Host::open(&home, endpoint)?;
        let unfetched = past.open().filter(|start| start.endpoint == *endpoint);
        let files = unfetched.flat_map(|Start { order, .. }| {
            let outputs = order.outputs.iter().map(|path| host.place.root.join(path));
            outputs.chain([host.place.file(order.id, "log")])
        });
        let (files, (done, answer)) = (files.collect(), mpsc::channel());
        let connection = Connection::open(host, home.place.clone(), mpsc::channel().0);
        connection.send(Message::Remove(files));
        connection.send(Message::ClearUp(0, done));
        // Files that are only there stay, with or without an answer.
        let _ = answer.recv();
    }
    Ok(true)
}
