//! Random access to a file's uncompressed bytes.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use ecost_units::{Error, Result};

use crate::compression::{Compression, section, unreadable};

/// A plain or BGZF file: the user's own, or a decompressed copy of its start.
#[derive(Debug)]
pub(crate) struct Store {
    pub(crate) file: File,
    /// How many stored bytes may be read.
    pub(crate) length: u64,
    /// Whether those reach the end of the user's file.
    pub(crate) is_whole: bool,
    pub(crate) is_bgzf: bool,
    /// The user's file, for errors.
    pub(crate) path: PathBuf,
}

impl Store {
    pub(crate) fn new(file: File, path: &Path, is_bgzf: bool) -> Result<Self> {
        let length = file.metadata().map_err(|error| unreadable(path, &error))?.len();
        Ok(Self { file, length, is_whole: true, is_bgzf, path: path.to_owned() })
    }

    /// The uncompressed bytes of a range of stored ones, which for BGZF must be whole blocks.
    pub(crate) fn read(&self, range: Range<u64>) -> Result<Box<dyn Read + '_>> {
        let is_compressed = self.is_bgzf && !range.is_empty();
        let section = section(&self.file, range);
        if !is_compressed {
            return Ok(Box::new(section));
        }
        let decoder = Compression::Bgzf.decoder(BufReader::with_capacity(1 << 16, section));
        decoder.map_err(|error| self.failed(&error))
    }

    /// The same, less the first `skip` bytes.
    pub(crate) fn read_after(&self, range: Range<u64>, skip: u64) -> Result<Box<dyn Read + '_>> {
        if !self.is_bgzf {
            return self.read(range.start + skip..range.end);
        }
        let mut input = self.read(range)?;
        io::copy(&mut input.by_ref().take(skip), &mut io::sink()).map_err(|e| self.failed(&e))?;
        Ok(input)
    }

    /// Hands all of `input` to `visit`, a piece at a time.
    pub(crate) fn pieces(
        &self,
        mut input: impl Read,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut buffer = [0; 1 << 16];
        loop {
            match input.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(count) => visit(&buffer[..count])?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(self.failed(&error)),
            }
        }
    }

    pub(crate) fn failed(&self, error: &io::Error) -> Error {
        unreadable(&self.path, error)
    }
}
