//! Which parameters vary, and whether they vary enough to be modelled.

use ecost_model::{Measured, Model};
use ecost_profile::{Native, Profile};
use ecost_units::warning::{Code, Warning};
use ecost_units::{Error, Point, Result};

use crate::curve::{Axis, Fitter};
use crate::workers;

/// The fewest values of a size that can tell one growth from another.
const FEWEST_SIZES: usize = 3;
/// A number of threads or ranks needs fewer, because its effect has a known form.
const FEWEST_WORKER_COUNTS: usize = 2;
const MOST_VARYING: usize = 6;
const MOST_RUNS: usize = 10_000;

/// The parameters that take more than one value.
pub(crate) struct Design {
    varying: Vec<String>,
    /// The parameter that sets the number of threads or ranks.
    pub(crate) workers: Option<String>,
    /// That one, and any other that counts the ranks, threads or nodes of imported runs.
    pub(crate) counts: Vec<String>,
}

fn distinct<'a>(points: impl Iterator<Item = &'a Point>, name: &str) -> usize {
    let mut values: Vec<f64> = points.filter_map(|point| point.get(name)).collect();
    values.sort_by(f64::total_cmp);
    values.dedup();
    values.len()
}

impl Design {
    pub(crate) fn of(profile: &Profile) -> Result<Self> {
        if profile.runs.len() > MOST_RUNS {
            let cause =
                format!("there are {} sizes, and the limit is {MOST_RUNS}", profile.runs.len());
            return Err(Error::new(cause, "fit a selection of them"));
        }
        let points = || profile.runs.iter().map(|run| &run.at);
        let natives = profile.runs.iter().map(|run| (&run.at, run.native.as_ref()));
        let design = Self::new(&profile.parameters, natives, workers::parameter(profile));
        let too_few = |found: usize, of: &str| {
            let sizes = if found == 1 { "size" } else { "sizes" };
            Err(Error::new(
                format!(
                    "too few sizes: only {found} {sizes}{of}, but the fit needs {FEWEST_SIZES}"
                ),
                "profile more sizes with -L; six over a factor of three or more work well",
            ))
        };
        // A pilot study has done what its budget allowed, and the interval says what that is worth.
        let is_listed = profile.target.is_none();
        let varying = &design.varying;
        if varying.is_empty() && is_listed {
            return too_few(profile.runs.len().min(1), "");
        }
        let is_scarce = |name: &&String| distinct(points(), name) < design.needed(name);
        if let Some(name) = varying.iter().find(is_scarce).filter(|_| is_listed) {
            return too_few(distinct(points(), name), &format!(" of `{name}`"));
        }
        if varying.len() > MOST_VARYING {
            let cause =
                format!("{} parameters vary, and the limit is {MOST_VARYING}", varying.len());
            return Err(Error::new(cause, "hold the others at one value"));
        }
        if let Some(name) = varying.iter().find(|name| name.contains('}')) {
            let cause = format!("`{name}` cannot name a parameter");
            return Err(Error::new(cause, "leave out the brace"));
        }
        Ok(design)
    }

    pub(crate) fn of_model(model: &Model) -> Self {
        let workers = model.parallel.as_ref().and_then(|parallel| parallel.parameter.clone());
        let natives = model.measured.iter().map(|run| (&run.at, run.native.as_ref()));
        Self::new(&model.parameters, natives, workers)
    }

    fn new<'a>(
        parameters: &[String],
        runs: impl Iterator<Item = (&'a Point, Option<&'a Native>)> + Clone,
        workers: Option<String>,
    ) -> Self {
        let points = runs.clone().map(|(at, _)| at);
        let [ranks, threads, nodes] = workers::recorded(parameters, runs);
        let workers = ranks.clone().or(workers).or(threads.clone());
        let counts = [workers.clone(), threads, nodes].into_iter().flatten().collect();
        let varying = parameters.iter().filter(|name| distinct(points.clone(), name) > 1);
        Self { varying: varying.cloned().collect(), workers, counts }
    }

    fn needed(&self, name: &str) -> usize {
        let counts_workers = self.counts.iter().any(|count| count == name);
        if counts_workers { FEWEST_WORKER_COUNTS } else { FEWEST_SIZES }
    }

    /// Whether these points alone are enough for a fit.
    pub(crate) fn covers<'a>(&self, points: impl Iterator<Item = &'a Point> + Clone) -> bool {
        let is_covered = |name: &String| distinct(points.clone(), name) >= self.needed(name);
        !self.varying.is_empty() && self.varying.iter().all(is_covered)
    }

    /// A fitter for values measured at `points`, which run from the least work to the most.
    pub(crate) fn fitter<'a>(&self, points: impl Iterator<Item = &'a Point> + Clone) -> Fitter {
        let axes = self.varying.iter().map(|name| Axis {
            name: name.clone(),
            values: points.clone().filter_map(|point| point.get(name)).collect(),
            distinct: distinct(points.clone(), name),
            is_workers: self.counts.contains(name),
        });
        Fitter::new(axes.filter(|axis| axis.distinct > 1).collect(), points.cloned().collect())
    }

    /// A fitter for the measurements that have a `value`, and those values; `None` if too few have.
    pub(crate) fn series(
        &self,
        model: &Model,
        value: impl Fn(&Measured) -> Option<f64>,
    ) -> Option<(Fitter, Vec<f64>)> {
        let mut known: Vec<_> =
            model.measured.iter().filter_map(|run| Some((&run.at, value(run)?))).collect();
        let size =
            |at: &Point| self.varying.iter().filter_map(|name| at.get(name)).product::<f64>();
        let work = |at: &Point| {
            model.totals.instructions.as_ref().map_or(size(at), |fit| fit.formula.at(at))
        };
        known.sort_by(|a, b| work(a.0).total_cmp(&work(b.0)));
        let points = known.iter().map(|(at, _)| *at);
        self.covers(points.clone())
            .then(|| (self.fitter(points), known.iter().map(|k| k.1).collect()))
    }

    /// The runs' own warnings, and what is doubtful about sizes that the user chose.
    pub(crate) fn warnings(&self, profile: &Profile, is_traced: bool) -> Vec<Warning> {
        let own = profile.runs.iter().flat_map(|run| &run.warnings);
        let mut warnings: Vec<Warning> =
            own.map(|text| (Code::Measurement, text.clone())).collect();
        if profile.target.is_some() {
            return warnings;
        }
        let used = profile.runs.iter().filter(|run| !is_traced || run.trace.is_some());
        let used: Vec<&Point> = used.map(|run| &run.at).collect();
        let sizes = || self.varying.iter().filter(|name| self.needed(name) == FEWEST_SIZES);
        if used.len() <= FEWEST_SIZES && sizes().next().is_some() {
            let text = "three sizes can hardly check a formula; measure two larger ones";
            warnings.push((Code::FewSizes, text.to_owned()));
        }
        for (index, first) in sizes().enumerate() {
            for second in sizes().skip(index + 1).filter(|second| in_step(&used, first, second)) {
                let text = format!(
                    "`{first}` and `{second}` only changed together, so their effects cannot be \
                     told apart; measure sizes at which just one of them changes"
                );
                warnings.push((Code::ParametersInStep, text));
            }
        }
        warnings
    }
}

/// Whether two parameters' logarithms are almost perfectly correlated.
fn in_step(points: &[&Point], first: &str, second: &str) -> bool {
    let centred = |name: &str| {
        let logs = points.iter().map(|at| at.get(name).map_or(0.0, f64::ln));
        let logs = nalgebra::DVector::from_iterator(points.len(), logs);
        logs.add_scalar(-logs.mean()).normalize()
    };
    centred(first).dot(&centred(second)).abs() > 0.995
}
