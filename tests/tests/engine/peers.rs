//! Misses against Cachegrind's, and sampled misses against exact ones.

use ecost_tests::{Scratch, have, succeed};

use crate::{Traced, assert_near, built};

fn kernel(name: &str, flags: &[&str]) -> Scratch {
    let scratch = Scratch::default();
    scratch.compile("gcc", &format!("examples/kernels/{name}.c"), flags);
    scratch
}

/// Cachegrind's instructions, and its misses in a fully associative data cache.
fn cachegrind(scratch: &Scratch, command: &[&str], lines: u64) -> (f64, f64) {
    let mut valgrind = scratch.program("valgrind");
    valgrind.args(["--tool=cachegrind", "--cache-sim=yes", "--cachegrind-out-file=counts"]);
    succeed(valgrind.arg(format!("--D1={},{lines},64", 64 * lines)).args(command));
    let counts = scratch.read("counts");
    let row =
        |name| counts.lines().find_map(|line| line.strip_prefix(name)).unwrap().split_whitespace();
    let count = |event| {
        let (_, count) = row("events:").zip(row("summary:")).find(|pair| pair.0 == event).unwrap();
        count.parse::<f64>().unwrap()
    };
    (count("Ir"), count("D1mr") + count("D1mw"))
}

#[test]
fn misses_are_within_two_percent_of_cachegrinds() {
    if !have("valgrind") {
        return;
    }
    let cases: [(_, _, &[_]); 3] = [
        ("matmul", "-O2", &["./matmul", "140"]),
        ("jacobi", "-O3", &["./jacobi", "301"]),
        ("spmv", "-O2", &["./spmv", "8000", "10"]),
    ];
    for (name, level, command) in cases {
        let scratch = kernel(name, &[level]);
        let traced = Traced::new(&scratch, command);
        for lines in [64, 512] {
            let (instructions, misses) = cachegrind(&scratch, command, lines);
            assert_near(traced.misses(lines), misses, 0.02, &format!("{name} in {lines} lines"));
            assert_near(traced.trace().instructions as f64, instructions, 0.02, name);
        }
    }
}

#[test]
fn sampling_keeps_counts_exact_and_misses_within_five_percent() {
    let cases: [(_, &[_]); 3] = [
        (kernel("matmul", &["-O2"]), &["./matmul", "420"]),
        (kernel("spmv", &["-O2"]), &["./spmv", "200000", "10"]),
        (built("strings", &[]), &["./strings"]),
    ];
    for (scratch, command) in cases {
        let name = command[0];
        let (exact, sample) =
            (Traced::new(&scratch, command), Traced::with(&scratch, &["--sample"], &[], command));
        assert!(sample.trace().sampled && !exact.trace().sampled);
        assert_eq!(sample.trace().flops, exact.trace().flops);
        assert_near(sample.misses(0), exact.misses(0), 1e-5, "accesses");
        let footprints = [&sample, &exact].map(|traced| traced.trace().footprint_lines as f64);
        assert_near(footprints[0], footprints[1], 0.02, "footprint");
        for lines in
            (6..20).map(|power| 1 << power).filter(|&l| exact.misses(l) > 1e-3 * exact.misses(0))
        {
            assert_near(
                sample.misses(lines),
                exact.misses(lines),
                0.05,
                &format!("{name} in {lines} lines"),
            );
        }
    }
}
