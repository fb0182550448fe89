//! Resources that are to be had only in slots.

use serde_json::{Value, json};

use crate::harness::{Flow, Testbed, each, eventually, kill, task};

fn slotted(partition: &str, nodes: u32) -> Value {
    json!({"name": partition, "backend": "slurm", "partition": partition, "cores": 2,
        "slot": [{"nodes": nodes, "duration": "4 min"}]})
}

#[test]
fn slots_are_reserved_or_held_by_pilots_while_the_plan_needs_them() {
    let Some(testbed) = Testbed::start() else { return };
    for is_privileged in [true, false] {
        let flow = Flow::on(&testbed, &[], json!([]));
        let flow = if is_privileged { flow } else { flow.unprivileged() };
        let note = flow.noting("${SLURM_JOB_RESERVATION:-job$SLURM_JOB_ID}");
        flow.resources(json!([slotted("slow", 1), {"name": "local"}]));
        flow.tasks(json!([
            {"name": "t", "foreach": {"i": "1..3"}, "command": note, "resources": ["slow"], "seconds": 1},
            {"name": "last", "command": flow.gate(), "after": ["t"], "resources": ["local"], "seconds": 1},
        ]));
        let mut controller = flow.start(&[]);
        flow.await_ran(3);
        let ran = flow.ran();
        assert!(ran[0] == ran[2] && ran[0].starts_with("ecost-") == is_privileged, "{ran:?}");
        testbed.await_idle();
        assert!(controller.0.try_wait().unwrap().is_none(), "{}", flow.read("stderr"));
        flow.open_gate();
        assert_eq!(controller.code(), Some(0), "{}", flow.read("stderr"));

        a_task_in_a_slot_outlives_its_controller(&flow, &testbed);
    }
    one_slot_that_cannot_be_had_releases_the_other(&testbed);
    a_lost_pilot_is_replaced_if_nothing_else_will_do(&testbed);
}

fn a_task_in_a_slot_outlives_its_controller(flow: &Flow<'_>, testbed: &Testbed) {
    std::fs::remove_file(flow.path("gate")).unwrap();
    let command = format!("{}; {}", flow.noting("once"), flow.gate());
    flow.tasks(json!([{"name": "long", "command": command, "resources": ["slow"], "seconds": 1}]));
    let controller = flow.start(&[]);
    flow.await_ran(4);
    drop(controller);
    let leases = flow.path(".ecost/runs/w.json/leases");
    eventually("the guardian", || std::fs::read_dir(&leases).unwrap().count() == 0);
    assert_eq!(testbed.reservations(), [""; 0]);
    assert_eq!(testbed.slurm("squeue -h -o %T"), "RUNNING\n");
    flow.open_gate();
    testbed.await_idle();
    assert_eq!(each(&task(&flow.run(), "long")["attempts"], "verdict"), ["succeeded"]);
}

fn one_slot_that_cannot_be_had_releases_the_other(testbed: &Testbed) {
    let flow = Flow::on(testbed, &[], json!([]));
    let on = |name| json!({"name": name, "command": flow.noting(name), "resources": [name], "seconds": 1});
    flow.resources(json!([slotted("fast", 1), slotted("slow", 2)]));
    flow.tasks(json!([on("fast"), on("slow")]));
    let other = testbed.fill("slow", 1);
    let stderr = flow.fail().1;
    assert!(stderr.contains("reserved slot 0 of `fast`"), "{stderr}");
    assert!(
        stderr.contains("error") && stderr.contains("slot 0 of `slow` cannot be had"),
        "{stderr}"
    );
    assert_eq!((testbed.reservations(), flow.ran()), (Vec::new(), Vec::new()));
    testbed.slurm(&format!("scancel {other}"));
}

fn a_lost_pilot_is_replaced_if_nothing_else_will_do(testbed: &Testbed) {
    let flow = Flow::on(testbed, &[], json!([])).unprivileged();
    let command = format!("{}; {}", flow.noting("$SLURMD_NODENAME"), flow.gate());
    flow.resources(json!([slotted("slow", 1)]));
    flow.tasks(json!([{"name": "t", "command": command, "seconds": 1}]));
    let mut controller = flow.start(&[]);
    flow.await_ran(1);
    testbed.slurm(&format!("scontrol update state=down reason=test nodename={}", flow.ran()[0]));
    flow.await_ran(2);
    flow.open_gate();
    assert_eq!(controller.code(), Some(0), "{}", flow.read("stderr"));
    assert_eq!(flow.ran(), ["n2", "n3"]);
}

#[test]
fn a_task_that_is_lost_after_its_slot_has_closed_moves_to_one_that_opens_on_time() {
    let flow = Flow::new(json!([]));
    let slots = json!([{"nodes": 1, "duration": 3}, {"nodes": 1, "start": 6, "duration": "1 h"}]);
    flow.resources(json!([{"name": "site", "slot": slots}]));
    let command = format!(
        "echo $PPID > pid; {}; test $ECOST_ATTEMPT = 2 || {}",
        flow.noting("t"),
        flow.gate()
    );
    flow.tasks(json!([{"name": "t", "command": command, "seconds": 2}]));
    let mut controller = flow.start(&[]);
    flow.await_ran(1);
    let began = std::time::Instant::now();
    eventually("the slot to close", || began.elapsed().as_secs() >= 4);
    kill(flow.read("pid").trim().parse().unwrap(), libc::SIGKILL);
    assert_eq!(controller.code(), Some(0), "{}", flow.read("stderr"));
    let record = flow.status();
    let second = &task(&record, "t")["attempts"][1];
    assert_eq!(second["node_names"], json!(["site[1]"]), "{record}");
    assert!((second["not_before"].as_f64().unwrap() - 6.0).abs() < 0.01, "{record}");
}
