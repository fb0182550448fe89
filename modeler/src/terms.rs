//! Arithmetic on the terms of formulas.

use ecost_model::{Formula, Term};
use ecost_units::Point;

/// The size of a term at a point, whatever its sign.
pub(crate) fn magnitude(term: &Term, at: &Point) -> f64 {
    Formula(vec![Term(term.0.abs(), term.1.clone())]).at(at)
}

/// The sum of `formulas`, with like terms joined.
pub(crate) fn sum<'a>(formulas: impl IntoIterator<Item = &'a Formula>) -> Formula {
    let mut terms: Vec<Term> = Vec::new();
    for term in formulas.into_iter().flat_map(|formula| &formula.0) {
        match terms.iter_mut().find(|like| like.1 == term.1) {
            Some(like) => like.0 += term.0,
            None => terms.push(term.clone()),
        }
    }
    Formula(terms)
}
