//! Running a workflow, and reading the record of its run.

mod forecaster;
mod planner;

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use ecost_binder::history::default_path;
use ecost_binder::{Observer, RunFolder, Settings, Step};
use ecost_record::Run;
use ecost_scheduler::Plan;
use ecost_units::{Error, Result};

use crate::plan::Loaded;
use crate::{files, history};
use forecaster::Forecaster;
use planner::WorkflowPlanner;

/// A workflow, and how to run it.
pub struct Launch {
    /// The workflow, read from one file.
    pub loaded: Loaded,
    /// The plan to follow, from [`read_plan`]. Without one, the run makes its own.
    pub plan: Option<Plan>,
    /// How long a host may be out of reach before its tasks are moved.
    pub patience: Duration,
    /// Whether to learn from the history, and to add to it.
    pub uses_history: bool,
}

impl Launch {
    /// Runs the tasks that are not up to date. The record says how each of them ended.
    pub fn run(self, observer: &mut dyn Observer) -> Result<Run> {
        self.with(|settings, planner| ecost_binder::run(settings, planner, observer))
    }

    /// The commands and job scripts that a run would start.
    pub fn dry_run(self, observer: &mut dyn Observer) -> Result<Vec<Step>> {
        self.with(|settings, planner| ecost_binder::dry_run(settings, planner, observer))
    }

    fn with<T>(self, act: impl FnOnce(&Settings, &mut WorkflowPlanner) -> Result<T>) -> Result<T> {
        let Self { loaded, plan, patience, uses_history } = self;
        let several = || Error::new("several workflows cannot run as one", "run each by itself");
        let file = &loaded.file.clone().ok_or_else(several)?;
        let folder = RunFolder::of(file)?;
        let tasks = planner::tasks(&loaded.workflow).map_err(|error| error.in_file(file))?;
        let sites = planner::sites(&loaded)
            .map_err(|error| error.in_file(loaded.resources_file.as_ref().unwrap_or(file)))?;
        let (mut reader, mut waits) = (history::Reader::default(), Vec::new());
        if uses_history {
            reader = history::Reader::open();
            if sites.iter().any(|site| site.endpoint.queue.is_some()) {
                waits = history::past_waits().unwrap_or_default();
            }
        }
        let forecaster =
            Forecaster::new(&loaded, &folder.workflow().to_string_lossy(), &reader, &waits);
        let mut planner = WorkflowPlanner::new(loaded, forecaster, plan);
        let history = default_path().filter(|_| uses_history);
        let settings =
            Settings { folder: &folder, tasks: &tasks, sites: &sites, patience, history };
        act(&settings, &mut planner).map_err(|error| error.in_file(file))
    }
}

/// The plan in a file, if it places the tasks of `loaded` and no others on its resources.
pub fn read_plan(path: &Path, loaded: &Loaded) -> Result<Plan> {
    let plan: Plan = files::load(path)?;
    let tasks: HashMap<_, _> = loaded.workflow.tasks.iter().map(|task| (&task.id, task)).collect();
    let fits = |placed: &&ecost_scheduler::Placement| {
        let resource = loaded.resources.resources.iter().find(|r| r.name == placed.resource);
        tasks.get(&placed.id).zip(resource).is_some_and(|(task, resource)| {
            let has = |name: &String| task.variants.iter().any(|variant| variant.name == *name);
            placed.variant.as_ref().map_or(task.variants.is_empty(), has)
                && placed.hosts.iter().max().is_some_and(|node| *node < resource.node_count())
                && placed.slot.is_none_or(|slot| slot < resource.slots.len())
                && resource.cores.is_none_or(|cores| placed.cores <= cores)
        })
    };
    let placed: HashSet<_> = plan.tasks.iter().map(|placed| &placed.id).collect();
    let unplaced =
        loaded.workflow.tasks.iter().map(|task| &task.id).find(|id| !placed.contains(id));
    match unplaced.or(plan.tasks.iter().find(|placed| !fits(placed)).map(|placed| &placed.id)) {
        Some(id) => Err(Error::new(
            format!("the plan was made for another workflow or other resources: see task `{id}`"),
            "make it again with `ecost schedule -o`, and give both commands the same --resources",
        )
        .in_file(path)),
        None => Ok(plan),
    }
}

/// The record of the last run of a workflow. `path` is the workflow, its folder or a record.
pub fn load_run(path: &Path) -> Result<Run> {
    match RunFolder::find(path) {
        Ok(folder) => folder.load(),
        Err(_) if path.join("run.json").is_file() => files::load(&path.join("run.json")),
        Err(_)
            if path.is_file() && path.extension().is_none_or(|extension| extension != "toml") =>
        {
            files::load(path)
        }
        Err(error) => Err(error),
    }
}
