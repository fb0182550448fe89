//! `ecost report`: Rust works the figures out, and the scripts in `page/` draw them with uPlot.

mod model;
mod page;
mod timeline;

use std::path::{Path, PathBuf};

use ecost::advise::Advice;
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
use page::{MODEL, TIMELINE, assemble};

/// Draw advice, a model, a plan or a run as one HTML file that works offline
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ecost report matmul.model.json --at n=2000 -o matmul.html
  ecost report plan.json
  ecost report workflow.toml        # its last run")]
pub(crate) struct Args {
    /// Saved advice, a model, a plan from `ecost schedule -o`, or a run: its workflow, folder or record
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
    Advice(Advice),
}

pub(super) fn run(args: &Args) -> Result<()> {
    let source = read(&args.file)?;
    refuse_unused(args, &source)?;
    let name = Path::new(args.file.file_name().unwrap_or("run".as_ref()));
    let path = args.output.clone().unwrap_or_else(|| name.with_extension("html"));
    files::check_distinct(&path, &args.file)?;
    let name = name.to_string_lossy();
    let (kind, html, is_private) = match &source {
        Source::Model(model) => {
            let figures = model::draw(model, &name, &args.target)?;
            ("model", assemble(&figures, MODEL), model.is_private())
        }
        Source::Advice(advice) => ("advice", assemble(advice, page::ADVICE), false),
        Source::Plan(plan) => ("plan", assemble(&timeline::of_plan(plan, &name), TIMELINE), false),
        Source::Run(run) => {
            let prices = args.resources.as_ref().map(|f| files::read_with(f, Resources::parse));
            let figures = timeline::of_run(run, &args.file, prices.transpose()?.as_ref())?;
            ("run", assemble(&figures, TIMELINE), true)
        }
    };
    let write = if is_private { files::write_private } else { files::write };
    write(&path, html.as_bytes())?;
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
    files::read_with(path, |text| {
        let format =
            if text.trim_start().starts_with('{') { stored::format_of(text)? } else { None };
        match format.as_deref() {
            Some(Model::FORMAT) => {
                files::parse_model(text).map(|model| Source::Model(model.into()))
            }
            Some(Advice::FORMAT) => Advice::from_json(text).map(Source::Advice),
            Some(Plan::FORMAT) => Plan::from_json(text).map(Source::Plan),
            Some(Run::FORMAT) => Run::from_json(text).map(Source::Run),
            Some(other) => Err(Error::new(
                format!("this is an {other} file, and not a model, a plan or a run"),
                "a profile becomes a model with `ecost fit`",
            )),
            None => load_run(path).map(Source::Run).or(Err(Error::new(
                "this is not a model or a plan, nor a workflow with a readable run",
                "run the workflow first, or draw its plan from `ecost schedule WORKFLOW -o PLAN`",
            ))),
        }
    })
}

fn refuse_unused(args: &Args, source: &Source) -> Result<()> {
    let refuse = |cause| Err(Error::new(cause, "leave it out").in_file(&args.file));
    match source {
        Source::Model(_) | Source::Plan(_) | Source::Advice(_) if args.resources.is_some() => {
            refuse("--resources prices a run, and this is not one")
        }
        Source::Plan(_) | Source::Run(_) | Source::Advice(_)
            if !args.target.at.point()?.is_empty() =>
        {
            refuse("--at is for a model, and this is not one")
        }
        _ => Ok(()),
    }
}
