use ecost_units::{Bytes, Seconds};
use proptest::prelude::*;

use super::*;

const MB: f64 = 1e6;

/// Fifty snapshots over `seconds`, each filled in from its time.
fn timeline(seconds: f64, fill: impl Fn(f64, &mut Snapshot)) -> Vec<Snapshot> {
    let snapshot = |index: i32| {
        let mut snapshot =
            Snapshot { seconds: Seconds(seconds * f64::from(index) / 50.0), ..Snapshot::default() };
        fill(snapshot.seconds.0, &mut snapshot);
        snapshot
    };
    (1..=50).map(snapshot).collect()
}

fn holding(
    seconds: f64,
    resident: impl Fn(f64) -> f64,
    allocated: impl Fn(f64) -> f64,
) -> Vec<Snapshot> {
    timeline(seconds, |now, snapshot| {
        (snapshot.resident, snapshot.allocated) =
            (Bytes(resident(now) as u64), Bytes(allocated(now) as u64));
    })
}

/// The peak of a run of 100 s that was stopped, beside a finished one.
fn peak(stopped: &[Snapshot], finished: &[Snapshot]) -> Projection {
    let peak = 10.0 * finished[49].resident.0 as f64;
    let expected = memory::Expected { seconds: 100.0, peak, base: 0.0, is_java: false };
    memory::project(&Pair { stopped, finished, start_up: 0.0 }, expected).unwrap()
}

#[test]
fn memory_that_is_taken_at_the_start_is_final() {
    let [stopped, finished] =
        [900.0, 90.0].map(|size| holding(10.0, |_| size * MB, |_| 2.0 * size * MB));
    let found = peak(&stopped, &finished);
    assert!(found.value == 900.0 * MB && found.deviation < 0.05, "{found:?}");
}

#[test]
fn a_late_phase_is_allowed_for() {
    let stopped = holding(10.0, |_| 900.0 * MB, |_| 900.0 * MB);
    let late = |now| if now < 8.0 { 90.0 * MB } else { 180.0 * MB };
    assert_eq!(peak(&stopped, &holding(10.0, late, late)).value, 1800.0 * MB);
}

#[test]
fn a_window_fills_no_further_than_it_was_allocated() {
    let filling = holding(10.0, |now| 5.0 * MB * now, |_| 95.0 * MB);
    assert_eq!(peak(&filling, &filling).value, 95.0 * MB);
}

#[test]
fn an_input_that_is_read_ahead_tells_little() {
    let reading = |seconds, rate: f64| {
        timeline(seconds, |now, snapshot| snapshot.input = Some((rate * now).min(1.0)))
    };
    let pair = Pair { stopped: &reading(10.0, 0.2), finished: &reading(10.0, 0.5), start_up: 0.0 };
    assert!(time::project(&pair, None, None).is_none_or(|found| found.deviation > 0.4));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(50))]

    #[test]
    fn a_stream_ends_when_its_input_does(whole in 30.0..3000.0f64, start_up in 0.0..2.0f64) {
        let stream = |seconds: f64, whole: f64| {
            timeline(seconds, |now, snapshot| snapshot.input = Some(((now - start_up) / (whole - start_up)).max(0.0)))
        };
        let pair = Pair { stopped: &stream(10.0, whole), finished: &stream(8.0, 8.0), start_up };
        let found = time::project(&pair, None, None).unwrap();
        prop_assert!((found.value / whole - 1.0).abs() < 1e-3 && found.deviation < 0.06, "{found:?}");
    }
}
