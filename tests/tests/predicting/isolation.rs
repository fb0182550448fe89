//! Trial runs leave no trace.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use ecost_tests::{Scratch, binary, succeed};

use crate::{prediction, words};

fn names(scratch: &Scratch, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(scratch.path(folder)).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// A folder with an old result, a script that ruins it, and a second folder that it litters.
fn vandal(ending: &str) -> (Scratch, Scratch) {
    let (scratch, elsewhere) = (Scratch::default(), Scratch::default());
    scratch.write("result", "last week");
    elsewhere.write("log", "old");
    let far = elsewhere.path("").display().to_string();
    let script = format!(
        "set -e; grep -q week result; seq $1 >result; mkdir new; rm {far}/log; : >{far}/new; {ending}"
    );
    scratch.write("job.sh", script);
    (scratch, elsewhere)
}

fn assert_untouched(scratch: &Scratch, elsewhere: &Scratch, made: &[&str]) {
    assert_eq!(names(scratch, ""), [&["job.sh"], made, &["result"]].concat());
    assert_eq!(
        (scratch.read("result"), names(elsewhere, "")),
        ("last week".into(), vec!["log".into()])
    );
}

#[test]
fn no_command_that_measures_changes_a_file() {
    let (scratch, elsewhere) = vandal("");
    scratch.ok(&words("estimate --at n=200000 --budget 20s -o m.json -- sh job.sh {n}"));
    scratch.ok(&words("validate m.json --at n=1000"));
    scratch.ok(&words("profile -L n 10,20 --runs 2 -o p.json -- sh job.sh {n}"));
    assert_untouched(&scratch, &elsewhere, &["m.json", "p.json"]);

    scratch.ok(&[&words("validate m.json --at n=2 --in-place -- sh -c")[..], &["seq {n} >result"]]
        .concat());
    assert_eq!(scratch.read("result"), "1\n2\n");
}

#[test]
fn a_killed_ecost_leaves_neither_writes_nor_samples() {
    let ((scratch, elsewhere), temporary) =
        (vandal("echo ruined >&2; sleep 600"), Scratch::default());
    let mut command = scratch.command(&words("profile -L n 5 --show-output -- sh job.sh {n}"));
    let mut ecost =
        command.env("TMPDIR", temporary.path("")).stderr(Stdio::piped()).spawn().unwrap();
    let said = std::io::BufRead::lines(std::io::BufReader::new(ecost.stderr.take().unwrap()));
    assert!(said.map(Result::unwrap).any(|line| line == "ruined"));
    ecost.kill().unwrap();
    ecost.wait().unwrap();
    for _ in 0..6000 {
        if !names(&temporary, "").is_empty() {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }
    assert_eq!(names(&temporary, ""), [""; 0]);
    assert_untouched(&scratch, &elsewhere, &[]);
}

#[test]
fn without_user_namespaces_the_working_folder_is_still_safe() {
    let scratch = Scratch::default();
    scratch.write("result", "last week");
    scratch.write("deck", "{n}\n");
    let job = "echo 0 >/proc/sys/user/max_user_namespaces && exec setpriv --bounding-set=-all --inh-caps=-all \"$0\" \
        profile -L n 7,8 --no-timing --show-output --template deck -o p.json -- sh -c 'cat deck >result; sed s/^/got/ result'";
    let output =
        scratch.program("unshare").args(["-r", "sh", "-c", job]).arg(binary()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && said.contains("got7\n") && said.contains("got8\n"),
        "{said}"
    );
    assert_eq!([scratch.read("result"), scratch.read("deck")], ["last week", "{n}\n"]);
}

#[test]
fn samples_are_closed_to_other_users() {
    let scratch = Scratch::default();
    scratch.write("private.txt", "patient\n".repeat(20_000));
    fs::set_permissions(scratch.path("private.txt"), fs::Permissions::from_mode(0o600)).unwrap();
    let look = "[ $(stat -c %a {input}) = 600 ] && [ $(stat -c %a $(dirname {input})) = 700 ]";
    scratch.ok(&[
        &words("profile --input private.txt -L input 10K --runs 1 -- sh -c")[..],
        &[look],
    ]
    .concat());
}

#[test]
fn a_template_is_found_under_its_own_name_and_on_standard_input() {
    let scratch = Scratch::default();
    scratch.write("deck", "{n}\n");
    scratch.write("job.sh", "read n <deck; head -c $n /dev/zero");
    let line = "estimate --template deck --at n=3e7 --budget 20s -o m.json --json -- sh job.sh";
    assert_eq!(prediction(&scratch, line)["written_bytes"], 3e7);
    scratch.ok(&words("validate m.json --at n=100"));
    assert!(
        scratch
            .fails(&words("validate m.json --at n=100 --in-place"))
            .contains("name the file in the command")
    );

    let mut command =
        scratch.command(&words("profile --template deck -L n 7 --runs 1 -- grep -x 7"));
    succeed(command.stdin(fs::File::open(scratch.path("deck")).unwrap()));
    scratch.ok(&words("profile --template deck -L n 7 --runs 1 --in-place -- grep -x 7 deck"));
    assert_eq!(scratch.read("deck"), "{n}\n");
    assert!(
        scratch.fails(&words("profile --template deck -L m 7 -- true")).contains("deck: neither")
    );
}
