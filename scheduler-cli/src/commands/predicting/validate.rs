//! `ecost validate`: a real run beside its prediction.

use std::path::PathBuf;

use ecost_machine::Machine;
use ecost_model::{Elsewhere, Model};
use ecost_predictor::prediction::Prediction;
use ecost_profile::redact::REDACTED;
use ecost_profile::{Native, Run, Timing};
use ecost_profiler::{Profiler, Repeats, Runs};
use ecost_units::{Bytes, Error, Interval, Point, Result, Seconds};
use serde_json::json;

use super::predict::{At, sizes, times};
use crate::commands::measuring::{RunArgs, measure};
use crate::table::Table;
use crate::{files, machines, output};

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
    let mut model = files::read_with(&args.model, files::parse_unredacted_model)?;
    if args.update {
        files::check_writable(&args.model)?;
    }
    let machine = match args.machine.as_deref() {
        None | Some(machines::THIS) => machines::this_beside(model.machine.as_ref())?,
        Some(name) => machines::resolve(name, "".as_ref())?,
    };
    let predict = |at: &Point| ecost_predictor::predict(&model, at, &machine, &Default::default());
    let run = match args.seconds {
        Some(seconds) => reported(predict(&args.at.point()?)?.at, seconds)?,
        None => real(&args, &model, &machine, |at| Ok(predict(at)?.at))?,
    };
    let prediction = predict(&run.at)?;
    print(&prediction, &run.native.clone().unwrap_or_default(), args.json)?;
    output::warn_all(&prediction.warnings);
    if args.update {
        fold(&mut model, &run, &machine);
        files::save(&args.model, &model)?;
        output::note(format_args!("updated {}", args.model.display()));
    }
    Ok(())
}

fn reported(at: Point, seconds: Seconds) -> Result<Run> {
    if seconds.0 <= 0.0 {
        return Err(Error::new("no run takes no time", "give --seconds a positive time"));
    }
    let wall = Some(Timing { runs: 1, min: seconds, median: seconds, max: seconds });
    Ok(Run { at, native: Some(Native { wall, ..Native::default() }), ..Run::default() })
}

fn real(
    args: &Args,
    model: &Model,
    machine: &Machine,
    complete: impl Fn(&Point) -> Result<Point>,
) -> Result<Run> {
    let command = if args.command.is_empty() { &model.command } else { &args.command };
    if command.is_empty() {
        let remedy = "give it after `--`, or give a time with --seconds";
        return Err(
            Error::new("the model does not record its command", remedy).in_file(&args.model)
        );
    }
    if command.iter().any(|word| word.contains(REDACTED)) {
        let quoted = shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default();
        let remedy = format!("put it in the place of {REDACTED}, and add: -- {quoted}");
        return Err(Error::new("the command needs a secret, which is not stored", remedy)
            .in_file(&args.model));
    }
    let mut options = args.run.options()?;
    if options.templates.is_empty() {
        options.templates = model.templates.iter().map(PathBuf::from).collect();
    }
    let (input, mut at) = (args.run.input(&options)?, args.at.point()?);
    if let Some(input) = input.as_ref().filter(|_| at.get(Point::INPUT).is_none()) {
        at = at.with(Point::INPUT, input.full().0 as f64);
    }
    if input.is_none() && model.parameters.iter().any(|name| name == Point::INPUT) {
        return Err(Error::new(
            "the command needs a file for {input}",
            "name it with --input FILE",
        ));
    }
    let at = complete(&at)?;
    let mut profiler = Profiler::new(command.clone(), model.parameters.clone(), input, options)?;
    *profiler.machine() = Some(machine.clone());
    let what = Runs { timing: Some(Repeats::Exactly(args.runs)), ..Runs::default() };
    measure(&mut profiler, &[at], what)?;
    profiler
        .into_profile()
        .runs
        .pop()
        .ok_or_else(|| Error::new("the run left no measurement", "try again"))
}

/// A run on the model's own kind of machine joins its measurements. One from another kind only
/// corrects the time there.
fn fold(model: &mut Model, run: &Run, machine: &Machine) {
    let is_elsewhere = match &model.machine {
        Some(home) => home.identity() != machine.identity(),
        None => machine.name != machines::THIS,
    };
    match run.native.as_ref().and_then(|native| native.wall).filter(|_| is_elsewhere) {
        Some(wall) => {
            model.elsewhere.retain(|known| {
                known.machine.identity() != machine.identity() || known.at != run.at
            });
            model.elsewhere.push(Elsewhere {
                machine: machine.clone(),
                at: run.at.clone(),
                seconds: wall.min,
            });
        }
        None => {
            model.machine.get_or_insert_with(|| machine.clone());
            ecost_modeler::fold(model, run);
            model.calibration = ecost_predictor::calibrate(model);
        }
    }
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
