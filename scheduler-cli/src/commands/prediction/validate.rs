//! `ecost validate`: a real run beside its prediction.

use std::path::PathBuf;

use ecost::validate::{command, fold, real, reported};
use ecost::{files, machines};
use ecost_predictor::prediction::Prediction;
use ecost_profile::Native;
use ecost_units::{Bytes, Interval, Point, Result, Seconds};
use serde_json::json;

use super::predict::{sizes, times};
use crate::args::{At, RunArgs};
use crate::output;
use crate::progress::Bar;
use crate::table::Table;

/// Run one size for real, and compare it with the prediction
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ecost validate matmul.model.json --at n=600 --update
  ecost validate matmul.model.json --at n=600 --machine node.toml --seconds 0.21 --update")]
pub(crate) struct Args {
    /// The model, from `ecost estimate` or `ecost fit`
    model: PathBuf,
    #[command(flatten)]
    at: At,
    /// Fold the run into the model file, which sharpens later predictions for this kind of machine
    #[arg(long)]
    update: bool,
    /// Time the size this often, and take the fastest
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=10_000))]
    runs: u32,
    /// Run nothing, and take this time that you measured yourself
    #[arg(long, value_name = "TIME", conflicts_with_all = ["runs", "command"])]
    seconds: Option<Seconds>,
    /// The machine that --seconds was measured on [default: this]
    #[arg(long, value_name = "NAME|FILE", requires = "seconds")]
    machine: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    run: RunArgs,
    /// The command to run [default: the one that was profiled]
    #[arg(last = true)]
    command: Vec<String>,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let mut model = files::read_with(&args.model, ecost_predictor::read_model)?;
    if args.update {
        files::check_writable(&args.model)?;
    }
    let machine = match args.machine.as_deref() {
        None | Some(machines::THIS) => machines::this_beside(model.machine.as_ref())?,
        Some(name) => machines::resolve(name, "".as_ref())?,
    };
    let predict = |at: &Point| ecost::predict(&model, at, &machine);
    let run = match args.seconds {
        Some(seconds) => reported(predict(&args.at.point()?)?.at, seconds)?,
        None => {
            let command = command(&model, &args.command).map_err(|e| e.in_file(&args.model))?;
            let (trials, at) = (args.run.trials(command)?, args.at.point()?);
            real(&model, &machine, at, trials, args.runs, &mut Bar::default())?
        }
    };
    let prediction = predict(&run.at)?;
    print(&prediction, &run.native.clone().unwrap_or_default(), args.json)?;
    output::warn_all(&prediction.warnings);
    if args.update {
        fold(&mut model, &run, &machine)?;
        files::save(&args.model, &model)?;
        output::note(format_args!("updated {}", args.model.display()));
    }
    Ok(())
}

fn print(prediction: &Prediction, native: &Native, as_json: bool) -> Result<()> {
    let seconds = native.wall.map(|wall| wall.min.0);
    let peak = native.peak.map(|peak| peak.0 as f64);
    let within = |interval: Interval, value: f64| (interval.low..=interval.high).contains(&value);
    if as_json {
        return output::print_json(&json!({
            "predicted": prediction,
            "measured": {"seconds": seconds, "peak_bytes": native.peak},
            "within_interval": {
                "seconds": seconds.map(|seconds| within(prediction.seconds, seconds)),
                "peak_bytes": prediction.peak_bytes.zip(peak).map(|(interval, peak)| within(interval, peak)),
            },
        }));
    }
    let heading = format!("{} on {}", prediction.at, prediction.machine);
    let mut table =
        Table::new([heading.as_str(), "predicted", "90% interval", "measured", "error", ""]);
    let mut row = |name: &str,
                   interval: Interval,
                   [estimate, range]: [String; 2],
                   value: f64,
                   shown: String| {
        let error = format!("{:+.1}%", 100.0 * (interval.estimate / value - 1.0));
        let verdict = if within(interval, value) { "inside" } else { "OUTSIDE" };
        table.row([name, &estimate, &range, &shown, &error, verdict]);
    };
    if let Some(seconds) = seconds {
        row(
            "run time",
            prediction.seconds,
            times(prediction.seconds),
            seconds,
            Seconds(seconds).to_string(),
        );
    }
    if let Some((interval, peak)) = prediction.peak_bytes.zip(peak) {
        row("peak memory", interval, sizes(interval), peak, Bytes(peak as u64).to_string());
    }
    output::print(table)
}
