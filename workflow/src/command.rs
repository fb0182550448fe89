//! Commands, and the filling of `{name}` in them and in paths.

use ecost_units::{Point, template};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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

/// Fills a command so that each value arrives as text, whatever characters it holds.
pub(crate) fn fill_command(command: &Command, lookup: Lookup<'_>) -> Command {
    let argument = |text: &String| match placeholder(text, lookup) {
        Some((words, "")) => words,
        _ => vec![fill(text, lookup)],
    };
    match command {
        Command::Argv(arguments) => Command::Argv(arguments.iter().flat_map(argument).collect()),
        Command::Shell(script) => Command::Shell(fill_script(script, lookup)),
    }
}

fn fill_script(mut script: &str, lookup: Lookup<'_>) -> String {
    let mut filled = String::with_capacity(script.len());
    // The quotes, substitutions and comment that are open, innermost last.
    let mut open: Vec<char> = Vec::new();
    let mut previous = ' ';
    while let Some(next) = script.chars().next() {
        let inside = open.last().copied();
        let literal = previous == '\\' && !matches!(inside, Some('\'' | '#'));
        let the_shells = literal || previous == '$' || inside == Some('#');
        if let Some((words, after)) = placeholder(script, lookup).filter(|_| !the_shells) {
            let quoted: Vec<String> = words.iter().map(|word| quoted(word, inside)).collect();
            filled.push_str(&quoted.join(" "));
            (script, previous) = (after, '}');
            continue;
        }
        match (inside, next) {
            _ if literal => {}
            (Some('\''), '\'') | (Some('"'), '"') | (Some('('), ')') | (Some('#'), '\n') => {
                open.pop();
            }
            (Some('"'), '(') if previous == '$' => open.push('('),
            (None | Some('('), '\'' | '"' | '(') => open.push(next),
            (None | Some('('), '#') if previous.is_whitespace() => open.push(next),
            _ => {}
        }
        filled.push(next);
        script = &script[next.len_utf8()..];
        previous = if literal { '_' } else { next };
    }
    filled
}

/// `word` as the shell must see it at a place `inside` the given quote.
fn quoted(word: &str, inside: Option<char>) -> String {
    let plain = |c: char| c.is_alphanumeric() || "_-+./:,@%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.to_owned();
    }
    let escaped = word.replace('\'', r"'\''");
    match inside {
        Some('\'') => escaped,
        Some('"') => format!("\"'{escaped}'\""),
        _ => format!("'{escaped}'"),
    }
}
