//! The point that a prediction is asked for.

use ecost_formats::model::{Measured, Model, significant};
use ecost_formats::{Error, Point, Result, text};

/// `at`, checked against the model's parameters. One that never varied may be left out.
pub(crate) fn complete(model: &Model, at: &Point) -> Result<Point> {
    let known = || model.parameters.iter().map(String::as_str);
    if let Some((name, _)) = at.iter().find(|(name, _)| !known().any(|known| known == *name)) {
        return Err(text::unknown("parameter", name, known()));
    }
    known().try_fold(Point::default(), |point, name| {
        let (least, most) = model.range(name).unwrap_or_default();
        let value = at.get(name).or((least == most).then_some(least)).ok_or_else(|| {
            Error::new(
                format!("`{name}` has no value"),
                format!("give one, as in --at {name}={most}"),
            )
        })?;
        if least == most && value != least {
            return Err(Error::new(
                format!(
                    "`{name}` was only measured at {least}, so its effect at {value} is unknown"
                ),
                format!("profile several values with -L {name} …"),
            ));
        }
        if value <= 0.0 && value < least {
            let cause = format!("`{name}` cannot be {value}");
            return Err(Error::new(cause, "give a positive size"));
        }
        let counts_workers =
            model.parallel.as_ref().is_some_and(|p| p.parameter.as_deref() == Some(name));
        if counts_workers && value.fract() != 0.0 {
            return Err(Error::new(format!("`{name}` cannot be {value}"), "give a whole number"));
        }
        Ok(point.with(name, value))
    })
}

/// A number that grows with the work at `at`: instructions, or else seconds.
pub(crate) fn work(model: &Model, at: &Point) -> f64 {
    let fit = model.totals.instructions.as_ref().or(model.totals.seconds.as_ref());
    fit.map_or(0.0, |fit| fit.formula.at(at)).max(f64::MIN_POSITIVE)
}

/// Whether the formula for the instructions is too far off to say how they grow.
pub(crate) fn is_lawless(model: &Model) -> bool {
    const MOST_ERROR: f64 = 0.15;
    model.totals.instructions.as_ref().is_some_and(|fit| fit.error > MOST_ERROR)
}

/// The measurement with the most work, among those that `wanted` accepts.
pub(crate) fn largest(model: &Model, wanted: impl Fn(&Measured) -> bool) -> Option<&Measured> {
    let runs =
        model.measured.iter().filter(|run| wanted(run)).map(|run| (work(model, &run.at), run));
    runs.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, run)| run)
}

/// The factors of ten by which the work at `at` exceeds that of the largest accepted measurement.
pub(crate) fn decades_beyond(model: &Model, at: &Point, wanted: impl Fn(&Measured) -> bool) -> f64 {
    let ratio = largest(model, wanted).map(|run| work(model, at) / work(model, &run.at));
    ratio.map_or(0.0, |ratio| ratio.log10().max(0.0))
}

/// The size to measure next: halfway, on a logarithmic scale, from the largest measured to `at`.
pub(crate) fn next_size(model: &Model, at: &Point) -> Point {
    let halfway = |name: &str, target: f64| {
        let most = model.range(name).map_or(target, |range| range.1);
        let middle = significant((most * target).sqrt(), 2);
        let middle = if target.fract() == 0.0 { middle.ceil() } else { middle };
        if middle > most && middle < target { middle } else { target }
    };
    at.iter().map(|(name, target)| (name, halfway(name, target))).collect()
}
