//! Totals of profiles that follow known laws, with the steps and floors that real programs have.

#[allow(dead_code, reason = "each test binary uses a part")]
mod support;

use ecost_formats::model::Fit;
use ecost_formats::profile::{Bin, Native, Profile, Run, Timing};
use ecost_formats::{Bytes, Point, Seconds};

const SIZES: [f64; 6] = [64.0, 96.0, 128.0, 160.0, 192.0, 224.0];

fn at(n: f64) -> Point {
    Point::from_iter([("n", n)])
}

/// A program of linear work whose footprint, in lines, is `lines`.
fn linear(lines: impl Fn(f64) -> f64) -> Profile {
    let mut profile = support::profile(&SIZES, 1, |_, n| vec![Bin(1.0, 1000 * n as u64)]);
    for (run, n) in profile.runs.iter_mut().zip(SIZES) {
        run.trace.as_mut().unwrap().footprint_lines = lines(n) as u64;
    }
    profile
}

/// The fit of peak memory when native runs at `sizes` have the resident sizes `peak`.
fn folded(profile: &Profile, sizes: &[f64], peak: impl Fn(f64) -> f64) -> Fit {
    let mut model = ecost_modeler::fit(profile).unwrap();
    for &n in SIZES.iter().chain(sizes) {
        let native = Some(Native { peak: Some(Bytes(peak(n) as u64)), ..Native::default() });
        ecost_modeler::fold(&mut model, &Run { at: at(n), native, ..Run::default() });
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

#[test]
fn work_that_bends_down_does_not_turn_up_later() {
    // The instructions of `xz -1`, whose work for each byte falls as its dictionary fills.
    let sizes = [15018.0, 30044.0, 45008.0, 60024.0, 90026.0, 120_002.0];
    let counts = [9148266, 17017649, 24472270, 31768106, 45691958, 59310819];
    let bins = |_, n| vec![Bin(1.0, counts[sizes.iter().position(|size| *size == n).unwrap()] / 4)];
    let model = ecost_modeler::fit(&support::profile(&sizes, 1, bins)).unwrap();
    let per_byte = model.totals.instructions.unwrap().formula.at(&at(4e7)) / 4e7;
    assert!((200.0..500.0).contains(&per_byte), "{per_byte}");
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
        let mut profile = support::profile(&sizes, 1, |_, n| vec![Bin(1.0, n as u64)]);
        for (run, n) in profile.runs.iter_mut().zip(sizes) {
            run.trace.as_mut().unwrap().footprint_lines = (touched * n / 64.0) as u64;
            run.native =
                Some(Native { peak: Some(Bytes((5e6 + 8.0 * n) as u64)), ..Native::default() });
        }
        let peak = ecost_modeler::fit(&profile).unwrap().totals.peak_bytes.unwrap();
        peak.rivals.iter().map(|rival| (rival.at(&at(1e9)) / 1e9).round()).collect::<Vec<_>>()
    };
    assert_eq!((rivals(16.0), rivals(8.0)), (vec![16.0], vec![]));
}

#[test]
fn memory_grows_though_start_up_hides_the_time() {
    let run = |(n, megabytes, seconds): (f64, f64, f64)| {
        let [min, median, max] = [Seconds(seconds); 3];
        let wall = Some(Timing { runs: 1, min, median, max });
        let native =
            Some(Native { wall, peak: Some(Bytes((megabytes * 1e6) as u64)), ..Native::default() });
        Run { at: at(n), native, ..Run::default() }
    };
    let runs = [(26e4, 20.0, 0.19), (37e4, 22.7, 0.17), (52e4, 25.8, 0.22), (105e4, 36.6, 0.2)];
    let profile = Profile {
        parameters: vec!["n".to_owned()],
        runs: runs.map(run).into(),
        ..Profile::default()
    };
    let peak = ecost_modeler::fit(&profile).unwrap().totals.peak_bytes.unwrap();
    assert!((peak.formula.at(&at(31e6)) / 660e6 - 1.0).abs() < 0.1, "{peak:?}");
}

#[test]
fn one_step_in_memory_or_output_buys_no_steeper_power() {
    let mut profile = support::profile(&SIZES, 1, |_, n| vec![Bin(1.0, 1000 * n as u64)]);
    for run in &mut profile.runs {
        run.trace.as_mut().unwrap().footprint_lines = 1000 * run.at.get("n").unwrap() as u64;
    }
    let mut model = ecost_modeler::fit(&profile).unwrap();
    for (n, step) in SIZES.map(|n| (n, 1.0)).into_iter().chain([(1000.0, 1.0), (4000.0, 1.4)]) {
        let written = Some(Bytes(if step > 1.0 { 1_000_000 } else { 10 }));
        let peak = Some(Bytes((2e6 + 64_000.0 * n * step) as u64));
        let native = Some(Native { peak, written, ..Native::default() });
        ecost_modeler::fold(
            &mut model,
            &Run { at: Point::from_iter([("n", n)]), native, ..Run::default() },
        );
    }
    let far = Point::from_iter([("n", 400_000.0)]);
    let peak = model.totals.peak_bytes.unwrap().formula.at(&far) / (64_000.0 * 400_000.0);
    assert!((0.9..1.5).contains(&peak), "{peak}");
    assert!(model.totals.written_bytes.unwrap().formula.at(&far) < 2e8);
}

/// The peak memory's fit when the resident sizes at `SIZES` are `peaks` and the footprint is 24 n² bytes.
fn peak_fit(peaks: [f64; 6]) -> Fit {
    let mut profile = support::profile(&SIZES, 1, |_, n| vec![Bin(1.0, (n * n * n) as u64)]);
    for (run, peak) in profile.runs.iter_mut().zip(peaks) {
        run.trace.as_mut().unwrap().footprint_lines *= 3;
        run.trace.as_mut().unwrap().footprint_lines /= 8;
        run.native = Some(Native { peak: Some(Bytes(peak as u64)), ..Native::default() });
    }
    ecost_modeler::fit(&profile).unwrap().totals.peak_bytes.unwrap()
}

#[test]
fn a_floor_under_the_resident_size_does_not_hide_the_footprint() {
    let far = Point::from_iter([("n", 2000.0)]);
    let tiny = peak_fit([2.46e6, 2.40e6, 2.46e6, 1.94e6, 2.85e6, 2.48e6]);
    assert!((tiny.formula.at(&far) / 96e6 - 1.0).abs() < 0.03, "{tiny:?}");
    let level = peak_fit([20e6; 6]);
    assert!(level.rivals.iter().any(|rival| rival.at(&far) > 95e6), "{level:?}");
}
