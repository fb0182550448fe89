use proptest::prelude::*;

use super::Reading::{AtLeast, Exact, Killed, Sampled};
use super::Resource::{Memory, Time};
use super::*;

const MIB: f64 = 1_048_576.0;

/// A model that gives `scale` at n=100, grows by `exponent`, and has an interval of `doubt`.
#[derive(Clone, Copy, Debug)]
struct Law {
    scale: f64,
    exponent: f64,
    doubt: f64,
}

impl Law {
    fn linear(scale: f64) -> Self {
        Self { scale, exponent: 1.0, doubt: 0.15 }
    }

    fn at(self, n: f64) -> Interval {
        Interval::around(self.scale * (n / 100.0).powf(self.exponent), self.doubt, self.doubt)
    }

    fn demand(self, resource: Resource, n: f64, runs: &[(f64, Reading)]) -> Demand {
        let point = |n| Point::default().with("n", n);
        let points: Vec<Point> = runs.iter().map(|run| point(run.0)).collect();
        let observe = |(at, &(n, reading))| Observation {
            at: Some(at),
            predicted: Some(self.at(n).estimate),
            reading,
        };
        let past: Vec<_> = points.iter().zip(runs).map(observe).collect();
        demand(resource, Some(&point(n)), Some(self.at(n)), &past).unwrap()
    }
}

fn of_a_step(resource: Resource, readings: &[Reading]) -> Option<Demand> {
    let observe = |reading: &Reading| Observation { reading: *reading, ..Observation::default() };
    demand(resource, None, None, &Vec::from_iter(readings.iter().map(observe)))
}

fn readings() -> impl Strategy<Value = Vec<(f64, Reading)>> {
    let reading = (0..4usize, -3.0..12.0f64)
        .prop_map(|(kind, power)| [Exact, Sampled, AtLeast, Killed][kind](10f64.powf(power)));
    let size = prop::sample::select(vec![1.0, 50.0, 99.0, 100.0, 101.0, 1e4]);
    prop::collection::vec((size, reading), 0..12)
}

fn laws() -> impl Strategy<Value = Law> {
    (-1.3..1.3f64, 0.0..2.0f64, 0.02..1.4f64).prop_map(|(error, exponent, doubt)| Law {
        scale: 10f64.powf(error),
        exponent,
        doubt,
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: prop::test_runner::RngSeed::Fixed(15), ..ProptestConfig::default() })]

    /// The truth is linear. The model is up to 20 times off, with any growth and any confidence.
    #[test]
    fn five_runs_make_a_request_tight_and_enough(
        law in laws(),
        sizes in prop::sample::select(vec![[100.0; 5], [80.0, 90.0, 95.0, 110.0, 120.0], [60.0, 75.0, 90.0, 130.0, 160.0], [75.0, 80.0, 85.0, 90.0, 95.0]]),
        noise in prop::array::uniform5(-1.0..1.0f64),
        seconds in prop::sample::select(vec![2.0, 25.0, 35.0, 45.0, 300.0, 86_400.0]),
        mebibytes in prop::sample::select(vec![10.0, 400.0, 200_000.0]),
    ) {
        let request = |resource, truth: f64, by: f64| {
            let runs = sizes.iter().zip(noise).map(|(n, e)| (*n, Exact(truth * n / 100.0 * (1.0 + by * e))));
            Law { scale: law.scale * truth, ..law }.demand(resource, 100.0, &Vec::from_iter(runs)).request
        };
        let time = (request(Time, seconds, 0.06) / 60.0).ceil() * 60.0;
        prop_assert!((1.06 * seconds..=1.5 * seconds + 60.0).contains(&time), "{time}");
        let memory = request(Memory, mebibytes * MIB, 0.025) / MIB - 64.0;
        prop_assert!((1.025 * mebibytes..=1.25 * mebibytes).contains(&memory), "{memory}");
    }

    #[test]
    fn no_killed_request_is_repeated_and_intervals_are_in_order(law in laws(), runs in readings(), is_time: bool) {
        let found = law.demand(if is_time { Time } else { Memory }, 100.0, &runs);
        let Interval { estimate, low, high } = found.interval;
        prop_assert!(0.0 <= low && low <= estimate && estimate <= high, "{found:?}");
        prop_assert!(estimate <= found.request && found.request.is_finite(), "{found:?}");
        for (n, reading) in runs {
            prop_assert!(!matches!(reading, Killed(limit) if n <= 100.0 && found.request <= limit));
        }
    }

    #[test]
    fn far_runs_make_no_extrapolation_surer(law in laws(), n in 0.01..20.0f64, error in 0.2..5.0f64) {
        let (model, runs) = (law.at(100.0), [(n, Exact(error * law.at(n).estimate)); 30]);
        let found = law.demand(Time, 100.0, &runs);
        prop_assert!(found.interval.high / found.interval.low >= 0.99 * model.high / model.low);
        prop_assert!(found.request >= 0.9 * bound_99(model), "{found:?}");
        prop_assert_eq!(found.near_runs, 0);
    }
}

#[test]
fn without_runs_the_request_is_the_models() {
    let law = Law::linear(600.0);
    let request = crate::prediction::Request::covering(law.at(100.0), None);
    assert_eq!(law.demand(Time, 100.0, &[]).request, request.seconds.0);
}

#[test]
fn a_kill_doubles_the_request_until_a_run_shows_what_was_lacking() {
    let (law, kill) = (Law::linear(100.0 * MIB), (100.0, Killed(300.0 * MIB)));
    let request = |n, runs: &[_]| law.demand(Memory, n, runs).request / MIB;
    assert!((request(100.0, &[kill]) - 600.0).abs() < 0.1);
    assert!((590.0..600.0).contains(&request(99.0, &[kill])));
    assert!((550.0..590.0).contains(&request(100.0, &[kill, (100.0, Exact(400.0 * MIB))])));
    // The job holds memory that is not measured, as in /dev/shm.
    assert!((request(100.0, &[kill, (100.0, Exact(90.0 * MIB))]) - 600.0).abs() < 0.1);
    assert!(request(0.01, &[kill]) < 65.0);
}

#[test]
fn a_limit_that_was_far_too_low_says_nothing_new() {
    let law = Law::linear(3600.0);
    let [with, without] = [&[(100.0, Killed(60.0))][..], &[]].map(|r| law.demand(Time, 100.0, r));
    assert_eq!(with, Demand { killed_at: Some(60.0), ..without });
}

#[test]
fn the_start_up_of_a_tiny_run_is_not_scaled_up() {
    let found = Law::linear(3600.0).demand(Time, 100.0, &[(0.0001, Exact(2.0))]);
    assert!((3600.0..4000.0).contains(&found.interval.estimate), "{found:?}");
}

#[test]
fn an_error_carries_to_a_size_some_way_off() {
    let found = Law::linear(100.0).demand(Time, 100.0, &[(30.0, Exact(90.0))]);
    assert!(
        (280.0..310.0).contains(&found.interval.estimate) && found.request > 400.0,
        "{found:?}"
    );
}

#[test]
fn without_a_model_few_runs_and_sampled_peaks_mean_a_wide_margin() {
    let margin = |count| of_a_step(Memory, &vec![Exact(1e11); count]).unwrap().request / 1e11;
    assert!(margin(1) > 2.0 && margin(3) > 1.2 && margin(30) < 1.05);
    assert!(margin(1) > margin(3) && margin(3) > margin(30));
    let at = Point::default();
    let repeated = |reading| {
        let past = [Observation { at: Some(&at), predicted: None, reading }; 5];
        demand(Memory, Some(&at), None, &past).unwrap().request
    };
    assert!(repeated(Sampled(1e10)) > 1.05 * repeated(Exact(1e10)));
}

#[test]
fn without_a_model_only_a_finished_run_or_a_kill_gives_a_request() {
    assert_eq!(of_a_step(Time, &[AtLeast(5.0), Exact(0.0), Exact(f64::NAN)]), None);
    assert_eq!(of_a_step(Time, &[Killed(60.0), Killed(120.0)]).unwrap().request, 240.0);
}

#[test]
fn one_outlier_among_thousands_is_left_to_its_retry() {
    let mut peaks = vec![Exact(1e10); 5000];
    peaks.push(Exact(1e11));
    assert!(of_a_step(Memory, &peaks).unwrap().request < 1.1e10);
}
