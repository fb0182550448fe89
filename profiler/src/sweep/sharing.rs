//! How a program's time follows the slowdown of a shared core.

use std::time::Duration;

use ecost_profile::Sharing;
use ecost_units::significant;

/// The power of the slowdown by which programs' times grow, and its deviation. It is near 0 for one
/// that waits for divisions or memory, and above 1 for one that also needs all of the first caches.
const USUAL_SENSITIVITY: (f64, f64) = (0.85, 0.3);

/// Sums over the runs at one size, of the logarithms of slowdown (x) and time (y).
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Slowdowns {
    runs: f64,
    x: f64,
    y: f64,
    xx: f64,
    xy: f64,
    least: Option<f64>,
}

impl Slowdowns {
    pub(super) fn add(&mut self, slowdown: f64, wall: Duration) {
        let (x, y) = (slowdown.ln(), wall.as_secs_f64().max(1e-9).ln());
        self.runs += 1.0;
        self.x += x;
        self.y += y;
        self.xx += x * x;
        self.xy += x * y;
        self.least = Some(self.least.map_or(slowdown, |least| least.min(slowdown)));
    }

    pub(super) fn summary(&self, sensitivity: f64) -> Option<Sharing> {
        let [least, mean, sensitivity] =
            [self.least?, (self.x / self.runs).exp(), sensitivity].map(|v| significant(v, 3));
        Some(Sharing { least, mean, sensitivity })
    }

    /// How far a run's time lies from its line. A short one is mostly start-up, and is barely seen.
    fn noise(&self) -> f64 {
        0.08 + 0.004 / (self.y / self.runs).exp()
    }
}

/// The slope of time against slowdown within each size, held near the usual one.
pub(super) fn sensitivity<'a>(sizes: impl Iterator<Item = &'a Slowdowns>) -> f64 {
    let (usual, deviation) = USUAL_SENSITIVITY;
    let (mut moment, mut weight) = (usual / deviation.powi(2), deviation.powi(-2));
    for size in sizes.filter(|size| size.runs > 1.0) {
        moment += (size.xy - size.x * size.y / size.runs) / size.noise().powi(2);
        weight += (size.xx - size.x * size.x / size.runs) / size.noise().powi(2);
    }
    (moment / weight).clamp(0.0, 1.5)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn size(seconds: f64, power: f64, slowdowns: &[f64]) -> Slowdowns {
        let mut size = Slowdowns::default();
        for slowdown in slowdowns {
            size.add(*slowdown, Duration::from_secs_f64(seconds * slowdown.powf(power)));
        }
        size
    }

    #[test]
    fn runs_that_were_all_disturbed_alike_leave_the_usual_sensitivity() {
        let sizes = [size(0.1, 0.2, &[1.8, 1.8]), size(1.0, 0.2, &[1.2])];
        let sharing = sizes[0].summary(sensitivity(sizes.iter()));
        assert_eq!(sharing, Some(Sharing { least: 1.8, mean: 1.8, sensitivity: 0.85 }));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(50))]

        #[test]
        fn varied_runs_show_the_sensitivity(power in 0.0..1.4f64, seconds in 0.1..9.0f64) {
            let varied = [1.0, 1.9, 1.1, 1.0, 2.0, 1.5, 1.0, 1.8];
            let sizes = [size(seconds, power, &varied), size(4.0 * seconds, power, &varied)];
            prop_assert!((sensitivity(sizes.iter()) - power).abs() < 0.1);
        }
    }
}
