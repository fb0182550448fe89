//! From orders to jobs: which share an array or an allocation, and the script for each.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::Cluster;
use crate::attempt::{AttemptId, Grant, Order};
use crate::json::json_line;
use crate::shell::quote;
use crate::spool::Place;

/// A task predicted to take less than this is not worth a job of its own.
pub const SHORT_SECONDS: f64 = 30.0;
/// Fewer short tasks than this still get one each.
const FEWEST_PACKED: usize = 4;
/// A pack is filled to about this long.
const PACK_SECONDS: f64 = 600.0;
/// Slurm's default `MaxArraySize` is one more.
const MOST_IN_BATCH: usize = 1000;
/// Beyond this many different requests in a sweep, sparing the queue matters more than exactness.
const MOST_OWN_REQUESTS: usize = 100;
/// How many tasks a pack runs at a time, at most.
pub const MOST_LANES: u32 = 16;
/// Slurm's default `max_script_size` is twice this.
const MOST_SCRIPT_BYTES: usize = 2 << 20;

/// The orders of one submission.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Batch {
    pub place: Place,
    pub shape: Shape,
    /// What each job of it asks for.
    pub grant: Grant,
    pub orders: Vec<Order>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Shape {
    Single,
    Array,
    /// One job that runs so many orders at a time.
    Pack {
        lanes: u32,
    },
}

/// The job that an attempt is in.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct JobRef {
    pub number: String,
    pub element: Option<usize>,
}

impl std::fmt::Display for JobRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.number)?;
        self.element.map_or(Ok(()), |element| write!(f, "_{element}"))
    }
}

/// The jobs that a batch waits for, by their ids.
pub(crate) enum Dependency {
    /// All must succeed.
    Success(Vec<String>),
    /// Each element of an array waits for the success of the same element of these arrays.
    SameElement(Vec<String>),
    /// All must end.
    End(Vec<String>),
}

/// The role that a job's script gives to its agent.
#[derive(Serialize, Deserialize)]
enum Role {
    Job(Batch),
}

/// Groups orders, which come parents first, into batches that come parents first.
pub(crate) fn group(cluster: &Cluster, orders: Vec<Order>) -> Vec<Batch> {
    let mut levels: HashMap<AttemptId, usize> = HashMap::new();
    let mut groups: BTreeMap<_, Vec<Order>> = BTreeMap::new();
    let mut requests: HashMap<String, BTreeSet<_>> = HashMap::new();
    for order in orders.iter().filter(|order| order.is_sized_alone) {
        requests.entry(order.kind.clone()).or_default().insert(request(order));
    }
    for order in orders {
        let level =
            order.after.iter().filter_map(|id| Some(levels.get(id)? + 1)).max().unwrap_or(0);
        levels.insert(order.id, level);
        let grant = order.grant;
        let short = order.expected.is_some_and(|seconds| seconds < SHORT_SECONDS)
            && grant.nodes == 1
            && !order.mpi
            && order.extras.is_empty()
            && order.reservation.is_none();
        // In a pack or a throttled array, one member of a gang might wait for another's end.
        let alone = (order.barrier.is_some() || order.is_pilot).then_some(order.id);
        let is_own = order.is_sized_alone && requests[&order.kind].len() <= MOST_OWN_REQUESTS;
        let apart = (
            is_own.then(|| request(&order)),
            order.extras.clone(),
            order.reservation.clone(),
            alone,
        );
        let key = (level, short, grant.nodes, grant.cores, grant.bytes.is_some(), apart);
        groups.entry(key).or_default().push(order);
    }
    let longest = cluster.config.max_array_size.unwrap_or(usize::MAX).min(MOST_IN_BATCH);
    let mut batches = Vec::new();
    for ((_, short, ..), orders) in groups {
        if short && orders.len() >= FEWEST_PACKED {
            batches.extend(packs(cluster, orders));
            continue;
        }
        let mut sweeps: BTreeMap<_, Vec<Order>> = BTreeMap::new();
        for order in orders {
            // Members within a factor of two share an array, which asks for the largest.
            let class = |size: Option<f64>| size.map(|size| size.log2().ceil() as i64);
            let sizes =
                (class(order.grant.seconds), class(order.grant.bytes.map(|bytes| bytes as f64)));
            sweeps
                .entry((order.kind.clone(), sizes, order.mpi, order.fault_tolerant))
                .or_default()
                .push(order);
        }
        let runs = sweeps.into_values().flat_map(|orders| split(orders, longest, |_| 0.0));
        batches.extend(runs.map(|orders| Batch::of(&cluster.place, orders)));
    }
    batches
}

/// An order's minutes and mebibytes.
fn request(order: &Order) -> (Option<u64>, Option<u64>) {
    let minutes = order.grant.seconds.map(|seconds| (seconds / 60.0).ceil() as u64);
    (minutes, order.grant.bytes.map(|bytes| bytes.div_ceil(1 << 20)))
}

/// Cuts orders into runs of at most `longest`, whose shares add up to at most 1 and whose scripts fit.
fn split(orders: Vec<Order>, longest: usize, share: impl Fn(&Order) -> f64) -> Vec<Vec<Order>> {
    let (mut runs, mut full, mut bytes) = (Vec::<Vec<Order>>::new(), 0.0, 0);
    for order in orders {
        let own = (share(&order), 2 * json_line(&order).len());
        (full, bytes) = (full + own.0, bytes + own.1);
        match runs.last_mut() {
            Some(run) if full <= 1.0 && bytes <= MOST_SCRIPT_BYTES && run.len() < longest => {
                run.push(order)
            }
            _ => {
                (full, bytes) = own;
                runs.push(vec![order]);
            }
        }
    }
    runs
}

fn largest(orders: &[Order]) -> Grant {
    let grants = || orders.iter().map(|order| order.grant);
    let padding = |order: &Order| order.barrier.as_ref().map_or(0.0, |barrier| barrier.padding);
    let seconds =
        orders.iter().filter_map(|it| Some(it.grant.seconds? + padding(it))).reduce(f64::max);
    Grant { seconds, bytes: grants().filter_map(|grant| grant.bytes).max(), ..orders[0].grant }
}

fn packs(cluster: &Cluster, orders: Vec<Order>) -> impl Iterator<Item = Batch> {
    let (one, limits) = (largest(&orders), cluster.limits);
    let by_memory =
        one.bytes.map_or(u64::MAX, |bytes| limits.bytes.unwrap_or(u64::MAX) / bytes.max(1));
    let lanes = u64::from((limits.cores.unwrap_or(1) / one.cores.max(1)).min(MOST_LANES))
        .min(by_memory)
        .max(1) as u32;
    let most = limits.seconds.unwrap_or(f64::INFINITY);
    let padded = |order: &Order| 2.0 * order.expected.unwrap_or(0.0) + 0.1;
    let room = (most - one.seconds.unwrap_or(0.0)).clamp(1.0, PACK_SECONDS) * f64::from(lanes);
    split(orders, MOST_IN_BATCH, |order| padded(order) / room).into_iter().map(move |orders| {
        let lanes = lanes.min(orders.len() as u32);
        // A list schedule is no longer than the mean load of a lane plus the longest task.
        let seconds =
            orders.iter().map(padded).sum::<f64>() / f64::from(lanes) + one.seconds.unwrap_or(60.0);
        let bytes = one.bytes.map(|bytes| bytes * u64::from(lanes));
        let grant =
            Grant { nodes: 1, cores: one.cores * lanes, seconds: Some(seconds.min(most)), bytes };
        Batch { shape: Shape::Pack { lanes }, grant, ..Batch::of(&cluster.place, orders) }
    })
}

impl Batch {
    /// A job for each of these orders, of which there is at least one.
    pub(crate) fn of(place: &Place, orders: Vec<Order>) -> Self {
        let shape = if orders.len() > 1 { Shape::Array } else { Shape::Single };
        Self { place: place.clone(), shape, grant: largest(&orders), orders }
    }

    /// The first attempt, after which the batch's files are named.
    pub(crate) fn id(&self) -> AttemptId {
        self.orders[0].id
    }

    /// A name that no other job has, by which it is found if its number is lost.
    pub(crate) fn name(&self, run: &str) -> String {
        let kind = self.orders[0].kind.chars().take(24);
        let kind: String = kind.map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        format!("{kind}.ecost-{run}-{}", self.id())
    }

    /// How many jobs it is to a queue's limits, which count each element of an array.
    pub(crate) fn job_count(&self) -> usize {
        if self.shape == Shape::Array { self.orders.len() } else { 1 }
    }

    /// The batch of its first `most` jobs.
    pub(crate) fn first_jobs(&self, most: usize) -> Self {
        if self.shape != Shape::Array {
            return self.clone();
        }
        Self::of(&self.place, self.orders[..most.min(self.orders.len())].to_vec())
    }

    /// Each attempt with its job, once the batch has a number.
    pub(crate) fn jobs(&self, number: &str) -> Vec<(AttemptId, JobRef)> {
        let job = |index| JobRef {
            number: number.to_owned(),
            element: (self.shape == Shape::Array).then_some(index),
        };
        self.orders.iter().enumerate().map(|(index, order)| (order.id, job(index))).collect()
    }

    /// What the batch waits for, from the jobs of the parents that are still in the queue.
    pub(crate) fn dependency(
        &self,
        job_of: impl Fn(AttemptId) -> Option<JobRef>,
    ) -> Option<Dependency> {
        let parents = |order: &Order| order.after.iter().filter_map(|id| job_of(*id)).collect();
        let each: Vec<BTreeSet<JobRef>> = self.orders.iter().map(parents).collect();
        let numbers: BTreeSet<&str> =
            each.iter().flatten().map(|job| job.number.as_str()).collect();
        let in_step = |(index, jobs): (usize, &BTreeSet<JobRef>)| {
            jobs.len() == numbers.len() && jobs.iter().all(|job| job.element == Some(index))
        };
        let alike = each.iter().all(|jobs| *jobs == each[0]);
        let whole = numbers.iter().map(|number| (*number).to_owned()).collect();
        Some(match () {
            () if numbers.is_empty() => return None,
            () if alike && each[0].len() <= 50 => {
                Dependency::Success(each[0].iter().map(JobRef::to_string).collect())
            }
            () if self.shape == Shape::Array && each.iter().enumerate().all(in_step) => {
                Dependency::SameElement(whole)
            }
            // One failure must not stop the orders that do not depend on it; the records decide.
            () => Dependency::End(whole),
        })
    }

    /// The job's script, which holds its orders.
    pub(crate) fn script(&self, cluster: &Cluster, dependency: Option<&Dependency>) -> String {
        let mut script = "#!/bin/sh\n".to_owned();
        for directive in cluster.system().directives(cluster, self, dependency) {
            let _ = writeln!(script, "{directive}");
        }
        for order in &self.orders {
            let _ = writeln!(script, "# {:?}: {:?}", order.task, order.command);
        }
        let role = String::from_utf8_lossy(&json_line(&Role::Job(self.clone()))).into_owned();
        let program = quote(&cluster.program.to_string_lossy());
        script
            + "# The supervisor checks the parents' records, then runs and measures each command.\n"
            + &format!("exec {program} supervise <<'ORDERS'\n{role}ORDERS\n")
    }

    /// Reads back what [`Batch::script`] wrote.
    pub(crate) fn from_script(script: &str) -> Option<Self> {
        match serde_json::from_str(script.lines().rev().nth(1)?) {
            Ok(Role::Job(batch)) if !batch.orders.is_empty() => Some(batch),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::batch::{limits::Limits, slurm};

    fn cluster() -> Cluster {
        let limits = Limits {
            seconds: Some(300.0),
            cores: Some(8),
            bytes: Some(4 << 30),
            nodes: Some(1),
            ..Limits::default()
        };
        Cluster { limits, ..Cluster::default() }
    }

    fn order(number: u32, kind: &str, seconds: f64, after: &[u32]) -> Order {
        let grant =
            Grant { nodes: 1, cores: 1, seconds: Some(seconds + 60.0), bytes: Some(1 << 30) };
        let after = after.iter().map(|number| AttemptId(1, *number)).collect();
        Order {
            id: AttemptId(1, number),
            kind: kind.into(),
            expected: Some(seconds),
            grant,
            after,
            ..Order::default()
        }
    }

    #[test]
    fn sweeps_become_arrays_that_follow_each_other_element_by_element() {
        let first = (0..3).map(|n| order(n, "a", 100.0, &[]));
        let second = (0..3).map(|n| order(3 + n, "b", 100.0, &[n]));
        let batches =
            group(&cluster(), first.chain(second).chain([order(6, "c", 1.0, &[3, 5])]).collect());
        assert_eq!(
            batches.iter().map(|batch| batch.shape).collect::<Vec<_>>(),
            [Shape::Array, Shape::Array, Shape::Single]
        );
        let jobs: HashMap<_, _> =
            batches[0].jobs("70").into_iter().chain(batches[1].jobs("80")).collect();
        let needs: Vec<_> = batches
            .iter()
            .map(|batch| {
                batch.dependency(|id| jobs.get(&id).cloned()).as_ref().map(slurm::dependency_flag)
            })
            .collect();
        assert_eq!(needs, [None, Some("aftercorr:70".into()), Some("afterok:80_0:80_2".into())]);
    }

    #[test]
    fn each_member_of_a_gang_has_a_job_of_its_own_with_time_for_the_barrier() {
        let barrier = crate::attempt::Barrier {
            name: "g".into(),
            round: AttemptId(1, 0),
            patience: 90.0,
            padding: 90.0,
        };
        let member =
            |n| Order { barrier: Some(Box::new(barrier.clone())), ..order(n, "a", 1.0, &[]) };
        let batches = group(&cluster(), (0..6).map(member).collect());
        let jobs = Vec::from_iter(batches.iter().map(|batch| (batch.shape, batch.grant.seconds)));
        assert_eq!(jobs, [(Shape::Single, Some(151.0)); 6]);
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn every_order_is_in_one_batch_after_its_parents_and_within_the_limits(
            tasks in prop::collection::vec((0.0..200.0f64, 0..3u32, any::<u32>(), ".*"), 1..120)
        ) {
            let orders: Vec<Order> = (0..).zip(&tasks).map(|(n, (seconds, kind, parent, text))| {
                let after = if n > 0 && parent % 4 == 0 { vec![parent % n] } else { vec![] };
                Order { task: format!("{text}\nORDERS\n#SBATCH"), ..order(n, &kind.to_string(), seconds / f64::from(1 + 9 * kind), &after) }
            }).collect();
            let mut seen = BTreeSet::new();
            for batch in group(&cluster(), orders) {
                prop_assert!(batch.orders.iter().flat_map(|order| &order.after).all(|id| seen.contains(id)));
                prop_assert!(batch.orders.iter().all(|order| seen.insert(order.id) && order.grant.seconds <= batch.grant.seconds));
                prop_assert!(batch.grant.seconds <= Some(300.0) && batch.grant.bytes <= Some(4 << 30) && batch.grant.cores <= 8);
                let script = batch.script(&cluster(), None);
                prop_assert_eq!(script.lines().filter(|line| !line.starts_with('#')).count(), 3);
                prop_assert_eq!(Batch::from_script(&script).unwrap().orders, batch.orders);
            }
            prop_assert_eq!(seen.len(), tasks.len());
        }
    }
}
