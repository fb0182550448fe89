//! `ecost export`: predictions, runs and workflows for other tools.

use std::path::{Path, PathBuf};

use ecost::files;
use ecost::plan::read_workflow;
use ecost::run::load_run;
use ecost_interop::export::{self, Callgrind};
use ecost_machine::Cache;
use ecost_model::Place;
use ecost_predictor::{Breakdown, Options};
use ecost_units::{Error, Point, Result};

use crate::args::{At, MachineArgs};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  ecost export callgrind matmul.model.json --at n=2000 -o callgrind.out
  ecost export wfformat workflow.toml -o instance.json
  ecost export perfetto workflow.toml -o trace.json
  ecost export dot workflow.toml | dot -Tsvg > workflow.svg";

/// Write a prediction, a run or a workflow in another tool's format
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(subcommand)]
    format: Format,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE", global = true)]
    output: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Format {
    /// A prediction by function and source line, for KCachegrind and callgrind_annotate
    #[command(after_help = EXAMPLES)]
    Callgrind {
        /// A model of an instrumented profile
        model: PathBuf,
        #[command(flatten)]
        at: At,
        #[command(flatten)]
        machines: MachineArgs,
    },
    /// A run as a WfCommons instance
    #[command(after_help = EXAMPLES)]
    Wfformat {
        /// A workflow that has been run, its folder, or a run.json
        run: PathBuf,
    },
    /// A run as a timeline for Perfetto, planned beside actual
    #[command(after_help = EXAMPLES)]
    Perfetto {
        /// A workflow that has been run, its folder, or a run.json
        run: PathBuf,
    },
    /// A workflow as a graph for Graphviz
    #[command(after_help = EXAMPLES)]
    Dot {
        /// A workflow, in TOML or WfFormat
        workflow: PathBuf,
    },
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let (Format::Callgrind { model: input, .. }
        | Format::Wfformat { run: input }
        | Format::Perfetto { run: input }
        | Format::Dot { workflow: input }) = &self.format;
        self.output.iter().try_for_each(|output| files::check_distinct(output, input))?;
        let text = match self.format {
            Format::Callgrind { model, at, machines } => {
                callgrind(&model, &at.point()?, &machines)?
            }
            Format::Wfformat { run } => {
                export::wfformat(&load_run(&run)?).map_err(|error| error.in_file(&run))?
            }
            Format::Perfetto { run } => export::perfetto(&load_run(&run)?),
            Format::Dot { workflow } => export::dot(&read_workflow(&workflow)?),
        };
        match self.output {
            Some(path) => files::write_private(&path, (text + "\n").as_bytes()),
            None => output::print(text),
        }
    }
}

fn callgrind(path: &Path, at: &Point, machines: &MachineArgs) -> Result<String> {
    let model = files::load_model(path)?.select(at)?.clone();
    if model.code.loops.is_empty() {
        let cause = "the model comes from timings alone, so it knows no functions or lines";
        return Err(Error::new(cause, "fit one to a profile from `ecost profile`").in_file(path));
    }
    let [machine] = &machines.machines(&model)?[..] else {
        return Err(Error::new("a Callgrind file is of one machine", "give --machine once"));
    };
    let prediction = ecost_predictor::predict(&model, at, machine, &Options::default())?;
    output::warn_all(&prediction.warnings);
    let title = format!(
        "{} (predicted for {})",
        prediction.at.fill(&model.command.join(" ")),
        machine.name
    );
    let breakdown = ecost_predictor::breakdown(&model, at, machine)?;
    Ok(costs(&title, &breakdown, machine.caches.len()).to_string())
}

fn costs(title: &str, breakdown: &Breakdown, levels: usize) -> Callgrind {
    let fixed = [
        ("ns", "Elapsed nanoseconds"),
        ("Ir", "Instructions"),
        ("Flops", "Floating-point operations"),
        ("Dr", "Data reads"),
        ("Dw", "Data writes"),
    ];
    let misses =
        (0..levels).map(Cache::name).map(|l| (format!("{l}m"), format!("{l} data misses")));
    let events = fixed.into_iter().map(|(word, meaning)| (word.into(), meaning.into()));
    let mut profile = Callgrind::new(title, events.chain(misses).collect());
    let mut elsewhere: f64 = breakdown.parts.iter().map(|part| part.seconds).sum();
    for cost in &breakdown.loops {
        profile.add(&cost.place, [cost.compute_seconds * 1e9, cost.instructions, cost.flops]);
        elsewhere -= cost.compute_seconds;
    }
    for cost in &breakdown.references {
        let (reads, writes) = if cost.store { (0.0, cost.accesses) } else { (cost.accesses, 0.0) };
        let first = [cost.memory_seconds * 1e9, 0.0, 0.0, reads, writes];
        profile.add(&cost.place, first.into_iter().chain(cost.misses.iter().copied()));
        elsewhere -= cost.memory_seconds;
    }
    let function = Some("[start-up, page faults, I/O and waiting]".to_owned());
    profile.add(&Place { function, ..Place::default() }, [elsewhere * 1e9]);
    profile
}
