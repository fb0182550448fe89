//! Simulated annealing on any problem and objective. Each step runs the simulator.

use rand::Rng;

use super::genome::{Genome, Place, shift};
use super::{Random, cooled};
use crate::problem::Problem;
use crate::simulator::Timeline;

/// The genome of least `energy` met in `steps` steps from `start`.
pub(crate) fn anneal(
    problem: &Problem<'_>,
    start: Genome,
    steps: usize,
    heat: f64,
    random: &mut Random,
    mut energy: impl FnMut(&Genome, &Timeline<'_>) -> f64,
) -> Genome {
    let mut timeline = Timeline::new(problem);
    let empty = timeline.mark();
    let mut judge = |genome: &Genome| {
        timeline.rewind(&empty);
        genome.book(&mut timeline, 0.0).map_or(f64::INFINITY, |()| energy(genome, &timeline))
    };
    let mut now = (judge(&start), start);
    let (mut best, mut next) = (now.clone(), now.1.clone());
    let hottest = heat * now.0;
    for step in 0..if now.1.0.is_empty() { 0 } else { steps } {
        next.0.clone_from(&now.1.0);
        mutate(problem, &mut next, random);
        while random.random_bool(0.4) {
            mutate(problem, &mut next, random);
        }
        let judged = judge(&next);
        let temperature = cooled(hottest, hottest * 0.03, step as f64 / steps as f64);
        if judged <= now.0 - temperature * (1.0 - random.random::<f64>()).ln() {
            now.0 = judged;
            std::mem::swap(&mut now.1, &mut next);
            if now.0 < best.0 {
                best = now.clone();
            }
        }
    }
    best.1
}

fn mutate(problem: &Problem<'_>, genome: &mut Genome, random: &mut Random) {
    let index = random.random_range(0..genome.0.len());
    let gene = genome.0[index];
    match (random.random_range(0..20), gene.place) {
        (0..4, _) | (4..8, Some(_)) => {
            genome.0[index].place = Place::random(problem, gene.task, random)
        }
        (8, Some(_)) => genome.0[index].place = None,
        (9..11, Some(place)) => {
            let other = random.random_range(0..genome.0.len());
            let pool = genome.0[other].place.map_or(place.pool, |place| place.pool);
            genome.0[index].place = Some(Place { pool, node: None, ..place });
            genome.0[other].place =
                genome.0[other].place.map(|own| Place { pool: place.pool, node: None, ..own });
        }
        // A slot's fee is saved only when its last task leaves, so a whole pool moves at once.
        (11, Some(Place { pool: from, .. })) => {
            let pool = random.random_range(0..problem.pools.len());
            let places = genome.0.iter_mut().flat_map(|gene| &mut gene.place);
            for place in places.filter(|place| place.pool == from) {
                *place = Place { pool, node: None, ..*place };
            }
        }
        _ => shift(&mut genome.0, |gene| gene.task, problem, index, random),
    }
}
