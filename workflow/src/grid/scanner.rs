//! Reads the pieces of a request, keeps it within its limits, and points at what is wrong.

use ecost_units::{Error, Result};

const MOST_BYTES: usize = 1 << 18;
/// Of aggregates, comparisons, equivalents, and the operands and signs of ranks.
const MOST_TERMS: usize = 256;
/// Of braces and parentheses.
const MOST_DEPTH: usize = 16;
const MOST_WORD_BYTES: usize = 200;
/// An error shows this many characters on each side of its place.
const SHOWN: usize = 40;

const EXAMPLE: &str =
    "write it as `ClusterOf(node)[4:16] { node = [memory >= 8G && os == linux] }`";

/// A place in the text. A copy looks ahead.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'t> {
    text: &'t str,
    /// At the end, or at a character that is no space.
    at: usize,
    terms: usize,
    depth: usize,
}

impl<'t> Scanner<'t> {
    pub(super) fn new(text: &'t str) -> Result<Self> {
        if text.len() > MOST_BYTES {
            let cause = format!("the request is longer than the limit of {MOST_BYTES} bytes");
            return Err(Error::new(cause, "shorten it"));
        }
        Ok(Self { text, at: text.len() - text.trim_start().len(), terms: 0, depth: 0 })
    }

    pub(super) fn rest(&self) -> &'t str {
        &self.text[self.at..]
    }

    fn advance(&mut self, bytes: usize) -> &'t str {
        let (taken, rest) = self.rest().split_at(bytes);
        self.at = self.text.len() - rest.trim_start().len();
        taken
    }

    pub(super) fn sees(&self, token: &str) -> bool {
        self.rest().starts_with(token)
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        self.sees(token).then(|| self.advance(token.len())).is_some()
    }

    pub(super) fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// The characters that `belong`, without the spaces after them. There may be none.
    pub(super) fn take(&mut self, belongs: impl Fn(char) -> bool) -> Result<&'t str> {
        let rest = self.rest();
        let word = rest[..rest.find(|c| !belongs(c)).unwrap_or(rest.len())].trim_end();
        self.short(word).map(|word| self.advance(word.len()))
    }

    fn short(&self, word: &'t str) -> Result<&'t str> {
        let cause = || format!("a word is longer than the limit of {MOST_WORD_BYTES} bytes");
        if word.len() > MOST_WORD_BYTES {
            Err(self.blame(Error::new(cause(), "shorten it")))
        } else {
            Ok(word)
        }
    }

    pub(super) fn name(&mut self) -> Result<&'t str> {
        self.take(|c| c.is_alphanumeric() || "_-.".contains(c))
    }

    /// Text in quotes, or else the characters that `belong`. It is an error if that is empty.
    pub(super) fn value(&mut self, what: &str, belongs: impl Fn(char) -> bool) -> Result<&'t str> {
        let (start, rest) = (*self, self.rest());
        let value = match rest.chars().next().filter(|c| "\"'".contains(*c)) {
            Some(quote) => {
                let unclosed =
                    || self.blame(Error::new("a quote is not closed", format!("add a {quote}")));
                let inside = self.short(rest[1..].split_once(quote).ok_or_else(unclosed)?.0)?;
                self.advance(inside.len() + 2);
                inside.trim()
            }
            None => self.take(belongs)?,
        };
        if value.is_empty() { Err(start.expected(what)) } else { Ok(value) }
    }

    /// Counts a term against the limit.
    pub(super) fn count(&mut self) -> Result<()> {
        self.terms += 1;
        if self.terms <= MOST_TERMS {
            return Ok(());
        }
        let cause = format!("the request has more terms than the limit of {MOST_TERMS}");
        Err(self.blame(Error::new(cause, "ask for the same with fewer")))
    }

    /// What `read` finds between two brackets.
    pub(super) fn within<T>(
        &mut self,
        [open, close]: [&str; 2],
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.depth == MOST_DEPTH {
            let cause =
                format!("braces and parentheses nest deeper than the limit of {MOST_DEPTH}");
            return Err(self.blame(Error::new(cause, "flatten the request")));
        }
        self.expect(open)?;
        self.depth += 1;
        let found = read(self)?;
        self.depth -= 1;
        self.expect(close).map(|()| found)
    }

    pub(super) fn expected(&self, what: &str) -> Error {
        let found = self
            .rest()
            .chars()
            .next()
            .map_or("the end".to_owned(), |c| format!("`{}`", c.escape_debug()));
        self.blame(Error::new(format!("expected {what}, and found {found}"), EXAMPLE))
    }

    /// `error` with this place, and the text around it.
    pub(super) fn blame(&self, error: Error) -> Error {
        let (before, line) =
            (&self.text[..self.at], self.text[..self.at].matches('\n').count() + 1);
        let before: Vec<char> = before.rsplit('\n').next().unwrap_or_default().chars().collect();
        let left = &before[before.len().saturating_sub(SHOWN)..];
        let right = self.rest().chars().take_while(|c| *c != '\n').take(SHOWN);
        let shown: String = left
            .iter()
            .copied()
            .chain(right)
            .map(|c| if c.is_control() { ' ' } else { c })
            .collect();
        let line = if self.text.contains('\n') { format!("line {line}, ") } else { String::new() };
        let (column, indent) = (before.len() + 1, " ".repeat(left.len()));
        let cause = format!("{line}column {column}: {}\n    {shown}\n    {indent}^", error.cause());
        Error::new(cause, error.remedy())
    }
}

/// `value` as [`Scanner::value`] reads it back.
pub(super) fn quoted(value: &str, belongs: impl Fn(char) -> bool) -> String {
    match value.chars().all(belongs) {
        true => value.to_owned(),
        false if value.contains('"') => format!("'{value}'"),
        false => format!("\"{value}\""),
    }
}
