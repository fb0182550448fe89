//! `ecost explain` and `ecost compare`.

use ecost_tests::{Scratch, root};
use serde_json::Value;

use crate::{fit_timings, list, number, with_matmul};

fn explain(scratch: &Scratch, args: &[&str]) -> Value {
    let command = [&["explain", "matmul.model.json", "--machine", "epyc-7763", "--json"], args];
    scratch.json(&command.concat())["explanations"][0].take()
}

fn predict(scratch: &Scratch, n: f64) -> Value {
    let at = format!("n={n}");
    let command = ["predict", "matmul.model.json", "--machine", "epyc-7763", "--json", "--at", &at];
    scratch.json(&command)["predictions"][0].take()
}

#[test]
fn the_causes_add_up_to_the_prediction_and_point_at_the_inner_loop() {
    let scratch = with_matmul();
    let found = explain(&scratch, &["--at", "n=1501"]);
    assert_eq!(found["prediction"]["seconds"], predict(&scratch, 1501.0)["seconds"]);
    let sum: f64 = list(&found["parts"]).iter().map(|part| number(&part["seconds"])).sum();
    assert!((sum / number(&found["prediction"]["seconds"]["estimate"]) - 1.0).abs() < 1e-6);

    let source = std::fs::read_to_string(root().join("examples/kernels/matmul.c")).unwrap();
    let inner = source.lines().position(|line| line.contains("b[k * n + j]")).unwrap() + 1;
    let line = number(&found["lines"][0]["place"]["line"]);
    assert!((line - inner as f64).abs() <= 1.0, "{}", found["lines"]);
}

#[test]
fn matrices_leave_each_cache_at_the_size_that_fills_it() {
    let found = explain(&with_matmul(), &["--at", "n=1501"]);
    let sets = list(&found["working_sets"]);
    let near = |set: &Value, level: &str, n: f64| {
        set["leaves"][level].as_f64().is_some_and(|size| (size / n - 1.0).abs() < 0.03)
    };
    // One matrix of doubles fills 512 KiB at n=256 and 32 MiB at n=2048, and all three at n=1182.
    assert!(sets.iter().any(|set| near(set, "L2", 256.0) && near(set, "L3", 2048.0)), "{sets:?}");
    assert!(near(&sets[sets.len() - 1], "L3", 1182.0), "{sets:?}");
}

#[test]
fn the_largest_size_fits_and_the_next_does_not() {
    let scratch = with_matmul();
    let found = explain(&scratch, &["--max-memory", "16 GiB", "--max-time", "1000d"]);
    let (largest, limit) = (&found["largest"], (16u64 << 30) as f64);
    let peak = |n| number(&predict(&scratch, n)["peak_bytes"]["estimate"]);
    let likely = number(&largest["likely"]);
    assert!(peak(likely) <= limit && limit < peak(likely + 1.0), "{largest}");
    assert_eq!(largest["limited_by"], "memory");
    assert!(number(&largest["safe"]) < likely);
    assert_eq!(found["prediction"]["at"]["n"], number(&largest["safe"]));
}

#[test]
fn a_cache_that_takes_the_matrix_in_buys_time() {
    // At n=3001 one matrix is 69 MiB: beyond a doubled L3, and well within one of 256 MiB.
    let found = explain(&with_matmul(), &["--at", "n=3001"]);
    let speedup = |change| {
        number(&list(&found["upgrades"]).iter().find(|u| u["change"] == change).unwrap()["speedup"])
    };
    assert!(speedup("L3 of 256 MiB") > speedup("L3 of 64.0 MiB"), "{}", found["upgrades"]);
    assert!(speedup("half the memory latency") > 1.0);
}

#[test]
fn the_text_has_every_section_and_no_control_characters() {
    let scratch = with_matmul();
    let model = scratch.read("matmul.model.json").replace(r#""main""#, r#""\u001b[2Jmain""#);
    scratch.write("matmul.model.json", model);
    let text = scratch.ok(&["explain", "matmul.model.json", "--max-time", "2h30m"]);
    for part in ["99% confidence", "Where the time goes", "matmul.c:", "leaves L2", "would buy"] {
        assert!(text.contains(part), "{part}: {text}");
    }
    assert!(text.contains("[2Jmain") && !text.contains('\u{1b}'), "{text}");
}

#[test]
fn imported_timings_tell_how_many_threads_are_of_use() {
    let scratch = Scratch::default();
    let rows = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0].map(|t| format!("{t},{}\n", 10.0 + 90.0 / t));
    scratch.write("t.csv", format!("threads,seconds\n{}", rows.concat()));
    scratch.ok(&["fit", "t.csv", "-o", "t.json"]);
    // With a tenth serial, efficiency falls to one half at 11 threads.
    let text = scratch.ok(&["explain", "t.json", "--machine", "epyc-7763"]);
    assert!(text.contains("Beyond threads=8, more than half of each core is wasted"), "{text}");
}

#[test]
fn compare_finds_the_crossover_and_gates_on_scaling() {
    let scratch = Scratch::default();
    fit_timings(&scratch, "linear", |n| 0.5005 * n);
    fit_timings(&scratch, "square", |n| 0.001 * n * n);
    let machines = ["--machine", "epyc-7763", "--machine", "xeon-8470"];
    let compare = |args: &[&'static str]| [&["compare"], args, &machines].concat();

    let found = scratch.json(&compare(&["square.json", "linear.json", "--check", "--json"]));
    assert_eq!((&found["worse"], list(&found["comparisons"]).len()), (&Value::Bool(false), 2));
    let crossover = &found["comparisons"][0]["crossovers"][0];
    assert_eq!((number(&crossover["size"]), &crossover["winner"]), (501.0, &Value::from("B")));

    let text = scratch.ok(&compare(&["linear.json", "square.json"]));
    assert!(text.contains("A overtakes B at about n=501"), "{text}");
    assert!(text.contains("B scales worse"), "{text}");
    let gate =
        scratch.command(&compare(&["linear.json", "square.json", "--check"])).output().unwrap();
    assert_eq!(gate.status.code(), Some(3));
    scratch.ok(&compare(&["square.json", "square.json", "--check"]));
}

#[test]
fn questions_without_an_answer_are_refused() {
    let scratch = with_matmul();
    scratch.write("m.csv", "m,seconds\n1,1\n2,2\n3,3\n4,4\n5,5\n6,6\n");
    scratch.ok(&["fit", "m.csv", "-o", "other.json"]);
    let cases: [(&[&str], &str); 5] = [
        (&["explain", "matmul.model.json", "--at", "N=5"], "did you mean `n`"),
        (&["explain", "matmul.model.json", "--max-memory", "1K"], "no value of `n` fits"),
        (&["explain", "other.json", "--max-memory", "1G"], "do not include peak memory"),
        (&["compare", "matmul.model.json", "other.json"], "other.json: unknown parameter `n`"),
        (&["compare", "matmul.model.json", "absent.json"], "absent.json: cannot read"),
    ];
    for (args, cause) in cases {
        let error = scratch.fails(&[args, &["--machine", "epyc-7763"]].concat());
        assert!(error.contains(cause), "{args:?}: {error}");
    }
}
