//! A profile's measurements, with the misses that they mean for a machine.

use ecost_machine::{Cache, Machine};
use ecost_model::Place;
use ecost_predictor::measured_misses;
use ecost_profile::{Accesses, Profile, Run, Trace};
use ecost_units::{Error, Result};
use serde_json::{Value, json};

use super::Args;
use crate::output;
use crate::table::{Table, abridged};

pub(super) fn print(profile: &Profile, args: &Args) -> Result<()> {
    let machine = match profile.runs.iter().any(|run| run.trace.is_some()) {
        true => Some(machine(profile, args)?),
        false => None,
    };
    let shown = Shown {
        profile,
        caches: machine.as_ref().map_or(&[], |m| &m.caches),
        most: args.references,
    };
    if args.json {
        let runs: Vec<Value> = profile.runs.iter().map(|run| shown.json(run)).collect();
        return output::print_json(&json!({"command": profile.command, "runs": runs}));
    }
    output::print(shown.runs())?;
    let traced = profile.runs.iter().filter_map(|run| Some((run, run.trace.as_ref()?)));
    if let Some((run, trace)) =
        traced.max_by_key(|(_, trace)| trace.instructions).filter(|_| shown.most > 0)
    {
        output::print(format_args!("\n{}", shown.references(run, trace)))?;
    }
    let mut said = std::collections::HashSet::new();
    profile
        .runs
        .iter()
        .flat_map(|run| &run.warnings)
        .filter(|w| said.insert(*w))
        .for_each(output::warn);
    Ok(())
}

fn machine(profile: &Profile, args: &Args) -> Result<Machine> {
    let machines = args.machines.beside(profile.machine.as_ref())?;
    let only = <[Machine; 1]>::try_from(machines).map(|[only]| only);
    only.map_err(|_| Error::new("a profile is shown for one machine", "give --machine once"))
}

struct Shown<'a> {
    profile: &'a Profile,
    caches: &'a [Cache],
    most: usize,
}

/// Where a run's flops come from.
fn flop_source(run: &Run) -> Option<&'static str> {
    run.flops().map(|_| if run.trace.is_some() { "instrumentation" } else { "counters" })
}

impl Shown<'_> {
    fn place(&self, accesses: &Accesses) -> Place {
        Place::of_site(self.profile, self.profile.references[accesses.reference as usize].site)
    }

    fn l1_capacity_misses(&self, accesses: &Accesses) -> f64 {
        let lines = self.caches.first().map_or(0, Cache::lines) as f64;
        accesses.cold as f64
            + accesses.bins.iter().filter(|bin| bin.0 >= lines).map(|bin| bin.1 as f64).sum::<f64>()
    }

    fn busiest<'t>(&self, trace: &'t Trace) -> Vec<&'t Accesses> {
        let mut all: Vec<&Accesses> = trace.accesses.iter().collect();
        all.sort_by_cached_key(|a| std::cmp::Reverse((self.l1_capacity_misses(a) as u64, a.count)));
        all.truncate(self.most);
        all
    }

    fn json(&self, run: &Run) -> Value {
        let (native, trace) = (run.native.clone().unwrap_or_default(), run.trace.as_ref());
        let reference = |accesses: &Accesses| {
            let operand = &self.profile.references[accesses.reference as usize];
            json!({
                "place": self.place(accesses), "store": operand.store, "class": accesses.class,
                "stride": accesses.stride, "count": accesses.count, "cold": accesses.cold,
                "distances": accesses.bins,
            })
        };
        json!({
            "at": run.at,
            "flops": run.flops(),
            "flops_from": flop_source(run),
            "flops_by_precision": trace.map(|trace| trace.flops),
            "counters": run.counted,
            "instructions": run.instructions(),
            "accesses": trace.map(|trace| trace.accesses.iter().map(|a| a.count as f64).sum::<f64>()),
            "misses": trace.map(|trace| measured_misses(self.profile, trace, self.caches)).unwrap_or_default(),
            "footprint_lines": trace.map(|trace| trace.footprint_lines),
            "sampled": trace.map(|trace| trace.sampled),
            "threads": trace.map(|trace| &trace.threads),
            "ranks": trace.map(|trace| &trace.ranks),
            "seconds": native.wall,
            "peak_bytes": native.peak,
            "read_bytes": native.read,
            "written_bytes": native.written,
            "references": trace.map(|trace| self.busiest(trace).into_iter().map(reference).collect::<Vec<_>>()),
            "warnings": run.warnings,
        })
    }

    fn runs(&self) -> Table {
        let levels = (0..self.caches.len()).map(|level| format!("{} misses", Cache::name(level)));
        let [first, last] =
            [["size", "flops", "instructions"], ["time", "peak memory", "flops from"]];
        let mut table = Table::new(
            first.map(str::to_owned).into_iter().chain(levels).chain(last.map(str::to_owned)),
        );
        for run in &self.profile.runs {
            let native = run.native.clone().unwrap_or_default();
            let misses =
                run.trace.as_ref().map(|trace| measured_misses(self.profile, trace, self.caches));
            let misses = (0..self.caches.len())
                .map(|level| misses.as_ref().map(|all| all[&Cache::name(level)]));
            let counts = [run.flops(), run.instructions()].into_iter().chain(misses);
            let cells = [Some(run.at.to_string())]
                .into_iter()
                .chain(counts.map(|count| count.map(output::count)))
                .chain([
                    native.wall.map(|wall| wall.min.to_string()),
                    native.peak.map(|peak| peak.to_string()),
                    flop_source(run).map(str::to_owned),
                ]);
            table.row(cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned())));
        }
        table
    }

    fn references(&self, run: &Run, trace: &Trace) -> Table {
        let heading = if run.at.is_empty() {
            "reference".to_owned()
        } else {
            format!("reference at {}", run.at)
        };
        let mut table = Table::new([&heading, "class", "stride", "accesses", "cold", "beyond L1"]);
        for accesses in self.busiest(trace) {
            let counts =
                [accesses.count as f64, accesses.cold as f64, self.l1_capacity_misses(accesses)];
            let first = [
                abridged(self.place(accesses)),
                accesses.class.to_string(),
                accesses.stride.to_string(),
            ];
            table.row(first.into_iter().chain(counts.map(output::count)));
        }
        table
    }
}
