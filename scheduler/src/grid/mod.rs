//! Virtual grids: select nodes for a request first, and schedule on them second.

mod exhaustive;
mod greedy;
mod offers;
mod selection;
mod shape;

use std::collections::BTreeMap;

use ecost_units::{Error, Result};
use ecost_workflow::{Choice, GridRequest};

use crate::plan::{Grid, GridPart, Substitution};
use crate::{Options, Problem, bound};
use offers::Offers;
use selection::{Search, Selection};
use shape::Shape;

/// The steps of each search, which the choices of a request share.
const WORK: usize = 40_000_000;

/// The grid that `options` ask for, if any, and the problem confined to it.
pub(crate) fn for_options<'p>(
    problem: &Problem<'p>,
    options: &Options,
) -> Result<Option<(Problem<'p>, Grid)>> {
    let standing = options.standing.as_ref().and_then(|plan| plan.grid.as_ref());
    match standing.and_then(|grid| Some((confined(problem, grid).ok()??, grid.clone()))) {
        Some(kept) => Ok(Some(kept)),
        None => options.grid.as_ref().map(|request| select(problem, request)).transpose(),
    }
}

/// The problem confined to the nodes that serve `request` best.
pub(crate) fn select<'p>(
    problem: &Problem<'p>,
    request: &GridRequest,
) -> Result<(Problem<'p>, Grid)> {
    let (choices, mut offers, mut first_error) = (request.choices(), Offers::new(problem), None);
    for choice in &choices {
        match select_for(problem, &mut offers, request, choice, WORK / choices.len()) {
            Ok(found) => return Ok(found),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    let error = first_error.expect("the request is a choice itself");
    Err(if choices.len() > 1 { error.context("no equivalent will do either") } else { error })
}

fn select_for<'p>(
    problem: &Problem<'p>,
    offers: &mut Offers<'_>,
    request: &GridRequest,
    choice: &Choice,
    steps: usize,
) -> Result<(Problem<'p>, Grid)> {
    let shape = Shape::of(&choice.root);
    let supplies: Vec<_> = shape.leaves.iter().map(|leaf| offers.supply(leaf)).collect();
    for (leaf, supply) in shape.leaves.iter().zip(&supplies) {
        if let Some(most) = supply.most.filter(|most| *most < leaf.aggregate.least) {
            let cause = format!(
                "`{}` cannot be met: at most {most} such nodes are to be had together",
                leaf.aggregate
            );
            return Err(Error::new(
                cause,
                "ask for fewer nodes, a looser bag or fewer constraints",
            ));
        }
    }
    let mut search =
        Search { offers, shape: &shape, supplies: &supplies, steps, found: Vec::new() };
    greedy::search(&mut search);
    search.steps = steps;
    let is_exhausted = exhaustive::search(&mut search);
    let finalists = search.finalists();
    let weighed = finalists.iter().map(|(selection, rank)| {
        let grid = Grid {
            request: request.to_string(),
            rank: *rank,
            ..described(&search, choice, selection)
        };
        let confined = confined(problem, &grid)
            .map_err(|e| e.context(format_args!("in `{}`", choice.root)))?;
        let confined = confined.expect("the nodes were selected among those that are alive");
        Ok((bound::lower_bound(&confined), confined, grid))
    });
    let soonest = |a: Result<(f64, _, _)>, b: Result<(f64, _, _)>| match (&a, &b) {
        (Ok(first), Ok(second)) if second.0 < first.0 => b,
        (Err(_), Ok(_)) => b,
        _ => a,
    };
    let (_, confined, grid) = weighed.reduce(soonest).unwrap_or_else(|| {
        let cause = match is_exhausted {
            true => {
                format!("`{}` cannot be met: no nodes make up all its parts at once", choice.root)
            }
            false => format!("no nodes were found for all the parts of `{}` at once", choice.root),
        };
        Err(Error::new(cause, "ask for fewer nodes, or for looser bags and connectors"))
    })?;
    Ok((confined, grid))
}

/// Gives each part the first nodes of its pools that are alive and that no earlier part has.
fn described(search: &Search<'_>, choice: &Choice, selection: &Selection) -> Grid {
    let (problem, mut grid) = (search.offers.problem, Grid::default());
    let mut next: Vec<usize> = problem.pools.iter().map(|pool| pool.nodes.start).collect();
    for (slot, taken) in
        search.shape.slots.iter().zip(&selection.taken).filter(|(_, t)| !t.is_empty())
    {
        let mut hosts = BTreeMap::<String, Vec<u32>>::new();
        for &(index, count) in taken {
            let (pool, name) = (&problem.pools[index], &search.offers.resource(index).name);
            let alive =
                (next[index]..pool.nodes.end).filter(|node| problem.free_from[*node].is_finite());
            let own = hosts.entry(name.clone()).or_default();
            for node in alive.take(count as usize) {
                own.push((node - pool.origin) as u32);
                next[index] = node + 1;
            }
            *grid.nodes.entry(name.clone()).or_default() += count;
        }
        hosts.values_mut().for_each(|hosts| hosts.sort_unstable());
        grid.parts.push(GridPart { name: slot.name.clone(), hosts });
    }
    let substitutions = choice.substitutions.iter();
    grid.substitutions = substitutions
        .map(|(a, b)| Substitution { wanted: a.to_string(), taken: b.to_string() })
        .collect();
    grid
}

/// The problem on the nodes of `grid`, unless it names none or one of them is lost.
pub(crate) fn confined<'p>(problem: &Problem<'p>, grid: &Grid) -> Result<Option<Problem<'p>>> {
    let resource = |index: usize| &problem.resources.resources[index];
    let pools: BTreeMap<_, _> =
        problem.pools.iter().map(|pool| (&resource(pool.resource).name, pool)).collect();
    let mut free_from = vec![f64::INFINITY; problem.free_from.len()];
    for (name, hosts) in grid.parts.iter().flat_map(|part| &part.hosts) {
        for &host in hosts {
            let pool = pools.get(name).filter(|pool| host < resource(pool.resource).node_count());
            match pool.map(|pool| pool.origin + host as usize) {
                Some(node) if problem.free_from[node].is_finite() => {
                    free_from[node] = problem.free_from[node]
                }
                _ => return Ok(None),
            }
        }
    }
    let mut confined = problem.clone();
    confined.free_from = free_from;
    (!grid.parts.is_empty()).then(|| confined.with_stats()).transpose()
}
