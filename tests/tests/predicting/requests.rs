//! A request leads the answer, and one that should not be submitted is not made.

use ecost_tests::{Scratch, root};

use crate::{built, prediction, words};

fn timed() -> Scratch {
    let scratch = Scratch::default();
    scratch.ok(&[
        "fit",
        root().join("examples/measurements/matmul.csv").to_str().unwrap(),
        "-o",
        "m.json",
    ]);
    scratch
}

/// The exit status, stdout and stderr.
fn outcome(scratch: &Scratch, line: &str) -> (i32, String, String) {
    let output = scratch.command(&words(line)).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

#[test]
fn the_answer_leads_with_the_request_and_how_sure_it_is() {
    let scratch = timed();
    let request = scratch.ok(&words("predict m.json --at n=1000 --format sbatch"));
    let answer = scratch.ok(&words("predict m.json --at n=1000"));
    assert!(answer.starts_with(&format!("request     {request}confidence  ")), "{answer}");
}

#[test]
fn a_request_of_ages_is_an_error_and_json_says_so() {
    let scratch = timed();
    let (status, _, said) = outcome(&scratch, "predict m.json --at n=1e7 --format sbatch");
    assert!(status == 1 && said.contains("years") && said.contains("measure n="), "{said}");
    let predicted = prediction(&scratch, "predict m.json --at n=1e7 --json");
    let codes = predicted["warning_codes"].as_array().unwrap();
    assert!(predicted["request"].is_null() && codes.contains(&"no-request".into()), "{predicted}");
    assert_eq!(codes.len(), predicted["warnings"].as_array().unwrap().len());
}

#[test]
fn any_failure_gives_sbatch_an_option_that_it_refuses() {
    let scratch = timed();
    for line in
        ["m.json --at N=2000", "absent.json --at n=9", "m.json --att n=9", "m.json --at n=1e9"]
    {
        let (status, printed, _) = outcome(&scratch, &format!("predict {line} --format sbatch"));
        assert!(status != 0 && printed == "--ecost-made-no-request\n", "{line}: {printed}");
    }
}

#[test]
fn a_table_that_doubles_at_each_step_never_gets_megabytes() {
    let scratch = built("tests/programs/predicting/grow.c");
    let (status, _, said) =
        outcome(&scratch, "estimate -L n 2,4,6,8 --runs 2 --at n=40 -- ./grow {n} doubling");
    assert!(status == 1 && said.contains("too small to show how the cost grows"), "{said}");
    let predicted =
        prediction(&scratch, "estimate --at n=40 --budget 20s --json -- ./grow {n} doubling");
    assert!(predicted["request"]["bytes"].as_f64().is_none_or(|bytes| bytes > 1e12), "{predicted}");
    crate::assert_near(&predicted["peak_bytes"]["estimate"], 40f64.exp2(), 0.5);
}

#[test]
fn the_examples_in_the_help_keep_their_placeholders() {
    for command in ["estimate", "profile", "import"] {
        let help = Scratch::default().ok(&[command, "--help"]);
        assert!(
            help.lines().any(|line| line.starts_with("  ecost ") && line.contains("{n}")),
            "{help}"
        );
    }
}

#[test]
fn the_librarys_example_makes_a_request() {
    let scratch = crate::built("examples/kernels/matmul.c");
    let example = ecost_tests::binary().with_file_name("examples/request");
    let said = ecost_tests::succeed(scratch.program(example).args(["n=200", "./matmul", "{n}"]));
    assert!(said.starts_with("ask for ") && said.ends_with(" MiB\n"), "{said}");
}
