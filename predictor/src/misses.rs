//! Misses from reuse distances: by capacity, by conflict, and in the TLB.

use ecost_machine::{Cache, LINE_BYTES, Tlb, Ways};
use ecost_profile::Class;

use crate::parallel::Team;
use crate::workload::{Group, Reference, Walk, Workload};

/// The misses at each level. What hits in one level never reaches the next.
pub(crate) fn by_level(workload: &Workload, caches: &[Cache], team: Team) -> Vec<f64> {
    let mut totals = vec![0.0; caches.len()];
    for reference in &workload.references {
        totals.iter_mut().zip(of_reference(reference, caches, team)).for_each(|(sum, m)| *sum += m);
    }
    totals
}

/// One reference's misses at each level.
pub(crate) fn of_reference<'a>(
    reference: &'a Reference,
    caches: &'a [Cache],
    team: Team,
) -> impl Iterator<Item = f64> + 'a {
    caches.iter().scan(f64::INFINITY, move |arriving, cache| {
        *arriving = in_cache(reference, cache, team).min(*arriving);
        Some(*arriving)
    })
}

fn in_cache(reference: &Reference, cache: &Cache, team: Team) -> f64 {
    let reuse = if cache.shared_by > 1 { reference.together() } else { &reference.private };
    let lines = cache.lines() as f64 / team.rivals_for(cache);
    let Ways::Set(ways) = cache.ways else { return reuse.beyond(lines) };
    let sets = (cache.lines() / u64::from(ways)).max(1);
    let own = reference.walk.filter(|walk| walk.distance < 2.0 * lines);
    let conflicting = own.map(|walk| (walk, overfull_share(walk, sets, ways.into())));
    let by_capacity =
        |group: &Group| match reference.beside.filter(|walk| walk.spans(group.distance)) {
            // A walk that crowds into a few sets leaves the others to its neighbours.
            Some(walk) => {
                let crowded = sets_reached(walk.stride, sets) / sets as f64;
                let alone = Group { distance: (group.distance - walk.lines).max(0.0), ..*group };
                crowded * spilling(group, lines, ways)
                    + (1.0 - crowded) * spilling(&alone, lines, ways)
            }
            None => spilling(group, lines, ways),
        };
    let missing = |group: &Group| match conflicting {
        Some((walk, share)) if walk.spans(group.distance) => share,
        Some((walk, share)) if group.distance > walk.distance => share.max(by_capacity(group)),
        _ => by_capacity(group),
    };
    reuse.cold + reuse.groups.iter().map(|group| group.count * missing(group)).sum::<f64>()
}

/// The share of a group that misses a set-associative cache by capacity. Contiguous data fills
/// the sets evenly, so they overflow one by one as the distance passes the capacity by one way.
fn spilling(group: &Group, lines: f64, ways: u32) -> f64 {
    let one_way = lines / f64::from(ways);
    let steps = [-0.375, -0.125, 0.125, 0.375];
    if group.spread * group.distance > one_way {
        return steps.iter().map(|step| group.share_beyond(lines + step * one_way) / 4.0).sum();
    }
    ((group.distance - lines) / one_way + 0.5).clamp(0.0, 1.0)
}

/// The share of a walk's lines that fall in sets holding more than `ways` lines. The rest of the
/// program's lines are taken to spread evenly.
fn overfull_share(walk: Walk, sets: u64, ways: u64) -> f64 {
    const LONGEST_SIMULATED: f64 = 20_000.0;
    let others = (walk.distance + 1.0 - walk.lines).max(0.0) / sets as f64;
    let overflow = |own: f64| (own + others - ways as f64).clamp(0.0, 1.0);
    if overflow(walk.lines) == 0.0 {
        return 0.0;
    }
    let (span, stride) = (sets * LINE_BYTES, walk.stride);
    let reached = sets_reached(stride, sets);
    // A walk that is short beside the sets that it can reach would need a near miss of alignment.
    if walk.lines > LONGEST_SIMULATED || walk.lines * 8.0 < reached {
        return overflow(walk.lines / reached);
    }
    let steps = walk.lines.round().max(1.0);
    let mut held = vec![0u32; sets as usize];
    (0..steps as u64)
        .for_each(|step| held[(step * (stride % span) % span / LINE_BYTES) as usize] += 1);
    held.into_iter().map(f64::from).map(|own| own * overflow(own)).sum::<f64>() / steps
}

/// The sets that an endless walk meets.
fn sets_reached(stride: u64, sets: u64) -> f64 {
    let span = sets * LINE_BYTES;
    (span / gcd(stride, span)).min(sets) as f64
}

pub(crate) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The misses of the last-level TLB.
pub(crate) fn tlb(workload: &Workload, tlb: &Tlb) -> f64 {
    let footprint = workload.footprint_lines;
    workload.references.iter().map(|reference| tlb_of(reference, tlb, footprint)).sum()
}

/// One reference's TLB misses, from its class and stride.
fn tlb_of(reference: &Reference, tlb: &Tlb, footprint_lines: f64) -> f64 {
    let entries = f64::from(tlb.entries);
    let lines_per_page = tlb.page.0 as f64 / LINE_BYTES as f64;
    let reuse = &reference.private;
    let streamed = reuse.beyond(entries * lines_per_page) / lines_per_page;
    match reference.class {
        Class::Sequential => streamed,
        Class::Strided => streamed.max(walk_tlb_misses(reference, tlb)),
        Class::Irregular | Class::Dependent => {
            // The furthest reuse tells how much memory the reference roams over.
            let furthest =
                reuse.groups.iter().map(|g| g.distance * (1.0 + g.spread)).fold(0.0, f64::max);
            let pages = furthest.min(footprint_lines) / lines_per_page;
            streamed.max(reuse.beyond(entries) * (1.0 - entries / pages.max(entries)))
        }
    }
}

/// The TLB misses of a strided reference whose walk crosses more pages than the TLB holds.
pub(crate) fn walk_tlb_misses(reference: &Reference, tlb: &Tlb) -> f64 {
    let Some(walk) = reference.walk else { return 0.0 };
    let pages_per_step = (reference.stride as f64 / tlb.page.0 as f64).min(1.0);
    // A stride of whole pages meets the TLB's sets unevenly.
    let unevenness = if reference.stride.is_multiple_of(tlb.page.0) { 1.7 } else { 1.0 };
    let pressure = unevenness * walk.distance * pages_per_step / f64::from(tlb.entries);
    // Sets of the TLB begin to overflow before the whole of it does.
    let missing = ((pressure - 0.75) / 0.5).clamp(0.0, 1.0);
    reference.private.beyond(walk.distance / 2.0) * pages_per_step * missing
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// Misses of a set-associative LRU cache on the second pass of a strided walk.
    fn simulated(lines: u64, stride: u64, sets: u64, ways: usize) -> f64 {
        let mut cache = vec![Vec::new(); sets as usize];
        let mut missed = 0;
        for (pass, step) in (0..2).flat_map(|pass| (0..lines).map(move |step| (pass, step))) {
            let line = step * stride / LINE_BYTES;
            let set = &mut cache[(line % sets) as usize];
            missed += u64::from(pass == 1 && !set.contains(&line));
            set.retain(|held| *held != line);
            set.insert(0, line);
            set.truncate(ways);
        }
        missed as f64 / lines as f64
    }

    #[test]
    fn a_power_of_two_stride_conflicts_and_its_neighbour_does_not() {
        let column = |n: u64| {
            overfull_share(
                Walk { lines: n as f64, distance: n as f64 * 1.125, stride: n * 8 },
                64,
                8,
            )
        };
        assert_eq!((column(250), column(256)), (0.0, 1.0));
    }

    proptest! {
        #[test]
        fn conflicts_equal_a_simulated_cache(lines in 8..700u64, words in 9..1100u64, align in 0..8u32) {
            let stride = (words * 8).next_multiple_of(8 << align);
            let walk = Walk { lines: lines as f64, distance: lines as f64 - 1.0, stride };
            let share = overfull_share(walk, 64, 8);
            prop_assert!((share - simulated(lines, stride, 64, 8)).abs() < 1e-9);
        }
    }
}
