//! A fast annealer for the common case: each task takes one core, or one whole node.
//!
//! It knows the longest path to and from every task, so it judges a move from the moved task's
//! neighbours alone, and only pays for a pass over the graph when it takes the move. Its times
//! guide the search and no more: the simulator sets those of the plan.

mod shop;

use std::ops::Range;

use rand::Rng;

use super::genome::Genome;
use super::{Random, cooled};
use crate::problem::Problem;
use crate::simulator::Timeline;
use shop::{Shop, larger};

/// Whether lanes describe the problem, apart from memory, which the simulator sees to afterwards.
pub(super) fn suit(problem: &Problem<'_>) -> bool {
    let whole_nodes = problem.pools.iter().all(|pool| pool.lanes() == 1);
    let simple = |task: &usize| {
        let narrow = matches!(problem.ways(*task), [way] if way.hosts == 1 && (whole_nodes || way.cores == 1));
        narrow && problem.parents(*task).iter().all(|edge| !edge.streamed)
    };
    let lanes = problem.pools.iter().map(|pool| pool.nodes.len() * pool.lanes() as usize);
    problem.started.is_empty()
        && problem.sets().is_empty()
        && lanes.sum::<usize>() <= 100_000
        && problem.free_from.iter().all(|from| *from == 0.0 || from.is_infinite())
        && problem.pools.iter().all(|pool| pool.slot.is_none())
        && problem.open.iter().all(|task| simple(task) && problem.stats[*task].least_wait == 0.0)
        && problem.resources.resources.iter().all(|r| r.wait.is_none() && r.queue_log.is_none())
}

/// A first temperature.
#[derive(Clone, Copy)]
pub(super) enum Heat {
    /// A share of the distance to the lower bound.
    OfGap(f64),
    /// A share of the mean task's time.
    OfTask(f64),
}

/// The last part of the work goes to polishing the best plan, at almost no temperature.
const POLISH_FROM: f64 = 0.85;

/// The best choices found from `start` in `work` steps, or on reaching `good_enough`.
pub(super) fn refined(
    start: &Timeline<'_>,
    work: f64,
    heat: Heat,
    good_enough: f64,
    random: &mut Random,
) -> Genome {
    let mut shop = Shop::new(start);
    let mut best = (shop.makespan, shop.list.clone(), shop.lane.clone());
    let from = match heat {
        Heat::OfGap(share) => share * (shop.makespan - good_enough),
        Heat::OfTask(share) => share * shop.seconds.iter().sum::<f64>() / shop.count as f64,
    };
    let to = from / 40.0;
    let mut polishing = false;
    while (shop.work as f64) < work && best.0 > good_enough {
        let progress = shop.work as f64 / work;
        if progress > POLISH_FROM && !std::mem::replace(&mut polishing, true) {
            shop.restore(&best.1, &best.2);
        }
        let temperature = if polishing { to / 20.0 } else { cooled(from, to, progress) };
        shop.sort(random.random());
        let until = shop.work + 400 * shop.count;
        while shop.work < until {
            shop.step(temperature, random);
            if shop.makespan < best.0 {
                best.0 = shop.makespan;
                best.1.clone_from(&shop.list);
                best.2.clone_from(&shop.lane);
            }
        }
    }
    shop.restore(&best.1, &best.2);
    shop.genome()
}

/// How much longer a move may make the longest path through the moved tasks.
#[derive(Clone, Copy)]
struct Allowance {
    /// This share of what the path lacks of the makespan,
    slack: f64,
    /// and these seconds.
    heat: f64,
}

impl Shop<'_> {
    /// Tries to move the most critical of a few tasks. Most steps may use little of the slack: if
    /// they could use it all, every path would drift up to the makespan and none could be cut.
    fn step(&mut self, temperature: f64, random: &mut Random) {
        self.work += 45;
        let draws = (0..3).map(|_| random.random_range(0..self.count));
        let task = draws.max_by(|a, b| self.through(*a).total_cmp(&self.through(*b))).unwrap_or(0);
        let allowance = Allowance {
            slack: random.random::<f64>().powi(6),
            heat: temperature * f64::from(-(1.0 - random.random::<f32>()).ln()),
        };
        match random.random() {
            true => self.try_swap(task, allowance, random),
            false => self.try_move(task, allowance, random),
        }
    }

    fn limit(&self, path: f64, allowance: Allowance) -> f64 {
        path + allowance.slack * (self.makespan - path) + allowance.heat
    }

    /// The positions between a task's last parent and its first child.
    fn window(&mut self, task: usize) -> Range<usize> {
        let (parents, children) = (self.parents.of(task), self.children.of(task));
        self.work += parents.len() + children.len();
        let first = parents.iter().map(|link| self.position[link.task as usize] + 1).max();
        let end = children.iter().map(|link| self.position[link.task as usize]).min();
        first.unwrap_or(0)..end.unwrap_or(self.count)
    }

    /// A position in the task's window, as often near its own as anywhere.
    fn some_position(&mut self, task: usize, random: &mut Random) -> usize {
        let (mut window, own) = (self.window(task), self.position[task]);
        if random.random_bool(0.5) {
            let reach = self.nodes.len();
            window = window.start.max(own.saturating_sub(reach))..window.end.min(own + reach + 1);
        }
        random.random_range(window)
    }

    /// Any lane, or that of a parent or child, where the transfer is free.
    fn some_lane(&self, task: usize, random: &mut Random) -> usize {
        let links = if random.random() { self.parents.of(task) } else { self.children.of(task) };
        match !links.is_empty() && random.random_bool(0.3) {
            true => self.lane[links[random.random_range(0..links.len())].task as usize],
            false => random.random_range(0..self.nodes.len()),
        }
    }

    /// The tasks of `lane` between which `task` would stand at position `to`.
    fn neighbours(&mut self, task: usize, lane: usize, to: usize) -> (usize, usize) {
        let (earlier, later) = self.list.split_at(to + usize::from(to > self.position[task]));
        let in_lane = |other: &usize| *other != task && self.lane[*other] == lane;
        let skipping =
            |other: usize, links: &[usize]| if other == task { links[task] } else { other };
        match earlier.iter().rposition(in_lane) {
            Some(found) => {
                self.work += earlier.len() - found;
                (earlier[found], skipping(self.after[earlier[found]], &self.after))
            }
            None => {
                let found = later.iter().position(in_lane);
                self.work += earlier.len() + found.unwrap_or(later.len());
                (self.count, found.map_or(self.count, |found| later[found]))
            }
        }
    }

    fn try_move(&mut self, task: usize, allowance: Allowance, random: &mut Random) {
        let (from, to) = (self.position[task], self.some_position(task, random));
        let lane = self.some_lane(task, random);
        let (before, after) = self.neighbours(task, lane, to);
        let (mut free, mut rest) = (self.ends[before], self.tails[after]);
        if lane == self.lane[task] {
            if before == self.before[task] {
                return;
            }
            // The tasks that it passes gain its time, but only if nothing else holds them up.
            let hope = self.seconds[task];
            if to > from { free -= hope } else { rest -= hope }
        }
        let limit = self.limit(self.through(task), allowance);
        if self.through_if(task, lane, free, rest, limit) > limit {
            return;
        }
        let (old, tolerated) =
            ((self.lane[task], self.before[task], self.after[task]), larger(limit, self.makespan));
        self.relocate(task, to, (lane, before, after));
        if self.makespan > tolerated {
            self.relocate(task, from, old);
        }
    }

    fn relocate(&mut self, task: usize, to: usize, (lane, before, after): (usize, usize, usize)) {
        let from = self.position[task];
        let (first, last) = (from.min(to), from.max(to));
        let passed = &mut self.list[first..=last];
        match to < from {
            true => passed.rotate_right(1),
            false => passed.rotate_left(1),
        }
        (first..=last).for_each(|position| self.position[self.list[position]] = position);
        self.unlink(task);
        self.link(task, before, after);
        self.assign(task, lane);
        self.retime(first, last);
    }

    fn try_swap(&mut self, task: usize, allowance: Allowance, random: &mut Random) {
        let position = self.some_position(task, random);
        let other = self.list[position];
        if self.lane[other] == self.lane[task] {
            return;
        }
        let limit = self.limit(larger(self.through(task), self.through(other)), allowance);
        for (a, b) in [(task, other), (other, task)] {
            let (free, rest) = (self.ends[self.before[b]], self.tails[self.after[b]]);
            if self.through_if(a, self.lane[b], free, rest, limit) > limit {
                return;
            }
        }
        if self.window(other).contains(&self.position[task]) {
            let tolerated = larger(limit, self.makespan);
            self.swap(task, other);
            if self.makespan > tolerated {
                self.swap(task, other);
            }
        }
    }

    /// Exchanges the places of two tasks of different lanes.
    fn swap(&mut self, a: usize, b: usize) {
        let [of_a, of_b] =
            [a, b].map(|task| (self.lane[task], self.before[task], self.after[task]));
        for (task, (lane, before, after)) in [(a, of_b), (b, of_a)] {
            self.link(task, before, after);
            self.assign(task, lane);
        }
        let (p, q) = (self.position[a], self.position[b]);
        self.list.swap(p, q);
        self.position.swap(a, b);
        self.retime(p.min(q), p.max(q));
    }
}
