//! `ecost export`: predictions, runs and workflows for other tools.

use std::path::{Path, PathBuf};

use ecost::files;
use ecost::plan::read_workflow;
use ecost::run::load_run;
use ecost_interop::export::{self, Callgrind};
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
    let prediction = ecost::predict(&model, at, machine)?;
    output::warn_all(&prediction.warnings);
    Ok(Callgrind::of(&model, &prediction.at, machine)?.to_string())
}
