//! The checker refuses each kind of broken plan.

use ecost_scheduler::{Placement, Plan, Policy, check};
use ecost_units::Bytes;

use crate::Case;

fn shift(placement: &mut Placement, by: f64) {
    placement.start += by;
    placement.end += by;
}

#[test]
fn each_fault_is_named() {
    let case = Case::new(
        "task = [{name = 'p', seconds = 10, resources = ['a'], outputs = ['f'], output_size = 5, memory = '3 B'},
                 {name = 'q', seconds = 9, resources = ['a'], memory = '3 B'},
                 {name = 'c', seconds = 20, resources = ['b'], inputs = ['f']},
                 {name = 'd', seconds = 1, resources = ['b'], after = ['q']},
                 {name = 'nothing', seconds = 0, resources = ['b'], after = ['d']}]",
        "resource = [{name = 'a', cores = 2, memory = '4 B'}, {name = 'b', wait = 1}]\n[network]\nbandwidth = 1",
    );
    let (problem, mut valid) = (case.problem().unwrap(), case.plan(Policy::Heft));
    valid.tasks.sort_by_key(|placement| case.0.find(&placement.id).unwrap());
    assert_eq!(check(&problem, &valid), Ok(()));
    type Damage = fn(&mut Plan);
    let faults: [(&str, Damage); 13] = [
        ("is missing", |plan| drop(plan.tasks.pop())),
        ("is repeated", |plan| plan.tasks.push(plan.tasks[0].clone())),
        ("is unknown", |plan| plan.tasks[0].resource = "z".into()),
        ("is misplaced", |plan| plan.tasks[0].resource = "b".into()),
        ("unknown node", |plan| plan.tasks[0].hosts = vec![1]),
        ("too little memory", |plan| plan.tasks[0].memory = Some(Bytes(1))),
        ("wrong duration", |plan| plan.tasks[0].end -= 0.001),
        ("before it is through the queue", |plan| shift(&mut plan.tasks[0], -1.0)),
        ("ahead of its data", |plan| shift(&mut plan.tasks[2], -0.5)),
        ("`q` overfills", |plan| shift(&mut plan.tasks[1], -1.0)),
        ("`d` overfills", |plan| shift(&mut plan.tasks[3], -1.0)),
        ("`nothing` overfills", |plan| shift(&mut plan.tasks[2], 21.5)),
        ("makespan", |plan| plan.makespan -= 1.0),
    ];
    for (fault, damage) in faults {
        let mut plan = valid.clone();
        damage(&mut plan);
        let found = check(&problem, &plan).expect_err(fault);
        assert!(found.cause().contains(fault), "{fault}: {found}");
    }
}

#[test]
fn gpus_and_scratch_space_are_counted_by_the_simulator_and_by_the_checker() {
    for need in ["gpus = 2", "disk = '2 GB'"] {
        let case = Case::new(
            &format!("task = [{{name = 't', foreach = {{i = '1..3'}}, seconds = 10, {need}}}]"),
            "resource = [{name = 'a', cores = 8, gpus = 5, disk = '5 GB'}]",
        );
        for policy in Policy::all() {
            assert_eq!(case.plan(policy).makespan, 20.0, "{need} {policy}");
        }
        let mut plan = case.plan(Policy::Heft);
        shift(&mut plan.tasks[2], -1.0);
        let found = check(&case.problem().unwrap(), &plan).unwrap_err();
        assert!(found.cause().contains("overfills"), "{found}");
    }
}
