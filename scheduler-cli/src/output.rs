//! Results go to stdout, and everything else to stderr.

use std::collections::HashSet;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use ecost_units::warning::Warnings;
use ecost_units::{Error, Result};
use serde::Serialize;

use crate::messages::{self, Message};
use crate::table::printable;

/// Prints a result and a line end. When the reader has left, as `head` does, ecost exits quietly.
pub(crate) fn print(text: impl Display) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match writeln!(out, "{text}").and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        written => written.map_err(|e| Error::io("write", Path::new("standard output"), &e)),
    }
}

/// Prints a result as JSON.
pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value).expect("reports have text keys"))
}

/// Tells the user something that is not a result.
pub(crate) fn note(text: impl Display) {
    messages::send(Message::Note(&text.to_string()));
}

/// Warns the user.
pub(crate) fn warn(text: impl Display) {
    let lines: Vec<String> = text.to_string().lines().map(printable).collect();
    messages::send(Message::Warning(&lines.join("\n")));
}

/// Shows the library's notes and warnings like the command's own.
pub(crate) fn show_log() {
    struct Stderr;
    impl log::Log for Stderr {
        fn enabled(&self, message: &log::Metadata) -> bool {
            message.target().starts_with("ecost")
        }
        fn log(&self, message: &log::Record) {
            match message.level() {
                _ if !self.enabled(message.metadata()) => {}
                log::Level::Warn => warn(message.args()),
                _ => note(message.args()),
            }
        }
        fn flush(&self) {}
    }
    log::set_logger(&Stderr).expect("there is one logger");
    log::set_max_level(log::LevelFilter::Info);
}

/// Gives each distinct warning once, led by the sizes, machines or files that have it unless all do.
pub(crate) fn warn_once<'a>(places: impl IntoIterator<Item = (impl Display, &'a Vec<String>)>) {
    distinct(places).into_iter().for_each(warn);
}

fn distinct<'a>(places: impl IntoIterator<Item = (impl Display, &'a Vec<String>)>) -> Vec<String> {
    const MOST_NAMED: usize = 3;
    let places: Vec<_> = places.into_iter().collect();
    let mut said = HashSet::new();
    let warnings = places.iter().flat_map(|(_, warnings)| *warnings).filter(|w| said.insert(*w));
    let placed = |warning: &String| {
        let having = places.iter().filter(|(_, warnings)| warnings.contains(warning));
        let names: Vec<String> = having.map(|(place, _)| place.to_string()).collect();
        let lead = match names.len() {
            all if all == places.len() => String::new(),
            ..=MOST_NAMED => format!("{}: ", names.join(", ")),
            many => format!("{} and {} more: ", names[0], many - 1),
        };
        printable(&(lead + warning))
    };
    warnings.map(placed).collect()
}

/// Examples for `--help`. clap would turn `{n}` into a line end, so a style's reset stands within it.
pub(crate) fn examples(text: &str) -> String {
    text.replace("{n}", "{\x1b[0mn}")
}

/// Warns the user of each, with its code.
pub(crate) fn warn_all(warnings: &Warnings) {
    warnings.coded().into_iter().for_each(warn);
}

/// A count to four significant digits: `1234`, `1.235e7`.
pub(crate) fn count(value: f64) -> String {
    if value.abs() < 1e5 { format!("{value:.0}") } else { format!("{value:.3e}") }
}

/// The line about a group that has lost its bid.
pub(crate) fn left_out((group, reason): (&String, &String)) -> String {
    format!("left out: `{group}`: {reason}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_warning_is_given_once_with_the_places_that_have_it() {
        let (both, one) = (vec!["all".to_owned(), "some".to_owned()], vec!["all".to_owned()]);
        assert_eq!(
            super::distinct([("a", &both), ("b", &one), ("c", &both)]),
            ["all", "a, c: some"]
        );
    }
}
