//! Seeded random problems with every feature. `plan` checks whatever it returns, so a plan that
//! comes back is valid.

use ecost_scheduler::critical::Wait;
use ecost_scheduler::{
    Options, Placement, PlainSeconds, Policy, Problem, Started, State, explain, pareto, plan,
};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::Case;

/// `text` one time in `odds`.
fn maybe(random: &mut ChaCha8Rng, odds: u32, text: String) -> String {
    if random.random_ratio(1, odds) { text + "\n" } else { String::new() }
}

/// Whole seconds give ties and exact fits; fractions give rounding.
fn seconds(random: &mut ChaCha8Rng) -> f64 {
    f64::from(random.random_range(0..12)) * [1.0, 0.1, 7.3].choose(random).unwrap()
}

/// A feature is in one task of `odds`; at high odds the problem suits the lanes' annealer.
fn workflow(random: &mut ChaCha8Rng, odds: u32) -> String {
    let (count, mut text) = (random.random_range(1..16), String::new());
    for task in 0..count {
        let mut files = |most| {
            let parents =
                (0..task.min(random.random_range(0..=most))).map(|_| random.random_range(0..task));
            format!("{:?}", parents.map(|parent| format!("f{parent}")).collect::<Vec<_>>())
        };
        let (inputs, streams) = (files(3), files(1));
        let (time, other, size) = (seconds(random), seconds(random), random.random_range(0..40));
        text += &format!("[[task]]\nname = 't{task}'\ninputs = {inputs}\noutputs = ['f{task}']\n");
        let (memory, group) = (size / 5, task * 2 / count);
        text += &format!("output_size = {size}\nmemory = '{memory} B'\ngroup = 'g{group}'\n");
        let table =
            maybe(random, odds, format!("seconds_by_hosts = {{1 = {time}, 2 = {other}, 3 = 4}}"));
        text += &if table.is_empty() { format!("seconds = {time}\n") } else { table };
        let variants = format!(
            "variant = [{{name = 'x'}}, {{name = 'y', seconds = {other}, software = ['s']}}]"
        );
        for feature in [format!("streams = {streams}"), "cores = 2".into(), variants] {
            text += &maybe(random, odds, feature);
        }
        text += &maybe(random, 4, format!("gpus = {}\ndisk = '{} B'", task % 3, size / 4));
    }
    let late =
        format!("[[group]]\nname = 'g{}'\narrival = 9\ndeadline = 40", (count - 1) * 2 / count);
    text + &maybe(random, 2, late)
}

fn resources(random: &mut ChaCha8Rng, odds: u32) -> String {
    let mut text = "[network]\nbandwidth = 7\nlatency = 0.1\n".to_owned();
    for resource in 0..3 {
        let speed = [1.0, 1.5, 3.0].choose(random).unwrap();
        let price = 900.0 * speed * speed;
        text += &format!("[[resource]]\nname = 'r{resource}'\nspeed = {speed}\nprice = {price}\n");
        text += "failure_rate = 2\ngpus = 2\ndisk = '12 B'\n";
        for feature in ["cores = 3\nmemory = '10 B'", "software = ['s']", "bandwidth = 30"] {
            text += &maybe(random, 2, feature.into());
        }
        text += &maybe(random, odds, "wait = 2.5".into());
        let slots =
            "slot = [{nodes = 2, start = 3, duration = 40}, {nodes = 1, duration = 15, price = 2}]";
        let slots = if resource > 0 { maybe(random, odds, slots.into()) } else { String::new() };
        text += &if slots.is_empty() {
            format!("nodes = {}\n", random.random_range(1..4))
        } else {
            slots
        };
    }
    text + &maybe(random, 2, "[[link]]\nbetween = ['r0', 'r2']\nbandwidth = 2".into())
}

/// Puts tasks into sets that start together, as far as these can start, even without the node that
/// is lost below.
fn couple(case: &mut Case, random: &mut ChaCha8Rng) {
    let mut lasting = case.1.clone();
    lasting.resources.retain(|resource| resource.name != "r1" && resource.slots.is_empty());
    lasting.links.clear();
    for task in 0..case.0.tasks.len() {
        case.0.tasks[task].together = ["a", "b", "c"].choose(random).map(|name| name.to_string());
        if Problem::new(&case.0, &lasting, &PlainSeconds).is_err() {
            case.0.tasks[task].together = None;
        }
    }
}

fn cases(count: u64) -> impl Iterator<Item = (u64, Case)> {
    (0..count).map(|seed| {
        let (random, odds) = (&mut ChaCha8Rng::seed_from_u64(seed), [3, 1000][seed as usize % 2]);
        let mut case = Case::new(&workflow(random, odds), &resources(random, odds));
        if seed % 3 == 0 {
            couple(&mut case, random);
        }
        (seed, case)
    })
}

fn brief(policy: Policy) -> Options {
    Options { policy, effort: 0.003, ..Options::default() }
}

#[test]
fn every_policy_gives_a_valid_plan_and_best_beats_its_heuristics() {
    for (seed, case) in cases(300) {
        let with = |policy| {
            case.try_plan(&brief(policy)).unwrap_or_else(|e| panic!("{seed} {policy}: {e}"))
        };
        let plans: Vec<_> = Policy::all().map(with).collect();
        let (best, heuristics) = (&plans[0], &plans[1..=Policy::Sufferage as usize]);
        assert!(heuristics.iter().all(|plan| best.makespan <= plan.makespan), "{seed}");
        let price = |policy| plans[policy as usize].cost.unwrap().total;
        assert!(price(Policy::Cost) <= price(Policy::Best), "{seed}");
        assert_eq!(*best, with(Policy::Best), "{seed}");
        let explained = explain(&case.problem().unwrap(), best, "t0").unwrap();
        assert_eq!(explained.alternatives.iter().filter(|a| a.chosen).count(), 1, "{seed}");
    }
}

#[test]
fn the_critical_path_leaves_no_time_without_a_cause() {
    for (seed, case) in cases(200) {
        for policy in [Policy::Heft, Policy::Fcfs, Policy::Best] {
            let plan = case.try_plan(&brief(policy)).unwrap();
            let mut before = None;
            for step in &plan.critical_path {
                let task = &plan.tasks[step.task];
                let ready = task.start - task.wait.unwrap_or(0.0);
                let is_near = |a: f64, b: f64| (a - b).abs() < 1e-6;
                let is_child = |parent: &Placement| {
                    let edges = &case.0.tasks[case.0.find(&task.id).unwrap()].parents;
                    edges.iter().any(|edge| case.0.tasks[edge.task].id == parent.id)
                };
                let holds = match (step.waits_for, before.replace(task)) {
                    (Wait::Nothing, None) => is_near(ready, 0.0),
                    (Wait::Arrival, None) => is_near(ready, 9.0),
                    (Wait::Slot, None) => is_near(task.start, 3.0),
                    (Wait::Parent | Wait::Stream, Some(parent)) => is_child(parent),
                    (Wait::Partner, Some(partner)) => {
                        let [a, b] = [task, partner].map(|p| case.0.find(&p.id).unwrap());
                        case.0.tasks[a].starts_with(&case.0.tasks[b]) && task.start == partner.start
                    }
                    (Wait::Turn, _) => policy != Policy::Heft,
                    (Wait::Cores | Wait::Memory | Wait::Gpus | Wait::Disk, Some(holder)) => {
                        is_near(holder.end, task.start)
                            && holder.resource == task.resource
                            && holder.hosts.iter().any(|host| task.hosts.contains(host))
                    }
                    _ => false,
                };
                assert!(holds, "{seed} {policy}: {step:?} of {plan:#?}");
            }
            assert_eq!(before.unwrap().end, plan.makespan, "{seed} {policy}");
        }
    }
}

#[test]
fn what_is_left_of_a_plan_can_be_planned_again() {
    for (seed, case) in cases(200) {
        let first = case.try_plan(&brief(Policy::Heft)).unwrap();
        let now = first.makespan / 3.0;
        let started = first.tasks.iter().filter(|p| p.start < now).map(|p| Started {
            task: case.0.find(&p.id).unwrap(),
            resource: case.1.find(&p.resource).unwrap(),
            hosts: p.hosts.clone(),
            start: p.start - now,
            end: p.end - now,
        });
        let state = State {
            started: started.collect(),
            busy: vec![(2, 4.0)],
            lost: vec![(1, Some(0))],
            ..State::default()
        };
        let problem = case.problem().unwrap().resumed(&state).unwrap();
        for policy in Policy::all() {
            let rest =
                plan(&problem, &brief(policy)).unwrap_or_else(|e| panic!("{seed} {policy}: {e}"));
            let planned = rest.tasks.len() + state.started.len();
            assert_eq!(planned, first.tasks.len(), "{seed} {policy}");
        }
    }
}

#[test]
fn limits_that_can_be_met_are_met() {
    for (seed, case) in cases(100) {
        let options = brief(Policy::Best);
        let fastest = case.try_plan(&options).unwrap();
        let with =
            |options: Options| case.try_plan(&options).unwrap_or_else(|e| panic!("{seed}: {e}"));
        let (makespan, price) = (fastest.makespan, fastest.cost.unwrap().total);
        let in_time = with(Options { deadline: Some(makespan), ..options.clone() });
        assert!(in_time.makespan <= makespan + 1e-9, "{seed}");
        assert!(in_time.cost.unwrap().total <= price, "{seed}");
        let in_budget = with(Options { max_cost: Some(price), ..options.clone() });
        assert!(in_budget.makespan <= makespan, "{seed}");
        // Replicas do nothing for tasks that start together.
        let is_member =
            |p: &&Placement| case.0.tasks[case.0.find(&p.id).unwrap()].together.is_some();
        let members = fastest.tasks.iter().filter(is_member);
        let exposed: f64 = members.map(|p| (p.end - p.start) * p.hosts.len() as f64).sum();
        let most = (-2.0 * exposed / 3600.0).exp();
        let wanted = most * (fastest.reliability.unwrap() / most).powf(0.7).min(0.9999);
        let safer = with(Options { reliability: Some(wanted), ..options.clone() });
        assert!(safer.reliability.unwrap() >= wanted, "{seed}");
        let plans = pareto(&case.problem().unwrap(), &options).unwrap();
        let traded = |a: &ecost_scheduler::Plan, b: &ecost_scheduler::Plan| {
            a.makespan < b.makespan && a.cost.unwrap().total > b.cost.unwrap().total
        };
        assert!(plans.is_sorted_by(traded) && plans[0].makespan <= makespan, "{seed}");
    }
}

/// Independent tasks on three nodes have few enough assignments to try them all.
#[test]
fn best_matches_exhaustive_search_and_the_bound_never_exceeds_it() {
    const SPEEDS: [f64; 3] = [1.0, 1.5, 2.0];
    let nodes = "resource = [{name = 'a'}, {name = 'b', speed = 1.5}, {name = 'c', speed = 2}]";
    for seed in 0..20 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let times: Vec<f64> = (0..7).map(|_| random.random_range(1.0..50.0)).collect();
        let makespan = |assignment: usize| {
            let mut loads = [0.0; 3];
            (0..)
                .zip(&times)
                .for_each(|(task, time)| loads[assignment / 3usize.pow(task) % 3] += time);
            loads.iter().zip(SPEEDS).map(|(load, speed)| load / speed).fold(0.0, f64::max)
        };
        let optimum = (0..3usize.pow(7)).map(makespan).fold(f64::INFINITY, f64::min);
        let tasks =
            format!("task = [{{name = 't', foreach = {{s = {times:?}}}, seconds = '{{s}}'}}]");
        let plan = Case::new(&tasks, nodes).try_plan(&Options::default()).unwrap();
        assert!((plan.makespan - optimum).abs() < 1e-9 && plan.lower_bound <= optimum, "{seed}");
    }
}
