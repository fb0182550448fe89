//! The example of a forecast that keeps its deadline while a node is lost.

use std::fs;

use ecost_tests::{root, succeed};
use serde_json::{Value, json};

use crate::harness::{Flow, Testbed, each, eventually, kill};

/// A process of the ensemble that runs on n1 for this `flow`, and its task.
fn member_on_n1(flow: &Flow<'_>) -> Option<(i32, String)> {
    fs::read_dir("/proc").unwrap().flatten().find_map(|process| {
        let environment = fs::read_to_string(process.path().join("environ")).ok()?;
        let variables = || environment.split('\0');
        let task = variables().find_map(|it| it.strip_prefix("ECOST_TASK="))?;
        let is_ours = fs::read_link(process.path().join("cwd")).ok()?.starts_with(flow.path(""));
        let is_there = variables().any(|it| it == "SLURMD_NODENAME=n1");
        (is_ours && is_there && task.starts_with("forecast"))
            .then_some((process.file_name().to_str()?.parse().ok()?, task.to_owned()))
    })
}

#[test]
fn a_forecast_in_slots_keeps_its_deadline_by_a_replica_when_a_node_is_lost() {
    let Some(testbed) = Testbed::start() else { return };
    let (flow, plain) = (Flow::on(&testbed, &[], json!([])), Flow::new(json!([])));
    for folder in [&flow, &plain] {
        for name in ["weather.py", "workflow.toml", "resources.toml"] {
            fs::copy(root().join("examples/lead").join(name), folder.path(name)).unwrap();
        }
    }
    succeed(&mut plain.ecost(&["run", "workflow.toml"]));
    let run = [
        "run",
        "workflow.toml",
        "--resources",
        "resources.toml",
        "--reliability",
        "0.99",
        "--json",
    ];
    let (output, hit) = std::thread::scope(|scope| {
        let controller = scope.spawn(|| flow.ecost(&run).output().unwrap());
        let mut found = None;
        eventually("a member on n1", || {
            found = member_on_n1(&flow);
            found.is_some() || controller.is_finished()
        });
        if let Some((pid, _)) = &found {
            // It must not finish before its node goes.
            kill(*pid, libc::SIGSTOP);
            testbed.slurm("scontrol update NodeName=n1 State=DOWN Reason=lost");
        }
        (controller.join().unwrap(), found)
    });
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && stderr.contains("reserved slot 0 of `slow`"), "{stderr}");
    let record: Value = serde_json::from_slice(&output.stdout).unwrap();
    let attempts = &crate::harness::task(&record, &hit.expect(&stderr).1)["attempts"];
    let ends = each(attempts, "resource").into_iter().zip(each(attempts, "verdict"));
    let mut ends =
        Vec::from_iter(ends.map(|(resource, verdict)| (resource, verdict == "succeeded")));
    ends.sort_unstable();
    assert_eq!(ends, [("fast", false), ("slow", true)], "{record}");
    assert!(record["makespan"].as_f64().unwrap() < 300.0, "{record}");
    assert_eq!(flow.read("work/rain.txt"), plain.read("work/rain.txt"));
    assert!(flow.read("work/rain.txt").contains('3'));
    assert_eq!(testbed.reservations(), [""; 0]);
}
