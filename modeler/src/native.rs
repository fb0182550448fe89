//! The formulas for what native runs measure: time, peak memory, page faults and a Java heap.

use ecost_machine::LINE_BYTES;
use ecost_model::{Censored, Fit, Measured, Model, Projection};
use ecost_units::Point;

use crate::design::Design;
use crate::ensemble::{Hint, Observation, Quantity, Question};

const PAGE_BYTES: f64 = 4096.0;

/// The relative deviation of a single timing.
pub(crate) fn time_noise(seconds: f64) -> f64 {
    0.04f64.hypot(2e-4 / seconds)
}

/// The relative deviation of a resident size. A tiny one may be that of the launcher or the loader,
/// and not the program's.
pub(crate) fn memory_noise(bytes: f64) -> f64 {
    0.004 + if bytes < 4e6 { 600e3 } else { 150e3 } / bytes
}

/// Fits series of one model, all ranked at one size.
pub(crate) struct Extrapolator<'a> {
    reference: Point,
    design: &'a Design,
}

impl<'a> Extrapolator<'a> {
    /// The size is the model's target, or else one well beyond all that are known.
    pub(crate) fn new(design: &'a Design, model: &Model) -> Self {
        let is_open = |target: &&Point| model.measured.iter().all(|run| !run.at.covers(target));
        let beyond = |name: &String| {
            const FURTHER: f64 = 4.0;
            let (least, most) = model.range(name)?;
            let value = match () {
                () if least == most || design.counts.contains(name) => most,
                () if least > 0.0 && falls_with(model, name) => least / FURTHER,
                () => most * FURTHER,
            };
            Some((name.clone(), value))
        };
        let reference = model.target.as_ref().filter(is_open).cloned();
        let far = || model.parameters.iter().filter_map(beyond).collect();
        Self { reference: reference.unwrap_or_else(far), design }
    }

    pub(crate) fn question(&self, quantity: Quantity) -> Question<'_> {
        Question::new(quantity, &self.reference, self.design.counts.iter().map(String::as_str))
    }

    pub(crate) fn seconds(&self, model: &Model) -> Option<Fit> {
        let timed = |run: &Measured| {
            /// The error of what is taken off for a shared core, as a part of it.
            const CORRECTION: f64 = 0.3;
            let seconds = run.undisturbed_seconds()?;
            Some((seconds, time_noise(seconds).hypot(CORRECTION * (run.seconds()? / seconds).ln())))
        };
        self.question(Quantity::Time).fit(observations(model, timed, |run| run.seconds.projected))
    }

    /// Fresh pages of 4 KiB. Where the kernel hands out huge pages, one fault brings many.
    fn page_faults(&self, model: &Model, footprint: Option<&Fit>) -> Option<Fit> {
        /// More than the libraries of any small program keep resident without a fault for each page.
        const MAPPED_BYTES: f64 = 32e6;
        /// The heap's slack and the switch to `mmap` for large blocks move faults by a dozen pages.
        const JITTER_PAGES: f64 = 12.0;
        let faulted = |run: &Measured| {
            let resident = (run.peak_bytes().unwrap_or(0.0) - MAPPED_BYTES) / PAGE_BYTES;
            let pages = (run.native.as_ref()?.page_faults? as f64).max(resident / 2.0);
            Some((pages, 0.005 + JITTER_PAGES / pages))
        };
        let hints = footprint.map(|lines| hint(lines, LINE_BYTES as f64 / PAGE_BYTES, 1.0));
        let question = Question { hints: Vec::from_iter(hints), ..self.question(Quantity::Amount) };
        question.fit(observations(model, faulted, |_| None))
    }

    /// The resident size of a small run jitters by as much as its data weighs. The footprint is
    /// exact and page faults nearly so, so they give the growth wherever the runs agree with them.
    /// A page faults twice if it is read before it is written.
    pub(crate) fn peak_bytes(&self, model: &Model, footprint: Option<&Fit>) -> Option<Fit> {
        let (runs, other_reading) = self.peaks(model);
        let touched = footprint
            .map(|lines| hint(lines, LINE_BYTES as f64 * self.sparseness(model, lines), 1.0));
        let faults = model.totals.page_faults.iter().filter(|_| footprint.is_some());
        let faulted = faults.flat_map(|pages| {
            [(1.0, 0.04), (0.5, 0.02)]
                .map(|(share, weight)| hint(pages, share * PAGE_BYTES, weight))
        });
        let nearest = self.reference.nearest(&runs, |run| &run.at).cloned();
        let Some(nearest) = nearest else {
            return footprint.map(unmeasured);
        };
        let question = Question {
            hints: touched.iter().cloned().chain(faulted).collect(),
            ceiling: self.most_memory(model, &nearest).unwrap_or(f64::INFINITY),
            ..self.question(Quantity::Amount)
        };
        let mut fit = question.fit(runs)?;
        fit.rivals.extend(other_reading.and_then(|runs| Some(question.fit(runs)?.formula)));
        if let Some((touched, lines)) = touched.zip(footprint) {
            // What was given back may yet be held at once, as by a table that moves when it doubles,
            // and a footprint that rises in steps may be just short of the next. One that the runs
            // have left far behind has stopped growing.
            const STEPS: (f64, f64) = (15.0, 0.6);
            let stepped =
                touched.formula.clone().scaled(1.0 + (STEPS.0 * lines.error).min(STEPS.1));
            let others = lines.rivals.iter().map(|rival| rival.clone().scaled(LINE_BYTES as f64));
            let is_growing = touched.formula.at(&nearest.at) < 2.0 * nearest.value;
            for rival in others.chain([stepped]).filter(|_| is_growing) {
                let rival = rival.clone().shifted(nearest.value - rival.at(&nearest.at)).rounded(6);
                if rival.at(&self.reference) > 1.01 * fit.formula.at(&self.reference) {
                    fit.rivals.push(rival);
                }
            }
        }
        Some(fit)
    }

    /// The peaks to fit, and another reading of them that cannot be ruled out.
    ///
    /// A peak that was sampled before its run ended is a lower bound: memory had either settled by
    /// then, or grew on to the end. It is taken to have grown, unless that makes the runs clearly
    /// less regular. A run that was never sampled says nothing, if the others are enough.
    fn peaks(&self, model: &Model) -> (Vec<Observation>, Option<Vec<Observation>>) {
        /// The logarithm of a Bayes factor that is strong evidence.
        const CLEARLY: f64 = 3.0;
        /// A run that could have gained less than this shows by itself whether memory settles.
        const WATCHED: f64 = 1.1;
        let are_enough = |gain: f64| {
            let is_within = |run: &&Measured| run.peak_range().is_some_and(|(a, b)| b < gain * a);
            self.design.covers(model.measured.iter().filter(is_within).map(|run| &run.at))
        };
        let needs_all = !are_enough(f64::INFINITY);
        let [settled, grown] = [false, true].map(|has_grown| {
            let resident = |run: &Measured| {
                let (seen, most) =
                    run.peak_range().filter(|(_, most)| most.is_finite() || needs_all)?;
                Some((if has_grown && most.is_finite() { most } else { seen }, memory_noise(seen)))
            };
            observations(model, resident, |run| run.peak_bytes.projected)
        });
        if settled.iter().zip(&grown).all(|(a, b)| b.value - a.value <= a.noise * a.value) {
            return (settled, None);
        }
        let is_open = !are_enough(WATCHED);
        match self.question(Quantity::Amount).log_bayes_factor(&settled, &grown) > CLEARLY {
            true => (settled, is_open.then_some(grown)),
            false => (grown, is_open.then_some(settled)),
        }
    }

    /// How many times its footprint a program holds in pages that it only partly touches. A page
    /// that is kept faults twice at most, so somewhat more faults than that are of such pages.
    fn sparseness(&self, model: &Model, lines: &Fit) -> f64 {
        let half: Point = self.reference.iter().map(|(name, value)| (name, value / 2.0)).collect();
        let growth = |fit: &Fit| fit.formula.at(&self.reference) - fit.formula.at(&half);
        let held = model.totals.page_faults.as_ref().map_or(0.0, growth) * PAGE_BYTES / 2.0;
        let ratio = held / (growth(lines) * LINE_BYTES as f64);
        if (1.04..1.4).contains(&ratio) { ratio } else { 1.0 }
    }

    /// Memory takes time to fill, so from the `nearest` run on it hardly outgrows both the time and
    /// the size.
    fn most_memory(&self, model: &Model, nearest: &Observation) -> Option<f64> {
        let work = &model.totals.instructions.as_ref().or(model.totals.seconds.as_ref())?.formula;
        let start_up = model.measured.iter().map(|run| work.at(&run.at)).reduce(f64::min)?;
        let base = model.measured.iter().filter_map(Measured::peak_bytes).reduce(f64::min)?;
        let above = |at: &Point| (work.at(at) - start_up).max(f64::MIN_POSITIVE);
        let growth = (above(&self.reference) / above(&nearest.at))
            .max(nearest.at.distance(&self.reference).exp());
        Some(base + growth * (nearest.value * (1.0 + nearest.noise) - base))
    }

    fn heap_bytes(&self, model: &Model) -> Option<Fit> {
        /// When the collector runs decides how much is counted.
        const NOISE: (f64, f64) = (0.15, 4e6);
        let surviving =
            |run: &Measured| Some((run.native.as_ref()?.heap?.0 as f64 + NOISE.1, NOISE.0));
        self.question(Quantity::Amount).fit(observations(model, surviving, |_| None))
    }
}

pub(crate) fn fit_time(design: &Design, model: &mut Model) {
    let is_timed = model.target.is_some() || design.series(model, Measured::seconds).is_some();
    model.totals.seconds = Extrapolator::new(design, model).seconds(model).filter(|_| is_timed);
}

pub(crate) fn fit_memory(design: &Design, model: &mut Model) {
    let extrapolator = Extrapolator::new(design, model);
    let footprint = model.totals.footprint_lines.clone();
    model.totals.page_faults = extrapolator.page_faults(model, footprint.as_ref());
    let is_sized = footprint.is_some()
        || model.target.is_some()
        || design.series(model, Measured::peak_bytes).is_some();
    model.totals.peak_bytes =
        extrapolator.peak_bytes(model, footprint.as_ref()).filter(|_| is_sized);
    model.totals.heap_bytes = extrapolator.heap_bytes(model);
}

/// The `measured` values with their noise, and those that were `projected` from stopped runs.
fn observations(
    model: &Model,
    measured: impl Fn(&Measured) -> Option<(f64, f64)>,
    projected: impl Fn(&Censored) -> Option<Projection>,
) -> Vec<Observation> {
    let finished = model.measured.iter().filter_map(|run| Some((&run.at, measured(run)?)));
    let stopped = model.censored.iter().filter(|run| finished.clone().all(|(at, _)| *at != run.at));
    let stopped =
        stopped.filter_map(|run| projected(run).map(|p| (&run.at, (p.value, p.deviation))));
    let all = finished.clone().chain(stopped);
    all.map(|(at, (value, noise))| Observation { at: at.clone(), value, noise }).collect()
}

fn hint(fit: &Fit, factor: f64, weight: f64) -> Hint {
    Hint { formula: fit.formula.clone().scaled(factor), weight }
}

/// Whether runs get shorter as the parameter rises, as they do with a tolerance or a step size.
fn falls_with(model: &Model, name: &str) -> bool {
    let logs = |run: &Measured| Some((run.at.get(name)?.ln(), run.seconds()?.ln()));
    let runs: Vec<(f64, f64)> = model.measured.iter().filter_map(logs).collect();
    let centre = runs.iter().map(|run| run.0).sum::<f64>() / runs.len() as f64;
    let (moment, spread) = runs.iter().fold((0.0, 0.0), |(moment, spread), (size, seconds)| {
        (moment + (size - centre) * seconds, spread + (size - centre).powi(2))
    });
    moment < -0.2 * spread
}

/// Without a native run: the footprint, on top of a small C program's resident size.
fn unmeasured(lines: &Fit) -> Fit {
    let formula = lines.formula.clone().scaled(LINE_BYTES as f64).shifted(1.5e6).rounded(6);
    Fit { formula, error: lines.error.max(0.05), ..Fit::default() }
}
