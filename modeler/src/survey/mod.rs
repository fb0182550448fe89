//! Chooses the sizes to measure, within a budget and below a tenth of the target's work.
//!
//! Native probes find a size at which the program's work shows above its start-up. Instrumented
//! runs climb from there while they are cheap. What is left of the budget goes to native runs at
//! the largest sizes allowed, because those narrow the interval most.

mod path;
mod probe;
mod work;

use ecost_formats::{Error, Point, Result};

use path::Path;
pub use work::work;

/// No run does more than this share of the target's work; the margin covers the model's error.
const MOST_WORK: f64 = 0.095;
/// The whole survey costs no more than this share of the real run, or else [`SHORT_SECONDS`].
const MOST_COST: f64 = 0.17;
const SHORT_SECONDS: f64 = 9.0;
/// The part of that, and of the budget, that instrumented runs may take.
const TRACING_SHARE: f64 = 0.35;
/// The instrumented sizes aimed for.
const WANTED_SIZES: usize = 6;
/// The factor in work from one instrumented size to the next.
const WORK_STEP: f64 = 2.5;

/// The instructions within which runs differ by little more than start-up's jitter.
const FAINT_INSTRUCTIONS: f64 = 1e5;

/// What became of a run.
#[derive(Clone, Debug, PartialEq)]
pub enum Trial {
    /// It ended well: the seconds of the fastest native run, and instructions if it was traced.
    Done(f64, Option<f64>),
    /// It was stopped at its time limit.
    TimedOut,
    /// The program failed.
    Failed(Error),
}

/// Runs programs for a survey. An `Err` ends the survey at once.
pub trait Lab {
    /// Runs `at` natively once, after an instrumented run if `trace`, within `limit` seconds.
    fn run(&mut self, at: &Point, trace: bool, limit: f64) -> Result<Trial>;
    /// Times `points` again, interleaved, for about `seconds` in all.
    fn repeat(&mut self, points: &[Point], seconds: f64) -> Result<()>;
    /// Fits a model to the runs at `points`; after that, [`Lab::predict`] uses it.
    fn refit(&mut self, points: &[Point]) -> Result<()>;
    /// The work beyond start-up, in any unit, and the seconds that the latest model gives for `at`.
    fn predict(&self, at: &Point) -> Result<(f64, f64)>;
    /// The seconds spent so far.
    fn spent(&self) -> f64;
}

/// Measures sizes for a prediction at `target`, and returns those that the model should use.
///
/// Each of the `listed` parameters takes all of its values at every chosen size.
pub fn survey(
    lab: &mut dyn Lab,
    target: &Point,
    listed: &[Point],
    budget: f64,
) -> Result<Vec<Point>> {
    let path = Path::new(target, |name| listed.iter().any(|point| point.get(name).is_some()))?;
    let listed = if listed.is_empty() { &[Point::default()][..] } else { listed };
    let mut survey = Survey {
        lab,
        path,
        target,
        listed,
        budget,
        startup: f64::INFINITY,
        trace: true,
        tracing_cost: 0.0,
        rungs: Vec::new(),
        used: Vec::new(),
    };
    let base = survey.probe()?;
    survey.climb(base)?;
    survey.fill()?;
    survey.skew()?;
    survey.time_larger()?;
    Ok(survey.used)
}

/// One instrumented size on the path.
#[derive(Clone, Copy)]
struct Rung {
    position: f64,
    /// Instructions, or seconds where the program cannot be instrumented.
    work: f64,
    seconds: f64,
    cost: f64,
}

struct Survey<'a> {
    lab: &'a mut dyn Lab,
    path: Path,
    target: &'a Point,
    listed: &'a [Point],
    budget: f64,
    /// The shortest native run seen.
    startup: f64,
    /// Whether the budget can pay for instrumented runs.
    trace: bool,
    /// The seconds spent before the larger native runs.
    tracing_cost: f64,
    /// Ascending.
    rungs: Vec<Rung>,
    used: Vec<Point>,
}

fn joined(size: &Point, listed: &Point) -> Point {
    listed.iter().fold(size.clone(), |point, (name, value)| point.with(name, value))
}

impl Survey<'_> {
    fn left(&self) -> f64 {
        // A little is kept for the last fit.
        0.93 * self.budget - self.lab.spent()
    }

    fn out_of_budget(&self) -> Error {
        Error::new(
            format!(
                "a budget of {:.0} s is too small to measure three sizes of this program",
                self.budget
            ),
            "raise --budget, or list small sizes with -L",
        )
    }

    /// Measures `size` with every listed value. The trial is that of the first.
    fn measure(&mut self, size: &Point, trace: bool) -> Result<Trial> {
        let mut first = None;
        for listed in self.listed {
            let at = joined(size, listed);
            let trial =
                self.lab.run(&at, trace, self.left().max(0.0) / if trace { 2.5 } else { 1.0 })?;
            if matches!(trial, Trial::Done(..)) && !self.used.contains(&at) {
                self.used.push(at);
            }
            first.get_or_insert(trial);
        }
        Ok(first.unwrap_or(Trial::TimedOut))
    }

    fn is_new(&self, size: &Point) -> bool {
        !self.used.contains(&joined(size, &self.listed[0]))
    }

    /// Adds a rung at `position`, unless its size was measured. False if the run did not end well.
    fn add_rung(&mut self, position: f64) -> Result<bool> {
        let (size, before) = (self.path.at(position), self.lab.spent());
        if !self.is_new(&size) {
            return Ok(true);
        }
        let Trial::Done(seconds, instructions) = self.measure(&size, self.trace)? else {
            return Ok(false);
        };
        let position = self.path.position_of(&size);
        let cost = self.lab.spent() - before;
        self.rungs.push(Rung { position, work: instructions.unwrap_or(seconds), seconds, cost });
        self.rungs.sort_by(|a, b| a.position.total_cmp(&b.position));
        Ok(true)
    }

    /// How the logarithm of the work rises with position, from the gains between the last three
    /// rungs, in which start-up cancels. It is taken to be at least linear in the size.
    fn growth(&self) -> Option<f64> {
        let [.., a, b, c] = self.rungs[..] else { return None };
        let gain = |from: Rung, to: Rung| (to.work - from.work) / (to.position - from.position);
        let linear = 1.0 / self.path.step(std::f64::consts::E);
        let rate = (gain(b, c) / gain(a, b)).ln() / ((c.position - a.position) / 2.0);
        Some(if rate.is_finite() { rate.max(linear) } else { linear })
    }

    /// The seconds that the survey may cost, given a guess at the real run's.
    fn allowance(&self, real: f64) -> f64 {
        (MOST_COST * real).max(SHORT_SECONDS).min(0.93 * self.budget)
    }

    fn climb(&mut self, mut base: f64) -> Result<()> {
        let double = self.path.step(2.0);
        let first = |base: f64| [2.0, 1.0, 0.0].map(|below| (base - below * double).max(0.0));
        let before = self.lab.spent();
        self.add_rung(first(base)[0])?;
        // Where three instrumented runs would use up the budget, native runs have to do.
        if 3.0 * (self.lab.spent() - before) > self.left() {
            (self.trace, self.rungs, self.used) = (false, Vec::new(), Vec::new());
            base = self.probe_further(base)?;
        }
        first(base).into_iter().try_for_each(|position| self.add_rung(position).map(drop))?;
        let mut position = base;
        loop {
            let Some(rate) = self.growth() else {
                position += double / 3.0;
                if position > 1.0 - double / 3.0 || !self.add_rung(position)? {
                    return if self.rungs.len() < 3 { Err(self.out_of_budget()) } else { Ok(()) };
                }
                continue;
            };
            let top = self.rungs[self.rungs.len() - 1];
            // So little work tells nothing of its growth, and a little more can do no harm.
            let is_faint = self.trace && top.work - self.rungs[0].work < FAINT_INSTRUCTIONS;
            let longest = double * if is_faint { 0.5 } else { 1.5 };
            position = position.max(top.position) + (WORK_STEP.ln() / rate).min(longest);
            let next = self.path.position_of(&self.path.at(position));
            let real = (top.seconds - self.startup).max(0.0) * (rate * (1.0 - top.position)).exp();
            let least = self.rungs[0].cost.min(top.cost);
            let growing = if is_faint { 0.0 } else { top.cost - least };
            let cost = least + growing * (rate * (next - top.position)).exp();
            // Skewed sizes will each cost up to half as much as the top one.
            let to_come = 1.0 + 1.5 * (self.path.names().count() - 1) as f64;
            let total = self.lab.spent() + cost * to_come;
            // While start-up is most of the cost, a larger size is no dearer than a smaller one.
            let is_needed = self.rungs.len() < WANTED_SIZES && cost < 1.5 * least;
            let is_affordable = total
                < if is_needed { 0.65 * self.budget } else { TRACING_SHARE * self.allowance(real) };
            let is_allowed = ((rate * (next - 1.0)).exp() < MOST_WORK / 2.0
                || (is_faint && next < 1.0 - double))
                && self.is_small_sample(next, MOST_WORK / 2.0);
            if !(is_affordable && is_allowed && self.add_rung(position)?) {
                return Ok(());
            }
        }
    }

    /// Splits the widest gaps until there are enough sizes, and drops the smallest of too many.
    fn fill(&mut self) -> Result<()> {
        const MOST_SIZES: usize = 8;
        let until = self.budget * if self.trace { 0.5 } else { 0.75 };
        while self.rungs.len() < WANTED_SIZES && self.lab.spent() < until {
            let gaps = self.rungs.windows(2).map(|pair| (pair[0].position, pair[1].position));
            let below = self.rungs[0].position - self.path.step(2.0);
            let middles =
                gaps.map(|(from, to)| (to - from, (from + to) / 2.0)).chain([(0.0, below)]);
            let fresh = middles.filter(|(_, middle)| self.is_new(&self.path.at(*middle)));
            match fresh.max_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((_, middle)) if self.add_rung(middle)? => {}
                _ => break,
            }
        }
        self.rungs.drain(..self.rungs.len().saturating_sub(MOST_SIZES));
        self.used.retain(|at| self.path.position_of(at) >= self.rungs[0].position);
        Ok(())
    }

    /// With several free parameters, lowers one at a time, so that their effects can be told apart.
    fn skew(&mut self) -> Result<()> {
        let names: Vec<String> = self.path.names().map(str::to_owned).collect();
        let [top, middle] = [1, 3].map(|back| self.rungs[self.rungs.len() - back].position);
        for (position, factor) in [(top, 0.25), (middle, 0.4), (top, 0.5)] {
            for name in names.iter().filter(|_| names.len() > 1) {
                let size = self.path.skewed(position, name, factor);
                if self.is_new(&size) && self.lab.spent() < 0.7 * self.budget {
                    self.measure(&size, self.trace)?;
                }
            }
        }
        Ok(())
    }

    /// Work on a file nearly always ends up linear, whatever its first kilobytes suggest.
    fn is_small_sample(&self, position: f64, share: f64) -> bool {
        let sizes = self.path.at(position).get(Point::INPUT).zip(self.target.get(Point::INPUT));
        self.path.names().all(|name| name != Point::INPUT)
            || sizes.is_none_or(|(part, all)| part <= share * all)
    }

    /// The furthest size that does at most `share` of the target's work and takes at most `seconds`.
    fn furthest(&self, share: f64, seconds: f64) -> Result<Option<Point>> {
        let most_work = share * self.lab.predict(self.target)?.0;
        let top = self.rungs[self.rungs.len() - 1].position;
        // Timings that barely rise above start-up fit any power, so none above a cube is believed.
        let is_vague = !self.trace && self.rungs[self.rungs.len() - 1].seconds < 5.0 * self.startup;
        let highest = if is_vague { 1.0 - self.path.step(share.cbrt().recip()) } else { 1.0 };
        let (mut low, mut high) = (top, highest.max(top));
        for _ in 0..16 {
            let middle = (low + high) / 2.0;
            let (mut fits, mut all_seconds) = (self.is_small_sample(middle, share), 0.0);
            for listed in self.listed {
                let (work, time) = self.lab.predict(&joined(&self.path.at(middle), listed))?;
                (fits, all_seconds) = (fits && work <= most_work, all_seconds + time);
            }
            *(if fits && all_seconds <= seconds { &mut low } else { &mut high }) = middle;
        }
        Ok(Some(self.path.at(low)).filter(|size| low > top && self.is_new(size)))
    }

    /// The seconds still to be spent, by the latest model's time for the real run.
    fn spare(&self) -> Result<f64> {
        let real = self.lab.predict(self.target)?.1;
        // A program that is slow to instrument has overspent, and needs its native runs all the more.
        let allowed = self
            .allowance(real)
            .max(self.tracing_cost + (MOST_WORK * real).max(SHORT_SECONDS / 3.0));
        Ok((allowed - self.lab.spent()).min(self.left()))
    }

    fn time_larger(&mut self) -> Result<()> {
        let small = self.used.clone();
        let cheap = self.rungs.iter().map(|rung| rung.seconds).sum::<f64>() * 8.0;
        self.lab.repeat(&small, cheap.min(self.left() / 20.0).min(SHORT_SECONDS / 10.0))?;
        self.lab.refit(&self.used)?;
        self.tracing_cost = self.lab.spent();
        for (share, of_spare) in [(MOST_WORK / 4.0, 0.15), (MOST_WORK, 0.75)] {
            if let Some(size) = self.furthest(share, of_spare * self.spare()?)? {
                self.measure(&size, false)?;
                self.lab.refit(&self.used)?;
            }
        }
        let larger = self.used[small.len()..].to_vec();
        let once = larger.iter().map(|at| Ok(self.lab.predict(at)?.1)).sum::<Result<f64>>()?;
        self.lab.repeat(&larger, self.spare()?.min(4.0 * once))
    }
}

#[cfg(test)]
mod tests;
