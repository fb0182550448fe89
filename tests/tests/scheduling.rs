//! `ecost schedule` as a user runs it.

use ecost_tests::{Scratch, root};
use serde_json::{Value, json};

/// A scratch folder with the two files of an example.
fn example(name: &str) -> Scratch {
    let scratch = Scratch::default();
    for file in ["workflow.toml", "resources.toml"] {
        scratch.write(file, std::fs::read(root().join("examples").join(name).join(file)).unwrap());
    }
    scratch
}

fn schedule<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&["schedule", "workflow.toml", "--resources", "resources.toml", "--effort", "0.02"], flags]
        .concat()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn orb5_costs_what_the_iss_report_prints() {
    let scratch = example("orb5");
    let found = scratch.json(&schedule(&["--policy", "cost", "--explain", "orb5", "--json"]));
    let alternatives = found["alternatives"].as_array().unwrap().iter();
    let rows: Vec<_> =
        alternatives.map(|a| json!([a["resource"], a["hosts"], a["cost"]["total"]])).collect();
    assert_eq!(rows, [json!(["Mizar", 32, 3720.0]), json!(["Pleiades", 64, 3968.0])]);
    assert_eq!(found["placement"]["resource"], "Mizar");
    assert!(scratch.ok(&schedule(&[])).contains("3720.00 (1920.00 computing, 1800.00 waiting)"));
}

#[test]
fn a_plan_is_the_same_each_time_and_is_saved_as_printed() {
    let scratch = example("refinement");
    let printed = scratch.ok(&schedule(&["--json", "-o", "plan.json"]));
    assert_eq!(scratch.read("plan.json"), printed);
    let on_one_thread =
        scratch.command(&schedule(&["--json"])).env("RAYON_NUM_THREADS", "1").output();
    assert_eq!(on_one_thread.unwrap().stdout, printed.as_bytes());
    let plan: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!((&plan["policy"], plan["tasks"].as_array().unwrap().len()), (&json!("best"), 51));
    assert!(scratch.fails(&schedule(&["-o", "workflow.toml"])).contains("would replace the input"));
}

#[test]
fn policies_are_compared_and_limits_are_met() {
    let scratch = example("refinement");
    let plans = scratch.json(&schedule(&["--compare", "--json"]))["plans"].clone();
    let policies: Vec<_> = plans.as_array().unwrap().iter().map(|plan| &plan["policy"]).collect();
    assert_eq!(policies[..4], ["best", "heft", "grads", "min-min"]);
    let relaxed = scratch.json(&schedule(&["--deadline", "6h", "--json"]));
    assert!(number(&relaxed["makespan"]) <= 21_600.0);
    assert!(number(&relaxed["cost"]["total"]) < number(&plans[0]["cost"]["total"]) / 2.0);
    let safe = scratch.json(&schedule(&["--reliability", "99%", "--json"]));
    assert!(number(&plans[0]["reliability"]) < 0.99 && number(&safe["reliability"]) >= 0.99);
    assert!(scratch.ok(&schedule(&["--pareto"])).lines().count() > 4);
    assert!(scratch.ok(&schedule(&["--smallest-grid"])).contains("BagOf(node)["));
    assert!(scratch.fails(&schedule(&["--deadline", "1m"])).contains("none can take less than"));
    assert!(scratch.fails(&schedule(&["--policy", "hefty"])).contains("did you mean `heft`"));
}

#[test]
fn a_large_workflow_names_the_policies_that_it_skips() {
    let scratch = Scratch::default();
    scratch.write(
        "workflow.toml",
        "task = [{name = 't', foreach = {i = '1..3000'}, seconds = '{i}'}]",
    );
    scratch.write("resources.toml", "resource = [{name = 'a', nodes = 97}]");
    let plan = scratch.json(&schedule(&["--json"]));
    assert_eq!(plan["skipped"], json!(["min-min", "max-min", "sufferage", "search"]));
}

#[test]
fn a_workflow_saved_on_windows_plans_on_this_machine() {
    let scratch = Scratch::default();
    scratch.write(
        "w.toml",
        "\u{feff}[[task]]\r\nname = \"a\"\r\nseconds = \"2h30m\"\r\nsoftware = [\"sh\"]\r\n\r\n",
    );
    let plan = scratch.json(&["schedule", "w.toml", "--json"]);
    assert_eq!(
        (&plan["makespan"], &plan["tasks"][0]["resource"]),
        (&json!(9000.0), &json!("local"))
    );
    scratch.write("w.toml", "\n[[task]]\nname = 'a'\nmemory = '900 PiB'");
    assert!(
        scratch
            .fails(&["schedule", "w.toml"])
            .contains("w.toml:2: task `a`: it fits on no resource")
    );
}

#[test]
fn several_workflows_share_the_resources() {
    let scratch = Scratch::default();
    scratch.write("workflow.toml", "task = [{name = 't', seconds = 10}]");
    scratch.write("urgent.toml", "deadline = 5\ntask = [{name = 't', seconds = 4}]");
    scratch.write("resources.toml", "resource = [{name = 'a'}]");
    let plan = scratch.json(&schedule(&["urgent.toml", "--policy", "titan", "--json"]));
    assert_eq!([&plan["tasks"][0]["id"], &plan["tasks"][1]["id"]], ["urgent/t", "workflow/t"]);
    assert_eq!(plan["groups"][1]["late"], 0.0);
}

#[test]
fn a_queue_log_puts_its_bound_into_the_plan() {
    let scratch = Scratch::default();
    let job = |i| format!("{i} {} 600 60 1 -1 -1 1 100 -1 1 1 1 1 1 1 -1 -1\n", i * 1000);
    scratch.write("queue.swf", (1..400).map(job).collect::<String>());
    scratch.write("workflow.toml", "task = [{name = 't', seconds = 10}]");
    scratch.write("resources.toml", "resource = [{name = 'a', queue_log = 'queue.swf'}]");
    let task = scratch.json(&schedule(&["--json"]))["tasks"][0].clone();
    // Every job waited 600 s, and a bound has a standing margin of a tenth.
    assert_eq!([&task["wait"], &task["start"], &task["end"]], [660.0, 660.0, 670.0]);
}

#[test]
fn a_model_sets_the_time_for_each_width_and_input_size() {
    let scratch = Scratch::default();
    let row = |n: u32, p: u32| format!("{n},{p},{}\n", f64::from(n) / f64::from(p));
    let rows =
        [100, 200, 400, 800, 1600].into_iter().flat_map(|n| [1, 2, 4, 8, 16].map(|p| row(n, p)));
    scratch.write("times.csv", format!("n,p,seconds\n{}", rows.collect::<String>()));
    scratch.ok(&["fit", "times.csv", "-o", "model.json"]);
    let task = "name = 't'\nmodel = 'model.json'\nat_size = {n = 'in'}\nhosts = '1..8'\nhosts_parameter = 'p'";
    scratch.write("workflow.toml", format!("[[task]]\n{task}"));
    scratch.write("resources.toml", "resource = [{name = 'a', nodes = 4}]");
    let unmade = scratch.json(&schedule(&["--json"]));
    assert!(unmade["warnings"].to_string().contains("not yet made; the plan assumes n=1600"));
    scratch.write("in", [0; 1000]);
    let plan = scratch.json(&schedule(&["--json"]));
    assert_eq!(plan["tasks"][0]["hosts"], json!([0, 1, 2, 3]));
    assert!((number(&plan["makespan"]) / 250.0 - 1.0).abs() < 0.02, "{plan}");
}

#[test]
fn a_size_is_counted_as_its_model_counts_it_or_taken_from_the_task_that_writes_the_file() {
    let scratch = Scratch::default();
    scratch.write("resources.toml", "resource = [{name = 'a'}]");
    scratch.write("folder/deep/lines", "line\n".repeat(2000));
    ecost_tests::succeed(scratch.program("sh").args(["-c", "gzip < folder/deep/lines > in.gz"]));
    let packed = scratch.path("in.gz").metadata().unwrap().len() as f64;
    for (parameter, file, bytes) in [
        ("input", "in.gz", 1e4),
        ("n", "in.gz", packed),
        ("n", "folder", 1e4),
        ("n", "unmade", 5e4),
    ] {
        let rows: String = [10, 100, 1000, 5000, 9000].map(|n| format!("{n},{n}\n")).concat();
        scratch.write("times.csv", format!("{parameter},seconds\n{rows}"));
        scratch.ok(&["fit", "times.csv", "-o", "model.json"]);
        let writer = "name = 'w'\noutputs = ['unmade']\noutput_size = '50 kB'";
        let reader =
            format!("name = 'r'\nmodel = 'model.json'\nat_size = {{{parameter} = '{file}'}}");
        scratch.write("workflow.toml", format!("[[task]]\n{reader}\n[[task]]\n{writer}"));
        let plan = scratch.json(&schedule(&["--json"]));
        let reader =
            plan["tasks"].as_array().unwrap().iter().find(|task| task["id"] == "r").unwrap();
        let seconds = number(&reader["end"]) - number(&reader["start"]);
        assert!((seconds / bytes - 1.0).abs() < 0.02, "{parameter} of {file}: {seconds}");
    }
}
