//! The functions and source lines that take the time.

use std::collections::BTreeMap;

use ecost_model::Place;
use serde::Serialize;

use crate::Breakdown;

/// The time of one function or line.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Hotspot {
    /// Where it stands.
    pub place: Place,
    /// The sum of the two parts.
    pub seconds: f64,
    /// Compute and branches. A loop's time stands at its busiest line.
    pub compute_seconds: f64,
    /// Time lost to memory.
    pub memory_seconds: f64,
}

/// The functions, slowest first. Code without symbols is pooled by module.
pub fn by_function(breakdown: &Breakdown) -> Vec<Hotspot> {
    ranked(breakdown, |Place { module, function, .. }| Place {
        module,
        function,
        ..Place::default()
    })
}

/// The source lines, slowest first. Without debug information, instructions stand for lines.
pub fn by_line(breakdown: &Breakdown) -> Vec<Hotspot> {
    ranked(breakdown, |place| Place {
        offset: place.offset.filter(|_| place.line.is_none()),
        ..place
    })
}

fn ranked(breakdown: &Breakdown, key: impl Fn(Place) -> Place) -> Vec<Hotspot> {
    let mut sums = BTreeMap::<Place, (f64, f64)>::new();
    for code in &breakdown.loops {
        sums.entry(key(code.place.clone())).or_default().0 += code.compute_seconds;
    }
    for reference in &breakdown.references {
        sums.entry(key(reference.place.clone())).or_default().1 += reference.memory_seconds;
    }
    let hotspot = |(place, (compute_seconds, memory_seconds))| Hotspot {
        place,
        seconds: compute_seconds + memory_seconds,
        compute_seconds,
        memory_seconds,
    };
    let mut all: Vec<Hotspot> = sums.into_iter().map(hotspot).collect();
    all.retain(|hotspot| hotspot.seconds > 0.0);
    all.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    all
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::{at, machine, traced};
    use super::*;
    use crate::breakdown;

    #[test]
    fn the_function_that_grows_faster_takes_over() {
        let top = |n| {
            let parts = breakdown(&traced(), &at(n), &machine()).unwrap();
            by_function(&parts)[0].place.function.clone().unwrap()
        };
        assert_eq!((top(100.0).as_str(), top(10_000.0).as_str()), ("setup", "sweep"));
    }

    #[test]
    fn lines_and_functions_share_out_the_same_time() {
        let parts = breakdown(&traced(), &at(5000.0), &machine()).unwrap();
        let sum = |all: Vec<Hotspot>| all.iter().map(|hotspot| hotspot.seconds).sum::<f64>();
        assert_eq!((by_line(&parts).len(), by_function(&parts).len()), (3, 2));
        assert!((sum(by_line(&parts)) / sum(by_function(&parts)) - 1.0).abs() < 1e-12);
    }
}
