//! Bounds on a simulated cluster that backfills, and whose users submit in bursts.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{HORIZONS, Job, Waits, job, request};

const CORES: f64 = 512.0;
const LOAD: f64 = 0.55;
const UNSCORED: usize = 1000;

#[derive(Clone, Copy)]
struct Task {
    submit: f64,
    cores: f64,
    limit: f64,
    run: f64,
}

/// Each user has one request. A third of them submit up to 200 narrow jobs at once.
fn workload(seed: u64, count: usize) -> Vec<Task> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let user = |number: usize| {
        let (widths, most) = if number.is_multiple_of(3) { (4, 200f64) } else { (8, 3.0) };
        let hours = [1.0, 4.0, 12.0, 24.0, 72.0][random.random_range(0..5)];
        (f64::from(1 << random.random_range(0..widths)), hours * 3600.0, most)
    };
    let users: Vec<_> = (0..40).map(user).collect();
    let (mut tasks, mut submit) = (Vec::new(), 0.0);
    while tasks.len() < count {
        let (cores, limit, most) = users[random.random_range(0..users.len())];
        let [gap, size, share]: [f64; 3] = random.random();
        submit -= (1.0 - gap).ln();
        for _ in 0..most.powf(size * size) as usize {
            let run = (limit * share * share * random.random_range(0.5..1.0)).ceil();
            tasks.push(Task { submit, cores, limit, run });
        }
    }
    let span = tasks.iter().map(|task| task.cores * task.run).sum::<f64>() / (CORES * LOAD);
    tasks.iter_mut().for_each(|task| task.submit = (task.submit / submit * span).round());
    tasks
}

/// EASY backfilling: a job may pass the first in line if it cannot delay it.
fn schedule(tasks: &[Task]) -> Vec<Job> {
    let mut starts = vec![0.0; tasks.len()];
    let (mut queue, mut running, mut next) = (Vec::new(), Vec::<usize>::new(), 0);
    while next < tasks.len() || !queue.is_empty() {
        let ends = running.iter().map(|&job| starts[job] + tasks[job].run);
        let now = ends.chain(tasks.get(next).map(|task| task.submit)).fold(f64::MAX, f64::min);
        running.retain(|&job| starts[job] + tasks[job].run > now);
        let arrived = tasks.partition_point(|task| task.submit <= now);
        queue.extend(std::mem::replace(&mut next, arrived)..arrived);
        let mut free = CORES - running.iter().map(|&job| tasks[job].cores).sum::<f64>();
        let mut reserved = None;
        queue.retain(|&job| {
            let Task { cores, limit, .. } = tasks[job];
            if cores <= free && reserved.is_none_or(|at| now + limit <= at) {
                (free, starts[job]) = (free - cores, now);
                running.push(job);
                return false;
            }
            reserved = reserved.or_else(|| {
                let due = |job: usize| starts[job] + tasks[job].limit;
                running.sort_by(|a, b| due(*a).total_cmp(&due(*b)));
                let mut freed = free;
                running.iter().find_map(|&job| {
                    freed += tasks[job].cores;
                    (freed >= cores).then(|| due(job))
                })
            });
            true
        });
    }
    let job = |(task, start): (&Task, f64)| Job {
        request: request(task.cores as u32, task.limit),
        ..job(task.submit, start - task.submit)
    };
    tasks.iter().zip(starts).map(job).collect()
}

/// For each job, the binomial bound over all the waits known at its submission.
fn plain_bounds(jobs: &[Job]) -> impl Iterator<Item = f64> {
    let (mut waiting, mut known) = (Vec::<(f64, f64)>::new(), Vec::new());
    jobs.iter().map(move |job| {
        for (_, wait) in waiting.extract_if(.., |(start, _)| *start <= job.submit.0) {
            known.insert(known.partition_point(|other| *other <= wait), wait);
        }
        waiting.extend(job.wait.map(|wait| (job.submit.0 + wait.0, wait.0)));
        let mean = 0.95 * known.len() as f64;
        let rank = (mean + 1.645 * (0.05 * mean).sqrt()).ceil() as usize;
        known.get(rank).or(known.last()).copied().unwrap_or(0.0)
    })
}

/// The share of bounds that held, and their pinball loss.
fn score(waits: &[f64], bounds: impl Iterator<Item = f64>) -> (f64, f64) {
    let excess: Vec<_> = waits.iter().zip(bounds).map(|(w, b)| w - b).skip(UNSCORED).collect();
    let held = excess.iter().filter(|over| **over <= 0.0).count() as f64 / excess.len() as f64;
    (held, excess.iter().map(|over| (0.95 * over).max(-0.05 * over)).sum())
}

/// One burst can decide a log of this length, so several are scored together.
#[test]
fn bounds_hold_and_beat_the_plain_bound_without_straying() {
    let scores = |seed| {
        let jobs = schedule(&workload(seed, 8000));
        let waits: Vec<f64> = jobs.iter().map(|job| job.wait.unwrap().0).collect();
        let longest = waits.iter().copied().fold(0.0, f64::max);
        let [now, later] = HORIZONS.map(|horizon| {
            let bounds = Waits::replay(&jobs, 0.95, horizon).unwrap();
            let bounds = bounds.iter().map(|bound| bound.unwrap_or_default().0);
            assert!(bounds.clone().all(|bound| bound <= 1.5 * longest + 1.0));
            score(&waits, bounds)
        });
        [now.0, later.0, now.1 / score(&waits, plain_bounds(&jobs)).1]
    };
    let all = [0, 1, 2, 3, 4, 5].map(scores);
    let [now, later, ratio] = [0, 1, 2].map(|at| all.iter().map(|one| one[at]).sum::<f64>() / 6.0);
    assert!(now >= 0.95 && later >= 0.95 && ratio <= 0.65, "{all:?}");
}
