//! The checker. It reads the workflow, the resources and the finished plan, and shares no
//! arithmetic with the simulator or the policies.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use ecost_units::{Bytes, Error, Result};
use ecost_workflow::{Edge, Link, Resource, Task};

use crate::Problem;
use crate::costs::{ASSUMED_SECONDS, stated_seconds};
use crate::plan::{Placement, Plan};
use crate::problem::Pool;
use crate::report::placement;

type Verdict = std::result::Result<(), &'static str>;

/// Refuses a plan that breaks a requirement, a limit, a dependency or a node's capacity.
pub fn check(problem: &Problem<'_>, plan: &Plan) -> Result<()> {
    let problem = &*problem.admitted_by(plan)?;
    let started = problem.started.iter().map(|(task, at)| (*task, placement(problem, *task, at)));
    let started: Vec<_> = started.collect();
    let checker = Checker::new(problem, plan, &started)?;
    for &index in &problem.open {
        let task = &problem.workflow.tasks[index];
        checker.task(index, task).map_err(|fault| invalid(&task.id, fault))?;
    }
    checker.capacities()?;
    checker.sets()?;
    let ends = plan.tasks.iter().map(|p| p.end).chain(problem.started.iter().map(|s| s.1.end));
    let stated = close(ends.fold(0.0, f64::max), plan.makespan);
    if stated && no_later(plan.lower_bound, plan.makespan) {
        return Ok(());
    }
    Err(Error::new("the plan's makespan or lower bound is wrong", REMEDY))
}

const REMEDY: &str = "make the plan anew; if it is new, report this as a bug in ecost";

fn invalid(id: &str, fault: &str) -> Error {
    Error::new(format!("the plan is invalid: task `{id}` {fault}"), REMEDY)
}

fn need(holds: bool, fault: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(fault) }
}

fn no_later(a: f64, b: f64) -> bool {
    a <= b + 1e-9 + 1e-11 * b.abs()
}

fn close(a: f64, b: f64) -> bool {
    no_later(a, b) && no_later(b, a)
}

/// A placement with its names looked up.
struct Entry<'a> {
    task: usize,
    placement: &'a Placement,
    resource: &'a Resource,
    /// The first of the resource's pools, for its costs and the numbers of its nodes.
    pool: &'a Pool,
    /// Whether it is in the plan, rather than started before it.
    new: bool,
}

struct Checker<'a> {
    problem: &'a Problem<'a>,
    links: HashMap<[&'a str; 2], &'a Link>,
    /// By task and replica.
    entries: Vec<Entry<'a>>,
    /// Where each task's entries begin.
    firsts: Vec<usize>,
}

impl<'a> Checker<'a> {
    fn new(
        problem: &'a Problem<'a>,
        plan: &'a Plan,
        started: &'a [(usize, Placement)],
    ) -> Result<Self> {
        let (tasks, all) = (&problem.workflow.tasks, problem.resources);
        let pools = problem.pools.iter().rev();
        let pools: HashMap<_, _> =
            pools.map(|pool| (&all.resources[pool.resource].name, pool)).collect();
        let open: HashMap<_, _> = problem.open.iter().map(|i| (&tasks[*i].id, *i)).collect();
        let planned = plan.tasks.iter().map(|placement| (open.get(&placement.id), placement, true));
        let mut entries = Vec::with_capacity(plan.tasks.len() + started.len());
        for (task, placement, new) in
            planned.chain(started.iter().map(|s| (Some(&s.0), &s.1, false)))
        {
            let unknown = || invalid(&placement.id, "or its resource is unknown");
            let (&task, &pool) = task.zip(pools.get(&placement.resource)).ok_or_else(unknown)?;
            entries.push(Entry {
                task,
                placement,
                resource: &all.resources[pool.resource],
                pool,
                new,
            });
        }
        entries.sort_unstable_by_key(|entry| (entry.task, entry.placement.replica));
        let firsts =
            (0..=tasks.len()).map(|task| entries.partition_point(|e| e.task < task)).collect();
        let both_ways = |link: &'a Link| {
            let [a, b] = link.between.each_ref().map(String::as_str);
            [([a, b], link), ([b, a], link)]
        };
        Ok(Self { problem, links: all.links.iter().flat_map(both_ways).collect(), entries, firsts })
    }

    fn copies(&self, task: usize) -> &[Entry<'a>] {
        &self.entries[self.firsts[task]..self.firsts[task + 1]]
    }

    fn task(&self, index: usize, whole: &Task) -> Verdict {
        let copies = self.copies(index);
        need(!copies.is_empty(), "is missing")?;
        need(copies.iter().zip(0..).all(|(copy, n)| copy.placement.replica == n), "is repeated")?;
        let mut nodes = HashSet::new();
        for entry @ Entry { placement, resource, .. } in copies {
            let variant =
                whole.variants.iter().position(|v| Some(&v.name) == placement.variant.as_ref());
            need(variant.is_some() != whole.variants.is_empty(), "names no variant of its own")?;
            let varied = variant.map(|variant| whole.as_variant(&whole.variants[variant]));
            let task = varied.as_ref().unwrap_or(whole);
            let alone = copies.len() == 1 && placement.hosts.len() == 1;
            let apart =
                alone || placement.hosts.iter().all(|host| nodes.insert((&resource.name, host)));
            need(apart, "uses a node twice")?;
            requirements(task, placement, resource)?;
            limits(placement, task, resource)?;
            self.timing(task, variant, entry)?;
        }
        Ok(())
    }

    fn timing(&self, task: &Task, variant: Option<usize>, entry: &Entry<'_>) -> Verdict {
        let Entry { placement: copy, resource, pool, .. } = *entry;
        let (problem, hosts) = (self.problem, copy.hosts.len() as u32);
        // Asked again, a model might answer otherwise: the file that gives its size may be growing.
        let way =
            problem.ways(entry.task).iter().find(|w| (w.variant, w.hosts) == (variant, hosts));
        let predicted = way.and_then(|way| way.predicted(pool));
        let plain = stated_seconds(task, hosts).unwrap_or(ASSUMED_SECONDS);
        let alone = predicted.map_or(plain / resource.speed.unwrap_or(1.0), |cost| cost.seconds);
        let streams = task.parents.iter().filter_map(|edge| {
            let partner = self.copies(edge.task).first().filter(|p| self.are_partners(p, entry))?;
            let ((latency, bandwidth), from) = (self.network(partner, entry), partner.placement);
            Some(latency + (from.end - from.start).max(edge.bytes.0 as f64 / bandwidth))
        });
        let seconds = streams.fold(alone, f64::max);
        need(close(copy.start + seconds, copy.end), "has the wrong duration")?;
        let learnt = pool.queued.then(|| problem.costs.wait(resource, hosts, copy.cores, seconds));
        let queue = learnt.flatten().or(resource.wait.map(|wait| wait.0));
        let wait = queue.filter(|_| copy.slot.is_none()).unwrap_or(0.0);
        let arrival = problem.workflow.groups.get(task.group).map_or(0.0, |group| group.arrival.0);
        need(no_later(arrival + wait, copy.start), "starts before it is through the queue")?;
        let free =
            |host: &u32| no_later(problem.free_from[pool.origin + *host as usize], copy.start);
        need(copy.hosts.iter().all(free), "is on a node that is busy or lost")?;
        let in_time =
            |edge: &Edge| self.copies(edge.task).iter().all(|p| self.in_time(edge, p, entry, wait));
        need(task.parents.iter().all(in_time), "runs ahead of its data")
    }

    fn in_time(&self, edge: &Edge, parent: &Entry<'_>, child: &Entry<'_>, wait: f64) -> bool {
        let (latency, bandwidth) = self.network(parent, child);
        let is_partner = self.are_partners(parent, child);
        let (parent, child) = (parent.placement, child.placement);
        let moving = latency + edge.bytes.0 as f64 / bandwidth;
        if !edge.streamed {
            return no_later(parent.end + moving + wait, child.start);
        }
        (is_partner || no_later(parent.start + latency + wait, child.start))
            && no_later(parent.end + latency, child.end)
            && no_later(parent.start + moving, child.end)
    }

    fn together(&self, entry: &Entry<'_>) -> Option<&'a String> {
        self.problem.workflow.tasks[entry.task].together.as_ref().filter(|_| entry.new)
    }

    fn are_partners(&self, a: &Entry<'_>, b: &Entry<'_>) -> bool {
        self.together(a).is_some() && self.together(a) == self.together(b)
    }

    /// The planned tasks of one `together` start at exactly one moment, each as its only copy.
    fn sets(&self) -> Result<()> {
        let mut firsts = HashMap::new();
        for entry in &self.entries {
            let Some(name) = self.together(entry) else { continue };
            let first = *firsts.entry(name).or_insert(entry);
            if first.task == entry.task {
                continue;
            }
            if let Some(copied) = [first, entry].iter().find(|e| self.copies(e.task).len() > 1) {
                return Err(invalid(&copied.placement.id, "has a replica without partners"));
            }
            if entry.placement.start != first.placement.start {
                return Err(invalid(&entry.placement.id, "does not start with its partners"));
            }
        }
        Ok(())
    }

    /// The latency and bandwidth between the first hosts of two placements.
    fn network(&self, from: &Entry<'_>, to: &Entry<'_>) -> (f64, f64) {
        let (latency, bandwidth) = if from.pool.resource != to.pool.resource {
            let link = self.links.get(&[from.resource.name.as_str(), to.resource.name.as_str()]);
            link.map_or((None, None), |link| (link.latency, link.bandwidth))
        } else if from.placement.hosts.first() != to.placement.hosts.first() {
            (to.resource.latency, to.resource.bandwidth)
        } else {
            return (0.0, f64::INFINITY);
        };
        let default = self.problem.resources.network;
        let bandwidth = bandwidth.or(default.bandwidth).map_or(f64::INFINITY, |rate| rate.0);
        (latency.or(default.latency).map_or(0.0, |latency| latency.0), bandwidth)
    }

    /// Goes through each node's tasks by start, keeping those that still run. Started tasks count,
    /// but only new ones are blamed.
    fn capacities(&self) -> Result<()> {
        let mut uses = Vec::with_capacity(self.entries.len());
        for entry @ Entry { placement, pool, .. } in &self.entries {
            let node = |host: &u32| pool.origin + *host as usize;
            uses.extend(placement.hosts.iter().map(|host| (node(host), placement.start, entry)));
        }
        uses.sort_unstable_by(|a, b| {
            let by_end = || a.2.placement.end.total_cmp(&b.2.placement.end);
            a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then_with(by_end)
        });
        for node in uses.chunk_by(|a, b| a.0 == b.0) {
            let (mut running, mut used) = (BinaryHeap::<Reverse<(u64, [u128; 4])>>::new(), [0; 4]);
            for (_, start, Entry { placement, resource, new, .. }) in node {
                // The bits of times that are not negative sort as the times do.
                let bits = |time: f64| if time > 0.0 { time.to_bits() } else { 0 };
                while let Some(&Reverse((_, share))) =
                    running.peek().filter(|Reverse((end, _))| *end <= bits(*start))
                {
                    used = std::array::from_fn(|kind| used[kind] - share[kind]);
                    running.pop();
                }
                let bytes = |size: Option<Bytes>| size.map(|size| u128::from(size.0));
                let [share, most] = [
                    (Some(placement.cores), placement.gpus, placement.memory, placement.disk),
                    (resource.cores, resource.gpus.or(Some(0)), resource.memory, resource.disk),
                ]
                .map(|(cores, gpus, memory, disk)| {
                    [cores.map(u128::from), gpus.map(u128::from), bytes(memory), bytes(disk)]
                });
                let share = share.map(Option::unwrap_or_default);
                used = std::array::from_fn(|kind| used[kind] + share[kind]);
                let room =
                    used.iter().zip(most).all(|(used, most)| most.is_none_or(|m| *used <= m));
                let fits = match resource.cores.is_some_and(|cores| cores > 1) {
                    true => placement.end <= *start || room,
                    false => running.is_empty(),
                };
                if *new && !fits {
                    return Err(invalid(&placement.id, "overfills its node"));
                }
                running.push(Reverse((bits(placement.end), share)));
            }
        }
        Ok(())
    }
}

fn requirements(task: &Task, copy: &Placement, resource: &Resource) -> Verdict {
    let hosts = copy.hosts.len() as u32;
    let offers = |needed: &Option<String>, has: &Option<String>| {
        needed.is_none()
            || needed.as_ref().map(|n| n.to_lowercase()) == has.as_ref().map(|h| h.to_lowercase())
    };
    let installed = |name: &String| resource.software.iter().any(|s| s.eq_ignore_ascii_case(name));
    let memory = copy.memory.unwrap_or_default();
    let in_all = u128::from(memory.0) * u128::from(hosts);
    let gamma = task.gamma.get(&resource.name).copied();
    let predicted_gamma = copy.predicted.and_then(|cost| cost.gamma).filter(|_| hosts > 1);
    need(
        task.hosts.contains(&hosts) || (task.hosts.is_empty() && hosts == 1),
        "has a wrong width",
    )?;
    need(
        task.resources.is_empty() || task.resources.iter().any(|name| resource.is_called(name)),
        "is misplaced",
    )?;
    need(
        offers(&task.os, &resource.os) && offers(&task.arch, &resource.arch),
        "is on a wrong system",
    )?;
    need(task.software.iter().all(installed), "lacks software")?;
    need(copy.cores == task.cores.unwrap_or(1), "has the wrong cores")?;
    need(resource.cores.is_none_or(|cores| copy.cores <= cores), "lacks cores")?;
    need(task.memory.is_none_or(|needed| needed <= memory), "is given too little memory")?;
    need(task.total_memory.is_none_or(|total| u128::from(total.0) <= in_all), "has too few hosts")?;
    need(resource.memory.is_none_or(|has| memory <= has), "lacks memory")?;
    need(copy.gpus.unwrap_or(0) == task.gpus, "has the wrong GPUs")?;
    need(task.gpus <= resource.gpus.unwrap_or(0), "lacks GPUs")?;
    need(
        copy.disk.unwrap_or_default() >= task.disk.unwrap_or_default(),
        "is given too little disk",
    )?;
    need(resource.disk.is_none_or(|has| task.disk.unwrap_or_default() <= has), "lacks disk")?;
    need(gamma.into_iter().chain(predicted_gamma).all(|gamma| gamma > 1.0), "is on a slow network")
}

fn limits(copy: &Placement, task: &Task, resource: &Resource) -> Verdict {
    let within = |seconds: f64| no_later(copy.end, copy.start + seconds);
    let hosts = copy.hosts.len() as u32;
    need(copy.hosts.iter().all(|host| *host < resource.node_count()), "is on an unknown node")?;
    need(resource.max_nodes.is_none_or(|most| hosts <= most), "has too many nodes")?;
    let is_chained = task.checkpoint.is_some() && copy.slot.is_none();
    need(
        is_chained || resource.max_time.is_none_or(|most| within(most.0)),
        "exceeds the time limit",
    )?;
    let node_hours = resource.max_node_hours.is_none_or(|h| within(h * 3600.0 / f64::from(hosts)));
    need(node_hours, "exceeds the limit on node-hours")?;
    if resource.slots.is_empty() && copy.slot.is_none() {
        return Ok(());
    }
    let number = copy.slot.filter(|slot| *slot < resource.slots.len()).ok_or("is in no slot")?;
    let (slot, first) =
        (resource.slots[number], resource.slots[..number].iter().map(|s| s.nodes).sum());
    let its_nodes = copy.hosts.iter().all(|host| (first..first + slot.nodes).contains(host));
    let open =
        no_later(slot.start.0, copy.start) && no_later(copy.end, slot.start.0 + slot.duration.0);
    need(its_nodes && open, "lies outside its slot")
}
