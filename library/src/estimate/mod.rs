//! Measuring a program within a budget, at sizes that are chosen to tell most about the real one.

mod growing_file;
mod runner;
mod sizes;

use std::path::Path;
use std::time::{Duration, Instant};

use ecost_model::Model;
use ecost_modeler::pilot::{self, Goal};
use ecost_profile::Profile;
use ecost_profiler::{Profiler, Runs, Stop};
use ecost_units::{Error, Point, Result, Seconds};

use crate::machines;
use crate::measure::{Scan, Trials, Watcher, measure};
use runner::PilotRunner;
use sizes::{Sizes, counts_workers};

/// The time that is spent measuring, unless another is given.
pub const DEFAULT_BUDGET: Seconds = Seconds(60.0);
/// A week: any longer budget is no limit in practice.
const LONGEST_BUDGET: f64 = 604_800.0;

/// The share of the budget for finding the file that the work grows with.
const FINDING_SHARE: f64 = 0.1;

/// What to estimate.
pub struct Question {
    /// The real size. If it is empty, the command's files give it.
    pub at: Point,
    /// Sizes that must be measured.
    pub scan: Scan,
    /// The time to spend: by default a minute, or no limit if `scan` lists every size.
    pub budget: Option<Seconds>,
    /// What to measure at each size.
    pub plan: Runs,
}

/// What an estimate found.
pub struct Estimate {
    /// The real size.
    pub target: Point,
    /// The runs that finished, which are worth keeping if there is no model.
    pub profile: Profile,
    /// The model, or what stopped the measurements or their fit.
    pub model: Result<Model>,
}

/// Measures a program and fits its model.
pub fn estimate(trials: Trials, question: Question, watcher: &mut dyn Watcher) -> Result<Estimate> {
    let (began, Question { at, scan, budget: stated, plan }) = (Instant::now(), question);
    let budget = stated.unwrap_or(DEFAULT_BUDGET).0.min(LONGEST_BUDGET);
    let (mut input, Trials { mut command, options, .. }) = (trials.open_inputs()?, trials);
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
    if plan.timing.is_some() {
        *profiler.machine() = machines::this().ok();
    }
    // What came before, such as measuring the machine once, takes at most half of the budget.
    let started = Instant::now() - began.elapsed().min(Duration::from_secs_f64(budget / 2.0));
    let measured = if sizes.is_complete {
        let deadline = stated.map(|_| started + Duration::from_secs_f64(0.93 * budget));
        match measure(&mut profiler, &sizes.listed, Runs { deadline, ..plan }, watcher) {
            Err(Stop::TimedOut(_)) if deadline.is_some_and(|end| Instant::now() >= end) => {
                log::warn!("the budget ran out before every listed size was measured");
                Ok(())
            }
            result => result.map_err(Error::from),
        }
    } else if plan.timing.is_none() {
        Err(Error::new(
            "sizes are chosen by timing",
            "leave out --no-timing, or list sizes with -L",
        ))
    } else {
        let goal = Goal {
            target: &sizes.target,
            listed: &sizes.listed,
            workers: sizes.workers.as_deref(),
            compares_workers: sizes.compares_workers,
            can_run_target: sizes.can_run_target(profiler.input()),
            budget,
        };
        pilot::measure(
            &mut PilotRunner { profiler: &mut profiler, started, may_trace: plan.trace, watcher },
            goal,
        )
    };
    let mut profile = profiler.into_profile();
    if !sizes.is_complete {
        profile.target = Some(sizes.target.clone());
    }
    let model = measured.and_then(|()| crate::fit::fit(&profile));
    Ok(Estimate { target: sizes.target, profile, model })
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
