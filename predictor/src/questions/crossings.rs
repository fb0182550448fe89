//! Working sets against caches: when each outgrows each level, and the miss ratio of any size.

use std::collections::BTreeMap;

use ecost_machine::{Cache, LINE_BYTES};
use ecost_model::{Group, Model, Place};
use ecost_units::{Bytes, Point};
use serde::Serialize;

use super::{Axis, Subject};
use crate::workload::Workload;

/// A working set with a smaller share of all accesses is left out.
const LEAST_SHARE: f64 = 0.001;
/// Working sets this close in size count as one.
const ALIKE: f64 = 1.5;

/// Data that the program comes back to.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WorkingSet {
    /// The reference that comes back to it most often. `None` stands for all the program's data.
    pub place: Option<Place>,
    /// What is touched between two uses, at the size asked about.
    pub bytes: f64,
    /// The share of all accesses that depend on it.
    pub share: f64,
    /// For each level, the first size at which it no longer fits, or `None` if it always does.
    /// One that fits at no size leaves at 0.
    pub leaves: BTreeMap<String, Option<f64>>,
}

/// The working sets that matter and that outgrow L1 at some size, smallest first, and last the
/// whole footprint.
pub fn working_sets(subject: Subject, axis: &Axis) -> Vec<WorkingSet> {
    let Subject { model, at, .. } = subject;
    let Some(footprint) = &model.totals.footprint_lines else { return Vec::new() };
    let accesses: f64 = model.code.references.iter().map(|r| r.count.at(at)).sum();
    let accesses = model.totals.accesses.as_ref().map_or(accesses, |fit| fit.formula.at(at));
    let set = |place: Option<&Place>, share: f64, lines: &dyn Fn(&Point) -> f64| WorkingSet {
        place: place.cloned(),
        bytes: (lines(at) * LINE_BYTES as f64).round(),
        share: share.min(1.0),
        leaves: leaves(subject, axis, lines),
    };
    let mut sets: Vec<WorkingSet> = (clusters(model, at).into_iter())
        .filter(|cluster| cluster.count > LEAST_SHARE * accesses)
        .map(|Cluster { place, group, count, .. }| {
            let lines = |at: &Point| group.distance.at(at).min(footprint.formula.at(at));
            set(Some(place), count / accesses, &lines)
        })
        .filter(|set| set.leaves.values().any(Option::is_some))
        .collect();
    sets.push(set(None, 1.0, &|at| footprint.formula.at(at)));
    sets
}

/// Groups of one function whose distances are alike, under the name of the busiest.
struct Cluster<'a> {
    place: &'a Place,
    group: &'a Group,
    distance: f64,
    count: f64,
}

fn clusters<'a>(model: &'a Model, at: &Point) -> Vec<Cluster<'a>> {
    let groups = model.code.references.iter().flat_map(|reference| {
        reference.private.groups.iter().map(|group| Cluster {
            place: &reference.place,
            group,
            distance: group.distance.at(at).max(1.0),
            count: group.count.at(at).min(reference.count.at(at)),
        })
    });
    let mut groups: Vec<Cluster> = groups.collect();
    groups.sort_by(|a, b| b.count.total_cmp(&a.count));
    let mut clusters: Vec<Cluster> = Vec::new();
    for group in groups {
        let alike = |cluster: &&mut Cluster| {
            (1.0 / ALIKE..ALIKE).contains(&(cluster.distance / group.distance))
                && cluster.place.function == group.place.function
        };
        match clusters.iter_mut().find(alike) {
            Some(cluster) => cluster.count += group.count,
            None => clusters.push(group),
        }
    }
    clusters.sort_by(|a, b| a.distance.total_cmp(&b.distance));
    clusters
}

/// Searches outwards from the measured sizes, where the formulas are known to hold.
fn leaves(
    subject: Subject,
    axis: &Axis,
    lines: &dyn Fn(&Point) -> f64,
) -> BTreeMap<String, Option<f64>> {
    let ((easiest, hardest), (_, measured)) = (axis.extremes(), axis.ends());
    let first_beyond = |cache: &Cache| {
        let fits =
            |value| lines(&subject.at.clone().with(&axis.name, value)) < cache.lines() as f64;
        let last_fitting = match fits(measured) {
            true => axis.last(measured, hardest, fits)?,
            false => return Some(axis.last(measured, easiest, |v| !fits(v)).unwrap_or(0.0)),
        };
        Some(axis.bisect(hardest, last_fitting, |value| !fits(value)))
    };
    let caches = subject.machine.caches.iter().enumerate();
    caches.map(|(level, cache)| (Cache::name(level), first_beyond(cache))).collect()
}

/// The share of all accesses that miss a fully associative cache of each of `sizes`.
pub fn miss_ratios(model: &Model, at: &Point, sizes: &[Bytes]) -> Vec<f64> {
    let references = Workload::of_model(model, at).references;
    let listed = references.iter().map(|reference| reference.count).sum();
    let accesses = model.totals.accesses.as_ref().map_or(listed, |fit| fit.formula.at(at));
    let ratio = |size: &Bytes| {
        let lines = (size.0 / LINE_BYTES) as f64;
        let misses: f64 = references.iter().map(|reference| reference.private.beyond(lines)).sum();
        (misses / accesses.max(1.0)).min(1.0)
    };
    sizes.iter().map(ratio).collect()
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::{at, formula, machine, traced};
    use super::*;

    fn sets(model: &Model) -> Vec<WorkingSet> {
        let at = at(1000.0);
        let axis = Axis::of(model, &at, None).unwrap().unwrap();
        working_sets(Subject { model, at: &at, machine: &machine() }, &axis)
    }

    #[test]
    fn a_grid_of_doubles_leaves_each_cache_where_it_fills_it() {
        let grid = &sets(&traced())[0];
        assert_eq!((grid.bytes, grid.share), (8e6, 0.12375));
        let leaves: Vec<_> = grid.leaves.values().copied().collect();
        assert_eq!(leaves, [Some(64.0), Some(256.0), Some(2048.0)]);
    }

    #[test]
    fn a_block_of_fixed_size_never_leaves_the_cache_that_holds_it() {
        let mut model = traced();
        model.totals.footprint_lines.as_mut().unwrap().formula = formula("1*n^2 + 5000");
        model.code.references[0].private.groups[0].distance = formula("1000");
        let leaves: Vec<_> = sets(&model)[0].leaves.values().copied().collect();
        assert_eq!(leaves, [Some(0.0), None, None]);
    }

    #[test]
    fn the_miss_ratio_falls_to_the_cold_misses_once_the_grid_fits() {
        let ratios = miss_ratios(&traced(), &at(1000.0), &[Bytes(7_900_000), Bytes(8_100_000)]);
        let [outgrown, fitting] = [ratios[0] - 0.125, ratios[1] - 0.00125].map(f64::abs);
        assert!(outgrown < 1e-5 && fitting < 1e-5, "{ratios:?}");
    }
}
