//! The critical path and its causes.

use ecost_scheduler::critical::Step;
use ecost_scheduler::{Plan, Policy};

use crate::Case;

fn plan(workflow: &str, resource: &str) -> Plan {
    Case::new(workflow, &format!("resource = [{{name = 'r', {resource}}}]")).plan(Policy::Heft)
}

fn causes(plan: &Plan) -> String {
    let step = |step: Step| format!("{} {:?}", plan.tasks[step.task].id, step.waits_for);
    Vec::from_iter(plan.critical_steps().into_iter().map(step)).join(", ")
}

#[test]
fn the_shortage_is_named() {
    let node = "cores = 4, memory = '4G', gpus = 1, disk = '4G'";
    for (need, cause) in [
        ("cores = 3", "Cores"),
        ("memory = '3G'", "Memory"),
        ("gpus = 1", "Gpus"),
        ("disk = '3G'", "Disk"),
    ] {
        let tasks = format!(
            "task = [{{name = 'a', seconds = 5, {need}}}, {{name = 'b', seconds = 4, {need}}},
                {{name = 'beside', seconds = 5}}]"
        );
        let found = causes(&plan(&tasks, node));
        // Only in the case of cores does the third task hold any of what is short.
        let expected = format!("a Nothing, b {cause}");
        assert!(
            found == expected || cause == "Cores" && found == "beside Nothing, b Cores",
            "{found}"
        );
    }
}

#[test]
fn a_task_on_several_nodes_holds_up_each_of_them() {
    let tasks = "task = [{name = 'wide', seconds = 10, hosts = 2}, {name = 'a', seconds = 3},
        {name = 'b', seconds = 2, outputs = ['f']}, {name = 'c', seconds = 1, inputs = ['f']},
        {name = 'last', seconds = 0.5, hosts = 2}]";
    let plan = plan(tasks, "nodes = 2");
    assert!(causes(&plan).starts_with("wide Nothing, "), "{}", causes(&plan));
    assert!(causes(&plan).ends_with("last Cores"), "{}", causes(&plan));
}

#[test]
fn a_stream_and_an_arrival_are_causes() {
    let stream = "task = [{name = 'a', seconds = 10, outputs = ['f']},
        {name = 'b', seconds = 12, streams = ['f']}]";
    assert_eq!(causes(&plan(stream, "cores = 2")), "a Nothing, b Stream");
    let arrival = "task = [{name = 'a', seconds = 9, group = 'early'},
        {name = 'b', seconds = 1, group = 'late'}]\ngroup = [{name = 'late', arrival = 9}]";
    assert_eq!(causes(&plan(arrival, "cores = 1")), "b Arrival");
}

#[test]
fn a_plan_that_was_stored_without_causes_claims_no_shortage() {
    let tasks = "task = [{name = 'a', seconds = 5, memory = '3G'},
        {name = 'b', seconds = 2, memory = '3G', outputs = ['f']}, {name = 'c', seconds = 1, inputs = ['f']}]";
    let old = Plan { critical_path: Vec::new(), ..plan(tasks, "cores = 4, memory = '4G'") };
    assert_eq!(causes(&old), "a Nothing, b Turn, c Parent");
}
