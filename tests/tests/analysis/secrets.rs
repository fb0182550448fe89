//! Secrets in a profiled command, and who may read the files that hold the command.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use ecost_tests::{Scratch, binary, succeed};
use serde_json::{Value, json};

use crate::{SECRET, fit_timings, with_matmul};

fn mode(scratch: &Scratch, name: &str) -> u32 {
    scratch.path(name).metadata().unwrap().permissions().mode() & 0o777
}

/// Runs ecost with a mask that would let all read what it writes.
fn openly(scratch: &Scratch, args: &[&str]) {
    let script = r#"umask 022 && exec "$0" "$@""#;
    succeed(scratch.program("sh").args(["-c", script]).arg(binary()).args(args));
}

#[test]
fn a_secret_reaches_the_program_and_no_file() {
    let scratch = Scratch::default();
    scratch
        .write("job.sh", format!("[ $API_TOKEN = {SECRET} ] && echo bad $API_TOKEN >&2; exit 3"));
    let token = format!("API_TOKEN={SECRET}");
    let command = ["--", "env", &token, "sh", "job.sh", "{n}"];
    let profile = ["profile", "--no-trace", "-L", "n", "1,2,3,4", "-o", "p.json"];
    let failure = scratch.fails(&[&profile[..], &command].concat());
    assert!(failure.contains("bad [redacted]") && !failure.contains(SECRET), "{failure}");

    openly(&scratch, &[&profile[..], &["--ignore-failure"], &command].concat());
    openly(&scratch, &["fit", "p.json", "-o", "m.json"]);
    openly(&scratch, &["report", "m.json", "-o", "m.html"]);
    for name in ["p.json", "m.json", "m.html"] {
        let text = scratch.read(name);
        assert!(text.contains("API_TOKEN=[redacted]") && !text.contains(SECRET), "{name}");
        assert_eq!(mode(&scratch, name), 0o600, "{name}");
    }

    let validate = ["validate", "m.json", "--at", "n=3", "--ignore-failure", "--update"];
    assert!(scratch.fails(&validate).contains("-- env 'API_TOKEN=[redacted]' sh job.sh"));
    fs::set_permissions(scratch.path("m.json"), Permissions::from_mode(0o640)).unwrap();
    scratch.ok(&[&validate[..], &command].concat());
    assert!(!scratch.read("m.json").contains(SECRET));
    assert_eq!(mode(&scratch, "m.json"), 0o640);
}

#[test]
fn an_older_model_still_runs_with_its_secret_but_does_not_show_it() {
    let scratch = with_matmul();
    let mut model: Value = serde_json::from_str(&scratch.read("matmul.model.json")).unwrap();
    let script = format!("test $TOKEN = {SECRET} # {{n}}");
    scratch.write("job.sh", script);
    model["command"] = json!(["env", format!("TOKEN={SECRET}"), "sh", "job.sh", "{n}"]);
    scratch.write("m.json", model.to_string());
    openly(&scratch, &["report", "m.json", "-o", "page"]);
    openly(&scratch, &["export", "callgrind", "m.json", "--at", "n=200", "-o", "calls"]);
    for text in [scratch.read("page"), scratch.read("calls"), scratch.ok(&["show", "m.json"])] {
        assert!(text.contains("TOKEN=[redacted]") && !text.contains(SECRET));
    }
    assert_eq!(mode(&scratch, "calls"), 0o600);
    scratch.ok(&["validate", "m.json", "--at", "n=100"]);
}

#[test]
fn a_model_without_a_command_follows_the_mask() {
    let scratch = Scratch::default();
    fit_timings(&scratch, "first", |n| n);
    openly(&scratch, &["fit", "timings.csv", "-o", "m.json"]);
    assert_eq!(mode(&scratch, "m.json"), 0o644);
}
