//! The entry points: run a policy, meet the user's limits, and check what was made.

use ecost_units::{Error, Result, Seconds, significant};
use ecost_workflow::GridRequest;

use crate::plan::{Grid, GroupOutcome, Plan, Substitution};
use crate::policies::best::{self, Found};
use crate::policies::money::{self, Goal};
use crate::policies::{broker, grads, search};
use crate::simulator::{Stuck, Timeline};
use crate::{Options, Policy, Problem, bound, check, grid, market, reliability, report};

/// Plans the tasks that have not started. Every plan returned has passed [`check`].
pub fn plan(problem: &Problem<'_>, options: &Options) -> Result<Plan> {
    let Some((confined, grid)) = grid::for_options(problem, options)? else {
        return on_all_nodes(problem, options);
    };
    let mut plan = on_all_nodes(&confined, &Options { grid: None, ..options.clone() })?;
    plan.warnings.extend(grid.substitutions.iter().map(|Substitution { wanted, taken }| {
        format!("`{wanted}` was not to be had, so the grid has its equivalent `{taken}`")
    }));
    Ok(Plan { grid: Some(grid), ..plan })
}

fn on_all_nodes(problem: &Problem<'_>, options: &Options) -> Result<Plan> {
    if !problem.has_fleet && problem.clouds().next().is_some() {
        return crate::policies::cloud::plan(problem, options);
    }
    let goal = Goal::of(options);
    let limited = options.deadline.is_some() || options.max_cost.is_some();
    let plans = match options.policy {
        Policy::Cost => trade_offs(problem, options, &[goal])?,
        Policy::Best if limited => trade_offs(problem, options, &[goal])?,
        Policy::Broker => vec![brokered(problem, options)?],
        Policy::Auction | Policy::Externality => vec![market::plan(problem, options)?],
        _ => vec![finished(search(problem, options).map_err(|s| no_room(problem, s))?, options)?],
    };
    within_limits(plans, goal)
}

/// Plans from the fastest to the cheapest, each cheaper than all that are faster.
pub fn pareto(problem: &Problem<'_>, options: &Options) -> Result<Vec<Plan>> {
    if let Some(request) = &options.grid {
        return pareto(
            &grid::select(problem, request)?.0,
            &Options { grid: None, ..options.clone() },
        );
    }
    if !report::has_prices(problem) {
        let remedy = "give resources a `price`, or add [waiting]";
        return Err(Error::new("nothing has a price, so there is no trade-off", remedy));
    }
    let (mut plans, goal) = (trade_offs(problem, options, &[])?, Goal::of(options));
    if !plans.iter().any(|plan| goal.admits(plan.makespan, price(plan))) {
        return within_limits(plans, goal).map(|plan| vec![plan]);
    }
    plans.sort_by(|a, b| a.makespan.total_cmp(&b.makespan).then(price(a).total_cmp(&price(b))));
    plans.retain(|plan| goal.admits(plan.makespan, price(plan)));
    plans.dedup_by(|slower, kept| price(slower) >= price(kept));
    Ok(plans)
}

pub(crate) fn no_room(problem: &Problem<'_>, Stuck(task): Stuck) -> Error {
    problem.workflow.tasks[task].blame(Error::new(
        "no slot that suits it has room left once its inputs are ready",
        "offer more or longer slots",
    ))
}

/// Adds replicas if they are asked for, and writes the plan out and checks it.
pub(crate) fn finished(found: Found<'_>, options: &Options) -> Result<Plan> {
    let Found { timeline, tried, skipped } = found;
    let problem = timeline.problem;
    let timeline = match options.reliability {
        Some(wanted) => reliability::replicated(timeline, wanted)?,
        None => timeline,
    };
    let plan = report::plan(&timeline, options.policy.name(), bound::lower_bound(problem));
    let mut plan = Plan { tried, skipped, ..plan };
    plan.warnings.extend(cautions(&timeline, &plan.groups, options.policy));
    check(problem, &plan).map(|()| plan)
}

fn cautions(timeline: &Timeline<'_>, groups: &[GroupOutcome], policy: Policy) -> Vec<String> {
    let mut cautions = Vec::new();
    let by_waves = [Policy::Grads, Policy::MinMin, Policy::MaxMin, Policy::Sufferage];
    if let Some(Some(batch)) =
        by_waves.contains(&policy).then(|| grads::batch_limit(timeline.problem))
    {
        cautions.push(format!("the input is large, so {policy} compares {batch} tasks at a time"));
    }
    let late: Vec<&GroupOutcome> = groups.iter().filter(|group| group.late > 0.0).collect();
    if let [first, others @ ..] = &late[..] {
        let others = if others.is_empty() {
            String::new()
        } else {
            format!(", and {} more miss theirs", others.len())
        };
        let advice = if policy == Policy::Titan || policy.is_market() {
            ""
        } else {
            "; --policy titan plans for deadlines"
        };
        let (name, late) = (&first.name, Seconds(first.late));
        cautions.push(format!("`{name}` misses its deadline by {late}{others}{advice}"));
    }
    cautions
}

fn brokered(problem: &Problem<'_>, options: &Options) -> Result<Plan> {
    let mut plan = finished(broker::broker(problem, options)?.into(), options)?;
    broker::hand_back_slack(problem, &mut plan);
    Ok(plan)
}

/// The plans that the search for `goals` leaves worth a look.
fn trade_offs(problem: &Problem<'_>, options: &Options, goals: &[Goal]) -> Result<Vec<Plan>> {
    let fastest = best::best(problem, options).map_err(|stuck| no_room(problem, stuck))?;
    let mut offers = money::frontier(&fastest.timeline, options, goals);
    // Replicas change both time and price, so with them any offer may turn out the best.
    let shortlist = if goals.is_empty() || options.reliability.is_some() { 24 } else { 2 };
    money::thin(&mut offers, shortlist, Goal::of(options));
    let plans = offers.iter().map(|offer| {
        let timeline = offer.genome.timeline(problem).map_err(|stuck| no_room(problem, stuck))?;
        finished(timeline.into(), options)
    });
    let plans = [finished(fastest, options)].into_iter().chain(plans);
    let (plans, errors): (Vec<_>, Vec<_>) = plans.partition(Result::is_ok);
    if plans.is_empty() { errors } else { plans }.into_iter().collect()
}

fn price(plan: &Plan) -> f64 {
    plan.cost.map_or(0.0, |cost| cost.total)
}

/// The plan that serves the goal best, or an error that says how near any came.
pub(crate) fn within_limits(plans: Vec<Plan>, goal: Goal) -> Result<Plan> {
    let least = |of: &dyn Fn(&Plan) -> f64| plans.iter().map(of).fold(f64::INFINITY, f64::min);
    let (fastest, bound) = (least(&|plan| plan.makespan), least(&|plan| plan.lower_bound));
    let in_time = |plan: &Plan| goal.admits(plan.makespan, 0.0);
    let cheapest = least(&|plan| if in_time(plan) { price(plan) } else { f64::INFINITY });
    let admitted = plans.into_iter().filter(|plan| goal.admits(plan.makespan, price(plan)));
    let best = admitted.min_by(|a, b| goal.compare((a.makespan, price(a)), (b.makespan, price(b))));
    best.ok_or_else(|| match cheapest.is_finite() {
        true => Error::new(
            format!("no plan was found within the cost of {}: the cheapest costs {cheapest:.2}", significant(goal.max_cost, 6)),
            "raise --max-cost, or see the trade-off with `ecost schedule --pareto`",
        ),
        false => Error::new(
            format!(
                "no plan was found that meets the deadline of {}: the fastest takes {}, and none can take less than {}",
                Seconds(goal.deadline), Seconds(fastest), Seconds(bound)
            ),
            "relax --deadline, or add resources",
        ),
    })
}

/// The plan on the smallest virtual grid whose makespan is within 5% of that on all the resources,
/// and that makespan. The grid's size is found by bisection.
pub fn smallest_grid(problem: &Problem<'_>, options: &Options) -> Result<(Plan, f64)> {
    if options.policy.is_market() {
        let cause =
            format!("{} would only leave more groups out of a smaller grid", options.policy);
        return Err(Error::new(cause, "use --smallest-grid with a policy that plans every task"));
    }
    let best = plan(problem, &Options { grid: None, ..options.clone() })?.makespan;
    let limit = best * 1.05;
    let attempt = |request: String| {
        let request: GridRequest = request.parse().ok()?;
        Some(grid::select(problem, &request).ok()?)
            .filter(|(on, _)| bound::lower_bound(on) <= limit)?;
        let found = plan(problem, &Options { grid: Some(request), ..options.clone() });
        found.ok().filter(|plan| plan.makespan <= limit)
    };
    let mut size: u32 = problem.pools.iter().map(|pool| pool.alive).sum();
    let mut smallest = None;
    for kind in ["LooseBagOf", "TightBagOf"].into_iter().take(problem.routes.zones()) {
        let (mut low, mut high) = (1, size);
        while low <= high {
            let middle = low.midpoint(high);
            match attempt(format!("{kind}[1:{middle}]")) {
                Some(plan) => (smallest, high, size) = (Some((kind, plan)), middle - 1, middle - 1),
                None => low = middle + 1,
            }
        }
    }
    let (kind, plan) = smallest.ok_or_else(|| {
        Error::new("no virtual grid comes within 5% of the best makespan", "use all the resources")
    })?;
    let exact = plan.grid.as_ref().and_then(|grid| attempt(described(problem, kind, grid)));
    Ok((exact.unwrap_or(plan), best))
}

/// A request that any nodes as good as those of `grid` meet.
fn described(problem: &Problem<'_>, kind: &str, grid: &Grid) -> String {
    let chosen = || problem.resources.resources.iter().filter(|r| grid.nodes.contains_key(&r.name));
    let speed =
        chosen().map(|resource| resource.speed.unwrap_or(1.0)).fold(f64::INFINITY, f64::min);
    let mut constraints = format!("speed >= {speed}");
    if let Some(cores) = chosen().map(|resource| resource.cores).min().flatten() {
        constraints += &format!(", cores >= {cores}");
    }
    if let Some(memory) = chosen().map(|resource| resource.memory).min().flatten() {
        constraints += &format!(", memory >= {} MiB", memory.0 >> 20);
    }
    format!("{kind}[{}] {{{constraints}}}", grid.nodes.values().sum::<u32>())
}
