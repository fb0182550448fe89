//! The genetic algorithm.

use std::collections::HashMap;

use rand::Rng;

use super::Titan;
use super::chromosome::{Chromosome, Gene};
use crate::rank;
use crate::simulator::Stuck;

const POPULATION: usize = 12;
/// The share of children whose hosts are repaired. A change of order or width leaves the hosts of
/// later tasks out of date, but only a child that is left alone can wait for hosts on purpose.
const REPAIRED: f64 = 0.95;

impl Titan<'_> {
    /// Books the best plan that it finds for the tasks that are `waiting`, and those that `arrived`.
    ///
    /// Steady state: each child of two fit parents replaces the worst, unless it is worse still.
    pub(crate) fn evolve(&mut self, waiting: Chromosome, arrived: &[usize]) -> Result<(), Stuck> {
        let problem = self.timeline.problem;
        let mut tasks: Vec<usize> = waiting.0.iter().map(|gene| gene.task).collect();
        tasks.extend(arrived);
        if tasks.is_empty() {
            return Ok(());
        }
        rank::update(problem, &tasks, 1.0, &mut self.ranks);
        tasks.sort_by(|a, b| self.ranks[*b].total_cmp(&self.ranks[*a]));
        let offspring = self.offspring(&tasks);
        let mut population = self.seeds(waiting, arrived, &tasks, offspring)?;
        for _ in 0..offspring {
            let mut fit = || {
                let [a, b, c] = [(); 3].map(|()| self.random.random_range(0..population.len()));
                &population[a.min(b).min(c)].1
            };
            let (mother, father) = (fit(), fit());
            let mut child = self.bred(mother, father);
            let inherited = child.0.iter().zip(&mother.0).take_while(|(a, b)| a == b).count();
            if inherited == tasks.len() {
                continue;
            }
            let kept = if self.random.random_bool(REPAIRED) { inherited } else { tasks.len() };
            self.rewind();
            if self.compose(&mut child, kept).is_err() {
                continue;
            }
            let score = self.penalty();
            let place = population.partition_point(|(other, _)| *other < score);
            // Equal scores are mostly the same plan, and copies would crowd out all variety.
            match population.get_mut(place) {
                Some(equal) if equal.0 == score => equal.1 = child,
                _ => population.insert(place, (score, child)),
            }
            population.truncate(POPULATION);
        }
        self.rewind();
        self.compose(&mut population[0].1, tasks.len())
    }

    fn bred(&mut self, mother: &Chromosome, father: &Chromosome) -> Chromosome {
        let (problem, sites, random) = (self.timeline.problem, &self.sites, &mut self.random);
        let pools = |task: usize| &problem.pools[sites[problem.workflow.tasks[task].group].clone()];
        let crossing = random.random_bool(0.3);
        let mut child = if crossing { mother.crossed(father, random) } else { mother.clone() };
        child.mutate(problem, pools, random);
        while random.random_bool(0.5) {
            child.mutate(problem, pools, random);
        }
        child
    }

    /// Books each task on the hosts of its gene. After the first `kept`, a task takes other hosts of
    /// the pool if it starts sooner there. The genes then say what was booked.
    pub(crate) fn compose(
        &mut self,
        chromosome: &mut Chromosome,
        kept: usize,
    ) -> Result<(), Stuck> {
        let problem = self.timeline.problem;
        let is_member = |gene: &Gene| !problem.set_of(gene.task).is_empty();
        let members = chromosome.0.iter().filter(|gene| is_member(gene));
        let of_members: HashMap<usize, (usize, usize)> =
            members.map(|gene| (gene.task, (gene.way, problem.pool_of[gene.hosts[0]]))).collect();
        for (index, gene) in chromosome.0.iter_mut().enumerate() {
            self.timeline.take_up(gene.task, self.now);
            let timeline = &self.timeline;
            let placed = if is_member(gene) {
                timeline.window_at(&|task| of_members.get(&task).copied()).ok()
            } else {
                let own = timeline.on(gene.way, gene.hosts[0], &gene.hosts[1..]).ok();
                let start = own.as_ref().map_or(f64::INFINITY, |own| own.start);
                let sooner = || timeline.sooner(start, gene.way, timeline.pool(gene.hosts[0]));
                (index >= kept).then(sooner).flatten().or(own)
            };
            let anywhere = || timeline.best_among(self.pools(gene.task), &[], |_, _, _| Some(0.0));
            let booking = placed.map_or_else(anywhere, Ok)?;
            if booking.way != gene.way || !booking.hosts().eq(gene.hosts.iter().copied()) {
                *gene = Gene::of(gene.task, &booking);
            }
            self.timeline.book(booking);
        }
        Ok(())
    }
}
