//! Writers for the formats of other tools. In each, a name stays text whatever it holds.

mod callgrind;
mod dot;
mod perfetto;
pub mod requests;
mod wfformat;

pub use callgrind::Callgrind;
pub use dot::dot;
pub use perfetto::perfetto;
pub use wfformat::wfformat;

/// `text` with a space for each control character, for formats that are read line by line.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
