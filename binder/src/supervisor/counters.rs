//! What an attempt waits for, and what else goes on on its host: the counters of its signature.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use ecost_os::cgroup::Cgroup;
use ecost_os::load::{self, SchedStat};
use ecost_os::process::{self, Stat};
use ecost_record::Counters;

/// Between the samples that are recorded, a census rests this many times as long as it took.
const REST: u32 = 200;

pub(super) struct Counting {
    counters: Counters,
    /// Each thread's wait in the run queue when it was last seen.
    queued: HashMap<i32, Duration>,
    /// When the threads were last read, in the attempt's seconds, and when they may be again.
    census: (f64, Instant),
    group: Option<Cgroup>,
    host: Host,
}

/// A reading of the host's own counters.
struct Host {
    seconds: f64,
    idle_ticks: u64,
    all_ticks: u64,
    memory_pressure: Duration,
}

impl Host {
    fn read(seconds: f64, group: Option<&Cgroup>) -> Self {
        let (idle_ticks, all_ticks) = load::idle_and_all_ticks();
        let pressure = group.and_then(Cgroup::memory_pressure).or_else(load::memory_pressure);
        Self { seconds, idle_ticks, all_ticks, memory_pressure: pressure.unwrap_or_default() }
    }
}

impl Counting {
    pub(super) fn start(seconds: f64) -> Self {
        let group = Cgroup::own();
        Self {
            counters: Counters::default(),
            queued: HashMap::new(),
            census: (0.0, Instant::now()),
            host: Host::read(seconds, group.as_ref()),
            group,
        }
    }

    /// Reads the threads of `processes`, unless that was dear and done lately.
    pub(super) fn glance(&mut self, processes: &[Stat], seconds: f64) {
        if Instant::now() >= self.census.1 {
            self.take_census(processes, seconds);
        }
    }

    fn take_census(&mut self, processes: &[Stat], seconds: f64) {
        let (started, before) = (Instant::now(), std::mem::take(&mut self.queued));
        let (mut running, mut blocked) = (0.0, 0.0f64);
        for stat in processes {
            for (thread, state) in process::thread_states(stat) {
                running += f64::from(state == 'R');
                blocked += f64::from(state == 'D');
                let Some(times) = SchedStat::of_thread(stat.pid, thread) else { continue };
                let earlier = before.get(&thread).copied().unwrap_or_default();
                self.counters.queued_seconds += times.queued.saturating_sub(earlier).as_secs_f64();
                self.queued.insert(thread, times.queued);
            }
        }
        let share = blocked / (running + blocked).max(1.0);
        self.counters.blocked_seconds += share * (seconds - self.census.0);
        self.census = (seconds, started + REST * started.elapsed());
    }

    /// The counters at the attempt's `seconds`, when its living `processes` have `transferred` so
    /// many bytes.
    pub(super) fn read(&mut self, processes: &[Stat], transferred: u64, seconds: f64) -> Counters {
        if seconds > self.census.0 {
            self.take_census(processes, seconds);
        }
        let before = std::mem::replace(&mut self.host, Host::read(seconds, self.group.as_ref()));
        let (host, counters) = (&self.host, &mut self.counters);
        let all = host.all_ticks.saturating_sub(before.all_ticks);
        let busy = all.saturating_sub(host.idle_ticks.saturating_sub(before.idle_ticks));
        counters.host_busy_seconds += (seconds - before.seconds) * busy as f64 / all.max(1) as f64;
        counters.memory_pressure_seconds +=
            host.memory_pressure.saturating_sub(before.memory_pressure).as_secs_f64();
        counters.transferred_bytes =
            counters.transferred_bytes.max(transferred + process::transferred_by_collected());
        *counters
    }
}
