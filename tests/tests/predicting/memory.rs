//! Trials stay within the free memory, and requests hold under the limit that they set.

use ecost_tests::{Scratch, binary, root, succeed};

use crate::{assert_near, built, prediction, words};

/// The exit status and stderr of ecost on a machine that seems to have 96 MiB free.
fn with_little_memory(scratch: &Scratch, line: &str) -> (Option<i32>, String) {
    scratch.ok(&["machine"]);
    scratch.write("meminfo", "MemTotal: 98304 kB\nMemAvailable: 98304 kB\n");
    let job = "mount --bind meminfo /proc/meminfo && exec \"$@\"";
    let mut command = scratch.program("unshare");
    let output = command
        .args(["-rm", "sh", "-c", job, "sh"])
        .arg(binary())
        .args(words(line))
        .output()
        .unwrap();
    (output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned())
}

#[test]
fn no_chosen_size_takes_more_than_is_free() {
    let scratch = built("tests/programs/predicting/grow.c");
    let (_, said) =
        with_little_memory(&scratch, "estimate --at n=2000 --no-trace --show-output -- ./grow {n}");
    let most =
        said.lines().filter_map(|line| line.strip_prefix("takes ")?.parse::<u64>().ok()).max();
    assert!((Some(8 << 20)..Some(96 << 20)).contains(&most), "{said}");
}

#[test]
fn a_listed_size_is_ended_at_the_limit() {
    let scratch = Scratch::default();
    scratch.compile("cc", "tests/programs/resident.c", &["-O1"]);
    let (status, said) = with_little_memory(
        &scratch,
        "profile -L n 20,900 --runs 1 --no-trace -- ./resident {n} hold",
    );
    assert!(
        status == Some(137) && said.contains("at n=900") && said.contains("no more is free"),
        "{said}"
    );
}

#[test]
fn a_window_that_small_runs_never_fill_is_not_extrapolated() {
    let scratch = built("tests/programs/predicting/window.c");
    let predicted = prediction(
        &scratch,
        "estimate --at n=100000 --budget 6s --no-trace --json -- ./window {n}",
    );
    assert_eq!(predicted["basis"], "partial");
    assert_near(&predicted["peak_bytes"]["estimate"], 50.0 * 1048576.0, 0.1);
}

#[test]
fn a_java_program_is_not_traced_and_runs_within_its_request() {
    let scratch = Scratch::default();
    succeed(
        scratch
            .program("javac")
            .args(["-d", "."])
            .arg(root().join("tests/programs/predicting/Hoard.java")),
    );
    let output =
        scratch.command(&words("estimate --at n=5000 --json -- java Hoard {n}")).output().unwrap();
    assert!(!String::from_utf8_lossy(&output.stderr).contains("tracing"));
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let limit = format!("-XX:MaxRAM={}", report["predictions"][0]["request"]["bytes"]);
    assert_eq!(succeed(scratch.program("java").args([&limit, "Hoard", "5000"])), "5000\n");
}
