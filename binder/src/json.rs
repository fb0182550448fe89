//! Lines of JSON, in which journals, records and messages are written.

use serde::Serialize;

/// A value as one line of JSON.
pub(crate) fn json_line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("keys are text, and paths were checked");
    line.push(b'\n');
    line
}
