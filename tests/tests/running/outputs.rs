//! What becomes of the files that are at a task's outputs.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::harness::{Flow, RUN, each};

const STATE: &str = ".ecost/runs/w.json";

fn define(flow: &Flow<'_>, command: &str, outputs: &[&str]) {
    flow.tasks(json!([{"name": "t", "command": command, "outputs": outputs}]));
}

fn listing(flow: &Flow<'_>, folder: &str) -> String {
    let names = fs::read_dir(flow.path(folder)).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names.join(" ")
}

pub(crate) fn check_replacement(flow: &Flow<'_>) {
    flow.write("out", "by hand");
    define(flow, "echo half > out; tpyo", &["out"]);
    let plan = ecost_tests::succeed(&mut flow.ecost(&[&RUN[..4], &["--dry-run"]].concat()));
    assert!(plan.contains("would replace out, which ecost did not make"), "{plan}");
    flow.fail();
    assert_eq!(flow.read("out"), "by hand");

    define(flow, "echo good > out", &["out"]);
    flow.run();
    assert_eq!(flow.read(&format!("{STATE}/replaced/2/out")), "by hand");

    define(flow, "echo half > out; tpyo", &["out"]);
    for _ in 0..2 {
        assert!(flow.fail().1.contains(&format!("last good outputs are kept in {STATE}/previous")));
        assert_eq!(flow.read(&format!("{STATE}/previous/out")), "good\n");
    }
    define(flow, "echo better > out", &["out"]);
    flow.run();
    assert!(!flow.path(&format!("{STATE}/previous")).exists());
    assert_eq!(flow.read(&format!("{STATE}/replaced/2/out")), "by hand");
}

#[test]
fn a_file_that_no_task_made_is_never_lost_and_a_result_is_kept_until_it_is_made_again() {
    check_replacement(&Flow::new(json!([])));
}

#[test]
fn a_users_file_in_an_output_folder_survives_a_task_that_writes_over_it() {
    let flow = Flow::new(json!([]));
    flow.write("out/a", "mine\n");
    flow.write("out/b", "untouched");
    for command in ["tpyo > out/a", "echo x >> out/a; false", "rm out/a; false"] {
        define(&flow, command, &["out"]);
        flow.fail();
        assert_eq!(flow.read("out/a"), "mine\n", "{command}");
    }
    assert!(!flow.path(&format!("{STATE}/replaced")).exists());
    define(&flow, "echo x >> out/a", &["out"]);
    flow.run();
    assert_eq!([flow.read("out/a"), flow.read("out/b")], ["mine\nx\n", "untouched"]);
    assert_eq!(flow.read(&format!("{STATE}/replaced/4/out/a")), "mine\n");
    assert_eq!(listing(&flow, &format!("{STATE}/replaced/4/out")), "a");
}

#[test]
fn partial_outputs_keep_their_paths() {
    let flow = Flow::new(json!([]));
    define(&flow, "echo 1 > a/x; echo 2 > b/x; exit 1", &["a/x", "b/x"]);
    flow.fail();
    let kept = |path| flow.read(&format!("{STATE}/attempts/1-1.partial/{path}"));
    assert_eq!(["a/x", "b/x"].map(kept), ["1\n", "2\n"]);
}

pub(crate) fn check_folder(flow: &Flow<'_>) {
    flow.tasks(json!([
        {"name": "split", "command": "mkdir -p d; split -l1 list d/p", "inputs": ["list"], "outputs": ["d"]},
        {"name": "join", "command": "cat d/p* > all", "inputs": ["d"], "outputs": ["all"]},
    ]));
    let states = || each(&flow.run()["tasks"], "state").join(" ");
    flow.write("d/notes", "mine");
    flow.write("list", "1\n2\n3\n");
    assert_eq!([states(), states()], ["finished finished", "up_to_date up_to_date"]);

    fs::remove_file(flow.path("d/pab")).unwrap();
    assert_eq!((states(), flow.read("d/pab")), ("finished up_to_date".into(), "2\n".into()));
    flow.write("d/paa", "edited");
    assert_eq!((states(), flow.read("d/paa")), ("finished up_to_date".into(), "1\n".into()));
    assert_eq!(flow.read(&format!("{STATE}/edited/4/d/paa")), "edited");
    flow.write("d/pzz", "added\n");
    assert_eq!(
        (states(), flow.read("all")),
        ("up_to_date finished".into(), "1\n2\n3\nadded\n".into())
    );
    fs::remove_file(flow.path("d/pzz")).unwrap();

    flow.write("list", "9\n");
    flow.run();
    assert_eq!((flow.read("all"), listing(flow, "d")), ("9\n".into(), "notes paa".into()));
    assert_eq!(listing(flow, &format!("{STATE}/previous/d")), "pab pac");
}

#[test]
fn a_folder_is_watched_file_by_file_and_keeps_what_its_task_did_not_write() {
    check_folder(&Flow::new(json!([])));
}

#[test]
fn a_retry_finds_no_leftovers_in_its_folder_and_leaves_other_tasks_files_alone() {
    let flow = Flow::new(json!([]));
    let retried = "mkdir -p d/sub; touch d/sub/$ECOST_ATTEMPT; until test -e d/other; do sleep 0.05; done; test $ECOST_ATTEMPT = 2";
    flow.tasks(json!([
        {"name": "t", "command": retried, "outputs": ["d"], "retries": 1},
        {"name": "other", "command": "sleep 0.1; date > d/other", "outputs": ["d/other"]},
    ]));
    flow.run();
    assert_eq!([listing(&flow, "d"), listing(&flow, "d/sub")], ["other sub", "2"]);
    fs::remove_file(flow.path("d/other")).unwrap();
    assert_eq!(each(&flow.run()["tasks"], "state"), ["up_to_date", "finished"]);
}

#[test]
fn a_link_that_the_user_made_is_written_through_and_one_that_the_task_made_is_replaced() {
    let flow = Flow::new(json!([]));
    flow.write("scratch/results/mine", "");
    flow.write("reference/genome", "ACGT");
    symlink("scratch/results", flow.path("results")).unwrap();
    symlink("scratch/table", flow.path("table")).unwrap();
    for word in ["one", "two"] {
        let command = format!(
            "touch results/{word}; echo {word} >> table; ln -s reference ref; ln -s ../../reference results/ref"
        );
        define(&flow, &command, &["results", "table", "ref"]);
        flow.run();
        assert!(["results", "table", "ref"].iter().all(|name| flow.path(name).is_symlink()));
        assert_eq!(flow.read("scratch/table").trim(), word);
        assert_eq!(
            listing(&flow, "scratch/results").replace(word, "").trim().replace("  ", " "),
            "mine ref"
        );
        assert_eq!(listing(&flow, "reference"), "genome");
        assert!(!flow.path(&format!("{STATE}/replaced")).exists());
        assert_eq!(each(&flow.run()["tasks"], "state"), ["up_to_date"]);
    }
}

#[test]
fn an_input_that_leads_to_an_output_is_a_dependency_or_else_refused() {
    let flow = Flow::new(json!([]));
    flow.write("data/raw", "precious");
    symlink("data/raw", flow.path("first")).unwrap();
    symlink("first", flow.path("second")).unwrap();
    symlink("data", flow.path("folder")).unwrap();
    for input in ["first", "second", "folder/raw"] {
        let command = format!("sort {input} > data/raw");
        flow.tasks(
            json!([{"name": "t", "command": command, "inputs": [input], "outputs": ["data/raw"]}]),
        );
        assert!(flow.fail().1.contains("leads to its own output `data/raw`"), "{input}");
        assert_eq!(flow.read("data/raw"), "precious");
    }
    fs::remove_dir_all(flow.path("data")).unwrap();
    flow.tasks(json!([
        {"name": "read", "command": "cat second folder/raw > copy", "inputs": ["second", "folder/raw"], "outputs": ["copy"]},
        {"name": "write", "command": "echo new > data/raw", "outputs": ["data/raw"]},
    ]));
    flow.run();
    assert_eq!(flow.read("copy"), "new\nnew\n");
}

#[test]
fn an_output_on_another_file_system_is_kept_there() {
    let (flow, other) = (Flow::new(json!([])), tempfile::tempdir_in("/dev/shm").unwrap());
    let out = other.path().join("out");
    fs::write(&out, "by hand").unwrap();
    for word in ["one", "two"] {
        define(&flow, &format!("echo {word} > {}", out.display()), &[out.to_str().unwrap()]);
        flow.run();
    }
    let found = ecost_tests::succeed(flow.program("grep").args(["-rh", "."]).arg(other.path()));
    let mut found: Vec<_> = found.lines().collect();
    found.sort_unstable();
    assert_eq!(found, ["by hand", "two"]);
}

#[test]
fn only_its_owner_can_read_the_state_of_a_run() {
    let flow = Flow::new(json!([{"name": "t", "command": "true", "env": {"TOKEN": "secret"}}]));
    fs::create_dir_all(flow.path(STATE)).unwrap();
    flow.run();
    for path in [STATE, ".state/ecost/history.sqlite"] {
        assert_eq!(flow.path(path).metadata().unwrap().permissions().mode() & 0o077, 0, "{path}");
    }
}
