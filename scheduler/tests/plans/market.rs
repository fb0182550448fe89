//! The auction against brute force, the queue's payments, and what a false bid gains.

use ecost_scheduler::{GroupOutcome, Options, PlainSeconds, Plan, Policy, Problem, plan};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng as Random;

use crate::{Case, task};

const ONE_NODE: &str = "resource = [{name = 'a'}]";

#[derive(Clone, Copy, Debug)]
struct Bid {
    seconds: f64,
    arrival: f64,
    deadline: f64,
    value: f64,
    tolerance: f64,
}

fn held(policy: Policy, workflow: &str, resources: &str) -> Plan {
    let Case(workflow, resources) = &Case::new(workflow, resources);
    let problem = Problem::for_policy(workflow, resources, &PlainSeconds, policy).unwrap();
    plan(&problem, &Options { policy, ..Options::default() }).unwrap()
}

/// Each bid is a chain of so many `tasks`.
fn workflow(bids: &[Bid], tasks: usize) -> String {
    let mut text = String::new();
    for (n, Bid { seconds, arrival, deadline, value, tolerance }) in bids.iter().enumerate() {
        text +=
            &format!("[[group]]\nname = '{n}'\narrival = {arrival:?}\ndeadline = {deadline:?}\n");
        text += &format!("value = {value:?}\ntolerance = {tolerance:?}\n");
        for k in 0..tasks {
            let each = seconds / tasks as f64;
            text += &format!("[[task]]\nname = '{n}.{k}'\ngroup = '{n}'\nseconds = {each:?}\n");
            text.extend((k > 0).then(|| format!("after = ['{n}.{}']\n", k - 1)));
        }
    }
    text
}

fn draw(random: &mut Random, count: usize, last_arrival: u32) -> Vec<Bid> {
    let mut quarters = |least: u32, most: u32| f64::from(random.random_range(least..=most)) / 4.0;
    let bid = |_| {
        let arrival = quarters(0, last_arrival);
        let (seconds, deadline) = (quarters(1, 40) * 60.0, arrival + quarters(4, 80) * 60.0);
        Bid { seconds, arrival, deadline, value: quarters(0, 30), tolerance: quarters(0, 40) }
    };
    (0..count).map(bid).collect()
}

/// For each set of bids, whether one node of this speed can end them all in time.
fn fits(bids: &[Bid], speed: f64) -> Vec<bool> {
    let mut ends = vec![0.0f64];
    for set in 1..1usize << bids.len() {
        let lasts = bids.iter().enumerate().filter(|(n, _)| set >> n & 1 == 1);
        let options = lasts.filter_map(|(n, bid)| {
            let end = ends[set ^ 1 << n].max(bid.arrival) + bid.seconds / speed;
            (end <= bid.deadline).then_some(end)
        });
        ends.push(options.fold(f64::INFINITY, f64::min));
    }
    ends.into_iter().map(f64::is_finite).collect()
}

/// The most that the bids in `allowed` are worth on one node, or on two with a `second` speed.
fn brute_force(bids: &[Bid], second: Option<f64>) -> impl Fn(usize) -> f64 {
    let (first, second) = (fits(bids, 1.0), second.map_or(vec![true], |speed| fits(bids, speed)));
    move |allowed| {
        let on =
            |all: &[bool]| Vec::from_iter((0..all.len()).filter(|s| all[*s] && s & !allowed == 0));
        let (ones, others) = (on(&first), on(&second));
        let sets = ones.iter().flat_map(|one| others.iter().map(move |other| one | other));
        let worth = |set: usize| {
            bids.iter().enumerate().filter(|(n, _)| set >> n & 1 == 1).map(|it| it.1.value).sum()
        };
        sets.map(worth).fold(0.0, f64::max)
    }
}

#[test]
fn winners_and_payments_equal_brute_force() {
    let machines = [
        (ONE_NODE, None, 0, 1),
        (ONE_NODE, None, 0, 2),
        (ONE_NODE, None, 2400, 1),
        ("resource = [{name = 'a', cores = 2}]", Some(1.0), 0, 1),
        ("resource = [{name = 'a', nodes = 2}]", Some(1.0), 2400, 1),
        ("resource = [{name = 'a'}, {name = 'b', speed = 2}]", Some(2.0), 0, 1),
    ];
    let mut charged = 0;
    for seed in 0..240 {
        let (resources, second, last_arrival, tasks) = machines[seed % machines.len()];
        let bids =
            draw(&mut Random::seed_from_u64(seed as u64), 1 + seed % 7 + seed % 3, last_arrival);
        let (plan, most) =
            (held(Policy::Auction, &workflow(&bids, tasks), resources), brute_force(&bids, second));
        let (auction, best) = (plan.auction.unwrap(), most(usize::MAX));
        assert_eq!(
            (auction.value, auction.exact, plan.groups.len()),
            (best, true, bids.len()),
            "{seed}"
        );
        let mut won = 0.0;
        for (n, (group, bid)) in plan.groups.iter().zip(&bids).enumerate() {
            let is_winner = group.admitted.unwrap();
            let price = if is_winner { most(!(1 << n)) - (best - bid.value) } else { 0.0 };
            assert_eq!(group.payment, Some(price), "{seed} {n}");
            assert!(
                !is_winner || bid.arrival <= group.start && group.end <= bid.deadline,
                "{seed}"
            );
            won += if is_winner { bid.value } else { 0.0 };
            charged += usize::from(price > 0.0);
        }
        assert_eq!(won, best, "{seed}");
    }
    assert!(charged > 100, "{charged}");
}

#[test]
fn many_bids_are_exact_on_one_node_and_near_their_bound_on_several() {
    let random = &mut Random::seed_from_u64(1);
    let later = |bid: Bid| Bid { deadline: bid.deadline * 60.0, ..bid };
    let text = workflow(&Vec::from_iter(draw(random, 1000, 0).into_iter().map(later)), 1);
    assert!(held(Policy::Auction, &text, ONE_NODE).auction.unwrap().exact);
    let plan = held(Policy::Auction, &text, "resource = [{name = 'a', nodes = 2}]");
    let auction = plan.auction.unwrap();
    assert!(
        !auction.exact && auction.value <= auction.upper_bound && auction.gap < 0.01,
        "{auction:?}"
    );
    assert!(
        plan.groups.iter().all(|it| it.late == 0.0 && (Some(0.0)..=it.value).contains(&it.payment))
    );
}

#[test]
fn a_winner_brings_what_it_needs_and_the_rest_wait_or_are_left_out() {
    let plan = held(
        Policy::Auction,
        "group = [{name = 'mesh', value = 1, deadline = 30}, {name = 'solve', value = 9, deadline = 30},
                  {name = 'rival', value = 7, deadline = 30}, {name = 'huge', value = 99}]
         task = [{name = 'mesh', group = 'mesh', seconds = 10},
                 {name = 'solve', group = 'solve', seconds = 20, after = ['mesh']},
                 {name = 'rival', group = 'rival', seconds = 25},
                 {name = 'huge', group = 'huge', seconds = 1, gpus = 1},
                 {name = 'free', seconds = 5}, {name = 'plot', seconds = 5, after = ['rival']}]",
        ONE_NODE,
    );
    assert_eq!(Vec::from_iter(plan.tasks.iter().map(|it| &it.id)), ["mesh", "solve", "free"]);
    assert_eq!(Vec::from_iter(plan.left_out().map(|it| &it.name)), ["rival", "huge"]);
    let solve = plan.groups.iter().find(|group| group.name == "solve").unwrap();
    assert_eq!((solve.payment, task(&plan, "mesh").time_limit), (Some(6.0), Some(11.0)));
}

#[test]
fn a_bid_may_not_share_its_name_with_the_tasks_in_no_group() {
    let text = "group = [{name = 'workflow', value = 1, deadline = 1}]
        task = [{name = 'late', group = 'workflow', seconds = 9}, {name = 'free', seconds = 1}]";
    let error = Case::new(text, ONE_NODE).try_plan(&crate::quick(Policy::Auction)).unwrap_err();
    assert_eq!(error.remedy(), "rename the group, or the workflow");
}

#[test]
fn a_bid_that_is_forgotten_split_or_below_0_is_pointed_out() {
    let tasks =
        "task = [{name = 'a', group = 'a', seconds = 3}, {name = 'b', group = 'b', seconds = 3}]";
    let text = |b| {
        format!("{tasks}\ngroup = [{{name = 'a', value = 1, deadline = 4}}, {{name = 'b', {b}}}]")
    };
    let plan = held(Policy::Auction, &text("deadline = 4"), ONE_NODE);
    assert!(plan.warnings.iter().any(|it| it.starts_with("`b` has no `value`")), "{plan:?}");
    let remedy =
        |text: String| ecost_workflow::Workflow::parse(&text).unwrap_err().remedy().to_owned();
    assert_eq!(remedy(text("value = -3")), "use a number from 0 to 1e30");
    assert!(remedy(format!("value = 9\n{}", text("tolerance = 1"))).starts_with("state both"));
}

#[test]
fn tasks_that_start_together_win_or_lose_together() {
    for (value, expected) in [(3, &["rival"][..]), (5, &["ocean", "air"])] {
        let text = format!(
            "group = [{{name = 'o', value = {value}, deadline = 10}}, {{name = 'a', value = {value}, deadline = 10}},
                      {{name = 'r', value = 8, deadline = 10}}]
             task = [{{name = 'ocean', group = 'o', seconds = 10, together = 'c'}},
                     {{name = 'air', group = 'a', seconds = 10, together = 'c'}},
                     {{name = 'rival', group = 'r', seconds = 10}}]"
        );
        let plan = held(Policy::Auction, &text, "resource = [{name = 'a', nodes = 2}]");
        assert!(
            plan.tasks.len() == expected.len()
                && expected.iter().all(|id| task(&plan, id).start == 0.0)
        );
    }
}

#[test]
fn the_head_of_the_queue_runs_if_it_is_worth_the_waiting_and_pays_for_that() {
    let bid =
        |value, tolerance| Bid { seconds: 3600.0, arrival: 0.0, deadline: 1e6, value, tolerance };
    let outcome = |value| {
        let bids = [bid(value, 1.0), bid(50.0, 4.0), bid(50.0, 4.0)];
        let plan = held(Policy::Externality, &workflow(&bids, 1), ONE_NODE);
        (
            plan.groups[0].admitted.unwrap(),
            plan.groups[0].payment.unwrap().round(),
            plan.groups[1].start,
        )
    };
    // It pays 8 for its own turn. Of the second's payment of 4, the third gets all.
    assert_eq!(outcome(8.0), (true, 8.0, 3600.0));
    assert_eq!(outcome(7.9), (false, 0.0, 0.0));
}

/// What bid `n` gains if it is really `truth`: its value if it ends, less its waiting and payment.
fn gain(plan: &Plan, n: usize, truth: Bid) -> f64 {
    let own = &plan.groups[n];
    let has_run = |group: &&GroupOutcome| group.admitted == Some(true);
    let ends = || {
        let limit = task(plan, &format!("{n}.0")).time_limit.unwrap_or(f64::INFINITY);
        truth.seconds <= limit && own.start + truth.seconds <= truth.deadline
    };
    let waited = plan.groups[..n].iter().filter(has_run).map(|it| it.end).fold(0.0, f64::max);
    let worth = if has_run(&own) && ends() { truth.value } else { 0.0 };
    worth - truth.tolerance * waited / 3600.0 - own.payment.unwrap()
}

#[test]
fn payments_balance_and_no_false_value_time_or_tolerance_pays() {
    let lies: [fn(Bid, f64) -> Bid; 3] = [
        |bid, factor| Bid { value: bid.value * factor, ..bid },
        |bid, factor| Bid { seconds: bid.seconds * factor, ..bid },
        |bid, factor| Bid { tolerance: bid.tolerance * factor, ..bid },
    ];
    for (policy, lies) in [(Policy::Auction, &lies[..2]), (Policy::Externality, &lies)] {
        let mut losses = vec![[0.0; 2]; lies.len()];
        for seed in 0..80 {
            let (mut bids, n) = (draw(&mut Random::seed_from_u64(seed), 10, 0), seed as usize % 10);
            for bid in &mut bids {
                match policy {
                    Policy::Auction => bid.tolerance = 0.0,
                    _ => bid.deadline = 1e6,
                }
            }
            let truth = bids[n];
            let mut with = |bid| {
                bids[n] = bid;
                let plan = held(policy, &workflow(&bids, 1), ONE_NODE);
                let sum: f64 = plan.groups.iter().map(|group| group.payment.unwrap()).sum();
                assert!(policy == Policy::Auction || sum.abs() < 1e-9, "{seed}");
                gain(&plan, n, truth)
            };
            let honest = with(truth);
            for (lie, losses) in lies.iter().zip(&mut losses) {
                for (factor, loss) in [0.25, 4.0].into_iter().zip(losses) {
                    let lost = honest - with(lie(truth, factor));
                    assert!(policy != Policy::Auction || lost > -1e-9, "{seed} {factor}");
                    *loss += lost;
                }
            }
        }
        assert!(losses.as_flattened().iter().all(|loss| *loss > 0.0), "{policy} {losses:?}");
    }
}
