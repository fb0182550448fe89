//! Hardware counters of flops and instructions. A machine without them is normal.

mod check;
#[cfg(target_os = "linux")]
mod perf;

use std::io;
use std::sync::LazyLock;

use ecost_profile::{Counted, Trace};
use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
pub(crate) use perf::Open;

/// What an event contributes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Quantity {
    Flops,
    Instructions,
}

/// One counter: the `type` and `config` of `perf_event_open`, and what each tick is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Event {
    kind: u32,
    config: u64,
    quantity: Quantity,
    weight: u32,
}

/// `PERF_TYPE_RAW`.
const RAW: u32 = 4;
/// `PERF_COUNT_HW_INSTRUCTIONS`.
const INSTRUCTIONS: Event =
    Event { kind: 0, config: 1, quantity: Quantity::Instructions, weight: 1 };

/// The counters that work here.
#[derive(Debug, Default)]
pub(crate) struct Available {
    pub(crate) events: Vec<Event>,
    /// Why flops are not among them, and how to change that.
    pub(crate) obstacle: Option<(String, &'static str)>,
}

const NOTHING_NEEDED: &str = "none is needed: the instrumentation counts flops exactly";

/// The counters that open on this machine and pass their check, which is made once.
pub(crate) fn available() -> &'static Available {
    static AVAILABLE: LazyLock<Available> = LazyLock::new(discover);
    &AVAILABLE
}

#[cfg(target_os = "linux")]
fn discover() -> Available {
    let none = |obstacle| Available { events: Vec::new(), obstacle: Some(obstacle) };
    if std::path::Path::new("/sys/bus/event_source/devices/cpu_atom").exists() {
        return none(("this hybrid CPU counts on only some of its cores".into(), NOTHING_NEEDED));
    }
    if let Err(error) = Open::for_this_thread(&[INSTRUCTIONS]) {
        return none(explain(&error));
    }
    let raw = |(config, weight)| Event { kind: RAW, config, quantity: Quantity::Flops, weight };
    let mut events: Vec<_> = crate::arch::flop_events().into_iter().map(raw).collect();
    let verdict = match Open::for_this_thread(&events) {
        _ if events.is_empty() => Err("this CPU has no reliable flop event".to_owned()),
        Ok(mut open) => check::verify(|| open.total(Quantity::Flops), &crate::arch::known_loops()),
        Err(error) => Err(format!("the flop events do not open: {error}")),
    };
    if verdict.is_err() {
        events.clear();
    }
    events.push(INSTRUCTIONS);
    Available { events, obstacle: verdict.err().map(|cause| (cause, NOTHING_NEEDED)) }
}

#[cfg(not(target_os = "linux"))]
fn discover() -> Available {
    let obstacle = ("counters need x86-64 Linux".into(), "profile on such a machine");
    Available { events: Vec::new(), obstacle: Some(obstacle) }
}

fn explain(error: &io::Error) -> (String, &'static str) {
    match error.raw_os_error() {
        Some(libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP) => {
            ("the CPU shows no counters, as is usual in a virtual machine".into(), NOTHING_NEEDED)
        }
        Some(libc::EACCES) => (
            "the kernel keeps counters from ordinary users".into(),
            "ask for `sysctl kernel.perf_event_paranoid=2`",
        ),
        Some(libc::EPERM | libc::ENOSYS) => (
            "perf_event_open is blocked, as is usual in a container".into(),
            "start the container with `--cap-add PERFMON`, or allow the call in its seccomp profile",
        ),
        _ => (format!("counters do not open: {error}"), "close other profilers and try again"),
    }
}

/// A count scaled up for the time that its counter had to give way to others. `None` if it ran
/// for too little of the time to tell.
fn scaled(count: u64, enabled: u64, running: u64) -> Option<f64> {
    (running > 0 && running >= enabled / 4)
        .then(|| count as f64 * (enabled as f64 / running as f64))
}

/// A warning if the counters and the instrumentation differ on the flops of one size.
pub(crate) fn disagreement(counted: &Counted, trace: &Trace) -> Option<String> {
    // Counters do not see the x87 unit, and start-up code adds a few operations.
    let (counted, traced) = (counted.flops?, (trace.flops.total() - trace.flops.x87) as f64);
    ((counted - traced).abs() > 0.05 * traced + 1e4).then(|| {
        format!(
            "hardware counters saw {counted:.3e} flops and the instrumentation {traced:.3e}, \
             which is the figure used; the program's work may vary from run to run"
        )
    })
}

#[cfg(test)]
mod tests {
    use ecost_profile::Flops;

    use super::*;

    #[test]
    fn multiplexed_counts_are_scaled_unless_they_hardly_ran() {
        assert_eq!(scaled(80, 1000, 800), Some(100.0));
        assert_eq!((scaled(0, 1000, 0), scaled(5, 1000, 100)), (None, None));
    }

    #[test]
    fn a_disagreement_is_reported_but_x87_work_is_none() {
        let flops = Flops { single: 0, double: 1_000_000, x87: 5_000_000 };
        let trace = Trace { flops, ..Trace::default() };
        let said = |flops| disagreement(&Counted { flops, instructions: None }, &trace);
        assert_eq!((said(Some(1.01e6)), said(None)), (None, None));
        assert!(said(Some(5e5)).unwrap().contains("5.000e5 flops and the instrumentation 1.000e6"));
    }

    #[test]
    fn each_refusal_has_its_own_remedy() {
        let remedy = |errno| explain(&io::Error::from_raw_os_error(errno)).1;
        assert!(remedy(libc::EACCES).contains("perf_event_paranoid"));
        assert!(remedy(libc::EPERM).contains("seccomp"));
        assert_eq!(remedy(libc::ENOENT), NOTHING_NEEDED);
    }
}
