//! From files and flags to a problem and its plan, for every command that plans.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ecost_model::Model;
use ecost_scheduler::{Costs, Options, Plan, Problem, State};
use ecost_units::{Error, Result};
use ecost_workflow::{Resources, Workflow};

use super::choices::Choices;
use super::model_costs::ModelCosts;
use super::{local, read_workflow};
use crate::{files, machines};

/// The arguments that say what to plan, and how.
#[derive(Clone, clap::Args)]
pub(crate) struct PlanArgs {
    /// A workflow: ecost's TOML, or WfFormat JSON
    pub(crate) workflow: PathBuf,
    /// What to run on [default: the cores and memory of this machine]
    #[arg(long, value_name = "FILE")]
    pub(crate) resources: Option<PathBuf>,
    #[command(flatten)]
    choices: Choices,
}

/// A workflow with its resources and models.
pub(crate) struct Loaded {
    pub(crate) workflow: Workflow,
    pub(crate) resources: Resources,
    /// The folder that the workflow's paths are relative to.
    pub(crate) folder: PathBuf,
    /// The folder that the resources' paths are relative to.
    pub(crate) resources_folder: PathBuf,
    pub(crate) costs: ModelCosts,
    pub(crate) options: Options,
    /// The file that errors about tasks name.
    file: Option<PathBuf>,
}

pub(super) fn folder_of(file: &Path) -> PathBuf {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new(".")).into()
}

impl PlanArgs {
    /// Reads the workflow, the resources, and the models, machines and queue logs that they name.
    pub(crate) fn load(&self) -> Result<Loaded> {
        let workflow = read_workflow(&self.workflow)?;
        self.load_for(workflow, folder_of(&self.workflow), Some(self.workflow.clone()))
    }

    /// The same for this workflow and `others` together. Each one's names start with its file's.
    pub(super) fn load_with(&self, others: &[PathBuf]) -> Result<Loaded> {
        if others.is_empty() {
            return self.load();
        }
        let (mut all, mut prefixes) = (Workflow::default(), HashSet::new());
        for (file, number) in [&self.workflow].into_iter().chain(others).zip(1..) {
            let mut workflow = read_workflow(file)?;
            for task in &mut workflow.tasks {
                let of_variants = task.variants.iter_mut().flat_map(|variant| &mut variant.model);
                let paths =
                    task.model.iter_mut().chain(&mut task.at_file).chain(task.at_size.values_mut());
                paths
                    .chain(of_variants)
                    .for_each(|path| *path = folder_of(file).join(&*path).display().to_string());
            }
            let mut prefix = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            while !prefixes.insert(prefix.clone()) {
                prefix += &format!("-{number}");
            }
            all.append(&prefix, workflow);
        }
        self.load_for(all, PathBuf::new(), None)
    }

    fn load_for(
        &self,
        mut workflow: Workflow,
        folder: PathBuf,
        file: Option<PathBuf>,
    ) -> Result<Loaded> {
        let (resources, resources_folder) = match &self.resources {
            Some(file) => (files::read_with(file, Resources::parse)?, folder_of(file)),
            None => (local::resources(&workflow), folder.clone()),
        };
        let in_resources = |error| named(error, &self.resources);
        let mut described = HashMap::new();
        for resource in &resources.resources {
            let unread = |name: &&String| *name != machines::THIS && !described.contains_key(*name);
            if let Some(name) = resource.machine.as_ref().filter(unread) {
                let named_by = format!("the machine of resource `{}`", resource.name);
                let machine = machines::resolve(name, &resources_folder);
                described
                    .insert(name.clone(), machine.map_err(|e| in_resources(e.context(named_by)))?);
            }
        }
        let model = |path: &str| files::load_model(&folder.join(path)).map(Arc::new);
        let machine = |name: Option<&str>, model: &Model| match name.and_then(|n| described.get(n))
        {
            Some(machine) => Ok(machine.clone()),
            None => machines::this_beside(model.machine.as_ref()),
        };
        let costs = ModelCosts::with(&mut workflow, &resources, Some(&folder), model, machine);
        let costs = costs.map_err(|error| named(error, &file))?;
        let costs = costs.with_queues(&resources, &resources_folder).map_err(in_resources)?;
        let options = self.choices.options();
        Ok(Loaded { workflow, resources, folder, resources_folder, costs, options, file })
    }
}

fn named(error: Error, file: &Option<PathBuf>) -> Error {
    match file {
        Some(file) => error.in_file(file),
        None => error,
    }
}

impl Loaded {
    /// The plan for what is left in `state`, under these costs.
    pub(crate) fn plan_with(&self, costs: &dyn Costs, state: &State) -> Result<Plan> {
        let mut problem = self.problem(costs)?;
        if state.started.len() + state.busy.len() + state.lost.len() > 0 {
            problem = self.blamed(problem.resumed(state))?;
        }
        self.plan_of(&problem, &self.options)
    }

    pub(super) fn problem<'a>(&'a self, costs: &'a dyn Costs) -> Result<Problem<'a>> {
        self.blamed(Problem::new(&self.workflow, &self.resources, costs))
    }

    pub(super) fn plan_of(&self, problem: &Problem<'_>, options: &Options) -> Result<Plan> {
        let mut plan = self.blamed(ecost_scheduler::plan(problem, options))?;
        self.add_warnings(&mut plan);
        Ok(plan)
    }

    /// Adds the doubts about the models' predictions.
    pub(super) fn add_warnings(&self, plan: &mut Plan) {
        plan.warnings.extend(self.costs.warnings(&self.workflow, &self.resources, plan));
    }

    /// `result`, with the workflow's file named in an error about one of its tasks.
    pub(super) fn blamed<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| named(error, &self.file))
    }
}
