//! Simulated steps, whose phases are known, and the recorded runs of real programs.

use ecost_record::{Counters, Coverage, Departure, Flag, Usage};
use proptest::prelude::*;

use crate::trace::MOST_SAMPLES;
use crate::{KEPT_RUNS, Signature, Size, Trace};

/// So many seconds, of which a share is spent in each way. The rest is sleep.
#[derive(Clone, Copy, Debug, Default)]
struct Phase {
    seconds: f64,
    cpu: f64,
    queued: f64,
    blocked: f64,
    pressure: f64,
    neighbours: f64,
    /// The bytes a second that are read from storage, besides those that go with the CPU time.
    read: f64,
}

fn computing(seconds: f64) -> Phase {
    Phase { seconds, cpu: 1.0, ..Phase::default() }
}

impl Phase {
    /// The same work at half the speed.
    fn held_up(self, cause: Flag) -> Self {
        let (seconds, cpu, blocked) = (2.0 * self.seconds, self.cpu / 2.0, self.blocked / 2.0);
        let slow = Self { seconds, cpu, blocked, ..self };
        match cause {
            Flag::StarvedOfCpu => Self { queued: 0.5, ..slow },
            Flag::WaitingOnIo => Self { blocked: blocked + 0.5, ..slow },
            Flag::StarvedOfMemory => Self { blocked: blocked + 0.5, pressure: 0.5, ..slow },
            _ => slow,
        }
    }
}

/// A run of `phases` that are `size` times as long, sampled as a supervisor would.
fn run(phases: &[Phase], size: f64) -> Trace {
    let at = |seconds: f64| {
        let total = |rate: fn(&Phase) -> f64| {
            let add = |(left, sum): (f64, f64), phase: &Phase| {
                let spent = left.min(size * phase.seconds);
                (left - spent, sum + spent * rate(phase))
            };
            phases.iter().fold((seconds, 0.0), add).1
        };
        let counters = Counters {
            queued_seconds: total(|it| it.queued),
            blocked_seconds: total(|it| it.blocked),
            transferred_bytes: total(|it| 1e7 * it.cpu * (1.0 - it.neighbours) + it.read) as u64,
            memory_pressure_seconds: total(|it| it.pressure),
            host_busy_seconds: total(|it| it.neighbours),
        };
        Usage {
            seconds,
            cpu_seconds: total(|it| it.cpu),
            runnable_seconds: total(|it| (it.cpu + it.queued).min(1.0)),
            read_bytes: total(|it| it.read) as u64,
            counters: Some(counters),
            ..Usage::default()
        }
    };
    let end = size * phases.iter().map(|phase| phase.seconds).sum::<f64>();
    let times = std::iter::successors(Some(0.5f64), |at| Some(at + (at / 20.0).clamp(0.5, 60.0)));
    let size = Size { input_bytes: (1e6 * size) as u64, ..Size::default() };
    let mut trace = Trace { cores: 1, size, ..Trace::default() };
    times.take_while(|time| *time < end).chain([end]).for_each(|time| trace.push(at(time)));
    trace
}

fn learnt(traces: impl IntoIterator<Item = Trace>) -> Signature {
    let mut signature = Signature::default();
    signature.learn(traces);
    signature
}

fn healthy(phases: &[Phase]) -> Signature {
    learnt([0.9, 1.0, 1.1].map(|size| run(phases, size)))
}

fn cause(signature: &Signature, trace: &Trace) -> Option<Flag> {
    signature.replay(trace).map(|departure| departure.cause)
}

/// Judges a run and learns from it, as the controller does.
fn live(signature: &mut Signature, session: usize, trace: Trace) -> Option<Flag> {
    let flag = cause(signature, &trace);
    signature.learn([Trace { flag, session: session.to_string(), ..trace }]);
    flag
}

fn phases() -> impl Strategy<Value = Vec<Phase>> {
    let phase = (5.0..60.0, 0.0..1.0, 0..4).prop_map(|(seconds, cpu, kind)| match kind {
        0 => computing(seconds),
        1 => Phase { seconds, cpu, blocked: 1.0 - cpu, ..Phase::default() },
        2 => Phase { seconds, cpu, ..Phase::default() },
        // More threads than cores.
        _ => Phase { queued: 1.0 + cpu, ..computing(seconds) },
    });
    prop::collection::vec(phase, 1..5)
}

fn causes() -> impl Strategy<Value = Flag> {
    use Flag::*;
    prop::sample::select(&[StarvedOfCpu, StarvedOfMemory, WaitingOnIo, Unexplained][..])
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn no_size_is_a_fault(phases in phases(), size in 0.05..30.0, is_stated: bool) {
        let mut trace = run(&phases, size);
        if !is_stated {
            trace.size = Size { command: "another".into(), ..Size::default() };
        }
        let signature = healthy(&phases);
        prop_assert_eq!((signature.runs(), signature.replay(&trace)), (3, None));
    }

    #[test]
    fn a_phase_may_come_at_another_time(before in 1.0..100.0, waits in phases()) {
        let waits = &waits[..1];
        let usual = [&[computing(before)], waits, &[computing(101.0 - before)]].concat();
        let moved = [&[computing(101.0 - before)], waits, &[computing(before)]].concat();
        prop_assert_eq!(healthy(&usual).replay(&run(&moved, 1.0)), None);
    }

    #[test]
    fn a_slowdown_is_named_after_it_begins_and_before_the_time_is_up(
        seconds in 5.0..5000.0, blocked in 0.0..0.3, onset in 0.0..0.5, cause in causes(),
    ) {
        let part = |share| Phase { cpu: 1.0 - blocked, blocked, ..computing(share * seconds) };
        let slowed = run(&[part(onset), part(1.0 - onset).held_up(cause)], 1.0);
        let found = healthy(&[part(1.0)]).replay(&slowed);
        let is_right = |it: Departure| {
            let since = it.seconds - onset * seconds;
            it.cause == cause && it.seconds < seconds && it.lost_seconds <= 0.51 * since
        };
        prop_assert!(found.is_some_and(is_right), "{found:?}");
    }

    #[test]
    fn a_contended_run_among_the_first_is_not_learnt(place in 0..3usize, why in causes()) {
        let (good, bad) = (run(&[computing(20.0)], 1.0), run(&[computing(20.0).held_up(why)], 1.0));
        let mut first = vec![good.clone(); 2];
        first.insert(place, bad.clone());
        let mut signature = learnt(first);
        prop_assert_eq!((signature.runs(), cause(&signature, &bad)), (2, None));
        signature.learn([good]);
        prop_assert_eq!(cause(&signature, &bad), Some(why));
    }

    #[test]
    fn a_bad_hour_of_a_whole_sweep_is_not_learnt(why in causes()) {
        let (mut signature, bad) = (healthy(&[computing(9.0)]), [computing(9.0).held_up(why)]);
        for task in 0..30 {
            prop_assert_eq!(live(&mut signature, task / 15, run(&bad, 1.0)), Some(why));
        }
    }

    #[test]
    fn any_samples_leave_a_bounded_trace_and_a_sane_verdict(
        samples in prop::collection::vec((0.0..9.0, prop::array::uniform5(0.0..1e3)), 0..120),
    ) {
        let (mut trace, mut seconds) = (Trace::default(), 0.0);
        for (step, [cpu_seconds, runnable_seconds, queued_seconds, blocked_seconds, bytes]) in samples {
            seconds += step - 1.0;
            let transferred_bytes = (bytes * 1e9) as u64;
            let counters = Some(Counters { queued_seconds, blocked_seconds, transferred_bytes, ..<_>::default() });
            trace.push(Usage { seconds, cpu_seconds, runnable_seconds, counters, ..<_>::default() });
        }
        prop_assert!(trace.samples.len() <= MOST_SAMPLES);
        prop_assert!(trace.samples.is_sorted_by(|a, b| a.seconds < b.seconds));
        let mut signature = healthy(&[computing(9.0)]);
        prop_assert!(signature.replay(&trace).is_none_or(|it| it.lost_seconds <= it.seconds));
        signature.learn(vec![trace; 2 * KEPT_RUNS]);
        prop_assert!(signature.runs() <= KEPT_RUNS);
    }
}

#[test]
fn a_step_that_has_changed_is_learnt_anew_and_contention_for_cores_never_is() {
    let more_threads = Phase { queued: 3.0, ..computing(9.0) };
    for (phase, flagged) in [
        (computing(9.0).held_up(Flag::WaitingOnIo), 3),
        (computing(9.0).held_up(Flag::Unexplained), 3),
        (more_threads, 3),
        (computing(9.0).held_up(Flag::StarvedOfCpu), 10),
        (computing(9.0).held_up(Flag::StarvedOfMemory), 10),
    ] {
        let mut signature = healthy(&[computing(9.0)]);
        let flags = (0..10).filter_map(|session| live(&mut signature, session, run(&[phase], 1.0)));
        assert_eq!(flags.count(), flagged, "{phase:?}");
    }
}

#[test]
fn a_sleep_is_a_fault_only_if_it_is_longer_than_usual() {
    let sleeping = |seconds| [Phase { seconds, ..Phase::default() }, computing(60.0)];
    let signature = healthy(&sleeping(20.0));
    assert_eq!(cause(&signature, &run(&sleeping(22.0), 1.0)), None);
    assert_eq!(cause(&signature, &run(&sleeping(60.0), 1.0)), Some(Flag::Unexplained));
    let reader = Trace { is_fed: true, ..run(&sleeping(60.0), 1.0) };
    assert_eq!(cause(&signature, &reader), None);
}

#[test]
fn a_cold_cache_and_a_slower_node_are_no_faults() {
    let reading = |blocked, read| [Phase { cpu: 1.0 - blocked, blocked, read, ..computing(30.0) }];
    let warm = healthy(&reading(0.0, 0.0));
    assert_eq!(cause(&warm, &run(&reading(0.6, 1e8), 1.0)), None);
    assert_eq!(cause(&warm, &run(&reading(0.6, 1e6), 1.0)), Some(Flag::WaitingOnIo));
    let (signature, slower) = (healthy(&reading(0.3, 0.0)), run(&reading(0.6, 0.0), 1.0));
    assert_eq!(cause(&signature, &slower), Some(Flag::WaitingOnIo));
    assert_eq!(cause(&signature, &Trace { host: "new".into(), ..slower }), None);
}

#[test]
fn more_cpu_time_for_the_same_bytes_is_put_down_to_memory_only_among_neighbours() {
    let signature = healthy(&[computing(30.0)]);
    let mut slowed = run(&[Phase { neighbours: 0.5, ..computing(60.0) }], 1.0);
    assert_eq!(cause(&signature, &slowed), Some(Flag::StarvedOfMemory));
    let counters = slowed.samples.iter_mut().flat_map(|sample| &mut sample.counters);
    counters.for_each(|counters| counters.host_busy_seconds = 0.0);
    assert_eq!(cause(&signature, &slowed), None);
}

#[test]
fn pressure_is_a_fault_only_for_a_run_that_reads_its_pages_again() {
    let signature = healthy(&[computing(30.0)]);
    let mut trace = run(&[Phase { pressure: 0.2, ..computing(30.0) }], 1.0);
    assert_eq!(cause(&signature, &trace), None);
    trace.samples.iter_mut().for_each(|it| it.read_bytes = (1e8 * it.seconds) as u64);
    assert_eq!(cause(&signature, &trace), Some(Flag::StarvedOfMemory));
}

#[test]
fn time_that_no_counter_saw_goes_to_the_cores_unless_the_run_was_reading() {
    for (read, expected) in [(0.0, Flag::StarvedOfCpu), (2e6, Flag::WaitingOnIo)] {
        let mut trace = run(&[Phase { cpu: 0.4, read, ..computing(30.0) }], 1.0);
        trace.samples.iter_mut().for_each(|it| it.runnable_seconds = it.seconds);
        assert_eq!(cause(&healthy(&[computing(30.0)]), &trace), Some(expected));
    }
}

#[test]
fn work_out_of_sight_gives_no_verdict() {
    let mut trace = run(&[computing(9.0).held_up(Flag::Unexplained)], 1.0);
    let signature = healthy(&[computing(9.0)]);
    assert!(signature.judge(&trace).is_some());
    trace.push(Usage { coverage: Coverage::Partial, ..Usage::default() });
    assert_eq!(signature.judge(&trace), None);
}

#[test]
fn the_recorded_runs_of_real_programs_raise_few_false_alarms_and_get_their_causes() {
    #[derive(serde::Deserialize)]
    struct Recorded {
        truth: String,
        spoiled: bool,
        trace: Trace,
    }
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../bench/signatures/recorded");
    let entries = |path| std::fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    let (mut alarms, mut causes) = (Vec::new(), Vec::new());
    for file in entries(std::path::PathBuf::from(folder)).flat_map(entries) {
        let mut signature = Signature::default();
        for (session, line) in std::fs::read_to_string(file).unwrap().lines().enumerate() {
            let Recorded { truth, spoiled, trace } = serde_json::from_str(line).unwrap();
            let counts = !spoiled && signature.runs() >= crate::LEAST_RUNS;
            let flag = live(&mut signature, session, trace);
            match truth.as_str() {
                "healthy" if counts => alarms.push(flag.is_some()),
                "healthy" | "unharmed" => {}
                _ => causes.extend(counts.then(|| serde_json::json!(flag) == truth)),
            }
        }
    }
    let share = |all: &[bool]| all.iter().filter(|it| **it).count() as f64 / all.len() as f64;
    assert!(alarms.len() >= 30 && share(&alarms) <= 0.05, "{alarms:?}");
    assert!(causes.len() >= 25 && share(&causes) >= 0.8, "{causes:?}");
}
