//! The search against trying every start, way and set of hosts. All times are whole seconds.

use ecost_workflow::{Resources, Workflow};
use rand::{Rng, SeedableRng};

use crate::PlainSeconds;
use crate::problem::{Booking, Problem, Run};
use crate::search::Random;
use crate::simulator::Timeline;

const OTHERS: usize = 6;

/// `text` one time in `odds`.
fn maybe(random: &mut Random, odds: u32, text: &str) -> String {
    if random.random_ratio(1, odds) { format!("{text}\n") } else { String::new() }
}

/// Other tasks, whose arrivals leave gaps, and then the members of a set.
fn workflow(random: &mut Random) -> String {
    let mut text = String::new();
    for task in 0..OTHERS + random.random_range(2..5) {
        let [time, wide, size, other] = [(); 4].map(|()| 2 * random.random_range(1..6));
        let arrival = random.random_range(0..if task < OTHERS { 25 } else { 6 });
        text += &format!("[[group]]\nname = 'g{task}'\narrival = {arrival}\n");
        text += &format!("[[task]]\nname = 't{task}'\ngroup = 'g{task}'\noutputs = ['f{task}']\n");
        text += &format!("output_size = {size}\nmemory = '{} B'\n", random.random_range(0..7));
        let (parent, partner) = (random.random_range(0..OTHERS), task.saturating_sub(1));
        text += &match random.random_range(0..6) {
            0 => format!("seconds_by_hosts = {{1 = {time}, 2 = {wide}}}\n"),
            1 => format!("seconds = {time}\nhosts = 2\n"),
            2 | 3 if partner >= OTHERS => format!("seconds = {time}\nstreams = ['f{partner}']\n"),
            _ => format!("seconds = {time}\n"),
        };
        let variants =
            format!("variant = [{{name = 'x'}}, {{name = 'y', gpus = 1, seconds = {other}}}]");
        for feature in ["cores = 2", "gpus = 1", "resources = ['r0', 'r1']", &variants] {
            text += &maybe(random, 4, feature);
        }
        if task >= OTHERS {
            text += "together = 'set'\n";
            text += &maybe(random, 4, &format!("inputs = ['f{parent}']"));
        }
    }
    text
}

fn resources(random: &mut Random) -> String {
    let mut text = "[network]\nbandwidth = 1\n".to_owned();
    for resource in 0..3 {
        text += &format!("[[resource]]\nname = 'r{resource}'\ngpus = 1\n");
        for feature in ["cores = 3\nmemory = '9 B'", "speed = 2", "wait = 7"] {
            text += &maybe(random, 2, feature);
        }
        text += match (resource, random.random_range(0..3)) {
            (0, _) | (_, 0) => "nodes = 2\n",
            (_, 1) => "slot = [{nodes = 1, start = 5, duration = 20}]\n",
            _ => "",
        };
    }
    text
}

/// Every way and set of hosts of a task, at `start`.
fn places(problem: &Problem<'_>, task: usize, start: f64) -> Vec<Booking> {
    let mut places = Vec::new();
    for (index, way) in problem.ways(task).iter().enumerate() {
        for pool in &problem.pools {
            let Some(run) = problem.run(way, pool) else { continue };
            for subset in (0..1u32 << pool.nodes.len()).filter(|set| set.count_ones() == way.hosts)
            {
                let has = |node: &usize| subset >> (node - pool.nodes.start) & 1 == 1;
                let mut others: Vec<usize> = pool.nodes.clone().filter(has).collect();
                let (node, end) = (others.remove(0), start + run.seconds);
                places.push(Booking {
                    way: index,
                    node,
                    others,
                    start,
                    end,
                    run,
                    partners: vec![],
                });
            }
        }
    }
    places
}

/// The least last end of the remaining tasks at `start`, where the first have `booked`.
fn soonest_end(problem: &Problem<'_>, booked: &mut Vec<Booking>, start: f64) -> f64 {
    let task = booked.len();
    let Some(described) = problem.workflow.tasks.get(task) else { return 0.0 };
    let mut least = f64::INFINITY;
    for mut place in places(problem, task, start) {
        let mut ready = problem.arrival(task);
        for edge in &described.parents {
            let parent = &booked[edge.task];
            let is_there = parent.node == place.node && place.others.is_empty();
            let moving = if is_there { 0.0 } else { edge.bytes.0 as f64 };
            match edge.streamed {
                true => place.end = place.end.max(parent.end).max(start + moving),
                false => ready = ready.max(parent.end + moving),
            }
        }
        let (pool, end) = (&problem.pools[problem.pool_of[place.node]], place.end);
        if start < pool.opens.max(ready + place.run.wait) || end > pool.closes {
            continue;
        }
        booked.push(place.clone());
        let has_room = |node: usize, time: f64| {
            let is_there =
                |b: &&Booking| b.hosts().any(|n| n == node) && (b.start..b.end).contains(&time);
            let sum = |of: fn(&Run) -> u64| {
                booked.iter().filter(is_there).map(|b| of(&b.run)).sum::<u64>()
            };
            sum(|run| run.cores.into()) <= pool.lanes().into()
                && sum(|run| run.memory) <= pool.memory
                && sum(|run| run.gpus.into()) <= pool.gpus.into()
        };
        if place.hosts().all(|node| (start as u32..end as u32).all(|t| has_room(node, t.into()))) {
            least = least.min(soonest_end(problem, booked, start).max(end));
        }
        booked.pop();
    }
    least
}

#[test]
fn the_window_ends_as_early_as_any_and_starts_first_among_those() {
    let (mut found, mut refused) = (0, 0);
    for seed in 0..400 {
        let random = &mut Random::seed_from_u64(seed);
        let together = Workflow::parse(&workflow(random)).unwrap();
        let resources = Resources::parse(&resources(random)).unwrap();
        let mut apart = together.clone();
        apart.tasks.iter_mut().for_each(|task| task.together = None);
        let apart = Problem::new(&apart, &resources, &PlainSeconds).unwrap();
        let problem = Problem::new(&together, &resources, &PlainSeconds);
        let mut timeline = Timeline::new(problem.as_ref().unwrap_or(&apart));
        for task in 0..OTHERS {
            timeline.take_up(task, 0.0);
            timeline.book(timeline.soonest().unwrap());
        }
        let (mut booked, mut expected) = (timeline.bookings[..OTHERS].to_vec(), None);
        // After the other tasks, a transfer and a wait, nothing gets better.
        for start in (0..timeline.makespan as u32 + 20).map(f64::from) {
            let limit = expected.map_or(f64::INFINITY, |(end, _)| end);
            let end = if start < limit { soonest_end(&apart, &mut booked, start) } else { limit };
            expected = if end < limit { Some((end, start)) } else { expected };
        }
        timeline.take_up(OTHERS, 0.0);
        let window = timeline.soonest().ok().filter(|_| problem.is_ok()).map(|own| {
            (own.partners.iter().fold(own.end, |end, (_, other)| end.max(other.end)), own.start)
        });
        assert_eq!(window, expected, "seed {seed}");
        *(if window.is_some() { &mut found } else { &mut refused }) += 1;
    }
    assert!(found > 200 && refused > 10, "{found} windows, {refused} refusals");
}
