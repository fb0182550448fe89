//! Two programs side by side, and every scheduling policy.

use std::path::Path;

use ecost_model::Model;
use ecost_predictor::questions::{self, Axis};
use ecost_scheduler::{Options, Plan, Policy, Problem};
use ecost_units::{Error, Point, Result, text};
use ecost_workflow::Group;

use crate::files;
use crate::plan::Loaded;

/// The models in two files, each with its point. A parameter that both have gets one value, which
/// is the first's unless it is `stated`. `versus` has the second's names, where they differ.
pub fn rivals(paths: [&Path; 2], stated: &Point, versus: &Point) -> Result<[(Model, Point); 2]> {
    let (a, b) = (files::load_model(paths[0])?, files::load_model(paths[1])?);
    if let Some((name, _)) = versus.iter().next() {
        return Err(Error::new(format!("--versus gives `{name}` a number"), "give it with --at"));
    }
    // A name that only the other has is left out.
    let select = |model: &Model, other: &Model, differing: &Point, file| {
        let own = stated.only(|name| model.is_named(name) || !other.is_named(name));
        model.select(&own.and(differing)).cloned().map_err(|error| error.in_file(file))
    };
    let (a, b) = (select(&a, &b, &Point::default(), paths[0])?, select(&b, &a, versus, paths[1])?);
    let known = || a.parameters.iter().chain(&b.parameters).map(String::as_str);
    if let Some((name, _)) = stated.iter().find(|(name, _)| !known().any(|known| known == *name)) {
        return Err(text::unknown("parameter", name, known()));
    }
    let own = |model: &Model, values: &mut dyn Iterator<Item = (&str, f64)>, file| {
        let own = values.filter(|(name, _)| model.parameters.iter().any(|known| known == name));
        questions::filled(model, &own.collect()).map_err(|error| error.in_file(file))
    };
    let at_a = own(&a, &mut stated.iter(), paths[0])?;
    let at_b = own(&b, &mut at_a.iter().chain(stated.iter()), paths[1])?;
    let (at_a, at_b) = (at_a.and(&a.names), at_b.and(&b.names));
    Ok([(a, at_a), (b, at_b)])
}

/// The size that both [`rivals`] were measured along, and the range to compare: from the first
/// that both were measured at, to the one that is `stated` or else the horizon.
pub fn span(
    paths: [&Path; 2],
    [(a, at_a), (b, at_b)]: &[(Model, Point); 2],
    stated: &Point,
    vary: Option<&str>,
) -> Result<(Axis, (f64, f64))> {
    let axis = Axis::required(a, at_a, vary).map_err(|error| error.in_file(paths[0]))?;
    let other = Axis::required(b, at_b, Some(&axis.name)).map_err(|e| e.in_file(paths[1]))?;
    let easier = if axis.falling { f64::max } else { f64::min };
    let harder = if axis.falling { f64::min } else { f64::max };
    let horizon = || harder(axis.horizon(a, at_a), other.horizon(b, at_b));
    let to = stated.get(&axis.name).unwrap_or_else(horizon);
    let from = easier(harder(axis.ends().0, other.ends().0), to);
    Ok((axis, (from, to)))
}

/// Each policy's plan, without its tasks. The first warns of the policies that failed, unless all did.
pub fn policies(loaded: &Loaded, problem: &Problem<'_>) -> Result<Vec<Plan>> {
    let (mut plans, mut failures) = (Vec::new(), Vec::new());
    let has_bids = loaded.workflow.groups.iter().any(Group::bids);
    for policy in Policy::all().filter(|policy| has_bids || !policy.is_market()) {
        match loaded.plan_of(problem, &Options { policy, ..loaded.options.clone() }) {
            Ok(plan) => plans.push(Plan { tasks: Vec::new(), ..plan }),
            Err(error) => failures.push((policy, error)),
        }
    }
    let Some(first) = plans.first_mut() else { return Err(failures.swap_remove(0).1) };
    let left_out =
        failures.iter().map(|(policy, error)| format!("{policy} is left out: {}", error.cause()));
    first.warnings.extend(left_out);
    Ok(plans)
}
