use proptest::prelude::*;

use super::*;

fn at(n: f64) -> Point {
    Point::from_iter([("n", n)])
}

/// The median and the rivals at `target`, from runs at `sizes`.
fn far(
    quantity: Quantity,
    sizes: &[f64],
    target: f64,
    value: impl Fn(usize, f64) -> f64,
) -> (f64, Fit) {
    let noise = if quantity == Quantity::Time { 0.03 } else { 0.01 };
    let run =
        |(index, n): (usize, &f64)| Observation { at: at(*n), value: value(index, *n), noise };
    let runs = sizes.iter().enumerate().map(run).collect();
    let fit = Question::new(quantity, &at(target), None).fit(runs).unwrap();
    (fit.formula.at(&at(target)), fit)
}

const SIZES: [f64; 8] = [10.0, 100.0, 300.0, 600.0, 1200.0, 2400.0, 4800.0, 9600.0];

#[test]
fn a_few_noisy_runs_choose_no_wild_law() {
    let seconds = [1.02, 0.98, 1.05, 1.1, 1.9];
    let (value, fit) =
        far(Quantity::Time, &[100.0, 200.0, 400.0, 800.0, 1600.0], 16e3, |run, _| seconds[run]);
    assert!((5.0..1500.0).contains(&value), "{fit:?}");
    assert_eq!(fit.rivals.len(), 2);
}

#[test]
fn the_law_after_a_change_is_followed() {
    let (value, fit) = far(Quantity::Time, &SIZES, 1e5, |_, n| {
        0.01 + if n < 2000.0 { 1e-6 * n * n } else { 2e-4 * n }
    });
    assert!((value / 20.0 - 1.0).abs() < 0.1, "{fit:?}");
}

#[test]
fn uneven_small_runs_do_not_buy_a_steep_law() {
    // A compressor whose settings change with the size of its input.
    let sizes = [16e3, 65e3, 163e3, 286e3, 845e3, 1815e3, 2765e3, 5564e3, 11801e3, 25449e3];
    let seconds = [0.0051, 0.0087, 0.042, 0.02, 0.075, 0.223, 0.285, 0.564, 1.121, 2.168];
    let (value, fit) = far(Quantity::Time, &sizes, 254e6, |run, _| seconds[run]);
    assert!((14.0..26.0).contains(&value), "{fit:?}");
}

#[test]
fn an_amount_that_has_levelled_off_stays_level() {
    let (value, fit) = far(Quantity::Amount, &SIZES, 1e5, |_, n| 5e6 + 1e4 * n.min(2400.0));
    assert!((value / 29e6 - 1.0).abs() < 0.02, "{fit:?}");
}

#[test]
fn doubling_at_each_step_is_found() {
    let sizes = [4.0, 8.0, 16.0, 21.0, 23.0, 25.0, 27.0];
    let (value, fit) = far(Quantity::Amount, &sizes, 40.0, |_, n| 1.5e6 + n.exp2());
    assert!((value / 40f64.exp2() - 1.0).abs() < 0.05, "{fit:?}");
}

#[test]
fn set_up_and_steps_are_told_apart() {
    let seconds = |n: f64, steps: f64| 0.1 + 1e-5 * n + 2e-7 * n * steps;
    let point = |(n, steps)| Point::from_iter([("n", n), ("steps", steps)]);
    let cells = [10.0, 1e3, 1e4, 4e3, 1e4, 1e5, 1e5, 1e5];
    let steps = [4.0, 40.0, 200.0, 200.0, 80.0, 20.0, 100.0, 300.0];
    let run =
        |(n, steps)| Observation { at: point((n, steps)), value: seconds(n, steps), noise: 0.03 };
    let runs = cells.into_iter().zip(steps).map(run).collect();
    let target = point((1e5, 5000.0));
    let fit = Question::new(Quantity::Time, &target, None).fit(runs).unwrap();
    assert!((fit.formula.at(&target) / seconds(1e5, 5000.0) - 1.0).abs() < 0.02, "{fit:?}");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(40))]

    #[test]
    fn a_noisy_power_law_is_extrapolated_to_ten_times_the_work(
        power in 0.9..3.2f64,
        start_up in 0.001..0.5f64,
        errors in prop::array::uniform8(-0.04..0.04f64),
    ) {
        let seconds = |n: f64| start_up + 8.0 * (n / 9600.0).powf(power);
        let target = 9600.0 * 10f64.powf(power.recip());
        let (value, fit) = far(Quantity::Time, &SIZES, target, |run, n| seconds(n) * (1.0 + errors[run]));
        prop_assert!((value / seconds(target)).ln().abs() < 0.25, "{fit:?}");
    }

    #[test]
    fn any_runs_give_a_positive_answer(values in prop::collection::vec(1e-3..1e3f64, 1..8)) {
        for quantity in [Quantity::Time, Quantity::Amount] {
            let (value, _) = far(quantity, &SIZES[..values.len()], 1e5, |run, _| values[run]);
            prop_assert!(value > 0.0 && value.is_finite());
        }
    }
}
