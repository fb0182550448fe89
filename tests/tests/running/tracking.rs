//! Slurm's faults that the testbed cannot show, with scripts in place of its commands.

use std::time::{Duration, Instant};

use ecost_tests::succeed;
use serde_json::{Value, json};

use crate::harness::{Flow, RUN, each};

/// Runs one task with these scripts as `sbatch` and `squeue`. Gives the record and the calls.
fn run(sbatch: &str, squeue: &str, config: &str) -> (Value, Vec<(f64, String)>) {
    let flow = Flow::new(json!([{"name": "t", "command": "true"}]));
    flow.resources(json!([{"name": "c", "backend": "slurm", "cores": 1}]));
    let scontrol = format!("echo '{config}'");
    let sbatch = format!("for script; do :; done; {sbatch}");
    for (name, body) in [
        ("sinfo", "echo 'p*|n|5:00|8|4096|'"),
        ("scontrol", scontrol.as_str()),
        ("sbatch", sbatch.as_str()),
        ("squeue", squeue),
        ("sacct", "exit 1"),
        ("scancel", ""),
    ] {
        let here = flow.path("").display().to_string();
        flow.write(
            name,
            format!("#!/bin/sh\ncd {here}; echo $(date +%s.%N) {name} >> calls\n{body}\n"),
        );
        succeed(flow.program("install").args(["-D", name, &format!("bin/{name}")]));
    }
    let path = format!("{}:{}", flow.path("bin").display(), std::env::var("PATH").unwrap());
    let output = flow.ecost(RUN).env("PATH", path).output().unwrap();
    let call =
        |line: &str| line.split_once(' ').map(|(at, name)| (at.parse().unwrap(), name.into()));
    let calls: Vec<(f64, String)> = flow.read("calls").lines().filter_map(call).collect();
    let listings: Vec<f64> =
        calls.iter().filter(|call| call.1 == "squeue").map(|call| call.0).collect();
    assert!(listings.windows(2).all(|pair| pair[1] - pair[0] >= 10.0), "{calls:?}");
    (serde_json::from_slice(&output.stdout).unwrap(), calls)
}

fn count(calls: &[(f64, String)], name: &str) -> usize {
    calls.iter().filter(|call| call.1 == name).count()
}

/// An `sbatch` whose job starts after so many seconds.
fn starting_after(seconds: u32) -> String {
    format!(
        "(sleep {seconds}; SLURM_JOB_ID=7 sh $script; touch ended) </dev/null >out 2>&1 & echo 7"
    )
}

#[test]
fn tracking_is_bounded_patient_and_sparing() {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (record, calls) = run("echo 7", "", "");
            assert_eq!(each(&record["tasks"][0]["attempts"], "verdict"), ["lost"; 4]);
            assert_eq!(count(&calls, "sbatch"), 4);
        });
        scope.spawn(|| {
            let (record, calls) = run("echo 7", "echo '7|PENDING|PartitionTimeLimit|t'", "");
            assert_eq!(
                record["tasks"][0]["reason"],
                "Slurm will never start it: PartitionTimeLimit"
            );
            assert!(count(&calls, "squeue") >= 3 && count(&calls, "scancel") == 1, "{calls:?}");
        });
        scope.spawn(|| {
            let squeue =
                "test -e ended && echo '7|COMPLETED|None|t' || echo '7|PENDING|InvalidAccount|t'";
            let (record, calls) = run(&starting_after(15), squeue, "");
            assert_eq!((record["state"].as_str(), count(&calls, "sbatch")), (Some("finished"), 1));
        });
        // The queue never says that it has ended; its record does.
        let since = Instant::now();
        let (record, _) =
            run(&starting_after(3), "echo '7|RUNNING|None|t'", "TaskPlugin = task/none");
        assert!(record["state"] == "finished" && since.elapsed() < Duration::from_secs(60));
    });
}
