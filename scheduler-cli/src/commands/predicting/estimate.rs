//! `ecost estimate`: profile, fit and predict in one step.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ecost_formats::profile::Profile;
use ecost_formats::{Error, Point, Result, Seconds, text};
use ecost_profiler::{Input, Profiler, Stop, What};

use super::fit;
use super::lab::{Bench, Surveyed};
use super::predict::{At, Report};
use crate::commands::measuring::{SweepArgs, measure};
use crate::{files, machines, output};

const DEFAULT_BUDGET: Seconds = Seconds(60.0);
/// A week: any longer budget is no limit in practice.
const LONGEST_BUDGET: f64 = 604_800.0;

/// Measure a program at small sizes, and predict its cost at a large one
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ecost estimate --at n=20000 --budget 60s -- ./solver {n}
  ecost estimate -L n 60,90,120,150,180,210 --at n=1500 -- ./matmul {n}
  ecost estimate --input reads.fastq -- aligner genome.fa {input}")]
pub(crate) struct Args {
    #[command(flatten)]
    at: At,
    /// The time to spend measuring [default: 60s, or no limit if -L lists every size]
    #[arg(long, value_name = "TIME")]
    budget: Option<Seconds>,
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
    let started = Instant::now();
    let options = args.sweep.run.options()?;
    let sizes = Sizes::new(&args, options.input.as_ref())?;
    let program = Path::new(&args.sweep.command[0]);
    let model_path = args.output.clone().unwrap_or_else(|| files::named_after(program, "model"));
    for path in [&model_path].into_iter().chain(&args.save_profile) {
        files::check_writable(path)?;
        let mut read = args.sweep.run.input.iter().map(PathBuf::as_path).chain([program]);
        read.try_for_each(|input| files::check_distinct(path, input))?;
    }
    let names = sizes.target.iter().map(|(name, _)| name.to_owned()).collect();
    let mut profiler = Profiler::new(args.sweep.command.clone(), names, options)?;
    args.report.machines.check()?;

    let used = sizes.measure(&args, &mut profiler, started);
    let mut profile = profiler.profile();
    drop(profiler);
    let model = used.and_then(|surveyed| {
        surveyed.into_iter().for_each(|surveyed| surveyed.apply(&mut profile));
        fit::calibrated(&profile)
    });
    let kept = match (&model, args.save_profile.clone()) {
        (Ok(_), asked) => asked,
        (Err(_), asked) => Some(files::for_unfinished(
            asked.unwrap_or_else(|| files::named_after(program, "profile")),
        )),
    };
    keep(&profile, kept)?;
    let model = model?;
    files::save(&model_path, &model)?;
    output::note(format_args!(
        "wrote {}, from {} sizes measured in {}",
        model_path.display(),
        profile.runs.len(),
        Seconds(started.elapsed().as_secs_f64())
    ));
    args.report.print(&model, &sizes.target)
}

fn keep(profile: &Profile, path: Option<PathBuf>) -> Result<()> {
    let Some(path) = path.filter(|_| !profile.runs.is_empty()) else { return Ok(()) };
    files::save(&path, profile)?;
    output::note(format_args!("kept {} finished sizes in {}", profile.runs.len(), path.display()));
    Ok(())
}

/// What the user said about sizes.
struct Sizes {
    target: Point,
    /// Every combination of the listed values.
    listed: Vec<Point>,
    /// Whether the listed points name every parameter.
    is_complete: bool,
}

impl Sizes {
    fn new(args: &Args, input: Option<&Input>) -> Result<Self> {
        let (mut scan, mut target) = (args.sweep.scan.parse()?, args.at.point()?);
        if let Some(input) = input {
            let full = target.get(Input::PARAMETER).unwrap_or(input.full().0 as f64);
            target = target.with(Input::PARAMETER, full);
            if let Some(listed) = input.listed().filter(|_| !scan.has(Input::PARAMETER)) {
                let smaller =
                    listed.iter().map(|bytes| bytes.0 as f64).filter(|bytes| *bytes != full);
                scan.add(Input::PARAMETER, smaller.collect())?;
            }
        }
        if target.is_empty() {
            return Err(Error::new("there is no size to predict", "give one, as in --at n=2000"));
        }
        let names = scan.names();
        let first = scan.points().into_iter().next().unwrap_or_default();
        for (name, value) in first.iter() {
            if target.get(name).is_none()
                && scan.points().iter().all(|p| p.get(name) == Some(value))
            {
                target = target.with(name, value);
            }
        }
        if let Some(name) = names.iter().find(|name| target.get(name).is_none()) {
            let stray = target.iter().find(|(name, _)| !scan.has(name) && !mentions(args, name));
            return Err(match stray {
                Some((stray, _)) => {
                    text::unknown("parameter", stray, names.iter().map(String::as_str))
                }
                None => Error::new(format!("`{name}` has no target"), format!("add --at {name}=…")),
            });
        }
        for (name, most) in
            target.iter().filter(|(name, _)| counts_workers(&args.sweep.command, name))
        {
            if !scan.has(name) {
                scan.add(name, worker_counts(most))?;
            }
        }
        let is_complete = target.iter().all(|(name, _)| scan.has(name));
        Ok(Self { listed: scan.points(), target, is_complete })
    }

    /// Measures, and returns what a survey found, unless every size was listed.
    fn measure(
        &self,
        args: &Args,
        profiler: &mut Profiler,
        started: Instant,
    ) -> Result<Option<Surveyed>> {
        let budget = args.budget.unwrap_or(DEFAULT_BUDGET).0.min(LONGEST_BUDGET);
        if !self.is_complete && args.sweep.no_timing {
            return Err(Error::new(
                "sizes are chosen by timing",
                "leave out --no-timing, or list sizes with -L",
            ));
        }
        if !args.sweep.no_timing {
            *profiler.machine() = machines::this().ok();
        }
        // Measuring the machine, once, comes out of the budget but takes at most half of it.
        let budget = budget - started.elapsed().as_secs_f64().min(budget / 2.0);
        if !self.is_complete {
            return Bench::new(profiler).survey(&self.target, &self.listed, budget).map(Some);
        }
        let deadline = args.budget.map(|_| Instant::now() + Duration::from_secs_f64(0.93 * budget));
        match measure(profiler, &self.listed, What { deadline, ..args.sweep.what() }) {
            Err(Stop::TimedOut(_))
                if deadline.is_some_and(|deadline| Instant::now() >= deadline) =>
            {
                output::warn("the budget ran out before every listed size was measured");
                Ok(None)
            }
            result => Ok(result.map(|()| None)?),
        }
    }
}

fn mentions(args: &Args, name: &str) -> bool {
    args.sweep.command.iter().any(|word| word.contains(&format!("{{{name}}}")))
}

/// Whether `name` is a number of threads or ranks, which must not shrink along with the size.
fn counts_workers(command: &[String], name: &str) -> bool {
    let is_launcher = |word: &String| {
        ["mpirun", "mpiexec", "srun"].iter().any(|launcher| word.contains(launcher))
    };
    let follows_flag = |pair: &[String]| {
        ["-n", "-np"].contains(&pair[0].as_str()) && pair[1] == format!("{{{name}}}")
    };
    let counts_ranks = command.iter().any(is_launcher)
        && command.windows(2).find(|p| p[0].starts_with("-n")).is_some_and(follows_flag);
    ["threads", "ranks"].contains(&name) || counts_ranks
}

/// Up to three counts of workers that this machine has cores for.
fn worker_counts(target: f64) -> Vec<f64> {
    let most = target.min(ecost_profiler::machine::cores().max(2).into());
    let mut counts = vec![1.0, most.min(2.0), most];
    counts.dedup();
    counts
}
