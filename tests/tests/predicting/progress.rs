//! The real size, run for a while. The program keeps to a clock, so its time is known.

use crate::{assert_near, built, words};

#[test]
fn printed_progress_gives_the_time_of_a_program_without_a_size() {
    let scratch = built("tests/programs/predicting/window.c");
    let line = words("estimate --budget 5s --json -o m.json -- ./window 500000 verbose");
    let report =
        scratch.json(&[&line[..1], &["--progress", r"step (\d+) of (\d+)"], &line[1..]].concat());
    assert_near(&report["predictions"][0]["seconds"]["estimate"], 500.0, 0.2);
    assert!(scratch.ok(&words("predict m.json")).starts_with("request     --time=00:"));

    let said = scratch.fails(&[&line[..1], &["--progress", "never"], &line[1..]].concat());
    assert!(said.contains("did not show how far it had come"), "{said}");
    assert!(
        scratch.fails(&words("estimate --progress ( -- true")).contains("not a regular expression")
    );
}
