//! ecost killed at random moments, and a full disk.

use std::time::Duration;

use ecost_tests::{missing, succeed};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::harness::{Flow, Testbed, each, is_root, kill, task};

const TASKS: usize = 24;

/// Gives the flow a random graph, and returns what each task must write.
fn random_workflow(flow: &Flow<'_>, resources: &[&str], random: &mut ChaCha8Rng) -> Vec<String> {
    let (mut tasks, mut expected) = (Vec::new(), Vec::<String>::new());
    for index in 0..TASKS {
        let parent = (index > 3).then(|| random.random_range(0..index));
        let (name, input) = (format!("t{index:02}"), parent.map(|parent| format!("t{parent:02}")));
        let (source, pause) = (input.as_deref().unwrap_or("/dev/null"), random.random_range(0..6));
        let (note, work) =
            (flow.noting(&name), format!("(cat {source}; sleep 0.0{pause}; echo {name}) > {name}"));
        // A consumer may rightly start twice, if the order for its producer was lost with the controller.
        let (way, command) = match random.random_ratio(1, 4) {
            true => ("streams", format!("{work}; {note}")),
            false => ("inputs", format!("{note}; {work}")),
        };
        let resource = resources[random.random_range(0..resources.len())];
        tasks.push(json!({"name": name, "command": command, way: Vec::from_iter(input), "outputs": [name], "resources": [resource], "seconds": 0.05}));
        expected.push(format!("{}{name}\n", parent.map_or("", |parent| &expected[parent])));
    }
    flow.tasks(tasks.into());
    expected
}

/// Kills `count` live controllers, some with their agents, over as many workflows as that takes.
fn kill_at_random<'a>(count: usize, resources: &[&str], new_flow: impl Fn() -> Flow<'a>) {
    let (mut random, mut kills) = (ChaCha8Rng::seed_from_u64(6), 0);
    // The window widens while nothing gets done, so that a slow machine still sees every phase.
    let mut window = Duration::from_millis(30);
    while kills < count {
        let flow = new_flow();
        let expected = random_workflow(&flow, resources, &mut random);
        while kills < count {
            let (before, mut controller) = (flow.ran().len(), flow.start(&[]));
            std::thread::sleep(window.mul_f64(random.random()));
            let agents = if random.random() { controller.children() } else { Vec::new() };
            if let Some(status) = controller.0.try_wait().unwrap() {
                assert!(status.success(), "{}", flow.read("stderr"));
                window /= 2;
                break;
            }
            controller.signal(libc::SIGKILL);
            agents.into_iter().for_each(|pid| kill(pid, libc::SIGKILL));
            kills += 1;
            window = window
                .mul_f64(if flow.ran().len() == before { 1.3 } else { 0.8 })
                .min(Duration::from_secs(20));
        }
        flow.run();
        let names: Vec<String> = (0..TASKS).map(|index| format!("t{index:02}")).collect();
        assert_eq!(flow.ran(), names, "after {kills} kills: {}", flow.read("stderr"));
        assert_eq!(names.iter().map(|name| flow.read(name)).collect::<Vec<_>>(), expected);
        flow.assert_no_strays();
    }
}

#[test]
fn two_hundred_kills_lose_and_repeat_nothing() {
    kill_at_random(200, &["local"], || Flow::new(json!([])));
}

/// `ECOST_TEST_KILLS` raises the count, as the benchmark does.
#[test]
fn kills_on_all_back_ends_lose_repeat_and_resubmit_nothing() {
    let Some(testbed) = Testbed::start() else { return };
    let count = std::env::var("ECOST_TEST_KILLS").map_or(20, |count| count.parse().unwrap());
    let resources = ["local", "a", "slow"];
    kill_at_random(count, &resources, || Flow::on(&testbed, &resources, json!([])));
    let jobs = testbed.slurm("squeue -h -t all -o '%F %j' | sort -u | cut -d' ' -f2 | sort");
    let jobs: Vec<&str> = jobs.lines().collect();
    assert!(!jobs.is_empty() && jobs.windows(2).all(|pair| pair[0] != pair[1]), "{jobs:?}");
}

#[test]
fn a_task_is_rerun_if_its_supervisor_dies_or_its_command_changes_meanwhile() {
    let flow = Flow::new(json!([]));
    let define = |word: &str| {
        flow.tasks(json!([{"name": "t", "command": format!("echo $PPID > pid; {}; {}; echo {word} > out", flow.noting(word), flow.gate()), "outputs": ["out"]}]))
    };
    define("old");
    let controller = flow.start(&[]);
    flow.await_ran(1);
    kill(flow.read("pid").trim().parse().unwrap(), libc::SIGKILL);
    flow.await_ran(2);
    drop(controller);
    define("new");
    let mut controller = flow.start(&[]);
    flow.await_ran(3);
    flow.open_gate();
    assert_eq!((controller.code(), flow.read("out")), (Some(0), "new\n".into()));
    assert_eq!(
        each(&task(&flow.status(), "t")["attempts"], "verdict"),
        ["lost", "cancelled", "succeeded"]
    );
    flow.assert_no_strays();
}

#[test]
fn a_full_disk_loses_and_repeats_nothing() {
    struct Mount(std::path::PathBuf);
    impl Drop for Mount {
        fn drop(&mut self) {
            let _ = std::process::Command::new("umount").arg("-l").arg(&self.0).status();
        }
    }
    let flow = Flow::new(json!([]));
    flow.write("small/kept", "");
    if !is_root()
        || !flow
            .program("mount")
            .args(["-t", "tmpfs", "-o", "size=2m", "tmpfs", "small"])
            .output()
            .unwrap()
            .status
            .success()
    {
        return missing("a small file system cannot be mounted");
    }
    let _mount = Mount(flow.path("small"));
    let step = |n: usize| {
        let fill = if n == 5 { "cat /dev/zero > filler 2>&-; true" } else { "true" };
        let after = Vec::from_iter(n.checked_sub(1).map(|n| format!("t{n:02}")));
        json!({"name": format!("t{n:02}"), "command": format!("{}; {fill}", flow.noting(&format!("t{n:02}"))), "after": after})
    };
    flow.write("small/w.json", json!({"task": (0..12).map(step).collect::<Vec<_>>()}).to_string());
    let stderr = flow.fails(&["run", "small/w.json"]);
    assert!(stderr.contains("No space left"), "{stderr}");
    assert!(flow.fails(&["run", "small/w.json"]).contains("No space left"));
    flow.assert_no_strays();
    succeed(flow.program("rm").arg("small/filler"));
    flow.ok(&["run", "small/w.json"]);
    assert_eq!(flow.ran(), (0..12).map(|n| format!("t{n:02}")).collect::<Vec<_>>());
}
