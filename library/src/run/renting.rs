//! The cloud in a run: how its sites are reached, and what a plan may still spend.

use std::path::PathBuf;
use std::sync::Arc;

use ecost_binder::{Rental, SPARE_SECONDS, Ssh};
use ecost_scheduler::{Instance, Plan};
use ecost_units::{Error, Result};
use ecost_workflow::Resource;

/// How a resource is rented, if it is. Its `ssh_config` and `identity_file` have been located.
pub(super) fn rental(
    resource: &Resource,
    config: Option<PathBuf>,
    identity: Option<PathBuf>,
) -> Option<Arc<Rental>> {
    let user = resource.user.iter().flat_map(|user| ["-l".to_owned(), user.clone()]);
    let identity = identity.iter().flat_map(|file| ["-i".to_owned(), file.display().to_string()]);
    let ssh = Ssh {
        config,
        workdir: resource.workdir.clone(),
        shared: resource.shared,
        options: user.chain(identity).collect(),
        ..Ssh::default()
    };
    Some(Arc::new(Rental { billing: resource.billing()?, resource: resource.clone(), ssh }))
}

/// Refuses a plan that rents without a limit, or for more than is left of it. Before a run
/// `has_begun`, that must also cover what the launcher adds to each instance.
pub(super) fn check_affordable(
    plan: &Plan,
    resources: &[Resource],
    left: Option<f64>,
    has_begun: bool,
) -> Result<()> {
    let mut rented = resources.iter().filter(|resource| resource.billing().is_some());
    let Some(used) = rented.find(|r| plan.tasks.iter().any(|task| task.resource == r.name)) else {
        return Ok(());
    };
    let price: f64 = plan.instances.iter().map(|instance| instance.price).sum();
    let with_spare = |instance: &Instance| {
        let resource = resources.iter().find(|resource| resource.name == instance.resource)?;
        Some(resource.billing()?.bill(instance.end - instance.launch + SPARE_SECONDS))
    };
    let needed = if has_begun { price } else { plan.instances.iter().filter_map(with_spare).sum() };
    if left.is_some_and(|left| needed <= left + 1e-6) {
        return Ok(());
    }
    let enough = (needed * 1e4 - 1e-6).ceil() / 1e4;
    Err(Error::new(
        format!("the plan rents instances of `{}`, for {price:.4} in all", used.name),
        format!(
            "allow that with --max-cost: at least {enough} to start and end them too, and more for tasks that overrun"
        ),
    ))
}

/// Explains a limit that is lower than the user's.
pub(super) fn after_spending(error: Error, spent: f64) -> Error {
    match spent > 0.0 {
        true => {
            error.context(format!("{spent:.4} has been spent since the workflow last finished"))
        }
        false => error,
    }
}
