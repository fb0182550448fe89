//! The instrumented runs, which climb from the size at which the work shows while they are cheap.

use ecost_units::{Point, Result};

use super::path::Path;
use super::{Study, TRACING_SHARE, joined};

/// The instrumented sizes that are aimed for, and the fewest that are worth having.
const WANTED_SIZES: usize = 6;
const FEWEST_SIZES: f64 = 4.0;
/// The factor in work from one instrumented size to the next.
const WORK_STEP: f64 = 2.5;
/// No instrumented run does more than this share of the target's work.
const MOST_WORK: f64 = 0.05;
/// Once there are enough sizes, no more than this many seconds go to larger ones.
const AMPLE_SECONDS: f64 = 4.0;
/// How many times slower than natively start-up is at the least, since all its code is new.
const START_UP_SLOWDOWN: f64 = 8.0;

/// One instrumented size on the path.
#[derive(Clone, Copy)]
struct Rung {
    position: f64,
    instructions: f64,
    cost: f64,
}

struct Climb<'a> {
    path: &'a Path,
    /// Ascending.
    rungs: Vec<Rung>,
    traced: Vec<Point>,
    /// When the instrumented runs must be over, in the runner's seconds.
    until: f64,
}

impl Climb<'_> {
    /// How the logarithm of the work rises with position, from the gains between the last three
    /// rungs, in which start-up cancels. It is taken to be at least linear in the size.
    fn growth(&self) -> f64 {
        let linear = 1.0 / self.path.step(std::f64::consts::E);
        let [.., a, b, c] = self.rungs[..] else { return 3.0 * linear };
        let gain = |from: Rung, to: Rung| {
            (to.instructions - from.instructions) / (to.position - from.position)
        };
        let rate = (gain(b, c) / gain(a, b)).ln() / ((c.position - a.position) / 2.0);
        if rate.is_finite() { rate.max(linear) } else { linear }
    }
}

impl Study<'_> {
    /// The seconds that instrumented runs can count on.
    fn tracing_time(&self) -> f64 {
        let share = TRACING_SHARE * self.allowance();
        let real = if self.is_whole() { 1.2 * self.expected(self.goal.target) } else { f64::MAX };
        share.max(self.allowance() - self.runner.spent() - real).min(self.left_of_budget())
    }

    /// Whether enough sizes could be instrumented in the time that there is.
    pub(super) fn is_traceable(&self) -> bool {
        let runs = FEWEST_SIZES * self.goal.listed.len().max(1) as f64;
        self.runner.can_trace() && runs * START_UP_SLOWDOWN * self.start_up() < self.tracing_time()
    }

    pub(super) fn trace(&mut self, path: &Path) -> Result<()> {
        let started = self.runner.spent();
        let seconds = (TRACING_SHARE * self.allowance()).max(self.allowance() - started);
        let until = started + seconds.min(self.left_of_budget());
        let mut climb = Climb { path, rungs: Vec::new(), traced: Vec::new(), until };
        let double = path.step(2.0);
        let base =
            self.visible.unwrap_or(1.0 - 3.0 * double).max(2.0 * double).min(1.0 - double / 2.0);
        // The first run shows what the engine costs, and may take its share of the time.
        climb.until = started + (until - started) / FEWEST_SIZES;
        if !self.add_rung(&mut climb, base - double)? && self.runner.spent() >= climb.until {
            return Ok(());
        }
        climb.until = until;
        for position in [base, base - 2.0 * double] {
            self.add_rung(&mut climb, position)?;
        }
        let ample = (started + AMPLE_SECONDS.max(TRACING_SHARE * self.allowance())).min(until);
        self.trace_larger(&mut climb, ample)?;
        self.fill(&mut climb)?;
        self.skew(&mut climb)
    }

    /// Instruments and times `size` with every listed value, and gives the instructions of the first.
    fn trace_size(&mut self, climb: &mut Climb, size: &Point) -> Result<Option<f64>> {
        let mut first = None;
        climb.traced.push(size.clone());
        let unlisted = [Point::default()];
        for listed in if self.goal.listed.is_empty() { &unlisted } else { self.goal.listed } {
            let at = joined(size, listed);
            if !self.fits_in_memory(&at, true) {
                return Ok(None);
            }
            let is_timed = self.runs.iter().any(|run| run.at == at);
            if !is_timed && self.run(&at, climb.until - self.runner.spent())?.is_none() {
                return Ok(None);
            }
            let Some(instructions) = self.runner.trace(&at, climb.until - self.runner.spent())?
            else {
                return Ok(None);
            };
            first.get_or_insert(instructions);
        }
        Ok(first)
    }

    /// Adds a rung at `position`, unless its size was tried. False if the run did not end well.
    fn add_rung(&mut self, climb: &mut Climb, position: f64) -> Result<bool> {
        let (size, before) = (climb.path.at(position), self.runner.spent());
        if climb.traced.contains(&size) {
            return Ok(true);
        }
        let Some(instructions) = self.trace_size(climb, &size)? else { return Ok(false) };
        let (position, cost) = (climb.path.position_of(&size), self.runner.spent() - before);
        climb.rungs.push(Rung { position, instructions, cost });
        climb.rungs.sort_by(|a, b| a.position.total_cmp(&b.position));
        Ok(true)
    }

    fn trace_larger(&mut self, climb: &mut Climb, ample: f64) -> Result<()> {
        const MOST_SIZES: usize = 8;
        let (path, mut position) = (climb.path, 0.0f64);
        while let Some(top) = climb.rungs.last().copied().filter(|_| climb.rungs.len() < MOST_SIZES)
        {
            let rate = climb.growth();
            position =
                position.max(top.position) + (WORK_STEP.ln() / rate).min(1.5 * path.step(2.0));
            let next = path.position_of(&path.at(position));
            let least = climb.rungs[0].cost.min(top.cost);
            let timed = self.expected(&path.at(next)) / self.expected(&path.at(top.position));
            let cost = least + (top.cost - least) * (rate * (next - top.position)).exp().max(timed);
            // Skewed sizes will each cost up to half as much as the top one.
            let to_come = 1.0 + 1.5 * (path.names().count() - 1) as f64;
            // While start-up is most of the cost, a larger size is no dearer than a smaller one.
            let is_needed = climb.rungs.len() < WANTED_SIZES && cost < 1.5 * least;
            let is_affordable =
                self.runner.spent() + cost * to_come < if is_needed { climb.until } else { ample };
            let is_small = (rate * (next - 1.0)).exp() < MOST_WORK && position < 1.0;
            if !(is_affordable && is_small && self.add_rung(climb, position)?) {
                break;
            }
        }
        Ok(())
    }

    /// Splits the widest gaps until there are enough sizes.
    fn fill(&mut self, climb: &mut Climb) -> Result<()> {
        while let [first, .., last] = climb.rungs[..]
            && climb.rungs.len() < WANTED_SIZES
            && self.runner.spent()
                + (first.cost * last.cost).sqrt() * climb.path.names().count() as f64
                <= climb.until
        {
            let gaps = climb.rungs.windows(2).map(|pair| (pair[0].position, pair[1].position));
            let below = first.position - climb.path.step(2.0);
            let middles =
                gaps.map(|(from, to)| (to - from, (from + to) / 2.0)).chain([(0.0, below)]);
            let fresh =
                middles.filter(|(_, middle)| !climb.traced.contains(&climb.path.at(*middle)));
            match fresh.max_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((_, middle)) if self.add_rung(climb, middle)? => {}
                _ => break,
            }
        }
        Ok(())
    }

    /// With several free parameters, lowers one at a time, so that their effects can be told apart.
    fn skew(&mut self, climb: &mut Climb) -> Result<()> {
        let path = climb.path;
        let ([.., middle, _, top], 2..) = (&climb.rungs[..], path.names().count()) else {
            return Ok(());
        };
        for (position, factor) in
            [(top.position, 0.25), (middle.position, 0.4), (top.position, 0.5)]
        {
            for size in path.names().map(|name| path.skewed(position, name, factor)) {
                if !climb.traced.contains(&size) {
                    self.trace_size(climb, &size)?;
                }
            }
        }
        Ok(())
    }
}
