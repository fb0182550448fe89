//! Tasks that start together, and what is reserved for them.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::Duration;

use ecost_tests::{have, root, succeed};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::harness::{Flow, RUN, Started, Testbed, each, eventually, kill, task, within};

fn member(name: &str, resource: &str, command: &str) -> Value {
    json!({"name": name, "together": "g", "command": command, "resources": [resource], "seconds": 1})
}

fn verdicts<'r>(record: &'r Value, id: &str) -> Vec<&'r str> {
    each(&task(record, id)["attempts"], "verdict")
}

/// Gives the flow the example's two halves, on these resources.
fn couple(flow: &Flow<'_>, resources: [&str; 2], port: u16) {
    flow.write("model.py", std::fs::read(root().join("examples/coupled/model.py")).unwrap());
    let half = |name: &str, resource: &str, temperature: u32, cores: u32| {
        let note =
            flow.noting(&format!("{name}:$SLURM_JOB_PARTITION:${{SLURM_JOB_RESERVATION%%-*}}"));
        let command = format!("{note}; python3 model.py {temperature} {port} {name}");
        json!({"name": name, "together": "g", "command": command, "resources": [resource],
            "inputs": ["model.py"], "outputs": [name], "cores": cores, "seconds": 1})
    };
    flow.tasks(json!([half("ocean", resources[0], 20, 2), half("air", resources[1], 0, 3)]));
}

fn assert_coupled(flow: &Flow<'_>) {
    let record = flow.status();
    let start = |id| task(&record, id)["attempts"][0]["start"].as_f64().unwrap();
    let apart = (start("ocean") - start("air")).abs();
    println!("the two began {apart:.3} s apart");
    assert!(apart < 2.0, "{record}");
    assert_eq!([flow.read("ocean"), flow.read("air")], ["16.01\n", "3.99\n"]);
    assert_eq!([verdicts(&record, "ocean"), verdicts(&record, "air")], [["succeeded"]; 2]);
}

/// Waits until a member is at the barrier.
fn await_arrival(flow: &Flow<'_>, id: &str) {
    eventually("a member to arrive", || {
        let status = flow.ecost(&["status", "--json"]).output().unwrap().stdout;
        serde_json::from_slice::<Value>(&status).is_ok_and(|record| {
            let reason = &task(&record, id)["attempts"][0]["pending_reason"];
            reason.as_str().is_some_and(|reason| reason.contains("waits for the rest of `g`"))
        })
    });
}

#[test]
fn a_gang_is_retried_fails_and_is_up_to_date_as_a_whole() {
    let flow = Flow::new(json!([]));
    let define = |second: &str, retries: u32| {
        let (note, gate) = (flow.noting("a"), flow.gate());
        let first = format!("{note}; touch began; {gate}; echo \"$ECOST_PEERS\" > a");
        let second = format!("until rm began; do sleep 0.02; done; {}; {second}", flow.noting("b"));
        let [mut a, mut b] = [member("a", "local", &first), member("b", "local", &second)];
        (a["outputs"], b["retries"]) = (json!(["a"]), retries.into());
        flow.tasks(json!([a, b, {"name": "next", "command": "true", "inputs": ["a"]}]));
    };
    define("false", 0);
    let record = flow.fail().0;
    assert_eq!(each(&record["tasks"], "state"), ["skipped", "failed", "skipped"]);
    assert_eq!(verdicts(&record, "a"), ["cancelled"]);

    define("test $ECOST_ATTEMPT = 2 && touch gate", 1);
    let record = flow.run();
    assert_eq!(verdicts(&record, "a"), ["cancelled", "succeeded"]);
    assert_eq!(verdicts(&record, "b"), ["failed", "succeeded"]);
    let peers: Value = serde_json::from_str(&flow.read("a")).unwrap();
    assert_eq!(peers["b"], task(&record, "b")["attempts"][1]["host"]);

    flow.run();
    assert_eq!(flow.ran().len(), 6);
    // The first succeeds, and counts for nothing without the second.
    define("until test -s a; do sleep 0.02; done; false", 0);
    assert_eq!(each(&flow.fail().0["tasks"], "state"), ["skipped", "failed", "skipped"]);
    assert!(!flow.path("a").exists());
    flow.assert_no_strays();
}

/// The writer goes on only when the reader has its first line.
fn check_stream_between_members(flow: &Flow<'_>, [here, there]: [&str; 2]) {
    let (gate, note) = (flow.path("gate"), flow.noting("read"));
    let mut reader = member(
        "b",
        there,
        &format!("{note}; {{ read -r x; touch {}; cat; }} < a > b", gate.display()),
    );
    let mut writer = member("a", here, &format!("{{ echo 1; {}; echo 2; }} > a", flow.gate()));
    (writer["outputs"], reader["streams"], reader["outputs"]) =
        (json!(["a"]), json!(["a"]), json!(["b"]));
    flow.tasks(json!([reader, writer]));
    flow.run();
    assert_eq!(each(&flow.run()["tasks"], "state"), ["up_to_date"; 2]);
    assert_eq!((flow.read("b"), flow.ran().len()), ("2\n".into(), 1));
}

#[test]
fn a_member_reads_the_stream_of_another() {
    check_stream_between_members(&Flow::new(json!([])), ["local"; 2]);
}

#[test]
fn a_gang_that_has_begun_outlives_its_controller() {
    let flow = Flow::new(json!([]));
    let command = |name| format!("{}; {}", flow.noting(name), flow.gate());
    flow.tasks(json!([member("a", "local", &command("a")), member("b", "local", &command("b"))]));
    let controller = flow.start(&[]);
    flow.await_ran(2);
    drop(controller);
    flow.open_gate();
    flow.assert_no_strays();
    assert_eq!(each(&flow.run()["tasks"], "state"), ["finished"; 2]);
    assert_eq!(flow.ran(), ["a", "b"]);
}

#[test]
fn two_partitions_start_together_in_reservations_behind_other_jobs() {
    let Some(testbed) = Testbed::start().filter(|_| have("python3")) else { return };
    let flow = Flow::on(&testbed, &["fast", "slow"], json!([]));
    couple(&flow, ["fast", "slow"], 19812);
    let others = [testbed.fill("fast", 1), testbed.fill("slow", 2)];
    let mut controller = flow.start(&[]);
    eventually("the booking", || {
        flow.read("stderr").contains("reserved cores for `g`, to start in")
    });
    let booked = testbed.reservations();
    for wanted in [["PartitionName=fast ", "TRES=cpu=2 "], ["PartitionName=slow ", "TRES=cpu=3 "]] {
        let is_it = |line: &String| {
            wanted.iter().chain(&["Users=root ", "State=INACTIVE"]).all(|it| line.contains(it))
        };
        assert!(booked.iter().any(is_it), "{booked:?}");
    }
    // The jobs ahead end long before their limit, and the gang does not wait for that.
    for job in others {
        assert_eq!(testbed.slurm(&format!("squeue -h -j {job} -o %T; scancel {job}")), "RUNNING\n");
    }
    assert_eq!(controller.code(), Some(0), "{}", flow.read("stderr"));
    assert_coupled(&flow);
    assert_eq!(flow.ran(), ["air:slow:ecost", "ocean:fast:ecost"]);
    assert_eq!(testbed.reservations(), [""; 0]);

    a_refusal_at_one_site_releases_the_other(&testbed);
    a_request_that_lands_after_a_kill_is_released(&testbed);
    a_sweep_that_is_killed_is_finished(&testbed);
    a_gang_that_can_never_fit_is_refused(&testbed);
    hosts_with_no_files_in_common_start_together(&testbed);
    check_stream_between_members(&Flow::on(&testbed, &["a", "fast"], json!([])), ["fast", "a"]);
}

fn a_refusal_at_one_site_releases_the_other(testbed: &Testbed) {
    let flow = Flow::on(testbed, &["fast", "slow"], json!([]));
    let mut refused = member("b", "slow", &flow.noting("b"));
    refused["sbatch_args"] = json!(["--constraint=absent"]);
    flow.tasks(json!([member("a", "fast", &flow.noting("a")), refused]));
    let (record, stderr) = flow.fail();
    assert!(stderr.contains("reserved cores") && stderr.contains("Slurm refused it"), "{stderr}");
    assert_eq!(each(&record["tasks"], "state"), ["skipped", "failed"]);
    assert_eq!((testbed.reservations(), flow.ran()), (Vec::new(), Vec::new()));
    testbed.await_idle();
}

/// Starts a run in which `script` stands for `scontrol`.
fn start_with_scontrol(flow: &Flow<'_>, script: &str) -> Started {
    flow.write("bin/scontrol", format!("#!/bin/sh\n{script}\n"));
    succeed(flow.program("chmod").args(["+x", "bin/scontrol"]));
    let path = format!("{}:{}", flow.path("bin").display(), std::env::var("PATH").unwrap());
    Started(flow.ecost(RUN).env("PATH", path).stderr(Stdio::null()).spawn().unwrap())
}

fn a_sweep_that_is_killed_is_finished(testbed: &Testbed) {
    let flow = Flow::on(testbed, &["fast", "slow"], json!([]));
    flow.tasks(json!([member("a", "fast", "true"), member("b", "slow", "true")]));
    let (other, first) = (testbed.fill("slow", 2), flow.start(&[]));
    eventually("the booking", || flow.read("stderr").contains("reserved cores"));
    first.signal(libc::SIGSTOP);
    first.children().into_iter().for_each(|pid| kill(pid, libc::SIGKILL));
    drop(first);
    let pause = format!("{}; {}", flow.noting("deleting"), flow.gate());
    let script = format!(r#"test $1 != delete || {{ {pause}; }}; PATH=${{PATH#*:}} scontrol "$@""#);
    let second = start_with_scontrol(&flow, &script);
    flow.await_ran(1);
    assert!(testbed.reservations().len() >= 2);
    drop(second);
    flow.open_gate();
    testbed.slurm(&format!("scancel {other}"));
    testbed.await_idle();
}

fn a_request_that_lands_after_a_kill_is_released(testbed: &Testbed) {
    let flow = Flow::on(testbed, &["fast", "slow"], json!([]));
    flow.tasks(json!([member("a", "fast", "true"), member("b", "slow", "true")]));
    let (asked, gate, real) = (flow.noting("$1"), flow.gate(), r#"PATH=${PATH#*:} scontrol "$@""#);
    let slow = format!("{asked}; {gate}; {real} >/dev/null && {}", flow.noting("made"));
    let delete = format!("{real} || {{ {}; false; }}", flow.noting("missed"));
    let script = format!("case $1 in create) {slow};; delete) {delete};; *) {real};; esac");
    let controller = start_with_scontrol(&flow, &script);
    let has = |word: &str| flow.ran().iter().any(|noted| noted == word);
    eventually("the request", || has("create"));
    drop(controller);
    eventually("a release that finds nothing", || has("missed"));
    flow.open_gate();
    eventually("the request to land", || has("made"));
    testbed.await_idle();
}

fn a_gang_that_can_never_fit_is_refused(testbed: &Testbed) {
    let flow = Flow::on(testbed, &[], json!([]));
    flow.resources(json!([{"name": "c", "backend": "slurm", "cores": 8, "nodes": 2}]));
    flow.tasks(json!([{"name": "t", "foreach": {"i": "1..2"}, "together": "g", "command": "true", "cores": 5}]));
    let stderr = flow.fail().1;
    assert!(stderr.contains("`g` need more cores at once"), "{stderr}");
}

fn hosts_with_no_files_in_common_start_together(testbed: &Testbed) {
    let flow = Flow::on(testbed, &["a", "login"], json!([]));
    couple(&flow, ["a", "login"], 19812);
    flow.run();
    assert_coupled(&flow);
    assert_eq!(testbed.reservations(), [""; 0]);
}

#[test]
fn two_partitions_start_together_for_a_user_who_may_not_reserve() {
    let Some(testbed) = Testbed::start().filter(|_| have("python3")) else { return };
    let flow = Flow::on(&testbed, &["fast", "slow"], json!([])).unprivileged();
    couple(&flow, ["fast", "slow"], 19813);
    let others = [testbed.fill("fast", 1), testbed.fill("slow", 2)];
    let mut controller = flow.start(&[]);
    eventually("both to be queued", || testbed.jobs().len() == 4);
    testbed.slurm(&format!("scancel {}", others[0]));
    await_arrival(&flow, "ocean");
    let arrived = std::time::Instant::now();
    eventually("the wait to outlast the work", || arrived.elapsed().as_secs() >= 3);
    assert_eq!((flow.ran(), testbed.reservations()), (Vec::new(), Vec::new()));
    testbed.slurm(&format!("scancel {}", others[1]));
    assert_eq!(controller.code(), Some(0), "{}", flow.read("stderr"));
    assert_coupled(&flow);
    assert_eq!(flow.ran(), ["air:slow:", "ocean:fast:"]);
    let record = flow.status();
    let [ocean, air] = ["ocean", "air"].map(|id| {
        let attempt = &task(&record, id)["attempts"][0];
        attempt["end"].as_f64().unwrap() - attempt["start"].as_f64().unwrap()
    });
    assert!(ocean < air + 2.5, "the wait counts as work: {record}");

    // A member that is in place lets go when its controller dies.
    flow.tasks(json!([member("a", "fast", &flow.noting("a")), member("b", "slow", "true")]));
    let other = testbed.fill("slow", 2);
    let controller = flow.start(&[]);
    eventually("the new run", || testbed.jobs().len() == 7);
    eventually("its record", || flow.status()["tasks"][0]["id"] == "a");
    await_arrival(&flow, "a");
    drop(controller);
    within(60, "its jobs to go", || testbed.slurm("squeue -h -o %i").trim() == other);
    assert_eq!(flow.ran().len(), 2);
}

/// `ECOST_TEST_KILLS` raises the count.
#[test]
fn kills_leave_no_reservation_and_no_placeholder() {
    let Some(testbed) = Testbed::start() else { return };
    let count = std::env::var("ECOST_TEST_KILLS").map_or(8, |count| count.parse().unwrap());
    let (mut random, mut kills, mut holding) = (ChaCha8Rng::seed_from_u64(19), 0, 0);
    for round in 0.. {
        if kills == count {
            break;
        }
        let mut flow = Flow::on(&testbed, &[], json!([]));
        if round % 3 == 1 {
            flow = flow.unprivileged();
        }
        flow.resources(json!([
            {"name": "local", "cores": 1},
            {"name": "fast", "backend": "slurm", "partition": "fast", "cores": 4},
            {"name": "slow", "backend": "slurm", "partition": "slow", "cores": 4},
            {"name": "slot", "backend": "slurm", "partition": "slow", "cores": 2, "slot": [{"nodes": 1, "duration": "1h"}]},
        ]));
        let own = |name| member(name, name, &format!("sleep 0.3; {}", flow.noting(name)));
        let last = json!({"name": "slot", "command": flow.noting("slot"), "after": ["fast"], "resources": ["slot"], "seconds": 1});
        flow.tasks(json!([own("fast"), own("local"), own("slow"), last]));
        let leases = || -> BTreeSet<_> {
            let files = std::fs::read_dir(flow.path(".ecost/runs/w.json/leases"));
            files.into_iter().flatten().flatten().map(|file| file.file_name()).collect()
        };
        let mut was_cancelled = false;
        for _ in 0..4.min(count - kills) {
            let (before, mut controller) = (leases(), flow.start(&[]));
            eventually("a lease of its own", || {
                !leases().is_subset(&before) || controller.0.try_wait().unwrap().is_some()
            });
            // Short delays catch a request in flight, and long ones the barrier and the work.
            std::thread::sleep(Duration::from_secs_f64(2.5 * random.random::<f64>().powi(3)));
            let (children, way) = (controller.children(), random.random_range(0..4));
            if let Some(status) = controller.0.try_wait().unwrap() {
                assert!(status.success(), "{}", flow.read("stderr"));
                break;
            }
            // With its children goes its guardian.
            controller.signal(libc::SIGSTOP);
            children.into_iter().filter(|_| way >= 2).for_each(|pid| kill(pid, libc::SIGKILL));
            drop(controller);
            (kills, holding) = (kills + 1, holding + usize::from(!leases().is_empty()));
            if way == 3 {
                succeed(&mut flow.ecost(&["cancel", "w.json"]));
                was_cancelled = true;
            }
            // After the other two ways, the next run begins at once.
            if way % 3 == 0 {
                testbed.await_idle();
            }
        }
        flow.run();
        testbed.await_idle();
        let mut ran = flow.ran();
        if was_cancelled {
            ran.dedup();
        }
        assert_eq!(ran, ["fast", "local", "slot", "slow"], "{}", flow.read("stderr"));
    }
    println!("{holding} of {kills} kills left a lease behind");
    assert!(holding > 0);
}

#[test]
fn a_dry_run_names_the_gang_and_gives_each_member_a_padded_job() {
    let flow = Flow::new(
        json!([{"name": "t", "foreach": {"i": "1..4"}, "together": "g", "command": "true", "time_limit": 60, "seconds": 1}]),
    );
    flow.resources(json!([{"name": "c", "backend": "slurm", "cores": 8, "wait": "20 min"}]));
    let dry = flow.ecost(&[RUN, &["--dry-run"]].concat()).env("PATH", root()).output().unwrap();
    assert!(String::from_utf8_lossy(&dry.stderr).contains("would start together as `g`"));
    let dry: Value = serde_json::from_slice(&dry.stdout).unwrap();
    let scripts = each(&dry["steps"], "script");
    assert_eq!(scripts.iter().filter(|it| it.contains("#SBATCH --time=26\n")).count(), 4, "{dry}");
}
