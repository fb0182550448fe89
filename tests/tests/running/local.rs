//! Runs on local cores.

use ecost_tests::{Scratch, have, root};
use serde_json::json;

use crate::harness::{Flow, RUN, check_awkward_text, check_cancellation, each, task};

#[test]
fn a_run_needs_no_set_up_and_prints_predicted_beside_measured_time() {
    let scratch = Scratch::default();
    scratch.write("sub/w.toml", "[[task]]\nname = 'make'\ncommand = 'echo said; echo text > a'\noutputs = ['./a']\nseconds = 3\n\n[[task]]\nname = 'copy'\ncommand = ['cp', 'a', 'b']\ninputs = ['a']\noutputs = ['b']\n");
    assert!(scratch.ok(&["run", "sub/w.toml", "--dry-run"]).contains("cp a b"));
    assert!(!scratch.path("sub/.ecost").exists());
    let table = scratch.ok(&["run", "sub/w.toml"]);
    assert_eq!(scratch.read("sub/b"), "text\n");
    assert!(
        table.contains("predicted") && table.contains("3.00 s") && !table.contains("said"),
        "{table}"
    );
    assert_eq!(scratch.ok(&["logs", "sub/w.toml", "make"]), "said\n");
    assert!(scratch.fails(&["logs", "sub", "mkae"]).contains("did you mean `make`"));
    assert!(scratch.ok(&["status", "sub"]).contains("2 finished"));
    assert!(scratch.fails(&["status"]).contains("no run here"));
    assert_eq!(each(&scratch.json(&["history", "--json"])["attempts"], "task"), ["make", "copy"]);
}

#[test]
fn the_first_version_of_the_record_opens() {
    let sample = root().join("tests/samples/run-v1.json");
    assert!(Scratch::default().ok(&["status", sample.to_str().unwrap()]).contains("2 finished"));
}

#[test]
fn a_change_reruns_just_what_depends_on_it() {
    let flow = Flow::new(json!([]));
    let define = |tail: &str, seconds: u32| {
        let step = |name: &str, command: &str, input: &str| json!({"name": name, "command": format!("{}; {command} {input} > {name}", flow.noting(name)), "inputs": [input], "outputs": [name], "seconds": seconds});
        flow.tasks(json!([
            step("a", "head -c1", "x"),
            step("b", "cat", "a"),
            step("c", tail, "y")
        ]));
    };
    let rerun = || {
        flow.write("ran", "");
        flow.run();
        flow.ran().concat()
    };
    define("cat", 1);
    assert!(flow.fail().1.contains("reads `x`, which does not exist"));
    flow.write("x", "1");
    flow.write("y", "1");
    assert_eq!(rerun(), "abc");
    flow.write("x", "1");
    define("cat", 9);
    assert_eq!(rerun(), "", "the same content and another cost");
    flow.write("x", "2");
    assert_eq!(rerun(), "ab");
    flow.write("x", "22");
    assert_eq!(rerun(), "a", "the output of a is as before");
    define("tac", 9);
    assert_eq!(rerun(), "c");
    std::fs::remove_file(flow.path("b")).unwrap();
    assert_eq!(rerun(), "b");
    flow.write("a", "edited");
    assert_eq!((rerun(), flow.read("a")), ("a".into(), "2".into()));
    assert_eq!(flow.read(".ecost/runs/w.json/edited/8/a"), "edited");
}

#[test]
fn a_program_counts_as_an_input_even_if_a_parent_makes_it_undeclared() {
    let flow = Flow::new(json!([
        {"name": "build", "command": "install source tool"},
        {"name": "use", "command": "./tool", "after": ["build"]},
    ]));
    flow.write("source", flow.noting("old"));
    flow.run();
    flow.run();
    flow.write("tool", flow.noting("new"));
    flow.run();
    assert_eq!(flow.ran(), ["new", "old"]);
}

#[test]
fn a_failure_stops_only_descendants_and_leaves_no_partial_output() {
    let flow = Flow::new(json!([
        {"name": "bad", "command": "echo half > a; echo why >&2; exit 3", "outputs": ["a"]},
        {"name": "child", "command": "cp a b", "inputs": ["a"], "outputs": ["b"]},
        {"name": "idle", "command": "true", "outputs": ["stale"]},
        {"name": "absent", "command": ["./nothing"]},
        {"name": "second", "command": "test $ECOST_ATTEMPT = 2", "retries": 1},
    ]));
    flow.write("stale", "of an earlier run");
    let (record, stderr) = flow.fail();
    assert_eq!(
        each(&record["tasks"], "state"),
        ["failed", "skipped", "failed", "failed", "finished"]
    );
    for said in ["exit status 3", "| why", "did not write `stale`", "cannot start `./nothing`"] {
        assert!(stderr.contains(said), "{said}: {stderr}");
    }
    assert!(!flow.path("a").exists());
}

#[test]
fn a_task_out_of_time_gets_more_and_goes_on_from_its_checkpoint() {
    let flow = Flow::new(
        json!([{"name": "t", "time_limit": 2, "checkpoint": "saved", "outputs": ["out"],
        "command": "echo $ECOST_SECONDS >> saved; test $ECOST_SECONDS -gt 2 || sleep 99; cp saved out"}]),
    );
    assert_eq!(each(&task(&flow.run(), "t")["attempts"], "verdict"), ["out_of_time", "succeeded"]);
    assert_eq!(flow.read("out"), "2\n4\n");
    flow.tasks(json!([{"name": "t", "checkpoint": "saved", "command": "test ! -e saved"}]));
    flow.run();
}

#[test]
fn tasks_share_cores_and_memory_within_the_resource() {
    let lock = |name: &str, more: serde_json::Value| {
        let mut task = json!({"name": name, "command": "mkdir held && sleep 0.1 && rmdir held"});
        task.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        task
    };
    for (resource, need) in [
        (json!({"name": "n"}), json!({})),
        (json!({"name": "n", "cores": 3}), json!({"cores": 2})),
        (json!({"name": "n", "cores": 8, "memory": "3G"}), json!({"memory": "2G"})),
    ] {
        let flow = Flow::new(["a", "b", "c"].map(|name| lock(name, need.clone())).into());
        flow.resources(json!([resource]));
        flow.run();
    }
}

#[test]
fn the_sensor_adds_up_the_process_tree_and_the_second_run_is_planned_from_it() {
    if !have("python3") {
        return;
    }
    let hold = "python3 -c 'import os, sys, time\nx = b\"x\" * (80 << 20)\nopen(sys.argv[1], \"w\")\nwhile not (os.path.exists(\"p\") and os.path.exists(\"q\")): time.sleep(0.05)\ntime.sleep(1.5)'";
    let flow = Flow::new(
        json!([{"name": "t", "command": format!("{hold} p & {hold} q; wait"), "inputs": ["x"], "seconds": 0.05}]),
    );
    flow.write("x", "1");
    let first = flow.run();
    let attempt = &task(&first, "t")["attempts"][0];
    assert!(attempt["usage"]["peak_bytes"].as_u64().unwrap() > 160 << 20, "{attempt}");
    assert!(
        attempt["usage"]["cpu_seconds"].as_f64().unwrap() > 0.0 && attempt["flag"].is_string(),
        "{attempt}"
    );
    flow.write("x", "2");
    assert_eq!(
        flow.run()["planned_makespan"].as_f64().map(|s| (s * 100.0).round()),
        attempt["usage"]["seconds"].as_f64().map(|s| (s * 100.0).round())
    );
}

#[test]
fn tasks_move_away_from_a_resource_that_proves_slow() {
    let flow = Flow::new(json!([]));
    let others = (0..8).map(|n| json!({"name": format!("t{n}"), "command": "sleep 0.5", "seconds": 0.5, "after": ["first"]}));
    let blocker =
        json!({"name": "stuck", "command": flow.gate(), "seconds": 0.1, "resources": ["n0"]});
    let first =
        json!({"name": "first", "command": "sleep 0.2", "seconds": 0.2, "resources": ["n1"]});
    let opener = json!({"name": "open", "command": "touch gate", "seconds": 0.01, "resources": ["n1"], "after": (0..8).map(|n| format!("t{n}")).collect::<Vec<_>>()});
    flow.tasks([blocker, first, opener].into_iter().chain(others).collect());
    flow.resources(json!([{"name": "n0"}, {"name": "n1"}]));
    assert_eq!(flow.start(&[]).code(), Some(0));
    assert!(flow.read("stderr").contains("waiting on I/O"), "{}", flow.read("stderr"));
    assert!(flow.status()["replans"].as_u64() > Some(0));
}

#[test]
fn a_size_is_read_once_its_file_is_made() {
    let flow = Flow::new(json!([
        {"name": "count", "command": "echo n=42 > size", "outputs": ["size"]},
        {"name": "use", "command": "echo {n} > out", "at_file": "size", "outputs": ["out"]},
    ]));
    flow.run();
    assert_eq!(flow.read("out"), "42\n");
    assert_eq!(each(&flow.run()["tasks"], "state"), ["up_to_date"; 2]);
}

#[test]
fn replicas_race_in_private_folders_and_the_loser_is_cancelled() {
    let flow = Flow::new(json!([]));
    let command = format!(
        "if mkdir {} 2>/dev/null; then echo loser > out; {}; else echo winner > out; fi",
        flow.path("first").display(),
        flow.gate()
    );
    flow.tasks(json!([{"name": "t", "command": command, "outputs": ["out"], "seconds": 3600}]));
    flow.resources(
        json!([{"name": "n0", "failure_rate": 0.1}, {"name": "n1", "failure_rate": 0.1}]),
    );
    let record = flow.json(&[RUN, &["--reliability", "0.98"]].concat());
    let mut verdicts = each(&task(&record, "t")["attempts"], "verdict");
    verdicts.sort_unstable();
    assert_eq!((verdicts, flow.read("out")), (vec!["cancelled", "succeeded"], "winner\n".into()));
    flow.assert_no_strays();
}

#[test]
fn a_package_is_built_once_and_a_missing_library_stops_everything() {
    let flow = Flow::new(json!([]));
    flow.write("src/root.c", "#include <math.h>\n#include <stdio.h>\nint main(int n, char **v) { printf(\"%g\\n\", cbrt(n * 4.0)); }\n");
    let define = |library: &str, word: &str| {
        let package = json!({"source": "src", "build": format!("{}; cc root.c -o root $ECOST_LIBS", flow.noting("built")), "libraries": [library]});
        flow.tasks(json!([
            {"name": "plain", "command": flow.noting("plain")},
            {"name": "t", "command": format!("root {word} > out"), "outputs": ["out"], "package": package},
        ]));
    };
    define("not-a-library", "a");
    assert!(flow.fail().1.contains("the library `not-a-library` is missing"));
    assert!(flow.ran().is_empty());
    for word in ["a", "b"] {
        define("m", word);
        assert_eq!(task(&flow.run(), "t")["state"], "finished");
    }
    assert_eq!((flow.ran().concat(), flow.read("out")), ("builtplain".into(), "2\n".into()));
}

#[test]
fn a_second_run_in_the_folder_is_refused_and_the_first_is_watched() {
    let flow = Flow::new(json!([]));
    flow.tasks(json!([{"name": "t", "command": format!("echo early; {}; {}", flow.noting("t"), flow.gate()), "seconds": 600}]));
    let mut first = flow.start(&[]);
    flow.await_ran(1);
    assert!(flow.fail().1.contains("another run is at work"));
    crate::harness::eventually("the record", || {
        flow.command(&["status"]).output().unwrap().status.success()
    });
    let status = flow.status();
    assert!(
        task(&status, "t")["state"] == "running" && status["remaining"].as_f64() > Some(300.0),
        "{status}"
    );
    assert_eq!(flow.ok(&["logs", "t"]), "early\n");
    flow.open_gate();
    assert_eq!((first.code(), flow.ran().len()), (Some(0), 1));
}

#[test]
fn awkward_text_arrives_unchanged() {
    check_awkward_text(&Flow::new(json!([])));
}

#[test]
fn cancelling_leaves_nothing_running() {
    check_cancellation(&Flow::new(json!([])));
}

#[test]
fn an_output_is_a_dependency_however_its_reader_spells_it() {
    let flow = Flow::new(json!([]));
    let home = flow.path("").canonicalize().unwrap();
    std::os::unix::fs::symlink(&home, flow.path("link")).unwrap();
    let around = format!("../{}/new/x", home.file_name().unwrap().to_str().unwrap());
    let absolute = json!(flow.path("new/x"));
    let with = |word: &str, key: &str, path: &serde_json::Value| {
        flow.tasks(json!([
            {"name": "b", "command": "cat new/x > y", "outputs": ["y"], key: [path]},
            {"name": "a", "command": format!("echo {word} > new/x"), "outputs": ["new/x"]},
        ]));
    };
    let linked = json!(flow.path("link/new/x"));
    for (word, path) in [("1", &absolute), ("2", &json!(around)), ("3", &linked)] {
        with(word, "inputs", path);
        assert_eq!(task(&flow.run(), "b")["parents"], json!(["a"]));
        assert_eq!(flow.read("y").trim(), word);
    }
    with("4", "streams", &absolute);
    assert!(flow.fail().1.contains("is written under the name `new/x`"));
    with("5", "outputs", &absolute);
    assert!(flow.fail().1.contains("is also written by `b`"));
}

#[test]
fn an_input_may_be_inside_a_folder_that_a_task_writes() {
    let flow = Flow::new(json!([]));
    let with = |word: &str, key: &str| {
        flow.tasks(json!([
            {"name": "a", "command": format!("mkdir -p out; echo {word} > out/x"), "outputs": ["out"]},
            {"name": "b", "command": "cat out/x > y", key: ["out/x"], "outputs": ["y"]},
        ]));
    };
    for word in ["old", "new"] {
        with(word, "inputs");
        assert_eq!(task(&flow.run(), "b")["inputs"][0]["bytes"], 4);
        assert_eq!(flow.read("y").trim(), word);
    }
    assert_eq!(each(&flow.run()["tasks"], "state"), ["up_to_date", "up_to_date"]);
    std::fs::remove_file(flow.path("out/x")).unwrap();
    assert_eq!(each(&flow.run()["tasks"], "state"), ["finished", "up_to_date"]);
    with("new", "streams");
    assert!(flow.fail().1.contains("add it to that task's `outputs`"));
}

#[test]
fn logs_and_the_timeline_reach_back_to_earlier_runs() {
    let flow = Flow::new(json!([{"name": "t", "command": "echo bad; false"}]));
    flow.fail();
    flow.tasks(json!([{"name": "t", "command": "echo good; sleep 0.1"}]));
    flow.run();
    assert_eq!(task(&flow.run(), "t")["state"], "up_to_date");
    assert_eq!(flow.ok(&["logs", "t"]), "good\n");
    let all = flow.json(&["logs", "t", "--all", "--json"]);
    assert_eq!(each(&all["logs"], "text"), ["bad\n", "good\n"]);
    let trace = flow.json(&["export", "perfetto", "w.json"]);
    assert_eq!(each(&trace["traceEvents"], "name"), ["process_name", "t"]);
    assert!(trace["traceEvents"][1]["dur"].as_u64().unwrap() >= 100_000, "{trace}");
}

#[test]
fn a_run_follows_the_plan_in_a_file_and_refuses_one_for_other_tasks() {
    let flow = Flow::new(json!([
        {"name": "a", "command": "echo 1 > x", "outputs": ["x"], "seconds": 1},
        {"name": "b", "command": "cp x y", "inputs": ["x"], "outputs": ["y"], "seconds": 1},
    ]));
    flow.resources(json!([{"name": "quick", "speed": 9}, {"name": "slow"}]));
    let plan = flow.ok(&["schedule", "w.json", "--resources", "r.json", "--json"]);
    assert!(plan.contains("\"quick\""), "{plan}");
    let run = [RUN, &["--plan", "p.json"]].concat();
    flow.write("p.json", plan.replace("\"quick\"", "\"slow\""));
    let record = flow.json(&run);
    assert_eq!([0, 1].map(|task| &record["tasks"][task]["attempts"][0]["resource"]), ["slow"; 2]);
    std::fs::remove_file(flow.path("y")).unwrap();
    assert_eq!(each(&flow.json(&run)["tasks"], "state"), ["up_to_date", "finished"]);
    for wrong in [plan.replace("\"quick\"", "\"gone\""), plan.replace("\"b\"", "\"c\"")] {
        flow.write("p.json", wrong);
        assert!(flow.fails(&run).contains("p.json: the plan was made for another workflow"));
    }
}
