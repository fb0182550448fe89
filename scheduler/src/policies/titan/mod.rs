//! TITAN's genetic algorithm (Spooner and others), for moldable tasks with deadlines.
//!
//! A chromosome holds an order and, for each task, a resource and a width; its hosts are those of
//! the resource that come free first. The policy knows a sub-workflow only from its arrival on,
//! and of the future only whether another is to come. At each arrival the tasks that have started
//! stay, and the population evolves further with the rest.

mod penalty;
mod seeds;

use rand::Rng;

use crate::problem::Problem;
use crate::search::genome::{Gene, Genome, Place};
use crate::search::{self, Random};
use crate::simulator::{Mark, Stuck, Timeline};
use crate::{Options, rank};
use penalty::Penalty;

const POPULATION: usize = 12;
/// The steps of the simulator for all arrivals together, at effort 1.
const WORK: f64 = 4e7;

pub(crate) fn titan<'p>(
    problem: &'p Problem<'p>,
    options: &Options,
) -> Result<Timeline<'p>, Stuck> {
    let timeline = Timeline::new(problem);
    let mut evolution = Evolution {
        penalty: Penalty::new(&timeline, options.weights),
        started: timeline.mark(),
        timeline,
        now: 0.0,
        ranks: rank::upward_ranks(problem, 1.0),
        random: search::random(options, 0),
    };
    let arrivals = arrivals(problem, &evolution.ranks);
    let per_task = 8.0 + problem.pool_of.len() as f64 / problem.pools.len() as f64;
    let share = options.effort * WORK / per_task / arrivals.len().max(1) as f64;
    let mut waiting = Genome::default();
    for (index, (now, tasks)) in arrivals.iter().enumerate() {
        evolution.now = *now;
        evolution.penalty.open_ended = index + 1 < arrivals.len();
        let count = (waiting.0.len() + tasks.len()) as f64;
        let offspring = (share / count).min(options.effort * 400.0 * count * count);
        let best = evolution.evolve(waiting, tasks, offspring as usize)?;
        let next = arrivals.get(index + 1).map_or(f64::INFINITY, |arrival| arrival.0);
        waiting = evolution.run_until(&best, next)?;
    }
    Ok(evolution.timeline)
}

/// The open tasks in batches, by the time at which they and their ancestors are known.
fn arrivals(problem: &Problem<'_>, ranks: &[f64]) -> Vec<(f64, Vec<usize>)> {
    /// Each batch costs at least a few passes over the waiting tasks.
    const MOST_WORK: f64 = 2e8;
    let mut known = vec![0.0; problem.workflow.tasks.len()];
    for &task in &problem.open {
        let parents = problem.parents(task).iter().map(|edge| known[edge.task]);
        known[task] = parents.fold(problem.arrival_of_set(task), f64::max);
    }
    let mut order = rank::by_falling(problem, ranks);
    order.sort_by(|a, b| known[*a].total_cmp(&known[*b]));
    let moments: Vec<&[usize]> = order.chunk_by(|a, b| known[*a] == known[*b]).collect();
    let together = moments.len().div_ceil((MOST_WORK / problem.pass_work()).max(1.0) as usize);
    moments.chunks(together.max(1)).map(|batch| (known[batch[0][0]], batch.concat())).collect()
}

struct Evolution<'p> {
    timeline: Timeline<'p>,
    /// The timeline with only the tasks that have started.
    started: Mark,
    now: f64,
    penalty: Penalty,
    ranks: Vec<f64>,
    random: Random,
}

impl Evolution<'_> {
    fn score(&mut self, genome: &Genome) -> f64 {
        self.timeline.rewind(&self.started);
        let booked = genome.book(&mut self.timeline, self.now);
        booked.map_or(f64::INFINITY, |()| self.penalty.of(&self.timeline, genome, self.now))
    }

    /// Steady state: each child of two fit parents replaces the worst, unless it is worse still.
    fn evolve(
        &mut self,
        waiting: Genome,
        arrived: &[usize],
        offspring: usize,
    ) -> Result<Genome, Stuck> {
        let mut population = self.seeds(waiting, arrived, offspring)?;
        for _ in 0..offspring {
            let mut fit = || {
                let [a, b, c] = [(); 3].map(|()| self.random.random_range(0..population.len()));
                &population[a.min(b).min(c)].1
            };
            let (mother, father) = (fit(), fit());
            let crossing = self.random.random_bool(0.3);
            let mut child = if crossing { self.crossed(mother, father) } else { mother.clone() };
            self.mutate(&mut child);
            while self.random.random_bool(0.5) {
                self.mutate(&mut child);
            }
            let score = self.score(&child);
            let place = population.partition_point(|(other, _)| *other < score);
            // Equal scores are mostly the same plan, and copies would crowd out all variety.
            match population.get_mut(place) {
                Some(equal) if equal.0 == score => equal.1 = child,
                _ => population.insert(place, (score, child)),
            }
            population.truncate(POPULATION);
        }
        Ok(population.swap_remove(0).1)
    }

    /// The head of one parent, then the other tasks as the other parent orders and places them.
    fn crossed(&mut self, mother: &Genome, father: &Genome) -> Genome {
        let mut child = mother.0[..self.random.random_range(0..=mother.0.len())].to_vec();
        let mut head: Vec<usize> = child.iter().map(|gene| gene.task).collect();
        head.sort_unstable();
        child.extend(father.0.iter().filter(|gene| head.binary_search(&gene.task).is_err()));
        Genome(child)
    }

    fn mutate(&mut self, genome: &mut Genome) {
        let (problem, random) = (self.timeline.problem, &mut self.random);
        let index = random.random_range(0..genome.0.len());
        let Gene { task, place } = genome.0[index];
        let group = problem.workflow.tasks[task].group;
        let resize = |gene: &mut Gene, step: isize| {
            let last = problem.ways(gene.task).len() - 1;
            gene.place.iter_mut().for_each(|p| p.way = p.way.saturating_add_signed(step).min(last));
        };
        let step = if random.random() { 1 } else { -1 };
        match random.random_range(0..10) {
            0 => genome.0[index].place = Place::random(problem, task, random).or(place),
            1..4 => resize(&mut genome.0[index], step),
            4 => {
                let own =
                    genome.0.iter_mut().filter(|g| problem.workflow.tasks[g.task].group == group);
                own.for_each(|gene| resize(gene, step));
            }
            5..7 => gather(problem, genome, group, step > 0, random),
            _ => genome.shift(problem, index, random),
        }
    }

    /// Starts the tasks that `best` starts before `next`, and returns the rest.
    fn run_until(&mut self, best: &Genome, next: f64) -> Result<Genome, Stuck> {
        self.timeline.rewind(&self.started);
        best.book(&mut self.timeline, self.now)?;
        let mut waiting = Genome::default();
        self.timeline.rewind(&self.started);
        for gene in &best.0 {
            let booking = self.timeline.bookings[gene.task].clone();
            if booking.start >= next {
                waiting.0.push(*gene);
                continue;
            }
            self.penalty.settle(self.timeline.problem.workflow.tasks[gene.task].group, booking.end);
            self.timeline.take_up(gene.task, self.now);
            self.timeline.book(booking);
        }
        self.started = self.timeline.mark();
        Ok(waiting)
    }
}

/// Moves a sub-workflow's tasks past a random position: `forward` with their ancestors, or back
/// with their descendants. One task alone rarely decides a deadline.
fn gather(
    problem: &Problem<'_>,
    genome: &mut Genome,
    group: usize,
    forward: bool,
    random: &mut Random,
) {
    let cut = random.random_range(0..=genome.0.len());
    let part = if forward { &mut genome.0[cut..] } else { &mut genome.0[..cut] };
    let mut moved = std::collections::BTreeSet::new();
    for step in 0..part.len() {
        let task = part[if forward { part.len() - 1 - step } else { step }].task;
        let bound = if forward { &problem.children[task][..] } else { problem.parents(task) };
        if problem.workflow.tasks[task].group == group
            || bound.iter().any(|e| moved.contains(&e.task))
        {
            moved.insert(task);
        }
    }
    part.sort_by_key(|gene| moved.contains(&gene.task) != forward);
}
