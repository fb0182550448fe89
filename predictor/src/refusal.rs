//! Requests that have no foundation, or that cannot be meant.

use ecost_model::Model;
use ecost_units::{Bytes, Error, Interval, Seconds};

use crate::prediction::Prediction;
use crate::{interval, target};

/// More than any batch system grants: a year, and the memory of the largest nodes for each rank.
const MOST_SECONDS: f64 = 365.0 * 86_400.0;
const MOST_BYTES: f64 = (64u64 << 40) as f64;
/// An interval is no foundation if it spans this factor, and its top is this much.
const VAGUE_SECONDS: (f64, f64) = (100.0, 600.0);
const VAGUE_BYTES: (f64, f64) = (30.0, 1e9);
/// How far beyond its measured values a parameter without effect is believed to have none.
const MOST_HIDDEN: f64 = 1.2;

/// What is wrong with a prediction's figures.
pub(crate) enum Fault {
    Absurd(String),
    Vague(String),
}

/// Why the figures of `prediction` are no foundation for a request, if they are none.
pub(crate) fn of_figures(prediction: &Prediction) -> Option<Fault> {
    let (seconds, peak) = (prediction.seconds, prediction.peak_bytes.unwrap_or_default());
    let is_vague =
        |interval: Interval, (span, top): (f64, f64)| interval.high > top.max(span * interval.low);
    Some(if seconds.estimate > MOST_SECONDS {
        Fault::Absurd(format!("the run would take {:.1e} years", seconds.estimate / MOST_SECONDS))
    } else if peak.estimate > MOST_BYTES * f64::from(prediction.ranks) {
        Fault::Absurd(format!("the run would need {:.1e} bytes", peak.estimate))
    } else if is_vague(seconds, VAGUE_SECONDS) {
        let [low, high] = [seconds.low, seconds.high].map(Seconds);
        Fault::Vague(format!("the time may be anything from {low} to {high}"))
    } else if is_vague(peak, VAGUE_BYTES) {
        let [low, high] = [peak.low, peak.high].map(|bytes| Bytes(bytes as u64));
        Fault::Vague(format!("the memory may be anything from {low} to {high}"))
    } else {
        return None;
    })
}

/// Why no request can be made from `prediction`, if none can.
pub(crate) fn of(model: &Model, prediction: &Prediction) -> Option<Error> {
    let at = &prediction.at;
    let measure = format!(
        "measure {} next, with -L or `ecost validate --update`",
        target::next_size(model, at).and(&model.names)
    );
    let (cause, remedy) = if interval::hidden_growth(model, at) > MOST_HIDDEN {
        ("the measured sizes are too small to show how the cost grows".to_owned(), measure)
    } else {
        match of_figures(prediction)? {
            Fault::Absurd(cause) => (cause, format!("check the size; if it is right, {measure}")),
            Fault::Vague(cause) => (cause, measure),
        }
    };
    let at = at.clone().and(&model.names);
    Some(Error::new(format!("no request can be made for {at}: {cause}"), remedy))
}
