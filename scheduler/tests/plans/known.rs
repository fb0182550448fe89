//! Policies on problems that can be worked by hand.

use ecost_scheduler::{Cost, Costs, Options, Policy, Problem, Started, State, explain, plan};
use ecost_units::{Bytes, Result};
use ecost_workflow::{Edge, Resource, Task};

use crate::{Case, place, quick, task};

const ONE: &str = "resource = [{name = 'a'}]";
const TWO: &str = "resource = [{name = 'a'}, {name = 'b'}]\n[network]\nbandwidth = 1";

/// Seconds by task and resource, which are named by their indices.
struct Matrix<const N: usize>(&'static [[f64; N]]);

impl<const N: usize> Costs for Matrix<N> {
    fn knows(&self, _: &Task) -> bool {
        true
    }

    fn cost(&self, task: &Task, resource: &Resource, _: u32) -> Result<Option<Cost>> {
        let [row, column] = [&task.id, &resource.name].map(|name| name.parse::<usize>().unwrap());
        let seconds = self.0[row][column];
        let [low, high, seconds_bound] = [seconds; 3];
        Ok(Some(Cost { seconds, low, high, seconds_bound, ..Cost::default() }))
    }
}

fn unrelated(tasks: usize, machines: usize) -> Case {
    let resources = (0..machines).map(|m| format!("[[resource]]\nname = '{m}'\nmachine = '{m}'\n"));
    Case::new(
        &(0..tasks).map(|task| format!("[[task]]\nname = '{task}'\n")).collect::<String>(),
        &format!("[network]\nbandwidth = 1\n{}", resources.collect::<String>()),
    )
}

/// The ten-task graph that is the usual illustration of HEFT, whose schedule is 80 long.
#[test]
fn heft_gives_80_on_its_usual_example() {
    #[rustfmt::skip]
    let costs = Matrix(&[
        [14., 16., 9.], [13., 19., 18.], [11., 13., 19.], [13., 8., 17.], [12., 13., 10.],
        [13., 16., 9.], [7., 15., 11.], [5., 11., 14.], [18., 12., 20.], [21., 7., 16.],
    ]);
    #[rustfmt::skip]
    let edges = [
        (0, 1, 18), (0, 2, 12), (0, 3, 9), (0, 4, 11), (0, 5, 14), (2, 6, 23), (1, 7, 19), (3, 7, 27),
        (5, 7, 15), (1, 8, 16), (3, 8, 23), (4, 8, 13), (6, 9, 17), (7, 9, 11), (8, 9, 13),
    ];
    let mut case = unrelated(10, 3);
    for (task, child, bytes) in edges {
        case.0.tasks[child].parents.push(Edge { task, bytes: Bytes(bytes), ..Edge::default() });
    }
    let problem = Problem::new(&case.0, &case.1, &costs).unwrap();
    assert_eq!(plan(&problem, &quick(Policy::Heft)).unwrap().makespan, 80.0);
    assert!(plan(&problem, &Options::default()).unwrap().makespan <= 76.0);
}

#[test]
fn each_grads_heuristic_takes_its_own_task_first() {
    let (case, costs) = (unrelated(3, 2), Matrix(&[[1., 2.], [9., 10.], [3., 30.]]));
    let problem = Problem::new(&case.0, &case.1, &costs).unwrap();
    for (policy, first) in [(Policy::MinMin, "0"), (Policy::MaxMin, "1"), (Policy::Sufferage, "2")]
    {
        let plan = plan(&problem, &quick(policy)).unwrap();
        assert_eq!((place(&plan, first).0, task(&plan, first).start), ("0", 0.0), "{policy}");
    }
    assert_eq!(plan(&problem, &quick(Policy::Grads)).unwrap().makespan, 10.0);
}

#[test]
fn the_weights_steer_the_choice_but_not_the_times() {
    let case = Case::new(
        "task = [{name = 'p', seconds = 1, resources = ['a'], outputs = ['f'], output_size = 100},
                 {name = 'c', seconds = 10, inputs = ['f']}]",
        "resource = [{name = 'a'}, {name = 'b', speed = 2}]\n[network]\nbandwidth = 1",
    );
    assert_eq!(place(&case.plan(Policy::MinMin), "c"), ("a", 1.0, 11.0));
    let careless = case.try_plan(&Options { w2: 0.0, ..quick(Policy::MinMin) }).unwrap();
    assert_eq!(place(&careless, "c"), ("b", 101.0, 106.0));
}

#[test]
fn heft_inserts_a_short_task_into_a_gap() {
    let case = Case::new(
        "task = [{name = 'p', seconds = 10, resources = ['b']}, {name = 'short', seconds = 3, resources = ['a']},
                 {name = 'c', seconds = 10, resources = ['a'], after = ['p']}]",
        TWO,
    );
    assert_eq!(place(&case.plan(Policy::Heft), "short"), ("a", 0.0, 3.0));
}

#[test]
fn search_finds_the_partition_that_list_schedulers_miss() {
    let case = Case::new(
        "task = [{name = 'x', foreach = {i = '1..2'}, seconds = 3}, {name = 'y', foreach = {i = '1..3'}, seconds = 2}]",
        TWO,
    );
    let [heft, best] = [Policy::Heft, Policy::Best].map(|policy| case.plan(policy));
    assert_eq!((heft.makespan, best.makespan, best.lower_bound), (7.0, 6.0, 6.0));
}

#[test]
fn tasks_share_a_node_by_cores_and_by_memory() {
    let makespan = |needs: &str, has: &str| {
        let tasks =
            format!("task = [{{name = 't', foreach = {{i = '1..8'}}, seconds = 1, {needs}}}]");
        Case::new(&tasks, &format!("[[resource]]\nname = 'a'\n{has}")).plan(Policy::Best).makespan
    };
    assert_eq!(makespan("cores = 1", "cores = 8"), 1.0);
    assert_eq!(makespan("cores = 3", "cores = 8"), 4.0);
    assert_eq!(makespan("memory = '4G'", "cores = 8\nmemory = '16G'"), 2.0);
    assert_eq!(makespan("cores = 64, memory = '1T'", ""), 8.0);
}

#[test]
fn a_node_short_of_memory_is_still_filled_to_the_brim() {
    let case = Case::new(
        "task = [{name = 'large', foreach = {i = '101..140'}, seconds = '{i}', memory = '{i} B'},
                 {name = 'small', foreach = {i = '1..60'}, seconds = 1, memory = '70 B'}]",
        "resource = [{name = 'a', cores = 8, memory = '200 B'}]",
    );
    let plan = case.plan(Policy::Heft);
    // The large tasks run one by one, longest first, and leave 70 free from the one of 130 on.
    assert_eq!(plan.makespan, f64::from((101..=140).sum::<u32>()));
    assert_eq!(task(&plan, "small:i=1").start, f64::from((131..=140).sum::<u32>()));
}

#[test]
fn links_and_a_clusters_own_network_replace_the_default() {
    let end = |to: &str, hosts: u32| {
        let case = Case::new(
            &format!("task = [{{name = 'p', seconds = 1, resources = ['a'], outputs = ['f'], output_size = 100}},
                 {{name = 'c', seconds = 1, inputs = ['f'], resources = ['{to}'], hosts = {hosts}}}]"),
            "resource = [{name = 'a', nodes = 2, bandwidth = 50}, {name = 'b'}, {name = 'c'}]
             link = [{between = ['b', 'a'], bandwidth = 10, latency = 3}]\n[network]\nbandwidth = 1",
        );
        case.plan(Policy::Heft).makespan
    };
    assert_eq!([end("a", 1), end("a", 2), end("b", 1), end("c", 1)], [2.0, 4.0, 15.0, 102.0]);
}

#[test]
fn a_consumer_overlaps_its_producer_but_never_ends_first() {
    let chain = |seconds: u32| {
        let tasks = format!(
            "task = [{{name = 'p', seconds = 10, outputs = ['f']}}, {{name = 'c', seconds = {seconds}, streams = ['f']}}]"
        );
        Case::new(&tasks, "resource = [{name = 'a', cores = 2}]").plan(Policy::Best)
    };
    assert_eq!(place(&chain(12), "c"), ("a", 0.0, 12.0));
    assert_eq!(place(&chain(4), "c"), ("a", 6.0, 10.0));
}

#[test]
fn each_resource_gets_the_variant_that_suits_it() {
    let case = Case::new(
        "task = [{name = 't', foreach = {i = '1..3'}, variant = [
            {name = 'cpu', seconds = 10}, {name = 'gpu', seconds = 5, software = ['cuda']}]}]",
        "resource = [{name = 'a'}, {name = 'b', software = ['CUDA']}]",
    );
    let plan = case.plan(Policy::Best);
    let suits = |resource: &str| if resource == "a" { "cpu" } else { "gpu" };
    assert_eq!(plan.makespan, 10.0);
    assert!(plan.tasks.iter().all(|p| p.variant.as_deref() == Some(suits(&p.resource))));
}

#[test]
fn the_wait_in_a_queue_counts_for_each_job() {
    let run = |seconds: u32| {
        let tasks = format!(
            "task = [{{name = 'p', seconds = {seconds}}}, {{name = 'c', seconds = {seconds}, after = ['p']}}]"
        );
        Case::new(&tasks, "resource = [{name = 'a'}, {name = 'q', speed = 10, wait = 100}]")
            .plan(Policy::Best)
    };
    assert_eq!(place(&run(50), "c"), ("a", 50.0, 100.0));
    assert_eq!(place(&run(1000), "c"), ("q", 300.0, 400.0));
}

#[test]
fn titan_narrows_tasks_that_scale_badly_and_widens_the_last() {
    let case = Case::new(
        "task = [{name = 't', foreach = {i = '1..4'}, seconds_by_hosts = {1 = 100, 2 = 70, 4 = 50}},
                 {name = 'last', after = ['t'], seconds_by_hosts = {1 = 100, 2 = 70, 4 = 50}}]",
        "resource = [{name = 'a', nodes = 4}]",
    );
    let plan = case.plan(Policy::Titan);
    assert_eq!((plan.makespan, &task(&plan, "last").hosts[..]), (150.0, &[0, 1, 2, 3][..]));
    assert_eq!(case.plan(Policy::Heft).makespan, 250.0);
}

#[test]
fn titan_serves_gold_and_hard_deadlines_first() {
    let first = |x: &str, y: &str| {
        let case = Case::new(
            &format!("group = [{{name = 'x', {x}}}, {{name = 'y', {y}}}]
                      task = [{{name = '{{g}}', foreach = {{g = ['x', 'y']}}, group = '{{g}}', seconds = 10}}]"),
            ONE,
        );
        case.plan(Policy::Titan).tasks[0].id.clone()
    };
    assert_eq!(first("deadline = 30", "deadline = 10"), "y");
    assert_eq!(first("deadline = 10", "deadline = 11, priority = 'gold'"), "y");
    assert_eq!(first("deadline = 10, priority = 'gold'", "deadline = 11, hard = true"), "y");
    assert_eq!(first("deadline = 1, hard = true", "deadline = 11"), "y");
}

#[test]
fn titan_lets_an_urgent_arrival_pass_waiting_tasks_but_not_a_running_one() {
    let case = Case::new(
        "group = [{name = 'urgent', arrival = 5, deadline = 12}]
         task = [{name = 't', foreach = {i = '1..3'}, seconds = 10}, {name = 'u', group = 'urgent', seconds = 2}]",
        ONE,
    );
    assert_eq!(place(&case.plan(Policy::Titan), "u"), ("a", 10.0, 12.0));
}

#[test]
fn the_broker_keeps_groups_whole_and_hands_back_their_slack() {
    let case = Case::new(
        "task = [{name = 'long', foreach = {i = '1..2'}, group = 'long', seconds = 40},
                 {name = 'short', group = 'short', seconds = 5},
                 {name = 'join', group = 'join', seconds = 2, after = ['long', 'short']}]",
        "resource = [{name = 'slow'}, {name = 'fast', speed = 2}]",
    );
    let plan = case.plan(Policy::Broker);
    assert_eq!([place(&plan, "long:i=1").0, place(&plan, "long:i=2").0], ["fast"; 2]);
    assert_eq!(place(&plan, "short"), ("slow", 0.0, 5.0));
    let deadlines: Vec<_> = plan.groups.iter().map(|group| group.deadline.unwrap()).collect();
    assert_eq!(deadlines, [40.0, 40.0, 41.0]);
}

#[test]
fn a_run_is_planned_again_from_where_it_stands() {
    let case = Case::new(
        "task = [{name = 'done', seconds = 9, outputs = ['f'], output_size = 50}, {name = 'running', seconds = 9},
                 {name = 'next', seconds = 1, inputs = ['f']}]",
        TWO,
    );
    let on_b = |task, start, end| Started { task, resource: 1, hosts: vec![0], start, end };
    let state =
        State { started: vec![on_b(0, -11.0, -2.0), on_b(1, -2.0, 7.0)], ..State::default() };
    let again = |state: &State| plan(&case.problem()?.resumed(state)?, &quick(Policy::Best));
    assert_eq!(again(&state).unwrap().tasks.len(), 1);
    assert_eq!(place(&again(&state).unwrap(), "next"), ("b", 7.0, 8.0));
    let busy = State { busy: vec![(1, 20.0)], ..state.clone() };
    assert_eq!(place(&again(&busy).unwrap(), "next"), ("b", 20.0, 21.0));
    let lost = State { lost: vec![(1, None)], ..state.clone() };
    assert_eq!(place(&again(&lost).unwrap(), "next"), ("a", 48.0, 49.0));
    let none_left = State { lost: vec![(0, Some(0)), (1, None)], ..state };
    assert!(again(&none_left).unwrap_err().cause().contains("is not available"));
}

#[test]
fn an_explanation_names_the_rivals_and_what_held_the_task_up() {
    let case = Case::new(
        "task = [{name = 'p', seconds = 1, resources = ['a'], outputs = ['f'], output_size = 100},
                 {name = 'c', seconds = 10, inputs = ['f'], memory = '2G'}]",
        "resource = [{name = 'a'}, {name = 'b', speed = 2}, {name = 'tiny', memory = '1G'}]\n[network]\nbandwidth = 1",
    );
    let found = explain(&case.problem().unwrap(), &case.plan(Policy::Best), "c").unwrap();
    let rivals: Vec<_> =
        found.alternatives.iter().map(|a| (a.chosen, a.transfers, a.end)).collect();
    assert_eq!(rivals, [(true, 0.0, 11.0), (false, 100.0, 106.0)]);
    assert!(found.reasons[1].contains("the data of `p`") && found.refusals[0].1.contains("memory"));
}
