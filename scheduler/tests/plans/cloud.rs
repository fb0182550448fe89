//! When instances are rented, which, and at what price.

use ecost_scheduler::{Options, Plan, Policy, State};
use proptest::prelude::*;

use super::{Case, quick, task};

const HERE: &str = "[[resource]]\nname = 'here'\nmemory = '1G'\n";
const CLOUD: &str = "[[resource]]\nname = 'c'\nbackend = 'ec2'\nimage = 'i'\nboot_time = 100\n";
/// One a second.
const ONE_TYPE: &str = "instance_type = 't'\nprice = 3600\nnodes = 8\n";
const BAG: &str = "[[task]]\nname = 't'\nforeach = { i = '1..10' }\nseconds = 1000\n";

fn case(workflow: &str, keys: &str) -> Case {
    Case::new(workflow, &format!("{HERE}{CLOUD}{keys}"))
}

fn by(deadline: f64) -> Options {
    Options { deadline: Some(deadline), ..quick(Policy::Best) }
}

fn price(plan: &Plan) -> f64 {
    plan.cost.unwrap().total
}

#[test]
fn nothing_is_rented_unless_a_deadline_needs_it() {
    let bag = case(BAG, ONE_TYPE);
    for policy in Policy::all() {
        for deadline in [None, Some(1e4)] {
            let options = Options { deadline, max_cost: Some(1e9), ..quick(policy) };
            let plan = bag.try_plan(&options).unwrap();
            assert_eq!((price(&plan), plan.instances.len()), (0.0, 0), "{policy}");
        }
    }
}

#[test]
fn a_deadline_rents_the_least_that_keeps_it() {
    // Four tasks fit here, and an instance has the time for three or, a little later, four.
    assert_eq!(price(&case(BAG, ONE_TYPE).try_plan(&by(4000.0)).unwrap()), 6200.0);
    assert_eq!(price(&case(BAG, ONE_TYPE).try_plan(&by(7500.0)).unwrap()), 3100.0);
    let hourly = case(BAG, &format!("{ONE_TYPE}billing_step = '1 h'"));
    assert_eq!(price(&hourly.try_plan(&by(9500.0)).unwrap()), 3600.0);
    let heft = Options { policy: Policy::Heft, ..by(4000.0) };
    assert_eq!(hourly.try_plan(&heft).unwrap().instances.len(), 2);
    let dear = hourly.try_plan(&Options { max_cost: Some(7000.0), ..by(4000.0) }).unwrap_err();
    assert!(dear.cause().contains("the cheapest costs 7200.00"), "{dear}");
    let late = hourly.try_plan(&by(1050.0)).unwrap_err();
    assert!(late.cause().contains("the fastest takes"), "{late}");
}

#[test]
fn the_type_is_the_one_that_does_the_work_for_least() {
    let types = "nodes = 8\n[[resource.type]]\nname = 'small'\nprice = 3600\n\
        [[resource.type]]\nname = 'wide'\nprice = 14400\ncores = 8\n";
    for (deadline, expected, total) in [(9000.0, "c/small", 1100.0), (2500.0, "c/wide", 4400.0)] {
        let plan = case(BAG, types).try_plan(&by(deadline)).unwrap();
        assert_eq!((&*plan.instances[0].resource, price(&plan)), (expected, total));
    }
}

#[test]
fn only_what_fits_nowhere_else_goes_and_a_long_gap_is_not_paid() {
    for (gap, expected) in [(50, (1, 550.0)), (5000, (2, 600.0))] {
        let workflow = format!(
            "task = [{{name = 'a', seconds = 200, memory = '2G'}},
            {{name = 'b', seconds = {gap}, after = ['a']}},
            {{name = 'c', seconds = 200, memory = '2G', after = ['b']}}]"
        );
        for policy in [Policy::Best, Policy::Heft] {
            let plan = case(&workflow, ONE_TYPE).plan(policy);
            assert_eq!((plan.instances.len(), price(&plan)), expected);
            assert_eq!((task(&plan, "a").start, &*task(&plan, "b").resource), (100.0, "here"));
        }
    }
}

#[test]
fn money_goes_only_to_a_sub_workflow_that_it_saves() {
    let workflow = |deadline: u32| {
        format!(
            "group = [{{name = 'calm'}}, {{name = 'lost', deadline = 10}}, {{name = 'due', deadline = {deadline}}}]
            task = [{{name = 'calm', group = 'calm', seconds = 9000}}, {{name = 'lost', group = 'lost', seconds = 900}},
            {{name = 'due', group = 'due', seconds = 1000, foreach = {{i = '1..2'}}}}]"
        )
    };
    // A better order is enough for the first.
    for (deadline, expected) in [(2000, 0.0), (1500, 1100.0)] {
        let plan = case(&workflow(deadline), ONE_TYPE).plan(Policy::Best);
        let late = plan.groups.iter().filter(|group| group.late > 0.0);
        assert!(late.map(|group| &group.name).eq(["lost"]), "{:?}", plan.groups);
        assert_eq!(price(&plan), expected);
    }
}

#[test]
fn an_instance_that_runs_needs_no_boot_and_its_hour_is_paid() {
    let one = case(
        "task = [{name = 'a', seconds = 900, memory = '2G'}]",
        &format!("{ONE_TYPE}billing_step = 3600"),
    );
    let state = State { rented: vec![(1, 5, 2000.0)], ..State::default() };
    let problem = one.problem().unwrap().resumed(&state).unwrap();
    let plan = ecost_scheduler::plan(&problem, &quick(Policy::Best)).unwrap();
    assert_eq!((price(&plan), plan.tasks[0].start, plan.tasks[0].hosts[0]), (0.0, 0.0, 5));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]
    #[test]
    fn every_task_in_the_cloud_lies_in_a_booted_instance_that_is_paid_in_whole_steps(
        tasks in prop::collection::vec((1..900u32, any::<prop::sample::Index>(), any::<bool>()), 2..9),
        step in prop::sample::select(vec![1.0, 60.0, 3600.0]),
        share in 0.4..1.2,
    ) {
        let written = tasks.iter().enumerate().map(|(index, (seconds, parent, has_parent))| {
            let after = (*has_parent && index > 0).then(|| format!("after = ['t{}']", parent.index(index)));
            format!("[[task]]\nname = 't{index}'\nseconds = {seconds}\n{}\n", after.unwrap_or_default())
        });
        let case = case(&written.collect::<String>(), &format!("{ONE_TYPE}cores = 2\nspeed = 3\nbilling_step = {step}"));
        let deadline = 100.0 + share * tasks.iter().map(|task| f64::from(task.0)).sum::<f64>();
        // One instance alone would keep it.
        let plan = case.try_plan(&Options { effort: 0.02, ..by(deadline) }).unwrap();
        let all_here = tasks.iter().map(|task| f64::from(task.0)).sum::<f64>();
        prop_assert!(plan.makespan <= deadline + 1e-6);
        prop_assert_eq!(plan.instances.is_empty(), all_here <= deadline);
        for task in plan.tasks.iter().filter(|task| task.resource == "c") {
            let holds = |it: &&ecost_scheduler::Instance| {
                it.node == task.hosts[0] && it.launch + 100.0 <= task.start + 1e-6 && task.end <= it.end
            };
            prop_assert_eq!(plan.instances.iter().filter(holds).count(), 1);
        }
        let paid = plan.instances.iter().map(|it| ((it.end - it.launch - 1e-6) / step).ceil() * step);
        prop_assert!((paid.sum::<f64>() - price(&plan)).abs() < 1e-6);
    }
}
