//! Virtual grids with parts, connectors, ranks and equivalents.

use ecost_scheduler::{Grid, Options, Policy};
use ecost_units::Result;
use rand::{Rng, SeedableRng};

use crate::{Case, quick};

const TASKS: &str = "task = [{name = 't', foreach = {i = '1..12'}, seconds = 10}]";
const SITES: &str = "network = {bandwidth = '10 MB/s', latency = '40 ms'}
    resource = [
        {name = 'a', nodes = 4, arch = 'opteron', speed = 3, price = 9, bandwidth = '1 GB/s', latency = '1 ms'},
        {name = 'b', nodes = 12, arch = 'itanium', price = 1, bandwidth = '1 GB/s', latency = '1 ms'},
        {name = 'c', nodes = 2, memory = '64G', price = 2, bandwidth = '1 GB/s', latency = '1 ms'}]
    link = [{between = ['b', 'c'], bandwidth = '1 GB/s', latency = '1 ms'}]";

fn select(resources: &str, request: &str) -> Result<Grid> {
    let options = Options { grid: Some(request.parse()?), ..quick(Policy::Heft) };
    let plan = Case::new(TASKS, resources).try_plan(&options)?;
    let grid = plan.grid.unwrap();
    for placed in &plan.tasks {
        let hosts = grid.parts.iter().filter_map(|part| part.hosts.get(&placed.resource));
        assert_eq!(hosts.flatten().filter(|host| **host == placed.hosts[0]).count(), 1);
    }
    Ok(grid)
}

fn parts(request: &str) -> Vec<String> {
    let grid = select(SITES, request).unwrap();
    let each = grid.parts.iter().flat_map(|part| part.hosts.iter().map(move |it| (&part.name, it)));
    each.map(|(part, (resource, hosts))| format!("{part}: {} {resource}", hosts.len())).collect()
}

#[test]
fn connectors_and_nesting_choose_where_each_part_lies() {
    let joined = |word| parts(&format!("cluster(db)[1]{{memory >= 64G}} {word} cluster(n)[3:4]"));
    assert_eq!(joined("close"), ["db: 1 c", "n: 4 b"]);
    assert_eq!(joined("far"), ["db: 1 c", "n: 4 a"]);
    let nested = |kind| parts(&format!("{kind}(s)[2] {{ s = ClusterOf(n)[4] }}"));
    assert_eq!(nested("LooseBagOf"), ["s[0].n: 4 a", "s[1].n: 4 b"]);
    assert_eq!(nested("TightBagOf"), ["s[0].n: 4 b", "s[1].n: 4 b"]);
}

#[test]
fn a_rank_comes_before_speed() {
    assert_eq!(parts("cluster[2:4]"), ["node: 4 a"]);
    assert_eq!(parts("cluster[2:4] [rank = nodes / price]"), ["node: 4 b"]);
    assert_eq!(parts("cluster[2:4] [rank = memory]"), ["node: 2 c"]);
    let free =
        select(&SITES.replace("price = 2", "price = 0"), "cluster[2:4] [rank = nodes / price]");
    assert_eq!(Vec::from_iter(free.unwrap().nodes.into_keys()), ["c"]);
}

#[test]
fn an_explanation_offers_no_place_outside_the_grid() {
    let case = Case::new(TASKS, SITES);
    let grid = Some("cluster[2]{arch == itanium}".parse().unwrap());
    let plan = case.try_plan(&Options { grid, ..quick(Policy::Heft) }).unwrap();
    let told = ecost_scheduler::explain(&case.problem().unwrap(), &plan, "t:i=1").unwrap();
    assert_eq!((told.alternatives.len(), told.refusals.len()), (1, 2));
}

#[test]
fn an_equivalent_is_taken_only_when_the_first_choice_cannot_be_had() {
    let request = |count| format!("cluster[{count}]{{arch == opteron}}; opteron <> 2 * itanium");
    assert_eq!(
        (parts(&request(4)), parts(&request(5))),
        (vec!["node: 4 a".into()], vec!["node: 10 b".into()])
    );
    let taken = select(SITES, &request(5)).unwrap().substitutions.remove(0).taken;
    assert_eq!(taken, "ClusterOf(node)[10:10] { node = [arch == itanium] }");
    assert!(select(SITES, &request(7)).unwrap_err().to_string().contains("no equivalent will do"));
}

#[test]
fn a_request_is_met_just_when_brute_force_meets_it() {
    const NODES: usize = 6;
    let mut met = 0;
    for seed in 0..300 {
        let random = &mut rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        let cores: [u32; NODES] = std::array::from_fn(|_| random.random_range(1..=2));
        let pairs = (0..NODES).flat_map(|a| (0..a).map(move |b| (a, b)));
        let close = Vec::from_iter(pairs.filter(|_| random.random_bool(0.6)));
        let is_close = |a: usize, b: usize| close.contains(&(a.max(b), a.min(b)));
        // Each part's kind, count and least cores, and whether it is close to the next.
        let wanted: [(usize, usize, u32, bool); 3] = std::array::from_fn(|_| {
            let (kind, count) = (random.random_range(0..3), random.random_range(1..=2));
            (kind, count, 1 + u32::from(random.random_bool(0.2)), random.random())
        });
        let is_met = |owners: &[usize]| {
            let pair = |a: usize, b: usize| match wanted.get(owners[a]) {
                Some((1, ..)) if owners[b] == owners[a] => is_close(a, b),
                Some((2, ..)) if owners[b] == owners[a] => is_close(a, b) && cores[a] == cores[b],
                Some((.., near)) if owners[b] == owners[a] + 1 && owners[b] < 3 => {
                    is_close(a, b) == *near
                }
                _ => true,
            };
            wanted.iter().enumerate().all(|(part, (_, count, least, _))| {
                let own = Vec::from_iter((0..NODES).filter(|node| owners[*node] == part));
                own.len() == *count && own.iter().all(|node| cores[*node] >= *least)
            }) && (0..NODES).all(|a| (0..NODES).all(|b| a == b || pair(a, b)))
        };
        let mut resources = "network = {latency = '1 s'}\n".to_owned();
        resources.extend(
            cores
                .iter()
                .zip(0..)
                .map(|(c, n)| format!("[[resource]]\nname = '{n}'\ncores = {c}\n")),
        );
        resources.extend(
            close
                .iter()
                .map(|(a, b)| format!("[[link]]\nbetween = ['{a}', '{b}']\nlatency = '1 ms'\n")),
        );
        let request = String::from_iter(wanted.iter().enumerate().map(
            |(part, (kind, count, least, near))| {
                let connector = if part == 2 { "" } else { ["far", "close"][usize::from(*near)] };
                format!(
                    "{}[{count}]{{cores >= {least}}} {connector} ",
                    ["loose-bag", "tight-bag", "cluster"][*kind]
                )
            },
        ));
        let mut all =
            (0..1usize << (2 * NODES)).map(|code| std::array::from_fn(|n| code >> (2 * n) & 3));
        let Ok(grid) = select(&resources, &request) else {
            assert!(!all.any(|owners: [usize; NODES]| is_met(&owners)), "{seed}: {request}");
            continue;
        };
        let owner =
            |node: usize| grid.parts.iter().position(|it| it.hosts.contains_key(&node.to_string()));
        assert!(is_met(&Vec::from_iter((0..NODES).map(|node| owner(node).unwrap_or(3)))), "{seed}");
        met += 1;
    }
    assert!((60..280).contains(&met), "{met}");
}
