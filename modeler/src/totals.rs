//! Formulas for the whole program.

use std::collections::HashMap;

use ecost_formats::Point;
use ecost_formats::model::{Fit, Formula, Growth, Measured, Model, Term, significant};
use ecost_formats::profile::{Native, Trace};

use crate::curve::{Curve, Fitter, Style};
use crate::design::Design;

/// Fits the totals that traces give, and returns fitters for parts of the instructions and of the
/// footprint.
pub(crate) fn of_traces(fitter: &Fitter, traces: &[&Trace], model: &mut Model) -> [Fitter; 2] {
    let values =
        |value: fn(&Trace) -> u64| -> Vec<f64> { traces.iter().map(|t| value(t) as f64).collect() };
    let instructions = work(fitter, &values(|trace| trace.instructions), start_up(traces), model);
    let counts = fitter.within(&instructions.formula);
    let accesses =
        values(|trace| trace.accesses.iter().fold(0, |sum, a| a.count.saturating_add(sum)));
    let footprint =
        footprint(&fitter.below(&instructions.formula), &values(|trace| trace.footprint_lines));
    let distances = fitter.within_jointly(&footprint.formula);
    model.totals.instructions = Some(instructions);
    // Flops are counted without start-up's wiggles, so they can show a term that instructions hide.
    let flops = values(|trace| trace.flops.total());
    // A few small whole numbers often lie on a polynomial by chance.
    let is_ample = flops.iter().any(|flops| *flops > 1e4);
    let exact = Some(fitter.fit(&flops, Style::TOTAL)).filter(|fit| is_ample && fit.error < 1e-5);
    model.totals.flops = Some(exact.unwrap_or_else(|| counts.fit(&flops, Style::TOTAL)));
    model.totals.accesses = Some(counts.fit(&accesses, Style::TOTAL));
    model.totals.footprint_lines = Some(footprint);
    [counts, distances]
}

/// The instructions of the blocks that run equally often at every size.
fn start_up(traces: &[&Trace]) -> f64 {
    const ALIKE: f64 = 1.02;
    let mut blocks: HashMap<u32, Vec<u64>> = HashMap::new();
    for block in traces.iter().flat_map(|trace| &trace.blocks) {
        blocks.entry(block.site).or_default().push(block.instructions);
    }
    let fixed =
        blocks.values().filter(|counts| counts.len() == traces.len()).filter_map(|counts| {
            let (least, most) = counts.iter().min().zip(counts.iter().max())?;
            (*most as f64 <= ALIKE * *least as f64).then_some(*least)
        });
    fixed.fold(0, u64::saturating_add) as f64
}

/// Fits the instructions. A constant that is free can stand in for a logarithm, so the known one
/// is taken out first.
fn work(fitter: &Fitter, counts: &[f64], start_up: f64, model: &mut Model) -> Fit {
    /// Small sizes that miss the formula by less are only warming up, or are partial tiles.
    const ANOTHER_LAW: f64 = 0.2;
    let growing: Vec<f64> = counts.iter().map(|count| (count - start_up).max(0.0)).collect();
    let Curve { mut fit, left_out } = fitter.curve(&growing, Style::WORK.with_grain(start_up));
    for formula in fit.rivals.iter_mut().chain([&mut fit.formula]).filter(|_| start_up > 0.0) {
        *formula = formula.clone().shifted(start_up).rounded(9);
    }
    let points = fitter.points();
    let strays = |run: usize| (fit.formula.at(&points[run]) / counts[run]).ln().abs() > ANOTHER_LAW;
    if (0..left_out).any(strays) {
        model.warnings.push(format!(
            "the work follows another law up to {} than from {} on, so the program may change its \
             algorithm there, and again later; measure sizes beyond {}",
            points[left_out - 1],
            points[left_out],
            points[points.len() - 1],
        ));
    }
    fit
}

/// The size of a term at a point, whatever its sign.
pub(crate) fn magnitude(term: &Term, at: &Point) -> f64 {
    Formula(vec![Term(term.0.abs(), term.1.clone())]).at(at)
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
    let mut terms: Vec<Term> = Vec::new();
    for term in model.code.loops.iter().flat_map(|code| &code.instructions.0) {
        match terms.iter_mut().find(|like| like.1 == term.1) {
            Some(like) => like.0 += term.0,
            None => terms.push(term.clone()),
        }
    }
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

/// A program with buffers of a fixed size touches more lines only until they are full.
fn footprint(fitter: &Fitter, lines: &[f64]) -> Fit {
    /// The allocator's choices move a footprint by about a page.
    const JITTER_LINES: f64 = 40.0;
    const LEVEL: f64 = 0.003;
    let most = lines.iter().copied().fold(1.0, f64::max);
    let fit = fitter.fit(lines, Style::SIZE.with_noise(JITTER_LINES / most));
    // A table that doubles also stands still, but has done so before and then grown on.
    let has_paused = lines.windows(2).any(|pair| {
        pair[1] < 0.9 * most && pair[0] > lines[0] && (pair[1] - pair[0]).abs() < LEVEL * pair[1]
    });
    match lines[..] {
        [first, .., before, last]
            if fit.error > LEVEL
                && !has_paused
                && (last - before).abs() < LEVEL * (last - first)
                && last > 0.99 * most =>
        {
            Fit { formula: Formula::constant(most), error: LEVEL, rivals: Vec::new() }
        }
        // Only the part that grows is extrapolated, and all of the error goes with it.
        [first, ..] if fit.formula.factors().next().is_some() => {
            Fit { error: significant(fit.error / (1.0 - first / most).max(0.1), 2), ..fit }
        }
        _ => fit,
    }
}

/// Flops and instructions of a program that only hardware counters could count.
pub(crate) fn of_counters(design: &Design, model: &mut Model) {
    let style = Style::WORK.with_noise(1e-3);
    model.totals.instructions = fit(design, model, style, |run| run.instructions);
    model.totals.flops = fit(design, model, style, |run| run.flops);
}

pub(crate) fn of_native_runs(design: &Design, model: &mut Model) {
    model.totals.seconds = fit(design, model, Style::SECONDS, Measured::undisturbed_seconds);
    let work = model.totals.instructions.as_ref().or(model.totals.seconds.as_ref());
    let counted = |value: fn(&Native) -> Option<u64>, grain: f64| {
        let style = Style::TRAFFIC.with_grain(grain);
        let (fitter, values) =
            design.series(model, |run| value(run.native.as_ref()?).map(|n| n as f64))?;
        Some(bounded(&fitter, &values, style, work))
    };
    let read_bytes = counted(|native| Some(native.read?.0), 1e4);
    let written_bytes = counted(|native| Some(native.written?.0), 1e3);
    model.totals.io_calls = counted(|native| native.io_calls, 200.0);
    (model.totals.read_bytes, model.totals.written_bytes) = (read_bytes, written_bytes);
    model.totals.waiting_seconds = waiting(design, model);
}

/// A fit that does not outgrow `bound`. One step at the largest size, such as a buffer that spills
/// or a second thread, would otherwise buy a steep power. A single term that follows every value
/// closely is believed even so.
pub(crate) fn bounded(fitter: &Fitter, values: &[f64], style: Style, bound: Option<&Fit>) -> Fit {
    const CLOSE: f64 = 0.01;
    let free = fitter.fit(values, style);
    // Work that seems not to grow may only be hidden by start-up.
    let sizes = fitter.varying();
    let linear =
        Formula(vec![Term(1.0, sizes.map(|name| (name.to_owned(), Growth::Power(1.0))).collect())]);
    let limit = |bound: &Fit| {
        if bound.formula.factors().next().is_some() {
            bound.formula.clone()
        } else {
            linear.clone()
        }
    };
    let Some(within) = bound.map(|bound| fitter.within(&limit(bound))) else { return free };
    let growing = free.formula.0.iter().filter(|term| !term.1.is_empty()).count();
    let at = |point| free.formula.at(point);
    let all_rise =
        fitter.points().windows(2).all(|pair| at(&pair[1]) > (1.0 + 5.0 * CLOSE) * at(&pair[0]));
    if growing == 1 && free.error < CLOSE && all_rise { free } else { within.fit(values, style) }
}

fn fit(
    design: &Design,
    model: &Model,
    style: Style,
    value: impl Fn(&Measured) -> Option<f64>,
) -> Option<Fit> {
    design.series(model, value).map(|(fitter, values)| fitter.fit(&values, style))
}

/// Time off the CPU. A busy machine causes some too, so it counts only if it is a good share of
/// every run and follows a formula.
fn waiting(design: &Design, model: &Model) -> Option<Fit> {
    const LEAST_SHARE: f64 = 0.6;
    const LEAST_SECONDS: f64 = 0.005;
    const MOST_ERROR: f64 = 0.05;
    let off_cpu = |run: &Measured| {
        let native = run.native.as_ref()?;
        Some(run.seconds()? - native.user?.0 - native.system?.0)
    };
    let waits = |run: &Measured| {
        off_cpu(run)
            .zip(run.seconds())
            .is_none_or(|(off, all)| off > LEAST_SECONDS.max(LEAST_SHARE * all))
    };
    let is_waiting = model.measured.iter().all(waits);
    fit(design, model, Style::NOISY, off_cpu).filter(|fit| is_waiting && fit.error < MOST_ERROR)
}
