//! Runs on a real Slurm.

use ecost_tests::{Scratch, have, root, succeed};
use serde_json::{Value, json};

use crate::harness::{
    Flow, RUN, Testbed, check_awkward_text, check_cancellation, each, eventually, task,
};

#[test]
fn jobs_are_sized_grouped_chained_and_cancelled() {
    let Some(testbed) = Testbed::start() else { return };
    let flow = |names: &[&str]| Flow::on(&testbed, names, json!([]));
    a_request_beyond_the_partition_submits_nothing(&flow(&["fast"]), &testbed);
    sweeps_and_short_tasks_share_jobs(&flow(&["fast"]), &testbed);
    a_failed_parent_stops_its_queued_child(&flow(&["login"]));
    check_awkward_text(&flow(&["slow"]));
    check_cancellation(&flow(&["fast"]));
    one_job_is_submitted_from_a_model(&flow(&[]));
    if have("mpirun") {
        ranks_start_on_all_their_nodes(&flow(&["slow"]));
    }
    eventually("the queue to empty", || testbed.slurm("squeue -h").is_empty());
}

fn a_request_beyond_the_partition_submits_nothing(flow: &Flow<'_>, testbed: &Testbed) {
    for (key, value, said) in
        [("seconds", json!(3600), "needs 1h"), ("memory", json!("5G"), "of memory")]
    {
        flow.tasks(json!([{"name": "fine", "command": "true"}, {"name": "big", "command": "true", key: value}]));
        let stderr = flow.fail().1;
        assert!(stderr.contains("`big`") && stderr.contains(said), "{stderr}");
    }
    assert!(testbed.jobs().is_empty());
}

/// In a folder whose name is a Slurm pattern, behind an `sbatch` that prints a notice.
fn sweeps_and_short_tasks_share_jobs(flow: &Flow<'_>, testbed: &Testbed) {
    let workflow = json!({"task": [
        {"name": "long", "foreach": {"i": [1, 2, 3]}, "command": "echo $ECOST_SECONDS > long{i}", "outputs": ["long{i}"], "seconds": 40, "memory": "100M"},
        {"name": "short", "foreach": {"i": (0..20).collect::<Vec<_>>()}, "command": "echo $SLURM_JOB_ID > short{i}", "outputs": ["short{i}"], "seconds": 0.1},
        {"name": "last", "command": "cat short* | sort -u > all", "inputs": ["long1", "short0"], "after": ["short"], "outputs": ["all"]},
    ]});
    flow.write("a %j b/w.json", workflow.to_string());
    flow.write(
        "notice",
        "#!/bin/sh\necho 'Hours left:'; echo 2500; /usr/bin/sbatch \"$@\"; echo 'Down on 24 May'\n",
    );
    succeed(flow.program("install").args(["-D", "notice", "bin/sbatch"]));
    let path = format!("{}:{}", flow.path("bin").display(), std::env::var("PATH").unwrap());
    let mut run = flow.ecost(&["run", "a %j b/w.json", "--resources", "r.json"]);
    succeed(run.env("PATH", path).env("SQUEUE_PARTITION", "slow").env("SBATCH_PARTITION", "none"));
    assert_eq!(
        (flow.read("a %j b/all").lines().count(), flow.read("a %j b/long2")),
        (1, "120\n".into())
    );
    eventually("the jobs to leave the queue", || testbed.slurm("squeue -h").is_empty());
    assert_eq!(testbed.slurm("squeue -h -r -t all -o %T"), "COMPLETED\n".repeat(3 + 1 + 1));
    assert_eq!(
        testbed.slurm("squeue -h -t all -o '%F %l %m %j' | grep long | sort -u | cut -d' ' -f2,3"),
        "2:00 100M\n"
    );
}

fn a_failed_parent_stops_its_queued_child(flow: &Flow<'_>) {
    flow.tasks(json!([
        {"name": "good", "command": "echo x > g", "outputs": ["g"]},
        {"name": "bad", "command": "cp g a; echo why; exit 3", "inputs": ["g"], "outputs": ["a"]},
        {"name": "child", "command": flow.noting("child"), "inputs": ["a"]},
    ]));
    let (record, stderr) = flow.fail();
    assert_eq!(each(&record["tasks"], "state"), ["finished", "failed", "skipped"], "{stderr}");
    assert!(
        stderr.contains("| why") && flow.ran().is_empty() && flow.read("g") == "x\n",
        "{stderr}"
    );
}

/// Fits a model of a program that takes `n` seconds, from timings.
pub(crate) fn write_model(scratch: &Scratch) {
    let timings: String = (1..=6).map(|n| format!("{n},{n},{}\n", n * 1_000_000)).collect();
    scratch.write("t.csv", format!("n,seconds,peak_bytes\n{timings}"));
    scratch.ok(&["import", "t.csv", "-o", "p.json"]);
    scratch.ok(&["fit", "p.json", "-o", "m.json"]);
}

fn one_job_is_submitted_from_a_model(flow: &Flow<'_>) {
    write_model(flow);
    let submit = |at: &str| {
        flow.ecost(&["submit", "m.json", "--at", at, "--json", "--", "echo", "{n} $(x) %j"])
            .output()
            .unwrap()
    };
    assert!(
        String::from_utf8_lossy(&submit("n=4000").stderr).contains("the partition's limit is 5m")
    );
    let job: Value = serde_json::from_slice(&submit("n=5").stdout).unwrap();
    eventually("the job", || flow.json(&["history", "--json"])["attempts"][0]["job"] == job["job"]);
    assert_eq!(flow.read(&format!("slurm-{}.out", job["job"].as_str().unwrap())), "5 $(x) %j\n");
}

fn ranks_start_on_all_their_nodes(flow: &Flow<'_>) {
    let env = json!({"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "OMPI_MCA_oob_tcp_if_include": "lo", "OMPI_MCA_hwloc_base_binding_policy": "none"});
    let command = flow.noting("$SLURMD_NODENAME-of-$OMPI_COMM_WORLD_SIZE");
    flow.tasks(
        json!([{"name": "t", "command": command, "mpi": true, "hosts": 2, "cores": 1, "env": env}]),
    );
    flow.run();
    assert_eq!(flow.ran(), ["n2-of-2", "n3-of-2"]);
}

#[test]
fn a_dry_run_prints_scripts_even_for_a_size_that_is_not_known_yet() {
    let flow = Flow::new(json!([
        {"name": "count", "command": "echo n=5 > size", "outputs": ["size"], "seconds": 100},
        {"name": "use", "command": "echo {n}", "at_file": "size", "model": "m.json"},
    ]));
    write_model(&flow);
    flow.resources(json!([{"name": "c", "backend": "slurm", "partition": "p", "cores": 8}]));
    let dry = succeed(flow.ecost(&[RUN, &["--dry-run"]].concat()).env("PATH", root()));
    let dry: Value = serde_json::from_str(&dry).unwrap();
    let scripts = each(&dry["steps"], "script");
    assert!(
        scripts[0].contains("#SBATCH --time=4\n") && scripts[0].contains("#SBATCH --partition=p\n"),
        "{}",
        scripts[0]
    );
    assert!(
        scripts[1].contains("#SBATCH --dependency=afterok:JOB1\n")
            && scripts[1].contains("#SBATCH --mem="),
        "{}",
        scripts[1]
    );
    assert!(!flow.path(".ecost").exists());
}

#[test]
fn jobs_survive_a_memory_kill_a_node_set_down_a_move_and_a_restart_of_slurm() {
    let Some(testbed) = Testbed::start().filter(|_| have("python3")) else { return };
    let flow = Flow::on(&testbed, &["fast", "slow"], json!([]));
    let hog = "import os, time\nprint('granted', os.environ['ECOST_MEMORY_MB'], flush=True)\nx = b'x' * (150 << 20)\nwhile os.environ['ECOST_ATTEMPT'] == '1': time.sleep(0.1)";
    let gate = flow.gate();
    flow.tasks(json!([
        {"name": "hog", "command": ["python3", "-c", hog], "memory": "120M", "resources": ["fast"]},
        {"name": "victim", "command": format!("{}; {gate}; echo whole > v", flow.noting("$SLURMD_NODENAME")), "outputs": ["v"], "resources": ["slow"]},
        {"name": "steady", "command": format!("{}; {gate}; echo whole > s", flow.noting("steady")), "outputs": ["s"], "resources": ["fast"]},
        {"name": "moved", "command": "echo $SLURM_JOB_PARTITION > m", "inputs": ["s"], "outputs": ["m"], "resources": ["fast"]},
    ]));
    let mut controller = flow.start(&[]);
    flow.await_ran(2);
    eventually("the child to be queued", || {
        testbed.jobs().iter().any(|name| name.starts_with("moved"))
    });
    testbed.slurm(
        "scontrol update partition=slow jobid=$(squeue -h -o '%i %j' | grep moved | cut -d' ' -f1)",
    );
    testbed.slurm(&format!("scontrol update state=down reason=test nodename={}", flow.ran()[0]));
    flow.await_ran(3);
    testbed.slurm("scontrol shutdown slurmctld");
    eventually("slurmctld to stop", || !testbed.path("run/slurmctld.pid").exists());
    flow.open_gate();
    eventually("the jobs to end meanwhile", || flow.path("s").exists());
    testbed.slurm("slurmctld");
    assert_eq!(controller.code(), Some(0), "{}", flow.read("stderr"));
    let record = flow.status();
    assert_eq!(
        (flow.ran(), flow.read("m")),
        (["n2", "n3", "steady"].map(String::from).into(), "slow\n".into())
    );
    assert_eq!(each(&task(&record, "victim")["attempts"], "verdict"), ["lost", "succeeded"]);
    assert_eq!(each(&task(&record, "hog")["attempts"], "verdict"), ["out_of_memory", "succeeded"]);
    assert!(flow.ok(&["logs", "hog", "--all"]).contains("granted 120"));
    flow.assert_no_strays();
}
