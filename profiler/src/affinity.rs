//! Finds a core that nobody shares, for a timing to start on.
//!
//! While a core's SMT sibling is busy, code runs up to twice as slowly. A virtual machine cannot
//! see that thread, and each of its cores has such spells, of up to several seconds.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What is known of a core's undisturbed speed, and how long it may still be waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CoreSearch {
    /// The most instructions that a core was seen to start in a second.
    pub(crate) rate: f64,
    pub(crate) patience: Duration,
}

/// The share of the best rate from which a core counts as undisturbed.
const UNDISTURBED: f64 = 0.85;
/// The most cores that are tried.
const MOST_CORES: usize = 4;

impl CoreSearch {
    /// The first of `cores` that is undisturbed, or the fastest when patience runs out. `rate_of`
    /// measures a core, and `pause` waits a moment and tells for how long.
    fn choose(
        &mut self,
        cores: &[usize],
        mut rate_of: impl FnMut(usize) -> f64,
        mut pause: impl FnMut() -> Duration,
    ) -> usize {
        loop {
            let mut fastest = (0.0, cores[0]);
            for &core in cores.iter().take(MOST_CORES) {
                let rate = rate_of(core);
                self.rate = self.rate.max(rate);
                if rate >= UNDISTURBED * self.rate {
                    return core;
                } else if rate > fastest.0 {
                    fastest = (rate, core);
                }
            }
            if self.patience.is_zero() {
                return fastest.1;
            }
            self.patience = self.patience.saturating_sub(pause());
        }
    }
}

#[cfg(target_os = "linux")]
pub(crate) use pinned::{Pinned, issue_rate, issue_width};

#[cfg(target_os = "linux")]
mod pinned {
    use std::os::unix::process::CommandExt;
    use std::process::Command;
    use std::time::{Duration, Instant};

    use rustix::process::{Pid, getpid};
    use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

    use super::CoreSearch;
    use crate::arch;

    /// Holds this thread on one core, until it is dropped.
    pub(crate) struct Pinned {
        allowed: CpuSet,
    }

    impl Pinned {
        /// Moves to an undisturbed core. `None` where cores cannot be chosen.
        pub(crate) fn to_quiet_core(search: &mut CoreSearch) -> Option<Self> {
            let (allowed, here) = (sched_getaffinity(None).ok()?, sched_getcpu());
            let from_here = (here..here + CpuSet::MAX_CPU).map(|core| core % CpuSet::MAX_CPU);
            let cores: Vec<usize> = from_here.filter(|core| allowed.is_set(*core)).collect();
            let rate_of = |core| {
                move_to(core);
                issue_rate()
            };
            let pause = || {
                let start = Instant::now();
                std::thread::sleep(Duration::from_millis(5));
                start.elapsed()
            };
            move_to(search.choose(&cores, rate_of, pause));
            Some(Self { allowed })
        }

        /// Moves to `core`.
        pub(crate) fn to(core: usize) -> Option<Self> {
            let allowed = sched_getaffinity(None).ok().filter(|_| core < CpuSet::MAX_CPU)?;
            move_to(core);
            Some(Self { allowed })
        }

        /// Makes `command` start on this core, free to use all the others.
        pub(crate) fn release_child(&self, command: &mut Command) {
            let (allowed, parent) = (self.allowed, getpid());
            let release = move || {
                // While the parent is still runnable here, `exec` would move the child away.
                std::thread::yield_now();
                set_affinity(Some(parent), &allowed);
                set_affinity(None, &allowed);
                Ok(())
            };
            // SAFETY: system calls on values that the closure owns are safe after `fork`.
            unsafe { command.pre_exec(release) };
        }
    }

    impl Drop for Pinned {
        fn drop(&mut self) {
            set_affinity(None, &self.allowed);
        }
    }

    fn move_to(core: usize) {
        let mut only = CpuSet::new();
        only.set(core);
        set_affinity(None, &only);
    }

    /// `None` is the caller. A refusal leaves a thread where it is, which only forgoes the choice.
    fn set_affinity(thread: Option<Pid>, cores: &CpuSet) {
        let _ = sched_setaffinity(thread, cores);
    }

    /// Instructions per second on this core, for instructions that need no execution unit. It takes
    /// some 0.2 ms: in less, a neighbour that is waiting for memory would go unseen.
    pub(crate) fn issue_rate() -> f64 {
        rate(|| arch::issue(80_000))
    }

    /// The same for each cycle, from a glimpse of 50 µs.
    pub(crate) fn issue_width() -> f64 {
        // An SMT sibling barely slows a chain of multiplications.
        let clock = [(); 3].map(|()| rate(|| arch::multiply(500))).into_iter().fold(0.0, f64::max);
        rate(|| arch::issue(14_000)) / clock
    }

    /// How many things `work` says that it did, in each second.
    fn rate(work: impl FnOnce() -> u64) -> f64 {
        let start = Instant::now();
        work() as f64 / start.elapsed().as_secs_f64().max(1e-9)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The core chosen, and the pauses made, when cores 0 and 1 show `rates` in turn.
    fn chosen(rates: &[f64], pauses: u64) -> (usize, u64) {
        let mut search = CoreSearch { rate: 10.0, patience: Duration::from_millis(pauses) };
        let mut rates = rates.iter();
        let core = search.choose(&[0, 1], |_| *rates.next().unwrap(), || Duration::from_millis(1));
        (core, pauses - search.patience.as_millis() as u64)
    }

    #[test]
    fn an_undisturbed_core_is_awaited_until_patience_runs_out() {
        assert_eq!(chosen(&[9.5], 5), (0, 0));
        assert_eq!(chosen(&[5.0, 9.5], 5), (1, 0));
        assert_eq!(chosen(&[5.0, 6.0, 9.5], 5), (0, 1));
        assert_eq!(chosen(&[5.0, 6.0, 7.0, 6.0], 1), (0, 1));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_child_and_the_thread_afterwards_may_use_every_core() {
        let nproc = || std::process::Command::new("nproc");
        let before = nproc().output().unwrap().stdout;
        let (pinned, mut child) =
            (Pinned::to_quiet_core(&mut CoreSearch::default()).unwrap(), nproc());
        pinned.release_child(&mut child);
        assert_eq!(child.output().unwrap().stdout, before);
        drop(pinned);
        assert_eq!(nproc().output().unwrap().stdout, before);
    }
}
