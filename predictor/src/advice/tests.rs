use proptest::prelude::*;

use super::*;

const GIB: f64 = 1_073_741_824.0;

fn job(seconds: f64, gib: f64) -> Job {
    Job { seconds: Some(seconds), peak_bytes: Some(gib * GIB), ..Job::default() }
}

/// Jobs with inputs of 1 to 20 GiB.
fn sized(of: impl Fn(f64) -> Job) -> Vec<Job> {
    (1..=20).map(f64::from).map(|size| Job { input_size: Some(size * GIB), ..of(size) }).collect()
}

fn gib_at(rule: &Rule, size: f64) -> f64 {
    rule.at(Some(size * GIB)).bytes.unwrap() / GIB
}

fn any_job() -> impl Strategy<Value = Job> {
    let amount =
        || prop::option::weighted(0.9, (-2.0..13.0f64).prop_map(|power| 10f64.powf(power)));
    let endings = [Ending::OutOfMemory, Ending::OutOfTime, Ending::Failed, Ending::Finished];
    ([amount(), amount(), amount(), amount(), amount()], 0..9usize, 1..9u32).prop_map(
        move |([input_size, seconds, peak_bytes, asked_seconds, asked_bytes], ending, cores)| Job {
            ending: endings[ending.min(3)],
            input_size,
            seconds,
            peak_bytes,
            asked_seconds,
            asked_bytes,
            asked_cores: Some(cores),
            busy_cores: Some(1.5),
            ..Job::default()
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(16), ..ProptestConfig::default() })]

    #[test]
    fn requests_cover_the_past_rise_with_the_size_and_can_be_stored(jobs in prop::collection::vec(any_job(), 1..30)) {
        let advice = Advice::of(Past::from([("a".into(), jobs.clone())]), true);
        let rule = advice.steps[0].rule;
        for job in &jobs {
            let bytes = rule.at(job.input_size).bytes;
            prop_assert!(!job.is_finished() || bytes >= job.peak_bytes, "{job:?} {rule:?}");
            prop_assert!(rule.at(job.input_size.map(|size| 2.0 * size)).bytes >= bytes);
        }
        prop_assert_eq!(Advice::from_json(&advice.to_json()), Ok(advice));
    }

    #[test]
    fn a_power_law_is_covered_at_ten_times_the_size(power in 0.0..2.0f64) {
        let rule = Rule::of(&sized(|size| job(600.0 * size.powf(power), size.powf(power.min(1.0)))));
        let request = rule.at(Some(200.0 * GIB));
        let over = request.seconds.unwrap() / (600.0 * 200f64.powf(power));
        prop_assert!((1.0..3.5).contains(&over), "{over}");
        let over = gib_at(&rule, 200.0) / 200f64.powf(power.min(1.0));
        prop_assert!((1.0..2.0).contains(&over), "{over}");
    }
}

#[test]
fn memory_follows_the_size_up_to_a_ceiling() {
    let rule = Rule::of(&sized(|size| job(60.0, 2.0 + size)));
    assert!((4.0..4.6).contains(&gib_at(&rule, 2.0)), "{rule:?}");
    assert!((22.0..24.0).contains(&gib_at(&rule, 20.0)), "{rule:?}");
    assert_eq!(gib_at(&rule, 1e9), gib_at(&rule, 2000.0));
    assert_eq!(rule.request, rule.at(Some(20.0 * GIB)));
}

#[test]
fn a_kill_is_a_lower_bound_unless_it_is_rare() {
    let hung = Job { ending: Ending::OutOfTime, asked_seconds: Some(7200.0), ..job(7200.0, 1.0) };
    let seconds = |finished: usize| {
        Rule::of(&[vec![job(600.0, 1.0); finished], vec![hung]].concat()).request.seconds.unwrap()
    };
    assert!((14_400.0..14_402.0).contains(&seconds(10)));
    assert!(seconds(1000) < 700.0);

    let killed =
        Job { ending: Ending::OutOfMemory, asked_bytes: Some(64.0 * GIB), ..job(5.0, 1.0) };
    let mut jobs = sized(|size| job(60.0, size));
    jobs.push(Job { input_size: Some(30.0 * GIB), ..killed });
    assert!(gib_at(&Rule::of(&jobs), 30.0) > 127.0);
}

#[test]
fn a_request_that_was_always_ample_is_not_raised() {
    let seconds = |asked_seconds| {
        Rule::of(&[Job { asked_seconds, ..job(3600.0, 1.0) }]).request.seconds.unwrap()
    };
    assert!(seconds(None) > 10_000.0);
    assert_eq!([7200.0, 3700.0].map(|asked| seconds(Some(asked))), [7200.0, 4500.0]);
}

#[test]
fn idle_cores_are_given_up_and_the_time_allows_for_it() {
    let request = |busy: f64, ranks_and_nodes| {
        let job = Job { asked_cores: Some(12), busy_cores: Some(busy), ..job(3600.0, 1.0) };
        Rule::of(&[Job { ranks_and_nodes, ..job }; 30]).request
    };
    let cores = [0.99, 3.0, 11.0].map(|busy| request(busy, None).cores.unwrap());
    assert_eq!(cores, [1, 4, 12]);
    assert!(request(3.0, None).seconds.unwrap() > 1.3 * request(11.0, None).seconds.unwrap());
    assert_eq!(request(3.0, Some((12, 2))).cores, Some(12));
}

#[test]
fn waste_counts_what_was_unused_and_all_of_a_killed_attempt() {
    let asked = |gib: f64| Job {
        asked_bytes: Some(8.0 * GIB),
        asked_cores: Some(4),
        busy_cores: Some(1.0),
        ..job(3600.0, gib)
    };
    let ended = |ending| Job { ending, ..asked(7.0) };
    let jobs = vec![asked(2.0), ended(Ending::OutOfMemory), ended(Ending::Failed)];
    let past = Past::from([("a".into(), vec![asked(7.0)]), ("b".into(), jobs)]);
    let step = &Advice::of(past, false).steps[0];
    assert_eq!((step.name.as_str(), step.runs, step.failed), ("b", 2, 1));
    assert_eq!(step.wasted, Waste { gib_hours: Some(14.0), core_hours: Some(7.0) });
}

#[test]
fn a_replay_learns_from_the_first_quarter_by_submission_alone() {
    let at = |submitted: u8| Job {
        submitted: submitted.into(),
        ..job(3600.0, if submitted < 3 { 10.0 } else { 20.0 })
    };
    let past = Past::from([("a".into(), (0..12).rev().map(at).collect())]);
    let replay = Advice::of(past, true).replay.unwrap();
    assert_eq!((replay.jobs, replay.advice.killed_for_memory), (9, 9));
    // Each of nine wastes 12 GiB in its kill, and 4 of the 24 in its retry.
    assert!((replay.largest_plus_a_fifth.gib_hours.unwrap() - 144.0).abs() < 1e-6);
}
