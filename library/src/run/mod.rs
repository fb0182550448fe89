//! Running a workflow, and reading the record of its run.

mod award;
pub mod calls;
mod critical;
mod deadlines;
mod failures;
mod forecaster;
pub mod open;
mod planner;
mod renting;
mod stages;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ecost_binder::history::default_path;
use ecost_binder::{Hold, Observer, RunFolder, Settings, Step, TaskSpec};
use ecost_record::{Run, RunState};
use ecost_scheduler::{Options, Plan, admitted_tasks};
use ecost_units::{Error, Result};

use crate::plan::{Loaded, local};
use crate::{files, history};
pub use critical::{Link, critical_path};
pub use failures::{Failure, failures};
use forecaster::Forecaster;
use planner::WorkflowPlanner;
use stages::{Stage, unfold};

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
        let Self { mut loaded, mut plan, patience, uses_history } = self;
        let (runner, mut hold) = (Runner::of(&loaded, patience, uses_history)?, None);
        if award::settle(&mut loaded, &mut plan, &runner.folder, observer)? {
            hold = Some(Hold::take(&runner.folder)?);
            plan.iter().try_for_each(|award| files::save(&runner.folder.award(), award))?;
        }
        let mut run = |stage: Stage, plan: Option<Plan>| {
            let deadlines = deadlines::Deadlines::of(&stage.loaded.workflow);
            runner.with(stage, plan, |settings, planner| {
                let taken = hold.take().map_or_else(|| Hold::take(settings.folder), Ok)?;
                let run = ecost_binder::run(hold.insert(taken), settings, planner, observer)?;
                if settings.later.is_empty() {
                    deadlines.missed(&run).iter().for_each(|warning| observer.notice(warning));
                }
                Ok(run)
            })
        };
        if loaded.workflow.deferred.is_empty() {
            return run(Stage { loaded, later: Vec::new() }, plan);
        }
        let mut unfinished = None;
        let whole = unfold(&loaded, &runner.file, |stage| {
            if !runner.is_up_to_date(&stage)? {
                unfinished = Some(run(stage, None)?).filter(|run| run.state != RunState::Finished);
            }
            Ok(unfinished.is_none())
        })?;
        unfinished.map_or_else(|| run(Stage::of(&loaded, &whole, &whole.known())?, plan), Ok)
    }

    /// The commands and job scripts that a run would start, as far as they are known.
    pub fn dry_run(self, observer: &mut dyn Observer) -> Result<Vec<Step>> {
        let Self { mut loaded, mut plan, patience, uses_history } = self;
        let runner = Runner::of(&loaded, patience, uses_history)?;
        award::settle(&mut loaded, &mut plan, &runner.folder, observer)?;
        let mut stage = Stage { loaded, later: Vec::new() };
        if !stage.loaded.workflow.deferred.is_empty() {
            let whole = unfold(&stage.loaded, &runner.file, |stage| runner.is_up_to_date(&stage))?;
            for why in whole.unread().map(|sweep| whole.awaited(sweep)) {
                observer.notice(&format!("note: {why}; it and what follows it are not shown"));
            }
            stage = Stage::of(&stage.loaded, &whole, &whole.known())?;
        }
        runner.with(stage, plan, |settings, planner| {
            ecost_binder::dry_run(settings, planner, observer)
        })
    }
}

/// What the stages of a run have in common.
struct Runner {
    file: PathBuf,
    folder: RunFolder,
    patience: Duration,
    uses_history: bool,
}

impl Runner {
    fn of(loaded: &Loaded, patience: Duration, uses_history: bool) -> Result<Self> {
        let several = || Error::new("several workflows cannot run as one", "run each by itself");
        let file = loaded.file.clone().ok_or_else(several)?;
        Ok(Self { folder: RunFolder::of(&file)?, file, patience, uses_history })
    }

    fn tasks(&self, loaded: &Loaded) -> Result<Vec<TaskSpec>> {
        planner::tasks(&loaded.workflow).map_err(|error| error.in_file(&self.file))
    }

    fn is_up_to_date(&self, Stage { loaded, later }: &Stage) -> Result<bool> {
        let (folder, tasks, patience) = (&self.folder, &self.tasks(loaded)?, self.patience);
        let settings = Settings { folder, tasks, later, sites: &[], patience, history: None };
        ecost_binder::is_up_to_date(&settings).map_err(|error| error.in_file(&self.file))
    }

    fn with<T>(
        &self,
        Stage { mut loaded, later }: Stage,
        mut plan: Option<Plan>,
        act: impl FnOnce(&Settings, &mut WorkflowPlanner) -> Result<T>,
    ) -> Result<T> {
        let Self { ref file, ref folder, patience, uses_history } = *self;
        local::confine(&mut loaded.resources);
        if let Some(id) = plan.as_ref().and_then(|plan| misplaced(plan, &loaded)) {
            log::warn!("the plan no longer suits task `{id}`, so the run makes its own");
            plan = None;
        }
        let mut tasks = self.tasks(&loaded)?;
        loaded.options.standing.iter().for_each(|award| award::limit(&mut tasks, award));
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
            Settings { folder, tasks: &tasks, later: &later, sites: &sites, patience, history };
        act(&settings, &mut planner).map_err(|error| error.in_file(file))
    }
}

/// The plan in a file, if it places the tasks of `loaded` and no others on its resources.
pub fn read_plan(path: &Path, loaded: &Loaded) -> Result<Plan> {
    let plan: Plan = files::load(path)?;
    let elsewhere = |id| format!("another workflow or other resources: see task `{id}`");
    match misplaced(&plan, loaded).map(elsewhere).or_else(|| other_terms(&plan, loaded)) {
        Some(other) => Err(Error::new(
            format!("the plan was made for {other}"),
            "make it again with `ecost schedule -o`, and give both commands the same one workflow, --resources and --grid",
        )
        .in_file(path)),
        None => Ok(plan),
    }
}

/// What the plan was made for, if that is not the grid, the market or the bids of `loaded`.
fn other_terms(plan: &Plan, loaded: &Loaded) -> Option<String> {
    let Options { grid, policy, .. } = &loaded.options;
    let planned = plan.grid.as_ref().map(|grid| &grid.request);
    if grid.as_ref().is_some_and(|grid| planned != Some(&grid.to_string())) {
        return Some("another --grid, or none".to_owned());
    } else if policy.is_market() && plan.policy != policy.name() {
        return Some(format!("--policy {}", plan.policy));
    }
    let stated: HashMap<_, _> = loaded.workflow.groups.iter().map(|it| (&it.name, it)).collect();
    let changed = plan.groups.iter().filter(|it| it.admitted.is_some()).find(|planned| {
        let terms = stated.get(&planned.name).map(|it| (it.value, it.deadline.map(|time| time.0)));
        terms != Some((planned.value, planned.deadline))
    });
    changed.map(|group| format!("another bid of `{}`", group.name))
}

/// A task that the plan lacks, or has in a place where it cannot be.
fn misplaced(plan: &Plan, loaded: &Loaded) -> Option<String> {
    let tasks: HashMap<_, _> = loaded.workflow.tasks.iter().map(|task| (&task.id, task)).collect();
    let fits = |placed: &&ecost_scheduler::Placement| {
        let resource = loaded.resources.resources.iter().find(|r| r.name == placed.resource);
        tasks.get(&placed.id).zip(resource).is_some_and(|(task, resource)| {
            let has = |name: &String| task.variants.iter().any(|variant| variant.name == *name);
            placed.variant.as_ref().map_or(task.variants.is_empty(), has)
                && placed.hosts.iter().max().is_some_and(|node| *node < resource.node_count())
                && placed.slot.is_none_or(|slot| slot < resource.slots.len())
                && task.as_placed(placed.variant.as_deref(), 1).gpus <= resource.gpus.unwrap_or(0)
                && resource.cores.is_none_or(|cores| placed.cores <= cores)
        })
    };
    let placed: HashSet<_> = plan.tasks.iter().map(|placed| &placed.id).collect();
    let all = loaded.workflow.tasks.iter().zip(admitted_tasks(&loaded.workflow, plan));
    let mut wrong = all.filter(|(task, is_admitted)| placed.contains(&task.id) != *is_admitted);
    let unplaced = wrong.next().map(|(task, _)| &task.id);
    unplaced.or(plan.tasks.iter().find(|placed| !fits(placed)).map(|placed| &placed.id)).cloned()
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
