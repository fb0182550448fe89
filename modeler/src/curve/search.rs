//! A beam search over sets of terms, each scored by its leave-one-out error.

use std::collections::HashSet;

use ecost_model::{Fit, Formula};
use nalgebra::{DMatrix, DVector, SMatrix, SVector};

use super::basis::{Column, Fitter};
use super::{Sample, Style};

const MOST_TERMS: usize = 5;
/// How much better a formula must fit for each term that it has.
const PER_TERM: f64 = 2.0;
/// The same for a constant term, which start-up gives to almost everything.
const PER_CONSTANT: f64 = 1.2;
/// The same for a term that is small at every measured size and dwarfs the rest later. Any slight
/// bend in the measurements can be fitted by one.
const PER_SURPRISE: f64 = 3.0;
/// The sets of terms tried at each length.
const WORK: usize = 700;
/// A formula within this factor of the best score is a rival.
const RIVALRY: f64 = 2.0;

#[derive(Clone, Copy, Default)]
struct Candidate {
    columns: [u16; MOST_TERMS],
    length: usize,
    error: f64,
    score: f64,
    outlook: Outlook,
}

impl Candidate {
    fn columns(&self) -> impl Iterator<Item = usize> + '_ {
        self.columns[..self.length].iter().map(|column| usize::from(*column))
    }
}

/// The weighted least-squares problem, with each column scaled to unit length.
struct Problem<'a> {
    fitter: &'a Fitter,
    matrix: DMatrix<f64>,
    lengths: Vec<f64>,
    values: DVector<f64>,
    noise: f64,
    plainness: f64,
}

/// The formula that best predicts each sample from the others, for its number of terms.
pub(super) fn best(fitter: &Fitter, samples: &[Sample], style: Style) -> Fit {
    let problem = Problem::new(fitter, samples, style);
    let mut found = problem.search((style.most_terms + fitter.dimensions() / 2).min(MOST_TERMS));
    found.sort_by(|a, b| a.score.total_cmp(&b.score));
    let Some(best) = found.first() else {
        let last = samples.last().map_or(0.0, |sample| sample.value);
        return Fit { formula: Formula::constant(last).rounded(9), error: 1.0, ..Fit::default() };
    };
    let is_as_good = |rival: &&Candidate| rival.error <= RIVALRY * best.error + style.noise / 4.0;
    let close = || {
        let scoring =
            found.iter().take_while(|rival| style.rivals && rival.score <= RIVALRY * best.score);
        scoring.filter(is_as_good)
    };
    let by_reach = |a: &&Candidate, b: &&Candidate| a.outlook.far.total_cmp(&b.outlook.far);
    let extremes = close().min_by(by_reach).into_iter().chain(close().max_by(by_reach));
    let rivals = extremes.filter(|rival| (rival.outlook.far / best.outlook.far - 1.0).abs() > 0.01);
    Fit {
        formula: problem.formula(best),
        error: best.error,
        drift: 0.0,
        rivals: rivals.map(|rival| problem.formula(rival)).collect(),
    }
}

impl<'a> Problem<'a> {
    fn new(fitter: &'a Fitter, samples: &[Sample], style: Style) -> Self {
        let mut matrix = DMatrix::from_fn(samples.len(), fitter.columns.len(), |row, column| {
            fitter.columns[column].at_points[samples[row].point] * samples[row].weight
        });
        let lengths = matrix.column_iter_mut().map(|mut column| column.normalize_mut()).collect();
        let values =
            DVector::from_iterator(samples.len(), samples.iter().map(|s| s.value * s.weight));
        Self { fitter, matrix, lengths, values, noise: style.noise, plainness: style.plainness }
    }

    /// The sound candidates met on the way to `most_terms` terms.
    fn search(&self, most_terms: usize) -> Vec<Candidate> {
        let mut beam = vec![Candidate::default()];
        let (mut found, mut least) = (Vec::new(), f64::INFINITY);
        for length in 1..=most_terms.min(self.values.len() - 1) {
            if self.noise * PER_TERM.powi(length as i32 - 1) * PER_CONSTANT > least {
                break;
            }
            beam = self.extend(&beam, length);
            found.extend(beam.iter().filter(|candidate| candidate.outlook.sound));
            least = found.iter().map(|candidate: &Candidate| candidate.score).fold(least, f64::min);
            beam.sort_by(|a, b| a.score.total_cmp(&b.score));
            beam.truncate((WORK / self.fitter.columns.len()).max(12));
        }
        found
    }

    /// Every set that is one of `beam` with one more term.
    fn extend(&self, beam: &[Candidate], length: usize) -> Vec<Candidate> {
        let mut seen = HashSet::new();
        let mut longer = Vec::new();
        for shorter in beam {
            let is_unused = |column: &usize| shorter.columns().all(|own| own != *column);
            for column in (0..self.fitter.columns.len()).filter(is_unused) {
                let mut columns = shorter.columns;
                columns[length - 1] = column as u16;
                columns[..length].sort_unstable();
                if seen.insert(columns) {
                    longer.extend(match length {
                        1 => self.assess::<1>(columns),
                        2 => self.assess::<2>(columns),
                        3 => self.assess::<3>(columns),
                        4 => self.assess::<4>(columns),
                        _ => self.assess::<MOST_TERMS>(columns),
                    });
                }
            }
        }
        longer
    }

    /// Solves by the normal equations. A point's error when left out is its residual over one
    /// minus its leverage, so cross-validation needs no second solve.
    fn assess<const K: usize>(&self, columns: [u16; MOST_TERMS]) -> Option<Candidate> {
        let chosen: [usize; K] = std::array::from_fn(|k| columns[k].into());
        let terms = chosen.map(|column| &self.fitter.columns[column]);
        let rows = self.values.len();
        let oddness: f64 = terms.iter().map(|term| term.penalty).product();
        // With one value to spare, some odd set of terms always fits by chance.
        if K > 1 && K + 1 == rows && oddness > 2.0 {
            return None;
        }
        let row = |index: usize| {
            SVector::<f64, K>::from(chosen.map(|column| self.matrix[(index, column)]))
        };
        let (mut gram, mut moments) = (SMatrix::<f64, K, K>::zeros(), SVector::<f64, K>::zeros());
        for (row, value) in (0..rows).map(row).zip(&self.values) {
            gram += row * row.transpose();
            moments += row * *value;
        }
        let factor = gram.cholesky().filter(|factor| factor.l_dirty().diagonal().min() > 1e-6)?;
        let (solution, inverse) = (factor.solve(&moments), factor.inverse());
        let (mut squares, mut shares) = (0.0, SVector::<f64, K>::zeros());
        for (row, value) in (0..rows).map(row).zip(&self.values) {
            let leverage = row.dot(&(inverse * row));
            squares += ((value - row.dot(&solution)) / (1.0 - leverage).max(1e-4)).powi(2);
            shares = shares.sup(&row.component_mul(&solution));
        }
        let error = (squares / rows as f64).sqrt();

        let coefficients = SVector::<f64, K>::from_fn(|k, _| solution[k] / self.lengths[chosen[k]]);
        let luck = 1.0 + 4.0 / ((rows - K) as f64).powi(2);
        let outlook = outlook(terms, coefficients, shares, error + self.noise, luck);
        let length: f64 =
            terms.iter().map(|t| if t.is_constant() { PER_CONSTANT } else { PER_TERM }).product();
        let surprise = if outlook.surprising { PER_SURPRISE } else { 1.0 };
        let price = length * oddness.powf(self.plainness) * surprise;
        let score = (error * luck + self.noise) * price;
        score.is_finite().then_some(Candidate { columns, length: K, error, score, outlook })
    }

    /// The candidate's formula, solved again by QR, which keeps the digits that the search loses.
    fn formula(&self, candidate: &Candidate) -> Formula {
        let columns: Vec<usize> = candidate.columns().collect();
        let (q, r) = self.matrix.select_columns(&columns).qr().unpack();
        let solution = r.solve_upper_triangular(&(q.transpose() * &self.values));
        let coefficients = solution.iter().flatten().zip(&columns);
        let mut terms: Vec<_> =
            coefficients.map(|(c, column)| (*column, c / self.lengths[*column])).collect();
        let reach =
            |column: usize| self.fitter.columns[column].at_probes.last().copied().unwrap_or(0.0);
        terms.sort_by(|a, b| reach(b.0).total_cmp(&reach(a.0)));
        let digits = if candidate.error < 1e-6 { 9 } else { 6 };
        Formula(terms.into_iter().map(|(column, c)| self.fitter.term(column, c)).collect())
            .rounded(digits)
    }
}

/// How a formula behaves far beyond the measurements.
#[derive(Clone, Copy, Default)]
struct Outlook {
    /// Its leading term is positive, and showed above the error. If not, more terms may mend that.
    sound: bool,
    /// That term has a higher power than the one that leads among the measurements.
    surprising: bool,
    /// Its value at the last probe.
    far: f64,
}

/// `shares` holds the largest part that each term has in any measured value. `luck` rises from 1 as
/// fewer values are left to check the terms.
fn outlook<const K: usize>(
    terms: [&Column; K],
    coefficients: SVector<f64, K>,
    shares: SVector<f64, K>,
    error: f64,
    luck: f64,
) -> Outlook {
    /// More than a logarithm gains on the way to a probe, and less than a square root does.
    const HIGHER_POWER: f64 = 4.0;
    const SMALL_SHARE: f64 = 0.5;
    /// A surprising term must exceed the error this many times, or be that share of a value.
    const CLEARLY: f64 = 40.0;
    const LARGE_SHARE: f64 = 0.15;
    /// A term that is this many times a value is mostly cancelled by another.
    const CANCELLING: f64 = 1.5;
    let growing =
        SVector::<f64, K>::from_fn(|k, _| if terms[k].is_constant() { 0.0 } else { shares[k] });
    let usual = growing.imax();
    let mut outlook = Outlook { sound: true, surprising: false, far: 0.0 };
    for probe in 0..terms[0].at_probes.len() {
        let sizes = SVector::<f64, K>::from_fn(|k, _| coefficients[k] * terms[k].at_probes[probe]);
        let leader = sizes.iamax();
        outlook.far = sizes.sum();
        outlook.sound &= outlook.far > 0.0 && (K == 1 || shares[leader] > 3.0 * error);
        // A negative term that outgrows the leader would turn the curve down in the end.
        let overtakes =
            |k: usize| terms[k].reach[probe] > terms[leader].reach[probe].max(0.0) + 1e-6;
        outlook.sound &= (0..K)
            .all(|k| coefficients[k] > 0.0 || !overtakes(k) || probe + 1 < terms[k].reach.len());
        // Nor may terms of the leader's power bend the measurements down and turn up only later.
        let reach = |k: usize| terms[k].reach[probe];
        let kin = (0..K).filter(|k| reach(leader) - reach(*k) < HIGHER_POWER);
        outlook.sound &= kin.map(|k| sizes[k] / reach(k).exp()).sum::<f64>() > 0.0;
        let surprising = reach(leader) > reach(usual).max(0.0) + HIGHER_POWER
            && shares[leader] < SMALL_SHARE * shares[usual];
        outlook.surprising |= surprising;
        // Terms that cancel can follow any slight bend, and then the steepest of them takes over.
        let is_opposed = (0..K).any(|k| coefficients[k] < 0.0 && reach(k) > reach(usual));
        let cancels = is_opposed || shares[usual] > CANCELLING;
        let least = luck * (CLEARLY * terms[leader].penalty * error).min(LARGE_SHARE);
        outlook.sound &= !surprising || (shares[leader] > least && !cancels);
    }
    outlook
}
