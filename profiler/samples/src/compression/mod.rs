//! How a file is compressed, and its uncompressed bytes.

pub(crate) mod bgzf;
mod encoder;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::ops::Range;
use std::path::Path;

use ecost_units::Error;
pub(crate) use encoder::Encoder;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    None,
    Gzip,
    Bgzf,
    Zstd,
    Xz,
    Bzip2,
}

/// The result of decompressing the start of a file.
pub(crate) struct Decompressed {
    /// The size of the whole file, extrapolated unless all of it was read.
    pub(crate) size: u64,
    pub(crate) is_whole: bool,
}

impl Compression {
    /// Tells the compression by the file's magic number.
    pub(crate) fn of(mut file: &File) -> io::Result<Self> {
        let mut magic = Vec::new();
        file.rewind()?;
        file.take(18).read_to_end(&mut magic)?;
        Ok(match magic[..] {
            _ if bgzf::is_header(&magic) => Self::Bgzf,
            [0x1F, 0x8B, ..] => Self::Gzip,
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50, 0x2A, 0x4D, 0x18, ..] => Self::Zstd,
            [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, 0x41 | 0x72, ..] => Self::Bzip2,
            _ => Self::None,
        })
    }

    pub(crate) fn decoder<'a>(self, input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::None => Box::new(input),
            Self::Gzip | Self::Bgzf => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
            Self::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(input, true, 1 << 20)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        })
    }

    /// Decompresses up to `limit` bytes of `file` into `output`. Slow formats get a lower limit,
    /// so that each takes a few seconds at most.
    pub(crate) fn decompress(
        self,
        mut file: &File,
        limit: u64,
        output: &mut dyn Write,
    ) -> io::Result<Decompressed> {
        let limit = match self {
            Self::Xz => limit / 8,
            Self::Bzip2 => limit / 32,
            _ => limit,
        };
        file.rewind()?;
        let mut input = BufReader::with_capacity(1 << 16, file);
        let mut decoder = self.decoder(&mut input)?;
        let mut output = io::BufWriter::with_capacity(1 << 18, output);
        let read = io::copy(&mut decoder.by_ref().take(limit), &mut output)?;
        output.flush()?;
        if decoder.read(&mut [0])? == 0 {
            return Ok(Decompressed { size: read, is_whole: true });
        }
        drop(decoder);
        let scale = file.metadata()?.len() as f64 / input.stream_position()?.max(1) as f64;
        Ok(Decompressed { size: ((read as f64 * scale) as u64).max(read + 1), is_whole: false })
    }
}

/// A range of a file, read without moving the file's own offset.
pub(crate) fn section(file: &File, range: Range<u64>) -> impl Read {
    positioned_io::Cursor::new_pos(file, range.start).take(range.end.saturating_sub(range.start))
}

/// A failure of the system to read `path`, or of a decoder to make sense of it.
pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Error {
    if error.raw_os_error().is_some() {
        return Error::io("read", path, error);
    }
    let remedy = "check that it is whole, as with `gzip -t`";
    Error::new(format!("cannot decompress it: {error}"), remedy).in_file(path)
}
