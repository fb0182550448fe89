//! Writes a sample, compressed at a fast level on several cores.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use ecost_units::{Error, Result};
use flate2::Crc;
use flate2::write::DeflateEncoder;
use lzma_rust2::{XzOptions, XzWriter};
use noodles_bgzf::io::writer::{Builder, CompressionLevel};

use super::Compression;
use crate::{Cancelled, check, parallel, paths};

/// What one thread compresses at a time.
const CHUNK: usize = 2 << 20;
/// The fastest that fits its Huffman codes to the data. Without that, a sample takes a program
/// longer to decompress, byte for byte, than its source does.
const DEFLATE_LEVEL: u8 = 2;
const GZIP_HEADER: [u8; 10] = [0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 3];
const LAST_DEFLATE_BLOCK: [u8; 2] = [3, 0];

/// Compresses chunks apart and joins them. For gzip they make one member, as with pigz, since some
/// programs read no further than the first.
pub(crate) struct Encoder<'a> {
    compression: Compression,
    path: &'a Path,
    file: File,
    pending: Vec<u8>,
    batch: usize,
    checksum: Crc,
    bytes: u64,
    cancelled: Cancelled<'a>,
}

impl<'a> Encoder<'a> {
    pub(crate) fn create(
        path: &'a Path,
        compression: Compression,
        cancelled: Cancelled<'a>,
    ) -> Result<Self> {
        let mut file = paths::create_file(path)?;
        if compression == Compression::Gzip {
            file.write_all(&GZIP_HEADER).map_err(|error| Error::io("write", path, &error))?;
        }
        let batch = CHUNK * parallel::threads();
        let (pending, checksum) = (Vec::new(), Crc::new());
        Ok(Self { compression, path, file, pending, batch, checksum, bytes: 0, cancelled })
    }

    pub(crate) fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        while let Some((front, back)) = bytes.split_at_checked(self.batch - self.pending.len()) {
            self.pending.extend_from_slice(front);
            check(self.cancelled)?;
            self.flush().map_err(|error| Error::io("write", self.path, &error))?;
            bytes = back;
        }
        self.pending.extend_from_slice(bytes);
        Ok(())
    }

    /// Ends the file, and returns its uncompressed size.
    pub(crate) fn finish(mut self) -> Result<u64> {
        let ended = self.flush().and_then(|()| self.file.write_all(&self.trailer()?));
        ended.map(|()| self.bytes).map_err(|error| Error::io("write", self.path, &error))
    }

    fn trailer(&self) -> io::Result<Vec<u8>> {
        match self.compression {
            Compression::Gzip => {
                let (sum, size) = (self.checksum.sum(), self.bytes as u32);
                Ok([&LAST_DEFLATE_BLOCK[..], &sum.to_le_bytes(), &size.to_le_bytes()].concat())
            }
            Compression::Bgzf => noodles_bgzf::io::Writer::new(Vec::new()).finish(),
            _ => Ok(Vec::new()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.compression == Compression::None {
            self.file.write_all(&self.pending)?;
        } else {
            self.checksum.update(&self.pending);
            let chunks: Vec<_> = self.pending.chunks(CHUNK).collect();
            for compressed in parallel::map(&chunks, |chunk| compress(self.compression, chunk)) {
                self.file.write_all(&compressed?)?;
            }
        }
        self.pending.clear();
        Ok(())
    }
}

fn compress(compression: Compression, chunk: &[u8]) -> io::Result<Vec<u8>> {
    let output = Vec::with_capacity(chunk.len() / 2);
    match compression {
        Compression::None => Ok(chunk.to_vec()),
        Compression::Gzip => {
            let encoder =
                DeflateEncoder::new(output, flate2::Compression::new(DEFLATE_LEVEL.into()));
            let mut encoder = filled(encoder, chunk)?;
            // A flush ends on a byte and leaves the stream open for the next chunk.
            encoder.flush()?;
            Ok(std::mem::take(encoder.get_mut()))
        }
        Compression::Bgzf => {
            let level = CompressionLevel::new(DEFLATE_LEVEL).unwrap_or_default();
            let builder = Builder::default().set_compression_level(level);
            let mut encoder = filled(builder.build_from_writer(output), chunk)?;
            encoder.flush()?;
            Ok(encoder.into_inner())
        }
        Compression::Zstd => zstd::bulk::compress(chunk, 1),
        Compression::Xz => {
            Ok(filled(XzWriter::new(output, XzOptions::with_preset(0))?, chunk)?.finish()?)
        }
        Compression::Bzip2 => {
            filled(bzip2::write::BzEncoder::new(output, bzip2::Compression::fast()), chunk)?
                .finish()
        }
    }
}

fn filled<W: Write>(mut encoder: W, chunk: &[u8]) -> io::Result<W> {
    encoder.write_all(chunk).map(|()| encoder)
}
