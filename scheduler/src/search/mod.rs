//! Local search. Budgets count steps, never time, so the same input and seed give the same plan.

pub(crate) mod anneal;
pub(crate) mod genome;
mod lanes;

use rand::SeedableRng;
use rayon::prelude::*;

use crate::problem::Problem;
use crate::simulator::Timeline;
use crate::{Options, bound};
use genome::Genome;
use lanes::Heat;

pub(crate) type Random = rand_chacha::ChaCha8Rng;

/// The steps that each of the two chains spends in the simulator, at effort 1.
const SIMULATOR_WORK: f64 = 4e7;
/// The steps that each spends on lanes.
const LANE_WORK: f64 = 2.8e8;

/// How one chain searches.
struct Chain {
    /// Whether it starts from the best plan's places, or lets each task go where it ends first.
    keeps_places: bool,
    /// Its share of work in the simulator, where lanes can do the rest.
    in_simulator: f64,
    /// Its first temperature on lanes.
    heat: Heat,
}

/// The cool chain balances many small tasks; the warm one rearranges graphs bound by transfers.
const CHAINS: [Chain; 2] = [
    Chain { keeps_places: true, in_simulator: 0.0, heat: Heat::OfGap(0.03) },
    Chain { keeps_places: false, in_simulator: 0.25, heat: Heat::OfTask(0.3) },
];

pub(crate) fn random(options: &Options, stream: u64) -> Random {
    let mut random = Random::seed_from_u64(options.seed);
    random.set_stream(stream);
    random
}

/// The temperature at `progress`, from 0 to 1, of a geometric fall between two.
fn cooled(from: f64, to: f64, progress: f64) -> f64 {
    if from > 0.0 && from.is_finite() { from * (to / from).powf(progress) } else { 0.0 }
}

/// How many runs of the simulator `work` steps buy. A small problem needs fewer.
pub(crate) fn simulations(problem: &Problem<'_>, work: f64, options: &Options) -> usize {
    let tasks = problem.open.len() as f64;
    let each = problem.pass_work() + 12.0 * tasks + problem.pool_of.len() as f64;
    (options.effort * (work / each).min(200.0 * tasks * tasks)) as usize
}

/// A timeline no longer than `start`, or nothing if the budget buys no search of this problem.
pub(crate) fn shortened<'p>(start: &Timeline<'p>, options: &Options) -> Option<Timeline<'p>> {
    let problem = start.problem;
    let good_enough = bound::lower_bound(problem) * (1.0 + 1e-9);
    let steps = simulations(problem, SIMULATOR_WORK, options);
    if start.makespan <= good_enough {
        return Some(start.clone());
    }
    if steps < 10 {
        return None;
    }
    let lane_work = options.effort * LANE_WORK.min(2e4 * (problem.open.len() as f64).powi(3));
    let suits_lanes = lanes::suit(problem);
    let chain = |(stream, chain): (usize, &Chain)| {
        let random = &mut random(options, stream as u64);
        let share = if suits_lanes { chain.in_simulator } else { 1.0 };
        let first = match chain.keeps_places {
            true => Genome::of(start).loosened(),
            false => Genome::by_rank(problem),
        };
        let steps = (steps as f64 * share) as usize;
        let annealed = anneal::anneal(problem, first, steps, 2e-3, random, |_, t| spread(t));
        let shortest = shorter(start.clone(), annealed.timeline(problem).ok());
        let work = lane_work * (1.0 - share);
        let refined =
            suits_lanes.then(|| lanes::refined(&shortest, work, chain.heat, good_enough, random));
        shorter(shortest, refined.and_then(|genome| genome.timeline(problem).ok()))
    };
    let ends: Vec<Timeline<'p>> = CHAINS.par_iter().enumerate().map(chain).collect();
    ends.into_iter().reduce(|a, b| shorter(a, Some(b)))
}

fn shorter<'p>(a: Timeline<'p>, b: Option<Timeline<'p>>) -> Timeline<'p> {
    b.filter(|b| b.makespan < a.makespan).unwrap_or(a)
}

/// The makespan, and a little of the mean end, which gives the search a slope where it is flat.
fn spread(timeline: &Timeline<'_>) -> f64 {
    let ends: f64 = timeline.all_copies().map(|booking| booking.end).sum();
    timeline.makespan + 0.02 * ends / timeline.order.len() as f64
}
