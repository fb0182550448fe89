mod backfilling;

use proptest::prelude::{ProptestConfig, prop_assert_eq, proptest};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

const HORIZONS: [Horizon; 2] = [Horizon::Now, Horizon::Later];

fn request(cores: u32, limit: f64) -> Request {
    Request { cores: Some(cores), limit: Some(Seconds(limit)), partition: None }
}

fn job(submit: f64, wait: f64) -> Job {
    Job { submit: Seconds(submit), wait: Some(Seconds(wait)), ..Job::default() }
}

/// Jobs about `gap` apart, with exponential waits whose mean depends on their number and request.
fn log(seed: u64, count: usize, gap: f64, mean: impl Fn(usize, &Request) -> f64) -> Vec<Job> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut now = 0.0;
    let job = |number: usize| {
        let limit = [600.0, 3000.0, 40_000.0][random.random_range(0..3)];
        let request = request(1 << random.random_range(0..7), limit);
        let mut exponential = |mean: f64| (-mean * (1.0 - random.random::<f64>()).ln()).round();
        now += exponential(gap);
        let wait = Some(Seconds(exponential(mean(number, &request))));
        Job { id: number.to_string(), submit: Seconds(now), wait, request }
    };
    (0..count).map(job).collect()
}

/// The same jobs with the waits that first come, first served gives them on `cores`.
fn served_in_order(mut jobs: Vec<Job>, cores: usize) -> Vec<Job> {
    let mut free = vec![0f64; cores];
    let mut start = 0f64;
    for job in &mut jobs {
        free.sort_by(f64::total_cmp);
        let taken = &mut free[..job.request.cores.unwrap() as usize];
        start = start.max(job.submit.0).max(taken[taken.len() - 1]);
        let run = job.wait.replace(Seconds(start - job.submit.0)).unwrap();
        taken.fill(start + run.0);
    }
    jobs
}

fn coverage(jobs: &[Job], probability: f64, horizon: Horizon) -> f64 {
    let bounds = Waits::replay(jobs, probability, horizon).unwrap();
    let held = jobs.iter().zip(bounds).skip(1000).filter(|(job, bound)| job.wait <= *bound);
    held.count() as f64 / (jobs.len() - 1000) as f64
}

#[test]
fn bounds_hold_through_changes_of_regime() {
    for seed in 0..3 {
        let logs = [
            ("steady", log(seed, 6000, 300.0, |_, _| 1000.0)),
            ("crowded", log(seed, 6000, 10.0, |_, _| 2000.0)),
            ("rise", log(seed, 6000, 300.0, |n, _| if n < 3000 { 300.0 } else { 9000.0 })),
            ("fall", log(seed, 6000, 300.0, |n, _| if n < 3000 { 9000.0 } else { 300.0 })),
            ("swings", log(seed, 6000, 60.0, |n, _| [300.0, 6000.0][n / 700 % 2])),
            ("drift", log(seed, 6000, 200.0, |n, _| 20.0 * 1.001f64.powi(n as i32))),
            ("idle", log(seed, 6000, 300.0, |n, _| if n < 3000 { 0.0 } else { 2000.0 })),
            ("in order", served_in_order(log(seed, 6000, 300.0, |_, _| 1200.0), 128)),
        ];
        for (name, jobs) in logs {
            for horizon in HORIZONS {
                let held = coverage(&jobs, 0.95, horizon);
                assert!((0.95..0.995).contains(&held), "{name}, seed {seed}, {horizon:?}: {held}");
            }
        }
    }
}

#[test]
fn bounds_keep_ahead_of_a_queue_that_grows_steadily() {
    let jobs: Vec<_> = (0..4000).map(f64::from).map(|n| job(60.0 * n, 10.0 * n)).collect();
    assert!(coverage(&jobs, 0.95, Horizon::Now) >= 0.95);
}

#[test]
fn other_probabilities_hold_too() {
    let jobs = log(1, 6000, 300.0, |_, _| 1000.0);
    for probability in [0.5, 0.8, 0.99] {
        let failed = 1.0 - coverage(&jobs, probability, Horizon::Now);
        assert!((0.3..1.0).contains(&(failed / (1.0 - probability))), "{probability}: {failed}");
    }
}

#[test]
fn each_class_gets_its_own_quantile() {
    let jobs = log(1, 6000, 600.0, |_, asked| if asked.cores > Some(16) { 5000.0 } else { 50.0 });
    let waits = Waits::learn(&jobs, 0.95, Horizon::Later).unwrap();
    for (cores, mean) in [(2, 50.0), (64, 5000.0)] {
        let ratio = waits.bound(&request(cores, 600.0)).unwrap().wait.0 / (mean * 20f64.ln());
        assert!((0.9..1.6).contains(&ratio), "{cores} cores: {ratio}");
    }
    assert_eq!(waits.bound(&request(9999, 600.0)).unwrap().class.to_string(), "up to 15m 00s");
}

#[test]
fn history_before_a_change_point_is_dropped() {
    for (before, after, range) in [(9000.0, 30.0, 60.0..400.0), (30.0, 300.0, 600.0..4000.0)] {
        let changed_at = if before > after { 900 } else { 980 };
        let jobs = log(1, 1000, 3000.0, |n, _| if n < changed_at { before } else { after });
        let waits = Waits::learn(&jobs, 0.95, Horizon::Later).unwrap();
        let bound = waits.bound(&Request::default()).unwrap();
        assert!(bound.changed && range.contains(&bound.wait.0), "{bound:?}");
    }
}

#[test]
fn a_reservation_allows_for_the_slower_class_of_its_longer_limit() {
    let mut jobs = log(1, 2000, 30_000.0, |_, _| 0.0);
    for job in &mut jobs {
        job.wait = Some(Seconds(if job.request.limit > Some(Seconds(900.0)) { 2e3 } else { 5e2 }));
    }
    let waits = Waits::learn(&jobs[..], 0.95, Horizon::Later).unwrap();
    let found = waits.reserve(&request(4, 600.0), Seconds(7200.0)).unwrap();
    assert_eq!((found.submit_in, found.limit), (Seconds(5000.0), Seconds(2800.0)));
    assert!(waits.reserve(&request(4, 600.0), Seconds(2199.0)).is_err());
}

#[test]
fn a_burst_does_not_wipe_out_what_was_known() {
    let usual = (0..200).map(|n| job(f64::from(n) * 3600.0, 1000.0));
    let jobs: Vec<_> = usual.chain(vec![job(8e5, 0.0); 5000]).chain([job(9e5, 0.0)]).collect();
    for horizon in HORIZONS {
        let waits = Waits::learn(&jobs, 0.95, horizon).unwrap();
        let bound = waits.bound(&Request::default()).unwrap().wait.0;
        assert!((1100.0..=1500.0).contains(&bound), "{horizon:?}: {bound}");
    }
}

#[test]
fn a_bound_needs_more_waits_the_surer_it_is() {
    let least = |probability| Waits::new(probability, Horizon::Now).unwrap().least;
    assert_eq!([0.5, 0.95, 0.99].map(least), [5, 59, 299]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn the_future_changes_no_bound(seed in 0..1000u64, cut in 100..400usize, extra in 0.0..1e6f64) {
        let jobs = log(seed, 400, 60.0, |n, _| 10.0 * n as f64);
        let now = jobs[cut].submit.0;
        let mut other = jobs[..=cut].to_vec();
        for job in other.iter_mut().filter(|job| job.submit.0 + job.wait.unwrap().0 >= now) {
            job.wait = (seed % 2 == 0).then_some(Seconds(now - job.submit.0 + extra));
        }
        for horizon in HORIZONS {
            let bounds = Waits::replay(&jobs, 0.95, horizon).unwrap();
            prop_assert_eq!(&bounds[..=cut], Waits::replay(&other, 0.95, horizon).unwrap());
        }
    }
}
