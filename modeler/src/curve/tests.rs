use proptest::prelude::*;

use super::*;

fn fitter(axes: &[(&str, &[f64])]) -> Fitter {
    let mut points = vec![Point::default()];
    for (name, values) in axes {
        points =
            values.iter().flat_map(|v| points.iter().map(|p| p.clone().with(name, *v))).collect();
    }
    let axis = |(name, values): &(&str, &[f64])| Axis {
        name: name.to_string(),
        values: points.iter().map(|point| point.get(name).unwrap()).collect(),
        distinct: values.len(),
        is_workers: *name == "p",
    };
    Fitter::new(axes.iter().map(axis).collect(), points)
}

/// The fitted formula's value at `at` over the true one's.
fn ratio(fitter: &Fitter, truth: &str, at: &str) -> f64 {
    let (truth, at): (Formula, Point) = (truth.parse().unwrap(), at.parse().unwrap());
    let values: Vec<f64> = fitter.points.iter().map(|point| truth.at(point)).collect();
    fitter.formula(&values, Style::WORK).at(&at) / truth.at(&at)
}

const SIZES: &[f64] = &[60.0, 90.0, 120.0, 150.0, 180.0, 210.0];

#[test]
fn common_laws_extrapolate_exactly() {
    let fitter = fitter(&[("n", SIZES)]);
    for truth in [
        "7*n^3 + 20*n^2 + 9*n + 150000",
        "5*n*log2(n) + 12*n + 150000",
        "4*n^2 - 16*n + 16",
        "3*n^1.5 + 100",
        "2*n^4",
        "1e9*n^-2 + 1000",
    ] {
        assert!((ratio(&fitter, truth, "n=3000") - 1.0).abs() < 1e-3, "{truth}");
    }
}

#[test]
fn two_parameters_are_told_apart() {
    let both = fitter(&[("n", &[50.0, 100.0, 150.0, 200.0]), ("t", &[2.0, 5.0, 9.0])]);
    assert!((ratio(&both, "9*n^2*t + 4*n^2 + 1e5", "n=2000,t=100") - 1.0).abs() < 1e-3);
    let ranks = fitter(&[("n", &[50.0, 100.0, 150.0, 200.0]), ("p", &[1.0, 2.0])]);
    assert!((ratio(&ranks, "2*n^2*p^-1 + 300", "n=2000,p=64") - 1.0).abs() < 1e-3);
}

#[test]
fn exponential_growth_is_recognised_beneath_start_up() {
    let fitter = fitter(&[("n", &[14.0, 16.0, 18.0, 20.0, 22.0, 24.0])]);
    assert!((ratio(&fitter, "20*1.618^n + 150000", "n=40") - 1.0).abs() < 0.2);
}

#[test]
fn sizes_before_a_change_of_algorithm_are_left_out() {
    let values: Vec<f64> = SIZES.iter().map(|n| if *n < 100.0 { n * n } else { 9.0 * n }).collect();
    let curve = fitter(&[("n", SIZES)]).curve(&values, Style::WORK);
    assert_eq!((curve.fit.formula.to_string().as_str(), curve.left_out), ("9*n", 2));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]

    #[test]
    fn polynomials_are_recovered(degree in 1..4i32, lead in 1.0..50.0, next in -20.0..200.0, start in 0.0..2e4) {
        let truth = format!("{lead}*n^{degree} + {next}*n^{} + {start}", degree - 1);
        prop_assert!((ratio(&fitter(&[("n", SIZES)]), &truth, "n=1500") - 1.0).abs() < 2e-3);
    }

    #[test]
    fn noise_buys_no_steeper_term(degree in 1..4i32, noise in prop::collection::vec(-0.003..0.003f64, 6)) {
        let values: Vec<f64> = SIZES.iter().zip(noise).map(|(n, e)| n.powi(degree) * (1.0 + e)).collect();
        let far = fitter(&[("n", SIZES)]).formula(&values, Style::COUNT).at(&"n=2000".parse().unwrap());
        prop_assert!((far / 2000f64.powi(degree) - 1.0).abs() < 0.1);
    }

    #[test]
    fn any_series_gets_a_finite_formula(values in prop::collection::vec(prop_oneof![Just(0.0), 0.0..1e12], 6)) {
        let fit = fitter(&[("n", SIZES)]).fit(&values, Style::WORK);
        prop_assert!(fit.error.is_finite());
        prop_assert_eq!(fit.formula.to_string().parse(), Ok(fit.formula));
    }
}
