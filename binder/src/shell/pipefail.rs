//! A pipeline fails if any of its stages does, unless that stage only lost its reader.
//!
//! The shell's `pipefail` gives the first half. For the second, each stage that writes to a pipe
//! gets a trap, which asks ecost about a status other than 0 while the pipe is still open.

use std::path::Path;

use super::syntax;
use crate::os;

/// The variable through which the traps find ecost.
const PROGRAM: &str = "ECOST_PROGRAM";
const OPEN: &str =
    r#"{ trap 's=$?; test $s = 0 || ! "$ECOST_PROGRAM" supervise --stage $s || exit 0' EXIT; ( "#;
const CLOSE: &str = " ); } ";
/// Where `sh` is a Dash without `pipefail`, Bash stands in, with Dash's `echo` and braces.
const LAUNCH: &str = r#"(set -o pipefail) 2>/dev/null && exec sh -o pipefail -c "$@"
exec bash --norc -p +B -O xpg_echo -o pipefail -c "$@""#;

/// The words to run in place of `sh -c SCRIPT`, behind any launcher, if the script has a pipeline.
pub(crate) fn with_pipefail(command: &[String]) -> Option<Vec<String>> {
    let [launcher @ .., shell, flag, script] = command else { return None };
    if shell != "sh" || flag != "-c" || !script.contains('|') {
        return None;
    }
    // A script that is not understood goes as it is, and then a closed pipe is a failure too.
    let guarded = match syntax::parse(script) {
        Some(parsed) if parsed.stages.is_empty() => return None,
        Some(parsed) => guard(script, &parsed.stages),
        None => script.clone(),
    };
    let program = crate::shell::quote(&std::env::current_exe().ok()?.to_string_lossy());
    let launch = format!("export {PROGRAM}={program}; {LAUNCH}");
    let words = [shell.clone(), flag.clone(), launch, "sh".into(), guarded, "sh".into()];
    Some([launcher, &words].concat())
}

fn guard(script: &str, stages: &[std::ops::Range<usize>]) -> String {
    // These report on the shell that they run in, which a trap and a subshell would change.
    let is_about_the_shell = |stage: &str| {
        ["$?", "PIPESTATUS"].iter().any(|name| stage.contains(name))
            || matches!(stage.split_whitespace().next(), Some("jobs" | "trap"))
    };
    let guarded = stages.iter().filter(|stage| !is_about_the_shell(&script[(*stage).clone()]));
    let mut marks: Vec<_> = guarded.flat_map(|s| [(s.start, OPEN), (s.end, CLOSE)]).collect();
    marks.sort_unstable();
    let (mut text, mut done) = (String::new(), 0);
    for (at, mark) in marks {
        text.extend([&script[done..at], mark]);
        done = at;
    }
    text + &script[done..]
}

/// Whether a stage that ended with `status`, and whose streams this process has, only died because
/// its reader had finished. Python, Java and others ignore SIGPIPE, and report the failed write.
pub fn died_of_closed_pipe(status: i32) -> bool {
    let complained = || {
        let log = Path::new("/dev/stderr");
        let said = if log.is_file() { crate::logs::tail(log) } else { String::new() };
        ["Broken pipe", "EPIPE", "SIGPIPE"].iter().any(|sign| said.contains(sign))
    };
    os::stdout_has_no_reader() && (status == 128 + libc::SIGPIPE || complained())
}
