//! A real batch system and sshd for a test's own use.

use std::path::PathBuf;
use std::process::Command;

use crate::{missing, root, succeed};

/// Whether this is root. If not, the test is skipped, or fails in CI.
pub fn is_root() -> bool {
    // SAFETY: the call takes no arguments and cannot fail.
    let root = unsafe { libc::geteuid() } == 0;
    if !root {
        missing("it needs root");
    }
    root
}

/// A batch system and an SSH server, stopped when dropped. `tests/testbed/` describes each system.
pub struct Testbed(tempfile::TempDir);

impl Testbed {
    /// Starts a Slurm of three nodes, or skips the test outside CI.
    pub fn start() -> Option<Self> {
        Self::up(&[])
    }

    /// The same with `slurmdbd`, the account `lab`, arrays of at most five, and a second cluster, `west`.
    pub fn with_accounting() -> Option<Self> {
        Self::up(&["accounting"])
    }

    /// The same as [`Self::start`], with two make-believe GPUs and 1000 MiB of scratch space on each
    /// node of `slow`.
    pub fn with_gpus() -> Option<Self> {
        Self::up(&["gpus"])
    }

    /// Starts an HTCondor pool, or skips the test outside CI.
    pub fn htcondor() -> Option<Self> {
        Self::up(&["htcondor"])
    }

    /// Starts a Grid Engine cell, or skips the test outside CI.
    pub fn gridengine() -> Option<Self> {
        Self::up(&["gridengine"])
    }

    /// Starts an imitation of the EC2 API, or skips the test outside CI.
    pub fn ec2() -> Option<Self> {
        Self::up(&["ec2"])
    }

    fn up(options: &[&str]) -> Option<Self> {
        let testbed = Self(tempfile::tempdir().ok().filter(|_| is_root())?);
        let output = testbed.script("up").args(options).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        if said.contains("testbed: missing") || said.contains("must resolve to a loopback") {
            missing(said.trim());
            return None;
        }
        assert!(output.status.success(), "{said}");
        Some(testbed)
    }

    fn script(&self, verb: &str) -> Command {
        let mut command = Command::new(root().join("tests/testbed.sh"));
        command.arg(verb).arg(self.path(""));
        command
    }

    /// The path of `name` in its folder, such as `slurm.conf` or `ssh_config`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("bed").join(name)
    }

    /// The variables with which a program finds the batch system and its commands.
    pub fn environment(&self) -> Vec<(String, String)> {
        let lines = std::fs::read_to_string(self.path("environment")).expect("the testbed is up");
        let pairs = lines.lines().filter_map(|line| line.split_once('='));
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// Runs a script of the batch system's commands, which must succeed, and returns its stdout.
    pub fn shell(&self, script: &str) -> String {
        let script = format!("PATH=$PATH:/usr/sbin; {script}");
        succeed(Command::new("sh").args(["-c", &script]).envs(self.environment()))
    }

    /// Runs one of Slurm's commands.
    pub fn slurm(&self, script: &str) -> String {
        self.shell(script)
    }

    /// Fills so many nodes of a partition with a job that may take five minutes, and gives its number.
    pub fn fill(&self, partition: &str, nodes: u32) -> String {
        let request = format!("-p {partition} -N {nodes} --exclusive -t 5 -o /dev/null");
        let job = self.slurm(&format!("sbatch --parsable {request} --wrap 'sleep 300'"));
        let job = job.trim().to_owned();
        self.slurm(&format!(
            "timeout 120 sh -c 'until squeue -h -j {job} -t running | grep -q .; do sleep 0.1; done'"
        ));
        job
    }

    /// A line for each of Slurm's reservations.
    pub fn reservations(&self) -> Vec<String> {
        let listing = self.slurm("scontrol --oneliner show reservation");
        listing
            .lines()
            .filter(|line| line.starts_with("ReservationName="))
            .map(String::from)
            .collect()
    }

    /// Waits until Slurm has no job and no reservation, but not until any could have expired.
    pub fn await_idle(&self) {
        let since = std::time::Instant::now();
        loop {
            let left = (self.reservations(), self.slurm("squeue -h -o '%i %j %T %r'"));
            if left == Default::default() {
                return;
            }
            assert!(since.elapsed().as_secs() < 60, "these are left: {left:?}");
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    }

    /// The names of all of Slurm's jobs so far, one for each element of an array.
    pub fn jobs(&self) -> Vec<String> {
        self.slurm("squeue -h -r -t all -o %j").lines().map(String::from).collect()
    }
}

impl Drop for Testbed {
    fn drop(&mut self) {
        let _ = self.script("down").output();
    }
}
