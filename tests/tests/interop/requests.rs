//! Requests from imported measurements keep their shape.

use ecost_tests::{Scratch, Testbed, binary};

fn fitted(measurements: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.write("runs.txt", measurements);
    scratch.ok(&["fit", "runs.txt", "-o", "m.json"]);
    scratch
}

/// A table of runs with 1, 2 and 4 workers, whose peak in mebibytes is `peak` of `n` and the workers.
fn scaled(workers: &str, peak: fn(u32, u32) -> u32) -> Scratch {
    let row = |count| {
        [100, 200, 400, 800].map(|n| format!("{n},{count},{},{}\n", n / count, peak(n, count)))
    };
    fitted(&format!("n,{workers},seconds,peak_mib\n{}", [1, 2, 4].map(row).concat().concat()))
}

/// Jobs of 6 ranks with 2 cores each on 2 nodes, with `n` mebibytes in each rank.
fn hybrid() -> Scratch {
    let job = |n| format!("{n}|n={n}|COMPLETED|{n}|||12|2\n{n}.0|a|COMPLETED|{n}|{n}M|6|12|2\n");
    let jobs = [30, 60, 120, 240].map(job).concat();
    fitted(&format!("JobID|JobName|State|ElapsedRaw|MaxRSS|NTasks|AllocCPUS|NNodes\n{jobs}"))
}

/// Checks a request's `shape`, and that its `--mem` is `mebibytes` and a margin.
fn assert_request(scratch: &Scratch, at: &str, mebibytes: f64, shape: &str) {
    let line = format!("predict m.json --at {at} --machine epyc-7763 --format sbatch");
    let request = scratch.ok(&line.split(' ').collect::<Vec<_>>());
    let (memory, rest) = request.split_once("--mem=").unwrap().1.split_once('M').unwrap();
    let ratio = memory.parse::<f64>().unwrap() / mebibytes;
    assert!((1.0..1.35).contains(&ratio) && rest.trim() == shape, "{request}");
}

#[test]
fn threads_and_ranks_in_a_table_are_asked_for() {
    let threads = scaled("threads", |n, _| n);
    assert_request(&threads, "n=1000,threads=2", 1000.0, "--cpus-per-task=2");
    assert_request(&threads, "n=1000", 1000.0, "--cpus-per-task=4");
    let lsf = threads.ok(&["predict", "m.json", "--at", "n=1000,threads=4", "--format", "lsf"]);
    assert!(lsf.ends_with("-n 4 -R span[hosts=1]\n"), "{lsf}");
    let shape = "--nodes=1 --ntasks=4 --ntasks-per-node=4";
    assert_request(&scaled("ranks", |n, ranks| n + 50 * ranks), "n=1000,ranks=4", 1200.0, shape);
    let divided = scaled("ranks", |n, ranks| 50 + 4 * n / ranks);
    assert_request(&divided, "n=1000,ranks=4", 4200.0, shape);
}

#[test]
fn a_node_is_asked_for_its_own_ranks_memory() {
    let shape = "--nodes=2 --ntasks=6 --ntasks-per-node=3 --cpus-per-task=2";
    assert_request(&hybrid(), "n=300", 900.0, shape);
}

#[test]
fn slurm_takes_a_request_for_ranks_beside_a_scripts_own_memory() {
    let Some(testbed) = Testbed::start() else { return };
    let scratch = hybrid();
    scratch.write("job.sh", "#!/bin/sh\n#SBATCH --mem=1M --nodes=1\necho $SLURM_TASKS_PER_NODE\n");
    testbed.slurm(&format!(
        "cd '{}' && sbatch -p slow --wait -o out $('{}' predict m.json --at n=300 --format sbatch) job.sh",
        scratch.path("").display(),
        binary().display()
    ));
    assert_eq!(scratch.read("out"), "3(x2)\n");
}

#[test]
fn a_time_alone_leaves_the_memory_request_as_it_was() {
    let request = |scratch: &Scratch| {
        scratch.json(&["predict", "m.json", "--at", "n=500", "--json"])["predictions"][0]["request"]
            .take()
    };
    for at in ["n=80", "n=500", "n=4000"] {
        let scratch = fitted("n,seconds,peak_mib\n10,1,31\n20,4.2,52\n40,15,99\n80,66,170\n");
        let before = request(&scratch);
        scratch.ok(&["validate", "m.json", "--at", at, "--seconds", &at[2..], "--update"]);
        let after = request(&scratch);
        assert!(after["bytes"] == before["bytes"] && after["seconds"] != before["seconds"], "{at}");
    }
}
