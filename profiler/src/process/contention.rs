//! How much other work on the machine held a run up.

use std::time::Duration;

use ecost_os::load::{self, SchedStat};

use super::Usage;

/// The clock ticks of all cores together.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CpuTicks {
    idle: u64,
    all: u64,
}

const TICK: Duration = Duration::from_millis(10);

impl CpuTicks {
    pub(super) fn now() -> Self {
        let (idle, all) = load::idle_and_all_ticks();
        Self { idle, all }
    }

    pub(super) fn since(self, before: Self) -> Self {
        let idle = self.idle.saturating_sub(before.idle);
        Self { idle, all: self.all.saturating_sub(before.all) }
    }
}

/// Takes the wait for a core out of the elapsed time, if the program's first thread did all the
/// work. Otherwise nobody can tell which waits mattered, and a full machine is only noted.
///
/// `late` is how long the keeper itself had to wait before it could stop the clock.
pub(super) fn discount(
    usage: &mut Usage,
    schedstat: Option<SchedStat>,
    late: Duration,
    ticks: CpuTicks,
) {
    let cpu = usage.user + usage.system;
    if let Some(schedstat) = schedstat.filter(|schedstat| schedstat.ran >= cpu.mul_f64(0.95)) {
        usage.wall = usage.wall.saturating_sub(schedstat.queued + late).max(cpu).min(usage.wall);
        return;
    }
    let is_full = ticks.all >= 10 && ticks.idle * 10 < ticks.all;
    let others = (ticks.all - ticks.idle.min(ticks.all)) as f64 - cpu.div_duration_f64(TICK);
    let needs_cores = cpu >= usage.wall / 20;
    usage.crowded = is_full && others > 0.6 * ticks.all as f64 && needs_cores;
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    /// A run of a second, on two cores.
    fn discounted(cpu: u64, first_thread: u64, queued: u64, idle: u64) -> (Duration, bool) {
        let mut usage = Usage { wall: ms(1000), user: ms(cpu), ..Usage::default() };
        let schedstat = SchedStat { ran: ms(first_thread), queued: ms(queued) };
        discount(&mut usage, Some(schedstat), ms(10), CpuTicks { idle, all: 200 });
        (usage.wall, usage.crowded)
    }

    #[test]
    fn one_thread_loses_its_wait_for_a_core_but_keeps_its_sleep() {
        assert_eq!(discounted(300, 300, 490, 0), (ms(500), false));
        assert_eq!(discounted(300, 300, 700, 0), (ms(300), false));
    }

    #[test]
    fn several_threads_keep_their_time_and_are_crowded_only_by_others() {
        assert_eq!(discounted(600, 300, 700, 0), (ms(1000), true));
        assert_eq!(discounted(1900, 300, 700, 0), (ms(1000), false));
        assert_eq!(discounted(600, 300, 0, 140), (ms(1000), false));
        assert_eq!(discounted(10, 1, 0, 0), (ms(1000), false));
    }
}
