//! What the sensor measures, and what launchers are told.

use ecost_tests::have;
use serde_json::json;

use crate::harness::Flow;

#[test]
fn shared_pages_count_once_and_private_ones_add_up() {
    if !have("python3") {
        return;
    }
    let pool = |shared: u32, own: u32| {
        let script = format!(
            "import os, time\nshared = b'x' * ({shared} << 20)\n\
             for _ in range(4):\n  if not os.fork():\n    own = b'y' * ({own} << 20)\n    \
             open(f'{shared}.{{os.getpid()}}', 'w')\n    \
             while sum(n.startswith('{shared}.') for n in os.listdir()) < 4: time.sleep(0.05)\n    \
             time.sleep(1)\n    os._exit(0)\n\
             for _ in range(4): os.wait()"
        );
        json!({"name": shared.to_string(), "command": ["python3", "-c", script]})
    };
    let record = Flow::new(json!([pool(160, 0), pool(0, 40)])).run();
    for task in record["tasks"].as_array().unwrap() {
        let usage = &task["attempts"][0]["usage"];
        assert!((160..200).contains(&(usage["peak_bytes"].as_u64().unwrap() >> 20)), "{usage}");
        assert_eq!(usage["coverage"], "whole");
    }
}

/// It tries whichever Open MPI leads the path.
#[test]
fn local_ranks_get_slots_and_are_not_pinned() {
    if !have("mpirun") {
        return;
    }
    let flow = Flow::new(json!([]));
    let ranks = std::thread::available_parallelism().unwrap().get().min(8) + 1;
    flow.resources(json!([{"name": "local", "cores": ranks + 1}]));
    let env = json!({"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "OMPI_MCA_oob_tcp_if_include": "lo"});
    let command = flow.noting("$(grep Cpus_allowed_list /proc/self/status)");
    let task = |name, cores, mpi| json!({"name": name, "command": command, "mpi": mpi, "cores": cores, "env": env});
    flow.tasks(json!([task("many", ranks, true), task("one", 1, true), task("plain", 1, false)]));
    flow.run();
    let cpus = flow.ran();
    assert!(cpus.len() == ranks + 2 && cpus.iter().all(|own| *own == cpus[0]), "{cpus:?}");
}
