//! The sheets and files from which a sweep takes its members. The caller reads them.

use ecost_units::{Error, Result};

/// A table with a row for each member of a sweep. Its cells are text, as they were written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sheet {
    /// The file, for messages.
    pub file: String,
    /// The line of the headings.
    pub line: usize,
    /// The headings.
    pub headings: Vec<String>,
    /// Each row's line, and a cell for each heading.
    pub rows: Vec<(usize, Vec<String>)>,
}

impl Sheet {
    /// A heading as a placeholder spells it: `Sample ID` is `sample_id`.
    pub fn placeholder(heading: &str) -> String {
        let words = heading.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        words.collect::<Vec<_>>().join("_").to_lowercase()
    }

    /// The columns that `{name}` may mean: those headed so, or else those that are spelt so.
    pub fn columns(headings: &[String], name: &str) -> Vec<usize> {
        let under = |fits: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..headings.len()).filter(|at| !name.is_empty() && fits(&headings[*at])).collect()
        };
        let (exact, lower) = (under(&|heading| heading == name), name.to_lowercase());
        if !exact.is_empty() {
            return exact;
        }
        under(&|heading| Self::placeholder(heading) == lower || heading.to_lowercase() == lower)
    }

    pub(crate) fn blame(&self, line: usize, error: Error) -> Error {
        error.in_file(&self.file).at_line(line)
    }
}

/// The files around a workflow. Paths are relative to its folder.
pub trait Sources {
    /// The sheet at `path`. Its headings are in the line that has the most of `names`.
    fn sheet(&mut self, path: &str, names: &[&str]) -> Result<Sheet>;

    /// The files and folders that match a pattern.
    fn matches(&mut self, pattern: &str) -> Result<Vec<String>>;

    /// Whether there is a file at `path`.
    fn exists(&mut self, path: &str) -> bool;

    /// Whether a sheet or pattern that tasks write for can be read by now.
    fn is_made(&mut self, source: &str) -> bool;
}

/// For a workflow that is only a text.
pub(crate) struct NoFiles;

fn unreadable(source: &str) -> Error {
    Error::new(format!("`{source}` names files, and none is read here"), "list the values")
}

impl Sources for NoFiles {
    fn sheet(&mut self, path: &str, _: &[&str]) -> Result<Sheet> {
        Err(unreadable(path))
    }

    fn matches(&mut self, pattern: &str) -> Result<Vec<String>> {
        Err(unreadable(pattern))
    }

    fn exists(&mut self, _: &str) -> bool {
        false
    }

    fn is_made(&mut self, _: &str) -> bool {
        false
    }
}
