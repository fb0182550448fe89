use ecost_tests::{Scratch, have, succeed};
use serde_json::{Value, json};

use crate::{ODD_NAMES, have_module, sample};

/// A run of two tasks side by side, and a third that reads their files. Each has an odd name.
const RUN: &str = "run.json";

#[test]
fn graphviz_draws_each_name_as_text() {
    if !have("dot") {
        return;
    }
    let scratch = Scratch::default();
    let [first, second, last] = ODD_NAMES.map(|name| format!("[[task]]\nname = '{name}'\n"));
    let flow =
        format!("{first}outputs = ['a']\n{second}outputs = ['b']\n{last}inputs = ['a', 'b']");
    scratch.write("flow.toml", flow);
    scratch.ok(&["export", "dot", "flow.toml", "-o", "flow.dot"]);
    let drawn = succeed(scratch.program("dot").args(["-Tjson", "flow.dot"]));
    let graph: Value = serde_json::from_str(&drawn).unwrap();
    let text = |node: &Value| node["_ldraw_"].as_array().unwrap().last().unwrap()["text"].clone();
    let drawn: Value = graph["objects"].as_array().unwrap().iter().map(text).collect();
    assert_eq!(drawn, json!(ODD_NAMES));
    assert_eq!(graph["edges"].as_array().unwrap().len(), 2);
}

#[test]
fn a_perfetto_trace_has_no_overlap_on_a_track() {
    let trace = sample(RUN).json(&["export", "perfetto", RUN]);
    let events = trace["traceEvents"].as_array().unwrap();
    let slices = |kind: &str| -> Value {
        let shown = events.iter().filter(|event| event["cat"] == kind);
        shown.map(|event| json!([event["name"], event["tid"], event["ts"], event["dur"]])).collect()
    };
    let [first, second, last] = ODD_NAMES;
    let slice =
        |name, track, start: u32, length: u32| json!([name, track, 1000 * start, 1000 * length]);
    let actual =
        [slice(first, 1, 0, 2000), slice(second, 2, 500, 2500), slice(last, 1, 3000, 1000)];
    assert_eq!(slices("actual"), json!(actual));
    assert_eq!(slices("queued"), json!([slice(last, 1, 0, 3000)]));
}

/// wfcommons fetches WfFormat's schema from the web unless it is given one. This one holds the
/// rule that names could break; wfcommons' own checks of the graph and the files follow it.
fn id_rule() -> Value {
    let ids = json!({"items": {"type": "string", "pattern": "^[0-9a-zA-Z_.-]+$"}});
    let lists = json!({"parents": ids, "children": ids, "inputFiles": ids, "outputFiles": ids});
    let tasks =
        json!({"items": {"properties": lists, "required": ["name", "id", "parents", "children"]}});
    let nested = |inner, key: &str| json!({"properties": {key: inner}, "required": [key]});
    ["tasks", "specification", "workflow"].into_iter().fold(tasks, nested)
}

#[test]
fn wfcommons_and_ecost_read_an_exported_run() {
    let scratch = sample(RUN);
    scratch.ok(&["export", "wfformat", RUN, "-o", "instance.json"]);
    scratch.write("here.toml", "[[resource]]\nname = 'here'\ncores = 2\n");
    let plan = scratch.json(&["schedule", "instance.json", "--resources", "here.toml", "--json"]);
    assert_eq!(plan["makespan"], 3.5);
    if !have_module("wfcommons") {
        return;
    }
    scratch.write("schema.json", id_rule().to_string());
    let code = "import json, wfcommons\n\
        flow = wfcommons.Instance('instance.json', schema_file='schema.json').workflow\n\
        print(json.dumps([[t.name, flow.in_degree(t.task_id), sum(f.size for f in t.input_files)]\n\
            for t in flow.tasks.values()]))";
    let read = succeed(scratch.program("python3").args(["-c", code]));
    let [first, second, last] = ODD_NAMES;
    let expected = json!([[first, 0, 0], [second, 0, 0], [last, 2, 5]]);
    assert_eq!(serde_json::from_str::<Value>(&read).unwrap(), expected);
}

#[test]
fn callgrind_annotate_finds_the_predicted_totals_and_the_hot_function() {
    if !have("callgrind_annotate") || !have("cc") {
        return;
    }
    let scratch = Scratch::default();
    scratch.compile("cc", "examples/kernels/matmul.c", &["-O1", "-g"]);
    let profile = "profile -L n 24,32,48,64,80 --no-timing -o p.json -- ./matmul {n}";
    scratch.ok(&profile.split(' ').collect::<Vec<_>>());
    scratch.write("p.json", scratch.read("p.json").replace("\"main\"", "\"(1) </script><b>\""));
    scratch.ok(&["fit", "p.json", "-o", "m.json"]);
    let at = ["m.json", "--at", "n=500"];
    scratch.ok(&[&["export", "callgrind", "-o", "callgrind.out"], &at[..]].concat());
    let report = scratch.json(&[&["predict", "--json"], &at[..]].concat());
    let annotated = |event: &str| {
        let flags = [&format!("--show={event}"), "--auto=no", "--show-percs=no", "callgrind.out"];
        let output = scratch.program("callgrind_annotate").args(flags).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        String::from_utf8(output.stdout).unwrap()
    };
    let figure = |text: &str, mark: &str| -> f64 {
        let line =
            text.lines().find(|line| line.contains(mark)).unwrap_or_else(|| panic!("{text}"));
        line.split_whitespace().next().unwrap().replace(',', "").parse().unwrap()
    };
    let flops = figure(&annotated("Flops"), "matmul.c:(1) </script><b>");
    assert!((flops / 2.5e8 - 1.0).abs() < 0.01, "{flops}");
    let seconds = report["predictions"][0]["seconds"]["estimate"].as_f64().unwrap();
    let total = figure(&annotated("ns"), "PROGRAM TOTALS") / 1e9;
    assert!((total / seconds - 1.0).abs() < 0.01, "{total} against {seconds}");
}
