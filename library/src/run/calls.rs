//! Calls of Python functions, as the tasks of an open run.
//!
//! The caller puts its worker and each pickled call in the run's folder, and reads the results there.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::time::Duration;

use ecost_binder::TaskSpec;
use ecost_binder::history::Row;
use ecost_record::TaskState;
use ecost_units::{Error, Point, Result};
use ecost_workflow::{Backend, Resource, Resources};
use serde::{Deserialize, Serialize};

use super::open::{Client, Ending, OpenRun, Request, Stated, Submission};
use crate::files::{self, folder_of};
use crate::plan::{Loaded, local};

/// What the result of a call that returned begins with.
const RETURNED: u8 = b'R';
/// The status and the last line of [`START`] on a host that lacks the right Python.
const NO_PYTHON: (i32, &str) = (69, "ecost found no Python");
/// Runs the worker in the first interpreter whose byte code is of the caller's kind.
const START: &str = r#"tag=$1 worker=$2 call=$3 result=$4; shift 4
for p; do
case $p in "~/"*) p=$HOME/${p#??};; esac
"$p" -S -c "import sys; sys.exit(sys.implementation.cache_tag != '$tag')" 2>/dev/null && exec "$p" "$worker" "$call" "$result"
found="$found, $p is $("$p" -V 2>&1)" || found="${found%, $p is *}, $p is missing"
done
echo "${found#, }"; echo ecost found no Python; exit 69"#;

/// Where calls are to run.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Opening {
    /// The resources' file. Without it or `resources`, they are this machine.
    pub file: Option<PathBuf>,
    /// The text of such a file.
    pub resources: Option<String>,
    /// Where the run's folder is made.
    pub folder: Option<PathBuf>,
    /// The seconds that a host may be out of reach before its calls are moved.
    pub patience: f64,
    /// The caller's interpreter.
    pub python: Python,
}

/// The interpreter that pickles the calls, and those that are to run them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Python {
    /// Its path.
    pub executable: String,
    /// As in `3.12`.
    pub version: String,
    /// As in `cpython-312`.
    pub tag: String,
    /// The one that the user names for all resources.
    pub everywhere: Option<String>,
    /// Those that the user names for some.
    pub by_resource: BTreeMap<String, String>,
}

/// What the caller says after the opening.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Said {
    /// Run this call.
    Submit(Box<Call>),
    /// Stop the call of this id, or never start it.
    Cancel(String),
    /// End with the last call.
    Close,
    /// Cancel every call.
    Stop,
}

/// A call. Its files are in the run's folder.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    id: String,
    /// The function's name, and what tells it from others of that name.
    function: String,
    identity: String,
    sizes: Point,
    /// The worker, the pickle and any other files that it reads.
    inputs: (String, String, Vec<String>),
    result: String,
    cores: Option<u32>,
    gpus: u32,
    memory: Option<String>,
    time: Option<String>,
}

/// What the caller is told.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Told<'a> {
    /// Calls may come.
    Ready {
        /// The run's folder.
        folder: &'a Path,
    },
    /// The call of this id has begun.
    Started(&'a str),
    /// A call is over.
    Ended {
        /// Its id.
        id: &'a str,
        /// It has a result if it finished.
        state: TaskState,
        /// Else the cause and the remedy.
        error: Option<(String, &'a str)>,
        /// The end of its standard error.
        log: &'a str,
        /// Its attempts.
        attempts: &'a [Row],
    },
    /// Nothing runs any more. The folder goes when the caller has.
    Done,
}

impl Call {
    fn stated(&self) -> Result<Stated> {
        let memory = self.memory.as_deref().map(ecost_workflow::parse_size).transpose();
        let time = self.time.as_deref().map(str::parse).transpose();
        let stated = Stated {
            cores: self.cores,
            gpus: self.gpus,
            memory: memory.map_err(|error| error.context("`memory`"))?,
            time: time.map_err(|error: Error| error.context("`time`"))?,
        };
        // To a batch system, 0 means all that there is.
        let Stated { cores, memory, time, .. } = stated;
        match cores == Some(0)
            || memory.is_some_and(|m| m.0 == 0)
            || time.is_some_and(|t| t.0 <= 0.0)
        {
            true => Err(Error::new(
                "its cores, memory or time are 0",
                "ask for more, or leave them out",
            )),
            false => Ok(stated),
        }
    }
}

impl From<Said> for Request {
    fn from(said: Said) -> Self {
        let call = match said {
            Said::Submit(call) => call,
            Said::Cancel(id) => return Self::Cancel(id),
            Said::Close => return Self::Close,
            Said::Stop => return Self::Stop,
        };
        let stated = call.stated();
        let Call {
            id, function, identity, sizes, inputs: (worker, pickle, others), result, ..
        } = *call;
        let task = TaskSpec {
            id,
            kind: function,
            inputs: [worker, pickle].into_iter().chain(others).collect(),
            outputs: vec![result],
            ..TaskSpec::default()
        };
        Self::Submit(Box::new(Submission { task, program: identity, at: sizes, stated }))
    }
}

/// A run of calls. Its folder is removed when it is dropped.
pub struct Calls {
    run: OpenRun,
    python: Python,
    patience: Duration,
}

impl Calls {
    /// Reads the resources, and makes the folder.
    pub fn open(Opening { file, resources, folder, patience, python }: Opening) -> Result<Self> {
        let resources = match (&file, resources) {
            (Some(file), _) => files::read_with(file, Resources::parse)?,
            (None, Some(text)) => Resources::parse(&text)?,
            (None, None) => local::resources(&Default::default()),
        };
        for name in python.by_resource.keys() {
            resources.find(name).map_err(|error| error.context("`python`"))?;
        }
        let patience = Duration::try_from_secs_f64(patience)
            .map_err(|_| Error::new("`patience` is out of range", "give it in seconds"))?;
        let beside = file.as_deref().map(folder_of).unwrap_or_default();
        let loaded = Loaded::of_resources(resources, beside, file.as_deref())?;
        Ok(Self { run: OpenRun::new(loaded, folder.as_deref())?, python, patience })
    }

    /// Runs what is requested, from [`Told::Ready`] to [`Told::Done`].
    pub fn run(&self, requests: &Receiver<Request>, tell: &mut dyn FnMut(Told<'_>)) -> Result<()> {
        let root = self.run.root();
        tell(Told::Ready { folder: root });
        let ran =
            self.run.run(requests, &mut Caller { python: &self.python, root, tell }, self.patience);
        tell(Told::Done);
        ran
    }
}

struct Caller<'a> {
    python: &'a Python,
    root: &'a Path,
    tell: &'a mut dyn FnMut(Told<'_>),
}

impl Client for Caller<'_> {
    fn command(&self, task: &TaskSpec, resource: &Resource) -> Vec<String> {
        let Python { executable, version, tag, everywhere, by_resource } = self.python;
        let files = [&task.inputs[0], &task.inputs[1], &task.outputs[0]].map(String::clone);
        let interpreters = match by_resource.get(&resource.name).or(everywhere.as_ref()) {
            Some(named) => vec![named.clone()],
            None if resource.backend == Backend::Local => {
                return [executable.clone()].into_iter().chain(files).collect();
            }
            None => vec![executable.clone(), format!("python{version}"), "python3".into()],
        };
        let start = ["sh", "-c", START, "sh", tag].map(String::from);
        start.into_iter().chain(files).chain(interpreters).collect()
    }

    fn fault(&self, resource: &Resource, status: i32, log: &str) -> Option<Error> {
        let (found, _) = log.split_once(NO_PYTHON.1).filter(|_| status == NO_PYTHON.0)?;
        let (name, version) = (&resource.name, &self.python.version);
        Some(Error::new(
            format!(
                "`{name}` has no Python {version}, which calls from this one need: {}",
                found.trim()
            ),
            format!(
                "install Python {version} there, and name it with Executor(…, python={{{name:?}: PATH}})"
            ),
        ))
    }

    fn is_whole(&self, task: &TaskSpec) -> bool {
        let mut first = [0];
        let read =
            File::open(self.root.join(&task.outputs[0])).and_then(|mut file| file.read(&mut first));
        read.is_ok() && first == [RETURNED]
    }

    fn started(&mut self, task: &TaskSpec) {
        (self.tell)(Told::Started(&task.id));
    }

    fn ended(&mut self, task: &TaskSpec, Ending { state, error, log }: Ending, attempts: Vec<Row>) {
        let error = error.as_ref().map(|error| (error.placed_cause(), error.remedy()));
        (self.tell)(Told::Ended { id: &task.id, state, error, log: &log, attempts: &attempts });
    }
}
