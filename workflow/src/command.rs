//! Commands, and the filling of `{name}` in them and in paths.

use ecost_units::{Point, template};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::script;

/// A command line.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "this is not a command; write a string, or a list of strings")]
pub enum Command {
    /// Given to `sh -c`.
    Shell(String),
    /// Run as it is.
    Argv(Vec<String>),
}

impl Command {
    /// The command with each `{name}` replaced by its value. The shell's `${name}` stays.
    #[must_use]
    pub fn filled(&self, values: &Point) -> Self {
        fill_command(self, &|name| Some(vec![values.text(name)?]))
    }
}

/// The words that a name stands for, if it is known.
pub(crate) type Lookup<'a> = &'a dyn Fn(&str) -> Option<Vec<String>>;

/// The words for the text between two braces: a name, or a name plus or minus a whole number.
fn words(inside: &str, lookup: Lookup<'_>) -> Option<Vec<String>> {
    lookup(inside).or_else(|| {
        let (name, offset) = inside.split_at(inside.rfind(['+', '-'])?);
        let offset: i64 = offset.replace(' ', "").parse().ok()?;
        let shifted = |word: &String| {
            let width = if word.starts_with('0') { word.len().min(20) } else { 0 };
            Some(format!("{:0width$}", word.parse::<i64>().ok()?.checked_add(offset)?))
        };
        lookup(name.trim_end())?.iter().map(shifted).collect()
    })
}

/// The words for the placeholder that `text` starts with, and the text after it.
fn placeholder<'t>(text: &'t str, lookup: Lookup<'_>) -> Option<(Vec<String>, &'t str)> {
    let inside = template::leading(text.as_bytes())?;
    Some((words(inside, lookup)?, &text[inside.len() + 2..]))
}

/// `text` with each known placeholder replaced. Other braces stay.
pub(crate) fn fill(text: &str, lookup: Lookup<'_>) -> String {
    template::fill(text, |inside| Some(words(inside, lookup)?.join(" ")))
}

/// Whether `text` has a place for `name`.
pub(crate) fn stands_in(name: &str, text: &str) -> bool {
    let lookup = |asked: &str| (asked == name).then(Vec::new);
    template::placeholders(text.as_bytes()).any(|(_, inside)| words(inside, &lookup).is_some())
}

/// Fills a command so that each value arrives as text, whatever characters it holds.
pub(crate) fn fill_command(command: &Command, lookup: Lookup<'_>) -> Command {
    let script = |text: &str| script::fill(text, |rest, _| placeholder(rest, lookup));
    let arguments = match command {
        Command::Shell(text) => return Command::Shell(script(text)),
        Command::Argv(arguments) => arguments,
    };
    let for_shell = script_among(arguments);
    let argument = |(at, text): (usize, &String)| match placeholder(text, lookup) {
        Some((words, "")) => words,
        _ if Some(at) == for_shell => vec![script(text)],
        _ => vec![fill(text, lookup)],
    };
    Command::Argv(arguments.iter().enumerate().flat_map(argument).collect())
}

/// Where the script is in a command such as `bash -c SCRIPT`.
fn script_among(arguments: &[String]) -> Option<usize> {
    let program = arguments.first()?.rsplit('/').next()?;
    let is_flag = |word: &String| word.starts_with('-') && !word.starts_with("--");
    let flag = arguments.iter().position(|word| is_flag(word) && word.ends_with('c'))?;
    ["sh", "bash", "dash", "ksh", "zsh"].contains(&program).then_some(flag + 1)
}

/// The text in those braces of a command that are in no quotes, and so in no other language.
pub(crate) fn bare_placeholders(command: &Command) -> Vec<&str> {
    let mut found = Vec::new();
    match command {
        Command::Shell(text) => drop(script::fill(text, |rest, open| {
            found.extend(template::leading(rest.as_bytes()).filter(|_| open.is_empty()));
            None
        })),
        Command::Argv(arguments) => found.extend(arguments.iter().filter_map(|word| {
            template::leading(word.as_bytes()).filter(|inside| inside.len() + 2 == word.len())
        })),
    }
    found
}
