//! `ecost import`: other tools' measurements as a profile.

use std::path::PathBuf;

use ecost::files;
use ecost_profile::{Profile, Run};
use ecost_units::Result;
use ecost_units::stored::Stored;

use crate::args::Sources;
use crate::output;
use crate::table::Table;

const EXAMPLES: &str = "\
Examples:
  ecost import timings.csv                               # see how the file is read
  ecost import benchmarks/*.tsv --pattern 'align_{n}.tsv' -o align.profile.json
  ecost import trace.txt --only ALIGN -o align.profile.json";

/// Turn measurements from CSV, Extra-P, Snakemake, Nextflow or sacct into a profile
#[derive(clap::Args)]
#[command(after_help = output::examples(EXAMPLES))]
pub(crate) struct Args {
    /// Where to write the profile
    #[arg(short, long, value_name = "PROFILE")]
    output: Option<PathBuf>,
    /// Print the profile, in seconds and bytes
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sources: Sources,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let profile = self.sources.load()?;
        output::warn_once(profile.runs.iter().map(|run| (&run.at, &run.warnings)));
        if let Some(path) = &self.output {
            self.sources.check_distinct(path)?;
            files::save(path, &profile)?;
        }
        if self.json {
            return output::print(profile.to_json().trim_end());
        }
        output::print(summary(&profile))
    }
}

fn summary(profile: &Profile) -> Table {
    let mut table = Table::new(["at", "runs", "fastest", "median", "slowest", "peak memory"]);
    for Run { at, native, .. } in &profile.runs {
        let wall = native.as_ref().and_then(|native| native.wall);
        let cells = [
            wall.map(|wall| wall.runs.to_string()),
            wall.map(|wall| wall.min.to_string()),
            wall.map(|wall| wall.median.to_string()),
            wall.map(|wall| wall.max.to_string()),
            native.as_ref().and_then(|native| Some(native.peak?.to_string())),
        ];
        table.row([at.to_string()].into_iter().chain(cells.map(|cell| cell.unwrap_or("-".into()))));
    }
    table
}
