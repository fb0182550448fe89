//! The auction on one machine: the most valuable jobs that can all end by their deadlines, and the
//! most that the others are worth without each.
//!
//! Jobs that fit do so in the order of their deadlines, which makes this Lawler and Moore's dynamic
//! program. A table is a Pareto list of times and values. Joining the table of the jobs before one
//! with the table of those after it gives the best without it.
//!
//! The linear relaxation puts a price on time, and so a bound on all that an entry can lead to.
//! Entries too far below the best bound are dropped, and that margin grows until nothing that was
//! dropped could have mattered.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The entries that the tables of one direction may hold at effort 1, at 16 bytes each.
const ENTRIES: f64 = 8e6;
/// Effort raises that no more than this.
const MOST_EFFORT: f64 = 16.0;
/// A table is never thinned to fewer entries.
const LEAST_WIDTH: usize = 8;
/// The share of a bound that rounding may account for.
const ROUNDING: f64 = 1e-12;

#[derive(Clone, Copy, Debug)]
pub(super) struct Job {
    pub(super) seconds: f64,
    /// No less than `seconds`; it may be infinite.
    pub(super) deadline: f64,
    pub(super) value: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Solution {
    /// The jobs that run, in their order.
    pub(super) winners: Vec<usize>,
    pub(super) value: f64,
    /// For each job, the most that the others were found to be worth.
    pub(super) without: Vec<f64>,
    pub(super) upper_bound: f64,
    /// Whether `value`, and `without` for each winner, are proved the most.
    pub(super) exact: bool,
}

/// Some jobs' value, and a time that is better the less it is: when they end, or in a table of the
/// last jobs, their latest start negated.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Entry {
    time: f64,
    value: f64,
}

/// The dual of the linear relaxation, for jobs in the order of their deadlines.
struct Prices {
    /// The price of a second to each job, and a last 0.
    second: Vec<f64>,
    /// What each job is worth beyond the price of its time.
    surplus: Vec<f64>,
    /// The share of the bound that is due to the jobs before each, and lastly the whole bound.
    before: Vec<f64>,
}

impl Prices {
    fn of(jobs: &[Job]) -> Self {
        let mut second = vec![0.0; jobs.len() + 1];
        let mut left: Vec<f64> = jobs.iter().map(|job| job.seconds).collect();
        let (mut cheapest, mut used) = (BinaryHeap::new(), 0.0);
        for (index, job) in jobs.iter().enumerate().filter(|(_, job)| job.seconds > 0.0) {
            // The bits of numbers that are not negative sort as the numbers do.
            cheapest.push(Reverse(((job.value / job.seconds).min(1e200).to_bits(), index)));
            used += job.seconds;
            while let Some(&Reverse((rate, cut))) = cheapest.peek().filter(|_| used > job.deadline)
            {
                second[index] = f64::from_bits(rate);
                if left[cut] > used - job.deadline {
                    (left[cut], used) = (left[cut] - (used - job.deadline), job.deadline);
                } else {
                    used -= left[cut];
                    cheapest.pop();
                }
            }
        }
        for index in (0..jobs.len()).rev() {
            second[index] = second[index].max(second[index + 1]);
        }
        let (mut surplus, mut before) = (Vec::new(), vec![0.0]);
        for (index, job) in jobs.iter().enumerate() {
            surplus.push((job.value - second[index] * job.seconds).max(0.0));
            let rent = (second[index] - second[index + 1]) * job.deadline;
            before.push(before[index] + surplus[index] + rent);
        }
        Self { second, surplus, before }
    }

    fn bound(&self) -> f64 {
        self.before[self.surplus.len()]
    }
}

/// Makes the tables of one direction.
struct Sweep {
    /// Entries that can lead to no more than this are dropped.
    floor: f64,
    /// The entries that may still be kept.
    room: usize,
    /// The most that an entry could have led to which was dropped for want of room.
    thinned: f64,
    merged: Vec<Entry>,
}

impl Sweep {
    fn new(floor: f64, room: usize) -> Self {
        Self { floor, room, thinned: f64::NEG_INFINITY, merged: Vec::new() }
    }

    /// The entries of two tables that no other beats. Each can lead to at most its value, less its
    /// time at `price`, plus `rest`. There are `tables` to make, this one among them.
    fn table(&mut self, [a, b]: [&[Entry]; 2], price: f64, rest: f64, tables: usize) -> Vec<Entry> {
        let bound = |entry: &Entry| entry.value - price * entry.time + rest;
        let (mut i, mut j, mut most) = (0, 0, f64::NEG_INFINITY);
        let (mut best, mut best_bound) = (a[0], f64::NEG_INFINITY);
        self.merged.clear();
        while i < a.len() || j < b.len() {
            let from_a = j == b.len() || i < a.len() && a[i].time <= b[j].time;
            let entry = if from_a { a[i] } else { b[j] };
            (i, j) = (i + usize::from(from_a), j + usize::from(!from_a));
            if entry.value <= most {
                continue;
            }
            most = entry.value;
            let reach = bound(&entry);
            if reach > best_bound {
                (best, best_bound) = (entry, reach);
            }
            if reach >= self.floor {
                match self.merged.last_mut() {
                    Some(last) if last.time == entry.time => *last = entry,
                    _ => self.merged.push(entry),
                }
            }
        }
        if self.merged.is_empty() {
            self.merged.push(best);
        }
        let width = (self.room / tables).max(LEAST_WIDTH);
        let table = if self.merged.len() <= width {
            self.merged.clone()
        } else {
            self.thinned = self.thinned.max(best_bound);
            let better = |a: Entry, b: Entry| if bound(&b) > bound(&a) { b } else { a };
            let runs = self.merged.chunks(self.merged.len().div_ceil(width));
            runs.map(|run| run.iter().copied().fold(run[0], better)).collect()
        };
        self.room = self.room.saturating_sub(table.len());
        table
    }
}

/// For each number of the first jobs, their table.
fn prefixes(jobs: &[Job], prices: &Prices, sweep: &mut Sweep) -> Vec<Vec<Entry>> {
    let (mut tables, mut with) = (vec![vec![Entry { time: 0.0, value: 0.0 }]], Vec::new());
    for (index, job) in jobs.iter().enumerate() {
        let last = &tables[index];
        let early = last.partition_point(|entry| entry.time + job.seconds <= job.deadline);
        with.clear();
        with.extend(
            last[..early].iter().map(|entry| Entry {
                time: entry.time + job.seconds,
                value: entry.value + job.value,
            }),
        );
        let (price, rest) = (prices.second[index + 1], prices.bound() - prices.before[index + 1]);
        tables.push(sweep.table([last, &with], price, rest, jobs.len() - index));
    }
    tables
}

/// The jobs behind the most valuable entry of the last table.
fn winners(jobs: &[Job], tables: &[Vec<Entry>]) -> (Vec<usize>, f64) {
    let best = *tables[jobs.len()].last().expect("no table is empty");
    let (mut entry, mut winners) = (best, Vec::new());
    for (index, job) in jobs.iter().enumerate().rev() {
        let table = &tables[index];
        if table.get(table.partition_point(|known| known.time < entry.time)) != Some(&entry) {
            // Rounding may take several entries to one time, and then the last is worth most.
            entry =
                table[table.partition_point(|known| known.time + job.seconds <= entry.time) - 1];
            winners.push(index);
        }
    }
    winners.reverse();
    (winners, best.value)
}

/// Raises each of `without` to the best join of the jobs before it with those after it.
fn join(
    jobs: &[Job],
    prices: &Prices,
    tables: &[Vec<Entry>],
    sweep: &mut Sweep,
    without: &mut [f64],
) {
    let mut after = vec![Entry { time: -jobs[jobs.len() - 1].deadline, value: 0.0 }];
    let mut with = Vec::new();
    for (index, job) in jobs.iter().enumerate().rev() {
        let (before, mut most) = (&tables[index], without[index]);
        let mut fitting = before.len();
        for entry in &after {
            while fitting > 0 && before[fitting - 1].time > -entry.time {
                fitting -= 1;
            }
            if fitting > 0 && before[fitting - 1].value + entry.value > most {
                most = before[fitting - 1].value + entry.value;
            }
        }
        without[index] = most;
        let Some(previous) = index.checked_sub(1) else { return };
        // The earlier jobs end by the last of their deadlines, so a later start is worth no more.
        let useful = |time: f64| {
            if time > -jobs[previous].deadline { time } else { -jobs[previous].deadline }
        };
        let late = after.partition_point(|entry| entry.time + job.seconds <= 0.0);
        with.clear();
        with.extend(after[..late].iter().map(|entry| Entry {
            time: useful(entry.time + job.seconds),
            value: entry.value + job.value,
        }));
        after.iter_mut().for_each(|entry| entry.time = useful(entry.time));
        after = sweep.table([&after, &with], prices.second[index], prices.before[index], index);
    }
}

/// Solves the auction with tables of a size that `effort` sets.
pub(super) fn solve(jobs: &[Job], effort: f64) -> Solution {
    within(jobs, (ENTRIES * effort.min(MOST_EFFORT)) as usize)
}

fn within(given: &[Job], room: usize) -> Solution {
    let mut order: Vec<usize> = (0..given.len()).collect();
    order.sort_by(|a, b| given[*a].deadline.total_cmp(&given[*b].deadline));
    let horizon = 2.0 * given.iter().map(|job| job.seconds).sum::<f64>();
    let finite = |job: &usize| Job { deadline: given[*job].deadline.min(horizon), ..given[*job] };
    let jobs: Vec<Job> = order.iter().map(finite).collect();
    let mut solution = in_order(&jobs, room);
    solution.winners.iter_mut().for_each(|winner| *winner = order[*winner]);
    for (job, without) in order.into_iter().zip(solution.without.clone()) {
        solution.without[job] = without;
    }
    solution
}

fn in_order(jobs: &[Job], room: usize) -> Solution {
    let prices = Prices::of(jobs);
    let (bound, without) = (prices.bound(), vec![0.0; jobs.len()]);
    let mut best =
        Solution { winners: Vec::new(), value: 0.0, without, upper_bound: 0.0, exact: true };
    let (noise, mut margin) = (ROUNDING * bound, 1e-3 * bound / jobs.len().max(1) as f64);
    while !jobs.is_empty() {
        let floor = bound - margin - 2.0 * noise;
        let (mut forward, mut backward) = (Sweep::new(floor, room), Sweep::new(floor, room));
        let tables = prefixes(jobs, &prices, &mut forward);
        let (winners, value) = winners(jobs, &tables);
        if value >= best.value {
            (best.winners, best.value) = (winners, value);
        }
        let is_proved =
            |reached: f64, thinned: f64| reached >= (floor + noise).max(thinned - noise);
        if !is_proved(best.value, forward.thinned) && !forward.thinned.is_finite() {
            margin = (4.0 * margin).min(bound - best.value);
            continue;
        }
        join(jobs, &prices, &tables, &mut backward, &mut best.without);
        // A set without a job lacks that job's surplus, so its entries' bounds are higher by that.
        let mut least = best.value;
        for &winner in &best.winners {
            best.without[winner] = best.without[winner].max(best.value - jobs[winner].value);
            least = least.min(best.without[winner] + prices.surplus[winner]);
        }
        let thinned = forward.thinned.max(backward.thinned);
        best.exact = is_proved(least, thinned);
        best.upper_bound = match is_proved(best.value, forward.thinned) {
            true => best.value,
            false => floor.max(forward.thinned) + noise,
        };
        if best.exact || thinned.is_finite() {
            break;
        }
        margin = (4.0 * margin).min(bound - least);
    }
    best
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::search::Random;

    /// The textbook table, with a cell for each whole second.
    fn by_seconds(jobs: &[Job], skipped: Option<usize>) -> f64 {
        let mut order: Vec<usize> = (0..jobs.len()).filter(|job| Some(*job) != skipped).collect();
        order.sort_by_key(|job| jobs[*job].deadline as usize);
        let mut cells = vec![f64::NEG_INFINITY; 601];
        cells[0] = 0.0;
        for Job { seconds, deadline, value } in order.into_iter().map(|job| jobs[job]) {
            for end in (seconds as usize..=deadline as usize).rev() {
                cells[end] = cells[end].max(cells[end - seconds as usize] + value);
            }
        }
        cells.into_iter().fold(0.0, f64::max)
    }

    #[test]
    fn tables_agree_with_the_textbook_or_say_that_they_were_too_small() {
        let mut inexact = 0;
        for seed in 0..120 {
            let random = &mut Random::seed_from_u64(seed);
            let job = |_| {
                let seconds = f64::from(random.random_range(0..60));
                let chance = f64::from(random.random_range(0..100));
                let deadline = if seed % 2 == 0 { random.random_range(60..=600) } else { 400 };
                let value = [chance, seconds, seconds + 9.0][seed as usize % 3];
                Job { seconds, deadline: deadline.into(), value }
            };
            let jobs: Vec<Job> = (0..40).map(job).collect();
            let optimum = by_seconds(&jobs, None);
            for room in [0, 1 << 20] {
                let found = within(&jobs, room);
                let (mut end, mut value) = (0.0, 0.0);
                for job in found.winners.iter().map(|winner| jobs[*winner]) {
                    (end, value) = (end + job.seconds, value + job.value);
                    assert!(end <= job.deadline, "{seed}");
                }
                assert!(value == found.value && optimum <= found.upper_bound, "{seed}");
                assert!(found.exact || room == 0, "{seed}");
                inexact += usize::from(value < optimum);
                if found.exact {
                    assert_eq!(value, optimum, "{seed}");
                    for &winner in &found.winners {
                        assert_eq!(
                            found.without[winner],
                            by_seconds(&jobs, Some(winner)),
                            "{seed}"
                        );
                    }
                }
            }
        }
        assert!(inexact > 0, "the small tables must lose something for the bound to be tested");
    }
}
