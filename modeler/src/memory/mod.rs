//! Peak memory and page faults.
//!
//! The resident size of a small run jitters by as much as its data weighs. The footprint is exact
//! and page faults nearly so, so they give the growth wherever the resident sizes agree with them.

mod series;

use ecost_formats::model::{Fit, Formula, Measured, Model};
use ecost_formats::profile::LINE_BYTES;

use crate::design::Design;
use series::{Noise, Series, scaled};

const PAGE_BYTES: f64 = 4096.0;
/// Above this error, sizes move in steps, as tables that double do.
const STEPWISE: f64 = 0.02;

/// The heap's slack and the switch to `mmap` for large blocks move faults by a dozen pages.
fn fault_noise(_: f64) -> Noise {
    (12.0, 0.005)
}

/// A tiny resident size may be that of the launcher or the loader and not the program's, so it can
/// barely contradict the footprint.
fn resident_noise(bytes: f64) -> Noise {
    (if bytes < 4e6 { 600e3 } else { 150e3 }, 0.005)
}

pub(crate) fn fit(design: &Design, model: &mut Model) {
    let footprint =
        model.totals.footprint_lines.as_ref().map(|lines| scaled(lines, LINE_BYTES as f64));
    let work = model.totals.instructions.as_ref().or(model.totals.seconds.as_ref());
    let series = |value: fn(&Measured) -> Option<f64>, noise: fn(f64) -> Noise| {
        design.series(model, value).map(|(fitter, values)| Series { fitter, values, noise })
    };
    let (faults, resident) =
        (series(faulted_pages, fault_noise), series(Measured::peak_bytes, resident_noise));
    let pages = footprint.as_ref().map(|bytes| scaled(bytes, 1.0 / PAGE_BYTES));
    let faults = faults.map(|faults| {
        let with_footprint = pages.as_ref().and_then(|pages| faults.along(pages));
        // Faults also stand still where huge pages begin.
        let levelled = || resident.as_ref()?.levelled().and(faults.levelled());
        with_footprint.or_else(levelled).unwrap_or_else(|| faults.direct(work))
    });
    let faulted = faults.as_ref().map(|pages| scaled(pages, PAGE_BYTES));
    model.totals.peak_bytes = match resident {
        Some(resident) => {
            let mut fit = peak(&resident, footprint.clone(), faulted, work);
            let factor = footprint.and_then(|footprint| step_factor(&resident, &fit, &footprint));
            fit.rivals.extend(factor.and_then(|factor| raised(&fit.formula, factor)));
            Some(fit)
        }
        None => footprint.map(unmeasured),
    };
    model.totals.page_faults = faults;
}

/// How far above its fit the growing part of `peak` may lie just after a table has doubled.
fn step_factor(resident: &Series, peak: &Fit, footprint: &Fit) -> Option<f64> {
    const SLIGHT_STEPS: f64 = 0.006;
    let points = resident.fitter.points();
    let last = points.last()?;
    // Sizes that only double meet such a table at the same stage each time. That it moves shows
    // only in the memory which is given back.
    let doubles = |(name, top): (&str, f64)| {
        let octaves = || points.iter().filter_map(|at| Some((top / at.get(name)?).log2()));
        octaves().any(|o| o > 0.5) && octaves().all(|o| (o - o.round()).abs() < 0.1)
    };
    let kept = resident.growth(peak) / resident.growth(footprint);
    // Sizes that meet it at much the same stage by chance leave only slight steps.
    let moves = footprint.error > STEPWISE || (footprint.error > SLIGHT_STEPS && kept < 0.92);
    let is_just_full = (last.iter().any(doubles) && kept < 0.85) || (moves && kept < 0.6);
    if is_just_full { Some(2.0) } else { moves.then_some(1.5) }
}

/// `formula` with its growth times `factor`; `None` for a constant.
fn raised(formula: &Formula, factor: f64) -> Option<Formula> {
    let mut raised = formula.clone();
    raised.0.iter_mut().filter(|term| !term.1.is_empty()).for_each(|term| term.0 *= factor);
    (raised != *formula).then(|| raised.rounded(6))
}

/// Fresh pages of 4 KiB. Where the kernel hands out huge pages, one fault brings many.
fn faulted_pages(run: &Measured) -> Option<f64> {
    /// More than the libraries of any small program keep resident without a fault for each page.
    const MAPPED_BYTES: f64 = 32e6;
    let faults = run.native.as_ref()?.page_faults? as f64;
    Some(faults.max((run.peak_bytes().unwrap_or(0.0) - MAPPED_BYTES) / PAGE_BYTES / 2.0))
}

/// The footprint misses pages that are only partly touched, and faults count a page twice if it is
/// read before it is written or is given back. So the footprint serves unless the resident sizes
/// clearly prefer the faults; where they cannot tell, more faults than footprint widen the interval.
fn peak(
    resident: &Series,
    footprint: Option<Fit>,
    faulted: Option<Fit>,
    work: Option<&Fit>,
) -> Fit {
    const CLEARLY: f64 = 2.0;
    if let Some(fit) =
        footprint.as_ref().zip(faulted.as_ref()).and_then(|(a, b)| sparse(resident, a, b))
    {
        return fit;
    }
    let [touched, faulted] = [&footprint, &faulted].map(|shape| resident.misfit(shape.as_ref()?));
    match (touched, faulted) {
        (Some((mut fit, misfit)), Some((other, other_misfit)))
            if misfit < other_misfit + CLEARLY =>
        {
            if other_misfit < misfit && other.error < 0.01 {
                fit.rivals.push(other.formula);
            }
            fit
        }
        (_, Some((fit, _))) | (Some((fit, _)), None) => fit,
        (None, None) => uneven(resident, footprint, work),
    }
}

/// A page that is kept faults twice at most. So where faults grow by somewhat more than twice the
/// footprint, a table is read before it is written, and its pages are not filled.
fn sparse(resident: &Series, footprint: &Fit, faulted: &Fit) -> Option<Fit> {
    let half = scaled(faulted, 0.5);
    let excess = resident.growth(&half) / resident.growth(footprint);
    let is_sparse = (1.04..1.4).contains(&excess) && footprint.error.max(half.error) < STEPWISE;
    let [(touched, _), (mut fit, _)] = [resident.misfit(footprint)?, resident.misfit(&half)?];
    fit.rivals.push(touched.formula);
    is_sparse.then_some(fit)
}

/// Peak memory that is neither the footprint nor the faults.
fn uneven(resident: &Series, footprint: Option<Fit>, work: Option<&Fit>) -> Fit {
    if let Some(level) = resident.levelled() {
        return level;
    }
    let growing = footprint.as_ref().filter(|shape| shape.formula.factors().next().is_some());
    if let Some(stretched) = growing.and_then(|shape| resident.stretched(shape)) {
        return stretched;
    }
    // Large runs know better than a footprint that a few small ones left vague.
    if let Some(vague) = growing.filter(|shape| shape.error > STEPWISE && resident.is_ample()) {
        let own = resident.direct(work);
        if resident.growth(&own) > 2.0 * resident.growth(vague) {
            return own;
        }
    }
    let mut fit = resident.direct(growing.or(work));
    let is_stepwise = |shape: &&Fit| shape.error.max(fit.error) > STEPWISE;
    // The small sizes of several processes are noisy, by which of them were seen together.
    let ends_agree =
        |shape: &&Fit| (0.8..1.25).contains(&(resident.gain() / resident.growth(shape)));
    let shape = growing.filter(|shape| is_stepwise(shape) || ends_agree(shape));
    if let Some(chord) = shape.and_then(|shape| resident.chord(shape)) {
        return chord;
    }
    // An early peak can hide a footprint that will outgrow it.
    fit.rivals.extend(growing.map(|shape| shape.formula.clone()));
    fit
}

/// Without a native run: the footprint, on top of a small C program's resident size.
fn unmeasured(footprint: Fit) -> Fit {
    Fit {
        formula: footprint.formula.shifted(1.5e6),
        error: footprint.error.max(0.05),
        rivals: Vec::new(),
    }
}
