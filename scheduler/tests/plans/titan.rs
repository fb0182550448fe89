//! TITAN's sets of hosts, and its broker, as sub-workflows arrive.

use ecost_scheduler::{Options, Placement, Plan, Policy};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Case, place, task};

#[test]
fn the_right_hosts_spare_a_transfer_that_no_order_or_width_can() {
    // The hosts that come free first are 0 and 1 for `read`, whichever of its parents went first.
    let case = Case::new(
        "task = [{name = 'write', foreach = {i = '1..2'}, hosts = 2, seconds = 10, outputs = ['f{i}'], output_size = 100},
                 {name = 'read', foreach = {i = '1..2'}, hosts = 2, seconds = 10, inputs = ['f{i}']}]",
        "resource = [{name = 'a', nodes = 4}]\n[network]\nbandwidth = 1",
    );
    assert_eq!(case.plan(Policy::Heft).makespan, 120.0);
    for policy in [Policy::Titan, Policy::Broker] {
        let plan = case.plan(policy);
        assert_eq!(plan.makespan, 20.0, "{policy}");
        assert_eq!(task(&plan, "read:i=2").hosts[0], task(&plan, "write:i=2").hosts[0]);
    }
}

#[test]
fn the_broker_moves_what_has_not_started_to_make_room_for_an_arrival() {
    let with = |late: &str| {
        let tasks = format!(
            "task = [{{name = '{{g}}', foreach = {{g = ['x', 'y']}}, group = '{{g}}', seconds = 30}}, {late}"
        );
        let resources = "resource = [{name = 'gpu', speed = 3, gpus = 1}, {name = 'cpu'}]";
        Case::new(&tasks, resources).plan(Policy::Broker)
    };
    let alone = with("]");
    assert_eq!([place(&alone, "x"), place(&alone, "y")], [("gpu", 0.0, 10.0), ("gpu", 10.0, 20.0)]);
    let plan = with(
        "{name = 'z', group = 'z', gpus = 1, seconds = 90}]\ngroup = [{name = 'z', arrival = 5}]",
    );
    // Had `y` stayed, the last would have ended at 50.
    let expected = [("gpu", 0.0, 10.0), ("cpu", 5.0, 35.0), ("gpu", 10.0, 40.0)];
    assert_eq!(["x", "y", "z"].map(|id| place(&plan, id)), expected);
}

#[test]
fn the_brokers_sites_choose_widths_and_order_as_titan_does() {
    let case = Case::new(
        "group = [{name = 'urgent', arrival = 5, deadline = 104}]
         task = [{name = 't', foreach = {i = '1..8'}, seconds_by_hosts = {1 = 100, 2 = 70, 4 = 50}},
                 {name = 'u', group = 'urgent', hosts = 4, seconds = 2}]",
        "resource = [{name = 'a', nodes = 4}]",
    );
    let plan = case.plan(Policy::Broker);
    assert_eq!((place(&plan, "u"), plan.makespan), (("a", 100.0, 102.0), 202.0));
}

#[test]
fn an_arrival_does_not_send_a_queued_job_to_the_back() {
    let case = Case::new(
        "group = [{name = 'late', arrival = 50}]
         task = [{name = 'first', seconds = 5}, {name = 'second', group = 'late', seconds = 5}]",
        "resource = [{name = 'a', wait = 60}]",
    );
    for policy in [Policy::Titan, Policy::Broker] {
        assert_eq!(place(&case.plan(policy), "first"), ("a", 60.0, 65.0), "{policy}");
    }
}

/// Sub-workflow `group`, of moldable tasks that may read what the one before it wrote.
fn sub_workflow(random: &mut ChaCha8Rng, group: u32, arrival: u32) -> String {
    let deadline = arrival + random.random_range(10..60);
    let mut text =
        format!("[[group]]\nname = 'g{group}'\narrival = {arrival}\ndeadline = {deadline}\n");
    for task in 0..random.random_range(1..4) {
        let time = f64::from(random.random_range(4..40));
        let input = (group.saturating_sub(random.random_range(0..2)), random.random_range(0..4));
        let inputs =
            Vec::from_iter((input < (group, task)).then(|| format!("f{}.{}", input.0, input.1)));
        text += &format!(
            "[[task]]\nname = 't{group}.{task}'\ngroup = 'g{group}'\ninputs = {inputs:?}
             outputs = ['f{group}.{task}']\noutput_size = 3
             seconds_by_hosts = {{1 = {time}, 2 = {}}}\n",
            time * 0.7
        );
    }
    text
}

#[test]
fn nothing_before_an_arrival_depends_on_what_arrives_or_whether_anything_does() {
    let resources = "resource = [{name = 'a', nodes = 3}, {name = 'b', nodes = 2, speed = 1.5}]
                     [network]\nbandwidth = 1";
    let (mut compared, mut changed) = (0, 0);
    for seed in 0..30 {
        let (random, mut now) = (&mut ChaCha8Rng::seed_from_u64(seed), 0);
        let mut past = String::new();
        for group in 0..4 {
            past += &sub_workflow(random, group, now);
            now += random.random_range(1..15);
        }
        let future: String = (4..7).map(|g| sub_workflow(random, g, now + 5 * (g - 4))).collect();
        for policy in [Policy::Titan, Policy::Broker] {
            let options = Options { policy, effort: 0.005, ..Options::default() };
            let [without, with] = [past.clone(), past.clone() + &future]
                .map(|tasks| Case::new(&tasks, resources).try_plan(&options).unwrap());
            let begun = |plan: &Plan| -> Vec<Placement> {
                plan.tasks.iter().filter(|p| p.start < now.into()).cloned().collect()
            };
            assert_eq!(begun(&without), begun(&with), "{seed} {policy}");
            compared += begun(&with).len();
            changed += without.tasks.iter().filter(|p| task(&with, &p.id) != *p).count();
            let site = |p: &Placement| &task(&with, &format!("{}0", &p.id[..3])).resource;
            assert!(policy == Policy::Titan || with.tasks.iter().all(|p| *site(p) == p.resource));
        }
    }
    assert!(compared > 200 && changed > 20, "{compared} had begun, {changed} were planned anew");
}
