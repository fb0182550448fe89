//! Results that must not count as finished, or as up to date.

use ecost_tests::{have, succeed};
use serde_json::{Value, json};

use crate::harness::{Flow, each};

pub(crate) fn check_pipelines(flow: &Flow<'_>) {
    let flood = "python3 -c 'while True: print(1)'";
    let cases = [
        ("(echo half; exit 3) | sort".to_owned(), false),
        ("false | true".into(), false),
        ("seq 3 | grep x | cat && echo on".into(), false),
        ("(seq 3; exit 2) | head -1".into(), false),
        ("x=$(false | wc -l)".into(), false),
        ("yes | head -1 | (cat; false)".into(), false),
        ("sh -c 'echo Broken pipe >&2; kill -PIPE $$' | cat".into(), false),
        ("yes | head -1 && echo on".into(), true),
        ("set -e; x=$(yes | grep y | head -1); echo $x".into(), true),
        ("for i in 1 2; do yes; done | head -1".into(), true),
        (format!("{flood} | head -1"), true),
        ("{ grep x /dev/null || true; } | wc -l".into(), true),
        ("cat <<END | grep -q 'a | b'\na | b\nEND".into(), true),
        ("test \"$(echo {a,b} | cat)\" = \"$(sh -c 'echo {a,b}')\"".into(), true),
    ];
    let task = |(index, (command, _)): (usize, &(String, bool))| json!({"name": index.to_string(), "command": command});
    flow.tasks(cases.iter().enumerate().map(task).collect());
    let (record, stderr) = flow.fail();
    for ((command, succeeds), state) in cases.iter().zip(each(&record["tasks"], "state")) {
        assert_eq!(state, if *succeeds { "finished" } else { "failed" }, "{command}\n{stderr}");
    }
}

#[test]
fn a_pipeline_fails_with_any_stage_that_did_not_just_lose_its_reader() {
    if have("python3") {
        check_pipelines(&Flow::new(json!([])));
    }
}

#[test]
fn a_changed_script_reruns_its_task_and_those_after_it() {
    let flow = Flow::new(json!([]));
    let absolute = flow.path("s").display().to_string();
    let ways = ["./s", "X=1 ./s", "sh s", "true | ./s", &absolute, "sh < s", "./outer"];
    let task =
        |(n, way): (usize, &&str)| json!({"name": n.to_string(), "command": format!("{way}>{n}")});
    let mut tasks: Vec<Value> = ways.iter().enumerate().map(task).collect();
    tasks.push(json!({"name": "last", "command": "cp 0 7", "after": ["0"]}));
    flow.tasks(tasks.into());
    flow.write("outer", "#!/bin/sh\nexec ./s\n");
    for word in ["old", "new"] {
        flow.write("s", format!("#!/bin/sh\necho {word}\n"));
        succeed(flow.program("chmod").args(["+x", "s", "outer"]));
        flow.run();
        assert_eq!(
            (0..8).map(|n| flow.read(&n.to_string())).collect::<String>(),
            format!("{word}\n").repeat(8)
        );
        assert_eq!(each(&flow.run()["tasks"], "state"), ["up_to_date"; 8]);
    }
}

#[test]
fn what_is_edited_while_a_task_runs_makes_it_run_again_even_if_the_edit_is_undone() {
    for (file, undone_in_time) in [("in", false), ("in", true), ("made", true), ("s.sh", false)] {
        let flow = Flow::new(json!([]));
        let (note, gate) = (flow.noting("t"), flow.gate());
        let command = format!(
            "{note}; {gate}; cat in made s.sh > out; {note}; until test -e end; do sleep 0.05; done"
        );
        flow.tasks(json!([
            {"name": "make", "command": "printf 1 > made", "outputs": ["made"]},
            {"name": "t", "command": command, "inputs": ["in", "made"], "outputs": ["out"]},
        ]));
        ["in", "s.sh"].iter().for_each(|name| flow.write(name, "1"));
        let mut controller = flow.start(&[]);
        flow.await_ran(1);
        flow.write(file, "2");
        flow.open_gate();
        flow.await_ran(2);
        flow.write(file, if undone_in_time { "1" } else { "2" });
        flow.write("end", "");
        assert_eq!(controller.code(), Some(0));
        assert!(flow.read("stderr").contains("changed under task `t`"), "{file}");
        flow.write(file, "1");
        flow.run();
        assert_eq!(flow.read("out"), "111", "{file}");
        assert_eq!(each(&flow.run()["tasks"], "state"), ["up_to_date"; 2]);
    }
}

#[test]
fn a_folder_is_read_again_when_a_task_writes_in_it() {
    let flow = Flow::new(json!([]));
    flow.write("d/z", "0\n");
    for value in [2, 3] {
        flow.tasks(json!([
            {"name": "b", "command": "cat d/* > o", "inputs": ["d"], "outputs": ["o"]},
            {"name": "a", "command": format!("sleep 0.2; echo {value} > d/a"), "outputs": ["d/a"]},
        ]));
        flow.run();
        assert_eq!(flow.read("o"), format!("{value}\n0\n"));
    }
}

#[test]
fn a_folder_that_a_sweep_fills_need_not_exist_and_a_refusal_starts_no_clock() {
    let flow = Flow::new(json!([
        {"name": "sum", "command": "cat parts/* in > o", "inputs": ["parts", "in"], "outputs": ["o"]},
        {"name": "gen", "foreach": {"n": [1, 2]}, "command": "echo {n} > parts/{n}", "outputs": ["parts/{n}"]},
    ]));
    assert!(flow.fail().1.contains("reads `in`, which does not exist"));
    let refused = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    flow.write("in", "3\n");
    assert!(flow.run()["started_at"].as_f64().unwrap() >= refused);
    assert_eq!(flow.read("o"), "1\n2\n3\n");
    assert_eq!(each(&flow.run()["tasks"], "state"), ["up_to_date"; 3]);
    let history = flow.json(&["history", "--task", "gen", "--json"]);
    assert_eq!(history["attempts"].as_array().unwrap().len(), 2);
}

#[test]
fn a_task_that_links_its_input_or_writes_in_its_input_folder_is_up_to_date() {
    let flow = Flow::new(json!([
        {"name": "t", "command": "ln data/in copy; cat data/in > data/new/out", "inputs": ["data", "data/in"], "outputs": ["copy", "data/new/out"]},
    ]));
    flow.write("data/in", "1");
    flow.run();
    assert_eq!(each(&flow.run()["tasks"], "state"), ["up_to_date"]);
}

#[test]
fn without_file_locks_a_second_run_is_refused_a_dead_one_resumed_and_the_history_kept() {
    let flow = Flow::new(json!([]));
    flow.compile("cc", "tests/programs/no_locks.c", &["-shared", "-fPIC"]);
    let flow = Flow { preload: Some("no_locks"), ..flow };
    flow.tasks(json!([{"name": "t", "command": format!("{}; {}", flow.noting("t"), flow.gate())}]));
    let first = flow.start(&[]);
    flow.await_ran(1);
    assert!(flow.fail().1.contains("another run is at work"));
    drop(first);
    let mut second = flow.start(&[]);
    crate::harness::eventually("the resumption", || flow.read("stderr").contains("resuming"));
    flow.open_gate();
    assert_eq!((second.code(), flow.ran().len()), (Some(0), 1), "{}", flow.read("stderr"));
    let history: Value =
        serde_json::from_str(&succeed(&mut flow.ecost(&["history", "--json"]))).unwrap();
    assert_eq!(each(&history["attempts"], "verdict"), ["succeeded"]);
}
