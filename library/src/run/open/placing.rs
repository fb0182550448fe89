//! One round of placing: the load of the moment, and which waiting tasks are sent where.
//!
//! Every task is booked where it should end first, but sent only when it has to be, so that it is
//! placed and sized with all that is known by then.

use std::collections::HashMap;

use ecost_binder::broker::{Capacity, Retry, Turn};
use ecost_binder::{Assignment, Extras, Forecast};
use ecost_scheduler::Costs;
use ecost_scheduler::online::{Agenda, Bid};
use ecost_units::{Bytes, Error, Interval, Result, Seconds};

use super::needs::{Needs, Stated};
use super::pools::Pool;

/// The seconds that a task is taken to need until one of its program has run for longer.
const ASSUMED_SECONDS: f64 = 1.0;
/// The seconds in a queue of which nothing is known.
const ASSUMED_WAIT: f64 = 5.0;
/// A queue is given the work of so many seconds at once, when it has less than half of that left.
const HORIZON: f64 = 600.0;
/// So many tasks may wait in queues for each of their program that has finished.
const SENT_FOR_EACH_FINISHED: usize = 8;
/// How many tasks a round sends. The controller hears no request until it has started them all.
const MOST_SENT: usize = 1000;
/// The seconds that a queue gets to start a job before its task may be taken back.
const PATIENCE: f64 = 10.0;
/// How far the pace seen at a site may change its speed. The rest is the predictions' own error.
const MOST_SLOWDOWN: f64 = 4.0;

/// A task as placing sees it.
#[derive(Clone, Copy)]
pub(super) struct Load {
    pub program: usize,
    /// How many tasks of its program have finished.
    pub precedents: usize,
    pub stated: Stated,
    pub needs: Needs,
    pub input_bytes: u64,
}

impl Load {
    fn cores(&self) -> u32 {
        self.stated.cores.unwrap_or(1)
    }

    /// The memory that it is thought to need, if anything is known.
    fn bytes(&self) -> Option<f64> {
        self.stated.memory.map(|memory| memory.0 as f64).or(self.needs.bytes)
    }

    fn request_bytes(&self) -> f64 {
        self.stated.memory.map_or(self.needs.request_bytes, |memory| memory.0 as f64)
    }

    fn request_seconds(&self, pool: &Pool<'_>) -> f64 {
        self.stated.time.map_or(self.needs.request_seconds / pool.speed(), |time| time.0)
    }
}

/// What a queue has shown, and whether it may be given more now.
#[derive(Clone, Copy, Default)]
pub(super) struct Gate {
    pub is_open: bool,
    /// The wait of its last job.
    pub last_wait: Option<f64>,
}

pub(super) struct Round<'a> {
    pools: &'a [Pool<'a>],
    /// By site.
    capacities: &'a [Capacity],
    costs: &'a dyn Costs,
    agenda: Agenda,
    /// By pool: the least wait, and whether it takes tasks in this round.
    waits: Vec<f64>,
    is_open: Vec<bool>,
    /// By program: how long its oldest running task has run, and how many of its tasks are queued.
    longest: HashMap<usize, f64>,
    queued: HashMap<usize, usize>,
    sent: usize,
}

impl<'a> Round<'a> {
    /// `placed` has the pool of each task that is under way.
    pub(super) fn new(
        pools: &'a [Pool<'a>],
        gates: &[Gate],
        capacities: &'a [Capacity],
        costs: &'a dyn Costs,
        placed: &[(Load, usize, Turn)],
    ) -> Self {
        let usual = |(pool, gate): (&Pool<'_>, &Gate)| {
            let stated = pool.resource.wait.map(|wait| wait.0);
            let logged = || costs.wait(pool.resource, 1, 1, 60.0);
            let seen = pool.is_queue.then(|| logged().or(stated).or(gate.last_wait));
            seen.map_or(stated.unwrap_or(0.0), |wait| wait.unwrap_or(ASSUMED_WAIT))
        };
        let mut round = Self {
            agenda: Agenda::new(pools.iter().map(|pool| pool.cores(&capacities[pool.site]))),
            waits: pools.iter().zip(gates).map(usual).collect(),
            is_open: Vec::new(),
            longest: HashMap::new(),
            queued: HashMap::new(),
            sent: 0,
            pools,
            capacities,
            costs,
        };
        for (load, pool, turn) in placed {
            *round.queued.entry(load.program).or_default() += usize::from(pools[*pool].is_queue);
            let (most, seconds) = match *turn {
                Turn::Running(spent) => {
                    (round.longest.entry(load.program).or_default(), spent * pools[*pool].speed())
                }
                Turn::Queued(waited) => (&mut round.waits[*pool], waited),
                Turn::Unsent | Turn::Behind(_) => continue,
            };
            *most = most.max(seconds);
        }
        let is_running = |(.., turn): &&(Load, usize, Turn)| matches!(turn, Turn::Running(_));
        let (running, others): (Vec<&_>, Vec<&_>) = placed.iter().partition(is_running);
        for (load, pool, turn) in running.into_iter().chain(others) {
            let bid = round.bid(load, *pool);
            round.agenda.book(&match *turn {
                // A task that is overdue is guessed to need a quarter as long again.
                Turn::Running(spent) => {
                    Bid { wait: 0.0, seconds: (bid.seconds - spent).max(spent / 4.0), ..bid }
                }
                Turn::Behind(_) => Bid { wait: 0.0, ..bid },
                Turn::Unsent | Turn::Queued(_) => bid,
            });
        }
        let is_open = |index: usize| {
            let is_low = round.agenda.free_from(index) <= round.waits[index] + HORIZON / 2.0;
            !pools[index].is_queue || gates[index].is_open && is_low
        };
        round.is_open = (0..pools.len()).map(is_open).collect();
        round
    }

    fn capacity(&self, pool: usize) -> &Capacity {
        &self.capacities[self.pools[pool].site]
    }

    fn up(&self) -> impl Iterator<Item = usize> {
        (0..self.pools.len()).filter(|pool| self.capacity(*pool).lost.is_none())
    }

    fn bid(&self, load: &Load, index: usize) -> Bid {
        let (pool, capacity) = (&self.pools[index], self.capacity(index));
        let assumed = || match load.stated.time {
            Some(time) => time.0,
            None => ASSUMED_SECONDS.max(2.0 * self.longest.get(&load.program).unwrap_or(&0.0)),
        };
        let slowdown = capacity.slowdown.clamp(MOST_SLOWDOWN.recip(), MOST_SLOWDOWN);
        let seconds = load.needs.seconds.unwrap_or_else(assumed) / pool.speed() * slowdown;
        let (bytes, wait) = match pool.is_queue {
            true => {
                let limit = load.request_seconds(pool).min(capacity.seconds);
                (Some(load.request_bytes()), self.costs.wait(pool.resource, 1, load.cores(), limit))
            }
            false => (load.bytes(), None),
        };
        Bid {
            pool: index,
            cores: pool.share(capacity, load.cores(), bytes.unwrap_or(0.0), load.stated.gpus),
            wait: self.waits[index].max(wait.unwrap_or(0.0)),
            seconds: seconds + pool.transfer(load.input_bytes),
        }
    }

    /// Which of the things that a task states a pool lacks.
    fn lack(&self, load: &Load, index: usize) -> Option<String> {
        let (pool, capacity, stated) = (&self.pools[index], self.capacity(index), load.stated);
        let (cores, gpus) =
            (pool.node_cores(capacity).unwrap_or(u32::MAX), pool.node_gpus(capacity));
        Some(match () {
            () if load.cores() > cores => format!("has {cores} cores on a node"),
            () if stated.gpus > gpus => format!("has {gpus} GPUs on a node"),
            () if stated.memory.is_some_and(|memory| memory.0 > capacity.bytes) => {
                format!("has {} of memory", Bytes(capacity.bytes))
            }
            () if stated.time.is_some_and(|time| time.0 > capacity.seconds) => {
                format!("allows {}", Seconds(capacity.seconds))
            }
            () => return None,
        })
    }

    /// The pools that a task may go to. A prediction rules one out only in favour of a larger one.
    fn suitable(&self, load: &Load, retry: &Retry) -> Vec<usize> {
        let mut pools: Vec<_> = self.up().filter(|pool| self.lack(load, *pool).is_none()).collect();
        let mut narrow = |cover: &dyn Fn(usize) -> f64| {
            let best = pools.iter().map(|pool| cover(*pool)).fold(0.0, f64::max).min(1.0);
            pools.retain(|pool| cover(*pool) >= best);
        };
        let bytes = load.bytes().unwrap_or(0.0).max(retry.bytes.unwrap_or(0) as f64);
        narrow(&|pool| self.capacity(pool).bytes as f64 / bytes.max(1.0));
        narrow(&|pool| {
            let seconds = load.needs.seconds.unwrap_or(0.0) / self.pools[pool].speed();
            self.capacity(pool).seconds / seconds.max(retry.seconds.unwrap_or(0.0)).max(1e-9)
        });
        narrow(&|pool| if retry.avoided.contains(&self.pools[pool].site) { 0.0 } else { 1.0 });
        pools
    }

    fn refusal(&self, load: &Load) -> Error {
        let lacks = self.up().filter_map(|pool| {
            Some(format!("`{}` {}", self.pools[pool].resource.name, self.lack(load, pool)?))
        });
        let mut lacks: Vec<_> = lacks.collect();
        lacks.dedup();
        match self.capacities.iter().find_map(|capacity| capacity.lost.clone()) {
            Some(error) if lacks.is_empty() => error.context("no resource is left"),
            _ => Error::new(
                format!("no resource has what it asks for: {}", lacks.join(", ")),
                "ask for less, or add a resource",
            ),
        }
    }

    /// Books a task where it should end first. Gives the pool, and whether it is to be sent now.
    pub(super) fn place(&mut self, load: &Load, retry: &Retry) -> Result<(usize, bool)> {
        let bids = self.suitable(load, retry).into_iter().map(|pool| self.bid(load, pool));
        let bid = self.agenda.soonest(bids).ok_or_else(|| self.refusal(load))?;
        let delay = self.agenda.book(&bid) - bid.wait;
        let (is_queue, queued) =
            (self.pools[bid.pool].is_queue, self.queued.entry(load.program).or_default());
        let is_known = *queued < SENT_FOR_EACH_FINISHED * load.precedents;
        let is_due = delay <= 0.0 || is_queue && is_known && delay <= HORIZON;
        let is_sent = is_due && self.is_open[bid.pool] && self.sent < MOST_SENT;
        self.sent += usize::from(is_sent);
        *queued += usize::from(is_sent && is_queue);
        Ok((bid.pool, is_sent))
    }

    /// Whether there are pools, and none would take a further task in this round.
    pub(super) fn is_full(&self) -> bool {
        let is_full = |pool: usize| {
            let horizon = if self.pools[pool].is_queue { HORIZON } else { 0.0 };
            !self.is_open[pool] || self.agenda.free_from(pool) > self.waits[pool] + horizon
        };
        self.sent == MOST_SENT || self.up().next().is_some() && self.up().all(is_full)
    }

    /// Whether a task should leave a queue, and if so books it elsewhere. Nobody knows how much
    /// longer it will wait, so it leaves once it could have ended elsewhere in the time that it has.
    pub(super) fn takes_back(
        &mut self,
        load: &Load,
        retry: &Retry,
        from: usize,
        waited: f64,
    ) -> bool {
        if waited <= PATIENCE {
            return false;
        }
        let is_new =
            |pool: &usize| *pool != from && !retry.avoided.contains(&self.pools[*pool].site);
        let bids = self.suitable(load, retry).into_iter().filter(is_new).map(|p| self.bid(load, p));
        let better =
            self.agenda.soonest(bids).filter(|bid| self.agenda.end(bid) + PATIENCE < waited);
        better.map(|bid| self.agenda.book(&bid)).is_some()
    }

    /// A task's place in a pool, but for its index, its command and what the history files it under.
    pub(super) fn assignment(&self, load: &Load, index: usize) -> Assignment {
        let (pool, capacity) = (&self.pools[index], self.capacity(index));
        let (bid, high) = (self.bid(load, index), load.needs.request_seconds / pool.speed());
        // Only trying shows that it does not fit.
        let estimate = load.needs.seconds.map(|s| (s / pool.speed()).min(capacity.seconds));
        let forecast = Forecast {
            seconds: estimate.map(|estimate| Interval {
                estimate,
                low: estimate.powi(2) / high,
                high,
            }),
            peak_bytes: load.needs.bytes,
            least_bytes: load.bytes().map(|bytes| (bytes as u64).min(capacity.bytes)),
            request_seconds: Some(load.request_seconds(pool)),
            request_bytes: Some(load.request_bytes() as u64),
            is_erratic: load.needs.is_erratic,
            ..Forecast::default()
        };
        Assignment {
            sites: vec![pool.site],
            cores: load.cores(),
            start: bid.wait,
            end: bid.wait + bid.seconds,
            forecast,
            extras: Extras { gpus: load.stated.gpus, ..Extras::default() },
            ..Assignment::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use ecost_binder::{BatchQueue, Endpoint, Site};
    use ecost_scheduler::PlainSeconds;
    use ecost_workflow::Resources;

    use super::*;

    const HERE: &str = "[[resource]]\nname = 'here'\ncores = 2\nmemory = '4G'\n";
    const QUEUE: &str = "[[resource]]\nname = 'queue'\nbackend = 'slurm'\ncores = 4\n";

    fn load(seconds: Option<f64>, precedents: usize) -> Load {
        let needs = Needs {
            seconds,
            bytes: None,
            request_seconds: 3600.0,
            request_bytes: 1.0,
            is_erratic: false,
        };
        Load { program: 0, precedents, stated: Stated::default(), needs, input_bytes: 0 }
    }

    /// The resources have one node each.
    fn with<T>(text: &str, placed: &[(Load, usize, Turn)], act: impl FnOnce(Round<'_>) -> T) -> T {
        let resources = Resources::parse(text).unwrap();
        let (mut sites, mut capacities) = (Vec::new(), Vec::new());
        for resource in &resources.resources {
            let endpoint =
                Endpoint { queue: BatchQueue::of(resource).unwrap(), ..Endpoint::default() };
            sites.push(Site { endpoint, ..Site::default() });
            let seconds = resource.max_time.map_or(f64::INFINITY, |time| time.0);
            let (bytes, lost) = (resource.memory.map_or(u64::MAX, |memory| memory.0), None);
            let (cores, gpus, nodes) = Default::default();
            capacities.push(Capacity { lost, seconds, bytes, cores, gpus, nodes, slowdown: 1.0 });
        }
        let pools = Pool::all(&resources, &sites);
        let gates = vec![Gate { is_open: true, last_wait: None }; pools.len()];
        act(Round::new(&pools, &gates, &capacities, &PlainSeconds, placed))
    }

    /// How many of so many like tasks each pool is sent.
    fn sent(text: &str, placed: &[(Load, usize, Turn)], load: Load, count: usize) -> Vec<usize> {
        with(text, placed, |mut round| {
            let mut sent = vec![0; round.pools.len()];
            for _ in 0..count {
                let (pool, is_sent) = round.place(&load, &Retry::default()).unwrap();
                sent[pool] += usize::from(is_sent);
            }
            sent
        })
    }

    #[test]
    fn a_queue_is_used_when_the_work_outlasts_its_wait() {
        let text = format!("{HERE}{QUEUE}wait = '1h'");
        assert_eq!(sent(&text, &[], load(Some(10.0), 100), 100), [2, 0]);
        assert_eq!(sent(&text, &[], load(Some(7200.0), 100), 100), [2, 4]);
        // One call that is still running after an hour shows that the others are long too.
        let running = [(load(None, 0), 0, Turn::Running(3600.0))];
        assert_eq!(sent(&text, &[], load(None, 0), 10), [2, 0]);
        assert_eq!(sent(&text, &running, load(None, 0), 10), [1, 4]);
    }

    #[test]
    fn a_queue_gets_more_than_it_can_start_only_as_far_as_the_program_is_known() {
        assert_eq!(sent(QUEUE, &[], load(None, 0), 9999), [4]);
        assert_eq!(sent(QUEUE, &[], load(Some(1.0), 3), 9999), [24]);
        assert_eq!(sent(QUEUE, &[], load(Some(100.0), 999), 9999), [28]);
        let backlog = [(load(Some(400.0), 999), 0, Turn::Behind(0.0)); 4];
        assert_eq!(sent(QUEUE, &backlog, load(Some(1.0), 999), 9999), [0]);
    }

    #[test]
    fn a_flood_of_short_tasks_takes_several_rounds_between_which_it_can_be_cancelled() {
        assert_eq!(sent(QUEUE, &[], load(Some(0.01), 9999), 9999), [MOST_SENT]);
    }

    #[test]
    fn a_faster_host_is_worth_a_small_transfer_and_not_a_large_one() {
        let far = "[[resource]]\nname = 'far'\nbackend = 'ssh'\nhost = 'h'\nspeed = 10\n";
        let text = format!("{HERE}{far}[[link]]\nbetween = ['far', 'here']\nbandwidth = '1 MB/s'");
        let of = |input_bytes| sent(&text, &[], Load { input_bytes, ..load(Some(10.0), 9) }, 1);
        assert_eq!([of(8_000_000), of(10_000_000)], [[0, 1], [1, 0]]);
    }

    #[test]
    fn a_retry_goes_where_there_is_more_or_where_it_has_not_failed() {
        let text = format!("{HERE}{QUEUE}memory = '6G'\nmax_time = '5m'");
        let pool = |retry| with(&text, &[], |mut r| r.place(&load(None, 0), &retry).unwrap().0);
        assert_eq!(pool(Retry::default()), 0);
        assert_eq!(pool(Retry { bytes: Some(8 << 30), ..Retry::default() }), 1);
        assert_eq!(pool(Retry { avoided: vec![0], ..Retry::default() }), 1);
        assert_eq!(pool(Retry { avoided: vec![0], seconds: Some(600.0), bytes: None }), 0);
    }

    #[test]
    fn a_task_leaves_a_queue_once_it_has_waited_as_long_as_it_would_take_elsewhere() {
        let task = load(Some(100.0), 9);
        let taken = |waited| {
            with(&format!("{HERE}{QUEUE}"), &[(task, 1, Turn::Queued(waited)); 4], |mut round| {
                (0..4).filter(|_| round.takes_back(&task, &Retry::default(), 1, waited)).count()
            })
        };
        assert_eq!([100.0, 150.0, 250.0].map(taken), [0, 2, 4]);
    }
}
