//! `ecost report`: Rust works the figures out, and the scripts in `page/` draw them with uPlot.

mod critical;
mod model;
mod page;
mod timeline;

use std::path::{Path, PathBuf};

use ecost::files;
use ecost::run::load_run;
use ecost_model::Model;
use ecost_record::Run;
use ecost_scheduler::Plan;
use ecost_units::stored::{self, Stored};
use ecost_units::{Error, Result};
use ecost_workflow::Resources;

use super::target::TargetArgs;
use crate::output;

/// Draw a model, a plan or a run as one HTML file that works offline
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ecost report matmul.model.json --at n=2000 -o matmul.html
  ecost report plan.json
  ecost report workflow.toml        # its last run")]
pub(crate) struct Args {
    /// A model, a plan from `ecost schedule -o`, or a run: its workflow, folder or record
    file: PathBuf,
    /// Where to write the page [default: FILE's name with .html, in this folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print the page's path and kind as JSON
    #[arg(long)]
    json: bool,
    /// Price a run with this resource file
    #[arg(long, value_name = "FILE")]
    resources: Option<PathBuf>,
    #[command(flatten, next_help_heading = "For a model")]
    target: TargetArgs,
}

enum Source {
    Model(Box<Model>),
    Plan(Plan),
    Run(Run),
}

pub(super) fn run(args: &Args) -> Result<()> {
    let source = read(&args.file)?;
    refuse_unused(args, &source)?;
    let name = Path::new(args.file.file_name().unwrap_or("run".as_ref()));
    let path = args.output.clone().unwrap_or_else(|| name.with_extension("html"));
    files::check_distinct(&path, &args.file)?;
    let name = name.to_string_lossy();
    let (kind, html) = match &source {
        Source::Model(model) => {
            ("model", page::of_model(&model::draw(model, &name, &args.target)?))
        }
        Source::Plan(plan) => ("plan", page::of_timeline(&timeline::of_plan(plan, &name))),
        Source::Run(run) => {
            let prices = args.resources.as_ref().map(|f| files::read_with(f, Resources::parse));
            ("run", page::of_timeline(&timeline::of_run(run, prices.transpose()?.as_ref())?))
        }
    };
    match &source {
        Source::Plan(_) => files::write(&path, html.as_bytes())?,
        Source::Model(model) if !model.is_private() => files::write(&path, html.as_bytes())?,
        Source::Model(_) | Source::Run(_) => files::write_private(&path, html.as_bytes())?,
    }
    let path = path.to_string_lossy();
    match args.json {
        true => output::print_json(&serde_json::json!({ "report": path, "kind": kind })),
        false => output::print(path),
    }
}

fn read(path: &Path) -> Result<Source> {
    if path.is_dir() {
        return load_run(path).map(Source::Run);
    }
    let text = files::read_text(path)?;
    let is_json = text.trim_start().starts_with('{');
    let source =
        || {
            match is_json.then(|| stored::format_of(&text)).transpose()?.flatten().as_deref() {
        Some(Model::FORMAT) => files::parse_model(&text).map(|model| Source::Model(model.into())),
        Some(Plan::FORMAT) => Plan::from_json(&text).map(Source::Plan),
        Some(Run::FORMAT) => Run::from_json(&text).map(Source::Run),
        Some(other) => Err(Error::new(
            format!("this is an {other} file, and not a model, a plan or a run"),
            "a profile becomes a model with `ecost fit`",
        )),
        None => load_run(path).map(Source::Run).map_err(|_| {
            Error::new(
                "this is not a model or a plan, nor a workflow with a readable run",
                "run the workflow first, or draw its plan from `ecost schedule WORKFLOW -o PLAN`",
            )
        }),
    }
        };
    source().map_err(|error| error.in_file(path))
}

fn refuse_unused(args: &Args, source: &Source) -> Result<()> {
    let refuse = |cause| Err(Error::new(cause, "leave it out").in_file(&args.file));
    match source {
        Source::Model(_) | Source::Plan(_) if args.resources.is_some() => {
            refuse("--resources prices a run, and this is not one")
        }
        Source::Plan(_) | Source::Run(_) if !args.target.stated()?.is_empty() => {
            refuse("--at is for a model, and this is not one")
        }
        _ => Ok(()),
    }
}
