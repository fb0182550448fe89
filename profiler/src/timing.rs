//! Timing short pieces of work on a machine that others use too.

use std::time::Instant;

/// The seconds of `tries` runs of `work`, ascending.
fn timings(tries: usize, mut work: impl FnMut()) -> Vec<f64> {
    let once = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64().max(1e-9)
    };
    let mut seconds: Vec<f64> = (0..tries).map(once).collect();
    seconds.sort_by(f64::total_cmp);
    seconds
}

/// The seconds that `work` takes when nothing disturbs it.
pub(crate) fn undisturbed(work: impl FnMut()) -> f64 {
    timings(7, work)[0]
}

/// The seconds for one step of some work, in its fastest run and in its middle one.
#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub(crate) least: f64,
    pub(crate) usual: f64,
}

impl Cost {
    /// From `tries` runs of `work`, which has so many `steps`.
    pub(crate) fn of(tries: usize, steps: usize, work: impl FnMut()) -> Self {
        let seconds = timings(tries, work);
        Self { least: seconds[0] / steps as f64, usual: seconds[tries / 2] / steps as f64 }
    }
}
