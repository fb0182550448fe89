//! `ecost report`, as headless Chromium shows it.

use ecost_tests::{Scratch, have, root, succeed};
use serde_json::{Value, json};

use crate::{AWKWARD_NAMES, fit_timings, list, number, with_matmul};

/// What `report_probe.html` sees of each page in each of its four views, all of which have to fit
/// their width, follow their colour scheme, draw their charts and keep names as text.
pub(crate) fn browse(scratch: &Scratch, pages: &[&str]) -> Vec<Value> {
    std::fs::copy(root().join("tests/programs/report_probe.html"), scratch.path("probe.html"))
        .unwrap();
    let mut chromium = scratch.program("chromium");
    chromium.args(["--headless", "--disable-gpu", "--no-first-run"]);
    chromium.args(["--disable-sync", "--disable-quic"]);
    chromium.args(["--disable-background-networking", "--disable-component-update"]);
    chromium.args(["--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files"]);
    chromium.args(["--virtual-time-budget=60000", "--dump-dom"]);
    chromium.arg(format!("--user-data-dir={}", scratch.path("browser").display()));
    // SAFETY: `geteuid` takes no arguments and cannot fail.
    if unsafe { libc::geteuid() } == 0 {
        chromium.arg("--no-sandbox");
    }
    let url = format!("file://{}#{}", scratch.path("probe.html").display(), pages.join(","));
    let page = succeed(chromium.arg(url));
    let (_, seen) = page.split_once(r#"<pre id="seen">"#).expect("the probe is printed");
    let seen: Value =
        serde_json::from_str(&seen[..seen.find('<').unwrap()]).expect("the probe ends");
    assert_eq!(list(&seen).len(), 4 * pages.len());
    for view in list(&seen) {
        let name = format!("{} {} {}", view["file"], view["width"], view["scheme"]);
        assert_eq!((number(&view["overflow"]), number(&view["markup"])), (0.0, 0.0), "{name}");
        assert_eq!(number(&view["brightness"]) < 128.0, view["scheme"] == "dark", "{name}");
        assert!(number(&view["elements"]) < 3000.0, "{name}");
        let drawn = list(&view["charts"]).iter().filter(|share| number(share) > 0.001).count();
        let is_drawn = drawn >= 1.max(list(&view["charts"]).len().saturating_sub(1));
        // A page of advice has bars, and no canvas.
        let has_bars = view["file"] == "advice.html" && number(&view["bars"]) > 0.0;
        assert!(is_drawn || has_bars, "{name}: {}", view["charts"]);
    }
    list(&seen).to_vec()
}

pub(crate) fn assert_shows(view: &Value, texts: &[&str]) {
    let shown = view["text"].as_str().unwrap();
    texts.iter().for_each(|text| assert!(shown.contains(text), "{text}: {shown}"));
}

/// The figures that a page was drawn from.
fn figures(scratch: &Scratch, page: &str) -> Value {
    let html = scratch.read(page);
    let (_, data) = html.split_once(r#"id="data">"#).unwrap();
    serde_json::from_str(&data[..data.find('<').unwrap()]).unwrap()
}

#[test]
fn a_models_page_draws_slides_and_sorts() {
    let scratch = with_matmul();
    let model = scratch
        .read("matmul.model.json")
        .replace(r#""main""#, &json!(AWKWARD_NAMES[0]).to_string());
    scratch.write("matmul.model.json", model.replace("./matmul", AWKWARD_NAMES[1]));
    let written = scratch.ok(&["report", "matmul.model.json", "--at", "n=1500"]);
    assert_eq!(written.trim(), "matmul.model.html");
    fit_timings(&scratch, "timed", |n| n * n);
    scratch.ok(&["report", "timed.json", "--machine", "epyc-7763", "--machine", "xeon-8470"]);

    let data = figures(&scratch, "matmul.model.html");
    let predicted = scratch.json(&["predict", "matmul.model.json", "--at", "n=1500", "--json"]);
    let stop = &data["machines"][0]["stops"][number(&data["first_stop"]) as usize];
    assert_eq!(stop["prediction"]["seconds"], predicted["predictions"][0]["seconds"]);
    if !have("chromium") {
        return;
    }
    let views = browse(&scratch, &["matmul.model.html", "timed.html"]);
    for view in &views[..4] {
        assert_shows(view, &AWKWARD_NAMES);
        assert_shows(view, &["Where the time goes", "Miss ratio", "Memory references", "2*n^3"]);
        assert_eq!((&view["size"], &view["slid"]["size"]), (&json!("n=1500"), &json!("n=50")));
        assert_ne!(view["tiles"][0], view["slid"]["tiles"][0]);
        assert_ne!(view["sorted"][0], view["sorted"][1]);
    }
    assert_shows(&views[4], &["xeon-8470", "Formulas"]);
}

/// Two awkward names one after the other, `width` tasks side by side, and one that joins them.
fn workflow(width: usize) -> String {
    let task = |name: &str, seconds: f64, inputs: &[String], output: &str| {
        let command = json!(["touch", output]);
        json!({ "name": name, "command": command, "seconds": seconds, "inputs": inputs, "outputs": [output] })
    };
    let parts: Vec<String> = (0..width).map(|part| format!("part{part}")).collect();
    let mut tasks = vec![
        task(AWKWARD_NAMES[0], 2.0, &[], "a"),
        task(AWKWARD_NAMES[1], 2.0, &["a".into()], "b"),
    ];
    tasks.extend(parts.iter().map(|part| task(part, 1.0, &["b".into()], part)));
    tasks.push(task("join", 3.0, &parts, "c"));
    json!({ "task": tasks }).to_string()
}

const RESOURCES: &str = "[[resource]]\nname = '<b>node'\ncores = 4\nprice = 3600\n";

fn plan(scratch: &Scratch, name: &str, width: usize) {
    let (workflow_file, plan) = (format!("{name}.workflow.json"), format!("{name}.json"));
    scratch.write(&workflow_file, workflow(width));
    scratch.write("resources.toml", RESOURCES);
    let policy = ["--policy", "heft", "--resources", "resources.toml"];
    scratch.ok(&[&["schedule", &workflow_file, "-o", &plan], &policy[..]].concat());
    scratch.ok(&["report", &plan]);
}

/// The record of a run that took twice as long as `plan` in everything.
fn slow_run(plan: &Value) -> Value {
    let task = |placed: &Value| {
        let [start, end] = ["start", "end"].map(|key| number(&placed[key]));
        let usage = json!({ "seconds": 0, "cpu_seconds": 0, "runnable_seconds": 0,
            "peak_bytes": 0, "read_bytes": 0, "written_bytes": 0 });
        json!({
            "id": placed["id"], "kind": "t", "state": "finished", "command": [], "inputs": [], "outputs": [],
            "parents": placed.get("after").into_iter().collect::<Vec<_>>(),
            "planned": { "resource": placed["resource"], "start": start, "end": end },
            "attempts": [{ "id": "1", "resource": placed["resource"], "cores": 1, "usage": usage,
                "submitted": 2.0 * start, "start": 2.0 * start, "end": 2.0 * end, "verdict": "succeeded" }],
        })
    };
    json!({
        "format": "ecost-run", "version": 1, "workflow": "w", "started_at": 0, "state": "finished",
        "policy": "heft", "replans": 0, "planned_makespan": plan["makespan"],
        "makespan": 2.0 * number(&plan["makespan"]),
        "tasks": list(&plan["tasks"]).iter().map(task).collect::<Vec<_>>(),
    })
}

#[test]
fn plans_and_runs_of_ten_tasks_and_ten_thousand_draw() {
    let scratch = Scratch::default();
    plan(&scratch, "small", 7);
    plan(&scratch, "large", 9997);
    let large: Value = serde_json::from_str(&scratch.read("large.json")).unwrap();
    scratch.write("slow.json", slow_run(&large).to_string());
    scratch.ok(&["report", "slow.json", "--resources", "resources.toml"]);

    // Seven tasks on four cores take two turns, and a core-second costs a quarter.
    let small = figures(&scratch, "small.html");
    let waits: Vec<&Value> = list(&small["path"]).iter().map(|step| &step[1]).collect();
    assert_eq!(waits, ["nothing", "parent", "parent", "cores", "parent"]);
    assert_eq!(small["facts"][3][1], "3.50");
    assert_eq!(figures(&scratch, "slow.html")["facts"][3][1], "5002.00");
    if !have("chromium") {
        return;
    }
    for view in browse(&scratch, &["small.html", "large.html", "slow.html"]) {
        assert_shows(&view, &[AWKWARD_NAMES[0], AWKWARD_NAMES[1], "<b>node", "Critical path"]);
        let last = if view["file"] == "small.html" { "part6" } else { "part9996" };
        assert_eq!(view["sorted"][1], last);
    }
}

#[test]
fn a_real_run_is_drawn_from_its_workflow() {
    let scratch = Scratch::default();
    scratch.write("w.json", workflow(7));
    assert!(scratch.fails(&["report", "w.json"]).contains("run the workflow first"));
    scratch.ok(&["run", "w.json"]);
    let written = scratch.json(&["report", "w.json", "--json"]);
    assert_eq!(written, json!({ "report": "w.html", "kind": "run" }));
    if !have("chromium") {
        return;
    }
    for view in browse(&scratch, &["w.html"]) {
        assert_shows(&view, &AWKWARD_NAMES);
        assert_shows(&view, &["10 of 10", "Planned against actual"]);
    }
}

#[test]
fn a_report_never_replaces_its_input_or_ignores_a_flag() {
    let scratch = Scratch::default();
    plan(&scratch, "plan", 1);
    let before = scratch.read("plan.json");
    assert!(scratch.fails(&["report", "plan.json", "-o", "./plan.json"]).contains("replace"));
    assert!(scratch.fails(&["report", "plan.json", "--at", "n=1"]).contains("--at is for a model"));
    assert_eq!(scratch.read("plan.json"), before);
    scratch.write("cut.json", &before[..before.len() / 2]);
    assert!(scratch.fails(&["report", "cut.json"]).contains("truncated"));
}
