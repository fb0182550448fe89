//! Streams between tasks. Gates, not clocks, prove the overlap.

use ecost_tests::have;
use serde_json::{Value, json};

use crate::harness::{Flow, each, task};

/// A producer that cannot finish until a consumer has read its first line, with consumers that are
/// quick, stalled, dead, late, and producers themselves.
pub(crate) fn check_streaming(flow: &Flow<'_>, producer: &str, consumer: &str) {
    let consume = |name: &str, command: String| json!({"name": name, "command": command, "streams": ["s"], "outputs": [name], "resources": [consumer]});
    let whole = format!("until test -e {}; do sleep 0.05; done", flow.path("whole").display());
    let mut late = consume("late", "cat s s > late".into());
    late["after"] = json!(["quick"]);
    flow.tasks(json!([
        {"name": "write", "command": format!("(echo 0; {}; seq 400000) > s; touch {}", flow.gate(), flow.path("whole").display()), "outputs": ["s"], "resources": [producer]},
        consume("quick", format!("(read first; echo $first; touch {}; cat) < s > quick", flow.path("gate").display())),
        consume("stalled", format!("({whole}; cat) < s > stalled")),
        consume("dead", "head -c1 s; exit 1".into()),
        late,
        {"name": "chained", "command": "cat quick > chained", "streams": ["quick"], "outputs": ["chained"], "resources": [producer]},
    ]));
    let (record, stderr) = flow.fail();
    assert_eq!(
        each(&record["tasks"], "state"),
        ["finished", "finished", "finished", "failed", "finished", "finished"],
        "{stderr}"
    );
    let expected: String = (0..=400_000).map(|n| format!("{n}\n")).collect();
    for (name, copies) in [("s", 1), ("quick", 1), ("stalled", 1), ("late", 2), ("chained", 1)] {
        assert!(flow.read(name) == expected.repeat(copies), "{name} differs");
    }
    flow.assert_no_strays();
}

pub(crate) fn check_failed_producer(flow: &Flow<'_>, producer: &str, consumer: &str) {
    let read = format!(
        "(read first; touch {}; cat) < s > out; {}",
        flow.path("gate").display(),
        flow.noting("saw-the-end")
    );
    flow.tasks(json!([
        {"name": "write", "command": format!("seq 9 > s; {}; exit 1", flow.gate()), "outputs": ["s"], "resources": [producer]},
        {"name": "read", "command": read, "streams": ["s"], "outputs": ["out"], "resources": [consumer]},
    ]));
    assert_eq!(each(&flow.fail().0["tasks"], "state"), ["failed"; 2]);
    assert!(flow.ran().is_empty() && !flow.path("out").exists() && !flow.path("s").exists());
}

#[test]
fn consumers_overlap_their_producer_and_never_block_it() {
    let flow = Flow::new(json!([]));
    flow.resources(json!([{"name": "local", "cores": 1}]));
    check_streaming(&flow, "local", "local");
}

#[test]
fn a_failed_producer_gives_no_early_end_of_file() {
    check_failed_producer(&Flow::new(json!([])), "local", "local");
}

fn pair(write: &str, read: Value) -> Value {
    json!([
        {"name": "write", "command": write, "outputs": ["s"]},
        {"name": "read", "command": read, "streams": ["s"], "outputs": ["out"]},
    ])
}

#[test]
fn a_consumer_that_seeks_is_told_to_use_inputs_even_if_it_ignores_the_error() {
    if !have("python3") {
        return;
    }
    let seek = "import os\nf = os.open('s', os.O_RDONLY)\ntry: os.lseek(f, 4, os.SEEK_SET)\nexcept OSError: pass\nopen('out', 'wb').write(os.read(f, 2))";
    let flow = Flow::new(pair("seq 9 > s", json!(["python3", "-c", seek])));
    let (record, stderr) = flow.fail();
    assert!(
        task(&record, "write")["state"] == "finished"
            && stderr.contains("list the file under `inputs`"),
        "{stderr}"
    );
    flow.tasks(pair(
        "seq 9 > s",
        json!(["python3", "-c", "open('out', 'w').write(open('s').read())"]),
    ));
    flow.run();
    assert_eq!(flow.read("out"), flow.read("s"));
}

#[test]
fn a_producer_that_rewrites_what_was_read_fails_its_consumer() {
    let flow = Flow::new(json!([]));
    let read = format!("(read first; touch {}; cat) < s > out", flow.path("gate").display());
    flow.tasks(pair(&format!("seq 9 > s; {}; printf X 1<> s", flow.gate()), json!(read)));
    assert!(flow.fail().1.contains("rewrites it"));
}

#[test]
fn a_consumer_ends_when_its_run_is_killed_and_the_folder_removed() {
    for read in ["cat s > out", "sleep 600"] {
        let flow = Flow::new(json!([]));
        let write = format!("echo 1 > s; {}; {}", flow.noting("write"), flow.gate());
        let read = format!("{}; {read}", flow.noting("read"));
        flow.tasks(pair(&write, json!(read)));
        let controller = flow.start(&[]);
        flow.await_ran(2);
        drop(controller);
        std::fs::rename(flow.path(".ecost"), flow.path("gone")).unwrap();
        flow.open_gate();
        flow.assert_no_strays();
    }
}
