//! `ecost report`, as headless Chromium shows it.

use std::collections::HashSet;

use ecost_tests::{Scratch, Testbed, have, root, succeed};
use serde_json::{Value, json};

use crate::{AWKWARD_NAMES, SECRET, fit_timings, list, number, with_matmul};

/// What `report_probe.html` sees of each page in each of its four views, all of which have to fit
/// their width, follow their colour scheme, draw their charts, keep names whole and as text, and
/// be as they were left after Back.
pub(crate) fn browse(scratch: &Scratch, pages: &[&str]) -> Vec<Value> {
    std::fs::copy(root().join("tests/programs/report_probe.html"), scratch.path("probe.html"))
        .unwrap();
    scratch.write("elsewhere.html", "<!doctype html>");
    let mut chromium = scratch.program("timeout");
    chromium.args(["180", "chromium", "--headless", "--disable-gpu", "--no-first-run"]);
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
        assert_eq!(view["cut"], 0, "{name}");
        assert!(view.get("back").is_none_or(|back| *back == view["last"]), "{name}: {view:#}");
        assert_eq!(number(&view["brightness"]) < 128.0, view["scheme"] == "dark", "{name}");
        assert!(number(&view["elements"]) < 3000.0, "{name}");
        // A real task may be so short that its bar has only the least width.
        let is_real = view["text"].as_str().unwrap().contains("Run of w.json");
        let least = if is_real { 2e-5 } else { 0.001 };
        let drawn = list(&view["charts"]).iter().filter(|share| number(share) > least).count();
        let is_drawn = drawn >= 1.max(list(&view["charts"]).len().saturating_sub(1));
        // A page of advice has bars, and no canvas.
        let has_bars = view["file"] == "advice.html" && number(&view["bars"]) > 0.0;
        assert!(is_drawn || has_bars, "{name}: {}", view["charts"]);
    }
    list(&seen).to_vec()
}

pub(crate) fn assert_shows(view: &Value, texts: &[&str]) {
    assert_holds(&view["text"], texts);
}

fn assert_holds(shown: &Value, texts: &[&str]) {
    let shown = shown.as_str().unwrap();
    texts.iter().for_each(|text| assert!(shown.contains(text), "{text}: {shown}"));
}

/// The minutes and the mebibytes in a request for `sbatch` of under a day, wherever it stands.
fn limits(text: &str) -> [u32; 2] {
    let numbers = |option: &str| -> Vec<u32> {
        let (_, value) = text.split_once(option).unwrap_or_else(|| panic!("{option}: {text}"));
        value.split([':', 'M']).map_while(|part| part.parse().ok()).collect()
    };
    [60 * numbers("--time=")[0] + numbers("--time=")[1], numbers("--mem=")[0]]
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
    let what_if = ["--machine", "epyc-7763", "--cache", "L2=4M:16", "-o", "what-if.html"];
    scratch.ok(&[&["report", "matmul.model.json"], &what_if[..]].concat());
    let grid = (1..=6).flat_map(|n| (1..=5).map(move |m| format!("{n}00,{m}0,{}\n", n * n * m)));
    scratch.write("two.csv", format!("n,m,seconds\n{}", grid.collect::<String>()));
    scratch.ok(&["fit", "two.csv", "-o", "two.json"]);
    scratch.ok(&["report", "two.json", "--at", "n=900,m=25", "--vary", "n"]);
    let request = |n: &str| {
        scratch.ok(&[
            "predict",
            "matmul.model.json",
            "--at",
            &format!("n={n}"),
            "--format",
            "sbatch",
        ])
    };

    let data = figures(&scratch, "matmul.model.html");
    let predicted = scratch.json(&["predict", "matmul.model.json", "--at", "n=1500", "--json"]);
    let stop = &data["machines"][0]["stops"][number(&data["first_stop"]) as usize];
    assert_eq!(stop["prediction"]["seconds"], predicted["predictions"][0]["seconds"]);
    if !have("chromium") {
        return;
    }
    let views = browse(&scratch, &["matmul.model.html", "timed.html", "what-if.html", "two.html"]);
    let explained = scratch.json(&["explain", "matmul.model.json", "--at", "n=1500", "--json"]);
    let slowest = &explained["explanations"][0]["lines"][0];
    assert_eq!(stop["lines"][0][1], slowest["seconds"]);
    assert_shows(
        &views[0],
        &[&format!("The slowest lines{}", stop["lines"][0][0].as_str().unwrap())],
    );
    assert_holds(&views[0]["first"]["request"], &[request("1500").trim(), "is extrapolated"]);
    let typed = &views[0]["typed"];
    for size in ["1024", "1001", "151"] {
        let [shown, needed] =
            [typed[size]["request"].as_str().unwrap(), &request(size)].map(limits);
        assert!(shown[0] >= needed[0] && shown[1] >= needed[1], "{size}: {shown:?} {needed:?}");
    }
    assert_holds(&typed["1024"]["request"], &["Interpolated"]);
    for (size, complaint) in [("1e12", "This page covers n=50 to"), ("2k", "Type a size as")] {
        assert_holds(&typed[size]["complaint"], &[complaint]);
        assert_eq!(typed[size]["request"], "");
    }
    for view in &views[..4] {
        assert_shows(view, &AWKWARD_NAMES);
        assert_shows(view, &["Where the time goes", "Miss ratio", "Memory references", "2*n^3"]);
        let (first, last) = (&view["first"], &view["last"]);
        assert_eq!([&first["controls"][0], &last["controls"][0]], ["1500", "50"]);
        assert_ne!(first["tiles"][0], last["tiles"][0]);
        assert!(!last["request"].as_str().unwrap().contains("extrapolated"));
        assert_ne!(view["sorted"][0], view["sorted"][1]);
    }
    assert_shows(&views[4], &["xeon-8470", "Formulas"]);
    assert_holds(&views[4]["back"]["machine"], &["Machine “xeon-8470”", "GHz, L1 48"]);
    assert_shows(&views[8], &["What if: L2 of 4.00 MiB (16-way), in place of 512 KiB (8-way)"]);
    assert_shows(&views[12], &["measured; rings are at other m"]);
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
    let waits: Vec<&Value> = list(&small["path"]).iter().map(|step| &step["waits_for"]).collect();
    assert_eq!(waits, ["nothing", "parent", "parent", "cores", "parent"]);
    assert_eq!(small["facts"][3][1], "3.50");
    assert_eq!(figures(&scratch, "slow.html")["facts"][3][1], "5002.00");
    for (sample, page) in [("planning/plan-1.json", "plan-1.html"), ("run-v1.json", "run-1.html")] {
        let sample = root().join("tests/samples").join(sample);
        scratch.ok(&["report", sample.to_str().unwrap(), "-o", page]);
    }
    let names = ["STAR_ALIGN", "SAMTOOLS_SORT"].map(|step| {
        let name = format!("NFCORE_RNASEQ.RNASEQ.FASTQ_ALIGN_AND_QUANTIFY.BAM_SORT_STATS.{step}");
        (1..=6).map(move |sample| format!("{name}.patient_{sample}_tumour_replicate_one_trimmed"))
    });
    let tasks = names.into_iter().flatten().map(|name| json!({ "name": name, "seconds": 5 }));
    scratch.write("names.workflow.json", json!({ "task": Value::from_iter(tasks) }).to_string());
    scratch.ok(&[
        "schedule",
        "names.workflow.json",
        "--resources",
        "resources.toml",
        "-o",
        "names.json",
    ]);
    scratch.ok(&["report", "names.json"]);
    if !have("chromium") {
        return;
    }
    let pages =
        ["small.html", "large.html", "slow.html", "plan-1.html", "run-1.html", "names.html"];
    let views = browse(&scratch, &pages);
    for view in &views[..4] {
        let zooms = list(&view["zooms"]);
        assert_eq!(
            [&zooms[0]["span"], &zooms[1]["span"]],
            ["Showing 2.25 s to 6.75 s", "Showing 0 s to 4.5 s"]
        );
        assert!(zooms.iter().all(|zoom| zoom["charts"] != view["charts"]));
        // One task of ten keeps its colour: the one with 3 of the 14 seconds.
        let kept = number(&view["filtered"][0]) / number(&view["charts"][0]);
        assert!((0.1..0.3).contains(&kept) && view["last"]["marked"] == "1 of 10 marked", "{kept}");
    }
    assert_eq!(views[12]["path"], json!(["mesh: ", "solve: its parent"]));
    for view in &views[20..] {
        let labels = list(&view["labels"]).iter().map(|label| label.as_str().unwrap());
        let named: HashSet<_> =
            labels.filter(|l| l.contains("STAR") || l.contains("SAMTOOLS")).collect();
        assert_eq!(named.len(), 12, "{named:?}");
    }
    for view in &views[..12] {
        assert_shows(view, &[AWKWARD_NAMES[0], AWKWARD_NAMES[1], "<b>node", "Critical path"]);
        let last = if view["file"] == "small.html" { "part6" } else { "part9996" };
        assert_eq!(view["sorted"][1], last);
    }
}

/// Runs `tasks` on `resource` in the folder `name`, whether they succeed or not, and draws the run.
fn draw_run(
    scratch: &Scratch,
    testbed: Option<&Testbed>,
    name: &str,
    resource: Value,
    tasks: Value,
) {
    let [workflow, resources] = ["w.json", "r.json"].map(|file| format!("{name}/{file}"));
    scratch.write(&workflow, json!({ "task": tasks }).to_string());
    scratch.write(&resources, json!({ "resource": [resource] }).to_string());
    let mut run = scratch.command(&["run", &workflow, "--resources", &resources]);
    run.envs(testbed.map(|testbed| ("SLURM_CONF", testbed.path("slurm.conf")))).output().unwrap();
    scratch.ok(&["report", &workflow, "-o", &format!("{name}.html")]);
}

/// A task that succeeds, its child that fails with a secret and markup in its log, and one more.
fn failing() -> Value {
    let command = format!("echo \"denied $API_TOKEN\"; echo '{}' >&2; exit 3", AWKWARD_NAMES[0]);
    json!([
        {"name": "good", "command": "echo x > a", "outputs": ["a"]},
        {"name": "bad", "command": command, "env": {"API_TOKEN": SECRET}, "inputs": ["a"], "outputs": ["b"]},
        {"name": "join", "command": "true", "inputs": ["b"]},
    ])
}

fn assert_shows_the_failure(scratch: &Scratch, view: &Value) {
    assert_eq!(list(&view["failures"]).len(), 1, "{view:#}");
    assert_holds(&view["failures"][0], &["bad", "denied [redacted]", AWKWARD_NAMES[0]]);
    assert_holds(list(&view["path"]).last().unwrap(), &["bad: its parent"]);
    assert!(!scratch.read(view["file"].as_str().unwrap()).contains(SECRET));
}

#[test]
fn real_runs_show_their_causes_their_failures_and_their_earlier_work() {
    let scratch = Scratch::default();
    scratch.write("w.json", workflow(7));
    assert!(scratch.fails(&["report", "w.json"]).contains("run the workflow first"));
    scratch.ok(&["run", "w.json"]);
    let written = scratch.json(&["report", "w.json", "--json"]);
    assert_eq!(written, json!({ "report": "w.html", "kind": "run" }));
    scratch.ok(&["run", "w.json"]);
    scratch.ok(&["report", "w.json", "-o", "again.html"]);
    let [first, again] = ["w.html", "again.html"].map(|page| figures(&scratch, page));
    assert_eq!(list(&again["actual"]["bars"]).len(), 10);
    assert_eq!(again["facts"][2], first["facts"][2]);

    let node = json!({"name": "here", "cores": 2, "memory": "300M"});
    draw_run(&scratch, None, "failed", node.clone(), failing());
    let tasks = json!([
        {"name": "big", "foreach": {"i": [1, 2]}, "command": "sleep 0.1", "memory": "200M"},
        {"name": "flaky", "command": "test $ECOST_ATTEMPT = 2", "retries": 1, "after": ["big"]},
    ]);
    draw_run(&scratch, None, "causes", node.clone(), tasks);
    // The producer ends only once its consumer has started, and the consumer once it has ended.
    let here = scratch.path("").display().to_string();
    let tasks = json!([
        {"name": "writer", "command": format!("until test -e {here}started || ! test -d {here}; do sleep 0.05; done; echo x > s"), "outputs": ["s"]},
        {"name": "reader", "command": format!("touch {here}started; cat s; sleep 0.2"), "streams": ["s"]},
    ]);
    draw_run(&scratch, None, "stream", node, tasks);
    let stream = figures(&scratch, "stream.html");
    let waits: Vec<&Value> = list(&stream["path"]).iter().map(|step| &step["waits_for"]).collect();
    assert_eq!(waits, ["nothing", "stream"]);
    if !have("chromium") {
        return;
    }
    let views = browse(&scratch, &["w.html", "again.html", "failed.html", "causes.html"]);
    for view in &views[..4] {
        assert_shows(view, &AWKWARD_NAMES);
        assert_shows(view, &["10 of 10", "Planned against actual"]);
    }
    assert_shows(&views[4], &["had nothing to do", "10 of 10"]);
    assert_shows_the_failure(&scratch, &views[8]);
    let path = list(&views[12]["path"]);
    assert_holds(&path[1], &[": free memory"]);
    assert_eq!(path[2..], ["flaky, attempt 1: its parent", "flaky, attempt 2: a retry"]);
}

#[test]
fn runs_on_slurm_and_over_ssh_show_the_queue_and_their_logs() {
    let Some(testbed) = have("chromium").then(Testbed::start).flatten() else { return };
    let scratch = Scratch::default();
    let slurm = json!({"name": "fast", "backend": "slurm", "partition": "fast", "cores": 8});
    let ssh = json!({"name": "a", "backend": "ssh", "host": "testbed-a", "cores": 2,
        "ssh_config": testbed.path("ssh_config"), "workdir": testbed.path("work")});
    draw_run(&scratch, Some(&testbed), "slurm", slurm, failing());
    draw_run(&scratch, Some(&testbed), "ssh", ssh, failing());
    let views = browse(&scratch, &["slurm.html", "ssh.html"]);
    views.iter().for_each(|view| assert_shows_the_failure(&scratch, view));
    assert_holds(&views[0]["path"][0], &["good: ", "in the queue"]);
    assert_eq!(views[4]["path"][0], "good: ");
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
