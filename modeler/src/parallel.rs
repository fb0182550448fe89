//! How threads and MPI ranks share the work, and what ranks send.

use ecost_model::{Formula, Parallel, Traffic};
use ecost_profile::{Native, Profile, Rank, Run, Trace};
use ecost_units::significant;

use crate::Traced;
use crate::curve::Style;
use crate::design::Design;
use crate::workers::{recorded, shares};

/// The workers of a program that was not instrumented.
pub(crate) fn of_native_runs(profile: &Profile, design: &Design) -> Option<Parallel> {
    let finished = profile.runs.iter().filter_map(|run| run.native.as_ref());
    let natives = finished.chain(profile.partial.iter().map(|run| &run.native));
    let imported = |native: &Native| Some(native.allocation?.ranks).filter(|ranks| *ranks > 1);
    let ranks = natives.filter_map(|native| native.ranks.or(imported(native))).max();
    let asked = profile.runs.iter().filter_map(|run| run.at.get(design.workers.as_ref()?));
    let runs = profile.runs.iter().map(|run| (&run.at, run.native.as_ref()));
    let [_, threads, _] = recorded(&profile.parameters, runs);
    let counts_threads = |name: &String| name == "threads" || threads.as_ref() == Some(name);
    Some(Parallel {
        parameter: design.workers.clone(),
        workers: asked.map(|count| count as u32).max().or(ranks)?,
        ranks: ranks.is_some() && !design.workers.as_ref().is_some_and(counts_threads),
        imbalance: 1.0,
        ..Parallel::default()
    })
}

/// One run's workers, the instructions outside their shared work, and their imbalance.
struct Sharing {
    workers: f64,
    serial: f64,
    imbalance: f64,
}

fn sharing(run: &Run, trace: &Trace, design: &Design) -> Sharing {
    /// A thread with less than this share of the busiest one's instructions is no worker.
    const WORKING: f64 = 0.2;
    let shares = shares(trace);
    let busiest = shares.iter().copied().fold(1.0, f64::max);
    let counted =
        shares.iter().filter(|share| **share > WORKING * busiest).count().max(trace.ranks.len());
    let asked = design.workers.as_ref().and_then(|name| run.at.get(name));
    let workers = asked.unwrap_or(counted as f64).max(1.0);
    let total = (trace.instructions as f64).max(1.0);
    if !trace.ranks.is_empty() {
        return Sharing { workers, serial: 0.0, imbalance: (busiest * workers / total).max(1.0) };
    }
    // The main thread does the serial work, and either its part of the rest or none of it.
    let mut others = shares.get(1..).unwrap_or_default().to_vec();
    others.sort_by(|a, b| b.total_cmp(a));
    let most = others.first().copied().unwrap_or(0.0);
    others.retain(|share| *share >= WORKING * WORKING * most);
    let shared = others.iter().sum::<f64>() * (workers / others.len().max(1) as f64).max(1.0);
    let shared = shared.min(total);
    let imbalance =
        if others.len() as f64 > workers { 1.0 } else { most * workers / shared.max(1.0) };
    Sharing { workers, serial: total - shared, imbalance: imbalance.max(1.0) }
}

pub(crate) fn workers(traced: &Traced, design: &Design) -> Option<Parallel> {
    let all = traced.runs.iter().map(|(run, trace)| (&run.at, *trace, sharing(run, trace, design)));
    let most = all.clone().map(|(.., sharing)| sharing.workers).fold(1.0, f64::max);
    let widest: Vec<_> =
        all.filter(|(.., sharing)| sharing.workers == most && most > 1.0).collect();
    let (_, trace, largest) = widest.last()?;
    let serial: Vec<f64> = widest.iter().map(|(.., sharing)| sharing.serial).collect();
    let serial = match widest.len() {
        1 | 2 => Formula::constant(largest.serial),
        _ => design.fitter(widest.iter().map(|(at, ..)| *at)).formula(&serial, Style::NOISY),
    };
    Some(Parallel {
        parameter: design.workers.clone(),
        workers: most as u32,
        ranks: !trace.ranks.is_empty(),
        serial,
        imbalance: significant(largest.imbalance, 4),
    })
}

pub(crate) fn traffic(traced: &Traced, design: &Design) -> Option<Traffic> {
    // One rank sends nothing, which says nothing about what several send.
    let several: Vec<_> = traced.runs.iter().filter(|(_, trace)| trace.ranks.len() > 1).collect();
    several.first()?;
    let fitter = design.fitter(several.iter().map(|(run, _)| &run.at));
    let fit = |value: fn(&Rank) -> u64| {
        let busiest = |trace: &Trace| trace.ranks.iter().map(value).max().unwrap_or(0) as f64;
        let values: Vec<f64> = several.iter().map(|(_, trace)| busiest(trace)).collect();
        fitter.formula(&values, Style::COUNT)
    };
    Some(Traffic {
        messages: fit(|rank| rank.messages),
        message_bytes: fit(|rank| rank.message_bytes),
        collectives: fit(|rank| rank.collectives),
        collective_bytes: fit(|rank| rank.collective_bytes),
    })
}
