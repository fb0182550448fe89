//! Real runs, to set beside a prediction and to fold into the model.

use std::path::PathBuf;

use ecost_machine::Machine;
use ecost_model::{Elsewhere, Model};
use ecost_profile::redact::REDACTED;
use ecost_profile::{Native, Run, Timing};
use ecost_profiler::{Profiler, Repeats, Runs};
use ecost_units::{Error, Point, Result, Seconds};

use crate::machines;
use crate::measure::{Trials, Watcher, measure};

/// The command that is `given`, or else the one that was profiled.
pub fn command<'a>(model: &'a Model, given: &'a [String]) -> Result<&'a [String]> {
    let command = if given.is_empty() { &model.command } else { given };
    if command.is_empty() {
        let remedy = "give it after `--`, or give a time with --seconds";
        return Err(Error::new("the model does not record its command", remedy));
    }
    if command.iter().any(|word| word.contains(REDACTED)) {
        let quoted = shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default();
        let remedy = format!("put it in the place of {REDACTED}, and add: -- {quoted}");
        return Err(Error::new("the command needs a secret, which is not stored", remedy));
    }
    Ok(command)
}

/// A run that the user timed.
pub fn reported(at: Point, seconds: Seconds) -> Result<Run> {
    if seconds.0 <= 0.0 {
        return Err(Error::new("no run takes no time", "give --seconds a positive time"));
    }
    let wall = Some(Timing { runs: 1, min: seconds, median: seconds, max: seconds });
    Ok(Run { at, native: Some(Native { wall, ..Native::default() }), ..Run::default() })
}

/// Times the size `at` in `runs` runs. If `trials` has no templates, it gets the model's.
pub fn real(
    model: &Model,
    machine: &Machine,
    mut at: Point,
    mut trials: Trials,
    runs: u32,
    watcher: &mut dyn Watcher,
) -> Result<Run> {
    if trials.options.templates.is_empty() {
        trials.options.templates = model.templates.iter().map(PathBuf::from).collect();
    }
    let input = trials.open_inputs()?;
    if let Some(input) = input.as_ref().filter(|_| at.get(Point::INPUT).is_none()) {
        at = at.with(Point::INPUT, input.full().0 as f64);
    }
    if input.is_none() && model.parameters.iter().any(|name| name == Point::INPUT) {
        return Err(Error::new(
            "the command needs a file for {input}",
            "name it with --input FILE",
        ));
    }
    let at = crate::predict(model, &at, machine)?.at;
    let _stand_ins = crate::tune::rehearse(model, &at, &mut trials)?;
    let mut profiler = Profiler::new(trials.command, at.parameters(), input, trials.options)?;
    *profiler.machine() = Some(machine.clone());
    let plan = Runs { timing: Some(Repeats::Exactly(runs)), ..Runs::default() };
    measure(&mut profiler, &[at], plan, watcher)?;
    profiler
        .into_profile()
        .runs
        .pop()
        .ok_or_else(|| Error::new("the run left no measurement", "try again"))
}

/// A run on the model's own kind of machine joins its measurements. One from another kind only
/// corrects the time there.
pub fn fold(model: &mut Model, run: &Run, machine: &Machine) -> Result<()> {
    let (model, run) = (model.select_mut(&run.at)?, &Run { at: run.at.numbers(), ..run.clone() });
    let is_elsewhere = match &model.machine {
        Some(home) => home.identity() != machine.identity(),
        None => machine.name != machines::THIS,
    };
    match run.native.as_ref().and_then(|native| native.wall).filter(|_| is_elsewhere) {
        Some(wall) => {
            model.elsewhere.retain(|known| {
                known.machine.identity() != machine.identity() || known.at != run.at
            });
            model.elsewhere.push(Elsewhere {
                machine: machine.clone(),
                at: run.at.clone(),
                seconds: wall.min,
            });
        }
        None => {
            model.machine.get_or_insert_with(|| machine.clone());
            ecost_modeler::fold(model, run);
            model.calibration = ecost_predictor::calibrate(model);
        }
    }
    Ok(())
}
