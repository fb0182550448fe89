//! The instrumentation, on programs whose answers are known.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod known;
mod parallel;
mod peers;
mod programs;

use ecost_profile::{Accesses, Block, Profile, Trace};
use ecost_tests::{Scratch, succeed};

/// A scratch folder with a program of `tests/programs/engine` built in it.
fn built(name: &str, flags: &[&str]) -> Scratch {
    let scratch = Scratch::default();
    scratch.compile("gcc", &format!("tests/programs/engine/{name}.c"), &[&["-O2"], flags].concat());
    scratch
}

/// A profile of one run.
struct Traced(Profile);

impl Traced {
    fn new(scratch: &Scratch, command: &[&str]) -> Self {
        let traced = Self::with(scratch, &["--exact"], &[], command);
        assert_eq!(traced.0.runs[0].warnings, [""; 0]);
        traced
    }

    fn with(scratch: &Scratch, options: &[&str], env: &[(&str, &str)], command: &[&str]) -> Self {
        let mut ecost =
            scratch.command(&["profile", "--no-timing", "--timeout=3m", "-o", "p.json"]);
        succeed(ecost.args(options).arg("--").args(command).envs(env.iter().copied()));
        Self(serde_json::from_str(&scratch.read("p.json")).expect("the profile parses"))
    }

    fn trace(&self) -> &Trace {
        let run = &self.0.runs[0];
        run.trace.as_ref().unwrap_or_else(|| panic!("no trace: {:?}", run.warnings))
    }

    fn is_in(&self, site: u32, function: &str) -> bool {
        self.0.sites[site as usize].function.as_deref() == Some(function)
    }

    /// The references of `function`, busiest first.
    fn accesses(&self, function: &str) -> Vec<&Accesses> {
        let is_in =
            |a: &&Accesses| self.is_in(self.0.references[a.reference as usize].site, function);
        let mut accesses: Vec<_> = self.trace().accesses.iter().filter(is_in).collect();
        accesses.sort_by_key(|accesses| std::cmp::Reverse(accesses.count));
        accesses
    }

    /// The sum of one figure over the blocks of `function`.
    fn total(&self, function: &str, figure: fn(&Block) -> u64) -> u64 {
        self.trace()
            .blocks
            .iter()
            .filter(|block| self.is_in(block.site, function))
            .map(figure)
            .sum()
    }

    /// The misses of a fully associative cache of `lines` lines; with none, the accesses.
    fn misses(&self, lines: u64) -> f64 {
        let misses = |accesses: &Accesses| {
            let far = accesses.bins.iter().filter(|bin| bin.0 >= lines as f64);
            accesses.cold + far.map(|bin| bin.1).sum::<u64>()
        };
        self.trace().accesses.iter().map(misses).sum::<u64>() as f64
    }
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64, what: &str) {
    assert!((found / expected - 1.0).abs() <= tolerance, "{what}: {found} against {expected}");
}
