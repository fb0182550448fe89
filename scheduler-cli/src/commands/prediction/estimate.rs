//! `ecost estimate`: profile, fit and predict in one step.

use std::path::{Path, PathBuf};
use std::time::Instant;

use ecost::estimate::{Estimate, Question, estimate};
use ecost::files;
use ecost_profile::Profile;
use ecost_profiler::ProgressPattern;
use ecost_units::{Error, Result, Seconds};

use super::predict::Report;
use crate::args::{At, SweepArgs};
use crate::output;
use crate::progress::Bar;

/// Find out what to ask for: measure a program for a short while, and predict its real run
#[derive(clap::Args)]
#[command(after_help = output::examples("Examples:
  ecost estimate -- aligner genome.fa reads.fastq.gz
  ecost estimate --at n=20000 --budget 60s -- ./solver {n}
  ecost estimate --template melt.in --at n=40,steps=50000 -- lmp -in melt.in
  ecost estimate --input r1=a_1.fq.gz --input r2=a_2.fq.gz -- aligner {r1} {r2}
  ecost estimate -L solver cg,lu --at n=2000 -- ./solve {solver} {n}
  ecost estimate -L n 60,90,120,150,180,210 --at n=1500 -- ./matmul {n}"))]
pub(crate) struct Args {
    #[command(flatten)]
    at: At,
    /// The time to spend measuring [default: 60s, or no limit if -L lists every size]
    #[arg(long, value_name = "TIME")]
    budget: Option<Seconds>,
    /// A regular expression for the lines that tell the program's progress, such as 'step (\d+)'
    #[arg(long, value_name = "PATTERN")]
    progress: Option<String>,
    /// Where to write the model [default: PROGRAM.model.json]
    #[arg(short, long, value_name = "MODEL")]
    output: Option<PathBuf>,
    /// Keep the profile too, as is done unasked when the estimate fails
    #[arg(long, value_name = "PROFILE")]
    save_profile: Option<PathBuf>,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    sweep: SweepArgs,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let began = Instant::now();
    let (scan, at) = (args.sweep.scan.parse()?, args.at.point()?);
    let program = Path::new(&args.sweep.command[0]);
    let model_path = args.output.clone().unwrap_or_else(|| files::named_after(program, "model"));
    for path in [&model_path].into_iter().chain(&args.save_profile) {
        files::check_writable(path)?;
        args.sweep.files().try_for_each(|input| files::check_distinct(path, &input))?;
    }
    args.report.machines.check()?;
    let open: Vec<_> = scan.names().into_iter().filter(|names| names.agrees_with(&at)).collect();
    if let (Some(_), [first, _, ..]) = (args.report.format, &open[..]) {
        let remedy = format!("say which, as in --at {first}, or leave out --format");
        return Err(Error::new("a request is for one name, and -L lists several", remedy));
    }
    let progress: Option<ProgressPattern> = args.progress.as_deref().map(str::parse).transpose()?;
    let mut trials = args.sweep.run.trials(&args.sweep.command)?;
    trials.options.progress = progress;
    let question = Question { at, scan, budget: args.budget, plan: args.sweep.measurement() };
    let Estimate { target, profile, model } = estimate(trials, question, &mut Bar::default())?;
    let is_whole = model.as_ref().is_ok_and(|model| model.failed.is_empty());
    let kept = match (is_whole, args.save_profile.clone()) {
        (true, asked) => asked,
        (false, asked) => Some(files::for_unfinished(
            asked.unwrap_or_else(|| files::named_after(program, "profile")),
        )),
    };
    keep(&profile, kept)?;
    let model = model?;
    let model_path = if is_whole { model_path } else { files::for_unfinished(model_path) };
    if args.output.is_none() {
        files::set_aside(&model_path, &model)?;
    }
    files::save(&model_path, &model)?;
    output::note(format_args!(
        "wrote {}, from {} sizes measured in {}",
        model_path.display(),
        profile.runs.len(),
        Seconds(began.elapsed().as_secs_f64())
    ));
    args.report.print(&model_path, &model, &target, true)?;
    // The names that failed make the estimate fail, now that the others are shown.
    model.failed.iter().try_for_each(|names| model.select(names).map(drop))
}

fn keep(profile: &Profile, path: Option<PathBuf>) -> Result<()> {
    let Some(path) = path.filter(|_| !profile.runs.is_empty()) else { return Ok(()) };
    files::save(&path, profile)?;
    output::note(format_args!("kept {} finished sizes in {}", profile.runs.len(), path.display()));
    Ok(())
}
