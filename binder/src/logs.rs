//! What tasks printed.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

/// The last so many bytes of a log, or nothing if it cannot be read.
pub(crate) fn end(path: &Path, most: u64) -> String {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
        file.take(most).read_to_end(&mut bytes)
    });
    String::from_utf8_lossy(&bytes[..read.unwrap_or(0)]).into_owned()
}

/// Its last few lines.
pub(crate) fn tail(path: &Path) -> String {
    const LINES: usize = 10;
    let text = end(path, 4096);
    let lines: Vec<&str> = text.trim_end().lines().collect();
    lines[lines.len().saturating_sub(LINES)..].join("\n")
}
