//! Carries out the runs that a survey asks for.

use std::time::{Duration, Instant};

use ecost_formats::machine::Machine;
use ecost_formats::model::Model;
use ecost_formats::profile::Profile;
use ecost_formats::{Error, Point, Result};
use ecost_modeler::survey::{self, Lab, Trial};
use ecost_profiler::{Profiler, Repeats, Stop, What};

use super::fit;
use crate::commands::measuring::measure;
use crate::machines;

pub(super) struct Bench<'a> {
    profiler: &'a mut Profiler,
    started: Instant,
    fitted: Option<(Model, Machine)>,
    failures: Vec<(Point, Error)>,
    worked: Vec<Point>,
}

/// What a survey found.
pub(super) struct Surveyed {
    /// The sizes for the model, as the profile has them.
    used: Vec<Point>,
    warning: Option<String>,
}

impl Surveyed {
    /// Leaves in `profile` what the model should rest on.
    pub(super) fn apply(self, profile: &mut Profile) {
        profile.runs.retain(|run| self.used.contains(&run.at));
        if let Some(largest) = profile.runs.last_mut() {
            largest.warnings.extend(self.warning);
        }
    }
}

fn after(seconds: f64) -> Option<Instant> {
    Some(Instant::now() + Duration::from_secs_f64(seconds.max(0.0)))
}

impl<'a> Bench<'a> {
    pub(super) fn new(profiler: &'a mut Profiler) -> Self {
        Self {
            profiler,
            started: Instant::now(),
            fitted: None,
            failures: Vec::new(),
            worked: Vec::new(),
        }
    }

    /// Chooses and measures sizes.
    pub(super) fn survey(
        mut self,
        target: &Point,
        listed: &[Point],
        budget: f64,
    ) -> Result<Surveyed> {
        let used = survey::survey(&mut self, target, listed, budget)?;
        Ok(Surveyed { used: self.settled(&used)?, warning: self.failure_ahead() })
    }

    /// Many programs refuse small sizes, but one that fails above all that worked may fail for good.
    fn failure_ahead(&self) -> Option<String> {
        let is_passed = |at: &Point| self.worked.iter().any(|worked| worked.covers(at));
        let (_, error) = self.failures.iter().find(|(at, _)| !is_passed(at))?;
        let what = error.cause().split("; its stderr").next().unwrap_or_default();
        Some(format!(
            "{what}, and no larger size worked, so the real run may fail too; run that size by hand"
        ))
    }

    fn settled(&mut self, points: &[Point]) -> Result<Vec<Point>> {
        points.iter().map(|point| self.profiler.settle(point)).collect()
    }
}

impl Lab for Bench<'_> {
    fn run(&mut self, at: &Point, trace: bool, limit: f64) -> Result<Trial> {
        let at = self.profiler.settle(at)?;
        let what = What { trace, timing: Some(Repeats::Exactly(1)), deadline: after(limit) };
        match measure(self.profiler, std::slice::from_ref(&at), what) {
            Err(Stop::TimedOut(_)) => return Ok(Trial::TimedOut),
            Err(Stop::Failed(error)) => {
                self.failures.push((at, error.clone()));
                return Ok(Trial::Failed(error));
            }
            result => result?,
        }
        self.worked.push(at.clone());
        let run = self.profiler.run(&at).unwrap_or_default();
        let wall = run.native.as_ref().and_then(|native| native.wall);
        Ok(wall.map_or(Trial::TimedOut, |wall| {
            Trial::Done(wall.min.0, run.instructions().filter(|_| trace))
        }))
    }

    fn repeat(&mut self, points: &[Point], seconds: f64) -> Result<()> {
        if points.is_empty() || seconds <= 0.0 {
            return Ok(());
        }
        let what =
            What { trace: false, timing: Some(Repeats::Exactly(8)), deadline: after(seconds) };
        match measure(self.profiler, points, what) {
            Err(Stop::TimedOut(_)) => Ok(()),
            result => Ok(result?),
        }
    }

    fn refit(&mut self, points: &[Point]) -> Result<()> {
        let (points, mut profile) = (self.settled(points)?, self.profiler.profile());
        profile.runs.retain(|run| points.contains(&run.at));
        self.fitted = Some(match self.fitted.take() {
            // Later sizes are only timed, so the loops and references stand.
            Some((mut model, machine)) => {
                profile
                    .runs
                    .iter()
                    .filter(|r| r.trace.is_none())
                    .for_each(|r| ecost_modeler::fold(&mut model, r));
                ecost_predictor::calibrate(&mut model);
                (model, machine)
            }
            None => (fit::calibrated(&profile)?, machines::this_beside(profile.machine.as_ref())?),
        });
        Ok(())
    }

    fn predict(&self, at: &Point) -> Result<(f64, f64)> {
        let unfitted = || Error::new("no size was measured", "list sizes with -L");
        let (model, machine) = self.fitted.as_ref().ok_or_else(unfitted)?;
        let seconds =
            ecost_predictor::predict(model, at, machine, &Default::default())?.seconds.estimate;
        Ok((survey::work(model, at), seconds))
    }

    fn spent(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }
}
