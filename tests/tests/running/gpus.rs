//! GPUs, scratch space and tasks' own batch flags. No test has a real GPU.

use std::process::Command;

use ecost_tests::succeed;
use serde_json::{Value, json};

use crate::harness::{Flow, RUN, Testbed, eventually};

/// ecost on a machine whose `nvidia-smi` lists three GPUs.
fn with_three(flow: &Flow<'_>, args: &[&str]) -> Command {
    flow.write("smi", "#!/bin/sh\nfor n in 0 1 2; do echo \"GPU $n: Fake (UUID: GPU-$n)\"; done\n");
    succeed(flow.program("install").args(["-D", "smi", "bin/nvidia-smi"]));
    let path = format!("{}:{}", flow.path("bin").display(), std::env::var("PATH").unwrap());
    let mut command = flow.ecost(args);
    command.env("PATH", path).env_remove("CUDA_VISIBLE_DEVICES");
    command
}

/// Runs four tasks of one GPU, each of which fails if another holds its device, and waits until two
/// have begun. Gives the devices that were used.
fn devices_used(flow: &Flow<'_>, run: &mut Command) -> Vec<String> {
    let (held, ran) = (flow.path("held$CUDA_VISIBLE_DEVICES"), flow.path("ran"));
    let (held, note) = (held.display(), flow.noting("$CUDA_VISIBLE_DEVICES"));
    let both = format!("until test $(wc -l < {}) -ge 2; do sleep 0.05; done", ran.display());
    let command = format!("set -e; mkdir {held}; {note}; {both}; rmdir {held}");
    flow.tasks(json!([{"name": "t", "foreach": {"i": "1..4"}, "command": command, "gpus": 1, "time_limit": 120}]));
    succeed(run);
    let mut used = flow.ran();
    assert_eq!(used.len(), 4);
    used.dedup();
    used
}

#[test]
fn local_tasks_get_distinct_devices_among_those_given() {
    let flow = Flow::new(json!([]));
    let discover = ["resources", "discover", "--no-calibrate", "--json"];
    let found: Value = serde_json::from_str(&succeed(&mut with_three(&flow, &discover))).unwrap();
    assert!(found["resource"][0]["gpus"] == 3 && found["resource"][0]["disk"].as_u64() > Some(0));
    flow.resources(json!([{"name": "local", "cores": 4, "gpus": 3}]));
    assert_eq!(
        devices_used(&flow, flow.ecost(RUN).env("CUDA_VISIBLE_DEVICES", "5,GPU-a")),
        ["5", "GPU-a"]
    );

    flow.tasks(
        json!([{"name": "t", "command": "true", "gpus": 3, "seconds": 90, "memory": "10 MiB"}]),
    );
    let dry = succeed(&mut with_three(&flow, &["run", "w.json", "--dry-run"]));
    assert!(dry.contains("# time 90.0 s, memory 10.0 MiB, GPUs 3\n"), "{dry}");
    flow.resources(json!([{"name": "local", "cores": 4}]));
    let stderr = flow.fail().1;
    assert!(stderr.contains("local: needs 3 GPUs, but a node has `gpus` = 0"), "{stderr}");
}

#[test]
fn slurm_and_ssh_hosts_offer_them() {
    let Some(testbed) = Testbed::with_gpus() else { return };
    let flow = Flow::on(&testbed, &["a"], json!([]));
    let mut host: Value = serde_json::from_str(&flow.read("r.json")).unwrap();
    host["resource"][0]["gpus"] = json!(2);
    flow.write("r.json", host.to_string());
    assert_eq!(devices_used(&flow, &mut flow.ecost(RUN)), ["0", "1"]);

    let discover = ["resources", "discover", "--slurm", "--no-calibrate", "--json"];
    let found: Value = serde_json::from_str(&succeed(&mut flow.ecost(&discover))).unwrap();
    let offered = |at: usize| json!([found["resource"][at]["gpus"], found["resource"][at]["disk"]]);
    assert_eq!([offered(0), offered(1)], [json!([null, null]), json!([2, 1000 << 20])]);
    flow.resources(found["resource"].clone());
    flow.write("s.tsv", "id\tgpus\tnote\none\t1\ta b\ntwo\t2\t$(c)\n");
    flow.tasks(json!([
        {"name": "t", "foreach": "s.tsv", "command": "true", "gpus": "{gpus}", "disk": "100 MiB", "sbatch_args": ["--comment={note}"]},
        {"name": "uncounted", "command": "true", "disk": "100 MiB", "resources": ["fast"]},
    ]));
    flow.run();
    eventually("the queue to empty", || testbed.slurm("squeue -h").is_empty());
    let jobs =
        testbed.slurm("squeue -h -t all -p slow -o '%b %d %k' | sed 's/^[^ ]*gpu:/gpu:/' | sort");
    assert_eq!(jobs, "gpu:1 100M a b\ngpu:2 100M $(c)\n");
    flow.tasks(json!([{"name": "t", "command": "true", "sbatch_args": ["-a", "1-9"]}]));
    assert!(flow.fail().1.contains("has --array"));
}
