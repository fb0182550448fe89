//! The one error type: a place, a cause and a remedy.

use std::fmt;
use std::path::Path;

/// The result of anything in ecost that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, where, and what the user can do about it.
///
/// Parsers know the line and callers know the file, so each adds its part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    file: Option<String>,
    line: Option<usize>,
    cause: String,
    remedy: String,
    exit_code: u8,
}

impl Error {
    /// An error that has no place yet.
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { file: None, line: None, cause: cause.into(), remedy: remedy.into(), exit_code: 1 }
    }

    /// A failure to `action` ("read", "write", "create") the file or folder at `path`.
    pub fn io(action: &str, path: &Path, error: &std::io::Error) -> Self {
        use std::io::ErrorKind::*;
        let remedy = match error.kind() {
            NotFound | NotADirectory => "check the path, and that its folder exists",
            PermissionDenied | ReadOnlyFilesystem => "check the permissions, or use another path",
            StorageFull | QuotaExceeded | FileTooLarge => "free some disk space and try again",
            IsADirectory => "name a file, not a folder",
            _ => "check the path and its file system, then try again",
        };
        Self::new(format!("cannot {action} it: {error}"), remedy).in_file(path)
    }

    /// Names the file, unless one is named already.
    #[must_use]
    pub fn in_file(mut self, path: impl AsRef<Path>) -> Self {
        self.file.get_or_insert_with(|| path.as_ref().display().to_string());
        self
    }

    /// Names the line, counted from 1, unless one is named already.
    #[must_use]
    pub fn at_line(mut self, line: usize) -> Self {
        self.line.get_or_insert(line);
        self
    }

    /// Puts `context: ` before the cause.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.cause = format!("{context}: {}", self.cause);
        self
    }

    /// Sets the status that the process exits with, which is otherwise 1 and never 0.
    #[must_use]
    pub fn with_exit_code(mut self, code: u8) -> Self {
        self.exit_code = code.max(1);
        self
    }

    /// What went wrong.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What to do about it.
    pub fn remedy(&self) -> &str {
        &self.remedy
    }

    /// The line at fault, if there is one.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// The status that the process exits with.
    pub fn exit_code(&self) -> u8 {
        self.exit_code
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}: ")?,
            (Some(file), None) => write!(f, "{file}: ")?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        write!(f, "{}\n  remedy: {}", self.cause, self.remedy)
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_place_is_kept() {
        let error = Error::new("bad", "mend it").at_line(3).in_file("a").at_line(9).in_file("b");
        assert_eq!(error.to_string(), "a:3: bad\n  remedy: mend it");
    }
}
