//! Workflows to run, a testbed to run them on, and ways to watch.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use ecost_tests::{Scratch, binary, succeed};
pub(crate) use ecost_tests::{Testbed, is_root};
use serde_json::{Value, json};

pub(crate) const RUN: &[&str] = &["run", "w.json", "--resources", "r.json", "--json"];

/// The user and the group `nobody`.
const NOBODY: u32 = 65534;

/// A scratch folder with a workflow and its resources.
pub(crate) struct Flow<'a> {
    pub scratch: Scratch,
    /// A library in the folder that ecost is started with.
    pub preload: Option<&'a str>,
    pub testbed: Option<&'a Testbed>,
    pub is_unprivileged: bool,
}

impl std::ops::Deref for Flow<'_> {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl<'a> Flow<'a> {
    /// On four local cores.
    pub(crate) fn new(tasks: Value) -> Self {
        let flow = Self {
            scratch: Scratch::default(),
            preload: None,
            testbed: None,
            is_unprivileged: false,
        };
        flow.tasks(tasks);
        flow.resources(json!([{"name": "local", "cores": 4}]));
        flow
    }

    /// On the testbed's resources of these names.
    pub(crate) fn on(testbed: &'a Testbed, names: &[&str], tasks: Value) -> Self {
        let mut flow = Self::new(tasks);
        flow.testbed = Some(testbed);
        fs::copy(testbed.path("ssh_config"), flow.path("ssh_config")).unwrap();
        let ssh = |name, host| json!({"name": name, "backend": "ssh", "host": host, "ssh_config": "ssh_config", "cores": 4, "workdir": testbed.path("re mote's")});
        let with = |mut resource: Value, key: &str, value: Value| {
            resource[key] = value;
            resource
        };
        let resource = |name: &&'static str| match *name {
            "local" => json!({"name": name, "cores": 4}),
            "a" => ssh(*name, "testbed-a"),
            "b" => ssh(*name, "testbed-b"),
            "shared" => with(ssh(*name, "testbed-b"), "shared", json!(true)),
            "login" => with(ssh(*name, "testbed-a"), "backend", json!("slurm")),
            "fast" => json!({"name": name, "backend": "slurm", "partition": "fast", "cores": 8}),
            _ => {
                json!({"name": name, "backend": "slurm", "partition": "slow", "cores": 8, "nodes": 2})
            }
        };
        const ALL: [&str; 7] = ["local", "a", "b", "shared", "login", "fast", "slow"];
        flow.resources(ALL.iter().filter(|name| names.contains(name)).map(resource).collect());
        flow
    }

    /// The same for a user without privileges, who may not be able to enter the checkout.
    pub(crate) fn unprivileged(mut self) -> Self {
        let copy = self.path("ecost");
        fs::hard_link(binary(), &copy).or_else(|_| fs::copy(binary(), &copy).map(drop)).unwrap();
        chown(self.path(""), Some(NOBODY), Some(NOBODY)).unwrap();
        let above = self.testbed.map(|testbed| testbed.path(".."));
        above
            .iter()
            .for_each(|it| fs::set_permissions(it, PermissionsExt::from_mode(0o755)).unwrap());
        self.is_unprivileged = true;
        self
    }

    pub(crate) fn tasks(&self, tasks: Value) {
        self.write("w.json", json!({ "task": tasks }).to_string());
    }

    pub(crate) fn resources(&self, resources: Value) {
        self.write("r.json", json!({ "resource": resources }).to_string());
    }

    pub(crate) fn ecost(&self, args: &[&str]) -> Command {
        let mut command = self.command(args);
        if self.is_unprivileged {
            command = self.program(self.path("ecost"));
            command.args(args).uid(NOBODY).gid(NOBODY).env("PATH", "/usr/bin:/bin");
            command.env("HOME", self.path("")).env("ECOST_CACHE_DIR", self.path(".cache"));
        }
        command.envs(self.preload.map(|name| ("LD_PRELOAD", self.path(name))));
        command.envs(self.testbed.iter().flat_map(|testbed| testbed.environment()));
        command
    }

    /// Runs the workflow to success, and gives its record.
    pub(crate) fn run(&self) -> Value {
        serde_json::from_str(&succeed(&mut self.ecost(RUN))).unwrap()
    }

    /// Runs it to failure, and gives its record, if it got so far, and its stderr.
    pub(crate) fn fail(&self) -> (Value, String) {
        let output = self.ecost(RUN).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(output.status.code(), Some(1), "{stderr}");
        (serde_json::from_slice(&output.stdout).unwrap_or_default(), stderr)
    }

    /// Starts it, with its stderr in `stderr`.
    pub(crate) fn start(&self, more: &[&str]) -> Started {
        let stderr =
            fs::File::options().append(true).create(true).open(self.path("stderr")).unwrap();
        Started(
            self.ecost(&[RUN, more].concat()).stdout(Stdio::null()).stderr(stderr).spawn().unwrap(),
        )
    }

    pub(crate) fn status(&self) -> Value {
        self.json(&["status", "--json"])
    }

    /// A shell command that notes in `ran` that it has run, from any folder of this machine.
    pub(crate) fn noting(&self, word: &str) -> String {
        format!("echo {word} >> {}", self.path("ran").display())
    }

    /// A shell command that waits for [`Flow::open_gate`].
    pub(crate) fn gate(&self) -> String {
        format!(
            "until test -e {0}gate || ! test -d {0}; do sleep 0.05; done",
            self.path("").display()
        )
    }

    pub(crate) fn open_gate(&self) {
        self.write("gate", "");
    }

    /// The words noted so far, sorted.
    pub(crate) fn ran(&self) -> Vec<String> {
        let mut words: Vec<String> = fs::read_to_string(self.path("ran"))
            .unwrap_or_default()
            .lines()
            .map(String::from)
            .collect();
        words.sort();
        words
    }

    pub(crate) fn await_ran(&self, count: usize) {
        eventually("the tasks to start", || self.ran().len() >= count);
    }

    /// Fails if any process that mentions this folder is left.
    pub(crate) fn assert_no_strays(&self) {
        let folder = self.path("").to_string_lossy().trim_end_matches('/').to_owned();
        let is_stray = |process: &PathBuf| {
            let texts =
                ["environ", "cmdline"].map(|file| fs::read(process.join(file)).unwrap_or_default());
            texts.iter().any(|text| String::from_utf8_lossy(text).contains(&folder))
        };
        // An agent whose pipe was just closed may take a moment to notice.
        let processes = || fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        within(5, "stray processes to end", || !processes().any(|process| is_stray(&process)));
    }
}

/// A controller in the background, killed if a test fails.
pub(crate) struct Started(pub Child);

impl Started {
    pub(crate) fn signal(&self, signal: i32) {
        kill(self.0.id() as i32, signal);
    }

    pub(crate) fn code(&mut self) -> Option<i32> {
        eventually("ecost to exit", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }

    /// Its agents and `ssh` clients.
    pub(crate) fn children(&self) -> Vec<i32> {
        let parent = |pid: &i32| {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
            stat.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse::<u32>().ok()
        };
        let all = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        all.filter(|pid| parent(pid) == Some(self.0.id())).collect()
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) fn kill(pid: i32, signal: i32) {
    // SAFETY: the call takes no pointers.
    unsafe { libc::kill(pid, signal) };
}

pub(crate) fn eventually(what: &str, holds: impl FnMut() -> bool) {
    within(180, what, holds);
}

pub(crate) fn within(seconds: u64, what: &str, mut holds: impl FnMut() -> bool) {
    let since = Instant::now();
    while !holds() {
        assert!(since.elapsed().as_secs() < seconds, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub(crate) fn task<'r>(record: &'r Value, id: &str) -> &'r Value {
    let found =
        record["tasks"].as_array().and_then(|tasks| tasks.iter().find(|task| task["id"] == id));
    found.unwrap_or_else(|| panic!("no task {id} in {record}"))
}

/// One field of each task, or of each attempt of a task.
pub(crate) fn each<'r>(list: &'r Value, field: &str) -> Vec<&'r str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap_or("none")).collect()
}

/// Runs tasks whose names, paths and arguments would hurt in a shell or a batch system's pattern.
pub(crate) fn check_awkward_text(flow: &Flow<'_>) {
    let texts = [
        "two words",
        "it's \"quoted\"",
        "$(touch hurt) `touch hurt` $HOME",
        "%j %A\\n",
        "line\n#SBATCH -t 0\n#$ -h\nORDERS\n",
        "-n é*;&",
    ];
    let script = r#"printf '%s|%s|%s|' "$ECOST_TASK" "$1" "$TEXT" | cat - "./$1.in" > "./$1/$1""#;
    let task = |text: &&str| {
        flow.write(&format!("{text}.in"), text);
        json!({"name": text, "command": ["sh", "-c", script, "sh", text], "env": {"TEXT": text},
            "inputs": [format!("{text}.in")], "outputs": [format!("{text}/{text}")]})
    };
    flow.tasks(texts.iter().map(task).collect());
    assert_eq!(each(&flow.run()["tasks"], "id"), texts);
    for text in texts {
        assert_eq!(flow.read(&format!("{text}/{text}")), [text; 4].join("|"));
    }
    assert!(!flow.path("hurt").exists());
}

/// Cancels a run in each way while a task and its escaped child are running.
pub(crate) fn check_cancellation(flow: &Flow<'_>) {
    let (gate, note) = (flow.gate(), flow.noting("x"));
    flow.tasks(json!([
        {"name": "long", "command": format!("echo part > out; setsid sh -c '{gate}' & {note}; {gate}"), "outputs": ["out"]},
        {"name": "next", "command": flow.noting("next"), "inputs": ["out"]},
    ]));
    for (round, way) in ["interrupt", "cancel", "kill and cancel"].into_iter().enumerate() {
        let mut controller = flow.start(&[]);
        flow.await_ran(round + 1);
        match way {
            "interrupt" => controller.signal(libc::SIGINT),
            "cancel" => drop(succeed(&mut flow.ecost(&["cancel"]))),
            _ => {
                drop(controller);
                assert_eq!(flow.status()["state"], "interrupted");
                succeed(&mut flow.ecost(&["cancel", "w.json"]));
                flow.assert_no_strays();
                assert_eq!(flow.status()["state"], "cancelled");
                break;
            }
        }
        assert_eq!(controller.code(), Some(130), "{way}: {}", flow.read("stderr"));
        flow.assert_no_strays();
    }
    assert_eq!(flow.ran(), ["x"; 3]);
    assert!(!flow.path("out").exists());
}
