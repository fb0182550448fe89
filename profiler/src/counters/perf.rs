//! Counters opened through `perf_event_open`.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use ecost_profile::Counted;
use perf_event::{Builder, Counter};
use rustix::io::{FdFlags, fcntl_setfd};

use super::{Event, Quantity, scaled};

/// A set of open counters, in user mode only, which needs no privilege.
pub(crate) struct Open(Vec<(Event, Counter)>);

impl Open {
    /// Counts the present thread, from now on.
    pub(super) fn for_this_thread(events: &[Event]) -> io::Result<Self> {
        let mut open = Self::new(events, false)?;
        open.0.iter_mut().try_for_each(|(_, counter)| counter.enable())?;
        Ok(open)
    }

    /// Counts the programs that this thread starts from now on, and their descendants.
    pub(crate) fn for_children(events: &[Event]) -> io::Result<Self> {
        Self::new(events, true)
    }

    fn new(events: &[Event], children: bool) -> io::Result<Self> {
        let open = |event: &Event| {
            let mut builder = Builder::new();
            let attributes = builder.attrs_mut();
            attributes.type_ = event.kind;
            attributes.config = event.config;
            attributes.set_inherit(children.into());
            attributes.set_enable_on_exec(children.into());
            let counter = builder.build()?;
            // SAFETY: the descriptor is open for as long as `counter` lives.
            let descriptor = unsafe { BorrowedFd::borrow_raw(counter.as_raw_fd()) };
            // This keeps it from the program, which the crate does not do.
            fcntl_setfd(descriptor, FdFlags::CLOEXEC)?;
            Ok((*event, counter))
        };
        events.iter().map(open).collect::<io::Result<_>>().map(Self)
    }

    /// The totals, if any counter ran.
    pub(crate) fn read(mut self) -> Option<Counted> {
        let counted = Counted {
            flops: self.total(Quantity::Flops),
            instructions: self.total(Quantity::Instructions),
        };
        (counted != Counted::default()).then_some(counted)
    }

    /// The count so far; `None` if its counters have not been running.
    pub(super) fn total(&mut self, quantity: Quantity) -> Option<f64> {
        let parts = self.0.iter_mut().filter(|(event, _)| event.quantity == quantity);
        let counts = parts.map(|(event, counter)| {
            let read = counter.read_count_and_time().ok()?;
            Some(scaled(read.count, read.time_enabled, read.time_running)? * event.weight as f64)
        });
        counts.reduce(|sum, count| Some(sum? + count?))?
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::Command;

    use super::super::check::verify;
    use super::*;
    use crate::arch::known_loops;

    /// The kernel's page-fault event, which needs no hardware, standing in for a flop event.
    fn faults(quantity: Quantity, weight: u32) -> Event {
        Event { kind: 1, config: 2, quantity, weight }
    }

    fn or_skip(opened: io::Result<Open>) -> Option<Open> {
        opened.map_err(|e| writeln!(io::stderr(), "SKIPPED: no software events here: {e}")).ok()
    }

    #[test]
    fn grandchildren_are_counted_and_weights_applied() {
        let (flops, instructions) = (Quantity::Flops, Quantity::Instructions);
        let events = [faults(flops, 1), faults(flops, 4), faults(instructions, 1)];
        let count = |script: &str| {
            let open = or_skip(Open::for_children(&events))?;
            assert!(Command::new("sh").args(["-c", script]).status().unwrap().success());
            let counted = open.read().unwrap();
            assert_eq!(counted.flops, counted.instructions.map(|faults| 5.0 * faults));
            counted.instructions
        };
        let Some(alone) = count(":") else { return };
        assert!(count("for i in 1 2 3 4 5 6; do sh -c :; done").unwrap() > 4.0 * alone);
    }

    #[test]
    fn a_counter_that_never_ran_reads_as_unmeasured() {
        let Some(open) = or_skip(Open::for_children(&[faults(Quantity::Flops, 1)])) else { return };
        assert_eq!(open.read(), None);
    }

    #[test]
    fn an_event_that_opens_but_counts_something_else_fails_the_check() {
        let opened = Open::for_this_thread(&[faults(Quantity::Flops, 1)]);
        let Some(mut open) = or_skip(opened) else { return };
        for known in known_loops() {
            let verdict = verify(|| open.total(Quantity::Flops), &[known]);
            assert!(verdict.unwrap_err().contains("for a loop of"));
        }
    }
}
