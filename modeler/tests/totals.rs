//! Totals of profiles that follow known laws, with the steps and floors that real programs have.

#[allow(dead_code, reason = "each test binary uses a part")]
mod support;

use ecost_model::{Fit, Model};
use ecost_profile::{Bin, Native, Profile, Run, Timing};
use ecost_units::{Bytes, Point, Seconds};

const SIZES: [f64; 6] = [64.0, 96.0, 128.0, 160.0, 192.0, 224.0];

fn at(n: f64) -> Point {
    Point::from_iter([("n", n)])
}

fn resident(bytes: f64) -> Native {
    Native { peak: Some(Bytes(bytes as u64)), ..Native::default() }
}

fn native_run(n: f64, native: Native) -> Run {
    Run { at: at(n), native: Some(native), ..Run::default() }
}

/// A program with so many `accesses` and a footprint of so many `lines` at each of `sizes`.
fn program(sizes: &[f64], accesses: fn(f64) -> f64, lines: impl Fn(f64) -> f64) -> Profile {
    let mut profile = support::profile(sizes, 1, |_, n| vec![Bin(1.0, accesses(n) as u64)]);
    for (run, n) in profile.runs.iter_mut().zip(sizes) {
        run.trace.as_mut().unwrap().footprint_lines = lines(*n) as u64;
    }
    profile
}

fn linear(lines: impl Fn(f64) -> f64) -> Profile {
    program(&SIZES, |n| 1000.0 * n, lines)
}

/// The fit of peak memory when the profile's runs have these native measurements.
fn peak_fit(mut profile: Profile, natives: impl IntoIterator<Item = Native>) -> Fit {
    profile.runs.iter_mut().zip(natives).for_each(|(run, native)| run.native = Some(native));
    ecost_modeler::fit(&profile).unwrap().totals.peak_bytes.unwrap()
}

/// The fit of peak memory when native runs at `sizes` have the resident sizes `peak`.
fn folded(profile: &Profile, sizes: &[f64], peak: impl Fn(f64) -> f64) -> Fit {
    let mut model = ecost_modeler::fit(profile).unwrap();
    for &n in SIZES.iter().chain(sizes) {
        ecost_modeler::fold(&mut model, &native_run(n, resident(peak(n))));
    }
    model.totals.peak_bytes.unwrap()
}

#[test]
fn a_bend_in_one_small_loop_gives_the_whole_program_no_logarithm() {
    let rehashed = |n: f64| 300.0 * (n / 80.0).log2().ceil().exp2() * 80.0;
    let bins =
        |reference, n: f64| vec![Bin(1.0, [1e4 * n, rehashed(n)][reference as usize] as u64)];
    let model = ecost_modeler::fit(&support::profile(&SIZES, 2, bins)).unwrap();
    let truth = 4.0 * (1e4 * 1e5 + rehashed(1e5));
    let ratio = model.totals.instructions.unwrap().formula.at(&at(1e5)) / truth;
    assert!((ratio - 1.0).abs() < 0.05, "{ratio}");
}

/// A program with `fixed` instructions of start-up, and `counts` in all at `sizes`.
fn counted(sizes: &[f64], counts: &[u64], fixed: u64) -> Model {
    let all = |n| counts[sizes.iter().position(|size| *size == n).unwrap()];
    let bins = |reference, n| vec![Bin(1.0, [all(n) - fixed, fixed][reference as usize] / 4)];
    ecost_modeler::fit(&support::profile(sizes, 2, bins)).unwrap()
}

fn work_for_each(model: &Model, n: f64) -> f64 {
    model.totals.instructions.as_ref().unwrap().formula.at(&at(n)) / n
}

#[test]
fn work_that_bends_down_neither_turns_up_nor_goes_on_falling() {
    // The instructions of `xz -1`, which fall to 396 for each byte as its dictionary fills.
    let sizes = [15018.0, 30044.0, 45008.0, 60024.0, 90026.0, 120_002.0];
    let counts = [9148266, 17017649, 24472270, 31768106, 45691958, 59310819];
    let narrow = counted(&sizes, &counts, 290_000);
    let sizes = [16381.0, 32770.0, 65516.0, 103_610.0, 163_851.0, 409_610.0];
    let counts = [9917658, 18402962, 34340796, 51980332, 78416322, 180047649];
    for model in [narrow, counted(&sizes, &counts, 290_000)] {
        let ratio = work_for_each(&model, 4e6) / 396.0;
        assert!((ratio - 1.0).abs() < 0.1, "{ratio}");
    }
}

#[test]
fn start_up_does_not_stand_in_for_a_logarithm() {
    // A merge sort, which takes 456 instructions for each of 1.5 million keys.
    let sizes = [1e4, 2e4, 3e4, 4e4, 5e4, 6e4];
    let counts = [3779404, 7348871, 11010092, 14862967, 18686397, 22551271];
    let model = counted(&sizes, &counts, 560_000);
    assert!((work_for_each(&model, 1.5e6) / 456.0 - 1.0).abs() < 0.02, "{:?}", model.totals);
    assert!(!model.warnings.texts().concat().contains("another law"));
}

#[test]
fn terms_that_cancel_buy_no_steeper_power() {
    // A trie and a shortest-path search on a grid, with their true counts at a larger size.
    let trie = [5069252, 9231132, 13223120, 17094942, 20875942, 24583208];
    let model = counted(&[1e3, 2e3, 3e3, 4e3, 5e3, 6e3], &trie, 538_000);
    assert!((work_for_each(&model, 19e4) / 2914.0 - 1.0).abs() < 0.2, "{:?}", model.totals);
    let grid = [2508598, 4598766, 7073310, 10347424, 14342283, 19045638];
    let model = counted(&[50.0, 70.0, 90.0, 110.0, 130.0, 150.0], &grid, 538_000);
    assert!((work_for_each(&model, 850.0) / 7.5e5 - 1.0).abs() < 0.1, "{:?}", model.totals);
}

#[test]
fn work_grows_at_least_as_its_data_does() {
    let sizes = [200.0, 400.0, 600.0, 800.0, 1000.0, 1200.0];
    let profile = program(&sizes, |n| 171_000.0 * n.sqrt() - 1.7e6, |n| 2800.0 + 9.0 * n);
    let model = ecost_modeler::fit(&profile).unwrap();
    assert!((work_for_each(&model, 4e4) / work_for_each(&model, 1200.0) - 1.0).abs() < 0.01);
    let lines = model.totals.footprint_lines.unwrap().formula.at(&at(4e4));
    assert!((lines / 362_800.0 - 1.0).abs() < 0.01, "{lines}");
}

#[test]
fn a_footprint_is_level_only_if_it_stands_while_the_size_doubles() {
    let far = |lines: fn(f64) -> f64| {
        let model = ecost_modeler::fit(&linear(lines)).unwrap();
        model.totals.footprint_lines.unwrap().formula.at(&at(1e4))
    };
    assert_eq!(far(|n| 100.0 * n.min(90.0)), 9000.0);
    assert!(far(|n| 100.0 * n.min(192.0)) > 2.0 * 19_200.0);
}

#[test]
fn a_warm_up_is_no_other_law_but_a_jump_is() {
    // The instructions of `gzip`, whose window is full from the third size.
    let sizes = [16381.0, 32770.0, 65516.0, 155_855.0, 346_022.0, 865_135.0];
    let mut counts = [2593353, 5322717, 11005458, 28394508, 64715076, 163973217];
    let warns = |counts: &[u64]| {
        counted(&sizes, counts, 0).warnings.texts().concat().contains("another law")
    };
    assert!(!warns(&counts));
    counts[1] *= 2;
    assert!(warns(&counts));
}

#[test]
fn two_or_three_sizes_after_a_change_of_algorithm_give_the_law() {
    for (switch, last_before) in [(150.0, "n=128"), (180.0, "n=160")] {
        let bins = |reference, n: f64| match (reference, n < switch) {
            (0, true) => vec![Bin(1.0, 100 * n as u64)],
            (1, false) => vec![Bin(1.0, (30.0 * n * n) as u64)],
            _ => Vec::new(),
        };
        let model = ecost_modeler::fit(&support::profile(&SIZES, 2, bins)).unwrap();
        assert!((work_for_each(&model, 5000.0) / (120.0 * 5000.0) - 1.0).abs() < 0.01);
        assert!(model.warnings.texts()[0].contains(&format!("another law up to {last_before} ")));
    }
}

#[test]
fn noise_in_the_small_sizes_of_a_pipeline_does_not_bend_its_memory() {
    let sizes = [416.0, 608.0, 928.0, 1312.0, 1888.0, 2976.0];
    let mut profile = program(&sizes, |n| n * n, |n| n * n / 16.0);
    profile.runs.extend([3040.0, 6112.0].map(|n| Run { at: at(n), ..Run::default() }));
    let peaks = [4878e3, 4878e3, 4919e3, 12599e3, 15659e3, 39776e3, 41115e3, 155_078e3];
    let peak = peak_fit(profile, peaks.map(resident));
    assert!((peak.formula.at(&at(2e4)) / 1.6e9 - 1.0).abs() < 0.03, "{peak:?}");
}

#[test]
fn mispredictions_that_grow_commoner_keep_their_last_rate() {
    let mut profile = linear(|n| n);
    for (run, n) in profile.runs.iter_mut().zip(SIZES) {
        run.trace.as_mut().unwrap().blocks[0].mispredicted = (1e4 * (n / 60.0).log2()) as u64;
    }
    let model = ecost_modeler::fit(&profile).unwrap();
    let rate = |n| model.code.loops[0].mispredicted.at(&at(n)) / n;
    assert!((rate(1e5) / rate(224.0) - 1.0).abs() < 0.01);
}

#[test]
fn a_handful_of_flops_on_a_cubic_by_chance_do_not_outgrow_the_work() {
    let mut profile = linear(|n| n);
    for (run, flops) in profile.runs.iter_mut().zip([45, 50, 55, 55, 55, 60]) {
        run.trace.as_mut().unwrap().flops.double = flops;
    }
    let flops = ecost_modeler::fit(&profile).unwrap().totals.flops.unwrap();
    assert!(flops.formula.at(&at(1e5)) < 2e4, "{flops:?}");
}

#[test]
fn memory_that_levels_off_in_larger_runs_stays_level() {
    let peak = folded(&linear(|n| 200.0 * n), &[2000.0, 8000.0], |n| 5e6 + 12_800.0 * n.min(700.0));
    assert_eq!(peak.formula.at(&at(1e6)), 5e6 + 12_800.0 * 700.0);
}

#[test]
fn the_top_of_memory_covers_a_table_that_has_just_doubled() {
    let lines = |n: f64| 1e5 * (n / 70.0).log2().ceil().exp2();
    let peak = folded(&linear(lines), &[], |n| 5e6 + 64.0 * lines(n));
    let top = peak.rivals.iter().map(|rival| rival.at(&at(9000.0))).fold(0.0, f64::max);
    assert!(top * (1.0 + peak.error) > 64.0 * lines(9000.0), "{peak:?}");
}

#[test]
fn sizes_that_only_double_do_not_hide_a_vector_that_moves() {
    let sizes = [1e5, 2e5, 4e5, 8e5, 16e5];
    let rivals = |touched: f64| {
        let profile = program(&sizes, |n| n, |n| touched * n / 64.0);
        let peak = peak_fit(profile, sizes.map(|n| resident(5e6 + 8.0 * n)));
        peak.rivals.iter().map(|rival| (rival.at(&at(1e9)) / 1e9).round()).collect::<Vec<_>>()
    };
    assert_eq!((rivals(16.0), rivals(8.0)), (vec![16.0], vec![]));
}

#[test]
fn slight_steps_with_memory_given_back_are_a_table_that_moves() {
    // A C++ hash map, which at 7.5 million keys holds 44.5 bytes for each.
    let sizes = [3616.0, 7264.0, 14624.0, 36576.0, 77920.0, 194_784.0];
    let touched = [679e3, 822e3, 1115e3, 2078e3, 3767e3, 8453e3];
    let lines = |n| touched[sizes.iter().position(|size| *size == n).unwrap()] / 64.0;
    let mut profile = program(&sizes, |n| 100.0 * n, lines);
    profile.runs.push(native_run(712_480.0, resident(28536e3)));
    let peak = peak_fit(profile, [2994e3, 3198e3, 3383e3, 4153e3, 5545e3, 9633e3].map(resident));
    assert!(peak.rivals.iter().any(|rival| rival.at(&at(7.5e6)) > 44.5 * 7.5e6), "{peak:?}");
}

#[test]
fn large_runs_overrule_a_vague_footprint() {
    let steps = |n: f64| 500.0 * n.sqrt() * if n % 64.0 == 0.0 { 1.15 } else { 0.9 };
    let peak = folded(&linear(steps), &[2000.0, 8000.0], |n| 8e6 + 12_000.0 * n);
    assert!((peak.formula.at(&at(1e5)) / 1.208e9 - 1.0).abs() < 0.01, "{peak:?}");
}

#[test]
fn a_sparse_table_holds_more_than_its_footprint() {
    // Nine lines in ten are touched, and each page faults when it is read and when it is written.
    let faults = |n: f64| Some((70.0 + 2.0 * 6400.0 * n / 4096.0) as u64);
    let native = |n| Native { page_faults: faults(n), ..resident(1.5e6 + 6400.0 * n) };
    let peak = peak_fit(linear(|n| 90.0 * n), SIZES.map(native));
    assert!((peak.formula.at(&at(1e6)) / 6.4e9 - 1.0).abs() < 0.01, "{peak:?}");
}

#[test]
fn memory_grows_though_start_up_hides_the_time() {
    let run = |(n, megabytes, seconds): (f64, f64, f64)| {
        let [min, median, max] = [Seconds(seconds); 3];
        let wall = Some(Timing { runs: 1, min, median, max });
        native_run(n, Native { wall, ..resident(megabytes * 1e6) })
    };
    let runs = [(26e4, 20.0, 0.19), (37e4, 22.7, 0.17), (52e4, 25.8, 0.22), (105e4, 36.6, 0.2)];
    let (parameters, runs) = (vec!["n".to_owned()], runs.map(run).into());
    let peak = peak_fit(Profile { parameters, runs, ..Profile::default() }, []);
    assert!((peak.formula.at(&at(31e6)) / 660e6 - 1.0).abs() < 0.1, "{peak:?}");
}

#[test]
fn one_step_in_memory_or_output_buys_no_steeper_power() {
    let mut model = ecost_modeler::fit(&linear(|n| 1000.0 * n)).unwrap();
    for (n, step) in SIZES.map(|n| (n, 1.0)).into_iter().chain([(1000.0, 1.0), (4000.0, 1.4)]) {
        let written = Some(Bytes(if step > 1.0 { 1_000_000 } else { 10 }));
        let native = Native { written, ..resident(2e6 + 64_000.0 * n * step) };
        ecost_modeler::fold(&mut model, &native_run(n, native));
    }
    let far = at(400_000.0);
    let peak = model.totals.peak_bytes.unwrap().formula.at(&far) / (64_000.0 * 400_000.0);
    assert!((0.9..1.5).contains(&peak), "{peak}");
    assert!(model.totals.written_bytes.unwrap().formula.at(&far) < 2e8);
}

#[test]
fn a_floor_under_the_resident_size_does_not_hide_the_footprint() {
    let (far, profile) = (at(2000.0), program(&SIZES, |n| n * n * n, |n| 24.0 * n * n / 64.0));
    let peak_fit = |peaks: [f64; 6]| peak_fit(profile.clone(), peaks.map(resident));
    let tiny = peak_fit([2.46e6, 2.40e6, 2.46e6, 1.94e6, 2.85e6, 2.48e6]);
    assert!((tiny.formula.at(&far) / 96e6 - 1.0).abs() < 0.03, "{tiny:?}");
    let level = peak_fit([20e6; 6]);
    assert!(level.rivals.iter().any(|rival| rival.at(&far) > 95e6), "{level:?}");
}
