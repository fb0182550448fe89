//! Fault-tolerant MPI tasks on Open MPI 5, and the example `ftla`.

use std::process::Command;

use ecost_tests::{conda_prefix, have, root, succeed};
use serde_json::{Value, json};

use crate::harness::{Flow, RUN, Testbed, each, task};

const N: usize = 50;

/// ecost with Open MPI 5 first on its path.
fn ecost(flow: &Flow<'_>, args: &[&str]) -> Option<Command> {
    let mpi = conda_prefix("openmpi-5")?.join("bin");
    let mut command = flow.ecost(args);
    command.env("PATH", format!("{}:{}", mpi.display(), std::env::var("PATH").unwrap()));
    command.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
    command.envs([
        ("OMPI_CC", "gcc"),
        ("OMPI_MCA_btl", "self,sm,tcp"),
        ("OMPI_MCA_btl_tcp_if_include", "lo"),
    ]);
    // Looking for other networks would take most of the time.
    command.envs([("OMPI_MCA_osc", "^ucx"), ("OMPI_MCA_coll", "^ucc,hcoll")]);
    // The testbed's nodes have one set of cores, and names that only Slurm knows.
    command.env("PRTE_MCA_hwloc_default_binding_policy", "none");
    command.envs(flow.testbed.map(|_| ("PRTE_MCA_plm", "slurm")));
    Some(command)
}

/// The record and the messages of a run.
fn outcome(mut command: Command) -> (Value, String) {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    (serde_json::from_slice(&output.stdout).expect(&said), said)
}

fn tolerant(name: &str, script: &str) -> Value {
    json!({"name": name, "command": script, "mpi": true, "fault_tolerant": true, "cores": 4, "time_limit": "170 s"})
}

fn entry(matrix: usize, row: usize, column: usize) -> i64 {
    ((row * 31 + column * column * 7 + matrix * row * column) % 23) as i64 - 11
}

/// A product in which each rank notes its status. The rank `victim` is killed.
fn product(flow: &Flow<'_>, name: &str, victim: &str) -> Value {
    for matrix in [1, 2] {
        let entries = (0..N * N).map(|at| format!(" {}", entry(matrix, at / N, at % N)));
        flow.write(&format!("m{matrix}"), format!("{N}{}", String::from_iter(entries)));
    }
    flow.write("src/ftla.c", std::fs::read(root().join("examples/ftla/src/ftla.c")).unwrap());
    let note = flow.noting(&format!("{name}:$OMPI_COMM_WORLD_RANK:$s"));
    let mut task = tolerant(name, &format!("ftla m1 m2 {name} {victim}; s=$?; {note}; exit $s"));
    task["package"] = json!({"source": "src", "build": "mpicc -O1 ftla.c -o ftla"});
    task["outputs"] = json!([name]);
    task
}

fn assert_survived(flow: &Flow<'_>, (record, said): &(Value, String), name: &str, victim: u32) {
    let attempts = &task(record, name)["attempts"];
    assert_eq!(each(attempts, "verdict"), ["succeeded"], "{said}");
    assert_eq!(attempts[0]["lost_ranks"], json!([victim]));
    assert!(said.contains(&format!("task `{name}`: it finished without rank {victim}")), "{said}");
    let status = |rank| format!("{name}:{rank}:{}", if rank == victim { 137 } else { 0 });
    let noted = flow.ran().into_iter().filter(|word| word.starts_with(name));
    assert_eq!(Vec::from_iter(noted), [0, 1, 2, 3].map(status));
    let expected = |at| (0..N).map(|k| entry(1, at / N, k) * entry(2, k, at % N)).sum::<i64>();
    let text = flow.read(name);
    let found = text.split_whitespace().skip(1).map(|word| word.parse::<i64>().unwrap());
    assert!(found.eq((0..N * N).map(expected)), "{text}");
}

#[test]
fn the_example_checks_its_own_product() {
    let flow = Flow::new(json!([]));
    succeed(flow.program("cp").arg("-r").arg(root().join("examples/ftla/.")).arg("."));
    let run = ["run", "workflow.toml", "--resources", "resources.toml"];
    let Some(mut run) = ecost(&flow, &run) else { return };
    succeed(&mut run);
    assert_eq!(flow.read("work/checked"), "10000 of 10000 entries are right\n");
    assert!(flow.ok(&["status"]).contains("it finished without rank 0"));
}

#[test]
fn a_product_outlives_any_one_rank_and_teaches_the_history_nothing() {
    let flow = Flow::new(json!([]));
    let Some(run) = ecost(&flow, RUN) else { return };
    let both = "$((OMPI_COMM_WORLD_RANK % 2))";
    let products = [("last", "2"), ("sums", "3"), ("two", both)];
    flow.tasks(products.iter().map(|(name, victim)| product(&flow, name, victim)).collect());
    let ran = outcome(run);
    assert_survived(&flow, &ran, "last", 2);
    assert_survived(&flow, &ran, "sums", 3);
    assert!(
        ran.1.contains("after the loss of ranks 0, 1") && !flow.path("two").exists(),
        "{}",
        ran.1
    );
    let history = flow.json(&["history", "--json"]);
    let mut verdicts = each(&history["attempts"], "verdict");
    verdicts.sort_unstable();
    assert_eq!(verdicts, ["degraded", "degraded", "failed"]);
    flow.assert_no_strays();
}

#[test]
fn a_fault_of_the_program_or_the_death_of_all_ranks_is_a_failure() {
    let flow = Flow::new(json!([]));
    let Some(run) = ecost(&flow, RUN) else { return };
    // The other ranks never end by themselves.
    let one = |deed| format!("test $OMPI_COMM_WORLD_RANK = 1 && {deed}; {}", flow.gate());
    let cases = [
        ("all", "kill -9 $$".to_owned(), "all its ranks were killed"),
        ("exit", one("exit 3"), "rank 1 failed: exit status 3"),
        ("crash", one("kill -SEGV $$"), "rank 1 failed: killed by signal 11"),
    ];
    let tasks = cases.iter().map(|(name, script, _)| tolerant(name, script));
    flow.tasks(tasks.chain([tolerant("whole", "test $OMPI_MCA_async_mpi_finalize = 1")]).collect());
    let (record, said) = outcome(run);
    for (name, _, reason) in cases {
        assert_eq!(each(&task(&record, name)["attempts"], "verdict"), ["failed"], "{said}");
        assert!(task(&record, name)["reason"].as_str().unwrap().starts_with(reason), "{said}");
    }
    assert!(task(&record, "whole")["state"] == "finished" && !said.contains("without"), "{said}");
    flow.assert_no_strays();
}

#[test]
fn what_cannot_be_fault_tolerant_is_refused_before_anything_runs() {
    let flow = Flow::new(json!([]));
    let refusal = |key: &str, value: Value| {
        let mut task = tolerant("t", "true");
        task["package"] = json!({"source": "r.json", "build": "false"});
        (task["after"], task[key]) = (json!(["first"]), value);
        flow.tasks(json!([{"name": "first", "command": flow.noting("first")}, task]));
        flow.fail().1
    };
    assert!(refusal("mpi", json!(false)).contains("add `mpi = true`"));
    assert!(refusal("command", json!("mpirun -n 2 a")).contains("starts the ranks itself"));
    for flavour in ["mpirun.openmpi", "mpirun.mpich"].into_iter().filter(|name| have(name)) {
        flow.write(&format!("{flavour}/mpirun"), format!("#!/bin/sh\nexec {flavour} \"$@\""));
        succeed(flow.program("chmod").args(["-R", "+x", flavour]));
        let path = format!("{}:{}", flow.path(flavour).display(), std::env::var("PATH").unwrap());
        let said = refusal("env", json!({"PATH": path}));
        assert!(said.contains(&format!("{flavour}/mpirun` has no fault tolerance")), "{said}");
    }
    assert!(flow.ran().is_empty());
}

#[test]
fn on_slurm_a_lost_rank_costs_nothing_and_a_lost_node_another_attempt() {
    let Some(testbed) = Testbed::start() else { return };
    let flow = Flow::on(&testbed, &["slow"], json!([]));
    let Some(run) = ecost(&flow, RUN) else { return };
    let across = |mut task: Value| {
        (task["hosts"], task["cores"]) = (json!(2), json!(2));
        task
    };
    flow.tasks(json!([across(product(&flow, "first", "0"))]));
    assert_survived(&flow, &outcome(run), "first", 0);

    // Here mpirun ends all ranks, and exits with 0.
    let script = format!("test $ECOST_ATTEMPT = 2 && exit; {}; {}", flow.noting("x"), flow.gate());
    flow.tasks(json!([across(tolerant("node", &script))]));
    let (record, said) = std::thread::scope(|scope| {
        let run = ecost(&flow, RUN).unwrap();
        let running = scope.spawn(|| outcome(run));
        flow.await_ran(8);
        testbed.slurm("scontrol update nodename=n3 state=down reason=test");
        testbed.slurm("scontrol update nodename=n3 state=resume");
        running.join().unwrap()
    });
    assert_eq!(
        each(&task(&record, "node")["attempts"], "verdict"),
        ["lost", "succeeded"],
        "{said}"
    );
    // Without `--no-kill`, Slurm would have ended the job first.
    assert!(said.contains("mpirun ended the ranks"), "{said}");
    flow.assert_no_strays();
}
