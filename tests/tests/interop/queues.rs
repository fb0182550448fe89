use ecost_tests::Scratch;
use serde_json::{Value, json};

use crate::sample;

/// Jobs an hour apart, in which 4 cores wait 60 s and 32 cores wait 1800 s. Bounds add a tenth.
fn two_classes(jobs: usize) -> Scratch {
    let line = |job: usize| {
        let (cores, wait) = [(4, 60), (32, 1800)][job % 2];
        format!("{job} {} {wait} 9 {cores} -1 -1 {cores} 7200 -1 1 1 1 -1 1 -1 -1 -1\n", job * 3600)
    };
    let scratch = Scratch::default();
    scratch.write("log", (0..jobs).map(line).collect::<String>());
    scratch
}

#[test]
fn a_replay_lists_each_job_in_the_logs_order() {
    let scratch = two_classes(200);
    let report = scratch.json(&["queue", "log", "--replay", "--json"]);
    assert_eq!(report["jobs"][58], json!({"id": "58", "wait": 60.0, "bound": null}));
    assert_eq!(report["jobs"][199], json!({"id": "199", "wait": 1800.0, "bound": 1980.0}));
    let backwards: Vec<String> = scratch.read("log").lines().rev().map(Into::into).collect();
    scratch.write("log", backwards.join("\r\n"));
    let reversed = scratch.json(&["queue", "log", "--replay", "--json"]);
    let jobs = |report: &Value| report["jobs"].as_array().unwrap().clone();
    assert!(jobs(&report).iter().eq(jobs(&reversed).iter().rev()));
    assert!(scratch.ok(&["queue", "log", "--replay", "--later"]).contains("held for 100.0%"));
}

#[test]
fn a_job_gets_the_bound_of_its_class() {
    let scratch = two_classes(200);
    let report = scratch.json(&["queue", "log", "--cores", "3", "--time", "2h30m", "--json"]);
    assert_eq!(report["bounds"][0]["later"], 66.0);
    assert!(scratch.ok(&["queue", "log"]).contains("partition 1, 17-64 cores, 1h 00m to 4h 00m"));
    let unlike = scratch.command(&["queue", "log", "--cores", "4096"]).output().unwrap();
    assert!(String::from_utf8_lossy(&unlike.stderr).contains("too few jobs like this one"));
}

#[test]
fn a_reservation_submits_early_and_asks_for_the_idle_time() {
    let scratch = two_classes(200);
    let ask = |start| ["queue", "log", "--cores=32", "--time=2h", "--start-in", start, "--json"];
    assert_eq!(scratch.json(&ask("1d"))["sbatch"], json!(["--begin=now+84420", "--time=02:33:00"]));
    assert!(scratch.fails(&ask("10m")).contains("must be submitted 33m 00s ahead"));
}

#[test]
fn sacct_and_swf_give_the_same_waits() {
    for name in ["sacct.txt", "queue.swf"] {
        let report = sample(name).json(&["queue", name, "--replay", "--json"]);
        let waits: Vec<&Value> =
            report["jobs"].as_array().unwrap().iter().map(|j| &j["wait"]).collect();
        assert_eq!(json!(waits), json!([5.0, 120.0, 1800.0]));
    }
}

#[test]
fn what_gives_no_bound_says_why() {
    let scratch = two_classes(20);
    assert!(scratch.fails(&["queue", "log"]).contains("log: too little history"));
    assert!(scratch.fails(&["queue", "--history"]).contains("too little history"));
    assert!(scratch.fails(&["queue", "log", "--probability", "95"]).contains("from 0.5 to 0.999"));
    assert!(scratch.fails(&["queue", "log", "--partition", "gpu"]).contains("use one of: 1"));
    scratch.write("log", scratch.read("log").replace(" 60 ", " -1 ").replace(" 1800 ", " -1 "));
    assert!(
        scratch.fails(&["queue", "log", "--replay"]).contains("log: the log has no wait times")
    );
}
