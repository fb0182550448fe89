//! Runs that rent instances from moto, and reach them at the testbed's sshd.

use std::process::Command;
use std::time::Duration;

use ecost_tests::{Scratch, root, succeed};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::harness::{Flow, RUN, Started, Testbed, each, eventually, kill, task};

/// A workflow whose instances are told from those of other checks by their image.
struct Cloud<'a> {
    flow: Flow<'a>,
    testbed: &'a Testbed,
    image: String,
}

impl<'a> Cloud<'a> {
    /// With one core here, and instances that cost 1 a second unless `keys` say otherwise.
    fn new(testbed: &'a Testbed, keys: Value) -> Self {
        let flow = Flow::on(testbed, &[], json!([]));
        let image = format!("ami-{}", std::thread::current().name().unwrap());
        let mut cloud = json!({
            "name": "cloud", "backend": "ec2", "image": image, "instance_type": "c5.large",
            "price": 3600, "boot_time": 1, "billing_minimum": 0, "memory": "8G",
            "ssh_config": testbed.path("cloud_ssh_config"), "workdir": testbed.path("re mote's"),
        });
        cloud.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        flow.resources(json!([{"name": "here", "memory": "1G"}, cloud]));
        Self { flow, testbed, image }
    }

    fn ask(&self, path: &str) -> String {
        let url = format!("{}/testbed/{path}", endpoint(self.testbed, 0));
        succeed(Command::new("curl").args(["-qsSf", "--noproxy", "*", &url]))
    }

    fn instances(&self) -> Vec<Value> {
        let all: Vec<Value> = serde_json::from_str(&self.ask("instances")).unwrap();
        all.into_iter().filter(|it| it["request"]["ImageId"] == *self.image).collect()
    }

    fn alive(&self) -> Vec<Value> {
        self.instances().into_iter().filter(|it| it["ended"].is_null()).collect()
    }

    /// The seconds that the server would bill, once all instances have ended.
    fn billed(&self, step: f64) -> f64 {
        let life = |it: &Value| it["ended"].as_f64().unwrap() - it["launched"].as_f64().unwrap();
        self.instances().iter().map(|it| (life(it) / step).ceil() * step).sum()
    }

    /// The exit code of a run with these options.
    fn run(&self, options: &[&str]) -> Option<i32> {
        self.flow.start(options).code()
    }

    fn said(&self) -> String {
        self.flow.read("stderr")
    }

    fn spent(&self) -> f64 {
        self.flow.status()["spent"].as_f64().unwrap()
    }
}

/// The testbed's port that behaves, or with `1` the one with faults.
fn endpoint(testbed: &Testbed, offset: u16) -> String {
    let url = testbed.environment().into_iter().find(|it| it.0 == "AWS_ENDPOINT_URL").unwrap().1;
    let port: u16 = url.strip_prefix("http://127.0.0.1:").unwrap().parse().unwrap();
    format!("http://127.0.0.1:{}", port + offset)
}

/// A task that fits only in the cloud, and writes a file of its name.
fn large(name: &str, command: &str, inputs: &[&str]) -> Value {
    json!({"name": name, "command": format!("{command}; echo {name} > {name}"), "memory": "2G",
        "seconds": 1, "inputs": inputs, "outputs": [name]})
}

#[test]
fn instances_are_rented_within_the_budget_and_never_left_behind() {
    let Some(testbed) = Testbed::ec2() else { return };
    type Check = fn(&Testbed);
    let checks: [(&str, Check); 11] = [
        ("example", the_example_rents_for_its_deadline_only),
        ("refusals", what_cannot_work_is_refused_and_costs_nothing),
        ("faults", a_faulty_api_gives_one_instance_and_a_strangers_stays),
        ("idle", an_idle_instance_is_ended_and_a_changed_key_refused),
        ("ahead", an_instance_boots_while_the_parent_of_its_task_runs),
        ("peer", no_instance_waits_for_a_peer_in_a_queue),
        ("timers", the_timers_of_all_instances_share_the_budget),
        ("budget", a_task_that_overruns_is_stopped_within_the_budget_of_all_sessions),
        ("spot", a_reclaimed_instance_is_replaced_and_its_task_is_not_blamed),
        ("sweep", cancelling_ends_what_a_dead_guardian_left),
        ("kills", no_kill_leaves_an_instance),
    ];
    std::thread::scope(|scope| {
        for (name, check) in checks {
            let (thread, testbed) = (std::thread::Builder::new().name(name.into()), &testbed);
            thread.spawn_scoped(scope, move || check(testbed)).unwrap();
        }
    });
}

fn the_example_rents_for_its_deadline_only(testbed: &Testbed) {
    let cloud = Cloud::new(testbed, json!({}));
    let flow = &cloud.flow;
    succeed(flow.program("cp").arg("-r").arg(root().join("examples/cloud/.")).arg("."));
    // Fewer points, and this testbed's login. Both cores here are busy until an instance has worked.
    let throw = format!(
        "case $PWD in */work/*/files) touch {};; *) {};; esac; awk -v seed={{seed}} -v points=2e4",
        flow.path("gate").display(),
        flow.gate()
    );
    let workflow = flow.read("workflow.toml").replace("awk -v seed={seed} -v points=3e9", &throw);
    flow.write("workflow.toml", workflow);
    let [config, workdir] = ["cloud_ssh_config", "re mote's"].map(|name| testbed.path(name));
    let login = format!("ssh_config = {config:?}\nworkdir = {workdir:?}");
    let resources = flow.read("resources.toml").replace("user = \"ubuntu\"", &login);
    flow.write("resources.toml", resources.replace("ami-0123456789abcdef0", &cloud.image));
    let run = |options: &[&str]| {
        let run = ["run", "workflow.toml", "--resources", "resources.toml", "--no-history"];
        succeed(flow.ecost(&run).args(["--effort", "0", "--max-cost", "1"]).args(options))
    };
    assert!(run(&["--deadline", "45min"]).contains("spent on instances: 0.0"));
    assert!((flow.read("pi").trim().parse::<f64>().unwrap() - std::f64::consts::PI).abs() < 0.02);
    let rented = cloud.instances().len();
    assert!(rented > 0 && cloud.alive().is_empty());
    flow.write("throw.awk", flow.read("throw.awk") + "\n");
    assert!(!run(&[]).contains("spent"));
    assert_eq!(cloud.instances().len(), rented);
}

fn what_cannot_work_is_refused_and_costs_nothing(testbed: &Testbed) {
    let cloud = Cloud::new(testbed, json!({"instance_type": "x1.32xlarge"}));
    cloud.flow.tasks(json!([large("a", "true", &[])]));
    for (budget, secret, expected) in [
        (&[][..], "testbed-secret", "allow that with --max-cost"),
        (&["--max-cost", "1"], "testbed-secret", "the cheapest costs 2.00"),
        (&["--max-cost", "11"], "testbed-secret", "at least 12 to start and end them"),
        (&["--max-cost", "99"], "wrong-secret", "AuthFailure"),
        (&["--max-cost", "99"], "testbed-secret", "InsufficientInstanceCapacity"),
    ] {
        let mut command = cloud.flow.ecost(&[RUN, budget].concat());
        let output = command.env("AWS_SECRET_ACCESS_KEY", secret).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && said.contains(expected), "{said}");
    }
    assert!(cloud.instances().is_empty() && cloud.flow.status()["spent"].is_null());
    cloud.flow.assert_no_strays();
}

fn a_faulty_api_gives_one_instance_and_a_strangers_stays(testbed: &Testbed) {
    let keys = || json!({"endpoint": endpoint(testbed, 1), "key_pair": "lab"});
    let [stranger, cloud] = [keys(), keys()].map(|keys| Cloud::new(testbed, keys));
    let long = format!("{}; {}", stranger.flow.noting("a"), stranger.flow.gate());
    stranger.flow.tasks(json!([large("a", &long, &[])]));
    let mut other = stranger.flow.start(&["--max-cost", "999"]);
    stranger.flow.await_ran(1);
    cloud.flow.tasks(json!([large("a", "true", &[])]));
    assert_eq!(cloud.run(&["--max-cost", "999"]), Some(0), "{}", cloud.said());
    let all = cloud.instances();
    assert_eq!(Vec::from_iter(all.iter().map(|it| it["ended"].is_null())), [true, false]);
    let request = &all[1]["request"];
    assert_eq!(
        [&request["InstanceInitiatedShutdownBehavior"], &request["KeyName"]],
        ["terminate", "lab"]
    );
    other.signal(libc::SIGINT);
    assert_eq!((other.code(), cloud.alive()), (Some(130), vec![]));
    let found = cloud.flow.program("grep").args(["-r", "testbed-secret", "."]).status().unwrap();
    assert_eq!(found.code(), Some(1));
}

fn an_idle_instance_is_ended_and_a_changed_key_refused(testbed: &Testbed) {
    let cloud = Cloud::new(testbed, json!({}));
    let flow = &cloud.flow;
    let waits = |word| {
        format!("{}; {}; rm {}", flow.noting(word), flow.gate(), flow.path("gate").display())
    };
    flow.tasks(json!([
        large("a", "true", &[]),
        {"name": "b", "command": waits("b") + "; cp a b", "inputs": ["a"], "outputs": ["b"], "seconds": 900},
        large("c", &format!("{}; test $ECOST_ATTEMPT = 2 || {}", flow.noting("c"), flow.gate()), &["b"]),
    ]));
    let mut controller = flow.start(&["--max-cost", "999", "--patience", "1"]);
    flow.await_ran(1);
    eventually("the idle instance to end", || cloud.alive().is_empty());
    flow.open_gate();
    flow.await_ran(2);
    let name = cloud.alive()[0]["request"]["ClientToken"].as_str().unwrap().to_owned();
    let file = format!(".ecost/runs/w.json/{name}.known_hosts");
    let (known, other) =
        (flow.read(&file), std::fs::read_to_string(testbed.path("keys/client.pub")));
    flow.write(&file, format!("{} {}", known.split(' ').next().unwrap(), other.unwrap()));
    let is_ssh =
        |pid: &i32| std::fs::read(format!("/proc/{pid}/comm")).is_ok_and(|it| it == b"ssh\n");
    controller.children().into_iter().filter(is_ssh).for_each(|pid| kill(pid, libc::SIGKILL));
    assert_eq!(controller.code(), Some(0), "{}", cloud.said());
    assert!(cloud.said().contains("Host key verification failed"), "{}", cloud.said());
    assert_eq!((cloud.instances().len(), cloud.alive()), (3, vec![]));
    assert_eq!(each(&flow.status()["tasks"][1]["attempts"], "resource"), ["here"]);
}

fn an_instance_boots_while_the_parent_of_its_task_runs(testbed: &Testbed) {
    let cloud = Cloud::new(testbed, json!({"boot_time": 100}));
    let command = cloud.flow.gate() + "; touch a";
    let parent = json!({"name": "a", "command": command, "outputs": ["a"], "seconds": 50});
    cloud.flow.tasks(json!([parent, large("b", "true", &["a"])]));
    let mut controller = cloud.flow.start(&["--max-cost", "999"]);
    eventually("the login", || cloud.said().contains("is up"));
    cloud.flow.open_gate();
    assert_eq!((controller.code(), cloud.instances().len(), cloud.alive()), (Some(0), 1, vec![]));
}

fn no_instance_waits_for_a_peer_in_a_queue(testbed: &Testbed) {
    let cloud = Cloud::new(testbed, json!({}));
    let flow = &cloud.flow;
    let mut resources: Value = serde_json::from_str(&flow.read("r.json")).unwrap();
    resources["resource"][0] = json!({"name": "fast", "backend": "slurm", "partition": "fast"});
    flow.write("r.json", resources.to_string());
    let member = |on| json!({"name": on, "command": flow.noting(on), "resources": [on], "seconds": 1, "together": "g"});
    flow.tasks(json!([member("fast"), member("cloud")]));
    let slurm = Testbed::start().unwrap();
    let (ahead, stderr) =
        (slurm.fill("fast", 1), std::fs::File::create(flow.path("stderr")).unwrap());
    let mut run = flow.ecost(&[RUN, &["--max-cost", "999"]].concat());
    run.envs(slurm.environment()).stdout(std::process::Stdio::null()).stderr(stderr);
    let mut controller = Started(run.spawn().unwrap());
    eventually("the reservation", || cloud.said().contains("reserved cores"));
    assert!(cloud.instances().is_empty(), "{}", cloud.said());
    slurm.slurm(&format!("scancel {ahead}"));
    assert_eq!(controller.code(), Some(0), "{}", cloud.said());
    assert_eq!((flow.ran().join(" "), cloud.instances().len()), ("cloud fast".into(), 1));
    assert!(cloud.alive().is_empty() && slurm.reservations().is_empty());
}

fn the_timers_of_all_instances_share_the_budget(testbed: &Testbed) {
    let cloud = Cloud::new(testbed, json!({"nodes": 2}));
    let mut tasks = ["a", "b"].map(|name| large(name, &cloud.flow.gate(), &[]));
    tasks.iter_mut().for_each(|task| task["seconds"] = json!(100));
    cloud.flow.tasks(tasks.into());
    let mut controller = cloud.flow.start(&["--max-cost", "600", "--deadline", "150"]);
    let at_launch = |it: &Value| -> u32 {
        let script = it["request"]["UserData"].as_str().unwrap();
        script.split("limit=").nth(1).unwrap().lines().next().unwrap().parse().unwrap()
    };
    let at_present = |it: &Value| {
        let file = format!("re mote's/{}.limit", it["request"]["ClientToken"].as_str().unwrap());
        let set = std::fs::read_to_string(testbed.path(&file)).unwrap_or_default();
        set.trim().parse().unwrap_or_else(|_| at_launch(it))
    };
    eventually("both launches", || cloud.alive().len() == 2);
    let both = cloud.alive();
    assert!(both.iter().all(|it| at_launch(it) <= 600));
    eventually("the first timer to be put back", || {
        both.iter().map(at_present).sum::<u32>() <= 600
    });
    cloud.flow.open_gate();
    assert_eq!((controller.code(), cloud.alive()), (Some(0), vec![]), "{}", cloud.said());
}

fn a_task_that_overruns_is_stopped_within_the_budget_of_all_sessions(testbed: &Testbed) {
    let cloud = Cloud::new(testbed, json!({"billing_step": 30}));
    let flow = &cloud.flow;
    let long = format!("{}; {}", flow.noting("b"), flow.gate());
    flow.tasks(json!([large("a", &flow.noting("a"), &[]), large("b", &long, &["a"])]));
    // This session has room, so that even a slow machine gets as far as `b`.
    let controller = flow.start(&["--max-cost", "999"]);
    flow.await_ran(2);
    drop(controller);
    eventually("the guardian to end it", || cloud.alive().is_empty());
    let budget = cloud.spent() + 45.0;
    let limited = ["--max-cost", &budget.to_string()];
    assert_eq!(cloud.run(&limited), Some(1));
    assert!(cloud.said().contains("stopped before its instances cost more"), "{}", cloud.said());
    assert_eq!((cloud.instances().len(), cloud.alive()), (2, vec![]));
    assert!(cloud.billed(30.0) <= cloud.spent() && cloud.spent() <= budget);
    assert_eq!(cloud.run(&limited), Some(1));
    assert!(cloud.said().contains("has been spent since") && cloud.instances().len() == 2);
    flow.open_gate();
    assert_eq!(cloud.run(&["--max-cost", "999"]), Some(0), "{}", cloud.said());
    assert_eq!(flow.ran().iter().filter(|word| *word == "a").count(), 1);
}

fn a_reclaimed_instance_is_replaced_and_its_task_is_not_blamed(testbed: &Testbed) {
    let cloud = Cloud::new(testbed, json!({"spot": true}));
    let flow = &cloud.flow;
    let command = format!("{}; test $ECOST_ATTEMPT = 7 || {}", flow.noting("a"), flow.gate());
    let mut only = large("a", &command, &[]);
    only["retries"] = json!(0);
    flow.tasks(json!([only]));
    let mut controller = flow.start(&["--max-cost", "9999", "--patience", "1h"]);
    // One more than a task may lose of other hosts. The sshd stays up, so only the API can tell.
    for round in 1..=6 {
        flow.await_ran(round);
        cloud.ask(&format!("reclaim?id={}", cloud.alive()[0]["id"].as_str().unwrap()));
    }
    assert_eq!((controller.code(), cloud.alive()), (Some(0), vec![]), "{}", cloud.said());
    assert_eq!(each(&task(&flow.status(), "a")["attempts"], "verdict")[..6], ["lost"; 6]);
    let request = &cloud.instances()[6]["request"];
    assert_eq!(request["InstanceMarketOptions.SpotOptions.MaxPrice"], "3600");
}

fn cancelling_ends_what_a_dead_guardian_left(testbed: &Testbed) {
    let cloud = Cloud::new(testbed, json!({}));
    let flow = &cloud.flow;
    flow.tasks(json!([large("a", &format!("{}; {}", flow.noting("a"), flow.gate()), &[])]));
    let controller = flow.start(&["--max-cost", "999"]);
    flow.await_ran(1);
    controller.signal(libc::SIGSTOP);
    controller.children().into_iter().for_each(|pid| kill(pid, libc::SIGKILL));
    drop(controller);
    assert_eq!(cloud.alive().len(), 1);
    succeed(&mut flow.ecost(&["cancel"]));
    assert!(cloud.alive().is_empty() && flow.status()["state"] == "cancelled");
}

/// `ECOST_TEST_KILLS` raises the count, as the benchmark does.
fn no_kill_leaves_an_instance(testbed: &Testbed) {
    let count = std::env::var("ECOST_TEST_KILLS").map_or(8, |count| count.parse().unwrap());
    let cloud = Cloud::new(testbed, json!({"nodes": 2}));
    let (flow, mut random) = (&cloud.flow, ChaCha8Rng::seed_from_u64(19));
    let mut tasks = ["a", "b"].map(|name| large(name, &flow.gate(), &[]));
    tasks.iter_mut().for_each(|task| task["seconds"] = json!(600));
    flow.tasks(tasks.into());
    let options = ["--max-cost", "1e6", "--deadline", "700", "--effort", "0"];
    for _ in 0..count {
        let (before, controller) = (cloud.instances().len(), flow.start(&options));
        // Half fall while instances are asked for, and the others while they boot or work.
        let is_early = random.random_bool(0.5);
        eventually("a launch", || is_early || cloud.instances().len() > before);
        let window = Duration::from_millis(if is_early { 400 } else { 4000 });
        std::thread::sleep(window.mul_f64(random.random()));
        drop(controller);
        // No later session is there to do it.
        eventually("the guardian to end them", || cloud.alive().is_empty());
    }
    flow.open_gate();
    assert_eq!(cloud.run(&options), Some(0), "{}", cloud.said());
    eventually("the last to end", || cloud.alive().is_empty());
    assert!(cloud.billed(1.0) <= cloud.spent(), "{} > {}", cloud.billed(1.0), cloud.spent());
    println!("{count} kills, {} instances, none left", cloud.instances().len());
}

#[test]
fn the_model_picks_the_instance_type() {
    let scratch = Scratch::default();
    let model = root().join("examples/eman/classify.model.json");
    let task = json!({"name": "t", "model": model, "at": {"n": 2e6}, "resources": ["cloud"]});
    scratch.write("w.json", json!({"task": [task]}).to_string());
    let placed = |types: Value| {
        let cloud = json!({"name": "cloud", "backend": "ec2", "image": "i", "price": 1,
            "boot_time": 0, "billing_minimum": 0, "type": types});
        scratch.write("r.json", json!({"resource": [cloud]}).to_string());
        scratch.json(&["schedule", "w.json", "--resources", "r.json", "--json"])["tasks"][0].take()
    };
    let [old, new] = [("old", "graviton2"), ("new", "epyc-9755")]
        .map(|(name, machine)| json!({"name": name, "machine": machine}));
    let (slow, best) = (placed(json!([old])), placed(json!([old, new])));
    assert!(best["resource"] == "cloud/new" && best["end"].as_f64() < slow["end"].as_f64());
    // Its expected peak would fit, but not its bound.
    let mut small = new;
    let [peak, bound] =
        ["memory", "memory_bound"].map(|key| best["predicted"][key].as_u64().unwrap());
    small["memory"] = json!(u64::midpoint(peak, bound));
    assert_eq!(placed(json!([old, small]))["resource"], "cloud/old");
}
