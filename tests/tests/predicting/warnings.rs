//! ecost says when it should not be believed, and what to measure next.

use ecost_tests::Scratch;

use crate::{built, prediction, with_model};

fn warnings(scratch: &Scratch, line: &str) -> String {
    prediction(scratch, line)["warnings"].to_string()
}

#[test]
fn exponential_growth() {
    let scratch = built("tests/programs/predicting/fibonacci.c");
    let said = warnings(
        &scratch,
        "estimate -L n 18,20,22,24,26,28 --runs 1 --at n=50 --json -- ./fibonacci {n}",
    );
    assert!(
        said.contains("grows exponentially, about 1.6") && said.contains("measure n=37 next"),
        "{said}"
    );
}

#[test]
fn a_change_of_algorithm() {
    let scratch = built("tests/programs/predicting/switching.c");
    let said = warnings(
        &scratch,
        "estimate -L n 100,150,200,300,400,500 --runs 1 --at n=9000 --json -- ./switching {n}",
    );
    assert!(said.contains("change its algorithm"), "{said}");
}

#[test]
fn a_failure_above_the_sizes_that_worked() {
    let scratch = built("tests/programs/predicting/fragile.c");
    let said = warnings(&scratch, "estimate --at n=50000 --budget 20s --json -- ./fragile {n}");
    assert!(said.contains("exited with status 3, and no larger size worked"), "{said}");
}

#[test]
fn a_parameter_without_effect() {
    let said = warnings(
        &Scratch::default(),
        "estimate -L n 10,20,30,40 --runs 1 --at n=9000 --json -- true {n}",
    );
    assert!(said.contains("`n` has no effect") && said.contains("measure n=600 next"), "{said}");
}

#[test]
fn runs_too_short_to_time() {
    let scratch = with_model();
    let mut model: serde_json::Value = serde_json::from_str(&scratch.read("m.json")).unwrap();
    model["measured"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|run| run["native"]["wall"]["min"] = 0.001.into());
    scratch.write("m.json", model.to_string());
    let said = warnings(&scratch, "predict m.json --at n=1500 --machine epyc-7763 --json");
    assert!(said.contains("too short to time"), "{said}");
}

#[test]
fn a_working_set_at_capacity_and_not_beside_it() {
    let at = |n: u32| {
        warnings(&with_model(), &format!("predict m.json --at n={n} --machine epyc-7763 --json"))
    };
    // A column of B and a row of A are 9n/8 lines, and L1 holds 512.
    assert!(at(455).contains("right at the size of L1"), "{}", at(455));
    assert_eq!(at(700), "[]");
}
