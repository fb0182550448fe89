use std::process::Command;

use ecost_tests::{Scratch, have, path_with_ecost, root, succeed};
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
