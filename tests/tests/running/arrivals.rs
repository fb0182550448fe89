//! Runs of sub-workflows that arrive one after another.

use ecost_tests::succeed;
use serde_json::{Value, json};

use crate::harness::{Flow, RUN, task};

#[test]
fn titan_and_its_broker_launch_nothing_before_its_arrival_and_all_on_the_planned_hosts() {
    for policy in ["titan", "broker"] {
        let flow = Flow::new(json!([]));
        flow.resources(json!([{"name": "a", "nodes": 4}]));
        let tasks = json!([
            {"name": "early", "command": flow.gate(), "hosts": 2, "seconds": 100},
            {"name": "late", "command": "touch gate", "hosts": 2, "seconds": 100, "group": "late"},
        ]);
        let groups = json!([{"name": "late", "arrival": 1}]);
        flow.write("w.json", json!({"group": groups, "task": tasks}).to_string());
        let printed = succeed(flow.ecost(RUN).args(["--policy", policy]));
        let record: Value = serde_json::from_str(&printed).unwrap();
        let [early, late] = ["early", "late"].map(|id| &task(&record, id)["attempts"][0]);
        assert_eq!(early["node_names"], json!(["a[0]", "a[1]"]), "{record}");
        assert_eq!(late["node_names"], json!(["a[2]", "a[3]"]), "{record}");
        assert!(late["submitted"].as_f64().unwrap() >= 1.0, "{record}");
    }
}
