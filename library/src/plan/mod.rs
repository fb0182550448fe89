//! From the files of a workflow to its plan.

mod costs;
mod file_sizes;
mod input_files;
pub(crate) mod local;
mod read;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ecost_model::Model;
use ecost_scheduler::{Costs, Options, Plan, Problem, State};
use ecost_units::{Error, Result};
use ecost_workflow::{Resources, Workflow};

use crate::files::{self, folder_of};
use crate::machines;
pub use costs::ModelCosts;
pub use read::read_workflow;
pub(crate) use read::{Made, read_workflow_as};

/// A workflow with its resources and models.
pub struct Loaded {
    /// The tasks, with what their models know filled in.
    pub workflow: Workflow,
    /// What they can run on.
    pub resources: Resources,
    /// The folder that the workflow's paths are relative to.
    pub(crate) folder: PathBuf,
    /// The folder that the resources' paths are relative to.
    pub(crate) resources_folder: PathBuf,
    pub(crate) costs: ModelCosts,
    /// The policy and its limits.
    pub options: Options,
    /// The file that errors about tasks name.
    pub(crate) file: Option<PathBuf>,
    pub(crate) resources_file: Option<PathBuf>,
}

impl Loaded {
    /// Reads a workflow, its resources (by default this machine), and the models, machines and queue
    /// logs that they name. With `others`, the names of each workflow start with its file's.
    pub fn read(
        file: &Path,
        others: &[PathBuf],
        resources: Option<&Path>,
        options: Options,
    ) -> Result<Self> {
        if others.is_empty() {
            return Self::of(read_workflow(file)?, Some(file), resources, options);
        }
        let (mut all, mut prefixes) = (Workflow::default(), HashSet::new());
        for (file, number) in [file].into_iter().chain(others.iter().map(PathBuf::as_path)).zip(1..)
        {
            let mut workflow = read_workflow(file)?;
            for task in &mut workflow.tasks {
                let of_variants = task.variants.iter_mut().flat_map(|variant| &mut variant.model);
                let locate =
                    |path: &mut String| *path = folder_of(file).join(&*path).display().to_string();
                let paths = task.model.iter_mut().chain(&mut task.at_file).chain(&mut task.inputs);
                paths.chain(of_variants).for_each(locate);
                task.sizing_files().for_each(locate);
            }
            let mut prefix = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            while !prefixes.insert(prefix.clone()) {
                prefix += &format!("-{number}");
            }
            all.append(&prefix, workflow);
        }
        Self::of(all, None, resources, options)
    }

    /// Other tasks of the same file, on the same resources.
    pub(crate) fn with_workflow(&self, workflow: Workflow) -> Result<Self> {
        Self::of(
            workflow,
            self.file.as_deref(),
            self.resources_file.as_deref(),
            self.options.clone(),
        )
    }

    /// Resources with no task yet. Their paths are relative to `folder`.
    pub(crate) fn of_resources(
        resources: Resources,
        folder: PathBuf,
        file: Option<&Path>,
    ) -> Result<Self> {
        Self::on(Workflow::default(), None, (resources, folder), file, Options::default())
    }

    fn of(
        workflow: Workflow,
        file: Option<&Path>,
        resources_file: Option<&Path>,
        options: Options,
    ) -> Result<Self> {
        let resources = match resources_file {
            Some(file) => (files::read_with(file, Resources::parse)?, folder_of(file)),
            None => (local::resources(&workflow), file.map(folder_of).unwrap_or_default()),
        };
        Self::on(workflow, file, resources, resources_file, options)
    }

    fn on(
        mut workflow: Workflow,
        file: Option<&Path>,
        (resources, resources_folder): (Resources, PathBuf),
        resources_file: Option<&Path>,
        options: Options,
    ) -> Result<Self> {
        let folder = file.map(folder_of).unwrap_or_default();
        let in_resources = |error| named(error, resources_file);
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
        let costs = costs.map_err(|error| named(error, file))?;
        let costs = costs.with_queues(&resources, &resources_folder).map_err(in_resources)?;
        let (file, resources_file) = (file.map(Into::into), resources_file.map(Into::into));
        Ok(Self {
            resources_file,
            workflow,
            resources,
            folder,
            resources_folder,
            costs,
            options,
            file,
        })
    }

    /// The plan for what is left in `state`, under these costs.
    pub(crate) fn plan_with(&self, costs: &dyn Costs, state: &State) -> Result<Plan> {
        let mut problem = self.blamed(Problem::new(&self.workflow, &self.resources, costs))?;
        if state.started.len() + state.busy.len() + state.lost.len() > 0 {
            problem = self.blamed(problem.resumed(state))?;
        }
        self.plan_of(&problem, &self.options)
    }

    /// The tasks and resources with their predicted costs, as the policies take them.
    pub fn problem(&self) -> Result<Problem<'_>> {
        let Self { workflow, resources, costs, options, .. } = self;
        self.blamed(Problem::for_policy(workflow, resources, costs, options.policy))
    }

    /// The plan for [`Self::problem`] under these options.
    pub fn plan_of(&self, problem: &Problem<'_>, options: &Options) -> Result<Plan> {
        let mut plan = self.blamed(ecost_scheduler::plan(problem, options))?;
        self.add_warnings(&mut plan);
        Ok(plan)
    }

    /// Adds the doubts about the models' predictions, and about sweeps that are not known yet.
    pub fn add_warnings(&self, plan: &mut Plan) {
        let awaited = self.workflow.unread().map(|sweep| self.workflow.awaited(sweep));
        plan.warnings.extend(
            awaited.map(|why| why + "; the plan counts one task for all its rows or files"),
        );
        plan.warnings.extend(self.costs.warnings(&self.workflow, &self.resources, plan));
    }

    /// `result`, with the workflow's file named in an error about one of its tasks.
    pub fn blamed<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| named(error, self.file.as_deref()))
    }
}

fn named(error: Error, file: Option<&Path>) -> Error {
    file.into_iter().fold(error, Error::in_file)
}
