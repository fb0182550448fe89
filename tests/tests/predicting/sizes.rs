//! Sizes that ecost chooses.

use ecost_tests::Scratch;

use crate::{assert_near, built, prediction, words};

fn measured(scratch: &Scratch, name: &str) -> Vec<f64> {
    let model = scratch.json(&words("show m.json --json"));
    model["measured"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| run["at"][name].as_f64().unwrap())
        .collect()
}

#[test]
fn a_short_run_is_finished_and_smaller_sizes_give_its_counts() {
    let scratch = built("examples/kernels/matmul.c");
    let predicted = prediction(&scratch, "estimate --at n=500 -o m.json --json -- ./matmul {n}");
    assert_near(&predicted["flops"], 2.5e8, 1e-6);
    assert_eq!(predicted["basis"], "measured");
    assert!(measured(&scratch, "n").iter().filter(|n| **n < 250.0).count() >= 4);
}

#[test]
fn tracing_can_be_left_out() {
    let scratch = built("examples/kernels/matmul.c");
    let predicted = prediction(&scratch, "estimate --no-trace --at n=400 --json -- ./matmul {n}");
    assert!(
        predicted["flops"].is_null() && predicted["request"]["bytes"].is_number(),
        "{predicted}"
    );
}

#[test]
fn an_input_file_is_sampled_and_is_its_own_target() {
    let scratch = Scratch::default();
    let text: String =
        (0..200_000).map(|line| format!("{:09}\n", line * 7919 % 1_000_003)).collect();
    scratch.write("lines.txt", &text);
    let predicted =
        prediction(&scratch, "estimate --input lines.txt -o m.json --json -- tac {input}");
    assert_eq!(predicted["at"]["input"], text.len());
    assert_near(&predicted["written_bytes"], text.len() as f64, 0.01);
    assert!(measured(&scratch, "input")[0] < text.len() as f64 / 100.0);

    scratch.write("more.txt", text.repeat(3));
    ecost_tests::succeed(scratch.program("gzip").arg("more.txt"));
    let predicted = prediction(&scratch, "predict --json --input more.txt.gz lines.txt m.json");
    assert_eq!(predicted["at"]["input"], 4 * text.len());
}
