//! Sweeps over sample sheets and over files.

use std::collections::BTreeSet;

use ecost_tests::succeed;
use serde_json::{Value, json};

use crate::harness::{Flow, RUN, Testbed, each, eventually, task};

fn stderr(flow: &Flow<'_>, args: &[&str]) -> (Value, String) {
    let output = flow.ecost(args).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{said}");
    (serde_json::from_slice(&output.stdout).unwrap(), said)
}

#[test]
fn twenty_paired_samples_each_get_their_own_request() {
    let Some(testbed) = Testbed::start() else { return };
    let flow = Flow::on(
        &testbed,
        &["fast"],
        json!([
            {"name": "align", "foreach": "samples.tsv", "model": "m.json", "inputs": ["{r1}", "{r2}", "genome"], "outputs": ["{sample}.out"],
                "command": "echo $SLURM_JOB_ID $(gzip -dc {r1} {r2} | wc -c) > {outputs}"},
            {"name": "all", "gather": "samples.tsv", "inputs": ["{sample}.out"], "outputs": ["all"], "command": "cat {inputs} > all"},
        ]),
    );
    // A thousand bytes of memory for each byte of input, and 50 MB besides.
    let runs = [1, 2, 4, 8, 16, 32].map(|n| format!("{n}0000,{n},{}0000000\n", n + 5));
    flow.write("runs.csv", format!("input,seconds,peak_bytes\n{}", runs.concat()));
    flow.ok(&["fit", "runs.csv", "-o", "m.json"]);
    flow.write("genome", [b'A'; 1_000_000]);
    let mut sheet = "sample\tr1\tr2\n".to_owned();
    for n in 1..=20 {
        // Only the sum of the two sizes grows steadily, and the compressed ones hardly differ.
        let first = if n % 2 == 0 { 100 } else { 400 * n };
        for (mate, reads) in [(1, first), (2, 600 * n - first)] {
            flow.write(&format!("{n}_{mate}.fq"), "@r\nACGTA\n+\nIIIII\n".repeat(reads));
        }
        sheet += &format!("{n:03}\t{n}_1.fq.gz\t{n}_2.fq.gz\n");
    }
    succeed(flow.program("sh").args(["-c", "gzip *.fq"]));
    flow.write("samples.tsv", sheet);
    flow.run();
    let mut requests = BTreeSet::new();
    for line in flow.read("all").lines() {
        let (job, bytes) = line.split_once(' ').unwrap();
        let asked = testbed.slurm(&format!("squeue -h -t all -j {job} -o %m"));
        let asked: f64 = asked.trim().trim_end_matches('M').parse().unwrap();
        // The jobs that have just run were not known when it was submitted.
        let at = format!("input={bytes}");
        let predicted = flow.json(&["predict", "m.json", "--at", &at, "--no-history", "--json"]);
        let wanted =
            predicted["predictions"][0]["request"]["bytes"].as_f64().unwrap() / f64::from(1 << 20);
        assert!((asked - wanted).abs() <= 1.0, "{bytes} bytes: {asked} MiB, not {wanted}");
        requests.insert(asked as u64);
    }
    assert_eq!(requests.len(), 20);
}

#[test]
fn cells_stay_text_and_rows_may_come_and_go() {
    let flow = Flow::new(json!([]));
    let note = flow.noting(":{id}");
    flow.tasks(json!([
        {"name": "a", "foreach": "s.csv", "command": format!("printf '%s|' {{text}} \"{{text}}\" > {{outputs}}; {note}"), "outputs": ["out/{id}"]},
        {"name": "b", "foreach": "s.csv", "command": ["bash", "-c", "{ cat {inputs}; printf %s {text}; } > {outputs}"], "inputs": ["out/{id}"], "outputs": ["{id}.b"]},
        {"name": "list", "command": "ls out > list", "inputs": ["out"], "outputs": ["list"]},
    ]));
    let rows = [
        ("-n", "-e  x"),
        ("007", "it's \"so\""),
        ("1e5", "$(touch hurt) `touch hurt` {hosts}"),
        ("NA", ""),
    ];
    let lines = rows.map(|(id, text)| format!("{id};\"{}\"\r\n", text.replace('"', "\"\"")));
    flow.write("s.csv", format!("\u{feff}Run 5;\r\nID;Text\r\n;\r\n{}", lines.concat()));
    assert_eq!(each(&flow.run()["tasks"], "id")[..4], rows.map(|(id, _)| format!("a:id={id}")));
    for (id, text) in rows {
        assert_eq!(flow.read(&format!("{id}.b")), [text; 3].join("|"));
    }
    assert!(!flow.path("hurt").exists());
    flow.write("s.csv", format!("id;text\nnew;x\n{}{}{}", lines[2], lines[1], lines[0]));
    let (_, said) = stderr(&flow, RUN);
    assert_eq!(flow.ran(), [":-n", ":007", ":1e5", ":NA", ":new"]);
    assert!(said.contains("`list` include `out/NA`, left by `a:id=NA`"), "{said}");
}

#[test]
fn an_empty_sample_runs_like_any_other() {
    let flow = Flow::new(json!([
        {"name": "t", "foreach": "*.gz", "model": "m.json", "command": "gzip -dc {file} > {outputs}", "outputs": ["{file.stem}"]},
    ]));
    flow.write("runs.csv", "input,seconds\n100,1\n200,2\n400,4\n800,8\n");
    flow.ok(&["fit", "runs.csv", "-o", "m.json"]);
    succeed(flow.program("sh").args(["-c", "true | gzip > none.gz"]));
    let record = flow.run();
    let planned = &task(&record, "t:file=none.gz")["planned"];
    assert!(planned["seconds"]["estimate"].as_f64().unwrap() < 1.0, "{planned}");
}

#[test]
fn faults_are_named_at_their_lines() {
    let flow = Flow::new(json!([]));
    for (sheet, foreach, command, said) in [
        (
            "id,n\na,1\n\na,2\n",
            json!("s.csv"),
            "true",
            "s.csv:4: task `t`: `id=a` is repeated: line 2",
        ),
        ("id,n\na,1\n,2\n", json!("s.csv"), "true", "s.csv:3: task `t`: the cell of `id` is empty"),
        ("id,n\n", json!("s.csv"), "true", "s.csv:1: task `t`: the sheet has no rows"),
        ("id,n\na,x\n", json!("s.csv"), "true", "line 2 of s.csv: `x`"),
        ("id,n,reads\na,1,r\n", json!("s.csv"), "cat {raeds}", "did you mean `reads`?"),
        ("a,1\nb,2\n", json!("s.csv"), "true", "unknown placeholder `id`"),
        ("", json!("none.tsv"), "true", "none.tsv: cannot read it"),
        ("", json!({"id": "reads/*.fq", "n": [1]}), "true", "no file matches `reads/*.fq`"),
    ] {
        flow.write("s.csv", sheet);
        flow.tasks(json!([{"name": "t", "foreach": foreach, "command": command, "outputs": ["{id}.out"], "seconds": "{n}"}]));
        let stderr = flow.fail().1;
        assert!(stderr.contains(said), "{stderr}");
    }
}

#[test]
fn a_pattern_matches_sources_and_what_earlier_tasks_write_but_not_its_own_results() {
    let flow = Flow::new(json!([
        {"name": "make", "command": "echo c > in/c.txt", "outputs": ["in/c.txt"]},
        {"name": "copy", "foreach": {"file": "in/*.txt"}, "command": "cp {file} {outputs}", "outputs": ["in/{file.stem}.copy.txt"]},
        {"name": "all", "gather": {"file": "in/*.copy.txt"}, "command": "cat {inputs} > {outputs}", "inputs": ["{file}"], "outputs": ["in/all.txt"]},
    ]));
    ["a b", "b", ".hidden"].iter().for_each(|name| flow.write(&format!("in/{name}.txt"), name));
    let ids = ["make", "copy:file=in/a b.txt", "copy:file=in/b.txt", "copy:file=in/c.txt", "all"];
    assert_eq!(each(&flow.run()["tasks"], "id"), ids);
    assert_eq!(flow.read("in/all.txt"), "a bbc\n");
    flow.write("in/b.txt", "B");
    let states = ["up_to_date", "up_to_date", "finished", "up_to_date", "finished"];
    assert_eq!(each(&flow.run()["tasks"], "state"), states);
}

#[test]
fn a_sheet_that_a_task_writes_is_read_when_it_is_made_whenever_the_run_is_killed() {
    let flow = Flow::new(json!([]));
    let (gate, late) = (flow.gate(), flow.gate().replace("gate", "late"));
    flow.tasks(json!([
        {"name": "work", "foreach": "s.tsv", "command": format!("{}; {late}; echo {{id}} > {{outputs}}", flow.noting("{id}")), "outputs": ["data/{id}.out"]},
        {"name": "list", "command": format!("echo id > s.tsv; {}; {gate}; cat data/ids >> s.tsv", flow.noting("list")), "inputs": ["data"], "outputs": ["s.tsv"]},
        {"name": "split", "gather": "s.tsv", "command": "mkdir -p parts; cp {inputs} parts", "inputs": ["data/{id}.out"], "outputs": ["parts"]},
        {"name": "part", "foreach": {"f": "parts/*.out"}, "command": "cp {f} {outputs}", "outputs": ["last/{f.name}"]},
        {"name": "all", "command": "cat last/* > all", "inputs": ["last"], "outputs": ["all"]},
    ]));
    flow.write("data/ids", "a\nb\n");
    let (plan, said) = stderr(&flow, &["schedule", "w.json", "--json"]);
    assert_eq!(each(&plan["tasks"], "id"), ["list", "work", "split", "part", "all"]);
    assert!(said.contains("`s.tsv`, which is read when `list` has finished"), "{said}");
    let (dry, said) = stderr(&flow, &[RUN, &["--dry-run"]].concat());
    assert!(dry["steps"].as_array().unwrap().len() == 1 && said.contains("not shown"), "{said}");

    // It is killed while the sheet is half written, and again while the members are at work.
    let first = flow.start(&[]);
    flow.await_ran(1);
    drop(first);
    let second = flow.start(&[]);
    eventually("the run to resume", || flow.read("stderr").contains("resuming"));
    flow.open_gate();
    flow.await_ran(3);
    drop(second);
    flow.write("late", "");
    let record = flow.run();
    assert_eq!(each(&record["tasks"], "state"), ["finished"; 7]);
    assert_eq!((flow.ran().join(" "), flow.read("all")), ("a b list".into(), "a\nb\n".into()));
    assert_eq!(each(&flow.run()["tasks"], "state"), ["up_to_date"; 7]);

    // The sheet that is there is out of date, and cannot even be read.
    flow.write("data/ids", "c\na\nb\n");
    flow.write("s.tsv", "id\nx\nx\n");
    assert_eq!(task(&flow.run(), "work:id=a")["state"], "up_to_date");
    assert_eq!(
        (flow.ran().join(" "), flow.read("all")),
        ("a b c list list".into(), "a\nb\nc\n".into())
    );
}
