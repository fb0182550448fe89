use ecost_model::Formula;
use proptest::prelude::*;

use super::*;

/// A program whose time and memory are formulas, and which the profiler slows twentyfold.
#[derive(Default)]
struct Simulated {
    seconds: Formula,
    bytes: Formula,
    smallest_accepted: f64,
    start_up: f64,
    engine_start_up: f64,
    memory: f64,
    clock: f64,
    /// Every native run that was begun, and whether it finished.
    runs: Vec<(Point, bool)>,
    traced: Vec<Point>,
}

impl Simulated {
    fn spend(&mut self, seconds: f64, limit: f64) -> bool {
        self.clock += seconds.min(limit.max(0.0));
        seconds <= limit
    }

    fn study(&mut self, target: &Point, budget: f64) -> Result<()> {
        measure(self, goal(target, budget))
    }

    fn longest_below(&self, target: &Point) -> f64 {
        let finished = self.runs.iter().filter(|(at, is_done)| *is_done && at != target);
        finished.map(|(at, _)| self.seconds.at(at)).fold(0.0, f64::max)
    }
}

impl Runner for Simulated {
    fn run(&mut self, at: &Point, limit: f64) -> Result<Trial> {
        if at.get("n").unwrap() < self.smallest_accepted {
            self.clock += self.start_up;
            return Ok(Trial::Failed(Error::new("too small", "try more")));
        }
        let seconds = self.start_up + self.seconds.at(at);
        let is_done = self.spend(seconds, limit);
        self.runs.push((at.clone(), is_done));
        let bytes = 2e6 + self.bytes.at(at);
        let run = Timed { at: at.clone(), seconds, bytes };
        Ok(if is_done { Trial::Done(run) } else { Trial::Stopped(bytes) })
    }

    fn repeat(&mut self, _: &[Point], seconds: f64) -> Result<()> {
        self.clock += seconds.max(0.0);
        Ok(())
    }

    fn can_trace(&self) -> bool {
        true
    }

    fn trace(&mut self, at: &Point, limit: f64) -> Result<Option<f64>> {
        let seconds = self.start_up + self.seconds.at(at);
        let is_done = self.spend(self.engine_start_up + 20.0 * seconds, limit);
        self.traced.extend(is_done.then(|| at.clone()));
        Ok(is_done.then_some(seconds * 5e9))
    }

    fn memory(&self) -> f64 {
        self.memory
    }

    fn spent(&self) -> f64 {
        self.clock
    }
}

fn goal(target: &Point, budget: f64) -> Goal<'_> {
    Goal {
        target,
        listed: &[],
        workers: None,
        compares_workers: false,
        can_run_target: true,
        budget,
    }
}

#[test]
fn counts_of_workers_are_compared_at_a_size_that_outlasts_start_up() {
    let (mut runner, target) = program("1*n^2*threads^-1", "n=10000,threads=4", 3000.0);
    runner.start_up = 0.5;
    let listed = [1.0, 2.0, 4.0].map(|count| Point::default().with("threads", count));
    let goal = Goal {
        listed: &listed,
        workers: Some("threads"),
        compares_workers: true,
        ..goal(&target, 60.0)
    };
    measure(&mut runner, goal).unwrap();
    let alone =
        runner.runs.iter().filter(|(at, is_done)| *is_done && at.get("threads") == Some(1.0));
    let longest = alone.map(|(at, _)| runner.seconds.at(at)).fold(0.0, f64::max);
    assert!(longest > 4.0 && runner.clock <= 60.0, "{longest} in {}", runner.clock);
}

fn program(shape: &str, target: &str, real: f64) -> (Simulated, Point) {
    let (shape, target): (Formula, Point) = (shape.parse().unwrap(), target.parse().unwrap());
    let runner = Simulated {
        seconds: shape.clone().scaled(real / shape.at(&target)),
        start_up: 1e-3,
        engine_start_up: 0.05,
        memory: 1e12,
        ..Simulated::default()
    };
    (runner, target)
}

#[test]
fn sizes_that_the_program_refuses_are_passed_over() {
    let (mut runner, target) = program("1*n^3", "n=2000", 100.0);
    runner.smallest_accepted = 50.0;
    runner.study(&target, 60.0).unwrap();
    assert!(runner.traced.len() >= 4 && runner.longest_below(&target) > 4.0, "{:?}", runner.traced);

    runner.smallest_accepted = 1e9;
    assert_eq!(runner.study(&target, 600.0).unwrap_err().cause(), "too small");
}

#[test]
fn a_slow_start_up_neither_eats_the_budget_nor_keeps_the_runs_small() {
    for start_up in [0.1, 1.5] {
        let (mut runner, target) = program("1*n^3", "n=3600", 100.0);
        (runner.start_up, runner.engine_start_up) = (start_up, 80.0 * start_up);
        runner.study(&target, 60.0).unwrap();
        assert!(runner.longest_below(&target) > 1.5 && runner.clock < 30.0, "{:?}", runner.runs);
        assert!(runner.runs.contains(&(target, false)));
    }
}

#[test]
fn a_short_real_run_is_finished() {
    let (mut runner, target) = program("1*n^2", "n=5000", 30.0);
    runner.study(&target, 60.0).unwrap();
    assert!(runner.runs.contains(&(target, true)) && runner.clock < 45.0, "{}", runner.clock);
}

#[test]
fn steps_are_shortened_and_the_size_that_sets_memory_is_kept() {
    let (mut runner, target) = program("1*n^3*t", "n=100,t=20000", 600.0);
    runner.bytes = "500*n^3".parse().unwrap();
    runner.study(&target, 60.0).unwrap();
    let full = runner.runs.iter().filter(|(at, is_done)| *is_done && at.get("n") == Some(100.0));
    assert!(full.count() >= 2, "{:?}", runner.runs);
}

#[test]
fn no_size_is_begun_that_would_not_fit_in_memory() {
    for (shape, target) in [("1*n^4", "n=2000"), ("1*2^n", "n=40"), ("1*n", "n=1e11")] {
        let (mut runner, target) = program(shape, target, 1.0);
        runner.bytes = shape.parse().unwrap();
        (runner.seconds, runner.memory) = (runner.bytes.clone().scaled(3e-10), 9e7);
        runner.study(&target, 60.0).unwrap();
        let most = runner.runs.iter().map(|(at, _)| runner.bytes.at(at)).fold(0.0, f64::max);
        assert!((1e7..9e7).contains(&most), "{shape}: {:?}", runner.runs);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn the_limits_on_cost_hold_and_the_runs_are_long(
        (shape, target) in prop::sample::select(vec![
            ("1*n", "n=3e8"),
            ("1*n*log2(n)", "n=16777216"),
            ("1*n^2", "n=20000"),
            ("1*n^3", "n=1500"),
            ("1*n^3", "n=4096"),
            ("1*1.618^n", "n=48"),
            ("1*n^2*t", "n=3000,t=500"),
        ]),
        real in (-1.0..4.0f64).prop_map(|power| 10f64.powf(power)),
        budget in 10.0..300.0f64,
    ) {
        let (mut runner, target) = program(shape, target, real);
        runner.study(&target, budget).unwrap();
        prop_assert!(runner.traced.len() >= 4, "{:?}", runner.traced);
        prop_assert!(runner.runs.iter().any(|(at, _)| *at == target));
        prop_assert!(runner.longest_below(&target) > (real / 100.0).min(0.4), "{:?}", runner.runs);
        prop_assert!(runner.clock <= budget);
        prop_assert!(real < 120.0 || runner.clock <= real / 4.0, "{} of {real}", runner.clock);
    }
}
