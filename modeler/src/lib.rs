//! Fits a scaling model to a profile.
#![forbid(unsafe_code)]

mod curve;
mod design;
mod ensemble;
mod groups;
mod growth;
mod histogram;
mod loops;
mod native;
mod parallel;
mod projection;
mod recursion;
mod references;
pub mod survey;
mod terms;
mod totals;
mod work;

use ecost_formats::model::{Code, Measured, Model};
use ecost_formats::profile::{Native, Profile, Run, Trace};
use ecost_formats::{Error, Result};

use curve::Fitter;
use design::Design;

/// The instrumented runs of a profile, from the least work to the most.
struct Traced<'a> {
    profile: &'a Profile,
    runs: Vec<(&'a Run, &'a Trace)>,
    /// Fits anything.
    free: Fitter,
    /// Fits counts, none of which can outgrow the instructions.
    fitter: Fitter,
    /// Fits distances, none of which can outgrow the footprint.
    distances: Fitter,
}

impl<'a> Traced<'a> {
    /// Fits the totals into `model`, since they bound everything else. `None` if too few runs were
    /// instrumented.
    fn new(profile: &'a Profile, design: &Design, model: &mut Model) -> Option<Self> {
        /// The error from which the instructions follow no one law.
        const LAWLESS: f64 = 0.04;
        let mut runs: Vec<_> =
            profile.runs.iter().filter_map(|run| Some((run, run.trace.as_ref()?))).collect();
        runs.sort_by_key(|(_, trace)| trace.instructions);
        if !design.covers(runs.iter().map(|(run, _)| &run.at)) {
            return None;
        }
        let traced = Self::of(profile, design, runs.clone(), model);
        let is_lawless = model.totals.instructions.as_ref().is_some_and(|fit| fit.error > LAWLESS);
        if let [name] = traced.free.varying().collect::<Vec<_>>()[..]
            && is_lawless
            && let Some(warning) = work::keep_last_law(&mut runs, name)
        {
            model.warnings = <_>::default();
            model.warnings.extend([warning]);
            return Some(Self::of(profile, design, runs, model));
        }
        Some(traced)
    }

    fn of(
        profile: &'a Profile,
        design: &Design,
        runs: Vec<(&'a Run, &'a Trace)>,
        model: &mut Model,
    ) -> Self {
        let free = design.fitter(runs.iter().map(|(run, _)| &run.at));
        let traces: Vec<&Trace> = runs.iter().map(|(_, trace)| *trace).collect();
        let [fitter, distances] = totals::of_traces(&free, &traces, model);
        Self { profile, runs, free, fitter, distances }
    }
}

/// The model of a profile. Its time model still has to be calibrated, by the predictor.
///
/// Loops and references are modelled if enough sizes were instrumented. If not, the model rests on
/// the timings alone.
pub fn fit(profile: &Profile) -> Result<Model> {
    let design = Design::of(profile)?;
    let mut model = Model {
        command: profile.command.clone(),
        parameters: profile.parameters.clone(),
        templates: profile.templates.clone(),
        target: profile.target.clone(),
        measured: profile.runs.iter().map(measured).collect(),
        machine: profile.machine.clone(),
        ..Model::default()
    };
    let traced = Traced::new(profile, &design, &mut model);
    model.warnings.extend(design.warnings(profile, traced.is_some()));
    if let Some(traced) = &traced {
        model.code = code(traced);
        work::by_loops(&mut model, &traced.runs[traced.runs.len() - 1].0.at);
        model.parallel = parallel::workers(traced, &design);
        model.traffic = parallel::traffic(traced, &design);
    } else {
        totals::of_counters(&design, &mut model);
        model.parallel = parallel::of_native_runs(profile, &design);
    }
    projection::censor(profile, &design, &mut model);
    of_native_runs(&design, &mut model);
    if model.totals.seconds.is_none() && profile.target.is_some() {
        return Err(Error::new(
            "no run finished within the budget, and the real size did not show how far it had come",
            "raise --budget, or name the lines that tell its progress with --progress",
        ));
    } else if model.totals.seconds.is_none() && model.code.loops.is_empty() {
        return Err(Error::new(
            "too few of the sizes were timed or instrumented",
            "give a time for at least three sizes, or profile them with `ecost profile`",
        ));
    }
    Ok(model)
}

/// Adds a native run to a model, or replaces the one at its size, and refits what native runs decide.
pub fn fold(model: &mut Model, run: &Run) {
    match model.measured.iter_mut().find(|known| known.at == run.at) {
        Some(known) => known.native = measured(run).native,
        None => model.measured.push(measured(run)),
    }
    model.censored.retain(|stopped| stopped.at != run.at);
    of_native_runs(&Design::of_model(model), model);
}

fn of_native_runs(design: &Design, model: &mut Model) {
    native::fit(design, model);
    totals::of_native_runs(design, model);
}

fn code(traced: &Traced) -> Code {
    let trend = growth::Trend::of(traced);
    let loops = loops::Loops::find(traced, &trend);
    let references = references::fit(traced, &trend, &loops);
    Code { loops: loops.fit(traced), references }
}

fn measured(run: &Run) -> Measured {
    Measured {
        at: run.at.clone(),
        flops: run.flops(),
        instructions: run.instructions(),
        footprint_lines: run.trace.as_ref().map(|trace| trace.footprint_lines as f64),
        native: run.native.clone().map(|native| Native { timeline: Vec::new(), ..native }),
    }
}
