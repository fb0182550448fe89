//! Requirements, money, slots, virtual grids and reliability.

use ecost_scheduler::{Options, Plan, Policy, pareto, smallest_grid};

use crate::{Case, place, quick};

fn bag(count: u32, seconds: &str) -> String {
    format!("task = [{{name = 't', foreach = {{i = '1..{count}'}}, seconds = '{seconds}'}}]")
}

fn hours_and_price(plan: &Plan) -> (f64, f64) {
    (plan.makespan / 3600.0, plan.cost.unwrap().total)
}

#[test]
fn a_task_that_fits_nowhere_is_told_what_each_resource_lacks() {
    let suitable = "os = 'Linux'\narch = 'arm'\nsoftware = ['blas']\nnodes = 2\n";
    let lacks = [
        ("os = 'aix'", "needs os linux, but it is aix"),
        ("arch = 'x86'", "needs arch arm"),
        ("software = []", "lacks the software blas"),
        ("nodes = 1", "needs 2 hosts"),
        ("cores = 2", "needs 4 cores"),
        ("memory = '1G'", "needs 2.00 GiB of memory"),
        ("disk = '1G'", "of disk"),
        ("max_time = '1h'", "the time limit is 1h"),
        ("max_node_hours = 3", "takes 4 node-hours"),
        ("speed = 1", "gamma is 0.50"),
    ];
    let resources = lacks.iter().enumerate().map(|(index, (change, _))| {
        let kept: Vec<_> = suitable.lines().filter(|line| line[..3] != change[..3]).collect();
        format!("[[resource]]\nname = 'r{index}'\n{change}\n{}\n", kept.join("\n"))
    });
    let case = Case::new(
        "[[task]]\nname = 't'\nseconds = '2h'\nos = 'linux'\narch = 'arm'\nsoftware = ['blas']\nhosts = 2
         cores = 4\ntotal_memory = '4G'\ndisk = '2G'\ngamma = {r9 = 0.5}",
        &resources.collect::<String>(),
    );
    let error = case.problem().err().unwrap();
    assert_eq!(error.cause().lines().count(), 1 + lacks.len());
    for (line, (_, reason)) in error.cause().lines().skip(1).zip(lacks) {
        assert!(line.contains(reason), "{line}");
    }
}

/// An hour's task costs 1 on the slow node, and 3 in half an hour on the fast one.
fn slow_and_fast() -> Case {
    Case::new(
        &bag(6, "1h"),
        "resource = [{name = 'slow', price = 1}, {name = 'fast', speed = 2, price = 6}]",
    )
}

#[test]
fn a_deadline_gets_the_cheapest_plan_and_a_budget_the_fastest() {
    let within = |deadline: Option<f64>, max_cost| {
        let deadline = deadline.map(|hours| hours * 3600.0);
        let options = Options { deadline, max_cost, ..quick(Policy::Best) };
        slow_and_fast().try_plan(&options).map(|plan| hours_and_price(&plan))
    };
    assert_eq!(within(Some(4.5), None), Ok((4.0, 10.0)));
    assert_eq!(within(Some(2.0), None), Ok((2.0, 14.0)));
    assert_eq!(within(None, Some(12.0)), Ok((3.0, 12.0)));
    assert_eq!(within(Some(9.0), Some(99.0)), Ok((6.0, 6.0)));
    let refusal = |deadline, max_cost| within(deadline, max_cost).unwrap_err().cause().to_owned();
    assert!(refusal(Some(1.9), None).contains("the fastest takes 2h 00m"));
    assert!(refusal(None, Some(5.0)).contains("the cheapest costs 6.00"));
    assert!(refusal(Some(3.0), Some(11.0)).contains("the cheapest costs 12.00"));
}

#[test]
fn the_trade_off_lists_every_plan_that_none_beats() {
    let case = slow_and_fast();
    let plans = pareto(&case.problem().unwrap(), &quick(Policy::Best)).unwrap();
    let found: Vec<_> = plans.iter().map(hours_and_price).collect();
    assert_eq!(found, [(2.0, 14.0), (3.0, 12.0), (4.0, 10.0), (5.0, 8.0), (6.0, 6.0)]);
}

#[test]
fn slots_are_paid_whole_and_chosen_by_the_goal() {
    let slots = "[[resource]]\nname = 'site'\nslot = [{nodes = 4, duration = '1h', price = 50},
        {nodes = 2, start = '1h', duration = '2h', price = 20}, {nodes = 1, start = '5h', duration = '4h', price = 5}]";
    let case = Case::new(&bag(4, "1h"), slots);
    let by = |hours: f64| Options { deadline: Some(hours * 3600.0), ..quick(Policy::Best) };
    let found = [1.0, 8.0, 9.0].map(|hours| hours_and_price(&case.try_plan(&by(hours)).unwrap()));
    assert_eq!(found, [(1.0, 50.0), (3.0, 20.0), (9.0, 5.0)]);
    let too_many = Case::new(&bag(13, "1h"), slots).try_plan(&quick(Policy::Best));
    assert!(too_many.unwrap_err().cause().contains("no slot"));
}

const SITES: &str = "resource = [{name = 'big', nodes = 8, memory = '8G', bandwidth = '10 Gbit/s'},
    {name = 'near', nodes = 2, speed = 2, memory = '64G', bandwidth = '10 Gbit/s'}, {name = 'far', speed = 3}]
    link = [{between = ['big', 'near'], bandwidth = '1 Gbit/s'}]\n[network]\nbandwidth = '1 MB/s'";

#[test]
fn a_virtual_grid_holds_the_best_nodes_that_meet_the_request() {
    let nodes = |request: &str| {
        let options = Options { grid: Some(request.parse().unwrap()), ..quick(Policy::Heft) };
        let plan = Case::new(&bag(60, "10s"), SITES).try_plan(&options)?;
        let grid = plan.grid.unwrap();
        assert!(plan.tasks.iter().all(|p| p.hosts[0] < grid.nodes[&p.resource]));
        let nodes: Vec<_> =
            grid.nodes.iter().map(|(name, count)| format!("{count} {name}")).collect();
        Ok::<_, ecost_units::Error>(nodes.join(", "))
    };
    assert_eq!(nodes("LooseBagOf(n)[2:5]").unwrap(), "2 big, 1 far, 2 near");
    assert_eq!(nodes("TightBagOf(n)[2:5]").unwrap(), "3 big, 2 near");
    assert_eq!(nodes("ClusterOf(n)[2:5]").unwrap(), "5 big");
    assert_eq!(nodes("ClusterOf(n)[2:3]").unwrap(), "2 near");
    assert_eq!(nodes("LooseBagOf(n)[1:9] { n = [memory > 8G] }").unwrap(), "2 near");
    assert!(nodes("ClusterOf(n)[9:20]").unwrap_err().cause().contains("at most 8"));
}

#[test]
fn the_smallest_grid_leaves_out_the_nodes_that_do_not_help() {
    let case = Case::new(&bag(3, "60s"), SITES);
    let (plan, best) = smallest_grid(&case.problem().unwrap(), &quick(Policy::Best)).unwrap();
    assert_eq!((best, plan.makespan), (30.0, 30.0));
    assert_eq!(plan.grid.unwrap().request, "LooseBagOf(node)[3:3] { node = [speed >= 2] }");
}

#[test]
fn replicas_go_to_the_tasks_that_need_them() {
    let case = Case::new(
        "task = [{name = 'long', seconds = '10h'}, {name = 'short', seconds = '1s', after = ['long']}]",
        "resource = [{name = 'a', nodes = 3, failure_rate = 0.01}]",
    );
    let at_least =
        |chance| case.try_plan(&Options { reliability: Some(chance), ..quick(Policy::Best) });
    let (fails, short) = (1.0 - (-0.1f64).exp(), (-0.01 / 3600f64).exp());
    for (wanted, copies) in [(0.9, 1), (0.99, 2), (0.999, 3)] {
        let plan = at_least(wanted).unwrap();
        assert_eq!((plan.tasks.len(), place(&plan, "short").1), (copies as usize + 1, 36_000.0));
        assert!((plan.reliability.unwrap() - (1.0 - fails.powi(copies)) * short).abs() < 1e-12);
    }
    assert!(at_least(0.9999).unwrap_err().cause().contains("out of reach"));
}

#[test]
fn a_task_that_outlasts_its_time_limit_where_it_is_placed_is_warned_of() {
    let warnings = |speed: u32| {
        let workflow = "task = [{name = 'a', seconds = 100, time_limit = '1m'}]";
        let resources = format!("resource = [{{name = 'r', speed = {speed}}}]");
        Case::new(workflow, &resources).plan(Policy::Best).warnings.join("\n")
    };
    assert!(warnings(1).contains("to take 100 s, and its `time_limit` is 60.0 s"));
    assert_eq!(warnings(2), "");
}
