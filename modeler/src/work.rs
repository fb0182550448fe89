//! The formula for the instructions, which bounds all others.

use std::collections::HashMap;
use std::ops::Range;

use ecost_model::{Fit, Formula, Growth, Model};
use ecost_profile::{Run, Trace};
use ecost_units::Point;
use ecost_units::warning::{Code, Warning, Warnings};

use crate::curve::{Curve, Fitter, Style};
use crate::terms::{magnitude, sum};

/// The instructions of the blocks that run equally often at every size, by site.
struct StartUp(HashMap<u32, u64>);

impl StartUp {
    fn of(traces: &[&Trace]) -> Self {
        const ALIKE: f64 = 1.02;
        let mut blocks: HashMap<u32, Vec<u64>> = HashMap::new();
        for block in traces.iter().flat_map(|trace| &trace.blocks) {
            blocks.entry(block.site).or_default().push(block.instructions);
        }
        let fixed = |(site, counts): (u32, Vec<u64>)| {
            let (least, most) = (*counts.iter().min()?, *counts.iter().max()?);
            (counts.len() == traces.len() && most as f64 <= ALIKE * least as f64)
                .then_some((site, least))
        };
        Self(blocks.into_iter().filter_map(fixed).collect())
    }

    fn instructions(&self) -> f64 {
        self.0.values().copied().fold(0, u64::saturating_add) as f64
    }

    /// The share of the other instructions that two runs spend in the same blocks.
    fn likeness(&self, a: &Trace, b: &Trace) -> f64 {
        let [a, b] = [a, b].map(|trace| {
            let blocks = || trace.blocks.iter().filter(|block| !self.0.contains_key(&block.site));
            let all: f64 = blocks().map(|block| block.instructions as f64).sum();
            HashMap::<_, _>::from_iter(blocks().map(|b| (b.site, b.instructions as f64 / all)))
        });
        if a.is_empty() {
            return 1.0;
        }
        a.iter().filter_map(|(site, share)| Some(share.min(*b.get(site)?))).sum()
    }
}

/// Fits the instructions. A free constant can stand in for a logarithm, so the known one is taken
/// out first.
pub(crate) fn fit(fitter: &Fitter, traces: &[&Trace], warnings: &mut Warnings) -> Fit {
    /// Small sizes that miss the formula by less, in much the same code, are only warming up.
    const JUMP: f64 = 0.2;
    const SAME_CODE: f64 = 0.6;
    let start_up = StartUp::of(traces);
    let fixed = start_up.instructions();
    let growing: Vec<f64> =
        traces.iter().map(|t| (t.instructions as f64 - fixed).max(0.0)).collect();
    let Curve { mut fit, left_out } = fitter.curve(&growing, Style::WORK.with_grain(fixed));
    for formula in fit.rivals.iter_mut().chain([&mut fit.formula]).filter(|_| fixed > 0.0) {
        *formula = formula.clone().shifted(fixed).rounded(9);
    }
    let (points, top) = (&fitter.points, traces.len() - 1);
    let is_another_law = |run: &usize| {
        (fit.formula.at(&points[*run]) / traces[*run].instructions as f64).ln().abs() > JUMP
            || start_up.likeness(traces[*run], traces[top]) < SAME_CODE
    };
    if let Some(before) = left_out.checked_sub(1).filter(is_another_law) {
        warnings.extend([another_law(&points[before], &points[left_out], &points[top])]);
    }
    fit
}

/// Every line takes an instruction to touch. So work that seems to grow more slowly than the size,
/// while an exact footprint does not, has only not settled yet, and goes on in proportion.
pub(crate) fn at_least_linear(fitter: &Fitter, work: Fit, footprint: impl FnOnce() -> Fit) -> Fit {
    const EXACT: f64 = 0.01;
    const UNSETTLED: f64 = 0.05;
    let (1, [first, .., top]) = (fitter.varying().count(), &fitter.points[..]) else { return work };
    let size = fitter.linear();
    let is_linear = |fit: &Fit| fitter.below(&fit.formula).allows(&size);
    let has_grown = work.formula.at(top) > 2.0 * work.formula.at(first);
    if !has_grown || is_linear(&work) {
        return work;
    }
    let footprint = footprint();
    if footprint.error > EXACT || !is_linear(&footprint) {
        return work;
    }
    let formula = size.clone().scaled(work.formula.at(top) / size.at(top)).rounded(6);
    Fit { formula, error: work.error.max(UNSETTLED), rivals: vec![work.formula], ..work }
}

fn another_law(before: &Point, after: &Point, top: &Point) -> Warning {
    let text = format!(
        "the work follows another law up to {before} than from {after} on, so the program may change \
         its algorithm there, and again later; measure sizes beyond {top}"
    );
    (Code::ChangeOfLaw, text)
}

/// Leaves only the runs after the last change of algorithm, and gives the warning. `runs` differ in
/// the parameter `name` alone. One run has no law, so a change at the largest size changes nothing.
pub(crate) fn keep_last_law(runs: &mut Vec<(&Run, &Trace)>, name: &str) -> Option<Warning> {
    const OTHER_CODE: f64 = 0.3;
    /// The powers of the size by which work can grow under one law.
    const STEADY: Range<f64> = -0.5..4.5;
    let size = |run: &Run| run.at.get(name).unwrap_or(0.0);
    let mut by_size = runs.clone();
    by_size.sort_by(|a, b| size(a.0).total_cmp(&size(b.0)));
    let start_up = StartUp::of(&by_size.iter().map(|(_, trace)| *trace).collect::<Vec<_>>());
    let changes = |pair: &[(&Run, &Trace)]| {
        let [(from, before), (to, after)] = [pair[0], pair[1]];
        let gain = after.instructions as f64 / before.instructions as f64;
        !STEADY.contains(&(gain.ln() / (size(to) / size(from)).ln()))
            || start_up.likeness(before, after) < OTHER_CODE
    };
    let last = by_size.windows(2).rposition(changes).filter(|last| last + 2 < by_size.len())?;
    runs.retain(|(run, _)| size(run) > size(by_size[last].0));
    Some(another_law(&by_size[last].0.at, &by_size[last + 1].0.at, &by_size.last()?.0.at))
}

/// Any slight bend in the instructions, such as a table that doubles or a window that fills, is
/// fitted by a logarithm. The loops tell how much of the program really has one.
pub(crate) fn by_loops(model: &mut Model, top: &Point) {
    const EXACT: f64 = 1e-3;
    const NEGLIGIBLE: f64 = 2e-3;
    let Some(total) = &mut model.totals.instructions else { return };
    if total.error < EXACT || !total.formula.factors().any(|(_, growth)| growth == Growth::Log) {
        return;
    }
    let Formula(mut terms) = sum(model.code.loops.iter().map(|code| &code.instructions));
    let (whole, far) = (total.formula.at(top), top.iter().map(|(n, v)| (n, 1e4 * v)).collect());
    terms.retain(|term| {
        magnitude(term, top) > NEGLIGIBLE * whole && magnitude(term, &far) >= magnitude(term, top)
    });
    terms.sort_by(|a, b| magnitude(b, &far).total_cmp(&magnitude(a, &far)));
    let sum = Formula(terms);
    let rest = whole - sum.at(top);
    let is_tame = sum.at(&far) < 1.25 * total.formula.at(&far);
    if is_tame && rest.abs() < 0.05 * whole && sum.0.first().is_some_and(|leader| leader.0 > 0.0) {
        (total.formula, total.rivals) = (sum.shifted(rest).rounded(6), Vec::new());
    }
}
