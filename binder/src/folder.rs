//! `.ecost`, beside a workflow: the lock of the folder, and each workflow's journal and logs.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use ecost_os::atomic::replace;
use ecost_os::lock::{LEASE, Lock, Owner, host_name};
use ecost_record::{Run, RunState, TaskState};
use ecost_units::stored::Stored;
use ecost_units::{Error, Result};

use crate::attempt::now;
use crate::journal::Past;
use crate::spool::{self, Place};

/// Where the runs of one workflow keep their state.
#[derive(Clone, Debug)]
pub struct RunFolder {
    pub(crate) place: Place,
    pub(crate) name: String,
}

impl RunFolder {
    /// The state of the workflow in this file.
    pub fn of(workflow: &Path) -> Result<Self> {
        let folder = workflow
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let root = fs::canonicalize(folder).map_err(|error| Error::io("read", folder, &error))?;
        let name =
            workflow.file_name().and_then(|name| name.to_str()).filter(|_| root.to_str().is_some());
        let name = name.ok_or_else(|| {
            Error::new("the path is not UTF-8 text", "rename the file or its folder")
                .in_file(workflow)
        })?;
        Ok(Self {
            place: Place { spool: root.join(".ecost/runs").join(name), root },
            name: name.to_owned(),
        })
    }

    /// The state of a workflow that has been run. A folder stands for the last one run in it.
    pub fn find(path: &Path) -> Result<Self> {
        let runs = fs::read_dir(path.join(".ecost/runs")).into_iter().flatten().flatten();
        let dated = runs.filter_map(|run| {
            Some((run.path().join("journal").metadata().ok()?.modified().ok()?, run.file_name()))
        });
        let found = match dated.max() {
            Some((_, name)) => Some(Self::of(&path.join(name))?),
            None if path.is_dir() => None,
            None => Some(Self::of(path)?).filter(|folder| folder.journal().exists()),
        };
        found.ok_or_else(|| {
            Error::new("there is no run here", "start one with `ecost run WORKFLOW`").in_file(path)
        })
    }

    /// The workflow's file.
    pub fn workflow(&self) -> PathBuf {
        self.place.root.join(&self.name)
    }

    /// The log of the attempt with this id.
    pub fn log(&self, attempt: &str) -> PathBuf {
        self.place.attempts().join(format!("{attempt}.log"))
    }

    /// The last few lines of that log, if it exists.
    pub fn log_tail(&self, attempt: &str) -> Option<String> {
        Some(self.log(attempt)).filter(|log| log.is_file()).map(|log| crate::logs::tail(&log))
    }

    /// The variables that were set for each attempt, by its id.
    pub fn environments(&self) -> Result<HashMap<String, BTreeMap<String, String>>> {
        let attempts = Past::read(&self.journal())?.attempts.into_iter();
        Ok(attempts.map(|(id, (start, _))| (id.to_string(), start.order.env)).collect())
    }

    /// The ids of each task's attempts in all runs so far, oldest first.
    pub fn attempts(&self) -> Result<HashMap<String, Vec<String>>> {
        let mut by_task: HashMap<String, Vec<String>> = HashMap::new();
        for (id, (start, _)) in Past::read(&self.journal())?.attempts {
            by_task.entry(start.order.task).or_default().push(id.to_string());
        }
        Ok(by_task)
    }

    /// The plan that says which groups were admitted, if they had to bid.
    pub fn award(&self) -> PathBuf {
        self.place.spool.join("award.json")
    }

    pub(crate) fn journal(&self) -> PathBuf {
        self.place.journal()
    }

    /// The file whose presence asks a live controller to stop.
    pub(crate) fn stop_request(&self) -> PathBuf {
        self.place.spool.join("cancel")
    }

    fn lock_folder(&self) -> PathBuf {
        self.place.root.join(".ecost/held")
    }

    /// The file that names the workflow that last took the lock, and who ran it.
    fn last_file(&self) -> PathBuf {
        self.place.root.join(".ecost/lock")
    }

    fn last(&self) -> (String, String) {
        serde_json::from_slice(&fs::read(self.last_file()).unwrap_or_default()).unwrap_or_default()
    }

    /// Whether a controller is at work on this workflow.
    pub(crate) fn is_live(&self) -> bool {
        Lock::holder(&self.lock_folder()).is_some() && self.last().0 == self.name
    }

    /// Keeps other runs out of the folder until the lock is dropped.
    pub(crate) fn lock(&self) -> Result<Lock> {
        let path = self.lock_folder();
        let unwritable = |error: io::Error| Error::io("write", &path, &error);
        spool::make_private(&self.place.spool)
            .and_then(|()| fs::create_dir_all(self.place.attempts()))
            .map_err(unwritable)?;
        // A controller that has been killed takes a moment to end.
        let taken = Lock::take(&path, Duration::from_millis(500)).map_err(unwritable)?;
        let lock = taken.map_err(|Owner { pid, host, .. }| {
            let cause = format!(
                "another run is at work in this folder: `{}`, by process {pid} on {host}",
                self.last().0
            );
            let mut remedy = "wait for it, or stop it with `ecost cancel`".to_owned();
            if host != host_name() {
                remedy +=
                    &format!("; if it has died, its lock lapses within {} s", LEASE.as_secs());
            }
            Error::new(cause, remedy).in_file(&self.place.root)
        })?;
        let other = self.last().0;
        let at_work = |past: Past| past.unfinished_since.is_some() && past.open().next().is_some();
        if !other.is_empty()
            && other != self.name
            && at_work(Past::read(&Self::of(&self.place.root.join(&other))?.journal())?)
        {
            let cause = format!(
                "the run of `{other}` was interrupted, and its tasks may still be at work in this folder"
            );
            return Err(Error::new(
                cause,
                format!(
                    "resume it with `ecost run {other}`, or stop it with `ecost cancel {other}`"
                ),
            ));
        }
        let who = (&self.name, format!("process {} on {}", std::process::id(), host_name()));
        let line = crate::json::json_line(&who);
        replace(&self.last_file(), |draft| fs::write(draft, line)).map_err(unwritable)?;
        let ignore = self.place.root.join(".ecost/.gitignore");
        if !ignore.exists() {
            fs::write(ignore, "*\n").map_err(unwritable)?;
        }
        Ok(lock)
    }

    pub(crate) fn save(&self, run: &Run) -> io::Result<()> {
        replace(&self.place.spool.join("run.json"), |draft| fs::write(draft, run.to_json()))
    }

    /// The record of the last run. If its controller died, the tasks' own records fill it in.
    pub fn load(&self) -> Result<Run> {
        let (path, is_live) = (self.place.spool.join("run.json"), self.is_live());
        let text = fs::read_to_string(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                Error::new("the run has no plan yet", "start or resume it with `ecost run`")
                    .in_file(self.workflow())
            }
            _ => Error::io("read", &path, &error),
        })?;
        let mut run = Run::from_json(&text).map_err(|error| error.in_file(&path))?;
        if run.state == RunState::Running {
            run.spent = crate::cloud::charges::spent(&self.place);
        }
        if run.state == RunState::Running && !is_live {
            (run.state, run.remaining) = (RunState::Interrupted, None);
            crate::record::catch_up(&mut run, &Past::read(&self.journal())?, &self.place);
        } else if run.state == RunState::Running {
            let late = (now() - run.started_at - run.makespan).max(0.0);
            (run.makespan, run.remaining) =
                (run.makespan + late, run.remaining.map(|left| (left - late).max(0.0)));
        }
        Ok(run)
    }

    /// Notes in the record that an interrupted run has been cancelled.
    pub(crate) fn mark_cancelled(&self, mut run: Run) -> Result<()> {
        crate::record::catch_up(&mut run, &Past::read(&self.journal())?, &self.place);
        run.state = RunState::Cancelled;
        for task in run.tasks.iter_mut().filter(|task| {
            matches!(task.state, TaskState::Waiting | TaskState::Queued | TaskState::Running)
        }) {
            task.state = TaskState::Cancelled;
        }
        self.save(&run).map_err(|error| Error::io("write", &self.place.spool, &error))
    }
}
