//! `ecost explain`, `compare`, `report` and `serve`.

mod advice_page;
mod explain;
mod report;
mod secrets;
mod serve;

use std::sync::OnceLock;

use ecost_tests::Scratch;

/// Names that would be markup in a page and a formula in a spreadsheet.
const AWKWARD_NAMES: [&str; 2] = ["</script><b>", "=1+1"];
const SECRET: &str = "s3cr3t-value";

/// A folder with `matmul.model.json`, a model of the real kernel, which is profiled once.
fn with_matmul() -> Scratch {
    static MODEL: OnceLock<String> = OnceLock::new();
    let model = MODEL.get_or_init(|| {
        let scratch = Scratch::default();
        scratch.compile("cc", "examples/kernels/matmul.c", &["-O2", "-g"]);
        let sizes = "50,70,90,110,130,150";
        scratch.ok(&["profile", "-L", "n", sizes, "-o", "p.json", "--", "./matmul", "{n}"]);
        scratch.ok(&["fit", "p.json", "-o", "m.json"]);
        scratch.read("m.json")
    });
    let scratch = Scratch::default();
    scratch.write("matmul.model.json", model);
    scratch
}

/// Writes `NAME.json`, a model fitted to exact timings from n=100 to n=800.
fn fit_timings(scratch: &Scratch, name: &str, seconds: impl Fn(f64) -> f64) {
    let rows = (1..=8).map(|step| f64::from(100 * step)).map(|n| format!("{n},{}\n", seconds(n)));
    scratch.write("timings.csv", format!("n,seconds\n{}", rows.collect::<String>()));
    scratch.ok(&["fit", "timings.csv", "-o", &format!("{name}.json")]);
}

fn number(value: &serde_json::Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

fn list(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}
