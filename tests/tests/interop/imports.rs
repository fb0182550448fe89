use serde_json::{Value, json};

use crate::sample;

const TABLES: [&str; 3] = ["timings.csv", "snakemake.tsv", "nextflow.tsv"];

fn medians(profile: &Value) -> Value {
    let runs = profile["runs"].as_array().unwrap().iter();
    runs.map(|run| json!([run["at"]["n"], run["native"]["wall"]["median"]])).collect()
}

#[test]
fn each_tools_file_is_recognised_and_fitted() {
    for name in TABLES.into_iter().chain(["extrap.txt", "extrap.json"]) {
        let scratch = sample(name);
        let profile = scratch.json(&["import", name, "--json"]);
        assert_eq!(medians(&profile), json!([[100, 1.5], [200, 12.25], [400, 98.0], [800, 790.5]]));
        scratch.ok(&["fit", name, "-o", "model.json"]);
        let report = scratch.json(&["predict", "model.json", "--at", "n=1600", "--json"]);
        let seconds = report["predictions"][0]["seconds"]["estimate"].as_f64().unwrap();
        assert!((5500.0..7500.0).contains(&seconds), "{name}: {seconds}");
    }
}

#[test]
fn sacct_gives_finished_jobs_with_their_steps_memory() {
    let profile = sample("sacct.txt").json(&["import", "sacct.txt", "--json"]);
    assert_eq!(medians(&profile), json!([[200, 12.0], [400, 98.0]]));
    assert_eq!(profile["runs"][1]["native"]["peak"], 180 << 20);
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_files_result() {
    let separators = [',', '\t', '|'];
    for name in TABLES.into_iter().chain(["sacct.txt", "extrap.txt"]) {
        let scratch = sample(name);
        let (text, clean) = (scratch.read(name), scratch.ok(&["import", name, "--json"]));
        let utf16 = "\u{feff}".encode_utf16().chain(text.encode_utf16());
        for saved in [
            format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
            utf16.flat_map(u16::to_le_bytes).collect(),
            text.replace(separators, ";").into_bytes(),
            text.to_uppercase().into_bytes(),
            text.to_lowercase().into_bytes(),
            format!("Run time, March\n\n{}", text.replace('\n', "\n\n")).into_bytes(),
        ] {
            scratch.write(name, &saved);
            let shown = String::from_utf8_lossy(&saved);
            assert_eq!(scratch.ok(&["import", name, "--json"]), clean, "{shown}");
        }
    }
}

#[test]
fn a_profile_and_later_measurements_make_one_profile() {
    let scratch = sample("timings.csv");
    scratch.ok(&["import", "timings.csv", "-o", "first.json"]);
    scratch.write("more/mm_1600.tsv", "s\th:m:s\tmax_rss\n6000\t1:40:00\tNA\n");
    let files = ["import", "first.json", "more/mm_1600.tsv", "--json"];
    assert!(scratch.fails(&files).contains("--pattern 'more/mm_{n}.tsv'"));
    let profile = scratch.json(&[&files[..], &["--pattern", "mm_{n}.tsv"]].concat());
    assert_eq!(medians(&profile)[4], json!([1600, 6000.0]));
}

#[test]
fn a_bad_row_is_named_and_the_old_output_is_kept() {
    let scratch = sample("timings.csv");
    scratch.write("timings.csv", scratch.read("timings.csv").replace("98", "soon"));
    scratch.write("out.json", "old");
    let message = scratch.fails(&["import", "timings.csv", "-o", "out.json"]);
    assert!(message.contains("timings.csv:4: column `seconds`: `soon` is not a duration"));
    assert_eq!(scratch.read("out.json"), "old");
    scratch.write("new.csv", "n,time\n1,2\n");
    assert!(scratch.fails(&["import", "new.csv", "-o", "new.csv"]).contains("replace the input"));
}

#[test]
fn a_row_takes_little_more_memory_than_its_text() {
    let scratch = ecost_tests::Scratch::default();
    scratch.write("rows.csv", format!("n,seconds\n{}", "1,1\n2,2\n3,3\n4,4\n".repeat(100_000)));
    let mut limited = scratch.program("sh");
    limited.args(["-c", "ulimit -d 60000; exec \"$0\" import rows.csv --json"]);
    let profile = ecost_tests::succeed(limited.arg(ecost_tests::binary()));
    let profile: Value = serde_json::from_str(&profile).unwrap();
    assert_eq!(profile["runs"][3]["native"]["wall"]["runs"], 100_000);
}
