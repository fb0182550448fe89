//! How far other work on the machine slowed the timed runs.

use ecost_model::Model;

/// How far a usual timed run lay above an undisturbed one, as a logarithm.
pub(crate) fn jitter(model: &Model) -> f64 {
    smt_slowdown(model).unwrap_or_else(|| spread(model))
}

/// What their SMT sibling added to the timed runs, if that was watched.
pub(crate) fn smt_slowdown(model: &Model) -> Option<f64> {
    let (mut sum, mut weights) = (0.0, 0.0);
    for native in model.measured.iter().filter_map(|run| run.native.as_ref()) {
        let Some((wall, sharing)) = native.wall.zip(native.sharing) else { continue };
        let weight = f64::from(wall.runs) * wall.min.0.sqrt();
        sum += weight * sharing.excess(sharing.mean).ln();
        weights += weight;
    }
    (weights > 0.0).then_some(sum / weights)
}

/// How far the middle timed run lies above the fastest, at the typical size.
pub(crate) fn spread(model: &Model) -> f64 {
    /// Beyond this, the runs were waiting for a core, which a batch job will not.
    const MOST: f64 = 0.5;
    let timings = model.measured.iter().filter_map(|run| run.native.as_ref()?.wall);
    let repeated = timings.filter(|wall| wall.runs >= 3 && wall.min.0 > 0.0);
    let mut gaps: Vec<f64> = repeated.map(|wall| (wall.median.0 / wall.min.0).ln()).collect();
    gaps.sort_by(f64::total_cmp);
    gaps.get(gaps.len() / 2).map_or(0.0, |gap| gap.clamp(0.0, MOST))
}
