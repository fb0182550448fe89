//! Someone who follows a page: a folder with the examples, and the files and hosts that it assumes.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use ecost_tests::{Scratch, Testbed, binary, have, path_with_ecost, root, succeed};

use crate::checkout;

/// What pages call the reader's own, and how to make it.
const ASSUMED: [(&str, &str); 3] = [
    ("solver.model.json", "ecost fit examples/measurements/matmul.csv -o solver.model.json"),
    ("models/", "mkdir models; cp examples/eman/classify.model.json models/matmul.json"),
    (
        "workflow.toml",
        r#"printf '[[task]]\nname = "t"\nforeach = { i = "1..3" }\ncommand = "true"' > workflow.toml"#,
    ),
];
const ON_A_CLUSTER: [&str; 8] = [
    "srun",
    "sbatch",
    "submit",
    "--ssh",
    "--slurm",
    "resources.toml",
    "examples/coupled/resources.toml",
    "examples/coupled/report.txt",
];

pub(crate) struct Reader<'a> {
    service: Option<Child>,
    scratch: Scratch,
    testbed: Option<&'a Testbed>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(testbed: Option<&'a Testbed>) -> Self {
        let scratch = Scratch::default();
        succeed(scratch.program("cp").arg("-r").arg(root().join("examples")).arg("."));
        scratch.write(".curlrc", "fail-with-body\nnoproxy = *\n");
        if let Some(testbed) = testbed {
            // OpenSSH ignores HOME, at both ends.
            let config = std::fs::read_to_string(testbed.path("ssh_config")).unwrap();
            scratch.write(".ssh/config", config.replacen("Host ", "Host node1 node2 ", 1));
            let there = "cd $HOME; export HOME=$HOME ECOST_CACHE_DIR='$ECOST_CACHE_DIR'";
            let ssh = format!(
                r#"PATH=${{PATH#*:}} exec ssh -F ~/.ssh/config "${{@:1:$#-1}}" "{there}; ${{!#}}""#
            );
            scratch.write(".bin/ssh", format!("#!/bin/bash\n{ssh}\n"));
            succeed(scratch.program("chmod").args(["+x", ".bin/ssh"]));
        }
        Self { service: None, scratch, testbed }
    }

    fn shell(&self, script: &str) -> Command {
        let mut path = self.scratch.path(".bin:").into_os_string();
        path.push(path_with_ecost());
        let mut shell = self.scratch.program("bash");
        shell.env("PATH", path).env("HOME", self.scratch.path(""));
        shell.env("PYTHONPATH", root().join("python"));
        shell.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
        shell.envs(self.testbed.map(|testbed| ("SLURM_CONF", testbed.path("slurm.conf"))));
        shell.args(["-euxo", "pipefail", "-c", script]);
        shell
    }

    /// Runs a script that must succeed, and gives what it printed.
    pub(crate) fn run(&self, script: &str) -> String {
        succeed(&mut self.shell(script))
    }

    /// Runs a command as it is written, or says why it was not run.
    pub(crate) fn follow(&mut self, command: &str) -> Result<String, &'static str> {
        let words = shlex::split(command).unwrap();
        let has = |word: &str| words.iter().any(|own| own == word);
        if words == ["make", "demo"] {
            let mut make = self.shell(command);
            return Ok(succeed(make.current_dir(root()).env("ECOST_BIN", binary())));
        }
        if checkout::check(command) {
            return Err("takes minutes or installs; what it names exists");
        }
        if self.testbed.is_none() && ON_A_CLUSTER.into_iter().any(has) {
            return Err("needs the testbed");
        }
        if has("sacct") {
            return with_accounting(command);
        }
        for (_, make) in ASSUMED.iter().filter(|(f, _)| has(f) && !self.scratch.path(f).exists()) {
            self.run(make);
        }
        match words[0].as_str() {
            "ecost" if has("serve") => self.serve(command),
            "curl" if self.service.is_none() || !have("curl") => Err("needs curl and the service"),
            _ => Ok(self.run(command)),
        }
    }

    /// Leaves the service running, and gives its first line.
    fn serve(&mut self, command: &str) -> Result<String, &'static str> {
        let mut shell = self.shell(&format!("exec {command}"));
        let mut service = shell.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut address = String::new();
        BufReader::new(service.stdout.as_mut().unwrap()).read_line(&mut address).unwrap();
        if address.is_empty() {
            let said = String::from_utf8(service.wait_with_output().unwrap().stderr).unwrap();
            assert!(said.contains("already in use"), "{said}");
            return Err("needs a port that is taken");
        }
        self.service = Some(service);
        Ok(address)
    }
}

/// Runs a command that writes `log` on a cluster that has accounted for one job, which ecost must
/// then find there.
fn with_accounting(command: &str) -> Result<String, &'static str> {
    let testbed = Testbed::with_accounting().ok_or("needs the testbed")?;
    let reader = Reader::new(Some(&testbed));
    reader
        .run("srun true; timeout 120 sh -c 'until sacct -nX | grep COMPLETED; do sleep 0.2; done'");
    let printed = reader.run(command);
    assert_eq!(reader.scratch.json(&["queue", "log", "--replay", "--json"])["jobs"][0]["id"], "1");
    Ok(printed)
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        if let Some(service) = &mut self.service {
            let _ = service.kill();
            let _ = service.wait();
        }
    }
}
