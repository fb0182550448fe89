//! A run that takes tasks while it goes. Each is placed when its turn comes, against the load of
//! that moment, and asks for what earlier tasks of its program have shown that it needs.

mod dispatcher;
mod needs;
mod placing;
mod pools;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::Duration;

pub use ecost_binder::broker::Ending;
use ecost_binder::history::{Row, default_path};
use ecost_binder::{Hold, Observer, RunFolder, Settings, Site, Summary, TaskSpec};
use ecost_units::{Error, Point, Result};
use ecost_workflow::Resource;
use tempfile::TempDir;

use super::planner;
use crate::plan::{Loaded, local};
use dispatcher::Dispatcher;
pub use needs::Stated;

/// What the folders of such runs are named by.
const PREFIX: &str = "ecost-run-";
/// The name that stands in for a workflow's.
const NAME: &str = "tasks";
/// How long a host is waited for that holds only what a dead run has left.
const PATIENCE_FOR_LEFTOVERS: Duration = Duration::from_secs(5);

/// A task for the run.
pub struct Submission {
    /// What it reads and writes. Its id is unique in the run, and it has no parents.
    pub task: TaskSpec,
    /// What the history knows its program by.
    pub program: String,
    /// Its sizes, of which any or none may decide what it needs.
    pub at: Point,
    /// What the user says that it needs. An error fails this task alone.
    pub stated: Result<Stated>,
}

/// A change to the run. When the last sender has gone, it stops.
pub enum Request {
    /// Run this too.
    Submit(Box<Submission>),
    /// Stop the task of this id, or never start it.
    Cancel(String),
    /// End with the last task so far.
    Close,
    /// Cancel every task, and end.
    Stop,
}

/// Whoever brings the tasks, and knows what their commands mean.
pub trait Client {
    /// The command that runs a task on a resource.
    fn command(&self, task: &TaskSpec, resource: &Resource) -> Vec<String>;

    /// What is wrong with a resource, if this status and these last lines of a command show that no
    /// task can run there.
    fn fault(&self, resource: &Resource, status: i32, log: &str) -> Option<Error>;

    /// Whether the outputs of a command that succeeded show that it did all its work. Only then is
    /// anything learnt from it.
    fn is_whole(&self, task: &TaskSpec) -> bool;

    /// A task has begun. It may be said more than once.
    fn started(&mut self, task: &TaskSpec);

    /// A task is over, after these attempts.
    fn ended(&mut self, task: &TaskSpec, ending: Ending, attempts: Vec<Row>);
}

/// Resources, and a private folder for the tasks' files, which is removed when this is dropped.
pub struct OpenRun {
    loaded: Loaded,
    sites: Vec<Site>,
    folder: RunFolder,
    // The folder goes before its lock, or another run would take it for a dead one's.
    root: TempDir,
    hold: Hold,
}

impl OpenRun {
    /// Makes the folder in `within`, which a cluster's nodes must see; by default, beside the history.
    /// From now on SIGINT and SIGTERM stop the run.
    pub fn new(mut loaded: Loaded, within: Option<&Path>) -> Result<Self> {
        local::confine(&mut loaded.resources);
        let in_resources = |error| loaded.resources_file.iter().fold(error, Error::in_file);
        if let Some(resource) = loaded.resources.resources.iter().find(|r| !r.slots.is_empty()) {
            let cause =
                format!("`{}` has slots, which only a workflow's plan can use", resource.name);
            return Err(in_resources(Error::new(cause, "leave out its slots, or the resource")));
        }
        if let Some(resource) = loaded.resources.resources.iter().find(|r| r.billing().is_some()) {
            let cause =
                format!("`{}` is a cloud, which only a workflow's plan can use", resource.name);
            return Err(in_resources(Error::new(cause, "leave the resource out")));
        }
        let sites = planner::sites(&loaded).map_err(in_resources)?;
        let within =
            within.map(PathBuf::from).or_else(|| Some(default_path()?.with_extension("runs")));
        let within = within.ok_or_else(|| {
            Error::new("there is no folder for the run", "name one, or set HOME or XDG_STATE_HOME")
        })?;
        let private = fs::Permissions::from_mode(0o700);
        let root =
            fs::create_dir_all(&within).and_then(|()| within.canonicalize()).and_then(|within| {
                tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(within)
            });
        let root = root.map_err(|error| Error::io("write in", &within, &error))?;
        let folder = RunFolder::of(&root.path().join(NAME))?;
        Ok(Self { hold: Hold::take(&folder)?, loaded, sites, folder, root })
    }

    /// The folder that tasks' paths are relative to.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// Runs what is requested. A host may be out of reach for `patience` before its tasks are moved.
    /// Meanwhile it clears up after any run beside it whose controller was killed.
    pub fn run(
        &self,
        requests: &Receiver<Request>,
        client: &mut dyn Client,
        patience: Duration,
    ) -> Result<()> {
        let Self { loaded, sites, folder, hold, .. } = self;
        let history = default_path();
        let settings = Settings { folder, tasks: &[], later: &[], sites, patience, history };
        let root = self.root();
        let mut dispatcher = Dispatcher::new(loaded, sites, root, requests, client);
        thread::scope(|scope| {
            let clearing = scope.spawn(|| clear_up_beside(root));
            let ran = ecost_binder::run_open(hold, &settings, &mut dispatcher, &mut Log);
            clearing.join().unwrap_or_default().iter().for_each(|error| log::warn!("{error}"));
            ran.map(drop)
        })
    }
}

/// Gives the reasons why any is left.
fn clear_up_beside(own: &Path) -> Vec<Error> {
    let beside = own.parent().and_then(|within| fs::read_dir(within).ok()).into_iter().flatten();
    let runs =
        beside.flatten().filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX));
    let clear = |root: PathBuf| {
        let cleared = RunFolder::of(&root.join(NAME))
            .and_then(|folder| ecost_binder::clear_up_after(&folder, PATIENCE_FOR_LEFTOVERS));
        // Another run may be at the same work.
        if cleared == Ok(true) {
            let _ = fs::remove_dir_all(&root);
        }
        let error = cleared.err().filter(|_| root.exists())?;
        Some(error.context(format_args!("cannot clear up after the run in {}", root.display())))
    };
    runs.map(|entry| entry.path()).filter(|root| root != own).filter_map(clear).collect()
}

struct Log;

impl Observer for Log {
    fn notice(&mut self, text: &str) {
        match text.strip_prefix("warning: ") {
            Some(warning) => log::warn!("{warning}"),
            None => log::info!("{text}"),
        }
    }

    fn progress(&mut self, _: &Summary) {}
}
