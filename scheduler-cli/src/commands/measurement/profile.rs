//! `ecost profile`

use std::path::PathBuf;

use ecost::files;
use ecost_profile::{Profile, Run};
use ecost_units::Result;
use serde_json::{Value, json};

use crate::args::SweepArgs;
use crate::output;
use crate::progress::Bar;
use crate::table::Table;

/// Measure a program at several small sizes
#[derive(clap::Args)]
#[command(after_help = output::examples("Examples:
  ecost profile -L n 60,90,120,150,180,210 -o matmul.profile.json -- ./matmul {n}
  ecost profile -P n 100 500 -D 100 -L threads 1,2,4 -- ./solver --size {n}
  ecost profile --input reads.fastq.gz -- aligner genome.fa {input}"))]
pub(crate) struct Args {
    /// Where to write the profile [default: PROGRAM.profile.json]
    #[arg(short, long, value_name = "PROFILE")]
    output: Option<PathBuf>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sweep: SweepArgs,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let scan = self.sweep.scan.parse()?;
        let path = self
            .output
            .clone()
            .unwrap_or_else(|| files::named_after(self.sweep.command[0].as_ref(), "profile"));
        files::check_writable(&path)?;
        self.sweep.files().try_for_each(|input| files::check_distinct(&path, &input))?;
        let trials = self.sweep.run.trials(&self.sweep.command)?;
        let (profile, result) =
            ecost::measure::profile(trials, scan, self.sweep.measurement(), &mut Bar::default())?;
        let path = if result.is_ok() { path } else { files::for_unfinished(path) };
        if !profile.runs.is_empty() {
            files::save(&path, &profile)?;
            output::warn_once(profile.runs.iter().map(|run| (&run.at, &run.warnings)));
            let count = profile.runs.len();
            let kept = if result.is_ok() { "saved" } else { "kept" };
            let sizes = if count == 1 { "finished size" } else { "finished sizes" };
            output::note(format_args!("{kept} {count} {sizes} in {}", path.display()));
        }
        result?;
        if self.json {
            let runs: Vec<_> = profile.runs.iter().map(summary).collect();
            output::print_json(&json!({"profile": path.to_string_lossy(), "runs": runs}))
        } else {
            output::print(table(&profile))
        }
    }
}

fn summary(run: &Run) -> Value {
    let native = run.native.clone().unwrap_or_default();
    json!({
        "at": run.at,
        "flops": run.flops(),
        "instructions": run.instructions(),
        "seconds": native.wall,
        "peak_bytes": native.peak,
        "read_bytes": native.read,
        "written_bytes": native.written,
        "warnings": run.warnings,
    })
}

fn table(profile: &Profile) -> Table {
    let mut table = Table::new(["size", "flops", "instructions", "time", "spread", "peak memory"]);
    for run in &profile.runs {
        let native = run.native.clone().unwrap_or_default();
        let repeated = native.wall.filter(|wall| wall.runs > 1);
        let cells = [
            Some(run.at.to_string()),
            run.flops().map(output::count),
            run.instructions().map(output::count),
            native.wall.map(|wall| wall.min.to_string()),
            repeated.map(|wall| format!("+{:.0}%", 100.0 * (wall.median.0 / wall.min.0 - 1.0))),
            native.peak.map(|peak| peak.to_string()),
        ];
        table.row(cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned())));
    }
    table
}
