//! Profiles made from formulas, whose right model is known.

use ecost_profile::{Accesses, Bin, Block, Module, Profile, Reference, Run, Site, Trace};

/// A profile of `references` references at `sizes`. `bins` gives each one's histogram, ascending.
pub(crate) fn profile(
    sizes: &[f64],
    references: u32,
    bins: impl Fn(u32, f64) -> Vec<Bin>,
) -> Profile {
    let run = |&n: &f64| {
        let accesses = (0..references).map(|reference| {
            let bins = bins(reference, n);
            let count = bins.iter().map(|bin| bin.1).sum();
            Accesses { reference, count, bins, ..Accesses::default() }
        });
        let accesses: Vec<Accesses> = accesses.collect();
        let block = |a: &Accesses| Block {
            site: a.reference,
            instructions: 4 * a.count,
            ..Block::default()
        };
        let trace = Trace {
            instructions: accesses.iter().map(|a| 4 * a.count).sum(),
            footprint_lines: (n * n) as u64,
            blocks: accesses.iter().map(block).collect(),
            accesses,
            ..Trace::default()
        };
        Run { at: [("n", n)].into_iter().collect(), trace: Some(trace), ..Run::default() }
    };
    let site = |site| Site { offset: 16 * u64::from(site), ..Site::default() };
    let reference = |site| Reference { site, ..Reference::default() };
    Profile {
        parameters: vec!["n".to_owned()],
        modules: vec![Module::default()],
        sites: (0..references).map(site).collect(),
        references: (0..references).map(reference).collect(),
        runs: sizes.iter().map(run).collect(),
        ..Profile::default()
    }
}

/// Varied histograms: a near cluster, and a wide one whose growth depends on the reference.
pub(crate) fn varied(reference: u32, n: f64) -> Vec<Bin> {
    let count = n.powi(1 + (reference % 3) as i32) * f64::from(1 + reference % 7);
    let scale = n.powi((reference / 3 % 3) as i32) * f64::from(1 + reference % 5) / 50.0;
    let wide = (1..=10).map(|step| Bin(4.0 + scale * f64::from(step), count as u64));
    [Bin(1.0, 30 * count as u64)].into_iter().chain(wide).collect()
}
