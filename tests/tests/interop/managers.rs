use std::process::Command;

use ecost_tests::{Scratch, Testbed, have, path_with_ecost, root, succeed};
use serde_json::Value;

/// The example in `folder`, with the model that it needs.
fn example(folder: &str, file: &str) -> Scratch {
    let scratch = Scratch::default();
    for name in [&format!("{folder}/{file}"), "kernels/matmul.c", "measurements/matmul.csv"] {
        scratch.write(name, std::fs::read(root().join("examples").join(name)).unwrap());
    }
    scratch.ok(&["fit", "measurements/matmul.csv", "-o", &format!("{folder}/matmul.model.json")]);
    scratch
}

/// A workflow manager, set to run in its example's folder and to find ecost.
fn manager(scratch: &Scratch, name: &str) -> Command {
    let mut command = scratch.program(name);
    command.current_dir(scratch.path(name)).env("PATH", path_with_ecost());
    command.env("XDG_CACHE_HOME", scratch.path("cache"));
    command
}

/// The minutes and the bytes that ecost asks for at `n`.
fn request(scratch: &Scratch, folder: &str, n: u32) -> (f64, f64) {
    let (model, at) = (format!("{folder}/matmul.model.json"), format!("n={n}"));
    let report = scratch.json(&["predict", &model, "--at", &at, "--json"]);
    let figure = |name: &str| report["predictions"][0]["request"][name].as_f64().unwrap();
    ((figure("seconds") / 60.0).ceil(), figure("bytes"))
}

fn sizes(profile: &Value) -> Vec<u64> {
    profile["runs"].as_array().unwrap().iter().filter_map(|run| run["at"]["n"].as_u64()).collect()
}

#[test]
fn snakemake_takes_its_resources_from_a_model_and_gives_its_benchmarks_back() {
    if !have("snakemake") || !have("cc") {
        return;
    }
    let scratch = example("snakemake", "Snakefile");
    scratch.write("snakemake/ecost_resources.py", scratch.ok(&["snakemake"]));
    succeed(manager(&scratch, "snakemake").args(["--cores", "1", "--config", "sizes=[300,500]"]));
    let (minutes, bytes) = request(&scratch, "snakemake", 500);
    let granted = format!("granted {minutes} min and {} MB", (bytes / 1e6).ceil());
    assert!(scratch.read("snakemake/logs/multiply_500.log").starts_with(&granted), "{granted}");
    let files = [300, 500].map(|n| format!("snakemake/benchmarks/multiply_n={n}.tsv"));
    assert_eq!(sizes(&scratch.json(&["import", &files[0], &files[1], "--json"])), [300, 500]);

    let dry = ["--dry-run", "--config", "sizes=[9000]"];
    let planned = manager(&scratch, "snakemake").args(dry).output().unwrap();
    let planned = String::from_utf8([planned.stdout, planned.stderr].concat()).unwrap();
    let (minutes, _) = request(&scratch, "snakemake", 9000);
    assert!(minutes > 5.0 && planned.contains(&format!("runtime={minutes}")), "{planned}");
}

#[test]
fn a_rule_is_told_when_its_advice_lacks_a_resource() {
    if !have("snakemake") {
        return;
    }
    let scratch = Scratch::default();
    scratch.write("jobs.csv", "step,seconds\nquick,100\n");
    scratch.write("snakemake/ecost_resources.py", scratch.ok(&["snakemake"]));
    scratch.ok(&["advise", "jobs.csv", "-o", "snakemake/a.json"]);
    let rule = "rule quick:\n  resources: **resources('a.json')\n  shell: 'true'\n";
    scratch.write("snakemake/Snakefile", format!("from ecost_resources import resources\n{rule}"));
    let output = manager(&scratch, "snakemake").args(["--cores", "1"]).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!output.status.success() && said.contains("gives quick no request in bytes"), "{said}");
}

const SNAKEFILE: &str = r#"
from ecost_resources import resources

NOTE = "echo {rule} $SLURM_MEM_PER_NODE {resources.runtime} >> granted; "

rule all:
    input: "by_model", "by_advice", "by_profile"

rule mate:
    localrule: True
    output: "r{i}.gz"
    shell: "head -c 3000000 /dev/zero | gzip > {output}"

rule modelled:
    input: r1="r1.gz", r2="r2.gz", other="Snakefile"
    output: "by_model"
    resources: **resources("model.json", inputs=["r1", "r2"])
    shell: NOTE + "touch {output}"

rule advised:
    input: "r1.gz", "r2.gz"
    output: "by_advice"
    resources: **resources("advice.json")
    shell: NOTE + "touch {output}"

rule on:
    input: "r1.gz"
    output: "by_profile"
    benchmark: "benchmarks/on.tsv"
    shell: NOTE + "mkdir tried && exit 1; touch {output}"
"#;

#[test]
fn snakemake_asks_slurm_for_what_a_model_advice_and_a_profile_give() {
    if !have("snakemake") || !crate::have_module("snakemake_executor_plugin_cluster_generic") {
        return;
    }
    let Some(testbed) = Testbed::with_accounting() else { return };
    let scratch = Scratch::default();
    let table = |headings: &str, row: fn(u64) -> String| {
        (1..=8).fold(format!("{headings}\n"), |text, n| text + &row(n) + "\n")
    };
    let used = |n| format!("{n}e6,{},{}e6", 40 * n, 300 + 20 * n);
    scratch.write("runs.csv", table("input,seconds,peak_bytes", used));
    scratch.ok(&["fit", "runs.csv", "-o", "model.json"]);
    let used = |n| format!("advised,{n}e6,{},{}e6", 30 * n, 200 + 30 * n);
    scratch.write("a.csv", table("step,uncompressed_size,seconds,peak_bytes", used));
    scratch.ok(&["advise", "a.csv", "-o", "advice.json"]);
    let used = |n| format!("on,{n}e3,{},{}e6", 50 * n, 100 + 40 * n);
    scratch.write("b.csv", table("step,input_size,seconds,peak_bytes", used));
    let profile = scratch.ok(&["advise", "b.csv", "--format", "snakemake"]);
    scratch.write("profile/config.yaml", profile);
    scratch.write("ecost_resources.py", scratch.ok(&["snakemake"]));
    scratch.write("Snakefile", SNAKEFILE);

    let mut snakemake = manager(&scratch, "snakemake");
    snakemake.current_dir(scratch.path("")).env("SLURM_CONF", testbed.path("slurm.conf"));
    // Snakemake's own Slurm executor would spend a minute between its looks at the queue.
    let submit =
        "sbatch --parsable -p slow -J {rule} --mem={resources.mem_mb} -t {resources.runtime}";
    snakemake.args(["--executor", "cluster-generic", "--cluster-generic-submit-cmd", submit]);
    snakemake.args(["--jobs", "3", "--workflow-profile", "profile", "--benchmark-extended"]);
    snakemake.args(["--seconds-between-status-checks", "1"]);
    succeed(&mut snakemake);

    scratch.write("pair.csv", "step,input_size\nadvised,6e6\n");
    let requests = [
        ("modelled", 1.0, "predict model.json --at input=6e6", "/predictions/0/request"),
        ("advised", 1.0, "advise a.csv --for pair.csv", "/tasks/0/request"),
        ("on", 1.0, "advise b.csv --step on --input r1.gz", "/tasks/0/request"),
        ("on", 2.0, "advise b.csv --step on --input r1.gz", "/tasks/0/request"),
    ];
    let granted = scratch.read("granted");
    for (rule, attempt, command, place) in requests {
        let answer = scratch.json(&Vec::from_iter(command.split(' ').chain(["--json"])));
        let whole = |field: &str, unit: f64| {
            attempt * (answer.pointer(place).unwrap()[field].as_f64().unwrap() / unit).ceil()
        };
        let expected = format!("{rule} {} {}", whole("bytes", 1e6), whole("seconds", 60.0));
        assert!(granted.lines().any(|line| line == expected), "{expected}: {granted}");
    }

    let benchmarked = &scratch.json(&["advise", "benchmarks", "--json"])["steps"][0];
    assert_eq!((benchmarked["name"].as_str(), benchmarked["runs"].as_u64()), (Some("on"), Some(1)));
    assert!(benchmarked["asked"]["bytes"].as_f64().unwrap() > 4e8, "{benchmarked}");

    testbed.slurm("timeout 120 sh -c 'until [ $(sacct -nX -s CD,F -S now-1days -E now | wc -l) = 4 ]; do sleep 0.2; done'");
    let mut advise = scratch.command(&["advise", "--json"]);
    let own = succeed(advise.env("SLURM_CONF", testbed.path("slurm.conf")));
    let own: Value = serde_json::from_str(&own).unwrap();
    let step = own["steps"].as_array().unwrap().iter().find(|step| step["name"] == "on").unwrap();
    assert_eq!((step["runs"].as_u64(), step["failed"].as_u64()), (Some(1), Some(1)), "{own}");
    assert!(step["asked"]["bytes"].as_f64().unwrap() > 4e8, "{own}");
    assert!(step["asked"]["seconds"].as_f64().unwrap() >= 120.0, "{own}");
}

/// Runs the script of one process in the Nextflow example, with its inputs filled in.
fn nextflow_script(scratch: &Scratch, process: &str, inputs: &[(&str, &str)]) -> String {
    let source = scratch.read("nextflow/main.nf");
    let body = source.split_once(&format!("process {process} {{")).unwrap().1;
    let script = body.split(r#"""""#).nth(1).unwrap().to_owned();
    let fill =
        |text: String, (name, value): &(&str, &str)| text.replace(&format!("${{{name}}}"), value);
    let script = inputs.iter().fold(script, fill);
    succeed(manager(scratch, "bash").current_dir(scratch.path("nextflow")).args(["-uec", &script]))
}

#[test]
fn the_nextflow_examples_scripts_run_and_print_the_fields_that_it_reads() {
    if !have("cc") {
        return;
    }
    let scratch = example("nextflow", "main.nf");
    nextflow_script(&scratch, "BUILD", &[("source", "../kernels/matmul.c")]);
    nextflow_script(&scratch, "MULTIPLY", &[("matmul", "matmul"), ("n", "40")]);
    assert_eq!(scratch.path("nextflow/c.bin").metadata().unwrap().len(), 40 * 40 * 8);

    let json =
        nextflow_script(&scratch, "PREDICT", &[("model", "matmul.model.json"), ("n", "800")]);
    let (report, source) =
        (serde_json::from_str::<Value>(&json).unwrap(), scratch.read("nextflow/main.nf"));
    let path = source.split_once("tuple(n, report.").unwrap().1.split(')').next().unwrap();
    let request =
        report.pointer(&format!("/{}", path.replace(['.', '['], "/").replace(']', ""))).unwrap();
    let fields = source.split("(request.").skip(1).filter_map(|rest| rest.split(' ').next());
    let read: Vec<f64> = fields.map(|field| request[field].as_f64().unwrap()).collect();
    // Three matrices of 800 by 800 doubles, and the measurements' 0.9 s at n=700.
    assert!(matches!(read[..], [seconds, bytes] if seconds > 1.0 && bytes > 15.36e6), "{request}");
}
