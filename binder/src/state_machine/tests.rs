//! The state machine against a world that fails at random.

use proptest::prelude::*;

use super::gang::Gang;
use super::*;
use crate::batch::BatchQueue;
use crate::broker::Retry;
use crate::work::Endpoint;

/// For each task: its parents as a bit set, whether it streams from them, its site and its replicas.
type Shape = Vec<(u16, bool, usize, bool)>;

fn tasks(shape: &Shape) -> Vec<TaskSpec> {
    let task = |(index, (parents, streams, ..)): (usize, &(u16, bool, usize, bool))| {
        let parents: Vec<usize> = (0..index).filter(|parent| parents >> parent & 1 == 1).collect();
        let files: Vec<String> = parents.iter().map(usize::to_string).collect();
        let (inputs, streams) = if *streams { (Vec::new(), files) } else { (files, Vec::new()) };
        TaskSpec {
            id: index.to_string(),
            outputs: vec![index.to_string()],
            inputs,
            streams,
            parents,
            ..TaskSpec::default()
        }
    };
    shape.iter().enumerate().map(task).collect()
}

fn sites() -> Vec<Site> {
    let queue = Endpoint { queue: Some(BatchQueue::default()), ..Endpoint::default() };
    vec![
        Site { cores: Some(2), ..Site::default() },
        Site::default(),
        Site { endpoint: queue, ..Site::default() },
    ]
}

fn assignment(task: usize, site: usize) -> Assignment {
    Assignment {
        task,
        sites: vec![site],
        cores: 1,
        start: task as f64,
        end: task as f64 + 1.0,
        ..Assignment::default()
    }
}

fn plan(shape: &Shape, down: Option<usize>) -> Event {
    let up = |site: usize| if Some(site % 3) == down { (site + 1) % 3 } else { site % 3 };
    let assignments = |(task, (.., site, twice)): (usize, &(u16, bool, usize, bool))| {
        [Some(assignment(task, up(*site))), twice.then(|| assignment(task, up(site + 1)))]
    };
    Event::Planned(shape.iter().enumerate().flat_map(assignments).flatten().collect())
}

fn end(fsm: &mut StateMachine<'_>, id: AttemptId, verdict: Verdict) {
    fsm.handle(Event::About(id, Report::Ended(Outcome::bare(verdict))));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn every_run_ends_and_a_task_finishes_once_after_the_attempts_that_it_counted_on(
        shape in prop::collection::vec((any::<(u16, u16)>().prop_map(|(a, b)| a & b), any::<bool>(), 0..3usize, prop::bool::weighted(0.2)), 1..12),
        luck in prop::collection::vec((any::<usize>(), 0..30u8), 60),
    ) {
        let (tasks, sites) = (tasks(&shape), sites());
        let mut fsm = StateMachine::new(&tasks, &sites, 1);
        fsm.handle(plan(&shape, None));
        let (mut running, mut winners, mut down) = (Vec::new(), BTreeMap::new(), None);
        let mut luck = luck.into_iter().chain(std::iter::repeat((0, 29)));
        for round in 0.. {
            prop_assert!(round < 2000, "it does not end");
            let actions = fsm.step(0.0);
            for action in &actions {
                match *action {
                    Action::Start(id) => running.push(id),
                    Action::Collect(id) => fsm.handle(Event::Collected(id, Ok(BTreeMap::new()))),
                    Action::Replan => fsm.handle(plan(&shape, down)),
                    Action::Finish(id) => {
                        let Attempt { assignment, relies, .. } = &fsm.attempts[&id];
                        prop_assert!(tasks[assignment.task].parents.iter().all(|parent| winners.contains_key(parent)));
                        prop_assert!(relies.iter().all(|relied| winners.values().any(|won| won == relied)));
                        prop_assert_eq!(winners.insert(assignment.task, id), None);
                    }
                    _ => {}
                }
            }
            prop_assert!(running.iter().filter(|id| fsm.attempts[id].assignment.sites == [1]).count() <= 1);
            if fsm.is_over() {
                break;
            } else if !actions.is_empty() {
                continue;
            }
            prop_assert!(!running.is_empty(), "it waits for nothing");
            let (choice, final_state) = luck.next().unwrap();
            let index = choice % running.len();
            match final_state {
                0 => end(&mut fsm, running.swap_remove(index), Verdict::Failed),
                1 | 2 => end(&mut fsm, running.swap_remove(index), Verdict::Lost),
                3 => end(&mut fsm, running.swap_remove(index), Verdict::OutOfMemory),
                4 => fsm.handle(Event::Down(*down.get_or_insert(choice % 3))),
                5..12 => fsm.handle(Event::About(running[index], Report::Running { host: String::new(), start: 0.0 })),
                _ => end(&mut fsm, running.swap_remove(index), Verdict::Succeeded),
            }
        }
        for (index, task) in tasks.iter().enumerate() {
            let orphaned = task.parents.iter().any(|parent| !winners.contains_key(parent));
            let failed_itself = fsm.nodes[index].attempts.iter().any(|id| {
                matches!(fsm.attempts[id].outcome.as_ref().unwrap().verdict, Verdict::Failed | Verdict::Lost | Verdict::OutOfMemory)
            });
            prop_assert!(winners.contains_key(&index) || orphaned || failed_itself, "task {} was dropped", index);
        }
    }
}

/// Puts neighbours into gangs, unless one needs another's files whole.
fn with_gangs(mut tasks: Vec<TaskSpec>, joins: &[bool]) -> Vec<TaskSpec> {
    let mut first = 0;
    for index in 1..tasks.len() {
        let is_free = tasks[index].parents.iter().all(|parent| *parent < first);
        if joins[index] && (is_free || tasks[index].inputs.is_empty()) {
            [first, index].iter().for_each(|task| tasks[*task].together = Some(first.to_string()));
        } else {
            first = index;
        }
    }
    tasks
}

fn arrive(fsm: &mut StateMachine<'_>, id: AttemptId) {
    fsm.handle(Event::About(id, Report::Arrived { host: "h".into() }));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn gangs_never_deadlock_and_finish_only_as_a_whole_round(
        shape in prop::collection::vec((any::<(u16, u16, u16)>().prop_map(|(a, b, c)| a & b & c), any::<bool>(), 0..3usize, prop::bool::weighted(0.1)), 2..12),
        joins in prop::collection::vec(prop::bool::weighted(0.7), 12),
        luck in prop::collection::vec((any::<usize>(), 0..30u8), 80),
    ) {
        let (tasks, sites) = (with_gangs(tasks(&shape), &joins), sites());
        let mut fsm = StateMachine::new(&tasks, &sites, 1);
        fsm.handle(plan(&shape, None));
        let (mut running, mut collecting, mut down) = (Vec::new(), Vec::new(), None);
        let (mut rounds, mut free) = (Vec::new(), BTreeSet::new());
        let mut luck = luck.into_iter().chain(std::iter::repeat((0, 29)));
        for turn in 0.. {
            prop_assert!(turn < 3000, "it does not end");
            let actions = fsm.step(0.0);
            for action in &actions {
                match *action {
                    Action::Start(id) => { running.push(id); free.insert(id); }
                    Action::Cancel(id) => drop(free.insert(id)),
                    Action::Gather(gang) => {
                        let Gang { members, round, .. } = &fsm.gangs[gang];
                        let mut parents = members.iter().flat_map(|task| &tasks[*task].parents);
                        prop_assert!(round.len() == members.len() && parents.all(|it| members.contains(it) || fsm.nodes[*it].done.is_some()));
                        running.extend(round);
                        rounds.push(BTreeSet::from_iter(round.clone()));
                    }
                    Action::Open(gang) if fsm.peers(gang).is_some() => free.extend(&fsm.gangs[gang].round),
                    Action::Collect(id) => collecting.push(id),
                    Action::Replan => fsm.handle(plan(&shape, down)),
                    _ => {}
                }
            }
            // The queue runs one task at a time, so two gangs in it might each get half.
            let queued = running.iter().filter(|id| fsm.attempts[id].assignment.sites == [2]);
            prop_assert!(BTreeSet::from_iter(queued.filter_map(|id| fsm.gang_of(*id))).len() <= 1);
            if fsm.is_over() {
                break;
            } else if !actions.is_empty() {
                continue;
            }
            let (choice, fate) = luck.next().unwrap();
            let movable = running.iter().filter(|id| free.contains(*id) || !fsm.is_at_barrier(**id));
            let movable = Vec::from_iter(movable.chain(&collecting).copied());
            prop_assert!(!movable.is_empty(), "it waits for nothing");
            let id = movable[choice % movable.len()];
            if collecting.contains(&id) {
                collecting.retain(|it| *it != id);
                let result = if fate < 3 { Err((Verdict::Lost, String::new())) } else { Ok(BTreeMap::new()) };
                fsm.handle(Event::Collected(id, result));
                continue;
            }
            match fate {
                0 => end(&mut fsm, id, Verdict::Failed),
                1 | 2 => end(&mut fsm, id, Verdict::Lost),
                3 => fsm.handle(Event::Down(*down.get_or_insert(choice % 3))),
                _ if !free.contains(&id) => arrive(&mut fsm, id),
                4..10 => fsm.handle(Event::About(id, Report::Running { host: String::new(), start: 0.0 })),
                _ => end(&mut fsm, id, Verdict::Succeeded),
            }
            running.retain(|id| fsm.attempts[id].outcome.is_none());
        }
        for gang in &fsm.gangs {
            let winners = gang.members.iter().filter_map(|task| Some(fsm.nodes[*task].done.as_ref()?.attempt));
            let winners = BTreeSet::from_iter(winners);
            prop_assert!(winners.is_empty() || rounds.contains(&winners));
        }
    }
}

/// Starts the next round of a gang of two in the queue, if it gets one.
fn next_round(fsm: &mut StateMachine<'_>) -> Option<[AttemptId; 2]> {
    fsm.step(0.0).contains(&Action::Gather(0)).then(|| fsm.gangs[0].round[..].try_into().unwrap())
}

fn pair() -> (Shape, Vec<TaskSpec>) {
    let shape = vec![(0, false, 2, false); 2];
    let tasks = with_gangs(tasks(&shape), &[true; 2]);
    (shape, tasks)
}

#[test]
fn a_member_that_fails_for_want_of_its_peer_is_not_to_blame() {
    let ((shape, tasks), sites) = (pair(), sites());
    let mut fsm = StateMachine::new(&tasks, &sites, 1);
    fsm.handle(plan(&shape, None));
    let [first, second] = next_round(&mut fsm).unwrap();
    end(&mut fsm, first, Verdict::Failed);
    end(&mut fsm, second, Verdict::OutOfMemory);
    let [first, second] = next_round(&mut fsm).unwrap();
    assert!(fsm.attempts[&second].grant.bytes > fsm.attempts[&first].grant.bytes);
    end(&mut fsm, first, Verdict::Failed);
    end(&mut fsm, second, Verdict::Cancelled);
    assert_eq!(next_round(&mut fsm), None);
    assert_eq!([fsm.state(0), fsm.state(1)], [TaskState::Failed, TaskState::Skipped]);
}

#[test]
fn patience_at_the_barrier_grows_within_the_queues_limit_and_has_an_end() {
    let ((shape, mut tasks), sites) = (pair(), sites());
    tasks[0].time_limit = Some(600.0);
    let mut fsm = StateMachine::new(&tasks, &sites, 1);
    fsm.loads[2].limits.seconds = Some(4.0 * 3600.0);
    fsm.handle(plan(&shape, None));
    let mut minutes = Vec::new();
    while let Some([first, second]) = next_round(&mut fsm) {
        let patience = fsm.barrier(first).unwrap().patience;
        minutes.push(patience / 60.0);
        let outcome = Outcome { waited: Some(patience), ..Outcome::of(Verdict::Withdrawn, "late") };
        fsm.handle(Event::About(first, Report::Ended(outcome)));
        end(&mut fsm, second, Verdict::Cancelled);
    }
    assert_eq!(minutes, [10.0, 30.0, 90.0, 230.0, 230.0, 230.0]);
    assert_eq!(fsm.state(0), TaskState::Failed);
}

#[test]
fn what_ran_out_is_doubled_up_to_the_limit_of_the_queue() {
    let (tasks, sites) = (tasks(&vec![(0, false, 0, false)]), sites());
    let mut fsm = StateMachine::new(&tasks, &sites, 1);
    fsm.loads[2].limits.seconds = Some(300.0);
    let mut assignment = assignment(0, 2);
    (assignment.forecast.request_seconds, assignment.forecast.request_bytes) =
        (Some(100.0), Some(1000));
    fsm.handle(Event::Planned(vec![assignment]));
    let mut grants = Vec::new();
    for verdict in
        [Verdict::OutOfTime, Verdict::OutOfMemory, Verdict::OutOfTime, Verdict::OutOfTime]
    {
        let Some(&Action::Start(id)) = fsm.step(0.0).last() else {
            panic!("no attempt after {grants:?}")
        };
        let grant = fsm.attempts[&id].grant;
        grants.push((grant.seconds.unwrap(), grant.bytes.unwrap()));
        end(&mut fsm, id, verdict);
    }
    assert_eq!(grants, [(120.0, 1000), (240.0, 1000), (240.0, 2000), (300.0, 2000)]);
    assert_eq!(fsm.state(0), TaskState::Failed);
}

#[test]
fn a_job_that_vanishes_is_submitted_again_three_times_and_later_each_time() {
    let (tasks, sites) = (tasks(&vec![(0, false, 0, false)]), sites());
    let mut fsm = StateMachine::new(&tasks, &sites, 1);
    fsm.handle(Event::Planned(vec![assignment(0, 2)]));
    let mut starts = Vec::new();
    for second in 0..1000 {
        if let Some(&Action::Start(id)) = fsm.step(second.into()).last() {
            starts.push(second);
            fsm.handle(Event::About(id, Report::Queued { job: "1".into() }));
            end(&mut fsm, id, Verdict::Lost);
        }
    }
    assert_eq!((starts, fsm.state(0)), (vec![0, 6, 17, 38], TaskState::Failed));
}

/// Answers each offer with the site that `choose` gives, and says which attempt then starts.
fn next_attempt(fsm: &mut StateMachine<'_>, choose: impl Fn(&Retry) -> usize) -> Option<AttemptId> {
    if fsm.step(0.0).contains(&Action::Offer(0)) {
        let mut assignment = assignment(0, choose(&fsm.retry(0)));
        assignment.forecast.request_seconds = Some(60.0);
        fsm.handle(Event::Placed(Box::new(assignment)));
    }
    fsm.step(0.0).into_iter().find_map(|action| match action {
        Action::Start(id) => Some(id),
        _ => None,
    })
}

#[test]
fn an_added_task_gets_more_time_until_no_site_has_more() {
    let sites = [sites()[2].clone(), sites()[2].clone()];
    let mut fsm = StateMachine::open(&sites, 1);
    (fsm.loads[0].limits.seconds, fsm.loads[1].limits.seconds) = (Some(120.0), Some(3600.0));
    fsm.add(TaskSpec::default());
    let mut minutes = Vec::new();
    while let Some(id) = next_attempt(&mut fsm, |retry| usize::from(retry.seconds > Some(120.0))) {
        minutes.push(fsm.attempts[&id].grant.seconds.unwrap() / 60.0);
        end(&mut fsm, id, Verdict::OutOfTime);
    }
    assert_eq!(minutes, [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 60.0]);
    assert_eq!(fsm.state(0), TaskState::Failed);
}

#[test]
fn an_added_task_moves_if_its_queue_refuses_it_and_not_if_it_fails_by_itself() {
    let sites = sites();
    let mut fsm = StateMachine::open(&sites, 1);
    fsm.add(TaskSpec::default());
    let choose = |retry: &Retry| if retry.avoided == [2] { 0 } else { 2 };
    let refused = next_attempt(&mut fsm, choose).unwrap();
    end(&mut fsm, refused, Verdict::Failed);
    let moved = next_attempt(&mut fsm, choose).unwrap();
    assert_eq!(fsm.attempts[&moved].assignment.sites, [0]);
    fsm.handle(Event::About(moved, Report::Running { host: String::new(), start: 0.0 }));
    end(&mut fsm, moved, Verdict::Failed);
    assert_eq!((next_attempt(&mut fsm, choose), fsm.state(0)), (None, TaskState::Failed));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(500))]

    #[test]
    fn each_added_task_settles_once_and_runs_only_before_it_is_cancelled(
        count in 1..12usize,
        luck in prop::collection::vec((any::<usize>(), 0..20u8), 60),
    ) {
        let (sites, shape) = (sites(), vec![(0, false, 0, false); count]);
        let (mut fsm, mut coming) = (StateMachine::open(&sites, 1), tasks(&shape).into_iter());
        let (mut running, mut settled, mut down) = (Vec::new(), Vec::new(), None);
        let mut luck = luck.into_iter().chain(std::iter::repeat((0, 19)));
        for round in 0.. {
            prop_assert!(round < 2000, "it does not end");
            let (actions, (choice, fate)) = (fsm.step(0.0), luck.next().unwrap());
            for action in &actions {
                match *action {
                    Action::Offer(task) => fsm.handle(Event::Placed(Box::new(assignment(task, (choice + round) % 3)))),
                    Action::Start(id) => {
                        let task = fsm.attempts[&id].assignment.task;
                        prop_assert!(!settled.contains(&task) && fsm.nodes[task].live == [id]);
                        running.push(id);
                    }
                    Action::Collect(id) => fsm.handle(Event::Collected(id, Ok(BTreeMap::new()))),
                    Action::Settled(task) => settled.push(task),
                    _ => {}
                }
            }
            if fsm.is_over() {
                break;
            }
            let (task, index) = (choice % fsm.tasks.len().max(1), choice % running.len().max(1));
            match fate {
                0 | 1 if !fsm.tasks.is_empty() => fsm.handle(Event::Cancel(task)),
                2 | 3 if !fsm.tasks.is_empty() => fsm.handle(Event::Recall(task)),
                4 => fsm.handle(Event::Down(*down.get_or_insert(choice % 3))),
                5 if !running.is_empty() => end(&mut fsm, running.swap_remove(index), Verdict::Failed),
                6 if !running.is_empty() => end(&mut fsm, running.swap_remove(index), Verdict::Lost),
                13.. if !running.is_empty() => end(&mut fsm, running.swap_remove(index), Verdict::Succeeded),
                _ => match coming.next() {
                    Some(task) => _ = fsm.add(task),
                    None => fsm.handle(Event::Close),
                },
            }
        }
        settled.sort_unstable();
        prop_assert_eq!(settled, Vec::from_iter(0..count));
        prop_assert!(running.is_empty());
    }
}
