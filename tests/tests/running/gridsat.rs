//! The example `gridsat`, with CaDiCaL behind a script that decides which branches are slow.

use ecost_tests::{binary, have, root, succeed};
use serde_json::json;

use crate::harness::{Flow, Testbed, eventually};

const HOLES: i32 = 5;

/// Searches for places for so many pigeons. `delay` sees a branch's assumptions in `$cube`, and
/// never ends if it calls `stall`. Gives the status and the output.
fn search(flow: &Flow<'_>, pigeons: i32, most: u32, delay: &str) -> (Option<i32>, String) {
    let python = |script: &str| {
        let mut python = flow.program("python3");
        python.arg("-B").arg(root().join("examples/gridsat").join(script));
        python.env("PYTHONPATH", root().join("python")).env("ECOST_BIN", binary());
        python.envs(flow.testbed.iter().flat_map(|testbed| testbed.environment()));
        python
    };
    flow.write(
        "f.cnf",
        succeed(python("pigeons.py").args([pigeons, HOLES].map(|n| n.to_string()))),
    );
    let (folder, gate) = (flow.path(""), flow.gate());
    let script = format!(
        r#"cd {}; stall() {{ touch "stalled{pigeons}$cube"; {gate}; }}; cat > $$.cnf
cube=$(awk 'NF == 2 {{ printf "%s", $1 < 0 ? "-" : "+" }}' $$.cnf)
{delay}
exec cadical -q $$.cnf"#,
        folder.display()
    );
    flow.write("solver", script);
    let mut run = python("gridsat.py");
    run.args([
        "f.cnf",
        "--resources",
        "r.json",
        "--seconds=0.3",
        "--memory=100M",
        "--most",
        &most.to_string(),
    ]);
    let output =
        run.arg(format!("--solver=sh {}", flow.path("solver").display())).output().unwrap();
    flow.assert_no_strays();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn all_branches_are_refuted(flow: &Flow<'_>) {
    let (status, said) = search(flow, HOLES + 1, 4, "test ${#cube} -ge 2 || stall");
    assert!(status == Some(20) && said.contains("\ns UNSATISFIABLE\n"), "{said}");
    let counts = Vec::from_iter(said.split(' ').filter_map(|word| word.parse::<u32>().ok()));
    let [splits, refuted, stopped, ..] = counts[..] else { panic!("{said}") };
    assert!(splits >= 3 && refuted == splits + 1 && stopped == 0, "{said}");
}

fn the_first_model_stops_the_rest(flow: &Flow<'_>) {
    let delay =
        format!(r#"test "$cube" = - || stall; until test -e stalled{HOLES}+; do sleep 0.05; done"#);
    let (status, said) = search(flow, HOLES, 2, &delay);
    assert!(status == Some(10) && said.contains("c 1 splits, 0 refuted, 1 stopped"), "{said}");
    let model = said.lines().find_map(|line| line.strip_prefix("v ")).unwrap().split(' ');
    let taken = model.map(|word| word.parse::<i32>().unwrap() - 1).filter(|place| *place >= 0);
    let (pigeons, mut holes): (Vec<_>, Vec<_>) = taken.map(|at| (at / HOLES, at % HOLES)).unzip();
    holes.sort_unstable();
    assert!(pigeons == holes && holes.into_iter().eq(0..HOLES), "{said}");
}

#[test]
fn a_search_splits_and_ends_on_local_cores() {
    if !have("python3") || !have("cadical") {
        return;
    }
    let flow = Flow::new(json!([]));
    all_branches_are_refuted(&flow);
    the_first_model_stops_the_rest(&flow);
    for (solver, complaint) in
        [("exit 1", "gave no answer"), ("echo v 1 0; exit 10", "not satisfy")]
    {
        let (status, said) = search(&flow, HOLES, 1, solver);
        assert!(status == Some(1) && said.contains(complaint), "{said}");
    }
}

#[test]
fn a_search_splits_and_ends_on_slurm() {
    let Some(testbed) = (have("python3") && have("cadical")).then(Testbed::start).flatten() else {
        return;
    };
    let flow = |name| Flow::on(&testbed, &[name], json!([]));
    std::thread::scope(|scope| {
        scope.spawn(|| all_branches_are_refuted(&flow("slow")));
        scope.spawn(|| the_first_model_stops_the_rest(&flow("fast")));
    });
    assert!(testbed.jobs().len() >= 6);
    eventually("the queue to empty", || testbed.slurm("squeue -h").is_empty());
}
