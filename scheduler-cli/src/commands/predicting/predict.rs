//! `ecost predict`, and the report that `estimate` shares with it.

use std::path::PathBuf;

use ecost_formats::export::{BatchSystem, JobRequest};
use ecost_formats::model::Model;
use ecost_formats::prediction::{Interval, Prediction};
use ecost_formats::{Bytes, Error, Point, Result, Seconds};
use ecost_predictor::{Options, TimeModel};
use serde_json::{Value, json};

use crate::machines::MachineArgs;
use crate::table::Table;
use crate::{files, output};

/// Predict flops, cache misses, time and memory from a model
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ecost predict matmul.model.json --at n=2000
  ecost predict matmul.model.json --at n=2000 --machine this --machine epyc-7763
  sbatch $(ecost predict matmul.model.json --at n=2000 --format sbatch) job.sh")]
pub(crate) struct Args {
    /// The model, from `ecost estimate` or `ecost fit`
    model: PathBuf,
    #[command(flatten)]
    at: At,
    #[command(flatten)]
    report: Report,
}

/// The size that a command is about.
#[derive(clap::Args)]
pub(crate) struct At {
    /// The size, as in n=2000 or n=2000,threads=8; may be repeated
    #[arg(long = "at", value_name = "NAME=VALUE")]
    values: Vec<String>,
}

impl At {
    pub(crate) fn point(&self) -> Result<Point> {
        if self.values.is_empty() { Ok(Point::default()) } else { self.values.join(",").parse() }
    }
}

/// Which predictions to print, and how.
#[derive(clap::Args)]
pub(super) struct Report {
    #[command(flatten)]
    pub(super) machines: MachineArgs,
    /// How work and misses become time
    #[arg(long, value_name = "NAME", default_value = "curves", value_parser = ["curves", "grads"])]
    time_model: String,
    /// Print a resource request at the 99% bound: sbatch, pbs, lsf or htcondor
    #[arg(long, value_name = "SYSTEM", conflicts_with = "json")]
    format: Option<BatchSystem>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let at = args.at.point()?;
    args.report.print(&files::load_model(&args.model)?, &at)
}

impl Report {
    pub(super) fn print(&self, model: &Model, at: &Point) -> Result<()> {
        let mut options = Options::default();
        options.time_model =
            if self.time_model == "grads" { TimeModel::Grads } else { TimeModel::Curves };
        let machines = self.machines.machines(model)?;
        let predict = |machine| ecost_predictor::predict(model, at, machine, &options);
        let mut predictions: Vec<Prediction> =
            machines.iter().map(predict).collect::<Result<_>>()?;
        predictions.sort_by(|a, b| a.seconds.estimate.total_cmp(&b.seconds.estimate));
        match (&predictions[..], self.format) {
            _ if self.json => output::print_json(
                &json!({"predictions": predictions.iter().map(to_json).collect::<Vec<_>>()}),
            )?,
            ([only], Some(system)) => output::print(request(only).arguments(system).join(" "))?,
            (_, Some(_)) => {
                return Err(Error::new(
                    "a request is for one machine",
                    "give one --machine with --format",
                ));
            }
            ([only], None) => output::print(single(only))?,
            (several, None) => output::print(ranked(several))?,
        }
        output::warn_once(predictions.iter().map(|p| (&p.machine, &p.warnings)));
        Ok(())
    }
}

fn to_json(prediction: &Prediction) -> Value {
    let (mut value, request) = (json!(prediction), prediction.request());
    value["request"] = json!({"seconds": request.time, "bytes": request.memory});
    value
}

fn request(prediction: &Prediction) -> JobRequest {
    let request = prediction.request();
    let several = |count: u32| Some(count).filter(|count| *count > 1);
    JobRequest {
        time: Some(request.time),
        memory: request.memory,
        cores: several(prediction.threads),
        ranks: several(prediction.ranks),
    }
}

/// An interval's estimate and its range, as times.
pub(super) fn times(interval: Interval) -> [String; 2] {
    let [estimate, low, high] = [interval.estimate, interval.low, interval.high].map(Seconds);
    [estimate.to_string(), format!("{low} to {high}")]
}

/// An interval's estimate and its range, as sizes.
pub(super) fn sizes(interval: Interval) -> [String; 2] {
    let [estimate, low, high] =
        [interval.estimate, interval.low, interval.high].map(|b| Bytes(b as u64));
    [estimate.to_string(), format!("{low} to {high}")]
}

fn single(prediction: &Prediction) -> Table {
    /// Less than this is the loader reading libraries.
    const NOTABLE_BYTES: f64 = 1e5;
    let heading = format!("{} on {}", prediction.at, prediction.machine);
    let mut table = Table::new([heading.as_str(), "estimate", "90% interval"]);
    let counts =
        [("flops", prediction.flops), ("instructions", prediction.instructions)].into_iter();
    let misses =
        prediction.misses.iter().map(|(level, count)| (format!("{level} misses"), Some(*count)));
    let tlb = ("TLB misses".to_owned(), prediction.tlb_misses);
    for (name, count) in
        counts.map(|(name, count)| (name.to_owned(), count)).chain(misses).chain([tlb])
    {
        count.into_iter().for_each(|count| table.row([&name, &output::count(count)]));
    }
    for (name, bytes) in [("read", prediction.read_bytes), ("written", prediction.written_bytes)] {
        let notable = bytes.filter(|bytes| *bytes >= NOTABLE_BYTES);
        notable.into_iter().for_each(|bytes| table.row([name, &Bytes(bytes as u64).to_string()]));
    }
    if let Some(sent) = &prediction.communication {
        table.row(["messages per rank", &output::count(sent.messages)]);
        table.row(["sent per rank", &Bytes(sent.bytes as u64).to_string()]);
        table.row(["communication time", &Seconds(sent.seconds).to_string()]);
        sent.gamma.into_iter().for_each(|gamma| table.row(["Γ", &format!("{gamma:.1}")]));
    }
    table.row(["run time".to_owned()].into_iter().chain(times(prediction.seconds)));
    if let Some(peak) = prediction.peak_bytes {
        table.row(["peak memory".to_owned()].into_iter().chain(sizes(peak)));
    }
    table
}

fn ranked(predictions: &[Prediction]) -> Table {
    let levels = predictions.iter().map(|p| &p.misses).max_by_key(|misses| misses.len());
    let levels: Vec<&String> = levels.into_iter().flat_map(|misses| misses.keys()).collect();
    let headings =
        ["machine", "run time", "90% interval", "peak memory", "flops"].map(str::to_owned);
    let mut table = Table::new(
        headings.into_iter().chain(levels.iter().map(|level| format!("{level} misses"))),
    );
    for prediction in predictions {
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let peak = prediction.peak_bytes.map(|peak| Bytes(peak.estimate as u64).to_string());
        let misses = levels.iter().map(|level| prediction.misses.get(*level).copied());
        let counts = [prediction.flops]
            .into_iter()
            .chain(misses)
            .map(|count| or_dash(count.map(output::count)));
        let first = [prediction.machine.clone()].into_iter().chain(times(prediction.seconds));
        table.row(first.chain([or_dash(peak)]).chain(counts));
    }
    table
}
