//! Extrapolates what native runs measure, by Bayesian averaging over formulas.
//!
//! A few noisy runs fit many formulas, and the one that fits best is often wild. So every formula
//! gets a weight, its prior times its evidence, and the answer is the average of them all.
//!
//! No formula is taken to hold exactly. Its error is a random walk away from the run that is nearest
//! to the size of interest, and the runs beyond a change point follow a formula of their own.

mod evidence;
mod shapes;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use ecost_model::{Fit, Formula, Term};
use ecost_units::{Point, significant};
use rayon::prelude::*;

use evidence::{Column, Evidence, Solution};
use shapes::Axis;

/// The most runs that are used. Of more, those nearest to the size of interest count most anyway.
const MOST_RUNS: usize = 48;
/// The fewest runs on the near side of a change point, and the most.
const AFTER_CHANGE: (usize, usize) = (2, 7);
/// The prior of a formula with no, one, two and three terms beside its constant.
const LENGTHS: [f64; 4] = [0.1, 1.0, 0.3, 0.1];
/// The prior of a formula that follows a hint, and the deviation of its factor from 1.
const FOLLOWING: [(f64, f64); 2] = [(12.0, 0.005), (0.6, 0.6)];
/// What is left of the prior of other formulas where there are hints.
const UNHINTED: f64 = 0.2;
/// The drift at which a formula that follows a hint exactly has its plain prior.
const EXACT_DRIFT: f64 = 0.005;

/// What is measured, which decides the priors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quantity {
    /// Elapsed time: start-up, and work with any power.
    Time,
    /// Bytes, pages or steps, which mostly follow a whole power and may level off anywhere.
    Amount,
}

/// One measurement.
#[derive(Clone, Debug)]
pub(crate) struct Observation {
    pub(crate) at: Point,
    pub(crate) value: f64,
    /// Its relative standard deviation.
    pub(crate) noise: f64,
}

/// Something that the quantity may grow along with, such as the footprint for memory.
#[derive(Clone, Debug)]
pub(crate) struct Hint {
    pub(crate) formula: Formula,
    /// How much it is believed, from 0 to 1.
    pub(crate) weight: f64,
}

/// What is asked of the ensemble.
#[derive(Clone)]
pub(crate) struct Question<'a> {
    pub(crate) quantity: Quantity,
    /// The size at which the formulas are ranked.
    pub(crate) reference: &'a Point,
    /// The parameters that count threads, ranks or nodes.
    pub(crate) workers: Vec<&'a str>,
    pub(crate) hints: Vec<Hint>,
    /// A value at the reference above which formulas are hardly believed.
    pub(crate) ceiling: f64,
    /// Whether only the common shapes are tried, which is several times quicker.
    pub(crate) is_rough: bool,
}

/// A formula without its coefficients.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Candidate {
    /// For each term, the index of its shape on each axis.
    Terms(Vec<Vec<usize>>),
    /// The index of a hint, and of the way in which it is followed.
    Following(usize, usize),
}

struct Search<'a> {
    question: &'a Question<'a>,
    axes: Vec<Axis>,
    evidence: Evidence,
    /// The runs' points, nearest first, and then the reference.
    points: Vec<&'a Point>,
}

impl<'a> Question<'a> {
    pub(crate) fn new(
        quantity: Quantity,
        reference: &'a Point,
        workers: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let (workers, hints) = (workers.into_iter().collect(), Vec::new());
        Self { quantity, reference, workers, hints, ceiling: f64::INFINITY, is_rough: false }
    }

    /// The formula that is nearest to the average at the reference, with the 5% and 95% ones as its rivals.
    pub(crate) fn fit(&self, runs: Vec<Observation>) -> Option<Fit> {
        let runs = thinned(self.nearest_first(runs));
        runs.first()?;
        let changes = 0..runs.len().min(AFTER_CHANGE.1 + 1);
        let beyond =
            |kept: usize| self.log_evidence(runs.get(kept..).filter(|_| kept >= AFTER_CHANGE.0)?);
        let beyond: Vec<_> = changes.map(beyond).collect();
        let search = Search::new(self, &runs, &beyond);
        let rounds = (5 + 4 * search.axes.len()) * if self.is_rough { 1 } else { 2 };
        search.summary(&search.explore(rounds))
    }

    fn nearest_first(&self, mut runs: Vec<Observation>) -> Vec<Observation> {
        runs.retain(|run| run.value > 0.0 && run.value.is_finite());
        let distance = |run: &Observation| run.at.distance(self.reference);
        runs.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
        runs
    }

    /// The logarithm of how much better one formula explains the `first` values than the `second`,
    /// which are of the same runs.
    pub(crate) fn log_bayes_factor(&self, first: &[Observation], second: &[Observation]) -> f64 {
        let [first, second] = [first, second].map(|runs| {
            let runs = self.nearest_first(runs.to_vec());
            let step = runs.len().div_ceil(MOST_RUNS).max(1);
            let runs: Vec<_> = runs.into_iter().step_by(step).collect();
            runs.first().and_then(|_| self.log_evidence(&runs)).unwrap_or(f64::MIN)
        });
        first - second
    }

    /// How well any one formula explains `runs`, from a short search.
    fn log_evidence(&self, runs: &[Observation]) -> Option<f64> {
        let question = Self { is_rough: true, ceiling: f64::INFINITY, ..self.clone() };
        let search = Search::new(&question, runs, &[]);
        let weighed = search.explore(1 + search.axes.len());
        let weights = || weighed.values().flatten().map(|solution| solution.log_weight);
        let best = weights().reduce(f64::max)?;
        Some(best + weights().map(|weight| (weight - best).exp()).sum::<f64>().ln())
    }
}

/// At most [`MOST_RUNS`], and few of the smallest if those are all alike: they tell the constant,
/// and nothing of the law.
fn thinned(runs: Vec<Observation>) -> Vec<Observation> {
    const FEWEST_RUNS: usize = 6;
    let (count, kept) = (runs.len(), runs.len().min(MOST_RUNS));
    let spread = |index: usize| {
        let share = index as f64 / (kept - 1).max(1) as f64;
        index + ((count - kept) as f64 * share * share) as usize
    };
    let mut runs: Vec<_> = (0..kept).map(|index| runs[spread(index)].clone()).collect();
    while let [.., a, b, c, last] = &runs[..]
        && runs.len() > FEWEST_RUNS
        && [a, b, c].iter().all(|run| (run.value / last.value).ln().abs() < 3.0 * last.noise)
    {
        runs.remove(runs.len() - 2);
    }
    runs
}

impl<'a> Search<'a> {
    fn new(question: &'a Question, runs: &'a [Observation], beyond: &[Option<f64>]) -> Self {
        let points: Vec<&Point> =
            runs.iter().map(|run| &run.at).chain([question.reference]).collect();
        let evidence = Evidence::new(runs, question.quantity, beyond);
        Self { question, axes: Axis::all(question, &points), evidence, points }
    }

    /// Weighs the neighbours of the best formula not yet expanded, again and again.
    fn explore(&self, rounds: usize) -> BTreeMap<Candidate, Vec<Solution>> {
        let hints = 0..self.question.hints.len();
        let following = hints.flat_map(|hint| [0, 1].map(|way| Candidate::Following(hint, way)));
        let mut fresh: Vec<Candidate> = following.chain([Candidate::Terms(Vec::new())]).collect();
        let (mut weighed, mut frontier) = (BTreeMap::new(), Vec::new());
        for _ in 0..rounds {
            let solved: Vec<_> = fresh.into_par_iter().map(|c| (self.weigh(&c), c)).collect();
            for (solutions, candidate) in solved {
                if let Candidate::Terms(terms) = &candidate {
                    let weights = solutions.iter().map(|solution| solution.log_weight);
                    frontier.push((weights.fold(f64::MIN, f64::max), terms.clone()));
                }
                weighed.insert(candidate, solutions);
            }
            frontier.sort_by(|a, b| a.0.total_cmp(&b.0));
            let Some((_, best)) = frontier.pop() else { break };
            fresh = self.neighbours(&best);
            fresh.sort();
            fresh.dedup();
            fresh.retain(|candidate| !weighed.contains_key(candidate));
        }
        weighed
    }

    /// The formulas with one shape changed, or with a term more.
    fn neighbours(&self, terms: &[Vec<usize>]) -> Vec<Candidate> {
        let mut found = Vec::new();
        let mut vary = |others: &[Vec<usize>], term: &[usize], is_new: bool| {
            for (index, axis) in self.axes.iter().enumerate() {
                let is_common = self.question.is_rough || (is_new && !others.is_empty());
                for shape in axis.choices(is_common) {
                    let mut term = term.to_owned();
                    term[index] = shape;
                    if !others.contains(&term) && term.iter().any(|shape| *shape != 0) {
                        let mut terms = [others, &[term]].concat();
                        terms.sort();
                        found.push(Candidate::Terms(terms));
                    }
                }
            }
        };
        for (index, term) in terms.iter().enumerate() {
            vary(&[&terms[..index], &terms[index + 1..]].concat(), term, false);
        }
        if terms.len() < (self.axes.len() + 1).min(LENGTHS.len() - 1) {
            let unit = vec![0; self.axes.len()];
            terms.iter().chain([&unit]).for_each(|term| vary(terms, term, true));
        }
        found
    }

    /// The formula of each coefficient but the constant.
    fn parts(&self, candidate: &Candidate) -> Vec<Formula> {
        let product = |term: &Vec<usize>| {
            let factors = self.axes.iter().zip(term).flat_map(|(axis, shape)| axis.factors(*shape));
            Formula(vec![Term(1.0, factors.collect())])
        };
        match candidate {
            Candidate::Terms(terms) => terms.iter().map(product).collect(),
            Candidate::Following(hint, _) => {
                let terms = self.question.hints[*hint].formula.0.iter();
                vec![Formula(terms.filter(|term| !term.1.is_empty()).cloned().collect())]
            }
        }
    }

    fn weigh(&self, candidate: &Candidate) -> Vec<Solution> {
        let hints = &self.question.hints;
        let is_flat = |hint: &&Hint| hint.formula.factors().next().is_none();
        let flat: f64 = hints.iter().filter(is_flat).map(|hint| FOLLOWING[0].0 * hint.weight).sum();
        let (prior, near_one, is_exact) = match candidate {
            Candidate::Terms(terms) if terms.is_empty() && flat > 0.0 => (flat, None, true),
            Candidate::Terms(terms) => {
                let shapes = terms.iter().flat_map(|term| self.axes.iter().zip(term));
                let shapes: f64 = shapes.map(|(axis, shape)| axis.shapes[*shape].prior).product();
                let left_by_hints = if hints.is_empty() { 1.0 } else { UNHINTED };
                (LENGTHS[terms.len()] * shapes * left_by_hints, None, false)
            }
            Candidate::Following(hint, way) => {
                let (prior, deviation) = FOLLOWING[*way];
                (prior * hints[*hint].weight, Some(deviation), *way == 0)
            }
        };
        let column = |part: Formula| Column {
            values: self.points.iter().map(|at| part.at(at)).collect(),
            near_one,
        };
        let columns: Vec<Column> = self.parts(candidate).into_iter().map(column).collect();
        let mut solutions = self.evidence.solve(&columns, prior.ln());
        for solution in &mut solutions {
            let excess = (solution.at_reference / self.question.ceiling).ln().max(0.0);
            solution.log_weight -= (12.0 * excess).min(8.0);
            // What follows an exact count has little reason to wander.
            solution.log_weight -= if is_exact { (solution.drift / EXACT_DRIFT).ln() } else { 0.0 };
        }
        solutions
    }

    fn summary(&self, weighed: &BTreeMap<Candidate, Vec<Solution>>) -> Option<Fit> {
        /// Of the formulas within about this much of the average, the likeliest stands for it.
        const NEAR: f64 = 0.02;
        const TAIL: f64 = 0.05;
        let all =
            weighed.iter().flat_map(|(candidate, all)| all.iter().map(move |s| (candidate, s)));
        let mut all: Vec<(&Candidate, &Solution)> = all.collect();
        let best = all.iter().map(|(_, solution)| solution.log_weight).reduce(f64::max)?;
        all.sort_by(|a, b| a.1.at_reference.total_cmp(&b.1.at_reference));
        let weights: Vec<f64> = all.iter().map(|(_, s)| (s.log_weight - best).exp()).collect();
        let total: f64 = weights.iter().sum();
        let quantile = |share: f64| {
            let mut left = share * total;
            let is_reached = |weight: &f64| {
                left -= weight;
                left <= 0.0
            };
            weights.iter().position(is_reached).unwrap_or(all.len() - 1)
        };
        let log = |index: usize| all[index].1.at_reference.ln();
        let average = match self.question.quantity {
            Quantity::Time => {
                (2..9).map(|tenth| log(quantile(f64::from(tenth) / 10.0))).sum::<f64>() / 7.0
            }
            // An amount either levels off or does not, and is seldom between the two.
            Quantity::Amount => log(quantile(0.5)),
        };
        let merit =
            |index: usize| all[index].1.log_weight - ((log(index) - average) / NEAR).powi(2);
        let chosen = (0..all.len()).max_by(|a, b| merit(*a).total_cmp(&merit(*b)))?;
        let formula = |index: usize| {
            let (candidate, solution) = all[index];
            let parts = self.parts(candidate).into_iter().zip(&solution.coefficients[1..]);
            let terms = parts.flat_map(|(part, factor)| part.scaled(*factor).0);
            Formula(terms.collect()).shifted(solution.coefficients[0]).rounded(6)
        };
        let mean = |of: fn(&Solution) -> f64| {
            let sum: f64 = all.iter().zip(&weights).map(|((_, s), weight)| weight * of(s)).sum();
            significant(sum / total, 2)
        };
        let differs = |index: &usize| {
            (all[*index].1.at_reference / all[chosen].1.at_reference).ln().abs() > 0.002
        };
        let tails = [TAIL, 1.0 - TAIL].map(quantile);
        Some(Fit {
            formula: formula(chosen),
            error: mean(|solution| solution.noise),
            drift: mean(|solution| solution.drift),
            rivals: tails.into_iter().filter(differs).map(formula).collect(),
        })
    }
}
