//! Samples how much of its core a running program loses to its SMT sibling.
//!
//! The keeper steps onto the program's core for some 50 µs and counts the instructions that start
//! in a cycle. Unlike a rate, that does not move with the clock, which wide vectors lower.

use std::time::Duration;

use ecost_os::process;
use ecost_os::tree::Tree;

use crate::affinity::{Pinned, issue_width};

/// The share of its width from which a core counts as undisturbed. Widths are rounded.
const UNDISTURBED: f64 = 0.82;

/// The samples of one run.
pub(super) struct SmtSampler {
    /// The instructions that an undisturbed core starts in a cycle.
    width: f64,
    /// The process and the thread that were last seen running.
    runner: Option<(i32, i32)>,
    /// The time and the speed of the last sample.
    last: (Duration, f64),
    /// The time up to the last sample, at full speed.
    worth: Duration,
}

/// The core on which a thread runs, or waits to.
fn running_on((pid, thread): (i32, i32)) -> Option<usize> {
    let stat = process::thread_stat(pid, thread).filter(|stat| stat.state == 'R')?;
    stat.processor?.try_into().ok()
}

impl SmtSampler {
    /// Takes the first sample, on the core that the caller is on.
    pub(super) fn start(width: f64) -> Self {
        let mut smt = Self { width, runner: None, last: <_>::default(), worth: Duration::ZERO };
        smt.last.1 = smt.speed(issue_width());
        smt
    }

    /// When the next sample is due. Spells last from some 20 ms.
    pub(super) fn due(&self) -> Duration {
        self.last.0 + (self.last.0 / 40).clamp(Duration::from_millis(5), Duration::from_millis(50))
    }

    /// Samples the core of a running thread. A program that waits loses nothing.
    pub(super) fn sample(&mut self, now: Duration, program: i32, tree: &mut Tree) {
        let runner = self.runner.get_or_insert((program, program));
        let core = running_on(*runner).or_else(|| {
            let threads = |pid| process::threads(pid).map(move |thread| (pid, thread));
            tree.descendants().into_iter().flat_map(threads).find_map(|thread| {
                *runner = thread;
                running_on(thread)
            })
        });
        self.visit(now, core);
    }

    /// How many times slower the core was in all, with a last sample where the program ended.
    pub(super) fn slowdown(mut self, end: Duration, core: Option<usize>) -> f64 {
        self.visit(end, core);
        end.div_duration_f64(self.worth).max(1.0)
    }

    /// The core on which a process ran last. It can be read until the process is reaped.
    pub(super) fn core_of(pid: i32) -> Option<usize> {
        process::stat(pid)?.processor?.try_into().ok()
    }

    fn visit(&mut self, now: Duration, core: Option<usize>) {
        let pinned = core.and_then(Pinned::to);
        self.record(now, pinned.map_or(self.width, |_pinned| issue_width()));
    }

    fn speed(&self, width: f64) -> f64 {
        // Below a third, the sample itself was interrupted.
        if width < UNDISTURBED * self.width { (width / self.width).max(1.0 / 3.0) } else { 1.0 }
    }

    fn record(&mut self, now: Duration, width: f64) {
        let (before, speed) = (self.last, self.speed(width));
        self.worth += now.saturating_sub(before.0).mul_f64((before.1 + speed) / 2.0);
        self.last = (now, speed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sample_stands_for_the_time_around_it() {
        let ms = Duration::from_millis;
        let mut run = SmtSampler { last: (ms(0), 1.0), ..SmtSampler::start(6.0) };
        for (now, width) in [(10, 5.5), (20, 3.0), (60, 3.0), (70, 6.0)] {
            run.record(ms(now), width);
        }
        assert!((run.slowdown(ms(100), None) - 100.0 / 75.0).abs() < 1e-6);
    }

    #[test]
    fn a_thread_under_a_sleeping_shell_is_found() {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", "timeout 0.5 sh -c 'while :; do :; done'; :"]);
        let (mut child, mut run) = (shell.spawn().unwrap(), SmtSampler::start(1000.0));
        let mut lowest = 1.0f64;
        while child.try_wait().unwrap().is_none() {
            run.sample(run.due(), child.id() as i32, &mut Tree::default());
            lowest = lowest.min(run.last.1);
            std::thread::sleep(Duration::from_millis(50));
        }
        assert_eq!(lowest, 1.0 / 3.0);
    }
}
