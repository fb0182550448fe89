//! Holding a command until the rest of its gang is in place.
//!
//! A supervisor notes in its record that it has arrived. When all have, the controller puts a
//! *gate* file beside each record, so the members need share no files with each other.

use std::fs::{self, File};
use std::io;
use std::time::{Duration, Instant};

use ecost_os::lock::host_name;
use ecost_os::signal::Signals;
use ecost_record::Verdict;
use ecost_units::Seconds;

use crate::attempt::{Barrier, Order, Outcome};
use crate::spool::{self, Line, Place};

/// The pause between two looks grows with the wait, from the first to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(200));

/// Waits for the gate. Gives the order with the gate's variables, and the seconds that it took, or
/// else how the attempt has ended.
pub(super) fn wait(
    place: &Place,
    order: &Order,
    barrier: &Barrier,
    signals: &Signals,
    record: &mut File,
) -> io::Result<Result<(Order, f64), Outcome>> {
    spool::append(record, &Line::Arrived(host_name()))?;
    let since = Instant::now();
    Ok(loop {
        let waited = since.elapsed().as_secs_f64();
        // Opening the folder makes NFS forget that a file was not there.
        let is_disowned = fs::read_dir(place.attempts())
            .is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
        if is_disowned || signals.told_to_stop() || place.file(order.id, "cancel").exists() {
            break Err(Outcome::of(Verdict::Cancelled, super::STOPPED));
        }
        if let Some(mut env) = place.gate(order.id) {
            env.extend(order.env.clone());
            break Ok((Order { env, ..order.clone() }, waited));
        }
        if waited >= barrier.patience {
            let (name, patience) = (&barrier.name, Seconds(barrier.patience));
            let reason = format!("the rest of `{name}` was not in place within {patience}");
            break Err(Outcome { waited: Some(waited), ..Outcome::of(Verdict::Withdrawn, reason) });
        }
        signals.wait(None, (since.elapsed() / 100).clamp(PAUSES.0, PAUSES.1));
    })
}
