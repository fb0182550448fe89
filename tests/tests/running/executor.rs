//! Python's `ecost.Executor` against a real Slurm and sshd. The checks are in the script.

use ecost_tests::{binary, have, root, succeed};
use serde_json::json;

use crate::harness::{Flow, Testbed, eventually};

fn check(flow: &Flow<'_>, name: &str) {
    let mut python = flow.program("python3");
    python.arg(root().join("tests/python/cluster/calls.py")).arg(name);
    python.env("PYTHONPATH", root().join("python")).env("ECOST_BIN", binary());
    succeed(python.envs(flow.testbed.iter().flat_map(|testbed| testbed.environment())));
}

#[test]
fn python_calls_run_on_a_cluster_and_over_ssh() {
    let Some(testbed) = have("python3").then(Testbed::start).flatten() else { return };
    let check = |names: &[&str], checks: &[&str]| {
        let flow = Flow::on(&testbed, names, json!([]));
        checks.iter().for_each(|name| check(&flow, name));
        flow.assert_no_strays();
    };
    std::thread::scope(|scope| {
        scope.spawn(|| check(&["fast", "slow"], &["a_hundred_sizes", "a_later_program"]));
        scope.spawn(|| check(&["slow"], &["too_little_memory", "a_killed_caller"]));
        scope.spawn(|| check(&["fast"], &["a_queue_that_refuses_or_stalls", "stopped_calls"]));
        scope.spawn(|| {
            check(&["a"], &["a_host_without_the_files_or_without_python", "stopped_calls"])
        });
    });
    eventually("the queue to empty", || testbed.slurm("squeue -h").is_empty());
}

#[test]
fn a_call_that_is_refused_address_space_gets_more() {
    let Some(testbed) = have("python3").then(Testbed::gridengine).flatten() else { return };
    let mut flow = Flow::new(json!([]));
    flow.resources(json!([{"name": "cell", "backend": "gridengine", "cores": 2}]));
    flow.testbed = Some(&testbed);
    check(&flow, "too_little_address_space");
}
