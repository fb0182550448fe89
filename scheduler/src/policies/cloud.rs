//! Renting instances: only for a deadline, or for a task that nothing else can run, and then for
//! as little as can be found.

use ecost_units::Result;

use super::money::{self, Goal};
use crate::plan::{GroupOutcome, Money, Plan};
use crate::planner::{finished, no_room, within_limits};
use crate::problem::Problem;
use crate::search::anneal::anneal;
use crate::search::genome::Genome;
use crate::simulator::{Stuck, Timeline};
use crate::{Options, Policy, rank, rent, report, search};

/// The most steps for the greedy plans, and for all annealing, at effort 1.
const GREEDY_WORK: f64 = 2e7;
const ANNEALING_WORK: f64 = 3e7;

/// Less is better, and each field outweighs all that follow it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
struct Score {
    /// The seconds past `--deadline`.
    overrun: f64,
    /// The price above `--max-cost`.
    excess: f64,
    /// How many sub-workflows are late. To be less late is worth no money.
    missed: usize,
    rents: bool,
    price: f64,
    /// What decides in a cloud that is free.
    instance_seconds: f64,
    makespan: f64,
}

impl Score {
    fn new(goal: Goal, makespan: f64, cost: Money, groups: &[GroupOutcome], rented: f64) -> Self {
        Self {
            overrun: if goal.admits(makespan, 0.0) { 0.0 } else { makespan - goal.deadline },
            excess: if goal.admits(0.0, cost.total) { 0.0 } else { cost.total - goal.max_cost },
            missed: groups.iter().filter(|group| group.late > 0.0).count(),
            rents: rented > 0.0,
            price: cost.computing,
            instance_seconds: rented.round(),
            makespan,
        }
    }

    fn of_plan(goal: Goal, plan: &Plan) -> Self {
        let rented = plan.instances.iter().map(|one| (one.end - one.launch).max(1.0)).sum();
        Self::new(goal, plan.makespan, plan.cost.unwrap_or_default(), &plan.groups, rented)
    }

    /// The score of a timeline, and the seconds by which it misses its deadlines in all.
    fn of(goal: Goal, timeline: &Timeline<'_>) -> (Self, f64) {
        let rented = rent::rentals(timeline).iter().map(rent::Rental::seconds).sum();
        let groups = report::groups(timeline);
        let score = Self::new(goal, timeline.makespan, report::money(timeline), &groups, rented);
        (score, score.overrun + groups.iter().map(|group| group.late).sum::<f64>())
    }
}

/// Keeps the best of what it is shown.
struct Best<T>(Option<(Score, T)>);

impl<T> Best<T> {
    fn show(&mut self, score: Score, make: impl FnOnce() -> T) -> Score {
        if self.0.as_ref().is_none_or(|(best, _)| score < *best) {
            self.0 = Some((score, make()));
        }
        score
    }
}

/// Plans a problem that has instances on offer.
pub(crate) fn plan(problem: &Problem<'_>, options: &Options) -> Result<Plan> {
    let at_home = problem.with_fleet(|_| 0).and_then(|own| crate::plan(&own, options));
    if at_home.as_ref().is_ok_and(|plan| plan.groups.iter().all(|group| group.late <= 0.0)) {
        return at_home;
    }
    let (goal, groups) = (Goal::of(options), &problem.workflow.groups);
    let mut deadlines: Vec<f64> =
        groups.iter().map(|group| group.deadline.map_or(f64::INFINITY, |time| time.0)).collect();
    let mut best = Best(at_home.clone().ok().map(|plan| (Score::of_plan(goal, &plan), plan)));
    // The second round spends nothing on the deadlines that the first could not keep.
    for _ in 0..2 {
        let due = due_times(problem, goal, &deadlines, 0.0);
        let stays = |task: usize| due[task].is_infinite() && problem.fits_at_home(task);
        if problem.open.iter().all(|task| stays(*task)) {
            break;
        }
        let offered = problem.keeping_at_home(stays).with_fleet(|_| u32::MAX)?;
        let found = match options.policy {
            Policy::Best | Policy::Cost => cheapest(&offered, options, &deadlines),
            _ => by_policy(&offered, options),
        };
        let plan = match found {
            Err(error) if best.0.is_none() => return Err(error),
            Err(_) => break,
            Ok(plan) => plan,
        };
        let is_late = |name: &String| plan.groups.iter().any(|g| g.name == *name && g.late > 0.0);
        let lost = groups.iter().zip(&mut deadlines).filter(|(group, _)| is_late(&group.name));
        lost.for_each(|(_, deadline)| *deadline = f64::INFINITY);
        if best.show(Score::of_plan(goal, &plan), || plan).missed == 0 {
            break;
        }
    }
    best.0.map_or(at_home, |(_, plan)| within_limits(vec![plan], goal))
}

/// When each task must end, if each that follows it takes `caution` times its mean.
fn due_times(problem: &Problem<'_>, goal: Goal, deadlines: &[f64], caution: f64) -> Vec<f64> {
    let mut due = vec![f64::INFINITY; problem.workflow.tasks.len()];
    for &task in problem.open.iter().rev() {
        let own = deadlines.get(problem.workflow.tasks[task].group).copied();
        let children = problem.children[task].iter();
        let starts = children.map(|edge| due[edge.task] - caution * problem.stats[edge.task].mean);
        due[task] = starts.chain(own).fold(goal.deadline, f64::min);
    }
    due
}

/// The ways to narrow the offer: to each instance type by itself, and not at all.
fn choices(problem: &Problem<'_>) -> Vec<Vec<usize>> {
    let all: Vec<usize> = problem.clouds().collect();
    let mut choices: Vec<_> = all.iter().map(|pool| vec![*pool]).collect();
    choices.extend((all.len() > 1).then_some(all));
    choices
}

/// For each choice of types, bisects for the fewest instances that keep the deadlines that all do.
fn try_fleets<'p>(problem: &Problem<'p>, mut judge: impl FnMut(&Problem<'p>) -> Option<Score>) {
    for types in choices(problem) {
        let mut lateness = |count: u32| {
            let fleet = problem.with_fleet(|pool| if types.contains(&pool) { count } else { 0 });
            judge(&fleet.ok()?).map(|score| (score.overrun, score.missed))
        };
        let most = types.iter().map(|pool| problem.pools[*pool].alive).max().unwrap_or(0);
        let (mut low, mut high) = (0, most);
        let Some(least) = lateness(most) else { continue };
        while low < high {
            let middle = low.midpoint(high);
            match lateness(middle).is_some_and(|late| late <= least) {
                true => high = middle,
                false => low = middle + 1,
            }
        }
    }
}

/// The plan of a policy that knows no prices, on the fleet that serves it best.
fn by_policy(problem: &Problem<'_>, options: &Options) -> Result<Plan> {
    let (goal, mut best) = (Goal::of(options), Best(None));
    let unlimited = Options { deadline: None, max_cost: None, ..options.clone() };
    // The trials share the work of one search.
    let trials = 8 * choices(problem).len();
    let quick = Options { effort: options.effort / trials as f64, ..unlimited.clone() };
    try_fleets(problem, |fleet| {
        let plan = crate::plan(fleet, &quick).ok()?;
        Some(best.show(Score::of_plan(goal, &plan), || plan))
    });
    let lower_bound = crate::bound::lower_bound(problem);
    best.0.map_or_else(
        || crate::plan(problem, &unlimited),
        |(_, plan)| Ok(Plan { lower_bound: lower_bound.min(plan.lower_bound), ..plan }),
    )
}

/// List schedules on fleets of each size, thrifty ones on each type, and annealing from the best.
fn cheapest(problem: &Problem<'_>, options: &Options, deadlines: &[f64]) -> Result<Plan> {
    let (goal, mut best) = (Goal::of(options), Best(None));
    let mut show = |timeline: Result<Timeline<'_>, Stuck>| {
        // Booked again among all the nodes, as it will be in the end.
        let genome = timeline.map(|timeline| Genome::placed(&timeline, &timeline.order)).ok()?;
        Some(best.show(Score::of(goal, &genome.timeline(problem).ok()?).0, || genome))
    };
    let by_rank = rank::by_falling(problem, &rank::upward_ranks(problem, 1.0));
    // The sort is stable, and no task is due after its child, so parents stay first.
    let by_due = |due: &[f64]| {
        let mut order = by_rank.clone();
        order.sort_by(|a, b| due[*a].total_cmp(&due[*b]));
        order
    };
    let urgent = by_due(&due_times(problem, goal, deadlines, 0.0));
    try_fleets(problem, |fleet| show(money::thrifty(fleet, &urgent, |_| -1.0, false)));
    let choices = choices(problem);
    let passes = GREEDY_WORK * options.effort / problem.pass_work() / choices.len() as f64;
    let cautions = if passes < 8.0 { &[1.0][..] } else { &[1.0, 0.5, 2.0, 4.0] };
    for types in &choices {
        let fleet = problem.with_fleet(|pool| if types.contains(&pool) { u32::MAX } else { 0 });
        let Ok(fleet) = fleet else { continue };
        for (caution, pro_rata) in cautions.iter().flat_map(|c| [(*c, false), (*c, true)]) {
            let due = due_times(&fleet, goal, deadlines, caution);
            show(money::thrifty(&fleet, &by_due(&due), |task| due[task], pro_rata));
        }
    }
    let steps = search::simulations(problem, ANNEALING_WORK / 3.0, options);
    for (heat, round) in [1.0, 0.3, 0.1].into_iter().zip(0..) {
        let Some((usual, start)) = best.0.clone() else { break };
        let heat = heat / problem.open.len().max(1) as f64;
        anneal(problem, start, steps, heat, &mut search::random(options, round), |genome, made| {
            let (score, late) = Score::of(goal, made);
            energy(best.show(score, || genome.clone()), late, usual)
        });
    }
    let genome = best.0.map_or_else(|| Genome::by_rank(problem), |(_, genome)| genome);
    finished(genome.timeline(problem).map_err(|stuck| no_room(problem, stuck))?.into(), options)
}

/// About 1 at `usual`. Lateness is dear but allowed, so that a search can cross over.
fn energy(score: Score, late: f64, usual: Score) -> f64 {
    let share = |own: f64, usual: f64| if usual > 0.0 { own / usual } else { own.min(1.0) };
    let missed = score.missed + usize::from(score.overrun > 0.0);
    share(score.price, usual.price)
        + share(score.instance_seconds, usual.instance_seconds) / 10.0
        + share(score.makespan, usual.makespan) / 100.0
        + 0.5 * missed as f64
        + 3.0 * share(late, usual.makespan)
}
