//! `ecost estimate`: profile, fit and predict in one step.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ecost_model::Model;
use ecost_modeler::pilot::{self, Goal};
use ecost_profile::Profile;
use ecost_profiler::{Profiler, ProgressPattern, Runs, Stop};
use ecost_units::{Error, Result, Seconds};

use super::lab::Bench;
use super::predict::{At, Report};
use super::sizes::{Sizes, counts_workers};
use super::{fit, growing_file};
use crate::commands::measuring::{SweepArgs, measure};
use crate::{files, machines, output};

const DEFAULT_BUDGET: Seconds = Seconds(60.0);
/// A week: any longer budget is no limit in practice.
const LONGEST_BUDGET: f64 = 604_800.0;

/// The share of the budget for finding the file that the work grows with.
const FINDING_SHARE: f64 = 0.1;

/// Find out what to ask for: measure a program for a short while, and predict its real run
#[derive(clap::Args)]
#[command(after_help = output::examples("Examples:
  ecost estimate -- aligner genome.fa reads.fastq.gz
  ecost estimate --at n=20000 --budget 60s -- ./solver {n}
  ecost estimate --template melt.in --at n=40,steps=50000 -- lmp -in melt.in
  ecost estimate --input r1=a_1.fq.gz --input r2=a_2.fq.gz -- aligner {r1} {r2}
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
    let progress: Option<ProgressPattern> = args.progress.as_deref().map(str::parse).transpose()?;
    let options = ecost_profiler::Options { progress, ..args.sweep.run.options()? };
    let budget = args.budget.unwrap_or(DEFAULT_BUDGET).0.min(LONGEST_BUDGET);

    let (mut command, mut input) = (args.sweep.command.clone(), args.sweep.run.input(&options)?);
    if input.is_none()
        && at.iter().all(|(name, _)| counts_workers(&command, name))
        && scan.0.is_empty()
    {
        match growing_file::find(&command, &at, &options, FINDING_SHARE * budget)? {
            Some(found) => (command, input) = (found.command, Some(found.input)),
            None if options.progress.is_some() || !at.is_empty() => {}
            None => return Err(no_size(&command)),
        }
    }
    let sizes = Sizes::new(scan, at, &command, input.as_ref())?;
    let names = sizes.target.iter().map(|(name, _)| name.to_owned()).collect();
    let mut profiler = Profiler::new(command, names, input, options)?;
    if !args.sweep.no_timing {
        *profiler.machine() = machines::this().ok();
    }
    // What came before, such as measuring the machine once, takes at most half of the budget.
    let started = Instant::now() - began.elapsed().min(Duration::from_secs_f64(budget / 2.0));
    let measured = match sizes.is_complete {
        true => measure_listed(
            &args,
            &sizes,
            &mut profiler,
            started + Duration::from_secs_f64(0.93 * budget),
        ),
        false => measure_chosen(
            &args,
            &sizes,
            Bench { profiler: &mut profiler, started, may_trace: !args.sweep.no_trace },
            budget,
        ),
    };
    let mut profile = profiler.into_profile();
    if !sizes.is_complete {
        profile.target = Some(sizes.target.clone());
    }
    let model = measured.and_then(|()| fit::calibrated(&profile));
    let kept = match (&model, args.save_profile.clone()) {
        (Ok(_), asked) => asked,
        (Err(_), asked) => Some(files::for_unfinished(
            asked.unwrap_or_else(|| files::named_after(program, "profile")),
        )),
    };
    keep(&profile, kept)?;
    let model = model?;
    if args.output.is_none() {
        set_aside(&model_path, &model)?;
    }
    files::save(&model_path, &model)?;
    output::note(format_args!(
        "wrote {}, from {} sizes measured in {}",
        model_path.display(),
        profile.runs.len(),
        Seconds(began.elapsed().as_secs_f64())
    ));
    args.report.print(&model, &sizes.target, true)
}

fn no_size(command: &[String]) -> Error {
    let is_missing = |word: &&String| {
        let ending = Path::new(word).extension().and_then(|ending| ending.to_str());
        ending.is_some_and(|ending| ending.starts_with(char::is_alphabetic))
            && !Path::new(word).exists()
    };
    let cause = "there is no size to predict, and the command names no data file";
    let remedy = "give a size, as in --at n=2000, or --input FILE, or --progress PATTERN";
    match command.iter().skip(1).find(is_missing) {
        _ if command[0].contains(' ') => Error::new(cause, "put `sh -c` before a quoted command"),
        Some(word) => Error::new(format!("{cause} (`{word}` does not exist)"), remedy),
        None => Error::new(cause, remedy),
    }
}

/// Scripts share their interpreter's name, so the model at `path` may be of another command.
fn set_aside(path: &Path, model: &Model) -> Result<()> {
    if files::load_model(path).is_ok_and(|old| old.command != model.command) {
        let kept = files::for_unfinished(path.to_owned());
        std::fs::rename(path, &kept).map_err(|error| Error::io("write", &kept, &error))?;
        output::note(format_args!("moved the model of another command to {}", kept.display()));
    }
    Ok(())
}

fn measure_listed(
    args: &Args,
    sizes: &Sizes,
    profiler: &mut Profiler,
    deadline: Instant,
) -> Result<()> {
    let deadline = args.budget.map(|_| deadline);
    match measure(profiler, &sizes.listed, Runs { deadline, ..args.sweep.what() }) {
        Err(Stop::TimedOut(_)) if deadline.is_some_and(|deadline| Instant::now() >= deadline) => {
            output::warn("the budget ran out before every listed size was measured");
            Ok(())
        }
        result => Ok(result?),
    }
}

fn measure_chosen(args: &Args, sizes: &Sizes, mut bench: Bench, budget: f64) -> Result<()> {
    if args.sweep.no_timing {
        return Err(Error::new(
            "sizes are chosen by timing",
            "leave out --no-timing, or list sizes with -L",
        ));
    }
    let goal = Goal {
        target: &sizes.target,
        listed: &sizes.listed,
        workers: sizes.workers.as_deref(),
        can_run_target: sizes.can_run_target(bench.profiler.input()),
        budget,
    };
    pilot::measure(&mut bench, goal)
}

fn keep(profile: &Profile, path: Option<PathBuf>) -> Result<()> {
    let Some(path) = path.filter(|_| !profile.runs.is_empty()) else { return Ok(()) };
    files::save(&path, profile)?;
    output::note(format_args!("kept {} finished sizes in {}", profile.runs.len(), path.display()));
    Ok(())
}
