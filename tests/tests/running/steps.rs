//! What happens inside jobs on a real Slurm: steps, builds, logs and ranks.

use std::process::Stdio;

use ecost_tests::{have, succeed};
use serde_json::{Value, json};

use crate::harness::{Flow, Testbed, eventually, task};

#[test]
fn steps_are_measured_packages_built_and_logs_followed() {
    let Some(testbed) = Testbed::start().filter(|_| have("python3") && have("cc")) else { return };
    let flow = |names: &[&str]| Flow::on(&testbed, names, json!([]));
    std::thread::scope(|scope| {
        scope.spawn(|| a_package_is_built_on_a_node_and_its_log_followed(&flow(&["fast"])));
        scope.spawn(|| ranks_that_exceed_a_node_span_two(&flow(&[]), &testbed));
        work_under_srun_is_measured_or_teaches_no_memory(&flow(&["slow"]));
    });
}

fn work_under_srun_is_measured_or_teaches_no_memory(flow: &Flow<'_>) {
    let hog = "python3 -c 'import time; x = b\"x\" * (150 << 20); time.sleep(1)'";
    let step = |name: &str, flags: &str, hosts: u32| {
        let command = format!("srun {flags} {hog}; echo ${{ECOST_MEMORY_MB:-0}} > {name}");
        json!({"name": name, "command": command, "outputs": [name], "hosts": hosts, "mpi": hosts > 1, "cores": 1})
    };
    flow.tasks(json!([
        step("seen", "", 1),
        step("hidden", "--export=PATH", 1),
        step("wide", "", 2)
    ]));
    let record = flow.run();
    let usage = |name| &task(&record, name)["attempts"][0]["usage"];
    assert_eq!(
        ["seen", "hidden", "wide"].map(|name| &usage(name)["coverage"]),
        ["whole", "partial", "partial"]
    );
    assert!(
        (150..200).contains(&(usage("seen")["peak_bytes"].as_u64().unwrap() >> 20)),
        "{record}"
    );
    succeed(flow.program("rm").args(["seen", "hidden", "wide"]));
    flow.run();
    let asked = |name| flow.read(name).trim().parse::<u32>().unwrap();
    assert!((250..400).contains(&asked("seen")), "{}", asked("seen"));
    assert_eq!([asked("hidden"), asked("wide")], [0, 0]);
}

fn a_package_is_built_on_a_node_and_its_log_followed(flow: &Flow<'_>) {
    flow.write("src/say.c", "#include <stdio.h>\nint main(void) { return puts(NODE) < 0; }\n");
    let package = json!({"source": "src", "build": "cc -DNODE=\\\"$SLURMD_NODENAME\\\" say.c -o say", "libraries": ["m"]});
    flow.tasks(json!([{"name": "t", "command": format!("say; {}; echo last", flow.gate()), "package": package}]));
    let mut controller = flow.start(&[]);
    eventually("the run's record", || flow.command(&["status"]).output().unwrap().status.success());
    let log = std::fs::File::create(flow.path("followed")).unwrap();
    let mut follow =
        flow.ecost(&["logs", "t", "--follow"]).stdin(Stdio::null()).stdout(log).spawn().unwrap();
    eventually("the first line", || flow.read("followed") == "n1\n");
    assert!(follow.try_wait().unwrap().is_none());
    flow.open_gate();
    assert_eq!(controller.code(), Some(0), "{}", flow.read("stderr"));
    assert!(follow.wait().unwrap().success());
    assert_eq!(flow.read("followed"), "n1\nlast\n");
}

fn ranks_that_exceed_a_node_span_two(flow: &Flow<'_>, testbed: &Testbed) {
    let row = |(n, ranks): (u32, u32)| format!("{n},{ranks},{n},{}\n", u64::from(n) * 100_000_000);
    let points = (1..=6).flat_map(|n| [1, 2, 4, 8, 12].map(|ranks| (n, ranks)));
    flow.write(
        "t.csv",
        format!("n,ranks,seconds,peak_bytes\n{}", points.map(row).collect::<String>()),
    );
    flow.ok(&["import", "t.csv", "-o", "p.json"]);
    flow.ok(&["fit", "p.json", "-o", "m.json"]);
    let mut model: Value = serde_json::from_str(&flow.read("m.json")).unwrap();
    model["parallel"] =
        json!({"parameter": "ranks", "workers": 12, "ranks": true, "serial": "0", "imbalance": 1});
    flow.write("m.json", model.to_string());
    let submit = |ranks: &str| -> Value {
        let at = format!("n=6,ranks={ranks}");
        let words = [
            "submit",
            "m.json",
            "--at",
            &at,
            "-p",
            "slow",
            "--json",
            "--",
            "srun",
            "printenv",
            "SLURMD_NODENAME",
        ];
        serde_json::from_str(&succeed(&mut flow.ecost(&words))).unwrap()
    };
    let (one, two) = (submit("8"), submit("12"));
    assert_eq!([&one["request"]["nodes"], &two["request"]["nodes"]], [1, 2]);
    // Half of 600 MB, with its margins.
    assert!((350e6..500e6).contains(&two["request"]["bytes"].as_f64().unwrap()), "{two}");
    let id = two["job"].as_str().unwrap();
    eventually("the job", || {
        testbed.slurm(&format!("squeue -h -t all -j {id} -o %T")) == "COMPLETED\n"
    });
    let output = flow.read(&format!("slurm-{id}.out"));
    assert_eq!(["n2", "n3"].map(|node| output.matches(node).count()), [6, 6], "{output}");
}
