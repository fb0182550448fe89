//! Tasks that leave their step's signature are flagged while they run, and go on.

use std::fs;
use std::process::Command;

use ecost_tests::{have, succeed};
use serde_json::{Value, json};

use crate::harness::{Flow, Testbed, eventually};

/// On a loaded machine no run is healthy. So the real samples are made those of three runs that
/// each had a core to themselves.
const IDEALISE: &str = "
import sqlite3, sys
sqlite3.connect(sys.argv[1]).executescript('''
    UPDATE samples SET cpu_seconds = seconds, runnable_seconds = seconds;
    UPDATE samples SET queued_seconds = 0, blocked_seconds = 0;''')";

/// The input keeps its size.
fn set_mode(flow: &Flow<'_>, command: &str) {
    flow.write("mode", format!("{command:500}"));
}

/// Learns a step from a sweep of three, which then does whatever the file `mode` says.
fn learn(flow: &Flow<'_>) {
    let command = "eval \"$(cat mode)\" # {n}";
    flow.tasks(
        json!([{"name": "t", "command": command, "inputs": ["mode"], "foreach": {"n": [1, 2, 3]}}]),
    );
    set_mode(flow, "sleep 3");
    flow.run();
    let history = flow.path(".state/ecost/history.sqlite");
    succeed(Command::new("python3").args(["-c", IDEALISE]).arg(history));
}

/// Runs the sweep until a task is flagged, and gives the cause, which every view must agree on.
fn cause_of(flow: &Flow<'_>, mode: &str, words: &str) -> Value {
    let _ = fs::remove_file(flow.path("gate"));
    flow.write("stderr", "");
    set_mode(flow, mode);
    let mut controller = flow.start(&[]);
    eventually("a notice", || flow.read("stderr").contains("against 3 healthy runs"));
    let flagged = |record: Value| {
        let mut attempts = record["tasks"].as_array()?.iter().map(|task| &task["attempts"][0]);
        attempts
            .find(|attempt| {
                attempt["departure"]["cause"] == attempt["flag"] && attempt["flag"].is_string()
            })
            .cloned()
    };
    eventually("a running task's flag", || flagged(flow.status()).is_some());
    assert!(flagged(flow.status()).unwrap()["verdict"].is_null());
    let table = succeed(&mut flow.ecost(&["status"]));
    assert!(table.contains(&format!("{words} (seen after ")), "{table}");
    flow.open_gate();
    assert_eq!(controller.code(), Some(0), "{}", flow.read("stderr"));
    assert!(flow.read("stderr").contains(&format!("healthy runs: {words}")));
    flagged(flow.status()).unwrap()["flag"].clone()
}

fn hanging(flow: &Flow<'_>) -> String {
    flow.gate().replace("0.05", "1")
}

#[test]
fn a_task_is_flagged_with_its_cause_and_is_not_learnt_from() {
    if !have("python3") {
        return;
    }
    let flow = Flow::new(json!([]));
    learn(&flow);
    assert_eq!(cause_of(&flow, &hanging(&flow), "stalled, unexplained"), "unexplained");
    // The three tasks take one core from each other.
    let core = "$(sed -n 's/^Cpus_allowed_list:\\s*\\([0-9]*\\).*/\\1/p' /proc/self/status)";
    let spin =
        format!("taskset -c {core} sh -c 'until test -e gate || ! test -e mode; do :; done'");
    assert_eq!(cause_of(&flow, &spin, "starved of CPU"), "starved_of_cpu");
}

#[test]
fn tasks_on_other_hosts_and_in_batch_jobs_are_flagged_too() {
    let Some(testbed) = Testbed::start() else { return };
    for resource in ["a", "fast"] {
        let flow = Flow::on(&testbed, &[resource], json!([]));
        learn(&flow);
        assert_eq!(cause_of(&flow, &hanging(&flow), "stalled, unexplained"), "unexplained");
    }
}
