//! `ecost advise` on files.

use ecost_tests::{Scratch, have, root, succeed};
use serde_json::{Value, json};

use crate::ODD_NAMES;

fn example() -> Scratch {
    let scratch = Scratch::default();
    for name in ["jobs.csv", "coming.csv"] {
        scratch.write(name, std::fs::read(root().join("examples/advice").join(name)).unwrap());
    }
    scratch
}

fn names(advice: &Value) -> Vec<&str> {
    advice["steps"].as_array().unwrap().iter().map(|step| step["name"].as_str().unwrap()).collect()
}

#[test]
fn coming_tasks_get_requests_for_their_sizes_from_records_and_from_saved_advice() {
    let scratch = example();
    let advice = scratch.json(&["advise", "jobs.csv", "--for", "coming.csv", "--json"]);
    assert_eq!(names(&advice), ["align", "sort"]);
    // An alignment takes 5 GiB, and 0.4 GiB more for each GB of input.
    for (task, gib) in [(0, 5.8), (1, 13.0)] {
        let bytes = advice["tasks"][task]["request"]["bytes"].as_f64().unwrap();
        assert!((gib..1.25 * gib).contains(&(bytes / 2f64.powi(30))), "{bytes}");
    }
    assert_eq!(advice["tasks"][2]["request"]["cores"], 2);

    let sample = root().join("tests/samples/advice-v1.json");
    let sample = sample.to_str().unwrap();
    let flags = scratch.ok(&["advise", sample, "--step", "sort_17", "--format", "sbatch"]);
    assert_eq!(flags, "--time=00:21:00 --mem=9325M --cpus-per-task=2\n");
    scratch.ok(&["advise", "jobs.csv", "-o", "saved.json"]);
    assert_eq!(scratch.json(&["advise", "saved.json", "--for", "coming.csv", "--json"]), advice);
}

#[test]
fn files_folders_and_the_history_are_read_together() {
    let scratch = example();
    scratch.write("benchmarks/index/a.tsv", "s\th:m:s\tmax_rss\n60\t0:01:00\t100\n");
    scratch.write("benchmarks/plot.png", [0x89, 0xff, 0]);
    scratch.write("sacct", "JobID|JobName|State|Elapsed\n1|align_7|COMPLETED|10:00\n");
    let task = json!({"name": "touch", "command": "touch a", "outputs": ["a"], "seconds": 1});
    scratch.write("w.json", json!({ "task": [task] }).to_string());
    scratch.ok(&["run", "w.json"]);
    let all = ["advise", "jobs.csv", "benchmarks", "sacct", "./jobs.csv", "--history", "--json"];
    let advice = scratch.json(&all);
    let mut found = names(&advice);
    found.sort_unstable();
    assert_eq!(found, ["align", "index", "sort", "touch"]);
    assert_eq!(advice["steps"][0]["runs"], 17);

    let without_slurm = succeed(scratch.command(&["advise", "--json"]).env("PATH", "/nowhere"));
    assert_eq!(names(&serde_json::from_str(&without_slurm).unwrap()), ["touch"]);
}

#[test]
fn bad_input_is_named_and_nothing_is_lost() {
    let scratch = example();
    scratch.write("bad.csv", "step,seconds,peak_bytes\na,1,1e9\na,soon,1e9\n");
    let said = scratch.fails(&["advise", "bad.csv"]);
    assert!(said.contains("bad.csv:3") && said.contains("`soon`"), "{said}");
    assert!(scratch.fails(&["advise", "jobs.csv", "-o", "jobs.csv"]).contains("replace the input"));
    assert!(scratch.fails(&["advise", "jobs.csv", "--step", "algin"]).contains("`align`"));
    scratch.write("new.csv", "step,input_size\nnew,1\n");
    let advice = scratch.json(&["advise", "jobs.csv", "--for", "new.csv", "--json"]);
    assert_eq!(advice["tasks"][0]["request"], Value::Null);
}

#[test]
fn a_nextflow_configuration_selects_each_process_and_raises_what_ran_out() {
    if !have("groovy") {
        return;
    }
    let scratch = Scratch::default();
    let mut steps = vec!["A:ALIGN", "A:ALIGN_2", "A.ALIGN", "!.*", "it's ${x}"];
    steps.extend(ODD_NAMES);
    let row = |step: &&str| format!("\"{}\",600,1e9\n", step.replace('"', "\"\"")).repeat(9);
    let rows: String = steps.iter().map(row).collect();
    scratch.write("jobs.csv", format!("step,seconds,peak_bytes\n{rows}"));
    scratch.ok(&["advise", "jobs.csv", "--format", "nextflow", "-o", "requests.config"]);
    let request = &scratch.json(&["advise", "jobs.csv", "--json"])["steps"][0]["request"];
    let mib = (request["bytes"].as_f64().unwrap() / 1_048_576.0).ceil();
    let minutes = (request["seconds"].as_f64().unwrap() / 60.0 + 1.5).ceil();
    let attempts =
        [(1, 1, "finish"), (2, 1, "retry"), (1, 2, "retry"), (4, 4, "retry"), (2, 2, "finish")];
    let expected = attempts.map(|(memory, time, strategy)| {
        format!("{} {} {strategy}", f64::from(memory) * mib, f64::from(time) * minutes)
    });
    let mut groovy = scratch.program("groovy");
    groovy.arg(root().join("tests/programs/nextflow_config.groovy")).arg("requests.config");
    assert_eq!(succeed(groovy.args(&steps)), (expected.join(", ") + "\n").repeat(steps.len()));
}

#[test]
fn a_step_that_was_only_killed_keeps_its_other_request_and_has_a_short_name() {
    let scratch = Scratch::default();
    let headings = "step,status,seconds,peak_bytes,requested_seconds,requested_bytes";
    scratch.write("jobs.csv", format!("{headings}\nNF:RNA:ASM,oom,60,8G,14400,8G\n"));
    let line = scratch.ok(&["advise", "jobs.csv", "--step", "ASM", "--format", "sbatch"]);
    assert!(line.starts_with("--time=04:00:00 --mem=16"), "{line}");
}
