//! Virtual grids: select nodes for a request first, and schedule on them second.

use std::collections::BTreeMap;

use ecost_units::{Bandwidth, Error, Result, Seconds};
use ecost_workflow::{GridKind, GridRequest, Resource};

use crate::plan::Grid;
use crate::problem::{Pool, Way};
use crate::{Problem, bound};

/// How many of the strongest bags are weighed against each other.
const BAGS_WEIGHED: usize = 16;
/// How many tasks a pool's strength is judged on.
const SAMPLE: usize = 256;

/// Numbers of nodes, by pool.
type Selection = BTreeMap<usize, u32>;

/// The problem confined to the nodes that serve `request` best.
pub(crate) fn select<'p>(
    problem: &Problem<'p>,
    request: &GridRequest,
) -> Result<(Problem<'p>, Grid)> {
    let resource = |pool: usize| &problem.resources.resources[problem.pools[pool].resource];
    let strengths: Vec<f64> = problem.pools.iter().map(|pool| strength(problem, pool)).collect();
    let mut admitted: Vec<usize> = (0..problem.pools.len()).collect();
    admitted.retain(|pool| problem.pools[*pool].alive > 0 && request.admits(resource(*pool)));
    admitted.sort_by(|a, b| strengths[*b].total_cmp(&strengths[*a]));
    let mut bags = bags(problem, request, &admitted);
    let nodes =
        |bag: &Vec<usize>| bag.iter().map(|pool| usable(problem, request, *pool)).sum::<u32>();
    let largest = bags.iter().map(nodes).max().unwrap_or(0);
    if largest < request.least {
        let cause = format!(
            "`{request}` cannot be met: at most {largest} such nodes are to be had together"
        );
        return Err(Error::new(cause, "ask for fewer nodes, a looser bag or fewer constraints"));
    }
    bags.retain(|bag| nodes(bag) >= request.least);
    let total = |bag: &Vec<usize>| -> f64 {
        let selection = filled(problem, request, bag, Selection::new());
        selection.iter().map(|(pool, nodes)| strengths[*pool] * f64::from(*nodes)).sum()
    };
    // The bits of numbers that are not negative sort as the numbers do.
    bags.sort_by_cached_key(|bag| std::cmp::Reverse(total(bag).to_bits()));
    let weighed = bags.iter().take(BAGS_WEIGHED).map(|bag| {
        let selection = filled(problem, request, bag, needed(problem, request, bag));
        let confined =
            confined(problem, &selection).map_err(|e| e.context(format_args!("in `{request}`")))?;
        Ok((bound::lower_bound(&confined), confined, selection))
    });
    let soonest = |a: Result<(f64, _, _)>, b: Result<(f64, _, _)>| match (&a, &b) {
        (Ok(first), Ok(second)) if second.0 < first.0 => b,
        (Err(_), Ok(_)) => b,
        _ => a,
    };
    let (_, confined, selection) = weighed.reduce(soonest).expect("the largest bag is left")?;
    let mut grid = Grid { request: request.to_string(), nodes: BTreeMap::new() };
    for (pool, nodes) in selection {
        *grid.nodes.entry(resource(pool).name.clone()).or_default() += nodes;
    }
    Ok((confined, grid))
}

/// The work of this workflow that one node of `pool` gets through in a second.
fn strength(problem: &Problem<'_>, pool: &Pool) -> f64 {
    let sample = problem.open.iter().step_by(problem.open.len().div_ceil(SAMPLE).max(1));
    let rate = |task: &usize| {
        let rates = problem.ways(*task).iter().filter_map(|way| {
            let run = problem.run(way, pool)?;
            let side_by_side = f64::from(pool.lanes() / run.cores) / f64::from(way.hosts);
            let work = side_by_side * (problem.stats[*task].mean + 1e-9);
            Some(work / (run.seconds + run.wait + 1e-9))
        });
        rates.fold(0.0, f64::max)
    };
    sample.map(rate).sum()
}

fn connected(problem: &Problem<'_>, request: &GridRequest, a: usize, b: usize) -> bool {
    let route = problem.routes.between(problem.pools[a].zone, problem.pools[b].zone);
    request.admits_network(Bandwidth(route.bandwidth), Seconds(route.latency))
}

/// How many nodes of a pool may be in one grid.
fn usable(problem: &Problem<'_>, request: &GridRequest, pool: usize) -> u32 {
    if connected(problem, request, pool, pool) { problem.pools[pool].alive } else { 1 }
}

/// Parts `pools` into sets that may form a grid, keeping their order.
fn bags(problem: &Problem<'_>, request: &GridRequest, pools: &[usize]) -> Vec<Vec<usize>> {
    let hardware = |pool: usize| {
        let Resource { machine, speed, cores, memory, os, arch, .. } =
            &problem.resources.resources[problem.pools[pool].resource];
        (machine, speed.unwrap_or(1.0), cores, memory, os, arch)
    };
    let mut bags: Vec<Vec<usize>> = Vec::new();
    for &pool in pools {
        let takes = |bag: &&mut Vec<usize>| {
            let alike = request.kind != GridKind::Cluster || hardware(bag[0]) == hardware(pool);
            alike && bag.iter().all(|member| connected(problem, request, *member, pool))
        };
        match bags.iter_mut().find(takes) {
            Some(bag) => bag.push(pool),
            None => bags.push(vec![pool]),
        }
    }
    bags
}

/// The nodes of `bag` that some task cannot do without, as far as the request has room for them.
fn needed(problem: &Problem<'_>, request: &GridRequest, bag: &[usize]) -> Selection {
    let mut selection = Selection::new();
    for &task in &problem.open {
        let narrowest = |pool: usize| {
            let fits = |way: &&Way| problem.run(way, &problem.pools[pool]).is_some();
            let fewest = problem.ways(task).iter().filter(fits).map(|way| way.hosts).min();
            fewest.filter(|hosts| *hosts <= usable(problem, request, pool))
        };
        if selection.iter().any(|(pool, nodes)| narrowest(*pool).is_some_and(|n| n <= *nodes)) {
            continue;
        }
        let taken: u32 = selection.values().sum();
        let offers = bag.iter().filter_map(|pool| Some((*pool, narrowest(*pool)?)));
        let mut within = offers.filter(|(pool, hosts)| {
            taken - selection.get(pool).unwrap_or(&0) + hosts <= request.most
        });
        let Some((pool, hosts)) = within.next() else { break };
        selection.insert(pool, hosts);
    }
    selection
}

/// `selection` with the strongest other nodes of `bag`, up to the most that the request takes.
fn filled(
    problem: &Problem<'_>,
    request: &GridRequest,
    bag: &[usize],
    mut selection: Selection,
) -> Selection {
    let mut room = request.most - selection.values().sum::<u32>();
    for &pool in bag {
        let more = room.min(usable(problem, request, pool) - selection.get(&pool).unwrap_or(&0));
        if more > 0 {
            *selection.entry(pool).or_default() += more;
            room -= more;
        }
    }
    selection
}

fn confined<'p>(problem: &Problem<'p>, selection: &Selection) -> Result<Problem<'p>> {
    let mut confined = problem.clone();
    for (index, pool) in problem.pools.iter().enumerate() {
        let alive =
            confined.free_from[pool.nodes.clone()].iter_mut().filter(|from| from.is_finite());
        let selected = selection.get(&index).copied().unwrap_or(0);
        alive.skip(selected as usize).for_each(|from| *from = f64::INFINITY);
    }
    confined.with_stats()
}
