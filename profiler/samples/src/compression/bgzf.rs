//! Finds the blocks of a BGZF (bgzip) file without decompressing them.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use super::section;

const HEADER: usize = 18;
const TRAILER: usize = 8;
const MAX_BLOCK: u64 = 1 << 16;
/// How many places give the compression ratio of a large file.
const PROBES: u64 = 1024;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Block {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) uncompressed: u64,
}

pub(super) fn is_header(bytes: &[u8]) -> bool {
    matches!(bytes, [0x1F, 0x8B, 8, 4, _, _, _, _, _, _, 6, 0, b'B', b'C', 2, 0, _, _, ..])
}

impl Block {
    fn at(file: &File, start: u64) -> io::Result<Self> {
        let (mut header, mut size) = ([0; HEADER], [0; 4]);
        file.read_exact_at(&mut header, start)?;
        let length = usize::from(u16::from_le_bytes([header[16], header[17]])) + 1;
        if !is_header(&header) || length < HEADER + TRAILER {
            return Err(io::Error::other(format!("no bgzip block starts at byte {start}")));
        }
        let end = start + length as u64;
        file.read_exact_at(&mut size, end - 4)?;
        Ok(Self { start, end, uncompressed: u32::from_le_bytes(size).into() })
    }

    /// The first block that starts at or after `offset`.
    pub(crate) fn after(file: &File, offset: u64) -> io::Result<Option<Self>> {
        let mut bytes = Vec::with_capacity(MAX_BLOCK as usize + HEADER);
        section(file, offset..offset + MAX_BLOCK + HEADER as u64).read_to_end(&mut bytes)?;
        let found = memchr::memchr_iter(0x1F, &bytes).find(|at| is_header(&bytes[*at..]));
        found.map(|at| Self::at(file, offset + at as u64)).transpose()
    }

    /// Uncompressed bytes for each stored byte.
    pub(crate) fn ratio(&self) -> f64 {
        self.uncompressed as f64 / (self.end - self.start) as f64
    }
}

/// The blocks of a file of `length` bytes, in order, up to the first error.
pub(crate) fn blocks(file: &File, length: u64) -> impl Iterator<Item = io::Result<Block>> {
    std::iter::successors(Some(Block::at(file, 0)), move |previous| {
        let start = previous.as_ref().ok()?.end;
        (start < length).then(|| Block::at(file, start))
    })
}

/// The uncompressed size: exact up to `exact_up_to` stored bytes, and beyond that from the ratio
/// of evenly spread blocks.
pub(crate) fn uncompressed_size(file: &File, exact_up_to: u64) -> io::Result<u64> {
    let length = file.metadata()?.len();
    if length <= exact_up_to || length < PROBES * MAX_BLOCK {
        return blocks(file, length).map(|block| Ok(block?.uncompressed)).sum();
    }
    let (step, mut ratios) = (length / PROBES, 0.0);
    for probe in 0..PROBES {
        let block = Block::after(file, probe * step + step / 2)?;
        ratios += block.map_or(0.0, |block| block.ratio());
    }
    Ok((ratios * step as f64) as u64)
}
