//! What predictions learn from the jobs and tasks that have run.

use std::fs;

use ecost_tests::succeed;
use serde_json::{Value, json};

use crate::harness::{Flow, RUN, Testbed, each, eventually, task};

const MIB: f64 = 1_048_576.0;
/// Holds 40 MiB for each unit of `n`. With too low a limit it waits for Slurm's poll to find it.
const HOG: &str = "python3 -c 'import os, time; x = b\"x\" * ({n} * 40 << 20); time.sleep(50 if int(os.getenv(\"SLURM_MEM_PER_NODE\", 999)) < 200 else 1)'";

/// Fits a model by which each unit of `n` takes so many seconds and mebibytes.
fn write_model(flow: &Flow<'_>, seconds: u64, mebibytes: u64) {
    let row = |n| format!("{n},{},{}\n", n * seconds, (n * mebibytes) << 20);
    flow.write("t.csv", format!("n,seconds,peak_bytes\n{}", String::from_iter((1..=6).map(row))));
    flow.ok(&["fit", "t.csv", "-o", "m.json"]);
}

fn predict(flow: &Flow<'_>, model: &str, more: &[&str]) -> Value {
    flow.json(&[&["predict", model, "--at", "n=5", "--json"], more].concat())["predictions"][0]
        .take()
}

fn figure(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn five_tasks_teach_their_model_and_its_copies_but_no_other() {
    let tasks = (0..5).map(
        |i| json!({"name": format!("t{i}"), "command": HOG, "model": "m.json", "at": {"n": 5}}),
    );
    let flow = Flow::new(tasks.collect());
    write_model(&flow, 1000, 200);
    let alone = predict(&flow, "m.json", &[]);
    assert!(alone["real_runs"] == 0 && !flow.path(".state/ecost").exists());
    flow.run();
    let attempts = flow.json(&["history", "m.json", "--json"])["attempts"].take();
    let most = |field: &str| {
        attempts
            .as_array()
            .unwrap()
            .iter()
            .map(|row| figure(&row["measured"][field]))
            .fold(0.0, f64::max)
    };
    let (seconds, peak, taught) =
        (most("seconds"), most("peak_bytes"), predict(&flow, "m.json", &[]));
    let request = &taught["request"];
    assert_eq!((&taught["real_runs"], &attempts[4]["at"]), (&json!(5), &json!({"n": 5})));
    assert!((peak..1.25 * peak + 64.0 * MIB).contains(&figure(&request["bytes"])), "{taught}");
    // On a busy machine the five times differ, and the margin is then up to fourfold.
    assert!((seconds..4.5 * seconds + 60.0).contains(&figure(&request["seconds"])), "{taught}");
    assert!(flow.ok(&["predict", "m.json", "--at", "n=5"]).contains("from 5 real runs, and "));
    assert_eq!(predict(&flow, "m.json", &["--no-history"]), alone);
    assert_eq!(predict(&flow, "m.json", &["--machine", "epyc-7763"])["real_runs"], 0);

    fs::rename(flow.path("m.json"), flow.path("moved.json")).unwrap();
    assert_eq!(predict(&flow, "moved.json", &[]), taught);
    flow.ok(&["validate", "moved.json", "--at", "n=7", "--seconds", "7000", "--update"]);
    assert_eq!(predict(&flow, "moved.json", &[])["real_runs"], 5);
    write_model(&flow, 7, 3);
    assert_eq!(predict(&flow, "m.json", &[])["real_runs"], 0);

    flow.write(
        ".state/ecost/history.sqlite",
        "This is no database, and must not stop a prediction.",
    );
    assert_eq!(predict(&flow, "moved.json", &[])["real_runs"], 0);
}

#[test]
fn a_request_that_was_killed_is_not_made_again() {
    let Some(testbed) = Testbed::start() else { return };
    std::thread::scope(|scope| {
        scope.spawn(|| stated_memory_gives_way(&Flow::on(&testbed, &["fast"], json!([]))));
        a_job_is_right_after_its_kill(&Flow::on(&testbed, &["fast"], json!([])));
    });
}

fn a_job_is_right_after_its_kill(flow: &Flow<'_>) {
    write_model(flow, 10, 10);
    let attempts = || flow.json(&["history", "--json"])["attempts"].take();
    flow.tasks(json!([{"name": "t", "command": HOG, "model": "m.json", "at": {"n": 5}}]));
    flow.run();
    let job = ["submit", "m.json", "--at", "n=5", "--partition", "fast", "--", "sh", "-c", HOG];
    succeed(&mut flow.ecost(&job));
    eventually("the job", || each(&attempts(), "verdict").len() == 3);
    let attempts = attempts();
    let verdicts = each(&attempts, "verdict");
    assert_eq!(verdicts, ["out of memory", "succeeded", "succeeded"], "{attempts}");
    let taught = predict(flow, "m.json", &[]);
    // Slurm polls, so a job may be past its limit when it is killed.
    let reached = figure(&attempts[0]["measured"]["peak_bytes"]);
    assert_eq!(
        figure(&taught["killed_bytes"]),
        reached.max(figure(&attempts[0]["requested_bytes"]))
    );
    assert!((270.0 * MIB..330.0 * MIB).contains(&figure(&taught["request"]["bytes"])), "{taught}");
}

fn stated_memory_gives_way(flow: &Flow<'_>) {
    flow.tasks(
        json!([{"name": "t", "command": HOG, "at": {"n": 5}, "memory": "150M", "inputs": ["x"]}]),
    );
    for (input, verdicts) in [("1", &["out_of_memory", "succeeded"][..]), ("2", &["succeeded"])] {
        flow.write("x", input);
        let record: Value = serde_json::from_str(&succeed(&mut flow.ecost(RUN))).unwrap();
        assert_eq!(each(&task(&record, "t")["attempts"], "verdict"), verdicts);
    }
}
