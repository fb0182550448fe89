//! The measure by which a survey keeps its sizes below a share of the target.

use ecost_formats::Point;
use ecost_formats::model::{Formula, Model};

use crate::terms::magnitude;

/// The work beyond start-up at `at`, in a unit that holds for one model.
pub fn work(model: &Model, at: &Point) -> f64 {
    let counted = model.measured.iter().rfind(|run| run.instructions.is_some());
    let fit = model.totals.instructions.as_ref().or(model.totals.seconds.as_ref());
    let known = fit.zip(counted.or(model.measured.last()));
    let growing = known.map(|(fit, top)| established(&fit.formula, &top.at).at(at));
    // Where no growth was seen, work is taken to follow the sizes themselves.
    growing.filter(|work| *work > 0.0).unwrap_or_else(|| at.iter().map(|(_, value)| value).sum())
}

/// The growing terms that are a real part of `work` at the largest size. A steep term that only
/// fits a slight bend would make any size look like a small share of the target.
fn established(work: &Formula, largest: &Point) -> Formula {
    const LEAST_SHARE: f64 = 0.1;
    let growing = || work.0.iter().filter(|term| !term.1.is_empty());
    let least = LEAST_SHARE * growing().map(|term| magnitude(term, largest)).sum::<f64>();
    Formula(growing().filter(|term| magnitude(term, largest) >= least).cloned().collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_slight_bend_is_no_established_growth() {
        let work = "0.001*n^2 + 846*n + 164318".parse().unwrap();
        let at = |n: &str| super::established(&work, &n.parse().unwrap()).to_string();
        assert_eq!([at("n=17568"), at("n=1e6")], ["846*n", "0.001*n^2 + 846*n"]);
    }
}
