//! `ecost fit`

use std::path::PathBuf;

use ecost_model::Model;
use ecost_profile::Profile;
use ecost_units::Result;

use super::show;
use crate::commands::exchanging::Sources;
use crate::{files, output};

/// Fit a scaling model to a profile, or to measurements from other tools
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ecost fit matmul.profile.json -o matmul.model.json
  ecost fit timings.csv -o solver.model.json")]
pub(crate) struct Args {
    #[command(flatten)]
    sources: Sources,
    /// Where to write the model [default: NAME.model.json]
    #[arg(short, long, value_name = "MODEL")]
    output: Option<PathBuf>,
    /// Print the model's formulas as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let source = args.sources.first();
    let path = args.output.unwrap_or_else(|| files::named_after(source, "model"));
    files::check_distinct(&path, source)?;
    let model = calibrated(&args.sources.load()?).map_err(|error| error.in_file(source))?;
    files::save(&path, &model)?;
    output::warn_all(&model.warnings);
    output::note(format_args!("wrote {}", path.display()));
    match args.json {
        true => output::print_json(
            &serde_json::json!({"model": path.to_string_lossy(), "totals": model.totals}),
        ),
        false => output::print(show::totals(&model)),
    }
}

/// The model of a profile, with its time model fitted to the timed runs. Where ecost chose the
/// sizes, a trace that the native runs contradict is left out: no counts are better than wrong ones.
pub(super) fn calibrated(profile: &Profile) -> Result<Model> {
    let mut model = ecost_modeler::fit(profile)?;
    model.calibration = ecost_predictor::calibrate(&model);
    if model.target.is_some() && ecost_predictor::contradicts_trace(&model) {
        output::note("the native runs contradict the trace, so there are no counts or misses");
        let mut untraced = profile.clone();
        untraced.runs.iter_mut().for_each(|run| run.trace = None);
        return ecost_modeler::fit(&untraced);
    }
    Ok(model)
}
