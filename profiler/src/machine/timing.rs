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
pub(super) fn undisturbed(work: impl FnMut()) -> f64 {
    timings(7, work)[0]
}

/// The seconds that `work` takes in the middle one of `tries` runs.
pub(super) fn typical(tries: usize, work: impl FnMut()) -> f64 {
    timings(tries, work)[tries / 2]
}
