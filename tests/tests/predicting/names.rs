//! Parameters that are names.

use ecost_tests::{Scratch, root};
use serde_json::{Value, json};

use crate::{assert_near, built, prediction, words};

/// `cg` takes n / 10 seconds, and `lu` n² / 1000.
const TABLE: &str = "Solver,n,seconds\ncg,100,10\ncg,200,20\ncg,400,40\ncg,800,80\n\
                     lu,100,10\nlu,200,40\nLU,400,160\nlu,800,640\n";

/// A folder with the stored model of that table, as `m.json`.
fn with_solvers() -> Scratch {
    let scratch = Scratch::default();
    let sample = root().join("tests/samples/model-v3-names.json");
    scratch.write("m.json", std::fs::read(sample).unwrap());
    scratch
}

fn of<'a>(report: &'a Value, parameter: &str, name: &str) -> &'a Value {
    let mut all = report["predictions"].as_array().unwrap().iter();
    all.find(|found| found["at"][parameter] == name).unwrap_or_else(|| panic!("{name}: {report}"))
}

#[test]
fn each_name_has_its_own_counts_and_a_failure_loses_no_other() {
    let scratch = built("examples/kernels/matmul.c");
    scratch.compile("cc", "examples/kernels/blocked.c", &["-O2", "-g"]);
    let line = "estimate -L k matmul,missing,blocked -L n 32,64,96,128 --runs 1 --at n=256 \
                -o m.json --save-profile p.json --json -- ./{k} {n}";
    let said = scratch.fails(&words(line));
    assert!(said.contains("no model for k=missing") && said.contains("was not found"), "{said}");
    scratch.ok(&words("fit p.json -o again.json"));
    for file in ["m.json", "again.json"] {
        let report = scratch.json(&["predict", file, "--at", "n=512", "--json"]);
        for name in ["matmul", "blocked"] {
            assert_near(&of(&report, "k", name)["flops"], 2.0 * 512f64.powi(3), 0.01);
        }
    }
    for name in ["matmul", "blocked"] {
        let export = scratch.ok(&words(&format!("export callgrind m.json --at n=512,k={name}")));
        let other = if name == "matmul" { "blocked.c" } else { "matmul.c" };
        assert!(export.contains(&format!("{name}.c")) && !export.contains(other), "{export}");
    }
    scratch.ok(&words("validate m.json --at n=160,k=blocked --update"));
    let report = scratch.json(&words("predict m.json --at n=160 --json"));
    assert_eq!(of(&report, "k", "blocked")["basis"], "measured");
    assert_eq!(of(&report, "k", "matmul")["basis"], "extrapolated");
}

#[test]
fn sizes_are_chosen_for_each_combination_and_names_fill_templates() {
    let scratch = Scratch::default();
    scratch
        .write("job.sh", "n=1; test ${n} = 1 && test {mode} != b || exit 3\nseq {n} >/dev/null\n");
    let line = "estimate --no-trace --template job.sh --at n=1000 --budget 30s --json";
    let report = scratch.json(&words(&format!("{line} -L mode a,c -L x -p,-q -- sh job.sh {{x}}")));
    assert_eq!(report["predictions"].as_array().unwrap().len(), 4);
    assert!(of(&report, "mode", "c")["request"]["seconds"].is_number(), "{report}");
    let alone = prediction(&scratch, &format!("{line} --at mode=a -o a.json -- sh job.sh"));
    assert_eq!(alone["at"], json!({"mode": "a", "n": 1000}));
    assert_eq!(prediction(&scratch, "predict a.json --at n=1000 --json")["at"], alone["at"]);
    assert!(scratch.fails(&words(&format!("{line} --at mode=b -- sh job.sh"))).contains("mode=b"));
}

#[test]
fn a_column_of_text_gives_a_model_for_each_name() {
    let scratch = with_solvers();
    scratch.write("t.csv", TABLE);
    assert!(scratch.ok(&words("fit t.csv -o t.json")).contains("solver=lu"));
    scratch.ok(&words("fit t.csv --parameter n,solver -o u.json"));
    let profile = root().join("tests/samples/profile-v3-names.json");
    scratch.ok(&["fit", profile.to_str().unwrap(), "-o", "v.json"]);
    for file in ["t.json", "u.json", "v.json", "m.json"] {
        let report = scratch.json(&["predict", file, "--at", "n=1600", "--json"]);
        assert_near(&of(&report, "solver", "cg")["seconds"]["estimate"], 160.0, 0.05);
        assert_near(&of(&report, "solver", "lu")["seconds"]["estimate"], 2560.0, 0.05);
    }
    let table = scratch.ok(&words("predict m.json --at n=1600"));
    assert_eq!(table.lines().filter(|line| line.contains("--time=")).count(), 2, "{table}");
}

#[test]
fn no_command_picks_a_name_by_itself() {
    let scratch = with_solvers();
    for line in [
        "predict m.json --format sbatch",
        "explain m.json",
        "report m.json",
        "compare m.json m.json",
        "validate m.json --seconds 100",
    ] {
        let said = scratch.fails(&words(&format!("{line} --at n=900")));
        assert!(said.contains("may be: cg, lu") && said.contains("--at solver=cg"), "{said}");
        let said = scratch.fails(&words(&format!("{line} --at n=900,solver=qr")));
        assert!(said.contains("unknown solver `qr`") && said.contains("cg, lu"), "{said}");
        scratch.ok(&words(&format!("{line} --at n=900,solver=lu")));
    }
    let line = "compare m.json m.json --at solver=cg --versus solver=lu --json";
    let report = scratch.json(&words(line));
    assert_eq!((&report["worse"], &report["at"]["b"]["solver"]), (&json!(true), &json!("lu")));
}

#[test]
fn a_task_gives_its_name_beside_the_size_of_its_file() {
    let scratch = with_solvers();
    scratch.write("data", [b'x'; 1600]);
    let task = "[[task]]\nname = 't'\ncommand = 'echo {solver}'\nmodel = 'm.json'\n\
                at_size = { n = 'data' }\n";
    scratch.write("w.toml", task);
    assert!(scratch.fails(&words("schedule w.toml")).contains("may be: cg, lu"));
    scratch.write("w.toml", format!("{task}at = {{ solver = 'lu' }}\n"));
    assert_near(&scratch.json(&words("schedule w.toml --json"))["makespan"], 2560.0, 0.05);
}

#[test]
fn a_slip_in_a_number_is_no_name() {
    let scratch = Scratch::default();
    for (flags, cause) in [
        ("--at n=abc", "`abc` is not a number"),
        ("--at m=abc", "`abc` is not a number"),
        ("-L m 1,2,3 --at m=abc", "`abc` is not a number"),
        ("-L m 100,2oo,400 --at m=900", "`2oo` is not a number"),
        ("-L m a,b --at m=c", "unknown m `c`"),
        ("-L m a,b --at n=9 --format sbatch", "--at m=a"),
    ] {
        let said = scratch.fails(&words(&format!("estimate {flags} -- true {{m}}")));
        assert!(said.contains(cause), "{flags}: {said}");
    }
}
