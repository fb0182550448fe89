//! Paths as text, and patterns of them.

use ecost_units::{Error, Result};

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// A normalised `path`, and then the folders that hold it.
pub fn holders(path: &str) -> impl Iterator<Item = &str> {
    std::iter::once(path).chain(path.rmatch_indices('/').map(|(slash, _)| &path[..slash]))
}

/// `path` without `.`, doubled or trailing slashes, or a `..` that follows a name.
pub(crate) fn normalised(path: &str) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for part in path.split('/').filter(|part| !["", "."].contains(part)) {
        if part == ".." && parts.last().is_some_and(|last| *last != "..") {
            parts.pop();
        } else {
            parts.push(part);
        }
    }
    match (path.starts_with('/'), parts.join("/")) {
        (true, joined) => format!("/{joined}"),
        (false, joined) if joined.is_empty() => ".".to_owned(),
        (false, joined) => joined,
    }
}

/// `path` spelt so that no program takes it for an option.
pub(crate) fn as_operand(path: &str) -> String {
    if path.starts_with('-') { format!("./{path}") } else { path.to_owned() }
}

pub(crate) fn is_pattern(text: &str) -> bool {
    text.contains(WILDCARDS)
}

/// Whether two paths could be the same, once their wildcards and placeholders are filled.
pub(crate) fn may_be_same(a: &str, b: &str) -> bool {
    fn ends(path: &str) -> (&str, &str) {
        let head = path.split(['*', '?', '[', '{']).next().unwrap_or(path);
        (head, path.rsplit(['*', '?', ']', '}']).next().unwrap_or(path))
    }
    let (a, b) = (ends(a), ends(b));
    (a.0.starts_with(b.0) || b.0.starts_with(a.0)) && (a.1.ends_with(b.1) || b.1.ends_with(a.1))
}

/// A pattern of paths, as in a shell.
pub(crate) struct Pattern(glob::Pattern);

impl Pattern {
    pub(crate) fn new(text: &str) -> Result<Self> {
        glob::Pattern::new(text).map(Self).map_err(|error| {
            Error::new(
                format!("`{text}` is not a pattern of files: {}", error.msg),
                "mend it, or put it in a list if it is one value",
            )
        })
    }

    pub(crate) fn matches(&self, path: &str) -> bool {
        let as_a_shell = glob::MatchOptions {
            case_sensitive: true,
            require_literal_separator: true,
            require_literal_leading_dot: true,
        };
        self.0.matches_with(path, as_a_shell)
    }

    /// A `path` that matches, without the folders before the wildcards and the text after them.
    pub(crate) fn stem<'p>(&self, path: &'p str) -> &'p str {
        let text = self.0.as_str();
        let fixed = text.split(WILDCARDS).next().unwrap_or_default();
        let folder = &fixed[..fixed.rfind('/').map_or(0, |slash| slash + 1)];
        let rest = path.strip_prefix(folder).unwrap_or(path);
        rest.strip_suffix(text.rsplit(['*', '?', ']']).next().unwrap_or_default()).unwrap_or(rest)
    }
}
