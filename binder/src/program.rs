//! Running a program for what it prints.

use std::io::Write;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

/// What a program printed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ran {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a program on a short input. One that cannot start has failed, and says so on stderr.
pub(crate) fn run(command: &[String], input: &[u8], prepare: fn(&mut Command)) -> Ran {
    let mut program = Command::new(&command[0]);
    prepare(&mut program);
    program.args(&command[1..]).stdin(Stdio::piped());
    let ran = |program: &mut Command| {
        let mut child = program.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        // A program that does not read its input says why, or does not need it.
        let _ = child.stdin.take().map(|mut pipe| pipe.write_all(input));
        child.wait_with_output()
    };
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    let (succeeded, stdout, stderr) = match ran(&mut program) {
        Ok(output) => (output.status.success(), text(output.stdout), text(output.stderr)),
        Err(error) => (false, String::new(), format!("cannot run `{}`: {error}", command[0])),
    };
    Ran { succeeded, stdout, stderr }
}
