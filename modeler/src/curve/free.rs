//! Shapes with a free exponent, for what no sum of fixed terms follows.

use ecost_model::{Fit, Formula, Growth, Term};
use ecost_units::significant;
use nalgebra::{DMatrix, DVector};

use super::Sample;
use super::basis::Fitter;

/// The steepest power law that is believed; steeper growth is exponential, or a jump.
const STEEPEST: f64 = 6.5;
/// An exponential is only believed if it spans this factor, since any curve looks like one up close.
const LEAST_EXPONENTIAL_SPAN: f64 = 8.0;

/// A power law in all parameters, and if `exponential`, for each parameter a law that is
/// exponential in that one, on top of a constant such as a program's start-up.
pub(super) fn fits(fitter: &Fitter, samples: &[Sample], exponential: bool) -> Vec<Fit> {
    let least = samples.iter().map(|sample| sample.value).fold(f64::INFINITY, f64::min);
    if least <= 0.0 || samples.len() < fitter.dimensions() + 2 {
        return Vec::new();
    }
    let exponential = (0..fitter.dimensions())
        .filter(|axis| exponential && !fitter.axes[*axis].is_workers)
        .filter_map(|axis| {
            let offsets = (0..24).map(|step| least * (1.0 - 0.7f64.powi(step)));
            let tried =
                offsets.filter_map(|offset| log_linear(fitter, samples, Some(axis), offset));
            let best = tried.min_by(|a, b| a.error.total_cmp(&b.error))?;
            // The constant was searched for and not cross-validated.
            Some(Fit { error: 2.0 * best.error, ..best })
        });
    log_linear(fitter, samples, None, 0.0).into_iter().chain(exponential).collect()
}

/// Fits `offset + c * Π n^e`, with `base^n` for the `exponential` axis, by a line through logarithms.
fn log_linear(
    fitter: &Fitter,
    samples: &[Sample],
    exponential: Option<usize>,
    offset: f64,
) -> Option<Fit> {
    let weight = |sample: &Sample| (sample.value - offset) * sample.weight;
    let matrix = DMatrix::from_fn(samples.len(), fitter.dimensions() + 1, |row, column| {
        let value = fitter.axes.get(column).map(|axis| axis.values[samples[row].point]);
        let regressor =
            value.map_or(1.0, |value| if exponential == Some(column) { value } else { value.ln() });
        regressor * weight(&samples[row])
    });
    let logs = samples.iter().map(|sample| (sample.value - offset).ln() * weight(sample));
    let logs = DVector::from_iterator(samples.len(), logs);
    let (q, r) = matrix.clone().qr().unpack();
    let solution = r.solve_upper_triangular(&(q.transpose() * &logs))?;
    let residuals = &logs - &matrix * &solution;
    let left_out =
        residuals.iter().zip(q.row_iter()).map(|(e, row)| e / (1.0 - row.norm_squared()).max(1e-4));
    let error = (left_out.map(|e| e * e).sum::<f64>() / samples.len() as f64).sqrt();

    let mut term = Term(solution[fitter.dimensions()].exp(), Vec::new());
    for (index, (axis, slope)) in fitter.axes.iter().zip(&solution).enumerate() {
        let values = || samples.iter().map(|sample| axis.values[sample.point]);
        let span = values().fold(f64::MIN, f64::max) - values().fold(f64::MAX, f64::min);
        let growth = match exponential == Some(index) {
            true if slope * span >= LEAST_EXPONENTIAL_SPAN.ln() => {
                Growth::Exponential(significant(slope.exp(), 9))
            }
            false if slope.abs() <= STEEPEST => Growth::Power(significant(*slope, 5)),
            _ => return None,
        };
        term.1.push((axis.name.clone(), growth));
    }
    let is_sound = error.is_finite() && term.0.is_normal();
    let formula = Formula(vec![term]);
    let formula = if offset > 0.0 { formula.shifted(offset) } else { formula };
    is_sound.then(|| Fit { formula: formula.rounded(6), error, ..Fit::default() })
}
