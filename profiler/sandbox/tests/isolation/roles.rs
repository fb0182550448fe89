//! The parts of ecost and of the keeper, as small as they can be.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio, exit};

use ecost_os::seccomp::{self, Test, Width, rule};
use ecost_sandbox::{Isolation, Sandbox, Scratch};
use rustix::process::{self, Signal};

/// Runs each script among the arguments as a trial, and prints the method and what they print.
pub(crate) fn ecost() {
    env::var("LACKS").unwrap_or_default().split_whitespace().for_each(remove_from_kernel);
    if let Err(error) = run_trials() {
        println!("{error}");
        exit(1);
    }
}

fn run_trials() -> ecost_units::Result<()> {
    let scratch = Scratch::create()?;
    let isolation = Isolation::detect(&scratch)?;
    println!("method: {isolation}; hint: {}", isolation.hint().is_some());
    let (reports, filled) = (scratch.path().join("reports"), scratch.path().join("filled"));
    fs::create_dir(&reports).unwrap();
    fs::write(&filled, "filled\n").unwrap();
    fs::write(scratch.path().join("sample"), "sample\n").unwrap();
    let deck = env::var_os("DECK").map(|deck| (deck.into(), filled));
    for script in env::args().skip(2) {
        let (sandbox, _guard) =
            isolation.sandbox(&scratch, vec![reports.clone()], Vec::from_iter(deck.clone()))?;
        let mut keeper = Command::new("/proc/self/exe");
        keeper.args(["--as-keeper", &script]).env("SCRATCH", scratch.path()).process_group(0);
        let mut keeper = keeper.stdin(Stdio::piped()).spawn().unwrap();
        serde_json::to_writer(keeper.stdin.take().unwrap(), &sandbox).unwrap();
        assert!(keeper.wait().unwrap().success(), "the trial failed");
    }
    println!("report: {}", fs::read_to_string(reports.join("report")).unwrap_or_default());
    Ok(())
}

/// Makes the kernel answer as one without `feature` does.
fn remove_from_kernel(feature: &str) {
    let (call, rules) = match feature {
        // Only overlays are mounted with no flags.
        "overlay" => (libc::SYS_mount, vec![rule([(3, Width::Dword, Test::Eq, 0)])]),
        "mount_setattr" => (libc::SYS_mount_setattr, Vec::new()),
        "pivot_root" => (libc::SYS_pivot_root, Vec::new()),
        "landlock" => (libc::SYS_landlock_create_ruleset, Vec::new()),
        "seccomp" => (libc::SYS_seccomp, Vec::new()),
        _ => panic!("unknown feature {feature}"),
    };
    seccomp::refuse([(call, rules)].into()).unwrap();
}

/// Runs the script with the file `input`, opened outside the sandbox, as its standard input.
pub(crate) fn keeper() {
    let sandbox: Sandbox = serde_json::from_reader(io::stdin()).unwrap();
    let mut input = File::open("input").unwrap();
    input.read_exact(&mut [0]).unwrap();
    // A signal that is ignored, so that a killed ecost leaves the trial running.
    process::set_parent_process_death_signal(Some(Signal::WINCH)).unwrap();
    sandbox.enter().unwrap();
    assert_eq!(process::parent_process_death_signal().unwrap(), Some(Signal::WINCH));
    check_supervision();
    let script = env::args().nth(2).unwrap();
    let status = Command::new("sh").args(["-euc", &script]).stdin(input).status().unwrap();
    exit(status.code().unwrap_or(1));
}

/// Checks that a child can be measured, signalled and reaped.
fn check_supervision() {
    let mut child = Command::new("sh");
    child.args(["-c", "echo; read -r _"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = child.spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    for file in ["status", "smaps_rollup", "io", "fdinfo/0"] {
        assert!(!fs::read(format!("/proc/{}/{file}", child.id())).unwrap().is_empty());
    }
    fs::read_link(format!("/proc/{}/fd/0", child.id())).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
}
