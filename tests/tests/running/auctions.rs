//! Runs in which sub-workflows bid.

use serde_json::{Value, json};

use crate::harness::{Flow, RUN, each, task};

/// On one node, `first` and `second` win, and `rival` would in place of either.
fn bidding(flow: &Flow<'_>, first: &str, seconds: u32, rival: u32) {
    let group =
        |name, turn: u32, value| json!({"name": name, "deadline": turn * seconds, "value": value});
    let one = |name, command| json!({"name": name, "group": name, "command": command, "seconds": seconds});
    let groups = [group("first", 1, 5), group("second", 2, 5), group("rival", 2, rival)];
    let tasks = [
        one("first", first.into()),
        one("second", flow.noting("second")),
        one("rival", flow.noting("rival")),
    ];
    flow.write("w.json", json!({"group": groups, "task": tasks}).to_string());
    flow.resources(json!([{"name": "shared"}]));
}

fn auctioned(flow: &Flow<'_>) -> (Option<i32>, Value) {
    let output = flow.ecost(&[RUN, &["--policy", "auction"]].concat()).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    (output.status.code(), serde_json::from_slice(&output.stdout).expect(&stderr))
}

#[test]
fn only_the_winners_run_and_they_stay_winners_after_a_crash() {
    let flow = Flow::new(json!([]));
    let first = format!("{}; {}", flow.noting("first"), flow.gate());
    bidding(&flow, &first, 600, 1);
    let controller = flow.start(&["--policy", "auction"]);
    flow.await_ran(1);
    drop(controller);
    bidding(&flow, &first, 600, 100);
    flow.open_gate();
    let (code, record) = auctioned(&flow);
    assert_eq!((code, each(&record["tasks"], "state")), (Some(0), vec!["finished"; 2]), "{record}");
    assert_eq!(flow.ran(), ["first", "second"]);
    assert_eq!(record["left_out"], json!({"rival": "it cannot end in time beside the winners"}));
}

#[test]
fn a_winner_that_understates_its_time_is_stopped_for_the_next() {
    let flow = Flow::new(json!([]));
    bidding(&flow, &flow.gate(), 1, 1);
    let (code, record) = auctioned(&flow);
    assert_eq!((code, task(&record, "first")["attempts"].as_array().unwrap().len()), (Some(1), 1));
    assert_eq!(flow.ran(), ["second"], "{record}");
}

#[test]
fn a_plan_for_other_bids_another_market_or_another_grid_is_refused() {
    let flow = Flow::new(json!([]));
    bidding(&flow, "true", 600, 1);
    flow.ok(&[
        "schedule",
        "w.json",
        "--resources",
        "r.json",
        "--policy",
        "auction",
        "-o",
        "p.json",
    ]);
    let refusal = |more: &[&str]| flow.fails(&[RUN, &["--plan", "p.json"], more].concat());
    assert!(refusal(&["--grid", "cluster[1]"]).contains("for another --grid"));
    assert!(refusal(&["--policy", "externality"]).contains("for --policy auction"));
    bidding(&flow, "true", 600, 100);
    assert!(refusal(&[]).contains("another bid of `rival`") && flow.ran().is_empty());
}

#[test]
fn a_run_says_who_pays_and_who_has_ended_late() {
    let flow = Flow::new(json!([]));
    let groups = [("a", 5), ("b", 3)]
        .map(|(name, value)| json!({"name": name, "deadline": 0.1, "value": value}));
    let tasks = ["a", "b"]
        .map(|name| json!({"name": name, "group": name, "command": "sleep 0.2", "seconds": 0.1}));
    flow.write("w.json", json!({"group": groups, "task": tasks}).to_string());
    flow.resources(json!([{"name": "shared"}]));
    assert_eq!(flow.start(&["--policy", "auction"]).code(), Some(0));
    let stderr = flow.read("stderr");
    assert!(
        stderr.contains("`a` pays 3\n") && stderr.contains("past its deadline of 100 ms"),
        "{stderr}"
    );
}
