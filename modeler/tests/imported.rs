//! Models of measurements that other tools made.

use ecost_interop::import::{Importer, Selection};
use ecost_model::Model;
use ecost_profile::{Native, Run, Timing};
use ecost_units::{Bytes, Point, Seconds};
use proptest::prelude::*;

const MIB: f64 = 1048576.0;

fn model(text: &str) -> Model {
    let mut importer = Importer::new(Selection::default());
    importer.add(text, "runs").unwrap();
    ecost_modeler::fit(&importer.finish().unwrap()).unwrap()
}

fn mebibytes(model: &Model, at: &str) -> f64 {
    model.totals.peak_bytes.as_ref().unwrap().formula.at(&at.parse().unwrap()) / MIB
}

/// Snakemake's benchmarks of runs that take `seconds`, with `peak` of their size and last sample.
fn benchmarks(seconds: &[f64], peak: fn(f64, f64) -> f64) -> Model {
    let row = |n: &f64| {
        let last = if *n < 15.0 { *n } else { n - (n - 15.0) % 30.0 };
        format!("{n},0,{},{n}\n", peak(*n, last))
    };
    model(&format!("s,h:m:s,max_rss,n\n{}", seconds.iter().map(row).collect::<String>()))
}

#[test]
fn a_peak_from_before_the_end_is_only_a_lower_bound() {
    for seconds in
        [&[7.5, 15.0, 30.0, 37.5, 43.5][..], &[4.0, 9.0, 25.0, 40.0, 70.0], &[20.0, 30.0, 44.0]]
    {
        let growing = mebibytes(&benchmarks(seconds, |_, last| 100.0 * last), "n=200");
        assert!((growing / 20_000.0 - 1.0).abs() < 0.05, "{seconds:?}: {growing}");
    }
}

#[test]
fn memory_that_had_settled_before_the_last_sample_is_not_raised() {
    let seconds = [7.0, 14.0, 30.0, 43.0, 70.0];
    assert_eq!(mebibytes(&benchmarks(&seconds, |_, _| 800.0), "n=200").round(), 800.0);
    assert_eq!(mebibytes(&benchmarks(&seconds, |n, _| 50.0 + 10.0 * n), "n=200").round(), 2050.0);
}

#[test]
fn a_run_changes_only_what_it_measured() {
    let before = model("n,seconds,peak_mib\n10,1,31\n20,4.2,52\n40,15,99\n80,66,170\n");
    let [min, median, max] = [Seconds(300.0); 3];
    let timed = Native { wall: Some(Timing { runs: 1, min, median, max }), ..Native::default() };
    let sized = Native { peak: Some(Bytes(900 << 20)), ..Native::default() };
    for n in [80.0, 500.0] {
        let [timed, sized] = [&timed, &sized].map(|native| {
            let (mut model, at) = (before.clone(), Point::default().with("n", n));
            let run = Run { at, native: Some(native.clone()), ..Run::default() };
            ecost_modeler::fold(&mut model, &run);
            model.totals
        });
        let old = &before.totals;
        assert!(timed.peak_bytes == old.peak_bytes && timed.seconds != old.seconds);
        assert!(sized.seconds == old.seconds && sized.peak_bytes != old.peak_bytes);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(18))]

    /// `data` is in mebibytes at the largest size.
    #[test]
    fn exact_memory_is_extrapolated_whatever_its_law_in_the_workers(
        law in 0..6usize,
        power in 1..=3i32,
        work in 1..=3i32,
        each in 5.0..200.0f64,
        data in 30.0..3000.0f64,
        name in prop::sample::select(vec!["ranks", "threads", "np"]),
        counts in prop::sample::select(vec![vec![1, 2, 4], vec![1, 2, 4, 8], vec![8, 16, 32]]),
    ) {
        let peak = |n: f64, workers: f64| {
            let data = data * (n / 26.0).powi(power);
            [
                each * workers + data,
                each * workers + data + 100.0,
                each + data / workers,
                (each + data) * workers,
                each + data * workers,
                each + data,
            ][law]
        };
        let mut table = format!("n,{name},seconds,peak_mib\n");
        for workers in counts.iter().copied().map(f64::from) {
            for n in [10.0, 14.0, 18.0, 22.0, 26.0f64] {
                let seconds = 0.4 + 40.0 * (n / 26.0).powi(work) / workers;
                table += &format!("{n},{workers},{seconds},{}\n", peak(n, workers));
            }
        }
        let model = model(&table);
        for workers in [counts[0], counts[2], 4 * counts[2]] {
            let ratio = mebibytes(&model, &format!("n=200,{name}={workers}")) / peak(200.0, workers.into());
            prop_assert!((ratio - 1.0).abs() < 0.05, "{ratio}: {:?}", model.totals.peak_bytes);
        }
    }
}
