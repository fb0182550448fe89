//! Reading a part of a file.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// A range of a file, read without moving the file's own offset.
pub(crate) struct Section<'a> {
    file: &'a File,
    left: Range<u64>,
}

impl<'a> Section<'a> {
    pub(crate) fn new(file: &'a File, range: Range<u64>) -> Self {
        Self { file, left: range }
    }
}

impl Read for Section<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = self.left.end.saturating_sub(self.left.start).min(buffer.len() as u64);
        let count = self.file.read_at(&mut buffer[..most as usize], self.left.start)?;
        self.left.start += count as u64;
        Ok(count)
    }
}
