//! Runs over a real sshd.

use serde_json::json;

use crate::harness::{
    Flow, Testbed, check_awkward_text, check_cancellation, each, eventually, kill, task,
};
use crate::streams::{check_failed_producer, check_streaming};

#[test]
fn hosts_get_their_files_text_and_streams_intact() {
    let Some(testbed) = Testbed::start() else { return };
    let flow = |names: &[&str]| Flow::on(&testbed, names, json!([]));
    staging_carries_inputs_programs_packages_and_outputs(&flow(&["a", "b", "shared"]));
    a_work_folder_keeps_only_what_has_no_copy_at_home(&flow(&["a"]));
    check_awkward_text(&flow(&["a"]));
    check_cancellation(&flow(&["a"]));
    crate::outputs::check_replacement(&flow(&["a"]));
    crate::outputs::check_folder(&flow(&["a"]));
    crate::freshness::check_pipelines(&flow(&["a"]));
    check_streaming(&flow(&["local", "a"]), "local", "a");
    check_failed_producer(&flow(&["a", "b"]), "a", "b");
    discovery_writes_a_file_that_runs(&flow(&[]), &testbed);
}

fn staging_carries_inputs_programs_packages_and_outputs(flow: &Flow<'_>) {
    flow.write("data/deep/x", "data\n");
    flow.write("src/tool.sh", "#!/bin/sh\ncat \"$@\"\n");
    ecost_tests::succeed(flow.program("install").args(["src/tool.sh", "own"]));
    let package = json!({"source": "src", "build": format!("{}; install tool.sh tool", flow.noting("built"))});
    flow.tasks(json!([
        {"name": "a", "command": "./own data/deep/x > a; pwd >> a; echo logged", "inputs": ["data"], "outputs": ["a"], "resources": ["a"]},
        {"name": "b", "command": "mkdir d; tool a > d/b", "inputs": ["a"], "outputs": ["d"], "resources": ["b"], "package": package},
        {"name": "c", "command": "tool d/b > c", "inputs": ["d"], "outputs": ["c"], "resources": ["a"], "package": package},
        {"name": "shared", "command": "pwd > s", "outputs": ["s"], "resources": ["shared"]},
    ]));
    flow.run();
    assert!(
        flow.read("c").starts_with("data\n") && flow.read("c").contains("re mote's/work/"),
        "{}",
        flow.read("c")
    );
    assert_eq!(flow.read("s").trim(), flow.path("").to_str().unwrap().trim_end_matches('/'));
    assert_eq!(
        (flow.ran(), flow.ok(&["logs", "w.json", "a"])),
        (vec!["built".to_owned()], "logged\n".to_owned())
    );
}

fn a_work_folder_keeps_only_what_has_no_copy_at_home(flow: &Flow<'_>) {
    flow.write("in", "data");
    let set = |more: &str| {
        let command = format!("pwd > out; echo logged; {more}");
        flow.tasks(
            json!([{"name": "t", "command": command, "inputs": ["in"], "outputs": ["out"]}]),
        );
    };
    set("true");
    flow.run();
    let there = std::path::PathBuf::from(flow.read("out").trim());
    assert!(!there.parent().unwrap().exists(), "{}", there.display());
    set("false");
    flow.fail();
    assert!(there.join("in").exists());
    flow.write("linked/data", "the host's own");
    set(&format!("echo precious > undeclared; ln -s {} .", flow.path("linked").display()));
    assert_eq!(flow.start(&[]).code(), Some(0));
    assert!(flow.read("stderr").contains("files/undeclared"), "{}", flow.read("stderr"));
    assert_eq!(
        ["in", "out", "undeclared"].map(|name| there.join(name).exists()),
        [false, false, true]
    );
    assert_eq!(flow.read("linked/data"), "the host's own");
    assert_eq!(flow.ok(&["logs", "w.json", "t"]), "logged\n");
}

fn discovery_writes_a_file_that_runs(flow: &Flow<'_>, testbed: &Testbed) {
    let workdir = testbed.path("re mote's");
    let hosts = [
        "--ssh",
        "testbed-a",
        "--ssh-config",
        "ssh_config",
        "--workdir",
        workdir.to_str().unwrap(),
    ];
    let rest =
        ["--local", "--slurm", "--no-calibrate", "--software", "sh", "-o", "found.toml", "--json"];
    let found = ecost_tests::succeed(
        &mut flow.ecost(&[&["resources", "discover"][..], &hosts, &rest].concat()),
    );
    let found: serde_json::Value = serde_json::from_str(&found).unwrap();
    assert_eq!(each(&found["resource"], "name"), ["local", "testbed-a", "fast", "slow"]);
    let slow = &found["resource"][3];
    assert_eq!(
        [&slow["nodes"], &slow["cores"], &slow["memory"], &slow["max_time"]],
        [&json!(2), &json!(8), &json!(4u64 << 30), &json!(86_400.0)]
    );
    assert!(found["link"][0]["bandwidth"].as_f64() > Some(0.0), "{found}");
    flow.tasks(
        json!([{"name": "t", "command": "true", "software": ["sh"], "resources": ["testbed-a"]}]),
    );
    flow.ok(&["run", "w.json", "--resources", "found.toml"]);
}

#[test]
fn a_dropped_connection_repeats_nothing_and_a_lost_host_moves_its_task() {
    let Some(testbed) = Testbed::start() else { return };
    let flow = Flow::on(&testbed, &["a"], json!([]));
    flow.tasks(json!([{"name": "t", "command": format!("{}; {}; echo done > out", flow.noting("t"), flow.gate()), "outputs": ["out"]}]));
    let mut controller = flow.start(&[]);
    flow.await_ran(1);
    controller.children().into_iter().for_each(|pid| kill(pid, libc::SIGKILL));
    flow.open_gate();
    assert_eq!(
        (controller.code(), flow.ran().len(), flow.read("out")),
        (Some(0), 1, "done\n".into())
    );

    let flow = Flow::on(&testbed, &["local", "a"], json!([]));
    let mut resources: serde_json::Value = serde_json::from_str(&flow.read("r.json")).unwrap();
    resources["resource"][1]["speed"] = json!(100);
    flow.resources(resources["resource"].take());
    let command =
        format!("test -e saved || {{ echo half > saved; {}; }}; cp saved out", flow.gate());
    let tasks = json!([
        {"name": "t", "command": command, "outputs": ["out"], "checkpoint": "saved", "seconds": 9000},
        {"name": "late", "command": "true", "after": ["t"], "group": "late"},
    ]);
    let groups = json!([{"name": "late", "arrival": 0.5}]);
    flow.write("w.json", json!({"group": groups, "task": tasks}).to_string());
    let mut controller = flow.start(&["--patience", "1"]);
    eventually("the checkpoint to come home", || flow.path("saved").exists());
    let config = flow.read("ssh_config");
    flow.write("ssh_config", format!("{config}ProxyCommand false\n"));
    controller.children().into_iter().for_each(|pid| kill(pid, libc::SIGKILL));
    assert_eq!(
        (controller.code(), flow.read("out")),
        (Some(0), "half\n".into()),
        "{}",
        flow.read("stderr")
    );
    assert_eq!(each(&task(&flow.status(), "t")["attempts"], "resource"), ["a", "local"]);
    // It had arrived by the second plan, and does not arrive again.
    assert_eq!(task(&flow.status(), "late")["attempts"][0]["not_before"], json!(null));
    flow.write("ssh_config", config);
    flow.ok(&["cancel"]);
    flow.assert_no_strays();
}
