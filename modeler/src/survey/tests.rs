use ecost_formats::model::Formula;
use proptest::prelude::*;

use super::*;

/// A program whose time is a formula, and which the profiler slows twentyfold.
struct Simulated {
    seconds: Formula,
    smallest_accepted: f64,
    start_up: f64,
    engine_start_up: f64,
    /// What the fitted model takes the time to be, if not the truth.
    believed: Option<Formula>,
    clock: f64,
    longest: f64,
}

impl Lab for Simulated {
    fn run(&mut self, at: &Point, trace: bool, limit: f64) -> Result<Trial> {
        if at.get("n").unwrap() < self.smallest_accepted {
            return Ok(Trial::Failed(Error::new("too small", "try more")));
        }
        let seconds = self.start_up + self.seconds.at(at);
        let cost = seconds + if trace { self.engine_start_up + 20.0 * seconds } else { 0.0 };
        self.clock += cost.min(limit);
        self.longest = self.longest.max(seconds - self.start_up);
        Ok(if cost > limit {
            Trial::TimedOut
        } else {
            Trial::Done(seconds, trace.then_some(seconds * 5e9))
        })
    }

    fn repeat(&mut self, _: &[Point], seconds: f64) -> Result<()> {
        self.clock += seconds.max(0.0);
        Ok(())
    }

    fn refit(&mut self, _: &[Point]) -> Result<()> {
        Ok(())
    }

    fn predict(&self, at: &Point) -> Result<(f64, f64)> {
        let seconds = self.believed.as_ref().unwrap_or(&self.seconds).at(at);
        Ok((seconds, self.start_up + seconds))
    }

    fn spent(&self) -> f64 {
        self.clock
    }
}

fn program(shape: &str, target: &Point, real: f64) -> Simulated {
    let shape: Formula = shape.parse().unwrap();
    let seconds = shape.clone().scaled(real / shape.at(target));
    Simulated {
        seconds,
        smallest_accepted: 0.0,
        start_up: 1e-3,
        engine_start_up: 0.05,
        believed: None,
        clock: 0.0,
        longest: 0.0,
    }
}

#[test]
fn sizes_that_the_program_refuses_are_passed_over() {
    let target = "n=2000".parse().unwrap();
    let mut lab = Simulated { smallest_accepted: 50.0, ..program("1*n^3", &target, 30.0) };
    let used = survey(&mut lab, &target, &[], 60.0).unwrap();
    assert!(used.len() >= WANTED_SIZES && used.iter().all(|at| at.get("n").unwrap() >= 50.0));

    lab.smallest_accepted = 1e9;
    assert_eq!(survey(&mut lab, &target, &[], 60.0).unwrap_err().cause(), "too small");
}

#[test]
fn native_runs_rise_above_a_start_up_that_is_too_slow_to_instrument() {
    let target = "n=3600".parse().unwrap();
    let mut lab =
        Simulated { start_up: 0.1, engine_start_up: 8.0, ..program("1*n^3", &target, 3.0) };
    survey(&mut lab, &target, &[], 10.0).unwrap();
    assert!((0.2..0.3).contains(&lab.longest) && lab.clock <= 10.0, "{}", lab.longest);

    (lab.believed, lab.clock) = (Some(program("1*n^6", &target, 3.0).seconds), 0.0);
    survey(&mut lab, &target, &[], 10.0).unwrap();
    assert!(lab.longest < 0.3, "{}", lab.longest);
}

#[test]
fn an_exponential_program_is_never_run_near_its_target() {
    let target = "n=48".parse().unwrap();
    let mut lab = program("1*1.618^n", &target, 40.0);
    assert!(survey(&mut lab, &target, &[], 60.0).unwrap().len() >= WANTED_SIZES);
    assert!(lab.longest <= 4.0, "{}", lab.longest);
}

#[test]
fn growth_that_jitter_hides_at_first_is_still_found() {
    let target = "n=44".parse().unwrap();
    let seconds = "1e-9*1.618^n + 1e-6*n".parse().unwrap();
    let mut lab = Simulated { seconds, ..program("1*n", &target, 1.0) };
    lab.believed = Some("1e-6*n".parse().unwrap());
    let used = survey(&mut lab, &target, &[], 10.0).unwrap();
    assert!(used.iter().any(|at| at.get("n").unwrap() >= 18.0), "{used:?}");
}

#[test]
fn a_program_too_slow_to_instrument_is_timed_instead() {
    let target = "n=4000".parse().unwrap();
    let mut lab = Simulated { engine_start_up: 8.0, ..program("1*n^3", &target, 30.0) };
    assert!(survey(&mut lab, &target, &[], 20.0).unwrap().len() >= WANTED_SIZES);
    assert!(lab.clock <= 20.0 && lab.longest > 1.0, "{} {}", lab.clock, lab.longest);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(6), ..ProptestConfig::default()
    })]

    #[test]
    fn the_limits_on_work_and_cost_hold(
        (shape, target) in prop::sample::select(vec![
            ("1*n", "n=3e8"),
            ("1*n*log2(n)", "n=16777216"),
            ("1*n^2", "n=20000"),
            ("1*n^3", "n=1500"),
            ("1*n^3", "n=4096"),
            ("1*n^2*t", "n=3000,t=500"),
        ]),
        real in (-1.0..4.0f64).prop_map(|power| 10f64.powf(power)),
        budget in 10.0..300.0f64,
    ) {
        let target = target.parse().unwrap();
        let mut lab = program(shape, &target, real);
        let used = survey(&mut lab, &target, &[], budget).unwrap();
        prop_assert!(used.len() >= 5, "{used:?}");
        prop_assert!(lab.longest <= real / 10.0, "{} of {real}", lab.longest);
        prop_assert!(lab.clock <= budget);
        prop_assert!(real < 60.0 || lab.clock <= real / 5.0, "{} of {real}", lab.clock);
    }
}
