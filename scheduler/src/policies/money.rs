//! Time against money, priced as in ISS: node-hours and slots, plus the price of waiting.

use std::cmp::Ordering;

use crate::problem::{Booking, Problem};
use crate::rent::Hired;
use crate::report::{self, node_seconds};
use crate::search::anneal::anneal;
use crate::search::genome::Genome;
use crate::simulator::{Stuck, Timeline};
use crate::{Options, rank, search};

/// The most steps for the greedy plans, and for all annealing, at effort 1.
const GREEDY_WORK: f64 = 2e7;
const ANNEALING_WORK: f64 = 6e7;

/// The cheapest plan within the limits or, with a limit on cost alone, the fastest.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Goal {
    pub(crate) deadline: f64,
    pub(crate) max_cost: f64,
}

impl Goal {
    pub(crate) fn of(options: &Options) -> Self {
        let [deadline, max_cost] =
            [options.deadline, options.max_cost].map(|l| l.unwrap_or(f64::INFINITY));
        Self { deadline, max_cost }
    }

    fn wants_speed(self) -> bool {
        self.deadline.is_infinite() && self.max_cost.is_finite()
    }

    pub(crate) fn admits(self, makespan: f64, price: f64) -> bool {
        makespan <= self.deadline * (1.0 + 1e-12) && price <= self.max_cost * (1.0 + 1e-12)
    }

    /// Which of two pairs of makespan and price is better.
    pub(crate) fn compare(self, a: (f64, f64), b: (f64, f64)) -> Ordering {
        let (by_time, by_price) = (a.0.total_cmp(&b.0), a.1.total_cmp(&b.1));
        if self.wants_speed() { by_time.then(by_price) } else { by_price.then(by_time) }
    }

    /// About 1 at `usual`. Breaking a limit is dear but allowed, so that a search can cross over.
    fn energy(self, (makespan, price): (f64, f64), usual: (f64, f64)) -> f64 {
        let (time, money) = (makespan / usual.0.max(1e-9), price / usual.1.max(1e-9));
        let excess =
            (makespan / self.deadline.max(1e-9)).max(price / self.max_cost.max(1e-9)) - 1.0;
        let penalty = if self.admits(makespan, price) { 0.0 } else { 0.05 + 3.0 * excess };
        penalty + if self.wants_speed() { time + money / 100.0 } else { money + time / 100.0 }
    }
}

/// A plan's choices, with what they come to.
pub(crate) struct Offer {
    makespan: f64,
    price: f64,
    pub(crate) genome: Genome,
}

/// The index of the offer that serves `goal` best, if any is within its limits.
fn best_for(goal: Goal, offers: &[Offer]) -> Option<usize> {
    let figures = offers.iter().map(|offer| (offer.makespan, offer.price)).enumerate();
    let admitted = figures.filter(|(_, (makespan, price))| goal.admits(*makespan, *price));
    Some(admitted.min_by(|a, b| goal.compare(a.1, b.1))?.0)
}

/// Offers by rising makespan and falling price.
#[derive(Default)]
struct Frontier(Vec<Offer>);

impl Frontier {
    /// Keeps the timeline's choices unless another offer is as good in both. Returns its two figures.
    fn show(&mut self, timeline: &Timeline<'_>, genome: impl FnOnce() -> Genome) -> (f64, f64) {
        let (makespan, price) = (timeline.makespan, report::money(timeline).total);
        let faster = self.0.partition_point(|offer| offer.makespan <= makespan);
        if self.0[..faster].last().is_none_or(|offer| offer.price > price) {
            let beaten = |offer: &Offer| offer.makespan >= makespan && offer.price >= price;
            self.0.retain(|offer| !beaten(offer));
            let faster = self.0.partition_point(|offer| offer.makespan < makespan);
            self.0.insert(faster, Offer { makespan, price, genome: genome() });
        }
        (makespan, price)
    }

    /// Shows what the choices of `timeline` come to when they are booked again.
    fn show_choices(&mut self, timeline: &Timeline<'_>) -> Option<(f64, f64)> {
        let genome = Genome::of(timeline);
        Some(self.show(&genome.timeline(timeline.problem).ok()?, || genome))
    }

    /// From the fastest offer's makespan to the cheapest's.
    fn span(&self) -> (f64, f64) {
        let makespan = |offer: Option<&Offer>| offer.map_or(0.0, |offer| offer.makespan);
        (makespan(self.0.first()), makespan(self.0.last()))
    }

    /// `count` deadlines within the span, in even ratios.
    fn deadlines(&self, count: u32) -> impl Iterator<Item = f64> + use<> {
        let (fastest, slowest) = self.span();
        let ratio = slowest / fastest.max(1e-9);
        (0..count).map(move |step| fastest * ratio.powf(f64::from(step) / f64::from(count)))
    }
}

/// The offers that no other beats in both time and money, sought hardest near `goals`, or evenly
/// if there are none.
pub(crate) fn frontier(fastest: &Timeline<'_>, options: &Options, goals: &[Goal]) -> Vec<Offer> {
    let (problem, mut frontier) = (fastest.problem, Frontier::default());
    if !report::has_prices(problem) {
        return Vec::new();
    }
    frontier.show_choices(fastest);
    greedy_offers(problem, options, goals, &mut frontier);
    let even = frontier.deadlines(5).chain([f64::INFINITY]);
    let even = even.map(|deadline| Goal { deadline, max_cost: f64::INFINITY });
    let goals: Vec<Goal> = if goals.is_empty() { even.collect() } else { goals.repeat(3) };
    let steps = search::simulations(problem, ANNEALING_WORK / goals.len() as f64, options);
    for (goal, round) in goals.into_iter().zip(0..) {
        let best = best_for(goal, &frontier.0).map(|index| &frontier.0[index]);
        let nearest = if goal.wants_speed() { frontier.0.last() } else { frontier.0.first() };
        let Some(start) = best.or(nearest) else { break };
        let (usual, start) = ((start.makespan, start.price), start.genome.clone().loosened());
        // One task's share of the whole is the size of a usual step.
        let heat = [1.0, 0.3, 0.1][round % 3] / problem.open.len().max(1) as f64;
        let random = &mut search::random(options, 2 + round as u64);
        anneal(problem, start, steps, heat, random, |genome, timeline| {
            goal.energy(frontier.show(timeline, || genome.clone()), usual)
        });
    }
    frontier.0
}

/// Thrifty plans for the goals' deadlines, for a spread of others, and by bisection for a budget.
fn greedy_offers(
    problem: &Problem<'_>,
    options: &Options,
    goals: &[Goal],
    frontier: &mut Frontier,
) {
    let ranks = rank::upward_ranks(problem, 1.0);
    let order = rank::by_falling(problem, &ranks);
    let passes = GREEDY_WORK * options.effort / problem.pass_work();
    let cautions = if passes < 100.0 { &[1.0][..] } else { &[1.0, 0.5, 2.0] };
    let has_fees = problem.pools.iter().any(|pool| pool.fee > 0.0 || pool.billing.is_some());
    let try_deadline = |frontier: &mut Frontier, deadline: f64| {
        let styles = cautions.iter().flat_map(|caution| [(*caution, false), (*caution, true)]);
        let styles = styles.filter(|(_, pro_rata)| has_fees || !pro_rata);
        let plans = styles.filter_map(|(caution, pro_rata)| {
            let due = |task: usize| deadline - caution * (ranks[task] - problem.stats[task].mean);
            frontier.show_choices(&thrifty(problem, &order, due, pro_rata).ok()?)
        });
        plans.map(|(_, price)| price).fold(f64::INFINITY, f64::min)
    };
    try_deadline(frontier, f64::INFINITY);
    let spread =
        frontier.deadlines((passes as u32 / 4).clamp(if goals.is_empty() { 4 } else { 0 }, 16));
    for deadline in goals.iter().map(|goal| goal.deadline).filter(|d| d.is_finite()).chain(spread) {
        try_deadline(frontier, deadline);
    }
    for goal in goals.iter().filter(|goal| goal.wants_speed()) {
        let (mut low, mut high) = frontier.span();
        for _ in 0..(passes as usize).clamp(4, 12) {
            let middle = (low * high).sqrt();
            let is_affordable = try_deadline(frontier, middle) <= goal.max_cost;
            (low, high) = if is_affordable { (low, middle) } else { (middle, high) };
        }
    }
}

/// Gives each task the cheapest place where it ends by the time it is `due`, or else the soonest.
/// A slot or an instance not yet paid for counts whole or, `pro_rata`, at the share that the task uses.
pub(super) fn thrifty<'p>(
    problem: &'p Problem<'p>,
    order: &[usize],
    due: impl Fn(usize) -> f64,
    pro_rata: bool,
) -> Result<Timeline<'p>, Stuck> {
    let mut timeline = Timeline::new(problem);
    let (mut paid, mut hired) = (vec![false; problem.pools.len()], Hired::new(problem));
    for &task in order {
        timeline.take_up(task, 0.0);
        let due = due(task) + due(task).abs() * 1e-12;
        let mut best: Option<(f64, Booking)> = None;
        let consider = |best: &mut Option<(f64, Booking)>, price: f64, booking: Booking| {
            let better = |best: &(f64, Booking)| {
                price * (1.0 + 1e-12) < best.0
                    || price <= best.0 * (1.0 + 1e-12) && booking.end < best.1.end
            };
            if booking.end <= due && best.as_ref().is_none_or(better) {
                *best = Some((price, booking));
            }
        };
        for (index, way) in problem.ways(task).iter().enumerate() {
            for (pool, paid) in problem.pools.iter().zip(&paid) {
                let Some(run) = problem.run(way, pool) else { continue };
                let used = node_seconds(pool, way.hosts as usize, &run);
                if let Some(billing) = pool.billing {
                    let is_new = |n: &usize| !hired.has(*n) && problem.free_from[*n].is_finite();
                    let nodes = pool.nodes.clone().filter(|node| hired.has(*node));
                    for node in nodes.chain(pool.nodes.clone().find(is_new)) {
                        let Ok(booking) = timeline.on(index, node, &[]) else { continue };
                        let whole = hired.extra(billing, &booking);
                        let price = if pro_rata { whole.min(pool.rate * used) } else { whole };
                        // At the same price, the cloud comes last, and a new instance last of all.
                        let reluctance = if hired.has(node) { 1e-9 } else { 2e-9 };
                        consider(&mut best, price + reluctance * price.max(1.0), booking);
                    }
                    continue;
                }
                let offered = (pool.closes - pool.opens).max(1e-9) * pool.nodes.len() as f64;
                let share = if pro_rata { used / offered } else { 1.0 };
                let price = pool.rate * used + if *paid { 0.0 } else { pool.fee * share };
                if best.as_ref().is_some_and(|best| best.0 * (1.0 + 1e-12) < price) {
                    continue;
                }
                if let Ok(booking) = timeline.within(index, pool) {
                    consider(&mut best, price, booking);
                }
            }
        }
        let booking = best.map_or_else(|| timeline.soonest(), |best| Ok(best.1))?;
        paid[problem.pool_of[booking.node]] = true;
        if let Some(billing) = timeline.pool(booking.node).billing {
            hired.add(billing, &booking);
        }
        timeline.book(booking);
    }
    Ok(timeline)
}

/// Keeps `most` offers at even steps, the two ends among them, and the best for `goal`.
pub(crate) fn thin(offers: &mut Vec<Offer>, most: usize, goal: Goal) {
    let in_time = offers.iter().rposition(|offer| goal.admits(offer.makespan, 0.0));
    let best = best_for(goal, offers).or(in_time);
    let even = (0..most).map(|step| step * offers.len().saturating_sub(1) / (most - 1));
    let kept: Vec<usize> = even.chain(best).collect();
    let mut indices = 0..;
    offers.retain(|_| indices.next().is_some_and(|index| kept.contains(&index)));
}
