//! Pilot jobs: each holds a node for a slot, and runs the attempts that are sent to it, its *guests*.
//!
//! A pilot is submitted and followed like any attempt. It finds its guests' orders in a folder. Once
//! its gate is there it takes no more, and ends with the last of them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use ecost_os::atomic::replace;
use ecost_os::lock::host_name;
use ecost_os::signal::{Signal, Signals, kill};
use ecost_record::Verdict;

use super::jobs::{Batch, Shape};
use crate::agent::Role;
use crate::attempt::{AttemptId, Order, Outcome, Reply, Report, now};
use crate::json::json_line;
use crate::spool::{self, Line, Place, Record, Started, kill_marked};

/// The pause between two looks grows while nothing happens, from the first to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));

/// The statuses of a command that a batch system has killed, with SIGKILL or SIGTERM.
const KILLED: [i32; 2] = [137, 143];
/// For so many seconds such an end waits to be explained by its pilot's, which is signalled later.
const PATIENCE_FOR_PILOT: f64 = 5.0;

/// Is the pilot `id`.
pub(crate) fn serve(
    place: &Place,
    id: AttemptId,
    signals: &Signals,
    record: &mut File,
) -> io::Result<Outcome> {
    let (inbox, program) = (place.file(id, "inbox"), std::env::current_exe()?);
    fs::create_dir_all(&inbox)?;
    let (host, start) = (host_name(), now());
    let started = Started { pid: std::process::id() as i32, host, start, checkpoint: None };
    spool::append(record, &Line::Started(started.clone()))?;
    let (mut guests, mut last_order) = (Vec::<Child>::new(), Instant::now());
    loop {
        let is_closed = signals.told_to_stop() || place.gate(id).is_some() || !inbox.exists();
        let files = fs::read_dir(&inbox).into_iter().filter(|_| !is_closed).flatten().flatten();
        for file in files.map(|it| it.path()).filter(|it| it.extension().is_some()) {
            let run = |order| Command::new(&program).arg("supervise").stdin::<File>(order).spawn();
            // An order that cannot be started stays for the next look.
            if let Ok(guest) = File::open(&file).and_then(run) {
                guests.push(guest);
                last_order = Instant::now();
                fs::remove_file(file)?;
            }
        }
        guests.retain_mut(|guest| matches!(guest.try_wait(), Ok(None)));
        if is_closed && guests.is_empty() {
            break;
        }
        // A system may signal only the job's first process.
        let stopped = guests.iter().filter(|_| signals.told_to_stop());
        stopped.for_each(|guest| kill(guest.id() as i32, Signal::TERM));
        signals.wait(None, (last_order.elapsed() / 100).clamp(PAUSES.0, PAUSES.1));
    }
    // What stays only takes space.
    let _ = fs::remove_dir_all(inbox);
    let mut outcome = match signals.told_to_stop() {
        true => Outcome::of(Verdict::Cancelled, "it was told to stop"),
        false => Outcome::bare(Verdict::Succeeded),
    };
    (outcome.host, outcome.start, outcome.usage.seconds) =
        (Some(started.host), Some(start), now() - start);
    Ok(outcome)
}

/// The guests that an agent follows, each with its pilot, what has been seen of it, and since when
/// it is known to have been killed.
#[derive(Default)]
pub(super) struct Guests(BTreeMap<AttemptId, (AttemptId, Record, Option<f64>)>);

impl Guests {
    pub(super) fn contains(&self, id: AttemptId) -> bool {
        self.0.contains_key(&id)
    }

    /// Hands an order to its pilot. It runs once, however often this is done.
    pub(super) fn send(&mut self, place: &Place, pilot: AttemptId, order: Order) -> io::Result<()> {
        let id = order.id;
        replace(&place.file(id, "guest"), |draft| fs::write(draft, json_line(&order)))?;
        let batch = Batch { shape: Shape::Pack { lanes: 1 }, ..Batch::of(place, vec![order]) };
        let (file, role) =
            (place.file(pilot, "inbox").join(format!("{id}.json")), Role::Job(batch));
        // A pilot that has ended has no folder, and its end will tell.
        crate::stamp::optional(replace(&file, |draft| fs::write(draft, json_line(&role))))?;
        self.0.insert(id, (pilot, Record::default(), None));
        Ok(())
    }

    /// Follows an attempt that an earlier agent was given, if it is a guest.
    pub(super) fn adopt(&mut self, place: &Place, id: AttemptId) {
        let saved = fs::read(place.file(id, "guest")).ok().filter(|_| !self.contains(id));
        let order = saved.and_then(|bytes| serde_json::from_slice::<Order>(&bytes).ok());
        let Some((pilot, order)) = order.and_then(|it| Some((it.pilot?, it))) else { return };
        self.0.insert(id, (pilot, Record::default(), None));
        if place.read(id) == Record::default() && self.send(place, pilot, order).is_err() {
            place.settle(id);
        }
    }

    /// Reports what is new. The end of a pilot that `is_followed` is heard before that of a guest
    /// that it never began, which would otherwise be sent to it again.
    pub(super) fn look(
        &mut self,
        place: &Place,
        is_followed: impl Fn(AttemptId) -> bool,
        replies: &mut Vec<Reply>,
    ) {
        self.0.retain(|&id, (pilot, seen, killed)| {
            let record = place.read(id);
            replies.extend(record.news(seen).map(|report| Reply::About(id, report)));
            let takes_more = || place.gate(*pilot).is_none() && place.settle(*pilot).is_none();
            let is_awaited = record == Record::default() && (is_followed(*pilot) || takes_more());
            *seen = record;
            let Some(last) = (!is_awaited).then(|| place.settle(id)).flatten() else { return true };
            if last.outcome.is_none() {
                kill_marked(&place.file(id, "record"));
            }
            let mut outcome = Outcome { packed: true, ..last.into_outcome() };
            if outcome.verdict == Verdict::Failed
                && outcome.exit_code.is_some_and(|it| KILLED.contains(&it))
            {
                match place.settle(*pilot).map(Record::into_outcome) {
                    None if now() < *killed.get_or_insert_with(now) + PATIENCE_FOR_PILOT => {
                        return true;
                    }
                    Some(end) if !end.succeeded() => {
                        outcome = outcome.judged(Verdict::Lost, "its pilot job was stopped")
                    }
                    _ => {}
                }
            }
            replies.push(Reply::About(id, Report::Ended(outcome)));
            false
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guest_that_is_killed_just_before_its_pilot_is_lost_and_has_not_failed() {
        for (status, pilots_end, verdict) in [
            (143, Verdict::Cancelled, Verdict::Lost),
            (143, Verdict::Succeeded, Verdict::Failed),
            (1, Verdict::Cancelled, Verdict::Failed),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let place = Place { root: folder.path().into(), spool: folder.path().into() };
            fs::create_dir(place.attempts()).unwrap();
            let (pilot, guest) = (AttemptId(1, 1), AttemptId(1, 2));
            let failed = Outcome { exit_code: Some(status), ..Outcome::bare(Verdict::Failed) };
            for (id, outcome) in [(guest, failed), (pilot, Outcome::bare(pilots_end))] {
                fs::write(place.file(id, "record"), json_line(&Line::Ended(outcome))).unwrap();
            }
            let mut replies = Vec::new();
            Guests([(guest, (pilot, Record::default(), None))].into()).look(
                &place,
                |_| true,
                &mut replies,
            );
            assert!(
                matches!(replies.last(), Some(Reply::About(_, Report::Ended(it))) if it.verdict == verdict)
            );
        }
    }
}
