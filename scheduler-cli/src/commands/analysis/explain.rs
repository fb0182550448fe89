//! `ecost explain`

use std::path::PathBuf;

use ecost::files;
use ecost_predictor::prediction::Prediction;
use ecost_predictor::questions::{
    self, Explanation, Hotspot, Largest, Limits, Scaling, Subject, WorkingSet,
};
use ecost_units::{Bytes, Interval, Result, Seconds};

use super::target::TargetArgs;
use crate::output;
use crate::table::{Table, printable};

/// A row with a smaller share of the time is left out of the text.
const NEGLIGIBLE: f64 = 0.005;
/// The width of a bar that stands for all of the time.
const BAR: f64 = 30.0;

/// Say where the time goes, what would help, and what fits a limit
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ecost explain matmul.model.json --at n=2000
  ecost explain matmul.model.json --max-time 2h --max-memory 16G")]
pub(crate) struct Args {
    /// A model from `ecost fit` or `ecost estimate -o`
    model: PathBuf,
    #[command(flatten)]
    target: TargetArgs,
    /// Find the largest size that runs within this time, such as 2h30m
    #[arg(long, value_name = "TIME")]
    max_time: Option<Seconds>,
    /// Find the largest size that runs within this memory, such as 16G
    #[arg(long, value_name = "BYTES")]
    max_memory: Option<Bytes>,
    /// How many functions and lines to list
    #[arg(long, value_name = "COUNT", default_value_t = 8)]
    top: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let (at, vary) = (&args.target.at.point()?, args.target.vary.as_deref());
    let model = files::load_model(&args.model)?.select(at)?.clone();
    questions::filled(&model, at)?;
    let machines = args.target.machines.machines(&model)?;
    let limits = Limits { time: args.max_time, memory: args.max_memory };
    let subjects = machines.iter().map(|machine| Subject { model: &model, at, machine });
    let explanations = subjects.map(|subject| questions::explain(subject, vary, limits, args.top));
    let explanations = explanations.collect::<Result<Vec<_>>>()?;
    if args.json {
        return output::print_json(&serde_json::json!({ "explanations": explanations }));
    }
    for explanation in &explanations {
        output::warn_all(&explanation.prediction.warnings);
    }
    output::print(explanations.iter().map(describe).collect::<Vec<_>>().join("\n\n\n"))
}

fn describe(explanation: &Explanation) -> String {
    let Explanation { prediction, .. } = explanation;
    let total = prediction.seconds.estimate;
    let sections = [
        explanation.largest.as_ref().map(limit),
        Some(headline(prediction)),
        Some(causes(explanation)),
        hotspots("function", &explanation.functions, total),
        hotspots("line", &explanation.lines, total),
        explanation.parameter.as_ref().and_then(|name| sets(name, &explanation.working_sets)),
        explanation.scaling.as_ref().map(workers),
        upgrades(explanation),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

fn limit(largest: &Largest) -> String {
    let Largest { safe, likely, limited_by, .. } = largest;
    let name = printable(&largest.parameter);
    let safe = match safe {
        Some(safe) => format!("{name}={safe} is the last size that fits with 99% confidence"),
        None => "No size fits with 99% confidence".to_owned(),
    };
    format!("{safe}.\nThe estimate reaches the {limited_by} limit after {name}={likely}.")
}

fn headline(prediction: &Prediction) -> String {
    let Interval { estimate, low, high } = prediction.seconds;
    let [time, low, high] = [estimate, low, high].map(Seconds);
    let memory = prediction.peak_bytes.map(|peak| format!(" and {}", Bytes(peak.estimate as u64)));
    let at =
        if prediction.at.is_empty() { "The run".to_owned() } else { prediction.at.to_string() };
    let (machine, memory) = (&prediction.machine, memory.unwrap_or_default());
    printable(&format!("{at} on {machine} takes {time} ({low} to {high}){memory}"))
}

fn percent(share: f64) -> String {
    format!("{:.*}%", usize::from(share < 0.095), 100.0 * share)
}

fn causes(explanation: &Explanation) -> String {
    if explanation.functions.is_empty() && explanation.parts.len() == 1 {
        return "This model is a curve through timings. To see where the time goes, make it from\n\
                an instrumented run, with `ecost profile`."
            .to_owned();
    }
    let mut table = Table::new(["cause", "time", "share", ""]);
    for part in &explanation.parts {
        let share = part.seconds / explanation.prediction.seconds.estimate;
        if share >= NEGLIGIBLE {
            let bar = "#".repeat((share.min(1.0) * BAR).round() as usize);
            table.row([part.name.clone(), Seconds(part.seconds).to_string(), percent(share), bar]);
        }
    }
    format!("Where the time goes\n{table}")
}

fn hotspots(kind: &str, hotspots: &[Hotspot], total: f64) -> Option<String> {
    let mut table = Table::new([kind, "share", "compute", "memory"]);
    for spot in hotspots.iter().filter(|spot| spot.seconds >= NEGLIGIBLE * total) {
        let [compute, memory] =
            [spot.compute_seconds, spot.memory_seconds].map(|part| Seconds(part).to_string());
        table.row([spot.place.to_string(), percent(spot.seconds / total), compute, memory]);
    }
    let listed = hotspots.first().is_some_and(|spot| spot.seconds >= NEGLIGIBLE * total);
    listed.then(|| format!("The slowest {kind}s\n{table}"))
}

fn sets(parameter: &str, sets: &[WorkingSet]) -> Option<String> {
    let levels = sets.first()?.leaves.keys().map(|level| format!("leaves {level}"));
    let headings = ["reused by", "size", "accesses"].map(str::to_owned);
    let mut table = Table::new(headings.into_iter().chain(levels));
    for set in sets {
        let leaves = set.leaves.values().map(|size| match size {
            None => "never".to_owned(),
            Some(0.0) => "at any size".to_owned(),
            Some(size) => format!("{parameter}={size}"),
        });
        let name = set.place.as_ref().map_or("all the data".to_owned(), ToString::to_string);
        let cells = [name, Bytes(set.bytes as u64).to_string(), percent(set.share)];
        table.row(cells.into_iter().chain(leaves));
    }
    Some(format!("Working sets\n{table}"))
}

fn workers(scaling: &Scaling) -> String {
    let Scaling { efficient, fastest, measured, steps, .. } = scaling;
    let name = printable(&scaling.parameter);
    let mut table = Table::new([&name, "time", "efficiency", ""]);
    for step in steps.iter().filter(|step| step.workers <= 2.0 * fastest.max(*measured)) {
        let note = if step.workers > *measured { "not measured" } else { "" };
        let (time, efficiency) = (Seconds(step.seconds).to_string(), percent(step.efficiency));
        table.row([&step.workers.to_string(), &time, &efficiency, note]);
    }
    let verdict = match steps.last().map(|step| step.workers) {
        Some(most) if most == *efficient => format!("None is wasted up to {name}={most}."),
        _ if efficient == fastest => format!("Beyond {name}={fastest}, more gain under 5%."),
        _ => format!(
            "Beyond {name}={efficient}, more than half of each core is wasted; {name}={fastest} is \
             as fast as any count tried."
        ),
    };
    format!("More cores\n{table}\n{verdict}")
}

fn upgrades(explanation: &Explanation) -> Option<String> {
    let mut table = Table::new(["with", "time", "speed-up"]);
    for upgrade in &explanation.upgrades {
        let speedup = format!("{:.2}x", upgrade.speedup);
        table.row([upgrade.change.clone(), Seconds(upgrade.seconds).to_string(), speedup]);
    }
    (!explanation.upgrades.is_empty()).then(|| format!("What other hardware would buy\n{table}"))
}
