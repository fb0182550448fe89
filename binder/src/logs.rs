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
    const BYTES: u64 = 4096;
    let text = end(path, BYTES);
    // What is left of a word that was cut in two may be most of a secret.
    let is_cut = text.len() as u64 >= BYTES;
    let text = text.trim_end();
    let text = text.split_once(char::is_whitespace).filter(|_| is_cut).map_or(text, |cut| cut.1);
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(LINES)..].join("\n")
}
