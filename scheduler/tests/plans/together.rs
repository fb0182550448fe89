//! Tasks that start at one moment.

use ecost_scheduler::critical::Wait;
use ecost_scheduler::{Options, Placement, Plan, Policy, Started, State, check, explain, plan};

use crate::{Case, place, quick, task};

const PAIR: &str = "{name = 'ocean', together = 'c', seconds = 10, resources = ['a']},
                    {name = 'air', together = 'c', seconds = 20, resources = ['b']";

fn for_every_policy(case: &Case, holds: impl Fn(&Plan) -> bool) {
    for policy in Policy::all() {
        let plan = case.plan(policy);
        assert!(holds(&plan), "{plan:#?}");
    }
}

fn path(plan: &Plan) -> Vec<(&str, Wait)> {
    plan.critical_path.iter().map(|step| (&*plan.tasks[step.task].id, step.waits_for)).collect()
}

#[test]
fn a_member_waits_for_its_partners_queue_slot_arrival_and_data() {
    let late = "\ngroup = [{name = 'late', arrival = 30}]";
    for (air, rest, b) in [
        ("}]", "", "wait = 30"),
        ("}]", "", "slot = [{nodes = 1, duration = 19}, {nodes = 1, start = 30, duration = 50}]"),
        (", group = 'late'}]", late, "nodes = 1"),
        (", after = ['mesh']}, {name = 'mesh', seconds = 30}]", "", "nodes = 1"),
    ] {
        let resources = format!("resource = [{{name = 'a'}}, {{name = 'b', {b}}}]");
        let case = Case::new(&format!("task = [{PAIR}{air}{rest}"), &resources);
        for_every_policy(&case, |plan| {
            [place(plan, "ocean"), place(plan, "air")] == [("a", 30.0, 40.0), ("b", 30.0, 50.0)]
        });
    }
}

#[test]
fn a_flexible_member_leaves_the_only_node_that_another_can_use() {
    // Each member may use its own node or the next, which is faster; the last has no next.
    let member = |i: usize| {
        let nodes = [i, (i + 1) % 40].map(|node| format!("n{}", if i == 39 { i } else { node }));
        format!("{{name = 't{i}', together = 'c', seconds = 40, resources = {nodes:?}}},")
    };
    let node = |i| format!("{{name = 'n{i}', speed = {}}},", 1 + i);
    let [tasks, nodes] = [(0..40).map(member).collect::<String>(), (0..40).map(node).collect()];
    let case = Case::new(&format!("task = [{tasks}]"), &format!("resource = [{nodes}]"));
    for_every_policy(&case, |plan| plan.tasks.iter().all(|p| p.id[1..] == p.resource[1..]));
}

#[test]
fn a_wide_member_narrows_or_moves_to_make_room() {
    let case = Case::new(
        "task = [{name = 'wide', together = 'c', seconds_by_hosts = {60 = 30, 100 = 20}},
                 {name = 'rigid', foreach = {i = '1..3'}, together = 'c', hosts = 40, seconds = 10}]",
        "resource = [{name = 'a', nodes = 90, speed = 2}, {name = 'b', nodes = 100}]",
    );
    for_every_policy(&case, |plan| {
        (place(plan, "wide"), task(plan, "wide").hosts.len()) == (("b", 0.0, 30.0), 60)
    });
}

#[test]
fn the_reader_of_a_partners_stream_starts_with_it_and_holds_its_host_to_the_end() {
    let case = Case::new(
        "task = [{name = 'view', together = 'c', streams = ['f'], seconds = 2, resources = ['b']},
                 {name = 'solve', together = 'c', outputs = ['f'], seconds = 20, resources = ['a']}]",
        "resource = [{name = 'a'}, {name = 'b', wait = 5}]\n[network]\nlatency = 1",
    );
    for_every_policy(&case, |plan| place(plan, "view") == ("b", 5.0, 26.0));
    let explained = explain(&case.problem().unwrap(), &case.plan(Policy::Heft), "view").unwrap();
    assert!(explained.reasons[2].contains("longer for a partner's stream"), "{explained:?}");
}

#[test]
fn the_critical_path_and_the_explanation_name_the_partner() {
    let case = Case::new(
        "task = [{name = 'ocean', together = 'c', seconds = 50}, {name = 'mesh', seconds = 30},
                 {name = 'air', together = 'c', seconds = 20, after = ['mesh']}]",
        "resource = [{name = 'a', nodes = 3}]",
    );
    let plan = case.plan(Policy::Heft);
    let expected = [("mesh", Wait::Nothing), ("air", Wait::Parent), ("ocean", Wait::Partner)];
    assert_eq!((path(&plan), plan.lower_bound), (expected.to_vec(), 80.0));
    let reasons = |id| explain(&case.problem().unwrap(), &plan, id).unwrap().reasons;
    assert!(reasons("ocean")[1].ends_with("for its partner `air`."), "{:?}", reasons("ocean"));
    assert_eq!(reasons("air")[2], "It starts together with `ocean`, as `c`.");
    assert!(!reasons("air")[1].contains("partner"));
}

#[test]
fn a_set_that_never_fits_at_once_is_refused_with_its_line() {
    let tasks = "\n[[task]]\nname = 't'\nforeach = {i = '1..33'}\ntogether = 'c'\nmemory = '3 B'";
    for nodes in [
        "nodes = 32",
        "nodes = 16, cores = 8, memory = '8 B'",
        "slot = [{nodes = 20, duration = 9}, {nodes = 20, start = 8.5, duration = 9}]",
    ] {
        let case = Case::new(tasks, &format!("resource = [{{name = 'a', {nodes}}}]"));
        let error = case.problem().err().unwrap();
        assert!(error.cause().contains("33 tasks of `c` find no room at one moment"), "{error}");
        assert!(error.to_string().contains("line 2"), "{error}");
    }
}

#[test]
fn the_members_that_have_not_started_are_planned_again_together() {
    let case = Case::new(
        "task = [{name = 't', foreach = {i = '1..3'}, together = 'c', seconds = 10}]",
        "resource = [{name = 'a', nodes = 2}, {name = 'b'}]",
    );
    let started = vec![Started { task: 0, resource: 0, hosts: vec![0], start: -2.0, end: 8.0 }];
    let state = State { started, lost: vec![(1, None)], ..State::default() };
    let problem = case.problem().unwrap().resumed(&state).unwrap();
    for policy in Policy::all() {
        let starts: Vec<_> =
            plan(&problem, &quick(policy)).unwrap().tasks.iter().map(|p| p.start).collect();
        assert_eq!(starts, [8.0; 2], "{policy}");
    }
    let afresh = case.problem().unwrap().resumed(&State { started: Vec::new(), ..state });
    assert!(afresh.err().unwrap().cause().contains("at one moment"));
}

#[test]
fn the_cheapest_plan_has_every_member_on_the_cheap_resource() {
    let case = Case::new(
        "task = [{name = 't', foreach = {i = '1..30'}, together = 'c', seconds = 3600}]",
        "resource = [{name = 'dear', nodes = 30, speed = 2, price = 9}, {name = 'cheap', nodes = 30, price = 1}]",
    );
    assert_eq!(case.plan(Policy::Cost).cost.unwrap().total, 30.0);
}

#[test]
fn members_get_no_replicas_and_the_checker_sees_to_it_and_to_their_start() {
    let case = Case::new(
        &format!("task = [{PAIR}}}, {{name = 'long', seconds = 3600}}]"),
        "resource = [{name = 'a', nodes = 4, failure_rate = 0.5}, {name = 'b', nodes = 2, failure_rate = 0.5}]",
    );
    let wanting =
        |chance| case.try_plan(&Options { reliability: Some(chance), ..quick(Policy::Heft) });
    let valid = wanting(0.9).unwrap();
    assert!(valid.tasks.len() > 3 && valid.tasks.iter().all(|p| p.replica == 0 || p.id == "long"));
    assert!(wanting(0.999).unwrap_err().cause().contains("`together` get none"));
    let valid = case.plan(Policy::Heft);
    let fault = |damage: &dyn Fn(&mut Vec<Placement>, Placement)| {
        let mut plan = valid.clone();
        plan.tasks.retain(|p| p.id != "air");
        damage(&mut plan.tasks, task(&valid, "air").clone());
        check(&case.problem().unwrap(), &plan).unwrap_err().cause().to_owned()
    };
    let late = fault(&|tasks, air| tasks.push(Placement { start: 1.0, end: 21.0, ..air }));
    assert!(late.contains("does not start with its partners"), "{late}");
    let copied = fault(&|tasks, air| {
        tasks.extend([Placement { replica: 1, hosts: vec![1], ..air.clone() }, air]);
    });
    assert!(copied.contains("replica without partners"), "{copied}");
}

#[test]
fn a_name_that_only_one_task_has_is_a_warning() {
    let warnings = |name: &str| {
        let tasks = format!(
            "task = [{{name = 'a', seconds = 1, together = 'c'}}, {{name = 'b', seconds = 1, together = '{name}'}}]"
        );
        Case::new(&tasks, "resource = [{name = 'a', nodes = 2}]").plan(Policy::Heft).warnings
    };
    assert!(warnings("c").is_empty());
    assert!(warnings("C")[0].contains("only task `a` has `together = \"c\"`"));
}
